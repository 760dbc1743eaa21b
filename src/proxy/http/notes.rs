//! What the relay tells the observer about each exchange: a request with its reply.

use std::cell::Cell;

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, StatusCode, Uri};
use reqwest::Url;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use super::coding::Coding;
use crate::proxy::Side;
use crate::proxy::queue::{CAPACITY, Queue, RESERVE, SHORT};
use crate::proxy::remote::{EVENT_STREAM, SESSION, has_type, is_credential};

/// Stands for a session's id or a caller's credentials, which go no further than the relay. It is the same in every replica.
pub type Key = u64;

fn key_of(parts: &[&[u8]]) -> Key {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    hash.first_chunk().copied().map_or(0, Key::from_be_bytes)
}

/// A password can be guessed, so of `Basic` credentials only the user counts.
fn without_password(value: &[u8]) -> Option<Vec<u8>> {
    let encoded = value.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "))?.1;
    let decoded = BASE64_STANDARD.decode(encoded).ok()?;
    decoded.split(|&byte| byte == b':').next().filter(|user| !user.is_empty()).map(Vec::from)
}

/// An HTTP+SSE session is known by the address that its caller posts to. Where the query names the session the path is
/// left out, since a gateway may change it.
fn endpoint_key(path: &str, query: Option<&str>) -> Key {
    let names_session = query.is_some_and(|query| ["session", "Session"].iter().any(|word| query.contains(word)));
    key_of(&[b"endpoint", if names_session { b"" } else { path.as_bytes() }, query.unwrap_or_default().as_bytes()])
}

/// For the address in an `endpoint` event, which may be relative to its stream's.
pub fn announced_key(stream_path: &str, address: &str) -> Option<Key> {
    let url = Url::parse("http://proxy").ok()?.join(stream_path).ok()?.join(address).ok()?;
    Some(endpoint_key(url.path(), url.query()))
}

fn session_key(headers: &HeaderMap) -> Option<Key> {
    headers.get(SESSION).map(|id| key_of(&[b"session", id.as_bytes()]))
}

/// What a request's head says about who sent it.
#[derive(Clone, Copy)]
pub enum Sender {
    InSession(Key),
    Loose {
        /// Its session on the old transport, if that address was given to anyone.
        endpoint: Key,
        /// Its credentials and program, or without credentials its address and program.
        identity: Key,
        has_credentials: bool,
    },
}

impl Sender {
    /// The key of the caller that a reply with these headers is for.
    pub fn key_for(self, reply: &HeaderMap) -> Key {
        match self {
            Self::InSession(session) => session,
            Self::Loose { identity, .. } => session_key(reply).unwrap_or(identity),
        }
    }

    pub fn of(request: &request::Parts, target: &Uri, peer: IpAddr) -> Self {
        if let Some(session) = session_key(&request.headers) {
            return Self::InSession(session);
        }
        let (mut headers, mut has_credentials) = (0, false);
        for (name, value) in &request.headers {
            let is_credential = is_credential(name.as_str());
            if is_credential || ["user", "tenant"].iter().any(|sign| name.as_str().contains(sign)) {
                let user = without_password(value.as_bytes());
                // In any order.
                headers = key_of(&[name.as_ref(), user.as_deref().unwrap_or(value.as_bytes())]).wrapping_add(headers);
            }
            has_credentials |= is_credential;
        }
        let address = match request.headers.get("x-forwarded-for") {
            _ if has_credentials => Vec::new(),
            Some(forwarded) => forwarded.as_bytes().into(),
            None => peer.to_string().into(),
        };
        let (path, query) = (request.uri.path().trim_end_matches('/'), request.uri.query().unwrap_or_default());
        let identity = key_of(&[path.as_bytes(), query.as_bytes(), &Key::to_be_bytes(headers), &address]);
        Self::Loose { endpoint: endpoint_key(target.path(), target.query()), identity, has_credentials }
    }
}

pub struct Asked {
    pub sender: Sender,
    /// For a GET.
    pub path: Option<Box<str>>,
    pub ends_session: bool,
    pub withholds_words: bool,
    pub coding: Option<Coding>,
}

pub struct Answered {
    pub status: StatusCode,
    pub session: Option<Key>,
    pub is_stream: bool,
    pub is_json: bool,
    pub coding: Option<Coding>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    HungUp,
    Broken,
}

pub enum Step {
    Asked(Asked),
    Answered(Answered),
    Bytes(Side),
    /// Some of a body did not fit into the queue.
    Gap(Side),
    RequestEnded,
    Ended(Ending),
}

pub enum Note {
    Exchange(u64, Step),
    /// This many exchanges did not fit into the queue.
    Unseen(usize),
    Tidy,
    /// Asks how many calls await a reply on a stream that is open.
    Count(oneshot::Sender<usize>),
}

pub struct Notes {
    queue: Arc<Queue<Note>>,
    exchanges: Cell<u64>,
}

impl Notes {
    pub fn new(queue: Arc<Queue<Note>>) -> Self {
        Self { queue, exchanges: Cell::new(0) }
    }

    /// `target` is the address as the caller wrote it. Absent if the observer is too far behind.
    pub fn begin(
        &self,
        request: &request::Parts,
        target: &Uri,
        sender: Sender,
        withholds_words: bool,
    ) -> Option<Rc<Exchange>> {
        let coding = Coding::of(&request.headers);
        let path = (request.method == Method::GET).then(|| target.path().into());
        let asked = Asked { sender, path, ends_session: request.method == Method::DELETE, withholds_words, coding };
        let (number, mut fits) = (self.exchanges.get() + 1, false);
        self.exchanges.set(number);
        drop(self.queue.push(|batch| {
            fits = batch.size() <= CAPACITY + RESERVE;
            let last = batch.latest_labels().next();
            match last {
                _ if fits => batch.add(Note::Exchange(number, Step::Asked(asked)), &[]),
                _ if request.method != Method::POST => {}
                Some(Note::Unseen(count)) => *count += 1,
                _ => batch.add(Note::Unseen(1), &[]),
            }
        }));
        let queue = self.queue.clone();
        fits.then(|| Rc::new(Exchange { number, queue, is_in_gap: Default::default(), ending: Ending::HungUp.into() }))
    }

    pub fn tidy(&self) {
        drop(self.queue.push(|batch| {
            if batch.size() <= CAPACITY {
                batch.add(Note::Tidy, &[]);
            }
        }));
    }

    /// 0 if there is no observer to say.
    pub async fn awaited_calls(&self) -> usize {
        let (ask, answer) = oneshot::channel();
        drop(self.queue.push(|batch| batch.add(Note::Count(ask), &[])));
        tokio::time::timeout(Duration::from_secs(1), answer).await.map_or(0, Result::unwrap_or_default)
    }
}

/// It ends when it is dropped: unless it was told otherwise, because the caller hung up.
pub struct Exchange {
    number: u64,
    queue: Arc<Queue<Note>>,
    is_in_gap: [Cell<bool>; 2],
    pub ending: Cell<Ending>,
}

impl Exchange {
    pub fn note(&self, step: Step) {
        drop(self.queue.push(|batch| batch.add(Note::Exchange(self.number, step), &[])));
    }

    pub fn answered(&self, reply: &response::Parts) {
        let headers = &reply.headers;
        self.note(Step::Answered(Answered {
            status: reply.status,
            session: session_key(headers),
            is_stream: has_type(headers, EVENT_STREAM),
            is_json: has_type(headers, "application/json"),
            coding: Coding::of(headers),
        }));
    }

    pub fn copy(&self, side: Side, bytes: &[u8]) {
        drop(self.queue.push(|batch| {
            let fits = batch.size() + bytes.len() <= CAPACITY + if bytes.len() <= SHORT { RESERVE } else { 0 };
            match (fits, self.is_in_gap[side as usize].replace(!fits)) {
                (true, _) => batch.add(Note::Exchange(self.number, Step::Bytes(side)), bytes),
                (false, false) => batch.add(Note::Exchange(self.number, Step::Gap(side)), &[]),
                (false, true) => {}
            }
        }));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.note(Step::Ended(self.ending.get()));
    }
}
