//! Reads and writes a message's first line and headers.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use httparse::Status;
use hyper::ext::ReasonPhrase;
use hyper::http::uri::PathAndQuery;
use hyper::{Method, StatusCode, Uri};

use super::framing::{Framing, Malformed};
use crate::proxy::http::message::{Headers, Reply, Request};

const LONGEST_REQUEST_HEAD: usize = 64 << 10;
const LONGEST_REPLY_HEAD: usize = 400 << 10;
const MOST_HEADERS: usize = 100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not valid HTTP")]
    Malformed,
    #[error("its headers are too large")]
    TooLarge,
    #[error("the connection was closed")]
    Closed,
}

impl From<Malformed> for Unreadable {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// The length of a head that has come whole.
fn length(parsed: httparse::Result<usize>, unread: &[u8], longest: usize) -> Result<Option<usize>, Unreadable> {
    match parsed {
        Ok(Status::Complete(length)) if length <= longest => Ok(Some(length)),
        Ok(Status::Partial) if unread.len() < longest => Ok(None),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => Err(Unreadable::TooLarge),
        Err(_) => Err(Unreadable::Malformed),
    }
}

fn headers(head: &[u8], parsed: &[httparse::Header]) -> Headers {
    Headers::within(head, parsed.iter().map(|header| [header.name.as_bytes(), header.value]))
}

/// `line` is what the first line says.
pub struct Head<L> {
    pub line: L,
    pub headers: Headers,
    /// Whether it is in HTTP/1.0.
    pub is_old: bool,
    pub framing: Option<Framing>,
}

pub type RequestHead = Head<(Method, PathAndQuery)>;
pub type ReplyHead = Head<(StatusCode, Option<Box<ReasonPhrase>>)>;

impl<L> Head<L> {
    /// Whether its sender will use the connection again.
    pub fn keeps_alive(&self) -> bool {
        !self.is_old && !self.headers.listed("connection").any(|option| option.eq_ignore_ascii_case(b"close"))
    }
}

/// Takes a request's head off `unread`, if all of it is there.
pub fn take_request(unread: &mut Bytes) -> Result<Option<RequestHead>, Unreadable> {
    let (mut room, mut parsed) = ([MaybeUninit::uninit(); MOST_HEADERS], httparse::Request::new(&mut []));
    let status = parsed.parse_with_uninit_headers(unread, &mut room);
    let Some(length) = length(status, unread, LONGEST_REQUEST_HEAD)? else { return Ok(None) };
    let (mut headers, is_old) = (headers(&unread[..length], parsed.headers), parsed.version == Some(0));
    let framing = Framing::declared(&headers, is_old)?;
    // A program in front of the proxy may have gone by the other one.
    let has_two_ends = framing == Some(Framing::CHUNKED) && headers.get("content-length").is_some();
    if has_two_ends || headers.all("host").nth(1).is_some() {
        return Err(Unreadable::Malformed);
    }
    let method = Method::from_bytes(parsed.method.unwrap_or_default().as_bytes()).map_err(|_| Malformed)?;
    let target = match parsed.path.unwrap_or_default() {
        path if path.starts_with('/') => PathAndQuery::try_from(path).map_err(|_| Malformed)?,
        address => headers.take_host_from(&Uri::try_from(address).map_err(|_| Malformed)?),
    };
    unread.advance(length);
    Ok(Some(Head { line: (method, target), headers, is_old, framing }))
}

/// Takes a reply's head off `unread`, if all of it is there.
pub fn take_reply(unread: &mut Bytes, asked_by: &Method) -> Result<Option<ReplyHead>, Unreadable> {
    let (mut room, mut parsed) = ([MaybeUninit::uninit(); MOST_HEADERS], httparse::Response::new(&mut []));
    let status = httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, unread, &mut room);
    let Some(length) = length(status, unread, LONGEST_REPLY_HEAD)? else { return Ok(None) };
    let (headers, is_old) = (headers(&unread[..length], parsed.headers), parsed.version == Some(0));
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(|_| Malformed)?;
    let own_reason = parsed.reason.filter(|_| parsed.reason != status.canonical_reason());
    let reason = own_reason.and_then(|reason| ReasonPhrase::try_from(reason.as_bytes()).ok()).map(Box::new);
    let framing =
        if has_no_body(asked_by, status) { Some(Framing::DONE) } else { Framing::declared(&headers, is_old)? };
    unread.advance(length);
    Ok(Some(Head { line: (status, reason), headers, is_old, framing }))
}

pub fn has_no_body(method: &Method, status: StatusCode) -> bool {
    method == Method::HEAD || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

pub fn write_request(Request { method, target, headers, .. }: &Request, framing: Framing) -> Vec<u8> {
    let line = [method.as_str(), " ", target.as_str(), " HTTP/1.1"].map(str::as_bytes);
    let is_said = framing != Framing::DONE || method == Method::POST || headers.get("content-length").is_some();
    write(line, headers, is_said.then_some(framing))
}

/// Without `framing`, the reply has no body, and its length is that of the one that it describes.
pub fn write_reply(Reply { status, reason, headers, .. }: &Reply, framing: Option<Framing>) -> Vec<u8> {
    let usual = status.canonical_reason().unwrap_or_default().as_bytes();
    let reason = reason.as_deref().map_or(usual, ReasonPhrase::as_bytes);
    write([b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason], headers, framing)
}

fn write(line: [&[u8]; 4], headers: &Headers, framing: Option<Framing>) -> Vec<u8> {
    let mut wire = Vec::with_capacity(1000);
    line.iter().for_each(|part| wire.extend_from_slice(part));
    for (name, line) in headers.lines() {
        if name != b"transfer-encoding" && (framing.is_none() || name != b"content-length") {
            wire.extend_from_slice(b"\r\n");
            wire.extend_from_slice(line);
        }
    }
    match framing {
        Some(Framing::Length(length)) => {
            wire.extend_from_slice(b"\r\ncontent-length: ");
            wire.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        }
        Some(Framing::Chunked(_)) => wire.extend_from_slice(b"\r\ntransfer-encoding: chunked"),
        Some(Framing::UntilClosed | Framing::Lost) | None => {}
    }
    wire.extend_from_slice(b"\r\n\r\n");
    wire
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn framing(headers: &str) -> Result<Framing, Unreadable> {
        let wire = format!("POST / HTTP/1.1\n{headers}\n\n").replace('\n', "\r\n");
        Ok(take_request(&mut wire.into())?.unwrap().framing.unwrap())
    }

    #[test]
    fn a_request_whose_end_or_host_is_in_doubt_is_refused() {
        assert_eq!(framing("Content-Length: 5\ncontent-length: 5, 5"), Ok(Framing::Length(5)));
        assert_eq!(framing("Transfer-Encoding: Chunked"), Ok(Framing::CHUNKED));
        let doubtful = [
            "content-length: 5\ncontent-length: 6",
            "content-length: +5",
            "content-length: 5, 6",
            "content-length: -0",
            "content-length:",
            "content-length : 5",
            "content-length: 99999999999999999999",
            "content-length: 5\ntransfer-encoding: chunked",
            "transfer-encoding: gzip, chunked",
            "transfer-encoding: chunked\ntransfer-encoding: identity",
            "a: b\n transfer-encoding: chunked",
            "host: a\nhost: b",
        ];
        for headers in doubtful {
            assert_eq!(framing(headers), Err(Unreadable::Malformed), "{headers}");
        }
        let mut old = "POST / HTTP/1.0\r\ntransfer-encoding: chunked\r\n\r\n".into();
        assert_eq!(take_request(&mut old).err(), Some(Unreadable::Malformed));
        assert_eq!(framing(&format!("a: {}", "x".repeat(LONGEST_REQUEST_HEAD))), Err(Unreadable::TooLarge));
        assert_eq!(framing(&"a: b\n".repeat(MOST_HEADERS + 1)), Err(Unreadable::TooLarge));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_head_is_read_as_it_was_written_and_only_once_it_is_whole(
            headers in prop::collection::vec(("[a-c]|content-length|transfer-encoding", "([!-~]([ -~]{0,5}[!-~])?)?"), 0..6),
            length in prop::option::of(any::<u64>()),
            cut in any::<prop::sample::Index>(),
        ) {
            let (target, body) = (PathAndQuery::from_static("/a?b"), crate::proxy::http::body::whole(""));
            let mut sent = Request { method: Method::POST, target, headers: Headers::default(), body };
            headers.iter().for_each(|(name, value)| sent.headers.append(name, value.as_bytes()));
            let framing = length.map_or(Framing::CHUNKED, Framing::Length);
            let wire = write_request(&sent, framing);
            prop_assert!(take_request(&mut wire[..cut.index(wire.len())].to_vec().into()).unwrap().is_none());
            let mut unread = [&wire[..], b"rest"].concat().into();
            let mut read = take_request(&mut unread).unwrap().unwrap();
            [&mut sent.headers, &mut read.headers].iter_mut().for_each(|headers| headers.remove(|name| name.len() > 1));
            prop_assert!(read.headers.iter().eq(sent.headers.iter()));
            prop_assert_eq!((read.line.1, read.framing, unread), (sent.target, Some(framing), "rest".into()));
        }

        #[test]
        fn whatever_is_taken_is_passed_on_in_whole_lines(headers in "(a|:| |\t|\r|\n|\r\n|\r\na:){0,12}") {
            let mut unread = format!("GET / HTTP/1.1\r\na:{headers}\r\n\r\n").into();
            if let Ok(Some(head)) = take_request(&mut unread) {
                prop_assert!(head.headers.lines().all(|(_, line)| line.starts_with(b"a") && !line.contains(&b'\r') && !line.contains(&b'\n')));
            }
        }
    }
}
