//! What hosts send to a hook. The payload names its host, since several also run Claude Code's hook file.

use std::path::PathBuf;

use super::notices::Notices;
use super::places::Places;
use super::prompt::users_words;
use super::{Host, arguments, commands, searches, skills};
use crate::config::Privacy;
use crate::json::{self, Node, Object};
use crate::routing::judge::conversation::{CallFailure, Reply};
use crate::routing::model::hook::{ArgumentKey, HookAction, HookEvent, HostCall};
use crate::routing::model::skills::SkillNews;
use crate::routing::model::text::{bounded_name, is_plain};
use crate::routing::model::twins;
use crate::routing::{Millis, short_hash};
use crate::system::folders;

/// Tools with which a host looks up other tools, keeps its plan or talks to its user. Using one is not a choice of tool.
const HOUSEKEEPING: &str = "ToolSearch MCPSearch WaitForMcpServers GetMcpTools GetDynamicTools ListMcpResourcesTool \
    list_mcp_resources list_mcp_resource_templates TodoWrite todo_write write_todos manage_todo_list update_todo \
    update_plan update_topic report_intent AskUserQuestion AskQuestion ask_user request_user_input";

/// How surely a payload is one host's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// Counts only if the command line names no host, or one whose hook file this host borrows.
    Faint,
    Likely,
    Certain,
}

/// What an event tells of. A call's event has one of [`HostCall`]'s channels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Prompt,
    Call(u8),
    Subagent,
    Stop,
    Abort,
}

/// The events that most hosts have, by their names in lower case.
const COMMON_EVENTS: &[(&str, Kind)] = &[
    ("userpromptsubmit", Kind::Prompt),
    ("pretooluse", Kind::Call(HostCall::BEFORE)),
    ("posttooluse", Kind::Call(HostCall::AFTER)),
    ("posttoolusefailure", Kind::Call(HostCall::AFTER)),
    ("subagentstart", Kind::Subagent),
    ("stop", Kind::Stop),
    ("stopfailure", Kind::Abort),
    ("interrupt", Kind::Abort),
    ("sessionend", Kind::Abort),
];

pub struct Payload<'a> {
    pub raw: &'a str,
    pub members: Object<'a>,
    /// The event's name in lower case, since hosts differ in little else.
    pub event: String,
    /// If neither the payload nor the command line names a host, this one has no id.
    host: &'static Host,
}

impl<'a> Payload<'a> {
    /// `claimed` is the host that the command line names.
    pub fn read(raw: &'a str, claimed: Option<&'static Host>) -> Self {
        let members = json::object(raw.trim_start_matches('\u{feff}')).unwrap_or_default();
        let event =
            members.text("hook_event_name").or(members.text("hookEventName")).unwrap_or_default().to_lowercase();
        let payload = Self { raw, members, event, host: claimed.unwrap_or(&Host::COMMON) };
        let least = if claimed.is_none_or(|host| host.is_borrowed) { Likeness::Faint } else { Likeness::Likely };
        let likenesses = super::all().filter_map(|host| Some(((host.likeness)(&payload)?, host)));
        let likeliest = likenesses.filter(|(likeness, _)| *likeness >= least).max_by_key(|(likeness, _)| *likeness);
        Self { host: likeliest.map_or(payload.host, |(_, host)| host), ..payload }
    }

    pub fn has(&self, key: &str) -> bool {
        self.members.given(key).is_some()
    }

    pub fn kind(&self) -> Option<Kind> {
        let mut events = self.host.own_events.iter().chain(COMMON_EVENTS);
        events.find(|(name, _)| *name == self.event).map(|(_, kind)| *kind)
    }

    pub fn neutral_reply(&self) -> &'static str {
        (self.host.neutral_reply)(self)
    }

    /// How the reply to this event can show the user a line, if it can.
    pub fn notices(&self) -> Option<&'static Notices> {
        self.host.notices.as_ref().filter(|_| self.kind() == Some(Kind::Stop))
    }

    fn name(&self, keys: &[&str]) -> Option<String> {
        let mut names = keys.iter().filter_map(|key| self.members.get(key)?.label());
        names.find(|name| !name.is_empty()).map(|name| bounded_name(&name))
    }

    /// The project folders that the host is working in, as far as it says.
    pub fn folders(&self) -> Vec<PathBuf> {
        let roots = self.members.get("workspace_roots").into_iter().flat_map(Node::items);
        let named = roots.chain(self.members.get("cwd")).filter_map(Node::text);
        named.filter(|path| !path.is_empty()).map(|path| folders::native(&path)).collect()
    }

    /// Returns `None` for an event that says nothing of routing.
    pub fn event(&self, privacy: Option<&Privacy>, key: impl FnOnce() -> Option<ArgumentKey>) -> Option<HookEvent> {
        let excluded =
            || excluded_resource_call(&self.members.text("tool_name")?, self.members.get("tool_input"), privacy?);
        let words = || self.members.text("prompt").and_then(|prompt| users_words(&prompt));
        let is_persons = self.members.text("source").is_none_or(|source| ["user", "sdk"].contains(&source.as_ref()));
        let step = match self.kind()? {
            Kind::Prompt => HookAction::Prompt(if is_persons { words() } else { None }),
            Kind::Call(HostCall::AFTER) if let Some(search) = searches::in_payload(&self.members) => {
                HookAction::Call(search)
            }
            Kind::Call(channel) => HookAction::Call(excluded().or_else(|| self.call(channel, key))?),
            Kind::Subagent => HookAction::Subagent { will_prompt: self.host.prompts_subagents },
            Kind::Stop if self.members.text("status").is_none_or(|status| status == "completed") => {
                HookAction::Stop(words())
            }
            Kind::Stop | Kind::Abort => HookAction::Abort,
        };
        let by_transcript = || self.members.text("transcript_path").map(|path| short_hash(path.as_bytes()));
        let session = self.name(&["conversation_id", "session_id", "sessionId"]).or_else(by_transcript);
        let agent = self.name(&["agent_id"]);
        let is_own = agent.is_none() && !matches!(step, HookAction::Subagent { .. });
        let (agent_name, model) =
            if is_own { (self.name(&["agent_type"]), model_in(&self.members)) } else { (None, None) };
        Some(HookEvent {
            host: super::find(self.host.id)?.id.to_owned(),
            session: session.unwrap_or_default(),
            turn: self.name(self.host.turn_keys),
            agent,
            agent_name,
            model,
            lineage: Vec::new(),
            configured: None,
            writers: Vec::new(),
            step,
            reply: None,
            hidden: Vec::new(),
            is_continued: self.members.flag("stop_hook_active") == Some(true),
            skills: None,
        })
    }

    pub fn transcript(&self) -> Option<PathBuf> {
        self.members.text("transcript_path").map(|path| folders::native(&path))
    }

    /// Whether the transcript lies in the storage of VS Code or one of its forks.
    pub fn is_from_editor(&self) -> bool {
        self.transcript()
            .is_some_and(|path| path.iter().any(|name| name == "workspaceStorage" || name == "globalStorage"))
    }

    /// Adds to a prompt's event what the host's settings hide in the first of its projects, and enable in each.
    pub fn add_settings(&self, event: &mut HookEvent, projects: &[PathBuf], privacy: &Privacy) {
        let (Ok(mut places), Some(first)) = (Places::here(), projects.first()) else { return };
        places.project = first.clone();
        event.hidden = [(self.host.hidden)(&places), (self.host.hidden_now)(self, &places)].concat();
        let mut hashes = Vec::new();
        for project in projects {
            places.project = project.clone();
            let Some(names) = (self.host.configured)(&places) else { return };
            hashes.extend(names.iter().filter(|name| !privacy.excludes_server(name)).map(short_hash));
            hashes.push(crate::system::path_hash(project));
        }
        event.configured = Some(hashes);
    }

    /// The calls of a turn that has stopped, of which no hook has told.
    pub fn unhooked_calls(&self) -> Vec<(Millis, HostCall)> {
        // To open a pipe would hold the hook until something writes to it.
        self.transcript()
            .filter(|path| path.is_file())
            .map(|path| (self.host.unhooked_calls)(&path))
            .unwrap_or_default()
    }

    pub fn skills(&self) -> Option<SkillNews> {
        (self.host.skills)(self)
    }

    /// The host's reply, which a stop may quote.
    pub fn reply(&self, keeps_end: bool) -> Option<Reply> {
        Reply::read(&self.members.text(self.host.reply_key)?, keeps_end)
    }

    fn failure(&self) -> Option<CallFailure> {
        let is_stopped =
            self.members.flag("is_interrupt") == Some(true) || self.members.is("failure_type", "permission_denied");
        let failure = if is_stopped { CallFailure::Stopped } else { CallFailure::Failed };
        (self.event == "posttoolusefailure").then_some(failure)
    }

    fn call(&self, channels: u8, key: impl FnOnce() -> Option<ArgumentKey>) -> Option<HostCall> {
        let name = self.members.text("tool_name")?;
        let by_name = named_call(&name)?;
        let server = self.members.child("mcp_server").text("name").map(Into::into);
        let mut call = HostCall { name: name.into(), is_mcp: by_name.is_mcp, server, ..HostCall::default() };
        let mut arguments = self.members.get("tool_input");
        (self.host.amend_call)(self, &mut call, &mut arguments);
        call.is_mcp |= call.server.is_some();
        call.resource_of = resource_server(&call.name, arguments).filter(|_| !call.is_mcp);
        call.skill = skills::called(&call.name, arguments).filter(|_| !call.is_mcp);
        let runs = commands::of_call(&call, arguments);
        if let Some(key) = (call.is_mcp || !runs.is_empty()).then(key).flatten() {
            call.commands = runs.into_iter().map(|(twin, count)| (twins::hashed(&key, &twin), count)).collect();
            if call.is_mcp {
                call.fingerprint = arguments::fingerprint(&key, arguments);
                call.chosen = arguments::chosen(&key, arguments);
            }
        }
        let (name, server) = (bounded_name(&call.name), call.server.as_deref().map(bounded_name).or(by_name.server));
        Some(HostCall { name, server, id: self.name(&["tool_use_id"]), channels, failure: self.failure(), ..call })
    }
}

/// The `model` of a payload or a transcript's record, unless that is a host's word for none in particular.
pub fn model_in(object: &Object) -> Option<String> {
    let model = object.text("model")?;
    // Claude Code's hooks add the size of the context, which its transcripts leave out.
    let model = model.trim_end_matches("[1m]");
    (!["", "<synthetic>", "auto", "default", "unknown"].contains(&model)).then(|| bounded_name(model))
}

pub fn is_housekeeping(name: &str) -> bool {
    HOUSEKEEPING.split_whitespace().any(|known| known == name)
        || name.starts_with("tool_search")
        || (name.starts_with("activate_") && name.ends_with("_tools"))
}

/// What a host's own tool for resources, such as `ReadMcpResourceTool`, has under the first of some keys.
fn resource_argument(name: &str, arguments: Option<Node>, keys: &[&str]) -> Option<String> {
    let input = arguments.filter(|_| name.to_lowercase().replace('_', "").contains("mcpresource"))?.object()?;
    keys.iter().find_map(|key| input.text(key)).map(Into::into)
}

/// The server whose resource such a tool reads. Of a URI, only a plain word before its first colon is kept.
pub fn resource_server(name: &str, arguments: Option<Node>) -> Option<String> {
    let before_uri = || Some(resource_argument(name, arguments, &["uri"])?.split_once(':')?.0.to_owned());
    let named = resource_argument(name, arguments, &["server", "serverName", "server_name"]);
    named.map(|name| bounded_name(&name)).or_else(|| before_uri().filter(|start| is_plain(start)))
}

/// Such a tool's call as one to the excluded server that it names.
pub fn excluded_resource_call(name: &str, arguments: Option<Node>, privacy: &Privacy) -> Option<HostCall> {
    // Gemini CLI may have the server's name before the URI, and Cursor has `user-` before the name.
    let named = resource_argument(name, arguments, &["server", "serverName", "server_name", "uri"])?;
    let before_uri = named.split(':').next()?;
    let calls = [&named, before_uri, named.trim_start_matches("user-")].map(|server| HostCall {
        is_mcp: true,
        server: Some(server.into()),
        ..HostCall::default()
    });
    calls.into_iter().find(|call| privacy.excludes_call(call))
}

/// What a tool's name alone says, unless the tool is a host's housekeeping.
pub fn named_call(name: &str) -> Option<HostCall> {
    if is_housekeeping(name) {
        return None;
    }
    // A guess, for a server that no catalogue explains.
    let server =
        name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map(|(server, _)| bounded_name(server));
    Some(HostCall { name: bounded_name(name), is_mcp: name.starts_with("mcp_"), server, ..HostCall::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn event(claimed: &str, payload: Value) -> Option<HookEvent> {
        Payload::read(&payload.to_string(), crate::hosts::find(claimed)).event(None, || None)
    }

    fn call(claimed: &str, payload: Value) -> Option<HostCall> {
        if let HookAction::Call(call) = event(claimed, payload)?.step { Some(call) } else { None }
    }

    #[test]
    fn the_payload_outranks_the_host_that_the_command_line_names() {
        for (mark, host) in
            [("cursor_version", "cursor"), ("turn_id", "codex"), ("timestamp", "vscode"), ("cwd", "claude-code")]
        {
            let found = event("claude-code", json!({"hook_event_name": "Stop", mark: "1"}));
            assert_eq!(found.unwrap().host, host);
        }
    }

    #[test]
    fn each_hosts_way_to_name_a_server_is_read() {
        let wrapped = json!({"server": "user-files", "toolName": "move", "arguments": {}});
        for (host, payload, name) in [
            (
                "claude-code",
                json!({"hook_event_name": "PostToolUse", "tool_name": "mcp__files__move"}),
                "mcp__files__move",
            ),
            (
                "cursor",
                json!({"hook_event_name": "postToolUse", "tool_name": "CallMcpTool", "tool_input": wrapped}),
                "move",
            ),
            (
                "gemini",
                json!({"hook_event_name": "BeforeTool", "tool_name": "x", "mcp_context": {"server_name": "files", "tool_name": "move"}}),
                "move",
            ),
        ] {
            let call = call(host, payload).unwrap();
            assert_eq!(
                (call.server.as_deref(), call.name.as_str(), call.is_mcp),
                (Some("files"), name, true),
                "{host}"
            );
        }
    }

    #[test]
    fn housekeeping_is_no_call_and_a_failure_says_whether_the_user_stopped_it() {
        let failed = |tool, is_interrupt| json!({"hook_event_name": "PostToolUseFailure", "tool_name": tool, "is_interrupt": is_interrupt});
        assert_eq!(call("claude-code", failed("TodoWrite", false)), None);
        let failures =
            [true, false].map(|is_interrupt| call("claude-code", failed("Bash", is_interrupt)).unwrap().failure);
        assert_eq!(failures, [Some(CallFailure::Stopped), Some(CallFailure::Failed)]);
    }
}
