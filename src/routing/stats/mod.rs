//! Counts judged turns, and makes rates, intervals and comparisons of the counts.

pub mod counted;
pub mod estimate;
pub mod interval;
pub mod made_calls;
pub mod rates;
pub mod rollup;
#[cfg(test)]
pub mod simulation;
pub mod tally;
pub mod totals;
pub mod trial;
pub mod usage;
