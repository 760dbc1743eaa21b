//! What can befall a store, and the cure for each.

use std::io::ErrorKind;

use anyhow::{Error, Result};

use super::Store;
use crate::config::Home;
use crate::system::files;

/// While this file is in a home's `run`, its store is examined before it is opened.
pub(super) const SUSPECT: &str = "store.suspect";

const DEADLOCK: &str = "40P01";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Corrupt,
    DiskFull,
    ReadOnly,
    Locked,
    Unreachable,
    OverLimit,
    /// PostgreSQL will never take this row.
    BadRow,
}

#[derive(Debug, thiserror::Error)]
#[error("the store holds {} MB, which is past its limit", .0 / 1_000_000)]
struct OverLimit(u64);

#[derive(Debug, thiserror::Error)]
#[error("turn {0} cannot be read")]
pub(super) struct Unreadable(pub i64);

impl Fault {
    pub fn of(error: &Error) -> Option<Self> {
        if error.is::<Unreadable>() {
            return Some(Self::Corrupt);
        }
        error.chain().find_map(|cause| match (cause.downcast_ref(), cause.downcast_ref::<std::io::Error>()) {
            (Some(sqlx::Error::Database(refusal)), _) => {
                Self::of_code(&refusal.code()?, refusal.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some())
            }
            (Some(sqlx::Error::Io(broken)), _) if broken.kind() != ErrorKind::InvalidData => Some(Self::Unreachable),
            (Some(sqlx::Error::PoolTimedOut), _) => Some(Self::Unreachable),
            (_, Some(file)) => match file.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Some(Self::DiskFull),
                ErrorKind::ReadOnlyFilesystem => Some(Self::ReadOnly),
                _ => None,
            },
            _ => cause.is::<OverLimit>().then_some(Self::OverLimit),
        })
    }

    fn of_code(code: &str, is_sqlite: bool) -> Option<Self> {
        match (code.parse::<u32>().ok().filter(|_| is_sqlite).map(|extended| (extended & 0xff, extended)), code) {
            (Some((11 | 26, _)), _) => Some(Self::Corrupt),
            // The second is a failure to grow the log's index.
            (Some((13, _) | (_, 4874)), _) | (None, "53100") => Some(Self::DiskFull),
            (Some((8, _)), _) | (None, "25006" | "42501") => Some(Self::ReadOnly),
            (Some((5 | 6, _)), _) | (None, "55P03" | DEADLOCK) => Some(Self::Locked),
            (None, _) if code.starts_with("08") || code.starts_with("57P") || code == "53300" => {
                Some(Self::Unreachable)
            }
            (None, _) if code.starts_with("22") || code.starts_with("54") => Some(Self::BadRow),
            _ => None,
        }
    }

    pub fn cure(self) -> &'static str {
        match self {
            Self::Corrupt => {
                "The store is damaged. Run this again: what can be read is then saved, and the file is kept aside."
            }
            Self::DiskFull => "The disk is full. Free some space.",
            Self::ReadOnly => "The store cannot be written. Check its permissions.",
            Self::Locked => "Another program holds the store's lock. Close it, or try again.",
            Self::Unreachable => "Check that the database runs, and `url` under [store].",
            Self::OverLimit => "Run `routewatch purge --older-than 7d`, or raise `max_size` under [store].",
            Self::BadRow => "The database refuses a value; its log has the statement.",
        }
    }
}

/// Without sqlx's prefixes and the line of PostgreSQL's own source.
fn worded(cause: &(dyn std::error::Error + 'static)) -> String {
    match cause.downcast_ref() {
        Some(sqlx::Error::PoolTimedOut) => "the database does not answer".into(),
        _ => {
            let text = cause.to_string().replace("error with configuration: ", "");
            let from_database = cause.is::<sqlx::Error>() || cause.is::<Box<dyn sqlx::error::DatabaseError>>();
            let cut = text.rsplit_once(" at line ").filter(|(_, line)| from_database && line.parse::<u32>().is_ok());
            cut.map_or(text.as_str(), |(message, _)| message).into()
        }
    }
}

/// The error's causes, each once, and then its cure if it is a store's fault.
pub fn explain(error: &Error) -> String {
    let told = error.chain().map(worded).fold(String::new(), |told, cause| match told.as_str() {
        "" => cause,
        _ if told.ends_with(&cause) => told,
        _ => format!("{told}: {cause}"),
    });
    // Any other file can be on a full disk too.
    let is_stores =
        error.chain().any(|cause| cause.is::<sqlx::Error>() || cause.is::<OverLimit>()) || error.is::<Unreadable>();
    Fault::of(error).filter(|_| is_stores).map_or_else(|| told.clone(), |fault| format!("{told}. {}", fault.cure()))
}

/// Whether the database gave no answer at all, as opposed to refusing.
pub fn is_silence(error: &Error) -> bool {
    error.chain().any(|cause| matches!(cause.downcast_ref(), Some(sqlx::Error::PoolTimedOut)))
}

pub(super) fn is_deadlock(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(sqlx::Error::Database(refusal)) if refusal.code().as_deref() == Some(DEADLOCK))
}

pub(super) fn is_unwritable(error: &Error) -> bool {
    let is_forbidden =
        error.downcast_ref::<std::io::Error>().is_some_and(|file| file.kind() == ErrorKind::PermissionDenied);
    is_forbidden
        || matches!(Fault::of(error), Some(Fault::DiskFull | Fault::ReadOnly | Fault::Locked | Fault::OverLimit))
}

/// Has the store examined, if the error says that it is damaged. Returns whether it does.
pub fn note(home: &Home, error: &Error) -> bool {
    Fault::of(error) == Some(Fault::Corrupt) && files::private().open(home.run(SUSPECT)).is_ok()
}

pub fn is_suspect(home: &Home) -> bool {
    home.run(SUSPECT).exists()
}

impl Store {
    pub async fn check_room(&self) -> Result<()> {
        let (size, most) = self.size().await?;
        if size < most { Ok(()) } else { Err(OverLimit(size).into()) }
    }
}
