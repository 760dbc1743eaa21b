//! Which words may be kept, and when they go.

pub mod blackout;
pub mod forgetting;
pub mod purging;
pub mod redact;
pub mod retention;
