//! A trial gives an overlay to a random share of a server's connections, so that the two arms differ in nothing else.

pub mod difference;
pub mod sides;
pub mod standing;

use crate::routing::{short_hash, stored};

stored! {
    /// Where a connection, or a caller of a proxy, stands in a trial. It is part of the spool's format.
    Arm {
        trial: String,
        has_overlay: bool,
        /// It tells apart those that were assigned apart. It is too short to reveal a caller's address.
        unit: u16,
        /// Whether the host may have gone by a list from elsewhere, such as its cache or another of its addresses.
        is_in_doubt: bool,
    }
}

#[derive(Debug, Clone)]
pub struct Trial {
    name: String,
    percent: u8,
}

impl Trial {
    /// Another text or another share is another trial.
    pub fn new(overlay: &str, percent: u8) -> Self {
        Self { name: format!("{}-{percent}", &short_hash(overlay)[..6]), percent }
    }

    /// The share that gets the overlay in the trial of this name.
    pub fn share_in(name: &str) -> Option<f64> {
        Some(name.rsplit_once('-')?.1.parse::<f64>().ok()? / 100.0)
    }

    /// The same key has the same arm in every process, and arms in two trials are unrelated.
    pub fn arm(&self, key: u64) -> Arm {
        let hash = u64::from_str_radix(&short_hash(format!("{} {key}", self.name)), 16).unwrap_or_default();
        let has_overlay = (hash >> 16) % 100 < self.percent.into();
        Arm { trial: self.name.clone(), has_overlay, unit: hash as u16, is_in_doubt: false }
    }
}

impl Arm {
    /// The names of the arm without the overlay, and of the arm with it.
    pub const NAMES: [&str; 2] = ["control", "overlay"];

    /// The arm of a turn, which is in doubt unless its host was sent this arm's list before it chose.
    pub fn of_turn(&self, was_sent_list: bool) -> Self {
        Self { is_in_doubt: self.is_in_doubt || !was_sent_list, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn about_the_stated_share_gets_the_overlay() {
        for percent in [1, 20, 50, 99] {
            let trial = Trial::new("tools: {}", percent);
            let share = (0..20_000).filter(|&key| trial.arm(key).has_overlay).count() as f64 / 200.0;
            assert!((share - f64::from(percent)).abs() < 1.0, "{percent}: {share}");
        }
    }
}
