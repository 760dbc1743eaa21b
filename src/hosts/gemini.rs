//! Gemini CLI.

use std::path::PathBuf;

use super::payload::{Dialect, Kind, Likeness, Payload, ToldCall};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, WindowsShell, cleaned, hidden};
use crate::routing::hook::HostCall;

pub static HOST: Host = Host {
    id: "gemini",
    title: "Gemini CLI",
    client_names: &["gemini-cli"],
    is_terminal: true,
    first_sight: Sight::Everything,
    shows_app_tools: true,
    hidden: |places| {
        let rules = |file: &ConfigFile| {
            hidden::in_entries(&hidden::settings(&file.path)["mcpServers"], Some("excludeTools"), "includeTools")
        };
        (HOST.configs)(places).iter().flat_map(rules).collect()
    },
    spelling,
    configs: |places| {
        vec![
            ConfigFile::own(folder(places).join("settings.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".gemini/settings.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    hooks: Some(Hooks {
        file: |places| folder(places).join("settings.json"),
        events: &[("BeforeAgent", None), ("BeforeTool", None), ("AfterAgent", None)],
        is_nested: true,
        timeout: 5000,
        windows_shell: WindowsShell::PowerShell,
        misses_failed_calls: false,
        dialect: Dialect {
            likeness: |payload| EVENTS.iter().any(|(name, _)| *name == payload.event).then_some(Likeness::Certain),
            own_events: EVENTS,
            reply_key: "prompt_response",
            neutral_reply: |_| "{}\n",
            amend_call,
            ..Dialect::COMMON
        },
    }),
    history: Some(&super::transcripts::gemini::HISTORY),
    before_init: None,
    after_init: "Restart Gemini CLI. It starts servers only in a folder that you trust.",
};

pub fn folder(places: &Places) -> PathBuf {
    places.moved_by("GEMINI_CLI_HOME", "").join(".gemini")
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let whole = cleaned(&format!("mcp_{}_{tool}", server.strip_prefix("mcp_").unwrap_or(server)), "-.:");
    name == if whole.len() > 63 { format!("{}...{}", &whole[..30], &whole[whole.len() - 30..]) } else { whole }
}

const EVENTS: &[(&str, Kind)] = &[
    ("beforeagent", Kind::Prompt),
    ("beforetool", Kind::Call(HostCall::BEFORE)),
    ("aftertool", Kind::Call(HostCall::AFTER)),
    ("afteragent", Kind::Stop),
];

fn amend_call<'a>(payload: &Payload<'a>, call: &mut ToldCall<'a>) {
    let context = payload.members.child("mcp_context");
    call.server = context.text("server_name");
    if let Some(tool) = context.text("tool_name") {
        call.name = tool;
    }
}
