//! The edge: it relays bytes between a host and a server, and observes a copy.
//!
//! The edge waits for nothing but its two peers, opens no database and loads no model.

pub mod bridge;
pub mod capture;
pub mod http;
mod json_filter;
pub mod line_reader;
pub mod listing;
pub mod login;
pub mod name;
pub mod observer;
pub mod process;
mod queue;
pub mod recorder;
pub mod remote;
mod reply;
pub mod rewriter;
pub mod stdio;
pub mod tap;

/// Who sent some bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Server,
}
