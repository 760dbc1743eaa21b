//! What routing needs of an OpenTelemetry span, whichever convention it came in. No span holds a call's arguments or
//! result, a system prompt, a status message, an event or an earlier message.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::catalog::Tool;
use super::hook::HostCall;
use crate::routing::judge::conversation::{CallFailure, Reply};
use crate::routing::{Millis, stored};

stored! {
    Span {
        /// Ids are in lower-case hex.
        trace: String,
        id: String,
        parent: Option<String>,
        start: Millis,
        end: Millis,
        /// The instrumentation scope, such as `pydantic-ai`.
        library: String,
        /// Absent where the SDK made up `unknown_service`.
        service: Option<String>,
        agent: Option<String>,
        session: Option<String>,
        /// A keyed hash of the agent's name for the person.
        user: Option<String>,
        /// Whether this is only the content that a log record gave for the span with this id.
        is_partial: bool,
        /// Whether it came during a pause, so that its turn is not to be recorded.
        is_withheld: bool,
        /// Whether it was imported from a file, so that its turn is history.
        is_past: bool,
        kind: SpanKind,
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    /// An agent, a workflow or a chain. Runs nest.
    Run,
    Model(ModelCall),
    /// The framework ran a tool.
    Tool(ToolRun),
    /// An MCP client sent `tools/call`. One call may have two such spans, one within the other.
    Mcp(ToolRun),
    /// Only its place in the tree matters.
    #[default]
    Other,
}

stored! {
    ModelCall {
        /// The model that answered, or else the one that was asked for.
        model: Option<String>,
        words: Words,
        /// Whether a tool's result or the model's own message follows the words, so that this call is not their first.
        is_continued: bool,
        /// The hash of the tools on offer, if the span lists any.
        offer: Option<String>,
        /// Whether tools may be missing from the offer, or all of it, because the SDK dropped or cut attributes.
        is_offer_cut: bool,
        /// Whether the span shows what the model answered. If not, no picks does not mean that there were none.
        has_output: bool,
        /// Each has its name and, where the span gives them, its id, fingerprint and `chosen`.
        picks: Vec<HostCall>,
        reply: Option<Reply>,
        has_failed: bool,
        /// The tools that `offer` stands for. Many spans share them, so they are not written with each.
        #[serde(skip)]
        tools: Option<Arc<Offer>>,
    }
}

/// The latest message of the user's in a model's input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Words {
    /// They are redacted.
    Said(String),
    /// The input is shown, and its latest message has no words, as with a picture alone.
    Wordless,
    /// A limit on attributes has taken them.
    Cut,
    /// The library's switch for content is off, or the content goes to a log record.
    #[default]
    Withheld,
}

stored! {
    /// The tools that a model was offered.
    Offer {
        hash: String,
        tools: Vec<Tool>,
        /// The server's name for each tool whose library gives one.
        servers: BTreeMap<String, String>,
    }
}

impl Offer {
    pub fn lacks_descriptions(&self) -> bool {
        !self.tools.iter().any(Tool::is_described)
    }
}

stored! {
    ToolRun {
        name: String,
        /// The id of the model's pick.
        id: Option<String>,
        server: Option<String>,
        failure: Option<CallFailure>,
    }
}
