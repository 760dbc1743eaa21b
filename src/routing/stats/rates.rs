//! The rates, each a share of some turns among others. A new rate is a name in [`Rate`] and its [`Definition`], and
//! the reports, the page and the metrics then show it.

use strum::VariantArray;

use crate::routing::judge::verdict::Verdict::{
    self, Agree, Bypassed, Deferred, Detour, Disagree, Incomplete, Missed, Unclaimed, Unsure,
};
use crate::routing::model::turn::Route;
use crate::routing::named;

named! {
    #[derive(VariantArray)]
    Rate { Disagreement, Detour, ShadowToNone, HostToNone, Bypass, Correction, Unsure }
}

pub struct Definition {
    /// What reports call the rate, and what the page says under its chart.
    pub title: &'static str,
    pub meaning: &'static str,
    /// The rate's metric with its help text, and its `side` label if two rates share that metric.
    pub metric: &'static str,
    pub help: &'static str,
    pub side: Option<&'static str>,
    /// The rate is the share of the turns in its whole that are in its part.
    part: fn(Class) -> bool,
    whole: fn(Class) -> bool,
    /// The route of the turn that must be sampled for one in the part to be seen.
    pub route_of_part: Route,
    /// Whether a turn counts only once the next has been read, and so weighs by that one's chance too.
    pub needs_next_turn: bool,
    /// Whether a local shadow can seldom see the part, so that its zero says nothing.
    pub needs_language_model: bool,
    /// Whether a trial compares the rate, taking lower for better.
    pub is_in_trials: bool,
}

/// What holds for most rates.
const USUAL: Definition = Definition {
    title: "",
    meaning: "",
    metric: "",
    help: "",
    side: None,
    part: |_| false,
    whole: Class::is_scored,
    route_of_part: Route::Called,
    needs_next_turn: false,
    needs_language_model: false,
    is_in_trials: true,
};

const TO_NONE_HELP: &str = "Shadow side: share of scored turns for which the shadow picked no tool. Host side: of the turns that the shadow routes to the server, the share in which the host called nothing.";

impl Rate {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().expect("it has its own length");

    pub fn definition(self) -> Definition {
        match self {
            Self::Disagreement => Definition {
                title: "disagreement",
                meaning: "The host called another of this server's tools in place of a needed one.",
                metric: "disagreement_ratio",
                help: "Share of scored turns in which the host called another tool in place of one that the shadow says was needed. It shows ambiguous descriptions, not a wrong host.",
                part: |turn| turn.is(&[Disagree]),
                ..USUAL
            },
            Self::Detour => Definition {
                title: "detour",
                meaning: "The host came to the needed tool after another. That is often a look-up.",
                metric: "detour_ratio",
                help: "Share of scored turns in which the host came to a needed tool only after a call that no need explains.",
                part: |turn| turn.is(&[Detour]),
                is_in_trials: false,
                ..USUAL
            },
            Self::ShadowToNone => Definition {
                title: "route to none (shadow)",
                meaning: "The host called a tool, and the shadow saw no need for any.",
                metric: "route_to_none_ratio",
                help: TO_NONE_HELP,
                side: Some("shadow"),
                part: |turn| turn.is(&[Unclaimed, Deferred]),
                needs_language_model: true,
                ..USUAL
            },
            Self::HostToNone => Definition {
                title: "route to none (host)",
                meaning: "The request needed a tool, and the host neither called one nor asked.",
                metric: "route_to_none_ratio",
                help: TO_NONE_HELP,
                side: Some("host"),
                part: |turn| turn.is(&[Missed]),
                whole: Class::is_routed,
                route_of_part: Route::None,
                ..USUAL
            },
            Self::Bypass => Definition {
                title: "bypass",
                meaning: "The request needed a tool, and the host used a built-in one or another server.",
                metric: "bypass_ratio",
                help: "Of the turns that the shadow routes to the server, the share in which the host used only built-in tools or other servers.",
                part: |turn| turn.is(&[Bypassed]),
                whole: Class::is_routed,
                route_of_part: Route::Elsewhere,
                ..USUAL
            },
            Self::Correction => Definition {
                title: "correction",
                meaning: "The user corrected the host's choice.",
                metric: "correction_ratio",
                help: "Of the turns that concern the server and have a next turn that was read, the share that the user corrected.",
                part: |turn| turn.correction == Some(true),
                whole: |turn| turn.correction.is_some(),
                needs_next_turn: true,
                ..USUAL
            },
            Self::Unsure => Definition {
                title: "unsure",
                meaning: "The shadow could not tell. These turns are not scored.",
                metric: "unsure_ratio",
                help: "Of the scored and unsure turns that called the server, the share that is unsure.",
                part: |turn| turn.is(&[Unsure]),
                whole: |turn| {
                    turn.is_scored() || (turn.route == Route::Called && turn.is(&[Unsure]) && !turn.is_by_names)
                },
                is_in_trials: false,
                ..USUAL
            },
        }
    }

    pub fn in_trials() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|rate| rate.definition().is_in_trials)
    }

    /// Whether the rate needs a source that also tells of turns without a call to the server.
    pub fn needs_silent_turns(self) -> bool {
        self.definition().route_of_part != Route::Called
    }

    /// Whether such turns are in the rate's part, or `None` if they are not in its whole.
    pub fn counts(self, class: Class) -> Option<bool> {
        let Definition { part, whole, .. } = self.definition();
        whole(class).then(|| part(class))
    }
}

/// Turns of one class count alike in every rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Class {
    pub verdict: Option<Verdict>,
    pub route: Route,
    /// Whether they had no chance of being sampled.
    pub is_blind_spot: bool,
    /// Whether a turn without a call would have been seen in their place.
    pub is_watched: bool,
    /// Whether the shadow knew only the tools' names, so that it says nothing of the choice among them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_names: bool,
    /// Whether the user corrected them, if they count in the correction rate.
    pub correction: Option<bool>,
}

impl Class {
    fn is(self, verdicts: &[Verdict]) -> bool {
        self.verdict.is_some_and(|verdict| verdicts.contains(&verdict))
    }

    /// Whether the host called the server and the shadow was sure of the tool.
    fn is_scored(self) -> bool {
        !self.is_by_names && self.is(&[Agree, Detour, Disagree, Incomplete, Deferred, Unclaimed])
    }

    /// Whether the turns needed the server by the shadow's answer, and would have been seen without a call.
    fn is_routed(self) -> bool {
        self.is_watched && self.is(&[Agree, Detour, Disagree, Incomplete, Missed, Bypassed])
    }
}
