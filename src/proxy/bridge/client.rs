//! HTTP to the remote server, and its failures in words that name the cure.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use reqwest::{Response, Url};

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

pub struct Client {
    pub remote: Remote,
    connections: Connections,
    has_credentials: bool,
    /// It is absent if the user gives an `Authorization` header.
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
        let home = Home::locate().ok().filter(|_| !headers.contains_key(header::AUTHORIZATION));
        let login = home.map(|home| Login::of(&home, &remote, &headers));
        let server = remote.clone();
        let connections = Connections::new(move || {
            let client = server.client().redirect(server.redirects());
            client.default_headers(headers.clone()).connect_timeout(Duration::from_secs(10))
        });
        Ok(Self { connections: connections.context("cannot set up HTTPS")?, remote, has_credentials, login })
    }

    pub async fn ask(&self, method: Method, url: Url, headers: HeaderMap, body: Bytes) -> Result<Response, String> {
        self.request(method, url, headers, body).await.map_err(|failure| self.explain(failure))
    }

    /// A request whose token is refused has not run, so it is sent once more with a new one.
    async fn request(&self, method: Method, url: Url, headers: HeaderMap, body: Bytes) -> Result<Response, Failure> {
        let login = self.login.as_ref().filter(|_| url.origin() == self.remote.0.origin());
        let token = async |refused| match login {
            Some(login) => login.token(refused).await.map_err(Failure::Login),
            None => Ok(None),
        };
        let send = async |token: Option<String>| {
            self.send(method.clone(), url.clone(), headers.clone(), body.clone(), token).await.map_err(Failure::Http)
        };
        let first = token(None).await?;
        let mut reply = send(first.clone()).await?;
        let heed = |reply: &Response| match login.and_then(|login| login.heed(reply.status(), reply.headers())) {
            Some(message) if method == Method::POST => Err(Failure::Scope(message)),
            _ => Ok(()),
        };
        heed(&reply)?;
        if first.is_some() && reply.status() == StatusCode::UNAUTHORIZED {
            reply = send(token(first).await?).await?;
            heed(&reply)?;
        }
        Ok(reply)
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        mut headers: HeaderMap,
        body: Bytes,
        token: Option<String>,
    ) -> reqwest::Result<Response> {
        let is_post = method == Method::POST;
        let accepted = if is_post { "application/json, text/event-stream" } else { EVENT_STREAM };
        headers.insert(header::ACCEPT, HeaderValue::from_static(accepted));
        let request = token.iter().fold(
            self.connections.client()?.request(method, url).headers(headers),
            reqwest::RequestBuilder::bearer_auth,
        );
        let request =
            if is_post { request.header(header::CONTENT_TYPE, "application/json").body(body) } else { request };
        self.connections.send(request.build()?).await
    }

    /// For a request that changes nothing. A host would try an HTTP server again, but it gives a stdio server up.
    pub async fn post_patiently(&self, headers: HeaderMap, body: Bytes) -> Result<Response, String> {
        let post = || self.request(Method::POST, self.remote.0.clone(), headers.clone(), body.clone());
        for pause in PAUSES {
            match post().await {
                Ok(reply) if matches!(reply.status().as_u16(), 408 | 429 | 500 | 502..=504) => {}
                Err(Failure::Http(error)) if !is_about_certificate(&error) => {}
                Err(Failure::Login(error)) if !login::has_ended(&error) => {}
                outcome => return outcome.map_err(|failure| self.explain(failure)),
            }
            tokio::time::sleep(pause).await;
        }
        post().await.map_err(|failure| self.explain(failure))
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
            let cure = match is_about_certificate(&error) {
                true => "If its authority is a private one, name that certificate's file in NODE_EXTRA_CA_CERTS.",
                false => "Check the address, and that the server runs.",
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
