//! What `--capture` and `--overlay` change: tool lists and tool calls, in the named places.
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

/// Bytes to put in the place of a range.
pub type Edit = (std::ops::Range<usize>, Vec<u8>);

pub struct Rewriter {
    pub capture: Option<Capture>,
    pub overlay: Option<Arc<OverlayFile>>,
}

impl Rewriter {
    /// Rewrites a host's calls, and reports its `tools/list` requests.
    pub fn request<'a>(&self, line: &'a [u8], mut on_list: impl FnMut(Id)) -> Cow<'a, [u8]> {
        // Either could be spelt with escapes.
        if ![REQUEST_ARGUMENT, "/list", "\\u00"].iter().any(|hint| memmem::find(line, hint.as_bytes()).is_some()) {
            return line.into();
        }
        let text = json::readable(line);
        let mut edits = Vec::new();
        for (node, message) in json::messages(&text) {
            if message.is("method", "tools/list") {
                message.id("id").map(&mut on_list);
            } else if self.capture.is_some() && message.is("method", "tools/call") {
                edits.push((node.span_in(&text), Capture::remove(&line[node.span_in(&text)])));
            }
        }
        splice(line, edits)
    }

    /// Rewrites those of a server's replies that answer a `tools/list`.
    pub fn reply<'a>(&self, line: &'a [u8], captures: bool, mut is_list: impl FnMut(&Id) -> bool) -> Cow<'a, [u8]> {
        let text = json::readable(line);
        let mut edits = Vec::new();
        for (_, message) in json::messages(&text) {
            if !message.answers().is_some_and(|id| is_list(&id)) {
                continue;
            }
            let mut tools = message.child("result").get("tools").map(Node::items).unwrap_or_default();
            if let Some(file) = &self.overlay {
                tools = overlay::apply(&file.overlay, &tools, &text, &mut edits);
            }
            if let Some(capture) = self.capture.as_ref().filter(|_| captures) {
                tools.into_iter().for_each(|tool| capture.add(tool, &text, &mut edits));
            }
        }
        splice(line, edits)
    }
}

/// Rewriting on a connection where any line may answer any earlier one.
pub struct Lines {
    rewriter: Rewriter,
    /// The host's `tools/list` requests that have no reply yet.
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
        self.rewriter.reply(line, true, |id| self.lists.remove(id).is_some())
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
