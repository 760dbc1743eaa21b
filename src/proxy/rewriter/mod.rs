//! What `--capture` and `--overlay` change: instructions, tool lists and tool calls, in the named places.
//!
//! Messages are spliced, never re-serialised, so every other byte stays as it was sent. Each function gives a line's
//! new bytes, or `None` if the line passes as it is.

mod edits;
mod overlay;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memchr::memmem::Finder;

pub use self::edits::Edits;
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

    /// Rewrites a host's calls, and notes the requests whose replies are to be rewritten.
    pub fn request(&self, line: &[u8], awaited: &Awaited) -> Option<Vec<u8>> {
        if !HINTS.iter().any(|hint| hint.find(line).is_some()) {
            return None;
        }
        let text = json::readable(line);
        let mut edits = Edits::of(&text);
        for message in json::messages(&text) {
            let cancelled = || message.child("params").id("requestId");
            match (message.text("method").unwrap_or_default().as_ref(), message.id("id")) {
                ("tools/list", Some(id)) => awaited.add(id),
                ("initialize" | "server/discover", Some(id)) if self.rewrites_greeting() => awaited.add(id),
                ("notifications/cancelled", _) if let Some(id) = cancelled() => _ = awaited.take(&id),
                ("tools/call", _) if self.capture.is_some() => {
                    let span = message.node().span_in(&text);
                    edits.list.push((span.clone(), Capture::remove(&line[span])));
                }
                _ => {}
            }
        }
        edits.splice(line)
    }

    /// Rewrites those of a server's replies that list its tools or give its instructions.
    pub fn reply(&self, line: &[u8], wanted: Wanted, mut is_awaited: impl FnMut(&Id) -> bool) -> Option<Vec<u8>> {
        let text = json::readable(line);
        let (mut edits, mut effort) = (Edits::of(&text), Effort::default());
        let capture = if wanted.capture { self.capture.as_ref() } else { None };
        for message in json::messages(&text) {
            if !message.answers().is_some_and(|id| is_awaited(&id)) || edits.list.len() > MOST_EDITS {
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
            for (hint, uncached) in [("ttlMs", "0"), ("cacheScope", "\"private\"")] {
                if is_rewritten && let Some(old) = result.get(hint) {
                    edits.replace(old.span_in(&text), uncached);
                }
            }
            if wanted.overlay
                && let Some(file) = &self.overlay
            {
                tools = overlay::apply(&file.overlay, &tools, &mut edits);
                if is_greeting && let Some(new) = &file.overlay.instructions {
                    edits.set(&result, "instructions", new);
                }
            }
            let Some(capture) = capture else { continue };
            for tool in tools {
                if edits.list.len() <= MOST_EDITS {
                    capture.add(tool, &mut edits, &mut effort);
                }
            }
        }
        edits.splice(line)
    }
}

/// A host's requests whose replies are to be rewritten and have not come yet, with their times.
#[derive(Default)]
pub struct Awaited(Mutex<HashMap<Id, Instant>>);

impl Awaited {
    fn requests(&self) -> MutexGuard<'_, HashMap<Id, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, id: Id) {
        self.requests().insert(id, Instant::now());
    }

    pub fn take(&self, id: &Id) -> bool {
        self.requests().remove(id).is_some()
    }

    /// While this is false, nothing that the server sends needs a look.
    pub fn has_any(&self) -> bool {
        let mut requests = self.requests();
        if requests.values().all(|asked| asked.elapsed() > LONGEST_WAIT) {
            requests.clear();
        }
        !requests.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_list_is_no_longer_looked_for() {
        let (rewriter, awaited) = (Rewriter { capture: None, overlay: None, trial: None }, Awaited::default());
        let cancel =
            |id| format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#);
        rewriter.request(br#"{"jsonrpc":"2.0","id":7,"method":"tools/list"}"#, &awaited);
        rewriter.request(cancel(8).as_bytes(), &awaited);
        assert!(awaited.has_any());
        rewriter.request(cancel(7).as_bytes(), &awaited);
        assert!(!awaited.has_any());
    }
}
