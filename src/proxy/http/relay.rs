//! One request's way to the upstream, and its reply's way back.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};

use super::Shared;
use super::body::{Failure, Stream, Until, layered};
use super::budget::NoRoom;
use super::gate::Gate;
use super::listener::Service;
use super::login::Dialled;
use super::metrics::UpstreamFailure;
use super::notes::Ending;
use super::refusal::Refusal;
use super::rewrite::{self, Message, changed};
use super::sender::{Key, RecentKeys, Sender, announced_key};
use super::upstream::{Outage, Pool, Unanswered};
use super::visit::Visit;
use crate::config::parse;
use crate::proxy::remote::{EVENT_STREAM, METADATA_PATH, has_type};
use crate::proxy::rewriter::Wanted;
use crate::sse::Kind;

/// A caller that sends this with any value but "on" gets tool lists without the argument, and none of its words are recorded.
const CAPTURE_SWITCH: &str = "routewatch-capture";

/// Each thread has one.
pub struct Relay {
    shared: Arc<Shared>,
    pool: Pool,
    recent_keys: RecentKeys,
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

    async fn answer(&self, request: Request<Stream>, peer: IpAddr) -> Response<Stream> {
        let (head, body) = request.into_parts();
        let mut visit = Visit::begin(&self.shared, &head, peer);
        let reply = self.forward(head, body, peer, &mut visit).await;
        visit.reply(reply.unwrap_or_else(Refusal::reply))
    }
}

impl Relay {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, pool: Pool::default(), recent_keys: RecentKeys::default() }
    }

    pub fn tidy(&self) {
        self.pool.tidy(&self.shared.upstream, Instant::now());
    }

    async fn forward(
        &self,
        mut head: request::Parts,
        mut body: Stream,
        peer: IpAddr,
        visit: &mut Visit,
    ) -> Result<Response<Stream>, Refusal> {
        let shared = &*self.shared;
        let (target, mut plan) = (head.uri.clone(), self.readdress(&mut head)?);
        let is_form = has_type(&head.headers, "application/x-www-form") || has_type(&head.headers, "multipart/");
        let has_messages = head.method == Method::POST && !is_form;
        let sender = Sender::of(&head, &target, peer, &self.recent_keys);
        let exchange = shared.notes.begin(&head, &target, sender, !plan.wants_capture);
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
        self.pool.tidy(&shared.upstream, asked_at);
        let sent = self.pool.send(&shared.upstream, &shared.gate.limits, Request::from_parts(head, body)).await;
        let reply = sent.map_err(|unanswered| {
            exchange.ending.set(Ending::Broken);
            match unanswered {
                Unanswered::Caller(failure) => Refusal::of_request(&failure),
                Unanswered::Upstream(outage) => shared.bad_gateway(&outage),
            }
        })?;
        visit.upstream_answered(asked_at);
        shared.note_upstream_is_up();

        let (mut head, body) = reply.into_parts();
        let mut body = exchange.copy_reply(&head, body);
        self.adjust(&plan, &mut head);
        if plan.listens && has_type(&head.headers, EVENT_STREAM) {
            let mut ending = shared.streams_end.subscribe();
            body = layered(body, Until(Box::pin(async move { _ = ending.wait_for(|&ends| ends).await })));
            visit.stop_awaiting();
        }
        if head.status == StatusCode::OK && (plan.may_list || plan.listens || plan.asks_for_metadata) {
            let caller = (sender.key_for(&head.headers), target.path().to_owned());
            let message = Message { headers: &mut head.headers, body: &mut body, budget: &shared.held_lists };
            Box::pin(self.rewrite(&plan, caller, message)).await.map_err(|failure| match failure.is::<NoRoom>() {
                true => Refusal::FULL,
                false => shared.bad_gateway(&Outage::new(UpstreamFailure::BrokenReply, &failure)),
            })?;
        }
        Ok(Response::from_parts(head, body))
    }

    /// Whatever address a request names, it goes to the one upstream.
    fn readdress(&self, head: &mut request::Parts) -> Result<Plan, Refusal> {
        let target = head.uri.path_and_query().filter(|_| head.method != Method::CONNECT).cloned();
        let target = target.ok_or(Refusal::TUNNEL)?;
        if let Some(host) = head.uri.authority().and_then(|authority| authority.as_str().parse().ok()) {
            head.headers.insert(header::HOST, host);
        }
        let checked = self.shared.names.check(head.headers.get(header::HOST), head.headers.get(header::ORIGIN));
        let passes_host = checked.map_err(|reason| Refusal(StatusCode::FORBIDDEN, reason))?;
        let is_get = head.method == Method::GET;
        let mut plan = Plan {
            listens: is_get,
            wants_capture: true,
            may_list: false,
            asks_for_metadata: is_get && target.path().contains(METADATA_PATH),
            passes_host,
            dialled: Dialled::default(),
        };
        for (name, value) in &head.headers {
            match name.as_str() {
                "mcp-method" => plan.listens |= value == "subscriptions/listen",
                CAPTURE_SWITCH => {
                    plan.wants_capture &= value.to_str().is_ok_and(|switch| parse::switch(switch) == Ok(true))
                }
                "host" => _ = plan.dialled.host.get_or_insert_with(|| value.clone()),
                "x-forwarded-host" => plan.dialled.host = Some(value.clone()),
                "x-forwarded-proto" => plan.dialled.scheme = Some(value.clone()),
                _ => {}
            }
        }
        remove_hop_headers(&mut head.headers);
        if !passes_host {
            head.headers.insert(header::HOST, self.shared.upstream.host.clone());
        }
        if head.version == Version::HTTP_2 {
            join_cookies(&mut head.headers);
        }
        head.version = Version::HTTP_11;
        let target = target.into();
        head.uri = self.own_address(&target).unwrap_or(target);
        Ok(plan)
    }

    /// `/` stands for the upstream's path, and that path gets the upstream's query.
    fn own_address(&self, target: &Uri) -> Option<Uri> {
        let own = &self.shared.upstream.remote.0;
        let is_own = own.query().is_some() && self.shared.upstream.has_path(target.path());
        let path = if target.path() == "/" { own.path() } else { is_own.then_some(target.path())? };
        let query = own.query().into_iter().chain(target.query().filter(|&query| Some(query) != own.query()));
        format!("{path}?{}", query.collect::<Vec<_>>().join("&")).trim_end_matches('?').parse().ok()
    }

    fn adjust(&self, plan: &Plan, head: &mut response::Parts) {
        remove_hop_headers(&mut head.headers);
        head.version = Version::HTTP_11;
        match head.status {
            StatusCode::UNAUTHORIZED => self.warn(self.shared.login.check_challenge(&plan.dialled, &head.headers)),
            StatusCode::MISDIRECTED_REQUEST => self.shared.complaints.make("host", || String::from(if plan.passes_host {
                "the upstream refuses the caller's Host header (421). With `--allow-host NAME` it gets its own name."
            } else {
                "the upstream refuses its own name as the Host header (421). With `--pass-host NAME` it gets the caller's."
            })),
            // As from /mcp to /mcp/. Following it must not take the caller past the proxy.
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                let origin = self.shared.upstream.remote.origin();
                let path = head.headers.get(header::LOCATION).and_then(|to| path_at(&origin, to.as_bytes())?.try_into().ok());
                path.map(|path| head.headers.insert(header::LOCATION, path));
            }
            _ => {}
        }
        // The upstream's own query may be a key, which a redirect would show to the caller.
        if let Some(own) = self.shared.upstream.remote.0.query().filter(|_| head.status.is_redirection())
            && let Some((path, query)) =
                head.headers.get(header::LOCATION).and_then(|to| to.to_str().ok()?.split_once('?'))
        {
            let rest: Vec<&str> = query.split('&').filter(|part| own.split('&').all(|own| own != *part)).collect();
            let location = format!("{path}?{}", rest.join("&")).trim_end_matches('?').parse().ok();
            head.headers.extend(location.map(|location| (header::LOCATION, location)));
        }
    }

    /// `key` is the caller's, and `path` is what it asked for.
    async fn rewrite(&self, plan: &Plan, (mut key, path): (Key, String), message: Message<'_>) -> Result<(), Failure> {
        let (rewriter, origin) =
            (self.shared.rewriter.clone().filter(|_| plan.may_list), self.shared.upstream.remote.origin());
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
                changed(rewriter.reply(data, Wanted { capture: wants_capture, overlay }, |_| true))
            }
            Kind::Other => None,
        };
        if plan.asks_for_metadata {
            let check = |_, metadata: &[u8]| {
                self.warn(self.shared.login.check_metadata(&plan.dialled, metadata));
                None
            };
            rewrite::json_reply(message, check).await
        } else if !has_type(message.headers, EVENT_STREAM) {
            if plan.listens { Ok(()) } else { rewrite::json_reply(message, edit).await }
        } else {
            if plan.may_list || !message.headers.contains_key(header::CONTENT_ENCODING) {
                rewrite::events(message, kinds, Box::new(edit));
            }
            Ok(())
        }
    }

    fn warn(&self, warning: Option<String>) {
        warning.inspect(|warning| self.shared.complaints.say(warning));
    }
}

/// The path of an address, if it is at that origin.
fn path_at<'a>(origin: &str, address: &'a [u8]) -> Option<&'a [u8]> {
    address.strip_prefix(origin.as_bytes()).filter(|path| path.starts_with(b"/") && !path.starts_with(b"//"))
}

/// Those that concern one connection, and not the message.
fn remove_hop_headers(headers: &mut HeaderMap) {
    let is_of_hop = |name: &&HeaderName| {
        matches!(name.as_str(), "connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade" | "expect")
            || name.as_str().starts_with("proxy-")
    };
    let mut names: Vec<HeaderName> = headers.keys().filter(is_of_hop).cloned().collect();
    if names.is_empty() {
        return;
    }
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|list| list.to_str().ok())
        .flat_map(|list| list.split(','));
    names.extend(listed.filter_map(|name| name.trim().parse().ok()).filter(|name| name != header::HOST));
    // A length beside a transfer encoding is not the body's.
    names.extend(headers.contains_key(header::TRANSFER_ENCODING).then_some(header::CONTENT_LENGTH));
    names.iter().for_each(|name| _ = headers.remove(name));
}

/// HTTP/2 may send each cookie as a header of its own, and HTTP/1 may not.
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<&[u8]> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Some(joined) = (cookies.len() > 1).then(|| cookies.join(&b"; "[..]).try_into().ok()).flatten() {
        headers.insert(header::COOKIE, joined);
    }
}
