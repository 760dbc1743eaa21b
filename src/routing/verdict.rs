//! The host's choice beside the shadow's.

use super::named;
use super::turn::Route;

/// A shadow's answer. Its failure is an error, never a pick, and so cannot be scored.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pick {
    Tool(String),
    None,
    Unsure,
}

impl Pick {
    pub fn tool(&self) -> Option<&str> {
        match self {
            Self::Tool(name) => Some(name),
            Self::None | Self::Unsure => None,
        }
    }

    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Tool(_) => "tool",
            Self::None => "none",
            Self::Unsure => "unsure",
        }
    }
}

named! {
    Verdict { Agree, Detour, Disagree, Deferred, Unclaimed, FollowUp, Missed, Bypassed, AgreeNone, Unsure }
}

named! {
    /// Why a pair has no verdict.
    Skip { NoText, NoCatalog, NotSampled, Budget, Interrupted, Error }
}

/// The verdict after the first asking. `Unclaimed` may still become `FollowUp` or `Deferred`.
pub fn verdict(route: Route, calls: &[String], pick: &Pick) -> Verdict {
    match (route, pick) {
        (_, Pick::Unsure) => Verdict::Unsure,
        (Route::Called, Pick::Tool(tool)) => match calls.iter().position(|called| called == tool) {
            Some(0) => Verdict::Agree,
            Some(_) => Verdict::Detour,
            None => Verdict::Disagree,
        },
        (Route::Called, Pick::None) => Verdict::Unclaimed,
        (Route::None, Pick::Tool(_)) => Verdict::Missed,
        (Route::Elsewhere, Pick::Tool(_)) => Verdict::Bypassed,
        (Route::None | Route::Elsewhere, Pick::None) => Verdict::AgreeNone,
    }
}
