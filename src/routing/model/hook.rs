//! What a host reports of its turns, step by step or whole. The steps are part of the spool's format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::{Catalog, REQUEST_ARGUMENT};
use super::hiding::Hiding;
use super::operation::Chosen;
use super::searches::Searches;
use super::skills::{PastSkills, SkillNews};
use super::source::Source;
use super::text::{folded, head};
use super::twins::Runs;
use crate::routing::Millis;
use crate::routing::assemble::matching::{config_name, is_alias_of};
use crate::routing::judge::conversation::{CallFailure, Reply};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HookEvent {
    pub host: String,
    /// Empty where the host names none.
    pub session: String,
    pub turn: Option<String>,
    /// Set for what a subagent does.
    pub agent: Option<String>,
    /// The name of the agent that the conversation runs as, and its model. A subagent's events have neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The hook's ancestors by process id, nearest first. One of them is the host.
    pub lineage: Vec<u32>,
    /// The edges that were running, for any host.
    pub writers: Vec<String>,
    pub step: HookAction,
    /// What a stop tells of the host's reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Reply>,
    /// What the host's settings hid at a prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<Hiding>,
    /// At a prompt, a hash of each of the conversation's folders, and of the name of each server that the host's settings
    /// enable there. It is there only where processes do not tell one project's servers from another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configured: Option<Vec<String>>,
    /// Whether this is a turn's second or later stop, after another hook has made the host go on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_continued: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skills: Option<SkillNews>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most events are calls")]
pub enum HookAction {
    /// Without a text for a slash command or something that the host injected.
    Prompt(Option<String>),
    Call(HostCall),
    /// A subagent starts. Some hosts then report its instructions as if the user had typed them.
    Subagent {
        will_prompt: bool,
    },
    /// The host has answered. Some hosts repeat the prompt here.
    Stop(Option<String>),
    /// The turn was cancelled or failed.
    Abort,
}

/// A call as its host names it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostCall {
    pub name: String,
    /// False for a built-in tool.
    pub is_mcp: bool,
    /// The host's name for the server, which need not be `wrap`'s.
    pub server: Option<String>,
    pub id: Option<String>,
    pub fingerprint: Option<String>,
    /// One bit for each kind of event that has reported this call. A host may send several for one call.
    pub channels: u8,
    /// Equal for one event that two hook files deliver, where the host gives no id.
    pub stamp: Option<String>,
    /// Stands for a call to an excluded server, and says nothing else of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_excluded: bool,
    /// Set where the host says that the call failed, or that the user stopped it.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "mishap")]
    pub failure: Option<CallFailure>,
    #[serde(default, skip_serializing_if = "Chosen::is_empty")]
    pub chosen: Chosen,
    /// The servers' twins that a shell command ran.
    #[serde(default, skip_serializing_if = "Runs::is_empty")]
    pub commands: Runs,
    /// The host's name for the server whose resource a built-in tool read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_of: Option<String>,
    /// The skill that a built-in tool loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// Set for what is no call, but news of the host's search for tools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub searches: Option<Box<Searches>>,
}

impl HostCall {
    /// The channels of the events that come before a call is made, and before the user is asked to allow it.
    pub const BEFORE: u8 = 1;
    pub const BEFORE_MCP: u8 = 4;
    pub const AFTER: u8 = 2;
    pub const AFTER_MCP: u8 = 8;

    /// Whether hooks have announced the call and none has reported its end.
    pub fn is_only_announced(&self) -> bool {
        self.channels != 0 && self.channels & (Self::AFTER | Self::AFTER_MCP) == 0
    }

    /// Whether `other` reports this very call again.
    pub fn is_repeated_by(&self, other: &Self) -> bool {
        if self.name != other.name {
            return false;
        }
        match self.id.as_ref().zip(other.id.as_ref()) {
            Some((one, other)) => one == other,
            None if self.channels & other.channels == 0 => self.fingerprint == other.fingerprint,
            None => self.stamp.is_some() && self.stamp == other.stamp,
        }
    }

    /// Where a host does not say whose tool it is, the tool's name may.
    pub fn is_of(&self, server: &str) -> bool {
        if let Some(alias) = &self.server {
            return self.is_mcp && is_alias_of(alias, server);
        }
        let (server, name) = (folded(server), folded(&self.name));
        // VS Code keeps 13 characters of a server's name.
        let starts = [
            format!("{server}_"),
            format!("mcp_{}_", head(&server, 13)),
            format!("mcp_{server}_"),
            format!("mcp__{server}_"),
        ];
        self.is_mcp && starts.iter().any(|start| name.starts_with(start))
    }

    /// Cursor has `user-` before a server's name.
    pub fn reads_resource_of(&self, server: &str) -> bool {
        let is_meant = |alias: &str| is_alias_of(alias, config_name(server));
        self.resource_of.as_ref().is_some_and(|alias| is_meant(alias) || is_meant(alias.trim_start_matches("user-")))
    }

    pub fn absorb(&mut self, other: Self) {
        self.resource_of = self.resource_of.take().or(other.resource_of);
        self.server = self.server.take().or(other.server);
        self.id = self.id.take().or(other.id);
        self.failure = self.failure.or(other.failure);
        self.channels |= other.channels;
        if self.chosen.is_empty() {
            self.chosen = other.chosen;
        }
        if !other.commands.is_empty() {
            self.commands = other.commands;
        }
    }
}

/// A turn that has ended, from any source that reports such turns.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WholeTurn {
    pub source: Source,
    /// The id of a host that routewatch knows. Only a source with loose calls may have none.
    pub host: Option<String>,
    pub session: Option<String>,
    /// A keyed hash of the host's name for the person.
    pub user: Option<String>,
    /// The source's names for the agent that took the turn and for its language model. They are bounded when taken in.
    pub agent: Option<String>,
    pub model: Option<String>,
    pub id: String,
    pub at: Millis,
    pub last_at: Millis,
    /// Where `at` is only a guess, the times at which the turn may have begun.
    pub began_within: Option<std::ops::RangeInclusive<Millis>>,
    /// Where `last_at` is only a guess, the latest time at which the turn may have made a call.
    pub over_by: Option<Millis>,
    /// The text is redacted, and absent where the user did not write it.
    pub text: Option<String>,
    pub is_answered: bool,
    /// Whether it was posted so long after its time that it says nothing of what is happening now.
    pub is_late: bool,
    pub calls: Vec<(Millis, HostCall)>,
    /// The names of the servers whose tools were on offer, in order.
    pub offered: Vec<String>,
    /// For those of them whose tools' names a transcript shows, that list.
    pub name_lists: BTreeMap<String, Arc<Catalog>>,
    /// The names by which people know the turn's servers, where a host spells them otherwise in its calls.
    pub titles: BTreeMap<String, String>,
    pub reply: Option<Reply>,
    pub searches: Searches,
    pub skills: PastSkills,
    pub hidden: Vec<Hiding>,
    /// The names of the host's own tools, if it gave them.
    pub builtin: Option<Vec<String>>,
    /// Whether the turn is not to be recorded. Such a turn only parts the turns before it from those after.
    pub is_withheld: bool,
    pub traced: Option<Traced>,
}

/// What only a trace tells of a turn.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Traced {
    pub trace: String,
    pub offers: BTreeMap<String, ServerOffer>,
    /// Whether the list of the tools on offer was cut short.
    pub is_cut: bool,
    /// Whether the turn has been delivered before, so that this may only amend it.
    pub is_sequel: bool,
}

/// The tools of one server that a model was shown.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ServerOffer {
    pub list: Option<Arc<Catalog>>,
    /// Whether the server has a catalogue that no trace has made.
    pub is_wired: bool,
    /// Whether the turn would have had the server without calling it.
    pub is_watched: bool,
}

impl WholeTurn {
    /// The host's names for the servers that the turn had or called. One may come several times.
    pub fn servers(&self) -> impl Iterator<Item = &String> {
        self.offered.iter().chain(self.calls.iter().filter_map(|(_, call)| call.server.as_ref()))
    }
}

/// The secret with which arguments are hashed, so that a stored hash confirms no guess at them.
#[derive(Debug, Clone)]
pub struct ArgumentKey(pub String);

impl ArgumentKey {
    /// Equal for one call as a hook reports it and as it is on the wire.
    pub fn fingerprint(&self, arguments: Option<Value>) -> String {
        let mut arguments = arguments.filter(|given| !given.is_null()).unwrap_or_else(|| serde_json::json!({}));
        arguments.as_object_mut().map(|members| members.remove(REQUEST_ARGUMENT));
        arguments.sort_all_objects();
        crate::routing::short_hash_of_parts([&self.0, &serde_json::to_string(&arguments).expect("a value is JSON")])
    }

    /// What is stored for a person, the same from every source.
    pub fn user(&self, name: &str) -> String {
        self.hash(&["user", name])
    }

    /// A keyed hash of a value, with whatever says what kind of value it is.
    pub fn hash(&self, parts: &[&str]) -> String {
        crate::routing::short_hash_of_parts(
            [self.0.as_str()].into_iter().chain(parts.iter().flat_map(|part| ["\0", part])),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_is_known_however_its_host_spells_it() {
        let is_of = |name: &str, alias: Option<&str>| {
            let call =
                HostCall { name: name.into(), is_mcp: true, server: alias.map(Into::into), ..HostCall::default() };
            call.is_of("Payroll-and-benefits")
        };
        assert!(is_of("mcp_payroll-and-b_pay", None) && is_of("pay", Some("plugin_kit_payroll-and-benefits")));
        assert!(!is_of("mcp_payroll_pay", None) && !is_of("pay", Some("old_payroll-and-benefits")));
    }

    #[test]
    fn a_fingerprint_ignores_order_and_the_quote_but_not_the_key() {
        let print = |key: &str, arguments| ArgumentKey(key.into()).fingerprint(Some(arguments));
        assert_eq!(print("k", json!({"a": 1, "b": 2})), print("k", json!({"routewatch_request": "x", "b": 2, "a": 1})));
        assert_eq!(print("k", json!({})), ArgumentKey("k".into()).fingerprint(None));
        assert_ne!(print("k", json!({"a": 1})), print("k", json!({"a": 2})));
        assert_ne!(print("k", json!({"a": 1})), print("l", json!({"a": 1})));
    }
}
