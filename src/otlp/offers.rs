//! The tools that a model was offered, in any provider's shape. Each distinct list of a request is parsed once.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::json;

use super::messages::first_of;
use super::record::{Attributes, Record, Value};
use crate::json::{self, Node, Object};
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, Tool};
use crate::routing::model::span::Offer;
use crate::routing::model::text::bounded_name;
use crate::routing::short_hash_of_parts;

const SCHEMAS: [&str; 5] =
    ["parameters", "inputSchema", "input_schema", "parameters_json_schema", "parametersJsonSchema"];

/// Where a span has its tools.
#[derive(Default)]
pub struct Listed<'a> {
    /// Each item has one attribute with a definition or a list of them, or else an attribute for each field.
    items: Vec<Attributes<'a>>,
    /// pydantic-ai's own account of the request, which names each tool's toolset.
    toolsets: Option<Value<'a>>,
    pub is_cut: bool,
}

impl<'a> Listed<'a> {
    pub fn in_one(record: &Record<'a>, key: &str) -> Self {
        let items = Vec::from_iter(record.attributes.get(key).map(|value| Attributes(vec![("", value)])));
        let is_cut = items.is_empty() && record.has_dropped_attributes;
        Self { items, toolsets: record.attributes.get("model_request_parameters"), is_cut }
    }

    pub fn numbered(record: &Record<'a>, list: &str) -> Self {
        let items = record.attributes.numbered(list);
        // Python's SDK drops from the start, so the list is whole if something that came before it is left.
        let is_first = record.attributes.0.first().is_some_and(|(key, _)| key.starts_with(list));
        let lacks_start = record.has_dropped_attributes && (is_first || !items.contains_key(&0));
        Self {
            items: items.into_values().collect(),
            toolsets: None,
            is_cut: lacks_start || record.may_lack_end_of(list),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Equal for two spans that list the same.
    fn key(&self) -> Vec<u8> {
        let values = self.items.iter().flat_map(|item| &item.0).map(|(_, value)| value.encoded());
        // The instructions come after the tools, and may differ at each call. So may the length that comes first.
        let toolsets = self.toolsets.map(Value::encoded).map(|all| {
            let find = |word: &str| memchr::memmem::find(all, word.as_bytes());
            all.get(find("function_tools").unwrap_or(0)..find("instruction_parts").unwrap_or(all.len())).unwrap_or(all)
        });
        values.chain(toolsets).collect::<Vec<_>>().concat()
    }
}

#[derive(Default)]
pub struct Offers {
    /// Each comes with whether a part of it could not be read.
    known: HashMap<Vec<u8>, (Option<Arc<Offer>>, bool)>,
    /// How many JSON values the offers hold.
    pub values: usize,
}

impl Offers {
    /// The offer, and whether tools may be missing from it.
    pub fn read(&mut self, listed: &Listed) -> (Option<Arc<Offer>>, bool) {
        let (offer, is_broken) = self.known.entry(listed.key()).or_insert_with(|| {
            let mut reader = Reader { tools: Vec::new(), is_broken: false, values: &mut self.values };
            listed.items.iter().for_each(|item| reader.add_item(item));
            let Reader { tools, is_broken, .. } = reader;
            (offer(tools, listed.toolsets).map(Arc::new), is_broken)
        });
        (offer.clone(), *is_broken || listed.is_cut)
    }
}

struct Reader<'a> {
    tools: Vec<Tool>,
    is_broken: bool,
    values: &'a mut usize,
}

impl Reader<'_> {
    fn add_item(&mut self, item: &Attributes) {
        if let Some(name) = item.text("name") {
            let schema = item.text("parameters").or_else(|| item.text("input_schema"));
            return self.add_tool(&name, item.text("description").as_deref(), schema.as_deref());
        }
        let value = item.get("").or_else(|| item.get("tool.json_schema"));
        self.add_json(value.and_then(Value::text).unwrap_or_default().trim(), 4);
    }

    /// Reads a definition, a list of them, or an object that holds such a list. Any may be JSON within a string.
    fn add_json(&mut self, text: &str, levels_left: usize) {
        let mut add_each = |items: &mut dyn Iterator<Item = Node>| {
            for item in items.take(MAX_TOOLS + 1).take_while(|_| levels_left > 0) {
                self.add_json(&item.text().unwrap_or(item.raw().into()), levels_left - 1);
            }
        };
        let Some(entry) = json::object(text) else {
            let mut items = json::array(text).peekable();
            let is_list = items.peek().is_some() || text == "[]";
            add_each(&mut items);
            self.is_broken |= !is_list;
            return;
        };
        match first_of(&entry, &["tools", "functionDeclarations", "function_declarations"]) {
            Some(list) => add_each(&mut list.items()),
            None => self
                .add_definition(&first_of(&entry, &["function", "toolSpec"]).and_then(Node::object).unwrap_or(entry)),
        }
    }

    /// A provider's own tool, such as its web search, may have no name.
    fn add_definition(&mut self, definition: &Object) {
        if let Some(name) = definition.text("name") {
            let schema = first_of(definition, &SCHEMAS).map(|schema| schema.text().unwrap_or(schema.raw().into()));
            self.add_tool(&name, definition.text("description").as_deref(), schema.as_deref());
        }
    }

    fn add_tool(&mut self, name: &str, description: Option<&str>, schema: Option<&str>) {
        if self.tools.len() == MAX_TOOLS || *self.values > super::MAX_KEPT_VALUES {
            self.is_broken = true;
            return;
        }
        let schema = schema.and_then(json::object).and_then(|schema| schema.node().pruned_value());
        let schema = schema.unwrap_or_else(|| json!({"type": "object"}));
        *self.values += 3 + json::count_values(&schema.to_string());
        let mut entry = json!({"name": bounded_name(name), "description": description});
        entry["inputSchema"] = schema;
        self.tools.extend(Tool::from_listing(entry));
    }
}

fn offer(tools: Vec<Tool>, toolsets: Option<Value>) -> Option<Offer> {
    if tools.is_empty() {
        return None;
    }
    let (catalog, mut servers) = (Catalog::new(tools), BTreeMap::new());
    let request = toolsets.and_then(Value::text).unwrap_or_default();
    let described = json::object(&request).and_then(|request| request.get("function_tools"));
    for tool in described.into_iter().flat_map(Node::items).take(MAX_TOOLS).filter_map(Node::object) {
        // An agent's own tools are in `<agent>`.
        if let Some((name, toolset)) = tool.text("name").zip(tool.text("toolset_id"))
            && !toolset.starts_with('<')
        {
            servers.insert(bounded_name(&name), bounded_name(&toolset));
        }
    }
    let names = servers.iter().flat_map(|(tool, server)| ["\0", tool, "\0", server]);
    let hash = short_hash_of_parts([catalog.hash()].into_iter().chain(names));
    Some(Offer { hash, tools: catalog.tools().to_vec(), servers })
}
