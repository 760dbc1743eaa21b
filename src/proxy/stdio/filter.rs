//! Frames one direction of a stdio connection into lines for the rewriter, holding back as little as it can.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::proxy::Side;
use crate::proxy::capture::Capture;
use crate::proxy::json_filter::JsonFilter;
use crate::proxy::rewriter::{Awaited, Rewriter, Wanted};

/// The longest lines that are held whole. A longer call is rewritten as it streams; a longer tool list passes as it is.
const LONGEST_CALL_HELD: usize = 1 << 20;
const LONGEST_LIST_HELD: usize = 16 << 20;

enum Line {
    NotBegun,
    Held(Vec<u8>),
    Filtered(JsonFilter),
    Passing,
}

pub struct Filter {
    rewriter: Arc<Rewriter>,
    awaited: Arc<Awaited>,
    side: Side,
    line: Line,
    output: Vec<u8>,
}

impl Filter {
    /// The filters of what the host sends, and of what the server sends.
    pub fn pair(rewriter: Rewriter) -> [Self; 2] {
        let shared = (Arc::new(rewriter), Arc::default());
        [Side::Host, Side::Server].map(|side| {
            let (rewriter, awaited) = shared.clone();
            Self { rewriter, awaited, side, line: Line::NotBegun, output: Vec::new() }
        })
    }

    /// The bytes to forward now that `input` has come.
    pub fn feed<'a>(&'a mut self, input: &'a [u8]) -> &'a [u8] {
        // Most of what a server sends needs no look, and is not copied.
        if !matches!(self.line, Line::Held(_)) && !self.wants_lines() {
            self.line = if input.ends_with(b"\n") { Line::NotBegun } else { Line::Passing };
            return input;
        }
        self.output.clear();
        self.output.shrink_to(1 << 18);
        let mut rest = input;
        while let Some(end) = memchr::memchr(b'\n', rest) {
            self.extend(&rest[..=end]);
            self.end_line();
            rest = &rest[end + 1..];
        }
        self.extend(rest);
        &self.output
    }

    /// What is left when the stream ends without a newline.
    pub fn finish(&mut self) -> &[u8] {
        self.output.clear();
        self.end_line();
        &self.output
    }

    fn wants_lines(&self) -> bool {
        self.side == Side::Host || self.awaited.has_any()
    }

    fn extend(&mut self, bytes: &[u8]) {
        if matches!(self.line, Line::NotBegun) && !bytes.is_empty() {
            self.line = if self.wants_lines() { Line::Held(Vec::new()) } else { Line::Passing };
        }
        let longest = if self.side == Side::Host { LONGEST_CALL_HELD } else { LONGEST_LIST_HELD };
        match &mut self.line {
            Line::Held(held) if held.len() + bytes.len() <= longest => held.extend_from_slice(bytes),
            Line::Held(held) => {
                let held = std::mem::take(held);
                self.line = match self.side {
                    Side::Host if self.rewriter.capture.is_some() => Line::Filtered(Capture::streaming_remover()),
                    Side::Host | Side::Server => Line::Passing,
                };
                self.extend(&held);
                self.extend(bytes);
            }
            Line::Filtered(filter) => filter.feed(bytes, &mut self.output),
            Line::NotBegun | Line::Passing => self.output.extend_from_slice(bytes),
        }
    }

    fn end_line(&mut self) {
        match std::mem::replace(&mut self.line, Line::NotBegun) {
            Line::Held(line) => {
                let wanted = Wanted { capture: true, overlay: true };
                let rewritten = catch_unwind(AssertUnwindSafe(|| match self.side {
                    Side::Host => self.rewriter.request(&line, &self.awaited),
                    Side::Server => self.rewriter.reply(&line, wanted, |id| self.awaited.take(id)),
                }));
                self.output.extend_from_slice(&rewritten.unwrap_or_default().unwrap_or(line));
            }
            Line::Filtered(mut filter) => filter.finish(&mut self.output),
            Line::NotBegun | Line::Passing => {}
        }
    }
}
