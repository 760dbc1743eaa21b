//! Reads server-sent events as they stream by. The lexer holds none of their data, which can be of any size.

use std::time::Duration;

/// The rest of a longer field name, event name or id is ignored.
const LONGEST_NAME: usize = 16;
const LONGEST_VALUE: usize = 4096;

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// A data line begins. Lines after an event's first stand for a newline.
    Line {
        is_first: bool,
    },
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

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Name,
    /// One space may come before the value.
    AfterColon,
    Value,
}

#[derive(Default)]
pub struct Lexer {
    state: State,
    name: Vec<u8>,
    value: Vec<u8>,
    is_after_return: bool,
    has_data: bool,
    kind: Kind,
    pending_id: Option<Vec<u8>>,
    /// The id of the last whole event that had one, after which a stream can be resumed.
    pub id: Option<Vec<u8>>,
    pub retry: Option<Duration>,
}

impl Lexer {
    /// For a stream of which a part was lost, most likely within a long event's data.
    pub fn in_mid_event() -> Self {
        Self { state: State::Value, has_data: true, ..Self::default() }
    }

    /// The kind that the current event has so far.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Takes bytes off `input` up to the next piece; all of them if there is none.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        loop {
            let &byte = input.first()?;
            let is_after_return = std::mem::replace(&mut self.is_after_return, byte == b'\r');
            let mut used = 1;
            let mut piece = None;
            match (self.state, byte) {
                (_, b'\n') if is_after_return => {}
                (_, b'\r' | b'\n') => piece = self.end_line(),
                (State::Name, b':') => {
                    self.state = State::AfterColon;
                    piece = self.begin_data();
                }
                (State::Name, _) if self.name.len() < LONGEST_NAME => self.name.push(byte),
                (State::Name, _) => {}
                (State::AfterColon, b' ') => self.state = State::Value,
                (State::AfterColon | State::Value, _) => {
                    self.state = State::Value;
                    used = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
                    if self.field() == b"data" {
                        piece = Some(Piece::Data(&input[..used]));
                    } else {
                        self.value.extend(input[..used].iter().take(LONGEST_VALUE - self.value.len()));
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
                Piece::Line { is_first: true } => {}
                Piece::Line { is_first: false } => data.push(b'\n'),
                Piece::Data(more) => data.extend_from_slice(more),
                Piece::End(kind) => return Some((kind, std::mem::take(data))),
            }
        }
    }

    fn field(&self) -> &[u8] {
        self.name.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.name)
    }

    fn begin_data(&mut self) -> Option<Piece<'static>> {
        (self.field() == b"data").then(|| Piece::Line { is_first: !std::mem::replace(&mut self.has_data, true) })
    }

    fn end_line(&mut self) -> Option<Piece<'static>> {
        let mut piece = None;
        match (self.state, self.field(), self.value.as_slice()) {
            (State::Name, b"", _) => {
                self.id = self.pending_id.take().or(self.id.take());
                let kind = std::mem::take(&mut self.kind);
                piece = std::mem::take(&mut self.has_data).then_some(Piece::End(kind));
            }
            (State::Name, b"data", _) => piece = self.begin_data(),
            (_, b"event", b"" | b"message") => self.kind = Kind::Message,
            (_, b"event", b"endpoint") => self.kind = Kind::Endpoint,
            (_, b"event", _) => self.kind = Kind::Other,
            (_, b"id", id) => self.pending_id = Some(id.to_vec()),
            (_, b"retry", millis) => {
                self.retry = String::from_utf8_lossy(millis).parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        self.state = State::Name;
        self.name.clear();
        self.value.clear();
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
        assert_eq!(read_all(stream.as_bytes(), 3).0, [(Kind::Message, b"a".to_vec()), (Kind::Other, b"\n b".to_vec())]);
        let mut lexer = Lexer::default();
        let mut input = stream.as_bytes();
        while lexer.next(&mut input).is_some() {}
        assert_eq!(lexer.id, Some(b"1".to_vec()));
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
