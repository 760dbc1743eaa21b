//! Who sent a request, as a key that gives none of their secrets away.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::header::{COOKIE, HeaderName};
use hyper::{HeaderMap, Uri};
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::message::{Request, all, get, listed};
use crate::proxy::remote::{SESSION, is_credential};

/// Stands for a session's id or a caller's credentials, which go no further than the relay. It is the same in every replica.
pub type Key = u64;

fn key_of(parts: &[&[u8]]) -> Key {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    hash.first_chunk().copied().map_or(0, Key::from_be_bytes)
}

/// A password can be guessed, so of `Basic` credentials only the user counts.
fn without_password(value: &[u8]) -> Option<Vec<u8>> {
    let encoded = value.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "))?.1;
    let decoded = BASE64_STANDARD.decode(encoded).ok()?;
    decoded.split(|&byte| byte == b':').next().filter(|user| !user.is_empty()).map(Vec::from)
}

/// The issuer and subject of a JWT, which outlast its renewal.
fn subject(value: &str) -> Option<Vec<u8>> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(value.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims = crate::json::object(str::from_utf8(&claims).ok()?)?;
    let subject = claims.text("sub").filter(|subject| !subject.is_empty())?;
    Some(format!("{}\0{subject}", claims.text("iss").unwrap_or_default()).into())
}

/// Who has signed a request, as in AWS's SigV4, Digest and HTTP Signatures. The rest changes with every request.
fn signer(value: &str) -> Option<Vec<u8>> {
    let name = [" Credential=", " username=", " keyId="].iter().find_map(|start| value.split_once(start))?;
    name.1.split(if name.0.starts_with("AWS4") { '/' } else { ',' }).next().map(Vec::from)
}

/// The part of a credential that stays the same for its holder, if that is not all of it.
fn holder(value: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(value).ok()?;
    without_password(value).or_else(|| signer(text)).or_else(|| subject(text))
}

/// Whether the name of a header or a cookie says that its value is new in each request.
fn is_fresh(name: &str) -> bool {
    ["csrf", "xsrf", "nonce", "signature", "timestamp"].iter().any(|sign| name.contains(sign))
}

/// The cookies that stand for a login. Others, such as a balancer's, come and go.
fn login_cookies(headers: &HeaderMap) -> impl Iterator<Item = (String, &str)> {
    let cookies = all(headers, COOKIE).flat_map(|line| str::from_utf8(line).unwrap_or_default().split(';'));
    let named = cookies.filter_map(|cookie| cookie.trim().split_once('='));
    named.map(|(name, value)| (name.to_ascii_lowercase(), value)).filter(|(name, _)| {
        !is_fresh(name) && ["sess", "sid", "auth", "token", "jwt"].iter().any(|sign| name.contains(sign))
    })
}

/// The first address in `X-Forwarded-For`, without its port. The later ones are those of gateways.
fn first_hop(headers: &HeaderMap) -> Option<&[u8]> {
    let hop = listed(headers, const { HeaderName::from_static("x-forwarded-for") }).next()?;
    match hop.strip_prefix(b"[") {
        Some(rest) => rest.split(|&byte| byte == b']').next(),
        None if hop.iter().filter(|&&byte| byte == b':').count() == 1 => hop.split(|&byte| byte == b':').next(),
        None => Some(hop),
    }
}

/// An HTTP+SSE session is known by the address that its caller posts to. Where the query names the session the path is
/// left out, since a gateway may change it.
fn endpoint<'a>(path: &'a str, query: Option<&'a str>) -> [&'a [u8]; 3] {
    let names_session = query.is_some_and(|query| ["session", "Session"].iter().any(|word| query.contains(word)));
    [b"endpoint", if names_session { b"" } else { path.as_bytes() }, query.unwrap_or_default().as_bytes()]
}

/// For the address in an `endpoint` event, which may be relative to its stream's.
pub fn announced_key(stream_path: &str, address: &str) -> Option<Key> {
    let url = Url::parse("http://proxy").ok()?.join(stream_path).ok()?.join(address).ok()?;
    Some(key_of(&endpoint(url.path(), url.query())))
}

pub fn session_key(headers: &HeaderMap) -> Option<Key> {
    get(headers, SESSION).map(|id| key_of(&[b"session", id]))
}

/// What a request's head says about who sent it.
#[derive(Clone, Copy)]
pub enum Sender {
    InSession(Key),
    Loose {
        /// Its session on the old transport, if that address was given to anyone.
        endpoint: Key,
        /// Its credentials and program, or without credentials its address and program.
        identity: Key,
        has_credentials: bool,
    },
}

impl Sender {
    /// The key of the caller that a reply with these headers is for.
    pub fn key_for(self, reply: &HeaderMap) -> Key {
        match self {
            Self::InSession(session) => session,
            Self::Loose { identity, .. } => session_key(reply).unwrap_or(identity),
        }
    }

    /// `target` is the address as the caller wrote it.
    pub fn of(request: &Request, target: &Uri, peer: IpAddr, recent: &RecentKeys) -> Self {
        if let Some(id) = get(request.headers(), SESSION) {
            return Self::InSession(recent.key_of(&[b"session", id]));
        }
        let (mut headers, mut has_credentials) = (0, false);
        for (name, value) in request.headers().iter().filter(|(name, _)| !is_impersonal(name.as_str())) {
            let name = name.as_str();
            let is_credential = is_credential(name) && !is_fresh(name);
            if is_credential || ["user", "tenant"].iter().any(|sign| name.contains(sign)) {
                // In any order.
                headers = recent.key_of_holder(name, value.as_bytes()).wrapping_add(headers);
            }
            has_credentials |= is_credential;
        }
        if !has_credentials {
            for (name, value) in login_cookies(request.headers()) {
                headers = recent.key_of_holder(&name, value.as_bytes()).wrapping_add(headers);
                has_credentials = true;
            }
        }
        let address = || first_hop(request.headers()).map_or_else(|| peer.to_string().into(), Vec::from);
        let address = if has_credentials { Vec::new() } else { address() };
        let (path, query) = (request.uri().path().trim_end_matches('/'), request.uri().query().unwrap_or_default());
        let identity = recent.key_of(&[path.as_bytes(), query.as_bytes(), &Key::to_be_bytes(headers), &address]);
        Self::Loose { endpoint: recent.key_of(&endpoint(target.path(), target.query())), identity, has_credentials }
    }
}

/// Headers that say nothing of who sent them: those that most requests have, and those that mirror a call's parameters.
fn is_impersonal(name: &str) -> bool {
    matches!(name, "host" | "accept" | "accept-encoding" | "content-type" | "content-length")
        || matches!(name, "mcp-protocol-version" | "mcp-method" | "mcp-name")
        || name.starts_with("mcp-param-")
}

const MOST_RECENT: usize = 4096;

/// The keys that one thread has worked out lately, by a hash that is far quicker than theirs.
#[derive(Default)]
pub struct RecentKeys {
    hashers: [foldhash::quality::RandomState; 2],
    keys: RefCell<foldhash::HashMap<[u64; 2], Key>>,
}

impl RecentKeys {
    fn key_of(&self, parts: &[&[u8]]) -> Key {
        self.remember(parts, || key_of(parts))
    }

    fn key_of_holder(&self, name: &str, value: &[u8]) -> Key {
        let name = name.as_bytes();
        self.remember(&[name, value], || key_of(&[name, holder(value).as_deref().unwrap_or(value)]))
    }

    fn remember(&self, parts: &[&[u8]], work_out: impl FnOnce() -> Key) -> Key {
        let mut keys = self.keys.borrow_mut();
        if keys.len() >= MOST_RECENT {
            keys.clear();
        }
        *keys.entry(self.hashers.each_ref().map(|hasher| hasher.hash_one(parts))).or_insert_with(work_out)
    }
}
