//! Merges a turn on the wire into its host's report of it, so that it counts once. A report whose calls are loose is
//! found here too, by its id or its words.

use std::sync::Arc;

use super::joining::{self, REPORTING_DELAY};
use super::{Assembler, choices};
use crate::routing::judge::conversation::Step;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{CallRecord, Key, Scan, TurnRecord};

/// A call's counterpart is looked for among this many of the nearest calls to the same tool.
const NEAREST_CALLS: usize = 100;

/// Two turns as the report and the one on the wire.
fn sides<'t>(own: &'t TurnRecord, other: &'t TurnRecord) -> (&'t TurnRecord, &'t TurnRecord) {
    if own.writer.is_some() { (other, own) } else { (own, other) }
}

impl Assembler<'_, '_> {
    /// Looks for the other side of a turn's calls to a server, from the one at `first` on. The turn is a report with
    /// loose calls or is on the wire, whichever has come last.
    pub(super) fn join_loosely(&mut self, key: Key, server: &str, first: usize) {
        let Some(own) = self.draft.turn(key) else { return };
        let is_on_wire = own.writer.is_some();
        if self.join_by_id(&own, server) || (is_on_wire && own.identity.id.is_some()) {
            return;
        }
        let calls = own.calls.iter().enumerate().skip(first);
        for (place, call) in calls.filter(|(_, call)| call.server.as_deref() == Some(server) && !call.is_joined) {
            let Some((other, other_place)) = self.counterpart(&own, server, call) else { continue };
            for (key, place) in [(key, place), (other.key, other_place)] {
                self.call_mut(key, place).into_iter().for_each(|call| call.is_joined = true);
            }
            let (report, wire) = sides(&own, &other);
            self.merge(wire.key, report.key);
        }
    }

    /// The other side's turn for a call, and the call's place in it. One in the same trace goes before any other.
    fn counterpart(&mut self, own: &TurnRecord, server: &str, call: &CallRecord) -> Option<(Arc<TurnRecord>, usize)> {
        let (tool, at, context, is_on_wire) = (&call.tool, call.at, self.draft.context, own.writer.is_some());
        let tag =
            if is_on_wire { Tag::UnmatchedLooseCall { server, tool } } else { Tag::UnmatchedWireCall { server, tool } };
        let later = Scan::during(tag, at..=at + REPORTING_DELAY);
        let earlier = Scan::during(tag, at - REPORTING_DELAY..=at).backwards();
        // A report comes after its calls, unless their clocks differ. Only a call in a trace is looked for on that side too.
        let mut scans = if is_on_wire { vec![later, earlier] } else { vec![earlier, later] };
        scans.truncate(if call.trace.is_some() { 2 } else { 1 });
        // A report's call is dated as late as it can have been, and is likeliest to be the first since its turn began.
        if !is_on_wire && own.at < at {
            scans.insert(0, Scan::during(tag, own.at..=at));
        }
        for needs_trace in [true, false].into_iter().filter(|needs_trace| !needs_trace || call.trace.is_some()) {
            let is_same = |other: &TurnRecord, its: &CallRecord| {
                let ((report, wire), (reported, on_wire)) =
                    (sides(own, other), if is_on_wire { (its, call) } else { (call, its) });
                let is_host_known = context.host(wire.host.as_deref()).is_some();
                if needs_trace {
                    its.trace == call.trace
                } else if report.identity.source.traits().is_timed {
                    !is_host_known && joining::is_during(report, reported, &wire.identity, on_wire.at)
                } else {
                    joining::is_same_call(&report.identity, &wire.identity, on_wire.at, is_host_known)
                }
            };
            let place_in = |other: &TurnRecord, other_at| {
                let is_alike = |its: &CallRecord| {
                    !its.is_joined && (its.at, &its.server, &its.tool) == (other_at, &call.server, tool)
                };
                other.calls.iter().position(|its| is_alike(its) && is_same(other, its))
            };
            for scan in &scans {
                let mut found =
                    self.draft.scan(scan.limit(NEAREST_CALLS), 1, |other, at| place_in(other, at).is_some());
                if let Some((other, other_at)) = found.pop() {
                    return place_in(&other, other_at).map(|place| (other, place));
                }
            }
        }
        None
    }

    /// Where the two turns have the same id, their calls to `server` need no other counterpart.
    fn join_by_id(&mut self, own: &TurnRecord, server: &str) -> bool {
        let is_counterpart = |other: &TurnRecord| {
            let (report, wire) = sides(own, other);
            // A wire turn that has been merged is no new report's, though it may still bring more calls.
            let is_free = wire.writer.is_some() && (wire.key == own.key || wire.pair(server).is_some());
            let is_loose = report.identity.source.traits().has_loose_calls && report.concerns(server);
            is_free && is_loose && joining::is_same_turn(&report.identity, &wire.identity)
        };
        let Some(id) = &own.identity.id else { return false };
        let Some(other) = self.turn_with_id(id, own.identity.session.as_deref(), is_counterpart) else { return false };
        for key in [own.key, other.key] {
            let calls = self.draft.turn_mut(key).into_iter().flat_map(|turn| &mut turn.calls);
            calls.filter(|call| call.server.as_deref() == Some(server)).for_each(|call| call.is_joined = true);
        }
        let (report, wire) = sides(own, &other);
        self.merge(wire.key, report.key);
        true
    }

    /// The report takes over what is known of the pair: its catalogue, arm and label, and whether it has been counted.
    pub(super) fn merge(&mut self, wire_key: Key, report_key: Key) {
        let Some(is_text_dropped) = self.draft.turn(report_key).map(|report| report.is_text_dropped) else { return };
        let Some(wire) = self.draft.turn_mut(wire_key) else { return };
        let Some(pair) = wire.pairs.pop() else { return };
        wire.merged_into = Some(report_key);
        wire.conversation = None;
        wire.revision += 1;
        wire.steps.clear();
        wire.readings.clear();
        if is_text_dropped {
            wire.drop_text();
        }
        let host = wire.host.clone();

        let Some(report) = self.draft.turn_mut(report_key) else { return };
        report.merged.push(wire_key);
        report.host = report.host.take().or(host);
        if let Some(own) = report.pair_mut(&pair.server) {
            own.is_counted |= pair.is_counted;
            own.is_replay_counted |= pair.has_counted_replay();
            own.label = own.label.take().or(pair.label);
            own.catalog = pair.catalog.or(own.catalog.take());
            own.arm = pair.arm;
        }
        self.stale.insert(report_key);
    }

    /// Makes the steps of a turn on the wire, or of one with loose calls, afresh.
    pub(super) fn make_steps(&mut self, key: Key) {
        self.stale.remove(&key);
        self.resolve_choices(key);
        let Some(turn) = self.draft.turn(key).filter(|turn| !turn.pairs.is_empty()) else { return };
        turn.merged.iter().for_each(|&wire| self.resolve_choices(wire));
        let merged = self.draft.turns(&turn.merged);
        let steps = steps_of(in_order(turn.calls.iter()), &in_order(merged.iter().flat_map(|wire| &wire.calls)));
        drop(turn);
        if let Some(turn) = self.draft.turn_mut(key) {
            turn.set_steps(steps, turn.is_complete);
        }
    }
}

/// One edge's calls come in their order, whatever its clock does. Those of several replicas do not.
fn in_order<'a>(calls: impl Iterator<Item = &'a CallRecord>) -> Vec<&'a CallRecord> {
    let mut calls: Vec<&CallRecord> = calls.collect();
    if calls.iter().any(|call| call.writer.is_some()) {
        calls.sort_by_key(|call| call.at);
    }
    calls
}

/// The turn's own calls decide. The wire adds the calls to servers that they leave out, what calls chose, and how they ended.
fn steps_of(own: Vec<&CallRecord>, on_wire: &[&CallRecord]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (place, call) in own.iter().enumerate() {
        let is_alike = |other: &&&CallRecord| (&other.server, &other.tool) == (&call.server, &call.tool);
        let mut twins: Vec<&CallRecord> = on_wire.iter().filter(is_alike).copied().collect();
        twins.sort_by_key(|twin| (twin.at, twin.number));
        let failure = twins.first().and_then(|first| first.failure);
        let failure = failure.filter(|&first| twins.iter().all(|twin| twin.failure == Some(first)));
        // Only where the wire saw as many calls to the tool does their order say which is which.
        let mut chosen = &call.chosen;
        if !chosen.is_known() && !twins.is_empty() && twins.len() == own.iter().filter(is_alike).count() {
            chosen = &twins[own[..place].iter().filter(is_alike).count()].chosen;
        }
        steps.push(choices::step(call.server.as_deref(), &call.tool, chosen, call.failure.or(failure)));
    }
    let added = on_wire.iter().filter(|wire| own.iter().all(|call| call.server != wire.server));
    steps.extend(added.map(|call| choices::step(call.server.as_deref(), &call.tool, &call.chosen, call.failure)));
    steps
}
