//! The one folder that holds config, spool and store.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::routing::model::hook::ArgumentKey;
use crate::system::{files, unique_id};

pub const HOME_VARIABLE: &str = "ROUTEWATCH_HOME";

#[derive(Debug, Clone, PartialEq)]
pub struct Home(PathBuf);

impl Home {
    /// `~/.routewatch` on every platform: hosts strip XDG variables, and Windows redirects writes under AppData.
    pub fn locate() -> Result<Self> {
        let path = match std::env::var_os(HOME_VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => expand_tilde(Path::new(&path))?,
            None => Self::in_user_folder(&user_folder()?).0,
        };
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn in_user_folder(folder: &Path) -> Self {
        Self(folder.join(".routewatch"))
    }

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store.db")
    }

    /// A mark for each server that the user has allowed routewatch to start and list.
    pub fn consents(&self) -> PathBuf {
        self.0.join("consents")
    }

    pub fn monitor_log(&self) -> PathBuf {
        self.0.join("monitor.log")
    }

    /// Records of what `init` and `apply` changed.
    pub fn setup(&self) -> PathBuf {
        self.0.join("setup")
    }

    /// The findings that `apply` has acted on.
    pub fn applied(&self) -> PathBuf {
        self.0.join("applied.json")
    }

    /// The overlays of the trials that `apply` has started.
    pub fn trials(&self) -> PathBuf {
        self.0.join("trials")
    }

    /// The id and address of the team's store that the spool goes into, if it goes into one.
    pub fn team(&self) -> PathBuf {
        self.0.join("team")
    }

    /// There while recording is paused.
    pub fn pause(&self) -> PathBuf {
        self.0.join("paused")
    }

    pub fn blackouts(&self) -> PathBuf {
        self.0.join("blackouts.json")
    }

    /// The findings that a hook is to tell of, and those that one has.
    pub fn notices(&self) -> PathBuf {
        self.0.join("notices.json")
    }

    pub fn argument_key(&self) -> std::io::Result<ArgumentKey> {
        self.random("key").map(ArgumentKey)
    }

    /// Tells this home from others that share its store or its metrics' receiver.
    pub fn id(&self) -> std::io::Result<String> {
        self.random("id")
    }

    /// Made by whoever needs it first.
    fn random(&self, name: &str) -> std::io::Result<String> {
        let path = self.0.join(name);
        if !path.exists() {
            files::create_private_dir(&self.0)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all((unique_id() + &unique_id()).as_bytes())?;
            // Of two that race, the first one's stays.
            let _ = draft.persist_noclobber(&path);
        }
        std::fs::read_to_string(path)
    }

    /// A lock or note that matters only while some process runs.
    pub fn run(&self, name: &str) -> PathBuf {
        self.0.join("run").join(name)
    }

    /// Where edges and workers show that they are alive.
    pub fn presences(&self) -> PathBuf {
        self.run("alive")
    }
}

pub fn user_folder() -> Result<PathBuf> {
    std::env::home_dir().with_context(|| format!("cannot find your home folder; set {HOME_VARIABLE}"))
}

/// Hosts and TOML files pass `~` on as it is.
pub fn expand_tilde(path: &Path) -> Result<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Ok(user_folder()?.join(rest)),
        Err(_) => Ok(path.to_owned()),
    }
}
