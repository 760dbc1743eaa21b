//! The AI hosts that routewatch knows: a file for each, with its names, its config and its hooks.

pub mod add_ons;
pub mod arguments;
pub mod claude_code;
mod claude_desktop;
pub mod codex;
mod cursor;
mod editor_state;
mod gemini;
mod hidden;
pub mod input;
pub mod payload;
pub mod places;
mod prompt;
pub mod transcripts;
mod vscode;
mod windsurf;

use std::path::PathBuf;

use self::payload::{Dialect, dialect};
use self::places::Places;
use crate::config::Privacy;
use crate::routing::assemble::matching::Spelling;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::HostTraits;
use crate::routing::model::text::bounded_name;
use crate::routing::short_hash;

pub static ALL: [&Host; 7] = [
    &claude_desktop::HOST,
    &claude_code::HOST,
    &cursor::HOST,
    &vscode::HOST,
    &gemini::HOST,
    &codex::HOST,
    &windsurf::HOST,
];

#[derive(Debug)]
pub struct Host {
    pub id: &'static str,
    pub title: &'static str,
    /// How the `clientInfo.name` that it sends begins, in lower case.
    client_names: &'static [&'static str],
    /// A terminal host passes its PATH on.
    pub is_terminal: bool,
    pub first_sight: Sight,
    /// Whether it offers its model the tools that are for an app's interface alone.
    pub shows_app_tools: bool,
    /// Reads which tools the user's settings keep from the model.
    pub hidden: fn(&Places) -> Vec<Hiding>,
    pub spelling: Spelling,
    pub configs: fn(&Places) -> Vec<ConfigFile>,
    /// Why a server, or without one the hooks, start where this routewatch is not, if the settings say so.
    pub elsewhere: fn(places: &Places, is_shared: bool, server: Option<&str>) -> Option<&'static str>,
    pub hooks: Option<Hooks>,
    pub history: Option<&'static transcripts::History>,
    /// What the user must do before `init` writes, and after.
    pub before_init: Option<&'static str>,
    pub after_init: &'static str,
}

impl Host {
    /// Whether its turns get their words only if the model quotes them.
    pub fn needs_capture(&self) -> bool {
        self.hooks.as_ref().is_none_or(|hooks| hooks.dialect.is_partial)
    }

    /// Whether the host admits servers by their commands, so that it might refuse a wrapped one.
    pub fn lists_commands(&self, places: &Places) -> bool {
        (self.id == claude_code::HOST.id && claude_code::lists_commands(places))
            || (self.id == codex::HOST.id && codex::lists_commands(places))
    }

    /// What the settings on this machine hide, for a project's folder or else the current one.
    pub fn hidden_in(&self, project: Option<PathBuf>) -> Vec<Hiding> {
        places_in(project).map(|places| (self.hidden)(&places)).unwrap_or_default()
    }

    /// The hashes that a prompt's event has as `configured`.
    pub fn configured_in(&'static self, projects: &[PathBuf], privacy: &Privacy) -> Option<Vec<String>> {
        let mut hashes = Vec::new();
        for project in projects {
            let names = (dialect(Some(self)).configured)(&places_in(Some(project.clone()))?)?;
            hashes.extend(names.iter().filter(|name| !privacy.excludes_server(name)).map(short_hash));
            hashes.push(crate::system::path_hash(project));
        }
        Some(hashes)
    }
}

fn places_in(project: Option<PathBuf>) -> Option<Places> {
    let mut places = Places::here().ok()?;
    places.project = project.unwrap_or(places.project);
    Some(places)
}

/// What a host's model sees of a server before it searches for a tool.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sight {
    Everything,
    NamesAndInstructions,
    Instructions,
}

/// A file that may list servers.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// The keys that lead to each table of servers. `*` stands for every key.
    pub tables: &'static [&'static [&'static str]],
    /// A project's file, which its team shares.
    pub is_shared: bool,
}

impl ConfigFile {
    const MCP_SERVERS: &[&[&str]] = &[&["mcpServers"]];

    fn own(path: PathBuf, tables: &'static [&'static [&'static str]]) -> Self {
        Self { path, tables, is_shared: false }
    }

    fn shared(path: PathBuf, tables: &'static [&'static [&'static str]]) -> Self {
        Self { path, tables, is_shared: true }
    }
}

#[derive(Debug)]
pub struct Hooks {
    pub file: fn(&Places) -> PathBuf,
    /// Each event, with the matcher that narrows it if one does.
    pub events: &'static [(&'static str, Option<&'static str>)],
    /// Whether an event lists groups of handlers. If not it lists handlers, and the file needs a `version`.
    pub is_nested: bool,
    /// Five seconds, in the host's unit.
    pub timeout: u32,
    /// Whether Cursor's CLI runs this file. It appends the payload as a here-document, which only a line's last command gets.
    pub may_get_here_document: bool,
    /// Whether a call that fails reaches no hook, so that a turn can seem to have had none.
    pub misses_failed_calls: bool,
    pub dialect: Dialect,
}

pub fn find(id: &str) -> Option<&'static Host> {
    ALL.into_iter().find(|host| host.id == id)
}

/// For flags.
pub fn parse(id: &str) -> Result<&'static Host, String> {
    let id = id.to_lowercase();
    let others = [("devin", windsurf::HOST.id), ("copilot", vscode::HOST.id)];
    find(others.iter().find(|(name, _)| *name == id).map_or(&id, |(_, known)| known))
        .ok_or_else(|| format!("use {}", ALL.map(|host| host.id).join(", ")))
}

/// A known host's id, else the name that the client gave.
pub fn identify(client_name: &str) -> String {
    let lower = client_name.to_lowercase();
    let host = ALL.iter().find(|host| host.client_names.iter().any(|prefix| lower.starts_with(prefix)));
    host.map_or_else(|| bounded_name(client_name), |host| host.id.to_owned())
}

/// What the assembler must know of a host, if routewatch knows it.
pub fn traits(id: &str) -> Option<HostTraits> {
    find(id).map(|host| HostTraits {
        spelling: host.spelling,
        has_helpers: dialect(Some(host)).has_helpers,
        tool_cache: dialect(Some(host)).tool_cache,
        shows_app_tools: host.shows_app_tools,
        misses_failed_calls: host.hooks.as_ref().is_some_and(|hooks| hooks.misses_failed_calls),
        runs_inside: dialect(Some(host)).runs_inside,
    })
}

/// `name` with `_` for every character but ASCII letters, digits and those in `allowed`.
fn cleaned(name: &str, allowed: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || allowed.contains(c) { c } else { '_' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_client_gets_its_hosts_id_and_any_other_keeps_its_name() {
        let names = ["claude-ai", "Visual Studio Code - Insiders", "my-agent"];
        assert_eq!(names.map(identify), ["claude-desktop", "vscode", "my-agent"]);
    }

    #[test]
    fn each_host_spells_a_tool_its_own_way() {
        let long = "summarise-the-quarterly-report-for-every-region-and-product-line";
        for (host, name, tool) in [
            ("claude-code", "mcp__my-files_v2__a_b", "a.b"),
            ("claude-code", "mcp__plugin_kit_my-files_v2__a_b", "a.b"),
            ("codex", "mcp__my_files_v2__a_b", "a.b"),
            ("codex", "mcp__my_files_v2__summarise_the_quarterly_report_fo_0123456789ab", long),
            ("gemini", "mcp_my-files.v2_a.b", "a.b"),
            ("gemini", "mcp_my-files.v2_summarise-the-...-every-region-and-product-line", long),
            ("vscode", "mcp_my-files_v2_a_b", "a.b"),
            ("vscode", "my-files.v2-a.b", "a.b"),
            ("claude-desktop", "my-files.v2:a.b", "a.b"),
        ] {
            let spelling = find(host).unwrap().spelling;
            assert!(spelling(name, "my-files.v2", tool), "{name}");
            assert!(!spelling(name, "other", tool) && !spelling(name, "my-files.v2", "b"), "{name}");
        }
    }
}
