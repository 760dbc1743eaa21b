//! What the edge saw. These types are the spool's format: add to them, never rename or remove.

use serde::{Deserialize, Serialize};

use super::catalog::Listing;
use super::hiding::Hiding;
use super::hook::HookEvent;
use super::operation::Chosen;
use super::turn::{Outcome, Words};
use crate::routing::Millis;
use crate::routing::stats::trial::Arm;

/// One connection between a host and a wrapped server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub server: String,
    /// The server's command line, redacted.
    pub command: Option<String>,
    pub host: Option<String>,
    /// The id of the process that started the edge.
    pub parent: Option<u32>,
    /// A hash of the folder in which it did so, which tells one project's server from another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// What the host's settings hid when it connected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<Hiding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arm: Option<Arm>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Counts from 1 for each writer. A writer skips a number for each event that it drops.
    pub seq: i64,
    pub at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    pub what: What,
}

/// One of an HTTP proxy's clients, which the store treats as a connection of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// Counts the proxy's callers from 1.
    pub number: u64,
    pub host: Option<String>,
    /// Whether it may be several people, whom nothing tells apart.
    #[serde(rename = "is_crowd")]
    pub is_anonymous: bool,
    /// A few bits of a hash of its session, credentials or address, which every replica of the proxy comes to.
    #[serde(default)]
    pub tag: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arm: Option<Arm>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a box would cost the proxy an allocation for each call")]
pub enum What {
    /// Says nothing but that the writer is there and how far it has counted.
    Alive,
    Catalog(Listing),
    /// The hash of a catalogue that this writer has written for another caller.
    Listed(String),
    Call(Call),
    Ended(Ending),
    Closed,
    Hook(HookEvent),
    /// Recording was paused, so the turns that were under way have a gap.
    Paused,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Counts the connection's calls from 1.
    pub number: i64,
    pub tool: String,
    /// The hash of what the host has listed on this connection, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<Words>,
    /// The host's own id for the call, where it sends one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_id: Option<String>,
    /// The id of the trace that the call says it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// A keyed hash of the arguments, unless they were too large.
    pub fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Chosen::is_empty")]
    pub chosen: Chosen,
    /// It brings the input for a call that began at another replica, or under other credentials.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_continued: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub number: i64,
    pub outcome: Outcome,
    /// From request to reply; absent where no reply came.
    pub micros: Option<i64>,
    /// Whether the server would not accept the caller's credentials.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_refused: bool,
}
