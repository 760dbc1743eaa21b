//! Claude Code.

use std::path::PathBuf;

use super::places::Places;
use super::{ConfigFile, Hooks, Host, WindowsShell, cleaned};

pub static HOST: Host = Host {
    id: "claude-code",
    title: "Claude Code",
    client_names: &["claude-code"],
    is_terminal: true,
    defers_descriptions: true,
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
    }),
    before_init: None,
    after_init: "Restart Claude Code.",
};

pub fn folder(places: &Places) -> PathBuf {
    places.moved_by("CLAUDE_CONFIG_DIR", ".claude")
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let ending = cleaned(&format!("_{server}__{tool}"), "-");
    name.strip_suffix(&ending).is_some_and(|start| start == "mcp_" || start.starts_with("mcp__plugin_"))
}
