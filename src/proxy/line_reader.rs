//! Gathers one side's bytes into lines. A long line is boiled down to the members that the tap reads.

use super::json_filter::{Action, JsonFilter, Place};
use crate::routing::model::catalog::REQUEST_ARGUMENT;
use crate::routing::model::operation::{may_be_forwarded, may_hold_choice};
use crate::routing::model::text::BYTE_ORDER_MARK;

/// A line up to this long is read whole.
const WHOLE: usize = 64 << 10;
/// The most that may be left of a line after skimming, which makes it the limit on one page of tools.
const SKIMMED: usize = 16 << 20;

/// An object of which only the presence matters.
const HOLLOW: Place = |_| Action::Cut;

fn in_message(key: &str) -> Action {
    match key {
        "jsonrpc" | "id" | "method" => Action::Keep,
        "params" | "result" => Action::Enter(in_params_or_result),
        "error" | "inputResponses" => Action::Enter(HOLLOW),
        _ => Action::Cut,
    }
}

fn in_params_or_result(key: &str) -> Action {
    match key {
        "name" | "_meta" | "clientInfo" | "cursor" | "requestId" | "requestState" => Action::Keep,
        "tools" | "nextCursor" | "isError" | "resultType" | "task" | "taskId" | "status" | "instructions" => {
            Action::Keep
        }
        // This is the result within a task.
        "result" => Action::Enter(|key| if key == "isError" { Action::Keep } else { Action::Cut }),
        "error" | "inputResponses" => Action::Enter(HOLLOW),
        "arguments" => Action::Enter(in_arguments),
        _ => Action::Cut,
    }
}

fn in_arguments(key: &str) -> Action {
    let in_forwarded: Place = |key| if may_hold_choice(key) { Action::Peek(HOLLOW) } else { Action::Cut };
    match key {
        REQUEST_ARGUMENT => Action::Keep,
        _ if may_hold_choice(key) => Action::Peek(HOLLOW),
        _ if may_be_forwarded(key) => Action::Peek(in_forwarded),
        _ => Action::Cut,
    }
}

#[derive(Debug, Default)]
enum Mode {
    #[default]
    Whole,
    Skimming(Box<JsonFilter>),
    /// The line is no JSON: a progress bar, say.
    Noise,
    TooLong,
}

/// A finished line, or word that a message was beyond the limit.
pub enum Line<'a> {
    Whole(&'a [u8]),
    /// Without its content and most of its arguments.
    Skimmed(&'a [u8]),
    TooLong,
}

#[derive(Debug, Default)]
pub struct LineReader {
    line: Vec<u8>,
    mode: Mode,
}

impl LineReader {
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(Line)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end]);
            self.end_line(&mut each);
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes);
    }

    pub fn held(&self) -> usize {
        self.line.len() + if let Mode::Skimming(filter) = &self.mode { filter.held() } else { 0 }
    }

    /// Ends a line that has no newline.
    pub fn end_line(&mut self, mut each: impl FnMut(Line)) {
        match std::mem::take(&mut self.mode) {
            Mode::Whole => each(Line::Whole(&self.line)),
            Mode::Skimming(_) => each(Line::Skimmed(&self.line)),
            Mode::TooLong => each(Line::TooLong),
            Mode::Noise => {}
        }
        self.line.clear();
        self.line.shrink_to(WHOLE);
    }

    /// Adds to the line, whatever the bytes are.
    pub fn extend(&mut self, bytes: &[u8]) {
        match &mut self.mode {
            Mode::Whole if self.line.len() + bytes.len() <= WHOLE => self.line.extend_from_slice(bytes),
            Mode::Whole => {
                let start = std::mem::take(&mut self.line);
                let first = start
                    .iter()
                    .chain(bytes)
                    .find(|byte| !byte.is_ascii_whitespace() && !BYTE_ORDER_MARK.contains(byte));
                let is_json = matches!(first, Some(b'{' | b'['));
                self.mode = if is_json { Mode::Skimming(JsonFilter::new(in_message).into()) } else { Mode::Noise };
                self.extend(&start);
                self.extend(bytes);
            }
            Mode::Skimming(filter) => {
                filter.feed(bytes, &mut self.line);
                if self.line.len() + filter.held() > SKIMMED {
                    *self = Self { line: Vec::new(), mode: Mode::TooLong };
                }
            }
            Mode::Noise | Mode::TooLong => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(stream: &str) -> Vec<Option<String>> {
        let (mut reader, mut lines) = (LineReader::default(), Vec::new());
        for chunk in stream.as_bytes().chunks(50_000) {
            reader.feed(chunk, |line| match line {
                Line::Whole(bytes) | Line::Skimmed(bytes) => {
                    lines.push(Some(String::from_utf8(bytes.to_vec()).unwrap()))
                }
                Line::TooLong => lines.push(None),
            });
        }
        lines
    }

    #[test]
    fn a_long_reply_keeps_what_stands_between_and_after_its_bulk() {
        let bulk = r#"\"isError\":false \\"#.repeat(10_000);
        let reply = format!(r#"{{"result":{{"content":["{bulk}"],"isError":true,"more":"{bulk}"}},"id":7}}"#);
        assert_eq!(
            lines(&format!("{reply}\nnext\n")),
            [Some(r#"{"result":{"isError":true},"id":7}"#.into()), Some("next".into())]
        );
    }

    #[test]
    fn a_long_call_keeps_its_short_choices() {
        let call = |action: &str| format!(r#"{{"params":{{"arguments":{{"action":{action},"method":"get"}}}}}}"#);
        let long = call(&format!("\"{}\"", "x".repeat(2 * WHOLE)));
        assert_eq!(lines(&format!("{long}\n")), [Some(call("null"))]);
    }

    #[test]
    fn a_message_past_the_limit_is_reported_and_noise_is_not() {
        let bulk = "x".repeat(SKIMMED + 1);
        assert_eq!(lines(&format!("{bulk}\n{{\"id\":\"{bulk}\"}}\nnext\n")), [None, Some("next".into())]);
    }
}
