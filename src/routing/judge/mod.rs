//! Putting stored turns to shadows: which turns, what a shadow is shown, and the verdicts that follow from its answers.

pub mod assessment;
pub mod attempts;
pub mod batching;
pub mod budget;
pub mod conversation;
pub mod correction;
pub mod jobs;
pub mod judging;
pub mod labels;
pub mod misrouting;
pub mod neighbours;
pub mod reply;
pub mod right;
pub mod sampling;
pub mod teachers;
pub mod threads;
pub mod verdict;
pub mod wording;

use self::assessment::Assessment;
use self::verdict::{Skip, Verdict};
use crate::routing::Millis;
use crate::routing::model::records::{PairRecord, TurnRecord};
use crate::routing::model::turn::Route;
use crate::routing::stats::rollup::Filter;

#[derive(Debug, Clone)]
pub enum Scope {
    Waiting,
    /// Stored turns that the shadow has no verdict on. Their replays stay out of the counters.
    Stored(Filter),
}

/// The turns that one worker is to put to its shadow.
#[derive(Debug, Clone)]
pub struct Assignment {
    /// The id of the worker's presence.
    pub owner: String,
    pub shadow: String,
    /// A pair stops waiting once each of these has replayed it.
    pub all_shadows: Vec<String>,
    pub scope: Scope,
    /// A stored turn that the shadow failed on or left out before this time is put to it again.
    pub begun: Millis,
    /// So is one that it was unsure of up to this time, when its examples last changed.
    pub taught_at: Millis,
}

impl Assignment {
    pub fn since(&self) -> Millis {
        match &self.scope {
            Scope::Waiting => Millis::MIN,
            Scope::Stored(filter) => filter.since,
        }
    }

    fn covers(&self, turn: &TurnRecord, pair: &PairRecord) -> bool {
        let is_admitted = !matches!(&self.scope, Scope::Stored(filter) if !filter.admits(&pair.server));
        is_admitted && turn.at >= self.since() && pair.is_judgeable() && turn.text().is_some()
    }

    /// Whether the shadow has yet to read the turn.
    pub fn wants(&self, turn: &TurnRecord) -> bool {
        if let Scope::Waiting = self.scope {
            return turn.read_by().is_some_and(|shadows| !shadows.contains(&self.shadow.as_str()));
        }
        let is_untried = turn.reading(&self.shadow).is_none_or(|stored| stored.at < self.begun);
        let has_learnt = turn.reading(&self.shadow).is_some_and(|stored| stored.at <= self.taught_at);
        let lacks_verdict = |pair: &PairRecord| match pair.replay(&self.shadow).map(|replay| replay.assessment.result) {
            Some(Ok(verdict)) => verdict == Verdict::Unsure && has_learnt,
            Some(Err(_)) | None => true,
        };
        is_untried && !turn.is_open() && turn.pairs.iter().any(|pair| self.covers(turn, pair) && lacks_verdict(pair))
    }

    fn assessments<'a>(&self, turn: &'a TurnRecord) -> impl Iterator<Item = &'a Assessment> {
        let covered = turn.pairs.iter().filter(|pair| self.covers(turn, pair));
        covered.filter_map(|pair| Some(&pair.replay(&self.shadow)?.assessment))
    }

    /// Whether a stored turn had a chance to be in the shadow's sample, and is not.
    pub fn has_passed_over(&self, turn: &TurnRecord) -> bool {
        let is_left_out = |found: &Assessment| {
            found.chance > Some(0.0) && matches!(found.result, Err(Skip::NotSampled | Skip::Budget))
        };
        matches!(self.scope, Scope::Stored(_)) && self.assessments(turn).any(is_left_out)
    }

    /// Whether the turn has a weight that goes once the turns around it are read. Up to `sample_kept`, some turns
    /// without a call can no longer be read, so the sample of those stays.
    pub fn is_weighted(&self, turn: &TurnRecord, sample_kept: Millis) -> bool {
        let is_called = turn.pairs.iter().any(|pair| turn.route(&pair.server) == Route::Called);
        (is_called || turn.at > sample_kept)
            && self.assessments(turn).any(|found| found.chance.is_some_and(|chance| chance != 1.0))
    }
}
