//! Frames one direction of a stdio connection into lines for the rewriter, holding back as little as it can.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::proxy::Side;
use crate::proxy::capture::{Capture, ToArgument};
use crate::proxy::json_filter::JsonFilter;
use crate::proxy::rewriter::Lines;

/// The longest line that is held whole. A longer call is rewritten as it streams; a longer tool list passes as it is.
const fn longest_held(side: Side) -> usize {
    match side {
        Side::Host => 1 << 20,
        Side::Server => 16 << 20,
    }
}

enum Line {
    NotBegun,
    Held(Vec<u8>),
    Filtered(JsonFilter<ToArgument>),
    Passing,
}

pub struct Filter {
    rewriter: Arc<Lines>,
    side: Side,
    line: Line,
    output: Vec<u8>,
}

impl Filter {
    pub fn new(rewriter: Arc<Lines>, side: Side) -> Self {
        Self { rewriter, side, line: Line::NotBegun, output: Vec::new() }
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
        self.side == Side::Host || self.rewriter.awaits_list()
    }

    fn extend(&mut self, bytes: &[u8]) {
        if matches!(self.line, Line::NotBegun) && !bytes.is_empty() {
            self.line = if self.wants_lines() { Line::Held(Vec::new()) } else { Line::Passing };
        }
        match &mut self.line {
            Line::Held(held) if held.len() + bytes.len() <= longest_held(self.side) => held.extend_from_slice(bytes),
            Line::Held(held) => {
                let held = std::mem::take(held);
                self.line = match self.side {
                    Side::Host if self.rewriter.captures() => Line::Filtered(Capture::streaming_remover()),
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
                let rewritten = catch_unwind(AssertUnwindSafe(|| match self.side {
                    Side::Host => self.rewriter.host_line(&line),
                    Side::Server => self.rewriter.server_line(&line),
                }));
                self.output.extend_from_slice(&rewritten.unwrap_or_default().unwrap_or(line));
            }
            Line::Filtered(filter) => filter.finish(&mut self.output),
            Line::NotBegun | Line::Passing => {}
        }
    }
}
