//! Windsurf, which is now Devin Desktop, and the Devin CLI. Its older agent, Cascade, has no hook that routewatch uses.

use std::path::PathBuf;

use super::payload::{Dialect, Likeness};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, hidden};

pub static HOST: Host = Host {
    id: "windsurf",
    title: "Windsurf",
    client_names: &["windsurf", "devin"],
    is_terminal: false,
    first_sight: Sight::Everything,
    shows_app_tools: false,
    hidden: |places| {
        let rules = |file: &ConfigFile| {
            hidden::in_entries(&hidden::settings(&file.path)["mcpServers"], Some("disabledTools"), None)
        };
        (HOST.configs)(places).iter().flat_map(rules).collect()
    },
    spelling: |name, server, tool| name == format!("mcp__{server}__{tool}"),
    configs: |places| {
        vec![
            ConfigFile::own(places.home.join(".codeium/windsurf/mcp_config.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::own(devin(places).join("mcp_config.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".devin/mcp_config.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    elsewhere: |_, _, _| None,
    hooks: Some(Hooks {
        file: |places| devin(places).join("config.json"),
        events: &[("UserPromptSubmit", None), ("PostToolUse", None), ("Stop", None)],
        is_nested: true,
        timeout: 5,
        may_get_here_document: false,
        misses_failed_calls: false,
        dialect: Dialect {
            // It also runs Claude Code's hook file, with payloads of the same form.
            likeness: |_| crate::system::variable("DEVIN_PROJECT_DIR").map(|_| Likeness::Certain),
            is_partial: true,
            has_helpers: true,
            // A call has no id, so only its payload shows that both files have told of it.
            amend_call: |payload, call| call.stamp = Some(crate::routing::short_hash(payload.raw)),
            ..Dialect::COMMON
        },
    }),
    history: None,
    before_init: None,
    after_init: "Restart Windsurf.",
};

fn devin(places: &Places) -> PathBuf {
    if places.system == "windows" { places.applications() } else { places.home.join(".config") }.join("devin")
}
