//! The assembler joins what all sources deliver into turns. It has no clock, file or database: a draft of the stored turns
//! and some deliveries go in, and the draft holds the amended turns afterwards.
//!
//! Events of different writers may come in any order and any number of times. Only one edge's own events must keep their
//! order, and those of a host whose hooks give no turn ids.

mod balance;
mod choices;
pub mod commands;
mod connected;
pub mod edges;
pub mod ending;
pub mod fitting;
mod history;
mod hooks;
pub mod joining;
mod listings;
pub mod loose_names;
pub mod matching;
mod merging;
mod names;
mod needs;
mod reconcile;
pub mod reported;
mod searches;
mod skills;
mod starting;
pub mod traces;
mod whole;
mod wire;
mod wire_calls;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use self::listings::Listed;
pub use self::reported::host_conversation_in;
use super::privacy::purging;
use super::{MINUTE, Millis, short_hash};
use crate::routing::judge::neighbours::RECORDS_AROUND;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::event::{Connection, Event};
use crate::routing::model::hook::WholeTurn;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, Scan, TurnRecord};

/// How far a hook's or a transcript's clock may be from the edge's.
const SLACK: Millis = MINUTE;

/// All that the assembler takes in. A source converts its own input to one of these.
#[derive(Debug, Clone)]
pub enum Delivery {
    /// A spool file with what an edge saw on the wire.
    Edge { writer: String, connection: Connection, events: Vec<Event> },
    /// A spool file with steps of turns that are under way.
    Hook { writer: String, events: Vec<Event> },
    /// Turns that have ended.
    Turns(Vec<WholeTurn>),
    /// A catalogue that no edge has seen.
    Catalog(Listed),
    /// A spool file that cannot be read. Its name gives its writer and the number of its last event.
    Lost { writer: String, last_seq: i64 },
    /// An edge has ended without closing this connection, and none of its files is left.
    Killed { writer: String },
}

/// What became of the whole turns and the catalogues that were delivered. A withheld turn is in no count.
#[derive(Debug, Default, Clone, Copy)]
pub struct Receipt {
    pub added: usize,
    pub repeated: usize,
    /// The turns with no MCP call, for which no server is shown to have been connected.
    pub unrelated: usize,
    /// The time of the oldest turn that was added, or had been before.
    pub oldest: Option<Millis>,
    /// Whether a catalogue's wording is another than that of its server's latest.
    pub is_reworded: bool,
}

impl Receipt {
    pub fn note_time(&mut self, at: Millis) {
        self.oldest = Some(self.oldest.map_or(at, |oldest| oldest.min(at)));
    }
}

/// A time in which something happened on a home's wire that may bear on the turns that hosts reported.
struct Recheck {
    times: RangeInclusive<Millis>,
    /// Whether it can bear only on a turn that still lacks one of its wire calls.
    has_only_calls: bool,
}

struct Assembler<'d, 'a> {
    draft: &'d mut Draft<'a>,
    receipt: Receipt,
    /// The turns whose calls have changed, and whose pairs are yet to be brought up to date.
    stale: BTreeSet<Key>,
    rechecks: BTreeMap<String, Vec<Recheck>>,
    /// The turns that may have become ready to end.
    touched: BTreeSet<Key>,
    callers_closed: usize,
    /// For a server and the hash of a list that a trace shows, the catalogue that holds the list.
    traced_catalogs: BTreeMap<(String, String), Arc<Catalog>>,
}

/// Takes deliveries in, and ends those of their turns that are due by `horizon`.
pub fn take_in(draft: &mut Draft, deliveries: &[Delivery], horizon: Millis) -> Receipt {
    let (receipt, stale, rechecks, touched, callers_closed, traced_catalogs) = Default::default();
    let mut assembler = Assembler { draft, receipt, stale, rechecks, touched, callers_closed, traced_catalogs };
    assembler.load_for(deliveries);
    for delivery in deliveries {
        match delivery {
            Delivery::Edge { writer, connection, events } => assembler.edge_file(writer, connection, events),
            Delivery::Hook { writer, events } => assembler.hook_file(writer, events),
            Delivery::Turns(turns) => turns.iter().for_each(|turn| assembler.whole_turn(turn)),
            Delivery::Catalog(listed) => assembler.asked_catalog(listed),
            Delivery::Lost { writer, last_seq } => assembler.lost_file(writer, *last_seq),
            Delivery::Killed { writer } => assembler.killed(writer),
        }
    }
    assembler.finish(horizon)
}

/// A conversation's name, from all that it takes to tell it from anyone else's.
fn conversation(parts: &[&str]) -> String {
    short_hash(parts.join("\0"))
}

/// The tags under which a turn with a host's id may be, in `session` or in none.
fn tags_of_id<'a>(id: &'a str, session: Option<&'a str>) -> Vec<Tag<'a>> {
    match session {
        Some(_) => vec![Tag::TurnId { id, session }, Tag::TurnId { id, session: None }],
        None => vec![Tag::AnyTurnId(id)],
    }
}

impl Assembler<'_, '_> {
    /// Brings the changed turns up to date, and ends those that are due.
    fn finish(mut self, horizon: Millis) -> Receipt {
        while !self.stale.is_empty() || !self.rechecks.is_empty() {
            for (home, rechecks) in std::mem::take(&mut self.rechecks) {
                self.recheck(&home, &rechecks);
            }
            self.load_for_stale();
            while let Some(key) = self.stale.pop_first() {
                self.touched.insert(key);
                if self.draft.turn(key).is_some_and(|turn| turn.reported.is_some()) {
                    self.reconcile(key);
                } else {
                    self.resolve_names(key);
                    self.make_steps(key);
                }
            }
        }
        let horizon = horizon.min(self.draft.context.now);
        ending::end_those_due(self.draft, &Vec::from_iter(self.touched.iter().copied()), horizon);
        purging::purge_late(self.draft, self.touched.iter().copied());
        self.receipt
    }

    fn recheck_later(&mut self, home: &str, times: RangeInclusive<Millis>, has_only_calls: bool) {
        self.rechecks.entry(home.into()).or_default().push(Recheck { times, has_only_calls });
    }

    /// One scan serves all of a home's rechecks.
    fn recheck(&mut self, home: &str, rechecks: &[Recheck]) {
        let is_affected = |turn: &TurnRecord| {
            let Some(reported) = &turn.reported else { return false };
            let (lacks_call, ends_at) = (reported.calls.iter().any(|own| own.awaits_wire()), reported.ends_at());
            rechecks.iter().any(|Recheck { times, has_only_calls }| {
                *times.start() <= ends_at && reported.at <= *times.end() && (lacks_call || !has_only_calls)
            })
        };
        let from = rechecks.iter().map(|recheck| *recheck.times.start()).min().unwrap_or(Millis::MAX);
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
        let is_wanted = |turn: &TurnRecord| turn.identity.id.as_deref() == Some(id) && is_wanted(turn);
        let found = tags_of_id(id, session)
            .into_iter()
            .filter_map(|tag| self.draft.find(Scan::all(tag).backwards(), is_wanted));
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
