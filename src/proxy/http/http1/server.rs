//! A caller's connection, one request after another.

use std::io::IoSlice;
use std::pin::pin;
use std::time::Duration;

use hyper::Method;
use tokio::time::timeout;

use super::framing::Framing;
use super::head::{self, RequestHead, Unreadable};
use super::link::Link;
use super::outgoing::{Unsent, send};
use crate::proxy::http::body::{Stalled, whole};
use crate::proxy::http::gate::{Gate, TurnedAway, Waiting};
use crate::proxy::http::message::{Reply, Request};
use crate::proxy::http::refusal::Refusal;

/// How long input that is not wanted is still read. Closing a socket with input in it can cost the peer its reply.
const LINGER: Duration = Duration::from_secs(2);
const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0";

/// Serves the connection to its end, or returns it if the caller speaks HTTP/2.
pub async fn serve<F: Future<Output = Reply>>(link: Link, gate: &Gate, answer: impl Fn(Request) -> F) -> Option<Link> {
    link.limit_writes(gate.limits.stall_timeout);
    let opening =
        link.read(|unread| Ok((!HTTP2_OPENING.starts_with(unread)).then(|| unread.starts_with(HTTP2_OPENING))));
    if gate.wait(Waiting::ForFirstBytes, opening).await?.ok()? {
        return Some(link);
    }
    loop {
        let begun = link.read(|unread| head::take_request(unread).map(Some));
        let head = match gate.wait(Waiting::BetweenRequests, begun).await?.transpose() {
            Some(head) => head,
            None => gate.wait(Waiting::ForHeaders, link.read(head::take_request)).await?,
        };
        let stays_open = match head {
            Ok(head) => exchange(&link, gate, head, &answer).await?,
            Err(Unreadable::Closed) => return None,
            Err(problem) => {
                gate.count(TurnedAway::Malformed);
                let is_large = problem == Unreadable::TooLarge;
                Box::pin(refuse(&link, if is_large { Refusal::HEADERS_TOO_LARGE } else { Refusal::MALFORMED })).await;
                return None;
            }
        };
        if link.finish_body(LINGER).await.is_none() || !stays_open {
            Box::pin(timeout(LINGER, close(&link))).await.ok()?;
            return None;
        }
    }
}

/// Returns whether another request may follow, or `None` if the reply did not get through.
async fn exchange<F: Future<Output = Reply>>(
    link: &Link,
    gate: &Gate,
    head: RequestHead,
    answer: &impl Fn(Request) -> F,
) -> Option<bool> {
    let (keeps_alive, is_old, (method, target)) = (head.keeps_alive(), head.is_old, head.line);
    if !is_old && head.headers.get("expect").is_some_and(|wanted| wanted.eq_ignore_ascii_case(b"100-continue")) {
        link.write(&mut [IoSlice::new(b"HTTP/1.1 100 Continue\r\n\r\n")]).await.ok()?;
    }
    let body = link.body(head.framing.unwrap_or(Framing::DONE), Some(gate.limits.stall_timeout));
    let request = Request { method: method.clone(), target, headers: head.headers, body };
    let reply = pin!(async {
        let reply = answer(request).await;
        if link.has_lost_its_place() {
            gate.count(TurnedAway::Malformed);
        }
        let stays_open = keeps_alive && !gate.is_draining() && !link.has_lost_its_place();
        match send_reply(link, reply, (&method, is_old), stays_open).await {
            Ok(()) => return Some(stays_open),
            Err(Unsent::Socket(failure)) if failure.is::<Stalled>() => gate.count(TurnedAway::SlowReader),
            Err(Unsent::Socket(_) | Unsent::Body(_)) => {}
        }
        None
    });
    tokio::select! {
        biased;
        stays_open = reply => stays_open,
        () = link.hung_up() => None,
    }
}

fn send_reply<'a>(
    link: &'a Link,
    mut reply: Reply,
    (method, is_old): (&Method, bool),
    stays_open: bool,
) -> impl Future<Output = Result<(), Unsent>> + use<'a> {
    if !stays_open {
        reply.headers.set("connection", "close");
    }
    let framing = match reply.body.size_hint().exact() {
        _ if head::has_no_body(method, reply.status) => None,
        Some(length) => Some(Framing::Length(length)),
        None => Some(if is_old { Framing::UntilClosed } else { Framing::CHUNKED }),
    };
    let head = head::write_reply(&reply, framing);
    send(link, head, if framing.is_some() { reply.body } else { whole("") }, framing.unwrap_or(Framing::DONE))
}

/// Answers whatever the caller has sent or will send, and ends the connection.
pub async fn refuse(link: &Link, refusal: Refusal) {
    let farewell = async {
        let _ = send_reply(link, refusal.reply(), (&Method::GET, false), false).await;
        close(link).await;
    };
    let _ = timeout(LINGER, farewell).await;
}

async fn close(link: &Link) {
    link.end_output().await;
    link.hung_up().await;
}
