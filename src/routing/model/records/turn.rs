//! One turn as it is stored: its words, its calls, its pair for each server, and what shadows have made of it.

use std::collections::BTreeMap;

use crate::routing::assemble::joining::TurnIdentity;
use crate::routing::assemble::reported::ReportedTurn;
use crate::routing::judge::assessment::{Assessment, Reading};
use crate::routing::judge::conversation::{CallFailure, Reply, Step};
use crate::routing::judge::verdict::{Skip, Verdict};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::operation::Chosen;
use crate::routing::model::turn::{Outcome, Route};
use crate::routing::stats::trial::Arm;
use crate::routing::{Millis, named, short_hash, stored};

/// A turn's number in the store. A later turn has a higher one, and none is used twice.
pub type Key = i64;

stored! {
    TurnRecord {
        #[serde(skip)]
        key: Key,
        at: Millis,
        #[serde(rename = "known")]
        identity: TurnIdentity,
        host: Option<String>,
        /// The agent that took the turn and its language model, where the source names them. Neither is a subagent's.
        agent: Option<String>,
        model: Option<String>,
        /// The home that recorded the turn. It is empty in a store that is not shared.
        home: String,
        /// An id and a session that routewatch made up, because the host gave none.
        made_id: Option<String>,
        made_session: Option<String>,
        /// The turns of one person's conversation share this. A turn without it has no known neighbours.
        conversation: Option<String>,
        /// Whether the conversation ends with this turn, or the turn that followed it was not recorded.
        is_last: bool,
        /// When retention begins, if that is not the turn's own time. For history it is the time of the import.
        kept_from: Option<Millis>,
        is_text_dropped: bool,
        /// The connection on which the turn was first seen, if it was seen on the wire.
        writer: Option<String>,
        /// The name that every replica of a proxy has for the turn's caller.
        caller: Option<String>,
        /// A keyed hash of the host's name for the person.
        user: Option<String>,
        /// The calls on the wire, or a report's loose calls. Any other report has its calls in `reported`.
        calls: Vec<CallRecord>,
        #[serde(rename = "account")]
        reported: Option<Box<ReportedTurn>>,
        /// A turn on the wire is merged into its host's report of it, and then has no pairs.
        merged_into: Option<Key>,
        merged: Vec<Key>,
        /// Every call of the turn in order, from all of its sources.
        steps: Vec<Step>,
        /// Whether an earlier release stored the turn. It kept each server's calls, but not their order among servers.
        has_partial_steps: bool,
        /// Whether the host was seen to finish.
        is_complete: bool,
        /// The words of the reply are in `reply_end`, and are stored beside the user's.
        reply: Option<Reply>,
        #[serde(skip)]
        reply_end: Option<String>,
        /// The names of the host's own tools, if it gave them.
        builtin: Option<Vec<String>>,
        hidden: Vec<Hiding>,
        /// Whether its source listed only a part of the tools that were on offer.
        is_offer_cut: bool,
        /// When the turn ends if nothing more is heard of it. It matters only while a pair is open.
        ends_at: Millis,
        /// It grows whenever an answer that a shadow is working on would no longer be about this turn.
        revision: u32,
        /// They are in the order of their servers' names.
        pairs: Vec<PairRecord>,
        readings: Vec<StoredReading>,
    }
}

stored! {
    CallRecord {
        server: Option<String>,
        tool: String,
        at: Millis,
        /// The connection that saw the call, if that is not the turn's own.
        writer: Option<String>,
        number: i64,
        /// Whether the server's catalogue had the tool.
        is_listed: bool,
        host_id: Option<String>,
        trace: Option<String>,
        fingerprint: Option<String>,
        chosen: Chosen,
        outcome: Option<Outcome>,
        #[serde(rename = "mishap")]
        failure: Option<CallFailure>,
        /// Whether it only brings the input for a call that began on another connection.
        is_continued: bool,
        /// Whether the call has been matched with its counterpart on the wire or in the host's report, or needs none.
        is_joined: bool,
        /// The turn whose hooks or transcript reported this call.
        #[serde(rename = "teller")]
        reported_by: Option<Key>,
    }
}

named! {
    /// A turn is open while it goes on, and then waits until shadows have read it.
    #[derive(Default)]
    State { Open, Waiting, #[default] Done }
}

named! {
    /// What became of the last call to a server from a turn's host, up to that turn.
    #[derive(Default)]
    LastCall { #[default] Scored, Unscored, NoneYet }
}

named! {
    /// What came of a host's search for tools, in a turn that did not call the server.
    Search { NeverSearched, NotFound, PassedOver }
}

stored! {
    /// The turn from one server's side.
    PairRecord {
        server: String,
        catalog: Option<String>,
        /// The hash of the list of names that the pair is judged by, for want of a catalogue.
        name_list: Option<String>,
        /// The tools that the model was shown, if the source tells and they are not all of the catalogue's.
        offered_tools: Vec<String>,
        /// In a trial, `catalog` has the overlay in both arms.
        arm: Option<Arm>,
        state: State,
        skipped: Option<Skip>,
        /// Whether a turn without a call would have been seen in this one's place.
        is_watched: bool,
        /// A pair that is or follows a call that could not be scored is never watched.
        last_call: LastCall,
        /// Whether the turn has had neither a call nor a stop, so that its route is not known.
        is_unfinished: bool,
        /// Whether the counters hold the pair, and a replay of it. A pair that is opened again is not counted again.
        is_counted: bool,
        is_replay_counted: bool,
        /// Whether the message tells the host to use the server.
        is_named: bool,
        /// Whether it does so in words that leave the host no choice.
        is_ordered: bool,
        /// How often the turn ran each of the server's command-line twins.
        commands: BTreeMap<String, u32>,
        /// Absent where the turn called the server, or its source or host would not show a search.
        search: Option<Search>,
        label: Option<Label>,
        /// There is one for each shadow, and the latest comes last.
        replays: Vec<Replay>,
    }
}

stored! {
    /// A person's word on which tool was right.
    Label { tool: Option<String>, at: Millis }
}

stored! {
    Replay {
        shadow: String,
        assessment: Assessment,
        /// While the counters wait for the verdict to settle, this is when to look at it again.
        due_at: Option<Millis>,
        /// A verdict that was given by other rules than today's.
        retired: Option<Box<Assessment>>,
    }
}

impl Replay {
    /// What is shown and counted as the shadow's word.
    pub fn given(&self) -> &Assessment {
        self.retired.as_deref().unwrap_or(&self.assessment)
    }

    /// A retired verdict stands until the shadow gives another.
    pub fn renew(&mut self, assessment: Assessment) {
        if assessment.result.is_ok() || self.retired.is_none() {
            (self.assessment, self.retired) = (assessment, None);
        }
    }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct StoredReading {
    pub shadow: String,
    pub at: Millis,
    pub reading: Reading,
}

impl PairRecord {
    pub fn open(server: &str) -> Self {
        Self { server: server.into(), state: State::Open, ..Self::default() }
    }

    pub fn replay(&self, shadow: &str) -> Option<&Replay> {
        self.replays.iter().find(|replay| replay.shadow == shadow)
    }

    /// Whether the counters hold a verdict on the pair, or never will.
    pub fn has_counted_replay(&self) -> bool {
        self.is_replay_counted || self.replays.iter().any(|replay| replay.due_at.is_none())
    }

    pub fn is_judgeable(&self) -> bool {
        self.state != State::Open && self.skipped.is_none()
    }

    pub fn awaits_catalog(&self) -> bool {
        (self.skipped == Some(Skip::NoCatalog) || self.name_list.is_some()) && self.catalog.is_none()
    }
}

impl TurnRecord {
    /// The id that `turns` shows.
    pub fn id(&self) -> String {
        let of_first_call = || {
            let number = self.calls.first().map_or(0, |call| call.number);
            short_hash(format!("{} {number}", self.writer.as_deref().unwrap_or_default()))
        };
        self.made_id.clone().or_else(|| self.identity.id.clone()).unwrap_or_else(of_first_call)
    }

    pub fn session(&self) -> Option<&str> {
        self.identity.session.as_deref().or(self.made_session.as_deref())
    }

    pub fn text(&self) -> Option<&str> {
        self.identity.text.as_deref()
    }

    pub fn had_text(&self) -> bool {
        self.identity.text.is_some() || self.is_text_dropped
    }

    pub fn kept_from(&self) -> Millis {
        self.kept_from.unwrap_or(self.at)
    }

    pub fn pair(&self, server: &str) -> Option<&PairRecord> {
        self.pairs.iter().find(|pair| pair.server == server)
    }

    pub fn pair_mut(&mut self, server: &str) -> Option<&mut PairRecord> {
        self.pairs.iter_mut().find(|pair| pair.server == server)
    }

    pub fn reading(&self, shadow: &str) -> Option<&StoredReading> {
        self.readings.iter().find(|stored| stored.shadow == shadow)
    }

    pub fn replays(&self) -> impl Iterator<Item = &Replay> {
        self.pairs.iter().flat_map(|pair| &pair.replays)
    }

    /// Whether the turn is measured for a server, or made a call to it.
    pub fn concerns(&self, server: &str) -> bool {
        self.pair(server).is_some() || self.calls.iter().any(|call| call.server.as_deref() == Some(server))
    }

    /// Whether a call's operation, or the tool that a dispatcher ran, is still to be looked up in a catalogue.
    pub fn has_pending_choice(&self) -> bool {
        let reported = self.reported.iter().flat_map(|reported| &reported.calls).map(|own| &own.call.chosen);
        self.calls.iter().map(|call| &call.chosen).chain(reported).any(Chosen::is_pending)
    }

    pub fn route(&self, server: &str) -> Route {
        Route::of(tools_on(&self.steps, server).count(), self.steps.len())
    }

    pub fn is_open(&self) -> bool {
        self.pairs.iter().any(|pair| pair.state == State::Open)
    }

    pub fn is_done(&self) -> bool {
        self.pairs.iter().all(|pair| pair.state == State::Done)
    }

    /// While the turn waits for shadows, this gives those that have read it already.
    pub fn read_by(&self) -> Option<Vec<&str>> {
        let waiting = self.pairs.iter().filter(|pair| pair.state == State::Waiting);
        let shadows = waiting.clone().next().filter(|_| !self.is_open())?.replays.iter();
        let shadows = shadows.map(|replay| replay.shadow.as_str());
        Some(shadows.filter(|shadow| waiting.clone().all(|pair| pair.replay(shadow).is_some())).collect())
    }

    /// Whether the turn has words that no shadow still needs. Only a turn with no verdict at all waits for a catalogue.
    pub fn has_spent_text(&self) -> bool {
        let is_unread = || self.replays().all(|replay| replay.assessment.result == Err(Skip::NamesOnly));
        let awaits_catalog = || self.pairs.iter().any(PairRecord::awaits_catalog) && is_unread();
        self.text().is_some() && !self.pairs.is_empty() && self.is_done() && !awaits_catalog()
    }

    /// Whether no shadow is still to read the turn, and no call, need, correction or label ties its words to a server.
    pub fn has_unrelated_text(&self) -> bool {
        let mut verdicts = self.replays().filter_map(|replay| replay.assessment.result.ok());
        verdicts.all(|verdict| matches!(verdict, Verdict::AgreeNone | Verdict::Unsure))
            && self.replays().all(|replay| replay.assessment.pick.is_none() && !replay.assessment.is_corrected)
            && self.pairs.iter().all(|pair| pair.label.is_none() && self.route(&pair.server) != Route::Called)
            && self.has_spent_text()
    }

    /// Takes the verdicts of some pairs away, so that they are judged afresh when the turn next ends.
    pub fn reopen(&mut self, is_changed: impl Fn(&PairRecord) -> bool) {
        for pair in self.pairs.iter_mut().filter(|pair| pair.state != State::Open && is_changed(pair)) {
            pair.is_replay_counted = pair.has_counted_replay();
            (pair.state, pair.skipped, pair.replays) = (State::Open, None, Vec::new());
            self.revision += 1;
        }
    }

    /// Has a server's pair judged afresh if it waited for a catalogue. History that cannot be judged again only notes it.
    pub fn take_catalog(&mut self, server: &str, hash: &str) {
        let (has_text, is_history) = (self.text().is_some(), self.identity.source.traits().is_history);
        self.reopen(|pair| pair.server == server && pair.awaits_catalog() && (has_text || pair.replays.is_empty()));
        if is_history && let Some(pair) = self.pair_mut(server).filter(|pair| pair.state != State::Open) {
            pair.catalog.get_or_insert_with(|| hash.into());
        }
    }

    /// A turn that has lost its words cannot be judged again, so it keeps the verdicts of servers whose calls are the same.
    pub fn set_steps(&mut self, steps: Vec<Step>, is_complete: bool) {
        if (&steps, is_complete) == (&self.steps, self.is_complete) {
            return;
        }
        let old = std::mem::take(&mut self.steps);
        let affects_all = (self.text().is_some() && !self.has_partial_steps) || old.is_empty() != steps.is_empty();
        self.reopen(|pair| affects_all || !tools_on(&old, &pair.server).eq(tools_on(&steps, &pair.server)));
        (self.steps, self.is_complete) = (steps, is_complete);
    }

    /// The reply's words are kept only as long as the user's.
    pub fn set_reply(&mut self, reply: &Reply) {
        let (without_words, has_text) = (Reply { end: None, ..*reply }, self.text().is_some());
        if !self.has_partial_steps && self.reply.replace(without_words.clone()) != Some(without_words) {
            self.reply_end = reply.end.clone().filter(|_| has_text);
            self.reopen(|_| has_text);
        }
    }

    /// A pair that had yet to be replayed never will be.
    pub fn drop_text(&mut self) {
        self.is_text_dropped |= self.identity.text.take().is_some();
        self.reply_end = None;
        for pair in self.pairs.iter_mut().filter(|pair| pair.state == State::Waiting) {
            (pair.state, pair.skipped) = (State::Done, Some(Skip::NoText));
            self.revision += 1;
        }
    }
}

fn tools_on<'a>(steps: &'a [Step], server: &'a str) -> impl Iterator<Item = &'a String> {
    steps.iter().filter(move |step| step.is_on(server)).map(|step| &step.tool)
}
