//! The sums of a trial's two arms, and how the arms differ.
//!
//! The rates alone cannot show that. A request that an overlay has left with no tool is in none of them, since the
//! shadow sees no tool for it either. So each arm also has its reach: how much of its traffic comes to the server.

use std::collections::BTreeSet;

use super::difference::{Difference, Units};
use super::standing::Standing::{Accused, Acquitted, Passed};
use crate::routing::judge::verdict::Verdict;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::estimate::Evidence;
use crate::routing::stats::rates::Rate;

/// Without hooks, an arm is short of turns once it is this many standard errors below its share.
const CLEARLY: f64 = 2.5;

/// One arm's turns in one rate.
#[derive(Default)]
struct InRate {
    units: Units,
    /// Of all judged turns, those in the rate's whole, less those that a person says needed no tool.
    reach: Units,
    /// The weight of the turns of each standing.
    standings: [f64; 4],
}

#[derive(Default)]
pub struct Side {
    pub evidence: Evidence,
    pub conversations: BTreeSet<i64>,
    rates: [InRate; Rate::ALL.len()],
    /// Each of these is a share of all judged turns.
    called: Units,
    rightly_called: Units,
    needlessly_called: Units,
}

impl Side {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], unit: u16) {
        let settled = pair.as_people_say();
        let Some((class, amount)) = settled.observation() else { return };
        // A request that was corrected counts once in the reach, in the turn that repeats it.
        let (amount, is_in_reach) = (amount.times(turns.len()), class.verdict.is_some() && !settled.is_corrected);
        self.evidence.add_group(&settled, turns);
        self.conversations.extend(turns.iter().map(|turn| turn.conversation));
        for rate in Rate::in_trials() {
            let sums = &mut self.rates[rate as usize];
            sums.standings[pair.standing(rate) as usize] += amount.weight_in(rate);
            if let Some(is_part) = rate.counts(class) {
                sums.units.add(unit, amount.weight_in(rate), is_part);
            }
            // Only a sample of the calls is in the correction rate.
            let whole = if rate.definition().needs_next_turn { Rate::Disagreement } else { rate };
            if is_in_reach {
                sums.reach.add(unit, amount.weight, whole.counts(class).is_some() && pair.labelled() != Some(None));
            }
        }
        if is_in_reach {
            self.called.add(unit, amount.weight, !pair.calls.is_empty());
            self.rightly_called.add(unit, amount.weight, class.verdict == Some(Verdict::Agree));
            self.needlessly_called.add(unit, amount.weight, class.verdict == Some(Verdict::Unclaimed));
        }
    }
}

#[derive(Default)]
pub struct Sides {
    pub control: Side,
    pub overlay: Side,
    /// Whether turns without a call are seen too.
    pub has_silent_turns: bool,
    /// The share of connections that get the overlay.
    pub share: f64,
}

impl Sides {
    fn in_rate(&self, rate: Rate) -> [&InRate; 2] {
        [&self.control, &self.overlay].map(|side| &side.rates[rate as usize])
    }

    /// The difference in a rate, widened by all that people could still say, and how far a review could move it.
    ///
    /// Each control turn that only the shadow accuses may have been right. Wherever the old text was right and the
    /// shadow disagreed, the overlay misroutes as many turns of its own arm, and the shadow passes those.
    pub fn difference(&self, rate: Rate) -> Option<(Difference, f64)> {
        let [control, overlay] = self.in_rate(rate);
        let [without, with] = [control, overlay].map(|sums| sums.standings.map(|weight| weight / sums.units.whole()));
        let (accused, acquitted) = (without[Accused as usize], without[Acquitted as usize]);
        let up = accused + (accused + acquitted).min(with[Passed as usize]);
        // A review of the control arm alone clears only that arm of the shadow's own mistakes.
        let down = acquitted.min(with[Accused as usize]);
        let lost = self.lost(rate) * (1.0 - overlay.units.share());
        let difference = Difference::between(&control.units, &overlay.units)?.widened((down, up + lost));
        Some((difference, if difference.value < 0.0 { up } else { down.max(up) }))
    }

    /// The share of a rate's turns that the overlay's arm lacks. Each of them may be a fault.
    fn lost(&self, rate: Rate) -> f64 {
        let [control, overlay] = self.in_rate(rate).map(|sums| &sums.reach);
        let (expected, found) = if self.has_silent_turns {
            (control.share(), overlay.share())
        } else {
            let (expected, one) = control.scaled_part(1.0 - self.share);
            let (found, other) = overlay.scaled_part(self.share);
            (expected, if expected - found > CLEARLY * one.hypot(other) { found } else { expected })
        };
        if found < expected { 1.0 - found / expected } else { 0.0 }
    }

    fn in_reach(&self, control: &Units, overlay: &Units) -> Option<Difference> {
        if self.has_silent_turns { Difference::between(control, overlay) } else { None }
    }

    /// Whether the overlay's arm clearly has fewer scored turns.
    pub fn has_lost_turns(&self) -> bool {
        let [control, overlay] = self.in_rate(Rate::Disagreement);
        self.in_reach(&control.reach, &overlay.reach)
            .map_or(self.lost(Rate::Disagreement) > 0.0, |found| found.is_lower())
    }

    /// Whether the overlay's arm makes fewer calls in all than the control makes right ones.
    pub fn loses_right_calls(&self) -> bool {
        self.in_reach(&self.control.rightly_called, &self.overlay.called).is_some_and(|found| found.is_lower())
    }

    pub fn adds_needless_calls(&self) -> bool {
        let found = self.in_reach(&self.control.needlessly_called, &self.overlay.needlessly_called);
        found.is_some_and(|found| found.is_higher())
    }
}
