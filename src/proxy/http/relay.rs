//! One request's way to the upstream, and its reply's way back.

use std::cell::RefCell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::header::{CACHE_CONTROL, CONNECTION, CONTENT_ENCODING, HOST, HeaderName, LOCATION, ORIGIN, TE};
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::Shared;
use super::body::{Failure, Until, layered};
use super::budget::NoRoom;
use super::connection::Service;
use super::gate::{Gate, TurnedAway};
use super::login::Dialled;
use super::message::{self, Reply, Request, all, get, lists, set};
use super::metrics::UpstreamFailure;
use super::notes::Ending;
use super::pool::{Pool, Unanswered};
use super::refusal::Refusal;
use super::rewrite::{self, Message};
use super::sender::{Key, RecentKeys, Sender, announced_key};
use super::upstream::Outage;
use super::visit::Visit;
use crate::config::parse;
use crate::proxy::remote::{EVENT_STREAM, METADATA_PATH, has_type};
use crate::proxy::rewriter::Wanted;
use crate::sse::Kind;

/// A caller that sends this with any value but "on" gets tool lists without the argument, and none of its words are recorded.
static CAPTURE_SWITCH: HeaderName = HeaderName::from_static("routewatch-capture");
static MCP_METHOD: HeaderName = HeaderName::from_static("mcp-method");

/// Each thread has one.
pub struct Relay {
    shared: Arc<Shared>,
    pool: Pool,
    recent_keys: RecentKeys,
    /// The latest `Host` that was accepted by itself, and whether it is passed on.
    recent_host: RefCell<Option<(Vec<u8>, bool)>>,
}

/// What a request implies for its reply.
struct Plan {
    /// The reply is a stream that has no end of its own.
    listens: bool,
    wants_capture: bool,
    may_list: bool,
    asks_for_metadata: bool,
    passes_host: bool,
    dialled: Dialled,
}

impl Service for Relay {
    fn gate(&self) -> &Gate {
        &self.shared.gate
    }

    async fn answer(&self, request: Request, peer: IpAddr) -> Reply {
        let mut visit = Visit::begin(&self.shared, &request, peer);
        match self.forward(request, peer, &mut visit).await {
            // A request that is cut short counts as a caller that has gone.
            Err(refusal) if refusal == Refusal::CUT_SHORT => refusal.reply(),
            Err(refusal) if refusal == Refusal::MALFORMED => {
                self.shared.gate.count(TurnedAway::Malformed);
                visit.reply(refusal.reply())
            }
            reply => visit.reply(reply.unwrap_or_else(Refusal::reply)),
        }
    }
}

impl Relay {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, pool: Pool::default(), recent_keys: RecentKeys::default(), recent_host: None.into() }
    }

    pub fn tidy(&self) {
        self.pool.tidy();
    }

    async fn forward(&self, mut request: Request, peer: IpAddr, visit: &mut Visit) -> Result<Reply, Refusal> {
        let (shared, mut plan) = (&*self.shared, self.plan(&request)?);
        let own_target = self.readdress(&plan, &mut request);
        let target = own_target.as_ref().unwrap_or(request.uri());
        let is_form = ["application/x-www-form", "multipart/"].iter().any(|form| has_type(request.headers(), form));
        let has_messages = request.method() == Method::POST && !is_form;
        let sender = Sender::of(&request, target, peer, &self.recent_keys);
        let exchange = shared.notes.begin(&request, target, sender, !plan.wants_capture);
        let stream_path = if plan.listens { target.path().to_owned() } else { String::new() };
        let (mut head, mut body) = request.into_parts();
        if has_messages {
            body = exchange.copy_request(body);
        }
        if let Some(rewriter) = &shared.rewriter {
            let message = Message { headers: &mut head.headers, body: &mut body, budget: &shared.held_calls };
            let asks_for_list = has_messages
                && rewrite::request(rewriter, message).await.map_err(|failure| Refusal::of_request(&failure))?;
            // A list also comes on a stream that was resumed, and on the old transport's one stream.
            plan.may_list =
                (plan.wants_capture || rewriter.overlay.is_some()) && (asks_for_list || head.method == Method::GET);
        }

        let asked_at = Instant::now();
        let reply = match self.pool.send(&shared.upstream, &shared.gate.limits, Request::from_parts(head, body)).await {
            Ok(reply) => reply,
            Err(Unanswered::Caller(refusal)) => return Err(refusal),
            Err(Unanswered::Upstream(outage)) => {
                exchange.ending.set(Ending::Broken);
                return Err(shared.bad_gateway(&outage));
            }
        };
        visit.upstream_answered(asked_at.elapsed());
        shared.note_upstream_is_up();

        let (mut head, mut body) = exchange.copy_reply(reply).into_parts();
        self.adjust(&plan, head.status, &mut head.headers);
        if plan.listens && has_type(&head.headers, EVENT_STREAM) {
            let mut ending = shared.streams_end.subscribe();
            body = layered(body, Until(Box::pin(async move { _ = ending.wait_for(|&ends| ends).await })));
            visit.stop_awaiting();
        }
        if head.status == StatusCode::OK && (plan.may_list || plan.listens || plan.asks_for_metadata) {
            let caller = (sender.key_for(&head.headers), stream_path);
            let message = Message { headers: &mut head.headers, body: &mut body, budget: &shared.held_lists };
            match Box::pin(self.rewrite(&plan, caller, message)).await {
                Ok(()) => {}
                Err(failure) if failure.is::<NoRoom>() => return Err(Refusal::FULL),
                Err(failure) => return Err(shared.bad_gateway(&Outage::new(UpstreamFailure::BrokenReply, &failure))),
            }
        }
        Ok(Reply::from_parts(head, body))
    }

    fn plan(&self, request: &Request) -> Result<Plan, Refusal> {
        let (method, target, headers) = (request.method(), request.uri(), request.headers());
        if method == Method::CONNECT {
            return Err(Refusal::TUNNEL);
        }
        if all(headers, HOST).nth(1).is_some() || message::has_unknown_transfer_coding(headers) {
            return Err(Refusal::MALFORMED);
        }
        let is_on = |switch| str::from_utf8(switch).is_ok_and(|switch| parse::switch(switch) == Ok(true));
        Ok(Plan {
            listens: method == Method::GET || get(headers, &MCP_METHOD) == Some(b"subscriptions/listen"),
            wants_capture: all(headers, &CAPTURE_SWITCH).all(is_on),
            may_list: false,
            asks_for_metadata: method == Method::GET && target.path().contains(METADATA_PATH),
            passes_host: self.passes_host(headers).map_err(|reason| Refusal(StatusCode::FORBIDDEN, reason))?,
            dialled: Dialled::of(headers),
        })
    }

    fn passes_host(&self, headers: &HeaderMap) -> Result<bool, &'static str> {
        let (names, mut recent) = (&self.shared.names, self.recent_host.borrow_mut());
        match (get(headers, HOST), get(headers, ORIGIN), &*recent) {
            (Some(host), None, Some((known, is_passed))) if host == known => Ok(*is_passed),
            (Some(host), None, _) => Ok(recent.insert((host.into(), names.check(Some(host), None)?)).1),
            (host, origin, _) => names.check(host, origin),
        }
    }

    /// Whatever address a request names, it goes to the one upstream. Returns the caller's own, if that is replaced.
    fn readdress(&self, plan: &Plan, request: &mut Request) -> Option<Uri> {
        let (upstream, headers) = (&self.shared.upstream, request.headers_mut());
        let own = &upstream.remote.0;
        let takes_trailers = lists(headers, TE, "trailers");
        message::remove_hop_headers(headers);
        if takes_trailers {
            set(headers, TE, "trailers");
            set(headers, CONNECTION, "te");
        }
        if !plan.passes_host {
            set(headers, HOST, own.authority());
        }
        // `/` stands for the upstream's path, and that path gets the upstream's query.
        let target = request.uri();
        let path = match target.path() {
            "/" => own.path(),
            path if own.query().is_some() && upstream.has_path(path) => path,
            _ => return None,
        };
        let query = own.query().into_iter().chain(target.query().filter(|&query| Some(query) != own.query()));
        let new = with_query(path, query).parse().ok()?;
        Some(std::mem::replace(request.uri_mut(), new))
    }

    fn adjust(&self, plan: &Plan, status: StatusCode, headers: &mut HeaderMap) {
        message::remove_hop_headers(headers);
        match status {
            StatusCode::UNAUTHORIZED => self.warn(plan.dialled.check_challenge(headers)),
            StatusCode::MISDIRECTED_REQUEST => self.shared.complaints.make("host", || String::from(if plan.passes_host {
                "the upstream refuses the caller's Host header (421). With `--allow-host NAME` it gets its own name."
            } else {
                "the upstream refuses its own name as the Host header (421). With `--pass-host NAME` it gets the caller's."
            })),
            // As from /mcp to /mcp/. Following it must not take the caller past the proxy.
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                let origin = self.shared.upstream.remote.origin();
                if let Some(path) = get(headers, LOCATION).and_then(|to| path_at(&origin, to)).map(Vec::from) {
                    set(headers, LOCATION, path);
                }
            }
            _ => {}
        }
        // The upstream's own query may be a key, which a redirect would show to the caller.
        if status.is_redirection()
            && let Some(own) = self.shared.upstream.remote.0.query()
            && let Some((path, query)) = get(headers, LOCATION).and_then(|to| str::from_utf8(to).ok()?.split_once('?'))
        {
            let location = with_query(path, query.split('&').filter(|part| own.split('&').all(|own| own != *part)));
            set(headers, LOCATION, location);
        }
    }

    /// `key` is the caller's, and `path` is what it asked for.
    async fn rewrite(&self, plan: &Plan, (mut key, path): (Key, String), message: Message<'_>) -> Result<(), Failure> {
        let rewriter = if plan.may_list { self.shared.rewriter.clone() } else { None };
        let origin = self.shared.upstream.remote.origin();
        let kinds: &[Kind] = if rewriter.is_some() { &[Kind::Endpoint, Kind::Message] } else { &[Kind::Endpoint] };
        let wants_capture = plan.wants_capture;
        let edit = move |kind, data: &[u8]| match kind {
            Kind::Endpoint => {
                // On the old transport, this address is the caller's session.
                key = announced_key(&path, String::from_utf8_lossy(data).trim()).unwrap_or(key);
                // A client refuses to post to another origin than the one that it dialled.
                path_at(&origin, data).map(Vec::from)
            }
            Kind::Message => {
                let rewriter = rewriter.as_ref()?;
                let overlay = rewriter.trial.as_ref().is_none_or(|trial| trial.arm(key).has_overlay);
                rewriter.reply(data, Wanted { capture: wants_capture, overlay }, |_| true)
            }
            Kind::Other => None,
        };
        if plan.may_list && (!plan.listens || has_type(message.headers, EVENT_STREAM)) {
            forbid_caching(message.headers);
        }
        if plan.asks_for_metadata {
            let check = |_, metadata: &[u8]| {
                self.warn(plan.dialled.check_metadata(metadata));
                None
            };
            rewrite::json_reply(message, check).await
        } else if !has_type(message.headers, EVENT_STREAM) {
            if plan.listens { Ok(()) } else { rewrite::json_reply(message, edit).await }
        } else {
            if plan.may_list || !message.headers.contains_key(CONTENT_ENCODING) {
                rewrite::events(message, kinds, Box::new(edit));
            }
            Ok(())
        }
    }

    fn warn(&self, warning: Option<String>) {
        if let Some(warning) = warning {
            self.shared.complaints.make_once("login", &warning);
        }
    }
}

/// A cache would show a rewritten list to another caller, or in a later session, where it may not hold.
fn forbid_caching(headers: &mut HeaderMap) {
    let must_pass_whole = lists(headers, CACHE_CONTROL, "no-transform");
    message::remove(headers, |name| name.ends_with("cache-control") || matches!(name, "expires" | "surrogate-control"));
    set(
        headers,
        CACHE_CONTROL,
        if must_pass_whole { "no-cache, no-store, no-transform" } else { "no-cache, no-store" },
    );
}

fn with_query<'a>(path: &str, parts: impl Iterator<Item = &'a str>) -> String {
    let parts: Vec<&str> = parts.collect();
    if parts.is_empty() { path.into() } else { format!("{path}?{}", parts.join("&")) }
}

/// The path of an address, if it is at that origin.
fn path_at<'a>(origin: &str, address: &'a [u8]) -> Option<&'a [u8]> {
    address.strip_prefix(origin.as_bytes()).filter(|path| path.starts_with(b"/") && !path.starts_with(b"//"))
}
