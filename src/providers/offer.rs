//! A question's tools in a form that every provider takes. One tool that a provider refuses fails the whole request.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::dialect::items;
use super::stub;
use crate::routing::model::catalog::Tool;
use crate::routing::model::question::{Question, ToolId};
use crate::routing::model::text::head;

/// Leaves room for the prefix that Claude Code adds.
const LONGEST_NAME: usize = 56;
/// How much of a server's name stands before its tools' names, where there are several servers.
const LONGEST_PREFIX: usize = 20;
const DEEPEST: usize = 12;
/// How many `$ref`s one tool may have written out. Those that refer to each other would grow without end.
const MOST_REFERENCES: usize = 40;
const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// What tells a model which arguments a tool wants. Bounds and patterns do not, and some providers refuse them.
const KEPT: [&str; 6] = ["type", "description", "title", "enum", "const", "default"];

pub struct Offered {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub server: String,
    pub true_name: String,
}

/// A call's arguments under the tool's own names, of which some may have been offered under others.
pub fn true_arguments(tool: &Tool, arguments: &Value) -> Value {
    let names = parameter_names(&tool.input_schema);
    let restore = |name| names.iter().find(|(_, legal)| legal == name).map_or(name, |(own, _)| own).clone();
    arguments.as_object().into_iter().flatten().map(|(name, value)| (restore(name), value.clone())).collect()
}

#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Offered>,
    /// Names the tools' bytes, for providers' prompt caches.
    pub hash: String,
}

impl Offer {
    pub fn new(question: &Question) -> Self {
        let full_name = |(server, tool): (&str, &Tool)| match question.servers.len() {
            1 => tool.name.clone(),
            _ => format!("{}__{}", head(server, LONGEST_PREFIX), tool.name),
        };
        let names = legal_names(&Vec::from_iter(question.tools().map(full_name)));
        let offered = |((server, tool), name): ((&str, &Tool), String)| Offered {
            name,
            description: tool.description.clone().unwrap_or_default(),
            schema: arguments(&tool.input_schema),
            server: server.into(),
            true_name: tool.name.clone(),
        };
        Self { tools: question.tools().zip(names).map(offered).collect(), hash: question.tools_hash() }
    }

    /// The tools as most protocols list them, which differ only in the key for the schema.
    pub fn listing(&self, schema_key: &str) -> Vec<Value> {
        let listed =
            |tool: &Offered| json!({"name": tool.name, "description": tool.description, schema_key: tool.schema});
        self.tools.iter().map(listed).collect()
    }

    pub fn tool(&self, offered: &str) -> Option<&Offered> {
        self.tools.iter().find(|tool| tool.name == offered)
    }

    /// The tool that a model means in its own words, where it may add its provider's prefix or drop the server's.
    pub fn meant_by(&self, written: &str) -> Option<&Offered> {
        let name = written.trim_start_matches(stub::PREFIX).trim_start_matches("functions.");
        let mut namesakes = self.tools.iter().filter(|tool| tool.true_name == name);
        self.tool(written).or(self.tool(name)).or_else(|| namesakes.next().filter(|_| namesakes.next().is_none()))
    }

    pub fn id_of(&self, written: &str) -> Option<ToolId> {
        self.meant_by(written).map(|tool| ToolId::new(&tool.server, &tool.true_name))
    }

    pub fn name_of(&self, id: &ToolId) -> Option<&str> {
        self.tools.iter().find(|tool| id.on(&tool.server) == Some(&tool.true_name)).map(|tool| tool.name.as_str())
    }
}

/// One to one. A name that is legal keeps itself.
fn legal_names(names: &[String]) -> Vec<String> {
    let legal = |name: &str| {
        let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
        let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
        lead.into_iter().chain(rest).take(LONGEST_NAME).collect::<String>()
    };
    let (own, mut taken): (HashSet<&String>, HashSet<String>) = (names.iter().collect(), HashSet::new());
    let mut given = Vec::new();
    for name in names {
        let plain = legal(name);
        let numbered = (2..).map(|number| format!("{}_{number}", &plain[..plain.len().min(LONGEST_NAME - 6)]));
        let takes = |new: &String| (new == name || !own.contains(new)) && taken.insert(new.clone());
        given.extend(std::iter::once(plain.clone()).chain(numbered).find(takes));
    }
    given
}

/// The name of each of a schema's properties, with the one under which it is offered.
fn parameter_names(schema: &Value) -> Vec<(String, String)> {
    let own: Vec<String> = schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
    own.iter().cloned().zip(legal_names(&own)).collect()
}

/// A schema as a plain object: its unions merged, requiring only what every branch does.
fn arguments(root: &Value) -> Value {
    let (properties, mut required) = flatten(&simplify(root, root, 0, &mut 0));
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    json!({"type": "object", "properties": properties, "required": required})
}

/// `references` counts the `$ref`s that have been met below the `root`.
fn simplify(root: &Value, schema: &Value, depth: usize, references: &mut usize) -> Value {
    let Some(members) = schema.as_object().filter(|_| depth <= DEEPEST) else { return json!({}) };
    // Only local references are followed; nothing is fetched.
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    *references += usize::from(target.is_some());
    let mut simple = match target {
        Some(target) if *references <= MOST_REFERENCES => simplify(root, target, depth + 3, references),
        _ => json!({}),
    };
    let mut inner = |schema| simplify(root, schema, depth + 1, references);
    for (key, value) in members.iter().filter(|(key, _)| KEPT.contains(&key.as_str())) {
        simple[key] = value.clone();
    }
    for key in UNIONS.into_iter().filter(|key| schema[key].is_array()) {
        simple[key] = items(&schema[key]).iter().map(&mut inner).collect();
    }
    let names = parameter_names(schema);
    for (own, legal) in &names {
        simple["properties"][legal] = inner(&schema["properties"][own]);
    }
    if let Some(required) = schema["required"].as_array() {
        let legal = |name: &Value| names.iter().find(|(own, _)| name == own).map(|(_, legal)| json!(legal));
        simple["required"] = required.iter().map(|name| legal(name).unwrap_or(name.clone())).collect();
    }
    let is_array = simple["type"] == "array" || items(&simple["type"]).contains(&"array".into());
    if is_array && (schema["items"].is_object() || simple["items"].is_null()) {
        simple["items"] = inner(&schema["items"]);
    }
    simple
}

fn flatten(schema: &Value) -> (Map<String, Value>, Vec<Value>) {
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = items(&schema["required"]).to_vec();
    for key in UNIONS {
        let branches: Vec<_> = items(&schema[key]).iter().map(flatten).collect();
        for (own, names) in &branches {
            own.iter().for_each(|(name, property)| _ = properties.entry(name).or_insert_with(|| property.clone()));
            for name in
                names.iter().filter(|name| key == "allOf" || branches.iter().all(|(_, others)| others.contains(name)))
            {
                if !required.contains(name) {
                    required.push(name.clone());
                }
            }
        }
    }
    (properties, required)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_root_union_requires_only_what_every_branch_does() {
        let branch = |name: &str| json!({"properties": {"id": {"type": "string", "pattern": "x"}, name: {"type": "array"}}, "required": ["id", name]});
        let schema =
            json!({"$schema": "x", "oneOf": [branch("a b"), {"$ref": "#/$defs/B"}], "$defs": {"B": branch("b")}});
        let list = json!({"type": "array", "items": {}});
        assert_eq!(
            arguments(&schema),
            json!({"type": "object", "properties": {"id": {"type": "string"}, "a_b": list, "b": list}, "required": ["id"]})
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_small() {
        let properties: Map<String, Value> = (0..20).map(|n| (format!("p{n}"), json!({"$ref": "#"}))).collect();
        let simple = arguments(&json!({"properties": properties})).to_string();
        assert!(simple.len() < 20_000 && !simple.contains("$ref"), "{}", simple.len());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn names_become_legal_and_stay_distinct(names in prop::collection::btree_set("a[._]b(_2)?|[9é]?x{0,2}|y{54,70}", 1..12)) {
            let given = legal_names(&Vec::from_iter(names.clone()));
            let legal = regex::Regex::new("^[A-Za-z_][A-Za-z0-9_-]{0,55}$").unwrap();
            prop_assert!(given.iter().all(|name| legal.is_match(name)), "{given:?}");
            prop_assert!(names.iter().zip(&given).all(|(name, new)| name == new || !legal.is_match(name)));
            prop_assert_eq!(given.into_iter().collect::<std::collections::BTreeSet<_>>().len(), names.len());
        }
    }
}
