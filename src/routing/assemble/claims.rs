//! Finds the wire calls that are those of a host's account of a turn.

use std::sync::Arc;

use super::matching::{self, CallToMatch};
use super::reported::{ReportedCall, ReportedTurn, WireCall};
use super::{Assembler, SLACK};
use crate::routing::Millis;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{CallRecord, HostTraits, Scan, TurnRecord};
use crate::routing::model::text::normalize;

/// A script may repeat one call many times a minute, and only the nearest can be a turn's.
const NEAREST_ALIKE: usize = 8;
/// They are looked for among this many calls on each side of the turn.
const NEAREST_CALLS: usize = 1000;

/// A wire call that no host has claimed, as its turn and its place there.
struct UnmatchedWireCall(Arc<TurnRecord>, usize);

impl UnmatchedWireCall {
    fn call(&self) -> &CallRecord {
        &self.0.calls[self.1]
    }

    fn as_wire_call(&self) -> CallToMatch {
        let CallRecord { server, tool, at, host_id, fingerprint, .. } = self.call().clone();
        CallToMatch { server: server.unwrap_or_default(), tool, at, id: host_id, fingerprint }
    }

    fn as_seen(&self) -> WireCall {
        let CallToMatch { server, tool, at, .. } = self.as_wire_call();
        WireCall { key: self.0.key, place: self.1, at, server, tool }
    }
}

#[derive(Default)]
pub(super) struct Claims {
    /// The wire calls that have become the turn's.
    pub claimed: Vec<WireCall>,
    /// The servers that had other unclaimed calls during the turn.
    pub strays: Vec<String>,
}

impl Assembler<'_, '_> {
    pub(super) fn claim_wire_calls(
        &mut self,
        host: (&str, HostTraits),
        turn: &TurnRecord,
        reported: &mut ReportedTurn,
    ) -> Claims {
        let (span, mut wire) = (reported.at..=reported.ends_at(), self.untold_around(host, &turn.home, reported));
        wire.extend(self.take_back_quoted(reported));
        let mut open: Vec<&mut ReportedCall> =
            reported.calls.iter_mut().filter(|told| told.on_wire.is_none()).collect();
        let told: Vec<_> = open.iter().map(|told| (told.at, &told.call)).collect();
        let seen: Vec<CallToMatch> = wire.iter().map(UnmatchedWireCall::as_wire_call).collect();
        let mut is_claimed = vec![false; wire.len()];
        for (told, place) in matching::match_calls(host.1.spelling, &told, &seen, span.clone()) {
            (open[told].on_wire, is_claimed[place]) = (Some(wire[place].as_seen()), true);
            // Only an id proves that the two names are one server's.
            let has_id = open[told].call.id.is_some() && seen[place].id.is_some();
            if let Some(alias) = open[told].call.server.clone().filter(|_| has_id) {
                self.draft.changes.aliases.insert((host.0.into(), alias), seen[place].server.clone());
            }
        }

        let mut claims = Claims::default();
        let words = turn.text().map(normalize).filter(|_| reported.ended_at.is_some());
        for (untold, is_claimed) in wire.iter().zip(is_claimed) {
            let seen = untold.as_seen();
            let quotes = || span.contains(&seen.at) && words.is_some() && untold.0.text().map(normalize) == words;
            let was_claimed = untold.call().is_joined;
            if !is_claimed && (was_claimed || quotes()) {
                // Once no more hooks are due, a call that none told of is still the turn's if it quotes the turn's words.
                let call = HostCall { name: seen.tool.clone(), is_mcp: true, ..HostCall::default() };
                reported.calls.push(ReportedCall { at: seen.at, call, on_wire: Some(seen.clone()) });
            } else if !is_claimed {
                claims.strays.extend(span.contains(&seen.at).then_some(seen.server));
                continue;
            }
            claims.claimed.extend((!was_claimed).then_some(seen));
        }
        claims
    }

    /// The hook of a call that the turn took for its quote alone may come after all, and must not add it again.
    fn take_back_quoted(&mut self, reported: &mut ReportedTurn) -> Vec<UnmatchedWireCall> {
        let mut quoted = Vec::new();
        if reported.calls.iter().any(ReportedCall::awaits_wire) {
            reported.calls.retain(|told| {
                let seen = told.on_wire.as_ref().filter(|_| told.call.channels == 0 && told.call.stamp.is_none());
                let untold = seen.and_then(|seen| Some(UnmatchedWireCall(self.draft.turn(seen.key)?, seen.place)));
                let untold = untold.filter(|untold| untold.1 < untold.0.calls.len());
                untold.map(|untold| quoted.push(untold)).is_none()
            });
        }
        quoted
    }

    /// The wire calls that could be the turn's: those during it, and those near it with a told call's id or arguments.
    /// In a team's store, another home's call needs an id to show that it is.
    fn untold_around(
        &mut self,
        (id, host): (&str, HostTraits),
        home: &str,
        reported: &ReportedTurn,
    ) -> Vec<UnmatchedWireCall> {
        let (start, end, own) = (reported.at, reported.ends_at(), Tag::UnmatchedIn(home));
        let during = Scan::during(own, start..=end);
        let mut wire = self.untold(during, during.limit, |call, at| call.at == at);
        for ReportedCall { call: told, .. } in reported.calls.iter().filter(|told| told.awaits_wire()) {
            if let Some(id) = &told.id {
                self.draft.lock(Tag::CallId(id));
                let is_named =
                    |call: &CallRecord, _| call.host_id == told.id && (start - SLACK..=end + SLACK).contains(&call.at);
                let named = self.untold(Scan::all(Tag::CallId(id)).backwards(), NEAREST_ALIKE, is_named);
                if !named.is_empty() {
                    wire.extend(named);
                    continue;
                }
            }
            let sides = [Scan::during(own, start - SLACK..=start).backwards(), Scan::during(own, end..=end + SLACK)];
            for side in sides.into_iter().filter(|_| told.fingerprint.is_some()) {
                let is_alike = |call: &CallRecord, at| call.at == at && call.fingerprint == told.fingerprint;
                wire.extend(self.untold(side.limit(NEAREST_CALLS), NEAREST_ALIKE, is_alike));
            }
        }
        wire.sort_by_key(|untold| (untold.call().at, untold.0.key, untold.1));
        wire.dedup_by_key(|untold| (untold.0.key, untold.1));
        wire.retain(|untold| {
            let on_wire = untold.0.host.as_deref();
            self.draft.context.host(on_wire).is_none() || on_wire == Some(id) || on_wire == host.runs_inside
        });
        wire
    }

    /// `is_wanted` is given a call, and the time under which the scan found its turn.
    fn untold(
        &mut self,
        scan: Scan,
        most: usize,
        is_wanted: impl Fn(&CallRecord, Millis) -> bool,
    ) -> Vec<UnmatchedWireCall> {
        let is_wanted = |call: &CallRecord, at| !call.is_joined && is_wanted(call, at);
        let has_one =
            |turn: &TurnRecord, at| turn.writer.is_some() && turn.calls.iter().any(|call| is_wanted(call, at));
        let mut untold = Vec::new();
        for (turn, at) in self.draft.scan(scan, most, has_one) {
            let places = (0..turn.calls.len()).filter(|&place| is_wanted(&turn.calls[place], at));
            untold.extend(places.map(|place| UnmatchedWireCall(turn.clone(), place)));
        }
        untold
    }
}
