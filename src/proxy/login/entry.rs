//! Whose login it is, and so in which file: an entry's whole address with its headers. Any part of those may choose the account.

use std::fs;
use std::path::{Path, PathBuf};

use hyper::HeaderMap;

use crate::config::Home;
use crate::proxy::remote::Remote;
use crate::routing::privacy::redact::{MARK, harmless_words};
use crate::routing::short_hash;
use crate::system::files;

const ENDING: &str = ".v1.json";
/// Stands in a message for a value that may be a secret.
pub const LEFT_OUT: char = '…';

#[derive(Clone)]
pub struct Login {
    pub(super) remote: Remote,
    pub(super) headers: HeaderMap,
    folder: PathBuf,
    /// The hash of the address up to its path, with which the names of all its logins begin.
    server: String,
    /// The hash of the whole address and the headers. Entries with the same id share a login.
    pub id: String,
}

impl Login {
    pub fn of(home: &Home, remote: &Remote, headers: &HeaderMap) -> Self {
        let mut lines: Vec<_> =
            headers.iter().map(|(name, value)| [name.as_ref(), b":".as_slice(), value.as_bytes()].concat()).collect();
        lines.sort();
        lines.push(remote.0.as_str().into());
        let (server, id) = (short_hash(remote.public()), short_hash(lines.join(&b'\n')));
        Self { remote: remote.clone(), headers: headers.clone(), folder: home.path().join("logins"), server, id }
    }

    fn is_plain(&self) -> bool {
        self.headers.is_empty() && self.remote.0.as_str() == self.remote.public()
    }

    /// Where a new login is kept.
    pub(super) fn own_file(&self) -> PathBuf {
        self.folder.join(format!("{}-{}{ENDING}", self.server, self.id))
    }

    /// Where earlier releases kept one login for every entry of the server.
    fn shared_file(&self) -> PathBuf {
        self.folder.join(format!("{}{ENDING}", self.server))
    }

    pub fn exists(&self) -> bool {
        self.own_file().exists() || (self.is_plain() && self.shared_file().exists())
    }

    /// The file that serves this entry. A shared file does not say which entry it was made for. So it serves the plain
    /// address, and another entry only as long as that is the only one which has asked for it.
    pub(super) fn file_in_use(&self) -> PathBuf {
        let (own, shared) = (self.own_file(), self.shared_file());
        if own.exists() || !shared.exists() || self.remote.0.fragment().is_some() {
            return own;
        }
        let is_alone = claim(&shared, &self.id);
        if is_alone || self.is_plain() { shared } else { own }
    }

    /// Once the entry has a login of its own, the shared one must not come back after a `logout`.
    pub(super) fn give_up_shared_file(&self) {
        let shared = self.shared_file();
        if self.is_plain() {
            let _ = fs::remove_file(shared);
        } else if shared.exists() && self.remote.0.fragment().is_none() {
            claim(&shared, "replaced");
        }
    }

    /// The logins of all entries of the server.
    pub fn all_files(&self) -> Vec<PathBuf> {
        let is_login = |name: &str| name.starts_with(&self.server) && name.ends_with(ENDING);
        let found = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        found.filter(|file| is_login(&file.file_name().to_string_lossy())).map(|file| file.path()).collect()
    }
}

/// The command that logs an entry in, in backticks. Double quotes work in every system's shell.
pub fn command(remote: &Remote, headers: &HeaderMap, more: &str) -> String {
    let mut words = harmless_words(&[remote.public()]).concat().replace(MARK, &LEFT_OUT.to_string());
    if remote.0.query().is_some() {
        words += &format!("?{LEFT_OUT}");
    }
    if let Some(account) = remote.0.fragment() {
        words += &format!("#{account}");
    }
    if words.contains([LEFT_OUT, '#', '[']) {
        words = format!("\"{words}\"");
    }
    for (name, _) in headers {
        words += &format!(" --header \"{name}: {LEFT_OUT}\"");
    }
    let hint = if words.contains(LEFT_OUT) { ", with this entry's own values for the dots" } else { "" };
    format!("`routewatch login {words}{more}`{hint}")
}

/// Notes that an entry has asked for a shared file, and returns whether no other has.
fn claim(shared: &Path, id: &str) -> bool {
    let folder = shared.with_extension("claims");
    let noted = files::create_private_dir(&folder).and_then(|()| files::private().open(folder.join(id)));
    let is_claim = |file: &fs::DirEntry| !file.file_name().to_string_lossy().starts_with('.');
    noted.and_then(|_| fs::read_dir(folder)).is_ok_and(|found| found.flatten().filter(is_claim).count() == 1)
}
