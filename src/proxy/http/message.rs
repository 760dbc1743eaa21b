//! Requests and replies as the relay sees them, whichever version of HTTP carried them.

use hyper::header::{
    AsHeaderName, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, HeaderName, HeaderValue, TRANSFER_ENCODING,
};
use hyper::{HeaderMap, StatusCode, Uri, Version};

use super::body::{Stream, whole};

pub type Request = hyper::Request<Stream>;
pub type Reply = hyper::Response<Stream>;

pub fn own_reply(status: StatusCode, content_type: &'static str, text: String) -> Reply {
    let mut reply = Reply::new(whole(text));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// Gives a request the usual form of HTTP/1.1: a path, a `Host` header, and its cookies on one line.
pub fn normalise(request: &mut Request) {
    if let Some(authority) = request.uri().authority().cloned() {
        set(request.headers_mut(), HOST, authority.as_str());
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    if request.version() == Version::HTTP_2 && request.headers().contains_key(COOKIE) {
        let cookies = all(request.headers(), COOKIE).collect::<Vec<_>>().join(&b"; "[..]);
        set(request.headers_mut(), COOKIE, cookies);
    }
    *request.version_mut() = Version::HTTP_11;
}

pub fn get(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&[u8]> {
    headers.get(name).map(HeaderValue::as_bytes)
}

pub fn all(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]> {
    headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
}

/// The parts between the commas of all values of a name.
pub fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    all(headers, name).flat_map(|list| list.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

pub fn lists(headers: &HeaderMap, name: HeaderName, word: &str) -> bool {
    listed(headers, name).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

/// The value must be made of parts of headers or addresses, which hold nothing that a header may not.
pub fn set(headers: &mut HeaderMap, name: HeaderName, value: impl AsRef<[u8]>) {
    if let Ok(value) = HeaderValue::from_bytes(value.as_ref()) {
        headers.insert(name, value);
    }
}

pub fn remove(headers: &mut HeaderMap, is_unwanted: impl Fn(&str) -> bool) {
    let unwanted: Vec<HeaderName> = headers.keys().filter(|name| is_unwanted(name.as_str())).cloned().collect();
    for name in unwanted {
        headers.remove(name);
    }
}

/// hyper undoes only `chunked`. A body in any other transfer coding would be passed on without its label.
pub fn has_unknown_transfer_coding(headers: &HeaderMap) -> bool {
    let mut codings = listed(headers, TRANSFER_ENCODING);
    codings.next().is_some_and(|first| !first.eq_ignore_ascii_case(b"chunked") || codings.next().is_some())
}

/// Removes the headers that concern one connection, and not the message.
pub fn remove_hop_headers(headers: &mut HeaderMap) {
    let is_of_hop = |name: &str| {
        matches!(name, "connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade" | "expect")
            || name.starts_with("proxy-")
    };
    if !headers.keys().any(|name| is_of_hop(name.as_str())) {
        return;
    }
    // A length beside a transfer encoding is not the body's.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let named = listed(headers, CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok());
    for name in named.filter(|name| name != HOST).collect::<Vec<_>>() {
        headers.remove(name);
    }
    remove(headers, is_of_hop);
}
