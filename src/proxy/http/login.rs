//! Notices when a server names itself in a way that makes an OAuth login through the proxy fail. Nothing is changed:
//! a token is issued for the resource that the server names, and that is not the proxy's to alter.

use hyper::header::{HOST, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Uri};

use super::message::all;
use crate::json;
use crate::routing::model::text::printable;

static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// What a request says of the address that its caller dialled. Behind several gateways, each part is a list.
pub struct Dialled {
    scheme: Option<HeaderValue>,
    host: Option<HeaderValue>,
}

impl Dialled {
    pub fn of(request: &HeaderMap) -> Self {
        let host = request.get(&FORWARDED_HOST).or_else(|| request.get(HOST));
        Self { scheme: request.get(&FORWARDED_PROTO).cloned(), host: host.cloned() }
    }

    /// A 401's challenge says where the metadata is. If that is elsewhere, the metadata never passes the proxy.
    pub fn check_challenge(&self, headers: &HeaderMap) -> Option<String> {
        let mut challenges = all(headers, WWW_AUTHENTICATE).filter_map(|value| str::from_utf8(value).ok());
        let address =
            challenges.find_map(|challenge| challenge.split_once("resource_metadata=\"")?.1.split('"').next());
        self.check(address?)
    }

    pub fn check_metadata(&self, body: &[u8]) -> Option<String> {
        self.check(&json::object(&json::readable(body))?.text("resource")?)
    }

    /// A warning for the operator, if the server names itself at another origin than was dialled.
    fn check(&self, address: &str) -> Option<String> {
        let address: Uri = address.parse().ok()?;
        let named = format!("{}://{}", address.scheme_str()?, address.authority()?);
        let first = |list: &HeaderValue| {
            String::from_utf8_lossy(list.as_bytes()).split(',').next().unwrap_or_default().trim().to_lowercase()
        };
        let scheme = self.scheme.as_ref().map_or("http".into(), first);
        let dialled = format!("{scheme}://{}", self.host.as_ref().map(first).unwrap_or_default());
        if dialled.eq_ignore_ascii_case(&named) {
            return None;
        }
        Some(format!(
            "an OAuth login through the proxy will fail: the server names its `resource` at {named}, and clients \
             compare that with {}, which they dial. Set the server's public address to the proxy's. If it builds \
             that from the Host header, use `--pass-host`, and have a TLS terminator send X-Forwarded-Proto.",
            printable(&dialled, 200)
        ))
    }
}
