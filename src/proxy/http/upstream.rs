//! Connections to the upstream server.
//!
//! Each carries one request at a time, in HTTP/2 as well. Shared, it would let idle streams use up the server's limit
//! on streams, and one slow caller hold up the rest.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tower_service::Service;

use super::body::{Failure, Relayed};
use super::{KEEPALIVE, OnThisThread};
use crate::proxy::remote::{Remote, cause};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// A request that crosses the server's closing of an idle connection is lost, and may not be sent again. Application
/// servers close after 2 to 5 s, and the load balancers that serve HTTPS after a minute.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
const LONGEST_IDLE_WITH_TLS: Duration = Duration::from_secs(45);

enum Sender {
    One(http1::SendRequest<Relayed>),
    Two(http2::SendRequest<Relayed>),
}

enum Connector {
    Plain(HttpConnector),
    Tls(HttpsConnector<HttpConnector>),
}

type Idle = Rc<RefCell<VecDeque<(Instant, Sender)>>>;

/// A connection that is carrying a reply. Dropping it closes the connection.
pub struct Lease(Sender, Idle);

impl Lease {
    pub fn give_back(self) {
        self.1.borrow_mut().push_back((Instant::now(), self.0));
    }
}

pub struct Unanswered {
    pub was_sent: bool,
    pub cause: String,
}

pub struct Upstream {
    pub remote: Remote,
    /// Its own name, as a `Host` header.
    pub host: HeaderValue,
    origin: Uri,
    connector: Connector,
    idle: Idle,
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
        let (host, origin) = (remote.0.authority().parse()?, remote.origin().parse()?);
        Ok(Self { remote, host, origin, connector, idle: Idle::default() })
    }

    /// Closes the connections that have been idle for too long.
    pub fn tidy(&self) {
        let longest = if matches!(self.connector, Connector::Tls(_)) { LONGEST_IDLE_WITH_TLS } else { LONGEST_IDLE };
        while self.idle.borrow_mut().pop_front_if(|(since, _)| since.elapsed() > longest).is_some() {}
    }

    /// The request has a path and a `Host` header. It goes to another connection only if no byte of it was written.
    pub async fn send(&self, mut request: Request<Relayed>) -> Result<(Response<Incoming>, Lease), Unanswered> {
        self.tidy();
        loop {
            let idle = self.idle.borrow_mut().pop_back();
            let is_fresh = idle.is_none();
            let mut sender = match idle {
                Some((_, Sender::One(sender))) if !sender.is_ready() => continue,
                Some((_, Sender::Two(sender))) if !sender.is_ready() => continue,
                Some((_, sender)) => sender,
                None => match Box::pin(self.connect()).await {
                    Ok(sender) => sender,
                    Err(error) => {
                        // The observer sees only what is read, and an outage must not look like silence.
                        let _ = Box::pin(timeout(Duration::from_secs(1), request.body_mut().hold(1 << 20))).await;
                        return Err(Unanswered { was_sent: false, cause: cause(&*error) });
                    }
                },
            };
            let (sent, may_repeat) = match &mut sender {
                Sender::One(sender) => (sender.try_send_request(request).await, !is_fresh),
                Sender::Two(sender) => (Box::pin(sender.try_send_request(self.with_authority(request))).await, false),
            };
            match sent {
                Ok(reply) => return Ok((reply, Lease(sender, self.idle.clone()))),
                Err(mut error) => match error.take_message() {
                    Some(unsent) if may_repeat => request = unsent,
                    unsent => return Err(Unanswered { was_sent: unsent.is_none(), cause: cause(error.error()) }),
                },
            }
        }
    }

    /// HTTP/2 names the host in the address, and in no header.
    fn with_authority(&self, mut request: Request<Relayed>) -> Request<Relayed> {
        let mut address = self.origin.clone().into_parts();
        let host = request.headers_mut().remove(header::HOST).and_then(|host| host.as_bytes().try_into().ok());
        address.authority = host.or(address.authority);
        address.path_and_query = request.uri().path_and_query().cloned().or(address.path_and_query);
        *request.uri_mut() = Uri::from_parts(address).expect("it has all three parts");
        request
    }

    async fn connect(&self) -> Result<Sender, Failure> {
        let connect = async {
            match &self.connector {
                Connector::Plain(tcp) => handshake(tcp.clone().call(self.origin.clone()).await?).await,
                Connector::Tls(tls) => handshake(tls.clone().call(self.origin.clone()).await?).await,
            }
        };
        timeout(LONGEST_CONNECT, connect).await.map_err(|_| "connecting timed out")?
    }
}

async fn handshake<S>(stream: S) -> Result<Sender, Failure>
where
    S: hyper::rt::Read + hyper::rt::Write + Connection + Unpin + 'static,
{
    if stream.connected().is_negotiated_h2() {
        let (sender, connection) = http2::handshake(OnThisThread, stream).await?;
        spawn_local(connection);
        return Ok(Sender::Two(sender));
    }
    let (sender, connection) = http1::handshake(stream).await?;
    spawn_local(connection);
    Ok(Sender::One(sender))
}
