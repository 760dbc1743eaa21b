//! The file that says which findings `apply` has acted on, so that the report can say what came of it.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::routing::{Millis, named};
use crate::system::files;

named! {
    /// What was done about a finding. The first three are standing rules.
    Action { UseUnasked, UseWhenNamed, Prefer, SwitchOff, Trial }
}

/// Some conversations, and those of them that went as an action is meant to make them go.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Share {
    pub conversations: u64,
    pub as_wanted: u64,
}

/// One action, in some hosts. Fields may be added, but never renamed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Application {
    pub finding: String,
    pub server: String,
    pub action: Action,
    pub hosts: Vec<String>,
    pub at: Millis,
    /// Whether the user has made the change, so that no journal knows of it.
    pub is_by_hand: bool,
    /// Counted when the action was taken, since those turns will not be kept for ever.
    pub before: Share,
}

pub fn load(home: &Home) -> Result<Vec<Application>> {
    let path = home.applied();
    let cure = || format!("{} is damaged. Delete it; `routewatch apply --undo` does not need it", path.display());
    match files::patiently(|| std::fs::read(&path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => serde_json::from_slice(&read.with_context(cure)?).with_context(cure),
    }
}

/// For its hosts, it takes the place of earlier actions on the same finding.
pub fn add(home: &Home, new: Application) -> Result<()> {
    let mut all = load(home)?;
    for old in all.iter_mut().filter(|old| old.finding == new.finding) {
        old.hosts.retain(|host| !new.hosts.contains(host));
    }
    all.retain(|old| !old.hosts.is_empty());
    all.push(new);
    save(home, &all)
}

/// A damaged file must not stop an undo. It stays as it is, and every report warns of it.
pub fn forget(home: &Home, is_undone: impl Fn(&Application) -> bool) -> Result<()> {
    let Ok(mut all) = load(home) else { return Ok(()) };
    if all.iter().any(&is_undone) {
        all.retain(|one| !is_undone(one));
        save(home, &all)?;
    }
    Ok(())
}

fn save(home: &Home, all: &[Application]) -> Result<()> {
    let path = home.applied();
    files::replace(&path, &serde_json::to_vec_pretty(all)?).with_context(|| format!("cannot write {}", path.display()))
}
