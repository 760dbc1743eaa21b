//! One request on a connection to the upstream.

use std::pin::pin;
use std::time::Duration;

use hyper::StatusCode;
use tokio::task::spawn_local;

use super::framing::Framing;
use super::head::{self, Unreadable};
use super::link::Link;
use super::outgoing::{Unsent, send};
use crate::proxy::http::body::Failure;
use crate::proxy::http::message::{Reply, Request};

pub enum Failed {
    /// The request's own body could not be read.
    Caller(Failure),
    Upstream(Failure),
}

/// Also says whether the connection can carry another request after the reply's body.
///
/// A server may answer before it has read the whole request. The rest then follows, unless it stalls for `patience`.
pub async fn ask(link: &Link, request: Request, patience: Duration) -> Result<(Reply, bool), Failed> {
    let framing = request.body.size_hint().exact().map_or(Framing::CHUNKED, Framing::Length);
    let (wire, writer) = (head::write_request(&request, framing), link.clone());
    let Request { method, body, .. } = request;
    let mut sending = Box::pin(async move { send(&writer, wire, body, framing).await });
    let mut replied = pin!(link.read(|unread| {
        loop {
            match head::take_reply(unread, &method)? {
                Some(head) if head.line.0 == StatusCode::SWITCHING_PROTOCOLS => return Err(Unreadable::Malformed),
                Some(head) if head.line.0.is_informational() => {}
                head => return Ok(head),
            }
        }
    }));
    let (head, was_sent_whole) = tokio::select! {
        biased;
        sent = &mut sending => match sent {
            Ok(()) => (replied.await.map_err(Failure::from), true),
            Err(Unsent::Socket(failure)) => (replied.await.map_err(|_| failure), false),
            Err(Unsent::Body(failure)) => return Err(Failed::Caller(failure)),
        },
        head = &mut replied => {
            let link = link.clone();
            link.limit_writes(patience);
            spawn_local(async move {
                if sending.await.is_err() {
                    link.end_output().await;
                }
            });
            (head.map_err(Failure::from), false)
        }
    };
    let head = head.map_err(Failed::Upstream)?;
    let is_reusable = was_sent_whole && head.framing.is_some() && head.keeps_alive();
    let ((status, reason), body) = (head.line, link.body(head.framing.unwrap_or(Framing::UntilClosed), None));
    Ok((Reply { status, reason, headers: head.headers, body }, is_reusable))
}
