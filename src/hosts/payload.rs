//! What hosts send to a hook. The payload names its host, since several also run Claude Code's hook file.

use std::path::PathBuf;

use super::prompt::users_words;
use super::{Host, claude_code, codex, cursor, gemini, vscode};
use crate::json::{self, Node, Object};
use crate::routing::conversation::{Mishap, Reply};
use crate::routing::hook::{ArgumentKey, HookEvent, HostCall, Step};
use crate::routing::short_hash;
use crate::routing::text::bounded_name;

/// Tools with which a host looks up other tools, keeps its plan or talks to its user. Using one is not a choice of tool.
const HOUSEKEEPING: &str = "ToolSearch MCPSearch WaitForMcpServers GetMcpTools GetDynamicTools ListMcpResourcesTool \
    list_mcp_resources list_mcp_resource_templates TodoWrite todo_write write_todos manage_todo_list update_todo \
    update_plan update_topic report_intent AskUserQuestion AskQuestion ask_user request_user_input";
/// Larger arguments are not hashed on the wire either.
const LONGEST_ARGUMENTS: usize = 64 << 10;

pub struct Payload<'a> {
    raw: &'a str,
    members: Object<'a>,
    /// The event's name in lower case, since hosts differ in little else.
    event: String,
    host: Option<&'static Host>,
}

impl<'a> Payload<'a> {
    /// `claimed` is the host that the command line names.
    pub fn read(raw: &'a str, claimed: Option<&'static Host>) -> Self {
        let members = json::object(raw.trim_start_matches('\u{feff}')).unwrap_or_default();
        let event =
            members.text("hook_event_name").or(members.text("hookEventName")).unwrap_or_default().to_lowercase();
        let has = |key| members.given(key).is_some();
        let host = if has("cursor_version") || has("conversation_id") {
            Some(&cursor::HOST)
        } else if ["beforeagent", "beforetool", "aftertool", "afteragent"].contains(&event.as_str()) {
            Some(&gemini::HOST)
        } else if has("turn_id") {
            Some(&codex::HOST)
        } else if has("prompt_id") {
            Some(&claude_code::HOST)
        } else if has("timestamp") && claimed.is_none_or(|host| host.id == claude_code::HOST.id) {
            Some(&vscode::HOST)
        } else {
            claimed
        };
        Self { raw, members, event, host }
    }

    fn is_from(&self, host: &Host) -> bool {
        self.host.is_some_and(|own| own.id == host.id)
    }

    /// What to print so that nothing changes. Claude Code and Codex would hand any text to the model.
    pub fn neutral_reply(&self) -> &'static str {
        match self.event.as_str() {
            "beforesubmitprompt" | "userpromptsubmit" | "" if self.is_from(&cursor::HOST) => "{\"continue\":true}\n",
            _ if self.is_from(&cursor::HOST) || self.is_from(&gemini::HOST) => "{}\n",
            _ => "",
        }
    }

    fn name(&self, keys: &[&str]) -> Option<String> {
        let mut names = keys.iter().filter_map(|key| self.members.get(key)?.label());
        names.find(|name| !name.is_empty()).map(|name| bounded_name(&name))
    }

    /// The project folders that the host is working in, as far as it says.
    pub fn folders(&self) -> Vec<PathBuf> {
        let roots = self.members.get("workspace_roots").map(Node::items).unwrap_or_default();
        roots
            .into_iter()
            .chain(self.members.get("cwd"))
            .filter_map(Node::text)
            .map(|path| path.as_ref().into())
            .collect()
    }

    /// Absent for an event that says nothing of routing.
    pub fn event(&self, key: impl FnOnce() -> Option<ArgumentKey>) -> Option<HookEvent> {
        let words = || self.members.text("prompt").and_then(|prompt| users_words(&prompt));
        let is_persons = self.members.text("source").is_none_or(|source| ["user", "sdk"].contains(&source.as_ref()));
        let step = match self.event.as_str() {
            "userpromptsubmit" | "beforesubmitprompt" | "beforeagent" => Step::Prompt(words().filter(|_| is_persons)),
            "pretooluse" | "beforetool" => Step::Call(self.call(HostCall::BEFORE, key)?),
            "posttooluse" | "posttoolusefailure" | "aftertool" => Step::Call(self.call(HostCall::AFTER, key)?),
            "beforemcpexecution" => Step::Call(self.call(HostCall::BEFORE_MCP, key)?),
            "aftermcpexecution" => Step::Call(self.call(HostCall::AFTER_MCP, key)?),
            "subagentstart" => Step::Subagent { will_prompt: self.is_from(&vscode::HOST) },
            "stop" if self.members.text("status").is_some_and(|status| status != "completed") => Step::Abort,
            "stop" | "afteragent" => Step::Stop(words()),
            "stopfailure" | "interrupt" | "sessionend" => Step::Abort,
            _ => return None,
        };
        let by_transcript = || self.members.text("transcript_path").map(|path| short_hash(path.as_bytes()));
        Some(HookEvent {
            host: self.host?.id.to_owned(),
            session: self
                .name(&["conversation_id", "session_id", "sessionId"])
                .or_else(by_transcript)
                .unwrap_or_default(),
            turn: self.name(&["prompt_id", "turn_id", "generation_id"]),
            agent: self.name(&["agent_id"]),
            lineage: Vec::new(),
            writers: Vec::new(),
            step,
            reply: None,
            hidden: Vec::new(),
        })
    }

    /// The host's reply, which a stop may quote.
    pub fn reply(&self, keeps_end: bool) -> Option<Reply> {
        Reply::read(&self.members.text("last_assistant_message").or(self.members.text("prompt_response"))?, keeps_end)
    }

    fn mishap(&self) -> Option<Mishap> {
        let is_stopped = self.members.get("is_interrupt").is_some_and(|flag| flag.raw() == "true")
            || self.members.is("failure_type", "permission_denied");
        (self.event == "posttoolusefailure").then_some(if is_stopped { Mishap::Stopped } else { Mishap::Failed })
    }

    fn call(&self, channel: u8, key: impl FnOnce() -> Option<ArgumentKey>) -> Option<HostCall> {
        let name = self.members.text("tool_name")?;
        let mut call = named_call(&name)?;
        let mut arguments = self.members.get("tool_input");
        let context = self.members.child("mcp_context");
        let mut server = self.members.child("mcp_server").text("name").or(context.text("server_name"));
        call.name = context.text("tool_name").map_or(call.name, |tool| bounded_name(&tool));
        if self.is_from(&cursor::HOST) {
            let input = arguments.and_then(Node::object).unwrap_or_default();
            server = self.members.text("mcp_server_name");
            call.is_mcp |= self.event.contains("mcp") || name.starts_with("MCP:");
            call.name = bounded_name(name.trim_start_matches("MCP:"));
            if let ("CallMcpTool" | "CallDynamicTool", Some(tool)) = (name.as_ref(), input.text("toolName")) {
                server = input.text("server").or(input.text("namespace")).filter(|server| server != "cursor");
                (call.name, arguments) = (bounded_name(&tool), input.get("arguments"));
            }
            server = server.map(|server| server.strip_prefix("user-").unwrap_or(&server).to_owned().into());
        } else if self.is_from(&vscode::HOST) {
            call.is_mcp |= name.contains('-');
            call.stamp = Some(short_hash(self.raw));
        }
        call.is_mcp |= server.is_some();
        Some(HostCall {
            server: server.map(|server| bounded_name(&server)).or(call.server),
            id: self.name(&["tool_use_id"]),
            fingerprint: call.is_mcp.then(|| fingerprint(&key()?, arguments)).flatten(),
            channels: channel,
            mishap: self.mishap(),
            ..call
        })
    }
}

pub fn is_housekeeping(name: &str) -> bool {
    HOUSEKEEPING.split_whitespace().any(|known| known == name)
        || name.starts_with("tool_search")
        || (name.starts_with("activate_") && name.ends_with("_tools"))
}

/// What a tool's name alone says. It is `None` for a host's housekeeping.
pub fn named_call(name: &str) -> Option<HostCall> {
    if is_housekeeping(name) {
        return None;
    }
    // A guess, for a server that no catalogue explains.
    let server =
        name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map(|(server, _)| bounded_name(server));
    Some(HostCall { name: bounded_name(name), is_mcp: name.starts_with("mcp_"), server, ..HostCall::default() })
}

/// Some hosts hand the arguments over as a string that holds JSON.
pub fn fingerprint(key: &ArgumentKey, arguments: Option<Node>) -> Option<String> {
    let Some(arguments) = arguments else { return Some(key.fingerprint(None)) };
    let text = arguments.text().unwrap_or(arguments.raw().into());
    (text.len() <= LONGEST_ARGUMENTS).then(|| json::parse(&text).ok())?.map(|value| key.fingerprint(Some(value)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn event(claimed: &str, payload: Value) -> Option<HookEvent> {
        Payload::read(&payload.to_string(), crate::hosts::find(claimed)).event(|| None)
    }

    fn call(claimed: &str, payload: Value) -> Option<HostCall> {
        if let Step::Call(call) = event(claimed, payload)?.step { Some(call) } else { None }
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
        assert_eq!(call("claude-code", failed("ToolSearch", false)), None);
        let mishaps =
            [true, false].map(|is_interrupt| call("claude-code", failed("Bash", is_interrupt)).unwrap().mishap);
        assert_eq!(mishaps, [Some(Mishap::Stopped), Some(Mishap::Failed)]);
    }
}
