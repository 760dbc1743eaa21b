//! The rates, each a share of some verdicts among others.

use std::collections::BTreeMap;

use super::named;
use super::turn::Source;
use super::verdict::Verdict::{self, Agree, Bypassed, Deferred, Detour, Disagree, Missed, Unclaimed, Unsure};

/// The verdicts on turns in which the host called the server and the shadow was sure.
const SCORED: &[Verdict] = &[Agree, Detour, Disagree, Deferred, Unclaimed];

named! {
    Rate { Disagreement, Detour, ShadowToNone, HostToNone, Unsure }
}

impl Rate {
    pub const ALL: [Self; 5] = [Self::Disagreement, Self::Detour, Self::ShadowToNone, Self::HostToNone, Self::Unsure];

    /// The host's side counts a turn with a call only where one without would have been seen too.
    pub fn covers(self, is_watched: bool) -> bool {
        is_watched || self != Self::HostToNone
    }

    pub fn part(self) -> &'static [Verdict] {
        match self {
            Self::Disagreement => &[Disagree],
            Self::Detour => &[Detour],
            Self::ShadowToNone => &[Unclaimed, Deferred],
            Self::HostToNone => &[Missed],
            Self::Unsure => &[Unsure],
        }
    }

    pub fn whole(self) -> &'static [Verdict] {
        match self {
            Self::Disagreement | Self::Detour | Self::ShadowToNone => SCORED,
            Self::HostToNone => &[Agree, Detour, Disagree, Missed, Bypassed],
            Self::Unsure => &[Agree, Detour, Disagree, Deferred, Unclaimed, Unsure],
        }
    }
}

/// Rates are never pooled across any of these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub server: String,
    pub shadow: String,
    pub source: Source,
}

/// One series' verdicts, counted plainly and by weight.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// By verdict, and by whether the pairs were watched.
    verdicts: BTreeMap<(Verdict, bool), (u64, f64)>,
    has_blind_spot: bool,
}

impl Tally {
    /// Adds `count` pairs that each had `chance` of being sampled, and a verdict if they got one.
    pub fn add(&mut self, verdict: Option<Verdict>, chance: f64, is_watched: bool, count: u64) {
        self.add_weighted(verdict, if chance > 0.0 { count as f64 / chance } else { 0.0 }, is_watched, count);
    }

    /// `weight` is how many pairs they stand for, and 0 if they had no chance.
    pub fn add_weighted(&mut self, verdict: Option<Verdict>, weight: f64, is_watched: bool, count: u64) {
        if weight <= 0.0 {
            self.has_blind_spot = true;
        } else if let Some(verdict) = verdict {
            let (plain, weighted) = self.verdicts.entry((verdict, is_watched)).or_default();
            *plain += count;
            *weighted += weight;
        }
    }

    pub fn counts(&self) -> BTreeMap<Verdict, u64> {
        let mut counts = BTreeMap::new();
        self.verdicts.iter().for_each(|(&(verdict, _), &(count, _))| *counts.entry(verdict).or_default() += count);
        counts
    }

    pub fn scored(&self) -> u64 {
        self.fraction(Rate::Disagreement).1
    }

    /// The plain counts of a rate's part and whole.
    pub fn fraction(&self, rate: Rate) -> (u64, u64) {
        (self.sum(rate, rate.part()).0, self.sum(rate, rate.whole()).0)
    }

    fn sum(&self, rate: Rate, among: &[Verdict]) -> (u64, f64) {
        let rows = self
            .verdicts
            .iter()
            .filter(|((verdict, is_watched), _)| among.contains(verdict) && rate.covers(*is_watched));
        rows.fold((0, 0.0), |sum, (_, row)| (sum.0 + row.0, sum.1 + row.1))
    }

    /// Absent, never zero, where the turns cannot show the rate.
    pub fn ratio(&self, rate: Rate) -> Option<f64> {
        self.weights(rate).map(|(part, whole)| part / whole)
    }

    /// The ratio's part and whole.
    pub fn weights(&self, rate: Rate) -> Option<(f64, f64)> {
        // This rate sets turns with a call against turns without. No weight makes up for a kind that had no chance.
        if rate == Rate::HostToNone && self.has_blind_spot {
            return None;
        }
        let whole = self.sum(rate, rate.whole()).1;
        (whole > 0.0).then(|| (self.sum(rate, rate.part()).1, whole))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tally(rows: &[(Verdict, f64, u64)]) -> Tally {
        let mut tally = Tally::default();
        rows.iter().for_each(|&(verdict, chance, count)| tally.add(Some(verdict), chance, true, count));
        tally
    }

    #[test]
    fn each_rate_has_its_own_part_and_whole() {
        let counts = [(Agree, 10), (Detour, 1), (Disagree, 4), (Deferred, 2), (Unclaimed, 3), (Missed, 6), (Unsure, 5)];
        let others = [(Bypassed, 9), (Verdict::FollowUp, 50), (Verdict::AgreeNone, 70)];
        let rows: Vec<_> = counts.iter().chain(&others).map(|&(verdict, count)| (verdict, 1.0, count)).collect();
        let ratios = Rate::ALL.map(|rate| tally(&rows).ratio(rate).unwrap());
        assert_eq!(ratios, [4.0 / 20.0, 1.0 / 20.0, 5.0 / 20.0, 6.0 / 30.0, 5.0 / 25.0]);
    }

    #[test]
    fn a_pair_stands_for_those_not_sampled() {
        let tally = tally(&[(Agree, 1.0, 30), (Missed, 0.1, 1)]);
        assert_eq!(tally.ratio(Rate::HostToNone), Some(0.25));
        assert_eq!(tally.scored(), 30);
    }

    #[test]
    fn a_rate_that_cannot_be_seen_is_absent() {
        assert_eq!(tally(&[(Unsure, 1.0, 3)]).ratio(Rate::Disagreement), None);
        let mut agreed = Tally::default();
        agreed.add(Some(Agree), 1.0, false, 3);
        assert_eq!(agreed.ratio(Rate::HostToNone), None);
        agreed.add(Some(Agree), 1.0, true, 1);
        assert_eq!(agreed.ratio(Rate::HostToNone), Some(0.0));
        agreed.add(None, 0.0, true, 1);
        assert_eq!(agreed.ratio(Rate::HostToNone), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_shares_of_scored_turns_add_up(rows in prop::collection::vec((0..5usize, 0.01..=1.0, 1..99u64), 1..20)) {
            let tally = tally(&rows.iter().map(|&(at, chance, count)| (SCORED[at], chance, count)).collect::<Vec<_>>());
            let shares = [Rate::Disagreement, Rate::Detour, Rate::ShadowToNone];
            let others: f64 = shares.iter().map(|&rate| tally.ratio(rate).unwrap()).sum();
            prop_assert!((others + tally.sum(Rate::Detour, &[Agree]).1 / tally.sum(Rate::Detour, SCORED).1 - 1.0).abs() < 1e-9);
        }
    }
}
