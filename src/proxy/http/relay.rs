//! One request's way to the upstream, and its reply's way back.

use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};
use tokio::sync::watch;

use super::body::{Failure, Relayed};
use super::login::{Dialled, Login};
use super::names::Names;
use super::notes::{Ending, Key, Notes, Sender, announced_key};
use super::rewrite::{self, changed};
use super::upstream::{Unanswered, Upstream};
use crate::config::parse;
use crate::proxy::Side;
use crate::proxy::remote::{EVENT_STREAM, METADATA_PATH, cause, has_type, rpc_error};
use crate::proxy::rewriter::{Rewriter, Wanted};
use crate::sse::Kind;
use crate::system::notice;

/// A caller that sends this with any value but "on" gets tool lists without the argument, and none of its words are recorded.
const CAPTURE_SWITCH: &str = "routewatch-capture";
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

type Refusal = (StatusCode, String);

pub struct Relay {
    pub upstream: Upstream,
    pub notes: Notes,
    names: Names,
    rewriter: Option<Rc<Rewriter>>,
    login: Login,
    /// Each exchange that will end by itself holds a copy.
    busy: Rc<()>,
    streams_end: watch::Sender<bool>,
    complained_at: Cell<Option<Instant>>,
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

impl Relay {
    pub fn new(upstream: Upstream, names: Names, rewriter: Option<Rewriter>, notes: Notes) -> Self {
        let (rewriter, login, busy) = (rewriter.map(Rc::new), Login::default(), Rc::new(()));
        Self {
            upstream,
            notes,
            names,
            rewriter,
            login,
            busy,
            streams_end: watch::Sender::new(false),
            complained_at: None.into(),
        }
    }

    pub async fn end_streams_when_calls_are_done(&self) {
        while self.notes.awaited_calls().await > 0 || Rc::strong_count(&self.busy) > 1 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.streams_end.send_replace(true);
    }

    pub async fn forward(&self, request: Request<Incoming>, peer: IpAddr) -> Response<Relayed> {
        self.try_forward(request, peer).await.unwrap_or_else(|(status, message)| {
            let mut reply = Response::new(Relayed::whole(rpc_error("null", &message).into()));
            reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *reply.status_mut() = status;
            reply
        })
    }

    async fn try_forward(&self, request: Request<Incoming>, peer: IpAddr) -> Result<Response<Relayed>, Refusal> {
        let (busy, (mut head, body)) = (self.busy.clone(), request.into_parts());
        let (target, mut plan) = (head.uri.clone(), self.readdress(&mut head)?);
        let wants_capture = plan.wants_capture;
        let is_form = has_type(&head.headers, "application/x-www-form") || has_type(&head.headers, "multipart/");
        let has_messages = head.method == Method::POST && !is_form;
        let sender = Sender::of(&head, &target, peer);
        let exchange = self.notes.begin(&head, &target, sender, !wants_capture);
        let mut body = Relayed::new(Side::Host, body, exchange.clone().filter(|_| has_messages), None);
        if let Some(rewriter) = &self.rewriter {
            let unreadable =
                |error: Failure| (StatusCode::BAD_REQUEST, format!("cannot read the request: {}", cause(&*error)));
            let asks_for_list = has_messages
                && Box::pin(rewrite::request(rewriter, &mut body, &mut head.headers)).await.map_err(unreadable)?;
            // A list also comes on a stream that was resumed, and on the old transport's one stream.
            plan.may_list =
                (wants_capture || rewriter.overlay.is_some()) && (asks_for_list || head.method == Method::GET);
        }

        let (reply, lease) = self.upstream.send(Request::from_parts(head, body)).await.map_err(|unanswered| {
            exchange.as_ref().inspect(|exchange| exchange.ending.set(Ending::Broken));
            self.bad_gateway(&unanswered)
        })?;
        let (mut head, body) = reply.into_parts();
        exchange.as_ref().inspect(|exchange| exchange.answered(&head));
        let mut body = Relayed::new(Side::Server, body, exchange, Some(lease));
        self.adjust(&plan, &mut head);
        if plan.listens && has_type(&head.headers, EVENT_STREAM) {
            let mut ending = self.streams_end.subscribe();
            body.cut_off_by(async move { _ = ending.wait_for(|&ends| ends).await });
        } else {
            body.keep_alive(busy);
        }
        if head.status == StatusCode::OK && (plan.may_list || plan.listens || plan.asks_for_metadata) {
            let broken = |error: Failure| self.bad_gateway(&Unanswered { was_sent: true, cause: cause(&*error) });
            let caller = (sender.key_for(&head.headers), target.path().to_owned());
            Box::pin(self.rewrite(&plan, caller, &mut head.headers, &mut body)).await.map_err(broken)?;
        }
        Ok(Response::from_parts(head, body))
    }

    /// Whatever address a request names, it goes to the one upstream.
    fn readdress(&self, head: &mut request::Parts) -> Result<Plan, Refusal> {
        let target = head.uri.path_and_query().filter(|_| head.method != Method::CONNECT).cloned();
        let target = target
            .ok_or_else(|| (StatusCode::METHOD_NOT_ALLOWED, "it relays to one server, and opens no tunnel".into()))?;
        if let Some(host) = head.uri.authority().and_then(|authority| authority.as_str().parse().ok()) {
            head.headers.insert(header::HOST, host);
        }
        let checked = self.names.check(head.headers.get(header::HOST), head.headers.get(header::ORIGIN));
        let passes_host = checked.map_err(|reason| (StatusCode::FORBIDDEN, reason.into()))?;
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
            head.headers.insert(header::HOST, self.upstream.host.clone());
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
        let own = &self.upstream.remote.0;
        let is_own = own.query().is_some() && target.path().trim_end_matches('/') == own.path().trim_end_matches('/');
        let path = if target.path() == "/" { own.path() } else { is_own.then_some(target.path())? };
        let query = own.query().into_iter().chain(target.query().filter(|&query| Some(query) != own.query()));
        format!("{path}?{}", query.collect::<Vec<_>>().join("&")).trim_end_matches('?').parse().ok()
    }

    fn adjust(&self, plan: &Plan, head: &mut response::Parts) {
        remove_hop_headers(&mut head.headers);
        head.version = Version::HTTP_11;
        match head.status {
            StatusCode::UNAUTHORIZED => self.login.check_challenge(&plan.dialled, &head.headers),
            StatusCode::MISDIRECTED_REQUEST => self.complain(if plan.passes_host {
                "the upstream refuses the caller's Host header (421). With `--allow-host NAME` it gets its own name."
            } else {
                "the upstream refuses its own name as the Host header (421). With `--pass-host NAME` it gets the caller's."
            }),
            // As from /mcp to /mcp/. Following it must not take the caller past the proxy.
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                let origin = self.upstream.remote.origin();
                let path = head.headers.get(header::LOCATION).and_then(|to| path_at(&origin, to.as_bytes())?.try_into().ok());
                path.map(|path| head.headers.insert(header::LOCATION, path));
            }
            _ => {}
        }
        // The upstream's own query may be a key, which a redirect would show to the caller.
        if let Some(own) = self.upstream.remote.0.query().filter(|_| head.status.is_redirection())
            && let Some((path, query)) =
                head.headers.get(header::LOCATION).and_then(|to| to.to_str().ok()?.split_once('?'))
        {
            let rest: Vec<&str> = query.split('&').filter(|part| own.split('&').all(|own| own != *part)).collect();
            let location = format!("{path}?{}", rest.join("&")).trim_end_matches('?').parse().ok();
            head.headers.extend(location.map(|location| (header::LOCATION, location)));
        }
    }

    /// `key` is the caller's, and `path` is what it asked for.
    async fn rewrite(
        &self,
        plan: &Plan,
        (mut key, path): (Key, String),
        headers: &mut HeaderMap,
        body: &mut Relayed,
    ) -> Result<(), Failure> {
        let (rewriter, origin) = (self.rewriter.clone().filter(|_| plan.may_list), self.upstream.remote.origin());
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
                self.login.check_metadata(&plan.dialled, metadata);
                None
            };
            rewrite::json_reply(body, headers, check).await
        } else if !has_type(headers, EVENT_STREAM) {
            if plan.listens { Ok(()) } else { rewrite::json_reply(body, headers, edit).await }
        } else if plan.may_list || !headers.contains_key(header::CONTENT_ENCODING) {
            rewrite::events(body, headers, kinds, Box::new(edit))
        } else {
            Ok(())
        }
    }

    fn bad_gateway(&self, Unanswered { was_sent, cause }: &Unanswered) -> Refusal {
        let message = |upstream: &str| match was_sent {
            true => {
                format!("{upstream} gave no whole answer: {cause}. The request may have run, and was not sent again.")
            }
            false => format!("cannot reach {upstream}: {cause}. The request was not sent. Check that the server runs."),
        };
        let in_full = message(&format!("the upstream server at {}", self.upstream.remote.origin()));
        self.complain(&in_full);
        // Strangers need not learn an inner address.
        let is_private = self.names.is_guarded && self.names.allowed.is_empty() && self.names.passed.is_empty();
        (StatusCode::BAD_GATEWAY, if is_private { in_full } else { message("the upstream server") })
    }

    fn complain(&self, message: &str) {
        if self.complained_at.get().is_none_or(|at| at.elapsed() > COMPLAIN_EVERY) {
            self.complained_at.set(Some(Instant::now()));
            notice(message);
        }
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
