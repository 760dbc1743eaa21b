//! A 95% interval for a weighted share of turns that come in sessions.
//!
//! It is a score interval, as Wilson's is: it holds every share at which the sample would be no surprise. The variance
//! at such a share allows for the weights of the turns in the part and in the rest, which differ where turns without a
//! call are sampled more thinly. It is then widened by as much as the turns of one session resemble each other.

use statrs::distribution::{Beta, ContinuousCDF, StudentsT};

const Z: f64 = 1.959_964;
/// How alike a session's turns are taken to be at least.
const LEAST_CORRELATION: f64 = 0.05;
/// The same while no session has had a turn of the rarer kind. Each session that has brings it nearer to the least.
const UNSEEN_CORRELATION: f64 = 0.6;
/// With no more turns than this in the part, the normal curve puts the lower bound too high.
const FEW: f64 = 3.0;

pub struct Sample {
    /// Each session's sums. A session with no turn in this rate does not count.
    pub sessions: Vec<Cluster>,
    pub squared_weights: Cluster,
}

/// Sums over the turns that are in the rate's part, and over the others.
#[derive(Debug, Default, Clone, Copy)]
pub struct Cluster {
    part: f64,
    rest: f64,
}

impl Cluster {
    pub fn add(&mut self, value: f64, is_part: bool) {
        *(if is_part { &mut self.part } else { &mut self.rest }) += value;
    }

    pub fn merge(&mut self, other: &Self) {
        (self.part, self.rest) = (self.part + other.part, self.rest + other.rest);
    }

    fn whole(&self) -> f64 {
        self.part + self.rest
    }
}

impl Sample {
    fn sum(&self, term: impl Fn(&Cluster) -> f64) -> f64 {
        self.sessions.iter().filter(|cluster| cluster.whole() > 0.0).map(term).sum()
    }

    /// The lower and the upper bound, unless the sample is empty. `part_weight` is what a turn of the part is expected
    /// to weigh, which a sample with few of them cannot show.
    pub fn interval(&self, part_weight: f64) -> Option<(f64, f64)> {
        let (part, rest, squares) =
            (self.sum(|cluster| cluster.part), self.sum(|cluster| cluster.rest), self.squared_weights);
        let whole = Some(part + rest).filter(|whole| *whole > 0.0)?;
        let (share, usual) = (part / whole, squares.whole() / whole);
        let in_part = (squares.part + part_weight * part_weight) / (part + part_weight);
        let in_rest = (squares.rest + usual * usual) / (rest + usual);
        let size = whole / self.design_effect(share);
        let is_plausible = |truth: f64| {
            let variance = truth * (1.0 - truth) * ((1.0 - truth) * in_part + truth * in_rest) / size;
            (share - truth).powi(2) <= Z * Z * variance
        };
        let (low, high) = (edge(share, 0.0, is_plausible), edge(share, 1.0, is_plausible));
        let events = share * size / in_part;
        let exact = Beta::new(events, size / in_part - events + 1.0).ok().filter(|_| events <= FEW && share < 0.5);
        Some((exact.map_or(low, |beta| low.min(beta.inverse_cdf(0.05))), high))
    }

    /// How many times the variance is that of as many independent turns.
    fn design_effect(&self, share: f64) -> f64 {
        let squares = self.squared_weights;
        let (whole, squared_sessions) = (self.sum(Cluster::whole), self.sum(|cluster| cluster.whole().powi(2)));
        // The number of turns and of sessions that the weights are worth, and the effect if a session's turns are all alike.
        let (turns, sessions) = (whole * whole / squares.whole(), whole * whole / squared_sessions);
        let in_part = self.sum(|cluster| cluster.part.powi(2)) / squares.part.max(f64::MIN_POSITIVE);
        let most = (turns / sessions).max(in_part);
        if sessions < 1.5 {
            return most;
        }
        let rarer = self.sum(|cluster| f64::from((if share < 0.5 { cluster.part } else { cluster.rest }) > 0.0));
        let correlation = LEAST_CORRELATION.max(UNSEEN_CORRELATION / (1.0 + rarer / 4.0));
        let assumed = 1.0 + correlation * (turns / sessions - 1.0);
        // A long session pulls the share towards its own, so each is set against the others: the jackknife.
        let residual = |cluster: &Cluster| (cluster.part - share * cluster.whole()) / (1.0 - cluster.whole() / whole);
        let residuals = self.sum(|cluster| residual(cluster).powi(2));
        let independent = (1.0 - share).powi(2) * squares.part + share.powi(2) * squares.rest;
        let measured = if independent > 0.0 { residuals / independent } else { 1.0 };
        // A variance that rests on a few unusual sessions is itself unsure: Satterthwaite's degrees of freedom.
        let unevenness = self.sum(|cluster| residual(cluster).powi(4)) - residuals.powi(2) / self.sum(|_| 1.0);
        let freedom = if unevenness > 0.0 { 2.0 * residuals.powi(2) / unevenness } else { f64::INFINITY };
        let doubt = (t_quantile(freedom.min(sessions - 1.0)) / t_quantile(turns - 1.0)).powi(2);
        (measured.max(assumed) * doubt).min(most).max(1.0)
    }
}

/// The last point on the way from `inside` to `outside` at which something holds.
fn edge(mut inside: f64, mut outside: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..50 {
        let middle = inside.midpoint(outside);
        *(if holds(middle) { &mut inside } else { &mut outside }) = middle;
    }
    inside
}

fn t_quantile(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom.clamp(0.5, 1000.0)).map_or(Z, |t| t.inverse_cdf(0.975))
}

/// Clopper and Pearson's exact one-sided 95% bound: the lowest rate at which `passed` of `total` is no surprise.
pub fn lower_bound(passed: usize, total: usize) -> f64 {
    Beta::new(passed as f64, (total - passed + 1) as f64).map_or(0.0, |beta| beta.inverse_cdf(0.05))
}

pub fn wilson(share: f64, size: f64) -> (f64, f64) {
    let pull = Z * Z / size;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let half = Z * (share * (1.0 - share) / size + pull / (4.0 * size)).sqrt() / (1.0 + pull);
    ((centre - half).clamp(0.0, share), (centre + half).clamp(share, 1.0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn interval(turns: impl Iterator<Item = (Option<usize>, f64, bool)>) -> (f64, f64) {
        let mut sample = Sample { sessions: vec![Cluster::default(); 2000], squared_weights: Cluster::default() };
        let mut heaviest = 1.0;
        for (place, (session, weight, counts)) in turns.enumerate() {
            heaviest = weight.max(heaviest);
            sample.sessions[session.unwrap_or(1000 + place)].add(weight, counts);
            sample.squared_weights.add(weight * weight, counts);
        }
        sample.interval(heaviest).unwrap()
    }

    #[test]
    fn independent_turns_get_wilsons_interval() {
        let (low, high) = interval((0..100).map(|n| (None, 1.0, n < 20)));
        assert!((low - 0.1334).abs() < 1e-4 && (high - 0.2888).abs() < 1e-4, "{low} {high}");
    }

    #[test]
    fn equal_weights_add_no_certainty() {
        let plain = interval((0..40).map(|n| (None, 1.0, n < 8)));
        let weighted = interval((0..40).map(|n| (None, 10.0, n < 8)));
        assert!((plain.0 - weighted.0).abs() < 1e-9 && (plain.1 - weighted.1).abs() < 1e-9);
    }

    #[test]
    fn a_thinly_sampled_part_is_as_unsure_as_its_few_turns() {
        let (low, high) = interval((0..910).map(|n| (Some(n), if n < 10 { 10.0 } else { 1.0 }, n < 10)));
        assert!((0.05..0.06).contains(&low) && (0.16..0.18).contains(&high), "{low} {high}");
        let rest = |rest| Cluster { part: 0.0, rest };
        let none_seen = Sample { sessions: vec![rest(1.0); 900], squared_weights: rest(900.0) };
        assert!(none_seen.interval(10.0).unwrap().1 > 0.035);
    }

    #[test]
    fn sessions_that_repeat_themselves_count_once() {
        let repeated = interval((0..100).map(|n| (Some(n / 10), 1.0, n < 20)));
        let once = interval((0..10).map(|n| (None, 1.0, n < 2)));
        assert!((repeated.0 - once.0).abs() < 1e-9 && (repeated.1 - once.1).abs() < 1e-9);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn at_the_lower_bound_so_many_passes_come_one_time_in_twenty(passed in 1..300u64, failed in 0..300u64) {
            use statrs::distribution::{Binomial, DiscreteCDF};
            let bound = lower_bound(passed as usize, (passed + failed) as usize);
            let chance = Binomial::new(bound, passed + failed).unwrap().sf(passed - 1);
            prop_assert!((chance - 0.05).abs() < 1e-4 && lower_bound(0, failed as usize) == 0.0, "{chance}");
        }

        #[test]
        fn the_interval_holds_the_share(
            turns in prop::collection::vec((prop::option::of(0..6usize), 1.0..50.0, any::<bool>()), 1..60)
        ) {
            let whole: f64 = turns.iter().map(|turn| turn.1).sum();
            let share = turns.iter().filter(|turn| turn.2).map(|turn| turn.1).sum::<f64>() / whole;
            let (low, high) = interval(turns.into_iter());
            prop_assert!(0.0 <= low && low <= share + 1e-9 && share <= high + 1e-9 && high <= 1.0 && low < high);
        }
    }
}
