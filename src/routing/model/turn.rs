//! A user's turn, and that turn as one server saw it.

use serde::{Deserialize, Serialize};

pub use super::source::Source;
use crate::routing::judge::assessment::Detail;
use crate::routing::judge::conversation::{Reply, Step};
use crate::routing::judge::verdict::{Skip, Verdict};
use crate::routing::stats::rates::{Amount, Class};
use crate::routing::stats::trial::Arm;
use crate::routing::{Millis, named};

named! {
    /// What the host did with a turn, from one server's side.
    Route { Called, Elsewhere, None }
}

impl Route {
    pub fn of(calls_here: usize, calls_in_all: usize) -> Self {
        match (calls_here, calls_in_all) {
            (0, 0) => Self::None,
            (0, _) => Self::Elsewhere,
            _ => Self::Called,
        }
    }
}

named! {
    /// How a call ended.
    Outcome { Ok, ToolError, RpcError, Cancelled, Lost }
}

/// What a call on the wire said about its turn. The text is redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Words {
    pub source: Source,
    pub text: Option<String>,
    pub id: Option<String>,
    pub session: Option<String>,
}

/// A finished turn as its host tells it. The text is redacted.
#[derive(Debug, Clone, PartialEq)]
pub struct ApiTurn {
    pub source: Source,
    pub id: String,
    pub at: Millis,
    pub host: Option<String>,
    pub session: Option<String>,
    /// The host's name for the person. Only a hash of it is stored.
    pub user: Option<String>,
    pub text: Option<String>,
    /// The servers that the host had connected.
    pub servers: Vec<String>,
    /// A call's `operation` is as the host gave it, and no catalogue has vouched for it yet.
    pub calls: Vec<Step>,
    pub reply: Option<Reply>,
    /// The names of the host's own tools, if it gave them.
    pub builtin: Option<Vec<String>>,
    /// Whether the turn is not to be recorded. It then only parts the turns before it from those after.
    pub is_withheld: bool,
}

/// A pair, with what tells its turn from the others like it.
#[derive(Debug, Clone, PartialEq)]
pub struct ListedPair {
    /// The turn's key in the store.
    pub key: i64,
    pub id: String,
    pub at: Millis,
    pub session: Option<String>,
    pub text: Option<String>,
    pub pair: Pair,
}

impl std::ops::Deref for ListedPair {
    type Target = Pair;

    fn deref(&self) -> &Pair {
        &self.pair
    }
}

/// The unit of measurement: what the host did with a turn from one server's side, and what one shadow made of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pair {
    pub server: String,
    pub host: Option<String>,
    pub source: Source,
    pub has_text: bool,
    pub is_text_dropped: bool,
    /// Absent while the turn has had neither a call nor a stop.
    pub route: Option<Route>,
    /// Whether a turn without a call would have been seen in this one's place.
    pub is_watched: bool,
    /// This server's tools, in the order in which the host called them. Here and below, a tool is written as a `Choice` is.
    pub calls: Vec<String>,
    /// Those of them that failed.
    pub failed_calls: Vec<String>,
    /// False where the pair comes again, with another shadow.
    pub is_first: bool,
    /// Whether the turn has ended, and some shadow has yet to read it.
    pub is_queued: bool,
    pub shadow: Option<String>,
    pub shadow_pick: Option<String>,
    pub verdict: Option<Verdict>,
    /// Whether an earlier release gave the verdict, on one message and one server. It is in no rate and no finding.
    pub is_legacy: bool,
    pub is_corrected: bool,
    /// How many turns it stands for in the correction rate.
    pub correction_weight: f64,
    pub detail: Detail,
    pub is_flaky: bool,
    pub skipped: Option<Skip>,
    /// The chance that the pair had of being sampled, once that was decided.
    pub chance: Option<f64>,
    /// The hash of the catalogue that the host had.
    pub catalog: Option<String>,
    pub arm: Option<Arm>,
    /// What a person has said was right, a tool or none, and when.
    pub label: Option<Option<String>>,
    pub labelled_at: Millis,
}

impl Pair {
    /// The verdict, unless an earlier release gave it.
    pub fn current_verdict(&self) -> Option<Verdict> {
        self.verdict.filter(|_| !self.is_legacy)
    }

    /// How it counts in the rates, if it does.
    pub fn observation(&self) -> Option<(Class, Amount)> {
        let class = Class {
            verdict: self.verdict,
            is_called: !self.calls.is_empty(),
            is_watched: self.is_watched && !self.detail.lacks_silent_turns,
            correction: (self.correction_weight > 0.0).then_some(self.is_corrected),
        };
        self.chance.filter(|_| !self.is_legacy).map(|chance| (class, Amount::of_one(chance, self.correction_weight)))
    }

    /// Whether a shadow could be given it. One that a sample has left out could.
    pub fn is_judgeable(&self) -> bool {
        self.chance.is_some() || self.skipped.is_none()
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

    pub fn is_waiting(&self) -> bool {
        self.verdict.is_none() && self.skipped.is_none()
    }
}

#[cfg(test)]
impl Pair {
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
}
