//! Requests and replies as the relay sees them, whichever version of HTTP carried them.

use hyper::ext::ReasonPhrase;
use hyper::http::uri::PathAndQuery;
use hyper::{Method, StatusCode, Uri};

use super::body::{Stream, whole};
use crate::proxy::remote::is_type;

pub struct Request {
    pub method: Method,
    pub target: PathAndQuery,
    /// An authority in the request's address is here too, as `host`.
    pub headers: Headers,
    pub body: Stream,
}

pub struct Reply {
    pub status: StatusCode,
    /// It is absent if it is the usual one.
    pub reason: Option<Box<ReasonPhrase>>,
    pub headers: Headers,
    pub body: Stream,
}

impl Reply {
    pub fn own(status: StatusCode, content_type: &str, text: String) -> Self {
        let mut headers = Headers::default();
        headers.set("content-type", content_type);
        Self { status, reason: None, headers, body: whole(text) }
    }
}

/// A list in the order in which it was sent. Building and searching hyper's map took a fifth of the relay's work.
///
/// Names are given and looked up in lower case, and pass as they were written. Names and values must be valid already: they come from a parser, or from this program.
#[derive(Default)]
pub struct Headers {
    text: Vec<u8>,
    fields: Vec<Field>,
}

/// Places in the text. A line goes up to its value's end.
struct Field {
    name: [u32; 2],
    value: [u32; 2],
    line: u32,
}

impl Headers {
    /// `fields` are parts of `head`. The text is the head as it is, and then in lower case for the names.
    pub fn within<'a>(head: &'a [u8], fields: impl Iterator<Item = [&'a [u8]; 2]>) -> Self {
        let mut text = head.repeat(2);
        text[head.len()..].make_ascii_lowercase();
        let span = |part: &[u8], shift: usize| {
            let from = part.as_ptr().addr() - head.as_ptr().addr() + shift;
            [from as u32, (from + part.len()) as u32]
        };
        let field = |[name, value]: [&[u8]; 2]| Field {
            name: span(name, head.len()),
            value: span(value, 0),
            line: span(name, 0)[0],
        };
        Self { text, fields: fields.map(field).collect() }
    }

    fn part(&self, [from, to]: [u32; 2]) -> &[u8] {
        &self.text[from as usize..to as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.fields.iter().map(|field| (self.part(field.name), self.part(field.value)))
    }

    /// Each name with its whole line, less the line's end.
    pub fn lines(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.fields.iter().map(|field| (self.part(field.name), self.part([field.line, field.value[1]])))
    }

    #[inline]
    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &[u8]> {
        let is_it = move |field: &&Field| {
            (field.name[1] - field.name[0]) as usize == name.len() && self.part(field.name) == name.as_bytes()
        };
        self.fields.iter().filter(is_it).map(|field| self.part(field.value))
    }

    #[inline]
    pub fn get(&self, name: &'static str) -> Option<&[u8]> {
        self.all(name).next()
    }

    pub fn text(&self, name: &'static str) -> Option<&str> {
        str::from_utf8(self.get(name)?).ok()
    }

    /// The parts between the commas of all values of a name.
    #[inline]
    pub fn listed(&self, name: &'static str) -> impl Iterator<Item = &[u8]> {
        self.all(name).flat_map(|list| list.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
    }

    #[inline]
    pub fn has_type(&self, start: &str) -> bool {
        is_type(self.get("content-type"), start)
    }

    pub fn append(&mut self, name: &str, value: &[u8]) {
        let (from, to) = (self.text.len() as u32, (self.text.len() + name.len()) as u32);
        [name.as_bytes(), b": ", value].iter().for_each(|part| self.text.extend_from_slice(part));
        self.fields.push(Field { name: [from, to], value: [to + 2, self.text.len() as u32], line: from });
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.remove(|other| other == name.as_bytes());
        self.append(name, value.as_ref());
    }

    #[inline]
    pub fn remove(&mut self, is_unwanted: impl Fn(&[u8]) -> bool) {
        self.fields.retain(|field| !is_unwanted(&self.text[field.name[0] as usize..field.name[1] as usize]));
    }

    /// Makes a whole address's authority the `host`, and returns the rest.
    pub fn take_host_from(&mut self, address: &Uri) -> PathAndQuery {
        address.authority().inspect(|authority| self.set("host", authority.as_str()));
        let query = address.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}{query}", address.path()).parse().unwrap_or_else(|_| PathAndQuery::from_static("/"))
    }

    /// Removes those that concern one connection, and not the message.
    pub fn remove_hop_headers(&mut self) {
        let is_of_hop = |name: &[u8]| {
            matches!(name, b"connection" | b"keep-alive" | b"te" | b"transfer-encoding" | b"upgrade" | b"expect")
                || name.starts_with(b"proxy-")
        };
        if !self.iter().any(|(name, _)| is_of_hop(name)) {
            return;
        }
        let listed = self.listed("connection").filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"));
        let mut others: Vec<Vec<u8>> = listed.map(<[u8]>::to_ascii_lowercase).filter(|name| name != b"host").collect();
        others.sort_unstable();
        // A length beside a transfer encoding is not the body's.
        let is_chunked = self.get("transfer-encoding").is_some();
        self.remove(|name| {
            let is_listed = others.binary_search_by_key(&name, Vec::as_slice).is_ok();
            is_of_hop(name) || is_listed || (is_chunked && name == b"content-length")
        });
    }
}
