//! A caller's socket. hyper reads and writes it, and this gives up on a caller that is too slow or has gone.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, Ready};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::{Instant, sleep, timeout};

use super::body::Patience;
use super::gate::{Limits, TurnedAway};

/// How long input that is not wanted is still read. Closing a socket with input in it can cost the peer its reply.
pub const LINGER: Duration = Duration::from_secs(2);

/// A caller that closes only its sending side does so at once. An end of input that comes later is a hang-up.
const LATEST_HALF_CLOSE: Duration = Duration::from_millis(300);

/// When a connection's latest request ended, or else when it was made. Each open request holds a copy.
pub type Activity = Arc<Mutex<Instant>>;

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Flushed,
    Unflushed,
    /// The first byte of the next reply has been sent ahead of it.
    Ahead,
}

pub struct Socket {
    writer: OwnedWriteHalf,
    output: Cell<Output>,
    activity: Activity,
    header_timeout: Duration,
    /// This is set while a request's head is due. The pause between two requests has no limit, since a balancer that
    /// reuses a connection just as it is closed loses a request.
    head_patience: RefCell<Option<Patience>>,
    /// This is absent until the first request.
    is_http2: Cell<Option<bool>>,
    last_input: Cell<Instant>,
    /// Why the socket has failed, if it gave up on its caller.
    pub turned_away: Cell<Option<TurnedAway>>,
}

/// The side of a socket that hyper has.
pub struct Io {
    socket: Rc<Socket>,
    reader: OwnedReadHalf,
    write_patience: Patience,
}

impl Socket {
    pub fn new(stream: TcpStream, limits: &Limits) -> (Rc<Self>, Io) {
        let (reader, writer) = stream.into_split();
        let socket = Rc::new(Self {
            writer,
            output: Output::Flushed.into(),
            activity: Arc::new(Instant::now().into()),
            header_timeout: limits.header_timeout,
            head_patience: Some(Patience::new(limits.header_timeout)).into(),
            is_http2: None.into(),
            last_input: Instant::now().into(),
            turned_away: None.into(),
        });
        (socket.clone(), Io { socket, reader, write_patience: Patience::new(limits.stall_timeout) })
    }

    pub fn stream(&self) -> &TcpStream {
        self.writer.as_ref()
    }

    /// The connection is busy until the result is dropped.
    pub fn begin_request(&self, is_http2: bool) -> Activity {
        self.head_patience.take();
        self.is_http2.set(Some(is_http2));
        self.activity.clone()
    }

    fn has_open_request(&self) -> bool {
        Arc::strong_count(&self.activity) > 1
    }

    /// Whether a part of a request's head has come, after an earlier request.
    pub fn is_next_head_arriving(&self) -> bool {
        self.is_http2.get().is_some() && self.head_patience.borrow().is_some()
    }

    /// Ends once hyper has written all that it was given.
    pub async fn flushed(self: Rc<Self>) {
        sleep(Duration::from_millis(1)).await;
        while self.output.get() == Output::Unflushed {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// How long the connection has been idle, if it is.
    pub fn idle_time(&self) -> Option<Duration> {
        if self.has_open_request() || self.output.get() != Output::Flushed {
            return None;
        }
        self.activity.lock().ok().map(|ended| ended.elapsed())
    }

    /// Ends when a caller in HTTP/1 has gone before its reply has begun.
    ///
    /// One that has only closed its sending side looks the same until it is sent something. Every reply begins with
    /// the same letter, so that goes ahead, and a caller that has gone answers it with a reset.
    pub async fn hang_up_before_reply(&self) {
        self.until(Interest::READABLE, Ready::is_read_closed).await;
        let has_input = SockRef::from(self.stream()).peek(&mut [MaybeUninit::uninit()]).is_ok_and(|length| length > 0);
        // Under Wine no such reset is reported, so on Windows it is not relied on.
        if cfg!(windows) || (!has_input && self.last_input.get().elapsed() > LATEST_HALF_CLOSE) {
            return;
        }
        if self.output.get() == Output::Flushed && self.stream().try_write(b"H").is_ok() {
            self.output.set(Output::Ahead);
        }
        self.until(Interest::WRITABLE, Ready::is_write_closed).await;
    }

    /// Ends when a caller in HTTP/1 has gone during the reply that begins now.
    pub fn hang_up_during_reply(self: Rc<Self>) -> impl Future<Output = ()> {
        let ready = self.stream().ready(Interest::READABLE).now_or_never();
        let is_half_closed = matches!(ready, Some(Ok(ready)) if ready.is_read_closed());
        async move {
            if is_half_closed && cfg!(unix) {
                self.until(Interest::WRITABLE, Ready::is_write_closed).await;
            } else {
                self.until(Interest::READABLE, Ready::is_read_closed).await;
            }
        }
    }

    /// A socket that is ready in another way, as with a further request in it, can only be looked at now and then.
    async fn until(&self, interest: Interest, is_reached: fn(Ready) -> bool) {
        let mut pause = Duration::from_millis(1);
        while self.stream().ready(interest).await.is_ok_and(|ready| !is_reached(ready)) {
            sleep(pause).await;
            pause = Duration::from_secs(1).min(2 * pause);
        }
    }

    fn give_up(&self, reason: TurnedAway) -> io::Error {
        self.turned_away.set(Some(reason));
        io::ErrorKind::TimedOut.into()
    }

    fn poll_write(&self, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        if self.output.replace(Output::Unflushed) == Output::Ahead {
            return Poll::Ready(Ok(1));
        }
        loop {
            ready!(self.stream().poll_write_ready(context))?;
            // `writev` would take the longer way through the kernel that files need.
            let written =
                self.stream().try_io(Interest::WRITABLE, || SockRef::from(self.stream()).send_vectored(parts));
            if !written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Poll::Ready(written);
            }
        }
    }
}

/// Ends the output, and passes over the input until the peer closes too.
pub async fn linger(stream: &TcpStream) {
    let _ = SockRef::from(stream).shutdown(Shutdown::Write);
    let discard = async {
        let mut unwanted = vec![0; 16 << 10];
        let mut read = || io::Read::read(&mut &*SockRef::from(stream), &mut unwanted);
        while let Ok(1..) = stream.async_io(Interest::READABLE, &mut read).await {}
    };
    let _ = timeout(LINGER, discard).await;
}

impl AsyncRead for Io {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.reader).poll_read(context, buffer);
        let socket = &self.socket;
        if buffer.filled().len() > before {
            socket.last_input.set(Instant::now());
        }
        match &mut *socket.head_patience.borrow_mut() {
            Some(patience) if polled.is_pending() => {
                return patience.run_out(context).map(|_| Err(socket.give_up(TurnedAway::SlowHeaders)));
            }
            patience @ None
                if polled.is_ready() && !socket.has_open_request() && socket.is_http2.get() != Some(true) =>
            {
                *patience = Some(Patience::new(socket.header_timeout));
            }
            _ => {}
        }
        polled
    }
}

impl AsyncWrite for Io {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let polled = self.socket.poll_write(context, parts);
        let written = ready!(self.write_patience.watch(polled, context));
        Poll::Ready(written.unwrap_or_else(|_| Err(self.socket.give_up(TurnedAway::SlowReader))))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        if self.socket.output.get() == Output::Unflushed {
            self.socket.output.set(Output::Flushed);
        }
        Poll::Ready(Ok(()))
    }

    /// The output is ended by `linger`, or when the socket is dropped.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
