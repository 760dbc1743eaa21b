//! Feeds a reply to an HTTP/2 stream. Its connection may carry many people's calls, so a slow stream is ended alone.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::stream::poll_fn;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::body::{Stream, guarded};
use super::connection::{OpenRequest, Service};
use super::gate::{Gate, TurnedAway};

/// hyper is given a reply in pieces of this size, and holds no more than a few for a caller that reads slowly.
pub const PIECE: usize = 32 << 10;

/// `None` marks the end of a whole body.
type Pieces = mpsc::Sender<Option<Frame<Bytes>>>;

/// hyper does not poll a body while its caller reads nothing, so only a task of its own can give such a reply up.
pub fn pumped(body: Stream, open: Arc<OpenRequest>, service: Rc<impl Service>) -> Stream {
    if body.is_end_stream() {
        return body;
    }
    let (pieces, mut taken) = mpsc::channel(1);
    tokio::task::spawn_local(async move {
        tokio::select! {
            _ = pump(body, &pieces, open, service.gate()) => {}
            () = pieces.closed() => {}
        }
        // What came before a failure is written first.
        tokio::task::yield_now().await;
    });
    let next = |piece: Option<Option<_>>| piece.ok_or_else(|| "the reply broke off".into()).transpose();
    Box::pin(StreamBody::new(poll_fn(move |context| taken.poll_recv(context).map(next))))
}

async fn pump(mut body: Stream, pieces: &Pieces, open: Arc<OpenRequest>, gate: &Gate) -> Option<()> {
    let send = async |piece| {
        let sent = timeout(gate.limits.stall_timeout, pieces.send(piece)).await;
        sent.inspect_err(|_| gate.count(TurnedAway::SlowReader)).ok()?.ok()
    };
    while let Some(frame) = body.frame().await {
        match frame.ok()?.into_data() {
            Ok(bytes) => {
                // A piece keeps its request open until it has been written.
                for piece in bytes.chunks(PIECE).map(Bytes::copy_from_slice) {
                    send(Some(Frame::data(guarded(piece, open.clone())))).await?;
                }
            }
            Err(trailers) => send(Some(trailers)).await?,
        }
    }
    send(None).await
}
