//! What goes to the host. Every request gets exactly one reply, the server's or an error, unless it is cancelled.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use tokio::sync::{mpsc, watch};

use super::client::Problem;
use super::headers::Mirrors;
use crate::json::{self, Id, Object};
use crate::proxy::remote::rpc_error;
use crate::routing::model::text::BYTE_ORDER_MARK;
use crate::system::notice;

struct Pending {
    /// As the host wrote it.
    id: String,
    method: String,
    /// The bridge asked this for itself.
    is_own: bool,
    /// Whoever waits for the request wakes when this is dropped.
    next_cursor: watch::Sender<Option<String>>,
}

/// The requests of one line.
pub struct Ticket {
    pub ids: Vec<Id>,
    /// Where the reply to `tools/list` says that the list goes on, as JSON. It closes when no request is left.
    pub next_cursor: watch::Receiver<Option<String>>,
}

impl Ticket {
    pub fn is_settled(&self) -> bool {
        self.next_cursor.has_changed().is_err()
    }

    /// Waits for the channel to close.
    pub async fn settled(&self) {
        let _ = self.next_cursor.clone().wait_for(|_| false).await;
    }
}

pub struct Replies {
    pub to_host: mpsc::Sender<Vec<u8>>,
    pending: RefCell<HashMap<Id, Pending>>,
    pub mirrors: RefCell<Mirrors>,
    /// The version that the latest `initialize` agreed on.
    pub version: RefCell<Option<String>>,
    last_complaint: Cell<String>,
}

impl Replies {
    pub fn new(to_host: mpsc::Sender<Vec<u8>>) -> Self {
        let (pending, mirrors, version, last_complaint) = Default::default();
        Self { to_host, pending, mirrors, version, last_complaint }
    }

    pub fn expect<'a>(&self, messages: impl IntoIterator<Item = Object<'a>>, is_own: bool) -> Ticket {
        let (mut ids, (sender, next_cursor)) = (Vec::new(), watch::channel(None));
        for (node, method) in messages.into_iter().filter_map(|message| message.get("id").zip(message.text("method"))) {
            let Some(id) = node.id() else { continue };
            let pending = Pending { id: node.raw().into(), method: method.into(), is_own, next_cursor: sender.clone() };
            self.pending.borrow_mut().insert(id.clone(), pending);
            ids.push(id);
        }
        Ticket { ids, next_cursor }
    }

    /// Makes a request of the bridge's own, whose reply the host does not get. `params` is JSON.
    pub fn own_request(&self, method: &str, params: &str) -> (String, Ticket) {
        let id = crate::system::unique_id();
        let request = format!(r#"{{"jsonrpc":"2.0","id":"routewatch-{id}","method":"{method}","params":{params}}}"#);
        let ticket = self.expect(json::object(&request), true);
        (request, ticket)
    }

    pub fn cancel(&self, id: &Id) {
        self.pending.borrow_mut().remove(id);
    }

    /// Gives up the requests that have no reply until the host ends them.
    pub fn stop_listening(&self) {
        self.pending.borrow_mut().retain(|_, pending| pending.method != "subscriptions/listen");
    }

    /// Passes a server's message on. What is no JSON-RPC is left out: the host could not read it.
    pub async fn deliver(&self, mut line: Vec<u8>) {
        if line.starts_with(BYTE_ORDER_MARK) {
            line.drain(..BYTE_ORDER_MARK.len());
        }
        let text = json::readable(&line);
        let (mut has_messages, mut settled) = (false, Vec::new());
        for message in json::messages(&text) {
            has_messages = true;
            let Some(pending) = message.answers().and_then(|id| self.pending.borrow_mut().remove(&id)) else {
                continue;
            };
            if pending.method == "initialize" {
                self.version.replace(message.child("result").text("protocolVersion").map(Into::into));
            } else if pending.method == "tools/list" {
                let result = message.child("result");
                self.mirrors.borrow_mut().learn(&result);
                pending.next_cursor.send_replace(result.given("nextCursor").map(|cursor| cursor.raw().into()));
            }
            settled.push(pending);
        }
        if !has_messages || settled.iter().any(|pending| pending.is_own) {
            return;
        }
        // In JSON a line break can only be layout.
        line.truncate(line.trim_ascii_end().len());
        if memchr::memchr2(b'\n', b'\r', &line).is_some() {
            line.retain(|byte| !b"\r\n".contains(byte));
        }
        line.push(b'\n');
        // The request is settled only after this, since that ends the task that runs it.
        let _ = self.to_host.send(line).await;
    }

    /// Answers what is left of a ticket with the server's own error if there is one, and else with the problem's words.
    pub async fn fail(&self, ticket: &Ticket, Problem { words, error, .. }: Problem) {
        if error.is_none() && self.last_complaint.replace(words.clone()) != words {
            notice(&words);
        }
        for id in &ticket.ids {
            let Some(id) = self.pending.borrow().get(id).map(|pending| pending.id.clone()) else { continue };
            let own = |error| format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
            self.deliver(error.as_ref().map_or_else(|| rpc_error(&id, &words), own).into()).await;
        }
    }
}
