//! Rates with their counts and intervals.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::routing::interval::Sample;
use crate::routing::rates::{Rate, Tally};
use crate::routing::turn::Pair;

/// A weighted share, the plain counts behind it, and its 95% interval.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Figure {
    pub ratio: f64,
    pub count: u64,
    pub of: u64,
    pub low: f64,
    pub high: f64,
}

/// Null for a rate that the turns cannot show.
pub type Figures = BTreeMap<Rate, Option<Figure>>;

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
        Rate::Unsure => "unsure",
    }
}

impl Figure {
    /// The rate, its counts and its interval.
    pub fn cells(&self) -> [String; 3] {
        [
            percent(self.ratio),
            format!("{} of {}", self.count, self.of),
            format!("{} to {}", percent(self.low), percent(self.high)),
        ]
    }
}

#[derive(Default)]
pub struct Evidence {
    pub tally: Tally,
    samples: BTreeMap<Rate, Sample>,
}

impl Evidence {
    pub fn add(&mut self, pair: &Pair) {
        let Some(chance) = pair.chance else { return };
        self.tally.add(pair.verdict, chance, pair.is_watched, 1);
        let Some(verdict) = pair.verdict else { return };
        for rate in Rate::ALL.into_iter().filter(|rate| rate.whole().contains(&verdict) && rate.covers(pair.is_watched))
        {
            self.samples.entry(rate).or_default().add(
                pair.session.as_deref(),
                1.0 / chance,
                rate.part().contains(&verdict),
            );
        }
    }

    pub fn figures(&self) -> Figures {
        let figure = |rate: Rate| {
            let (ratio, (low, high)) = (self.tally.ratio(rate)?, self.samples.get(&rate)?.interval()?);
            let (count, of) = self.tally.fraction(rate);
            Some(Figure { ratio, count, of, low, high })
        };
        Rate::ALL.into_iter().map(|rate| (rate, figure(rate))).collect()
    }
}
