//! A caller's connection, one request after another.

use std::io::IoSlice;
use std::time::Duration;

use hyper::header::{self, HeaderValue};
use hyper::http::request;
use hyper::{Method, Request, Response, Version};
use tokio::time::timeout;

use super::framing::Framing;
use super::head::{self, Unreadable};
use super::link::Link;
use super::outgoing::{Unsent, send};
use crate::proxy::http::body::{Patience, Stalled, Stream, layered, whole};
use crate::proxy::http::gate::{Gate, TurnedAway, Waiting};
use crate::proxy::http::refusal::Refusal;

/// How long input that is not wanted is still read. Closing a socket with input in it can cost the peer its reply.
const LINGER: Duration = Duration::from_secs(2);
const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0";

/// Serves the connection to its end, or returns it if the caller speaks HTTP/2.
pub async fn serve(link: Link, gate: &Gate, answer: impl AsyncFn(Request<Stream>) -> Response<Stream>) -> Option<Link> {
    link.limit_writes(gate.limits.stall_timeout);
    let opening =
        link.read(|unread| Ok((!HTTP2_OPENING.starts_with(unread)).then(|| unread.starts_with(HTTP2_OPENING))));
    if gate.wait(Waiting::ForFirstBytes, opening).await?.ok()? {
        return Some(link);
    }
    loop {
        let stays_open = match gate.wait(Waiting::ForHeaders, link.read(head::take_request)).await? {
            Ok((head, framing)) => exchange(&link, gate, head, framing, &answer).await?,
            Err(Unreadable::Closed) => return None,
            Err(problem) => {
                gate.count(TurnedAway::Malformed);
                let is_large = problem == Unreadable::TooLarge;
                Box::pin(refuse(&link, if is_large { Refusal::HEADERS_TOO_LARGE } else { Refusal::MALFORMED })).await;
                return None;
            }
        };
        link.returned().await;
        let skipped = tokio::select! {
            biased;
            skipped = link.skip_body() => skipped.is_ok(),
            () = async { tokio::time::sleep(LINGER).await } => false,
        };
        if !stays_open || !skipped {
            return None;
        }
        gate.wait(Waiting::BetweenRequests, link.read(|_| Ok(Some(())))).await?.ok()?;
    }
}

/// Returns whether another request may follow, or `None` if the reply did not get through.
async fn exchange(
    link: &Link,
    gate: &Gate,
    head: request::Parts,
    framing: Framing,
    answer: &impl AsyncFn(Request<Stream>) -> Response<Stream>,
) -> Option<bool> {
    let (method, version) = (head.method.clone(), head.version);
    let keeps_alive = head::keeps_alive(version, &head.headers);
    let is_go_ahead = |wanted: &HeaderValue| wanted.as_bytes().eq_ignore_ascii_case(b"100-continue");
    if version == Version::HTTP_11 && head.headers.get(header::EXPECT).is_some_and(is_go_ahead) {
        link.write(&mut [IoSlice::new(b"HTTP/1.1 100 Continue\r\n\r\n")]).await.ok()?;
    }
    let request = Request::from_parts(head, layered(link.body(framing), Patience::new(gate.limits.stall_timeout)));
    let reply = async {
        let reply = answer(request).await;
        let stays_open = keeps_alive && !gate.is_draining();
        match send_reply(link, reply, (&method, version), stays_open).await {
            Ok(()) => return Some(stays_open),
            Err(Unsent::Socket(failure)) if failure.is::<Stalled>() => gate.count(TurnedAway::SlowReader),
            Err(Unsent::Socket(_) | Unsent::Body(_)) => {}
        }
        None
    };
    tokio::select! {
        biased;
        stays_open = reply => stays_open,
        () = link.hung_up() => None,
    }
}

fn send_reply<'a>(
    link: &'a Link,
    reply: Response<Stream>,
    (method, version): (&Method, Version),
    stays_open: bool,
) -> impl Future<Output = Result<(), Unsent>> + use<'a> {
    let (mut head, body) = reply.into_parts();
    if !stays_open {
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let (framing, body) = match body.size_hint().exact() {
        _ if head::has_no_body(method, head.status) => (None, whole("")),
        Some(length) => (Some(Framing::Length(length)), body),
        None => (Some(if version == Version::HTTP_11 { Framing::CHUNKED } else { Framing::UntilClosed }), body),
    };
    send(link, head::write_reply(&head, framing), body, framing.unwrap_or(Framing::DONE))
}

/// Answers whatever the caller has sent or will send, and ends the connection.
pub async fn refuse(link: &Link, refusal: Refusal) {
    let farewell = async {
        let _ = send_reply(link, refusal.reply(), (&Method::GET, Version::HTTP_11), false).await;
        link.end_output().await;
        let discard = |unread: &mut hyper::body::Bytes| {
            unread.clear();
            Ok(None::<()>)
        };
        link.read(discard).await
    };
    let _ = timeout(LINGER, farewell).await;
}
