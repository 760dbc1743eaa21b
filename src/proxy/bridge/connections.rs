//! Which connection a request goes out on.
//!
//! A request that crosses the server's closing of an idle connection fails just as one that the server ran and then
//! dropped, so it cannot be sent again. A connection is therefore used again only where that cannot happen.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hyper::Version;
use reqwest::cookie::Jar;
use reqwest::{Client, ClientBuilder, Request, Response};

/// Balancers commonly drop a connection without a word after a minute.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// This is left for the reply's way here and the next request's way back, as Node's `fetch` does.
const MARGIN: Duration = Duration::from_secs(2);

pub struct Connections {
    builder: Box<dyn Fn() -> ClientBuilder>,
    /// A balancer may pin a caller to one replica by a cookie.
    cookies: Arc<Jar>,
    /// By how long they use an idle connection again. Each is made when it is needed, since it loads the certificates.
    clients: RefCell<HashMap<Duration, Client>>,
    /// How long a connection may be idle, by the latest reply.
    safe_idle: Cell<Duration>,
}

impl Connections {
    pub fn new(builder: impl Fn() -> ClientBuilder + 'static) -> reqwest::Result<Self> {
        let (cookies, clients, safe_idle) = Default::default();
        let connections = Self { builder: Box::new(builder), cookies, clients, safe_idle };
        connections.client()?;
        Ok(connections)
    }

    pub fn client(&self) -> reqwest::Result<Client> {
        let (idle, mut clients) = (self.safe_idle.get(), self.clients.borrow_mut());
        if let Some(client) = clients.get(&idle) {
            return Ok(client.clone());
        }
        let builder = (self.builder)().cookie_provider(self.cookies.clone());
        let builder = if idle.is_zero() { builder.pool_max_idle_per_host(0) } else { builder.pool_idle_timeout(idle) };
        Ok(clients.entry(idle).or_insert(builder.build()?).clone())
    }

    pub async fn send(&self, request: Request) -> reqwest::Result<Response> {
        let reply = self.client()?.execute(request).await?;
        self.safe_idle.set(match reply.version() {
            // A server that closes such a connection says which requests it has not run, and reqwest sends those again.
            Version::HTTP_2 => LONGEST_IDLE,
            _ => promised_idle_time(&reply).unwrap_or_default().saturating_sub(MARGIN).min(LONGEST_IDLE),
        });
        Ok(reply)
    }
}

/// Reads `Keep-Alive: timeout=5, max=100`.
fn promised_idle_time(reply: &Response) -> Option<Duration> {
    let header = reply.headers().get("keep-alive")?.to_str().ok()?.to_ascii_lowercase();
    let number = |key: &str| header.split(',').find_map(|part| part.trim().strip_prefix(key)?.parse::<u64>().ok());
    // `max` is the number of requests that the connection still takes.
    if number("max=") == Some(0) { None } else { number("timeout=").map(Duration::from_secs) }
}
