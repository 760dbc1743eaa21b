//! Claude Desktop. Its chat has no hooks.

use super::places::{Places, children};
use super::{ConfigFile, Host, Sight};

pub static HOST: Host = Host {
    id: "claude-desktop",
    title: "Claude Desktop",
    client_names: &["claude-ai", "local-agent-mode"],
    is_terminal: false,
    first_sight: Sight::Everything,
    shows_app_tools: false,
    hidden: |_| Vec::new(),
    spelling: |name, server, tool| name == format!("{server}:{tool}"),
    configs,
    elsewhere: |_, _, _| None,
    hooks: None,
    history: None,
    before_init: Some("Quit Claude Desktop first. While it runs, it overwrites changes to its config."),
    after_init: "Start Claude Desktop again. If it ran during the change, `routewatch doctor` shows whether the change held.",
};

/// The packaged Windows build has a file of its own, and both may exist.
fn configs(places: &Places) -> Vec<ConfigFile> {
    let mut folders = vec![places.applications()];
    if places.system == "windows" {
        let packages = children(&places.moved_by("LOCALAPPDATA", "AppData/Local").join("Packages"));
        let is_claude = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with("Claude_");
        let packages = packages.iter().filter(|package| package.file_name().is_some_and(is_claude));
        folders.extend(packages.map(|package| package.join("LocalCache/Roaming")));
    }
    let file = |folder: &std::path::PathBuf| folder.join("Claude").join("claude_desktop_config.json");
    folders.iter().map(|folder| ConfigFile::own(file(folder), ConfigFile::MCP_SERVERS)).collect()
}
