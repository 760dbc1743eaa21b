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
use crate::proxy::queue::{Batch, CAPACITY, Queue};
use crate::proxy::remote::{EVENT_STREAM, has_type};

pub struct Asked {
    pub sender: Sender,
    /// Only a GET's path is kept.
    pub path: Option<Box<str>>,
    pub ends_session: bool,
    pub withholds_words: bool,
    pub coding: Option<Coding>,
}

pub struct Answered {
    pub status: StatusCode,
    /// The session that the reply names to a request that had none.
    pub session: Option<Key>,
    pub is_stream: bool,
    pub is_json: bool,
    pub coding: Option<Coding>,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Whole,
    #[default]
    HungUp,
    Broken,
}

pub enum Progress {
    Asked(Asked),
    Answered(Answered),
    Bytes(Side),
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
    pub queue: Arc<Queue<Note>>,
    exchanges: AtomicU64,
    unseen: IntCounter,
}

impl Notes {
    pub fn new(queue: Arc<Queue<Note>>, metrics: &Metrics) -> Self {
        Self { queue, exchanges: 1.into(), unseen: metrics.dropped(Dropped::Overload) }
    }

    /// `target` is the address as the caller wrote it.
    pub fn begin(&self, request: &Request, target: &Uri, sender: Sender, withholds_words: bool) -> Rc<Exchange> {
        let (number, method) = (self.exchanges.fetch_add(1, Ordering::Relaxed), request.method());
        let path = (method == Method::GET).then(|| target.path().into());
        let coding = Coding::of(request.headers());
        let asked = Asked { sender, path, ends_session: method == Method::DELETE, withholds_words, coding };
        let is_observed = self.queue.push(|batch| {
            let fits = batch.has_room(0);
            if fits {
                batch.add(Note::Exchange(number, Progress::Asked(asked)), &[]);
            } else if method == Method::POST {
                self.count_unseen(batch);
            }
            fits
        });
        Rc::new(Exchange {
            number,
            queue: is_observed.then(|| self.queue.clone()),
            is_in_session: matches!(sender, Sender::InSession(_)),
            ending: Ending::HungUp.into(),
        })
    }

    fn count_unseen(&self, batch: &mut Batch<Note>) {
        self.unseen.inc();
        let last = batch.latest_labels().next();
        match last {
            Some(Note::Unseen(count)) => *count += 1,
            _ => batch.add(Note::Unseen(1), &[]),
        }
    }

    pub fn tidy(&self) {
        self.queue.offer(Note::Tidy, &[], CAPACITY);
    }

    pub fn upstream(&self, is_up: bool) {
        self.queue.offer(Note::Upstream { is_up }, &[], 2 * CAPACITY);
    }

    /// 0 if there is no observer to say.
    pub async fn awaited_calls(&self) -> usize {
        let (ask, answer) = oneshot::channel();
        self.queue.offer(Note::Count(ask), &[], usize::MAX);
        tokio::time::timeout(Duration::from_secs(1), answer).await.map_or(0, Result::unwrap_or_default)
    }
}

/// An exchange ends when it is dropped: unless it was told otherwise, because the caller hung up.
pub struct Exchange {
    number: u64,
    /// The observer is told nothing of an exchange for whose beginning it was too far behind.
    queue: Option<Arc<Queue<Note>>>,
    is_in_session: bool,
    pub ending: Cell<Ending>,
}

impl Exchange {
    pub fn copy_request(self: &Rc<Self>, body: Stream) -> Stream {
        self.clone().copy(Side::Host, body)
    }

    pub fn copy_reply(self: Rc<Self>, reply: Reply) -> Reply {
        let headers = reply.headers();
        self.tell(Progress::Answered(Answered {
            status: reply.status(),
            session: if self.is_in_session { None } else { session_key(headers) },
            is_stream: has_type(headers, EVENT_STREAM),
            is_json: has_type(headers, "application/json"),
            coding: Coding::of(headers),
        }));
        reply.map(|body| self.copy(Side::Server, body))
    }

    fn copy(self: Rc<Self>, side: Side, body: Stream) -> Stream {
        watched(body, Copier { exchange: self, side, is_in_gap: false })
    }

    fn tell(&self, step: Progress) {
        if let Some(queue) = &self.queue {
            queue.push(|batch| batch.add(Note::Exchange(self.number, step), &[]));
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.tell(Progress::Ended(self.ending.get()));
    }
}

/// Copies one side's body for the observer.
struct Copier {
    exchange: Rc<Exchange>,
    side: Side,
    is_in_gap: bool,
}

impl Watcher for Copier {
    fn passes(&mut self, bytes: &[u8], is_last: bool) {
        let Exchange { number, queue: Some(queue), ending, .. } = &*self.exchange else { return };
        queue.push(|batch| {
            let fits = bytes.is_empty() || batch.has_room(bytes.len());
            let mut add = |step, bytes| batch.add(Note::Exchange(*number, step), bytes);
            if !fits && !self.is_in_gap {
                add(Progress::Gap(self.side), &[]);
                self.is_in_gap = true;
            } else if fits && !bytes.is_empty() {
                add(Progress::Bytes(self.side), bytes);
                self.is_in_gap = false;
            }
            match self.side {
                Side::Host if is_last => add(Progress::RequestEnded, &[]),
                Side::Server if is_last => ending.set(Ending::Whole),
                _ => {}
            }
        });
    }

    fn breaks(&mut self, _: &Failure) {
        if self.side == Side::Server {
            self.exchange.ending.set(Ending::Broken);
        }
    }
}
