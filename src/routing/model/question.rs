//! What a shadow is asked about a turn, and what it answers. A `command:` shadow reads and writes these as JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::catalog::{Catalog, Tool};
use super::operation::Choice;
use super::text::is_bare_reply;
use crate::routing::judge::conversation::{Step, Thread};
use crate::routing::{short_hash, stored};

pub const EARLIER_TURNS: usize = 2;
/// A turn of the history names each tool once, and no more than this many.
const MOST_CALLS_SHOWN: usize = 20;

/// A server as the host's model could see it.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    pub catalog: Arc<Catalog>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EarlierTurn {
    pub text: String,
    pub calls: Vec<ToolId>,
    pub reply: Option<String>,
}

/// A question holds nothing of what the host did in the turn itself.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Question {
    pub text: String,
    /// The oldest turn comes first.
    pub history: Vec<EarlierTurn>,
    pub servers: Vec<Server>,
    /// The names of the host's own tools, as far as they are known.
    pub builtin: Vec<String>,
}

impl Question {
    /// A lone text for a lone server.
    pub fn about(catalog: &Catalog, text: &str) -> Self {
        let server = Server { name: "server".into(), catalog: catalog.clone().into() };
        Self { text: text.into(), servers: vec![server], ..Self::default() }
    }

    /// Whether the message is a bare reply, such as "yes, do it", to a turn that is not known.
    pub fn lacks_context(&self) -> bool {
        self.history.is_empty() && is_bare_reply(&self.text)
    }

    pub fn server_names(&self) -> Vec<String> {
        self.servers.iter().map(|server| server.name.clone()).collect()
    }

    /// Every tool with its server's name.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &Tool)> {
        self.servers.iter().flat_map(|server| server.catalog.tools().iter().map(|tool| (server.name.as_str(), tool)))
    }

    /// The id without an operation that the tool lacks, if the tool is on offer. A built-in tool always is.
    fn offered(&self, id: ToolId) -> Option<ToolId> {
        if id.server.is_none() {
            return Some(id);
        }
        let tool = self.servers.iter().find_map(|server| server.catalog.tool(id.on(&server.name)?))?;
        Some(ToolId { operation: id.operation.filter(|operation| tool.has_operation(operation)), ..id })
    }

    /// Equal for two questions that offer the same servers and tools.
    pub fn tools_hash(&self) -> String {
        let names: Vec<_> = self.servers.iter().map(|server| (&server.name, server.catalog.hash())).collect();
        short_hash(json!(names).to_string())
    }

    pub fn hash(&self) -> String {
        short_hash(json!([self.text, self.history, self.tools_hash(), self.builtin]).to_string())
    }

    pub fn to_json(&self) -> Value {
        let tool =
            |tool: &Tool| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema});
        let server = |Server { name, catalog }: &Server| {
            let tools: Value = catalog.tools().iter().map(tool).collect();
            let mut server = json!({"name": name, "instructions": catalog.instructions(), "tools": tools});
            if catalog.has_only_names() {
                server["names_only"] = true.into();
            }
            server
        };
        let servers: Value = self.servers.iter().map(server).collect();
        json!({"text": self.text, "history": self.history, "servers": servers, "builtin": self.builtin})
    }
}

/// The history ends at a turn that has lost its text or may not be shown, since what came before it would mislead.
pub fn history(thread: &Thread, may_show: impl Fn(&Step) -> bool) -> Vec<EarlierTurn> {
    let latest_first = thread.earlier.iter().rev().take(EARLIER_TURNS).map_while(|turn| {
        let text = turn.text.clone().filter(|_| turn.steps.iter().all(&may_show))?;
        let mut calls = Vec::new();
        for call in turn.steps.iter().filter(|step| !step.tool.is_empty()).map(ToolId::from) {
            if calls.len() < MOST_CALLS_SHOWN && !calls.contains(&call) {
                calls.push(call);
            }
        }
        Some(EarlierTurn { text, calls, reply: turn.reply.as_ref().and_then(|reply| reply.end.clone()) })
    });
    let mut turns: Vec<EarlierTurn> = latest_first.collect();
    turns.reverse();
    turns
}

/// A server's tool. Without a server it stands for any built-in tool.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolId {
    pub server: Option<String>,
    pub tool: Option<String>,
    /// Without it, any of the tool's operations is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
}

impl ToolId {
    pub fn new(server: &str, tool: &str) -> Self {
        Self::of(server, Choice { tool, operation: None })
    }

    pub fn of(server: &str, Choice { tool, operation }: Choice) -> Self {
        Self { server: Some(server.into()), tool: Some(tool.into()), operation: operation.map(Into::into) }
    }

    /// The tool with its operation, if it is this server's.
    pub fn choice_on(&self, server: &str) -> Option<Choice<'_>> {
        Some(Choice { tool: self.on(server)?, operation: self.operation.as_deref() })
    }

    /// The tool's name, if it is this server's.
    pub fn on(&self, server: &str) -> Option<&str> {
        self.tool.as_deref().filter(|_| self.server.as_deref() == Some(server))
    }

    pub fn names(&self, step: &Step) -> bool {
        let Some(tool) = self.tool.as_deref().filter(|_| self.server == step.server) else { return false };
        Choice { tool, operation: self.operation.as_deref() }.matches(step.choice()) || step.through == self.tool
    }
}

impl From<&Step> for ToolId {
    fn from(step: &Step) -> Self {
        Self { server: step.server.clone(), tool: Some(step.tool.clone()), operation: step.operation.clone() }
    }
}

/// Something that the request cannot be done without. Any one of its tools meets it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub tools: Vec<ToolId>,
    /// An optional need explains a call, but nothing follows if it is not met.
    #[serde(default)]
    pub optional: bool,
}

impl Need {
    pub fn first_on(&self, server: &str) -> Option<Choice<'_>> {
        self.tools.iter().find_map(|id| id.choice_on(server))
    }

    /// Whether the request cannot be done without a server. It can if a built-in tool would do as well.
    pub fn is_binding(&self) -> bool {
        !self.optional && self.tools.iter().all(|id| id.server.is_some())
    }
}

stored! {
    /// A shadow's failure is an error, and never an answer.
    Answer {
        /// What the shadow would call first, which may be a mere look-up.
        first: Option<ToolId>,
        needs: Vec<Need>,
        /// Whether the shadow would ask the user something first.
        asks: bool,
        /// Whether the message shows that the host used the wrong tool, or none, in the turn before.
        corrects: bool,
        /// Whether the message can be answered in words, so that any call is the host's own idea.
        needs_no_tool: bool,
        /// Whether the message cannot be understood without the history.
        follows_up: bool,
        /// The servers from which the request may need more than `needs` says.
        unsure_of: Vec<String>,
        /// Whether the shadow lists only the needs that it is sure of, and cannot read a conversation.
        is_partial: bool,
        /// Whether a model that was asked again gave another answer.
        is_flaky: bool,
        /// Whether a model acted on the request where it could have described it, so that this is only its first move.
        is_first_move: bool,
    }
}

impl Answer {
    /// The answer of a model that called this tool, or none.
    pub fn first_move(call: Option<ToolId>) -> Self {
        let needs = call.iter().map(|id| Need { tools: vec![id.clone()], optional: false }).collect();
        Self { first: call, needs, is_first_move: true, ..Self::default() }
    }

    /// Leaves out the tools and operations that the question did not offer. It is `None` if a need had only such tools.
    pub fn within(mut self, question: &Question) -> Option<Self> {
        self.first = self.first.and_then(|id| question.offered(id));
        for need in &mut self.needs {
            need.tools = need.tools.drain(..).filter_map(|id| question.offered(id)).collect();
        }
        self.needs.iter().all(|need| !need.tools.is_empty()).then_some(self)
    }

    /// Whether the request surely needs this tool, needs no other of the server's, and no other would do in its place.
    pub fn names_alone(&self, server: &str, choice: Choice) -> bool {
        let own = self.needs.iter().filter(|need| need.first_on(server).is_some());
        own.clone().any(|need| !need.optional)
            && own.flat_map(|need| &need.tools).all(|id| id.choice_on(server) == Some(choice))
    }
}

#[cfg(test)]
impl Answer {
    /// Needs are apart by spaces, and a need's tools by `|`. A `?` ends an optional need.
    pub fn example(needs: &str) -> Self {
        let id = |name: &str| {
            name.split_once('.').map_or_else(ToolId::default, |(server, tool)| ToolId::of(server, Choice::parse(tool)))
        };
        let need = |word: &str| Need {
            tools: word.trim_end_matches('?').split('|').map(id).collect(),
            optional: word.ends_with('?'),
        };
        Self { needs: needs.split_whitespace().map(need).collect(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::judge::conversation::JudgedTurn;

    #[test]
    fn the_history_is_two_turns_and_ends_where_one_is_withheld() {
        let said = |turns: [(Option<&str>, &str); 3]| {
            let earlier =
                turns.map(|(text, steps)| JudgedTurn { text: text.map(Into::into), ..JudgedTurn::example(steps) });
            let thread = Thread {
                earlier: earlier.into(),
                turn: JudgedTurn::example(""),
                later: vec![],
                servers: vec![],
                by_names: vec![],
            };
            let shown = history(&thread, |step| !step.is_on("payroll"));
            shown.iter().map(|turn| format!("{} {}", turn.text, turn.calls.len())).collect::<Vec<_>>()
        };
        assert_eq!(said([(Some("a"), ""), (Some("b"), "s.x s.x Bash"), (Some("c"), "")]), ["b 2", "c 0"]);
        assert_eq!(said([(Some("a"), ""), (None, ""), (Some("c"), "")]), ["c 0"]);
        assert!(said([(Some("a"), ""), (Some("b"), ""), (Some("c"), "payroll.pay")]).is_empty());
    }
}
