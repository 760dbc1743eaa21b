//! An overlay as edits of a tool list.

use std::ops::Range;

use super::Edit;
use crate::json::Node;
use crate::routing::overlay::{Change, Overlay};

/// Returns the tools that stay. They were read from `text`.
pub fn apply<'a>(overlay: &Overlay, tools: &[Node<'a>], text: &str, edits: &mut Vec<Edit>) -> Vec<Node<'a>> {
    // An event's data must keep its number of lines.
    let replace = |range: Range<usize>, new: &str| {
        let newlines = "\n".repeat(text[range.clone()].matches('\n').count());
        (range, format!("{new}{newlines}").into_bytes())
    };
    let mut kept = Vec::new();
    for (place, &node) in tools.iter().enumerate() {
        let (tool, span) = (node.object().unwrap_or_default(), node.span_in(text));
        match tool.text("name").and_then(|name| overlay.change(&name)) {
            // With it goes the comma before it, or after it while it is first.
            Some(Change::Hide) if kept.is_empty() => {
                edits.push(replace(
                    span.start..tools.get(place + 1).map_or(span.end, |next| next.span_in(text).start),
                    "",
                ));
                continue;
            }
            Some(Change::Hide) => {
                edits.push(replace(tools[place - 1].span_in(text).end..span.end, ""));
                continue;
            }
            Some(Change::Describe(description)) => {
                let description = serde_json::Value::from(description.as_str()).to_string();
                edits.push(match tool.get("description") {
                    Some(old) => replace(old.span_in(text), &description),
                    None => replace(span.start + 1..span.start + 1, &format!("\"description\":{description},")),
                });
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
    use crate::routing::catalog::{Catalog, Tool};
    use crate::routing::overlay::Entry;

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
                listed.push([json!({"name": name}), json!({"description": "old", "name": name}), json!({"name": name, "description": [1]})][shape].clone());
                let change = [None, Some(Change::Hide), Some(Change::Describe(new))][fate].clone();
                overlay.0.extend(change.map(|change| (name, Entry { change, was: None })));
            }
            let list = json!({"tools": listed});
            let (text, mut edits) = (if is_pretty { format!("{list:#}") } else { list.to_string() }, Vec::new());
            apply(&overlay, &json::object(&text).unwrap().get("tools").unwrap().items(), &text, &mut edits);
            let sent = super::super::splice(text.as_bytes(), edits);
            prop_assert_eq!(catalog(&sent), overlay.apply(&catalog(text.as_bytes())));
            prop_assert_eq!(sent.split(|&byte| byte == b'\n').count(), text.split('\n').count());
        }
    }
}
