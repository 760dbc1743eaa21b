//! Turns that went wrong in the same way, by who says so, and whether they are more than a judge's own errors.

use std::collections::BTreeSet;

use crate::report::findings::turns::Turns;
use crate::routing::judge::misrouting::Basis;
use crate::routing::stats::counted::{CountedPair, Member};

/// About how often a shadow disputes a turn in which the host was right, and how often it sees a correction in one.
const SHADOW_ERROR: f64 = 0.05;
const CORRECTION_ERROR: f64 = 0.01;
/// A shadow's errors are scattered over the tools too, so a whole server's finding needs more turns than a tool's.
const FEWEST_FOR_A_SERVER: u64 = 5;

#[derive(Default)]
pub struct Faults {
    /// The turns that count against the host.
    blamed: Turns,
    /// Those of them that rest on a correction or a label.
    by_users: Turns,
    /// Those of them that rest on a label or a plain correction.
    pub confirmed: Turns,
    /// The turns that a shadow disputed, and in which a person has said that the host was right.
    misled: Turns,
    /// The right choices and the wrong ones, with their operations.
    pub choices: BTreeSet<String>,
}

impl Faults {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], weight: f64, basis: Basis) {
        if basis == Basis::Misled {
            return self.misled.add(pair, turns, weight);
        }
        self.blamed.add(pair, turns, weight);
        if basis != Basis::Shadow {
            self.by_users.add(pair, turns, weight);
        }
        // A model that infers a correction from the next message may be wrong.
        if basis == Basis::Label || (basis == Basis::Correction && pair.detail.is_plain_correction) {
            self.confirmed.add(pair, turns, weight);
        }
    }

    pub fn merged<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let merged = |turns: fn(&Self) -> &Turns| Turns::merged(parts.clone().map(turns));
        Self {
            blamed: merged(|part| &part.blamed),
            by_users: merged(|part| &part.by_users),
            confirmed: merged(|part| &part.confirmed),
            misled: merged(|part| &part.misled),
            choices: parts.flat_map(|part| part.choices.iter().cloned()).collect(),
        }
    }

    /// Once most of the turns are labelled in the host's favour, what is left to find is a description that misleads.
    /// But no number of such labels outweighs faults that people have confirmed.
    pub fn is_host_right(&self) -> bool {
        self.misled.count() > self.blamed.count() && !self.confirmed.are_a_pattern()
    }

    /// The turns that a finding would be made of.
    pub fn turns(&self) -> &Turns {
        if self.is_host_right() { &self.misled } else { &self.blamed }
    }

    pub fn count(&self) -> u64 {
        self.turns().count()
    }

    /// How many of these turns are in the finding that `whole` would make.
    pub fn count_in(&self, whole: &Self) -> u64 {
        if whole.is_host_right() { self.misled.count() } else { self.blamed.count() }
    }

    pub fn have_users_word(&self) -> bool {
        self.by_users.count() > 0
    }

    pub fn stand_out(&self, among: f64) -> bool {
        self.turns().exceed(SHADOW_ERROR, among)
            || (!self.is_host_right() && self.by_users.exceed(CORRECTION_ERROR, among))
    }

    /// Each kind of fault that is counted brings errors of its own, and one more is allowed for as a margin.
    pub fn stand_out_in_server(&self, among: f64, kinds: usize) -> bool {
        let exceed = |turns: &Turns, error: f64| {
            turns.count() >= FEWEST_FOR_A_SERVER && turns.exceed(error * (kinds + 1) as f64, among)
        };
        exceed(self.turns(), SHADOW_ERROR) || (!self.is_host_right() && exceed(&self.by_users, CORRECTION_ERROR))
    }
}
