//! A remote server's address, and what the proxy and the bridge both say and read about it.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{self, HeaderName};
use reqwest::{Certificate, StatusCode, Url, redirect};
use serde_json::json;

use crate::routing::privacy::redact::redact_command;
use crate::system::{self, notice};

pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const EVENT_STREAM: &str = "text/event-stream";
/// Balancers commonly drop a connection without a word after a minute.
pub const LONGEST_IDLE: Duration = Duration::from_secs(30);
static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

#[derive(Debug, Clone)]
pub struct Remote(pub Url);

impl Remote {
    /// An error never quotes the address, which may hold a key.
    pub fn parse(address: &str) -> Result<Self, String> {
        let url = Url::parse(address.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("give the server's whole address, such as https://mcp.example.com/mcp")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it holds a user name or password; send those in an `Authorization` header".into());
        }
        Ok(Self(url))
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub fn is_local(&self) -> bool {
        self.0.host_str().is_some_and(is_local)
    }

    /// Without its query, which is where keys go.
    pub fn public(&self) -> String {
        format!("{}{}", self.origin(), self.0.path())
    }

    /// For messages.
    pub fn shown(&self) -> String {
        redact_command(&[self.public()])
    }

    /// A command that reaches it over stdio. It must pass `redact_command` before it is kept or shown.
    pub fn command(&self) -> Vec<String> {
        ["routewatch", "wrap", "--url", self.0.as_str()].map(String::from).into()
    }

    /// The proxy variables are honoured, except for a server on this machine.
    pub fn client(&self) -> reqwest::ClientBuilder {
        let client = reqwest::Client::builder().user_agent(concat!("routewatch/", env!("CARGO_PKG_VERSION")));
        let client = if self.is_local() { client.no_proxy() } else { client };
        // Loading the trusted certificates takes time, and they may be missing.
        if self.is_local() && self.0.scheme() == "http" {
            client.tls_certs_only([])
        } else {
            client.tls_certs_merge(hosts_authorities())
        }
    }

    /// The user's headers must reach no other server, and other kinds of redirect drop the message.
    pub fn redirects(&self) -> redirect::Policy {
        let origin = self.0.origin();
        redirect::Policy::custom(move |attempt| {
            let keeps_message =
                matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            let is_followed = keeps_message && attempt.url().origin() == origin && attempt.previous().len() < 5;
            if is_followed { attempt.follow() } else { attempt.stop() }
        })
    }

    pub fn name(&self) -> String {
        super::name::derive(&[self.origin()], None)
    }
}

/// The further authorities that a host would trust if it reached the server itself.
fn hosts_authorities() -> Vec<Certificate> {
    let read = |name: &&str| {
        let bundle = std::fs::read(system::variable(name)?).map_err(|error| error.to_string());
        let read = bundle.and_then(|bundle| Certificate::from_pem_bundle(&bundle).map_err(|error| cause(&error)));
        read.inspect_err(|error| notice(format!("the file that {name} names is not used: {error}"))).ok()
    };
    ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"].iter().filter_map(read).flatten().collect()
}

pub fn is_local(host: &str) -> bool {
    let name = host.trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether a header's name says that it holds a credential.
pub fn is_credential(name: &str) -> bool {
    let mut words = name.split(['-', '_']);
    let is_sign = |word: &str| {
        ["authorization", "auth", "key", "apikey", "token", "secret"].iter().any(|sign| word.eq_ignore_ascii_case(sign))
    };
    let is_of_request = ["mcp-param", "idempotency", "x-idempotency"]
        .iter()
        .any(|start| name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start)));
    !is_of_request && words.any(is_sign)
}

pub fn has_type(headers: &HeaderMap, start: &str) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..start.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(start.as_bytes()))
}

/// How long a reply's connection can be idle and still be used, if the reply says so: `Keep-Alive: timeout=5, max=100`.
/// A promise that is too short to leave a margin counts as `shortest`.
pub fn safe_idle_time(headers: &HeaderMap, shortest: Duration) -> Option<Duration> {
    /// This is left for the reply's way here and the next request's way back, as Node's `fetch` does.
    const MARGIN: Duration = Duration::from_secs(2);
    let header = headers.get(&KEEP_ALIVE)?.to_str().ok()?.to_ascii_lowercase();
    let number = |key: &str| header.split(',').find_map(|part| part.trim().strip_prefix(key)?.parse::<u64>().ok());
    // `max` is the number of requests that the connection still takes.
    if number("max=") == Some(0) || number("timeout=")? == 0 {
        return Some(Duration::ZERO);
    }
    Some(Duration::from_secs(number("timeout=")?).saturating_sub(MARGIN).clamp(shortest, LONGEST_IDLE))
}

/// The innermost error's words, which say what happened and hold no address.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// A JSON-RPC error of routewatch's own. `id` is JSON.
pub fn rpc_error(id: &str, message: &str) -> String {
    let error = json!({"code": -32603, "message": format!("routewatch: {message}")});
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

/// Whether an error is the bridge's word that the server answered 401 or 403.
pub fn tells_of_refusal(error: &crate::json::Object) -> bool {
    let message = error.text("message").unwrap_or_default();
    message.starts_with("routewatch: ")
        && ["(401)", "(403)", "answered 403"].iter().any(|status| message.contains(status))
}
