//! Notices when a server names itself in a way that makes an OAuth login through the proxy fail. Nothing is changed:
//! a token is issued for the resource that the server names, and that is not the proxy's to alter.

use std::sync::atomic::{AtomicBool, Ordering};

use hyper::header::{HOST, HeaderName, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Uri};
use smallvec::SmallVec;

use super::message::{all, get};
use crate::json;
use crate::routing::model::text::printable;

static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// What a request says of the address that its caller dialled: a line with the schemes, and one with the hosts.
pub struct Dialled(SmallVec<[u8; 48]>);

impl Dialled {
    pub fn of(request: &HeaderMap) -> Self {
        let scheme = get(request, &FORWARDED_PROTO).unwrap_or(b"http");
        let host = get(request, &FORWARDED_HOST).or_else(|| get(request, HOST)).unwrap_or_default();
        let mut lines = SmallVec::from_elem(b'\n', scheme.len() + 1 + host.len());
        lines[..scheme.len()].copy_from_slice(scheme);
        lines[scheme.len() + 1..].copy_from_slice(host);
        Self(lines)
    }

    fn origin(&self) -> String {
        let lines = String::from_utf8_lossy(&self.0).to_lowercase();
        lines.split('\n').filter_map(|list| list.split(',').next()).map(str::trim).collect::<Vec<_>>().join("://")
    }
}

/// Each check returns a warning for the operator, the first time that one is due.
#[derive(Default)]
pub struct Login {
    has_warned: AtomicBool,
}

impl Login {
    /// A 401's challenge says where the metadata is. If that is elsewhere, the metadata never passes the proxy.
    pub fn check_challenge(&self, dialled: &Dialled, headers: &HeaderMap) -> Option<String> {
        let mut challenges = all(headers, WWW_AUTHENTICATE).filter_map(|value| str::from_utf8(value).ok());
        let address =
            challenges.find_map(|challenge| challenge.split_once("resource_metadata=\"")?.1.split('"').next());
        self.check(dialled, address?)
    }

    pub fn check_metadata(&self, dialled: &Dialled, body: &[u8]) -> Option<String> {
        self.check(dialled, &json::object(&json::readable(body))?.text("resource")?)
    }

    fn check(&self, dialled: &Dialled, address: &str) -> Option<String> {
        let address: Uri = address.parse().ok()?;
        let (its_scheme, its_host) = address.scheme_str().zip(address.authority())?;
        let differs = !dialled.origin().eq_ignore_ascii_case(&format!("{its_scheme}://{its_host}"));
        (differs && !self.has_warned.swap(true, Ordering::Relaxed)).then(|| {
            let dialled = printable(&dialled.origin(), 200);
            format!(
                "an OAuth login through the proxy will fail: the server names its `resource` at {its_scheme}://{its_host}, \
                 and clients compare that with {dialled}, which they dial. Set the server's public address to the \
                 proxy's. If it builds that from the Host header, use `--pass-host`, and have a TLS terminator send \
                 X-Forwarded-Proto."
            )
        })
    }
}
