//! A caller's connection, which hyper serves in the version of HTTP that it speaks.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Version;
use hyper::body::{Body, Bytes, Incoming, SizeHint};
use hyper::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::body::{Failure, Layer, Patience, Polled, Stream, layered};
use super::gate::{Gate, LONG_WAIT, Slot, TurnedAway};
use super::message::{self, Reply, Request};
use super::pump::{PIECE, pumped};
use super::refusal::Refusal;
use super::socket::{Activity, LINGER, Socket, linger};
use super::workers::OnThisThread;

const LONGEST_HEAD: usize = 64 << 10;
/// In HTTP/1 hyper reads no more once it holds this much of a head, or of what waits to be written.
const BUFFER: usize = LONGEST_HEAD;
const MOST_STREAMS: u32 = 1024;

pub trait Service: 'static {
    fn gate(&self) -> &Gate;
    async fn answer(&self, request: Request, peer: IpAddr) -> Reply;
}

/// A request, from its head until both its body and its reply have ended.
pub struct OpenRequest {
    activity: Activity,
    /// An HTTP/2 stream takes a connection to the upstream, so it counts as one.
    slot: Option<Slot>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if let Ok(mut ended) = self.activity.lock() {
            *ended = Instant::now();
        }
    }
}

pub async fn serve(stream: TcpStream, service: &Rc<impl Service>, peer: IpAddr) {
    let gate = service.gate();
    let (socket, io) = Socket::new(stream, &gate.limits);
    let mut http = auto::Builder::new(OnThisThread);
    http.http1().auto_date_header(false).half_close(true).max_buf_size(BUFFER);
    http.http2().auto_date_header(false).max_concurrent_streams(MOST_STREAMS).max_send_buf_size(PIECE);
    let answers = service_fn(|request| {
        let activity = socket.begin_request(hyper::Request::version(&request) == Version::HTTP_2);
        answer(service.clone(), socket.clone(), peer, OpenRequest { activity, slot: None }, request)
    });
    let mut connection = Box::pin(http.serve_connection(TokioIo::new(io), answers));
    let outcome = loop {
        let stirred = gate.stirred();
        if gate.is_draining() && socket.is_next_head_arriving() {
            // hyper would take the connection for an idle one, and close it.
            match timeout(Duration::from_millis(10), &mut connection).await {
                Ok(outcome) => break outcome,
                Err(_) => continue,
            }
        } else if gate.is_draining() {
            connection.as_mut().graceful_shutdown();
            if socket.idle_time().is_some() {
                return drop(connection.await);
            }
            break connection.as_mut().await;
        }
        tokio::select! {
            biased;
            outcome = &mut connection => break outcome,
            () = stirred => if !gate.is_draining() && socket.idle_time() >= Some(LONG_WAIT) {
                return gate.count(TurnedAway::Displaced);
            },
        }
    };
    drop(connection);
    if let Some(reason) = socket.turned_away.get() {
        return gate.count(reason);
    }
    if outcome.is_err_and(|failure| failure.downcast_ref().is_some_and(hyper::Error::is_parse)) {
        gate.count(TurnedAway::Malformed);
    }
    linger(socket.stream()).await;
}

/// Tells a caller for whom there is no room so, and ends its connection.
pub async fn refuse(mut stream: TcpStream) {
    let full = service_fn(|_| async { Ok::<_, Infallible>(Refusal::FULL.reply()) });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(BUFFER);
    if timeout(LINGER, http.serve_connection(TokioIo::new(&mut stream), full)).await.is_ok() {
        linger(&stream).await;
    }
}

async fn answer(
    service: Rc<impl Service>,
    socket: Rc<Socket>,
    peer: IpAddr,
    mut open: OpenRequest,
    request: hyper::Request<Incoming>,
) -> Result<Reply, HungUp> {
    let (gate, version) = (service.gate(), request.version());
    // hyper takes a longer head if its last read brought the rest.
    let lengths = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    if lengths.sum::<usize>() > LONGEST_HEAD {
        gate.count(TurnedAway::Malformed);
        return Ok(Refusal::HEADERS_TOO_LARGE.reply());
    }
    if version == Version::HTTP_2 {
        open.slot = gate.admit().await;
        if open.slot.is_none() {
            return Ok(Refusal::FULL.reply());
        }
    }
    let open = Arc::new(open);
    let is_followed = version == Version::HTTP_11 && !message::lists(request.headers(), CONNECTION, "close");
    let patience = Patience::new(gate.limits.stall_timeout);
    let mut request = request
        .map(|rest| Box::pin(RequestBody { rest: Some(rest), patience, is_followed, open: open.clone() }) as Stream);
    message::normalise(&mut request);
    let reply = pin!(service.answer(request, peer));
    if version == Version::HTTP_2 {
        return Ok(reply.await.map(|body| pumped(body, open, service.clone())));
    }
    let reply = tokio::select! {
        biased;
        reply = reply => reply,
        () = socket.hang_up_before_reply() => return Err(HungUp),
    };
    let hang_up = Box::pin(socket.clone().hang_up_during_reply());
    Ok(reply.map(|body| layered(body, Http1Reply { socket, ending: hang_up, failure: None, _open: open })))
}

#[derive(Debug, thiserror::Error)]
#[error("the caller has gone")]
struct HungUp;

/// A request's body, which fails if its caller stalls.
struct RequestBody {
    /// This is absent once the body has ended or failed.
    rest: Option<Incoming>,
    patience: Patience,
    /// Whether another request may come behind it, so that what is left unread must be passed over.
    is_followed: bool,
    open: Arc<OpenRequest>,
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Polled {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let polled = Pin::new(rest).poll_frame(context).map_err(Failure::from);
        let frame = ready!(self.patience.watch(polled, context)).unwrap_or_else(|stalled| Some(Err(stalled.into())));
        if !matches!(frame, Some(Ok(_))) {
            self.rest = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.rest.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if self.is_followed
            && let Some(mut rest) = self.rest.take_if(|rest| !rest.is_end_stream())
        {
            let open = self.open.clone();
            spawn_local(timeout(LINGER, async move {
                while let Some(Ok(_)) = rest.frame().await {}
                drop(open);
            }));
        }
    }
}

/// Ends a reply in HTTP/1 when its caller hangs up.
struct Http1Reply {
    socket: Rc<Socket>,
    /// This waits for the caller's hang-up, or after a failure for the output to be written.
    ending: Pin<Box<dyn Future<Output = ()>>>,
    /// hyper drops what it has not yet written when a body fails, so a failure waits here.
    failure: Option<Failure>,
    _open: Arc<OpenRequest>,
}

impl Layer for Http1Reply {
    fn poll(&mut self, inner: &mut Stream, context: &mut Context) -> Polled {
        if self.failure.is_none() {
            match inner.as_mut().poll_frame(context) {
                Poll::Pending => {}
                Poll::Ready(Some(Err(failure))) => {
                    self.failure = Some(failure);
                    self.ending = Box::pin(self.socket.clone().flushed());
                }
                frame => return frame,
            }
        }
        ready!(self.ending.as_mut().poll(context));
        Poll::Ready(Some(Err(self.failure.take().unwrap_or_else(|| HungUp.into()))))
    }
}
