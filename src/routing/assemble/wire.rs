//! Turns that are made of the calls that an edge saw.

use std::sync::Arc;

use super::joining::{self, IDLE, SESSION_BREAK, TurnIdentity};
use super::reported::MAX_CALLS;
use super::{Assembler, choices, conversation};
use crate::routing::judge::conversation::{CallFailure, is_unique_name};
use crate::routing::model::event::{Call, Caller, Connection, Ending};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{CallRecord, Key, PairRecord, Scan, TurnRecord};
use crate::routing::model::source::Source;
use crate::routing::model::turn::Words;
use crate::routing::stats::trial::Arm;
use crate::routing::{Millis, short_hash};

/// Among anonymous callers, a call's turn is looked for among this many of the latest.
const RECENT_ANONYMOUS: usize = 500;

/// The connection that an event belongs to: a `wrap`, or one caller of a `proxy`.
pub(super) struct Edge<'a> {
    /// The id of the connection's record.
    pub writer: String,
    pub server: &'a str,
    pub host: Option<&'a str>,
    pub caller: Option<&'a Caller>,
    pub arm: Option<&'a Arm>,
    /// The name that every replica has for the caller.
    pub caller_name: Option<String>,
}

impl<'a> Edge<'a> {
    pub fn new(process: &str, connection: &'a Connection, caller: Option<&'a Caller>) -> Self {
        let writer = caller.map_or_else(|| process.into(), |caller| format!("{process}.{}", caller.number));
        let name = |caller: &Caller| {
            caller.tag.map_or_else(|| writer.clone(), |tag| short_hash(format!("{} {tag}", connection.server)))
        };
        let host = caller.map_or(&connection.host, |caller| &caller.host).as_deref();
        let arm = caller.map_or(&connection.arm, |caller| &caller.arm).as_ref();
        Self { caller_name: caller.map(name), writer, server: &connection.server, host, caller, arm }
    }

    fn is_anonymous(&self) -> bool {
        self.caller.is_some_and(|caller| caller.is_anonymous)
    }

    /// Whether a call on this connection may go on with a turn at all.
    fn may_continue(&self, turn: &TurnRecord, words: &Words) -> bool {
        // Without a session, a host that numbers its turns afresh at each start would repeat its ids.
        // And a proxy's callers are strangers to each other, who may name their sessions alike.
        let may_cross = words.session.is_some() && (words.text.is_some() || self.caller.is_none());
        turn.writer.as_ref() == Some(&self.writer)
            || (self.caller_name.is_some() && turn.caller == self.caller_name)
            || (turn.writer.is_some() && turn.identity.session.is_some() && may_cross)
    }
}

/// Where a call belongs.
enum Place {
    Continues(Key),
    /// The call begins a turn, after the caller's previous one if there is one.
    Begins(Option<Arc<TurnRecord>>),
}

impl Assembler<'_, '_> {
    pub(super) fn wire_call(&mut self, edge: &Edge, at: Millis, call: &Call) {
        let catalog = self.draft.catalog_for(edge.server, call.catalog.as_deref(), Some(&call.tool));
        let tool = catalog.as_ref().and_then(|catalog| catalog.tool(&call.tool));
        // An app's interface makes calls of its own, which are nobody's choice of tool.
        let is_from_app = tool.is_some_and(|tool| tool.is_app_only)
            && call.host_id.is_none()
            && !self.draft.context.shows_app_tools(edge.host);
        let is_choice = !is_from_app && !call.is_continued;
        let mut chosen = call.chosen.clone();
        if let Some((key, catalog)) = self.draft.context.key.zip(catalog.as_ref()) {
            chosen.resolve(key, catalog, &call.tool);
        }
        let place = match call.words.as_ref().filter(|_| is_choice) {
            Some(words) => self.place(edge, at, words),
            None => Place::Begins(None),
        };
        let (key, is_measured) = match place {
            Place::Continues(key) if self.extend_turn(key, at, call.words.as_ref()) => (key, true),
            Place::Begins(previous) if is_choice => {
                let catalog = catalog.as_ref().map(|catalog| catalog.hash().into());
                let arm = edge.arm.map(|arm| arm.of_turn(call.catalog.is_some()));
                let turn = TurnRecord {
                    steps: vec![choices::step(Some(edge.server), &call.tool, &chosen, None)],
                    pairs: vec![PairRecord { catalog, arm, ..PairRecord::open(edge.server) }],
                    ends_at: at + IDLE,
                    ..self.wire_turn(edge, at)
                };
                (self.begin_turn(edge, call, turn, previous), true)
            }
            // Such a call, like one that its turn has no room for, is counted and no more.
            _ => (self.draft.add_turn(self.wire_turn(edge, at)), false),
        };
        let Some(turn) = self.draft.turn_mut(key) else { return };
        let place = turn.calls.len();
        turn.calls.push(CallRecord {
            server: Some(edge.server.into()),
            tool: call.tool.clone(),
            at,
            writer: (turn.writer.as_ref() != Some(&edge.writer)).then(|| edge.writer.clone()),
            number: call.number,
            is_listed: tool.is_some(),
            host_id: call.host_id.clone(),
            trace: call.trace.clone(),
            fingerprint: call.fingerprint.clone(),
            chosen,
            is_continued: call.is_continued,
            is_joined: !is_measured,
            ..CallRecord::default()
        });
        let connection = self.draft.connection_mut(&edge.writer, at);
        connection.progress.begin_call(call.number, key, place);
        // A host that calls a server without listing its tools has them from a cache.
        if connection.catalog.is_none() {
            connection.progress.listed_at.get_or_insert(at);
        }
        if is_measured {
            if let Some(id) = &call.host_id {
                self.draft.lock(Tag::CallId(id));
                self.stale.extend(self.draft.keys(Scan::all(Tag::CallId(id)), |turn| turn.reported.is_some()));
            }
            self.join_loosely(key, edge.server, place);
        }
    }

    fn place(&mut self, edge: &Edge, at: Millis, words: &Words) -> Place {
        let continues =
            |turn: &TurnRecord| edge.may_continue(turn, words) && joining::continues(&turn.identity, words, at);
        let session = words.session.as_deref();
        let callers = edge.caller_name.as_ref().map(|caller| Tag::Caller { caller, session });
        callers.into_iter().for_each(|tag| self.draft.lock(tag));

        // Among anonymous callers only the very same words show that two calls are one person's, and no turn follows another.
        if let Some(tag) = callers.filter(|_| edge.is_anonymous() && session.is_none()) {
            let is_same = |turn: &TurnRecord| {
                words.text.is_some()
                    && turn.identity.text == words.text
                    && turn.identity.last_at >= at - IDLE
                    && continues(turn)
            };
            let found = self.draft.find(Scan::until(tag, at + IDLE).backwards().limit(RECENT_ANONYMOUS), is_same);
            return found.map_or(Place::Begins(None), |turn| Place::Continues(turn.key));
        }

        let own = self.draft.connection(&edge.writer).and_then(|record| record.progress.latest(session));
        let own = own.and_then(|key| self.draft.turn(key));
        // Replicas' calls are taken in out of order, and clocks step back. So a caller's call may also be of the last turn
        // that its own edge began, or of the turn that follows it.
        let [latest, own, later] = match callers {
            None => [own, None, None],
            Some(tag) => {
                let is_own = |turn: &TurnRecord| turn.caller == edge.caller_name;
                let earlier = self.draft.find(Scan::during(tag, at - 4 * SESSION_BREAK..=at).backwards(), is_own);
                let later = self.draft.find(Scan::during(tag, at + 1..=at + IDLE), is_own);
                [earlier, own.filter(|turn| turn.identity.last_at > at), later]
            }
        };
        let found = match &words.id {
            Some(id) => self.turn_with_id(id, session, |turn| turn.concerns(edge.server) && continues(turn)),
            None => [&latest, &own, &later].into_iter().flatten().find(|turn| continues(turn)).cloned(),
        };
        found.map_or(Place::Begins(latest), |turn| Place::Continues(turn.key))
    }

    fn wire_turn(&self, edge: &Edge, at: Millis) -> TurnRecord {
        TurnRecord {
            at,
            identity: TurnIdentity { source: Source::Wire, last_at: at, ..TurnIdentity::default() },
            host: edge.host.map(Into::into),
            home: self.draft.context.home.into(),
            writer: Some(edge.writer.clone()),
            caller: edge.caller_name.clone(),
            ..TurnRecord::default()
        }
    }

    fn begin_turn(&mut self, edge: &Edge, call: &Call, mut turn: TurnRecord, previous: Option<Arc<TurnRecord>>) -> Key {
        let at = turn.at;
        if let Some(Words { source, text, id, session }) = call.words.clone() {
            turn.identity = TurnIdentity { source, id, session, text, last_at: at };
            self.name_conversation(&mut turn, edge, call.number, previous.as_deref());
        }
        if let Some(previous) = previous.map(|previous| previous.key) {
            self.end_at(previous, at);
        }
        let key = self.draft.add_turn(turn);
        if let Some(words) = &call.words {
            self.draft.connection_mut(&edge.writer, at).progress.begin_turn(words.session.as_deref(), key);
        }
        self.touched.insert(key);
        key
    }

    /// A session that the host has not named is a stretch of one caller's turns without a long break.
    fn name_conversation(&self, turn: &mut TurnRecord, edge: &Edge, number: i64, previous: Option<&TurnRecord>) {
        if turn.identity.session.is_none() {
            let ongoing = previous.filter(|previous| turn.at - previous.identity.last_at <= SESSION_BREAK);
            turn.made_session = Some(match ongoing.and_then(TurnRecord::session) {
                Some(session) => session.into(),
                None if edge.is_anonymous() => short_hash(format!("session {} {number}", edge.writer)),
                None => format!("{}-{}", edge.writer, turn.at),
            });
        }
        let session = turn.session().unwrap_or_default();
        turn.conversation = match &edge.caller_name {
            Some(_) if edge.is_anonymous() => None,
            Some(caller) => Some(conversation(&["caller", caller, session])),
            None if is_unique_name(session) => Some(conversation(&["wire", session])),
            None => Some(conversation(&["wire", self.draft.context.home, edge.host.unwrap_or_default(), session])),
        };
    }

    /// The result says whether the turn has room for another call.
    fn extend_turn(&mut self, key: Key, at: Millis, words: Option<&Words>) -> bool {
        let Some(turn) = self.draft.turn_mut(key) else { return false };
        // Verbatim words win over a quote, and any over none. But words that were dropped with the host's stay dropped.
        let is_forgotten = turn.is_text_dropped && turn.merged_into.is_some();
        let is_better =
            |words: &&Words| words.text.is_some() && (turn.text().is_none() || words.source < turn.identity.source);
        if let Some(words) = words.filter(is_better).filter(|_| !is_forgotten) {
            (turn.identity.source, turn.identity.text) = (words.source, words.text.clone());
            turn.reopen(|_| true);
        }
        // Another replica's later call may have been taken in first.
        if !(0..=IDLE).contains(&(turn.identity.last_at - at)) {
            turn.identity.last_at = at;
        }
        turn.ends_at = turn.identity.last_at + IDLE;
        self.stale.insert(turn.merged_into.unwrap_or(key));
        turn.calls.len() < MAX_CALLS
    }

    /// Has a turn end at a time, unless it has ended already.
    pub(super) fn end_at(&mut self, key: Key, at: Millis) {
        if let Some(turn) = self.draft.turn_mut(key).filter(|turn| turn.is_open()) {
            turn.ends_at = at;
            self.touched.insert(key);
        }
    }

    pub(super) fn wire_ending(&mut self, writer: &str, ending: &Ending) {
        let is_running = self.draft.connection(writer).is_some_and(|record| !record.progress.running.is_empty());
        let running = is_running.then(|| self.draft.connection_mut(writer, 0).progress.running.remove(&ending.number));
        let Some((key, place)) = running.flatten() else { return };
        let Some(turn) = self.draft.turn_mut(key) else { return };
        let Some(call) = turn.calls.get_mut(place) else { return };
        (call.outcome, call.failure) = (Some(ending.outcome), CallFailure::of(ending.outcome, ending.is_refused));
        if call.failure.is_some() {
            self.stale.extend([turn.merged_into.unwrap_or(key)].into_iter().chain(call.reported_by));
        }
        let (server, listed_tool) =
            (call.server.clone().unwrap_or_default(), call.is_listed.then(|| call.tool.clone()));
        self.draft.changes.totals.add_call(&server, listed_tool.as_deref(), ending);
    }
}
