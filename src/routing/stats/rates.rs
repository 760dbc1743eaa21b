//! The rates, each a share of some turns among others.

use std::collections::BTreeMap;

use crate::routing::judge::verdict::Verdict::{
    self, Agree, Bypassed, Deferred, Detour, Disagree, Incomplete, Missed, Unclaimed, Unsure,
};
use crate::routing::model::turn::{Route, Source};
use crate::routing::named;

/// The verdicts on turns in which the host called the server and the shadow was sure.
const SCORED: &[Verdict] = &[Agree, Detour, Disagree, Incomplete, Deferred, Unclaimed];
/// The verdicts on turns that needed the server, by the shadow's answer.
const ROUTED: &[Verdict] = &[Agree, Detour, Disagree, Incomplete, Missed, Bypassed];
/// A server that the host has not been seen to call needs this many turns before it is said to be passed over.
const FEWEST_WITHOUT_A_CALL: u64 = 3;
/// A shadow that is unsure of more than this share of the turns with a call has no rates.
const MOST_UNSURE: f64 = 0.8;
/// A shadow that is unsure of most turns needs this many before it says that none of them went wrong.
const FEWEST_FOR_ZERO: u64 = 10;

named! {
    Rate { Disagreement, Detour, ShadowToNone, HostToNone, Bypass, Correction, Unsure }
}

impl Rate {
    pub const ALL: [Self; 7] = [
        Self::Disagreement,
        Self::Detour,
        Self::ShadowToNone,
        Self::HostToNone,
        Self::Bypass,
        Self::Correction,
        Self::Unsure,
    ];

    /// Whether the rate needs a source that also tells of turns without a call to the server.
    pub fn needs_silent_turns(self) -> bool {
        matches!(self, Self::HostToNone | Self::Bypass)
    }

    /// The route of the turn that must be sampled for one in the rate's part to be seen. For a corrected turn that is
    /// the next one, in which the host calls the right tool.
    pub fn route_of_part(self) -> Route {
        match self {
            Self::HostToNone => Route::None,
            Self::Bypass => Route::Elsewhere,
            _ => Route::Called,
        }
    }

    /// Whether such turns are in the rate's part, or `None` if they are not in its whole.
    pub fn counts(self, class: Class) -> Option<bool> {
        let (part, whole): (&[Verdict], _) = match self {
            Self::Correction => return class.correction,
            Self::Unsure if class.verdict == Some(Unsure) => return class.is_called.then_some(true),
            Self::Unsure => (&[], SCORED),
            Self::Disagreement => (&[Disagree], SCORED),
            Self::Detour => (&[Detour], SCORED),
            Self::ShadowToNone => (&[Unclaimed, Deferred], SCORED),
            Self::HostToNone => (&[Missed], ROUTED),
            Self::Bypass => (&[Bypassed], ROUTED),
        };
        let is_visible = class.is_watched || !self.needs_silent_turns();
        class.verdict.filter(|verdict| is_visible && whole.contains(verdict)).map(|verdict| part.contains(&verdict))
    }
}

/// Whether a shadow's name is that of one which can only rank tools.
pub fn is_local(shadow: &str) -> bool {
    shadow.split(':').next().is_some_and(|name| name.parse::<crate::routing::model::local::Local>().is_ok())
}

/// Rates are never pooled across any of these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub server: String,
    pub shadow: String,
    pub source: Source,
}

/// Turns of one class count alike in every rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub verdict: Option<Verdict>,
    pub is_called: bool,
    /// Whether a turn without a call would have been seen in their place.
    pub is_watched: bool,
    /// Whether the user corrected them, if they count in the correction rate.
    pub correction: Option<bool>,
}

/// Some turns, and how many they stand for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Amount {
    pub turns: u64,
    /// It is 0 for turns that had no chance of being sampled.
    pub weight: f64,
    pub correction_weight: f64,
}

impl Amount {
    pub fn of_one(chance: f64, correction_weight: f64) -> Self {
        Self { turns: 1, weight: if chance > 0.0 { chance.recip() } else { 0.0 }, correction_weight }
    }

    pub fn times(self, count: usize) -> Self {
        let (turns, factor) = (self.turns * count as u64, count as f64);
        Self { turns, weight: self.weight * factor, correction_weight: self.correction_weight * factor }
    }

    pub fn weight_in(self, rate: Rate) -> f64 {
        if rate == Rate::Correction { self.correction_weight } else { self.weight }
    }
}

/// One series' turns, counted plainly and by weight.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    classes: BTreeMap<Class, Amount>,
    has_blind_spot: bool,
    /// Whether the shadow can only rank tools. It can seldom know that none fits, so its zero for that says nothing.
    pub is_local: bool,
}

impl Tally {
    pub fn add(&mut self, class: Class, amount: Amount) {
        self.has_blind_spot |= amount.weight <= 0.0;
        let sum = self.classes.entry(class).or_default();
        sum.turns += amount.turns;
        sum.weight += amount.weight;
        sum.correction_weight += amount.correction_weight;
    }

    pub fn merge(&mut self, other: &Self) {
        self.has_blind_spot |= other.has_blind_spot;
        self.is_local |= other.is_local;
        other.classes.iter().for_each(|(&class, &amount)| self.add(class, amount));
    }

    pub fn counts(&self) -> BTreeMap<Verdict, u64> {
        let mut counts = BTreeMap::new();
        for (verdict, amount) in self.classes.iter().filter_map(|(class, amount)| Some((class.verdict?, amount))) {
            *counts.entry(verdict).or_default() += amount.turns;
        }
        counts
    }

    pub fn scored(&self) -> u64 {
        self.fraction(Rate::Disagreement).1
    }

    fn sum(&self, rate: Rate, is_wanted: impl Fn(Class, bool) -> bool) -> (u64, f64) {
        let rows = self
            .classes
            .iter()
            .filter(|(class, _)| rate.counts(**class).is_some_and(|is_part| is_wanted(**class, is_part)));
        rows.fold((0, 0.0), |sum, (_, amount)| (sum.0 + amount.turns, sum.1 + amount.weight_in(rate)))
    }

    /// The plain counts of a rate's part and whole.
    pub fn fraction(&self, rate: Rate) -> (u64, u64) {
        (self.sum(rate, |_, is_part| is_part).0, self.sum(rate, |_, _| true).0)
    }

    #[cfg(test)]
    pub fn ratio(&self, rate: Rate) -> Option<f64> {
        self.weights(rate).map(|(part, whole)| part / whole)
    }

    /// A rate's part and whole, by weight. They are `None`, never zero, where the turns cannot show the rate.
    pub fn weights(&self, rate: Rate) -> Option<(f64, f64)> {
        let (turns, whole) = self.sum(rate, |_, _| true);
        // These rates set turns with a call against turns without. No weight makes up for a kind that had no chance.
        let is_blind = self.has_blind_spot && (rate.needs_silent_turns() || rate == Rate::Correction);
        let is_too_thin = rate.needs_silent_turns()
            && turns < FEWEST_WITHOUT_A_CALL
            && self.sum(rate, |class, _| class.is_called).0 == 0;
        let (part, unsure) = (self.sum(rate, |_, is_part| is_part).1, 1.0 - self.share_read());
        let is_unread = rate != Rate::Unsure
            && (unsure > MOST_UNSURE + 1e-9 || (unsure > 0.5 && part == 0.0 && turns < FEWEST_FOR_ZERO));
        let is_unknown = self.is_local && rate == Rate::ShadowToNone && part == 0.0;
        (whole > 0.0 && !is_blind && !is_too_thin && !is_unread && !is_unknown).then_some((part, whole))
    }

    /// The share of the turns that called the server of which the shadow was not unsure. It is 1 if there are none.
    pub fn share_read(&self) -> f64 {
        let (mut read, mut all) = (0.0, 0.0);
        for (class, amount) in self.classes.iter().filter(|(class, _)| class.is_called && class.verdict.is_some()) {
            all += amount.weight;
            if class.verdict != Some(Unsure) {
                read += amount.weight;
            }
        }
        if all > 0.0 { read / all } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn class(verdict: Verdict) -> Class {
        let is_called = ![Missed, Bypassed, Verdict::AgreeNone].contains(&verdict);
        Class { verdict: Some(verdict), is_called, is_watched: true, correction: None }
    }

    fn tally(rows: &[(Verdict, f64, u64)]) -> Tally {
        let mut tally = Tally::default();
        for &(verdict, chance, count) in rows {
            (0..count).for_each(|_| tally.add(class(verdict), Amount::of_one(chance, 0.0)));
        }
        tally
    }

    #[test]
    fn each_rate_has_its_own_part_and_whole() {
        let scored = [(Agree, 8), (Incomplete, 2), (Detour, 1), (Disagree, 4), (Deferred, 2), (Unclaimed, 3)];
        let others = [(Missed, 6), (Bypassed, 9), (Unsure, 5), (Verdict::Waited, 50), (Verdict::Supporting, 70)];
        let rows: Vec<_> = scored.iter().chain(&others).map(|&(verdict, count)| (verdict, 1.0, count)).collect();
        let mut tally = tally(&rows);
        tally.add(Class { is_called: false, ..class(Unsure) }, Amount::of_one(1.0, 0.0));
        for (is_corrected, weight) in [(true, 1.0), (false, 3.0)] {
            tally.add(
                Class { verdict: None, correction: Some(is_corrected), ..class(Agree) },
                Amount::of_one(1.0, weight),
            );
        }
        let ratios = Rate::ALL.map(|rate| tally.ratio(rate).unwrap());
        assert_eq!(ratios, [4.0 / 20.0, 1.0 / 20.0, 5.0 / 20.0, 6.0 / 30.0, 9.0 / 30.0, 1.0 / 4.0, 5.0 / 25.0]);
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
        agreed.add(Class { is_watched: false, ..class(Agree) }, Amount::of_one(1.0, 0.0));
        assert_eq!(agreed.ratio(Rate::Bypass), None);
        agreed.add(class(Agree), Amount::of_one(1.0, 0.0));
        assert_eq!(agreed.ratio(Rate::Bypass), Some(0.0));
        agreed.add(Class { verdict: None, ..class(Missed) }, Amount::of_one(0.0, 0.0));
        assert_eq!([Rate::HostToNone, Rate::Bypass].map(|rate| agreed.ratio(rate)), [None; 2]);
    }

    #[test]
    fn a_shadow_that_reads_few_turns_has_no_rate_and_no_quick_zero() {
        let rate = |agree, disagree, unsure| {
            tally(&[(Agree, 1.0, agree), (Disagree, 1.0, disagree), (Unsure, 1.0, unsure)]).ratio(Rate::Disagreement)
        };
        assert_eq!([rate(1, 1, 8), rate(1, 1, 9)], [Some(0.5), None]);
        assert_eq!([rate(3, 0, 3), rate(3, 0, 4), rate(10, 0, 40)], [Some(0.0), None, Some(0.0)]);
    }

    #[test]
    fn one_false_need_does_not_say_that_a_server_is_always_passed_over() {
        assert_eq!(tally(&[(Missed, 1.0, 1), (Verdict::AgreeNone, 1.0, 99)]).ratio(Rate::HostToNone), None);
        assert_eq!(tally(&[(Bypassed, 1.0, 3)]).ratio(Rate::Bypass), Some(1.0));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_shares_of_scored_turns_add_up(rows in prop::collection::vec((0..6usize, 0.01..=1.0, 1..9u64), 1..20)) {
            let rows: Vec<_> = rows.iter().map(|&(at, chance, count)| (SCORED[at], chance, count)).collect();
            let weight = |among: &[Verdict]| rows.iter().filter(|row| among.contains(&row.0)).map(|row| row.2 as f64 / row.1).sum::<f64>();
            let shares = [Rate::Disagreement, Rate::Detour, Rate::ShadowToNone].map(|rate| tally(&rows).ratio(rate).unwrap());
            prop_assert!((shares.iter().sum::<f64>() + weight(&[Agree, Incomplete]) / weight(SCORED) - 1.0).abs() < 1e-9);
        }
    }
}
