//! Putting routewatch into hosts' configs, taking it out again, and checking what is there.

pub mod checkup;
mod document;
mod hooks;
mod journal;
mod layout;
mod names;
pub mod plan;
pub mod probe;
mod program;
pub mod remote;
mod servers;
pub mod shadows;
mod shell;
pub mod undo;

pub use self::journal::drop_copies;
pub use self::program::Program;
