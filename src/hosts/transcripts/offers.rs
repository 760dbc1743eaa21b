//! Which servers a Claude Code conversation has at each moment, and what its model has been told of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::config::Settings;
use crate::hosts::claude_code::prefix_of;
use crate::json::{Node, Object};
use crate::routing::assemble::matching::connector_id;
use crate::routing::judge::conversation::is_look_up;
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, kept_instructions};
use crate::routing::model::hook::WholeTurn;
use crate::routing::model::text::{bounded_name, head, split_name};
use crate::routing::privacy::redact::redact;

/// Claude Code lists these in the place of the tools of a server that nobody has signed in to.
const SIGN_IN_TOOLS: [&str; 2] = ["authenticate", "complete_authentication"];

/// Servers are kept by the prefix of their tools' names.
#[derive(Default)]
pub struct Offers {
    tools: Announced<()>,
    instructions: Announced<Option<String>>,
    /// Every server whose tools have been listed, with a name for people.
    listed: HashMap<String, String>,
    /// Every server that has given instructions.
    instructed: BTreeSet<String>,
    /// The names that the transcript itself has for servers.
    titles: HashMap<String, String>,
    /// The servers that are there now, with their lists. It is made again after a change.
    present: Option<BTreeMap<String, Option<Arc<Catalog>>>>,
}

/// What a series of additions and removals has come to.
#[derive(Default)]
struct Announced<T> {
    entries: BTreeMap<String, T>,
    is_compacted: bool,
}

impl<T> Announced<T> {
    fn change(&mut self, removed: impl Iterator<Item = String>, added: Vec<(String, T)>) {
        // After a compaction the host may announce everything afresh, and then does not say what has gone.
        if std::mem::take(&mut self.is_compacted) && added.iter().any(|(name, _)| self.entries.contains_key(name)) {
            self.entries.clear();
        }
        for name in removed {
            self.entries.remove(&name);
        }
        self.entries.extend(added);
    }
}

fn texts<'a>(delta: &Object<'a>, key: &str) -> impl Iterator<Item = String> + use<'a> {
    delta.get(key).into_iter().flat_map(Node::items).filter_map(Node::text).map(String::from)
}

impl Offers {
    pub fn note_compaction(&mut self) {
        self.tools.is_compacted = true;
        self.instructions.is_compacted = true;
    }

    pub fn note_title(&mut self, name: &str) {
        self.titles.insert(bounded_name(&prefix_of(name)), bounded_name(name));
    }

    pub fn change_tools(&mut self, delta: &Object) {
        let added = texts(delta, "addedNames").chain(texts(delta, "readdedNames"));
        self.tools.change(texts(delta, "removedNames"), added.map(|name| (name, ())).collect());
        for (server, tools) in by_server(&self.tools) {
            self.listed.entry(server).or_insert_with_key(|server| title_from(server, &tools));
        }
        self.present = None;
    }

    pub fn change_instructions(&mut self, delta: &Object, settings: &Settings) {
        let (mut added, mut blocks) = (Vec::new(), texts(delta, "addedBlocks"));
        for name in texts(delta, "addedNames") {
            let block = blocks.next().unwrap_or_default();
            let text = kept_instructions(block.strip_prefix(&format!("## {name}\n")).unwrap_or(&block));
            let mut text = text.as_deref().map(redact);
            settings.privacy.scrub(&mut text);
            self.note_title(&name);
            let server = bounded_name(&prefix_of(&name));
            self.instructed.insert(server.clone());
            added.push((server, text));
        }
        self.instructions.change(texts(delta, "removedNames").map(|name| bounded_name(&prefix_of(&name))), added);
        self.present = None;
    }

    /// Whether the transcript says when the server comes and goes.
    pub fn tells_of(&self, server: &str) -> bool {
        self.listed.contains_key(server) || self.instructed.contains(server)
    }

    /// Gives a turn the servers that are there now.
    pub fn show_to(&mut self, turn: &mut WholeTurn) {
        let present = self.present.take().unwrap_or_else(|| self.gather());
        turn.offered = present.keys().cloned().collect();
        turn.name_lists = present.iter().filter_map(|(server, list)| Some((server.clone(), list.clone()?))).collect();
        self.present = Some(present);
    }

    fn gather(&self) -> BTreeMap<String, Option<Arc<Catalog>>> {
        // A server whose tools are all loaded at once shows only by its instructions.
        let unlisted = self.instructions.entries.keys().filter(|server| !self.listed.contains_key(*server));
        let mut present: BTreeMap<_, _> = unlisted.map(|server| (server.clone(), None)).collect();
        for (server, tools) in by_server(&self.tools) {
            if !tools.iter().all(|tool| SIGN_IN_TOOLS.contains(tool)) {
                let instructions = self.instructions.entries.get(&server).cloned().flatten();
                let names = tools.into_iter().take(MAX_TOOLS).map(bounded_name);
                present.insert(server, Some(Catalog::of_names(names, instructions).into()));
            }
        }
        present
    }

    /// Gives a turn a name that people know for each server that it had or called.
    pub fn name_servers_of(&self, turn: &mut WholeTurn) {
        let title = |server: &String| {
            let shown = self.titles.get(server).filter(|title| connector_id(title).is_none());
            shown.or(self.listed.get(server)).cloned().unwrap_or_else(|| title_from(server, &[]))
        };
        turn.titles = turn.servers().map(|server| (server.clone(), title(server))).collect();
    }
}

fn by_server(tools: &Announced<()>) -> BTreeMap<String, Vec<&str>> {
    let mut servers = BTreeMap::<String, Vec<&str>>::new();
    for (server, tool) in tools.entries.keys().filter_map(|name| name.strip_prefix("mcp__")?.split_once("__")) {
        servers.entry(bounded_name(server)).or_default().push(tool);
    }
    servers
}

/// The name that Claude Code's `/mcp` has for a server, as far as its tools' prefix shows. Where that is a mere id, its
/// tools say more.
fn title_from(prefix: &str, tools: &[&str]) -> String {
    if let Some(connector) = prefix.strip_prefix("claude_ai_") {
        return format!("claude.ai {}", connector.replace('_', " "));
    } else if let Some((plugin, server)) = prefix.strip_prefix("plugin_").and_then(|rest| rest.split_once('_')) {
        return format!("plugin:{plugin}:{server}");
    }
    let Some(id) = connector_id(prefix) else { return prefix.into() };
    let first_word = |tool: &&str| split_name(tool).split(' ').next().unwrap_or_default().to_owned();
    let words = Vec::from_iter(tools.iter().map(first_word).collect::<BTreeSet<_>>());
    bounded_name(&match (&words[..], tools) {
        ([word], [_, _, ..]) if !is_look_up(word) => format!("{} ({id})", head(word, 40)),
        (_, [tool, ..]) => format!("connector {id} ({tool})"),
        (_, []) => format!("connector {id}"),
    })
}
