//! A rate with its counts and its interval, from a series' turns.

use std::collections::BTreeMap;

use serde::Serialize;

use super::interval::Sample;
use super::rates::{Amount, Class, Rate, Tally};
use super::turn::Route;

/// A weighted share, the plain counts behind it, and its 95% interval. It is part of the report's JSON.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Figure {
    pub ratio: f64,
    pub count: u64,
    pub of: u64,
    pub low: f64,
    pub high: f64,
    /// Whether sampled turns stand for others, so that `ratio` need not be `count` over `of`.
    pub weighted: bool,
}

/// A rate that the turns cannot show is null.
pub type Figures = BTreeMap<Rate, Option<Figure>>;

#[derive(Default)]
pub struct Evidence {
    pub tally: Tally,
    samples: BTreeMap<Rate, Sample>,
    /// For each route, its turns and the sum of the weights that they would have had, sampled or not.
    routes: BTreeMap<Route, (f64, f64)>,
}

impl Evidence {
    pub fn add(&mut self, session: Option<&str>, route: Route, class: Class, amount: Amount) {
        self.tally.add(class, amount);
        let (turns, weight) = self.routes.entry(route).or_default();
        (*turns, *weight) = (*turns + 1.0, *weight + amount.weight);
        for (rate, is_part) in Rate::ALL.into_iter().filter_map(|rate| Some((rate, rate.counts(class)?))) {
            self.samples.entry(rate).or_default().add(session, amount.weight_in(rate), is_part);
        }
    }

    /// The weight that one more turn in the rate's part would be expected to have.
    fn weight_of_part(&self, rate: Rate) -> f64 {
        self.routes.get(&rate.route_of_part()).map_or(1.0, |(turns, weight)| (weight / turns).max(1.0))
    }

    pub fn figure(&self, rate: Rate) -> Option<Figure> {
        let ((part, whole), (count, of)) = (self.tally.weights(rate)?, self.tally.fraction(rate));
        let (low, high) = self.samples.get(&rate)?.interval(self.weight_of_part(rate))?;
        Some(Figure { ratio: part / whole, count, of, low, high, weighted: whole > of as f64 + 1e-6 })
    }

    pub fn figures(&self) -> Figures {
        Rate::ALL.into_iter().map(|rate| (rate, self.figure(rate))).collect()
    }
}
