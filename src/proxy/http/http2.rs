//! HTTP/2 on both sides of the proxy, by hyper.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::Cursor;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep};

use super::body::{Failure, Layer, Patience, Polled, Stream, layered};
use super::gate::{LONG_WAIT, Slot, TurnedAway};
use super::http1::Link;
use super::listener::Service;
use super::refusal::Refusal;

const MOST_STREAMS: u32 = 1024;
/// For each stream, what is held for a caller that reads slowly.
const SEND_BUFFER: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

pub fn stream(body: Incoming) -> Stream {
    Box::pin(body.map_err(Failure::from))
}

/// When a connection's latest stream ended, if one has. Each open stream holds a copy.
type Activity = Rc<Cell<Option<Instant>>>;

/// A request from its start to the end of its reply.
struct OpenStream {
    activity: Activity,
    /// It takes a connection to the upstream, so it counts as one.
    slot: Option<Slot>,
    /// Kept back for one poll, in which what came before it is written.
    failure: Option<Failure>,
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.activity.set(Some(Instant::now()));
    }
}

impl Layer for OpenStream {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        match ready!(inner.as_mut().poll_frame(context)) {
            Some(Err(failure)) => self.failure = Some(failure),
            frame => return Poll::Ready(frame),
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

async fn answer(
    service: Rc<impl Service>,
    peer: IpAddr,
    mut open: OpenStream,
    request: Request<Incoming>,
) -> Response<Stream> {
    let gate = service.gate();
    open.slot = gate.slot();
    if open.slot.is_none() {
        gate.count(TurnedAway::Full);
        return Refusal::FULL.reply();
    }
    let request = request.map(|body| layered(stream(body), Patience::new(gate.limits.stall_timeout)));
    service.answer(request, peer).await.map(|body| layered(body, open))
}

pub async fn serve(link: Link, service: &Rc<impl Service>, peer: IpAddr) {
    let Some((unread, socket)) = link.into_parts() else { return };
    let (input, output) = tokio::io::split(socket);
    let socket = TokioIo::new(tokio::io::join(Cursor::new(unread).chain(input), output));
    let (gate, activity, since) = (service.gate(), Activity::default(), Instant::now());
    let service = service_fn(|request| {
        let open = OpenStream { activity: activity.clone(), slot: None, failure: None };
        let reply = answer(service.clone(), peer, open, request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut http = Builder::new(OnThisThread);
    http.auto_date_header(false).max_concurrent_streams(MOST_STREAMS).max_send_buf_size(SEND_BUFFER);
    let mut connection = pin!(http.serve_connection(socket, service));
    let is_idle = || Rc::strong_count(&activity) == 1;
    let mut overdue = pin!(sleep(gate.limits.header_timeout));
    loop {
        let stirred = gate.stirred();
        if gate.is_draining() {
            connection.as_mut().graceful_shutdown();
            return drop(connection.await);
        }
        tokio::select! {
            _ = &mut connection => return,
            () = &mut overdue, if !overdue.is_elapsed() => if is_idle() && activity.get().is_none() {
                return gate.count(TurnedAway::SlowHeaders);
            },
            () = stirred => if !gate.is_draining() && is_idle() && activity.get().unwrap_or(since).elapsed() >= LONG_WAIT {
                return gate.count(TurnedAway::Displaced);
            },
        }
    }
}
