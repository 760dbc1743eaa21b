//! What a tool list shows by itself, with no request and no model. A rule says only what the list's author would agree with.

mod cuts;
mod descriptions;
mod references;
mod render;
mod skills;
mod swaps;
mod twins;
mod words;

use std::cmp::Reverse;

use serde::Serialize;

use super::confusions::Routing;
use super::skill_files::Skill;
use crate::hosts::Sight;
use crate::report::tokens;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::text::some_of;
use crate::routing::named;

named! {
    /// An error fails the check.
    Level { Error, Warning }
}

named! {
    /// In order of harm.
    Kind { FrontMatter, SameName, NoDescription, Placeholder, Swapped, Twins, Deprecated, Thin, Cut, UnlistedTool, Specification }
}

#[derive(Debug, Serialize)]
pub struct Item {
    pub level: Level,
    pub kind: Kind,
    pub tools: Vec<String>,
    pub text: String,
    /// It holds no word of the server's, so it is printed as it is.
    pub cure: String,
}

impl Item {
    /// Its text is `what`, and then the first few of the tools.
    fn new(level: Level, kind: Kind, what: &str, tools: &[&Tool], cure: &'static str) -> Self {
        let tools = Vec::from_iter(tools.iter().map(|tool| tool.name.clone()));
        let text = if tools.is_empty() { format!("{what}.") } else { format!("{what}: {}.", some_of(&tools)) };
        Self { level, kind, tools, text, cure: cure.into() }
    }
}

fn of_descriptions(catalog: &Catalog) -> Vec<Item> {
    let (mut items, sound) = descriptions::items(catalog);
    // A description that is to be written afresh is not compared with others.
    items.extend(twins::items(&sound));
    items.extend(swaps::items(&sound));
    items
}

/// The worst comes first.
pub fn items(catalog: &Catalog) -> Vec<Item> {
    let mut items = of_descriptions(catalog);
    items.extend(references::items(catalog));
    items.extend(cuts::items(catalog));
    worst_first(items)
}

fn worst_first(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by_key(|item| (item.level, item.kind, Reverse(item.tools.len())));
    items
}

#[derive(Debug, Serialize)]
pub struct Cost {
    pub name: String,
    pub tokens: u64,
}

/// This type is `check --json`: add fields, never change one.
#[derive(Debug, Serialize)]
pub struct Checked {
    pub server: String,
    pub passed: bool,
    pub items: Vec<Item>,
    /// Those of the tools and the instructions together.
    pub tokens: u64,
    /// The costliest comes first.
    pub tools: Vec<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
    #[serde(skip)]
    is_of_skills: bool,
}

impl Checked {
    pub fn of(server: &str, catalog: &Catalog) -> Self {
        let tokens = tokens::estimate(server, catalog, Sight::Everything, &[]);
        Self { tokens, ..Self::new(server, items(catalog), catalog, tokens::of_tool) }
    }

    /// `catalog` has those of the skills that a model sees.
    pub fn of_skills(folder: &str, skills: &[Skill], catalog: &Catalog) -> Self {
        let cost = |tool: &Tool| tokens::of_text(&skills::line(&tool.name, tool.text()));
        Self { is_of_skills: true, ..Self::new(folder, worst_first(skills::items(skills, catalog)), catalog, cost) }
    }

    fn new(server: &str, items: Vec<Item>, catalog: &Catalog, cost: fn(&Tool) -> u64) -> Self {
        let mut tools =
            Vec::from_iter(catalog.tools().iter().map(|tool| Cost { name: tool.name.clone(), tokens: cost(tool) }));
        tools.sort_by_key(|tool| Reverse(tool.tokens));
        let passed = items.iter().all(|item| item.level != Level::Error);
        let tokens = tools.iter().map(|tool| tool.tokens).sum();
        Self { server: server.into(), passed, items, tokens, tools, routing: None, is_of_skills: false }
    }

    pub fn add(&mut self, routing: Routing) {
        self.passed &= routing.confusions.iter().all(|confusion| confusion.level != Level::Error);
        self.routing = Some(routing);
    }
}
