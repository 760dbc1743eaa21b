//! What every form of a turn speaks of: where its words came from, where the host took it, and how its calls ended.
//!
//! A turn has three forms. It is stored as a `TurnRecord`, judged as a `JudgedTurn`, and counted as a `CountedPair`
//! for each server and shadow. `JudgedTurn::of` and `TurnRecord::counted` make the other two.

use serde::{Deserialize, Serialize};

use super::source::Source;
use crate::routing::named;

named! {
    /// What the host did with a turn, from one server's side.
    Route { Called, Elsewhere, None }
}

impl Route {
    pub fn of(calls_here: usize, calls_in_all: usize) -> Self {
        match (calls_here, calls_in_all) {
            (0, 0) => Self::None,
            (0, _) => Self::Elsewhere,
            _ => Self::Called,
        }
    }
}

named! {
    /// How a call ended.
    Outcome { Ok, ToolError, RpcError, Cancelled, Lost }
}

/// What a call on the wire said about its turn. The text is redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Words {
    pub source: Source,
    pub text: Option<String>,
    pub id: Option<String>,
    pub session: Option<String>,
}
