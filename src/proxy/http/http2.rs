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
use hyper::client::conn::http2::SendRequest;
use hyper::header::{HeaderName, HeaderValue};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper::{HeaderMap, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep};

use super::body::{Failure, Layer, Patience, Polled, Stream, layered};
use super::gate::{LONG_WAIT, Slot, TurnedAway};
use super::http1::Link;
use super::http1::client::Failed;
use super::listener::Service;
use super::message::{Headers, Reply, Request};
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

fn stream(body: Incoming) -> Stream {
    Box::pin(body.map_err(Failure::from))
}

/// HTTP/2 may send each cookie as a header of its own, and HTTP/1 may not.
fn from_map(map: &HeaderMap) -> Headers {
    let mut headers = Headers::default();
    map.iter().for_each(|(name, value)| headers.append(name.as_str(), value.as_bytes()));
    if let cookies @ [_, _, ..] = &headers.all("cookie").collect::<Vec<_>>()[..] {
        headers.set("cookie", cookies.join(&b"; "[..]));
    }
    headers
}

fn to_map(headers: &Headers) -> HeaderMap {
    let field = |(name, value)| HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok());
    headers.iter().filter_map(field).collect()
}

/// Also says that the connection can carry another request.
pub async fn ask(sender: &mut SendRequest<Stream>, origin: &Uri, request: Request) -> Result<(Reply, bool), Failed> {
    // hyper's error would not say whose fault it was.
    let fault = Rc::new(Cell::new(None));
    let noted = fault.clone();
    let note = move |failure| noted.replace(Some(failure)).unwrap_or_else(|| "the request broke off".into());
    let mut sent = hyper::Request::new(Box::pin(request.body.map_err(note)) as Stream);
    (*sent.method_mut(), *sent.headers_mut()) = (request.method, to_map(&request.headers));
    // HTTP/2 names the host in the address, and in no header.
    let mut address = origin.clone().into_parts();
    let host = sent.headers_mut().remove("host").and_then(|host| host.as_bytes().try_into().ok());
    (address.authority, address.path_and_query) = (host.or(address.authority), Some(request.target));
    *sent.uri_mut() = Uri::from_parts(address).expect("it has all three parts");
    let (head, body) = match sender.send_request(sent).await {
        Ok(reply) => reply.into_parts(),
        Err(error) => return Err(fault.take().map_or_else(|| Failed::Upstream(error.into()), Failed::Caller)),
    };
    Ok((Reply { status: head.status, reason: None, headers: from_map(&head.headers), body: stream(body) }, true))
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
    request: hyper::Request<Incoming>,
) -> Response<Stream> {
    let (gate, (head, body)) = (service.gate(), request.into_parts());
    open.slot = gate.slot();
    let reply = if open.slot.is_some() {
        let (mut headers, body) =
            (from_map(&head.headers), layered(stream(body), Patience::new(gate.limits.stall_timeout)));
        let target = headers.take_host_from(&head.uri);
        service.answer(Request { method: head.method, target, headers, body }, peer).await
    } else {
        gate.count(TurnedAway::Full);
        Refusal::FULL.reply()
    };
    let mut sent = Response::new(layered(reply.body, open));
    (*sent.status_mut(), *sent.headers_mut()) = (reply.status, to_map(&reply.headers));
    sent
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
