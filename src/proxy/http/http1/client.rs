//! One request on a connection to the upstream.

use std::pin::pin;
use std::time::Duration;

use hyper::{Request, Response, StatusCode};
use tokio::task::spawn_local;

use super::framing::Framing;
use super::head::{self, Unreadable};
use super::link::Link;
use super::outgoing::{Unsent, send};
use crate::proxy::http::body::{Failure, Stream};

pub enum Failed {
    /// The request's own body could not be read.
    Caller(Failure),
    Upstream(Failure),
}

/// Also says whether the connection can carry another request after the reply's body.
///
/// A server may answer before it has read the whole request. The rest then follows, unless it stalls for `patience`.
pub async fn ask(
    link: &Link,
    request: Request<Stream>,
    patience: Duration,
) -> Result<(Response<Stream>, bool), Failed> {
    let (head, body) = request.into_parts();
    let framing = body.size_hint().exact().map_or(Framing::CHUNKED, Framing::Length);
    let (wire, method, writer) = (head::write_request(&head, framing), head.method, link.clone());
    let mut sending = Box::pin(async move { send(&writer, wire, body, framing).await });
    let mut replied = pin!(async {
        loop {
            match link.read(head::take_reply).await? {
                head if head.status == StatusCode::SWITCHING_PROTOCOLS => return Err(Unreadable::Malformed),
                head if head.status.is_informational() => {}
                head => return Ok(head),
            }
        }
    });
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
    let framing = match head::has_no_body(&method, head.status) {
        true => Ok(Some(Framing::DONE)),
        false => Framing::declared(&head.headers, head.version),
    };
    let framing = framing.map_err(|malformed| Failed::Upstream(malformed.into()))?;
    let is_reusable = was_sent_whole && framing.is_some() && head::keeps_alive(head.version, &head.headers);
    Ok((Response::from_parts(head, link.body(framing.unwrap_or(Framing::UntilClosed))), is_reusable))
}
