//! The file of past pauses and purges, by which `import` leaves their turns out.

use std::io::ErrorKind;

use anyhow::{Context, Result};

use crate::config::Home;
use crate::routing::privacy::blackout::Blackout;
use crate::system::files;

pub fn load(home: &Home) -> Result<Vec<Blackout>> {
    let path = home.blackouts();
    let cure = || format!("{} is damaged. Delete it; `import` can then bring purged turns back", path.display());
    match files::patiently(|| std::fs::read(&path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => serde_json::from_slice(&read?).with_context(cure),
    }
}

pub fn add(home: &Home, new: Vec<Blackout>) -> Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    let mut all = load(home)?;
    all.retain(|old| !new[0].contains(old));
    all.extend(new);
    Ok(files::replace(&home.blackouts(), &serde_json::to_vec(&all)?)?)
}
