//! Claude Code.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::controls::{Controls, RuleFile, Switch};
use super::limits::{self, Limit};
use super::notices::Notices;
use super::payload::{Kind, Likeness};
use super::places::{Places, children};
use super::{ConfigFile, Hooks, Host, PluginServer, Reason, Sight, cleaned, searches, settings, skills};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::HostTraits;
use crate::routing::model::text::bounded_name;
use crate::system::{command_line, folders, lineage, variable};

const EVENTS: &[&str] = &["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"];
/// Version 2.1.358 sends its model so many characters of a description or of a server's instructions.
const LONGEST_TEXT: usize = 4096;
const SHORT_DESCRIPTION: Limit = Limit {
    is_passed: |tool, _| tool.text().chars().count() > LONGEST_TEXT,
    what: "Claude Code cuts the description at 4,096 characters",
    cure: "It does so when it loads all tools at once. Shorten it, and say first what the tool is for.",
    fails_check: false,
};

pub static HOST: Host = Host {
    id: "claude-code",
    title: "Claude Code",
    client_names: &["claude-code"],
    is_terminal: true,
    first_sight: Sight::NamesAndInstructions,
    limits: &[SHORT_DESCRIPTION, limits::OBJECT_SCHEMA, limits::PLAIN_SCHEMA, limits::PLAIN_NAME],
    longest_instructions: Some(LONGEST_TEXT),
    // Claude Desktop's Code tab is Claude Code.
    traits: HostTraits { spelling, runs_inside: Some("claude-desktop"), ..HostTraits::COMMON },
    hidden,
    configs: |places| {
        vec![
            ConfigFile::own(state_file(places), &[&["mcpServers"], &["projects", "*", "mcpServers"]]),
            ConfigFile::shared(places.project.join(".mcp.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    lists_commands,
    declined,
    plugin_servers,
    unwatched: connectors,
    own_servers: "ide claude-vscode computer-use claude-in-chrome Claude_in_Chrome Claude_Preview Claude_Browser \
        ccd_directory ccd_session ccd_session_mgmt mcp-registry scheduled-tasks acp conductor",
    hooks: Some(Hooks {
        // Only the event before a call shows one that the user denies. Other hosts borrow this file and treat that
        // event as a question, so it is kept to MCP tools and skills.
        matchers: &[("PreToolUse", "mcp__.*|^Skill$")],
        may_get_here_document: true,
        switched_off,
        ..Hooks::new(|places| folder(places).join("settings.json"), EVENTS)
    }),
    likeness: |payload| payload.has("prompt_id").then_some(Likeness::Likely),
    is_borrowed: true,
    hidden_now: |_, _| {
        lineage::ancestors().into_iter().flat_map(|pid| hidden_by_flag(&command_line::of(pid))).collect()
    },
    unhooked_calls: |path| Vec::from_iter(searches::deferred_in(path).map(|news| (crate::system::now(), news))),
    // The first listing is written only after the prompt's hook, and a turn that is interrupted has no stop.
    skills: |payload| {
        let is_due = payload.kind() == Some(Kind::Stop) || payload.members.is("tool_name", "Skill");
        skills::in_transcript(&payload.transcript().filter(|path| is_due && path.is_file())?)
    },
    history: Some(&super::transcripts::claude_code::HISTORY),
    notices: Some(Notices::by_system_message(is_attended)),
    after_init: "Restart Claude Code.",
    controls: Controls {
        prefix: prefix_of,
        rule_files: |places| vec![RuleFile::plain(folder(places).join("CLAUDE.md"))],
        rule_by_hand: "to ~/.claude/CLAUDE.md",
        // What /mcp switches off stays on in every other project.
        switch: Switch::List {
            file: |places| folder(places).join("settings.json"),
            keys: &["deniedMcpServers"],
            item: |name| serde_json::json!({"serverName": name}),
        },
        project_configs,
        switch_by_hand: "Type /mcp, choose it and disable it. Disconnect a connector at claude.ai/settings/connectors.",
    },
    ..Host::COMMON
};

/// `claude -p` and the SDKs have entry points that begin with `sdk`. A host that only borrows the hook file sets none.
fn is_attended() -> bool {
    variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| !entry.starts_with("sdk"))
}

fn state_file(places: &Places) -> PathBuf {
    places.moved_by("CLAUDE_CONFIG_DIR", "").join(".claude.json")
}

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
fn layers(places: &Places) -> Vec<PathBuf> {
    let project = places.moved_by_or("CLAUDE_PROJECT_DIR", &places.project).join(".claude");
    let own =
        [project.join("settings.local.json"), project.join("settings.json"), folder(places).join("settings.json")];
    managed(places).into_iter().chain(own).collect()
}

fn read_layers(places: &Places) -> Vec<Value> {
    layers(places).iter().map(|file| settings::read(file)).collect()
}

fn switched_off(places: &Places, _: &str) -> Option<String> {
    let (layers, managed) = (layers(places), managed(places));
    for name in ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"] {
        let is_on = |value: &str| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
        if places.variable(name).is_some_and(is_on) {
            return Some(format!("Unset {name}."));
        } else if let Some((value, file)) = settings::first_set(&layers, &format!("/env/{name}"))
            && value.as_str().is_some_and(is_on)
        {
            return Some(format!("Remove `env.{name}` from {}.", places.show(file)));
        }
    }
    if let Some((locked, file)) = settings::first_set(&managed, "/strictPluginOnlyCustomization")
        && (locked == true || settings::strings(&locked).any(|part| part == "hooks"))
    {
        return Some(format!("Take hooks out of `strictPluginOnlyCustomization` in {}.", places.show(file)));
    }
    settings::hook_switch(places, &layers, "/disableAllHooks", true)
        .or_else(|| settings::hook_switch(places, &managed, "/allowManagedHooksOnly", true))
}

/// A rule that denies a tool takes it from the model, unless it is only for some of the tool's arguments.
fn denial(rule: &str) -> Option<Hiding> {
    let name = rule.trim().strip_prefix("mcp__").filter(|name| !name.contains('('))?;
    let (server, tool) = name.split_once("__").unwrap_or((name, "*"));
    Some(Hiding { server: bounded_name(server), tools: vec![bounded_name(tool)], is_allow_list: false })
}

fn hidden(places: &Places) -> Vec<Hiding> {
    let layers = read_layers(places);
    layers.iter().flat_map(|layer| settings::strings(&layer["permissions"]["deny"])).filter_map(denial).collect()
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
fn lists_commands(places: &Places) -> bool {
    read_layers(places).iter().any(|layer| {
        let mut rules =
            ["allowedMcpServers", "deniedMcpServers"].iter().filter_map(|key| layer[*key].as_array()).flatten();
        rules.any(|rule| rule.get("serverCommand").or(rule.get("serverUrl")).is_some())
    })
}

/// A server's name as it is in its tools' names.
pub fn prefix_of(server: &str) -> String {
    let prefix = cleaned(server, "-");
    if !server.starts_with("claude.ai ") {
        return prefix;
    }
    Vec::from_iter(prefix.split('_').filter(|word| !word.is_empty())).join("_")
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let ending = format!("_{}__{}", prefix_of(server), cleaned(tool, "-"));
    name.strip_suffix(&ending).is_some_and(|start| start == "mcp_" || start.starts_with("mcp__plugin_"))
}

fn declined(places: &Places) -> Vec<String> {
    let mut layers = read_layers(places);
    // One folder may be there under several spellings.
    for (folder, state) in settings::members(&settings::read(&state_file(places))["projects"]) {
        if folders::is_same(Path::new(folder), &places.project) {
            layers.push(state.clone());
        }
    }
    layers.iter().flat_map(|layer| settings::strings(&layer["disabledMcpjsonServers"])).map(Into::into).collect()
}

fn project_configs(places: &Places) -> Vec<ConfigFile> {
    let config =
        |folder: &String| ConfigFile::shared(folders::native(folder).join(".mcp.json"), ConfigFile::MCP_SERVERS);
    settings::members(&settings::read(&state_file(places))["projects"]).map(|(folder, _)| config(folder)).collect()
}

fn connectors(places: &Places) -> Vec<(String, Reason)> {
    let cure = "it is a connector, which only claude.ai can list; to watch it, give `routewatch catalog` that name and its address or tool list";
    let state = settings::read(&state_file(places));
    settings::strings(&state["claudeAiMcpEverConnected"]).map(|name| (name.into(), cure)).collect()
}

/// The servers of the plugins that are switched on, for the user or for the project.
fn plugin_servers(places: &Places) -> Vec<PluginServer> {
    let layers = read_layers(places);
    let is_on = |id: &str| layers.iter().find_map(|layer| layer["enabledPlugins"][id].as_bool()) == Some(true);
    let installed = settings::read(&folder(places).join("plugins/installed_plugins.json"));
    let mut servers = Vec::new();
    for (id, copies) in settings::members(&installed["plugins"]).filter(|(id, _)| is_on(id)) {
        let Some(root) = copies.get(0).unwrap_or(copies)["installPath"].as_str() else { continue };
        let plugin = id.split('@').next().unwrap_or_default();
        for (name, entry) in entries_in(root.as_ref()) {
            let name = format!("plugin:{plugin}:{name}");
            servers.push(PluginServer { name, entry: with_root(entry, root), root: root.into() });
        }
    }
    servers
}

/// A plugin's manifest may hold the entries, or name the files that do.
fn entries_in(root: &Path) -> serde_json::Map<String, Value> {
    let declared = settings::read(&root.join(".claude-plugin/plugin.json"))["mcpServers"].clone();
    let sources = [vec![".mcp.json".into()], declared.as_array().cloned().unwrap_or(vec![declared])].concat();
    let table = |source: Value| {
        let content = source.as_str().map(|file| settings::read(&root.join(file))).unwrap_or(source);
        content.get("mcpServers").unwrap_or(&content).as_object().cloned().unwrap_or_default()
    };
    sources.into_iter().flat_map(table).filter(|(_, entry)| entry.is_object()).collect()
}

fn with_root(entry: Value, root: &str) -> Value {
    let quoted = Value::from(root).to_string();
    let filled = entry.to_string().replace("${CLAUDE_PLUGIN_ROOT}", &quoted[1..quoted.len() - 1]);
    serde_json::from_str(&filled).unwrap_or(entry)
}
