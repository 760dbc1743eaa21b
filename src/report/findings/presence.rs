//! On which days each host had each server, and which servers were called. It reaches beyond a report's period and
//! its filter, since those do not show whether a server has been removed, or was in use until lately.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::idle::Work;
use crate::routing::model::source::Source;
use crate::routing::stats::counted::CountedPair;
use crate::routing::stats::rollup::Rollup;
use crate::routing::{DAY, Millis};
use crate::store::{Filter, Store};

/// A server that was called this shortly before the period is in use.
const LATELY: Millis = 30 * DAY;
/// What happened on fewer of the period's days may be one piece of work.
const FEWEST_DAYS: usize = 3;
/// A server that its host has done without on more days in a row than this is gone, whatever came before.
const LONGEST_ABSENCE: usize = 10;

/// Days are counted from the epoch.
type Days = BTreeSet<i64>;
/// A host, as one source shows it. Hooks do not show the unwrapped servers that its transcripts do.
type Sighting = (Option<String>, Source);

#[derive(Default)]
pub struct Presence {
    since: Millis,
    /// The days on which each host had any server, or ran its hooks.
    active: BTreeMap<Sighting, Days>,
    servers: BTreeMap<String, ServerDays>,
}

#[derive(Default)]
struct ServerDays {
    offered: BTreeMap<Sighting, Days>,
    is_called: bool,
    /// The period's calls, and the times of its turns that ran each twin.
    called: Work,
    twins: BTreeMap<String, Vec<Millis>>,
}

/// Whether the host had the server, and a turn without a call would have been seen in the pair's place.
pub fn is_offered(pair: &CountedPair) -> bool {
    pair.is_watched && pair.source.traits().sees_silent_turns
}

impl Presence {
    pub fn since(since: Millis) -> Self {
        Self { since, ..Self::default() }
    }

    pub fn add(&mut self, rollup: &Rollup) {
        let mut times = Vec::new();
        for (pair, all) in rollup.routes(self.since.saturating_sub(LATELY)) {
            times.clear();
            times.extend(all);
            if times.is_empty() {
                continue;
            }
            let server = self.servers.entry(pair.server.clone()).or_default();
            server.is_called |= !pair.calls.is_empty() || pair.may_have_called;
            let in_period = times.iter().filter(|at| **at >= self.since);
            server.called.add(Work::of_calls(pair, in_period.clone().count() as u64));
            for twin in pair.commands.keys() {
                server.twins.entry(twin.clone()).or_default().extend(in_period.clone());
            }
            if is_offered(pair) {
                times.dedup_by_key(|at| *at / DAY);
                server
                    .offered
                    .entry((pair.host.clone(), pair.source))
                    .or_default()
                    .extend(times.iter().map(|at| at / DAY));
            }
        }
    }

    /// Follows the period's rollups. The time before it is read only if a server may otherwise pass for unused.
    pub async fn finish(&mut self, store: &Store, filter: &Filter) -> Result<()> {
        let is_idle = |name: &String| filter.admits(name) && !self.is_called(name) && self.has_enough_days(name);
        if self.servers.keys().any(is_idle) {
            store.each_rollup_before(self.since, LATELY, |rollup| self.add(rollup)).await?;
        }
        for (sighting, days) in self.servers.values().flat_map(|server| &server.offered) {
            self.active.entry(sighting.clone()).or_default().extend(days);
        }
        // A turn with no server is not stored, so only this shows that a host has gone on without its last one.
        for (host, at) in store.last_hooks().await? {
            self.active.entry((Some(host), Source::Hook)).or_default().insert(at / DAY);
        }
        Ok(())
    }

    fn days(&self, server: &str) -> Days {
        self.servers.get(server).iter().flat_map(|server| server.offered.values().flatten()).copied().collect()
    }

    pub fn is_called(&self, server: &str) -> bool {
        self.servers.get(server).is_some_and(|server| server.is_called)
    }

    /// The other servers that count most of the runs of this one's twin as their own too, each with its calls.
    pub(super) fn sharing_twin(&self, server: &str, twin: &str) -> Vec<(Work, &str)> {
        let own = self.servers.get(server).and_then(|own| own.twins.get(twin));
        let (own, mut others) = (HashSet::<&Millis>::from_iter(own.into_iter().flatten()), Vec::new());
        for (name, other) in self.servers.iter().filter(|(name, _)| *name != server) {
            let shared = other.twins.get(twin).into_iter().flatten().filter(|at| own.contains(at)).count();
            if 2 * shared > own.len() && other.offered.keys().any(|(host, _)| self.still_has(host.as_ref(), name)) {
                others.push((other.called, name.as_str()));
            }
        }
        others
    }

    pub fn has_enough_days(&self, server: &str) -> bool {
        self.days(server).range(self.since / DAY..).count() >= FEWEST_DAYS
    }

    /// How many days lie between the first and the last on which a host had the server.
    pub fn span(&self, server: &str) -> i64 {
        let days = self.days(server);
        days.last().zip(days.first()).map_or(0, |(last, first)| last - first)
    }

    /// The wire alone does not show what a host has gone on without, so a host seen only there has dropped nothing.
    pub fn has_dropped(&self, host: &str, server: &str) -> bool {
        let mut sightings = self.servers.get(server).into_iter().flat_map(|server| server.offered.keys());
        let seen = sightings.find(|(own, _)| own.as_deref() == Some(host));
        seen.is_some_and(|(host, _)| !self.still_has(host.as_ref(), server))
    }

    /// A project's server comes and goes, so it is taken to be gone only once its host has worked without it on over
    /// twice as many days in a row as ever before.
    pub fn still_has(&self, host: Option<&String>, server: &str) -> bool {
        let offered = self.servers.get(server).into_iter().flat_map(|server| &server.offered);
        offered.filter(|(sighting, _)| sighting.0.as_ref() == host).any(|(sighting, days)| {
            let (mut without, mut longest) = (0, 0);
            for day in self.active[sighting].iter().skip_while(|day| !days.contains(day)) {
                if days.contains(day) {
                    longest = longest.max(std::mem::take(&mut without));
                } else {
                    without += 1;
                }
            }
            without <= LONGEST_ABSENCE.min(2 * longest)
        })
    }
}
