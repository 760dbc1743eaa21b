//! Starts a server as its host would once it is wrapped, to prove that the entry works and to get its catalogue.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::document::Keys;
use super::journal::Journal;
use super::servers::{Entry, Wrapped};
use crate::config::{Home, Privacy};
use crate::hosts::places::Places;
use crate::proxy::bridge::headers::expand;
use crate::proxy::listing;
use crate::proxy::remote::Remote;
use crate::routing::assemble::Listed;
use crate::routing::model::text::printable;
use crate::routing::privacy::redact::{MARK, redact, redact_command};
use crate::routing::short_hash;
use crate::system::{files, folders};

/// This many servers are started at a time.
const AT_ONCE: usize = 6;
/// A shorter value of a variable is too likely to be an ordinary word.
const SHORTEST_SECRET: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// The entry is wrapped only if the server lists its tools.
    ToWrap,
    Wrapped,
    /// The entry stays as it is, and hooks tell of its calls.
    Unwrapped,
}

#[derive(Debug, Clone)]
pub struct Probe {
    pub role: Role,
    /// The file, or the plugin's folder, and the entry's place in it.
    pub origin: (PathBuf, Keys),
    /// Whether the entry came with a project's files.
    pub is_shared: bool,
    /// As it is wrapped, or would be.
    entry: Entry,
    wrapped: Wrapped,
    /// Where it is started, if not in the current folder.
    project: Option<PathBuf>,
}

impl Probe {
    /// There is none if the entry cannot be wrapped, its project is gone, or its overlay would change its catalogue.
    pub(super) fn of(role: Role, file: &Path, is_shared: bool, entry: &Entry) -> Option<Self> {
        let project = entry.project().map(|key| folders::native(key));
        if entry.obstacle().is_some() || project.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return None;
        }
        let mut entry = entry.clone();
        if !entry.is_wrapped() {
            entry.wrap(&mut Journal::default(), false);
        }
        let wrapped = entry.wrapped().filter(|wrapped| wrapped.overlay.is_none())?;
        Some(Self { role, origin: (file.to_owned(), entry.keys.clone()), is_shared, entry, wrapped, project })
    }

    pub fn name(&self) -> &str {
        &self.wrapped.name
    }

    pub fn title(&self) -> String {
        printable(self.name(), 200)
    }

    /// What it would start or reach, without its secrets. A project or a plugin may hold any command, so the user is
    /// shown all of that but what looks like a secret.
    pub fn shown(&self) -> String {
        let Wrapped { server, is_remote, .. } = &self.wrapped;
        if self.role == Role::Unwrapped && !is_remote {
            return printable(&redact(&server.join(" ")), 4000);
        }
        printable(&redact_command(server), 400)
    }

    fn folder(&self, places: &Places) -> PathBuf {
        self.project.as_ref().unwrap_or(&places.project).clone()
    }

    /// A project may hold any command, so consent is to this very entry in this very place.
    fn consent(&self, home: &Home) -> PathBuf {
        home.consents().join(short_hash(json!([self.origin.0.to_string_lossy(), self.entry.value]).to_string()))
    }

    /// The same, in the folder in which the user has let it be started.
    pub fn with_consent(self, home: &Home) -> Option<Self> {
        let folder = PathBuf::from(std::fs::read_to_string(self.consent(home)).ok()?);
        folder.is_dir().then_some(Self { project: Some(folder), ..self })
    }

    pub fn note_consent(&self, home: &Home, places: &Places) -> Result<()> {
        files::create_private_dir(&home.consents())?;
        Ok(files::replace(&self.consent(home), self.folder(places).to_string_lossy().as_bytes())?)
    }

    async fn list(&self, places: &Places, privacy: &Privacy) -> Result<Listed> {
        ensure!(
            self.entry.value["envFile"].is_null() && !self.entry.value.to_string().contains("${input:"),
            "it needs a value that only its host reads, so it cannot be tried here. `init --yes` wraps untried"
        );
        let project = self.folder(places);
        let text = |path: &Path| Some(path.to_string_lossy().into_owned());
        let variable = |name: &str| match name {
            "workspaceFolder" | "CLAUDE_PROJECT_DIR" => text(&project),
            "userHome" => text(&places.home),
            _ => std::env::var(name).ok(),
        };
        // Hosts fill in `${NAME}`. A lone `$NAME` may be meant for a shell that the entry runs.
        let fill = |word: &str| if word.contains("${") { expand(word, variable) } else { Ok(word.to_owned()) };
        let words = self.entry.words().map_err(anyhow::Error::msg)?;
        let start = words.iter().position(|word| word == "wrap").context("it does not run `wrap`")?;
        let mut variables = BTreeMap::new();
        for (name, value) in self.entry.value["env"].as_object().into_iter().flatten() {
            variables.insert(name, fill(&value.as_str().map_or_else(|| value.to_string(), Into::into))?);
        }
        let folder = project.join(self.entry.value["cwd"].as_str().map(fill).transpose()?.unwrap_or_default());
        let prepare = |wrap: &mut tokio::process::Command| _ = wrap.envs(&variables).current_dir(&folder);
        // `wrap` fills headers in itself, so that no list of processes shows their secrets.
        let argument = |two: &[String]| if two[0] == "--header" { Ok(two[1].clone()) } else { fill(&two[1]) };
        let arguments = words[start..].windows(2).map(argument).collect::<Result<Vec<_>>>()?;
        let catalog = listing::list(&arguments, prepare).await.map_err(|error| {
            let secrets = variables.values().filter(|value| value.len() >= SHORTEST_SECRET);
            anyhow!(secrets.fold(error.to_string(), |told, secret| told.replace(secret, MARK)))
        })?;
        let mut command = self.wrapped.server.iter().map(|word| fill(word)).collect::<Result<Vec<_>>>()?;
        if self.wrapped.is_remote {
            command = Remote::parse(&command[0]).map_err(anyhow::Error::msg)?.command();
        }
        let command = Some(privacy.scrubbed(&redact_command(&command)));
        let is_unwrapped = self.role == Role::Unwrapped;
        Ok(Listed { server: self.name().into(), command, catalog: catalog.into(), is_unwrapped, folder: None })
    }
}

/// What came of each probe, in their order.
pub async fn run(probes: &[Probe], places: &Places, privacy: &Privacy) -> Vec<Result<Listed>> {
    stream::iter(probes).map(|probe| probe.list(places, privacy)).buffered(AT_ONCE).collect().await
}
