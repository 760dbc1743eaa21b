//! A turn among its neighbours: all that a verdict may know of what the host did.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::routing::model::operation::Choice;
use crate::routing::model::question::ToolId;
use crate::routing::model::records::TurnRecord;
use crate::routing::model::skills;
use crate::routing::model::text::{Phrases, split_name};
use crate::routing::model::turn::Outcome;
use crate::routing::{named, stored};

/// A need that the host meets within this many turns was not missed, where its reply is not known.
pub const LATER_TURNS: usize = 3;
const LOOKING_UP: &str = "get list read search find fetch show view query retrieve resolve lookup describe inspect check count \
    calculate think thinking sequentialthinking grep glob ls cat status diff logs snapshot screenshot ask plan skill";
const CHANGING: &str =
    "create add set update edit write replace delete remove move rename send post save mark run execute";
const ALL_PURPOSE: &str = "bash, shell, powershell, terminal, exec, command, cmd, agent, subagent";

named! {
    /// What kept a call from doing its work. The user denied or interrupted a `Stopped` call, and the server would not
    /// accept a `Refused` call's credentials.
    CallFailure { Failed, Stopped, Refused }
}

impl CallFailure {
    pub fn of(outcome: Outcome, is_refused: bool) -> Option<Self> {
        match outcome {
            _ if is_refused => Some(Self::Refused),
            Outcome::Ok => None,
            Outcome::Cancelled => Some(Self::Stopped),
            Outcome::ToolError | Outcome::RpcError | Outcome::Lost => Some(Self::Failed),
        }
    }

    /// A call that the user stopped says nothing of its server.
    pub fn is_error(self) -> bool {
        self != Self::Stopped
    }
}

stored! {
    /// One call of a turn.
    #[derive(Eq, PartialOrd, Ord)]
    Step {
        /// A built-in tool has no server, and neither has one whose server routewatch does not know.
        server: Option<String>,
        tool: String,
        #[serde(rename = "mishap")]
        failure: Option<CallFailure>,
        /// One of the values that the tool's schema lists for an argument such as `method`.
        operation: Option<String>,
        /// The dispatcher that ran the tool.
        through: Option<String>,
    }
}

impl Step {
    pub fn new(server: Option<&str>, tool: &str) -> Self {
        Self { server: server.map(Into::into), tool: tool.into(), ..Self::default() }
    }

    pub fn choice(&self) -> Choice<'_> {
        Choice { tool: &self.tool, operation: self.operation.as_deref() }
    }

    pub fn is_on(&self, server: &str) -> bool {
        self.server.as_deref() == Some(server)
    }

    pub fn is_look_up(&self) -> bool {
        self.is_on(skills::SERVER) || is_look_up(&self.choice().to_string())
    }

    /// Whether it is a tool of the host's with which any job can be done, such as a shell or a subagent.
    pub fn is_all_purpose(&self) -> bool {
        self.server.is_none() && Phrases::of(&split_name(&self.tool)).has(ALL_PURPOSE)
    }

    pub fn has_same_tool(&self, other: &Self) -> bool {
        self.server == other.server && self.choice().matches(other.choice())
    }
}

/// Whether a tool's name says that it changes nothing. The first word that says either way decides.
pub fn is_look_up(name: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let words = split_name(name);
    let verb = words.split(' ').find(|word| is_in(LOOKING_UP, word) || is_in(CHANGING, word));
    verb.is_some_and(|verb| is_in(LOOKING_UP, verb))
}

named! {
    Refusal { ByRule, OtherReason }
}

/// What is kept of the host's reply. It is part of the spool's format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Whether the reply ends by asking the user for information or consent.
    pub asks: bool,
    /// Why it turns the request down, if it does so with a reason other than the lack of a tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// Whether it is not in English, so that it may ask in words that are not understood.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
    /// Its last characters, redacted. They are kept only with `keep_replies`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
}

/// A turn as it is judged. On the wire it is made of a record from each server that it called.
#[derive(Debug, Clone, PartialEq)]
pub struct JudgedTurn {
    /// The turn's key in the store.
    pub key: i64,
    pub records: Vec<Arc<TurnRecord>>,
    pub text: Option<String>,
    pub steps: Vec<Step>,
    pub reply: Option<Reply>,
    /// Whether the host was seen to finish, so that `steps` is all that it meant to do.
    pub is_complete: bool,
    /// Whether the host was seen not to finish, as when its user interrupts it.
    pub is_cut_off: bool,
}

impl JudgedTurn {
    /// `records` must not be empty.
    pub fn of(records: &[Arc<TurnRecord>]) -> Self {
        let first = &records[0];
        Self {
            key: first.key,
            records: records.to_vec(),
            text: records.iter().find_map(|record| record.identity.text.clone()),
            steps: records.iter().flat_map(|record| &record.steps).cloned().collect(),
            reply: first.reply.clone().map(|reply| Reply { end: first.reply_end.clone(), ..reply }),
            is_complete: first.is_complete,
            is_cut_off: !first.is_complete && first.identity.source.traits().sees_silent_turns,
        }
    }

    pub fn calls(&self, server: &str) -> bool {
        self.steps.iter().any(|step| step.is_on(server))
    }

    /// Whether the tool is a skill whose instructions the model has had since this turn or an earlier one.
    pub fn has_loaded(&self, id: &ToolId) -> bool {
        let mut reports = self.records.iter().flat_map(|record| &record.reported);
        id.on(skills::SERVER).is_some_and(|skill| reports.any(|reported| reported.skills.loaded.contains(skill)))
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.reply.as_ref()?.refusal
    }

    pub fn repeats(&self, step: &Step) -> bool {
        self.steps.iter().any(|own| own.has_same_tool(step))
    }
}

/// A turn with the turns around it in the same person's conversation.
#[derive(Debug, Clone, PartialEq)]
pub struct Thread {
    /// The oldest comes first.
    pub earlier: Vec<JudgedTurn>,
    pub turn: JudgedTurn,
    pub later: Vec<JudgedTurn>,
    /// The servers that the turn is measured for. A call to any other counts as a built-in tool's.
    pub servers: Vec<String>,
    /// Those of them of which a shadow is shown only the tools' names. It can say that one was needed, but not which tool.
    pub by_names: Vec<String>,
}

/// A session's name that is this long is taken to be an id that nobody else has. Anyone may call a session `main`.
pub fn is_unique_name(session: &str) -> bool {
    session.len() >= 16 && session.contains(|sign: char| sign.is_ascii_digit())
}

#[cfg(test)]
impl JudgedTurn {
    /// Steps are written as `server.tool`, or as `tool` for a built-in. A `!` after one means that the user stopped it.
    pub fn example(steps: &str) -> Self {
        let step = |word: &str| {
            let name = word.trim_end_matches('!');
            let (server, tool) = name.split_once('.').map_or((None, name), |(server, tool)| (Some(server), tool));
            let Choice { tool, operation } = Choice::parse(tool);
            let failure = (name != word).then_some(CallFailure::Stopped);
            Step { failure, operation: operation.map(Into::into), ..Step::new(server, tool) }
        };
        let steps = steps.split_whitespace().map(step).collect();
        Self { key: 0, records: Vec::new(), text: None, steps, reply: None, is_complete: true, is_cut_off: false }
    }
}
