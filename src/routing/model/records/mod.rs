//! What the store keeps, and how pure code reads and changes it.
//!
//! A step, such as the assembler's, runs once on a [`Draft`]. It first says what it [`Needs`], which is read in bulk.
//! Whatever else it comes to is read at that moment, in the same transaction. The store then writes the draft's changes.

pub mod connection;
mod draft;
mod reading;
mod scan;
pub mod tags;
mod turn;

pub use self::draft::{Changes, Context, Draft, HostTraits, ToolCache};
pub use self::reading::{Lookup, Needs, Reader, ServerEntry};
pub use self::scan::{Position, Scan};
pub use self::turn::{CallRecord, Key, Label, LastCall, PairRecord, Replay, Search, State, StoredReading, TurnRecord};
