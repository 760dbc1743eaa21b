//! Claude Code.

use std::path::PathBuf;

use super::payload::{Dialect, Likeness};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, WindowsShell, cleaned, hidden};
use crate::routing::hiding::Hiding;
use crate::routing::text::bounded_name;

pub static HOST: Host = Host {
    id: "claude-code",
    title: "Claude Code",
    client_names: &["claude-code"],
    is_terminal: true,
    first_sight: Sight::NamesAndInstructions,
    shows_app_tools: false,
    hidden,
    spelling,
    configs: |places| {
        let state = places.moved_by("CLAUDE_CONFIG_DIR", "").join(".claude.json");
        vec![
            ConfigFile::own(state, &[&["mcpServers"], &["projects", "*", "mcpServers"]]),
            ConfigFile::shared(places.project.join(".mcp.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    hooks: Some(Hooks {
        file: |places| folder(places).join("settings.json"),
        // Only the event before a call shows one that the user denies. Other hosts borrow this file and treat that
        // event as a question, so it is kept to MCP tools.
        events: &[
            ("UserPromptSubmit", None),
            ("PreToolUse", Some("mcp__.*")),
            ("PostToolUse", None),
            ("PostToolUseFailure", None),
            ("Stop", None),
        ],
        is_nested: true,
        timeout: 5,
        windows_shell: WindowsShell::Bash,
        misses_failed_calls: false,
        dialect: Dialect {
            likeness: |payload| payload.has("prompt_id").then_some(Likeness::Likely),
            is_borrowed: true,
            switched_off: |places| {
                let is_off = hidden::settings(&folder(places).join("settings.json"))["disableAllHooks"] == true;
                is_off.then_some("Remove `disableAllHooks` from the host's settings.")
            },
            // Claude Desktop's Code tab is Claude Code.
            runs_inside: Some("claude-desktop"),
            ..Dialect::COMMON
        },
    }),
    history: Some(&super::transcripts::claude_code::HISTORY),
    before_init: None,
    after_init: "Restart Claude Code.",
};

pub fn folder(places: &Places) -> PathBuf {
    places.moved_by("CLAUDE_CONFIG_DIR", ".claude")
}

/// A rule under `permissions.deny` takes a tool from the model, unless it is only for some of the tool's arguments.
fn hidden(places: &Places) -> Vec<Hiding> {
    let managed = match places.system {
        "macos" => "/Library/Application Support/ClaudeCode",
        "windows" => r"C:\Program Files\ClaudeCode",
        _ => "/etc/claude-code",
    };
    let project = places.moved_by_or("CLAUDE_PROJECT_DIR", &places.project).join(".claude");
    let files = [
        folder(places).join("settings.json"),
        project.join("settings.json"),
        project.join("settings.local.json"),
        PathBuf::from(managed).join("managed-settings.json"),
    ];
    let rule = |denied: &str| {
        let name = denied.trim().strip_prefix("mcp__").filter(|name| !name.contains('('))?;
        let (server, tool) = name.split_once("__").unwrap_or((name, "*"));
        Some(Hiding { server: bounded_name(server), tools: vec![bounded_name(tool)], is_allow_list: false })
    };
    let settings = files.map(|file| hidden::settings(&file));
    settings.iter().flat_map(|file| hidden::strings(&file["permissions"]["deny"])).filter_map(rule).collect()
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let ending = cleaned(&format!("_{server}__{tool}"), "-");
    name.strip_suffix(&ending).is_some_and(|start| start == "mcp_" || start.starts_with("mcp__plugin_"))
}

/// The servers in the project's `.mcp.json` that the user has declined.
pub fn refused_servers(places: &Places) -> Vec<String> {
    let state =
        hidden::settings(&(HOST.configs)(places)[0].path)["projects"][&*places.project.to_string_lossy()].clone();
    let own = places.project.join(".claude");
    let files = [folder(places).join("settings.json"), own.join("settings.json"), own.join("settings.local.json")];
    let layers: Vec<_> = files.iter().map(|file| hidden::settings(file)).chain([state]).collect();
    layers.iter().flat_map(|layer| hidden::strings(&layer["disabledMcpjsonServers"])).map(Into::into).collect()
}
