//! Turns counted by their class, and whether they can show a rate.

use std::collections::BTreeMap;

use super::rates::{Class, Rate};
use crate::routing::judge::verdict::Verdict::{self, Unsure};
use crate::routing::model::local::Local;
use crate::routing::model::source::Source;
use crate::routing::model::turn::Route;

/// A server that the host has not been seen to call needs this many turns before it is said to be passed over.
const FEWEST_WITHOUT_A_CALL: u64 = 3;
/// A shadow that is unsure of more than this share of the turns with a call has no rates.
const MOST_UNSURE: f64 = 0.8;
/// A shadow that is unsure of most turns needs this many before it says that none of them went wrong.
const FEWEST_FOR_ZERO: u64 = 10;

/// Whether a shadow's name is that of one which can only rank tools.
pub fn is_local(shadow: &str) -> bool {
    shadow.split(':').next().is_some_and(|name| name.parse::<Local>().is_ok())
}

/// Rates are never pooled across any of these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub server: String,
    pub shadow: String,
    pub source: Source,
}

/// Some turns, and how many they stand for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Amount {
    pub turns: u64,
    /// Turns that had no chance of being sampled weigh 0.
    pub weight: f64,
    pub correction_weight: f64,
}

impl Amount {
    pub fn of_one(chance: f64, correction_weight: f64) -> Self {
        Self { turns: 1, weight: if chance > 0.0 { chance.recip() } else { 0.0 }, correction_weight }
    }

    fn add(&mut self, other: Self) {
        self.turns += other.turns;
        self.weight += other.weight;
        self.correction_weight += other.correction_weight;
    }

    pub fn times(self, count: usize) -> Self {
        let (turns, factor) = (self.turns * count as u64, count as f64);
        Self { turns, weight: self.weight * factor, correction_weight: self.correction_weight * factor }
    }

    pub fn weight_in(self, rate: Rate) -> f64 {
        if rate.definition().needs_next_turn { self.correction_weight } else { self.weight }
    }
}

/// One series' turns, counted plainly and by weight.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    classes: BTreeMap<Class, Amount>,
    /// Whether the shadow can only rank tools.
    pub is_local: bool,
}

impl Tally {
    pub fn add(&mut self, class: Class, amount: Amount) {
        self.classes.entry(class).or_default().add(amount);
    }

    pub fn merge(&mut self, other: &Self) {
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

    fn sum(&self, is_wanted: impl Fn(Class) -> bool) -> Amount {
        let mut sum = Amount::default();
        self.classes.iter().filter(|(class, _)| is_wanted(**class)).for_each(|(_, &amount)| sum.add(amount));
        sum
    }

    /// The amounts in a rate's part and in its whole.
    fn terms(&self, rate: Rate) -> [Amount; 2] {
        [self.sum(|class| rate.counts(class) == Some(true)), self.sum(|class| rate.counts(class).is_some())]
    }

    /// The weight that one more turn in the rate's part would be expected to have, sampled or not.
    pub fn weight_of_part(&self, rate: Rate) -> f64 {
        let Amount { turns, weight, .. } = self.sum(|class| class.route == rate.definition().route_of_part);
        (weight / turns.max(1) as f64).max(1.0)
    }

    /// The plain counts of a rate's part and whole.
    pub fn fraction(&self, rate: Rate) -> (u64, u64) {
        self.terms(rate).map(|amount| amount.turns).into()
    }

    #[cfg(test)]
    pub fn ratio(&self, rate: Rate) -> Option<f64> {
        self.weights(rate).map(|(part, whole)| part / whole)
    }

    /// A rate's part and whole, by weight. They are `None`, never zero, where the turns cannot show the rate.
    pub fn weights(&self, rate: Rate) -> Option<(f64, f64)> {
        let terms = self.terms(rate);
        let ([part, whole], turns) = (terms.map(|amount| amount.weight_in(rate)), terms[1].turns);
        // These rates set turns with a call against turns without. No weight makes up for a kind that had no chance.
        let is_blind = self.classes.keys().any(|class| class.is_blind_spot)
            && (rate.needs_silent_turns() || rate.definition().needs_next_turn);
        let is_too_thin = rate.needs_silent_turns()
            && turns < FEWEST_WITHOUT_A_CALL
            && !self.classes.keys().any(|&class| class.route == Route::Called && rate.counts(class).is_some());
        let unsure = 1.0 - self.share_read();
        let is_unread = rate != Rate::Unsure
            && (unsure > MOST_UNSURE + 1e-9 || (unsure > 0.5 && part == 0.0 && turns < FEWEST_FOR_ZERO));
        let is_unknown = self.is_local && rate.definition().needs_language_model && part == 0.0;
        (whole > 0.0 && !is_blind && !is_too_thin && !is_unread && !is_unknown).then_some((part, whole))
    }

    /// The share of the turns that called the server of which the shadow was not unsure. It is 1 if there are none.
    pub fn share_read(&self) -> f64 {
        let is_judged = |class: Class| class.route == Route::Called && class.verdict.is_some();
        let all = self.sum(is_judged).weight;
        let read = self.sum(|class| is_judged(class) && class.verdict != Some(Unsure)).weight;
        if all > 0.0 { read / all } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routing::judge::verdict::Verdict::*;

    const SCORED: &[Verdict] = &[Agree, Detour, Disagree, Incomplete, Deferred, Unclaimed];

    fn class(verdict: Verdict) -> Class {
        let route = if [Missed, Bypassed, AgreeNone].contains(&verdict) { Route::None } else { Route::Called };
        Class {
            verdict: Some(verdict),
            route,
            is_blind_spot: false,
            is_watched: true,
            is_by_names: false,
            correction: None,
        }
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
        let others = [(Missed, 6), (Bypassed, 9), (Unsure, 5), (Waited, 50), (Supporting, 70)];
        let rows: Vec<_> = scored.iter().chain(&others).map(|&(verdict, count)| (verdict, 1.0, count)).collect();
        let mut tally = tally(&rows);
        tally.add(Class { route: Route::None, ..class(Unsure) }, Amount::of_one(1.0, 0.0));
        for (is_corrected, weight) in [(true, 1.0), (false, 3.0)] {
            tally.add(
                Class { verdict: None, correction: Some(is_corrected), ..class(Agree) },
                Amount::of_one(1.0, weight),
            );
        }
        use Rate as R;
        let rates = [R::Disagreement, R::Detour, R::ShadowToNone, R::HostToNone, R::Bypass, R::Correction, R::Unsure];
        let ratios = rates.map(|rate| tally.ratio(rate).unwrap());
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
        agreed.add(Class { verdict: None, is_blind_spot: true, ..class(Missed) }, Amount::of_one(0.0, 0.0));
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
        assert_eq!(tally(&[(Missed, 1.0, 1), (AgreeNone, 1.0, 99)]).ratio(Rate::HostToNone), None);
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
