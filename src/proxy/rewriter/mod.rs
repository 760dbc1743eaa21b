//! What `--capture` and `--overlay` change: instructions, tool lists and tool calls, in the named places.
//!
//! Messages are spliced, never re-serialised, so every other byte stays as it was sent.

mod overlay;

use std::borrow::Cow;
use std::sync::Arc;

use dashmap::DashSet;
use memchr::memmem;

use super::capture::Capture;
use crate::json::{self, Id, Node};
use crate::overlay::OverlayFile;
use crate::routing::catalog::REQUEST_ARGUMENT;
use crate::routing::trial::Trial;

/// Bytes to put in the place of a range.
pub type Edit = (std::ops::Range<usize>, Vec<u8>);

pub struct Rewriter {
    pub capture: Option<Capture>,
    pub overlay: Option<Arc<OverlayFile>>,
    /// On a proxy, it says which callers get the overlay.
    pub trial: Option<Trial>,
}

/// Which of the changes one caller gets.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub capture: bool,
    pub overlay: bool,
}

impl Rewriter {
    /// Rewrites a host's calls, and reports the requests whose replies are to be rewritten.
    pub fn request<'a>(&self, line: &'a [u8], mut on_asked: impl FnMut(Id)) -> Cow<'a, [u8]> {
        let has_instructions = self.overlay.as_ref().is_some_and(|file| file.overlay.instructions.is_some());
        let greetings = if has_instructions { &["initialize", "server/discover"][..] } else { &[] };
        // Any of them could be spelt with escapes.
        let mut hints = [REQUEST_ARGUMENT, "/list", "\\u00", "/discover"].iter().chain(greetings);
        if !hints.any(|hint| memmem::find(line, hint.as_bytes()).is_some()) {
            return line.into();
        }
        let text = json::readable(line);
        let mut edits = Vec::new();
        for (node, message) in json::messages(&text) {
            if greetings.iter().chain(&["tools/list"]).any(|method| message.is("method", method)) {
                message.id("id").map(&mut on_asked);
            } else if self.capture.is_some() && message.is("method", "tools/call") {
                edits.push((node.span_in(&text), Capture::remove(&line[node.span_in(&text)])));
            }
        }
        splice(line, edits)
    }

    /// Rewrites those of a server's replies that list its tools or give its instructions.
    pub fn reply<'a>(&self, line: &'a [u8], wanted: Wanted, mut is_awaited: impl FnMut(&Id) -> bool) -> Cow<'a, [u8]> {
        let text = json::readable(line);
        let mut edits = Vec::new();
        for (_, message) in json::messages(&text) {
            if !message.answers().is_some_and(|id| is_awaited(&id)) {
                continue;
            }
            let result = message.child("result");
            let mut tools = result.get("tools").map(Node::items).unwrap_or_default();
            if let Some(file) = self.overlay.as_ref().filter(|_| wanted.overlay) {
                tools = overlay::apply(&file.overlay, &tools, &text, &mut edits);
                let greeting = message.get("result").filter(|_| result.get("capabilities").is_some());
                let instructed = greeting.zip(file.overlay.instructions.as_ref());
                edits.extend(instructed.and_then(|(greeting, new)| overlay::set(greeting, "instructions", new, &text)));
            }
            if let Some(capture) = self.capture.as_ref().filter(|_| wanted.capture) {
                tools.into_iter().for_each(|tool| capture.add(tool, &text, &mut edits));
            }
        }
        splice(line, edits)
    }
}

/// Rewriting on a connection where any line may answer any earlier one.
pub struct Lines {
    rewriter: Rewriter,
    /// The host's requests whose replies are to be rewritten and have not come yet.
    lists: DashSet<Id>,
}

impl Lines {
    pub fn new(rewriter: Rewriter) -> Self {
        Self { rewriter, lists: DashSet::new() }
    }

    pub fn captures(&self) -> bool {
        self.rewriter.capture.is_some()
    }

    /// While this is false, nothing that the server sends needs a look.
    pub fn awaits_list(&self) -> bool {
        !self.lists.is_empty()
    }

    pub fn host_line<'a>(&self, line: &'a [u8]) -> Cow<'a, [u8]> {
        self.rewriter.request(line, |id| _ = self.lists.insert(id))
    }

    pub fn server_line<'a>(&self, line: &'a [u8]) -> Cow<'a, [u8]> {
        self.rewriter.reply(line, Wanted { capture: true, overlay: true }, |id| self.lists.remove(id).is_some())
    }
}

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
