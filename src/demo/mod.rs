//! The two ends of `demo`: a scripted host and a small server.

pub mod host;
pub mod server;
