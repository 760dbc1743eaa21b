//! What a writer of examples has tried, so that no tool, server or outage costs money for ever.

use std::collections::BTreeMap;

use crate::routing::{DAY, HOUR, MINUTE, Millis, short_hash, stored};

/// A wording for which nothing came this often is given up.
const MOST_TRIES: u32 = 2;
/// After this many rounds, each further one for a server waits four times as long as the last.
const FREE_ROUNDS: u32 = 3;
/// A server that has lacked nothing for this long has its free rounds again.
const SETTLED: Millis = 7 * DAY;

stored! {
    Attempts {
        /// By a hash of the server's name, which must not outlast a purge.
        servers: BTreeMap<String, Rounds>,
        outage: Option<Outage>,
    }
}

stored! {
    /// In a round, the writer is asked for all that one server lacks.
    Rounds {
        count: u32,
        last_at: Millis,
        /// How often each wording that still lacks examples has been asked for.
        tries: BTreeMap<String, u32>,
        /// Why the last request gave nothing for some tool.
        failure: Option<String>,
    }
}

stored! {
    /// The writer could not be asked at all.
    Outage {
        cause: String,
        count: u32,
        until: Millis,
    }
}

impl Attempts {
    pub fn of(&self, server: &str) -> Rounds {
        self.servers.get(&short_hash(server)).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, server: &str, rounds: Rounds) {
        self.servers.insert(short_hash(server), rounds);
    }

    /// For a server that lacks nothing.
    pub fn forgive(&mut self, server: &str, now: Millis) {
        if now - self.of(server).last_at > SETTLED {
            self.servers.remove(&short_hash(server));
        }
    }

    /// `asked` is the pause that the provider has asked for.
    pub fn note_outage(&mut self, cause: String, asked: Millis, now: Millis) {
        let count = self.outage.as_ref().map_or(0, |outage| outage.count);
        let pause = MINUTE.saturating_mul(2_i64.saturating_pow(count)).max(asked).min(DAY);
        self.outage = Some(Outage { cause, count: count + 1, until: now + pause });
    }
}

impl Rounds {
    pub fn has_given_up(&self, wording: &str) -> bool {
        self.tries.get(wording).is_some_and(|tries| *tries >= MOST_TRIES)
    }

    /// When the next round may begin, which is to ask for these wordings.
    pub fn next_at<'a>(&self, mut wordings: impl Iterator<Item = &'a String>) -> Millis {
        let pause = match self.count.checked_sub(FREE_ROUNDS) {
            Some(beyond) => HOUR.saturating_mul(4_i64.saturating_pow(beyond)),
            None if self.failure.is_some() && wordings.all(|wording| self.tries.contains_key(wording)) => HOUR,
            None => return 0,
        };
        self.last_at.saturating_add(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_always_has_new_text_gets_ten_rounds_in_a_year() {
        let mut rounds = Rounds::default();
        for now in (0..365 * 24).map(|hour| hour * HOUR) {
            if rounds.next_at([now.to_string()].iter()) <= now {
                rounds = Rounds { count: rounds.count + 1, last_at: now, ..rounds };
            }
        }
        assert_eq!(rounds.count, 10);
    }
}
