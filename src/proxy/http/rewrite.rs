//! Frames HTTP bodies for the rewriter. A body that needs no change keeps its bytes, compressed or not.

use std::borrow::Cow;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use hyper::{HeaderMap, header};

use super::body::{Failure, Relayed};
use super::coding::{Coding, Decoder};
use crate::proxy::capture::{Capture, ToArgument};
use crate::proxy::json_filter::JsonFilter;
use crate::proxy::rewriter::Rewriter;
use crate::sse::{Kind, Lexer, Piece};

/// A longer call is rewritten as it streams; a longer tool list passes as it is.
const LONGEST_CALL_HELD: usize = 4 << 20;
const LONGEST_LIST_HELD: usize = 16 << 20;

/// Gives a message's new bytes, if they change. It adds and removes no newline.
pub trait Edit: FnMut(Kind, &[u8]) -> Option<Vec<u8>> {}
impl<F: FnMut(Kind, &[u8]) -> Option<Vec<u8>>> Edit for F {}

pub fn changed(bytes: Cow<[u8]>) -> Option<Vec<u8>> {
    if let Cow::Owned(bytes) = bytes { Some(bytes) } else { None }
}

fn safely(edit: &mut dyn Edit, kind: Kind, message: &[u8]) -> Option<Vec<u8>> {
    catch_unwind(AssertUnwindSafe(|| edit(kind, message))).ok()?.filter(|new| new != message)
}

fn forget_old_body(headers: &mut HeaderMap) {
    for name in ["content-length", "content-encoding", "content-digest", "repr-digest", "content-md5", "etag"] {
        headers.remove(name);
    }
}

/// False if the body is over the limit, and so as it was.
async fn whole(
    body: &mut Relayed,
    headers: &mut HeaderMap,
    limit: usize,
    mut edit: impl Edit,
) -> Result<bool, Failure> {
    let Some(held) = body.hold(limit).await? else { return Ok(false) };
    let plain = Coding::of(headers).and_then(|coding| Decoder::new(coding).feed(held).ok());
    if let Some(new) = safely(&mut edit, Kind::Message, plain.as_deref().unwrap_or(held)) {
        forget_old_body(headers);
        headers.insert(header::CONTENT_LENGTH, new.len().into());
        *held = new.into();
    }
    Ok(true)
}

fn streaming(body: &mut Relayed, headers: &mut HeaderMap, stage: Stage) -> Result<(), Failure> {
    let coding = Coding::of(headers);
    if coding == Some(Coding::Unknown) {
        return Ok(());
    }
    forget_old_body(headers);
    body.filter(Filter { decoder: coding.map(Decoder::new), stage })
}

/// Returns whether the request asks for a tool list.
pub async fn request(rewriter: &Rewriter, body: &mut Relayed, headers: &mut HeaderMap) -> Result<bool, Failure> {
    let mut asks_for_list = false;
    let remove = |_, message: &[u8]| changed(rewriter.request(message, |_| asks_for_list = true));
    if !whole(body, headers, LONGEST_CALL_HELD, remove).await? && rewriter.capture.is_some() {
        streaming(body, headers, Stage::Call(Some(Capture::streaming_remover())))?;
    }
    Ok(asks_for_list)
}

pub async fn json_reply(body: &mut Relayed, headers: &mut HeaderMap, edit: impl Edit) -> Result<(), Failure> {
    whole(body, headers, LONGEST_LIST_HELD, edit).await.map(drop)
}

/// Only events of the given kinds are held until they are whole.
pub fn events(
    body: &mut Relayed,
    headers: &mut HeaderMap,
    kinds: &'static [Kind],
    edit: Box<dyn Edit>,
) -> Result<(), Failure> {
    streaming(body, headers, Stage::Events(Events::new(kinds, edit)))
}

enum Stage {
    Call(Option<JsonFilter<ToArgument>>),
    Events(Events),
}

pub struct Filter {
    decoder: Option<Decoder>,
    stage: Stage,
}

impl Filter {
    pub fn feed(&mut self, input: &[u8], is_last: bool) -> std::io::Result<Vec<u8>> {
        let plain =
            self.decoder.as_mut().filter(|_| !input.is_empty()).map(|decoder| decoder.feed(input)).transpose()?;
        let (input, mut output) = (plain.as_deref().unwrap_or(input), Vec::new());
        match &mut self.stage {
            Stage::Call(filter) => {
                filter.iter_mut().for_each(|filter| filter.feed(input, &mut output));
                filter.take_if(|_| is_last).into_iter().for_each(|filter| filter.finish(&mut output));
            }
            Stage::Events(events) => events.feed(input, is_last, &mut output),
        }
        Ok(output)
    }
}

pub struct Events {
    lexer: Lexer,
    kinds: &'static [Kind],
    edit: Box<dyn Edit>,
    /// What has come of the current event and has not left, and where its data lines' values are in that.
    held: Vec<u8>,
    lines: Vec<Range<usize>>,
    is_passing: bool,
}

impl Events {
    pub fn new(kinds: &'static [Kind], edit: Box<dyn Edit>) -> Self {
        Self { lexer: Lexer::default(), kinds, edit, held: Vec::new(), lines: Vec::new(), is_passing: false }
    }

    pub fn feed(&mut self, mut input: &[u8], is_last: bool, output: &mut Vec<u8>) {
        while !input.is_empty() {
            let before = input;
            let piece = self.lexer.next(&mut input);
            self.held.extend_from_slice(&before[..before.len() - input.len()]);
            let end = self.held.len();
            match (piece, self.lines.last_mut()) {
                (Some(Piece::Line { is_first }), _) => {
                    self.is_passing |= is_first && !self.kinds.contains(&self.lexer.kind());
                    self.lines.extend((!self.is_passing).then_some(end..end));
                }
                (Some(Piece::Data(data)), Some(line)) => {
                    *line = if Range::is_empty(line) { end - data.len() } else { line.start }..end
                }
                (Some(Piece::End(kind)), _) => self.end_event(kind, output),
                _ => {}
            }
            self.is_passing |= self.held.len() > LONGEST_LIST_HELD;
        }
        if is_last || self.is_passing || self.lines.is_empty() {
            self.lines.clear();
            output.extend(std::mem::take(&mut self.held));
        }
    }

    fn end_event(&mut self, kind: Kind, output: &mut Vec<u8>) {
        let (held, lines) = (std::mem::take(&mut self.held), std::mem::take(&mut self.lines));
        let mut done = 0;
        if !std::mem::take(&mut self.is_passing) {
            let data = lines.iter().map(|line| &held[line.clone()]).collect::<Vec<_>>().join(&b'\n');
            let new = safely(&mut *self.edit, kind, &data);
            for (line, new) in lines.iter().zip(new.iter().flat_map(|new| new.split(|&byte| byte == b'\n'))) {
                output.extend([&held[done..line.start], new].concat());
                done = line.end;
            }
        }
        output.extend_from_slice(&held[done..]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_data_of_wanted_events_changes_however_the_stream_is_cut(
            lines in prop::collection::vec("data: ?[x ]{0,3}|data|: x|id: 1|", 0..12),
            newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            chunk in 1..30usize,
        ) {
            let stream = format!("{}\n\nevent: other\ndata: x\n\ndata: x", lines.join("\n")).replace('\n', newline);
            let double = |_, data: &[u8]| Some(String::from_utf8_lossy(data).replace('x', "yy").into_bytes());
            let (mut events, mut output) = (Events::new(&[Kind::Message], Box::new(double)), Vec::new());
            stream.as_bytes().chunks(chunk).for_each(|input| events.feed(input, false, &mut output));
            events.feed(&[], true, &mut output);
            let edited = lines.iter().map(|line| if line.starts_with("data") { line.replace('x', "yy") } else { line.clone() });
            let wanted = format!("{}\n\nevent: other\ndata: x\n\ndata: x", edited.collect::<Vec<_>>().join("\n"));
            prop_assert_eq!(String::from_utf8(output).unwrap(), wanted.replace('\n', newline));
        }
    }
}
