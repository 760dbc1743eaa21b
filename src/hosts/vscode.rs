//! VS Code, with its Local and its Copilot harness, and the Copilot CLI that shares the latter's files.

use std::path::PathBuf;

use super::payload::{Dialect, Likeness};
use super::places::{Places, children};
use super::{ConfigFile, Hooks, Host, Sight, cleaned, hidden};
use crate::routing::records::ToolCache;
use crate::routing::short_hash;
use crate::routing::text::head;

const SERVERS: &[&[&str]] = &[&["servers"]];

pub static HOST: Host = Host {
    id: "vscode",
    title: "VS Code",
    client_names: &["visual studio code", "copilot-cli", "github-copilot-developer"],
    is_terminal: false,
    first_sight: Sight::Everything,
    shows_app_tools: false,
    hidden: |places| {
        hidden::in_entries(&hidden::settings(&copilot(places).join("mcp-config.json"))["mcpServers"], None, "tools")
    },
    spelling,
    configs,
    elsewhere: in_container,
    hooks: Some(Hooks {
        file: hook_file,
        // In the Copilot harness a hook that fails before a call denies it.
        events: &[
            ("UserPromptSubmit", None),
            ("PostToolUse", None),
            ("PostToolUseFailure", None),
            ("SubagentStart", None),
            ("Stop", None),
        ],
        is_nested: false,
        timeout: 5,
        may_get_here_document: false,
        misses_failed_calls: true,
        dialect: Dialect {
            likeness: |payload| payload.has("timestamp").then_some(Likeness::Faint),
            tool_cache: ToolCache::OnDisk,
            prompts_subagents: true,
            switched_off,
            amend_call: |payload, call| {
                call.is_mcp |= call.name.contains('-');
                call.stamp = Some(short_hash(payload.raw));
            },
            ..Dialect::COMMON
        },
    }),
    history: Some(&super::transcripts::copilot::HISTORY),
    before_init: None,
    after_init: "Reload VS Code's window, and restart Copilot CLI if you use it.",
};

pub fn copilot(places: &Places) -> PathBuf {
    places.moved_by("COPILOT_HOME", ".copilot")
}

fn hook_file(places: &Places) -> PathBuf {
    copilot(places).join("hooks").join("routewatch.json")
}

/// The folder of each profile of each edition.
fn profiles(places: &Places) -> Vec<PathBuf> {
    let users = ["Code", "Code - Insiders"].map(|edition| places.applications().join(edition).join("User"));
    users.iter().flat_map(|user| std::iter::once(user.clone()).chain(children(&user.join("profiles")))).collect()
}

/// An editor starts a project's own servers in that project's development container.
pub fn in_container(places: &Places, is_shared: bool) -> Option<&'static str> {
    let has_one = [".devcontainer", ".devcontainer.json"].iter().any(|name| places.project.join(name).exists());
    let is_inside = ["REMOTE_CONTAINERS", "CODESPACES"].iter().any(|name| places.variable(name).is_some());
    (is_shared && has_one && !is_inside)
        .then_some("the project has a development container, where this routewatch is not")
}

fn switched_off(places: &Places, _: &str) -> Option<String> {
    let (project, own) = (places.project.join(".github/copilot"), copilot(places));
    let layers = [
        project.join("settings.local.json"),
        project.join("settings.json"),
        own.join("settings.json"),
        own.join("config.json"),
    ];
    let in_editor = |profile: &PathBuf| {
        let files = [places.project.join(".vscode/settings.json"), profile.join("settings.json")];
        hidden::hook_switch(places, &files, "/chat.useHooks", false)
    };
    hidden::hook_switch(places, &layers, "/disableAllHooks", true)
        .or_else(|| hidden::hook_switch(places, &[hook_file(places)], "/disableAllHooks", true))
        .or_else(|| profiles(places).iter().find_map(in_editor))
}

fn configs(places: &Places) -> Vec<ConfigFile> {
    let mut files: Vec<ConfigFile> =
        profiles(places).iter().map(|profile| ConfigFile::own(profile.join("mcp.json"), SERVERS)).collect();
    files.push(ConfigFile::own(copilot(places).join("mcp-config.json"), ConfigFile::MCP_SERVERS));
    files.push(ConfigFile::shared(places.project.join(".vscode/mcp.json"), SERVERS));
    files.push(ConfigFile::shared(places.project.join(".mcp.json"), ConfigFile::MCP_SERVERS));
    files
}

/// The Local harness prefers the server's own title to its config name. Such calls are matched by their arguments.
fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let local = cleaned(&format!("mcp_{}_{tool}", head(&server.to_lowercase(), 13)), "-");
    name == head(&local, 64) || name == format!("{server}-{tool}")
}
