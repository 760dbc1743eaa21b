//! Who is calling: a tap for each, so that no two callers' ids, lists or words meet.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::sender::Key;
use super::timings::Timings;
use crate::proxy::recorder::Recorder;
use crate::proxy::tap::listed::Listed;
use crate::proxy::tap::{Sink, Tap};
use crate::routing::model::event::{self, What};
use crate::routing::stats::trial::{Arm, Trial};

/// Past this the callers that have been silent longest are closed.
const MOST_CALLERS: usize = 10_000;
const LONGEST_SILENCE: Duration = Duration::from_secs(60 * 60);

pub struct Caller {
    pub tap: Tap,
    pub identity: Identity,
    seen_at: Instant,
    pub open_streams: usize,
}

/// How the store knows a caller.
pub struct Identity {
    pub name: event::Caller,
    /// Whether the caller's requests have named different hosts.
    is_mixed: bool,
    /// The store hears of a caller only once it lists or calls tools.
    is_recorded: bool,
}

/// Callers share the catalogues that they have in common. Each is kept with whether the spool has it.
type Catalogs = HashMap<String, (Weak<Listed>, bool)>;

pub struct Callers {
    by_key: HashMap<Key, Box<Caller>>,
    catalogs: Catalogs,
    timings: Timings,
    blank: Tap,
    trial: Option<Trial>,
    seen: u64,
}

/// Records one caller's events.
pub struct CallerSink<'a> {
    caller: &'a mut Identity,
    catalogs: &'a mut Catalogs,
    timings: &'a mut Timings,
    recorder: &'a mut Recorder,
}

impl Identity {
    /// Among several hosts, a request is only one's if it says so itself.
    pub fn doubt_host(&mut self) {
        if self.is_mixed {
            self.name.host = None;
        }
    }
}

impl Callers {
    pub fn new(blank: Tap, trial: Option<Trial>, timings: Timings) -> Self {
        Self { by_key: HashMap::default(), catalogs: Catalogs::default(), timings, blank, trial, seen: 0 }
    }

    pub fn get(&mut self, key: Key) -> Option<&mut Caller> {
        self.by_key.get_mut(&key).map(Box::as_mut)
    }

    pub fn admit(&mut self, key: Key, is_anonymous: bool, at: Instant, recorder: &mut Recorder) -> &mut Caller {
        if self.by_key.len() >= MOST_CALLERS && !self.by_key.contains_key(&key) {
            let mut ranks: Vec<_> =
                self.by_key.iter().map(|(&key, caller)| (caller.open_streams > 0, caller.seen_at, key)).collect();
            ranks.select_nth_unstable(MOST_CALLERS / 10).0.iter().for_each(|&(.., key)| self.close(key, at, recorder));
        }
        let caller = self.by_key.entry(key).or_insert_with(|| {
            self.seen += 1;
            // An address can be guessed, so its tag is one that thousands share.
            let tag = Some((key >> if is_anonymous { 48 } else { 32 }) as u32);
            // A caller may list from one address and call from another, which someone in the other arm has listed from.
            let arm = self.trial.as_ref().map(|trial| Arm { is_in_doubt: is_anonymous, ..trial.arm(key) });
            let name = event::Caller { number: self.seen, host: None, is_anonymous, tag, arm };
            let identity = Identity { name, is_mixed: false, is_recorded: false };
            Box::new(Caller { tap: self.blank.fresh(), identity, seen_at: at, open_streams: 0 })
        });
        caller.seen_at = at;
        caller
    }

    pub fn tap<'a>(&'a mut self, key: Key, recorder: &'a mut Recorder) -> Option<(&'a mut Tap, CallerSink<'a>)> {
        let Caller { tap, identity, .. } = &mut **self.by_key.get_mut(&key)?;
        Some((tap, CallerSink { caller: identity, catalogs: &mut self.catalogs, timings: &mut self.timings, recorder }))
    }

    pub fn close(&mut self, key: Key, at: Instant, recorder: &mut Recorder) {
        if let Some((tap, mut sink)) = self.tap(key, recorder) {
            tap.close(at, &mut sink);
        }
        self.by_key.remove(&key);
    }

    pub fn close_all(&mut self, recorder: &mut Recorder) {
        self.close_those(|_| true, recorder);
    }

    pub fn tidy(&mut self, recorder: &mut Recorder) {
        let is_gone = |caller: &Caller| caller.open_streams == 0 && caller.seen_at.elapsed() > LONGEST_SILENCE;
        self.close_those(is_gone, recorder);
        self.catalogs.retain(|_, (catalog, _)| catalog.strong_count() > 0);
    }

    fn close_those(&mut self, is_over: impl Fn(&Caller) -> bool, recorder: &mut Recorder) {
        let keys: Vec<Key> = self.by_key.iter().filter(|(_, caller)| is_over(caller)).map(|(&key, _)| key).collect();
        keys.into_iter().for_each(|key| self.close(key, Instant::now(), recorder));
    }

    pub fn awaited_calls(&self) -> usize {
        self.by_key.values().filter(|caller| caller.open_streams > 0).map(|caller| caller.tap.awaited_calls()).sum()
    }

    /// A write has failed, so each catalogue is written again before anything refers to it.
    pub fn doubt_catalogs(&mut self) {
        self.catalogs.values_mut().for_each(|(_, is_written)| *is_written = false);
    }
}

impl CallerSink<'_> {
    /// False if the spool has it already.
    fn write_catalog(&mut self, at: Instant, hash: &str) -> bool {
        let Some((catalog, is_written @ false)) = self.catalogs.get_mut(hash) else { return false };
        let Some(catalog) = catalog.upgrade() else { return false };
        *is_written = true;
        self.caller.is_recorded = true;
        self.recorder.record_catalog(Some(&self.caller.name), at, &catalog);
        true
    }
}

impl Sink for CallerSink<'_> {
    fn event(&mut self, at: Instant, what: What) {
        match &what {
            What::Closed if !self.caller.is_recorded => return,
            What::Call(event::Call { catalog: Some(hash), .. }) => _ = self.write_catalog(at, hash),
            _ => {}
        }
        self.caller.is_recorded = true;
        self.recorder.record(Some(&self.caller.name), at, what);
    }

    fn dropped(&mut self, count: usize) {
        self.recorder.dropped(count);
    }

    fn took(&mut self, tool: &str, time: Duration) {
        self.timings.add(tool, time.as_secs_f64());
    }

    fn host(&mut self, client_name: &str) {
        let host = crate::hosts::identify(client_name);
        self.caller.is_mixed |= self.caller.name.host.as_ref().is_some_and(|before| *before != host);
        self.caller.name.host = Some(host);
    }

    fn catalog(&mut self, at: Instant, catalog: Listed) -> Arc<Listed> {
        let hash = catalog.hash().to_owned();
        let shared = self.catalogs.get(&hash).and_then(|(shared, _)| shared.upgrade()).unwrap_or_else(|| {
            self.timings.learn(catalog.names());
            let shared = Arc::new(catalog);
            self.catalogs.insert(hash.clone(), (Arc::downgrade(&shared), false));
            shared
        });
        if !self.write_catalog(at, &hash) {
            self.event(at, What::Listed(hash));
        }
        shared
    }
}
