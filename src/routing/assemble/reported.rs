//! A host's account of one turn, built up from its events, and which turn an event belongs to.

use serde::{Deserialize, Serialize};

use crate::routing::model::hook::{HookAction, HookEvent, HostCall};
use crate::routing::model::operation::Chosen;
use crate::routing::model::text::normalize;
use crate::routing::{MINUTE, Millis, SECOND, short_hash};

/// How long a turn that has stopped waits for events that are still on their way.
pub const GRACE: Millis = 2 * SECOND;
/// A turn that has had no event for this long never gets its stop.
pub const ABANDONED: Millis = 30 * MINUTE;
/// How soon a second hook file delivers an event again, and a subagent's instructions follow its start.
const ECHO: Millis = 10 * SECOND;
/// Calls past this are not kept. By then the route is long decided.
pub const MAX_CALLS: usize = 2000;

/// A call that a host told of, and the wire call that it turned out to be.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReportedCall {
    pub at: Millis,
    pub call: HostCall,
    #[serde(rename = "seen")]
    pub on_wire: Option<WireCall>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WireCall {
    /// The key of the call's turn on the wire, and the call's place there.
    pub key: i64,
    #[serde(default)]
    pub place: usize,
    pub at: Millis,
    pub server: String,
    pub tool: String,
}

/// Stored as JSON: add fields, never rename one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportedTurn {
    pub at: Millis,
    pub last_at: Millis,
    pub is_prompted: bool,
    pub is_stopped: bool,
    pub ended_at: Option<Millis>,
    pub calls: Vec<ReportedCall>,
    /// Subagents that have started and whose instructions are yet to pass for a prompt.
    pub pending_prompts: u32,
    pub lineage: Vec<u32>,
    pub writers: Vec<String>,
    pub offered: Vec<String>,
    /// See [`HookEvent::configured`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configured: Option<Vec<String>>,
    /// Whether recording was paused during the turn, so that some of its calls may be missing.
    pub has_gap: bool,
}

/// A turn that an event might belong to.
#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    pub text: Option<&'a str>,
    pub reported: &'a ReportedTurn,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Home {
    /// The turn that started the event's subagent, or that has told of its call before.
    Starter,
    /// The latest turn with the event's turn id.
    Named,
    /// The latest turn of the event's session.
    Latest,
    New,
    Nowhere,
}

/// Where an event belongs. In doubt a call begins a turn without words, so that it never gets another's.
pub fn home(
    event: &HookEvent,
    at: Millis,
    has_starter: bool,
    named: Option<Candidate>,
    latest: Option<Candidate>,
) -> Home {
    let running = latest.filter(|turn| turn.reported.ended_at.is_none() && at - turn.reported.last_at <= ABANDONED);
    match (&event.step, &event.agent, &event.turn) {
        (HookAction::Stop(_) | HookAction::Abort, Some(_), _) => Home::Nowhere,
        _ if has_starter => Home::Starter,
        (_, Some(_), _) if named.is_some() => Home::Named,
        // A subagent with a turn id of its own can be placed only as it starts.
        (HookAction::Call(_), Some(_), Some(_)) => Home::Nowhere,
        (_, Some(_), _) => running.map_or(Home::Nowhere, |_| Home::Latest),
        (HookAction::Prompt(text), None, Some(_)) => match named {
            // What the host injects during a turn begins no other.
            Some(turn) if !turn.reported.is_prompted || text.is_none() || turn.text == text.as_deref() => Home::Named,
            _ => Home::New,
        },
        (HookAction::Prompt(text), None, None) => match running.filter(|turn| at - turn.reported.last_at <= ECHO) {
            Some(turn) if turn.reported.pending_prompts > 0 => Home::Latest,
            Some(turn)
                if turn.reported.is_prompted && turn.reported.calls.is_empty() && turn.text == text.as_deref() =>
            {
                Home::Latest
            }
            _ => Home::New,
        },
        (_, None, Some(_)) => named.map_or(Home::New, |_| Home::Named),
        (_, None, None) if running.is_some() => Home::Latest,
        (HookAction::Call(_), None, None) => Home::New,
        (_, None, None) => Home::Nowhere,
    }
}

impl ReportedCall {
    /// Whether a wire call may yet turn out to be this one.
    pub fn awaits_wire(&self) -> bool {
        self.call.is_mcp && self.on_wire.is_none()
    }
}

impl ReportedTurn {
    pub fn new(at: Millis) -> Self {
        Self { at, last_at: at, ..Self::default() }
    }

    /// Whether the turn went to an excluded server, so that its words are not to be kept.
    pub fn is_excluded(&self) -> bool {
        self.calls.iter().any(|told| told.call.is_excluded)
    }

    pub fn may_be_configured(&self, server: &str) -> bool {
        self.configured.as_ref().is_none_or(|hashes| hashes.contains(&short_hash(server)))
    }

    pub fn ends_at(&self) -> Millis {
        self.ended_at.map_or(self.last_at + ABANDONED, |ended| ended.max(self.last_at))
    }

    /// Takes in an event of this turn, and keeps the turn's `text` true to it.
    pub fn hear(&mut self, event: HookEvent, at: Millis, text: &mut Option<String>) {
        // The end of a session, long after its last turn, does not make that turn longer.
        if self.ended_at.is_some() && matches!(event.step, HookAction::Abort) {
            return;
        }
        self.last_at = self.last_at.max(at);
        if self.lineage.is_empty() {
            self.lineage = event.lineage;
        }
        self.configured = self.configured.take().or(event.configured);
        self.writers.extend(event.writers);
        self.writers.sort();
        self.writers.dedup();
        match event.step {
            HookAction::Prompt(words) if !self.is_prompted && event.agent.is_none() => {
                // The prompt's hook may have come after others of its turn.
                (self.is_prompted, self.at, *text) = (true, self.at.min(at), words)
            }
            HookAction::Prompt(words) if words != *text => {
                self.pending_prompts = self.pending_prompts.saturating_sub(1)
            }
            HookAction::Prompt(_) => {}
            HookAction::Subagent { will_prompt } => self.pending_prompts += u32::from(will_prompt),
            HookAction::Call(call) => self.add_call(at, call),
            HookAction::Abort => self.ended_at = Some(at),
            HookAction::Stop(repeated) => {
                // This is the stop of a turn whose prompt never came, and some of the calls may be that turn's.
                if repeated.zip(text.as_ref()).is_some_and(|(repeated, own)| normalize(&repeated) != normalize(own)) {
                    *text = None;
                }
                (self.is_stopped, self.ended_at) = (true, Some(at));
            }
        }
        text.take_if(|_| self.is_excluded());
    }

    pub fn add_call(&mut self, at: Millis, mut call: HostCall) {
        if !call.is_mcp && call.server.is_none() {
            call.chosen = Chosen::default();
        }
        let has_room = self.calls.len() < MAX_CALLS;
        // A call with the same id goes before one that only looks alike.
        let same = self.calls.iter_mut().filter(|known| known.call.is_told_by(&call));
        match same.min_by_key(|known| known.call.id != call.id) {
            Some(known) => known.call.absorb(call),
            None if has_room => self.calls.push(ReportedCall { at, call, on_wire: None }),
            None => {}
        }
    }
}
