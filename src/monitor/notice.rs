//! The line with which a hook tells of new findings. The monitor leaves them in a small file, so that a hook needs no store.
//!
//! The file has only hashes and kinds. Even a server's name may be a stranger's text, so the line has none.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result};

use super::survey::Found;
use crate::config::{Home, Settings};
use crate::report::findings::Kind;
use crate::routing::model::text::counted;
use crate::routing::{DAY, Millis, stored};
use crate::system::{files, locks};

const LOCK: &str = "notices.lock";
/// Past this many, those that have been told of and have gone since are forgotten.
const MOST_TOLD: usize = 500;

stored! {
    Notices {
        /// The findings that nobody has been told of, by their ids, and when they were last seen to stand.
        new: BTreeMap<String, Kind>,
        found_at: Millis,
        told: BTreeSet<String>,
        told_at: Millis,
    }
}

impl Notices {
    /// The next survey replaces a file that cannot be read. At worst a finding is then told of twice.
    fn read(home: &Home) -> Self {
        fs::read(home.notices()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    fn write(&self, home: &Home) -> Result<()> {
        let path = home.notices();
        files::replace(&path, &serde_json::to_vec(self)?).with_context(|| format!("cannot write {}", path.display()))
    }

    /// What no monitor has confirmed for a day may have gone. A clock may have stepped either way.
    fn is_due(&self, now: Millis) -> bool {
        let is_within_day = |at: Millis| now.abs_diff(at) < DAY.unsigned_abs();
        !self.new.is_empty() && is_within_day(self.found_at) && !is_within_day(self.told_at)
    }

    fn line(&self) -> String {
        let kinds: BTreeSet<Kind> = self.new.values().copied().collect();
        let kinds: Vec<&str> = kinds.into_iter().map(Into::into).collect();
        let findings = counted(self.new.len(), "new finding");
        format!("routewatch has {findings} about your MCP servers ({}). Run `routewatch report`.", kinds.join(", "))
    }
}

/// Takes all the findings that stand now.
pub fn leave(home: &Home, findings: &[Found], now: Millis) -> Result<()> {
    let _lock = locks::wait_for(&home.run(LOCK))?;
    let mut notices = Notices::read(home);
    let untold = findings.iter().filter(|found| !notices.told.contains(&found.id));
    let new: BTreeMap<String, Kind> = untold.map(|found| (found.id.clone(), found.kind)).collect();
    if new.is_empty() && notices.new.is_empty() {
        return Ok(());
    }
    if notices.told.len() > MOST_TOLD {
        notices.told.retain(|id| findings.iter().any(|found| found.id == *id));
    }
    Notices { new, found_at: now, ..notices }.write(home)
}

/// The line, if one is due. It waits for nobody, and gives a line only once that is noted as told.
pub fn take(home: &Home, now: Millis, is_attended: fn() -> bool) -> Option<String> {
    if !Notices::read(home).is_due(now) || !Settings::load(home).ok()?.monitor.notice || !is_attended() {
        return None;
    }
    let _lock = locks::take_alone(&home.run(LOCK)).ok()??;
    // Another host's hook may have come in between.
    let mut notices = Notices::read(home);
    if !notices.is_due(now) {
        return None;
    }
    let line = notices.line();
    notices.told.extend(std::mem::take(&mut notices.new).into_keys());
    notices.told_at = now;
    notices.write(home).ok()?;
    Some(line)
}
