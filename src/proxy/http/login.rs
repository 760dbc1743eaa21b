//! Notices when a server names itself in a way that makes an OAuth login through the proxy fail. Nothing is changed:
//! a token is issued for the resource that the server names, and that is not the proxy's to alter.

use std::sync::atomic::{AtomicBool, Ordering};

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Uri, header};

use crate::json;
use crate::routing::text::printable;

/// The address that a caller dialled.
#[derive(Default)]
pub struct Dialled {
    pub scheme: Option<HeaderValue>,
    pub host: Option<HeaderValue>,
}

/// Each check returns a warning for the operator, the first time that one is due.
#[derive(Default)]
pub struct Login {
    has_warned: AtomicBool,
}

impl Login {
    /// A 401's challenge says where the metadata is. If that is elsewhere, the metadata never passes the proxy.
    pub fn check_challenge(&self, dialled: &Dialled, headers: &HeaderMap) -> Option<String> {
        let mut challenges = headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let address =
            challenges.find_map(|challenge| challenge.split_once("resource_metadata=\"")?.1.split('"').next());
        self.check(dialled, address?)
    }

    pub fn check_metadata(&self, dialled: &Dialled, body: &[u8]) -> Option<String> {
        self.check(dialled, &json::object(&json::readable(body))?.text("resource")?)
    }

    fn check(&self, dialled: &Dialled, address: &str) -> Option<String> {
        let first =
            |value: &Option<HeaderValue>| Some(value.as_ref()?.to_str().ok()?.split(',').next()?.trim().to_lowercase());
        let (scheme, host) =
            (first(&dialled.scheme).unwrap_or_else(|| "http".into()), first(&dialled.host).unwrap_or_default());
        let address: Uri = address.parse().ok()?;
        let (its_scheme, its_host) = address.scheme_str().zip(address.authority())?;
        let differs = its_scheme != scheme || its_host != host.as_str();
        (differs && !self.has_warned.swap(true, Ordering::Relaxed)).then(|| {
            let dialled = printable(&format!("{scheme}://{host}"), 200);
            format!(
                "an OAuth login through the proxy will fail: the server names its `resource` at {its_scheme}://{its_host}, \
                 and clients compare that with {dialled}, which they dial. Set the server's public address to the \
                 proxy's. If it builds that from the Host header, use `--pass-host`, and have a TLS terminator send \
                 X-Forwarded-Proto."
            )
        })
    }
}
