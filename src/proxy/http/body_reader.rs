//! Makes messages of a copied body: unpacked, taken out of their events, and skimmed if they are long.

use super::body::Failure;
use super::budget::{Budget, Reservation};
use super::coding::{Coding, Decoder, PIECE};
use crate::proxy::line_reader::{Line, LineReader};
use crate::sse::{Kind, Lexer, Piece};

#[derive(Default)]
pub struct BodyReader {
    decoder: Option<Box<Decoder>>,
    /// A body that is one message has no lexer.
    lexer: Option<Box<Lexer>>,
    reader: LineReader,
    /// Whether part of the message under way was lost.
    is_spoilt: bool,
    reservation: Reservation,
}

impl BodyReader {
    pub fn new(is_stream: bool, coding: Option<Coding>) -> Self {
        Self {
            decoder: coding.map(|coding| Decoder::new(coding).into()),
            lexer: is_stream.then(Box::default),
            ..Self::default()
        }
    }

    pub fn has_begun(&self) -> bool {
        self.reader.held() > 0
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

    pub fn feed(&mut self, bytes: &[u8], budget: &Budget, each: &mut impl FnMut(Kind, Line)) -> Result<(), Failure> {
        for piece in bytes.chunks(if self.decoder.is_some() { PIECE } else { usize::MAX }) {
            let plain = self.decoder.as_mut().map(|decoder| decoder.feed(piece)).transpose()?;
            self.feed_plain(plain.as_deref().unwrap_or(piece), each);
            self.reservation.cover(self.reader.held() + self.decoder.as_deref().map_or(0, Decoder::held), budget)?;
        }
        Ok(())
    }

    fn feed_plain(&mut self, mut bytes: &[u8], each: &mut impl FnMut(Kind, Line)) {
        let Some(lexer) = &mut self.lexer else { return self.reader.extend(bytes) };
        while let Some(piece) = lexer.next(&mut bytes) {
            match piece {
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
