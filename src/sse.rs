//! Reads server-sent events as they stream by. The lexer holds none of their data, which can be of any size.

use std::time::Duration;

use crate::routing::model::text::BYTE_ORDER_MARK;

const DATA: &[u8] = b"data:";
/// The rest of a longer line is ignored, unless it is data.
const LONGEST_LINE: usize = 4100;

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// Each data line begins with a piece that is not from the input: an empty one for the first, and else a newline.
    Data(&'a [u8]),
    /// The end of an event that had data.
    End(Kind),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Message,
    /// The HTTP+SSE transport's first event, which names the address to post to.
    Endpoint,
    Other,
}

pub type Event = (Kind, Vec<u8>);

#[derive(Default)]
pub struct Lexer {
    /// The line so far, without any data.
    line: Vec<u8>,
    is_after_return: bool,
    has_data: bool,
    /// The kind that the current event has so far.
    pub kind: Kind,
    pending_id: Option<Vec<u8>>,
    /// The id of the last whole event that had one, after which a stream can be resumed.
    pub id: Option<Vec<u8>>,
    pub retry: Option<Duration>,
}

impl Lexer {
    /// For a stream of which a part was lost, most likely within a long event's data.
    pub fn in_mid_event() -> Self {
        Self { line: b":".into(), has_data: true, ..Self::default() }
    }

    /// Takes bytes off `input` up to the next piece; all of them if there is none.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        loop {
            let &byte = input.first()?;
            let is_after_return = std::mem::replace(&mut self.is_after_return, byte == b'\r');
            let mut used = 1;
            let mut piece = None;
            match byte {
                b'\n' if is_after_return => {}
                b'\r' | b'\n' => piece = self.end_line(),
                _ if self.line.len() < DATA.len() => {
                    self.line.push(byte);
                    if self.line == DATA {
                        piece = Some(self.begin_data());
                    } else if self.line == BYTE_ORDER_MARK {
                        self.line.clear();
                    }
                }
                // One space may come before the data.
                _ if self.line == DATA => {
                    self.line.push(b' ');
                    used = usize::from(byte == b' ');
                }
                _ => {
                    used = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
                    if self.line.starts_with(DATA) {
                        piece = Some(Piece::Data(&input[..used]));
                    } else {
                        self.line.extend(input[..used].iter().take(LONGEST_LINE - self.line.len()));
                    }
                }
            }
            *input = &input[used..];
            if piece.is_some() {
                return piece;
            }
        }
    }

    /// For a reader that wants each event whole. `data` holds what has come of the next one.
    pub fn next_event(&mut self, input: &mut &[u8], data: &mut Vec<u8>) -> Option<Event> {
        loop {
            match self.next(input)? {
                Piece::Data(more) => data.extend_from_slice(more),
                Piece::End(kind) => return Some((kind, std::mem::take(data))),
            }
        }
    }

    fn begin_data(&mut self) -> Piece<'static> {
        Piece::Data(if std::mem::replace(&mut self.has_data, true) { b"\n" } else { b"" })
    }

    fn end_line(&mut self) -> Option<Piece<'static>> {
        let (mut parts, mut piece) = (self.line.splitn(2, |&byte| byte == b':'), None);
        match (parts.next()?, parts.next().map(|value| value.strip_prefix(b" ").unwrap_or(value))) {
            (b"", None) => {
                self.id = self.pending_id.take().or(self.id.take());
                let kind = std::mem::take(&mut self.kind);
                piece = std::mem::take(&mut self.has_data).then_some(Piece::End(kind));
            }
            (b"data", None) => piece = Some(self.begin_data()),
            (b"event", None | Some(b"" | b"message")) => self.kind = Kind::Message,
            (b"event", Some(b"endpoint")) => self.kind = Kind::Endpoint,
            (b"event", _) => self.kind = Kind::Other,
            (b"id", id) => self.pending_id = Some(id.unwrap_or_default().to_vec()),
            (b"retry", Some(millis)) => {
                self.retry = String::from_utf8_lossy(millis).parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        self.line.clear();
        piece
    }
}

/// A stream's events, and its last id.
#[cfg(any(test, fuzzing))]
pub fn read_all(stream: &[u8], chunk: usize) -> (Vec<Event>, Option<Vec<u8>>) {
    let (mut lexer, mut data, mut events) = (Lexer::default(), Vec::new(), Vec::new());
    for mut input in stream.chunks(chunk) {
        events.extend(std::iter::from_fn(|| lexer.next_event(&mut input, &mut data)));
    }
    (events, lexer.id)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_whole_events_with_data_count() {
        let stream =
            "\u{feff}data:a\n\n: ping\n\nevent: endpoint\nid: 1\n\ndata\ndata:  b\nevent:x\n\nid: 2\ndata: cut";
        let events = vec![(Kind::Message, b"a".to_vec()), (Kind::Other, b"\n b".to_vec())];
        assert_eq!(read_all(stream.as_bytes(), 3), (events, Some(b"1".to_vec())));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn events_come_back_as_sent_however_the_stream_is_cut(
            sent in prop::collection::vec((any::<bool>(), "[a :\né]{0,12}"), 0..5),
            newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            chunk in 1..40usize,
        ) {
            let written = sent.iter().map(|(is_endpoint, data)| {
                let name = if *is_endpoint { "event: endpoint" } else { ": data: no" };
                format!("{name}\ndata: {}\n\n", data.replace('\n', "\ndata: ")).replace('\n', newline)
            });
            let kind = |is_endpoint| if is_endpoint { Kind::Endpoint } else { Kind::Message };
            let wanted: Vec<_> = sent.iter().map(|(is_endpoint, data)| (kind(*is_endpoint), data.clone().into_bytes())).collect();
            prop_assert_eq!(read_all(written.collect::<String>().as_bytes(), chunk).0, wanted);
        }
    }
}
