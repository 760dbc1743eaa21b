//! One connection, shared by whoever writes to it and the body that is being read from it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::framing::Framing;
use super::head::Unreadable;
use crate::proxy::http::body::{Failure, Patience, Polled, Stream, layered, whole};

/// The most that is read at once.
const ROOM: usize = 64 << 10;

thread_local! {
    /// Every read on a thread lands here first, so that a connection holds only what it has been sent.
    static LANDING: RefCell<BytesMut> = RefCell::default();
}

pub trait Socket: AsyncRead + AsyncWrite + Unpin {}
impl<S: AsyncRead + AsyncWrite + Unpin> Socket for S {}

struct State {
    socket: Box<dyn Socket>,
    unread: Bytes,
    /// What is left of the body that is being read.
    framing: Framing,
    /// While that body reads from the socket nobody else may. It wakes the one who waits for that.
    lent: Option<Waker>,
    write_patience: Option<Patience>,
}

#[derive(Clone)]
pub struct Link(Rc<RefCell<State>>);

impl State {
    /// False at the end of the input.
    fn poll_more(&mut self, context: &mut Context) -> Poll<io::Result<bool>> {
        // Once it is used up, it must not keep its allocation.
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
        LANDING.with_borrow_mut(|landing| {
            landing.reserve(ROOM);
            let length = ready!(pin!(self.socket.read_buf(landing)).poll(context))?;
            self.unread = match (self.unread.is_empty(), length > ROOM / 2) {
                (true, true) => landing.split().freeze(),
                (true, false) => Bytes::copy_from_slice(landing),
                (false, _) => [&self.unread[..], landing].concat().into(),
            };
            landing.clear();
            Poll::Ready(Ok(length > 0))
        })
    }

    fn poll_body(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
        loop {
            let bytes = self.framing.next(&mut self.unread)?;
            if bytes.is_some() || self.framing == Framing::DONE {
                return Poll::Ready(Ok(bytes));
            }
            match (ready!(self.poll_more(context)).map_err(|_| Unreadable::Closed)?, self.framing) {
                (true, _) => {}
                (false, Framing::UntilClosed) => self.framing = Framing::DONE,
                (false, _) => return Poll::Ready(Err(Unreadable::Closed.into())),
            }
        }
    }

    fn poll_returned(&mut self, context: &mut Context) -> Poll<()> {
        self.lent.as_mut().map_or(Poll::Ready(()), |waker| {
            waker.clone_from(context.waker());
            Poll::Pending
        })
    }

    fn poll_write(&mut self, parts: &mut &mut [IoSlice], context: &mut Context) -> Poll<Result<(), Failure>> {
        loop {
            let (socket, is_done) = (Pin::new(&mut self.socket), parts.is_empty());
            let polled = match &parts[..] {
                [] => socket.poll_flush(context).map_ok(|()| 0),
                [only] => socket.poll_write(context, only),
                parts => socket.poll_write_vectored(context, parts),
            };
            let written = match &mut self.write_patience {
                Some(patience) => ready!(patience.watch(polled, context))??,
                None => ready!(polled)?,
            };
            match written {
                _ if is_done => return Poll::Ready(Ok(())),
                0 => return Poll::Ready(Err(Unreadable::Closed.into())),
                written => IoSlice::advance_slices(parts, written),
            }
        }
    }
}

impl Link {
    pub fn new(socket: impl Socket + 'static) -> Self {
        let (socket, unread) = (Box::new(socket), Bytes::new());
        Self(Rc::new(State { socket, unread, framing: Framing::DONE, lent: None, write_patience: None }.into()))
    }

    /// From now on, a write fails if the peer takes none of it for that long.
    pub fn limit_writes(&self, limit: Duration) {
        self.0.borrow_mut().write_patience = Some(Patience::new(limit));
    }

    /// The socket, after what has been read from it. It is absent if the link is still shared.
    pub fn into_parts(self) -> Option<(Bytes, Box<dyn Socket>)> {
        Rc::into_inner(self.0).map(RefCell::into_inner).map(|state| (state.unread, state.socket))
    }

    /// Reads until `take` finds what it looks for.
    pub fn read<T>(
        &self,
        take: impl Fn(&mut Bytes) -> Result<Option<T>, Unreadable>,
    ) -> impl Future<Output = Result<T, Unreadable>> {
        poll_fn(move |context| {
            let state = &mut *self.0.borrow_mut();
            loop {
                if !state.unread.is_empty()
                    && let Some(taken) = take(&mut state.unread)?
                {
                    return Poll::Ready(Ok(taken));
                } else if !matches!(ready!(state.poll_more(context)), Ok(true)) {
                    return Poll::Ready(Err(Unreadable::Closed));
                }
            }
        })
    }

    /// The body that follows the head that was just read. With `patience`, it fails if none of it comes for that long.
    pub fn body(&self, framing: Framing, patience: Option<Duration>) -> Stream {
        let state = &mut *self.0.borrow_mut();
        match framing {
            Framing::Length(length) if length <= state.unread.len() as u64 => {
                whole(state.unread.split_to(length as usize))
            }
            _ => {
                (state.framing, state.lent) = (framing, Some(Waker::noop().clone()));
                patience.map(Patience::new).into_iter().fold(Box::pin(Inbound(Some(self.clone()))), layered)
            }
        }
    }

    /// Waits until the last body has been read or given up, and passes over what is left of it within a time.
    pub async fn finish_body(&self, limit: Duration) -> Option<()> {
        poll_fn(|context| self.0.borrow_mut().poll_returned(context)).await;
        if self.has_read_body() {
            return Some(());
        }
        let skip = async {
            while poll_fn(|context| self.0.borrow_mut().poll_body(context)).await.ok()?.is_some() {}
            Some(())
        };
        Box::pin(tokio::time::timeout(limit, skip)).await.ok()?
    }

    pub fn has_read_body(&self) -> bool {
        self.0.borrow().framing == Framing::DONE
    }

    pub fn has_lost_its_place(&self) -> bool {
        self.0.borrow().framing == Framing::Lost
    }

    /// Ends when the peer has gone. What it sends meanwhile waits its turn, unless that is too much to keep.
    pub fn hung_up(&self) -> impl Future<Output = ()> {
        poll_fn(|context| {
            let state = &mut *self.0.borrow_mut();
            ready!(state.poll_returned(context));
            while let Ok(true) = ready!(state.poll_more(context)) {
                if state.unread.len() > ROOM {
                    (state.unread, state.framing) = (Bytes::new(), Framing::Lost);
                }
            }
            Poll::Ready(())
        })
    }

    /// Whether the peer has neither sent anything nor closed, as far as is known without waiting.
    pub fn is_quiet(&self) -> bool {
        let state = &mut *self.0.borrow_mut();
        state.unread.is_empty() && state.poll_more(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    pub async fn write(&self, mut parts: &mut [IoSlice<'_>]) -> Result<(), Failure> {
        IoSlice::advance_slices(&mut parts, 0);
        poll_fn(|context| self.0.borrow_mut().poll_write(&mut parts, context)).await
    }

    /// Tells the peer that nothing more will come.
    pub async fn end_output(&self) {
        let _ = poll_fn(|context| Pin::new(&mut self.0.borrow_mut().socket).poll_shutdown(context)).await;
    }
}

/// A body that is read from its connection as it is asked for. It lets go of that at its end.
struct Inbound(Option<Link>);

impl Inbound {
    fn let_go(&mut self) {
        self.0.take().and_then(|link| link.0.borrow_mut().lent.take()).into_iter().for_each(Waker::wake);
    }
}

impl Drop for Inbound {
    fn drop(&mut self) {
        self.let_go();
    }
}

impl Body for Inbound {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Polled {
        let Some(Link(state)) = &self.0 else { return Poll::Ready(None) };
        let bytes = ready!(state.borrow_mut().poll_body(context))?;
        if state.borrow().framing == Framing::DONE {
            self.let_go();
        }
        Poll::Ready(bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.0.as_ref().map_or(Framing::DONE, |link| link.0.borrow().framing) {
            Framing::Length(left) => SizeHint::with_exact(left),
            Framing::Chunked(_) | Framing::UntilClosed | Framing::Lost => SizeHint::new(),
        }
    }
}
