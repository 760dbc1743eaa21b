//! The overlay file: `instructions`, and under `tools` each one's `description` and `parameters`, or `hide: true`.

use anyhow::Result;

use crate::document::render::inline;
use crate::document::{Document, Part};
use crate::routing::model::catalog::MAX_INSTRUCTIONS;
use crate::routing::model::overlay::{Entry, Overlay};

const HEADING: &str = "# For `routewatch wrap --overlay`, `proxy` and `eval`. `was` is the server's own text.\n";

pub fn read(document: &Document) -> Result<Overlay> {
    let root = document.root();
    if root.get("tools").is_none() && root.get("instructions").is_none() {
        return Err(root.error("it needs `tools`, with an entry for each tool to change, or `instructions`"));
    }
    root.refuse_others(&["tools", "instructions"])?;
    let tools = root.get("tools").map(|tools| tools.members()).transpose()?.unwrap_or_default();
    Ok(Overlay {
        instructions: root.get("instructions").map(|part| instructions(&part)).transpose()?,
        tools: tools.into_iter().map(|(name, part)| Ok((name.to_owned(), entry(&part)?))).collect::<Result<_>>()?,
    })
}

fn instructions(part: &Part) -> Result<String> {
    let text = part.as_text()?.trim();
    match text.chars().count() {
        1..=MAX_INSTRUCTIONS => Ok(text.into()),
        _ => Err(part.must(format!("a text of 1 to {MAX_INSTRUCTIONS} characters"))),
    }
}

fn entry(part: &Part) -> Result<Entry> {
    if let Some(description) = part.value.as_str() {
        return Ok(Entry { description: Some(description.trim().into()), ..Entry::default() });
    }
    if !part.value.is_object() {
        return Err(part.must("the tool's new description, or lines such as `description:` and `hide: true`"));
    }
    part.refuse_others(&["description", "parameters", "hide", "was"])?;
    let parameters = part.get("parameters").map(|parameters| parameters.members()).transpose()?.unwrap_or_default();
    let parameter = |(name, part): (&str, Part)| {
        // A parameter may be written as in a JSON Schema.
        let text = part.get("description").map(|text| part.refuse_others(&["description"]).map(|()| text));
        Ok((name.into(), text.unwrap_or(Ok(part))?.as_text()?.trim().into()))
    };
    let entry = Entry {
        is_hidden: part.get("hide").map(|hide| hide.switch()).transpose()? == Some(true),
        description: part.text("description")?.map(|description| description.trim().into()),
        parameters: parameters.into_iter().map(parameter).collect::<Result<_>>()?,
        was: part.text("was")?.map(Into::into),
    };
    if !entry.is_hidden && entry.description.is_none() && entry.parameters.is_empty() {
        return Err(part.error("give the tool a `description`, `parameters` or `hide: true`, or remove its entry"));
    }
    Ok(entry)
}

pub fn render(overlay: &Overlay) -> String {
    let text = |text: &str| inline(&text.into());
    let mut lines = Vec::from_iter(overlay.instructions.as_ref().map(|new| format!("instructions: {}", text(new))));
    if !overlay.tools.is_empty() {
        lines.push("tools:".into());
    }
    for (name, entry) in &overlay.tools {
        lines.push(format!("  {}:", text(name)));
        if entry.is_hidden {
            lines.push("    hide: true".into());
        }
        lines.extend(entry.description.as_ref().map(|new| format!("    description: {}", text(new))));
        lines.extend(entry.was.as_ref().map(|was| format!("    was: {}", text(was))));
        if !entry.parameters.is_empty() {
            lines.push("    parameters:".into());
        }
        lines.extend(entry.parameters.iter().map(|(name, new)| format!("      {}: {}", text(name), text(new))));
    }
    format!("{HEADING}{}\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parsed(text: &str) -> Result<Overlay> {
        read(&Document::parse("o.yaml".as_ref(), text)?)
    }

    #[test]
    fn a_hand_written_file_is_read_and_its_mistakes_are_named() {
        let short = parsed("Tools:\r\n  a: New.  # mine\r\n\r\n  b: {Hide: yes}\r\n").unwrap();
        assert_eq!(short, parsed(r#"{"tools": {"a": {"description": "New."}, "b": {"hide": true}}}"#).unwrap());
        let error = |text| parsed(text).unwrap_err().to_string();
        assert_eq!(
            error("tools:\n  a:\n    descripton: x"),
            "o.yaml line 3: there is no key `descripton` here; use description, parameters, hide or was"
        );
        assert!(error("instructions: ' '").starts_with("o.yaml line 1: `instructions` must be a text of 1 to"));
        assert!(error("tools:\n  a:\n    parameters: {id: [x]}").starts_with("o.yaml line 3: `id` must be a text"));
        assert!(error("tools:\n  a:\n").contains("`a` must be the tool's new description"));
        let parameter = |text| parsed(&format!("tools:\n  a:\n    parameters: {{id: {text}}}")).unwrap();
        assert_eq!(parameter("{description: Z}"), parameter("Z"));
        assert!(error("a: New.").starts_with("o.yaml line 1: it needs `tools`"));
        assert!(error("tools:\n  a: {hide: false}").starts_with("o.yaml line 2: give the tool a `description`"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_is_read_back(
            name in "(?s).{1,9}|no|1|<<",
            new in prop::option::of("(?s).{0,9}"),
            was: Option<String>,
            instructions in prop::option::of("(?s)a.{0,9}z"),
        ) {
            let description = new.map(|new| new.trim().to_owned());
            let parameters = instructions.iter().map(|text| (name.clone(), text.clone())).collect();
            let entry = Entry { is_hidden: description.is_none(), description, parameters, was };
            let overlay = Overlay { instructions, tools: [(name, entry)].into() };
            prop_assert_eq!(parsed(&render(&overlay)).unwrap(), overlay);
        }
    }
}
