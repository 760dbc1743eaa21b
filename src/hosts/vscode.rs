//! VS Code's own agent, the Local harness. It reads Copilot CLI's configs and hook file beside its own.

use std::path::PathBuf;

use serde_json::Value;

use super::controls::{Controls, RuleFile};
use super::limits::{self, Limit};
use super::notices::Notices;
use super::payload::{Likeness, Payload};
use super::places::{Places, children};
use super::{ConfigFile, Hooks, Host, Reason, cleaned, copilot, editor_state, settings};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::{HostTraits, ToolCache};
use crate::routing::model::text::{bounded_name, head};
use crate::routing::short_hash;
use crate::system::folders;

const SERVERS: &[&[&str]] = &[&["servers"]];
/// A tool's name has this much of its server's label, and a digit more after a clash.
const LABEL: usize = 13;
const FEW_TOOLS: Limit = Limit {
    is_passed: |_, tools| tools > 128,
    what: "VS Code takes 128 tools, so some are dropped",
    cure: "Offer fewer tools, or split the server.",
    fails_check: false,
};

pub static HOST: Host = Host {
    id: "vscode",
    title: "VS Code",
    client_names: &["visual studio code"],
    limits: &[limits::OBJECT_SCHEMA, limits::PLAIN_SCHEMA, limits::SHORT_NAME, FEW_TOOLS],
    traits: HostTraits { spelling, tool_cache: ToolCache::OnDisk, misses_failed_calls: true, ..HostTraits::COMMON },
    hidden: copilot::HOST.hidden,
    configs,
    is_installed,
    starts_elsewhere,
    hooks: Some(Hooks { switched_off, ..copilot::HOOKS }),
    likeness,
    prompts_subagents: true,
    hidden_now,
    amend_call: |payload, call, _| call.stamp = Some(short_hash(payload.raw)),
    notices: Some(Notices::by_system_message(|| true)),
    after_init: "Reload VS Code's window.",
    controls: Controls {
        rule_files,
        rule_by_hand: "to your user instructions, which the command Chat: Open Customizations opens",
        switch_by_hand: "Run the command MCP: List Servers, choose it and disable it.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

/// The files that VS Code shares with Copilot CLI are no sign of it.
fn is_installed(_: &Host, places: &Places) -> bool {
    let extensions = [".vscode", ".vscode-server"].map(|folder| places.home.join(folder));
    profiles(places).iter().chain(&extensions).any(|folder| folder.is_dir())
}

fn likeness(payload: &Payload) -> Option<Likeness> {
    let likeness = if payload.is_from_editor() { Likeness::Likely } else { Likeness::Faint };
    payload.has("timestamp").then_some(likeness)
}

/// The folder of each profile of each edition.
fn profiles(places: &Places) -> Vec<PathBuf> {
    let users = ["Code", "Code - Insiders"].map(|edition| places.applications().join(edition).join("User"));
    users.iter().flat_map(|user| std::iter::once(user.clone()).chain(children(&user.join("profiles")))).collect()
}

/// An editor starts a project's own servers in that project's development container.
pub fn starts_elsewhere(places: &Places, config: &ConfigFile, _: &str, entry: &Value) -> Option<Reason> {
    let has_container = [".devcontainer", ".devcontainer.json"].iter().any(|name| places.project.join(name).exists());
    let is_inside = ["REMOTE_CONTAINERS", "CODESPACES"].iter().any(|name| places.variable(name).is_some());
    if config.is_shared && has_container && !is_inside {
        return Some("the project has a development container, where this routewatch is not");
    }
    (entry["sandboxEnabled"] == true).then_some("it runs in a sandbox, where nothing could be recorded")
}

fn switched_off(places: &Places, _: &str) -> Option<String> {
    profiles(places).iter().find_map(|profile| {
        let files = [places.project.join(".vscode/settings.json"), profile.join("settings.json")];
        let location = settings::first_set(&files, "/chat.hookFilesLocations/~0~1.copilot~1hooks");
        if let Some((Value::Bool(false), file)) = location {
            let file = places.show(file);
            return Some(format!("Set `~/.copilot/hooks` to true under `chat.hookFilesLocations` in {file}."));
        }
        settings::hook_switch(places, &files, "/chat.useHooks", false)
    })
}

fn configs(places: &Places) -> Vec<ConfigFile> {
    let mut files: Vec<ConfigFile> =
        profiles(places).iter().map(|profile| ConfigFile::own(profile.join("mcp.json"), SERVERS)).collect();
    files.push(ConfigFile::shared(places.project.join(".vscode/mcp.json"), SERVERS));
    files.extend(copilot::configs(places));
    files
}

/// How VS Code begins the names of a server's tools, unless the server gives itself another title.
fn prefix(server: &str) -> String {
    cleaned(&format!("mcp_{}_", head(&server.to_lowercase(), LABEL)), "-")
}

/// VS Code prefers the server's own title to its config name. Such calls are matched by their arguments.
fn spelling(name: &str, server: &str, tool: &str) -> bool {
    name == head(&(prefix(server) + &cleaned(tool, "-")), 64)
}

/// The tools that are switched off in the tool picker.
fn hidden_now(payload: &Payload, places: &Places) -> Vec<Hiding> {
    let transcript = payload.transcript().unwrap_or_default();
    let Some(user) = transcript.ancestors().find(|folder| folder.ends_with("User")) else { return Vec::new() };
    let storage = settings::read(&user.join("globalStorage/storage.json"));
    let mut profile = user.to_owned();
    for (project, id) in settings::members(&storage["profileAssociations"]["workspaces"]) {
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

/// Each profile has instructions of its own, and takes a file into every request only if its header says so.
fn rule_files(places: &Places) -> Vec<RuleFile> {
    let file = |profile: PathBuf| RuleFile {
        path: profile.join("prompts").join("routewatch.instructions.md"),
        header: "---\napplyTo: \"**\"\n---\n",
    };
    profiles(places).into_iter().filter(|profile| profile.is_dir()).map(file).collect()
}
