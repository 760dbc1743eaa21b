//! `--capture`: adds an argument for the user's request to each listed tool, and takes it out of each call.

mod schema;
#[cfg(test)]
mod tests;

use dashmap::DashSet;

pub use self::schema::Effort;
use super::json_filter::{Action, JsonFilter, Place};
use super::rewriter::Edits;
use crate::config::CaptureSettings;
use crate::json::Node;
use crate::routing::model::catalog::REQUEST_ARGUMENT;
use crate::routing::model::text::printable;
use crate::system::notice;

/// The relay itself writes these notices, so together they must fit into a pipe that nobody reads.
const MOST_NAMED: usize = 100;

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
    pub fn streaming_remover() -> JsonFilter {
        const ARGUMENTS: Place = |key| if key == REQUEST_ARGUMENT { Action::Cut } else { Action::Keep };
        const PARAMS: Place = |key| if key == "arguments" { Action::Enter(ARGUMENTS) } else { Action::Keep };
        JsonFilter::new(|key| if key == "params" { Action::Enter(PARAMS) } else { Action::Keep })
    }

    /// A call without the argument.
    pub fn remove(call: &[u8]) -> Vec<u8> {
        let (mut remover, mut rest) = (Self::streaming_remover(), Vec::with_capacity(call.len()));
        remover.feed(call, &mut rest);
        rest
    }

    /// Adds the argument to a listed tool.
    pub fn add(&self, tool: Node, edits: &mut Edits, effort: &mut Effort) {
        let tool = tool.object().unwrap_or_default();
        match schema::insertions(&tool, &self.property, self.required, effort) {
            Ok(insertions) => insertions.iter().for_each(|(into, part)| edits.insert(*into, part)),
            Err(reason) => {
                let name = printable(&tool.text("name").unwrap_or_default(), 128);
                if self.named.len() < MOST_NAMED && self.named.insert(name.clone()) {
                    notice(format!(
                        "--capture leaves the tool `{name}` as it is, so its calls carry no words: {reason}"
                    ));
                }
            }
        }
    }
}
