//! Turns that hosts tell of through hooks, as their events come in.

use std::sync::Arc;

use super::joining::TurnIdentity;
use super::reported::{self, ABANDONED, Candidate, Home, ReportedTurn};
use super::{Assembler, conversation};
use crate::routing::model::event::{Event, What};
use crate::routing::model::hook::{HookAction, HookEvent};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Key, Lookup, Scan, TurnRecord};
use crate::routing::model::text::normalize;
use crate::routing::model::turn::Source;
use crate::routing::stats::totals::Counter;
use crate::routing::{DAY, Millis, short_hash};

fn candidate(turn: Option<&TurnRecord>) -> Option<Candidate<'_>> {
    Some(Candidate { text: turn?.text(), reported: turn?.reported.as_deref()? })
}

/// The name of a conversation that hooks or a transcript tell of. Turns without a session have none.
pub fn host_conversation_in(home: &str, host: &str, session: &str) -> Option<String> {
    (!session.is_empty()).then(|| conversation(&[host, home, session]))
}

/// Whether hooks told of the turn in this session.
pub(super) fn is_hooked_in(turn: &TurnRecord, home: &str, host: &str, session: &str) -> bool {
    turn.identity.source.traits().is_stepwise
        && (turn.home.as_str(), turn.host.as_deref(), turn.session()) == (home, Some(host), Some(session))
}

impl Assembler<'_, '_> {
    pub(super) fn hook_file(&mut self, writer: &str, events: &[Event]) {
        if self.draft.mark(writer).is_some() {
            return;
        }
        self.draft.changes.marks.insert(writer.into(), None);
        let dropped = events.last().map_or(0, |last| last.seq - events.len() as i64);
        self.draft.changes.totals.add(Counter::EventsDropped, &[], dropped.max(0));
        for Event { at, what, .. } in events {
            match what {
                What::Hook(event) => self.hook_event(writer, *at, event.clone()),
                What::Paused => self.recording_paused(*at),
                _ => {}
            }
        }
    }

    /// The wanted turn that hooks began last in a session. It goes by keys, since the clock may have stepped back.
    pub(super) fn latest_hooked(
        &mut self,
        [home, host, session]: [&str; 3],
        is_wanted: impl Fn(&TurnRecord) -> bool,
    ) -> Option<Arc<TurnRecord>> {
        let latest_first = Scan::all(Tag::Hooked { home, host, session }).backwards();
        self.draft.find(latest_first, |turn| is_hooked_in(turn, home, host, session) && is_wanted(turn))
    }

    fn hook_event(&mut self, writer: &str, at: Millis, mut event: HookEvent) {
        self.draft.changes.hooks.insert(event.host.clone(), at);
        let Some(key) = self.turn_of(writer, at, &mut event) else { return };
        let Some(turn) = self.draft.turn_mut(key) else { return };
        let Some(reported) = &mut turn.reported else { return };
        // What cancels a turn that has ended is the end of its session.
        let ends_session = reported.ended_at.is_some() && event.step == HookAction::Abort;
        if !event.hidden.is_empty() {
            turn.hidden = std::mem::take(&mut event.hidden);
        }
        let reply = event.reply.take();
        let continued = match &event.step {
            HookAction::Stop(repeated) if event.is_continued && event.turn.is_none() => Some(repeated.clone()),
            _ => None,
        };
        reported.hear(event, at, &mut turn.identity.text);
        turn.at = reported.at;
        turn.reply_end.take_if(|_| turn.identity.text.is_none());
        reply.iter().for_each(|reply| turn.set_reply(reply));
        self.stale.insert(key);
        if ends_session {
            let conversation = turn.conversation.clone();
            self.end_conversation(conversation.as_deref(), at);
        } else if let Some(repeated) = continued {
            self.hand_back_sequel(key, repeated, at);
        }
    }

    /// Without turn ids, what a host does after another hook has made it go on passes for a new turn, until its stop
    /// says otherwise. Gemini CLI gives that hook's words as the prompt, and repeats the user's in the stop.
    fn hand_back_sequel(&mut self, key: Key, repeated: Option<String>, at: Millis) -> Option<()> {
        let is_prompted = |turn: &TurnRecord| turn.reported.as_ref().is_some_and(|reported| reported.is_prompted);
        let sequel = self.draft.turn(key).filter(|turn| turn.text().is_none())?;
        if repeated.is_none() && is_prompted(&sequel) {
            return None;
        }
        let words = repeated.as_deref().map(normalize);
        let is_origin = |turn: &TurnRecord| {
            turn.key < key && is_prompted(turn) && (words.is_none() || turn.text().map(normalize) == words)
        };
        let origin = self.latest_hooked([&sequel.home, sequel.host.as_deref()?, sequel.session()?], is_origin)?;
        if sequel.at - origin.reported.as_ref()?.ends_at() > ABANDONED {
            return None;
        }
        let mut calls = Vec::new();
        self.amend_account(key, |reported| calls = std::mem::take(&mut reported.calls));
        self.amend_account(origin.key, |reported| {
            reported.calls.append(&mut calls);
            (reported.last_at, reported.ended_at) = (at, Some(at));
        });
        Some(())
    }

    /// Finds or begins the turn that an event belongs to, if it belongs to any.
    fn turn_of(&mut self, writer: &str, at: Millis, event: &mut HookEvent) -> Option<Key> {
        let call = match (&event.step, &event.turn) {
            (HookAction::Call(call), Some(turn)) => call.id.as_ref().map(|id| format!("{turn} {id}")),
            _ => None,
        };
        let thread = event.agent.clone().or(call).map(|thread| format!("{} {} {thread}", event.host, event.session));
        let starter = thread.as_ref().and_then(|thread| self.draft.mark(thread)?).and_then(|key| self.draft.turn(key));
        let (home, host, session) = (self.draft.context.home, event.host.as_str(), event.session.as_str());
        let named = event.turn.as_ref().and_then(|id| {
            let latest_first = Scan::all(Tag::TurnId { id, session: Some(session) }).backwards();
            self.draft
                .find(latest_first, |turn| turn.identity.id == event.turn && is_hooked_in(turn, home, host, session))
        });
        let latest = self.latest_hooked([home, host, session], |_| true);
        let key = match reported::home(
            event,
            at,
            starter.is_some(),
            candidate(named.as_deref()),
            candidate(latest.as_deref()),
        ) {
            Home::Starter => starter?.key,
            Home::Named => named?.key,
            Home::Latest => latest?.key,
            Home::Nowhere => return None,
            Home::New => self.begin_hooked(writer, at, event, latest),
        };
        if let Some(thread) = thread {
            self.draft.changes.marks.entry(thread).or_insert(Some(key));
        }
        Some(key)
    }

    fn begin_hooked(
        &mut self,
        writer: &str,
        at: Millis,
        event: &mut HookEvent,
        latest: Option<Arc<TurnRecord>>,
    ) -> Key {
        // With turn ids, a prompt from before the latest turn has only come late. Without them the clock has stepped back.
        let is_running = |reported: &ReportedTurn| {
            reported.ended_at.is_none() && reported.ends_at() > at && (reported.at <= at || event.turn.is_none())
        };
        let running = latest.filter(|turn| turn.reported.as_deref().is_some_and(is_running)).map(|turn| turn.key);
        if let (HookAction::Prompt(text), Some(previous)) = (&mut event.step, running) {
            // With no session to tell them apart, the calls that follow may be either conversation's.
            text.take_if(|_| event.session.is_empty() && event.turn.is_none());
            self.amend_account(previous, |reported| reported.ended_at = Some(at));
        }
        let (id, session) = (event.turn.clone(), Some(event.session.clone()));
        let turn =
            self.told_turn(&event.host, TurnIdentity { source: Source::Hook, id, session, text: None, last_at: at });
        self.draft.add_turn(TurnRecord { made_id: event.turn.is_none().then(|| short_hash(writer)), ..turn })
    }

    pub(super) fn told_turn(&self, host: &str, identity: TurnIdentity) -> TurnRecord {
        TurnRecord {
            at: identity.last_at,
            host: Some(host.into()),
            home: self.draft.context.home.into(),
            conversation: self.host_conversation(host, identity.session.as_deref().unwrap_or_default()),
            reported: Some(ReportedTurn::new(identity.last_at).into()),
            identity,
            ..TurnRecord::default()
        }
    }

    pub(super) fn host_conversation(&self, host: &str, session: &str) -> Option<String> {
        host_conversation_in(self.draft.context.home, host, session)
    }

    pub(super) fn amend_account(&mut self, key: Key, amend: impl FnOnce(&mut ReportedTurn)) {
        if let Some(reported) = self.draft.turn_mut(key).and_then(|turn| turn.reported.as_deref_mut()) {
            amend(reported);
            self.stale.insert(key);
        }
    }

    /// The turns that were under way may have calls that go unrecorded, and no turn after the pause follows on from one before.
    fn recording_paused(&mut self, at: Millis) {
        let home = self.draft.context.home;
        let recent = Scan::during(Tag::ReportedIn(home), at - ABANDONED + 1..=Millis::MAX);
        let mut keys = self.draft.keys(recent, |turn| turn.identity.source.traits().is_stepwise);
        let time = at - DAY;
        let open = self.draft.connections(Lookup::OpenAfter { home: home.into(), time }, |connection| {
            connection.home == home && connection.was_open(time, Millis::MAX)
        });
        keys.extend(open.iter().flat_map(|connection| connection.progress.latest.values()));
        for turn in self.draft.turns(&keys) {
            let is_running = |reported: &ReportedTurn| {
                reported.ended_at.is_none() && (reported.at..reported.ends_at()).contains(&at)
            };
            if turn.reported.as_deref().is_some_and(is_running) {
                self.amend_account(turn.key, |reported| reported.has_gap = true);
            }
            self.end_conversation(turn.conversation.as_deref(), at);
        }
    }
}
