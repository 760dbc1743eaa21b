//! What each of the assembler's steps reads, so that it is loaded in bulk before the step begins.

use std::collections::BTreeSet;

use super::edges::MOST_CALLERS_ENDED;
use super::joining::TurnIdentity;
use super::wire::Edge;
use super::{Assembler, Delivery, SLACK, hooks};
use crate::routing::Millis;
use crate::routing::judge::neighbours;
use crate::routing::model::event::{Call, Event, What};
use crate::routing::model::hook::{HookAction, HookEvent, HostCall, WholeTurn};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, Needs};

/// A connection may have had a thousand sessions, of which the last few are likely to go on.
const RECENT_SESSIONS: usize = 32;

impl Assembler<'_, '_> {
    /// The first round loads what the events name, and the second the turns that their connections name.
    pub(super) fn load_for(&mut self, deliveries: &[Delivery]) {
        let (mut needs, mut closing) = (Needs::default(), Vec::new());
        for delivery in deliveries {
            match delivery {
                Delivery::Edge { writer, connection, events } => {
                    needs.connections.push(writer.clone());
                    for run in events.chunk_by(|one, next| one.caller == next.caller) {
                        let edge = Edge::new(writer, connection, run[0].caller.as_ref());
                        for Event { at, what, .. } in run {
                            match what {
                                What::Call(call) => wire_call(&mut needs, &edge, *at, call),
                                What::Closed => closing.push(edge.writer.clone()),
                                _ => {}
                            }
                        }
                        needs.connections.push(edge.writer);
                    }
                }
                Delivery::Hook { writer, events } => {
                    needs.marks.push(writer.clone());
                    for event in events {
                        if let What::Hook(event) = &event.what {
                            hook_event(&mut needs, self.draft.context.home, event);
                        }
                    }
                }
                Delivery::Turns(turns) => turns.iter().for_each(|turn| self.needs_of_whole(&mut needs, turn)),
                Delivery::Catalog(_) => {}
                Delivery::Lost { writer, .. } => needs.connections.push(writer.clone()),
                Delivery::Killed { writer } => {
                    needs.connections.push(writer.clone());
                    closing.push(writer.clone());
                }
            }
        }
        let ids: BTreeSet<String> = needs.connections.iter().cloned().collect();
        self.draft.load(needs);

        let mut keys = Vec::new();
        for connection in ids.iter().filter_map(|id| self.draft.connection(id)) {
            keys.extend(connection.progress.running.values().map(|(key, _)| *key));
            let latest: BTreeSet<Key> = connection.progress.latest.values().copied().collect();
            keys.extend(latest.into_iter().rev().take(RECENT_SESSIONS));
        }
        self.draft.load_turns(keys);
        self.load_for_closing(&closing);
    }

    /// A connection that closes ends its open turns and its conversation.
    fn load_for_closing(&mut self, ids: &[String]) {
        let mut needs = Needs::default();
        for id in ids.iter().take(MOST_CALLERS_ENDED) {
            needs.latest(Tag::OpenOn(id));
            let latest = self.draft.connection(id).and_then(|connection| connection.progress.latest(None));
            if let Some(name) = latest.and_then(|key| self.draft.turn(key)?.conversation.clone()) {
                needs.latest(Tag::Conversation(&name));
            }
        }
        self.draft.load(needs);
    }

    fn needs_of_whole(&self, needs: &mut Needs, whole: &WholeTurn) {
        let (context, traits) = (self.draft.context, whole.source.traits());
        needs.new_turns += 1;
        turn_id(needs, &whole.id, if traits.serves_many { whole.session.as_deref() } else { None });
        // The host's hooks may have reported the turn already.
        let former_id = context.host(whole.host.as_deref()).and_then(|host| host.former_id);
        if whole.host.is_some() {
            needs.latest(Tag::AnyTurnId(&whole.id));
        }
        let session = whole.session.as_deref().unwrap_or_default();
        for host in whole.host.as_deref().into_iter().chain(former_id) {
            needs.latest(Tag::Hooked { home: context.home, host, session });
            let identity =
                TurnIdentity { source: whole.source, session: whole.session.clone(), ..TurnIdentity::default() };
            if let Some(name) = &self.new_report(identity, Some(host), whole.user.as_deref()).conversation {
                needs.near(Tag::Conversation(name), (whole.at - SLACK, Key::MIN));
            }
        }
        let calls = whole.calls.iter().map(|(_, call)| call);
        if !traits.has_loose_calls {
            return counterparts(needs, context.home, whole.at, calls.filter(|call| call.is_mcp));
        }
        for call in calls {
            if let Some(server) = &call.server {
                needs.near(Tag::UnmatchedWireCall { server, tool: &call.name }, (whole.at, Key::MIN));
            }
        }
    }

    /// For bringing turns up to date with the wire.
    pub(super) fn load_for_stale(&mut self) {
        let (mut needs, mut keys) = (Needs::default(), Vec::new());
        for turn in self.draft.turns(&Vec::from_iter(self.stale.iter().copied())) {
            keys.extend_from_slice(&turn.merged);
            let Some(reported) = &turn.reported else { continue };
            keys.extend(reported.calls.iter().flat_map(|call| &call.on_wire).map(|on_wire| on_wire.key));
            let awaited = reported.calls.iter().filter(|call| call.awaits_wire());
            counterparts(&mut needs, &turn.home, reported.at, awaited.map(|awaited| &awaited.call));
        }
        self.draft.load(needs);
        self.draft.load_turns(keys);
    }
}

/// Where a server has several lists and a turn does not say which it had, the conversation tells.
pub(super) fn load_for_endings(draft: &mut Draft, keys: &[Key]) {
    let mut turns = draft.turns(keys);
    turns.retain(|turn| {
        turn.pairs.iter().any(|pair| pair.catalog.is_none() && draft.server(&pair.server).catalog_version > 1)
    });
    neighbours::load(draft, &turns);
}

fn wire_call(needs: &mut Needs, edge: &Edge, at: Millis, call: &Call) {
    needs.new_turns += 1;
    if let Some(id) = &call.host_id {
        call_id(needs, id);
    }
    let session = call.words.as_ref().and_then(|words| words.session.as_deref());
    if let (Some(caller), Some(_)) = (&edge.caller_name, &call.words) {
        needs.lock(Tag::Caller { caller, session });
        needs.near(Tag::Caller { caller, session }, (at, Key::MIN));
    }
    match call.words.as_ref().and_then(|words| words.id.as_ref()) {
        Some(id) => turn_id(needs, id, session),
        None => needs.near(Tag::UnmatchedLooseCall { server: edge.server, tool: &call.tool }, (at, Key::MIN)),
    }
}

fn hook_event(needs: &mut Needs, home: &str, event: &HookEvent) {
    needs.new_turns += usize::from(matches!(event.step, HookAction::Prompt(_)));
    needs.marks.extend(hooks::thread_of(event));
    needs.latest(Tag::Hooked { home, host: &event.host, session: &event.session });
    if let Some(id) = &event.turn {
        needs.latest(Tag::TurnId { id, session: Some(&event.session) });
    }
}

/// The wire calls that may be those which a host reported of a turn that began at a time.
fn counterparts<'c>(needs: &mut Needs, home: &str, at: Millis, calls: impl Iterator<Item = &'c HostCall>) {
    needs.near(Tag::UnmatchedIn(home), (at, Key::MIN));
    for id in calls.filter_map(|call| call.id.as_ref()) {
        call_id(needs, id);
    }
}

fn call_id(needs: &mut Needs, id: &str) {
    needs.lock(Tag::CallId(id));
    needs.latest(Tag::CallId(id));
}

fn turn_id(needs: &mut Needs, id: &str, session: Option<&str>) {
    needs.lock(Tag::AnyTurnId(id));
    super::tags_of_id(id, session).into_iter().for_each(|tag| needs.latest(tag));
}
