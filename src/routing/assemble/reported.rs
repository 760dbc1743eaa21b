//! A host's report of one turn, as it is stored. It is built up from hooks' events or from a whole turn.

use std::collections::{BTreeMap, BTreeSet};

use super::joining::TurnIdentity;
use super::{Assembler, conversation};
use crate::routing::judge::conversation::is_unique_name;
use crate::routing::model::hook::{HookAction, HookEvent, HostCall, WholeTurn};
use crate::routing::model::operation::Chosen;
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::model::searches::Searches;
use crate::routing::model::skills::TurnSkills;
use crate::routing::model::text::normalize;
use crate::routing::{MINUTE, Millis, SECOND, short_hash, stored};

/// How long a turn that has stopped waits for events that are still on their way.
pub const GRACE: Millis = 2 * SECOND;
/// A turn that has had no event for this long never gets its stop.
pub const ABANDONED: Millis = 30 * MINUTE;
/// Calls past this are not kept. By then the route is long decided.
pub const MAX_CALLS: usize = 2000;

stored! {
    /// A call that a host reported, and the wire call that it turned out to be.
    ReportedCall {
        at: Millis,
        call: HostCall,
        #[serde(rename = "seen")]
        on_wire: Option<WireCall>,
    }
}

stored! {
    /// `key` and `place` are those of the call's turn on the wire, and of the call in that turn.
    WireCall { key: Key, place: usize, at: Millis, server: String, tool: String }
}

stored! {
    ReportedTurn {
        at: Millis,
        last_at: Millis,
        is_prompted: bool,
        is_stopped: bool,
        ended_at: Option<Millis>,
        /// See [`WholeTurn::over_by`].
        over_by: Option<Millis>,
        calls: Vec<ReportedCall>,
        /// Subagents that have started and whose instructions are yet to pass for a prompt.
        pending_prompts: u32,
        lineage: Vec<u32>,
        writers: BTreeSet<String>,
        offered: BTreeSet<String>,
        /// The hash of each of their lists that has only names.
        name_lists: BTreeMap<String, String>,
        /// See [`HookEvent::configured`].
        configured: Option<Vec<String>>,
        /// Whether recording was paused during the turn, so that some of its calls may be missing.
        has_gap: bool,
        searches: Searches,
        skills: TurnSkills,
    }
}

/// The name of a conversation in one of a home's hosts. Turns without a session have none.
pub fn host_conversation_in(home: &str, host: &str, session: &str) -> Option<String> {
    (!session.is_empty()).then(|| conversation(&[host, home, session]))
}

impl Assembler<'_, '_> {
    /// The record of a turn that a host begins to report. `user` is a keyed hash.
    pub(super) fn new_report(&self, identity: TurnIdentity, host: Option<&str>, user: Option<&str>) -> TurnRecord {
        let (home, at, traits) = (self.draft.context.home, identity.last_at, identity.source.traits());
        let conversation = identity.session.as_deref().and_then(|session| {
            if !traits.serves_many {
                return host_conversation_in(home, host?, session);
            }
            // Two users may each have a session "main", and neither's words may show in a question about the other's.
            let parts = [identity.source.into(), if is_unique_name(session) { "" } else { home }, session];
            Some(conversation(&parts.into_iter().chain(user).collect::<Vec<_>>()))
        });
        let reported = (!traits.has_loose_calls).then(|| ReportedTurn { at, last_at: at, ..Default::default() }.into());
        let (host, user) = (host.map(Into::into), user.map(Into::into));
        TurnRecord { at, identity, host, user, home: home.into(), conversation, reported, ..TurnRecord::default() }
    }

    pub(super) fn amend_report(&mut self, key: Key, amend: impl FnOnce(&mut ReportedTurn)) {
        if let Some(reported) = self.draft.turn_mut(key).and_then(|turn| turn.reported.as_deref_mut()) {
            amend(reported);
            self.stale.insert(key);
        }
    }
}

impl ReportedCall {
    /// Whether a wire call may yet turn out to be this one.
    pub fn awaits_wire(&self) -> bool {
        self.call.is_mcp && self.on_wire.is_none()
    }

    /// A turn has a step for each of its reported calls, in this order.
    pub fn order(&self) -> (Millis, Key, usize) {
        self.on_wire.as_ref().map_or((self.at, 0, 0), |wire| (wire.at, wire.key, wire.place))
    }
}

impl ReportedTurn {
    /// Whether the turn went to an excluded server, so that its words are not to be kept.
    pub fn is_excluded(&self) -> bool {
        self.calls.iter().any(|own| own.call.is_excluded)
    }

    pub fn may_be_configured(&self, server: &str) -> bool {
        self.configured.as_ref().is_none_or(|hashes| hashes.contains(&short_hash(server)))
    }

    pub fn ends_at(&self) -> Millis {
        self.ended_at.map_or(self.last_at + ABANDONED, |ended| ended.max(self.last_at))
    }

    /// Takes in an event of this turn, and keeps the turn's `text` true to it.
    pub fn hear(&mut self, event: &HookEvent, at: Millis, text: &mut Option<String>) {
        self.last_at = self.last_at.max(at);
        if self.lineage.is_empty() {
            self.lineage = event.lineage.clone();
        }
        self.configured = self.configured.take().or_else(|| event.configured.clone());
        self.writers.extend(event.writers.iter().cloned());
        match &event.step {
            HookAction::Prompt(words) if !self.is_prompted && event.agent.is_none() => {
                self.is_prompted = true;
                text.clone_from(words);
                // The prompt's hook may have come after others of its turn.
                self.at = self.at.min(at);
            }
            HookAction::Prompt(words) if words != text => self.pending_prompts = self.pending_prompts.saturating_sub(1),
            HookAction::Prompt(_) => {}
            HookAction::Subagent { will_prompt } => self.pending_prompts += u32::from(*will_prompt),
            HookAction::Call(call) => self.add_call(at, call.clone()),
            HookAction::Abort => self.ended_at = Some(at),
            HookAction::Stop(repeated) => {
                // This is the stop of a turn whose prompt never came, and some of the calls may be that turn's.
                text.take_if(|own| repeated.as_ref().is_some_and(|repeated| normalize(repeated) != normalize(own)));
                self.is_stopped = true;
                self.ended_at = Some(at);
            }
        }
        if self.is_excluded() {
            *text = None;
        }
    }

    /// Takes in the whole turn. One that was under way at the last import has grown since.
    pub fn catch_up(&mut self, whole: &WholeTurn) {
        self.last_at = self.last_at.max(whole.last_at);
        self.ended_at = Some(self.last_at);
        self.over_by = self.over_by.max(whole.over_by);
        self.is_prompted = true;
        self.is_stopped |= whole.is_answered;
        self.searches.absorb(whole.searches.clone());
        self.offered.extend(whole.offered.iter().cloned());
        self.name_lists.extend(whole.name_lists.iter().map(|(alias, list)| (alias.clone(), list.hash().into())));
        for (at, call) in &whole.calls {
            self.add_call(*at, HostCall { stamp: Some(at.to_string()), ..call.clone() });
        }
    }

    fn add_call(&mut self, at: Millis, mut call: HostCall) {
        if let Some(searches) = call.searches {
            return self.searches.absorb(*searches);
        }
        if !call.is_mcp && call.server.is_none() {
            call.chosen = Chosen::default();
            call.fingerprint = None;
        }
        self.skills.loaded.extend(call.skill.clone());
        let has_room = self.calls.len() < MAX_CALLS;
        // A call with the same id goes before one that only looks alike.
        let same = self.calls.iter_mut().filter(|own| own.call.is_repeated_by(&call));
        match same.min_by_key(|own| own.call.id != call.id) {
            Some(own) => own.call.absorb(call),
            None if has_room => self.calls.push(ReportedCall { at, call, on_wire: None }),
            None => {}
        }
    }
}
