//! Cursor. Its hooks name a tool and its server apart.

use super::controls::Controls;
use super::payload::{Kind, Likeness, Payload};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, editor_state, settings};
use crate::json::Node;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::HostTraits;
use crate::routing::model::text::bounded_name;
use crate::system::folders;

/// The events before a call ask for permission, and a wrong answer blocks it.
const EVENTS: &[&str] = &["beforeSubmitPrompt", "postToolUse", "postToolUseFailure", "afterMCPExecution", "stop"];

pub static HOST: Host = Host {
    id: "cursor",
    title: "Cursor",
    client_names: &["cursor"],
    first_sight: Sight::NamesAndInstructions,
    traits: HostTraits { spelling: |_, _, _| false, has_helpers: true, ..HostTraits::COMMON },
    configs: |places| {
        vec![
            ConfigFile::own(places.home.join(".cursor").join("mcp.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".cursor/mcp.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    starts_elsewhere: super::vscode::starts_elsewhere,
    hooks: Some(Hooks {
        is_nested: false,
        may_get_here_document: true,
        ..Hooks::new(|places| places.home.join(".cursor").join("hooks.json"), EVENTS)
    }),
    likeness: |payload| (payload.has("cursor_version") || payload.has("conversation_id")).then_some(Likeness::Certain),
    own_events: &[
        ("beforesubmitprompt", Kind::Prompt),
        ("beforemcpexecution", Kind::Call(HostCall::BEFORE_MCP)),
        ("aftermcpexecution", Kind::Call(HostCall::AFTER_MCP)),
    ],
    turn_keys: &["generation_id"],
    configured,
    own_servers: "cursor-ide-browser cursor-app-control",
    history: Some(&super::transcripts::cursor::HISTORY),
    hidden_now,
    neutral_reply,
    amend_call,
    after_init: "Restart Cursor.",
    controls: Controls {
        rule_by_hand: "to your User Rules, under Rules in Cursor's settings",
        switch_by_hand: "Switch it off in the list of MCP servers in Cursor's settings.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

/// A server that was started in the home or the root folder is no one project's, so those folders count as names.
fn configured(places: &Places) -> Option<Vec<String>> {
    let files: Vec<_> = (HOST.configs)(places).into_iter().rev().map(|file| file.path).collect();
    let mut names = settings::enabled(&files, "mcpServers")?;
    names.extend(["/".into(), folders::real(&places.home).to_string_lossy().into_owned()]);
    Some(names)
}

/// The editor writes a tool that is switched off as `user-files|delete`, or as `project-0-FOLDER-files|delete`.
fn hidden_now(_: &Payload, places: &Places) -> Vec<Hiding> {
    let state = editor_state::read(&places.applications().join("Cursor/User"), "%.applicationUser");
    let project = format!("{}-", places.project.file_name().unwrap_or_default().to_string_lossy());
    let rule = |name: &str| {
        let (server, tool) = name.split_once('|')?;
        let server = match server.strip_prefix("project-") {
            Some(numbered) => numbered.split_once('-')?.1.strip_prefix(&project)?,
            None => server.strip_prefix("user-").unwrap_or(server),
        };
        Some(Hiding { server: bounded_name(server), tools: vec![bounded_name(tool)], is_allow_list: false })
    };
    settings::strings(&state["mcpDisabledTools"]).filter_map(rule).collect()
}

/// A payload that cannot be read may have been a prompt's.
fn neutral_reply(payload: &Payload) -> &'static str {
    if payload.event.is_empty() || payload.kind() == Some(Kind::Prompt) { "{\"continue\":true}\n" } else { "{}\n" }
}

/// Cursor may call a server's tool through a tool of its own, whose arguments name it.
fn amend_call<'a>(payload: &Payload<'a>, call: &mut HostCall, arguments: &mut Option<Node<'a>>) {
    let input = arguments.and_then(Node::object).unwrap_or_default();
    call.is_mcp |= payload.event.contains("mcp") || call.name.starts_with("MCP:");
    let mut server = payload.members.text("mcp_server_name");
    match (call.name.as_str(), input.text("toolName")) {
        ("CallMcpTool" | "CallDynamicTool", Some(tool)) => {
            server = input.text("server").or(input.text("namespace")).filter(|server| server != "cursor");
            (call.name, *arguments) = (tool.into(), input.get("arguments"));
        }
        (name, _) => call.name = name.trim_start_matches("MCP:").into(),
    }
    call.server = server.map(|server| server.strip_prefix("user-").unwrap_or(&server).into());
}
