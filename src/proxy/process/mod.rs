//! The server's process: it starts, gets signals and ends as if the host had started it.

#[cfg(unix)]
mod tree;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::{Server, exit_like, has_reader, take_stdio, wait_until_ready};
#[cfg(windows)]
pub use self::windows::{Server, exit_like, has_reader, take_stdio, wait_until_ready};
