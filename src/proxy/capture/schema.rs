//! Finds where an input schema must name the capture argument for a call that carries it to be valid.

use crate::json::{Node, Object};
use crate::routing::catalog::REQUEST_ARGUMENT;

/// More subschemas than this for one tool's arguments means a cycle, or no tool that a model could use.
const MAX_SUBSCHEMAS: usize = 256;

/// Text to put just inside the opening bracket of a node.
pub struct Insertion<'a> {
    pub into: Node<'a>,
    pub text: String,
}

/// What to insert, or why the tool must stay as it is.
pub fn insertions<'a>(schema: Node<'a>, property: &str, required: bool) -> Result<Vec<Insertion<'a>>, &'static str> {
    let root = schema.object().ok_or("it has no input schema")?;
    if root.get("type").is_some_and(|kind| !kind.raw().contains("\"object\"")) {
        return Err("its input is not an object");
    }
    let mut walk = Walk { schema, found: Vec::new(), references: Vec::new() };
    walk.visit(schema, 0)?;
    let mut insertions = Vec::new();
    if required && !root.child("properties").keys().any(|key| key == REQUEST_ARGUMENT) {
        insertions.push(match root.get("required").filter(|names| names.raw().starts_with('[')) {
            Some(names) => Insertion { into: names, text: format!("\"{REQUEST_ARGUMENT}\"") },
            None => Insertion { into: schema, text: format!("\"required\":[\"{REQUEST_ARGUMENT}\"]") },
        });
    }
    for &node in &walk.found {
        let object = node.object().unwrap_or_default();
        let is_root = same(node, schema);
        if object.child("properties").get(REQUEST_ARGUMENT).is_some() || !(is_root || is_closed(&object)) {
            continue;
        }
        // There the model could put the argument inside another, where it would reach the server.
        if walk.is_used_within(node) {
            return Err("its arguments' schema is also used inside an argument");
        }
        let member = format!("\"{REQUEST_ARGUMENT}\":{property}");
        insertions.push(match object.get("properties") {
            Some(properties) if properties.object().is_some() => Insertion { into: properties, text: member },
            Some(_) => return Err("its `properties` is not an object"),
            None => Insertion { into: node, text: format!("\"properties\":{{{member}}}") },
        });
    }
    Ok(insertions)
}

fn same(one: Node, other: Node) -> bool {
    std::ptr::eq(one.raw(), other.raw())
}

fn is_closed(schema: &Object) -> bool {
    let limits = |key| schema.get(key).is_some_and(|rule| !matches!(rule.raw(), "true" | "{}"));
    limits("additionalProperties") || limits("unevaluatedProperties")
}

/// Collects the subschemas that apply to the arguments object itself.
struct Walk<'a> {
    schema: Node<'a>,
    found: Vec<Node<'a>>,
    /// The `$ref` values that were followed to them.
    references: Vec<Node<'a>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: Node<'a>, depth: usize) -> Result<(), &'static str> {
        let Some(object) = node.object().filter(|_| !self.found.iter().any(|&seen| same(seen, node))) else {
            return Ok(());
        };
        if depth > 32 || self.found.len() >= MAX_SUBSCHEMAS {
            return Err("its schema has too many branches");
        }
        if constrains_names(&object) {
            return Err("its schema limits the names or the number of arguments");
        }
        self.found.push(node);
        let dependents = object.child("dependentSchemas");
        let mut branches: Vec<Node> = dependents.keys().filter_map(|key| dependents.get(key)).collect();
        branches.extend(["oneOf", "anyOf", "allOf"].iter().filter_map(|key| object.get(key)).flat_map(Node::items));
        branches.extend(["if", "then", "else", "not"].iter().filter_map(|key| object.get(key)));
        if let Some(reference) = object.get("$ref") {
            branches.push(self.resolve(reference).ok_or("its schema refers to one that it does not hold")?);
            self.references.push(reference);
        }
        branches.into_iter().try_for_each(|branch| self.visit(branch, depth + 1))
    }

    fn resolve(&self, reference: Node<'a>) -> Option<Node<'a>> {
        let reference = reference.text()?;
        let mut steps = reference.strip_prefix('#')?.split('/');
        steps.next().filter(|anchor| anchor.is_empty())?;
        steps.try_fold(self.schema, |node, step| {
            let key =
                percent_encoding::percent_decode_str(step).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
            match node.object() {
                Some(object) => object.get(&key),
                None => node.items().get(key.parse::<usize>().ok()?).copied(),
            }
        })
    }

    /// Whether some `$ref` that the walk did not follow leads to `target`, or to a schema that applies it.
    fn is_used_within(&self, target: Node<'a>) -> bool {
        let mut others = Vec::new();
        references_in(self.schema, 0, &mut others);
        others.retain(|&other| !self.references.iter().any(|&followed| same(followed, other)));
        others.into_iter().filter_map(|other| self.resolve(other)).any(|start| {
            let mut inner = Walk { schema: self.schema, found: Vec::new(), references: Vec::new() };
            let _ = inner.visit(start, 0);
            inner.found.iter().any(|&node| same(node, target))
        })
    }
}

fn references_in<'a>(node: Node<'a>, depth: usize, found: &mut Vec<Node<'a>>) {
    if depth > 64 || !node.raw().contains("$ref") {
        return;
    }
    let object = node.object().unwrap_or_default();
    found.extend(object.get("$ref"));
    let children = object.keys().filter_map(|key| object.get(key)).chain(node.items());
    children.for_each(|child| references_in(child, depth + 1, found));
}

/// Whether naming one more property would not be enough to allow it.
fn constrains_names(schema: &Object) -> bool {
    let may_match = |pattern: &str| regex::Regex::new(pattern).map_or(true, |regex| regex.is_match(REQUEST_ARGUMENT));
    ["maxProperties", "const", "enum", "$dynamicRef"].iter().any(|key| schema.get(key).is_some())
        || schema.child("propertyNames").keys().any(|key| key != "type")
        || schema.child("patternProperties").keys().any(may_match)
}
