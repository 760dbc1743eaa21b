//! Changes to what a server tells a host's model, which are made on the way to the host.

use std::collections::BTreeMap;

use super::catalog::{Catalog, Tool};

/// It stands in a tool's place wherever the server's instructions are listed among its tools' texts.
pub const INSTRUCTIONS: &str = "(instructions)";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry {
    pub is_hidden: bool,
    pub description: Option<String>,
    /// New descriptions for the tool's parameters, by their names.
    pub parameters: BTreeMap<String, String>,
    /// The server's own description when the entry was written.
    pub was: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overlay {
    pub instructions: Option<String>,
    pub tools: BTreeMap<String, Entry>,
}

impl Entry {
    fn apply(&self, tool: &Tool) -> Option<Tool> {
        let mut tool = Tool { description: self.description.clone().or(tool.description.clone()), ..tool.clone() };
        for (name, description) in &self.parameters {
            let parameter = tool.input_schema.get_mut("properties").and_then(|properties| properties.get_mut(name));
            if let Some(parameter) = parameter.and_then(|parameter| parameter.as_object_mut()) {
                parameter.insert("description".into(), description.as_str().into());
            }
        }
        (!self.is_hidden).then_some(tool)
    }
}

impl Overlay {
    pub fn apply(&self, catalog: &Catalog) -> Catalog {
        let changed =
            |tool: &Tool| self.tools.get(&tool.name).map_or_else(|| Some(tool.clone()), |entry| entry.apply(tool));
        let tools = catalog.tools().iter().filter_map(changed).collect();
        catalog.changed_to(tools, self.instructions.clone().or(catalog.instructions().map(Into::into)))
    }

    /// The same without the tools that are for an app's own interface alone.
    pub fn for_models(&self, catalog: &Catalog) -> Catalog {
        let catalog = self.apply(catalog);
        let tools = catalog.tools().iter().filter(|tool| !tool.is_app_only).cloned().collect();
        catalog.changed_to(tools, catalog.instructions().map(Into::into))
    }

    /// Where both have an entry for a tool, that of `other` counts.
    pub fn under(mut self, other: Self) -> Self {
        self.tools.extend(other.tools);
        Self { instructions: other.instructions.or(self.instructions), tools: self.tools }
    }
}
