//! The file of past pauses and purges, by which `import` leaves their turns out.

use std::io::{self, ErrorKind};

use crate::config::Home;
use crate::routing::privacy::blackout::Blackout;
use crate::system::files;

pub fn load(home: &Home) -> io::Result<Vec<Blackout>> {
    match std::fs::read(home.blackouts()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => serde_json::from_slice(&read?).map_err(|error| {
            let path = home.blackouts();
            io::Error::other(format!(
                "{} is damaged ({error}). Delete it; `import` can then bring purged turns back",
                path.display()
            ))
        }),
    }
}

pub fn add(home: &Home, new: Vec<Blackout>) -> io::Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    let mut all = load(home)?;
    all.retain(|old| !new[0].contains(old));
    all.extend(new);
    files::replace(&home.blackouts(), &serde_json::to_vec(&all)?)
}
