//! Turns that hosts report step by step through hooks, and which turn each step belongs to.

use std::sync::Arc;

use super::Assembler;
use super::joining::TurnIdentity;
use super::reported::{ABANDONED, ReportedTurn};
use crate::routing::model::event::{Event, What};
use crate::routing::model::hook::{HookAction, HookEvent};
use crate::routing::model::records::connection::ConnectionRecord;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Key, Lookup, Scan, TurnRecord};
use crate::routing::model::source::Source;
use crate::routing::model::text::normalize;
use crate::routing::stats::totals::Counter;
use crate::routing::{DAY, Millis, SECOND, short_hash};

/// How soon a second hook file delivers an event again, and a subagent's instructions follow its start.
const ECHO: Millis = 10 * SECOND;

/// Whether `other` came step by step, in the same session as `turn`.
fn is_in_session(other: &TurnRecord, turn: &TurnRecord) -> bool {
    other.identity.source.traits().is_stepwise
        && (&other.home, &other.host, other.session()) == (&turn.home, &turn.host, turn.session())
}

fn is_reported(turn: &TurnRecord, is_so: impl FnOnce(&ReportedTurn) -> bool) -> bool {
    turn.reported.as_deref().is_some_and(is_so)
}

/// The turn that an event goes on with. `starter` started the event's subagent or has reported its call before, `named`
/// has its turn id, and `latest` is its session's latest. In doubt it is none, so that a call never gets another's words.
fn continued(event: &HookEvent, at: Millis, [starter, named, latest]: [Option<&TurnRecord>; 3]) -> Option<Key> {
    let running = latest.filter(|turn| is_reported(turn, |own| own.ended_at.is_none() && at <= own.ends_at()));
    let turn = match (&event.step, &event.agent, &event.turn) {
        (HookAction::Stop(_) | HookAction::Abort, Some(_), _) => None,
        _ if starter.is_some() => starter,
        // A subagent with a turn id of its own can be placed only as it starts.
        (HookAction::Call(_), Some(_), Some(_)) => named,
        (_, Some(_), _) => named.or(running),
        // What the host injects during a turn begins no other.
        (HookAction::Prompt(text), None, Some(_)) => named
            .filter(|turn| is_reported(turn, |own| !own.is_prompted) || text.is_none() || turn.identity.text == *text),
        (HookAction::Prompt(text), None, None) => running.filter(|turn| {
            let is_echo = |own: &ReportedTurn| own.is_prompted && own.calls.is_empty() && turn.identity.text == *text;
            is_reported(turn, |own| at - own.last_at <= ECHO && (own.pending_prompts > 0 || is_echo(own)))
        }),
        (_, None, Some(_)) => named,
        (_, None, None) => running,
    };
    turn.map(|turn| turn.key)
}

fn may_begin_turn(event: &HookEvent) -> bool {
    event.agent.is_none() && (event.turn.is_some() || matches!(event.step, HookAction::Prompt(_) | HookAction::Call(_)))
}

/// The name of the mark by which the later events of a subagent or of a call find their turn.
pub(super) fn thread_of(event: &HookEvent) -> Option<String> {
    let call = match (&event.step, &event.turn) {
        (HookAction::Call(call), Some(turn)) => call.id.as_ref().map(|id| format!("{turn} {id}")),
        _ => None,
    };
    event.agent.clone().or(call).map(|thread| format!("{} {} {thread}", event.host, event.session))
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

    /// The wanted turn that hooks began last in `turn`'s session. This goes by keys, since the clock may have stepped back.
    pub(super) fn latest_in_session(
        &mut self,
        turn: &TurnRecord,
        is_wanted: impl Fn(&TurnRecord) -> bool,
    ) -> Option<Arc<TurnRecord>> {
        let tag = Tag::Hooked { home: &turn.home, host: turn.host.as_deref()?, session: turn.session()? };
        self.draft.find(Scan::all(tag).backwards(), |other| is_in_session(other, turn) && is_wanted(other))
    }

    fn hook_event(&mut self, writer: &str, at: Millis, mut event: HookEvent) {
        self.draft.changes.hooks.insert(event.host.clone(), at);
        let Some(key) = self.turn_of(writer, at, &mut event) else { return };
        if let Some(news) = event.skills.take() {
            self.hear_of_skills(key, news);
        }
        let Some(turn) = self.draft.turn_mut(key) else { return };
        let Some(reported) = &mut turn.reported else { return };
        // What cancels a turn that has ended is the end of its session, which does not make the turn longer.
        let ends_session = reported.ended_at.is_some() && event.step == HookAction::Abort;
        if !ends_session {
            reported.hear(&event, at, &mut turn.identity.text);
        }
        turn.at = reported.at;
        turn.agent = turn.agent.take().or(event.agent_name);
        turn.model = turn.model.take().or(event.model);
        if !event.hidden.is_empty() {
            turn.hidden = event.hidden;
        }
        if turn.identity.text.is_none() {
            turn.reply_end = None;
        }
        if let Some(reply) = &event.reply {
            turn.set_reply(reply);
        }
        self.stale.insert(key);
        if ends_session {
            let conversation = turn.conversation.clone();
            self.end_conversation(conversation.as_deref(), at);
        } else if let (HookAction::Stop(repeated), true, None) = (event.step, event.is_continued, event.turn) {
            self.hand_back_sequel(key, repeated, at);
        }
    }

    /// Without turn ids, what a host does after another hook has made it go on passes for a new turn, until its stop
    /// says otherwise. Gemini CLI gives that hook's words as the prompt, and repeats the user's in the stop.
    fn hand_back_sequel(&mut self, key: Key, repeated: Option<String>, at: Millis) {
        let is_prompted = |turn: &TurnRecord| is_reported(turn, |own| own.is_prompted);
        let is_sequel = |turn: &Arc<TurnRecord>| turn.text().is_none() && (repeated.is_some() || !is_prompted(turn));
        let Some(sequel) = self.draft.turn(key).filter(is_sequel) else { return };
        let words = repeated.as_deref().map(normalize);
        let is_origin = |turn: &TurnRecord| {
            turn.key < key && is_prompted(turn) && (words.is_none() || turn.text().map(normalize) == words)
        };
        if let Some(origin) = self.latest_in_session(&sequel, is_origin)
            && is_reported(&origin, |own| sequel.at - own.ends_at() <= ABANDONED)
        {
            let mut calls = Vec::new();
            self.amend_report(key, |reported| calls = std::mem::take(&mut reported.calls));
            self.amend_report(origin.key, |reported| {
                reported.calls.append(&mut calls);
                reported.last_at = at;
                reported.ended_at = Some(at);
            });
        }
    }

    /// Finds or begins the turn that an event belongs to, if it belongs to any.
    fn turn_of(&mut self, writer: &str, at: Millis, event: &mut HookEvent) -> Option<Key> {
        let (id, session) = (event.turn.clone(), Some(event.session.clone()));
        let identity = TurnIdentity { source: Source::Hook, id, session, text: None, last_at: at };
        let mut new = self.new_report(identity, Some(&event.host), None);
        let thread = thread_of(event);
        let starter = thread.as_ref().and_then(|thread| self.draft.mark(thread)?).and_then(|key| self.draft.turn(key));
        let named = event.turn.as_ref().and_then(|id| {
            let latest_first = Scan::all(Tag::TurnId { id, session: new.session() }).backwards();
            self.draft.find(latest_first, |turn| turn.identity.id == event.turn && is_in_session(turn, &new))
        });
        let latest = self.latest_in_session(&new, |_| true);
        let key = match continued(event, at, [&starter, &named, &latest].map(Option::as_deref)) {
            Some(key) => key,
            None if may_begin_turn(event) => {
                if let Some((own, earlier)) =
                    new.reported.as_mut().zip(latest.as_ref().and_then(|turn| turn.reported.as_ref()))
                {
                    own.searches = earlier.searches.handed_on();
                    own.skills = earlier.skills.clone();
                }
                self.end_at_prompt(latest, at, event);
                self.draft.add_turn(TurnRecord { made_id: event.turn.is_none().then(|| short_hash(writer)), ..new })
            }
            None => return None,
        };
        if let Some(thread) = thread {
            self.draft.changes.marks.entry(thread).or_insert(Some(key));
        }
        Some(key)
    }

    /// A new prompt ends its session's latest turn.
    fn end_at_prompt(&mut self, latest: Option<Arc<TurnRecord>>, at: Millis, event: &mut HookEvent) {
        // With turn ids, a prompt from before the latest turn has only come late. Without them the clock has stepped back.
        let is_running =
            |own: &ReportedTurn| own.ended_at.is_none() && own.ends_at() > at && (own.at <= at || event.turn.is_none());
        let running = latest.filter(|turn| is_reported(turn, is_running)).map(|turn| turn.key);
        if let (HookAction::Prompt(text), Some(previous)) = (&mut event.step, running) {
            // With no session to tell them apart, the calls that follow may be either conversation's.
            if event.session.is_empty() && event.turn.is_none() {
                *text = None;
            }
            self.amend_report(previous, |reported| reported.ended_at = Some(at));
        }
    }

    /// The turns that were under way may have calls that go unrecorded, and no turn after the pause follows on from one before.
    fn recording_paused(&mut self, at: Millis) {
        let home = self.draft.context.home;
        let recent = Scan::during(Tag::ReportedIn(home), at - ABANDONED + 1..=Millis::MAX);
        let mut keys = self.draft.keys(recent, |turn| turn.identity.source.traits().is_stepwise);
        let time = at - DAY;
        let is_recent = |connection: &ConnectionRecord| connection.home == home && connection.open_until() >= time;
        let open = self.draft.connections(Lookup::OpenAfter(home.into(), time), is_recent);
        keys.extend(open.iter().flat_map(|connection| connection.progress.latest.values()));
        for turn in self.draft.turns(&keys) {
            if is_reported(&turn, |own| own.ended_at.is_none() && (own.at..own.ends_at()).contains(&at)) {
                self.amend_report(turn.key, |reported| reported.has_gap = true);
            }
            self.end_conversation(turn.conversation.as_deref(), at);
        }
    }
}
