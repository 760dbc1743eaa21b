//! Traffic with known true rates, unequal sampling and sessions that repeat themselves.

use super::interval::Sample;
use super::rates::{Rate, Tally};
use super::sampling::is_sampled;
use super::verdict::Verdict::{
    self, Agree, AgreeNone, Bypassed, Deferred, Detour, Disagree, Missed, Unclaimed, Unsure,
};

const RUNS: usize = 300;
/// Each verdict's weight in the traffic, and its chance of being sampled.
const TRAFFIC: [(Verdict, f64, f64); 9] = [
    (Agree, 30.0, 0.8),
    (Detour, 5.0, 0.8),
    (Disagree, 8.0, 0.8),
    (Deferred, 2.0, 0.8),
    (Unclaimed, 5.0, 0.8),
    (Unsure, 10.0, 0.8),
    (Missed, 10.0, 0.25),
    (Bypassed, 5.0, 0.25),
    (AgreeNone, 25.0, 0.25),
];

/// Seeded draws from 0 to 1.
struct Dice(u64);

impl Dice {
    fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    fn turn(&mut self) -> (Verdict, f64) {
        let mut left = self.roll() * 100.0;
        let drawn = TRAFFIC.iter().find(|(_, weight, _)| {
            left -= weight;
            left < 0.0
        });
        drawn.map(|&(verdict, _, chance)| (verdict, chance)).unwrap()
    }
}

#[test]
fn every_rate_is_unbiased_and_its_interval_covers_the_truth() {
    let weight = |among: &[Verdict]| TRAFFIC.iter().filter(|row| among.contains(&row.0)).map(|row| row.1).sum::<f64>();
    let truths = Rate::ALL.map(|rate| weight(rate.part()) / weight(rate.whole()));
    let (mut dice, mut means, mut covered) = (Dice(1), [0.0; 5], [0; 5]);
    for run in 0..RUNS {
        let (mut tally, mut samples) = (Tally::default(), Rate::ALL.map(|_| Sample::default()));
        for session in 0..60 {
            let (habit, turns, name) = (dice.turn(), 1 + (dice.roll().powi(2) * 24.0) as usize, session.to_string());
            // A budget halves the chance for some sessions.
            let thrift = if session % 3 == 0 { 0.5 } else { 1.0 };
            for turn in 0..turns {
                let (verdict, chance) = if dice.roll() < 0.5 { habit } else { dice.turn() };
                if is_sampled(&format!("{run} {session} {turn}"), chance * thrift) {
                    tally.add(Some(verdict), chance * thrift, true, 1);
                    for (rate, sample) in
                        Rate::ALL.iter().zip(&mut samples).filter(|(rate, _)| rate.whole().contains(&verdict))
                    {
                        sample.add(Some(&name), 1.0 / (chance * thrift), rate.part().contains(&verdict));
                    }
                }
            }
        }
        for (at, rate) in Rate::ALL.into_iter().enumerate() {
            let (low, high) = samples[at].interval().unwrap();
            means[at] += tally.ratio(rate).unwrap() / RUNS as f64;
            covered[at] += usize::from((low..=high).contains(&truths[at]));
        }
    }
    for (at, rate) in Rate::ALL.into_iter().enumerate() {
        let coverage = covered[at] as f64 / RUNS as f64;
        println!("{rate}: {:.3} for {:.3}, covered in {coverage:.3}", means[at], truths[at]);
        assert!((means[at] - truths[at]).abs() < 0.01, "{rate}: {} for {}", means[at], truths[at]);
        assert!((0.92..=0.99).contains(&coverage), "{rate}: {coverage}");
    }
}
