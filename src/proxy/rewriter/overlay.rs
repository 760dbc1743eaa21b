//! An overlay as edits of a tool list.

use super::Edits;
use crate::json::Node;
use crate::routing::model::overlay::Overlay;

/// Returns the tools that stay.
pub fn apply<'a>(overlay: &Overlay, tools: &[Node<'a>], edits: &mut Edits) -> Vec<Node<'a>> {
    let (mut kept, text) = (Vec::new(), edits.text);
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
                edits.replace(range, "");
                continue;
            }
            Some(entry) => {
                if let Some(new) = &entry.description {
                    edits.set(&tool, "description", new);
                }
                let properties = tool.child("inputSchema").child("properties");
                for (name, new) in &entry.parameters {
                    if let Some(parameter) = properties.get(name).and_then(Node::object) {
                        edits.set(&parameter, "description", new);
                    }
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
            let text = if is_pretty { format!("{list:#}") } else { list.to_string() };
            let mut edits = Edits::of(&text);
            apply(&overlay, &json::object(&text).unwrap().get("tools").unwrap().items().collect::<Vec<_>>(), &mut edits);
            let sent = edits.splice(text.as_bytes()).unwrap_or(text.clone().into());
            prop_assert_eq!(catalog(&sent), overlay.apply(&catalog(text.as_bytes())));
            prop_assert_eq!(sent.split(|&byte| byte == b'\n').count(), text.split('\n').count());
        }
    }
}
