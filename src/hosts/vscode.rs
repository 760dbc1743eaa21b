//! VS Code, with its Local and its Copilot harness, and the Copilot CLI that shares the latter's files.

use std::path::PathBuf;

use serde_json::Value;

use super::payload::{Dialect, Likeness, Payload};
use super::places::{Places, children};
use super::{ConfigFile, Hooks, Host, Sight, cleaned, editor_state, hidden};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::ToolCache;
use crate::routing::model::text::{bounded_name, head};
use crate::routing::short_hash;
use crate::system::folders;

const SERVERS: &[&[&str]] = &[&["servers"]];
/// A tool's name has this much of its server's label, and a digit more after a clash.
const LABEL: usize = 13;

pub static HOST: Host = Host {
    id: "vscode",
    title: "VS Code",
    client_names: &["visual studio code", "copilot-cli", "github-copilot-developer"],
    is_terminal: false,
    first_sight: Sight::Everything,
    shows_app_tools: false,
    hidden: |places| {
        hidden::in_entries(
            &hidden::settings(&copilot(places).join("mcp-config.json"))["mcpServers"],
            None,
            Some("tools"),
        )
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
            hidden_now,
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
pub fn in_container(places: &Places, is_shared: bool, _: Option<&str>) -> Option<&'static str> {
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
        let location = hidden::first_set(&files, "/chat.hookFilesLocations/~0~1.copilot~1hooks");
        if let Some((_, file)) = location.filter(|(value, _)| *value == false) {
            return Some(format!(
                "Set `~/.copilot/hooks` to true under `chat.hookFilesLocations` in {}.",
                places.show(file)
            ));
        }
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

/// How the Local harness begins the names of a server's tools, unless the server gives itself another title.
fn prefix(server: &str) -> String {
    cleaned(&format!("mcp_{}_", head(&server.to_lowercase(), LABEL)), "-")
}

/// The Local harness prefers the server's own title to its config name. Such calls are matched by their arguments.
fn spelling(name: &str, server: &str, tool: &str) -> bool {
    name == head(&(prefix(server) + &cleaned(tool, "-")), 64) || name == format!("{server}-{tool}")
}

/// The tools that are switched off in the tool picker. Only the Local harness keeps its transcripts in the editor's folder.
fn hidden_now(payload: &Payload, places: &Places) -> Vec<Hiding> {
    let transcript = payload.transcript().unwrap_or_default();
    let Some(user) = transcript.ancestors().find(|folder| folder.ends_with("User")) else { return Vec::new() };
    let storage = hidden::settings(&user.join("globalStorage/storage.json"));
    let mut profile = user.to_owned();
    for (project, id) in storage["profileAssociations"]["workspaces"].as_object().into_iter().flatten() {
        if let Some(id) = id.as_str().filter(|id| *id != "__default__profile__")
            && folders::is_written_alike(project, &places.project.to_string_lossy())
        {
            profile = user.join("profiles").join(id);
        }
    }
    picked_out(&editor_state::read(&profile, "chat/selectedTools"))
}

/// The picker's state names a server as its config does, and marks it as off if any of its tools is. It names a tool
/// after the server's title, which is not known here. So a tool that no config's name explains counts for each server
/// that is off and has no tool to show for it.
fn picked_out(state: &Value) -> Vec<Hiding> {
    let off = |key: &str| {
        let entries = state[key].as_array().into_iter().flatten();
        entries.filter(|entry| entry[1] == false).filter_map(|entry| entry[0].as_str()).collect::<Vec<_>>()
    };
    let servers: Vec<&str> = off("toolSetEntries")
        .iter()
        .filter_map(|id| Some(id.strip_prefix("mcp.config.")?.split_once('.')?.1))
        .collect();
    let (tools, mut unexplained) = (off("toolEntries"), Vec::new());
    for name in tools.iter().filter(|name| !servers.iter().any(|server| name.starts_with(&prefix(server)))) {
        let labelled = name.strip_prefix("mcp_").unwrap_or_default();
        let label_ends = labelled.match_indices('_').take_while(|(at, _)| *at <= LABEL + 1);
        unexplained.extend(label_ends.map(|(at, _)| bounded_name(&labelled[at + 1..])));
    }
    let rule = |server: &&str| {
        let own: Vec<String> =
            tools.iter().filter_map(|name| name.strip_prefix(&prefix(server))).map(bounded_name).collect();
        let tools = if own.is_empty() { unexplained.clone() } else { own };
        Hiding { server: bounded_name(server), tools, is_allow_list: false }
    };
    servers.iter().map(rule).collect()
}
