//! A rate with its counts and its interval, from a series' turns.

use std::collections::BTreeMap;

use serde::Serialize;

use super::counted::{CountedPair, Member};
use super::interval::Sample;
use super::rates::{Class, Rate};
use super::tally::{Amount, Tally, is_local};
use crate::routing::model::turn::Route;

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
    /// There is one for each rate, in the order of [`Rate::ALL`].
    samples: [Sample; Rate::ALL.len()],
    /// The number that each conversation has in the samples.
    sessions: foldhash::HashMap<i64, usize>,
    /// For each route, its turns and the sum of the weights that they would have had, sampled or not.
    routes: BTreeMap<Route, (f64, f64)>,
}

impl Evidence {
    pub fn add_group(&mut self, pair: &CountedPair, turns: &[Member]) {
        self.tally.is_local |= pair.shadow.as_deref().is_some_and(is_local);
        if let Some((class, amount)) = pair.observation() {
            self.add(turns, pair.route.unwrap_or(Route::None), class, amount);
        }
    }

    /// Adds turns that are alike in all but their conversations. `amount` is that of one.
    pub(super) fn add(&mut self, turns: &[Member], route: Route, class: Class, amount: Amount) {
        self.tally.add(class, amount.times(turns.len()));
        self.add_route(route, (turns.len() as f64, amount.times(turns.len()).weight));
        let shares = Rate::ALL.map(|rate| Some((amount.weight_in(rate), rate.counts(class)?)));
        if shares.iter().all(Option::is_none) {
            return;
        }
        for run in turns.chunk_by(|one, other| one.conversation == other.conversation) {
            let session = self.session(run[0].conversation);
            for (sample, share) in self.samples.iter_mut().zip(shares) {
                if let Some((weight, is_part)) = share {
                    sample.add(session, run.len(), weight, is_part);
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.tally.merge(&other.tally);
        other.routes.iter().for_each(|(&route, &sums)| self.add_route(route, sums));
        let mut conversations: Vec<(usize, i64)> =
            other.sessions.iter().map(|(&name, &number)| (number, name)).collect();
        conversations.sort_unstable();
        let sessions: Vec<usize> = conversations.into_iter().map(|(_, name)| self.session(name)).collect();
        self.samples.iter_mut().zip(&other.samples).for_each(|(own, other)| own.merge(other, &sessions));
    }

    fn session(&mut self, conversation: i64) -> usize {
        let next = self.sessions.len();
        *self.sessions.entry(conversation).or_insert(next)
    }

    fn add_route(&mut self, route: Route, (turns, weight): (f64, f64)) {
        let sums = self.routes.entry(route).or_default();
        *sums = (sums.0 + turns, sums.1 + weight);
    }

    /// The weight that one more turn in the rate's part would be expected to have.
    fn weight_of_part(&self, rate: Rate) -> f64 {
        self.routes.get(&rate.definition().route_of_part).map_or(1.0, |(turns, weight)| (weight / turns).max(1.0))
    }

    pub fn figure(&self, rate: Rate) -> Option<Figure> {
        let ((part, whole), (count, of)) = (self.tally.weights(rate)?, self.tally.fraction(rate));
        let (low, high) = self.samples[rate as usize].interval(self.weight_of_part(rate))?;
        Some(Figure { ratio: part / whole, count, of, low, high, weighted: whole > of as f64 + 1e-6 })
    }

    pub fn figures(&self) -> Figures {
        Rate::ALL.into_iter().map(|rate| (rate, self.figure(rate))).collect()
    }
}
