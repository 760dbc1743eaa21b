//! A caller's HTTP/2 connection. It may carry many people's calls, so a slow stream is ended alone.

use std::convert::Infallible;
use std::io::Cursor;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use futures_util::stream::poll_fn;
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::{OnThisThread, from_map, stream, to_map};
use crate::proxy::http::body::{Patience, Stream, layered};
use crate::proxy::http::gate::{Gate, LONG_WAIT, Slot, TurnedAway};
use crate::proxy::http::http1::Link;
use crate::proxy::http::listener::Service;
use crate::proxy::http::message::Request;
use crate::proxy::http::refusal::Refusal;

const MOST_STREAMS: u32 = 1024;
/// hyper is given a reply in pieces of this size, and holds no more than a few for a caller that reads slowly.
const PIECE: usize = 32 << 10;

/// When a connection's latest stream ended, if one has. Each open stream holds a copy.
type Activity = Arc<Mutex<Option<Instant>>>;

/// A request, from its start until the last byte of its reply has been written.
struct OpenStream {
    activity: Activity,
    /// It takes a connection to the upstream, so it counts as one.
    slot: Option<Slot>,
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        let _ = self.activity.lock().map(|mut ended| *ended = Some(Instant::now()));
    }
}

struct Piece {
    bytes: Vec<u8>,
    _of: Arc<OpenStream>,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `None` marks the end of a whole body.
type Pieces = mpsc::Sender<Option<Frame<Bytes>>>;

/// hyper does not poll a body while its caller reads nothing, so only a task of its own can give such a reply up.
fn pumped(body: Stream, open: OpenStream, service: Rc<impl Service>) -> Stream {
    let (pieces, mut taken) = mpsc::channel(1);
    tokio::task::spawn_local(async move {
        tokio::select! {
            _ = pump(body, &pieces, open.into(), service.gate()) => {}
            () = pieces.closed() => {}
        }
        // What came before a failure is written first.
        tokio::task::yield_now().await;
    });
    let next = |piece: Option<Option<_>>| piece.ok_or_else(|| "the reply broke off".into()).transpose();
    Box::pin(StreamBody::new(poll_fn(move |context| taken.poll_recv(context).map(next))))
}

async fn pump(mut body: Stream, pieces: &Pieces, open: Arc<OpenStream>, gate: &Gate) -> Option<()> {
    let send = async |piece| {
        let sent = timeout(gate.limits.stall_timeout, pieces.send(piece)).await;
        sent.inspect_err(|_| gate.count(TurnedAway::SlowReader)).ok()?.ok()
    };
    while let Some(frame) = body.frame().await {
        match frame.ok()?.into_data() {
            Ok(bytes) => {
                for bytes in bytes.chunks(PIECE).map(Vec::from) {
                    send(Some(Frame::data(Bytes::from_owner(Piece { bytes, _of: open.clone() })))).await?;
                }
            }
            Err(trailers) => send(Some(trailers)).await?,
        }
    }
    send(None).await
}

async fn answer(
    service: Rc<impl Service>,
    peer: IpAddr,
    mut open: OpenStream,
    request: hyper::Request<Incoming>,
) -> Result<Response<Stream>, Infallible> {
    let (gate, (head, body)) = (service.gate(), request.into_parts());
    open.slot = gate.admit().await;
    let reply = if open.slot.is_some() {
        let (mut headers, patience) = (from_map(&head.headers), Patience::new(gate.limits.stall_timeout));
        let (target, body) = (headers.take_host_from(&head.uri), layered(stream(body), patience));
        service.answer(Request { method: head.method, target, headers, body }, peer).await
    } else {
        Refusal::FULL.reply()
    };
    let mut sent =
        Response::new(if reply.body.is_end_stream() { reply.body } else { pumped(reply.body, open, service) });
    (*sent.status_mut(), *sent.headers_mut()) = (reply.status, to_map(&reply.headers));
    Ok(sent)
}

pub async fn serve(link: Link, service: &Rc<impl Service>, peer: IpAddr) {
    let Some((unread, socket)) = link.into_parts() else { return };
    let (input, output) = tokio::io::split(socket);
    let socket = TokioIo::new(tokio::io::join(Cursor::new(unread).chain(input), output));
    let (gate, activity, since) = (service.gate(), Activity::default(), Instant::now());
    let service = service_fn(|request| {
        answer(service.clone(), peer, OpenStream { activity: activity.clone(), slot: None }, request)
    });
    let mut http = Builder::new(OnThisThread);
    http.auto_date_header(false).max_concurrent_streams(MOST_STREAMS).max_send_buf_size(PIECE);
    let (mut connection, mut overdue) =
        (pin!(http.serve_connection(socket, service)), pin!(sleep(gate.limits.header_timeout)));
    let idle_since =
        || activity.lock().ok().filter(|_| Arc::strong_count(&activity) == 1).map(|ended| ended.unwrap_or(since));
    loop {
        let stirred = gate.stirred();
        if gate.is_draining() {
            connection.as_mut().graceful_shutdown();
            return drop(connection.await);
        }
        tokio::select! {
            _ = &mut connection => return,
            () = &mut overdue, if !overdue.is_elapsed() => if idle_since() == Some(since) {
                return gate.count(TurnedAway::SlowHeaders);
            },
            () = stirred => if !gate.is_draining() && idle_since().is_some_and(|idle| idle.elapsed() >= LONG_WAIT) {
                return gate.count(TurnedAway::Displaced);
            },
        }
    }
}
