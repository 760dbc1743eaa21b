//! How much of an arm's traffic reaches the server. The rates cannot show that: a request that an overlay has left with
//! no tool is in none of them, since the shadow sees no tool for it either.

use super::difference::{Difference, Units};
use crate::routing::judge::verdict::Verdict;
use crate::routing::stats::counted::CountedPair;
use crate::routing::stats::rates::{Class, Rate};

/// Without hooks, an arm is short of turns once it is this many standard errors below its share.
const CLEARLY: f64 = 2.5;

/// Each is a share of all of one arm's judged turns.
#[derive(Default)]
pub struct Reach {
    /// Those in each rate's whole, less those that a person says needed no tool.
    counted: [Units; Rate::ALL.len()],
    called: Units,
    rightly_called: Units,
    needlessly_called: Units,
}

impl Reach {
    /// The pair and its class are as people say.
    pub fn add(&mut self, pair: &CountedPair, class: Class, unit: u16, weight: f64) {
        // A request that was corrected counts once, in the turn that repeats it.
        let Some(verdict) = class.verdict.filter(|_| !pair.is_corrected) else { return };
        for (counted, rate) in self.counted.iter_mut().zip(Rate::ALL) {
            // Only a sample of the calls is in the correction rate.
            let rate = if rate.definition().needs_next_turn { Rate::Disagreement } else { rate };
            counted.add(unit, weight, rate.counts(class).is_some() && pair.labelled() != Some(None));
        }
        self.called.add(unit, weight, class.is_called);
        self.rightly_called.add(unit, weight, verdict == Verdict::Agree);
        self.needlessly_called.add(unit, weight, verdict == Verdict::Unclaimed);
    }
}

pub struct Reaches<'a> {
    pub control: &'a Reach,
    pub overlay: &'a Reach,
    /// Whether turns without a call are seen too.
    pub has_silent_turns: bool,
    /// The share of connections that get the overlay.
    pub share: f64,
}

impl Reaches<'_> {
    fn difference(&self, control: &Units, overlay: &Units) -> Option<Difference> {
        if self.has_silent_turns { Difference::between(control, overlay) } else { None }
    }

    /// The share of a rate's turns that the overlay's arm lacks. Each of them may be a fault.
    pub fn lost(&self, rate: Rate) -> f64 {
        let (control, overlay) = (&self.control.counted[rate as usize], &self.overlay.counted[rate as usize]);
        let (expected, found) = if self.has_silent_turns {
            (control.share(), overlay.share())
        } else {
            let (expected, one) = control.scaled_part(1.0 - self.share);
            let (found, other) = overlay.scaled_part(self.share);
            (expected, if expected - found > CLEARLY * one.hypot(other) { found } else { expected })
        };
        if found < expected { 1.0 - found / expected } else { 0.0 }
    }

    /// Whether the overlay's arm clearly has fewer scored turns.
    pub fn has_lost_turns(&self) -> bool {
        let scored = Rate::Disagreement as usize;
        match self.difference(&self.control.counted[scored], &self.overlay.counted[scored]) {
            Some(difference) => difference.is_lower(),
            None => self.lost(Rate::Disagreement) > 0.0,
        }
    }

    /// Whether the overlay's arm makes fewer calls in all than the control makes right ones.
    pub fn loses_right_calls(&self) -> bool {
        self.difference(&self.control.rightly_called, &self.overlay.called).is_some_and(|found| found.is_lower())
    }

    pub fn adds_needless_calls(&self) -> bool {
        let found = self.difference(&self.control.needlessly_called, &self.overlay.needlessly_called);
        found.is_some_and(|found| found.is_higher())
    }
}
