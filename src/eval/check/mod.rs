//! What a tool list shows by itself, with no request and no model. A rule says only what the list's author would agree with.

mod cuts;
mod descriptions;
mod references;
mod render;
mod swaps;
mod twins;
mod words;

use std::cmp::Reverse;

use serde::Serialize;

use super::confusions::Routing;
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
    Kind { SameName, NoDescription, Placeholder, Swapped, Twins, Deprecated, Thin, Cut, UnlistedTool }
}

#[derive(Debug, Serialize)]
pub struct Item {
    pub level: Level,
    pub kind: Kind,
    pub tools: Vec<String>,
    pub text: String,
    /// It holds no word of the server's, so it is printed as it is.
    pub cure: &'static str,
}

impl Item {
    /// Its text is `what`, and then the first few of the tools.
    fn new(level: Level, kind: Kind, what: &str, tools: &[&Tool], cure: &'static str) -> Self {
        let tools = Vec::from_iter(tools.iter().map(|tool| tool.name.clone()));
        let text = if tools.is_empty() { format!("{what}.") } else { format!("{what}: {}.", some_of(&tools)) };
        Self { level, kind, tools, text, cure }
    }
}

/// The worst comes first.
pub fn items(catalog: &Catalog) -> Vec<Item> {
    let (mut items, sound) = descriptions::items(catalog);
    // A description that is to be written afresh is not compared with others.
    items.extend(twins::items(&sound));
    items.extend(swaps::items(&sound));
    items.extend(references::items(catalog));
    items.extend(cuts::items(catalog));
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
}

impl Checked {
    pub fn of(server: &str, catalog: &Catalog) -> Self {
        let items = items(catalog);
        let cost = |tool: &Tool| Cost { name: tool.name.clone(), tokens: tokens::of_tool(tool) };
        let mut tools = Vec::from_iter(catalog.tools().iter().map(cost));
        tools.sort_by_key(|tool| Reverse(tool.tokens));
        let passed = items.iter().all(|item| item.level != Level::Error);
        let tokens = tokens::estimate(server, catalog, Sight::Everything, &[]);
        Self { server: server.into(), passed, items, tokens, tools, routing: None }
    }

    pub fn add(&mut self, routing: Routing) {
        self.passed &= routing.confusions.iter().all(|confusion| confusion.level != Level::Error);
        self.routing = Some(routing);
    }
}
