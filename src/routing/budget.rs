//! A daily budget lowers the chance of being sampled all day, so that it does not just cut off the evening.

use super::{DAY, Millis};

/// The most of a tight budget that goes to suspect turns. The rest keeps the others' weights within bounds.
const SUSPECT_SHARE: f64 = 0.6;
/// The most of what is left that goes to turns with a call, which are fewer and tell more.
const CALLED_SHARE: f64 = 0.7;
/// The share of turns in which an answer is expected to raise a dispute, and so to be sampled again.
const DISPUTED: f64 = 0.1;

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

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.tokens_in += more.tokens_in;
        self.tokens_out += more.tokens_out;
    }
}

/// How many turns of one kind wait, and how many came in the last day.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    pub waiting: u64,
    pub last_day: u64,
}

/// Turns by the order in which a tight budget is spent on them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Priority {
    /// The encoder disputes the turn, or it has to do with a correction.
    Suspect,
    Called,
    Silent,
}

#[derive(Debug, Clone, Copy)]
pub struct Outlook {
    pub limit: Spend,
    pub spent: Spend,
    /// How often a disputed turn is asked about.
    pub samples: u32,
    pub called: Demand,
    pub silent: Demand,
    /// The share of the turns lately screened that were suspect.
    pub suspect_share: f64,
    pub now: Millis,
}

impl Outlook {
    pub fn requests_left(&self) -> u64 {
        self.limit.requests.saturating_sub(self.spent.requests)
    }

    /// Whether some turns must be left out, so that it matters which are suspect.
    pub fn is_tight(&self) -> bool {
        self.chance(Priority::Suspect) > 0.0 && self.chance(Priority::Called).min(self.chance(Priority::Silent)) < 1.0
    }

    /// The highest chance that the budget allows. It rests only on the past, so weighting by it leaves rates unbiased.
    pub fn chance(&self, priority: Priority) -> f64 {
        let (requests, tokens) =
            (self.requests_left() as f64, self.limit.tokens.saturating_sub(self.spent.tokens) as f64);
        if requests == 0.0 || tokens == 0.0 {
            return 0.0;
        }
        let by_tokens = if self.spent.tokens > 0 {
            tokens * self.spent.requests as f64 / self.spent.tokens as f64
        } else {
            f64::INFINITY
        };
        let affordable = requests.min(by_tokens) / (1.0 + DISPUTED * f64::from(self.samples - 1));
        let day_left = 1.0 - self.now.rem_euclid(DAY) as f64 / DAY as f64;
        let expected = |demand: Demand| demand.waiting as f64 + demand.last_day as f64 * day_left;
        let suspect = (expected(self.called) + expected(self.silent)) * self.suspect_share;
        let [called, silent] = [self.called, self.silent].map(|demand| expected(demand) * (1.0 - self.suspect_share));
        let first_share = |all: f64, most: f64, wanted: f64, others: f64| wanted.min((most * all).max(all - others));
        let for_suspect = first_share(affordable, SUSPECT_SHARE, suspect, called + silent);
        let for_called = first_share(affordable - for_suspect, CALLED_SHARE, called, silent);
        let (share, turns) = match priority {
            Priority::Suspect => (for_suspect, suspect),
            Priority::Called => (for_called, called),
            Priority::Silent => (affordable - for_suspect - for_called, silent),
        };
        if share >= turns - 1e-9 { 1.0 } else { share / turns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::sampling::is_sampled;

    fn outlook(spent: Spend, called: u64, silent: u64, now: Millis) -> Outlook {
        let [called, silent] = [called, silent].map(|last_day| Demand { waiting: 1, last_day });
        Outlook {
            limit: Spend { requests: 100, tokens: 1000 },
            spent,
            samples: 1,
            called,
            silent,
            suspect_share: 0.05,
            now,
        }
    }

    #[test]
    fn suspect_turns_come_first_then_those_with_a_call_and_a_spent_budget_allows_nothing() {
        let chances = |outlook: Outlook| {
            [Priority::Suspect, Priority::Called, Priority::Silent].map(|kind| (outlook.chance(kind) * 100.0).round())
        };
        assert_eq!(chances(outlook(Spend::default(), 9, 9, 0)), [100.0; 3]);
        assert_eq!(chances(outlook(Spend::default(), 199, 799, 0)), [100.0, 18.0, 2.0]);
        assert_eq!(chances(outlook(Spend { requests: 100, tokens: 1 }, 1, 1, 0)), [0.0; 3]);
        assert_eq!(chances(outlook(Spend { requests: 1, tokens: 1000 }, 1, 1, 0)), [0.0; 3]);
        assert!(outlook(Spend::default(), 199, 799, 0).is_tight() && !outlook(Spend::default(), 9, 9, 0).is_tight());
    }

    #[test]
    fn a_tight_budget_lasts_into_the_evening() {
        let (mut spent, mut in_last_quarter) = (Spend::default(), 0);
        for turn in 0..1000 {
            let priority = if turn % 20 == 0 { Priority::Suspect } else { Priority::Called };
            if is_sampled(&turn.to_string(), outlook(spent, 1000, 0, turn * DAY / 1000).chance(priority)) {
                spent.requests += 1;
                in_last_quarter += u32::from(turn >= 750);
            }
        }
        assert!(
            (90..=100).contains(&spent.requests) && (15..=35).contains(&in_last_quarter),
            "{spent:?} {in_last_quarter}"
        );
    }
}
