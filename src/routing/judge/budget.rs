//! A daily budget lowers the chance of being sampled all day, so that it does not just cut off the evening.
//!
//! A request costs much the same however few turns it holds, so the budget samples whole batches.

use super::batching::Slot;
use super::sampling::draw;
use crate::routing::{DAY, Millis};

/// The most of a tight budget that goes to turns with a call, which are fewer and tell more.
const CALLED_SHARE: f64 = 0.7;
/// The share of requests in which an answer is expected to raise a dispute, and so to be sampled again.
const DISPUTED: f64 = 0.2;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spend {
    pub requests: u64,
    pub tokens: u64,
}

/// What a shadow's answers have cost.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub requests: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

impl Usage {
    pub fn reaches(self, limit: Spend) -> bool {
        self.requests >= limit.requests || self.tokens_in + self.tokens_out >= limit.tokens
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.tokens_in += more.tokens_in;
        self.tokens_out += more.tokens_out;
    }
}

/// How many turns called a measured server, and how many did not.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    pub called: u64,
    pub silent: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Outlook {
    pub limit: Spend,
    pub spent: Spend,
    /// How often a disputed turn is asked about.
    pub samples: u32,
    pub last_day: Demand,
    /// How many turns wait beyond those that are in batches.
    pub unqueued: u64,
    pub now: Millis,
}

impl Outlook {
    pub fn left(&self) -> Spend {
        let Self { limit, spent, .. } = self;
        Spend {
            requests: limit.requests.saturating_sub(spent.requests),
            tokens: limit.tokens.saturating_sub(spent.tokens),
        }
    }

    /// What a request costs in tokens is known from the day's first one on.
    pub fn requests_affordable(&self) -> f64 {
        let (left, spent) = (self.left(), self.spent);
        match spent.tokens {
            0 if left.tokens == 0 => 0.0,
            0 => left.requests as f64,
            tokens => (left.requests as f64).min(left.tokens as f64 * spent.requests as f64 / tokens as f64),
        }
    }

    /// The highest chances that the budget allows a batch without a call, and one with. They rest on no answer, so
    /// weighting by them leaves rates unbiased.
    pub fn chances(&self, batches: &[Vec<&Slot>]) -> [f64; 2] {
        let affordable = self.requests_affordable() / (1.0 + DISPUTED * f64::from(self.samples - 1));
        let day_left = 1.0 - self.now.rem_euclid(DAY) as f64 / DAY as f64;
        let turns = batches.iter().map(Vec::len).sum::<usize>().max(1) as f64;
        let (requests_a_turn, with_unqueued) = (batches.len() as f64 / turns, 1.0 + self.unqueued as f64 / turns);
        let ready = |is_called| batches.iter().filter(|batch| has_call(batch) == is_called).count() as f64;
        let expected =
            |is_called, last_day: u64| ready(is_called) * with_unqueued + last_day as f64 * day_left * requests_a_turn;
        let (silent, called) = (expected(false, self.last_day.silent), expected(true, self.last_day.called));
        // Each kind is rounded up to whole requests, so one is kept back where both are sampled.
        let is_mixed = silent > 0.0 && called > 0.0 && silent + called > affordable;
        let affordable = if is_mixed && affordable >= 2.0 { affordable - 1.0 } else { affordable };
        let for_called = called.min((CALLED_SHARE * affordable).max(affordable - silent));
        [(affordable - for_called, silent), (for_called, called)]
            .map(|(share, wanted)| if share >= wanted - 1e-9 { 1.0 } else { share / wanted })
    }
}

fn has_call(batch: &[&Slot]) -> bool {
    batch.iter().any(|slot| slot.is_called)
}

/// A batch's fate under the budget.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Draw {
    pub chance: f64,
    pub is_drawn: bool,
}

impl Draw {
    pub const SURE: Self = Self { chance: 1.0, is_drawn: true };

    /// Takes every so many batches of each kind, from a random start. That spends what was planned, and no more.
    pub fn all(batches: &[Vec<&Slot>], chances: [f64; 2]) -> Vec<Self> {
        let keys = batches.first().into_iter().flatten().map(|slot| format!("{} {}", slot.lot, slot.key));
        let seed: String = keys.collect();
        let mut credits = ["silent", "called"].map(|kind| draw(&format!("{kind} {seed}")));
        let mut draws = Vec::new();
        for batch in batches {
            let kind = usize::from(has_call(batch));
            let credit = credits[kind] + chances[kind];
            credits[kind] = credit.fract();
            draws.push(Self { chance: chances[kind], is_drawn: credit >= 1.0 });
        }
        draws
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlook(spent: Spend, called: u64, silent: u64, now: Millis) -> Outlook {
        let limit = Spend { requests: 101, tokens: 1010 };
        Outlook { limit, spent, samples: 1, last_day: Demand { called, silent }, unqueued: 0, now }
    }

    fn slot(key: i64, is_called: bool) -> Slot {
        Slot { key, is_called, ..Slot::default() }
    }

    #[test]
    fn turns_with_a_call_come_first_and_a_spent_budget_allows_nothing() {
        let (silent, called) = (slot(0, false), slot(1, true));
        let chances =
            |outlook: Outlook| outlook.chances(&[vec![&silent], vec![&called]]).map(|chance| (chance * 100.0).round());
        assert_eq!(chances(outlook(Spend::default(), 9, 9, 0)), [100.0; 2]);
        assert_eq!(chances(outlook(Spend::default(), 199, 999, 0)), [3.0, 35.0]);
        assert_eq!(chances(outlook(Spend { requests: 11, tokens: 505 }, 9, 9, 0)), [30.0, 70.0]);
        assert_eq!(chances(outlook(Spend { requests: 101, tokens: 1 }, 1, 1, 0)), [0.0; 2]);
        assert_eq!(chances(outlook(Spend { requests: 1, tokens: 1010 }, 1, 1, 0)), [0.0; 2]);
    }

    #[test]
    fn a_tight_budget_lasts_into_the_evening() {
        let (mut spent, mut in_last_quarter) = (Spend::default(), 0);
        for turn in 0..1000 {
            let slot = slot(turn, true);
            let batches = [vec![&slot]];
            if Draw::all(&batches, outlook(spent, 1000, 0, turn * DAY / 1000).chances(&batches))[0].is_drawn {
                spent.requests += 1;
                in_last_quarter += u32::from(turn >= 750);
            }
        }
        assert!(
            (90..=101).contains(&spent.requests) && (15..=35).contains(&in_last_quarter),
            "{spent:?} {in_last_quarter}"
        );
    }
}
