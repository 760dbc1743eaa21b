//! The names under which libraries describe an agent's work, a file for each convention.

mod gen_ai;
mod open_inference;
mod open_llmetry;
mod vercel;

pub use self::gen_ai::has_content;
use super::messages::{Input, Message};
use super::offers::Listed;
use super::record::{Record, Value};
use crate::json::{self, Object};
use crate::routing::judge::conversation::CallFailure;
use crate::routing::model::span::ToolRun;

/// What a convention makes of a record.
pub enum Meaning<'a> {
    Run,
    Model { input: Input, tools: Listed<'a>, output: Option<Message> },
    Tool(ToolRun),
    Mcp(ToolRun),
    Other,
}

/// A span may have the names of several conventions, so the more particular ones are asked first.
pub fn meaning<'a>(record: &Record<'a>) -> Meaning<'a> {
    let conventions = [open_inference::meaning, vercel::meaning, open_llmetry::meaning, gen_ai::meaning];
    conventions.iter().find_map(|meaning| meaning(record)).unwrap_or(Meaning::Other)
}

/// Who and what a record is about. Libraries mix the conventions' names for these freely.
pub struct Names {
    pub agent: Option<String>,
    pub session: Option<String>,
    pub user: Option<String>,
    pub model: Option<String>,
}

impl Names {
    pub fn of(record: &Record) -> Self {
        let attributes = &record.attributes;
        let metadata = attributes.text("metadata").unwrap_or_default();
        let metadata = json::object(&metadata).unwrap_or_default();
        // Each library has a place for names of the program's own choosing.
        let custom = |names: &[&str]| {
            let places = ["traceloop.association.properties.", "ai.telemetry.metadata.", "ai.settings.context."];
            let is_meant =
                |key: &str| places.iter().filter_map(|at| key.strip_prefix(at)).any(|own| names.contains(&own));
            let key = attributes.0.iter().map(|(key, _)| *key).find(|key| is_meant(key));
            let name = key.and_then(|key| attributes.name(&[key]));
            name.or_else(|| names.iter().find_map(|name| metadata.get(name)?.label())).filter(|name| !name.is_empty())
        };
        let agent = attributes.name(&["gen_ai.agent.name", "agent.name", "ai.telemetry.functionId"]);
        let session = attributes.name(&["pydantic_ai.root_conversation_id", "gen_ai.conversation.id", "session.id"]);
        Self {
            // One instrumentor gives this name to every agent that it knows no name for.
            agent: agent.filter(|name| name != "OpenAI Agent").or_else(|| custom(&["lc_agent_name"])),
            session: session.or_else(|| custom(&["session_id", "sessionId", "thread_id", "threadId"])),
            user: attributes.name(&["user.id", "enduser.id"]).or_else(|| custom(&["user_id", "userId"])),
            model: attributes.name(&[
                "gen_ai.response.model",
                "ai.response.model",
                "llm.model_name",
                "gen_ai.request.model",
                "ai.model.id",
            ]),
        }
    }
}

pub fn has_failed(record: &Record) -> bool {
    record.is_error || record.attributes.get("error.type").is_some()
}

/// Few libraries mark a span as failed when an MCP server says so, but the result shows it.
fn failure(record: &Record, result: &str) -> Option<CallFailure> {
    let says_error = |result: &Object| {
        let is_failed_message = |message: Object| message.is("type", "tool") && message.is("status", "error");
        result.flag("isError") == Some(true)
            || is_failed_message(result.child("data"))
            || is_failed_message(result.child("output").child("kwargs"))
    };
    let result = record.attributes.get(result).and_then(Value::text).unwrap_or_default();
    (has_failed(record) || json::object(&result).is_some_and(|result| says_error(&result)))
        .then_some(CallFailure::Failed)
}

/// The server that LangChain names in a tool's metadata.
fn server_in(metadata: &Object) -> Option<String> {
    metadata.child("mcp").child("server").get("name")?.label()
}
