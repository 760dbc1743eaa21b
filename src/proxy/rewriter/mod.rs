//! What `--capture` and `--overlay` change: instructions, tool lists and tool calls, in the named places.
//!
//! Messages are spliced, never re-serialised, so every other byte stays as it was sent. Each function gives a line's
//! new bytes, or `None` if the line passes as it is.

mod overlay;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memchr::memmem::Finder;

use super::capture::{Capture, Effort};
use crate::json::{self, Id, Node};
use crate::overlay::OverlayFile;
use crate::routing::model::catalog::{MAX_TOOLS, REQUEST_ARGUMENT};
use crate::routing::stats::trial::Trial;

/// Past this many changes to one line, its further tools stay as they are.
const MOST_EDITS: usize = 4 * MAX_TOOLS;
/// No host waits this long for a tool list.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);

/// A request that needs a look has one of these. The first is for those that are spelt with escapes.
static HINTS: LazyLock<[Finder; 6]> =
    LazyLock::new(|| ["\\u00", REQUEST_ARGUMENT, "/list", "/discover", "/cancelled", "initialize"].map(Finder::new));

/// What a host's message says about a reply that is to be rewritten.
pub enum Asked {
    For(Id),
    NoLongerFor(Id),
}

/// Bytes to put in the place of a range.
pub type Edit = (std::ops::Range<usize>, Vec<u8>);

pub struct Rewriter {
    pub capture: Option<Capture>,
    pub overlay: Option<Arc<OverlayFile>>,
    /// On a proxy, the trial says which callers get the overlay. In its control arm, a `wrap` has a trial and no overlay.
    pub trial: Option<Trial>,
}

/// Which of the changes one caller gets.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub capture: bool,
    pub overlay: bool,
}

impl Rewriter {
    fn rewrites_greeting(&self) -> bool {
        self.trial.is_some() || self.overlay.as_ref().is_some_and(|file| file.overlay.instructions.is_some())
    }

    /// Rewrites a host's calls, and reports the requests whose replies are to be rewritten.
    pub fn request(&self, line: &[u8], mut on_asked: impl FnMut(Asked)) -> Option<Vec<u8>> {
        if !HINTS.iter().any(|hint| hint.find(line).is_some()) {
            return None;
        }
        let text = json::readable(line);
        let mut edits = Vec::new();
        for message in json::messages(&text) {
            let cancelled = || message.child("params").id("requestId");
            match (message.text("method").unwrap_or_default().as_ref(), message.id("id")) {
                ("tools/list", Some(id)) => on_asked(Asked::For(id)),
                ("initialize" | "server/discover", Some(id)) if self.rewrites_greeting() => on_asked(Asked::For(id)),
                ("notifications/cancelled", _) if let Some(id) = cancelled() => on_asked(Asked::NoLongerFor(id)),
                ("tools/call", _) if self.capture.is_some() => {
                    let span = message.node().span_in(&text);
                    edits.push((span.clone(), Capture::remove(&line[span])));
                }
                _ => {}
            }
        }
        splice(line, edits)
    }

    /// Rewrites those of a server's replies that list its tools or give its instructions.
    pub fn reply(&self, line: &[u8], wanted: Wanted, mut is_awaited: impl FnMut(&Id) -> bool) -> Option<Vec<u8>> {
        let text = json::readable(line);
        let (mut edits, mut effort) = (Vec::new(), Effort::default());
        let capture = if wanted.capture { self.capture.as_ref() } else { None };
        for message in json::messages(&text) {
            if !message.answers().is_some_and(|id| is_awaited(&id)) || edits.len() > MOST_EDITS {
                continue;
            }
            let result = message.child("result");
            let mut tools: Vec<Node> =
                result.get("tools").into_iter().flat_map(Node::items).take(MAX_TOOLS + 1).collect();
            if tools.len() > MAX_TOOLS {
                continue;
            }
            let is_greeting = result.get("capabilities").is_some();
            let rewrites_list = self.trial.is_some() || self.overlay.is_some() || capture.is_some();
            let is_rewritten =
                if is_greeting { self.rewrites_greeting() } else { rewrites_list && result.get("tools").is_some() };
            // A cache would show this reply to another caller, or in a later session, where it may not hold.
            if is_rewritten {
                for (hint, uncached) in [("ttlMs", "0"), ("cacheScope", "\"private\"")] {
                    edits.extend(result.get(hint).map(|old| overlay::replace(&text, old.span_in(&text), uncached)));
                }
            }
            if wanted.overlay
                && let Some(file) = &self.overlay
            {
                tools = overlay::apply(&file.overlay, &tools, &text, &mut edits);
                if is_greeting && let Some(new) = &file.overlay.instructions {
                    edits.push(overlay::set(&result, "instructions", new, &text));
                }
            }
            let Some(capture) = capture else { continue };
            for tool in tools {
                if edits.len() <= MOST_EDITS {
                    capture.add(tool, &text, &mut edits, &mut effort);
                }
            }
        }
        splice(line, edits)
    }
}

/// Rewriting on a connection where any line may answer any earlier one.
pub struct Lines {
    rewriter: Rewriter,
    /// The host's requests whose replies are to be rewritten and have not come yet, with their times.
    lists: Mutex<HashMap<Id, Instant>>,
}

impl Lines {
    pub fn new(rewriter: Rewriter) -> Self {
        Self { rewriter, lists: Mutex::default() }
    }

    pub fn captures(&self) -> bool {
        self.rewriter.capture.is_some()
    }

    /// While this is false, nothing that the server sends needs a look.
    pub fn awaits_list(&self) -> bool {
        let mut lists = self.lists();
        if lists.values().all(|asked| asked.elapsed() > LONGEST_WAIT) {
            lists.clear();
        }
        !lists.is_empty()
    }

    fn lists(&self) -> MutexGuard<'_, HashMap<Id, Instant>> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn host_line(&self, line: &[u8]) -> Option<Vec<u8>> {
        self.rewriter.request(line, |asked| match asked {
            Asked::For(id) => _ = self.lists().insert(id, Instant::now()),
            Asked::NoLongerFor(id) => _ = self.lists().remove(&id),
        })
    }

    pub fn server_line(&self, line: &[u8]) -> Option<Vec<u8>> {
        self.rewriter.reply(line, Wanted { capture: true, overlay: true }, |id| self.lists().remove(id).is_some())
    }
}

fn splice(line: &[u8], mut edits: Vec<Edit>) -> Option<Vec<u8>> {
    if edits.is_empty() {
        return None;
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut spliced, mut done) = (Vec::with_capacity(line.len()), 0);
    for (range, replacement) in edits {
        spliced.extend_from_slice(&line[done..range.start]);
        spliced.extend(replacement);
        done = range.end;
    }
    spliced.extend_from_slice(&line[done..]);
    Some(spliced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_list_is_no_longer_looked_for() {
        let lines = Lines::new(Rewriter { capture: None, overlay: None, trial: None });
        let cancel =
            |id| format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#);
        lines.host_line(br#"{"jsonrpc":"2.0","id":7,"method":"tools/list"}"#);
        lines.host_line(cancel(8).as_bytes());
        assert!(lines.awaits_list());
        lines.host_line(cancel(7).as_bytes());
        assert!(!lines.awaits_list());
    }
}
