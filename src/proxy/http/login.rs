//! Notices when a server names itself in a way that makes an OAuth login through the proxy fail. Nothing is changed:
//! a token is issued for the resource that the server names, and that is not the proxy's to alter.

use std::cell::Cell;

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Uri, header};

use crate::json;
use crate::routing::text::printable;
use crate::system::notice;

/// The address that a caller dialled.
#[derive(Default)]
pub struct Dialled {
    pub scheme: Option<HeaderValue>,
    pub host: Option<HeaderValue>,
}

#[derive(Default)]
pub struct Login {
    has_warned: Cell<bool>,
}

impl Login {
    /// A 401's challenge says where the metadata is. If that is elsewhere, the metadata never passes the proxy.
    pub fn check_challenge(&self, dialled: &Dialled, headers: &HeaderMap) {
        let mut challenges = headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let address =
            challenges.find_map(|challenge| challenge.split_once("resource_metadata=\"")?.1.split('"').next());
        self.check(dialled, address);
    }

    pub fn check_metadata(&self, dialled: &Dialled, body: &[u8]) {
        self.check(
            dialled,
            json::object(&json::readable(body)).and_then(|metadata| metadata.text("resource")).as_deref(),
        );
    }

    fn check(&self, dialled: &Dialled, address: Option<&str>) {
        let first =
            |value: &Option<HeaderValue>| Some(value.as_ref()?.to_str().ok()?.split(',').next()?.trim().to_lowercase());
        let (scheme, host) =
            (first(&dialled.scheme).unwrap_or_else(|| "http".into()), first(&dialled.host).unwrap_or_default());
        let Some(address) = address.and_then(|address| address.parse::<Uri>().ok()) else { return };
        let Some((its_scheme, its_host)) = address.scheme_str().zip(address.authority()) else { return };
        if (its_scheme != scheme || its_host != host.as_str()) && !self.has_warned.replace(true) {
            let dialled = printable(&format!("{scheme}://{host}"), 200);
            notice(format!(
                "an OAuth login through the proxy will fail: the server names its `resource` at {its_scheme}://{its_host}, \
                 and clients compare that with {dialled}, which they dial. Set the server's public address to the \
                 proxy's. If it builds that from the Host header, use `--pass-host`, and have a TLS terminator send \
                 X-Forwarded-Proto."
            ));
        }
    }
}
