//! Seeded traffic with known true rates: unequal and thin sampling, rare events, and sessions that repeat themselves.

use super::counted::Member;
use super::estimate::Evidence;
use super::rates::{Class, Rate};
use super::tally::Amount;
use crate::routing::judge::verdict::Verdict::{
    self, Agree, AgreeNone, Bypassed, Deferred, Detour, Disagree, Incomplete, Missed, Unclaimed, Unsure, Waited,
};
use crate::routing::model::turn::Route;

const RUNS: usize = 500;
const LEAST_COVERAGE: f64 = 0.93;

/// A kind of turn: its verdict, its route and whether the user corrects it, with its weight in the traffic.
type Kind = (Verdict, Route, bool, f64);

/// `faults` scales every kind of turn in which something went wrong.
fn traffic(faults: f64) -> Vec<Kind> {
    let (called, elsewhere, none) = (Route::Called, Route::Elsewhere, Route::None);
    let sound = [
        (Agree, called, 30.0),
        (Unsure, called, 6.0),
        (Waited, none, 4.0),
        (AgreeNone, none, 15.0),
        (AgreeNone, elsewhere, 15.0),
    ];
    let faulty = [
        (Detour, called, 5.0),
        (Disagree, called, 6.0),
        (Incomplete, called, 2.0),
        (Deferred, called, 1.0),
        (Unclaimed, called, 3.0),
        (Missed, none, 6.0),
        (Bypassed, elsewhere, 5.0),
    ];
    let corrected = |(verdict, route, weight)| {
        [(verdict, route, false, 0.7 * weight * faults), (verdict, route, true, 0.3 * weight * faults)]
    };
    sound
        .map(|(verdict, route, weight)| (verdict, route, false, weight))
        .into_iter()
        .chain(faulty.into_iter().flat_map(corrected))
        .collect()
}

struct Scenario {
    name: &'static str,
    sessions: usize,
    longest_session: f64,
    /// How often a turn is of its session's usual kind.
    habit: f64,
    faults: f64,
    /// The chance of being sampled for a turn with a call, for one without, and for a suspect one.
    chances: [f64; 3],
}

const USUAL: Scenario =
    Scenario { name: "", sessions: 60, longest_session: 24.0, habit: 0.5, faults: 1.0, chances: [1.0; 3] };
const SCENARIOS: [Scenario; 8] = [
    Scenario { name: "every turn", ..USUAL },
    Scenario { name: "unequal sampling", chances: [0.8, 0.25, 0.0], ..USUAL },
    Scenario { name: "few sessions", sessions: 12, ..USUAL },
    Scenario { name: "rare events", faults: 0.04, ..USUAL },
    Scenario {
        name: "lone turns, a tenth of the silent",
        sessions: 1000,
        longest_session: 0.0,
        chances: [1.0, 0.1, 0.0],
        ..USUAL
    },
    Scenario {
        name: "rare and lone, a twentieth of the silent",
        sessions: 1000,
        longest_session: 0.0,
        faults: 0.1,
        chances: [1.0, 0.05, 0.0],
        ..USUAL
    },
    Scenario { name: "thin sampling", sessions: 150, habit: 0.2, chances: [0.1, 0.05, 0.0], ..USUAL },
    Scenario {
        name: "a tight budget, suspects first",
        sessions: 150,
        habit: 0.2,
        faults: 0.3,
        chances: [0.15, 0.05, 0.9],
        ..USUAL
    },
];

/// Seeded draws from 0 to 1.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    fn kind(&mut self, traffic: &[Kind]) -> Kind {
        let mut left = self.roll() * traffic.iter().map(|kind| kind.3).sum::<f64>();
        let drawn = traffic.iter().find(|kind| {
            left -= kind.3;
            left < 0.0
        });
        *drawn.unwrap()
    }
}

fn class((verdict, route, is_corrected, _): Kind) -> Class {
    let correction = (verdict != AgreeNone).then_some(is_corrected);
    Class { verdict: Some(verdict), route, is_blind_spot: false, is_watched: true, is_by_names: false, correction }
}

impl Scenario {
    /// The encoder suspects four in ten disputed turns, and one in twenty others.
    fn chance(&self, (verdict, route, ..): Kind, dice: &mut Dice) -> f64 {
        let is_suspect = dice.roll() < if verdict.is_dispute() { 0.4 } else { 0.05 };
        self.chances[usize::from(route != Route::Called)].max(if is_suspect { self.chances[2] } else { 0.0 })
    }

    fn run(&self, traffic: &[Kind], dice: &mut Dice) -> Evidence {
        let mut evidence = Evidence::default();
        for session in (0..self.sessions).map(|number| Member { conversation: number as i64, ..Member::default() }) {
            let habit = dice.kind(traffic);
            for _ in 0..=(dice.roll().powi(2) * self.longest_session) as usize {
                let kind @ (_, route, is_corrected, _) =
                    if dice.roll() < self.habit { habit } else { dice.kind(traffic) };
                // A turn that corrects another has a call, and so is sampled as one.
                let next = if is_corrected { (Disagree, Route::Called, false, 0.0) } else { dice.kind(traffic) };
                let [chance, next_chance] = [kind, next].map(|kind| self.chance(kind, dice));
                let [is_read, is_next_read] = [chance, next_chance].map(|chance| dice.roll() < chance);
                let own_weight = if route == Route::Called || is_corrected { 1.0 } else { f64::from(is_read) / chance };
                let correction_weight = own_weight * f64::from(is_next_read) / next_chance;
                let whole = class(kind);
                let seen = Class {
                    verdict: whole.verdict.filter(|_| is_read),
                    correction: whole.correction.filter(|_| correction_weight > 0.0),
                    ..whole
                };
                evidence.add(&[session], seen, Amount::of_one(chance, correction_weight));
            }
        }
        evidence
    }
}

#[test]
fn every_rate_is_unbiased_and_its_interval_covers_the_truth() {
    let mut failures = Vec::new();
    for (seed, scenario) in (1..).zip(&SCENARIOS) {
        let (traffic, mut dice) = (traffic(scenario.faults), Dice(seed));
        let runs: Vec<Evidence> = (0..RUNS).map(|_| scenario.run(&traffic, &mut dice)).collect();
        for rate in Rate::ALL {
            let weight = |is_wanted: fn(bool) -> bool| {
                traffic
                    .iter()
                    .filter(|kind| rate.counts(class(**kind)).is_some_and(is_wanted))
                    .map(|kind| kind.3)
                    .sum::<f64>()
            };
            let truth = weight(|is_part| is_part) / weight(|_| true);
            let figures: Vec<_> = runs.iter().filter_map(|evidence| evidence.figure(rate)).collect();
            let mean = |of: &dyn Fn(&super::estimate::Figure) -> f64| {
                figures.iter().map(of).sum::<f64>() / figures.len() as f64
            };
            let (estimate, width) = (mean(&|figure| figure.ratio), mean(&|figure| figure.high - figure.low));
            let coverage = mean(&|figure| f64::from((figure.low..=figure.high).contains(&truth)));
            let spread = mean(&|figure| (figure.ratio - estimate).powi(2)).sqrt();
            let line = format!(
                "{}, {rate}: {estimate:.3} for {truth:.3}, covered in {coverage:.3}, {:.1} standard errors wide",
                scenario.name,
                width / spread
            );
            println!("{line}");
            // An interval from 0 to 1 would always cover.
            let is_sound =
                coverage >= LEAST_COVERAGE && (estimate - truth).abs() < 0.25 * spread && width < 16.0 * spread;
            failures.extend((!is_sound).then_some(line));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
