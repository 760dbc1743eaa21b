//! The assembler joins events into turns. It has no clock, file or database: a draft of the stored turns and some events
//! go in, and the draft holds the amended turns afterwards.
//!
//! Events of different writers may come in any order and any number of times. Only one edge's own events must keep their
//! order, and those of a host whose hooks give no turn ids.

mod api;
mod balance;
mod choices;
mod claims;
mod connected;
mod edges;
pub mod ending;
mod fitting;
mod history;
mod hooks;
pub mod joining;
pub mod matching;
mod merging;
mod names;
mod posted;
mod reconcile;
pub mod reported;
mod starting;
#[cfg(test)]
mod tests;
mod unwrapped;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::api::add_turns;
pub use self::history::{Imported, import};
pub use self::hooks::host_conversation_in;
pub use self::unwrapped::{Listed, add_catalog};
use super::privacy::purging;
use super::{MINUTE, Millis, short_hash};
use crate::routing::judge::neighbours::RECORDS_AROUND;
use crate::routing::model::event::{Connection, Event, What};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, Scan, TurnRecord};

/// How far a hook's or a transcript's clock may be from the edge's.
const SLACK: Millis = MINUTE;

/// What one spool file tells.
#[derive(Debug, Clone)]
pub enum Delivery {
    Edge {
        writer: String,
        connection: Connection,
        events: Vec<Event>,
    },
    Hook {
        writer: String,
        events: Vec<Event>,
    },
    /// A file that cannot be read. Its name gives its writer and the number of its last event.
    Lost {
        writer: String,
        last_seq: i64,
    },
    /// An edge has ended without closing this connection, and none of its files is left.
    Killed {
        writer: String,
    },
}

/// A time in which something happened on a home's wire that may bear on the turns that hosts told of.
struct Recheck {
    from: Millis,
    to: Millis,
    /// Whether it can bear only on a turn that still lacks one of its calls.
    is_for_unseen_calls: bool,
}

struct Assembler<'d, 'a> {
    draft: &'d mut Draft<'a>,
    /// The turns whose calls have changed, and whose pairs are yet to be brought up to date.
    stale: BTreeSet<Key>,
    rechecks: BTreeMap<String, Vec<Recheck>>,
    /// The turns that may have become ready to end.
    touched: BTreeSet<Key>,
    callers_closed: usize,
}

/// Takes spool files in, and ends those of their turns that are due by `horizon`.
pub fn take_in(draft: &mut Draft, deliveries: &[Delivery], horizon: Millis) {
    let mut assembler = Assembler::new(draft);
    assembler.ask_ahead(deliveries);
    if assembler.draft.should_wait() {
        return;
    }
    for delivery in deliveries {
        match delivery {
            Delivery::Edge { writer, connection, events } => assembler.edge_file(writer, connection, events),
            Delivery::Hook { writer, events } => assembler.hook_file(writer, events),
            Delivery::Lost { writer, last_seq } => assembler.lost_file(writer, *last_seq),
            Delivery::Killed { writer } => assembler.killed(writer),
        }
    }
    let touched = assembler.finish(horizon);
    purging::purge_late(draft, touched.iter().copied());
}

/// A conversation's name, from all that it takes to tell it from anyone else's.
fn conversation(parts: &[&str]) -> String {
    short_hash(parts.join("\0"))
}

impl<'d, 'a> Assembler<'d, 'a> {
    fn new(draft: &'d mut Draft<'a>) -> Self {
        Self { draft, stale: BTreeSet::new(), rechecks: BTreeMap::new(), touched: BTreeSet::new(), callers_closed: 0 }
    }

    /// Asks for what is sure to be needed, so that the events are usually gone through only once.
    fn ask_ahead(&mut self, deliveries: &[Delivery]) {
        let mut calls = 0;
        for delivery in deliveries {
            let Delivery::Edge { writer, connection, events } = delivery else { continue };
            calls += events.iter().filter(|event| matches!(event.what, What::Call(_))).count();
            self.draft.catalog_for(&connection.server, None, None);
            let Some(known) = self.draft.connection(writer) else { continue };
            let running = known.progress.running.values().map(|(key, _)| *key);
            self.draft.turns(&running.chain(known.progress.latest(None)).collect::<Vec<_>>());
        }
        self.draft.expect_turns(calls);
        self.draft.purges();
    }

    /// Brings the changed turns up to date, ends those that are due, and returns the keys of them all.
    fn finish(mut self, horizon: Millis) -> BTreeSet<Key> {
        while !self.stale.is_empty() || !self.rechecks.is_empty() {
            for (home, rechecks) in std::mem::take(&mut self.rechecks) {
                self.recheck(&home, rechecks);
            }
            while let Some(key) = self.stale.pop_first() {
                self.touched.insert(key);
                match self.draft.turn(key).is_some_and(|turn| turn.reported.is_some()) {
                    true => self.reconcile(key),
                    false => self.refresh(key),
                }
            }
        }
        self.touched.iter().for_each(|&key| ending::end_if_due(self.draft, key, horizon));
        self.touched
    }

    fn recheck_later(&mut self, home: &str, from: Millis, to: Millis, is_for_unseen_calls: bool) {
        self.rechecks.entry(home.into()).or_default().push(Recheck { from, to, is_for_unseen_calls });
    }

    /// One scan serves all of a home's rechecks, so that a burst of turns costs no more than its size.
    fn recheck(&mut self, home: &str, mut rechecks: Vec<Recheck>) {
        rechecks.sort_by_key(|recheck| recheck.from);
        // For each recheck, the latest end among those that start no later: of all, and of those that bear on any turn.
        let latest_ends = rechecks.iter().scan([Millis::MIN; 2], |[all, general], recheck| {
            *all = recheck.to.max(*all);
            *general = if recheck.is_for_unseen_calls { *general } else { recheck.to.max(*general) };
            Some([*all, *general])
        });
        let latest_ends: Vec<[Millis; 2]> = latest_ends.collect();
        let is_affected = |turn: &TurnRecord| {
            let Some(reported) = &turn.reported else { return false };
            let begun = rechecks.partition_point(|recheck| recheck.from <= reported.ends_at());
            let lacks_call = reported.calls.iter().any(|told| told.awaits_wire());
            latest_ends[..begun]
                .last()
                .is_some_and(|[all, general]| *if lacks_call { all } else { general } >= reported.at)
        };
        let from = rechecks.first().map_or(Millis::MAX, |first| first.from);
        self.stale.extend(self.draft.keys(Scan::during(Tag::ReportedIn(home), from..=Millis::MAX), is_affected));
    }

    /// The latest wanted turn to which a host gave `id`, in `session` or in none.
    fn turn_with_id(
        &mut self,
        id: &str,
        session: Option<&str>,
        is_wanted: impl Fn(&TurnRecord) -> bool,
    ) -> Option<Arc<TurnRecord>> {
        self.draft.lock(Tag::AnyTurnId(id));
        let tags = match session {
            Some(_) => vec![Tag::TurnId { id, session }, Tag::TurnId { id, session: None }],
            None => vec![Tag::AnyTurnId(id)],
        };
        let is_wanted = |turn: &TurnRecord| turn.identity.id.as_deref() == Some(id) && is_wanted(turn);
        let found = tags.into_iter().filter_map(|tag| self.draft.find(Scan::all(tag).backwards(), is_wanted));
        found.max_by_key(|turn| turn.key)
    }

    /// Notes that no turn follows those that a conversation has had by a time, or that the next was not recorded.
    fn end_conversation(&mut self, conversation: Option<&str>, at: Millis) {
        let Some(name) = conversation else { return };
        let latest_first = Scan::until(Tag::Conversation(name), at).backwards().limit(RECORDS_AROUND);
        let keys = self.draft.keys(latest_first, |turn| turn.conversation.as_deref() == conversation);
        for (distance, key) in keys.into_iter().enumerate() {
            let Some(turn) = self.draft.turn_mut(key) else { continue };
            turn.is_last |= distance == 0;
            for replay in turn.pairs.iter_mut().flat_map(|pair| &mut pair.replays) {
                replay.due_at = replay.due_at.map(|_| 0);
            }
        }
    }

    fn note_builtins<'n>(&mut self, key: Key, host: Option<&str>, names: impl Iterator<Item = &'n String>) {
        for name in names.filter(|name| !name.is_empty()) {
            self.draft.changes.builtins.entry((host.unwrap_or_default().into(), name.clone())).or_insert(key);
        }
    }
}
