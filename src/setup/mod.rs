//! Putting routewatch into hosts' configs, taking it out again, and checking what is there.

mod change;
pub mod checkup;
mod document;
mod hooks;
mod journal;
mod layout;
mod names;
pub mod plan;
pub mod probe;
mod program;
pub mod remedy;
mod remote;
mod servers;
pub mod shadows;
mod shell;
mod target;
mod undo;

pub use self::journal::Journal;
use self::program::Program;
pub use self::target::{Target, plugins};
pub use self::undo::Undo;
