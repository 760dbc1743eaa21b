//! What the store keeps, and how pure code reads and changes it.
//!
//! The store loads some records into a [`Snapshot`]. The assembler, or other pure code, works on a [`Draft`] of that, which
//! notes whatever the code looked for and did not have. The store loads those things too and runs the code again, until
//! nothing is lacking. It then writes the draft's changes in one transaction.

pub mod connection;
mod draft;
#[cfg(test)]
pub mod memory;
mod snapshot;
pub mod tags;
mod turn;

pub use self::draft::{Changes, Context, Draft, HostTraits, Lacking, ToolCache};
pub use self::snapshot::{Lookup, Position, Scan, ServerEntry, Snapshot};
pub use self::turn::{CallRecord, Key, Label, LastCall, PairRecord, Replay, State, StoredReading, TurnRecord};
