//! Copilot CLI. VS Code's Copilot harness is the same engine under the same name, and so counts as Copilot CLI.

use std::path::PathBuf;

use super::controls::{Controls, RuleFile, Switch};
use super::notices::{Notices, runs_with};
use super::payload::{Likeness, Payload};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, limits, settings};
use crate::routing::model::records::{HostTraits, ToolCache};
use crate::routing::short_hash;
use crate::system::variable;

/// A hook that fails before a call would deny it.
const EVENTS: &[&str] = &["UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "SubagentStart", "Stop"];
/// VS Code runs this file too.
pub const HOOKS: Hooks = Hooks { is_nested: false, switched_off, ..Hooks::new(hook_file, EVENTS) };

pub static HOST: Host = Host {
    id: "copilot",
    title: "Copilot CLI",
    client_names: &["copilot-cli", "github-copilot-developer"],
    is_terminal: true,
    limits: &[limits::OBJECT_SCHEMA, limits::PLAIN_SCHEMA, limits::SHORT_NAME],
    traits: HostTraits { spelling, tool_cache: ToolCache::OnDisk, former_id: Some("vscode"), ..HostTraits::COMMON },
    hidden: |places| settings::hidden_in(&configs(places)[..1], None, Some("tools")),
    configs,
    hooks: Some(HOOKS),
    likeness,
    is_borrowed: true,
    prompts_subagents: true,
    amend_call: |payload, call, _| {
        call.is_mcp |= call.name.contains('-');
        call.stamp = Some(short_hash(payload.raw));
    },
    history: Some(&super::transcripts::copilot::HISTORY),
    // It ignores `systemMessage`.
    notices: Some(Notices {
        reply: |line| serde_json::json!({"type": "progress", "message": line}),
        is_attended: || !runs_with("copilot", &["-p", "--prompt", "--acp", "--headless"]),
    }),
    after_init: "Restart Copilot CLI.",
    controls: Controls {
        prefix: |server| server.replace(['.', ' '], "-"),
        rule_files: |places| vec![RuleFile::plain(folder(places).join("copilot-instructions.md"))],
        rule_by_hand: "to ~/.copilot/copilot-instructions.md",
        switch: Switch::List {
            file: |places| folder(places).join("settings.json"),
            keys: &["disabledMcpServers"],
            item: |name| name.into(),
        },
        switch_by_hand: "Type /mcp disable and its name.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

pub fn folder(places: &Places) -> PathBuf {
    places.moved_by("COPILOT_HOME", ".copilot")
}

fn hook_file(places: &Places) -> PathBuf {
    folder(places).join("hooks").join("routewatch.json")
}

pub fn configs(places: &Places) -> Vec<ConfigFile> {
    vec![
        ConfigFile::own(folder(places).join("mcp-config.json"), ConfigFile::MCP_SERVERS),
        ConfigFile::shared(places.project.join(".mcp.json"), ConfigFile::MCP_SERVERS),
    ]
}

/// The payloads have VS Code's form, so only the hook's environment tells the two apart.
fn likeness(payload: &Payload) -> Option<Likeness> {
    let has_variable = ["COPILOT_PROJECT_DIR", "COPILOT_CLI"].into_iter().any(|name| variable(name).is_some());
    // An editor that Copilot CLI has started inherits its variables.
    (payload.has("timestamp") && has_variable && !payload.is_from_editor()).then_some(Likeness::Likely)
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    name.replace(['.', ' '], "-") == format!("{server}-{tool}").replace(['.', ' '], "-")
}

fn switched_off(places: &Places, _: &str) -> Option<String> {
    let (project, own) = (places.project.join(".github/copilot"), folder(places));
    let layers = [
        project.join("settings.local.json"),
        project.join("settings.json"),
        own.join("settings.json"),
        own.join("config.json"),
    ];
    settings::hook_switch(places, &layers, "/disableAllHooks", true)
        .or_else(|| settings::hook_switch(places, &[hook_file(places)], "/disableAllHooks", true))
}
