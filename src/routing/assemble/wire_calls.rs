//! Finds the wire calls that are those of a host's report, by their ids, arguments and names.

use std::sync::Arc;

use super::reconcile::Report;
use super::reported::{ReportedCall, ReportedTurn, WireCall};
use super::{Assembler, SLACK, matching};
use crate::routing::Millis;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{CallRecord, Key, Scan, TurnRecord};
use crate::routing::model::text::normalize;

/// A script may repeat one call many times a minute, and only the nearest can be a turn's.
const NEAREST_ALIKE: usize = 8;
/// Such calls are looked for among this many on each side of the turn.
const NEAREST_CALLS: usize = 1000;

/// A stored call, as its turn and its place there.
pub(super) struct StoredCall {
    turn: Arc<TurnRecord>,
    place: usize,
}

impl StoredCall {
    pub fn call(&self) -> &CallRecord {
        &self.turn.calls[self.place]
    }

    fn as_wire_call(&self) -> WireCall {
        let CallRecord { server, tool, at, .. } = self.call().clone();
        WireCall { key: self.turn.key, place: self.place, at, server: server.unwrap_or_default(), tool }
    }
}

impl Assembler<'_, '_> {
    pub(super) fn call_at(&mut self, wire: &WireCall) -> Option<StoredCall> {
        let turn = self.draft.turn(wire.key).filter(|turn| wire.place < turn.calls.len())?;
        Some(StoredCall { turn, place: wire.place })
    }

    pub(super) fn call_mut(&mut self, key: Key, place: usize) -> Option<&mut CallRecord> {
        self.draft.turn_mut(key)?.calls.get_mut(place)
    }

    /// Gives the wire calls that have become the turn's, and the servers that had other unmatched calls during it.
    pub(super) fn match_wire_calls(&mut self, report: &mut Report) -> (Vec<WireCall>, Vec<String>) {
        let mut candidates = self.unmatched_around(report);
        let Report { turn, host_id, host, reported } = report;
        candidates.extend(self.take_back_quoted(reported));
        let span = reported.at..=reported.ends_at();
        let words = reported.ended_at.and(turn.text()).map(normalize);
        let wire: Vec<&CallRecord> = candidates.iter().map(StoredCall::call).collect();
        let places = matching::match_calls(host.spelling, &reported.calls, &wire, span.clone());

        let (mut matched, mut strays) = (Vec::new(), Vec::new());
        for (candidate, place) in candidates.iter().zip(places) {
            let (call, on_wire) = (candidate.call(), candidate.as_wire_call());
            let quotes = || span.contains(&call.at) && words.is_some() && candidate.turn.text().map(normalize) == words;
            if let Some(own) = place.map(|place| &mut reported.calls[place]) {
                own.on_wire = Some(on_wire.clone());
                // Only an id proves that the two names are one server's.
                if let (Some(alias), Some(_), Some(_)) = (&own.call.server, &own.call.id, &call.host_id) {
                    self.draft.changes.aliases.insert((host_id.to_string(), alias.clone()), on_wire.server.clone());
                }
            } else if call.is_joined || quotes() {
                // Once no more hooks are due, a call that none reported is still the turn's if it quotes the turn's words.
                let quoted = HostCall { name: call.tool.clone(), is_mcp: true, ..HostCall::default() };
                reported.calls.push(ReportedCall { at: call.at, call: quoted, on_wire: Some(on_wire.clone()) });
            } else {
                if span.contains(&call.at) {
                    strays.push(on_wire.server);
                }
                continue;
            }
            if !call.is_joined {
                matched.push(on_wire);
            }
        }
        (matched, strays)
    }

    /// The hook of a call that the turn took for its quote alone may come after all, and must not add it again.
    fn take_back_quoted(&mut self, reported: &mut ReportedTurn) -> Vec<StoredCall> {
        let mut quoted = Vec::new();
        if reported.calls.iter().any(ReportedCall::awaits_wire) {
            for own in std::mem::take(&mut reported.calls) {
                let is_quoted = own.call.channels == 0 && own.call.stamp.is_none();
                match own.on_wire.as_ref().and_then(|wire| self.call_at(wire)) {
                    Some(stored) if is_quoted => quoted.push(stored),
                    _ => reported.calls.push(own),
                }
            }
        }
        quoted
    }

    /// The wire calls that could be the turn's: those during it, and those near it with a reported call's id or
    /// arguments. In a team's store, another home's call needs an id to show that it is.
    fn unmatched_around(&mut self, Report { turn, host_id, host, reported }: &Report) -> Vec<StoredCall> {
        let (start, end, home) = (reported.at, reported.ends_at(), Tag::UnmatchedIn(&turn.home));
        let during = Scan::during(home, start..=end);
        let mut found = self.unmatched(during, during.limit, |call, at| call.at == at);
        for ReportedCall { call: own, .. } in reported.calls.iter().filter(|own| own.awaits_wire()) {
            if let Some(id) = &own.id {
                self.draft.lock(Tag::CallId(id));
                let is_named =
                    |call: &CallRecord, _| call.host_id == own.id && (start - SLACK..=end + SLACK).contains(&call.at);
                let named = self.unmatched(Scan::all(Tag::CallId(id)).backwards(), NEAREST_ALIKE, is_named);
                if !named.is_empty() {
                    found.extend(named);
                    continue;
                }
            }
            if own.fingerprint.is_some() {
                let latest = reported.over_by.unwrap_or(end).max(end) + SLACK;
                for side in [Scan::during(home, start - SLACK..=start).backwards(), Scan::during(home, end..=latest)] {
                    let is_alike = |call: &CallRecord, at| call.at == at && call.fingerprint == own.fingerprint;
                    found.extend(self.unmatched(side.limit(NEAREST_CALLS), NEAREST_ALIKE, is_alike));
                }
            }
        }
        found.sort_by_key(|stored| (stored.call().at, stored.turn.key, stored.place));
        found.dedup_by_key(|stored| (stored.turn.key, stored.place));
        found.retain(|stored| {
            let on_wire = stored.turn.host.as_deref();
            self.draft.context.host(on_wire).is_none() || on_wire == Some(host_id) || on_wire == host.runs_inside
        });
        found
    }

    /// `wanted` is given a call, and the time under which the scan found its turn.
    fn unmatched(&mut self, scan: Scan, most: usize, wanted: impl Fn(&CallRecord, Millis) -> bool) -> Vec<StoredCall> {
        let is_wanted = |call: &CallRecord, at| !call.is_joined && wanted(call, at);
        let has_one =
            |turn: &TurnRecord, at| turn.writer.is_some() && turn.calls.iter().any(|call| is_wanted(call, at));
        let mut found = Vec::new();
        for (turn, at) in self.draft.scan(scan, most, has_one) {
            let places = (0..turn.calls.len()).filter(|&place| is_wanted(&turn.calls[place], at));
            found.extend(places.map(|place| StoredCall { turn: turn.clone(), place }));
        }
        found
    }
}
