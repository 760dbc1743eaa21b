//! A 95% interval for a weighted share of turns that come in sessions.
//!
//! Turns of one session resemble each other, and weighted turns carry less information than their weight. So the
//! sample is shrunk to the number of independent turns that would give the same variance, as Korn and Graubard do for
//! surveys, and Wilson's interval is taken at that size.

use std::collections::HashMap;

use statrs::distribution::{Beta, ContinuousCDF, StudentsT};

const Z: f64 = 1.959_964;
/// How alike a session's turns are taken to be at least. A few sessions cannot show it themselves.
const LEAST_CORRELATION: f64 = 0.05;

#[derive(Debug, Default)]
pub struct Sample {
    sessions: HashMap<String, Cluster>,
    loners: Vec<Cluster>,
    squared_weights: f64,
}

#[derive(Debug, Default, Clone, Copy)]
struct Cluster {
    part: f64,
    whole: f64,
}

impl Sample {
    pub fn add(&mut self, session: Option<&str>, weight: f64, counts: bool) {
        let cluster = match session {
            Some(session) => self.sessions.entry(session.to_owned()).or_default(),
            None => self.loners.push_mut(Cluster::default()),
        };
        cluster.whole += weight;
        cluster.part += if counts { weight } else { 0.0 };
        self.squared_weights += weight * weight;
    }

    fn sum(&self, term: impl Fn(&Cluster) -> f64) -> f64 {
        self.sessions.values().chain(&self.loners).map(term).sum()
    }

    /// The lower and upper bound; absent for an empty sample.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let whole = self.sum(|cluster| cluster.whole);
        if whole <= 0.0 {
            return None;
        }
        let share = self.sum(|cluster| cluster.part) / whole;
        Some(wilson(share, self.effective_size(share, whole)))
    }

    fn effective_size(&self, share: f64, whole: f64) -> f64 {
        // The size if turns are independent, and the size if a session's turns are all alike.
        let turns = whole * whole / self.squared_weights;
        let sessions = whole * whole / self.sum(|cluster| cluster.whole.powi(2));
        let assumed = turns / (1.0 + LEAST_CORRELATION * (turns / sessions - 1.0));
        if sessions < 1.5 {
            return sessions;
        }
        let residuals = self.sum(|cluster| (cluster.part - share * cluster.whole).powi(2));
        let variance = residuals / (whole * whole) * sessions / (sessions - 1.0);
        let measured = if variance > 0.0 { share * (1.0 - share) / variance } else { f64::INFINITY };
        // A variance that rests on a few unusual sessions is itself unsure: Satterthwaite's degrees of freedom.
        let unevenness = self.sum(|cluster| (cluster.part - share * cluster.whole).powi(4))
            - residuals.powi(2) / (self.sessions.len() + self.loners.len()) as f64;
        let freedom = if unevenness > 0.0 { 2.0 * residuals.powi(2) / unevenness } else { f64::INFINITY };
        let doubt = (t_quantile(turns - 1.0) / t_quantile(freedom.min(sessions - 1.0))).powi(2);
        (measured.min(assumed) * doubt).max(sessions)
    }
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
        let mut sample = Sample::default();
        turns.for_each(|(session, weight, counts)| {
            sample.add(session.map(|n| n.to_string()).as_deref(), weight, counts)
        });
        sample.interval().unwrap()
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
