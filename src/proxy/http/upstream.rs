//! The upstream server, and a connection to it in either version of HTTP.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::header::{CONTENT_LENGTH, HOST, HeaderValue, TRANSFER_ENCODING};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{Uri, Version};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connection as _, HttpConnector};
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::timeout;
use tower_service::Service;

use super::KEEPALIVE;
use super::body::{Failure, Stream};
use super::message::{self, Reply, Request};
use super::metrics::UpstreamFailure;
use super::workers::OnThisThread;
use crate::proxy::remote::{Remote, cause};

/// In HTTP/1 hyper reads no more once it holds this much of a head, or of what waits to be written.
const BUFFER: usize = 128 << 10;
const MOST_REPLY_HEADERS: usize = 1000;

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

    pub async fn connect(&self, limit: Duration) -> Result<Connection, Outage> {
        let connect = async {
            let stream = match &self.connector {
                Connector::Plain(tcp) => MaybeHttpsStream::Http(tcp.clone().call(self.origin.clone()).await?),
                Connector::Tls(tls) => tls.clone().call(self.origin.clone()).await?,
            };
            if stream.connected().is_negotiated_h2() {
                let (sender, connection) = http2::handshake(OnThisThread, stream).await?;
                spawn_local(connection);
                return Ok(Connection::Http2 { sender, origin: self.origin.clone() });
            }
            let mut http = http1::Builder::new();
            http.max_buf_size(BUFFER).max_headers(MOST_REPLY_HEADERS);
            http.allow_spaces_after_header_name_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
            let (sender, connection) = http.handshake(ReadsOn(stream)).await?;
            Ok(Connection::Http1 { sender, task: spawn_local(connection).abort_handle(), is_old: false })
        };
        let timed_out = |_| Outage { kind: UpstreamFailure::ConnectTimeout, cause: "connecting timed out".into() };
        let connected = timeout(limit, connect).await.map_err(timed_out)?;
        connected.map_err(|failure| Outage::new(UpstreamFailure::Connect, &failure))
    }
}

/// A connection is closed when it is dropped.
pub enum Connection {
    /// Once a server has answered in HTTP/1.0 it `is_old`: hyper would speak that too, and leave out a body in chunks.
    Http1 {
        sender: http1::SendRequest<Stream>,
        task: AbortHandle,
        is_old: bool,
    },
    Http2 {
        sender: http2::SendRequest<Stream>,
        origin: Uri,
    },
}

impl Connection {
    pub fn is_ready(&self) -> bool {
        match self {
            Self::Http1 { sender, is_old, .. } => sender.is_ready() && !is_old,
            Self::Http2 { sender, .. } => sender.is_ready(),
        }
    }

    /// Waits until all of the latest request has been written, or the connection has ended.
    pub async fn finish_request(&mut self) {
        if let Self::Http1 { sender, .. } = self {
            let _ = sender.ready().await;
        }
    }

    /// The error holds the request if none of it was sent.
    pub async fn send(&mut self, mut request: Request) -> Result<Reply, TrySendError<Request>> {
        message::normalise(&mut request);
        let mut reply = match self {
            Self::Http1 { sender, is_old, .. } => {
                // Without this, hyper would leave out such a body of a GET.
                if request.body().size_hint().exact().is_none() && !request.headers().contains_key(CONTENT_LENGTH) {
                    request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
                }
                let reply = sender.try_send_request(request).await?;
                *is_old = reply.version() == Version::HTTP_10;
                reply
            }
            Self::Http2 { sender, origin } => {
                // HTTP/2 names the host in the address, and in no header.
                let mut address = origin.clone().into_parts();
                let host = request.headers_mut().remove(HOST).and_then(|host| host.as_bytes().try_into().ok());
                address.authority = host.or(address.authority);
                address.path_and_query = request.uri().path_and_query().cloned().or(address.path_and_query);
                *request.uri_mut() = Uri::from_parts(address).expect("it has all three parts");
                sender.try_send_request(request).await?
            }
        };
        *reply.version_mut() = Version::HTTP_11;
        Ok(reply.map(|body| Box::pin(body.map_err(Failure::from)) as Stream))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Self::Http1 { task, .. } = self {
            task.abort();
        }
    }
}

/// A socket whose writes wait for ever where they would fail, so that its reads decide how the exchange ends. A server
/// that refuses a large request may answer and close at once, and hyper would give up without reading that answer.
struct ReadsOn<S>(S);

fn unless_failed<T>(polled: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    if matches!(polled, Poll::Ready(Err(_))) { Poll::Pending } else { polled }
}

impl<S: Read + Unpin> Read for ReadsOn<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut task::Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: Write + Unpin> Write for ReadsOn<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut task::Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        unless_failed(Pin::new(&mut self.0).poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut task::Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        unless_failed(Pin::new(&mut self.0).poll_write_vectored(context, parts))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut task::Context) -> Poll<io::Result<()>> {
        unless_failed(Pin::new(&mut self.0).poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut task::Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
