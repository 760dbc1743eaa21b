//! Claude Code.

use std::path::{Path, PathBuf};

use super::payload::{Dialect, Likeness};
use super::places::{Places, children};
use super::{ConfigFile, Hooks, Host, Sight, cleaned, hidden};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::text::bounded_name;
use crate::system::{command_line, folders, lineage};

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
    elsewhere: |_, _, _| None,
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
        may_get_here_document: true,
        misses_failed_calls: false,
        dialect: Dialect {
            likeness: |payload| payload.has("prompt_id").then_some(Likeness::Likely),
            is_borrowed: true,
            switched_off,
            hidden_now: |_, _| {
                lineage::ancestors().into_iter().flat_map(|pid| hidden_by_flag(&command_line::of(pid))).collect()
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

/// An administrator's settings. An earlier file outranks a later one.
fn managed(places: &Places) -> Vec<PathBuf> {
    let folder = Path::new(match places.system {
        "macos" => "/Library/Application Support/ClaudeCode",
        "windows" => r"C:\Program Files\ClaudeCode",
        _ => "/etc/claude-code",
    });
    let mut files = children(&folder.join("managed-settings.d"));
    files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
    files.reverse();
    files.push(folder.join("managed-settings.json"));
    files
}

/// All files of settings. An earlier one outranks a later one.
pub fn layers(places: &Places) -> Vec<PathBuf> {
    let project = places.moved_by_or("CLAUDE_PROJECT_DIR", &places.project).join(".claude");
    let own =
        [project.join("settings.local.json"), project.join("settings.json"), folder(places).join("settings.json")];
    managed(places).into_iter().chain(own).collect()
}

fn switched_off(places: &Places, _: &str) -> Option<String> {
    let (layers, managed) = (layers(places), managed(places));
    for name in ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"] {
        let is_on = |value: &str| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
        if places.variable(name).is_some_and(is_on) {
            return Some(format!("Unset {name}."));
        } else if let Some((value, file)) = hidden::first_set(&layers, &format!("/env/{name}"))
            && value.as_str().is_some_and(is_on)
        {
            return Some(format!("Remove `env.{name}` from {}.", places.show(file)));
        }
    }
    if let Some((locked, file)) = hidden::first_set(&managed, "/strictPluginOnlyCustomization")
        && (locked == true || hidden::strings(&locked).any(|part| part == "hooks"))
    {
        return Some(format!("Take hooks out of `strictPluginOnlyCustomization` in {}.", places.show(file)));
    }
    hidden::hook_switch(places, &layers, "/disableAllHooks", true)
        .or_else(|| hidden::hook_switch(places, &managed, "/allowManagedHooksOnly", true))
}

/// A rule that denies a tool takes it from the model, unless it is only for some of the tool's arguments.
fn denial(rule: &str) -> Option<Hiding> {
    let name = rule.trim().strip_prefix("mcp__").filter(|name| !name.contains('('))?;
    let (server, tool) = name.split_once("__").unwrap_or((name, "*"));
    Some(Hiding { server: bounded_name(server), tools: vec![bounded_name(tool)], is_allow_list: false })
}

fn hidden(places: &Places) -> Vec<Hiding> {
    let settings: Vec<_> = layers(places).iter().map(|file| hidden::settings(file)).collect();
    settings.iter().flat_map(|file| hidden::strings(&file["permissions"]["deny"])).filter_map(denial).collect()
}

/// `--disallowedTools` takes every word up to the next flag, and each word may be a list.
fn hidden_by_flag(words: &[String]) -> Vec<Hiding> {
    let (mut flag, mut rules) = ("", Vec::new());
    for word in words {
        let mut value = word.as_str();
        if word.starts_with('-') {
            (flag, value) = word.split_once('=').unwrap_or((word, ""));
        }
        if ["--disallowedTools", "--disallowed-tools"].contains(&flag) {
            rules.extend(value.split([',', ' ']).filter_map(denial));
        }
    }
    rules
}

/// A list of allowed or denied servers that goes by commands or addresses would see only routewatch's after a wrap.
pub fn lists_commands(places: &Places) -> bool {
    layers(places).iter().map(|file| hidden::settings(file)).any(|settings| {
        let mut rules =
            ["allowedMcpServers", "deniedMcpServers"].iter().filter_map(|key| settings[*key].as_array()).flatten();
        rules.any(|rule| rule.get("serverCommand").or(rule.get("serverUrl")).is_some())
    })
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let ending = cleaned(&format!("_{server}__{tool}"), "-");
    name.strip_suffix(&ending).is_some_and(|start| start == "mcp_" || start.starts_with("mcp__plugin_"))
}

/// The servers in the project's `.mcp.json` that the user has declined.
pub fn refused_servers(places: &Places) -> Vec<String> {
    let mut layers: Vec<_> = layers(places).iter().map(|file| hidden::settings(file)).collect();
    // One folder may be there under several spellings.
    for (key, state) in hidden::settings(&(HOST.configs)(places)[0].path)["projects"].as_object().into_iter().flatten()
    {
        if folders::is_same(Path::new(key), &places.project) {
            layers.push(state.clone());
        }
    }
    layers.iter().flat_map(|layer| hidden::strings(&layer["disabledMcpjsonServers"])).map(Into::into).collect()
}
