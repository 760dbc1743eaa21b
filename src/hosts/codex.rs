//! Codex: its CLI, desktop app and IDE extension share one config.

use std::path::PathBuf;

use super::payload::{Dialect, Likeness};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, WindowsShell, cleaned, hidden};
use crate::routing::matching::without_hash;
use crate::routing::records::ToolCache;

const SERVERS: &[&[&str]] = &[&["mcp_servers"]];

pub static HOST: Host = Host {
    id: "codex",
    title: "Codex",
    client_names: &["codex"],
    is_terminal: true,
    first_sight: Sight::Instructions,
    shows_app_tools: false,
    hidden: |places| {
        let rules = |file: &ConfigFile| {
            hidden::in_entries(&hidden::settings(&file.path)["mcp_servers"], Some("disabled_tools"), "enabled_tools")
        };
        (HOST.configs)(places).iter().flat_map(rules).collect()
    },
    spelling: |name, server, tool| {
        let whole = cleaned(&format!("mcp__{server}__{tool}"), "");
        name == whole || without_hash(name).is_some_and(|stem| whole.starts_with(stem))
    },
    configs: |places| {
        vec![
            ConfigFile::own(folder(places).join("config.toml"), SERVERS),
            ConfigFile::shared(places.project.join(".codex/config.toml"), SERVERS),
        ]
    },
    hooks: Some(Hooks {
        file: |places| folder(places).join("hooks.json"),
        // A call that fails has no event after it.
        events: &[("UserPromptSubmit", None), ("PreToolUse", None), ("Stop", None)],
        is_nested: true,
        timeout: 5,
        windows_shell: WindowsShell::Cmd,
        misses_failed_calls: false,
        dialect: Dialect {
            likeness: |payload| payload.has("turn_id").then_some(Likeness::Likely),
            switched_off,
            tool_cache: ToolCache::InProcess,
            configured,
            ..Dialect::COMMON
        },
    }),
    history: Some(&super::transcripts::codex::HISTORY),
    before_init: None,
    after_init: "Restart Codex, type /hooks and trust routewatch's hooks. Codex skips them until you do.",
};

pub fn folder(places: &Places) -> PathBuf {
    places.moved_by("CODEX_HOME", ".codex")
}

/// Codex's app runs the conversations of all projects in one process. A config nearer to the folder outranks the others.
fn configured(places: &Places) -> Option<Vec<String>> {
    let mut files: Vec<PathBuf> = places.project.ancestors().map(|folder| folder.join(".codex/config.toml")).collect();
    files.push(folder(places).join("config.toml"));
    files.retain(|file| file.is_file());
    hidden::enabled(&files, "mcp_servers").filter(|_| !files.is_empty())
}

fn switched_off(places: &Places) -> Option<&'static str> {
    let is_off = |file: &ConfigFile| {
        let features = hidden::settings(&file.path)["features"].take();
        features["hooks"] == false || features["codex_hooks"] == false
    };
    (HOST.configs)(places).iter().any(is_off).then_some("Set `hooks = true` under [features] in Codex's config.toml.")
}
