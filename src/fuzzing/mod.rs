//! What must hold for any input to each parser. `fuzz/` runs these under libFuzzer, and a test runs them on its seeds.

mod files;
mod wire;

pub use self::files::{hook, intents};
pub use self::wire::{line, sse};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_seed_and_every_input_that_once_failed_passes() {
        for (target, check) in [("line", line as fn(&[u8])), ("sse", sse), ("hook", hook), ("intents", intents)] {
            let seeds = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            assert!(seeds.map(|seed| check(&std::fs::read(seed.unwrap().path()).unwrap())).count() > 0);
        }
    }
}
