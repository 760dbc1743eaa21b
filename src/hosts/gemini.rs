//! Gemini CLI.

use std::path::PathBuf;

use super::payload::{Dialect, Kind, Likeness, Payload, ToldCall};
use super::places::Places;
use super::{ConfigFile, Hooks, Host, Sight, cleaned, hidden};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::hook::HostCall;
use crate::routing::model::text::bounded_name;
use crate::system::files::TextFile;
use crate::system::{folders, words};

pub static HOST: Host = Host {
    id: "gemini",
    title: "Gemini CLI",
    client_names: &["gemini-cli"],
    is_terminal: true,
    first_sight: Sight::Everything,
    shows_app_tools: true,
    hidden,
    spelling,
    configs: |places| {
        vec![
            ConfigFile::own(folder(places).join("settings.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".gemini/settings.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    elsewhere,
    hooks: Some(Hooks {
        file: |places| folder(places).join("settings.json"),
        events: &[("BeforeAgent", None), ("BeforeTool", None), ("AfterAgent", None)],
        is_nested: true,
        timeout: 5000,
        may_get_here_document: false,
        misses_failed_calls: false,
        dialect: Dialect {
            likeness: |payload| EVENTS.iter().any(|(name, _)| *name == payload.event).then_some(Likeness::Certain),
            own_events: EVENTS,
            reply_key: "prompt_response",
            neutral_reply: |_| "{}\n",
            amend_call,
            switched_off,
            ..Dialect::COMMON
        },
    }),
    history: Some(&super::transcripts::gemini::HISTORY),
    before_init: None,
    after_init: "Restart Gemini CLI. It starts servers only in a folder that you trust.",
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
fn elsewhere(places: &Places, is_shared: bool, server: Option<&str>) -> Option<&'static str> {
    let is_on = |value: &str| !["", "0", "false"].contains(&value.trim().to_lowercase().as_str());
    let is_set_in = |files: &[PathBuf]| {
        hidden::first_set(files, "/tools/sandbox")
            .is_some_and(|(value, _)| value == true || value["enabled"] == true || value.as_str().is_some_and(is_on))
    };
    if sandbox_variable(places).map_or_else(|| is_set_in(&layers(places)), |value| is_on(&value)) {
        return Some("Gemini CLI runs in a sandbox, where routewatch cannot run");
    }
    // The user's own servers start in every project.
    let trusted = hidden::settings(&folder(places).join("trustedFolders.json"));
    let mut projects = trusted.as_object()?.iter().filter(|(_, trust)| *trust != "DO_NOT_TRUST");
    let has_sandbox = projects.any(|(project, _)| is_set_in(&[folders::native(project).join(".gemini/settings.json")]));
    (has_sandbox && !is_shared && server.is_some())
        .then_some("Gemini CLI runs in a sandbox in one of your projects, where routewatch cannot run")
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
    let layers = layers(places).map(|file| hidden::settings(&file));
    let excluded: Vec<&str> = layers.iter().flat_map(|layer| hidden::strings(&layer["tools"]["exclude"])).collect();
    let mut rules = Vec::new();
    for servers in layers.iter().map(|layer| &layer["mcpServers"]) {
        rules.extend(hidden::in_entries(servers, Some("excludeTools"), Some("includeTools")));
        for server in
            servers.as_object().into_iter().flat_map(|servers| servers.keys()).filter(|_| !excluded.is_empty())
        {
            let prefix = cleaned(&format!("mcp_{server}_"), "-.:");
            let tools = excluded.iter().map(|name| bounded_name(name.strip_prefix(&prefix).unwrap_or(name))).collect();
            rules.push(Hiding { server: bounded_name(server), tools, is_allow_list: false });
        }
    }
    rules
}

fn switched_off(places: &Places, command: &str) -> Option<String> {
    let files = layers(places);
    for file in &files {
        if hidden::strings(&hidden::settings(file)["hooksConfig"]["disabled"]).any(|disabled| disabled == command) {
            return Some(format!("Take routewatch's command out of `hooksConfig.disabled` in {}.", places.show(file)));
        }
    }
    hidden::hook_switch(places, &files, "/hooksConfig/enabled", false)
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

fn amend_call<'a>(payload: &Payload<'a>, call: &mut ToldCall<'a>) {
    let context = payload.members.child("mcp_context");
    call.server = context.text("server_name");
    if let Some(tool) = context.text("tool_name") {
        call.name = tool;
    }
}
