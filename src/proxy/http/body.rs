//! Bodies on their way through. Each concern is a small layer around a body, and layers are stacked.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Frame, SizeHint};
use tokio::time::{Sleep, sleep};

pub type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Stream = Pin<Box<dyn Body<Data = Bytes, Error = Failure>>>;
pub type Polled = Poll<Option<Result<Frame<Bytes>, Failure>>>;

pub fn whole(bytes: impl Into<Bytes>) -> Stream {
    Box::pin(Full::new(bytes.into()).map_err(|never| match never {}))
}

/// Bytes that keep `guard` alive until the last of them has been written.
pub fn guarded(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Guarded<G>(Bytes, G);

    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Guarded(bytes, guard))
}

pub trait Layer: Unpin + 'static {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled;

    /// How many bytes the layer has yet to add to the inner body's, or `None` if it cannot tell.
    fn adds(&self) -> Option<u64> {
        Some(0)
    }
}

struct Layered<L>(L, Stream);

pub fn layered(inner: Stream, layer: impl Layer) -> Stream {
    Box::pin(Layered(layer, inner))
}

/// Puts a layer around a body where it is.
pub fn add_layer(body: &mut Stream, layer: impl Layer) {
    *body = layered(std::mem::replace(body, whole("")), layer);
}

impl<L: Layer> Body for Layered<L> {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Polled {
        let Self(layer, inner) = &mut *self;
        layer.poll(inner, context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.adds() == Some(0) && self.1.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let parts = self.0.adds().zip(self.1.size_hint().exact());
        parts.map_or_else(SizeHint::new, |(added, rest)| SizeHint::with_exact(added + rest))
    }
}

/// A watcher is told of what passes, and changes nothing. If it is dropped before the last bytes, the body was given up.
pub trait Watcher: Unpin + 'static {
    fn passes(&mut self, bytes: &[u8], is_last: bool);
    fn breaks(&mut self, _failure: &Failure) {}
}

struct Watched<W>(Option<W>);

pub fn watched(body: Stream, mut watcher: impl Watcher) -> Stream {
    if !body.is_end_stream() {
        return layered(body, Watched(Some(watcher)));
    }
    watcher.passes(&[], true);
    body
}

impl<W: Watcher> Layer for Watched<W> {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        let polled = inner.as_mut().poll_frame(context);
        let Some(watcher) = &mut self.0 else { return polled };
        match &polled {
            Poll::Pending => {}
            Poll::Ready(Some(Err(failure))) => {
                watcher.breaks(failure);
                self.0 = None;
            }
            Poll::Ready(frame) => {
                let bytes = frame.iter().flatten().find_map(Frame::data_ref);
                // A body with a length is not polled again after its last byte.
                let is_last = bytes.is_none() || inner.is_end_stream();
                watcher.passes(bytes.map_or(&[], |bytes| bytes), is_last);
                if is_last {
                    self.0 = None;
                }
            }
        }
        polled
    }
}

/// Fills JSON that has lost some bytes up to this length with blanks. A simple server reads no body without a length.
pub struct Padded(pub u64);

impl Layer for Padded {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        let bytes = match ready!(inner.as_mut().poll_frame(context)) {
            Some(frame) => frame?.into_data().unwrap_or_default(),
            None if self.0 == 0 => return Poll::Ready(None),
            None => vec![b' '; self.0.min(16 << 10) as usize].into(),
        };
        self.0 = self.0.saturating_sub(bytes.len() as u64);
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }

    fn adds(&self) -> Option<u64> {
        None
    }
}

/// Gives first what was read ahead.
pub struct Prefix(pub Bytes);

impl Layer for Prefix {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        match std::mem::take(&mut self.0) {
            prefix if prefix.is_empty() => inner.as_mut().poll_frame(context),
            prefix => Poll::Ready(Some(Ok(Frame::data(prefix)))),
        }
    }

    fn adds(&self) -> Option<u64> {
        Some(self.0.len() as u64)
    }
}

/// Ends a body at a signal, once nothing more has come.
pub struct Until(pub Pin<Box<dyn Future<Output = ()>>>);

impl Layer for Until {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        if let ready @ Poll::Ready(_) = inner.as_mut().poll_frame(context) {
            return ready;
        }
        ready!(self.0.as_mut().poll(context));
        *inner = whole("");
        Poll::Ready(None)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("nothing moved for too long")]
pub struct Stalled;

/// Gives up on what has been pending for too long. Its clock runs only then.
pub struct Patience {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, timer: None }
    }

    pub fn watch<T>(&mut self, polled: Poll<T>, context: &mut Context) -> Poll<Result<T, Stalled>> {
        if polled.is_ready() {
            self.timer = None;
            return polled.map(Ok);
        }
        self.run_out(context).map(Err)
    }

    /// Starts the clock, unless it runs already.
    pub fn run_out(&mut self, context: &mut Context) -> Poll<Stalled> {
        self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit))).as_mut().poll(context).map(|()| Stalled)
    }
}
