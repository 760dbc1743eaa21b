//! A server's tools, as its host was told of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::steady;

/// The argument that `--capture` adds to each tool. No catalogue holds it and no server sees it.
pub const REQUEST_ARGUMENT: &str = "routewatch_request";

/// A longer list is not recorded or tested. Hosts stop at a few hundred.
pub const MAX_TOOLS: usize = 5000;
/// The most characters of a server's instructions that are recorded.
pub const MAX_INSTRUCTIONS: usize = 16_000;
/// The hash of a list that has only names begins so, which keeps it apart from every whole catalogue.
const ONLY_NAMES: &str = "names-";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, rename = "inputSchema", alias = "input_schema")]
    pub input_schema: Value,
    /// Whether the tool is for an app's own interface alone. Most hosts keep such a tool from their model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_app_only: bool,
}

impl Tool {
    /// Reads one entry of a `tools/list` result. Only a missing name makes it no tool.
    pub fn from_listing(mut entry: Value) -> Option<Self> {
        // Python's SDK saves a list with the second spelling.
        let key = if entry.get("inputSchema").is_some() { "inputSchema" } else { "input_schema" };
        let mut input_schema = entry.get_mut(key).map(Value::take).unwrap_or_default();
        forget_request_argument(&mut input_schema);
        Some(Self {
            name: entry.get("name")?.as_str()?.to_owned(),
            description: entry.get("description").and_then(Value::as_str).map(str::to_owned),
            input_schema,
            is_app_only: entry["_meta"]["ui"]["visibility"].as_array().is_some_and(|to| !to.contains(&"model".into())),
        })
    }

    /// The text from which a catalogue's hash is made.
    pub fn canonical(mut self) -> String {
        self.input_schema.sort_all_objects();
        let parts = Value::Array(vec![self.name.into(), self.description.into(), self.input_schema]);
        format!("{parts}{}", if self.is_app_only { "app" } else { "" })
    }

    /// Whether hosts are known to drop or mangle such a tool: for a root that is no plain object, or for a long name.
    pub fn is_at_risk(&self) -> bool {
        !self.has_plain_schema() || self.has_long_name()
    }

    pub fn has_long_name(&self) -> bool {
        self.name.chars().count() > 64
    }

    /// Its description, which is empty if it has none.
    pub fn text(&self) -> &str {
        self.description.as_deref().unwrap_or_default()
    }

    /// Spaces, dots and dashes are no description.
    pub fn is_described(&self) -> bool {
        self.text().contains(char::is_alphanumeric)
    }

    pub fn has_plain_schema(&self) -> bool {
        self.input_schema["type"] == "object"
            && ["anyOf", "oneOf", "allOf", "$ref"].iter().all(|key| self.input_schema[key].is_null())
    }

    /// A parameter's description, which is empty if it has none. It is absent if the tool has no such parameter.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let parameter = self.input_schema["properties"][name].as_object()?;
        Some(parameter.get("description").and_then(Value::as_str).unwrap_or_default())
    }

    /// Whether its description differs from the other's, or that of a parameter that both have.
    pub fn is_reworded_from(&self, other: &Self) -> bool {
        let mut names = self.input_schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
        !steady::is_same(self.description.as_deref(), other.description.as_deref())
            || names
                .any(|name| other.parameter(name).is_some_and(|old| !steady::is_same(self.parameter(name), Some(old))))
    }

    /// Its schema, without the values that the server fills in at each start.
    pub fn steady_schema(&self) -> Value {
        let mut schema = self.input_schema.clone();
        steady::steady_schema(&mut schema, "");
        schema
    }

    /// A text that is the same for two tools just if they have the same wording.
    pub fn wording(&self) -> String {
        let description = self.description.as_deref().map(steady::steady);
        Self { name: self.name.clone(), description, input_schema: self.steady_schema(), ..*self }.canonical()
    }

    pub fn has_same_wording(&self, other: &Self) -> bool {
        self == other || self.wording() == other.wording()
    }

    pub fn has_required_arguments(&self) -> bool {
        self.input_schema["required"].as_array().is_some_and(|names| !names.is_empty())
    }
}

/// Whether a description says that its own tool is deprecated, and not one of its parameters or what it lists.
pub fn says_deprecated(description: &str) -> bool {
    let parameters = regex::regex!(r"\n[\W--\n]*(param )?[a-z]\w*[`* ]*(\(.*\))?[`* ]*(:| - ).*");
    regex::regex!(
        r"(?xi)
        (^|[.!。\n]|^[^.\n]*[\[(*]) \W*
            (deprecated|已?弃用|已棄用|已?废弃|非推奨|廃止予定|veraltet|obsol[eè]t[eoa]|déprécié|устарело|더\ 이상\ 사용되지\ 않음)
            (\s*([:.,;!\])*—–：，。】）-]|$) | \s+(use|in\ favou?r|since|alias)\b | \ tool[.:,;])
        | \b(this|the)\ (tool|function|method|endpoint)\ (is|has\ been)\ (now\ )?deprecated
        | \bthis\ tool\ (is\ (obsolete|no\ longer\ supported)|will\ be\ removed|(is|has\ been)\ superseded)"
    )
    .is_match(&parameters.replace_all(description, ""))
}

/// Undoes what a `--capture` proxy further along has added.
fn forget_request_argument(schema: &mut Value) {
    let mut waiting = vec![schema];
    while let Some(value) = waiting.pop() {
        match value {
            Value::Object(members) => {
                members.shift_remove(REQUEST_ARGUMENT);
                waiting.extend(members.values_mut());
            }
            Value::Array(items) => {
                items.retain(|item| item != REQUEST_ARGUMENT);
                waiting.extend(items);
            }
            _ => {}
        }
    }
}

/// Blank instructions are none, and long ones are cut.
pub fn kept_instructions(text: &str) -> Option<String> {
    Some(super::text::head(text.trim(), MAX_INSTRUCTIONS).replace('\0', " ")).filter(|text| !text.is_empty())
}

/// A catalogue's hash, from its tools' canonical texts.
pub fn hash_of<'a>(tools: impl Iterator<Item = &'a str>, instructions: Option<&'a str>) -> String {
    let mut parts: Vec<&str> = tools.collect();
    parts.sort_unstable();
    crate::routing::short_hash_of_parts(parts.into_iter().chain(instructions))
}

/// A catalogue as the spool and the store write it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Listing<T = Tool> {
    Tools(Vec<T>),
    WithInstructions { tools: Vec<T>, instructions: String },
}

impl<T> Listing<T> {
    pub fn of(tools: Vec<T>, instructions: Option<String>) -> Self {
        match instructions {
            Some(instructions) => Self::WithInstructions { tools, instructions },
            None => Self::Tools(tools),
        }
    }

    pub fn parts(self) -> (Vec<T>, Option<String>) {
        match self {
            Self::Tools(tools) => (tools, None),
            Self::WithInstructions { tools, instructions } => (tools, Some(instructions)),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Catalog {
    hash: String,
    tools: Vec<Tool>,
    instructions: Option<String>,
    /// The names that the server gave to two different tools. They are not stored.
    repeated_names: BTreeSet<String>,
    /// It takes many regular expressions to make, so it is made once.
    wording_hash: OnceLock<String>,
}

impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        (&self.hash, &self.tools, &self.instructions) == (&other.hash, &other.tools, &other.instructions)
    }
}

impl Catalog {
    pub fn new(tools: Vec<Tool>) -> Self {
        Self::with_instructions(tools, None)
    }

    /// Of two tools with one name the first counts.
    pub fn with_instructions(mut tools: Vec<Tool>, instructions: Option<String>) -> Self {
        let (mut firsts, mut repeated_names) = (HashMap::new(), BTreeSet::new());
        for tool in &tools {
            if *firsts.entry(tool.name.clone()).or_insert(tool) != tool {
                repeated_names.insert(tool.name.clone());
            }
        }
        let mut names: HashSet<String> = firsts.into_keys().collect();
        tools.retain(|tool| names.remove(&tool.name));
        let canonical: Vec<String> = tools.iter().cloned().map(Tool::canonical).collect();
        let hash = hash_of(canonical.iter().map(String::as_str), instructions.as_deref());
        Self { hash, tools, instructions, repeated_names, wording_hash: OnceLock::new() }
    }

    /// The same server's list, with other tools and instructions.
    pub fn changed_to(&self, tools: Vec<Tool>, instructions: Option<String>) -> Self {
        Self { repeated_names: self.repeated_names.clone(), ..Self::with_instructions(tools, instructions) }
    }

    pub fn repeated_names(&self) -> &BTreeSet<String> {
        &self.repeated_names
    }

    /// For a list that routewatch has asked for itself.
    pub fn from_listed(tools: Vec<Tool>, instructions: Option<&str>) -> Self {
        Self::with_instructions(tools, instructions.and_then(kept_instructions))
    }

    /// For the tools' names that a transcript shows, without their descriptions and parameters.
    pub fn of_names(names: impl Iterator<Item = String>, instructions: Option<String>) -> Self {
        let tool = |name| Tool { name, input_schema: serde_json::json!({"type": "object"}), ..Tool::default() };
        let list = Self::with_instructions(names.map(tool).collect(), instructions);
        Self { hash: format!("{ONLY_NAMES}{}", list.hash), ..list }
    }

    pub fn has_only_names(&self) -> bool {
        self.hash.starts_with(ONLY_NAMES)
    }

    pub fn stored(hash: &str, listing: Listing) -> Self {
        let (tools, instructions) = listing.parts();
        Self { hash: hash.to_owned(), tools, instructions, ..Self::default() }
    }

    pub fn listing(&self) -> Listing {
        Listing::of(self.tools.clone(), self.instructions.clone())
    }

    /// The catalogue less some tools, or `None` if it has none of them.
    pub fn without(&self, is_hidden: impl Fn(&Tool) -> bool) -> Option<Self> {
        let (hidden, shown): (Vec<&Tool>, Vec<&Tool>) = self.tools.iter().partition(|tool| is_hidden(tool));
        let names: Vec<&str> = hidden.iter().map(|tool| tool.name.as_str()).collect();
        let mark = if self.has_only_names() { ONLY_NAMES } else { "" };
        (!names.is_empty()).then(|| Self {
            hash: format!("{mark}{}", crate::routing::short_hash(format!("{} {names:?}", self.hash))),
            tools: shown.into_iter().cloned().collect(),
            instructions: self.instructions.clone(),
            ..Self::default()
        })
    }

    /// What the server tells a host's model about itself.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// Names the content. The order of tools and keys is left out: some servers shuffle both at each start.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Whether the two differ at most in values that the server fills in at each start, such as a count or a date.
    pub fn has_same_wording(&self, other: &Self) -> bool {
        self.hash == other.hash || self.wording_hash() == other.wording_hash()
    }

    /// It is equal for catalogues that have the same wording.
    pub fn wording_hash(&self) -> &str {
        self.wording_hash.get_or_init(|| {
            let tools: Vec<String> = self.tools.iter().map(Tool::wording).collect();
            hash_of(tools.iter().map(String::as_str), self.instructions().map(steady::steady).as_deref())
        })
    }

    pub fn has_same_instructions(&self, other: &Self) -> bool {
        steady::is_same(self.instructions(), other.instructions())
    }

    /// Whether it words its instructions, or a tool that both have, differently from the other.
    pub fn rewords(&self, other: &Self) -> bool {
        let is_reworded = |tool: &Tool| other.tool(&tool.name).is_some_and(|old| tool.is_reworded_from(old));
        !self.has_same_instructions(other) || self.tools.iter().any(is_reworded)
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn catalog(entries: Value) -> Catalog {
        Catalog::new(entries.as_array().unwrap().iter().cloned().filter_map(Tool::from_listing).collect())
    }

    #[test]
    fn the_hash_follows_wording_and_ignores_order() {
        let one = catalog(json!([{"name": "a", "inputSchema": {"type": "object", "title": "A"}}, {"name": "b"}]));
        let shuffled = catalog(json!([{"name": "b"}, {"name": "a", "inputSchema": {"title": "A", "type": "object"}}]));
        let reworded = catalog(json!([
            {"name": "a", "inputSchema": {"type": "object", "title": "A"}},
            {"name": "b", "description": "B"}
        ]));
        assert_eq!(one.hash(), shuffled.hash());
        assert_ne!(one.hash(), reworded.hash());
    }

    #[test]
    fn the_capture_argument_is_no_part_of_a_tool() {
        let schema = json!({"properties": {"routewatch_request": {}, "path": {}}, "required": ["routewatch_request"]});
        let tool = Tool::from_listing(json!({"name": "a", "description": 7, "inputSchema": schema})).unwrap();
        assert_eq!(tool.input_schema, json!({"properties": {"path": {}}, "required": []}));
        assert_eq!(tool.description, None);
        assert!(!tool.has_required_arguments());
    }
}
