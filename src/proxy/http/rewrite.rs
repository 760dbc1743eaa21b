//! Frames HTTP bodies for the rewriter. A body that needs no change keeps its bytes, compressed or not.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Bytes, Frame};
use hyper::header::CONTENT_LENGTH;

use super::body::{Failure, Layer, Padded, Polled, Prefix, Stream, add_layer, whole};
use super::budget::{Budget, NoRoom, Reservation};
use super::coding::{Coding, Decoder, PIECE};
use super::message;
use crate::proxy::capture::Capture;
use crate::proxy::json_filter::JsonFilter;
use crate::proxy::rewriter::{Awaited, Rewriter};
use crate::sse::{Kind, Lexer, Piece};

/// A longer call is rewritten as it streams; a longer tool list passes as it is.
const LONGEST_CALL_HELD: usize = 4 << 20;
const LONGEST_LIST_HELD: usize = 16 << 20;
/// A streaming rewrite takes this much at a time, for which it needs no budget.
const PASSING: usize = 64 << 10;

/// Gives a message's new bytes, if they change. An edit adds and removes no newline.
pub trait Edit: FnMut(Kind, &[u8]) -> Option<Vec<u8>> {}
impl<F: FnMut(Kind, &[u8]) -> Option<Vec<u8>>> Edit for F {}

fn safely(edit: &mut dyn Edit, kind: Kind, message: &[u8]) -> Option<Vec<u8>> {
    catch_unwind(AssertUnwindSafe(|| edit(kind, message))).ok()?.filter(|new| new != message)
}

/// A request or a reply, with the budget from which what is held of it is taken.
pub struct Message<'a> {
    pub headers: &'a mut HeaderMap,
    pub body: &'a mut Stream,
    pub budget: &'a Budget,
}

/// Why a body was not edited whole, and stays as it was.
enum Unheld {
    TooLong,
    NoRoom,
}

impl Message<'_> {
    fn forget_old_body(&mut self) {
        message::remove(self.headers, |name| {
            matches!(name, "content-length" | "content-encoding" | "content-digest" | "repr-digest")
                || matches!(name, "content-md5" | "etag")
        });
    }

    /// Reads the body to its end, or until it is past the limit or the budget.
    async fn read_ahead(
        &mut self,
        limit: usize,
        reserved: &mut Reservation,
    ) -> Result<(Bytes, Option<Unheld>), Failure> {
        let mut held = Vec::new();
        while let Some(frame) = self.body.frame().await {
            let bytes = frame?.into_data().unwrap_or_default();
            if held.is_empty() && self.body.is_end_stream() {
                return Ok((bytes, None));
            }
            held.extend_from_slice(&bytes);
            if reserved.cover(held.len(), self.budget).is_err() {
                return Ok((held.into(), Some(Unheld::NoRoom)));
            } else if held.len() > limit {
                return Ok((held.into(), Some(Unheld::TooLong)));
            }
        }
        Ok((held.into(), None))
    }

    async fn edit_whole(&mut self, limit: usize, mut edit: impl Edit) -> Result<Option<Unheld>, Failure> {
        let mut reserved = Reservation::default();
        let (held, mut unheld) = self.read_ahead(limit, &mut reserved).await?;
        let coding = if unheld.is_none() { Coding::of(self.headers) } else { None };
        let plain = coding.and_then(|coding| coding.decode(&held, limit).ok());
        if plain.as_ref().is_some_and(|plain| plain.len() > limit) {
            unheld = Some(Unheld::TooLong);
        }
        if unheld.is_some() {
            add_layer(self.body, Prefix(reserved.until_written(held)));
            return Ok(unheld);
        }
        let Some(new) = safely(&mut edit, Kind::Message, plain.as_deref().unwrap_or(&held)) else {
            *self.body = whole(reserved.until_written(held));
            return Ok(None);
        };
        if new.len() > held.len() {
            reserved.cover(new.len(), self.budget)?;
        }
        self.forget_old_body();
        self.headers.insert(CONTENT_LENGTH, new.len().into());
        *self.body = whole(reserved.until_written(new));
        Ok(None)
    }

    fn edit_streaming(mut self, stage: Stage) {
        let coding = Coding::of(self.headers);
        if coding == Some(Coding::Unknown) {
            return;
        }
        let is_plain_call = coding.is_none() && matches!(stage, Stage::Call(_));
        let length = self.body.size_hint().exact();
        self.forget_old_body();
        let (decoder, budget, reserved) = (coding.map(Decoder::new), self.budget.clone(), Reservation::default());
        add_layer(self.body, Filter { decoder, stage, unread: Bytes::new(), has_ended: false, budget, reserved });
        if is_plain_call && let Some(length) = length {
            self.headers.insert(CONTENT_LENGTH, length.into());
            add_layer(self.body, Padded(length));
        }
    }
}

/// Returns whether the request asks for a tool list.
pub async fn request(rewriter: &Rewriter, mut request: Message<'_>) -> Result<bool, Failure> {
    let awaited = Awaited::default();
    let remove = |_, message: &[u8]| rewriter.request(message, &awaited);
    if request.edit_whole(LONGEST_CALL_HELD, remove).await?.is_some() && rewriter.capture.is_some() {
        request.edit_streaming(Stage::Call(Capture::streaming_remover()));
    }
    Ok(awaited.has_any())
}

pub async fn json_reply(mut reply: Message<'_>, edit: impl Edit) -> Result<(), Failure> {
    match reply.edit_whole(LONGEST_LIST_HELD, edit).await? {
        Some(Unheld::NoRoom) => Err(NoRoom.into()),
        Some(Unheld::TooLong) | None => Ok(()),
    }
}

/// Only events of the given kinds are held until they are whole.
pub fn events(reply: Message, kinds: &'static [Kind], edit: Box<dyn Edit>) {
    reply.edit_streaming(Stage::Events(Events::new(kinds, edit)));
}

enum Stage {
    Call(JsonFilter),
    Events(Events),
}

/// Rewrites a body as it streams by.
struct Filter {
    decoder: Option<Decoder>,
    stage: Stage,
    unread: Bytes,
    has_ended: bool,
    budget: Budget,
    /// For an unfinished event, and what the decoder remembers.
    reserved: Reservation,
}

impl Filter {
    /// Takes the next bytes through. Compressed ones go a little at a time, since they may grow a great deal.
    fn advance(&mut self) -> Result<Bytes, Failure> {
        let input = self.unread.split_to(self.unread.len().min(if self.decoder.is_some() { PIECE } else { PASSING }));
        let plain = self.decoder.as_mut().map(|decoder| decoder.feed(&input)).transpose()?;
        let (input, mut output) = (plain.as_deref().unwrap_or(&input), Vec::new());
        match &mut self.stage {
            Stage::Call(filter) if self.has_ended => filter.finish(&mut output),
            Stage::Call(filter) => filter.feed(input, &mut output),
            Stage::Events(events) => events.feed(input, self.has_ended, &mut output),
        }
        let event = if let Stage::Events(events) = &self.stage { events.held.len() } else { 0 };
        self.reserved.cover(event + self.decoder.as_ref().map_or(0, Decoder::held), &self.budget)?;
        let mut reserved = Reservation::default();
        reserved.cover(output.len().saturating_sub(PASSING), &self.budget)?;
        Ok(reserved.until_written(output))
    }
}

impl Layer for Filter {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        while !self.has_ended {
            // Other callers get their turn during a long unpacking.
            let turn = ready!(tokio::task::coop::poll_proceed(context));
            if self.unread.is_empty() {
                match ready!(inner.as_mut().poll_frame(context)) {
                    Some(frame) => self.unread = frame?.into_data().unwrap_or_default(),
                    None => self.has_ended = true,
                }
            }
            turn.made_progress();
            let output = self.advance()?;
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output))));
            }
        }
        Poll::Ready(None)
    }

    fn adds(&self) -> Option<u64> {
        self.has_ended.then_some(0)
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
                // With such a piece the lexer begins each data line.
                (Some(Piece::Data(start @ (b"" | b"\n"))), _) => {
                    self.is_passing |= start.is_empty() && !self.kinds.contains(&self.lexer.kind);
                    if !self.is_passing {
                        self.lines.push(end..end);
                    }
                }
                (Some(Piece::Data(data)), Some(line)) => {
                    *line = if Range::is_empty(line) { end - data.len() } else { line.start }..end
                }
                (Some(Piece::End(kind)), _) => self.end_event(kind, output),
                _ => {}
            }
            self.is_passing |= self.held.len() + size_of_val(&self.lines[..]) > LONGEST_LIST_HELD;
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
