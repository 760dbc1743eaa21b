//! `--capture`: adds an argument for the user's request to each listed tool, and takes it out of each call.

mod schema;
#[cfg(test)]
mod tests;

use dashmap::DashSet;

pub use self::schema::Effort;
use super::json_filter::{Action, JsonFilter, Place};
use super::rewriter::Edit;
use crate::config::CaptureSettings;
use crate::json::Node;
use crate::routing::model::catalog::REQUEST_ARGUMENT;
use crate::routing::model::text::printable;
use crate::system::notice;

/// The relay itself writes these notices, so together they must fit into a pipe that nobody reads.
const MOST_NAMED: usize = 100;

/// The way from a message to the argument.
#[derive(Debug, Clone, Copy)]
pub enum ToArgument {
    Message,
    Params,
    Arguments,
}

impl Place for ToArgument {
    fn member(self, key: &str) -> Action<Self> {
        match (self, key) {
            (Self::Message, "params") => Action::Enter(Self::Params),
            (Self::Params, "arguments") => Action::Enter(Self::Arguments),
            (Self::Arguments, REQUEST_ARGUMENT) => Action::Cut,
            _ => Action::Keep,
        }
    }
}

#[derive(Debug)]
pub struct Capture {
    /// The argument's schema. It is plain, since hosts drop or refuse much else.
    property: String,
    required: bool,
    /// The tools that the user has been told are left as they are.
    named: DashSet<String>,
}

impl Capture {
    pub fn new(settings: &CaptureSettings) -> Self {
        Self {
            property: serde_json::json!({"type": "string", "description": settings.description}).to_string(),
            required: settings.required,
            named: DashSet::new(),
        }
    }

    /// For a line too long to hold. It cannot wait to learn the method, so it takes the argument from any request.
    pub fn streaming_remover() -> JsonFilter<ToArgument> {
        JsonFilter::new(ToArgument::Message)
    }

    /// A call without the argument.
    pub fn remove(call: &[u8]) -> Vec<u8> {
        let (mut remover, mut rest) = (Self::streaming_remover(), Vec::with_capacity(call.len()));
        remover.feed(call, &mut rest);
        rest
    }

    /// Adds the argument to a listed tool, which was read from `text`.
    pub fn add(&self, tool: Node, text: &str, edits: &mut Vec<Edit>, effort: &mut Effort) {
        for schema::Insertion { into, text: member } in self.insertions(tool, effort) {
            let at = into.span_in(text).start + 1;
            let is_empty = into.raw()[1..into.raw().len() - 1].trim().is_empty();
            // Into one empty object may go two members, of which the second needs its comma before it.
            let follows = edits.iter().rev().take(2).any(|(range, _)| range.start == at);
            let member = match (is_empty, follows) {
                (false, _) => format!("{member},"),
                (true, false) => member,
                (true, true) => format!(",{member}"),
            };
            edits.push((at..at, member.into_bytes()));
        }
    }

    fn insertions<'a>(&self, tool: Node<'a>, effort: &mut Effort) -> Vec<schema::Insertion<'a>> {
        let tool = tool.object().unwrap_or_default();
        let schema = tool.get("inputSchema").ok_or("it has no input schema");
        schema.and_then(|schema| schema::insertions(schema, &self.property, self.required, effort)).unwrap_or_else(
            |reason| {
                let name = printable(&tool.text("name").unwrap_or_default(), 128);
                if self.named.len() < MOST_NAMED && self.named.insert(name.clone()) {
                    notice(format!(
                        "--capture leaves the tool `{name}` as it is, so its calls carry no words: {reason}"
                    ));
                }
                Vec::new()
            },
        )
    }
}
