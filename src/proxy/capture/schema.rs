//! Finds where an input schema must name the capture argument for a call that carries it to be valid.

use std::collections::HashSet;

use regex::RegexBuilder;

use crate::json::{Node, Object};
use crate::routing::model::catalog::REQUEST_ARGUMENT;

/// More subschemas than this for one tool's arguments means a cycle, or no tool that a model could use.
const MAX_SUBSCHEMAS: usize = 256;

/// The same for those of the arguments' own parts.
const MOST_WALKED: usize = 20_000;
const TOO_INTRICATE: &str = "its schema has too many branches";
/// The most that compiling one pattern may take, in bytes.
const LARGEST_PATTERN: usize = 256 << 10;

/// How many more bytes may be read for the schemas of one list. The relay waits meanwhile.
pub struct Effort(usize);

impl Default for Effort {
    fn default() -> Self {
        Self(128 << 20)
    }
}

impl Effort {
    fn spend(&mut self, bytes: usize) -> Result<(), &'static str> {
        self.0 = self.0.checked_sub(bytes).ok_or(TOO_INTRICATE)?;
        Ok(())
    }

    fn read<'a>(&mut self, node: Node<'a>) -> Result<Option<Object<'a>>, &'static str> {
        self.spend(node.raw().len()).map(|()| node.object())
    }
}

/// Each node into which something is to be inserted, with that text, or why the tool must stay as it is.
pub fn insertions<'a>(
    tool: &Object<'a>,
    property: &str,
    required: bool,
    effort: &mut Effort,
) -> Result<Vec<(Node<'a>, String)>, &'static str> {
    let root = tool.get("inputSchema").and_then(Node::object).ok_or("it has no input schema")?;
    let schema = root.node();
    if root.get("type").is_some_and(|kind| !kind.raw().contains("\"object\"")) {
        return Err("its input is not an object");
    }
    let applying = Walk::from(vec![schema], schema, effort)?;
    if applying.is_broken {
        return Err("its schema refers to one that it does not hold");
    } else if applying.found.len() > MAX_SUBSCHEMAS {
        return Err(TOO_INTRICATE);
    }
    let mut within = None;
    let mut insertions = Vec::new();
    if required && !root.child("properties").keys().any(|key| key == REQUEST_ARGUMENT) {
        insertions.push(match root.get("required").filter(|names| names.raw().starts_with('[')) {
            Some(names) => (names, format!("\"{REQUEST_ARGUMENT}\"")),
            None => (schema, format!("\"required\":[\"{REQUEST_ARGUMENT}\"]")),
        });
    }
    for &node in &applying.found {
        let object = node.object().unwrap_or_default();
        if constrains_names(&object, effort)? {
            return Err("its schema limits the names or the number of arguments");
        }
        let is_root = place(node) == place(schema);
        if object.child("properties").get(REQUEST_ARGUMENT).is_some() || !(is_root || is_closed(&object)) {
            continue;
        }
        // There the model could put the argument inside another, where it would reach the server.
        let within = match &within {
            Some(within) => within,
            None => within.insert(applying.of_other_references(schema, effort)?),
        };
        if within.seen.contains(&place(node)) {
            return Err("its arguments' schema is also used inside an argument");
        }
        let member = format!("\"{REQUEST_ARGUMENT}\":{property}");
        insertions.push(match object.get("properties") {
            Some(properties) if properties.object().is_some() => (properties, member),
            Some(_) => return Err("its `properties` is not an object"),
            None => (node, format!("\"properties\":{{{member}}}")),
        });
    }
    Ok(insertions)
}

/// Tells a node from an equal one elsewhere in the text.
fn place(node: Node) -> usize {
    node.raw().as_ptr().addr()
}

fn is_closed(schema: &Object) -> bool {
    let limits = |key| schema.get(key).is_some_and(|rule| !matches!(rule.raw(), "true" | "{}"));
    limits("additionalProperties") || limits("unevaluatedProperties")
}

/// The subschemas that apply to the same value as some first ones do.
#[derive(Default)]
struct Walk<'a> {
    found: Vec<Node<'a>>,
    /// The places of those, and of the `$ref` values that were followed to them.
    seen: HashSet<usize>,
    /// Whether a `$ref` led nowhere.
    is_broken: bool,
}

impl<'a> Walk<'a> {
    fn from(mut waiting: Vec<Node<'a>>, schema: Node<'a>, effort: &mut Effort) -> Result<Self, &'static str> {
        let mut walk = Self::default();
        while let Some(node) = waiting.pop() {
            if !walk.seen.insert(place(node)) {
                continue;
            }
            let Some(object) = effort.read(node)? else { continue };
            walk.found.push(node);
            let dependents = object.child("dependentSchemas");
            let listed = ["oneOf", "anyOf", "allOf"].iter().filter_map(|key| object.get(key)).flat_map(Node::items);
            let single = ["if", "then", "else", "not"].iter().filter_map(|key| object.get(key));
            let branches = dependents.values().chain(listed).chain(single);
            waiting.extend(branches.filter(|branch| branch.raw().starts_with('{')).take(MOST_WALKED));
            if let Some(reference) = object.get("$ref") {
                walk.seen.insert(place(reference));
                let target = resolve(reference, schema, effort)?;
                walk.is_broken |= target.is_none();
                waiting.extend(target);
            }
            if walk.seen.len() + waiting.len() > MOST_WALKED {
                return Err(TOO_INTRICATE);
            }
        }
        Ok(walk)
    }

    /// Where the `$ref` values lead that this walk did not follow.
    fn of_other_references(&self, schema: Node<'a>, effort: &mut Effort) -> Result<Self, &'static str> {
        let (mut targets, mut known) = (Vec::new(), HashSet::new());
        for reference in schema.texts_of("\"$ref\"").filter(|&reference| !self.seen.contains(&place(reference))) {
            if known.insert(reference.raw()) {
                effort.spend(schema.raw().len())?;
                targets.extend(resolve(reference, schema, effort)?);
            }
        }
        Self::from(targets, schema, effort)
    }
}

fn resolve<'a>(reference: Node, schema: Node<'a>, effort: &mut Effort) -> Result<Option<Node<'a>>, &'static str> {
    let pointer = reference.text().unwrap_or_default();
    let mut steps = pointer.split('/');
    let mut found = (steps.next() == Some("#")).then_some(schema);
    while let (Some(node), Some(step)) = (found, steps.next()) {
        let key = percent_encoding::percent_decode_str(step).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
        found = match effort.read(node)? {
            Some(object) => object.get(&key),
            None => key.parse().ok().and_then(|index| node.items().nth(index)),
        };
    }
    Ok(found)
}

/// Whether naming one more property would not be enough to allow it.
fn constrains_names(schema: &Object, effort: &mut Effort) -> Result<bool, &'static str> {
    for pattern in schema.child("patternProperties").keys() {
        effort.spend(LARGEST_PATTERN)?;
        let regex =
            (pattern.len() <= 1000).then(|| RegexBuilder::new(&pattern).size_limit(LARGEST_PATTERN).build().ok());
        if regex.flatten().is_none_or(|regex| regex.is_match(REQUEST_ARGUMENT)) {
            return Ok(true);
        }
    }
    Ok(["maxProperties", "const", "enum", "$dynamicRef"].iter().any(|key| schema.get(key).is_some())
        || schema.child("propertyNames").keys().any(|key| key != "type"))
}
