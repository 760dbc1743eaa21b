//! Where a body ends, and which of the bytes on the wire are its own.

use hyper::body::Bytes;

use crate::proxy::http::message::Headers;

/// Of a chunk's size with its extensions, or of a trailer.
const LONGEST_LINE: usize = 16 << 10;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it is not valid HTTP")]
pub struct Malformed;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Framing {
    /// This many bytes are left.
    Length(u64),
    Chunked(Chunk),
    UntilClosed,
    /// Nobody can tell any more where the next message begins.
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Chunk {
    Size,
    Data(u64),
    End,
    Trailers,
}

impl Framing {
    pub const DONE: Self = Self::Length(0);
    pub const CHUNKED: Self = Self::Chunked(Chunk::Size);

    /// What a message's headers say, if they say anything. An old message is one in HTTP/1.0.
    pub fn declared(headers: &Headers, is_old: bool) -> Result<Option<Self>, Malformed> {
        let mut codings = headers.all("transfer-encoding");
        if let Some(coding) = codings.next() {
            let is_chunked = coding.eq_ignore_ascii_case(b"chunked") && codings.next().is_none();
            return if is_chunked && !is_old { Ok(Some(Self::CHUNKED)) } else { Err(Malformed) };
        }
        let add =
            |length: u64, &digit: &u8| length.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into());
        let agree = |declared: Option<u64>, digits: &[u8]| {
            let length = digits.iter().try_fold(0, add).filter(|_| !digits.is_empty());
            length.filter(|&length| declared.is_none_or(|other| other == length)).map(Some).ok_or(Malformed)
        };
        Ok(headers.listed("content-length").try_fold(None, agree)?.map(Self::Length))
    }

    /// Takes the body's next bytes off `unread`. There are none if it is done, or if more must be read first.
    pub fn next(&mut self, unread: &mut Bytes) -> Result<Option<Bytes>, Malformed> {
        self.advance(unread).inspect_err(|_| *self = Self::Lost)
    }

    fn advance(&mut self, unread: &mut Bytes) -> Result<Option<Bytes>, Malformed> {
        while !unread.is_empty() || *self == Self::Lost {
            let mut take = |left: &mut u64| {
                let bytes = unread.split_to(usize::try_from(*left).unwrap_or(usize::MAX).min(unread.len()));
                *left -= bytes.len() as u64;
                Ok(Some(bytes))
            };
            *self = match self {
                Self::Lost => return Err(Malformed),
                Self::Length(0) => break,
                Self::Chunked(Chunk::Data(0)) => Self::Chunked(Chunk::End),
                Self::Length(left) | Self::Chunked(Chunk::Data(left)) => return take(left),
                Self::UntilClosed => return Ok(Some(std::mem::take(unread))),
                Self::Chunked(chunk) => match (chunk, line(unread)?.as_deref()) {
                    (_, None) => break,
                    (Chunk::Size, Some(line)) => match httparse::parse_chunk_size(line) {
                        _ if !line[0].is_ascii_hexdigit() => return Err(Malformed),
                        Ok(httparse::Status::Complete((_, 0))) => Self::Chunked(Chunk::Trailers),
                        Ok(httparse::Status::Complete((_, size))) => Self::Chunked(Chunk::Data(size)),
                        _ => return Err(Malformed),
                    },
                    (Chunk::End, Some(b"\r\n")) => Self::CHUNKED,
                    (Chunk::Trailers, Some(b"\r\n")) => Self::DONE,
                    (Chunk::Trailers, _) => Self::Chunked(Chunk::Trailers),
                    (Chunk::End | Chunk::Data(_), _) => return Err(Malformed),
                },
            };
        }
        Ok(None)
    }
}

/// A whole line with its CRLF. A lone CR or LF is refused, since programs differ on what it means.
fn line(unread: &mut Bytes) -> Result<Option<Bytes>, Malformed> {
    let Some(end) = unread.iter().take(LONGEST_LINE).position(|byte| b"\r\n".contains(byte)) else {
        return if unread.len() < LONGEST_LINE { Ok(None) } else { Err(Malformed) };
    };
    match unread[end..] {
        [b'\r'] => Ok(None),
        [b'\r', b'\n', ..] => Ok(Some(unread.split_to(end + 2))),
        _ => Err(Malformed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The body, and what is left after it if it has ended.
    fn read(wire: &[u8], cut: usize) -> Result<(Vec<u8>, Option<Vec<u8>>), Malformed> {
        let (mut framing, mut unread, mut body) = (Framing::CHUNKED, Bytes::new(), Vec::new());
        for piece in wire.chunks(cut) {
            unread = [&unread, piece].concat().into();
            while let Some(bytes) = framing.next(&mut unread)? {
                body.extend(bytes);
            }
        }
        Ok((body, (framing == Framing::DONE).then(|| unread.into())))
    }

    #[test]
    fn chunks_that_programs_read_differently_are_refused() {
        let huge = "1".repeat(17) + "\r\n";
        let endless = format!("1;{}", "x".repeat(LONGEST_LINE));
        for wire in
            ["1\na\r\n", "1;\nx\r\n", "1;\rx\r\n", "1\r\nab\r\n", "\r\n\r\n", "+1\r\n", "0x1\r\n", &huge, &endless]
        {
            assert_eq!(read(wire.as_bytes(), 4096), Err(Malformed), "{wire:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_chunked_body_comes_back_however_it_is_cut(
            chunks in prop::collection::vec(("[0a\r\n]{1,20}", "(;a=b)?"), 0..5),
            trailers in "(a: b\r\n){0,2}",
            cut in 1..40usize,
        ) {
            let wire: String = chunks.iter().map(|(data, more)| format!("{:X}{more}\r\n{data}\r\n", data.len())).collect();
            let body: String = chunks.iter().map(|(data, _)| data.as_str()).collect();
            let read = read(format!("{wire}0\r\n{trailers}\r\nnext").as_bytes(), cut);
            prop_assert_eq!(read, Ok((body.into(), Some("next".into()))));
        }

        #[test]
        fn any_bytes_are_read_the_same_however_they_are_cut(wire in "([012;a\r\n]|\r\n){0,20}", cut in 1..5usize) {
            prop_assert_eq!(read(wire.as_bytes(), cut), read(wire.as_bytes(), 100));
        }
    }
}
