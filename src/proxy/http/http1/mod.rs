//! HTTP/1.1 on both sides of the proxy, on the parser that hyper uses too.
//!
//! hyper itself keeps 32 KiB of buffers for each open stream, and passes every message between tasks. Here a waiting
//! connection has no buffer, and a call's whole way is one task. Every message is framed anew, so the upstream cannot
//! see its end elsewhere than the proxy did.

pub mod client;
mod framing;
mod head;
mod link;
mod outgoing;
pub mod server;

pub use self::head::Unreadable;
pub use self::link::Link;
