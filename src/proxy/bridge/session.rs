//! One host's dealings with the remote server, in either protocol era and on either transport.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::select;
use hyper::body::Bytes;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use reqwest::{Response, Url};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::client::{Client, Problem};
use super::headers::VERSION;
use super::replies::{Replies, Ticket};
use crate::json::{self, Object};
use crate::proxy::listing::MOST_PAGES;
use crate::proxy::remote::{EVENT_STREAM, SESSION, has_type};
use crate::proxy::reply::Body;
use crate::sse::Kind;

const INITIALIZED: &[u8] = br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const HEADER_MISMATCH: &str = "-32020";
const SUBSCRIBE: &str = "resources/subscribe";
const SET_LEVEL: &str = "logging/setLevel";
/// The wait before a stream is taken up again, unless the server names one, and the tries in a row without news.
const RESUME_AFTER: Duration = Duration::from_millis(500);
const RESUMES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// For steps that hold up every later request.
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(30);

/// How the server is reached since the latest `initialize`.
#[derive(Default)]
struct Link {
    id: Option<HeaderValue>,
    /// On the HTTP+SSE transport, this is where to post.
    endpoint: Option<Url>,
    /// The channel is open while a task reads the server's own stream. A message on it, or its end, stops that task.
    listener: watch::Sender<()>,
}

impl Link {
    fn is_listening(&self) -> bool {
        !self.listener.is_closed()
    }

    /// Runs a task in the place of the one that has listened so far.
    fn listen(&self, task: impl Future<Output = ()> + 'static) {
        self.listener.send_replace(());
        let mut stop = self.listener.subscribe();
        spawn_local(async move {
            select(pin!(stop.changed()), pin!(task)).await;
        });
    }
}

pub struct Session {
    client: Client,
    pub replies: Rc<Replies>,
    link: RefCell<Rc<Link>>,
    /// The params of the host's `initialize`, with which an expired session is begun again.
    hello: RefCell<Option<String>>,
    /// The params of the host's subscriptions and log level, by method and resource. A new session gets them too.
    standing: RefCell<BTreeMap<(&'static str, String), String>>,
    /// Held during a handshake. Requests pass it in the order in which they came.
    gate: Mutex<()>,
}

impl Session {
    pub fn new(client: Client, to_host: mpsc::Sender<Vec<u8>>) -> Self {
        let (link, hello, standing, gate) = Default::default();
        Self { client, replies: Replies::new(to_host).into(), link, hello, standing, gate }
    }

    pub async fn send(self: Rc<Self>, line: Bytes) {
        let text = json::readable(&line);
        let mut messages = json::messages(&text);
        let Some(first) = &messages.next() else { return };
        let ticket = self.replies.expect(std::iter::once(first.clone()).chain(messages), false);
        let work = async {
            if let Err(problem) = self.dispatch(first, &line, &ticket).await {
                self.replies.fail(&ticket, problem).await;
            }
        };
        // Dropping the work closes its stream, which is how the newer protocol cancels.
        let cancelled = async {
            ticket.settled().await;
            sleep(Duration::from_millis(100)).await;
        };
        tokio::select! {
            () = work => {}
            () = cancelled, if !ticket.ids.is_empty() => {}
        }
    }

    async fn dispatch(self: &Rc<Self>, message: &Object<'_>, line: &Bytes, ticket: &Ticket) -> Result<(), Problem> {
        // A reply may be what a handshake is waiting for.
        let Some(method) = message.text("method") else { return self.post(line, ticket, false).await };
        let gate = self.gate.lock().await;
        match method.as_ref() {
            "initialize" => {
                self.hello.replace(Some(params_of(message)));
                return self.initialize(line, ticket).await;
            }
            "notifications/initialized" => return self.confirm(line).await,
            "notifications/cancelled" => {
                message.child("params").id("requestId").inspect(|id| self.replies.cancel(id));
                if self.hello.borrow().is_none() {
                    return Ok(());
                }
            }
            _ => {}
        }
        drop(gate);
        let Some(headers) = self.replies.mirrors.borrow().derive(message) else {
            self.post(line, ticket, true).await?;
            self.note_standing(&method, message);
            return Ok(());
        };
        match self.post_alone(&method, headers, line, ticket).await {
            // The bridge has not seen the current list, and so did not know which arguments to mirror. The call has not run.
            Err(Problem { error: Some(error), .. }) if method == "tools/call" && is_header_mismatch(&error) => {
                self.learn_mirrors(message.child("params").get("_meta").map_or("{}", json::Node::raw)).await;
                self.post_alone(&method, self.derived_headers(message), line, ticket).await
            }
            outcome => outcome,
        }
    }

    fn derived_headers(&self, message: &Object) -> HeaderMap {
        self.replies.mirrors.borrow().derive(message).unwrap_or_default()
    }

    /// Lists every page of tools, up to one that fails or that has been asked for before.
    async fn learn_mirrors(&self, meta: &str) {
        let (mut params, mut cursors) = (format!(r#"{{"_meta":{meta}}}"#), HashSet::new());
        for _ in 0..MOST_PAGES {
            let (request, ticket) = self.replies.own_request("tools/list", &params);
            let headers = self.derived_headers(&json::object(&request).unwrap_or_default());
            if self.post_alone("tools/list", headers, &request.into(), &ticket).await.is_err() {
                ticket.ids.iter().for_each(|id| self.replies.cancel(id));
            }
            let cursor = ticket.next_cursor.borrow().clone();
            let Some(cursor) = cursor.filter(|cursor| cursors.insert(cursor.clone())) else { return };
            params = format!(r#"{{"cursor":{cursor},"_meta":{meta}}}"#);
        }
    }

    fn note_standing(&self, method: &str, request: &Object) {
        let uri = || request.child("params").text("uri").unwrap_or_default().into_owned();
        let mut standing = self.standing.borrow_mut();
        match method {
            SUBSCRIBE => _ = standing.insert((SUBSCRIBE, uri()), params_of(request)),
            "resources/unsubscribe" => _ = standing.remove(&(SUBSCRIBE, uri())),
            SET_LEVEL => _ = standing.insert((SET_LEVEL, String::new()), params_of(request)),
            _ => {}
        }
    }

    /// A request that the new session refuses is told of on stderr, and holds up no other.
    async fn restore_standing(&self) {
        let (link, standing) = (self.link.borrow().clone(), self.standing.borrow().clone());
        for ((method, _), params) in standing {
            let (request, ticket) = self.replies.own_request(method, &params);
            if let Err(Problem { words, .. }) = self.ask_on(&link, &request.into(), &ticket).await {
                self.replies.fail(&ticket, format!("{method} could not be renewed: {words}").into()).await;
            }
        }
    }

    /// In the newer protocol, which has no session.
    async fn post_alone(&self, method: &str, headers: HeaderMap, line: &Bytes, ticket: &Ticket) -> Result<(), Problem> {
        let reply = match method {
            "server/discover" | "tools/list" => self.client.post_patiently(&headers, line).await?,
            _ => self.client.post(&headers, line).await?,
        };
        self.read(reply, None, ticket).await
    }

    fn headers(&self, session: Option<&HeaderValue>) -> HeaderMap {
        let version = self.replies.version.borrow().as_deref().and_then(|version| version.parse().ok());
        let headers = [(SESSION, session.cloned()), (HeaderName::from_static(VERSION), version)];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    async fn post_on(&self, link: &Link, line: &Bytes) -> Result<Response, Problem> {
        let url = link.endpoint.as_ref().unwrap_or(&self.client.remote.0);
        self.client.send(Method::POST, url, &self.headers(link.id.as_ref()), Some(line)).await
    }

    async fn ask_on(&self, link: &Link, line: &Bytes, ticket: &Ticket) -> Result<(), Problem> {
        self.read(self.post_on(link, line).await?, Some(link), ticket).await
    }

    /// A 404, or a 400 about the session, says that it is unknown. The message has then not run, and may be sent once more.
    async fn post(self: &Rc<Self>, line: &Bytes, ticket: &Ticket, may_renew: bool) -> Result<(), Problem> {
        let mut link = self.link.borrow().clone();
        let may_renew = may_renew && !ticket.ids.is_empty() && (link.id.is_some() || link.endpoint.is_some());
        if !may_renew || link.endpoint.is_none() || link.is_listening() {
            let reply = self.post_on(&link, line).await?;
            let status = reply.status();
            if status.is_success()
                && let Some(id) = reply.headers().get(SESSION)
            {
                self.take_over(&mut link, id);
            }
            if !may_renew || !matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) {
                return self.read(reply, Some(&link), ticket).await;
            }
            let body = Body::new(reply).text().await;
            if status == StatusCode::BAD_REQUEST && !is_about_session(&body) {
                return Err(self.client.refusal(status, &body));
            }
        }
        // As a task of its own, it is not left half done if this request is cancelled.
        spawn_local(self.clone().renew(link)).await.map_err(|error| error.to_string())??;
        let link = self.link.borrow().clone();
        self.ask_on(&link, line, ticket).await
    }

    /// A server may name another session in any reply, and the official clients go on with that one. So does `old`.
    fn take_over(self: &Rc<Self>, old: &mut Rc<Link>, id: &HeaderValue) {
        if old.endpoint.is_none() && old.id.as_ref() != Some(id) && Rc::ptr_eq(old, &self.link.borrow()) {
            let link = Link { id: Some(id.clone()), ..Link::default() };
            if old.is_listening() {
                link.listen(self.clone().listen(link.id.clone()));
            }
            *old = link.into();
            self.link.replace(old.clone());
        }
    }

    async fn renew(self: Rc<Self>, expired: Rc<Link>) -> Result<(), Problem> {
        let _gate = self.gate.lock().await;
        let has_been_renewed = !Rc::ptr_eq(&expired, &self.link.borrow());
        let (false, Some(params)) = (has_been_renewed, self.hello.borrow().clone()) else { return Ok(()) };
        let (hello, ticket) = self.replies.own_request("initialize", &params);
        let version = self.replies.version.borrow().clone();
        let outcome = timeout(LONGEST_HANDSHAKE, self.initialize(&hello.into(), &ticket)).await;
        if matches!(outcome, Ok(Ok(()))) && self.replies.version.borrow().is_some() {
            self.confirm(&Bytes::from_static(INITIALIZED)).await?;
            let _ = timeout(LONGEST_HANDSHAKE, self.restore_standing()).await;
            return Ok(());
        }
        // The next request tries again.
        self.replies.cancel(&ticket.ids[0]);
        self.link.replace(expired);
        self.replies.version.replace(version);
        outcome.unwrap_or(Ok(()))?;
        Err(format!("the session with {} has expired, and it opens no new one.", self.client.remote.shown()).into())
    }

    async fn initialize(&self, hello: &Bytes, ticket: &Ticket) -> Result<(), Problem> {
        self.replies.version.take();
        let reply = self.client.post_patiently(&HeaderMap::new(), hello).await?;
        let (status, id) = (reply.status(), reply.headers().get(SESSION).cloned());
        let link = Rc::new(Link { id, ..Link::default() });
        self.link.replace(link.clone());
        let refused = if status.is_success() && has_type(reply.headers(), EVENT_STREAM) {
            let mut events = Body::new(reply);
            let first = events.next_event().await;
            if !matches!(first, Some((Kind::Endpoint, _))) {
                if let Some((Kind::Message, data)) = first {
                    self.replies.deliver(data).await;
                }
                return self.follow(events, Some(&link), ticket).await;
            }
            self.client.refusal(status, "")
        } else if matches!(status.as_u16(), 400 | 404 | 405) {
            self.client.refusal(status, &Body::new(reply).text().await)
        } else {
            return self.read(reply, Some(&link), ticket).await;
        };
        let link = Rc::new(timeout(LONGEST_HANDSHAKE, self.open_old_transport()).await.ok().flatten().ok_or(refused)?);
        self.link.replace(link.clone());
        self.ask_on(&link, hello, ticket).await
    }

    async fn open_old_transport(&self) -> Option<Link> {
        let url = &self.client.remote.0;
        let mut events = self.open_stream(None, None).await.ok()??;
        let (_, address) = events.next_event().await.filter(|(kind, _)| *kind == Kind::Endpoint)?;
        let endpoint =
            url.join(String::from_utf8_lossy(&address).trim()).ok().filter(|to| to.origin() == url.origin())?;
        let (link, replies) = (Link { endpoint: Some(endpoint), ..Link::default() }, self.replies.clone());
        link.listen(async move { relay(&mut events, &replies, || false).await });
        Some(link)
    }

    async fn confirm(self: &Rc<Self>, initialized: &Bytes) -> Result<(), Problem> {
        let link = self.link.borrow().clone();
        let posted = timeout(LONGEST_HANDSHAKE, self.post_on(&link, initialized)).await;
        posted.map_err(|_| self.client.broke_off("in time"))??;
        if link.endpoint.is_none() {
            link.listen(self.clone().listen(link.id.clone()));
        }
        Ok(())
    }

    /// Gives `None` if the server offers no such stream.
    async fn open_stream(&self, id: Option<&HeaderValue>, after: Option<&[u8]>) -> Result<Option<Body>, Problem> {
        let mut headers = self.headers(id);
        if let Some(Ok(last_event)) = after.map(HeaderValue::from_bytes) {
            headers.insert("last-event-id", last_event);
        }
        let reply = self.client.send(Method::GET, &self.client.remote.0, &headers, None).await?;
        match reply.status().as_u16() {
            200 if has_type(reply.headers(), EVENT_STREAM) => Ok(Some(Body::new(reply))),
            409 | 429 | 502..=504 => Err(self.client.refusal(reply.status(), "")),
            _ => Ok(None),
        }
    }

    async fn listen(self: Rc<Self>, id: Option<HeaderValue>) {
        let (mut last_event, mut pause) = (None, RESUME_AFTER);
        while let Some(opened) = self.open_stream(id.as_ref(), last_event.as_deref()).await.transpose() {
            pause = (2 * pause).min(LONGEST_PAUSE);
            if let Ok(mut events) = opened {
                relay(&mut events, &self.replies, || false).await;
                last_event = events.lexer.id.or(last_event);
                pause = events.lexer.retry.unwrap_or(2 * RESUME_AFTER).max(RESUME_AFTER);
            }
            sleep(pause).await;
        }
    }

    async fn read(&self, reply: Response, link: Option<&Link>, ticket: &Ticket) -> Result<(), Problem> {
        let status = reply.status();
        if !status.is_success() {
            return Err(self.client.refusal(status, &Body::new(reply).text().await));
        }
        if ticket.ids.is_empty() {
            return Ok(());
        }
        let is_stream = has_type(reply.headers(), EVENT_STREAM);
        let is_put_off = status == StatusCode::ACCEPTED && !is_stream;
        match link {
            // The answer then comes on the server's own stream.
            Some(link) if link.endpoint.is_some() || (is_put_off && link.is_listening()) => {
                select(pin!(ticket.settled()), pin!(link.listener.closed())).await;
                self.outcome(ticket)
            }
            _ if is_stream => self.follow(Body::new(reply), link, ticket).await,
            _ => {
                let message = Body::new(reply).whole().await.map_err(|detail| self.client.broke_off(&detail))?;
                self.replies.deliver(message).await;
                if ticket.is_settled() { Ok(()) } else { Err(self.client.refusal(status, "")) }
            }
        }
    }

    /// What has come of some requests once their stream has ended.
    fn outcome(&self, ticket: &Ticket) -> Result<(), Problem> {
        if ticket.is_settled() { Ok(()) } else { Err(self.client.broke_off("before its stream ended")) }
    }

    /// Reads a request's stream, and takes it up again if it breaks and the server numbers its events.
    async fn follow(&self, events: Body, link: Option<&Link>, ticket: &Ticket) -> Result<(), Problem> {
        let (mut opened, mut last_event, mut pause, mut tries) = (Ok(events), None, RESUME_AFTER, 0);
        loop {
            if let Ok(mut events) = opened {
                relay(&mut events, &self.replies, || ticket.is_settled()).await;
                pause = events.lexer.retry.unwrap_or(pause).min(LONGEST_PAUSE);
                if events.lexer.id.is_some() && events.lexer.id != last_event {
                    last_event = events.lexer.id.clone();
                    tries = 0;
                }
                // A stream that is read to its end leaves its connection fit for the next request.
                spawn_local(timeout(RESUME_AFTER, async move { while events.next_event().await.is_some() {} }));
            }
            let Some(link) = link else { break };
            if ticket.is_settled() || last_event.is_none() || tries >= RESUMES {
                break;
            }
            tries += 1;
            sleep(pause).await;
            let Some(again) = self.open_stream(link.id.as_ref(), last_event.as_deref()).await.transpose() else {
                break;
            };
            opened = again;
        }
        self.outcome(ticket)
    }

    pub async fn end(&self) {
        let link = self.link.take();
        if let Some(id) = &link.id {
            let _ = self.client.send(Method::DELETE, &self.client.remote.0, &self.headers(Some(id)), None).await;
        }
    }
}

fn params_of(request: &Object) -> String {
    request.get("params").map_or("{}", json::Node::raw).into()
}

fn is_header_mismatch(error: &str) -> bool {
    json::object(error).and_then(|error| error.get("code")).is_some_and(|code| code.raw() == HEADER_MISMATCH)
}

/// A refusal that answers a request by its id comes from behind the transport, so the request may have run.
fn is_about_session(body: &str) -> bool {
    let has_answered =
        json::messages(body).any(|message| message.given("id").is_some_and(|id| id.raw() != "\"server-error\""));
    !has_answered && ["session", "not initialized"].iter().any(|words| body.to_lowercase().contains(words))
}

async fn relay(events: &mut Body, replies: &Replies, is_done: impl Fn() -> bool) {
    while !is_done()
        && let Some((kind, data)) = events.next_event().await
    {
        if kind == Kind::Message {
            replies.deliver(data).await;
        }
    }
}
