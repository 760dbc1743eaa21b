//! Merges a turn that was seen on the wire into its host's own account of it, so that it counts once.

use super::joining::{self, TELLING_DELAY};
use super::{Assembler, choices};
use crate::routing::Millis;
use crate::routing::judge::conversation::Step;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{CallRecord, Key, Scan, TurnRecord};

/// A call's counterpart is looked for among this many of the nearest calls to the same tool.
const NEAREST_CALLS: usize = 100;

/// The place of a turn's call to a tool at a time, if that has no counterpart yet.
fn unjoined(turn: &TurnRecord, like: &CallRecord, at: Millis) -> Option<usize> {
    let is_it =
        |call: &CallRecord| !call.is_joined && (call.at, &call.server, &call.tool) == (at, &like.server, &like.tool);
    turn.calls.iter().position(is_it)
}

impl Assembler<'_, '_> {
    /// Looks for a host that has already told of a new wire call.
    pub(super) fn find_teller(&mut self, key: Key, place: usize) {
        let Some(seen) = self.draft.turn(key) else { return };
        let call = &seen.calls[place];
        let (server, tool) = (call.server.as_deref().unwrap_or_default(), &call.tool);
        if let Some(id) = &call.host_id {
            self.draft.lock(Tag::CallId(id));
            self.stale.extend(self.draft.keys(Scan::all(Tag::CallId(id)), |turn| turn.reported.is_some()));
        }
        if let Some(id) = &seen.identity.id {
            let is_teller = |told: &TurnRecord| {
                told.identity.source.traits().has_loose_calls
                    && told.concerns(server)
                    && joining::is_told_turn(&told.identity, &seen.identity)
            };
            if let Some(told) = self.turn_with_id(id, seen.identity.session.as_deref(), is_teller) {
                self.merge_by_id(key, told.key, server);
            }
            return;
        }
        let is_host_known = self.draft.context.host(seen.host.as_deref()).is_some();
        let later = Scan::during(Tag::UnmatchedLooseCall { server, tool }, call.at..=call.at + TELLING_DELAY)
            .limit(NEAREST_CALLS);
        let found = self
            .draft
            .find(later, |told| joining::is_told_call(&told.identity, &seen.identity, call.at, is_host_known));
        if let Some((told, counterpart)) = found.and_then(|told| Some((told.key, unjoined(&told, call, told.at)?))) {
            self.merge_by_call([(key, place), (told, counterpart)]);
        }
    }

    /// Looks for what an edge has already seen of a turn that was posted to the API.
    pub(super) fn find_seen(&mut self, key: Key, server: &str) {
        let Some(told) = self.draft.turn(key) else { return };
        let is_seen = |seen: &TurnRecord| {
            seen.writer.is_some()
                && seen.pair(server).is_some()
                && joining::is_told_turn(&told.identity, &seen.identity)
        };
        if let Some(seen) = self.turn_with_id(&told.id(), told.identity.session.as_deref(), is_seen) {
            return self.merge_by_id(seen.key, key, server);
        }
        let context = self.draft.context;
        for (place, call) in told.calls.iter().enumerate().filter(|(_, call)| call.server.as_deref() == Some(server)) {
            let earlier =
                Scan::during(Tag::UnmatchedWireCall { server, tool: &call.tool }, told.at - TELLING_DELAY..=told.at);
            let mut found = self.draft.scan(earlier.backwards().limit(NEAREST_CALLS), 1, |seen, at| {
                joining::is_told_call(&told.identity, &seen.identity, at, context.host(seen.host.as_deref()).is_some())
            });
            if let Some(seen) = found.pop().and_then(|(seen, at)| Some((seen.key, unjoined(&seen, call, at)?))) {
                self.merge_by_call([seen, (key, place)]);
            }
        }
    }

    /// The two turns have the same id, so their calls to `server` need no other counterpart.
    fn merge_by_id(&mut self, seen: Key, told: Key, server: &str) {
        for key in [seen, told] {
            let calls = self.draft.turn_mut(key).into_iter().flat_map(|turn| &mut turn.calls);
            calls.filter(|call| call.server.as_deref() == Some(server)).for_each(|call| call.is_joined = true);
        }
        self.merge(seen, told);
    }

    /// Each call is its turn's key and its place there. The wire's comes first.
    fn merge_by_call(&mut self, calls: [(Key, usize); 2]) {
        for (key, place) in calls {
            if let Some(turn) = self.draft.turn_mut(key) {
                turn.calls[place].is_joined = true;
            }
        }
        self.merge(calls[0].0, calls[1].0);
    }

    /// The told turn takes over what is known of the pair: its catalogue, arm and label, and whether it has been counted.
    pub(super) fn merge(&mut self, seen_key: Key, told_key: Key) {
        let Some(is_text_dropped) = self.draft.turn(told_key).map(|told| told.is_text_dropped) else { return };
        let Some(seen) = self.draft.turn_mut(seen_key) else { return };
        let Some(pair) = seen.pairs.pop() else { return };
        (seen.merged_into, seen.conversation, seen.revision) = (Some(told_key), None, seen.revision + 1);
        (seen.steps, seen.readings) = (Vec::new(), Vec::new());
        if is_text_dropped {
            seen.drop_text();
        }
        let host = seen.host.clone();

        let Some(told) = self.draft.turn_mut(told_key) else { return };
        told.merged.push(seen_key);
        told.host = told.host.take().or(host);
        if let Some(own) = told.pair_mut(&pair.server) {
            own.is_counted |= pair.is_counted;
            own.is_replay_counted |= pair.has_counted_replay();
            own.label = own.label.take().or(pair.label);
            own.catalog = pair.catalog.or(own.catalog.take());
            own.arm = pair.arm;
        }
        self.stale.insert(told_key);
    }

    /// Makes the steps of a turn from the wire or the API afresh.
    pub(super) fn refresh(&mut self, key: Key) {
        self.resolve_names(key);
        self.resolve_choices(key);
        let Some(turn) = self.draft.turn(key).filter(|turn| !turn.pairs.is_empty()) else { return };
        turn.merged.iter().for_each(|&seen| self.resolve_choices(seen));
        let merged = self.draft.turns(&turn.merged);
        let steps = steps_of(in_order(turn.calls.iter()), &in_order(merged.iter().flat_map(|seen| &seen.calls)));
        let is_complete = turn.is_complete;
        drop(turn);
        if let Some(turn) = self.draft.turn_mut(key) {
            turn.set_steps(steps, is_complete);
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
    let step = |call: &CallRecord, chosen, failure| Step {
        failure,
        ..choices::step(call.server.as_deref(), &call.tool, chosen)
    };
    let mut steps = Vec::new();
    for (place, call) in own.iter().enumerate() {
        let is_alike = |other: &&&CallRecord| (&other.server, &other.tool) == (&call.server, &call.tool);
        let mut twins: Vec<&CallRecord> = on_wire.iter().filter(is_alike).copied().collect();
        twins.sort_by_key(|twin| (twin.at, twin.number));
        let failure = twins.first().and_then(|first| first.failure);
        let failure = failure.filter(|_| twins.iter().all(|twin| twin.failure == failure));
        // Only where the wire saw as many calls to the tool does their order say which is which.
        let mut chosen = &call.chosen;
        if !chosen.is_known() && !twins.is_empty() && twins.len() == own.iter().filter(is_alike).count() {
            chosen = &twins[own[..place].iter().filter(is_alike).count()].chosen;
        }
        steps.push(step(call, chosen, call.failure.or(failure)));
    }
    let added = on_wire.iter().filter(|seen| own.iter().all(|told| told.server != seen.server));
    steps.extend(added.map(|call| step(call, &call.chosen, call.failure)));
    steps
}
