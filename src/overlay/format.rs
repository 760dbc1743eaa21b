//! The overlay file: `tools`, and below it a `description` or `hide: true` for each.

use anyhow::Result;

use crate::document::render::inline;
use crate::document::{Document, Part};
use crate::routing::overlay::{Change, Entry, Overlay};

const HEADING: &str = "# For `routewatch wrap --overlay`, `proxy` and `eval`. `was` is the server's own text.\n";

pub fn read(document: &Document) -> Result<Overlay> {
    let root = document.root();
    let tools =
        root.get("tools").ok_or_else(|| root.error("it needs `tools`, with an entry for each tool to change"))?;
    root.refuse_others(&["tools"])?;
    tools
        .members()?
        .into_iter()
        .map(|(name, part)| Ok((name.to_owned(), entry(&part)?)))
        .collect::<Result<_>>()
        .map(Overlay)
}

fn entry(part: &Part) -> Result<Entry> {
    if let Some(description) = part.value.as_str() {
        return Ok(Entry { change: Change::Describe(description.trim().into()), was: None });
    }
    part.refuse_others(&["description", "hide", "was"])?;
    let is_hidden = part.get("hide").map(|hide| hide.switch()).transpose()?;
    let change = match (is_hidden, part.text("description")?) {
        (Some(true), _) => Change::Hide,
        (_, Some(description)) => Change::Describe(description.trim().into()),
        (_, None) => return Err(part.error("give the tool a `description`, or `hide: true`, or remove its entry")),
    };
    Ok(Entry { change, was: part.text("was")?.map(Into::into) })
}

pub fn render(overlay: &Overlay) -> String {
    let text = |text: &str| inline(&text.into());
    let entry = |(name, entry): (&String, &Entry)| {
        let change = match &entry.change {
            Change::Describe(description) => format!("description: {}", text(description)),
            Change::Hide => "hide: true".into(),
        };
        let was = entry.was.as_ref().map(|was| format!("    was: {}\n", text(was)));
        format!("  {}:\n    {change}\n{}", text(name), was.unwrap_or_default())
    };
    format!("{HEADING}tools:\n{}", overlay.0.iter().map(entry).collect::<String>())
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
            "o.yaml line 3: there is no key `descripton` here; use description, hide or was"
        );
        assert!(error("a: New.").starts_with("o.yaml line 1: it needs `tools`"));
        assert!(error("tools:\n  a: {hide: false}").starts_with("o.yaml line 2: give the tool a `description`"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_is_read_back(name in "(?s).{1,9}|no|1|<<", new in prop::option::of("(?s).{0,9}"), was: Option<String>) {
            let change = new.map_or(Change::Hide, |new| Change::Describe(new.trim().into()));
            let overlay = Overlay([(name, Entry { change, was })].into());
            prop_assert_eq!(parsed(&render(&overlay)).unwrap(), overlay);
        }
    }
}
