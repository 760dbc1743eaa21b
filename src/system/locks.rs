//! File locks as signs of life: the system lets go of them however a process ends.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files;

fn open(path: &Path) -> io::Result<File> {
    files::create_private_dir(path.parent().unwrap_or(path))?;
    files::private().read(true).open(path)
}

/// Waits for the lock, which lasts as long as the returned file.
pub fn wait_for(path: &Path) -> io::Result<File> {
    let file = open(path)?;
    file.lock()?;
    Ok(file)
}

/// Waits for a lock that others may hold too.
pub fn share(path: &Path) -> io::Result<File> {
    let file = open(path)?;
    file.lock_shared()?;
    Ok(file)
}

/// Takes a lock that others [`share`], unless one of them does.
pub fn take_alone(path: &Path) -> io::Result<Option<File>> {
    let file = open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => Ok(locked.map(|()| Some(file))?),
    }
}

/// Takes the lock unless another process holds it.
pub fn try_take(path: &Path) -> io::Result<Option<File>> {
    loop {
        match take_alone(path)? {
            // Only someone's `is_held` was in the way.
            None if !is_held(path) => std::thread::sleep(Duration::from_millis(1)),
            taken => return Ok(taken),
        }
    }
}

pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Shows other processes that this one is alive.
#[derive(Debug)]
pub struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub fn announce(folder: &Path, id: &str) -> io::Result<Self> {
        let path = folder.join(id);
        Ok(Self { _lock: wait_for(&path)?, path })
    }

    /// False once someone has deleted the file.
    pub fn is_visible(&self) -> bool {
        self.path.exists()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The ids of the processes that are alive. Clears away what killed ones left.
pub fn present(folder: &Path) -> HashSet<String> {
    let mut alive = HashSet::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if is_held(&entry.path()) {
            alive.insert(entry.file_name().to_string_lossy().into_owned());
        } else if is_stale(&entry) {
            let _ = fs::remove_file(entry.path());
        }
    }
    alive
}

/// Whether a file is too old to be one that its maker is about to lock or rename.
pub fn is_stale(entry: &fs::DirEntry) -> bool {
    let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|made| made.elapsed().ok());
    age.is_some_and(|age| age > Duration::from_secs(60))
}
