//! Writes an edge's events to the spool, as far as the user's settings allow at that moment.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::tap::Sink;
use crate::config::{Home, Settings};
use crate::monitor::daemon;
use crate::overlay::OverlayFile;
use crate::privacy::{Privacy, pause};
use crate::routing::Millis;
use crate::routing::catalog::Catalog;
use crate::routing::event::{Call, Caller, Connection, What};
use crate::routing::hook::ArgumentKey;
use crate::routing::redact::redact_command;
use crate::store::spool::SpoolWriter;
use crate::system::{self, notice};

/// How often, while there is traffic, the edge looks whether the monitor still runs.
const MONITOR_CHECK: Duration = Duration::from_secs(30);

/// What to record, and where.
pub struct Recording {
    /// Absent if there is nowhere to record, which the user has been told.
    pub home: Option<Home>,
    pub server: String,
    pub command: Vec<String>,
    pub capture: bool,
    pub overlay: Option<Arc<OverlayFile>>,
    pub autostart: bool,
}

enum Leave {
    Granted(Privacy),
    Excluded,
    /// The settings cannot be read, and may hold an exclusion.
    Unknown,
}

pub struct Recorder {
    spool: SpoolWriter,
    home: Home,
    server: String,
    command: String,
    leave: Leave,
    /// The time and size that the settings' file had when it was last read.
    settings_seen: Option<Option<(SystemTime, u64)>>,
    is_paused: bool,
    /// Calls that went unrecorded while the settings could not be read.
    lost: usize,
    /// Calls that came together get one time, or rounding could change their order.
    last_time: Option<(Instant, Millis)>,
    complained: bool,
    /// When to see to the monitor next; never without autostart.
    monitor_check: Option<Instant>,
}

impl Recorder {
    pub fn new(recording: Recording) -> Option<Self> {
        let (home, server) = (recording.home?, recording.server);
        let connection =
            Connection { server: server.clone(), parent: system::lineage::parent(), ..Connection::default() };
        let mut recorder = Self {
            spool: SpoolWriter::new(&home, Some(connection)),
            home,
            server,
            command: redact_command(&recording.command),
            leave: Leave::Unknown,
            settings_seen: None,
            is_paused: false,
            lost: 0,
            last_time: None,
            complained: false,
            monitor_check: recording.autostart.then(Instant::now),
        };
        recorder.review();
        Some(recorder)
    }

    pub fn argument_key(&self) -> Option<ArgumentKey> {
        self.home.argument_key().ok()
    }

    /// A pause or an exclusion holds from the next message on, though the server has been running for weeks.
    pub fn review(&mut self) {
        self.is_paused = pause::is_paused(&self.home);
        let file = self.home.config().metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        if self.settings_seen.replace(file) == Some(file) {
            return;
        }
        let is_in_excluded =
            |privacy: &Privacy| std::env::current_dir().is_ok_and(|folder| privacy.excludes_folder(&folder));
        self.leave = match Settings::load(&self.home).map(|settings| settings.privacy) {
            Ok(privacy) if privacy.excludes_server(&self.server) || is_in_excluded(&privacy) => Leave::Excluded,
            Ok(privacy) => {
                self.spool.set_command(privacy.scrubbed(&self.command));
                self.spool.skip(std::mem::take(&mut self.lost));
                Leave::Granted(privacy)
            }
            Err(error) => {
                notice(format!("calls are relayed, but not recorded until the settings can be read: {error:#}"));
                Leave::Unknown
            }
        };
    }

    pub fn record(&mut self, caller: Option<&Caller>, at: Instant, mut what: What) {
        match (&self.leave, &mut what) {
            (Leave::Unknown, What::Call(_)) => return self.lost += 1,
            (Leave::Unknown | Leave::Excluded, _) => return,
            // Without its call, the store passes an ending over. With it, the call would seem lost.
            (_, What::Call(_)) if self.is_paused => return,
            (Leave::Granted(privacy), What::Call(Call { words: Some(words), .. })) => privacy.scrub(&mut words.text),
            _ => {}
        }
        let known = self.last_time.filter(|(instant, _)| *instant == at);
        let (_, time) = *self.last_time.insert(known.unwrap_or_else(|| (at, system::time_of(at))));
        self.spool.append_for(caller, time, what);
    }

    pub fn unwritten(&self) -> usize {
        self.spool.unwritten()
    }

    /// False if the events were lost.
    pub fn write(&mut self, catalog: Option<&Catalog>) -> bool {
        if !matches!(self.leave, Leave::Granted(_)) {
            self.spool.doubt_catalog();
        } else if let Err(error) = self.spool.flush(catalog) {
            self.complain(format!("cannot write to {}: {error}", self.home.spool().display()));
        }
        !self.spool.is_failing()
    }

    pub fn finish(self) {
        match self.leave {
            Leave::Granted(_) => self.spool.finish(),
            Leave::Unknown if self.lost > 0 => self.spool.finish_with_loss(self.lost),
            Leave::Unknown | Leave::Excluded => {}
        }
    }

    pub fn see_to_monitor(&mut self) {
        if self.monitor_check.is_none_or(|due| Instant::now() < due) {
            return;
        }
        self.monitor_check = Some(Instant::now() + MONITOR_CHECK);
        // A spool that is full needs the monitor most. One that cannot be written has been complained of.
        if let (Err(error), false) = (daemon::ensure_running(&self.home), self.spool.is_failing()) {
            self.monitor_check = None;
            notice(format!("cannot start the monitor: {error}. Calls are still recorded; run `routewatch serve`."));
        }
    }

    fn complain(&mut self, cause: impl Display) {
        if !std::mem::replace(&mut self.complained, true) {
            notice(format!("some calls go unrecorded, though all are relayed: {cause}"));
        }
    }
}

impl Sink for Recorder {
    fn event(&mut self, at: Instant, what: What) {
        self.record(None, at, what);
    }

    fn dropped(&mut self, count: usize) {
        self.spool.skip(count);
        self.complain("a message was past a limit, or came too fast to observe");
    }

    fn host(&mut self, client_name: &str) {
        let id = crate::hosts::identify(client_name);
        if let Some(host) = crate::hosts::find(&id).filter(|_| self.spool.host() != Some(&id)) {
            let mut hidden = host.hidden_in(None);
            hidden.retain(|rule| rule.is_for(&self.server));
            self.spool.set_hidden(hidden);
        }
        self.spool.set_host(id);
    }
}
