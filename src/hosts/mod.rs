//! The AI hosts that routewatch knows: a file for each, with its names, its config and its hooks.

pub mod arguments;
mod claude_code;
mod claude_desktop;
mod codex;
pub mod commands;
pub mod controls;
mod copilot;
mod cursor;
mod editor_state;
mod gemini;
pub mod input;
pub mod limits;
mod notices;
pub mod payload;
pub mod places;
mod prompt;
mod searches;
pub mod settings;
mod shell;
pub mod skills;
pub mod transcripts;
mod vscode;
mod windsurf;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::controls::Controls;
use self::limits::Limit;
use self::notices::Notices;
use self::payload::{Kind, Likeness, Payload};
use self::places::Places;
use crate::json::Node;
use crate::routing::Millis;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::HostTraits;
use crate::routing::model::skills::SkillNews;
use crate::routing::model::text::{bounded_name, folded};

pub static ALL: &[&Host] = &[
    &claude_desktop::HOST,
    &claude_code::HOST,
    &cursor::HOST,
    &vscode::HOST,
    &copilot::HOST,
    &gemini::HOST,
    &codex::HOST,
    &windsurf::HOST,
];

/// Why something is left as it is, in words for the user.
pub type Reason = &'static str;

#[derive(Debug)]
pub struct Host {
    pub id: &'static str,
    pub title: &'static str,
    /// How the `clientInfo.name` that the host sends begins, in lower case.
    client_names: &'static [&'static str],
    /// A terminal host passes its PATH on.
    pub is_terminal: bool,
    pub first_sight: Sight,
    pub limits: &'static [Limit],
    /// How many characters of a server's instructions reach the model, if the host is known to cut them.
    pub longest_instructions: Option<usize>,
    traits: HostTraits,
    /// Reads which tools the user's settings keep from the model.
    hidden: fn(&Places) -> Vec<Hiding>,
    pub configs: fn(&Places) -> Vec<ConfigFile>,
    pub is_installed: fn(&Host, &Places) -> bool,
    /// Why the whole host, with its hooks and servers, runs where this routewatch is not.
    pub runs_elsewhere: fn(&Places) -> Option<Reason>,
    /// Why the server of one entry does.
    pub starts_elsewhere: fn(&Places, &ConfigFile, name: &str, entry: &Value) -> Option<Reason>,
    /// Whether the host admits servers by their commands, so that it might refuse a wrapped one.
    pub lists_commands: fn(&Places) -> bool,
    /// The servers in a project's shared file that the user has told the host not to run.
    pub declined: fn(&Places) -> Vec<String>,
    pub plugin_servers: fn(&Places) -> Vec<PluginServer>,
    /// The servers that are in no config and cannot be listed from here.
    pub unwatched: fn(&Places) -> Vec<(String, Reason)>,
    /// The servers that come with the host, or with a program that runs it, and that its user did not add.
    own_servers: &'static str,
    pub controls: Controls,
    pub hooks: Option<Hooks>,
    /// How surely a hook's payload is this host's.
    likeness: fn(&Payload) -> Option<Likeness>,
    /// Whether other hosts run this host's hook file too.
    is_borrowed: bool,
    /// Where processes do not tell projects apart, this reads the names of the servers that one of them has, if it can.
    configured: fn(&Places) -> Option<Vec<String>>,
    /// Reads which tools are hidden for one prompt in ways that no file of settings shows.
    hidden_now: fn(&Payload, &Places) -> Vec<Hiding>,
    /// Reads a stopping turn's calls and searches that fire no hook from the transcript at a path.
    unhooked_calls: fn(&Path) -> Vec<(Millis, HostCall)>,
    /// Reads the conversation's skills, if the event is one at which they may have changed.
    skills: fn(&Payload) -> Option<SkillNews>,
    own_events: &'static [(&'static str, Kind)],
    /// The keys that may hold the turn's id, and the key of the host's reply in a stop.
    turn_keys: &'static [&'static str],
    reply_key: &'static str,
    /// Whether a subagent's instructions come as if the user had typed them.
    prompts_subagents: bool,
    /// What to print so that nothing changes.
    neutral_reply: fn(&Payload) -> &'static str,
    pub notices: Option<Notices>,
    /// Mends a call and its arguments, before its names are bounded and its arguments hashed.
    amend_call: for<'a> fn(&Payload<'a>, &mut HostCall, &mut Option<Node<'a>>),
    pub history: Option<&'static transcripts::History>,
    /// What the user must do before `init` writes, and after.
    pub before_init: Option<&'static str>,
    pub after_init: &'static str,
}

impl Host {
    /// A host's file states only where the host differs from this.
    const COMMON: Self = Self {
        id: "",
        title: "",
        client_names: &[],
        is_terminal: false,
        first_sight: Sight::Everything,
        limits: &[],
        longest_instructions: None,
        traits: HostTraits::COMMON,
        hidden: |_| Vec::new(),
        configs: |_| Vec::new(),
        is_installed: |host, places| host.own_files(places).iter().any(|file| places.has_file_or_its_folder(file)),
        runs_elsewhere: |_| None,
        starts_elsewhere: |_, _, _, _| None,
        lists_commands: |_| false,
        declined: |_| Vec::new(),
        plugin_servers: |_| Vec::new(),
        unwatched: |_| Vec::new(),
        own_servers: "",
        controls: Controls::BY_HAND,
        hooks: None,
        likeness: |_| None,
        is_borrowed: false,
        configured: |_| None,
        hidden_now: |_, _| Vec::new(),
        unhooked_calls: |_| Vec::new(),
        skills: |_| None,
        own_events: &[],
        turn_keys: &["prompt_id", "turn_id"],
        reply_key: "last_assistant_message",
        prompts_subagents: false,
        // Some hosts would hand any text to the model.
        neutral_reply: |_| "",
        notices: None,
        amend_call: |_, _, _| {},
        history: None,
        before_init: None,
        after_init: "",
    };

    /// Whether the host's turns get their words only if the model quotes them.
    pub fn needs_capture(&self) -> bool {
        self.hooks.as_ref().is_none_or(|hooks| hooks.is_partial)
    }

    pub fn brings(&self, server: &str) -> bool {
        self.own_servers.split_whitespace().any(|own| folded(own) == folded(server))
    }

    /// The user's own configs, and the hook file.
    fn own_files(&self, places: &Places) -> Vec<PathBuf> {
        let configs = (self.configs)(places).into_iter().filter(|config| !config.is_shared);
        configs.map(|config| config.path).chain(self.hooks.as_ref().map(|hooks| (hooks.file)(places))).collect()
    }

    /// Whether a file is one of the user's own for this host, or one that the host reads in any project.
    pub fn reads(&self, file: &Path, places: &Places) -> bool {
        let is_like = |config: &ConfigFile| {
            config.is_shared && config.path.strip_prefix(&places.project).is_ok_and(|name| file.ends_with(name))
        };
        self.own_files(places).iter().any(|own| own == file) || (self.configs)(places).iter().any(is_like)
    }

    /// What the settings on this machine hide in the current folder.
    pub fn hidden_here(&self) -> Vec<Hiding> {
        Places::here().map(|places| (self.hidden)(&places)).unwrap_or_default()
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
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

/// A server that a plugin brings. An update would undo any change to it, so it is never wrapped.
pub struct PluginServer {
    /// As hooks give it.
    pub name: String,
    /// As it would stand in a config, with the plugin's folder filled in.
    pub entry: Value,
    pub root: PathBuf,
}

/// How a host's hooks are registered.
#[derive(Debug)]
pub struct Hooks {
    pub file: fn(&Places) -> PathBuf,
    pub events: &'static [&'static str],
    /// The events that a matcher narrows, each with its matcher.
    pub matchers: &'static [(&'static str, &'static str)],
    /// Whether an event lists groups of handlers. If not it lists handlers, and the file needs a `version`.
    pub is_nested: bool,
    /// Five seconds, in the host's unit.
    pub timeout: u32,
    /// Whether Cursor's CLI runs this file. It appends the payload as a here-document, which only a line's last command gets.
    pub may_get_here_document: bool,
    /// Whether some of the host's agents run no hooks, so that its servers need `--capture` all the same.
    is_partial: bool,
    /// The cure, if some setting keeps the hook with this command from running.
    pub switched_off: fn(&Places, &str) -> Option<String>,
}

impl Hooks {
    const fn new(file: fn(&Places) -> PathBuf, events: &'static [&'static str]) -> Self {
        Self {
            file,
            events,
            matchers: &[],
            is_nested: true,
            timeout: 5,
            may_get_here_document: false,
            is_partial: false,
            switched_off: |_, _| None,
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Host> {
    ALL.iter().copied()
}

pub fn find(id: &str) -> Option<&'static Host> {
    all().find(|host| host.id == id)
}

/// Every host's id, for help texts and errors.
pub fn ids() -> String {
    all().map(|host| host.id).collect::<Vec<_>>().join(", ")
}

/// The host that a flag names, by its id or by a name of its client.
pub fn parse(name: &str) -> Result<&'static Host, String> {
    let name = name.to_lowercase();
    let host = all().find(|host| host.id == name || host.client_names.contains(&name.as_str()));
    host.ok_or_else(|| format!("use {}", ids()))
}

/// A known host's id, else the name that the client gave.
pub fn identify(client_name: &str) -> String {
    let lower = client_name.to_lowercase();
    let host = all().find(|host| host.client_names.iter().any(|prefix| lower.starts_with(prefix)));
    host.map_or_else(|| bounded_name(client_name), |host| host.id.to_owned())
}

/// What the assembler must know of a host, if routewatch knows it.
pub fn traits(id: &str) -> Option<HostTraits> {
    find(id).map(|host| host.traits)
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
        let names = ["claude-ai", "Visual Studio Code - Insiders", "copilot-cli", "my-agent"];
        assert_eq!(names.map(identify), ["claude-desktop", "vscode", "copilot", "my-agent"]);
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
            ("copilot", "my-files-v2-a.b", "a.b"),
            ("claude-desktop", "my-files.v2:a.b", "a.b"),
        ] {
            let spelling = traits(host).unwrap().spelling;
            assert!(spelling(name, "my-files.v2", tool), "{name}");
            assert!(!spelling(name, "other", tool) && !spelling(name, "my-files.v2", "b"), "{name}");
        }
    }
}
