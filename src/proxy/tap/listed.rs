//! A catalogue as the edge keeps it: as text, which is about as large as the message that listed it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::json::Node;
use crate::overlay::OverlayFile;
use crate::routing::model::catalog::{Catalog, Listing, Tool, hash_of};

/// One entry of a tool list. A schema that is too large to build loses the ends of its longest lists.
pub fn read_tool(entry: Node) -> Option<Tool> {
    let entry = entry.object()?;
    let member = |key: &str| Some((key.to_owned(), entry.get(key)?.pruned_value()?));
    let members: Map<_, _> = ["name", "description", "inputSchema", "_meta"].into_iter().filter_map(member).collect();
    Tool::from_listing(Value::Object(members))
}

pub struct ListedTool {
    name: String,
    json: Box<RawValue>,
    canonical: String,
    hides_choice: bool,
}

impl ListedTool {
    pub fn new(tool: Tool) -> Arc<Self> {
        let json = to_raw_value(&tool).expect("a tool is JSON");
        Arc::new(Self { name: tool.name.clone(), json, hides_choice: tool.hides_choice(), canonical: tool.canonical() })
    }

    pub fn size(&self) -> usize {
        self.json.get().len()
    }
}

/// A list is written as the event `What::Catalog` is.
pub struct Listed {
    hash: String,
    tools: Vec<Arc<ListedTool>>,
    ordinary_names: foldhash::HashSet<String>,
    instructions: Option<String>,
}

impl Listed {
    /// Of two tools with one name the first counts.
    pub fn new<'a>(tools: impl IntoIterator<Item = &'a Arc<ListedTool>>, instructions: Option<String>) -> Self {
        let mut names = HashSet::new();
        let tools: Vec<_> = tools.into_iter().filter(|tool| names.insert(&tool.name)).cloned().collect();
        let hash = hash_of(tools.iter().map(|tool| tool.canonical.as_str()), instructions.as_deref());
        let ordinary_names = tools.iter().filter(|tool| !tool.hides_choice).map(|tool| tool.name.clone()).collect();
        Self { hash, tools, ordinary_names, instructions }
    }

    pub fn with_instructions(&self, instructions: String) -> Self {
        Self::new(&self.tools, Some(instructions))
    }

    /// What the host is sent. Only the tools that the overlay names are built.
    pub fn overlaid(&self, file: &OverlayFile, is_whole: bool) -> Self {
        let is_named = |tool: &&Arc<ListedTool>| file.overlay.tools.contains_key(&tool.name);
        let named = self.tools.iter().filter(is_named).filter_map(|tool| serde_json::from_str(tool.json.get()).ok());
        let own = Catalog::with_instructions(named.collect(), self.instructions.clone());
        file.warn_once(&own, is_whole);
        let sent = file.overlay.apply(&own);
        let changed = |tool: &ListedTool| sent.tool(&tool.name).cloned().map(ListedTool::new);
        let as_sent = |tool| if is_named(&tool) { changed(tool) } else { Some(Arc::clone(tool)) };
        Self::new(&self.tools.iter().filter_map(as_sent).collect::<Vec<_>>(), sent.instructions().map(Into::into))
    }

    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// Whether the tool is listed, and its name says all that a call to it chooses.
    pub fn is_ordinary(&self, name: &str) -> bool {
        self.ordinary_names.contains(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name.as_str())
    }
}

impl Serialize for Listed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let listing = Listing::of(self.tools.iter().map(|tool| &*tool.json).collect(), self.instructions.clone());
        serializer.serialize_newtype_variant("What", 1, "catalog", &listing)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;
    use crate::routing::model::event::What;
    use crate::routing::model::overlay::{Entry, Overlay};

    #[test]
    fn it_has_the_hash_and_the_event_of_the_catalogue_that_it_stands_for() {
        let entries = json!([
            {"name": "b", "description": "B", "inputSchema": {"type": "object", "properties": {"z": {}, "a": {}}}},
            {"name": "a", "_meta": {"ui": {"visibility": ["app"]}}},
            {"name": "c", "title": "C"},
            {"name": "b"},
            7
        ]);
        let text = json!({"tools": entries}).to_string();
        let entries_read = json::object(&text).unwrap().get("tools").unwrap().items();
        let tools: Vec<_> = entries_read.filter_map(read_tool).map(ListedTool::new).collect();
        let described = Entry { parameters: [("a".into(), "New.".into())].into(), ..Entry::default() };
        let changes = [("b".into(), described), ("c".into(), Entry { is_hidden: true, ..Entry::default() })];
        let file = OverlayFile::unchecked(Overlay { instructions: None, tools: changes.into() });
        for instructions in [None, Some("Use b.".to_owned())] {
            let built = entries.as_array().unwrap().iter().cloned().filter_map(Tool::from_listing).collect();
            let (catalog, listed) =
                (Catalog::with_instructions(built, instructions.clone()), Listed::new(&tools, instructions));
            for (catalog, listed) in [(file.overlay.apply(&catalog), listed.overlaid(&file, true)), (catalog, listed)] {
                assert_eq!(listed.hash(), catalog.hash());
                assert_eq!(json!(listed), json!(What::Catalog(catalog.listing())));
            }
        }
    }
}
