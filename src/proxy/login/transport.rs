//! A login's own HTTP requests. They trust what calls trust, and reach only the addresses that a server may name.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use dashmap::DashMap;
use hyper::header::AUTHORIZATION;
use hyper::{Method, Request, Response};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Url};
use rmcp::transport::auth::{OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};

use super::{Login, dialects};
use crate::proxy::remote::{Remote, cause};
use crate::proxy::reply::Body;

const PATIENCE: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 1 << 20;

pub struct Transport {
    /// The entry's headers go only to the server's own origin.
    login: Login,
    policy: OAuthAddressPolicy,
    /// By origin, since a server on this machine may have its login behind a proxy.
    clients: DashMap<String, Client>,
}

impl Transport {
    pub fn new(login: &Login, allows_private_addresses: bool) -> Self {
        let mut policy = OAuthAddressPolicy::new(&login.remote.0);
        if allows_private_addresses {
            policy = policy.allowing_private_addresses();
        }
        Self { login: login.clone(), policy, clients: DashMap::new() }
    }

    fn new_client(&self, to: &Remote) -> Result<Client> {
        let mut client = to.client().timeout(PATIENCE).redirect(to.redirects());
        if to.origin() == self.login.remote.origin() {
            client = client.default_headers(self.login.headers.clone());
        } else {
            ensure!(self.policy.allows_url(&to.0), "{} is {NOT_ALLOWED}", to.origin());
            client =
                client.dns_resolver(Guard { host: to.0.host_str().unwrap_or_default().into(), policy: self.policy });
        }
        client.build().context("cannot set up HTTPS")
    }

    /// A request for the server's address without its query gets the query here, so that no error can quote it.
    /// Of that reply only the head is read, since its body may be a stream without end.
    async fn send_once(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>> {
        let mut request = reqwest::Request::try_from(request).context("the server names a malformed address")?;
        let is_for_server = request.url().as_str() == self.login.remote.public();
        if is_for_server {
            request.url_mut().set_query(self.login.remote.0.query());
        }
        let to = Remote(request.url().clone());
        ensure_encrypted(&to.0)?;
        let failure = |error: reqwest::Error| anyhow!("cannot reach {}: {}", to.origin(), cause(&error.without_url()));
        let client = self.clients.entry(to.origin()).or_try_insert_with(|| self.new_client(&to))?.clone();
        let reply = client.execute(request).await.map_err(failure)?;
        let mut whole = Response::new(Vec::new());
        *whole.status_mut() = reply.status();
        *whole.headers_mut() = reply.headers().clone();
        if !is_for_server {
            let body = Body::with_limit(reply, LARGEST_REPLY).whole().await;
            *whole.body_mut() = body.map_err(|detail| anyhow!("{} gave no answer {detail}", to.origin()))?;
        }
        Ok(whole)
    }

    /// Nothing tells how a client that was registered by hand must present its secret. So if the header is refused,
    /// the secret is sent in the form.
    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>> {
        let second_try = with_secret_in_form(&request);
        let reply = self.send_once(request).await?;
        let is_client_refused = matches!(reply.status().as_u16(), 400 | 401 | 403)
            && !String::from_utf8_lossy(reply.body()).contains("invalid_grant");
        match second_try {
            Some(request) if is_client_refused => self.send_once(request).await,
            _ => Ok(reply),
        }
    }
}

impl OAuthHttpClient for Transport {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async {
            let (is_for_tokens, address) = (request.request.method() == Method::POST, request.request.uri().clone());
            let reply = self.send(request.request).await;
            Ok(if is_for_tokens { dialects::tokens(reply) } else { dialects::discovery(address.path(), reply?)? })
        })
    }
}

pub fn ensure_encrypted(url: &Url) -> Result<()> {
    let to = Remote(url.clone());
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && to.is_local()),
        "a login needs https, which {} does not use",
        to.origin()
    );
    Ok(())
}

/// In OAuth, both halves of a Basic header are form-encoded already.
fn with_secret_in_form(request: &Request<Vec<u8>>) -> Option<Request<Vec<u8>>> {
    let encoded = request.headers().get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    let mut request = request.clone();
    request.headers_mut().remove(AUTHORIZATION);
    request.body_mut().extend(format!("&client_id={id}&client_secret={secret}").bytes());
    Some(request)
}

const NOT_ALLOWED: &str = "no public address; if the login is in your private network, log in with --allow-private";

/// Keeps a name that the server gave from leading into the user's network. A proxy's name is the user's own choice.
struct Guard {
    host: String,
    policy: OAuthAddressPolicy,
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let (is_proxy, policy) = (name.as_str() != self.host, self.policy);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|found| is_proxy || policy.allows_resolved_ip(found.ip())).collect();
            if allowed.is_empty() {
                return Err(format!("it has {NOT_ALLOWED}").into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
