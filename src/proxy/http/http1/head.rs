//! Reads and writes a message's first line and headers.

use std::mem::MaybeUninit;

use httparse::Status;
use hyper::body::Bytes;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};

use super::framing::{Framing, Malformed};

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

fn header_map(parsed: &[httparse::Header], unread: &Bytes) -> Result<HeaderMap, Malformed> {
    let mut headers = HeaderMap::with_capacity(parsed.len());
    for header in parsed {
        let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(|_| Malformed)?;
        headers.append(name, HeaderValue::from_maybe_shared(unread.slice_ref(header.value)).map_err(|_| Malformed)?);
    }
    Ok(headers)
}

fn version(minor: Option<u8>) -> Version {
    if minor == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 }
}

/// Takes a request's head off `unread`, if all of it is there.
pub fn take_request(unread: &mut Bytes) -> Result<Option<(request::Parts, Framing)>, Unreadable> {
    let (mut room, mut parsed) = ([MaybeUninit::uninit(); MOST_HEADERS], httparse::Request::new(&mut []));
    let status = parsed.parse_with_uninit_headers(unread, &mut room);
    let Some(length) = length(status, unread, LONGEST_REQUEST_HEAD)? else { return Ok(None) };
    let mut head = Request::new(()).into_parts().0;
    head.method = Method::from_bytes(parsed.method.unwrap_or_default().as_bytes()).map_err(|_| Malformed)?;
    head.uri =
        Uri::from_maybe_shared(unread.slice_ref(parsed.path.unwrap_or_default().as_bytes())).map_err(|_| Malformed)?;
    (head.version, head.headers) = (version(parsed.version), header_map(parsed.headers, unread)?);
    let framing = Framing::declared(&head.headers, head.version)?.unwrap_or(Framing::DONE);
    // A program in front of the proxy may have gone by the other one.
    let has_two_ends = framing == Framing::CHUNKED && head.headers.contains_key(header::CONTENT_LENGTH);
    if has_two_ends || head.headers.get_all(header::HOST).iter().nth(1).is_some() {
        return Err(Unreadable::Malformed);
    }
    drop(unread.split_to(length));
    Ok(Some((head, framing)))
}

/// Takes a reply's head off `unread`, if all of it is there.
pub fn take_reply(unread: &mut Bytes) -> Result<Option<response::Parts>, Unreadable> {
    let (mut room, mut parsed) = ([MaybeUninit::uninit(); MOST_HEADERS], httparse::Response::new(&mut []));
    let status = httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, unread, &mut room);
    let Some(length) = length(status, unread, LONGEST_REPLY_HEAD)? else { return Ok(None) };
    let mut head = Response::new(()).into_parts().0;
    head.status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(|_| Malformed)?;
    (head.version, head.headers) = (version(parsed.version), header_map(parsed.headers, unread)?);
    let own_reason = parsed.reason.filter(|_| parsed.reason != head.status.canonical_reason());
    if let Some(reason) = own_reason.and_then(|reason| ReasonPhrase::try_from(reason.as_bytes()).ok()) {
        head.extensions.insert(reason);
    }
    drop(unread.split_to(length));
    Ok(Some(head))
}

pub fn has_no_body(method: &Method, status: StatusCode) -> bool {
    method == Method::HEAD || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

/// Whether the sender of a message will use its connection again.
pub fn keeps_alive(version: Version, headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::CONNECTION);
    let mut options = lists.iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    version == Version::HTTP_11 && !options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"))
}

pub fn write_request(head: &request::Parts, framing: Framing) -> Vec<u8> {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let line = [head.method.as_str(), " ", target, " HTTP/1.1"].map(str::as_bytes);
    let is_said = framing != Framing::DONE || head.method == Method::POST;
    write(line, &head.headers, (is_said || head.headers.contains_key(header::CONTENT_LENGTH)).then_some(framing))
}

/// Without `framing`, the reply has no body, and its length is that of the one that it describes.
pub fn write_reply(head: &response::Parts, framing: Option<Framing>) -> Vec<u8> {
    let usual = head.status.canonical_reason().unwrap_or_default().as_bytes();
    let reason = head.extensions.get().map_or(usual, ReasonPhrase::as_bytes);
    write([b"HTTP/1.1 ", head.status.as_str().as_bytes(), b" ", reason], &head.headers, framing)
}

fn write(line: [&[u8]; 4], headers: &HeaderMap, framing: Option<Framing>) -> Vec<u8> {
    let mut wire = Vec::with_capacity(1000);
    let mut add = |parts: [&[u8]; 4]| parts.iter().for_each(|part| wire.extend_from_slice(part));
    add(line);
    for (name, value) in headers {
        if name != header::TRANSFER_ENCODING && (framing.is_none() || name != header::CONTENT_LENGTH) {
            add([b"\r\n", name.as_ref(), b": ", value.as_bytes()]);
        }
    }
    match framing {
        Some(Framing::Length(length)) => {
            add([b"\r\n", b"content-length", b": ", itoa::Buffer::new().format(length).as_bytes()]);
        }
        Some(Framing::Chunked(_)) => add([b"\r\n", b"transfer-encoding", b": ", b"chunked"]),
        Some(Framing::UntilClosed) | None => {}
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
        Ok(take_request(&mut wire.into())?.unwrap().1)
    }

    #[test]
    fn a_request_whose_end_or_host_is_in_doubt_is_refused() {
        assert_eq!(framing("Content-Length: 5\ncontent-length: 5, 5"), Ok(Framing::Length(5)));
        assert_eq!(framing("Transfer-Encoding: Chunked"), Ok(Framing::CHUNKED));
        let doubtful = [
            "content-length: 5\ncontent-length: 6",
            "content-length: +5",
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
            let request = headers.iter().fold(Request::post("/a?b"), |request, (name, value)| request.header(name, value));
            let (mut sent, framing) = (request.body(()).unwrap().into_parts().0, length.map_or(Framing::CHUNKED, Framing::Length));
            let wire = write_request(&sent, framing);
            prop_assert!(take_request(&mut wire[..cut.index(wire.len())].to_vec().into()).unwrap().is_none());
            let mut unread = [&wire[..], b"rest"].concat().into();
            let (mut read, its_framing) = take_request(&mut unread).unwrap().unwrap();
            for head in [&mut sent, &mut read] {
                head.headers.remove(header::CONTENT_LENGTH);
                head.headers.remove(header::TRANSFER_ENCODING);
            }
            prop_assert_eq!((read.uri, read.headers, its_framing, unread), (sent.uri, sent.headers, framing, "rest".into()));
        }
    }
}
