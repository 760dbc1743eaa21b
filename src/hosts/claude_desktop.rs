//! Claude Desktop. Its chat has no hooks.

use std::path::PathBuf;

use super::controls::Controls;
use super::places::{Places, children};
use super::{ConfigFile, Host, Reason, limits, settings};
use crate::routing::model::records::HostTraits;

pub static HOST: Host = Host {
    id: "claude-desktop",
    title: "Claude Desktop",
    client_names: &["claude-ai", "local-agent-mode"],
    limits: &[limits::SHORT_NAME],
    traits: HostTraits { spelling: |name, server, tool| name == format!("{server}:{tool}"), ..HostTraits::COMMON },
    configs: |places| {
        let config = |folder: PathBuf| folder.join("claude_desktop_config.json");
        folders(places).map(|folder| ConfigFile::own(config(folder), ConfigFile::MCP_SERVERS)).collect()
    },
    unwatched: extensions,
    history: Some(&super::transcripts::claude_ai::HISTORY),
    before_init: Some("Quit Claude Desktop first. While it runs, it overwrites changes to its config."),
    after_init: "Start Claude Desktop again. If it ran during the change, `routewatch doctor` shows whether the change held.",
    controls: Controls {
        rule_by_hand: "to your personal preferences, in the settings",
        switch_by_hand: "In a chat, open the + menu and switch it off under Connectors.",
        ..Controls::BY_HAND
    },
    ..Host::COMMON
};

/// The packaged Windows build has a folder of its own, and both may exist.
fn folders(places: &Places) -> impl Iterator<Item = PathBuf> {
    let mut folders = vec![places.applications()];
    if places.system == "windows" {
        let packages = children(&places.moved_by("LOCALAPPDATA", "AppData/Local").join("Packages"));
        let is_claude = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with("Claude_");
        let packages = packages.iter().filter(|package| package.file_name().is_some_and(is_claude));
        folders.extend(packages.map(|package| package.join("LocalCache/Roaming")));
    }
    folders.into_iter().map(|folder| folder.join("Claude"))
}

fn extensions(places: &Places) -> Vec<(String, Reason)> {
    let cure = "it is an extension, which Claude Desktop starts by itself; to watch it, switch it off and add its command to the config";
    let mut extensions = Vec::new();
    for folder in folders(places) {
        for bundle in children(&folder.join("Claude Extensions")) {
            let id = bundle.file_name().unwrap_or_default().to_string_lossy();
            let own = settings::read(&folder.join("Claude Extensions Settings").join(format!("{id}.json")));
            if own["isEnabled"] != false
                && let Some(name) = settings::read(&bundle.join("manifest.json"))["name"].as_str()
            {
                extensions.push((name.into(), cure));
            }
        }
    }
    extensions
}
