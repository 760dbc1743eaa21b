//! Gemini CLI.

use std::path::PathBuf;

use serde_json::Value;

use super::controls::{Controls, RuleFile, Switch};
use super::notices::{Notices, runs_with};
use super::payload::{Kind, Likeness, Payload};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Reason, cleaned, limits, settings, skills};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::HostTraits;
use crate::routing::model::skills::{SkillListing, SkillNews};
use crate::routing::model::text::bounded_name;
use crate::system::files::TextFile;
use crate::system::{folders, words};

pub static HOST: Host = Host {
    id: "gemini",
    title: "Gemini CLI",
    client_names: &["gemini-cli"],
    is_terminal: true,
    limits: &[limits::SHORT_NAME, limits::PLAIN_NAME],
    traits: HostTraits { spelling, shows_app_tools: true, ..HostTraits::COMMON },
    hidden,
    configs: |places| {
        vec![
            ConfigFile::own(folder(places).join("settings.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".gemini/settings.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    runs_elsewhere,
    starts_elsewhere,
    hooks: Some(Hooks {
        timeout: 5000,
        switched_off,
        ..Hooks::new(|places| folder(places).join("settings.json"), &["BeforeAgent", "BeforeTool", "AfterAgent"])
    }),
    likeness: |payload| EVENTS.iter().any(|(name, _)| *name == payload.event).then_some(Likeness::Certain),
    own_events: EVENTS,
    reply_key: "prompt_response",
    neutral_reply: |_| "{}\n",
    amend_call: |payload, call, _| {
        let context = payload.members.child("mcp_context");
        call.server = context.text("server_name").map(Into::into);
        if let Some(tool) = context.text("tool_name") {
            call.name = tool.into();
        }
    },
    skills: listed_skills,
    history: Some(&super::transcripts::gemini::HISTORY),
    notices: Some(Notices::by_system_message(|| !runs_with("gemini", &["-p", "--prompt", "--acp"]))),
    after_init: "Restart Gemini CLI. It starts servers only in a folder that you trust.",
    controls: Controls {
        prefix: |server| cleaned(server, "-.:"),
        // `context.fileName` adds other names, and this one is read all the same.
        rule_files: |places| vec![RuleFile::plain(folder(places).join("GEMINI.md"))],
        rule_by_hand: "to ~/.gemini/GEMINI.md",
        switch: Switch::List {
            file: |places| folder(places).join("settings.json"),
            keys: &["mcp", "excluded"],
            item: |name| name.into(),
        },
        switch_by_hand: "Type /mcp disable and its name.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

pub fn folder(places: &Places) -> PathBuf {
    places.moved_by("GEMINI_CLI_HOME", "").join(".gemini")
}

/// All files of settings. An earlier one outranks a later one.
fn layers(places: &Places) -> [PathBuf; 4] {
    let managed = match places.system {
        "macos" => "/Library/Application Support/GeminiCli".into(),
        "windows" => places.program_data().join("gemini-cli"),
        _ => PathBuf::from("/etc/gemini-cli"),
    };
    let system = places.moved_by_or("GEMINI_CLI_SYSTEM_SETTINGS_PATH", &managed.join("settings.json"));
    let defaults =
        places.moved_by_or("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", &system.with_file_name("system-defaults.json"));
    [system, places.project.join(".gemini/settings.json"), folder(places).join("settings.json"), defaults]
}

/// The whole of Gemini CLI moves into its sandbox. A container lacks routewatch, and macOS's sandbox lets it write nothing.
fn runs_elsewhere(places: &Places) -> Option<Reason> {
    let is_sandboxed = sandbox_variable(places).map_or_else(|| sets_sandbox(&layers(places)), |value| is_on(&value));
    is_sandboxed.then_some("Gemini CLI runs in a sandbox, where routewatch cannot run")
}

/// The user's own servers start in every project.
fn starts_elsewhere(places: &Places, config: &ConfigFile, _: &str, _: &Value) -> Option<Reason> {
    let trusted = settings::read(&folder(places).join("trustedFolders.json"));
    let has_sandbox = settings::members(&trusted).any(|(project, trust)| {
        trust != "DO_NOT_TRUST" && sets_sandbox(&[folders::native(project).join(".gemini/settings.json")])
    });
    (has_sandbox && !config.is_shared)
        .then_some("Gemini CLI runs in a sandbox in one of your projects, where routewatch cannot run")
}

fn is_on(value: &str) -> bool {
    !["", "0", "false"].contains(&value.trim().to_lowercase().as_str())
}

fn sets_sandbox(files: &[PathBuf]) -> bool {
    settings::first_set(files, "/tools/sandbox")
        .is_some_and(|(value, _)| value == true || value["enabled"] == true || value.as_str().is_some_and(is_on))
}

/// Gemini CLI also takes variables from the nearest `.env` file.
fn sandbox_variable(places: &Places) -> Option<String> {
    if let Some(value) = places.variable("GEMINI_SANDBOX") {
        return Some(value.into());
    }
    let home = places.moved_by("GEMINI_CLI_HOME", "");
    let folders = places.project.ancestors().chain([home.as_path()]);
    let nearest =
        folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]).find(|file| file.is_file())?;
    let text = TextFile::read(&nearest).ok()??.text;
    let line =
        text.lines().find_map(|line| line.trim().trim_start_matches("export ").strip_prefix("GEMINI_SANDBOX="))?;
    words::split(line)?.into_iter().next()
}

/// `tools.exclude` takes a tool's own name, which holds for every server, or the name that the model sees.
fn hidden(places: &Places) -> Vec<Hiding> {
    let layers = layers(places).map(|file| settings::read(&file));
    let excluded: Vec<&str> = layers.iter().flat_map(|layer| settings::strings(&layer["tools"]["exclude"])).collect();
    let mut rules = Vec::new();
    for servers in layers.iter().map(|layer| &layer["mcpServers"]) {
        rules.extend(settings::hidden(servers, Some("excludeTools"), Some("includeTools")));
        if excluded.is_empty() {
            continue;
        }
        for (server, _) in settings::members(servers) {
            let prefix = cleaned(&format!("mcp_{server}_"), "-.:");
            let tools = excluded.iter().map(|name| bounded_name(name.strip_prefix(&prefix).unwrap_or(name))).collect();
            rules.push(Hiding { server: bounded_name(server), tools, is_allow_list: false });
        }
    }
    rules
}

/// Only the system prompt has the list, which no hook is shown. It holds these files' descriptions whole. Hooks run only in
/// a trusted folder, so the project's skills count.
fn listed_skills(payload: &Payload) -> Option<SkillNews> {
    if payload.kind() != Some(Kind::Prompt) {
        return None;
    }
    let mut places = Places::here().ok()?;
    places.project = payload.folders().pop()?;
    let roots = [places.project.clone(), places.moved_by("GEMINI_CLI_HOME", "")];
    let folders = roots.map(|root| [root.join(".agents/skills"), root.join(".gemini/skills")]);
    let (mut listed, files) = (skills::in_folders(folders.as_flattened()), layers(&places));
    if !listed.is_empty() {
        let layers = files.map(|file| settings::read(&file));
        let is_on = layers.iter().find_map(|layer| layer["skills"]["enabled"].as_bool()) != Some(false);
        let disabled = Vec::from_iter(layers.iter().flat_map(|layer| settings::strings(&layer["skills"]["disabled"])));
        listed.retain(|skill| is_on && !disabled.iter().any(|name| name.eq_ignore_ascii_case(&skill.name)));
    }
    let listing = SkillListing { at: crate::system::now(), is_whole: true, skills: listed };
    Some(SkillNews { listings: vec![listing], ..SkillNews::default() })
}

fn switched_off(places: &Places, command: &str) -> Option<String> {
    let files = layers(places);
    for file in &files {
        if settings::strings(&settings::read(file)["hooksConfig"]["disabled"]).any(|disabled| disabled == command) {
            return Some(format!("Take routewatch's command out of `hooksConfig.disabled` in {}.", places.show(file)));
        }
    }
    settings::hook_switch(places, &files, "/hooksConfig/enabled", false)
}

fn spelling(name: &str, server: &str, tool: &str) -> bool {
    let whole = cleaned(&format!("mcp_{}_{tool}", server.strip_prefix("mcp_").unwrap_or(server)), "-.:");
    name == if whole.len() > 63 { format!("{}...{}", &whole[..30], &whole[whole.len() - 30..]) } else { whole }
}

const EVENTS: &[(&str, Kind)] = &[
    ("beforeagent", Kind::Prompt),
    ("beforetool", Kind::Call(HostCall::BEFORE)),
    ("aftertool", Kind::Call(HostCall::AFTER)),
    ("afteragent", Kind::Stop),
];
