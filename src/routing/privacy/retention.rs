//! By which clock and by whose settings old data goes. What is deleted cannot be brought back, so in doubt it stays.

use std::collections::BTreeMap;

use crate::routing::model::records::Draft;
use crate::routing::{DAY, HOUR, MINUTE, Millis, stored};

/// A leap of the clock up to this length passes for a weekend.
const WEEKEND: Millis = 3 * DAY;
/// After a longer leap, the clock must run on for this long before it is believed.
const PROBATION: Millis = 12 * HOUR;
/// A monitor's settings hold for this long after it last ran.
const TERM: Millis = 7 * DAY;
/// Times are noted no more finely than this, so that the store is seldom written.
const GRAIN: Millis = 10 * MINUTE;
/// A wrong clock can lengthen a turn's retention by no more than this.
pub const LONGEST_REPRIEVE: Millis = 365 * DAY;

stored! {
    /// How long turns are kept, how long the words that concern no server, and whether words outlast their verdict.
    Periods { turns: Millis, unrelated: Millis, keeps_text: bool }
}

stored! {
    /// The periods that a home's monitor had with some variables, and when it last ran.
    Policy { home: String, variables: String, periods: Periods, at: Millis }
}

stored! {
    /// What a store's monitors have noted.
    Retention {
        /// The last reading of the clock that was believed.
        believed: Millis,
        /// The first reading after a leap, while that is in doubt.
        doubted: Option<Millis>,
        /// During a doubt, each home's last reading of the clock, and how long its machine had been up by then.
        uptimes: BTreeMap<String, (Millis, Millis)>,
        policies: Vec<Policy>,
    }
}

impl Retention {
    /// Notes a monitor's reading of the clock, and its policy. One that a person has started speaks for its whole home.
    pub fn note(&mut self, now: Millis, uptime: Option<Millis>, own: &Policy, speaks_for_home: bool) {
        let (before, now) = (self.believed, now - now % GRAIN);
        if let Some(uptime) = uptime {
            self.discount_leap(now, uptime, &own.home);
        }
        self.read_clock(now);
        if self.doubted.is_none() {
            self.uptimes.clear();
        }
        // A time in which no monitor ran says nothing of which ones are still in use.
        if (self.believed - before).abs() > WEEKEND {
            self.policies.iter_mut().for_each(|policy| policy.at = self.believed);
        }
        let is_replaced = |old: &Policy| old.home == own.home && (speaks_for_home || old.variables == own.variables);
        self.policies.retain(|old| !is_replaced(old) && self.believed - old.at <= TERM);
        self.policies.push(Policy { at: self.believed, ..own.clone() });
        self.policies.sort_by(|one, other| (&one.home, &one.variables).cmp(&(&other.home, &other.variables)));
    }

    /// A further leap does not bear out the one that is in doubt. The uptime shows it, unless the machine has restarted.
    fn discount_leap(&mut self, now: Millis, uptime: Millis, home: &str) {
        let last = self.uptimes.get(home).copied();
        if last.is_some_and(|(then, _)| then == now) {
            return;
        }
        self.uptimes.insert(home.into(), (now, uptime));
        if let Some(((then, earlier), doubted)) = last.filter(|(_, earlier)| *earlier <= uptime).zip(self.doubted) {
            let leap = (now - then) - (uptime - earlier);
            if leap > 2 * GRAIN {
                self.doubted = Some(now.min(doubted + leap));
            }
        }
    }

    fn read_clock(&mut self, now: Millis) {
        let since_doubt = self.doubted.map(|doubted| now - doubted);
        if (now - self.believed).abs() <= WEEKEND || since_doubt.is_some_and(|run| (PROBATION..=WEEKEND).contains(&run))
        {
            self.believed = now;
            self.doubted = None;
        } else if !since_doubt.is_some_and(|run| (0..PROBATION).contains(&run)) {
            // On a machine that is seldom on, every reading is a leap, and each bears out the one before it.
            if let Some(doubted) = self.doubted.filter(|doubted| (self.believed..now).contains(doubted)) {
                self.believed = doubted;
            }
            self.doubted = Some(now);
        }
    }

    /// The time by which ages are counted. While a leap is in doubt, it runs on as if there had been none.
    pub fn time(&self, now: Millis) -> Millis {
        self.doubted.map_or(now, |doubted| now.min(self.believed + (now - doubted).clamp(0, PROBATION)))
    }

    /// The longest of each period that any monitor has.
    pub fn periods(&self) -> Periods {
        let all = || self.policies.iter().map(|policy| &policy.periods);
        Periods {
            turns: all().map(|periods| periods.turns).max().unwrap_or(Millis::MAX),
            unrelated: all().map(|periods| periods.unrelated).max().unwrap_or(Millis::MAX),
            keeps_text: all().any(|periods| periods.keeps_text),
        }
    }

    pub fn is_disputed(&self) -> bool {
        self.policies.windows(2).any(|two| two[0].periods != two[1].periods)
    }

    /// A new turn that is stamped far in the past or the future is kept from its arrival, since its clock may be wrong.
    pub fn date_new_turns(&self, draft: &mut Draft) {
        let latest = self.believed.max(draft.context.now);
        for key in draft.added_turns() {
            let Some(turn) = draft.turn_mut(key) else { continue };
            if turn.kept_from() > latest + DAY {
                turn.kept_from = Some(latest);
            } else if (DAY..LONGEST_REPRIEVE).contains(&(self.believed - turn.kept_from())) {
                turn.kept_from = Some(self.believed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Millis = 1000 * DAY;

    /// The time by which ages are counted after some readings of the clock. All are in hours from the start.
    fn time_after(readings: &[i64]) -> i64 {
        let mut retention = Retention { believed: START, ..Retention::default() };
        let readings: Vec<Millis> = readings.iter().map(|hours| START + hours * HOUR).collect();
        readings.iter().for_each(|&now| retention.note(now, None, &Policy::default(), false));
        (retention.time(*readings.last().unwrap()) - START) / HOUR
    }

    #[test]
    fn a_leap_counts_only_once_the_clock_has_run_on_from_it() {
        for (readings, time) in [
            (&[60][..], 60),
            (&[960], 0),
            (&[960, 971], 11),
            (&[960, 972], 972),
            (&[960, 1, 980], 1),
            (&[-960], -960),
            (&[-960, 1], 1),
            (&[-960, 960], 0),
            (&[2000, 960], 0),
            (&[168, 336, 504], 336),
        ] {
            assert_eq!(time_after(readings), time, "{readings:?}");
        }
    }

    #[test]
    fn only_time_that_has_really_passed_bears_a_leap_out() {
        // Each reading has the hours from the start, and the hours of uptime.
        for (readings, time) in [
            (&[(960, 5), (1008, 5), (9600, 5), (9620, 6)][..], 1),
            (&[(960, 5), (973, 18)], 973),
            (&[(960, 5), (973, 1)], 973),
            (&[(960, 5), (976, 13), (992, 21)], 992),
            (&[(168, 5), (336, 173), (504, 1)], 336),
        ] {
            let (mut retention, mut now) = (Retention { believed: START, ..Retention::default() }, START);
            for (hours, uptime) in readings {
                now = START + hours * HOUR;
                retention.note(now, Some(uptime * HOUR), &Policy::default(), false);
            }
            assert_eq!((retention.time(now) - START) / HOUR, time, "{readings:?}");
        }
    }

    #[test]
    fn the_longest_period_holds_until_its_monitor_changes_it_or_stays_away() {
        let policy = |home: &str, variables: &str, turns| {
            let periods = Periods { turns, ..Periods::default() };
            Policy { home: home.into(), variables: variables.into(), periods, at: 0 }
        };
        let mut retention = Retention { believed: START, ..Retention::default() };
        let mut note = |day: i64, own: Policy, speaks_for_home| {
            retention.note(START + day * DAY, None, &own, speaks_for_home);
            retention.periods().turns
        };
        assert_eq!(note(0, policy("ann", "set", 90), false), 90);
        assert_eq!(note(0, policy("ann", "", 30), false), 90);
        assert_eq!(note(0, policy("bob", "", 1), true), 90);
        assert_eq!(note(0, policy("ann", "", 30), true), 30);
        assert_eq!(note(0, policy("ann", "", 20), false), 20);
        let days = [40, 41, 44, 47, 49].map(|day| note(day, policy("bob", "", 1), false));
        assert_eq!(days, [20, 20, 20, 20, 1]);
    }
}
