//! An overlay as edits of a tool list, and of the reply that has a server's instructions.

use std::ops::Range;

use super::Edit;
use crate::json::{Node, Object};
use crate::routing::model::overlay::Overlay;

/// An event's data must keep its number of lines.
pub fn replace(text: &str, range: Range<usize>, new: &str) -> Edit {
    let newlines = "\n".repeat(text[range.clone()].matches('\n').count());
    (range, format!("{new}{newlines}").into_bytes())
}

/// Gives an object's member a text, and adds the member if it is missing.
pub fn set(object: &Object, key: &str, new: &str, text: &str) -> Edit {
    let new = serde_json::Value::from(new).to_string();
    if let Some(old) = object.get(key) {
        return replace(text, old.span_in(text), &new);
    }
    let start = object.node().span_in(text).start + 1;
    let comma = if object.values().next().is_some() { "," } else { "" };
    replace(text, start..start, &format!("\"{key}\":{new}{comma}"))
}

/// Returns the tools that stay. All were read from `text`.
pub fn apply<'a>(overlay: &Overlay, tools: &[Node<'a>], text: &str, edits: &mut Vec<Edit>) -> Vec<Node<'a>> {
    let mut kept = Vec::new();
    for (place, &node) in tools.iter().enumerate() {
        let (tool, span) = (node.object().unwrap_or_default(), node.span_in(text));
        match tool.text("name").and_then(|name| overlay.tools.get(&*name)) {
            Some(entry) if entry.is_hidden => {
                // With it goes the comma before it, or after it while it is first.
                let range = if kept.is_empty() {
                    span.start..tools.get(place + 1).map_or(span.end, |next| next.span_in(text).start)
                } else {
                    tools[place - 1].span_in(text).end..span.end
                };
                edits.push(replace(text, range, ""));
                continue;
            }
            Some(entry) => {
                edits.extend(entry.description.as_ref().map(|new| set(&tool, "description", new, text)));
                let properties = tool.child("inputSchema").child("properties");
                for (name, new) in &entry.parameters {
                    let parameter = properties.get(name).and_then(Node::object);
                    edits.extend(parameter.map(|parameter| set(&parameter, "description", new, text)));
                }
            }
            None => {}
        }
        kept.push(node);
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::json;
    use crate::routing::model::catalog::{Catalog, Tool};
    use crate::routing::model::overlay::Entry;

    fn catalog(list: &[u8]) -> Catalog {
        let list: Value = serde_json::from_slice(list).unwrap();
        Catalog::new(list["tools"].as_array().unwrap().iter().cloned().filter_map(Tool::from_listing).collect())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_host_is_sent_the_catalogue_that_is_recorded(
            tools in prop::collection::vec((0..3usize, 0..3usize, "(?s).{0,5}"), 0..6),
            is_pretty: bool,
        ) {
            let (mut overlay, mut listed) = (Overlay::default(), Vec::new());
            for (place, (shape, fate, new)) in tools.into_iter().enumerate() {
                let name = format!("t{place}");
                let schema = json!({"properties": {"a": {}, "b": {"description": "old"}, "c": true, "d": {"type": "string"}}});
                listed.push([json!({"name": name}), json!({"description": "old", "name": name, "inputSchema": schema}), json!({"name": name, "description": [1]})][shape].clone());
                let parameters = ["a", "b", "c", "d", "e"].map(|name| (name.into(), new.clone())).into();
                let entry = Entry { is_hidden: fate == 1, description: Some(new), parameters, was: None };
                overlay.tools.extend((fate > 0).then_some((name, entry)));
            }
            let list = json!({"tools": listed});
            let (text, mut edits) = (if is_pretty { format!("{list:#}") } else { list.to_string() }, Vec::new());
            apply(&overlay, &json::object(&text).unwrap().get("tools").unwrap().items().collect::<Vec<_>>(), &text, &mut edits);
            let sent = super::super::splice(text.as_bytes(), edits).unwrap_or(text.clone().into());
            prop_assert_eq!(catalog(&sent), overlay.apply(&catalog(text.as_bytes())));
            prop_assert_eq!(sent.split(|&byte| byte == b'\n').count(), text.split('\n').count());
        }
    }
}
