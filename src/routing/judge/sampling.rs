//! Which turns are replayed. A hash of the turn's id decides, so every run decides alike.

use sha2::{Digest, Sha256};

/// The "chance" of a turn that is read while a sample still stands for it. Its inverse, the weight, is next to nothing.
pub const STOOD_FOR: f64 = 1e12;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sampling {
    pub called: f64,
    /// For turns in which no measured server was called.
    pub silent: f64,
}

/// A number from 0 to just under 1, which is as good as random and always the same for one name.
pub fn draw(name: &str) -> f64 {
    let digest = Sha256::digest(name);
    f64::from(u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])) / (f64::from(u32::MAX) + 1.0)
}

/// A turn that is sampled at one chance is sampled at every higher one.
pub fn is_sampled(turn_id: &str, chance: f64) -> bool {
    chance >= 1.0 || draw(turn_id) < chance
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_sampled_is_the_chance() {
        let sampled = |chance| (0..10_000).filter(|n| is_sampled(&format!("turn-{n}"), chance)).count();
        assert_eq!(sampled(0.0), 0);
        assert_eq!(sampled(1.0), 10_000);
        assert!((2350..2650).contains(&sampled(0.25)), "{}", sampled(0.25));
    }

    #[test]
    fn the_draw_never_changes() {
        // SHA-256("abc") starts with ba7816bf, which is 0.7284 of its range.
        assert!(!is_sampled("abc", 0.728));
        assert!(is_sampled("abc", 0.729));
    }
}
