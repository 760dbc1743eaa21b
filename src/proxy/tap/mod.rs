//! Reads one connection's MCP messages, of either protocol era, and tells what happened.

pub mod listed;
mod pages;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use self::listed::{Listed, ListedTool, read_tool};
use self::pages::Pages;
use super::Side;
use super::line_reader::Line;
use super::remote;
use crate::hosts::arguments;
use crate::json::{self, Id, Node, Object};
use crate::overlay::OverlayFile;
use crate::routing::model::catalog::{MAX_TOOLS, kept_instructions};
use crate::routing::model::event::{Call, Ending, What};
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::text::bounded_name;
use crate::routing::model::turn::Outcome;

/// The most requests and unfinished calls that are followed. No reply need ever come, so the oldest make room.
const MAX_PENDING: usize = 4096;

/// Where the tap's findings go.
pub trait Sink {
    fn event(&mut self, at: Instant, what: What);
    fn dropped(&mut self, count: usize);
    fn host(&mut self, client_name: &str);

    /// Returns the copy for the tap to keep.
    fn catalog(&mut self, at: Instant, catalog: Listed) -> Arc<Listed>;
    /// A call has been answered.
    fn took(&mut self, _tool: &str, _time: Duration) {}
    /// The host has told the server which folders it works in.
    fn roots(&mut self, _uris: Vec<String>) {}
}

/// What an unfinished call is waiting for, other than its reply.
#[derive(PartialEq)]
enum Waiting {
    /// The server asked for input; the host will repeat the call with this state.
    Input(Option<String>),
    Task(String),
    /// The host was sent to another address, where it will repeat the call under this id.
    Redirect(Id),
}

struct Running {
    tool: String,
    started: Instant,
    /// A message that might have ended this call was dropped.
    doubtful: bool,
    is_sessionless: bool,
}

enum Request {
    /// `initialize` or `server/discover`, whose result has the server's instructions.
    Greeting,
    List {
        cursor: Option<String>,
    },
    Call(i64),
    TaskStatus(i64),
    TaskResult(i64),
}

/// Over HTTP, what carries the lines that are being read. A stdio connection keeps the default.
#[derive(Default, Clone, Copy)]
pub struct Carrier {
    pub exchange: u64,
    /// Without a session, what follows a request may go to another replica, or come with renewed credentials.
    pub is_sessionless: bool,
    pub withholds_words: bool,
    /// Whether the server answered that it does not accept the caller's credentials.
    pub is_refused: bool,
}

impl Carrier {
    /// Ids are unique in a session. Without one, they mean nothing beyond their exchange.
    fn scope(self) -> u64 {
        if self.is_sessionless { self.exchange } else { 0 }
    }
}

struct Pending {
    /// In the order of asking.
    place: u64,
    exchange: u64,
    request: Request,
}

#[derive(Default)]
pub struct Tap {
    pub carrier: Carrier,
    pub instructions: Option<Arc<str>>,
    capture: bool,
    overlay: Option<Arc<OverlayFile>>,
    key: Option<ArgumentKey>,
    /// Whether the line that is being read still has its arguments.
    is_whole: bool,
    requests: HashMap<(u64, Id), Pending>,
    requests_seen: u64,
    running: BTreeMap<i64, Running>,
    /// The few running calls that a later request may resume.
    postponed: BTreeMap<i64, Waiting>,
    calls_seen: i64,
    pages: Pages,
    pages_untold: bool,
    catalog: Option<Arc<Listed>>,
    catalog_is_partial: bool,
}

impl Tap {
    pub fn new(capture: bool, overlay: Option<Arc<OverlayFile>>, key: Option<ArgumentKey>) -> Self {
        Self { capture, overlay, key, ..Self::default() }
    }

    pub fn catalog(&self) -> Option<&Listed> {
        self.catalog.as_deref()
    }

    /// A tap with the same settings, for another connection.
    pub fn fresh(&self) -> Self {
        Self::new(self.capture, self.overlay.clone(), self.key.clone())
    }

    pub fn awaited_calls(&self) -> usize {
        self.running.len() - self.postponed.len()
    }

    /// No reply will come to the requests that an exchange carried.
    pub fn abandon(&mut self, carrier: Carrier, outcome: Outcome, at: Instant, sink: &mut impl Sink) {
        for (_, number) in self.take_calls(carrier.exchange) {
            self.end_as(number, outcome, carrier.is_refused, at, sink);
        }
    }

    pub fn redirected(&mut self, exchange: u64) {
        for (id, number) in self.take_calls(exchange) {
            self.postpone(number, Waiting::Redirect(id));
        }
    }

    /// Forgets a call whose reply has passed unread.
    pub fn missed_reply(&mut self, exchange: u64, sink: &mut impl Sink) {
        for (_, number) in self.take_calls(exchange) {
            self.forget(number);
        }
        sink.dropped(1);
    }

    /// Forgets the requests that an exchange carried, and returns the calls among them.
    fn take_calls(&mut self, exchange: u64) -> Vec<(Id, i64)> {
        let carried = self.requests.extract_if(|_, pending| pending.exchange == exchange);
        let call = |((_, id), pending): (_, Pending)| match pending.request {
            Request::Call(number) => Some((id, number)),
            _ => None,
        };
        carried.filter_map(call).collect()
    }

    fn postpone(&mut self, number: i64, waiting: Waiting) {
        if self.running.contains_key(&number) {
            self.postponed.insert(number, waiting);
        }
    }

    fn forget(&mut self, number: i64) -> Option<Running> {
        self.postponed.remove(&number);
        self.running.remove(&number)
    }

    fn take_request(&mut self, id: Id) -> Option<Request> {
        self.requests.remove(&(self.carrier.scope(), id)).map(|pending| pending.request)
    }

    pub fn line(&mut self, side: Side, line: Line, at: Instant, sink: &mut impl Sink) {
        self.is_whole = matches!(line, Line::Whole(_));
        let (Line::Whole(line) | Line::Skimmed(line)) = line else { return self.missed(1, sink) };
        if side == Side::Server && self.requests.is_empty() && self.running.is_empty() {
            return;
        }
        for message in json::messages(&json::readable(line)) {
            match (side, message.text("method").as_deref()) {
                (Side::Host, Some(method)) => self.request(method, &message, at, sink),
                (Side::Host, None) if let Some(roots) = message.child("result").given("roots") => {
                    sink.roots(roots.items().filter_map(|root| Some(root.object()?.text("uri")?.into())).collect())
                }
                (Side::Server, Some("notifications/tasks" | "notifications/tasks/status")) => {
                    let task = message.child("params");
                    if let (Some(number), Some(outcome)) = (self.call_of_task(&task), task_outcome(&task)) {
                        self.end(number, outcome, at, sink);
                    }
                }
                (Side::Server, None) => self.reply(&message, at, sink),
                _ => {}
            }
        }
    }

    /// Some lines never got here.
    pub fn missed(&mut self, lines: usize, sink: &mut impl Sink) {
        self.running.values_mut().for_each(|call| call.doubtful = true);
        sink.dropped(lines);
    }

    pub fn close(&mut self, at: Instant, sink: &mut impl Sink) {
        self.tell_partial_catalog(at, sink);
        while let Some((&number, call)) = self.running.first_key_value() {
            match self.postponed.get(&number) {
                // Such a call may well have ended out of this tap's sight.
                Some(Waiting::Input(_) | Waiting::Task(_)) if call.is_sessionless => _ = self.forget(number),
                Some(Waiting::Input(_)) => self.end(number, Outcome::Cancelled, at, sink),
                _ => self.end(number, Outcome::Lost, at, sink),
            }
        }
        sink.event(at, What::Closed);
    }

    fn request(&mut self, method: &str, message: &Object, at: Instant, sink: &mut impl Sink) {
        let params = &message.child("params");
        let meta = &params.child("_meta");
        let client = if method == "initialize" { params.get("clientInfo") } else { meta.get(CLIENT_INFO) };
        if let Some(name) = client.and_then(Node::object).and_then(|client| client.text("name")) {
            sink.host(&name);
        }
        if method == "notifications/cancelled"
            && let Some(Request::Call(number)) = params.id("requestId").and_then(|id| self.take_request(id))
        {
            self.end(number, Outcome::Cancelled, at, sink);
        }
        let Some(id) = message.id("id") else { return };
        // An id that is used again has lost its first reply.
        if let Some(Request::Call(number)) = self.take_request(id.clone()) {
            self.end(number, Outcome::Lost, at, sink);
        }
        let request = match method {
            "initialize" | "server/discover" => Some(Request::Greeting),
            "tools/list" => Some(Request::List { cursor: cursor(params, "cursor") }),
            "tools/call" => self.call(&id, params, meta, at, sink).map(Request::Call),
            "tasks/get" | "tasks/cancel" => self.call_of_task(params).map(Request::TaskStatus),
            "tasks/result" => self.call_of_task(params).map(Request::TaskResult),
            _ => None,
        };
        if let Some(request) = request {
            self.requests_seen += 1;
            let pending = Pending { place: self.requests_seen, exchange: self.carrier.exchange, request };
            self.requests.insert((self.carrier.scope(), id), pending);
            self.make_room(sink);
        }
    }

    fn call(&mut self, id: &Id, params: &Object, meta: &Object, at: Instant, sink: &mut impl Sink) -> Option<i64> {
        let tool = bounded_name(&params.text("name")?);
        let number = self.call_resumed_by(id, &tool, params).unwrap_or_else(|| {
            self.tell_partial_catalog(at, sink);
            self.calls_seen += 1;
            sink.event(at, What::Call(self.new_call(&tool, params, meta)));
            self.calls_seen
        });
        let is_sessionless = self.carrier.is_sessionless;
        self.postponed.remove(&number);
        self.running.insert(number, Running { tool, started: at, doubtful: false, is_sessionless });
        Some(number)
    }

    fn new_call(&self, tool: &str, params: &Object, meta: &Object) -> Call {
        let mut call = Call {
            number: self.calls_seen,
            tool: tool.into(),
            catalog: self.catalog().map(|catalog| catalog.hash().to_owned()),
            words: if self.carrier.withholds_words { None } else { words::of_call(params, meta, self.capture) },
            host_id: CALL_IDS.iter().find_map(|key| meta.text(key)).map(|id| bounded_name(&id)),
            trace: words::trace_of(meta),
            is_continued: self.carrier.is_sessionless && brings_input(params),
            ..Call::default()
        };
        let Some(key) = &self.key else { return call };
        if self.is_whole {
            call.fingerprint = arguments::fingerprint(key, params.get("arguments"));
        }
        if !self.catalog().is_some_and(|catalog| catalog.is_ordinary(tool)) {
            call.chosen = arguments::chosen(key, params.get("arguments"));
        }
        call
    }

    /// A call that is repeated with the input that its server asked for, or after a redirect, is still one call.
    fn call_resumed_by(&self, id: &Id, tool: &str, params: &Object) -> Option<i64> {
        let input = brings_input(params).then(|| Waiting::Input(request_state(params)));
        let is_resumed = |waiting: &Waiting| {
            input.as_ref() == Some(waiting) || matches!(waiting, Waiting::Redirect(asked) if asked == id)
        };
        let mut resumed = self.postponed.iter().filter(|(_, waiting)| is_resumed(waiting)).map(|(&number, _)| number);
        resumed.find(|number| self.running[number].tool == tool)
    }

    fn call_of_task(&self, task: &Object) -> Option<i64> {
        let waiting = Waiting::Task(bounded_name(&task.text("taskId")?));
        self.postponed.iter().find(|(_, other)| **other == waiting).map(|(&number, _)| number)
    }

    fn reply(&mut self, message: &Object, at: Instant, sink: &mut impl Sink) {
        let Some(request) = message.answers().and_then(|id| self.take_request(id)) else { return };
        let result = &message.child("result");
        let (number, outcome) = match request {
            Request::Greeting => return self.greeting(result, at, sink),
            Request::List { cursor } => return self.page(cursor, result, at, sink),
            Request::TaskStatus(number) => (number, task_outcome(result)),
            Request::Call(number) if let Some(waiting) = postponement(result) => {
                self.postpone(number, waiting);
                (number, task_outcome(result))
            }
            Request::TaskResult(number) | Request::Call(number) => (number, Some(call_outcome(message, result))),
        };
        if let Some(outcome) = outcome {
            let is_refused = || self.carrier.is_refused || remote::tells_of_refusal(&message.child("error"));
            self.end_as(number, outcome, outcome == Outcome::RpcError && is_refused(), at, sink);
        }
    }

    fn greeting(&mut self, result: &Object, at: Instant, sink: &mut impl Sink) {
        let Some(text) = result.text("instructions").as_deref().and_then(kept_instructions) else { return };
        self.instructions = Some(text.as_str().into());
        let text = self.overlay.as_ref().and_then(|file| file.overlay.instructions.clone()).unwrap_or(text);
        if let Some(told) = self.catalog.as_ref().filter(|told| told.instructions() != Some(&text)) {
            self.catalog = Some(sink.catalog(at, told.with_instructions(text)));
        }
    }

    fn page(&mut self, fetched_by: Option<String>, result: &Object, at: Instant, sink: &mut impl Sink) {
        let Some(entries) = result.given("tools") else { return };
        let tools = entries.items().filter_map(read_tool).take(MAX_TOOLS + 1).map(ListedTool::new).collect();
        let next = cursor(result, "nextCursor");
        // An empty cursor is a cursor, but some servers end their list with one, and some hosts stop there.
        let may_be_last = next.as_deref() == Some("");
        if !self.pages.add(fetched_by, tools, next) {
            return sink.dropped(1);
        }
        self.pages_untold = true;
        if may_be_last || self.pages.is_complete() {
            self.tell_catalog(at, sink);
        }
    }

    /// A host that has once read every page is between pages now; any other goes by the pages that it has.
    fn tell_partial_catalog(&mut self, at: Instant, sink: &mut impl Sink) {
        if self.pages_untold && (self.catalog.is_none() || self.catalog_is_partial) {
            self.tell_catalog(at, sink);
        }
    }

    fn tell_catalog(&mut self, at: Instant, sink: &mut impl Sink) {
        self.pages_untold = false;
        let Some(tools) = self.pages.tools() else { return };
        let mut catalog = Listed::new(tools, self.instructions.as_deref().map(Into::into));
        self.catalog_is_partial = !self.pages.is_complete();
        if let Some(file) = &self.overlay {
            // A gateway that is starting lists nothing, which shows no fault in the overlay.
            let is_whole = !self.catalog_is_partial && catalog.names().next().is_some();
            catalog = catalog.overlaid(file, is_whole);
        }
        if self.catalog.as_ref().is_none_or(|told| told.hash() != catalog.hash()) {
            self.catalog = Some(sink.catalog(at, catalog));
        }
        self.pages.forget_lone_page();
    }

    fn end(&mut self, number: i64, outcome: Outcome, at: Instant, sink: &mut impl Sink) {
        self.end_as(number, outcome, false, at, sink);
    }

    fn end_as(&mut self, number: i64, outcome: Outcome, is_refused: bool, at: Instant, sink: &mut impl Sink) {
        let Some(call) = self.forget(number) else { return };
        if outcome == Outcome::Lost && call.doubtful {
            return;
        }
        let answered = !matches!(outcome, Outcome::Cancelled | Outcome::Lost);
        let time = answered.then(|| at.duration_since(call.started));
        if let Some(time) = time {
            sink.took(&call.tool, time);
        }
        let micros = time.map(|time| time.as_micros().try_into().unwrap_or(i64::MAX));
        sink.event(at, What::Ended(Ending { number, outcome, micros, is_refused }));
    }

    fn make_room(&mut self, sink: &mut impl Sink) {
        if self.running.len() > MAX_PENDING
            && let Some(&oldest) = self.running.keys().next()
        {
            self.forget(oldest);
            sink.dropped(1);
        }
        if self.requests.len() > 2 * MAX_PENDING {
            let mut order: Vec<u64> = self.requests.values().map(|pending| pending.place).collect();
            let oldest_kept = *order.select_nth_unstable(MAX_PENDING).1;
            self.requests.retain(|_, pending| pending.place >= oldest_kept);
        }
    }
}

/// Where Claude Code and Codex put the id that their hooks give a call.
const CALL_IDS: [&str; 2] = ["claudecode/toolUseId", "callId"];
const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";

fn cursor(object: &Object, key: &str) -> Option<String> {
    object.get(key)?.label()
}

fn brings_input(params: &Object) -> bool {
    params.given("inputResponses").or(params.given("requestState")).is_some()
}

fn request_state(object: &Object) -> Option<String> {
    object.text("requestState").map(|state| crate::routing::short_hash(state.as_bytes()))
}

/// What a call waits for after a reply that is not its result.
fn postponement(result: &Object) -> Option<Waiting> {
    if result.is("resultType", "input_required") {
        return Some(Waiting::Input(request_state(result)));
    }
    let task =
        if result.is("resultType", "task") { result.text("taskId") } else { result.child("task").text("taskId") };
    task.map(|id| Waiting::Task(bounded_name(&id)))
}

fn call_outcome(reply: &Object, result: &Object) -> Outcome {
    match (reply.given("error"), result.get("isError").map(Node::raw)) {
        (Some(_), _) => Outcome::RpcError,
        (None, Some("true")) => Outcome::ToolError,
        (None, _) => Outcome::Ok,
    }
}

/// A task that still runs has no outcome. Up to 2025-11-25 a task's status comes without its result or error.
fn task_outcome(task: &Object) -> Option<Outcome> {
    match task.text("status")?.as_ref() {
        "failed" if task.given("error").is_none() => Some(Outcome::ToolError),
        "completed" | "failed" => Some(call_outcome(task, &task.child("result"))),
        "cancelled" => Some(Outcome::Cancelled),
        _ => None,
    }
}
