//! Writes an edge's events to the spool, as far as the user's settings allow at that moment.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::tap::Sink;
use super::tap::listed::Listed;
use crate::config::outage;
use crate::config::{Home, Privacy, Settings, excluded_turns, pause};
use crate::overlay::OverlayFile;
use crate::routing::assemble::reported::ABANDONED;
use crate::routing::model::event::{Call, Caller, Connection, What};
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::text::Phrasing;
use crate::routing::privacy::redact::redact_command;
use crate::routing::stats::trial::Arm;
use crate::spool::{Losses, SpoolWriter};
use crate::system::{self, Clock, notice};

/// How often, while there is traffic, the edge looks whether the monitor still runs.
const MONITOR_CHECK: Duration = Duration::from_secs(30);
const MOST_PAUSED_QUOTES: usize = 1000;

/// What to record, and where.
pub struct Recording {
    /// Without a home there is nowhere to record, which the user has been told.
    pub home: Option<Home>,
    pub server: String,
    pub command: Vec<String>,
    pub capture: bool,
    /// In a trial, both arms are recorded as if they had the overlay.
    pub overlay: Option<Arc<OverlayFile>>,
    /// A `wrap` is in one arm. A proxy's callers each have their own.
    pub arm: Option<Arm>,
    /// There is none if the user starts the monitor themselves.
    pub start_monitor: Option<StartMonitor>,
}

/// Starts the home's monitor unless it runs, and does not wait for it.
pub type StartMonitor = fn(&Home) -> std::io::Result<()>;

enum RecordingPolicy {
    Allowed(Privacy),
    Excluded,
    /// The settings cannot be read, and may hold an exclusion.
    Unknown,
}

pub struct Recorder {
    spool: SpoolWriter,
    home: Home,
    server: String,
    command: String,
    policy: RecordingPolicy,
    /// The time and size that the settings' file had when it was last read.
    settings_seen: Option<Option<(SystemTime, u64)>>,
    is_paused: bool,
    /// What calls quoted in a pause, and when. Their turns may go on after it.
    paused_quotes: VecDeque<(Phrasing, Instant)>,
    /// The folders that the host last named to the server.
    roots: Vec<PathBuf>,
    /// Calls that went unrecorded while the settings could not be read.
    lost: usize,
    clock: Clock,
    outage: Option<system::locks::Presence>,
    complained: bool,
    /// When to see to the monitor next, and how.
    monitor_check: Option<(Instant, StartMonitor)>,
}

impl Recorder {
    pub fn new(recording: Recording) -> Option<Self> {
        let (home, server) = (recording.home?, recording.server);
        let (parent, arm) = (system::lineage::parent(), recording.arm);
        let folder = system::folder_hash();
        let connection = Connection { server: server.clone(), parent, folder, arm, ..Connection::default() };
        let mut recorder = Self {
            spool: SpoolWriter::new(&home, Some(connection)),
            home,
            server,
            command: redact_command(&recording.command),
            policy: RecordingPolicy::Unknown,
            settings_seen: None,
            is_paused: false,
            paused_quotes: VecDeque::new(),
            roots: Vec::new(),
            lost: 0,
            clock: Clock::read(),
            outage: None,
            complained: false,
            monitor_check: recording.start_monitor.map(|start| (Instant::now(), start)),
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
        let folders = [std::env::current_dir().ok(), system::variable("CLAUDE_PROJECT_DIR").map(PathBuf::from)];
        let is_in_excluded = |privacy: &Privacy| folders.iter().flatten().any(|folder| privacy.excludes_folder(folder));
        self.policy = match Settings::load(&self.home).map(|settings| settings.privacy) {
            Ok(privacy) if privacy.excludes_server(&self.server) || is_in_excluded(&privacy) => {
                RecordingPolicy::Excluded
            }
            Ok(privacy) => {
                self.spool.set_command(privacy.scrubbed(&self.command));
                self.spool.skip(std::mem::take(&mut self.lost));
                RecordingPolicy::Allowed(privacy)
            }
            Err(error) => {
                notice(format!("calls are relayed, but not recorded until the settings can be read: {error:#}"));
                RecordingPolicy::Unknown
            }
        };
    }

    pub fn record(&mut self, caller: Option<&Caller>, at: Instant, mut what: What) {
        match (&self.policy, &mut what) {
            (RecordingPolicy::Unknown, What::Call(_)) => return self.lost += 1,
            (RecordingPolicy::Unknown | RecordingPolicy::Excluded, _) => return,
            (RecordingPolicy::Allowed(privacy), What::Call(Call { words, .. })) => {
                words.iter_mut().for_each(|words| privacy.scrub(&mut words.text));
                let text = words.as_ref().and_then(|words| words.text.as_deref());
                // Without its call, the store passes an ending over. With it, the call would seem lost.
                if self.is_paused {
                    self.paused_quotes.truncate(MOST_PAUSED_QUOTES);
                    if let Some(text) = text {
                        self.paused_quotes.push_front((Phrasing::of(text), at));
                    }
                    return;
                }
                let is_repeated = text.is_some_and(|text| self.is_withheld(text, at));
                if words.is_some() && (is_repeated || self.may_be_of_excluded_turn(privacy, caller, at)) {
                    *words = None;
                }
            }
            _ => {}
        }
        self.spool.append_for(caller, self.clock.time_of(at), &what);
    }

    /// Whether a call repeats words that were lately purged, or quoted in a pause.
    fn is_withheld(&self, text: &str, at: Instant) -> bool {
        let phrasing = LazyCell::new(|| Phrasing::of(text));
        let mut recent = self.paused_quotes.iter().take_while(|(_, then)| system::millis(at - *then) < ABANDONED);
        recent.any(|(quote, _)| *quote == *phrasing)
            || excluded_turns::is_purged(&self.home, self.clock.time_of(at), text)
    }

    /// One server may serve several of a host's windows, so the call itself is still recorded: it may be another's.
    fn may_be_of_excluded_turn(&self, privacy: &Privacy, caller: Option<&Caller>, at: Instant) -> bool {
        let own = caller.map_or(self.spool.host(), |caller| caller.host.as_deref());
        let may_be_own = |host: String| {
            own.and_then(crate::hosts::find).is_none()
                || own == Some(&host)
                || own == crate::hosts::traits(&host).and_then(|host| host.runs_inside)
        };
        self.roots.iter().any(|root| privacy.excludes_folder(root))
            || excluded_turns::hosts_at(&self.home, self.clock.time_of(at)).any(may_be_own)
    }

    pub fn record_catalog(&mut self, caller: Option<&Caller>, at: Instant, catalog: &Listed) {
        if matches!(self.policy, RecordingPolicy::Allowed(_)) {
            self.spool.append_for(caller, self.clock.time_of(at), catalog);
        }
    }

    /// Call this for each batch, since the machine may have slept.
    pub fn read_clock(&mut self) {
        self.clock = Clock::read();
    }

    /// Lets `doctor` see whether the server can be reached.
    pub fn note_upstream(&mut self, is_up: bool) {
        self.outage = (!is_up).then(|| outage::announce(&self.home, &self.server).ok()).flatten();
    }

    pub fn take_losses(&mut self) -> Losses {
        std::mem::take(&mut self.spool.losses)
    }

    pub fn unwritten(&self) -> usize {
        self.spool.unwritten()
    }

    /// False if the events were lost.
    pub fn write(&mut self, catalog: Option<&Listed>) -> bool {
        if !matches!(self.policy, RecordingPolicy::Allowed(_)) {
            self.spool.is_failing = true;
        } else if let Err(error) = self.spool.flush_with(catalog) {
            self.complain(format!("cannot write to {}: {error}", self.home.spool().display()));
        }
        !self.spool.is_failing
    }

    pub fn finish(self) {
        match self.policy {
            RecordingPolicy::Allowed(_) => self.spool.finish(),
            RecordingPolicy::Unknown if self.lost > 0 => self.spool.finish_with_loss(self.lost),
            RecordingPolicy::Unknown | RecordingPolicy::Excluded => {}
        }
    }

    pub fn see_to_monitor(&mut self) {
        let Some((_, start)) = self.monitor_check.filter(|(due, _)| Instant::now() >= *due) else { return };
        self.monitor_check = Some((Instant::now() + MONITOR_CHECK, start));
        // A spool that is full needs the monitor most. One that cannot be written has been complained of.
        if let (Err(error), false) = (start(&self.home), self.spool.is_failing) {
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

    fn catalog(&mut self, at: Instant, catalog: Listed) -> Arc<Listed> {
        self.record_catalog(None, at, &catalog);
        catalog.into()
    }

    fn dropped(&mut self, count: usize) {
        self.spool.skip(count);
        self.complain("a message was past a limit, or came too fast to observe");
    }

    fn roots(&mut self, uris: Vec<String>) {
        self.roots = uris.iter().filter_map(|uri| reqwest::Url::parse(uri).ok()?.to_file_path().ok()).collect();
    }

    fn host(&mut self, client_name: &str) {
        let id = crate::hosts::identify(client_name);
        if self.spool.host() != Some(&id)
            && let Some(host) = crate::hosts::find(&id)
        {
            let mut hidden = host.hidden_here();
            hidden.retain(|rule| rule.is_for(&self.server));
            self.spool.set_hidden(hidden);
        }
        self.spool.set_host(id);
    }
}
