//! Turns that are whole when they arrive, as those of the API and of a host's history are.

use std::sync::Arc;

use super::joining::{self, TurnIdentity};
use super::loose_names::may_be_of;
use super::{Assembler, SLACK, commands};
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{CallRecord, Key, PairRecord, Scan, TurnRecord};
use crate::routing::model::skills::{self, name_apart};
use crate::routing::model::text::bounded_name;
use crate::routing::privacy::forgetting;
use crate::routing::{HOUR, SECOND};

fn is_measured_stepwise(other: &TurnRecord, turn: &TurnRecord) -> bool {
    other.identity.source.traits().is_stepwise && other.host == turn.host && !other.pairs.is_empty()
}

/// Whether a turn that has ended is measured for skills alone, and holds no label.
fn has_only_skills(turn: &TurnRecord) -> bool {
    !turn.is_open() && turn.pairs.iter().all(|pair| pair.server == skills::SERVER && pair.label.is_none())
}

impl Assembler<'_, '_> {
    pub(super) fn whole_turn(&mut self, whole: &WholeTurn) {
        let traits = whole.source.traits();
        let identity = TurnIdentity {
            source: whole.source,
            id: Some(whole.id.clone()),
            session: whole.session.clone(),
            text: whole.text.clone(),
            last_at: whole.at,
        };
        let turn = TurnRecord {
            kept_from: traits.is_history.then_some(self.draft.context.now),
            hidden: whole.hidden.clone(),
            builtin: whole.builtin.clone(),
            ..self.new_report(identity, whole.host.as_deref(), whole.user.as_deref())
        };
        let is_command = whole.text.is_none() && whole.calls.is_empty();
        let has_skills = whole.skills.list.as_ref().is_some_and(|list| !list.tools().is_empty());
        let was_offered = !is_command && (!whole.offered.is_empty() || has_skills);
        let may_concern_server = was_offered || whole.calls.iter().any(|(_, call)| call.is_mcp || call.skill.is_some());
        if whole.is_withheld || (traits.is_history && !may_concern_server) {
            return self.leave_out(whole, &turn, is_command);
        }
        let turn = self.under_former_host(&turn).unwrap_or(turn);
        let earlier = self.earlier_copy(&turn);
        let mut hooked = self.stepwise_copy(&turn);
        // Hooks do not see the servers that are not wrapped, while history has both them and the skills.
        let shows_more = has_skills && whole.servers().next().is_some();
        if let Some(hooked) = hooked.take_if(|hooked| shows_more && has_only_skills(hooked)) {
            forgetting::delete(self.draft, hooked.key);
        }
        let came_stepwise = hooked.is_some() || self.came_stepwise_within(&turn, whole);
        let is_repeat = match earlier {
            Some(key) => traits.has_loose_calls && !self.is_amended_by(key, whole),
            // The turn that it would amend was left out, or has been deleted.
            None => whole.traced.as_ref().is_some_and(|traced| traced.is_sequel),
        };
        if came_stepwise || is_repeat {
            self.receipt.repeated += 1;
            return self.receipt.note_time(whole.at);
        }

        let key = earlier.unwrap_or_else(|| self.draft.add_turn(turn));
        if let Some(turn) = self.draft.turn_mut(key) {
            turn.agent = turn.agent.take().or_else(|| whole.agent.as_deref().map(bounded_name));
            turn.model = turn.model.take().or_else(|| whole.model.as_deref().map(bounded_name));
            if let Some(reply) = &whole.reply {
                turn.set_reply(reply);
            }
        }
        if traits.has_loose_calls {
            self.add_loose_calls(key, whole);
        } else {
            self.note_servers_of(whole);
            self.note_past_skills(key, whole);
            self.amend_report(key, |reported| reported.catch_up(whole));
            self.reconcile(key);
        }
        self.touched.insert(key);

        if self.draft.turn(key).is_none_or(|turn| turn.pairs.is_empty()) {
            forgetting::delete(self.draft, key);
            self.receipt.unrelated += 1;
            return;
        }
        self.receipt.note_time(whole.at);
        if earlier.is_some() {
            self.receipt.repeated += 1;
        } else {
            self.receipt.added += 1;
        }
    }

    /// Whether late spans tell more of a turn than is stored. If so, it is made ready to take that in.
    fn is_amended_by(&mut self, key: Key, whole: &WholeTurn) -> bool {
        let tells_more = |turn: &TurnRecord| {
            // A late span may name the agent, which gives the same tools another server and is no more of the turn.
            let has_same_servers = turn.pairs.iter().all(|pair| whole.offered.contains(&pair.server));
            let has_more = whole.calls.len() > turn.calls.len()
                || (whole.is_answered && !turn.is_complete)
                || (whole.text.is_some() && !turn.had_text())
                || (whole.session.is_some() && turn.identity.session.is_none())
                || (has_same_servers && whole.offered.len() > turn.pairs.len());
            whole.traced.is_some() && whole.calls.len() >= turn.calls.len() && has_more
        };
        if !self.draft.turn(key).is_some_and(|turn| tells_more(&turn)) {
            return false;
        }
        let Some(turn) = self.draft.turn_mut(key) else { return false };
        if !turn.had_text() {
            turn.identity.text = whole.text.clone();
        }
        turn.identity.session = turn.identity.session.take().or_else(|| whole.session.clone());
        let has_text = turn.text().is_some();
        let servers = turn.pairs.len();
        turn.pairs.retain(|pair| whole.offered.contains(&pair.server));
        if turn.pairs.len() < servers {
            (turn.agent, turn.revision) = (None, turn.revision + 1);
        }
        turn.reopen(|pair| has_text || pair.is_unfinished);
        true
    }

    /// The turns on either side of one that is not kept are no neighbours. Hooks that heard it have kept it, though.
    fn leave_out(&mut self, whole: &WholeTurn, turn: &TurnRecord, is_command: bool) {
        self.receipt.unrelated += usize::from(!whole.is_withheld);
        if (whole.is_withheld || !is_command) && self.latest_in_session(turn, |_| true).is_none() {
            self.end_conversation(turn.conversation.as_deref(), turn.at);
        }
    }

    /// A turn that is stored under its host's former id stays there, so that it is not counted twice.
    fn under_former_host(&mut self, turn: &TurnRecord) -> Option<TurnRecord> {
        let former_id = self.draft.context.host(turn.host.as_deref())?.former_id?;
        let former = self.new_report(turn.identity.clone(), Some(former_id), turn.user.as_deref());
        (self.stepwise_copy(&former).is_some() || self.earlier_copy(&former).is_some()).then_some(former)
    }

    /// The key under which the same source has stored the turn before.
    fn earlier_copy(&mut self, turn: &TurnRecord) -> Option<Key> {
        let TurnIdentity { source, id, session, .. } = &turn.identity;
        let copy = if source.traits().serves_many {
            self.turn_with_id(id.as_ref()?, session.as_deref(), |stored| {
                let is_other_users = stored.user.is_some() && turn.user.is_some() && stored.user != turn.user;
                !is_other_users && joining::is_repeat(&stored.identity, &turn.identity)
            })
        } else {
            // A resumed session repeats its turns under their old ids.
            self.turn_with_id(id.as_ref()?, None, |stored| {
                stored.identity.source == *source && stored.host == turn.host
            })
        };
        Some(copy?.key)
    }

    /// The turn as its host reported it while it ran. Some hosts' hooks give no id, and may give the prompt in
    /// another form.
    fn stepwise_copy(&mut self, turn: &TurnRecord) -> Option<Arc<TurnRecord>> {
        let (Some(_), Some(id)) = (&turn.host, &turn.identity.id) else { return None };
        let is_measured = |other: &TurnRecord| is_measured_stepwise(other, turn);
        let is_alike = |other: &TurnRecord| {
            let is_simultaneous = other.identity.id.is_none() && (other.at - turn.at).abs() < SECOND;
            is_measured(other) && (other.text() == turn.text() || other.is_text_dropped || is_simultaneous)
        };
        let by_id = self.turn_with_id(id, None, is_measured);
        let by_time = turn.conversation.as_ref().and_then(|name| {
            self.draft.find(Scan::during(Tag::Conversation(name), turn.at - SLACK..=turn.at + SLACK), is_alike)
        });
        by_id.or(by_time)
    }

    /// Where a turn's time is a guess, hooks that reported its conversation at any time when it may have begun have
    /// reported it. Its words show it in another conversation too, from which this one was copied.
    fn came_stepwise_within(&mut self, turn: &TurnRecord, whole: &WholeTurn) -> bool {
        let (Some(began), Some(name)) = (&whole.began_within, &turn.conversation) else { return false };
        let is_then = |other: &TurnRecord| is_measured_stepwise(other, turn) && began.contains(&other.at);
        let is_original = |other: &TurnRecord| is_then(other) && other.text() == turn.text();
        let ended_soon = Scan::during(Tag::ReportedIn(&turn.home), turn.at..=turn.at + HOUR);
        self.draft.find(Scan::during(Tag::Conversation(name), began.clone()), is_then).is_some()
            || self.draft.find(ended_soon, is_original).is_some()
    }

    /// With loose calls the turn is measured for just the servers that it names.
    fn add_loose_calls(&mut self, key: Key, whole: &WholeTurn) {
        let Some(turn) = self.draft.turn_mut(key) else { return };
        let mut joined = std::mem::take(&mut turn.calls);
        joined.retain(|call| call.is_joined);
        for (at, call) in whole.calls.iter().cloned() {
            let HostCall { server, name: tool, failure, chosen, .. } = call;
            let server = server.as_deref().map(name_apart);
            let same = joined.iter().position(|known| (&known.server, &known.tool) == (&server, &tool));
            let is_joined = same.map(|place| joined.remove(place)).is_some();
            let trace = whole.traced.as_ref().map(|traced| traced.trace.clone());
            turn.calls.push(CallRecord {
                server,
                tool,
                at,
                failure,
                chosen,
                trace,
                is_joined,
                ..CallRecord::default()
            });
        }
        let pair = |server: &String| {
            let commands = commands::runs_for(server, whole.calls.iter().map(|(_, call)| call));
            let is_counted = whole.is_late || whole.source.traits().is_history;
            PairRecord {
                is_watched: true,
                commands,
                is_counted,
                is_replay_counted: is_counted,
                ..PairRecord::open(&name_apart(server))
            }
        };
        let new = Vec::from_iter(whole.offered.iter().map(pair).filter(|new| turn.pair(&new.server).is_none()));
        turn.pairs.extend(new);
        turn.pairs.sort_by(|one, other| one.server.cmp(&other.server));
        turn.is_complete = whole.is_answered;
        turn.identity.last_at = whole.last_at.max(whole.at);
        if let Some(traced) = &whole.traced {
            self.note_offers(key, traced);
        }

        let unplaced = whole.calls.iter().filter(|(_, call)| call.server.is_none()).map(|(_, call)| &call.name);
        let builtins = unplaced.filter(|name| !whole.offered.iter().any(|server| may_be_of(name, server)));
        self.note_builtins(key, whole.host.as_deref(), builtins);
        self.resolve_names(key);
        for server in &whole.offered {
            self.draft.note_server(server, None);
            self.join_loosely(key, server, 0);
        }
        self.make_steps(key);
    }
}
