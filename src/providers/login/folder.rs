//! The folder in which a host's program runs once, and which is deleted after it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::system::locks;

const FOLDER_PREFIX: &str = "routewatch-login-";
/// A run locks this file in its folder before it puts anything else there.
const IN_USE: &str = ".lock";
/// No run lasts this long, so an older folder is of a routewatch that was killed, even if it has no lock to show that.
const ABANDONED: Duration = Duration::from_secs(15 * 60);

pub struct Folder {
    // The fields are dropped in this order, and Windows may not delete a folder with an open file.
    _lock: File,
    folder: TempDir,
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file into the folder, and returns its path.
    pub fn write(&self, name: &str, content: impl ToString) -> io::Result<PathBuf> {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        std::fs::write(&path, content.to_string())?;
        Ok(path)
    }

    /// A new folder that only the user can read.
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(FOLDER_PREFIX).tempdir()?;
        Ok(Self { _lock: locks::wait_for(&folder.path().join(IN_USE))?, folder })
    }
}

fn is_abandoned(folder: &Path) -> bool {
    let lock = folder.join(IN_USE);
    let age = folder.metadata().ok().and_then(|folder| folder.modified().ok()?.elapsed().ok());
    age > Some(ABANDONED)
        || (folder.read_dir().is_ok_and(|files| files.count() > 1) && lock.exists() && !locks::is_held(&lock))
}

pub fn remove_abandoned_folders() {
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX) && is_abandoned(&entry.path()) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
