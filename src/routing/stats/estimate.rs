//! A rate with its counts and its interval, from a series' turns.

use std::collections::BTreeMap;

use serde::Serialize;

use super::counted::{CountedPair, Member};
use super::interval::{Cluster, Sample};
use super::rates::{Class, Rate};
use super::tally::{Amount, Tally, is_local};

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

/// There is one for each rate, in the order of [`Rate::ALL`].
type Clusters = [Cluster; Rate::ALL.len()];

#[derive(Default)]
pub struct Evidence {
    pub tally: Tally,
    /// Each conversation with its sums, and its place among them. A fixed order makes every run round alike.
    sessions: Vec<(i64, Clusters)>,
    places: foldhash::HashMap<i64, usize>,
    squared_weights: Clusters,
}

impl Evidence {
    pub fn add_group(&mut self, pair: &CountedPair, turns: &[Member]) {
        self.tally.is_local |= pair.shadow.as_deref().is_some_and(is_local);
        if let Some((class, amount)) = pair.observation() {
            self.add(turns, class, amount);
        }
    }

    /// Adds turns that are alike in all but their conversations. `amount` is that of one.
    pub(super) fn add(&mut self, turns: &[Member], class: Class, amount: Amount) {
        self.tally.add(class, amount.times(turns.len()));
        let shares = Rate::ALL.map(|rate| Some((amount.weight_in(rate), rate.counts(class)?)));
        if shares.iter().all(Option::is_none) {
            return;
        }
        for run in turns.chunk_by(|one, other| one.conversation == other.conversation) {
            let place = self.place(run[0].conversation);
            for (rate, share) in shares.into_iter().enumerate() {
                if let Some((weight, is_part)) = share {
                    self.sessions[place].1[rate].add(run.len() as f64 * weight, is_part);
                    self.squared_weights[rate].add(run.len() as f64 * weight * weight, is_part);
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let merge =
            |own: &mut Clusters, more: &Clusters| own.iter_mut().zip(more).for_each(|(own, more)| own.merge(more));
        self.tally.merge(&other.tally);
        merge(&mut self.squared_weights, &other.squared_weights);
        for (conversation, clusters) in &other.sessions {
            let place = self.place(*conversation);
            merge(&mut self.sessions[place].1, clusters);
        }
    }

    fn place(&mut self, conversation: i64) -> usize {
        *self.places.entry(conversation).or_insert_with(|| {
            self.sessions.push((conversation, Clusters::default()));
            self.sessions.len() - 1
        })
    }

    pub fn figure(&self, rate: Rate) -> Option<Figure> {
        let ((part, whole), (count, of)) = (self.tally.weights(rate)?, self.tally.fraction(rate));
        let sessions = self.sessions.iter().map(|(_, clusters)| clusters[rate as usize]).collect();
        let sample = Sample { sessions, squared_weights: self.squared_weights[rate as usize] };
        let (low, high) = sample.interval(self.tally.weight_of_part(rate))?;
        Some(Figure { ratio: part / whole, count, of, low, high, weighted: whole > of as f64 + 1e-6 })
    }

    pub fn figures(&self) -> Figures {
        Rate::ALL.into_iter().map(|rate| (rate, self.figure(rate))).collect()
    }
}
