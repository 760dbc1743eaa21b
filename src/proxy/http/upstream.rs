//! Connections to the upstream server.
//!
//! Each carries one request at a time, in HTTP/2 as well. Shared, it would let idle streams use up the server's limit
//! on streams, and one slow caller hold up the rest.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::Uri;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tower_service::Service;

use super::body::{Failure, Stream, Watcher, watched};
use super::gate::Limits;
use super::http1::Link;
use super::http1::client::{self, Failed};
use super::http2::OnThisThread;
use super::message::{Reply, Request};
use super::metrics::UpstreamFailure;
use super::{KEEPALIVE, http2};
use crate::proxy::remote::{Remote, cause};

/// A request that crosses the server's closing of an idle connection is lost, and may not be sent again. Application
/// servers close after 2 to 5 s, and the load balancers that serve HTTPS after a minute.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
const LONGEST_IDLE_WITH_TLS: Duration = Duration::from_secs(45);

pub enum Carrier {
    One(Link),
    Two(SendRequest<Stream>),
}

enum Connector {
    Plain(HttpConnector),
    Tls(HttpsConnector<HttpConnector>),
}

pub struct Outage {
    pub kind: UpstreamFailure,
    pub cause: String,
}

impl Outage {
    pub fn new(kind: UpstreamFailure, failure: &Failure) -> Self {
        Self { kind, cause: cause(&**failure) }
    }
}

pub enum Unanswered {
    /// The request's own body could not be read.
    Caller(Failure),
    Upstream(Outage),
}

pub struct Upstream {
    pub remote: Remote,
    origin: Uri,
    connector: Connector,
}

impl Upstream {
    pub fn new(remote: Remote) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        let connector = if remote.0.scheme() == "https" {
            let tls = HttpsConnectorBuilder::new()
                .with_provider_and_platform_verifier(rustls::crypto::aws_lc_rs::default_provider());
            let tls =
                tls.context("cannot load the trusted certificates; install them, or name a file in SSL_CERT_FILE")?;
            Connector::Tls(tls.https_only().enable_all_versions().wrap_connector(tcp))
        } else {
            Connector::Plain(tcp)
        };
        Ok(Self { origin: remote.origin().parse()?, remote, connector })
    }

    pub fn has_path(&self, path: &str) -> bool {
        path == self.remote.0.path() || path.trim_end_matches('/') == self.remote.0.path().trim_end_matches('/')
    }

    pub async fn connect(&self, limit: Duration) -> Result<Carrier, Outage> {
        let connect = async {
            let stream = match &self.connector {
                Connector::Plain(tcp) => {
                    return Ok(Carrier::One(Link::new(tcp.clone().call(self.origin.clone()).await?.into_inner())));
                }
                Connector::Tls(tls) => tls.clone().call(self.origin.clone()).await?,
            };
            if !stream.connected().is_negotiated_h2() {
                return Ok(Carrier::One(Link::new(TokioIo::new(stream))));
            }
            let (sender, connection) = handshake(OnThisThread, stream).await?;
            tokio::task::spawn_local(connection);
            Ok(Carrier::Two(sender))
        };
        let timed_out = |_| Outage { kind: UpstreamFailure::ConnectTimeout, cause: "connecting timed out".into() };
        let connected = timeout(limit, connect).await.map_err(timed_out)?;
        connected.map_err(|failure| Outage::new(UpstreamFailure::Connect, &failure))
    }
}

/// One thread's idle connections, the oldest first.
#[derive(Clone, Default)]
pub struct Pool(Rc<RefCell<VecDeque<(Instant, Carrier)>>>);

/// A connection that is carrying a reply. It goes back to its pool only if that reply is read to its end.
struct Lease(Option<Carrier>, Pool);

impl Watcher for Lease {
    fn passes(&mut self, _: &[u8], is_last: bool) {
        if let Some(carrier) = self.0.take_if(|_| is_last) {
            self.1.give_back(carrier);
        }
    }
}

impl Pool {
    /// Closes the connections that have been idle for too long.
    pub fn tidy(&self, upstream: &Upstream, now: Instant) {
        let longest =
            if matches!(upstream.connector, Connector::Tls(_)) { LONGEST_IDLE_WITH_TLS } else { LONGEST_IDLE };
        while self.0.borrow_mut().pop_front_if(|(since, _)| now - *since > longest).is_some() {}
    }

    fn give_back(&self, carrier: Carrier) {
        self.0.borrow_mut().push_back((Instant::now(), carrier));
    }

    fn take(&self) -> Option<Carrier> {
        std::iter::from_fn(|| self.0.borrow_mut().pop_back()).map(|(_, carrier)| carrier).find(
            |carrier| match carrier {
                Carrier::One(link) => link.is_quiet(),
                Carrier::Two(sender) => sender.is_ready(),
            },
        )
    }

    /// The request has a path and a `Host` header. It is never sent twice.
    pub async fn send(&self, upstream: &Upstream, limits: &Limits, mut request: Request) -> Result<Reply, Unanswered> {
        let mut carrier = match self.take() {
            Some(carrier) => carrier,
            None => match Box::pin(upstream.connect(limits.connect_timeout)).await {
                Ok(carrier) => carrier,
                Err(outage) => {
                    // The observer sees only what is read, and an outage must not look like silence.
                    let read = async { while let Some(Ok(_)) = request.body.frame().await {} };
                    let _ = Box::pin(timeout(Duration::from_secs(1), read)).await;
                    return Err(Unanswered::Upstream(outage));
                }
            },
        };
        let asked = match &mut carrier {
            Carrier::One(link) => client::ask(link, request, limits.stall_timeout).await,
            Carrier::Two(sender) => Box::pin(http2::ask(sender, &upstream.origin, request)).await,
        };
        let (reply, is_reusable) = asked.map_err(|failed| match failed {
            Failed::Caller(failure) => Unanswered::Caller(failure),
            Failed::Upstream(failure) => Unanswered::Upstream(Outage::new(UpstreamFailure::NoReply, &failure)),
        })?;
        if is_reusable && matches!(&carrier, Carrier::One(link) if link.has_read_body()) {
            self.give_back(carrier);
            return Ok(reply);
        }
        Ok(Reply { body: watched(reply.body, Lease(is_reusable.then_some(carrier), self.clone())), ..reply })
    }
}
