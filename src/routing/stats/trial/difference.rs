//! The difference between two arms' rates, with an interval that stays valid however often it is looked at.
//!
//! It is a confidence sequence from a normal mixture (Robbins, 1970). What was assigned at random is a connection or a
//! caller, so each of those is one observation, however many turns it has had.

use foldhash::HashMap;
use serde::Serialize;

use crate::routing::stats::rates::Rate;

/// The chance that a trial ever declares a difference where there is none. The rates share it.
const RISK: f64 = 0.05;
/// The interval is narrowest around the time when a difference of this size becomes plain.
const EXPECTED: f64 = 0.15;
/// The normal curve is trusted only once each arm is worth this many units.
const FEWEST_UNITS: f64 = 5.0;
/// A forecast is for the difference that is seen, or for this if that is smaller.
const SMALLEST_SOUGHT: f64 = 0.05;

/// One rate in one arm.
#[derive(Debug, Default)]
pub struct Units {
    /// Each unit's weight in the rate's part, and in its whole.
    weights: HashMap<u16, (f64, f64)>,
    /// The sums of those two over the units, and of their squares and their product.
    part: f64,
    whole: f64,
    part_squares: f64,
    whole_squares: f64,
    products: f64,
}

impl Units {
    pub fn add(&mut self, unit: u16, weight: f64, is_part: bool) {
        let old = self.weights.get(&unit).copied().unwrap_or_default();
        let new = (old.0 + if is_part { weight } else { 0.0 }, old.1 + weight);
        self.weights.insert(unit, new);
        (self.part, self.whole) = (self.part + new.0 - old.0, self.whole + weight);
        self.part_squares += new.0 * new.0 - old.0 * old.0;
        self.whole_squares += new.1 * new.1 - old.1 * old.1;
        self.products += new.0 * new.1 - old.0 * old.1;
    }

    pub fn whole(&self) -> f64 {
        self.whole
    }

    /// What the part would be if this share of the units were all of them, and its standard error.
    pub fn scaled_part(&self, share: f64) -> (f64, f64) {
        (self.part / share, self.part_squares.sqrt() / share)
    }

    pub fn share(&self) -> f64 {
        self.part / self.whole
    }

    /// How many equal units they are worth.
    fn size(&self) -> f64 {
        self.whole * self.whole / self.whole_squares
    }

    /// The variance of one unit's share. A unit at each extreme is added, so that a run of zeros is no certainty.
    fn spread(&self) -> f64 {
        let (share, size) = (self.share(), self.size());
        let seen = (self.part_squares - 2.0 * share * self.products) / self.whole_squares + share * share;
        (seen * size + share.powi(2) + (1.0 - share).powi(2)) / (size + 1.0)
    }
}

/// The overlay's rate less the control's. It is part of the report's JSON.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Difference {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    #[serde(skip)]
    variance: f64,
    /// The size of the smaller arm.
    #[serde(skip)]
    units: f64,
}

fn radius(variance: f64) -> f64 {
    let (risk, prior) = (RISK / Rate::in_trials().count() as f64, EXPECTED * EXPECTED);
    (variance * (1.0 + variance / prior) * ((1.0 + prior / variance) / (risk * risk)).ln()).sqrt()
}

impl Difference {
    /// There is no difference while an arm has no turn in the rate.
    pub fn between(control: &Units, overlay: &Units) -> Option<Self> {
        if control.whole <= 0.0 || overlay.whole <= 0.0 {
            return None;
        }
        let (value, sizes) = (overlay.share() - control.share(), [control.size(), overlay.size()]);
        // A small arm may have met no fault by chance, so no arm is taken to vary less than the two together.
        let common = (control.spread() * sizes[0] + overlay.spread() * sizes[1]) / (sizes[0] + sizes[1]);
        let variance = control.spread().max(common) / sizes[0] + overlay.spread().max(common) / sizes[1];
        let units = sizes[0].min(sizes[1]);
        let half = if units < FEWEST_UNITS { f64::INFINITY } else { radius(variance) };
        Some(Self { value, low: (value - half).max(-1.0), high: (value + half).min(1.0), variance, units })
    }

    /// Widens the interval downwards and upwards by what no amount of traffic could tell.
    pub fn widened(self, (down, up): (f64, f64)) -> Self {
        Self { low: (self.low - down).max(-1.0), high: (self.high + up).min(1.0), ..self }
    }

    /// About how many times as much traffic as there has been would decide it.
    pub fn traffic_needed(&self) -> f64 {
        let mut times = (FEWEST_UNITS / self.units).max(1.0);
        while radius(self.variance / times) >= self.value.abs().max(SMALLEST_SOUGHT) {
            times *= 1.05;
        }
        times
    }

    pub fn is_lower(&self) -> bool {
        self.high < 0.0
    }

    pub fn is_higher(&self) -> bool {
        self.low > 0.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::RngExt;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    const RUNS: usize = 400;

    #[derive(Clone, Copy)]
    struct Traffic {
        /// The control's rate and the overlay's.
        rates: [f64; 2],
        overlay_share: f64,
        most_turns: usize,
        /// The chance that all of a conversation's turns go the same way.
        likeness: f64,
        conversations: u16,
        rates_watched: usize,
    }

    const PLAIN: Traffic = Traffic {
        rates: [0.3, 0.3],
        overlay_share: 0.5,
        most_turns: 1,
        likeness: 0.0,
        conversations: 400,
        rates_watched: 1,
    };

    /// The share of runs in which some look, of those after every conversation, finds what is sought.
    fn share_that_finds(traffic: Traffic, is_sought: fn(&Difference) -> bool) -> f64 {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
        let run = |_: &usize| {
            let mut arms: Vec<[Units; 2]> = (0..traffic.rates_watched).map(|_| Default::default()).collect();
            (0..traffic.conversations).any(|unit| {
                let arm = usize::from(random.random_bool(traffic.overlay_share));
                let turns = random.random_range(1..=traffic.most_turns);
                arms.iter_mut().any(|units| {
                    let all = random.random_bool(traffic.likeness).then(|| random.random_bool(traffic.rates[arm]));
                    for _ in 0..turns {
                        units[arm].add(unit, 1.0, all.unwrap_or_else(|| random.random_bool(traffic.rates[arm])));
                    }
                    Difference::between(&units[0], &units[1]).as_ref().is_some_and(is_sought)
                })
            })
        };
        (0..RUNS).filter(run).count() as f64 / RUNS as f64
    }

    #[test]
    fn where_there_is_no_difference_at_most_one_run_in_twenty_ever_declares_one() {
        for traffic in [
            PLAIN,
            Traffic { rates: [0.05, 0.05], overlay_share: 0.1, ..PLAIN },
            Traffic { most_turns: 12, likeness: 0.5, ..PLAIN },
        ] {
            let traffic = Traffic { rates_watched: Rate::in_trials().count(), ..traffic };
            let share = share_that_finds(traffic, |found| found.is_lower() || found.is_higher());
            println!("a false difference in {share} of the runs");
            assert!(share <= 0.05, "{share}");
        }
    }

    #[test]
    fn a_fall_from_thirty_to_ten_percent_is_found_within_400_conversations() {
        let fall = Traffic { rates: [0.3, 0.1], ..PLAIN };
        for traffic in [fall, Traffic { most_turns: 12, likeness: 0.5, ..fall }] {
            let share = share_that_finds(traffic, Difference::is_lower);
            println!("the fall in {share} of the runs");
            assert!(share >= 0.8, "{share}");
        }
    }

    #[test]
    fn one_busy_connection_in_each_arm_decides_nothing() {
        let (mut control, mut overlay) = (Units::default(), Units::default());
        control.add(1, 1000.0, true);
        overlay.add(2, 1000.0, false);
        let found = Difference::between(&control, &overlay).unwrap();
        assert!((found.value, found.low, found.high) == (-1.0, -1.0, 1.0) && found.traffic_needed() >= FEWEST_UNITS);
    }
}
