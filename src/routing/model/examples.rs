//! Requests that show what each tool is for, from which `embedded` learns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::Tool;
use super::records::Key;
use crate::routing::short_hash;

/// What a request needs, as seen from the tool that it is an example for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expects {
    Tool,
    Operation(String),
    /// The request is a near miss: it is on the tool's topic, and needs no tool of that server.
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    pub text: String,
    pub expects: Expects,
    /// The turn whose words these are, if a user's label or correction gave it. A model wrote the others.
    pub turn: Option<Key>,
}

/// An example belongs to a tool's wording, so a tool that has been reworded has none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Examples(BTreeMap<String, Vec<Example>>);

impl Examples {
    /// The name under which a tool's examples are kept. It takes regular expressions to make.
    pub fn key_of(tool: &Tool) -> String {
        short_hash(tool.wording())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, tool: &Tool) -> &[Example] {
        self.under(&Self::key_of(tool))
    }

    pub fn under(&self, key: &str) -> &[Example] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub fn by_key(&self) -> impl Iterator<Item = (&String, &Vec<Example>)> {
        self.0.iter()
    }

    pub fn remove(&mut self, tool: &Tool) {
        self.0.remove(&Self::key_of(tool));
    }

    pub fn add(&mut self, key: String, examples: impl IntoIterator<Item = Example>) {
        self.0.entry(key).or_default().extend(examples);
    }
}
