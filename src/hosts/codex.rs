//! Codex: its CLI, desktop app and IDE extension share one config.

use std::path::PathBuf;

use serde_json::Value;

use super::controls::{Controls, RuleFile, Switch};
use super::limits::{self, Limit};
use super::notices::{Notices, runs_with};
use super::payload::Likeness;
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Reason, Sight, cleaned, settings};
use crate::routing::assemble::matching::without_hash;
use crate::routing::model::records::{HostTraits, ToolCache};
use crate::system::folders;

const SERVERS: &[&[&str]] = &[&["mcp_servers"]];
/// A call that fails has no event after it.
const EVENTS: &[&str] = &["UserPromptSubmit", "PreToolUse", "Stop"];
const SMALL_SCHEMA: Limit = Limit {
    is_passed: |tool, _| kept_bytes(&tool.input_schema) > 5000,
    what: "Codex drops the parameters' descriptions",
    cure: "Keep the input schema under 5,000 bytes.",
    fails_check: false,
};

pub static HOST: Host = Host {
    id: "codex",
    title: "Codex",
    client_names: &["codex"],
    is_terminal: true,
    first_sight: Sight::Instructions,
    limits: &[SMALL_SCHEMA, limits::PLAIN_NAME],
    traits: HostTraits { spelling, tool_cache: ToolCache::InProcess, ..HostTraits::COMMON },
    hidden: |places| settings::hidden_in(&(HOST.configs)(places), Some("disabled_tools"), Some("enabled_tools")),
    configs: |places| {
        vec![
            ConfigFile::own(folder(places).join("config.toml"), SERVERS),
            ConfigFile::shared(places.project.join(".codex/config.toml"), SERVERS),
        ]
    },
    runs_elsewhere,
    starts_elsewhere,
    // An administrator's list of servers gives each one's command or address.
    lists_commands: |places| settings::read(&managed(places).join("requirements.toml"))["mcp_servers"].is_object(),
    hooks: Some(Hooks { switched_off, ..Hooks::new(|places| folder(places).join("hooks.json"), EVENTS) }),
    likeness: |payload| payload.has("turn_id").then_some(Likeness::Likely),
    unhooked_calls: super::transcripts::codex::hosted_calls,
    configured,
    own_servers: "codex_apps node_repl",
    history: Some(&super::transcripts::codex::HISTORY),
    notices: Some(Notices::by_system_message(|| !runs_with("codex", &["exec", "e"]))),
    after_init: "Restart Codex, type /hooks and trust routewatch's hooks. Codex skips them until you do.",
    controls: Controls {
        prefix: |server| cleaned(server, ""),
        rule_files,
        rule_by_hand: "to ~/.codex/AGENTS.md",
        switch: Switch::Key("enabled", false),
        switch_by_hand: "Set `enabled = false` in its entry. For a plugin's server type /plugins, and for a connector /apps.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let whole = cleaned(&format!("mcp__{server}__{tool}"), "");
    name == whole || without_hash(name).is_some_and(|stem| whole.starts_with(stem))
}

fn own_config(places: &Places) -> Value {
    settings::read(&folder(places).join("config.toml"))
}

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
    if files.is_empty() { None } else { settings::enabled(&files, "mcp_servers") }
}

fn runs_elsewhere(places: &Places) -> Option<Reason> {
    (places.system == "windows" && own_config(places)["desktop"]["runCodexInWindowsSubsystemForLinux"] == true)
        .then_some("Codex's app runs it in WSL, where this routewatch is not")
}

/// A project's config adds its keys to the user's own entry of that name.
fn starts_elsewhere(places: &Places, _: &ConfigFile, name: &str, _: &Value) -> Option<Reason> {
    let mut files = layers(places);
    for (project, _) in settings::members(&own_config(places)["projects"]) {
        files.push(folders::native(project).join(".codex/config.toml"));
    }
    let is_remote = |file: &PathBuf| {
        let entry = &settings::read(file)["mcp_servers"][name];
        let keys = ["environment_id", "experimental_environment"];
        keys.iter().any(|key| entry[key].as_str().is_some_and(|environment| environment != "local"))
    };
    files.iter().any(is_remote).then_some("it runs in another environment, where this routewatch is not")
}

/// The folder of an administrator's settings.
fn managed(places: &Places) -> PathBuf {
    if places.system == "windows" { places.program_data().join("OpenAI/Codex") } else { "/etc/codex".into() }
}

fn switched_off(places: &Places, command: &str) -> Option<String> {
    let managed = managed(places);
    let requirements = [managed.join("requirements.toml")];
    let files = [&requirements[..], &layers(places), &[managed.join("config.toml")]].concat();
    for (key, state) in settings::members(&own_config(places)["hooks"]["state"]) {
        if state["enabled"] == false && command_at(key).is_some_and(|disabled| disabled == command) {
            return Some("Type /hooks in Codex, and enable routewatch's hooks.".into());
        }
    }
    settings::hook_switch(places, &files, "/features/hooks", false)
        .or_else(|| settings::hook_switch(places, &files, "/features/codex_hooks", false))
        .or_else(|| settings::hook_switch(places, &requirements, "/allow_managed_hooks_only", true))
}

/// Codex names a hook by its file, event, group and place, as in `/home/a/.codex/hooks.json:pre_tool_use:0:0`.
fn command_at(key: &str) -> Option<Value> {
    let [place, group, event, file] = key.rsplitn(4, ':').collect::<Vec<_>>()[..] else { return None };
    let content = settings::read(file.as_ref());
    let mut events = content["hooks"].as_object()?.iter();
    let (_, groups) = events.find(|(name, _)| name.eq_ignore_ascii_case(&event.replace('_', "")))?;
    groups.pointer(&format!("/{group}/hooks/{place}/command")).cloned()
}

/// Codex reads only the first of these files that has any text.
fn rule_files(places: &Places) -> Vec<RuleFile> {
    let overriding = folder(places).join("AGENTS.override.md");
    let overrides = std::fs::read(&overriding).is_ok_and(|text| !text.trim_ascii().is_empty());
    vec![RuleFile::plain(if overrides { overriding } else { folder(places).join("AGENTS.md") })]
}

/// Codex measures a schema without the keywords that it does not know, and the definitions that nothing refers to.
fn kept_bytes(schema: &Value) -> usize {
    let (mut bytes, mut waiting, mut referred) = (0, vec![schema], Vec::new());
    while let Some(part) = waiting.pop() {
        let known = referred.len();
        bytes += kept(part, &mut referred).to_string().len();
        waiting.extend(referred[known..].iter().filter_map(|place| schema.pointer(place)));
    }
    bytes
}

/// Adds to `referred` the place of each definition that is not there yet.
fn kept<'a>(schema: &'a Value, referred: &mut Vec<&'a str>) -> Value {
    let members = match schema {
        Value::Object(members) => members,
        Value::Array(items) => return items.iter().map(|item| kept(item, referred)).collect(),
        _ => return schema.clone(),
    };
    if let Some(place) = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'))
        && (place.starts_with("/$defs/") || place.starts_with("/definitions/"))
        && !referred.contains(&place)
    {
        referred.push(place);
    }
    let member = |(key, value): (&String, &'a Value)| {
        let value = match key.as_str() {
            "type" | "description" | "enum" | "const" | "required" | "$ref" => value.clone(),
            "items" | "additionalProperties" | "anyOf" | "oneOf" | "allOf" => kept(value, referred),
            "properties" => value.as_object()?.iter().map(|(name, own)| (name, kept(own, referred))).collect(),
            _ => return None,
        };
        Some((key.clone(), value))
    };
    members.iter().filter_map(member).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_app_on_windows_may_run_codex_in_wsl() {
        let home = tempfile::tempdir().unwrap();
        let mut places = Places::within(home.path());
        places.system = "windows";
        for is_in_wsl in [true, false] {
            let config = format!("[desktop]\nrunCodexInWindowsSubsystemForLinux = {is_in_wsl}\n");
            crate::system::files::replace(&folder(&places).join("config.toml"), config.as_bytes()).unwrap();
            assert_eq!(runs_elsewhere(&places).is_some(), is_in_wsl);
        }
    }
}
