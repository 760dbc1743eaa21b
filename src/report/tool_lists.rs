//! What the servers' tool lists show by themselves. It is told of servers that have too few turns to go by.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::{ServerReport, tokens};
use crate::hosts::{self, Sight};
use crate::routing::model::catalog::Tool;
use crate::routing::model::skills;
use crate::routing::model::source::Source;
use crate::routing::model::text::{counted, printable, some_of};
use crate::routing::named;
use crate::shadow::words::{is_alike, terms};

named! {
    Kind { NoDescription, NoInstructions, SameName, LikeDescription, Cost }
}

#[derive(Debug, Serialize)]
pub struct Remark {
    pub kind: Kind,
    pub servers: Vec<String>,
    pub tools: Vec<String>,
    pub text: String,
}

impl ServerReport {
    fn shown_tools(&self) -> impl Iterator<Item = &Tool> {
        self.offered.iter().flat_map(|catalog| catalog.tools()).filter(|tool| !tool.is_app_only)
    }

    fn name(&self) -> String {
        printable(&self.server, 80)
    }

    fn tokens(&self) -> u64 {
        self.offered.as_ref().map_or(0, |catalog| tokens::estimate(&self.server, catalog, Sight::Everything, &[]))
    }

    fn remark_on_bare_tools(&self) -> Option<Remark> {
        let is_bare = |tool: &&Tool| !tool.is_described();
        let (name, bare) =
            (self.name(), Vec::from_iter(self.shown_tools().filter(is_bare).map(|tool| tool.name.clone())));
        let text = format!("{name} has no description for {}, so a model goes by the name alone.", some_of(&bare));
        (!bare.is_empty()).then(|| Remark {
            kind: Kind::NoDescription,
            servers: vec![self.server.clone()],
            tools: bare,
            text,
        })
    }

    /// One of its hosts that may load tools on demand.
    fn deferring_host(&self) -> Option<&'static str> {
        let mut known = self.hosts.iter().filter_map(|id| hosts::find(id));
        known.find(|host| host.first_sight != Sight::Everything).map(|host| host.title)
    }
}

fn remark_on_instructions(lists: &[&ServerReport]) -> Option<Remark> {
    let has_none = |list: &&&ServerReport| {
        // A trace shows a server's tools, but not whether it has instructions.
        list.series.iter().all(|series| series.source != Source::Trace)
            && list.offered.iter().all(|catalog| catalog.instructions().is_none())
            && (list.hosts.is_empty() || list.deferring_host().is_some())
    };
    let servers = Vec::from_iter(lists.iter().filter(has_none).map(|list| list.server.clone()));
    let host = lists.iter().filter(has_none).find_map(|list| list.deferring_host()).unwrap_or("A host");
    let text = format!(
        "{} {} no instructions. {host} may load tools on demand, and then goes by the instructions to find them.",
        some_of(&servers),
        if servers.len() == 1 { "sends" } else { "send" }
    );
    (!servers.is_empty()).then_some(Remark { kind: Kind::NoInstructions, servers, tools: Vec::new(), text })
}

/// For each kind of likeness and each two lists, the tools that are alike. Only tools with a word in common are compared.
fn twins<'a>(lists: &[&'a ServerReport]) -> BTreeMap<(Kind, usize, usize), Vec<[&'a str; 2]>> {
    let mut twins: BTreeMap<_, Vec<[&str; 2]>> = BTreeMap::new();
    let (mut earlier, mut by_word) = (Vec::<(usize, &str, usize)>::new(), HashMap::<String, Vec<usize>>::new());
    let mut by_name = HashMap::<&str, Vec<usize>>::new();
    for (list, tool) in lists.iter().enumerate().flat_map(|(at, list)| list.shown_tools().map(move |tool| (at, tool))) {
        let namesakes = by_name.entry(&tool.name).or_default();
        namesakes.iter().for_each(|&other| {
            twins.entry((Kind::SameName, other, list)).or_default().push([&tool.name; 2].map(String::as_str))
        });
        namesakes.push(list);
        let (words, mut shared) = (terms(tool.description.as_deref().unwrap_or_default()), vec![0; earlier.len()]);
        for word in &words {
            let holders = by_word.entry(word.clone()).or_default();
            holders.iter().for_each(|&other| shared[other] += 1);
            holders.push(earlier.len());
        }
        for (&(other, name, length), shared) in earlier.iter().zip(shared) {
            // A tool that both servers have is named as a namesake.
            if is_alike(shared, length, words.len())
                && other != list
                && lists[list].offered.iter().all(|own| own.tool(name).is_none())
            {
                twins.entry((Kind::LikeDescription, other, list)).or_default().push([name, &tool.name]);
            }
        }
        earlier.push((list, &tool.name, words.len()));
    }
    twins
}

pub fn remarks(servers: &[ServerReport]) -> Vec<Remark> {
    let lists = Vec::from_iter(servers.iter().filter(|list| list.offered.is_some() && list.server != skills::SERVER));
    if lists.iter().all(|list| list.has_enough_turns) {
        return Vec::new();
    }
    let new = Vec::from_iter(lists.iter().copied().filter(|list| !list.has_enough_turns));
    let mut remarks = Vec::from_iter(new.iter().filter_map(|list| list.remark_on_bare_tools()));
    remarks.extend(remark_on_instructions(&new));
    for ((kind, one, other), pairs) in twins(&lists) {
        let (one, other) = (&lists[one], &lists[other]);
        let shown = |[own, twin]: &[&str; 2]| if own == twin { own.to_string() } else { format!("{own} and {twin}") };
        let what = if kind == Kind::SameName { "both have" } else { "have nearly the same description for" };
        let (names, tools) = (some_of(&Vec::from_iter(pairs.iter().map(shown))), BTreeSet::from_iter(pairs.concat()));
        let advice = match one.is_own || other.is_own {
            true => "say in each description what sets it apart",
            false => "it may take one for the other",
        };
        remarks.extend((!one.has_enough_turns || !other.has_enough_turns).then(|| Remark {
            kind,
            servers: vec![one.server.clone(), other.server.clone()],
            tools: tools.into_iter().map(Into::into).collect(),
            text: format!("{} and {} {what} {names}. If one host has both, {advice}.", one.name(), other.name()),
        }));
    }
    remarks.sort_by_key(|remark| remark.kind);
    let mut costs: Vec<(u64, String)> = lists.iter().map(|list| (list.tokens(), list.name())).collect();
    costs.sort_by(|one, other| other.cmp(one));
    let total = counted(costs.iter().map(|(tokens, _)| tokens).sum::<u64>(), "token");
    let shares = some_of(&Vec::from_iter(costs.iter().map(|(tokens, name)| format!("{name} {tokens}"))));
    let text =
        format!("In a host that loads all tools at once, the lists cost roughly {total} with each request: {shares}.");
    let servers = lists.iter().map(|list| list.server.clone()).collect();
    remarks.push(Remark { kind: Kind::Cost, servers, tools: Vec::new(), text });
    remarks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::routing::model::catalog::Catalog;

    fn list(server: &str, host: &str, tools: &[(&str, &str)]) -> ServerReport {
        let tool = |(name, text): &(&str, &str)| Tool::from_listing(json!({"name": name, "description": text}));
        let offered = Some(Catalog::new(tools.iter().filter_map(tool).collect()).into());
        ServerReport { server: server.into(), offered, hosts: [host.into()].into(), ..ServerReport::default() }
    }

    #[test]
    fn each_flaw_is_named_once_and_only_until_there_are_turns_to_go_by() {
        let search = "Search the team's documents by keyword.";
        let mut lists = [
            list(
                "docs",
                "claude-desktop",
                &[("search", search), ("get", " "), ("query", "Run SQL on the orders table.")],
            ),
            list("wiki", "codex", &[("find", "Searches the team's documents by keyword"), ("get", "Get a page.")]),
        ];
        let shown = |remark: Remark| format!("{} {} {}", remark.kind, remark.servers.join("+"), remark.tools.join("+"));
        assert_eq!(
            remarks(&lists).into_iter().map(shown).collect::<Vec<_>>(),
            [
                "no_description docs get",
                "no_instructions wiki ",
                "same_name docs+wiki get",
                "like_description docs+wiki find+search",
                "cost docs+wiki "
            ]
        );
        lists.iter_mut().for_each(|list| list.has_enough_turns = true);
        assert!(remarks(&lists).is_empty());
    }
}
