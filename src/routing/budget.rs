//! A daily budget lowers the chance of being sampled all day, so that it does not just cut off the evening.

use super::turn::Route;
use super::{DAY, Millis};

/// The most of a tight budget that goes to turns with a call, which are fewer and tell more.
const CALLED_SHARE: f64 = 0.7;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spend {
    pub requests: u64,
    pub tokens: u64,
}

/// How many turns of one kind wait, and how many came in the last day.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    pub waiting: u64,
    pub last_day: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Outlook {
    pub limit: Spend,
    pub spent: Spend,
    /// The most requests that one turn can take.
    pub turn_cost: u64,
    pub called: Demand,
    pub silent: Demand,
    pub now: Millis,
}

impl Outlook {
    /// The highest chance that the budget allows. It rests only on the past, so weighting by it leaves rates unbiased.
    pub fn chance(&self, route: Route) -> f64 {
        let requests = self.limit.requests.saturating_sub(self.spent.requests);
        let tokens = self.limit.tokens.saturating_sub(self.spent.tokens);
        if requests < self.turn_cost || tokens == 0 {
            return 0.0;
        }
        let by_tokens = if self.spent.tokens > 0 {
            tokens as f64 * self.spent.requests as f64 / self.spent.tokens as f64
        } else {
            f64::INFINITY
        };
        let affordable = (requests as f64).min(by_tokens) / self.turn_cost as f64;
        let day_left = 1.0 - self.now.rem_euclid(DAY) as f64 / DAY as f64;
        let expected = |demand: Demand| demand.waiting as f64 + demand.last_day as f64 * day_left;
        let (called, silent) = (expected(self.called), expected(self.silent));
        let for_called = called.min((CALLED_SHARE * affordable).max(affordable - silent));
        let (share, turns) =
            if route == Route::Called { (for_called, called) } else { (affordable - for_called, silent) };
        if share >= turns { 1.0 } else { share / turns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::sampling::is_sampled;

    fn outlook(spent: Spend, called: u64, silent: u64, now: Millis) -> Outlook {
        let demand = |last_day| Demand { waiting: 1, last_day };
        Outlook {
            limit: Spend { requests: 300, tokens: 1000 },
            spent,
            turn_cost: 3,
            called: demand(called),
            silent: demand(silent),
            now,
        }
    }

    #[test]
    fn turns_with_a_call_come_first_and_a_spent_budget_allows_nothing() {
        let fresh = outlook(Spend::default(), 19, 799, 0);
        assert_eq!([fresh.chance(Route::Called), fresh.chance(Route::None)], [1.0, 0.1]);
        assert_eq!(outlook(Spend { requests: 298, tokens: 1 }, 1, 1, 0).chance(Route::Called), 0.0);
        assert_eq!(outlook(Spend { requests: 1, tokens: 1000 }, 1, 1, 0).chance(Route::Called), 0.0);
    }

    #[test]
    fn a_tight_budget_lasts_into_the_evening() {
        let (mut spent, mut in_last_quarter) = (Spend::default(), 0);
        for turn in 0..1000 {
            if is_sampled(&turn.to_string(), outlook(spent, 1000, 0, turn * DAY / 1000).chance(Route::Called)) {
                spent.requests += 3;
                in_last_quarter += u32::from(turn >= 750);
            }
        }
        assert!(
            (270..=300).contains(&spent.requests) && (15..=35).contains(&in_last_quarter),
            "{spent:?} {in_last_quarter}"
        );
    }
}
