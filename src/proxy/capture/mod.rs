//! `--capture`: adds an argument for the user's request to each listed tool, and takes it out of each call.
//!
//! Messages are spliced, never re-serialised, so every other byte stays as it was sent.

mod schema;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use dashmap::DashSet;
use memchr::memmem;

use super::json::{self, Id, Node};
use super::sieve::{Action, Place, Sieve};
use crate::config::CaptureSettings;
use crate::routing::catalog::REQUEST_ARGUMENT;
use crate::routing::text::printable;
use crate::system::notice;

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

/// Capture on a connection where any line may answer any earlier one.
pub struct Rewriter {
    capture: Capture,
    /// The host's `tools/list` requests that have no reply yet.
    lists: DashSet<Id>,
}

impl Rewriter {
    pub fn new(capture: Capture) -> Self {
        Self { capture, lists: DashSet::new() }
    }

    /// While this is false, nothing that the server sends needs a look.
    pub fn awaits_list(&self) -> bool {
        !self.lists.is_empty()
    }

    pub fn host_line<'a>(&self, line: &'a [u8]) -> Cow<'a, [u8]> {
        Capture::remove(line, |id| _ = self.lists.insert(id))
    }

    pub fn server_line<'a>(&self, line: &'a [u8]) -> Cow<'a, [u8]> {
        self.capture.add(line, |id| self.lists.remove(id).is_some())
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
    pub fn streaming_remover() -> Sieve<ToArgument> {
        Sieve::new(ToArgument::Message)
    }

    /// Takes the argument out of a host's calls, and reports its `tools/list` requests.
    pub fn remove(line: &[u8], mut on_list: impl FnMut(Id)) -> Cow<'_, [u8]> {
        // Either could be spelt with escapes.
        if ![REQUEST_ARGUMENT, "/list", "\\u00"].iter().any(|hint| memmem::find(line, hint.as_bytes()).is_some()) {
            return line.into();
        }
        let text = json::readable(line);
        let mut edits = Vec::new();
        for (node, message) in json::messages(&text) {
            if message.is("method", "tools/list") {
                message.id("id").map(&mut on_list);
            } else if message.is("method", "tools/call") {
                let (mut remover, mut call) = (Self::streaming_remover(), Vec::new());
                remover.feed(&line[node.span_in(&text)], &mut call);
                edits.push((node.span_in(&text), call));
            }
        }
        splice(line, edits)
    }

    /// Adds the argument to the tools in those of a server's replies that answer a `tools/list`.
    pub fn add<'a>(&self, line: &'a [u8], mut is_list: impl FnMut(&Id) -> bool) -> Cow<'a, [u8]> {
        let text = json::readable(line);
        let mut edits: Vec<Edit> = Vec::new();
        for (_, message) in json::messages(&text) {
            if !message.answers().is_some_and(|id| is_list(&id)) {
                continue;
            }
            let tools = message.child("result").get("tools").map(Node::items).unwrap_or_default();
            for schema::Insertion { into, text: member } in tools.into_iter().flat_map(|tool| self.insertions(tool)) {
                let at = into.span_in(&text).start + 1;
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
        splice(line, edits)
    }

    fn insertions<'a>(&self, tool: Node<'a>) -> Vec<schema::Insertion<'a>> {
        let tool = tool.object().unwrap_or_default();
        let schema = tool.get("inputSchema").ok_or("it has no input schema");
        schema.and_then(|schema| schema::insertions(schema, &self.property, self.required)).unwrap_or_else(|reason| {
            let name = printable(&tool.text("name").unwrap_or_default(), 128);
            if self.named.len() < 1000 && self.named.insert(name.clone()) {
                notice(format!("--capture leaves the tool `{name}` as it is, so its calls carry no words: {reason}"));
            }
            Vec::new()
        })
    }
}

type Edit = (std::ops::Range<usize>, Vec<u8>);

fn splice(line: &[u8], mut edits: Vec<Edit>) -> Cow<'_, [u8]> {
    if edits.is_empty() {
        return line.into();
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut spliced, mut done) = (Vec::with_capacity(line.len()), 0);
    for (range, replacement) in edits {
        spliced.extend_from_slice(&line[done..range.start]);
        spliced.extend(replacement);
        done = range.end;
    }
    spliced.extend_from_slice(&line[done..]);
    spliced.into()
}
