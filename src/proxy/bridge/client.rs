//! HTTP to the remote server, and its failures in words that name the cure.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use hyper::{HeaderMap, Method, StatusCode, Version};
use reqwest::cookie::Jar;
use reqwest::{Request, RequestBuilder, Response, Url};

use crate::config::Home;
use crate::json;
use crate::proxy::login::{self, Login};
use crate::proxy::remote::{EVENT_STREAM, LONGEST_IDLE, Remote, cause, is_credential, safe_idle_time};
use crate::routing::model::text::printable;
use crate::routing::privacy::redact::redact;

const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];

/// Why requests get no reply.
#[derive(Default)]
pub struct Problem {
    pub words: String,
    /// The server's own JSON-RPC error, if it sent one.
    pub error: Option<String>,
    /// Whether another try may succeed.
    may_pass: bool,
}

impl From<String> for Problem {
    fn from(words: String) -> Self {
        Self { words, ..Self::default() }
    }
}

pub struct Client {
    pub remote: Remote,
    headers: HeaderMap,
    /// No login is used if the user gives an `Authorization` header.
    login: Option<Login>,
    /// A balancer may pin a caller to one replica by a cookie.
    cookies: Arc<Jar>,
    /// By how long they use an idle connection again. Each is made when it is needed, since it loads the certificates.
    pools: RefCell<HashMap<Duration, reqwest::Client>>,
    /// How long a connection may be idle, by the latest reply.
    safe_idle: Cell<Duration>,
}

impl Client {
    pub fn new(remote: Remote, headers: HeaderMap) -> Result<Self> {
        let home = if headers.contains_key(AUTHORIZATION) { None } else { Home::locate().ok() };
        let login = home.map(|home| Login::of(&home, &remote, &headers));
        let (cookies, pools, safe_idle) = Default::default();
        let client = Self { remote, headers, login, cookies, pools, safe_idle };
        client.pool().context("cannot set up HTTPS")?;
        Ok(client)
    }

    /// A request that crosses the server's closing of an idle connection fails just as one that the server ran and then
    /// dropped, so it cannot be sent again. A connection is therefore used again only where that cannot happen.
    fn pool(&self) -> reqwest::Result<reqwest::Client> {
        let (idle, mut pools) = (self.safe_idle.get(), self.pools.borrow_mut());
        if let Some(pool) = pools.get(&idle) {
            return Ok(pool.clone());
        }
        let pool = self.remote.client().redirect(self.remote.redirects()).connect_timeout(Duration::from_secs(10));
        let pool = pool.default_headers(self.headers.clone()).cookie_provider(self.cookies.clone());
        let pool = if idle.is_zero() { pool.pool_max_idle_per_host(0) } else { pool.pool_idle_timeout(idle) };
        Ok(pools.entry(idle).or_insert(pool.build()?).clone())
    }

    /// A request whose token is refused has not run, so it is sent once more with a new one.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &HeaderMap,
        message: Option<&Bytes>,
    ) -> Result<Response, Problem> {
        let send_with = async |token: Option<&str>| {
            // reqwest's usual way would make an `Authorization` header of a login in an address that the server named.
            let request = Request::new(method.clone(), url.clone());
            let mut request = RequestBuilder::from_parts(self.pool()?, request).headers(headers.clone());
            if let Some(message) = message {
                request = request.header(CONTENT_TYPE, "application/json").body(message.clone());
            }
            request = request
                .header(ACCEPT, if message.is_some() { "application/json, text/event-stream" } else { EVENT_STREAM });
            let reply = token.into_iter().fold(request, RequestBuilder::bearer_auth).send().await?;
            self.safe_idle.set(match reply.version() {
                // A server that closes such a connection says which requests it has not run, and reqwest sends those again.
                Version::HTTP_2 => LONGEST_IDLE,
                _ => safe_idle_time(reply.headers(), Duration::ZERO).unwrap_or_default(),
            });
            Ok(reply)
        };
        let (Some(login), true) = (&self.login, url.origin() == self.remote.0.origin()) else {
            return send_with(None).await.map_err(|error| self.unreached(error));
        };
        let attempt = async |refused| {
            let token = login.token(refused).await.map_err(|error| self.unrenewed(&error))?;
            let reply = send_with(token.as_deref()).await.map_err(|error| self.unreached(error))?;
            match login.heed(reply.status(), reply.headers()) {
                Some(missing_scope) if message.is_some() => Err(Problem::from(missing_scope)),
                _ => Ok((token, reply)),
            }
        };
        match attempt(None).await? {
            (Some(token), reply) if reply.status() == StatusCode::UNAUTHORIZED => Ok(attempt(Some(token)).await?.1),
            (_, reply) => Ok(reply),
        }
    }

    pub async fn post(&self, headers: &HeaderMap, message: &Bytes) -> Result<Response, Problem> {
        self.send(Method::POST, &self.remote.0, headers, Some(message)).await
    }

    /// For a request that changes nothing. A host would try an HTTP server again, but it gives a stdio server up.
    pub async fn post_patiently(&self, headers: &HeaderMap, message: &Bytes) -> Result<Response, Problem> {
        for pause in PAUSES {
            match self.post(headers, message).await {
                Ok(reply) if matches!(reply.status().as_u16(), 408 | 429 | 500 | 502..=504) => {}
                Err(problem) if problem.may_pass => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
        }
        self.post(headers, message).await
    }

    fn login_command(&self) -> String {
        login::command(&self.remote, &if self.login.is_some() { self.headers.clone() } else { HeaderMap::new() }, "")
    }

    fn unrenewed(&self, error: &anyhow::Error) -> Problem {
        let (shown, cause) = (self.remote.shown(), printable(&redact(&format!("{error:#}")), 300));
        let may_pass = !login::has_ended(error);
        let cure = if may_pass { "If that lasts, run" } else { "Run" };
        let words = format!("the login to {shown} cannot be renewed: {cause}. {cure} {}.", self.login_command());
        Problem { words, error: None, may_pass }
    }

    fn unreached(&self, error: reqwest::Error) -> Problem {
        let (was_connected, cause) = (!error.is_connect(), cause(&error.without_url()));
        let may_pass = !cause.contains("certificate");
        if was_connected {
            return Problem { may_pass, ..self.broke_off(&format!("({cause})")) };
        }
        let cure = if may_pass {
            "Check the address, and that the server runs."
        } else {
            "If its authority is a private one, name that certificate's file in NODE_EXTRA_CA_CERTS."
        };
        Problem { words: format!("cannot reach {}: {cause}. {cure}", self.remote.shown()), error: None, may_pass }
    }

    pub fn broke_off(&self, detail: &str) -> Problem {
        format!("{} gave no answer {detail}. The request may have run, and was not sent again.", self.remote.shown())
            .into()
    }

    pub fn refusal(&self, status: StatusCode, body: &str) -> Problem {
        let shown = self.remote.shown();
        let login = format!("For a login in the browser, run {}.", self.login_command());
        let has_credentials = self.headers.keys().any(|name| is_credential(name.as_str()));
        let words = match status.as_u16() {
            401 if has_credentials => format!("{shown} refuses the credentials (401). Check `--header`. {login}"),
            401 => format!(
                "{shown} wants a login (401). {login} For a fixed key, add `--header 'Authorization: Bearer ${{KEY}}'`."
            ),
            403 if self.login.as_ref().is_some_and(Login::exists) => format!(
                "{shown} does not allow that (403). If it takes a further right, add a `--scope` for each to {}.",
                self.login_command()
            ),
            300..=399 => format!("{shown} redirects elsewhere ({status}). Give its new address as `--url`."),
            200..=299 | 404 | 405 => format!(
                "{shown} does not answer as an MCP server ({status}). Check the address; most end in /mcp or /sse."
            ),
            _ => format!("{shown} answered {status}."),
        };
        let message = if status == StatusCode::UNAUTHORIZED { None } else { json::messages(body).next() };
        let error = message.and_then(|message| message.given("error")).map(|error| error.raw().into());
        Problem { words, error, may_pass: false }
    }
}
