//! Rates in words.

use crate::routing::stats::estimate::Figure;

/// Never rounds to a clean 0% or 100% what is not.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        small if small > 1e-9 && small < 0.5 => "<1%".into(),
        large if (99.5..100.0 - 1e-9).contains(&large) => ">99%".into(),
        plain => format!("{plain:.0}%"),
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
