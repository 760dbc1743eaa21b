//! Changes to a server's tools that are made on the way to the host.

use std::collections::BTreeMap;

use super::catalog::{Catalog, Tool};

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Describe(String),
    Hide,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub change: Change,
    /// The server's own description when the entry was written.
    pub was: Option<String>,
}

/// By tool name.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overlay(pub BTreeMap<String, Entry>);

impl Overlay {
    pub fn change(&self, tool: &str) -> Option<&Change> {
        self.0.get(tool).map(|entry| &entry.change)
    }

    pub fn apply(&self, catalog: &Catalog) -> Catalog {
        let changed = |tool: &Tool| match self.change(&tool.name) {
            Some(Change::Hide) => None,
            Some(Change::Describe(description)) => {
                Some(Tool { description: Some(description.clone()), ..tool.clone() })
            }
            None => Some(tool.clone()),
        };
        let tools = catalog.tools().iter().filter_map(changed).collect();
        Catalog::with_instructions(tools, catalog.instructions().map(Into::into))
    }
}
