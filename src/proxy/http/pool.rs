//! Which connection to the upstream a request goes out on.
//!
//! Each carries one request at a time, in HTTP/2 as well. Shared, it would let idle streams use up the server's limit
//! on streams, and one slow caller hold up the rest.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::{Method, StatusCode};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::body::{Failure, Watcher, watched, whole};
use super::gate::Limits;
use super::message::{Reply, Request, has_unknown_transfer_coding};
use super::metrics::UpstreamFailure;
use super::refusal::Refusal;
use super::upstream::{Connection, Outage, Upstream};
use crate::proxy::remote::safe_idle_time;

/// A call that crosses the server's closing of an idle connection is lost, and may not be sent again. A server that
/// promises nothing may close after a second.
const UNPROMISED_IDLE: Duration = Duration::from_millis(900);
/// A busy proxy must not need a new connection for each request, however little a server promises.
const SHORTEST_IDLE: Duration = Duration::from_millis(100);
/// How long the rest of a request still goes to a server that has refused it.
const AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub enum Unanswered {
    /// The request's own body could not be read.
    Caller(Refusal),
    Upstream(Outage),
}

/// One thread's idle connections, the newest last, each with the time until which it may be used.
#[derive(Clone, Default)]
pub struct Pool(Rc<RefCell<Vec<(Instant, Connection)>>>);

impl Pool {
    /// Closes the connections that have been idle for too long.
    pub fn tidy(&self) {
        let now = Instant::now();
        self.0.borrow_mut().retain(|(until, _)| now < *until);
    }

    fn give_back(&self, connection: Connection, safe_idle: Duration) {
        self.0.borrow_mut().push((Instant::now() + safe_idle, connection));
    }

    fn take(&self) -> Option<Connection> {
        let now = Instant::now();
        loop {
            let (until, connection) = self.0.borrow_mut().pop()?;
            if now < until && connection.is_ready() {
                return Some(connection);
            }
        }
    }

    /// If a used connection fails, the request goes out on a new one only if none of it was sent, or if it only reads.
    pub async fn send(&self, upstream: &Upstream, limits: &Limits, request: Request) -> Result<Reply, Unanswered> {
        let fault = CallersFault::default();
        let mut request = request.map(|body| watched(body, fault.clone()));
        let unanswered = |failure: Failure| match fault.0.get() {
            Some(refusal) => Unanswered::Caller(refusal),
            None => Unanswered::Upstream(Outage::new(UpstreamFailure::NoReply, &failure)),
        };
        if let Some(mut connection) = self.take() {
            let copy = copy_if_harmless(&request);
            match connection.send(request).await {
                Ok(reply) => return self.lease(connection, reply, limits).map_err(unanswered),
                Err(failed) if failed.error().is_parse() => return Err(unanswered(failed.into_error().into())),
                Err(mut failed) => match failed.take_message().or(copy) {
                    Some(again) => request = again,
                    None => return Err(unanswered(failed.into_error().into())),
                },
            }
        }
        let mut connection = match Box::pin(upstream.connect(limits.connect_timeout)).await {
            Ok(connection) => connection,
            Err(outage) => {
                // The observer sees only what is read, and an outage must not look like silence.
                let read = async { while let Some(Ok(_)) = request.body_mut().frame().await {} };
                let _ = timeout(Duration::from_secs(1), read).await;
                return Err(Unanswered::Upstream(outage));
            }
        };
        let reply = connection.send(request).await.map_err(|failed| unanswered(failed.into_error().into()))?;
        self.lease(connection, reply, limits).map_err(unanswered)
    }

    fn lease(&self, connection: Connection, reply: Reply, limits: &Limits) -> Result<Reply, Failure> {
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS || has_unknown_transfer_coding(reply.headers()) {
            return Err("it answered in a protocol or a transfer coding that was not asked for".into());
        }
        let lease = Lease {
            connection: Some(connection),
            pool: self.clone(),
            safe_idle: safe_idle_time(reply.headers(), SHORTEST_IDLE).unwrap_or(UNPROMISED_IDLE),
            time_for_rest: match reply.status().as_u16() {
                413 => Duration::ZERO,
                300.. => AFTER_REFUSAL,
                _ => limits.stall_timeout,
            },
        };
        Ok(reply.map(|body| watched(body, lease)))
    }
}

fn copy_if_harmless(request: &Request) -> Option<Request> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) || !request.body().is_end_stream() {
        return None;
    }
    let mut copy = Request::new(whole(""));
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
}

/// Notes that a request's body failed, since hyper's error would not say whose fault it was.
#[derive(Clone, Default)]
struct CallersFault(Rc<Cell<Option<Refusal>>>);

impl Watcher for CallersFault {
    fn passes(&mut self, _: &[u8], _: bool) {}

    fn breaks(&mut self, failure: &Failure) {
        self.0.set(Some(Refusal::of_request(failure)));
    }
}

/// A connection that is carrying a reply. It goes back to its pool only if that reply is read to its end.
struct Lease {
    connection: Option<Connection>,
    pool: Pool,
    safe_idle: Duration,
    /// A server may answer before it has read the whole request. The rest has this long to follow the reply's end.
    time_for_rest: Duration,
}

impl Watcher for Lease {
    fn passes(&mut self, _: &[u8], is_last: bool) {
        if !is_last {
            return;
        }
        let Some(mut connection) = self.connection.take() else { return };
        if connection.is_ready() {
            return self.pool.give_back(connection, self.safe_idle);
        }
        spawn_local(timeout(self.time_for_rest, async move { connection.finish_request().await }));
    }
}
