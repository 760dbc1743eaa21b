//! Gathers what a shadow is shown of a turn: its conversation, and the servers and tools that the host's model had.

use std::sync::Arc;

use super::Assignment;
use super::assessment::Reading;
use super::batching::Slot;
use super::conversation::{JudgedTurn, Step, Thread};
use super::threads::{Threads, Wraps};
use super::verdict::Skip;
use crate::routing::model::catalog::Tool;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::question::{Answer, EARLIER_TURNS, Question, Server};
use crate::routing::model::records::{Draft, Key, TurnRecord};
use crate::routing::model::text::Phrasing;
use crate::routing::short_hash;

const MOST_BUILTINS: usize = 100;

/// A turn as it was when a shadow was given it. The answer is thrown away if the turn has changed since.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ticket {
    pub key: Key,
    pub revision: u32,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub ticket: Ticket,
    pub turn: Arc<TurnRecord>,
    pub thread: Thread,
    /// The worker adds the history, since its settings say how much of that may be shown.
    pub question: Question,
    /// All of the reading but the answer, once the worker has filled it in.
    pub reading: Reading,
}

/// The jobs for those of some turns that the assignment still wants.
pub fn jobs(draft: &mut Draft, work: &Assignment, keys: &[Key]) -> Vec<Job> {
    let mut turns = draft.turns(keys);
    turns.retain(|turn| work.wants(turn));
    let mut threads = Threads::load(draft, &turns);
    let job = |turn: Arc<TurnRecord>| {
        let (thread, wraps) = (threads.thread(draft, &turn), threads.wraps(draft, &turn));
        let question = Question {
            text: turn.text().unwrap_or_default().into(),
            history: Vec::new(),
            servers: visible_servers(draft, &turn, &thread.turn, &wraps),
            builtin: turn.builtin.clone().unwrap_or_else(|| known_builtins(draft, &turn)),
        };
        let (ticket, reading) =
            (Ticket { key: turn.key, revision: turn.revision }, Reading::new(1.0, Err(Skip::NoText)));
        Job { ticket, turn, thread, question, reading }
    };
    turns.into_iter().map(job).collect()
}

impl Job {
    /// What decides whether the turn is sampled. Many sessions have a turn "1", and many callers a session "main".
    pub fn name(&self) -> String {
        let turn = &self.turn;
        let parts = [turn.caller.as_deref(), turn.session(), turn.identity.id.as_deref(), turn.text()];
        // A turn that its host did not name is told from its twins by its place in the store.
        let place = if turn.identity.id.is_some() { 0 } else { turn.key };
        format!("{} {place}", parts.map(Option::unwrap_or_default).join(" "))
    }

    /// Two turns have the same person only if they are known to be one person's. A home's hooks, imports and `wrap`s
    /// are one person. The API and a proxy serve many.
    pub fn person(&self) -> String {
        let turn = &self.turn;
        match (&turn.user, &turn.conversation) {
            (Some(user), _) => format!("user {} {user}", turn.home),
            _ if !turn.identity.source.traits().serves_many && turn.caller.is_none() => format!("home {}", turn.home),
            (None, None) => format!("turn {}", turn.key),
            (None, Some(_)) if turn.caller.is_some() => {
                format!("caller {}", turn.writer.as_deref().unwrap_or_default())
            }
            (None, Some(conversation)) => format!("session {conversation}"),
        }
    }

    /// Whether the turn called any server that it is measured for.
    pub fn is_called(&self) -> bool {
        self.thread.servers.iter().any(|server| self.thread.turn.calls(server))
    }

    pub fn slot(&self) -> Slot {
        let mut group = self.person();
        // A count or a date in a server's texts must not part each of its starts from the others.
        for Server { name, catalog } in &self.question.servers {
            group += &format!(" {name} {}", catalog.wording_hash());
        }
        Slot {
            key: self.turn.key,
            at: self.turn.at,
            group,
            lot: short_hash(self.turn.conversation.clone().unwrap_or_else(|| self.name())),
            own: numbers(&self.thread.turn),
            earlier: self.thread.earlier.iter().rev().take(EARLIER_TURNS).flat_map(numbers).collect(),
            is_called: self.is_called(),
        }
    }

    pub fn with(&self, answer: Result<Answer, Skip>) -> (Ticket, Reading) {
        (self.ticket, Reading { answer, ..self.reading.clone() })
    }
}

/// On the wire, one request can be a turn of its own at each server, and only its words tell so.
fn numbers(turn: &JudgedTurn) -> Vec<i64> {
    let words = turn.records.iter().filter(|record| record.writer.is_some()).filter_map(|record| record.text());
    turn.records.iter().map(|record| record.key).chain(words.map(|text| -Phrasing::of(text).0)).collect()
}

fn visible_servers(draft: &mut Draft, record: &TurnRecord, turn: &JudgedTurn, wraps: &Wraps) -> Vec<Server> {
    let rules = hiding_rules(draft, record, wraps);
    let shows_app_tools = draft.context.shows_app_tools(record.host.as_deref());
    let peers = wraps.peers.iter().map(|peer| (&peer.server, &peer.catalog));
    let mut servers = Vec::new();
    for (name, hash) in record.pairs.iter().map(|pair| (&pair.server, &pair.catalog)).chain(peers) {
        let name_list = record.pair(name).and_then(|pair| pair.name_list.as_deref());
        let Some(listed) = draft.catalog_for(name, name_list.or(hash.as_deref()), None) else { continue };
        // A model that called a tool had it, whatever the settings seem to say.
        let offered = record.pair(name).map(|pair| &pair.offered_tools).filter(|tools| !tools.is_empty());
        let is_hidden = |tool: &Tool| {
            let is_offered = offered.is_none_or(|tools| tools.contains(&tool.name));
            let is_shown = is_offered && tool.is_shown(name, &rules, shows_app_tools);
            !is_shown && !turn.repeats(&Step::new(Some(name), &tool.name))
        };
        let catalog = listed.without(is_hidden).map_or(listed, Into::into);
        if !catalog.tools().is_empty() {
            servers.push(Server { name: name.clone(), catalog });
        }
    }
    servers.sort_by(|one, other| one.name.cmp(&other.name));
    servers
}

/// A rule names its server as the host does, so it is also given under the name that `wrap` has for that.
fn hiding_rules(draft: &mut Draft, turn: &TurnRecord, wraps: &Wraps) -> Vec<Hiding> {
    let mut rules = turn.hidden.clone();
    if rules.is_empty() {
        rules.extend(wraps.own.iter().flat_map(|own| own.hidden.clone()));
    }
    rules.extend(wraps.peers.iter().flat_map(|peer| peer.hidden.clone()));
    if !rules.is_empty()
        && let Some(host) = &turn.host
    {
        let aliases = draft.aliases(host);
        let renamed = |rule: &Hiding| Some(Hiding { server: aliases.get(&rule.server)?.clone(), ..rule.clone() });
        rules.extend(rules.iter().filter_map(renamed).collect::<Vec<_>>());
    }
    rules
}

/// A tool that only this turn is known to have called would tell the shadow what the host did.
fn known_builtins(draft: &mut Draft, turn: &TurnRecord) -> Vec<String> {
    let host = turn.host.clone().unwrap_or_default();
    let own = draft.builtins().range((host.clone(), String::new())..).take_while(|((own, _), _)| *own == host);
    own.filter(|(_, first)| **first != turn.key).take(MOST_BUILTINS).map(|((_, name), _)| name.clone()).collect()
}
