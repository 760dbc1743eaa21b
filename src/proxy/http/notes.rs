//! What the relay tells the observer about each exchange: a request with its reply.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::{Method, StatusCode, Uri};
use prometheus::IntCounter;
use tokio::sync::oneshot;

use super::body::{Failure, Stream, Watcher, watched};
use super::coding::Coding;
use super::message::{Reply, Request};
use super::metrics::{Dropped, Metrics};
use super::sender::{Key, Sender, session_key};
use crate::proxy::Side;
use crate::proxy::queue::{Batch, CAPACITY, Queue, RESERVE, SHORT};
use crate::proxy::remote::{EVENT_STREAM, has_type};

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

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Whole,
    HungUp,
    Broken,
}

pub enum Progress {
    Asked(Asked),
    Answered(Answered),
    Bytes(Side),
    /// All of a body that is short enough to be read where it lies, with its end.
    Body(Side),
    /// Some of a body did not fit into the queue.
    Gap(Side),
    RequestEnded,
    Ended(Ending),
}

pub enum Note {
    Exchange(u64, Progress),
    /// This many exchanges did not fit into the queue.
    Unseen(usize),
    Tidy,
    /// The upstream has been found unreachable, or reachable again.
    Upstream {
        is_up: bool,
    },
    /// Asks how many calls await a reply on a stream that is open.
    Count(oneshot::Sender<usize>),
}

pub struct Notes {
    queue: Arc<Queue<Note>>,
    exchanges: AtomicU64,
    unseen: IntCounter,
}

impl Notes {
    pub fn new(queue: Arc<Queue<Note>>, metrics: &Metrics) -> Self {
        Self { queue, exchanges: 1.into(), unseen: metrics.dropped(Dropped::Overload) }
    }

    /// `target` is the address as the caller wrote it.
    pub fn begin(
        self: &Arc<Self>,
        request: &Request,
        target: &Uri,
        sender: Sender,
        withholds_words: bool,
    ) -> Rc<Exchange> {
        let coding = Coding::of(request.headers());
        let path = (request.method() == Method::GET).then(|| target.path().into());
        let asked = Asked { sender, path, ends_session: request.method() == Method::DELETE, withholds_words, coding };
        Rc::new(Exchange {
            number: self.exchanges.fetch_add(1, Ordering::Relaxed),
            notes: self.clone(),
            is_post: request.method() == Method::POST,
            head: Some(Progress::Asked(asked)).into(),
            is_closed: false.into(),
            ending: Ending::HungUp.into(),
        })
    }

    /// Wakes the observer if it has notes that it does not know of. The relay calls it when it has nothing else to do.
    pub fn deliver(&self) {
        self.queue.wake_if_owed();
    }

    fn add_if_room(&self, note: Note, room: usize) {
        self.queue.push_quietly(|batch| _ = (batch.size() <= room).then(|| batch.add(note, &[])));
    }

    pub fn tidy(&self) {
        self.add_if_room(Note::Tidy, CAPACITY);
    }

    pub fn upstream(&self, is_up: bool) {
        self.add_if_room(Note::Upstream { is_up }, 2 * CAPACITY);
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
    notes: Arc<Notes>,
    is_post: bool,
    /// A head waits here to enter the queue together with its body's first bytes.
    head: Cell<Option<Progress>>,
    /// Whether the observer is told no more: it has been told of the end, or was too far behind for the beginning.
    is_closed: Cell<bool>,
    pub ending: Cell<Ending>,
}

impl Exchange {
    pub fn copy_request(self: &Rc<Self>, body: Stream) -> Stream {
        self.clone().copy(Side::Host, body)
    }

    pub fn copy_reply(self: Rc<Self>, reply: Reply) -> Reply {
        let headers = reply.headers();
        self.tell_head();
        self.head.set(Some(Progress::Answered(Answered {
            status: reply.status(),
            session: session_key(headers),
            is_stream: has_type(headers, EVENT_STREAM),
            is_json: has_type(headers, "application/json"),
            coding: Coding::of(headers),
        })));
        reply.map(|body| self.copy(Side::Server, body))
    }

    fn copy(self: Rc<Self>, side: Side, body: Stream) -> Stream {
        watched(body, Copier { exchange: self, side, is_in_gap: false, has_begun: false })
    }

    fn tell_head(&self) {
        if let Some(head) = self.head.take() {
            self.head.set(Some(head));
            self.tell(|_| {});
        }
    }

    fn add(&self, batch: &mut Batch<Note>, step: Progress, bytes: &[u8]) {
        batch.add(Note::Exchange(self.number, step), bytes);
    }

    fn tell(&self, more: impl FnOnce(&mut Batch<Note>)) {
        if self.is_closed.get() {
            return;
        }
        self.notes.queue.push_quietly(|batch| match self.head.take() {
            Some(Progress::Asked(_)) if batch.size() > CAPACITY + RESERVE => self.pass_unseen(batch),
            head => {
                head.into_iter().for_each(|head| self.add(batch, head, &[]));
                more(batch);
            }
        });
    }

    fn pass_unseen(&self, batch: &mut Batch<Note>) {
        self.is_closed.set(true);
        if !self.is_post {
            return;
        }
        self.notes.unseen.inc();
        let last = batch.latest_labels().next();
        match last {
            Some(Note::Unseen(count)) => *count += 1,
            _ => batch.add(Note::Unseen(1), &[]),
        }
    }

    fn end(&self, batch: &mut Batch<Note>) {
        self.is_closed.set(true);
        self.add(batch, Progress::Ended(self.ending.get()), &[]);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.tell(|batch| self.end(batch));
    }
}

/// Copies one side's body for the observer.
struct Copier {
    exchange: Rc<Exchange>,
    side: Side,
    is_in_gap: bool,
    has_begun: bool,
}

impl Watcher for Copier {
    fn passes(&mut self, bytes: &[u8], is_last: bool) {
        let Self { exchange, side, is_in_gap, has_begun } = self;
        exchange.tell(|batch| {
            let fits = batch.size() + bytes.len() <= CAPACITY + if bytes.len() <= SHORT { RESERVE } else { 0 };
            let is_whole = fits && is_last && !*has_begun && (1..=SHORT).contains(&bytes.len());
            match (fits, *is_in_gap) {
                _ if bytes.is_empty() => {}
                _ if is_whole => exchange.add(batch, Progress::Body(*side), bytes),
                (true, _) => exchange.add(batch, Progress::Bytes(*side), bytes),
                (false, false) => exchange.add(batch, Progress::Gap(*side), &[]),
                (false, true) => {}
            }
            (*is_in_gap, *has_begun) = (!fits, true);
            if is_last && *side == Side::Host {
                (!is_whole).then(|| exchange.add(batch, Progress::RequestEnded, &[]));
            } else if is_last {
                exchange.ending.set(Ending::Whole);
                // Unless the rest of the request is still on its way.
                (Rc::strong_count(exchange) == 1).then(|| exchange.end(batch));
            }
        });
    }

    fn waits(&mut self) {
        self.exchange.tell_head();
    }

    fn breaks(&mut self, _: &Failure) {
        if self.side == Side::Server {
            self.exchange.ending.set(Ending::Broken);
        }
    }
}
