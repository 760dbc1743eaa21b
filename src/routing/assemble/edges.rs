//! An edge's files: which of its events are new, and what they say of its connections and catalogues.

use std::sync::Arc;

use super::wire::Edge;
use super::{Assembler, SLACK};
use crate::routing::Millis;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::event::{Connection, Ending, Event, What};
use crate::routing::model::records::Scan;
use crate::routing::model::records::connection::process_of;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::turn::Outcome;
use crate::routing::stats::totals::Counter;

/// A proxy that stops closes thousands of callers at once. Past this many in one change, their turns end once they have
/// been idle, so that they are not all loaded together.
pub const MOST_CALLERS_ENDED: usize = 50;

impl Assembler<'_, '_> {
    pub(super) fn edge_file(&mut self, writer: &str, connection: &Connection, events: &[Event]) {
        if !self.note_file(writer, connection, events) {
            return;
        }
        let mut edge = Edge::new(writer, connection, None);
        for Event { at, caller, what, .. } in events {
            if caller.as_ref() != edge.caller {
                edge = Edge::new(writer, connection, caller.as_ref());
            }
            if caller.is_some() {
                let record = self.draft.connection_mut(&edge.writer, *at);
                connection.server.clone_into(&mut record.server);
                record.arm = edge.arm.cloned();
                (record.host, record.seen_at, record.closed_at) = (edge.host.map(Into::into), *at, None);
            }
            match what {
                What::Alive | What::Hook(_) | What::Paused => {}
                What::Catalog(listing) => {
                    let (tools, instructions) = listing.clone().parts();
                    let catalog = Arc::new(Catalog::with_instructions(tools, instructions));
                    self.draft.changes.catalogs.insert(catalog.hash().into(), catalog.clone());
                    self.listed(&edge.writer, catalog.hash(), *at);
                }
                What::Listed(hash) => self.listed(&edge.writer, hash, *at),
                What::Call(call) => {
                    self.settle_list(&edge.writer, *at);
                    self.wire_call(&edge, *at, call);
                }
                What::Ended(ending) => self.wire_ending(&edge.writer, ending),
                What::Closed => self.closed(&edge.writer, *at),
            }
        }
    }

    /// Counts the events that are missing before the file's last one. The result is false for a file that came before.
    fn note_file(&mut self, writer: &str, connection: &Connection, events: &[Event]) -> bool {
        let stored = self.draft.connection(writer).map(|stored| (stored.last_seq, stored.host == connection.host));
        let (last_seq, has_same_host) = stored.unwrap_or_default();
        let Some((first, last)) = events.first().zip(events.last()).filter(|(_, last)| last.seq > last_seq) else {
            return false;
        };
        let dropped = (last.seq - last_seq - events.iter().filter(|event| event.seq > last_seq).count() as i64).max(0);
        self.draft.changes.totals.add(Counter::EventsDropped, &[], dropped);
        self.draft.note_server(&connection.server, connection.command.as_deref());

        let record = self.draft.connection_mut(writer, first.at);
        let Connection { server, host, parent, hidden, arm, folder, .. } = connection.clone();
        // An edge's first sign of life may be written after its first messages have passed.
        record.opened_at = events.iter().map(|event| event.at).fold(record.opened_at, Millis::min);
        record.progress.folder = folder;
        (record.server, record.host, record.parent, record.hidden, record.arm) = (server, host, parent, hidden, arm);
        (record.last_seq, record.seen_at, record.closed_at) = (last.seq, last.at, None);
        record.dropped += dropped;

        // A new connection or catalogue can bear on any turn near that time, and a call only on one that lacks a call.
        let is_about_calls = |event: &Event| matches!(event.what, What::Call(_) | What::Ended(_) | What::Alive);
        let (home, has_only_calls) = (self.draft.context.home, has_same_host && events.iter().all(is_about_calls));
        self.recheck_later(home, first.at - SLACK..=last.at + SLACK, has_only_calls);
        self.recheck_later(home, first.at..=last.at, false);
        true
    }

    /// A writer that has no record gets one, so that a later file of its own does not count the same gap.
    pub(super) fn lost_file(&mut self, writer: &str, last_seq: i64) {
        let (stored, now) = (self.draft.connection(writer), self.draft.context.now);
        let lost = last_seq - stored.as_ref().map_or(0, |stored| stored.last_seq);
        if lost > 0 {
            self.draft.changes.totals.add(Counter::EventsDropped, &[], lost);
            let record = self.draft.connection_mut(writer, now);
            (record.last_seq, record.dropped) = (last_seq, record.dropped + lost);
            if stored.is_none() {
                (record.seen_at, record.closed_at) = (now, Some(now));
            }
        }
    }

    fn closed(&mut self, writer: &str, at: Millis) {
        self.settle_list(writer, at);
        let record = self.draft.connection_mut(writer, at);
        record.closed_at = Some(at);
        let latest = record.progress.latest(None);
        if process_of(writer) != writer {
            self.callers_closed += 1;
            if self.callers_closed > MOST_CALLERS_ENDED {
                return;
            }
        }
        for key in self.draft.keys(Scan::all(Tag::OpenOn(writer)).limit(usize::MAX), |_| true) {
            self.end_at(key, at.min(self.draft.context.now));
        }
        // A conversation that the host has not named lasts as long as its connection.
        let conversation = latest.and_then(|key| self.draft.turn(key)?.conversation.clone());
        self.end_conversation(conversation.as_deref(), at);
    }

    pub(super) fn killed(&mut self, writer: &str) {
        let Some(record) = self.draft.connection(writer).filter(|record| record.closed_at.is_none()) else { return };
        // Where events were dropped, a call with no ending may well have had one.
        if self.draft.connection(process_of(writer)).is_some_and(|process| process.dropped == 0) {
            for &number in record.progress.running.keys() {
                self.wire_ending(writer, &Ending { number, outcome: Outcome::Lost, micros: None, is_refused: false });
            }
        }
        self.closed(writer, record.seen_at);
    }
}
