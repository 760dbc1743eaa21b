//! An overlay's file, and whether the server has moved on since it was written.

pub mod format;

use std::path::{Path, PathBuf};

use anyhow::Result;
use dashmap::DashSet;

use crate::config::Home;
use crate::document::Document;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::overlay::{INSTRUCTIONS, Overlay};
use crate::routing::model::text::{printable, spaced};
use crate::routing::short_hash;
use crate::system::{files, notice};

pub struct OverlayFile {
    pub overlay: Overlay,
    path: PathBuf,
    home: Option<Home>,
    warned: DashSet<String>,
}

impl OverlayFile {
    pub fn read(path: &Path, home: Option<Home>) -> Result<Self> {
        let overlay = format::read(&Document::read(path)?)?;
        Ok(Self { overlay, path: std::path::absolute(path)?, home, warned: DashSet::new() })
    }

    #[cfg(any(test, fuzzing))]
    pub fn unchecked(overlay: Overlay) -> Self {
        Self { overlay, path: PathBuf::new(), home: None, warned: DashSet::new() }
    }

    /// `catalog` is the server's own. Only a whole one shows that a tool is missing.
    pub fn warn_once(&self, catalog: &Catalog, is_whole: bool) {
        for (name, entry) in &self.overlay.tools {
            let shown = printable(name, 100);
            let Some(tool) = catalog.tool(name) else {
                if is_whole {
                    self.warn(format!("the server lists no tool `{shown}`; correct or remove that entry"));
                }
                continue;
            };
            let own = spaced(tool.description.as_deref().unwrap_or_default());
            let new = if entry.is_hidden { None } else { entry.description.as_deref() };
            if (entry.is_hidden || entry.description.is_some())
                && self.has_changed(name, new, entry.was.as_deref(), &own)
            {
                self.warn(format!(
                    "the server's own description of `{shown}` has changed since its entry was written, and is now \
                     \"{}\". The entry still applies. Check it, and set its `was` to the new text",
                    printable(&own, 300)
                ));
            }
            for unknown in entry.parameters.keys().filter(|parameter| tool.parameter(parameter).is_none()) {
                self.warn(format!("`{shown}` has no parameter `{}`; correct or remove it", printable(unknown, 100)));
            }
        }
        if let (Some(new), Some(own)) = (&self.overlay.instructions, catalog.instructions())
            && self.has_changed(INSTRUCTIONS, Some(new), None, &spaced(own))
        {
            self.warn(
                "the server's own instructions have changed, and the overlay's still replace them; check those".into(),
            );
        }
    }

    fn warn(&self, warning: String) {
        if self.warned.len() < 1000 && self.warned.insert(warning.clone()) {
            notice(format!("{}: {warning}.", self.path.display()));
        }
    }

    fn has_changed(&self, name: &str, new: Option<&str>, was: Option<&str>, own: &str) -> bool {
        let was = || was.map(spaced).or_else(|| self.first_seen(name, new, own));
        new.is_none_or(|new| spaced(new) != own) && was().is_some_and(|was| was != own)
    }

    /// For an entry without `was`: the text that it first replaced on this machine.
    fn first_seen(&self, name: &str, new: Option<&str>, own: &str) -> Option<String> {
        let folder = self.home.as_ref()?.path().join("overlays");
        let note = folder.join(short_hash(serde_json::json!([self.path.to_string_lossy(), name, new]).to_string()));
        if !note.exists() {
            files::create_private_dir(&folder).and_then(|()| files::replace(&note, own.as_bytes())).ok()?;
        }
        std::fs::read_to_string(note).ok()
    }
}
