//! Rates in words.

use crate::routing::model::turn::Route;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::estimate::{Evidence, Figure};
use crate::routing::stats::rates::{Rate, is_local};

/// Never rounds to a clean 0% or 100% what is not.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        small if small > 1e-9 && small < 0.5 => "<1%".into(),
        large if (99.5..100.0 - 1e-9).contains(&large) => ">99%".into(),
        plain => format!("{plain:.0}%"),
    }
}

pub fn title(rate: Rate) -> &'static str {
    match rate {
        Rate::Disagreement => "disagreement",
        Rate::Detour => "detour",
        Rate::ShadowToNone => "route to none (shadow)",
        Rate::HostToNone => "route to none (host)",
        Rate::Bypass => "bypass",
        Rate::Correction => "correction",
        Rate::Unsure => "unsure",
    }
}

impl Figure {
    /// A weighted rate is not its counts' quotient, so they are marked.
    pub fn counts(&self) -> String {
        format!("{} of {}{}", self.count, self.of, if self.weighted { " sampled" } else { "" })
    }

    /// The rate, its counts and its interval.
    pub fn cells(&self) -> [String; 3] {
        [percent(self.ratio), self.counts(), format!("{} to {}", percent(self.low), percent(self.high))]
    }
}

impl Evidence {
    pub(super) fn add_group(&mut self, pair: &CountedPair, turns: &[Member]) {
        self.tally.is_local |= pair.shadow.as_deref().is_some_and(is_local);
        if let Some((class, amount)) = pair.observation() {
            self.add(turns, pair.route.unwrap_or(Route::None), class, amount);
        }
    }
}
