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
use reqwest::{Client, ClientBuilder, Request, RequestBuilder, Response};

use crate::proxy::remote::{LONGEST_IDLE, safe_idle_time};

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

    fn client(&self) -> reqwest::Result<Client> {
        let (idle, mut clients) = (self.safe_idle.get(), self.clients.borrow_mut());
        if let Some(client) = clients.get(&idle) {
            return Ok(client.clone());
        }
        let builder = (self.builder)().cookie_provider(self.cookies.clone());
        let builder = if idle.is_zero() { builder.pool_max_idle_per_host(0) } else { builder.pool_idle_timeout(idle) };
        Ok(clients.entry(idle).or_insert(builder.build()?).clone())
    }

    pub async fn send(&self, request: &Request, token: Option<&str>) -> reqwest::Result<Response> {
        let request = RequestBuilder::from_parts(self.client()?, request.try_clone().expect("its body is in memory"));
        let reply = token.into_iter().fold(request, RequestBuilder::bearer_auth).send().await?;
        self.safe_idle.set(match reply.version() {
            // A server that closes such a connection says which requests it has not run, and reqwest sends those again.
            Version::HTTP_2 => LONGEST_IDLE,
            _ => safe_idle_time(reply.headers(), Duration::ZERO).unwrap_or_default(),
        });
        Ok(reply)
    }
}
