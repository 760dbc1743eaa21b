//! Codex: its CLI, desktop app and IDE extension share one config.

use std::path::PathBuf;

use serde_json::Value;

use super::payload::{Dialect, Likeness};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, cleaned, hidden};
use crate::routing::assemble::matching::without_hash;
use crate::routing::model::records::ToolCache;
use crate::system::folders;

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
            hidden::in_entries(
                &hidden::settings(&file.path)["mcp_servers"],
                Some("disabled_tools"),
                Some("enabled_tools"),
            )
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
    elsewhere,
    hooks: Some(Hooks {
        file: |places| folder(places).join("hooks.json"),
        // A call that fails has no event after it.
        events: &[("UserPromptSubmit", None), ("PreToolUse", None), ("Stop", None)],
        is_nested: true,
        timeout: 5,
        may_get_here_document: false,
        misses_failed_calls: false,
        dialect: Dialect {
            likeness: |payload| payload.has("turn_id").then_some(Likeness::Likely),
            switched_off,
            unhooked_calls: super::transcripts::codex::hosted_calls,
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

/// The configs that hold in the project's folder. An earlier one outranks a later one.
fn layers(places: &Places) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = places.project.ancestors().map(|folder| folder.join(".codex/config.toml")).collect();
    files.push(folder(places).join("config.toml"));
    files.retain(|file| file.is_file());
    files
}

/// Codex's app runs the conversations of all projects in one process.
fn configured(places: &Places) -> Option<Vec<String>> {
    let files = layers(places);
    hidden::enabled(&files, "mcp_servers").filter(|_| !files.is_empty())
}

fn elsewhere(places: &Places, _: bool, server: Option<&str>) -> Option<&'static str> {
    let config = hidden::settings(&folder(places).join("config.toml"));
    let is_in_wsl = places.system == "windows" && config["desktop"]["runCodexInWindowsSubsystemForLinux"] == true;
    if is_in_wsl {
        return Some("Codex's app runs it in WSL, where this routewatch is not");
    }
    // A project's config adds its keys to the user's own entry of that name.
    let (server, mut files) = (server?, layers(places));
    let projects = config["projects"].as_object().into_iter().flat_map(|projects| projects.keys());
    files.extend(projects.map(|project| folders::native(project).join(".codex/config.toml")));
    files.iter().find_map(|file| in_other_environment(&hidden::settings(file)["mcp_servers"][server]))
}

pub fn in_other_environment(entry: &Value) -> Option<&'static str> {
    let keys = ["environment_id", "experimental_environment"];
    let is_remote = keys.iter().any(|key| entry[key].as_str().is_some_and(|name| name != "local"));
    is_remote.then_some("it runs in another environment, where this routewatch is not")
}

/// The folder of an administrator's settings.
fn managed(places: &Places) -> PathBuf {
    if places.system == "windows" { places.program_data().join("OpenAI/Codex") } else { "/etc/codex".into() }
}

/// An administrator's list of servers gives each one's command or address, which a wrap would change.
pub fn lists_commands(places: &Places) -> bool {
    hidden::settings(&managed(places).join("requirements.toml"))["mcp_servers"].is_object()
}

fn switched_off(places: &Places, command: &str) -> Option<String> {
    let managed = managed(places);
    let requirements = [managed.join("requirements.toml")];
    let files = [&requirements[..], &layers(places), &[managed.join("config.toml")]].concat();
    let states = hidden::settings(&folder(places).join("config.toml"))["hooks"]["state"].clone();
    for (key, state) in states.as_object().into_iter().flatten() {
        if state["enabled"] == false && command_at(key).is_some_and(|disabled| disabled == command) {
            return Some("Type /hooks in Codex, and enable routewatch's hooks.".into());
        }
    }
    hidden::hook_switch(places, &files, "/features/hooks", false)
        .or_else(|| hidden::hook_switch(places, &files, "/features/codex_hooks", false))
        .or_else(|| hidden::hook_switch(places, &requirements, "/allow_managed_hooks_only", true))
}

/// Codex names a hook by its file, event, group and place, as in `/home/a/.codex/hooks.json:pre_tool_use:0:0`.
fn command_at(key: &str) -> Option<Value> {
    let [place, group, event, file] = key.rsplitn(4, ':').collect::<Vec<_>>()[..] else { return None };
    let content = hidden::settings(file.as_ref());
    let mut events = content["hooks"].as_object()?.iter();
    let (_, groups) = events.find(|(name, _)| name.eq_ignore_ascii_case(&event.replace('_', "")))?;
    groups.pointer(&format!("/{group}/hooks/{place}/command")).cloned()
}
