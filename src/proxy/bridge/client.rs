//! HTTP to the remote server, and its failures in words that name the cure.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use reqwest::{Request, Response, Url};

use super::body::{Body, Unreadable};
use super::connections::Connections;
use crate::config::Home;
use crate::proxy::login::{self, Login};
use crate::proxy::remote::{EVENT_STREAM, Remote, cause, is_credential};
use crate::routing::model::text::printable;
use crate::routing::privacy::redact::redact;

const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];

fn is_about_certificate(error: &reqwest::Error) -> bool {
    cause(error).contains("certificate")
}

fn request(method: Method, url: &Url, mut headers: HeaderMap, accepted: &'static str) -> Request {
    let mut request = Request::new(method, url.clone());
    headers.insert(header::ACCEPT, HeaderValue::from_static(accepted));
    *request.headers_mut() = headers;
    request
}

fn post(url: &Url, mut headers: HeaderMap, message: &Bytes) -> Request {
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let mut request = request(Method::POST, url, headers, "application/json, text/event-stream");
    *request.body_mut() = Some(message.clone().into());
    request
}

pub struct Client {
    pub remote: Remote,
    connections: Connections,
    has_credentials: bool,
    /// No login is used if the user gives an `Authorization` header.
    login: Option<Login>,
}

enum Failure {
    Http(reqwest::Error),
    Login(anyhow::Error),
    /// The login lacks a scope, and this message names it.
    Scope(String),
}

impl Client {
    pub fn new(remote: Remote, headers: HeaderMap) -> Result<Self> {
        let has_credentials = headers.keys().any(|name| is_credential(name.as_str()));
        let home = if headers.contains_key(header::AUTHORIZATION) { None } else { Home::locate().ok() };
        let login = home.map(|home| Login::of(&home, &remote, &headers));
        let server = remote.clone();
        let connections = Connections::new(move || {
            let client = server.client().redirect(server.redirects());
            client.default_headers(headers.clone()).connect_timeout(Duration::from_secs(10))
        });
        Ok(Self { connections: connections.context("cannot set up HTTPS")?, remote, has_credentials, login })
    }

    pub async fn post(&self, url: &Url, headers: HeaderMap, message: &Bytes) -> Result<Response, String> {
        self.send(&post(url, headers, message)).await.map_err(|failure| self.explain(failure))
    }

    /// For a request without a message.
    pub async fn ask(&self, method: Method, headers: HeaderMap) -> Result<Response, String> {
        let request = request(method, &self.remote.0, headers, EVENT_STREAM);
        self.send(&request).await.map_err(|failure| self.explain(failure))
    }

    /// A request whose token is refused has not run, so it is sent once more with a new one.
    async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let (Some(login), true) = (&self.login, request.url().origin() == self.remote.0.origin()) else {
            return self.connections.send(request, None).await.map_err(Failure::Http);
        };
        let attempt = async |refused| {
            let token = login.token(refused).await.map_err(Failure::Login)?;
            let reply = self.connections.send(request, token.as_deref()).await.map_err(Failure::Http)?;
            match login.heed(reply.status(), reply.headers()) {
                Some(message) if request.method() == Method::POST => Err(Failure::Scope(message)),
                _ => Ok((token, reply)),
            }
        };
        match attempt(None).await? {
            (Some(token), reply) if reply.status() == StatusCode::UNAUTHORIZED => Ok(attempt(Some(token)).await?.1),
            (_, reply) => Ok(reply),
        }
    }

    /// For a request that changes nothing. A host would try an HTTP server again, but it gives a stdio server up.
    pub async fn post_patiently(&self, headers: HeaderMap, message: &Bytes) -> Result<Response, String> {
        let request = post(&self.remote.0, headers, message);
        for pause in PAUSES {
            match self.send(&request).await {
                Ok(reply) if matches!(reply.status().as_u16(), 408 | 429 | 500 | 502..=504) => {}
                Err(Failure::Http(error)) if !is_about_certificate(&error) => {}
                Err(Failure::Login(error)) if !login::has_ended(&error) => {}
                outcome => return outcome.map_err(|failure| self.explain(failure)),
            }
            tokio::time::sleep(pause).await;
        }
        self.send(&request).await.map_err(|failure| self.explain(failure))
    }

    fn explain(&self, failure: Failure) -> String {
        match failure {
            Failure::Http(error) => self.failure(error),
            Failure::Scope(message) => message,
            Failure::Login(error) => {
                let (shown, cause) = (self.remote.shown(), printable(&redact(&format!("{error:#}")), 300));
                let cure = if login::has_ended(&error) { "Run" } else { "If that lasts, run" };
                format!("the login to {shown} cannot be renewed: {cause}. {cure} {}.", self.login_command())
            }
        }
    }

    fn login_command(&self) -> String {
        self.login.as_ref().map_or_else(|| login::command(&self.remote, &HeaderMap::new(), ""), Login::command)
    }

    pub async fn read_whole(&self, reply: Response) -> Result<Vec<u8>, String> {
        let label = reply.headers().get(header::CONTENT_ENCODING).cloned();
        Body::new(reply).whole().await.map_err(|unreadable| match unreadable {
            Unreadable::Broken(error) => self.failure(error),
            Unreadable::Garbled(error) => {
                let coding = printable(label.as_ref().and_then(|name| name.to_str().ok()).unwrap_or("?"), 40);
                self.broke_off(&format!(" that can be unpacked as {coding} ({error})"))
            }
            Unreadable::TooLong => self.broke_off(" of under 512 MiB"),
        })
    }

    fn failure(&self, error: reqwest::Error) -> String {
        if error.is_connect() {
            let cure = if is_about_certificate(&error) {
                "If its authority is a private one, name that certificate's file in NODE_EXTRA_CA_CERTS."
            } else {
                "Check the address, and that the server runs."
            };
            return format!("cannot reach {}: {}. {cure}", self.remote.shown(), cause(&error.without_url()));
        }
        self.broke_off(&format!(" ({})", cause(&error.without_url())))
    }

    pub fn broke_off(&self, detail: &str) -> String {
        format!("{} gave no answer{detail}. The request may have run, and was not sent again.", self.remote.shown())
    }

    pub fn refusal(&self, status: StatusCode) -> String {
        let shown = self.remote.shown();
        let login = format!("For a login in the browser, run {}.", self.login_command());
        match status.as_u16() {
            401 if self.has_credentials => format!("{shown} refuses the credentials (401). Check `--header`. {login}"),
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
        }
    }
}
