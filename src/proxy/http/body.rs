//! A body on its way through. Each frame is copied for the observer and leaves as it arrives.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};

use super::notes::{Ending, Exchange, Step};
use super::rewrite::Filter;
use super::upstream::Lease;
use crate::proxy::Side;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Relayed {
    side: Side,
    /// What leaves before any more is read.
    held: Bytes,
    /// Absent once it has ended.
    source: Option<Incoming>,
    exchange: Option<Rc<Exchange>>,
    lease: Option<Lease>,
    filter: Option<Box<Filter>>,
    /// Ends the body when it is ready.
    cutoff: Option<Pin<Box<dyn Future<Output = ()>>>>,
    /// Kept back for one poll, in which what came before it is written.
    failure: Option<Failure>,
    _alive: Option<Rc<()>>,
}

impl Relayed {
    pub fn whole(held: Bytes) -> Self {
        let (source, exchange, lease, filter, cutoff, failure) = (None, None, None, None, None, None);
        Self { side: Side::Server, held, source, exchange, lease, filter, cutoff, failure, _alive: None }
    }

    pub fn new(side: Side, source: Incoming, exchange: Option<Rc<Exchange>>, lease: Option<Lease>) -> Self {
        let is_empty = source.is_end_stream();
        let mut body = Self { side, source: Some(source), exchange, lease, ..Self::whole(Bytes::new()) };
        if is_empty {
            body.end(Ending::Whole);
        }
        body
    }

    pub fn cut_off_by(&mut self, signal: impl Future<Output = ()> + 'static) {
        self.cutoff = Some(Box::pin(signal));
    }

    pub fn keep_alive(&mut self, token: Rc<()>) {
        self._alive = Some(token);
    }

    /// Reads ahead, and returns the whole body if it is within the limit.
    pub async fn hold(&mut self, limit: usize) -> Result<Option<&mut Bytes>, Failure> {
        let mut held = Vec::from(std::mem::take(&mut self.held));
        while held.len() <= limit
            && let Some(frame) = std::future::poll_fn(|context| self.poll_source(context)).await
        {
            held.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        self.held = held.into();
        Ok(self.source.is_none().then_some(&mut self.held))
    }

    /// Passes what is held, and all that follows, through a filter.
    pub fn filter(&mut self, mut filter: Filter) -> Result<(), Failure> {
        self.held = filter.feed(&self.held, self.source.is_none())?.into();
        self.filter = Some(filter.into());
        Ok(())
    }

    fn end(&mut self, ending: Ending) {
        self.source = None;
        match (self.side, self.exchange.take()) {
            (Side::Host, Some(exchange)) if ending == Ending::Whole => exchange.note(Step::RequestEnded),
            (Side::Server, Some(exchange)) => exchange.ending.set(ending),
            _ => {}
        }
        if let Some(lease) = self.lease.take().filter(|_| ending == Ending::Whole) {
            lease.give_back();
        }
    }

    fn poll_source(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Some(source) = &mut self.source else { return Poll::Ready(None) };
        let frame = match Pin::new(&mut *source).poll_frame(context) {
            Poll::Ready(frame) => frame,
            Poll::Pending => {
                ready!(self.cutoff.as_mut().map_or(Poll::Pending, |cutoff| cutoff.as_mut().poll(context)));
                self.end(Ending::Broken);
                return Poll::Ready(None);
            }
        };
        if let (Some(Ok(frame)), Some(exchange)) = (&frame, &self.exchange) {
            frame.data_ref().inspect(|bytes| exchange.copy(self.side, bytes));
        }
        // A body with a length is not polled again after its last byte.
        match &frame {
            Some(Err(_)) => self.end(Ending::Broken),
            Some(Ok(frame)) if frame.is_data() && !source.is_end_stream() => {}
            _ => self.end(Ending::Whole),
        }
        Poll::Ready(frame.map(|frame| Ok(frame?)))
    }
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let body = &mut *self;
        while body.held.is_empty() {
            if body.source.is_none() {
                return Poll::Ready(body.failure.take().map(Err));
            }
            match (ready!(body.poll_source(context)).transpose(), &mut body.filter) {
                (Err(failure), _) => {
                    body.failure = Some(failure);
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                (Ok(frame), None) => return Poll::Ready(frame.map(Ok)),
                (Ok(frame), Some(filter)) => {
                    let bytes = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
                    body.held = filter.feed(&bytes, body.source.is_none())?.into();
                }
            }
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut body.held)))))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_none() && self.held.is_empty() && self.failure.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let rest =
            self.source.as_ref().map_or(Some(0), |source| source.size_hint().exact().filter(|_| self.filter.is_none()));
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.held.len() as u64))
    }
}
