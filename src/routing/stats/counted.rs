//! A turn as it is counted: from one server's side, with one shadow's verdict, and without its words.
//!
//! Many turns come to the same [`CountedPair`], so figures are made of each such pair with its [`Member`]s.

use std::collections::BTreeMap;

use super::rates::Class;
use super::rollup::{Filter, Judge};
use super::tally::{Amount, is_local};
use super::trial::Arm;
use crate::routing::assemble::loose_names::may_be_of;
use crate::routing::judge::assessment::{Assessment, Detail};
use crate::routing::judge::conversation::CallFailure;
use crate::routing::judge::verdict::{Skip, Verdict};
use crate::routing::model::records::tags::number_for;
use crate::routing::model::records::{Key, Label, PairRecord, Replay, Search, State, TurnRecord};
use crate::routing::model::source::Source;
use crate::routing::model::text::Phrasing;
use crate::routing::model::turn::Route;
use crate::routing::{Millis, naming, stored};

stored! {
    /// The unit of measurement: what the host did with a turn from one server's side, and what one shadow made of it.
    CountedPair {
        server: String,
        host: Option<String>,
        agent: Option<String>,
        model: Option<String>,
        source: Source,
        /// The hash of the catalogue that the host had.
        catalog: Option<String>,
        /// The hash of the list of names that stands in for a catalogue.
        name_list: Option<String>,
        arm: Option<Arm>,
        /// Whether the host named the conversation. On the wire one is otherwise only guessed from the breaks between calls.
        is_conversation_known: bool,
        has_text: bool,
        is_text_dropped: bool,
        /// A turn that has had neither a call nor a stop has no route yet.
        route: Option<Route>,
        /// Whether a turn without a call would have been seen in this one's place.
        is_watched: bool,
        /// This server's tools, in the order in which the host called them. Here and below, a tool is written as a `Choice` is.
        calls: Vec<String>,
        failed_calls: Vec<String>,
        /// Whether a call that counts as one elsewhere read a resource of this server, or by its name may have gone to it.
        may_have_called: bool,
        /// Whether the turn has ended, and some shadow has yet to read it.
        is_queued: bool,
        skipped: Option<Skip>,
        label: Option<Label>,
        /// These three are as in a `PairRecord`.
        is_named: bool,
        commands: BTreeMap<String, u32>,
        search: Option<Search>,
        /// Whether the host was ordered to use the server, and finished the turn without it or an excuse.
        is_ignored: bool,

        /// False where the pair comes again, with another shadow.
        is_first: bool,
        shadow: Option<String>,
        shadow_pick: Option<String>,
        verdict: Option<Verdict>,
        is_flaky: bool,
        is_corrected: bool,
        /// The chance that the pair had of being sampled, once that was decided.
        chance: Option<f64>,
        /// How many turns the pair stands for in the correction rate.
        correction_weight: f64,
        detail: Detail,
    }
}

/// All that tells apart the turns that come to the same pair.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Member {
    pub key: Key,
    pub at: Millis,
    /// A number for the turn's conversation. A turn without one has a number of its own.
    pub conversation: i64,
    pub phrasing: Option<Phrasing>,
}

impl Member {
    pub fn of(turn: &TurnRecord) -> Self {
        let conversation = turn.conversation.as_ref().map_or(-turn.key, |name| number_for(&[name]));
        Self { key: turn.key, at: turn.at, conversation, phrasing: turn.text().map(Phrasing::of) }
    }
}

impl TurnRecord {
    /// The turn's pairs that the filter admits, each once for every shadow that has replayed it.
    pub fn counted(&self, filter: &Filter) -> Vec<CountedPair> {
        let admitted = self.pairs.iter().filter(|pair| filter.admits(&pair.server));
        admitted.flat_map(|pair| CountedPair::of(self, pair).with_each(&pair.replays, filter)).collect()
    }
}

/// With a catalogue, such a turn has been skipped. Without one, only the server's name in a call's can show it.
fn has_namesake(turn: &TurnRecord, pair: &PairRecord) -> bool {
    if pair.catalog.is_some() {
        return pair.skipped == Some(Skip::NoCatalog);
    }
    turn.steps.iter().any(|step| step.server.is_none() && may_be_of(&step.tool, &pair.server))
}

impl CountedPair {
    /// What the host did, as yet without a shadow's verdict.
    pub(super) fn of(turn: &TurnRecord, pair: &PairRecord) -> Self {
        let here = turn.steps.iter().filter(|step| step.is_on(&pair.server));
        let failed = here.clone().filter(|step| step.failure == Some(CallFailure::Failed));
        let has_read =
            turn.reported.iter().flat_map(|it| &it.calls).any(|own| own.call.reads_resource_of(&pair.server));
        Self {
            server: pair.server.clone(),
            host: turn.host.clone(),
            agent: turn.agent.clone(),
            model: turn.model.clone(),
            source: turn.identity.source,
            catalog: pair.catalog.clone(),
            name_list: pair.name_list.clone(),
            arm: pair.arm.clone(),
            is_conversation_known: turn.conversation.is_some() && turn.identity.session.is_some(),
            has_text: turn.text().is_some(),
            is_text_dropped: turn.text().is_none() && turn.is_text_dropped,
            route: (!pair.is_unfinished).then(|| turn.route(&pair.server)),
            is_watched: pair.is_watched,
            calls: here.map(|step| step.choice().to_string()).collect(),
            failed_calls: failed.map(|step| step.choice().to_string()).collect(),
            may_have_called: has_read || (turn.identity.source.traits().has_loose_calls && has_namesake(turn, pair)),
            is_queued: pair.state == State::Waiting,
            skipped: pair.skipped.or((!turn.had_text()).then_some(Skip::NoText)),
            label: pair.label.clone(),
            is_named: pair.is_named,
            commands: pair.commands.clone(),
            search: pair.search,
            is_ignored: naming::is_ignored(turn, pair),
            ..Self::default()
        }
    }

    fn with(&self, Replay { shadow, assessment, .. }: &Replay) -> Self {
        Self {
            skipped: self.skipped.or(assessment.result.err()),
            shadow: Some(shadow.clone()),
            shadow_pick: assessment.pick.clone(),
            verdict: assessment.result.ok(),
            is_flaky: assessment.is_flaky,
            is_corrected: assessment.is_corrected,
            chance: assessment.chance,
            correction_weight: assessment.correction_weight,
            detail: assessment.detail.clone(),
            ..self.clone()
        }
    }

    /// The pair once with each replay that the filter admits, in the filter's order, or once without any.
    pub(super) fn with_each(&self, replays: &[Replay], filter: &Filter) -> Vec<Self> {
        let shown = replays
            .iter()
            .rev()
            .filter(|replay| filter.judge != Judge::Only || Some(&replay.shadow) == filter.first_shadow.as_ref());
        let mut pairs: Vec<Self> = shown.map(|replay| self.with(replay)).collect();
        pairs.sort_by_key(|pair| {
            let is_local = pair.shadow.as_deref().is_some_and(is_local);
            let weakness = (pair.verdict.is_none(), pair.verdict == Some(Verdict::Unsure), is_local);
            ((filter.judge == Judge::Best).then_some(weakness), pair.shadow != filter.first_shadow)
        });
        if pairs.is_empty() {
            pairs.push(self.clone());
        }
        pairs[0].is_first = true;
        pairs
    }

    /// The pair as `turns` lists it, with the verdict that its shadow has given.
    pub fn with_given_verdict(self, turn: &TurnRecord) -> Self {
        let replay = turn.pair(&self.server).and_then(|pair| pair.replay(self.shadow.as_ref()?));
        match replay.map(Replay::given) {
            Some(&Assessment { result: Ok(verdict), ref pick, ref detail, is_flaky, .. }) if self.verdict.is_none() => {
                let detail = Detail { corrected_to: detail.corrected_to.clone(), ..self.detail };
                Self { verdict: Some(verdict), skipped: None, shadow_pick: pick.clone(), is_flaky, detail, ..self }
            }
            _ => self,
        }
    }

    /// How the pair counts in the rates, if it does.
    pub fn observation(&self) -> Option<(Class, Amount)> {
        let class = Class {
            verdict: self.verdict,
            route: self.route.unwrap_or(Route::None),
            is_blind_spot: self.chance == Some(0.0),
            is_watched: self.is_watched && !self.detail.lacks_silent_turns,
            is_by_names: self.is_by_names(),
            correction: (self.correction_weight > 0.0).then_some(self.is_corrected),
        };
        self.chance.map(|chance| (class, Amount::of_one(chance, self.correction_weight)))
    }

    /// Whether a shadow is shown only the names of the server's tools.
    pub fn is_by_names(&self) -> bool {
        self.name_list.is_some()
    }

    /// Whether a shadow could be given the pair. One that a sample has left out could.
    pub fn is_judgeable(&self) -> bool {
        self.shadow.is_some() || self.skipped.is_none()
    }

    /// A correction is a dispute once the host has called this server, before it or after.
    pub fn is_disputed(&self) -> bool {
        let is_concerned = !self.calls.is_empty() || self.detail.corrected_to.is_some();
        (self.is_corrected && is_concerned) || self.verdict.is_some_and(Verdict::is_dispute)
    }

    /// In a trial's control arm, or with a cached list, the host may not have seen the catalogue that the turn is judged against.
    pub fn is_control(&self) -> bool {
        self.arm.as_ref().is_some_and(|arm| !arm.has_overlay || arm.is_in_doubt)
    }

    pub fn had_text(&self) -> bool {
        self.has_text || self.is_text_dropped
    }

    pub fn is_waiting(&self) -> bool {
        self.verdict.is_none() && self.skipped.is_none()
    }

    /// Whether the shadow gave a verdict other than `Unsure`.
    pub fn is_decided(&self) -> bool {
        self.verdict.is_some_and(|verdict| verdict != Verdict::Unsure)
    }

    /// Whether the message means nothing without its conversation.
    pub fn is_follow_up(&self) -> bool {
        self.detail.follows_up || self.verdict == Some(Verdict::FollowUp)
    }

    /// What a person has said was right: a tool, or none.
    pub fn labelled(&self) -> Option<Option<&str>> {
        self.label.as_ref().map(|label| label.tool.as_deref())
    }
}

#[cfg(test)]
impl CountedPair {
    pub fn example(calls: &[&str], shadow_pick: Option<&str>, verdict: Option<Verdict>) -> Self {
        Self {
            server: "files".into(),
            source: Source::Api,
            has_text: true,
            route: Some(Route::of(calls.len(), calls.len())),
            is_watched: true,
            calls: calls.iter().map(|&tool| tool.into()).collect(),
            shadow: verdict.map(|_| "lexical".into()),
            shadow_pick: shadow_pick.map(Into::into),
            verdict,
            is_first: true,
            chance: verdict.map(|_| 1.0),
            ..Self::default()
        }
    }

    pub fn with_label(&self, tool: Option<&str>) -> Self {
        Self { label: Some(Label { tool: tool.map(Into::into), at: 0 }), ..self.clone() }
    }
}

#[cfg(test)]
impl Member {
    /// A turn in a conversation of its own.
    pub fn example(key: Key, text: &str) -> Self {
        Self { key, at: 0, conversation: -key, phrasing: Some(Phrasing::of(text)) }
    }
}
