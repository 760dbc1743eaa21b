//! Makes messages of a copied body: unpacked, taken out of their events, and skimmed if they are long.

use super::coding::{Coding, Decoder};
use crate::proxy::line_reader::{Line, LineReader};
use crate::sse::{Kind, Lexer, Piece};

/// Compressed input is unpacked in pieces of this size, so that little of the output is in memory at once.
const PIECE: usize = 512;

#[derive(Default)]
pub struct Messages {
    decoder: Option<Decoder>,
    /// Absent for a body that is one message.
    lexer: Option<Box<Lexer>>,
    reader: LineReader,
    /// Whether part of the message under way was lost.
    is_spoilt: bool,
}

impl Messages {
    pub fn new(is_stream: bool, coding: Option<Coding>) -> Self {
        Self { decoder: coding.map(Decoder::new), lexer: is_stream.then(Box::default), ..Self::default() }
    }

    /// Whether a client could take the stream up again where it broke.
    pub fn is_resumable(&self) -> bool {
        self.lexer.as_ref().is_some_and(|lexer| lexer.id.is_some())
    }

    /// Goes on after the next event's end. False if nothing more can be read.
    pub fn skip_gap(&mut self) -> bool {
        let can_go_on = self.lexer.is_some() && self.decoder.is_none();
        *self = Self { lexer: Some(Lexer::in_mid_event().into()), is_spoilt: true, ..Self::default() };
        can_go_on
    }

    pub fn feed(&mut self, bytes: &[u8], each: &mut impl FnMut(Kind, Line)) -> std::io::Result<()> {
        let Some(mut decoder) = self.decoder.take() else {
            self.feed_plain(bytes, each);
            return Ok(());
        };
        let fed =
            bytes.chunks(PIECE).try_for_each(|piece| decoder.feed(piece).map(|plain| self.feed_plain(&plain, each)));
        self.decoder = Some(decoder);
        fed
    }

    fn feed_plain(&mut self, mut bytes: &[u8], each: &mut impl FnMut(Kind, Line)) {
        let Some(lexer) = &mut self.lexer else { return self.reader.extend(bytes) };
        while let Some(piece) = lexer.next(&mut bytes) {
            match piece {
                Piece::Line { is_first } => self.reader.extend(if is_first { b"" } else { b"\n" }),
                Piece::Data(data) => self.reader.extend(data),
                Piece::End(kind) => {
                    let mut reader = std::mem::take(&mut self.reader);
                    if !std::mem::take(&mut self.is_spoilt) {
                        reader.end_line(|line| each(kind, line));
                    }
                }
            }
        }
    }

    /// An event that was cut off does not count.
    pub fn finish(mut self, each: &mut impl FnMut(Kind, Line)) {
        if self.lexer.is_none() {
            self.reader.end_line(|line| each(Kind::Message, line));
        }
    }
}
