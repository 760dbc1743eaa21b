//! The names under which servers are recorded. Entries with one name are one server only if they run one program.

use super::document::Document;
use super::servers::{self, Entry};
use crate::hosts::{self, places::Places};
use crate::proxy::name::derive;

/// For each name, the program that keeps it.
pub struct Names(Vec<(String, String)>);

/// The package, script or site that an entry runs, whatever its launcher, version and arguments.
fn program(entry: &Entry) -> Option<String> {
    let words = match entry.wrapped() {
        Some(wrapped) => wrapped.url.map_or(wrapped.command, |url| vec![url]),
        None => entry.words().ok()?,
    };
    Some(derive(&words, entry.value["cwd"].as_str().map(AsRef::as_ref)).replace('+', "-"))
}

impl Names {
    /// An entry that is recorded under a name already keeps it. Otherwise the first one does.
    pub fn of_all_hosts(places: &Places) -> Self {
        let (mut recorded, mut others) = (Vec::new(), Vec::new());
        for config in hosts::ALL.into_iter().flat_map(|host| (host.configs)(places)) {
            let Ok(document) = Document::read(&config.path) else { continue };
            for entry in servers::entries(&document, &config) {
                match (entry.wrapped(), program(&entry)) {
                    (Some(wrapped), Some(program)) => recorded.push((wrapped.name, program)),
                    (None, Some(program)) if entry.obstacle().is_none() => others.push((entry.name().into(), program)),
                    _ => {}
                }
            }
        }
        Self([recorded, others].concat())
    }

    /// The name for an entry whose own is another program's.
    pub fn apart(&self, entry: &Entry) -> Option<String> {
        let (own, (_, keeper)) = (program(entry)?, self.0.iter().find(|(name, _)| name == entry.name())?);
        (own != *keeper).then(|| format!("{}+{own}", entry.name()))
    }
}
