//! Which connection a request goes out on.
//!
//! A request that crosses the server's closing of an idle connection fails just as one that the server ran and then
//! dropped, so it cannot be sent again. A connection is therefore used again only where that cannot happen.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use hyper::Version;
use reqwest::cookie::Jar;
use reqwest::{Client, ClientBuilder, Request, Response};

const LONGEST_IDLE: Duration = Duration::from_secs(1);
/// This leaves two seconds for the reply's way here and the next request's way back, as Node's `fetch` does.
const SHORTEST_PROMISE: Duration = Duration::from_secs(3);

pub struct Connections {
    single_use: Client,
    reused: Client,
    may_reuse: Cell<bool>,
}

impl Connections {
    pub fn new(builder: impl Fn() -> ClientBuilder) -> reqwest::Result<Self> {
        // A balancer may pin a caller to one replica by a cookie.
        let cookies = Arc::new(Jar::default());
        Ok(Self {
            single_use: builder().cookie_provider(cookies.clone()).pool_max_idle_per_host(0).build()?,
            reused: builder().cookie_provider(cookies).pool_idle_timeout(LONGEST_IDLE).build()?,
            may_reuse: false.into(),
        })
    }

    pub fn client(&self) -> &Client {
        if self.may_reuse.get() { &self.reused } else { &self.single_use }
    }

    pub async fn send(&self, request: Request) -> reqwest::Result<Response> {
        let reply = self.client().execute(request).await?;
        // A server that closes an HTTP/2 connection says which requests it has not run, and reqwest sends those again.
        let is_safe = reply.version() == Version::HTTP_2
            || promised_idle_time(&reply).is_some_and(|time| time >= SHORTEST_PROMISE);
        self.may_reuse.set(is_safe);
        Ok(reply)
    }
}

/// Reads `Keep-Alive: timeout=5, max=100`.
fn promised_idle_time(reply: &Response) -> Option<Duration> {
    let header = reply.headers().get("keep-alive")?.to_str().ok()?.to_ascii_lowercase();
    let seconds = header.split(',').find_map(|part| part.trim().strip_prefix("timeout="))?;
    seconds.parse().ok().map(Duration::from_secs)
}
