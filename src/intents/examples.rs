//! A file of example requests, by tools' names. A saved one also has each tool's wording, to which they then belong.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::suite::NONE;
use crate::document::{Document, Part};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::{Example, Examples, Expects};
use crate::routing::model::operation::Choice;
use crate::routing::model::text::{counted, normalize, printable, series, spaced};
use crate::routing::short_hash;
use crate::system::files::TextFile;

/// It shows whether a tool's entry has been edited since it was saved.
const CHECKSUM: &str = "checksum";
const MOST_IN_LIST: usize = 1000;
const MOST_IN_FILE: usize = 20_000;
const LONGEST_REQUEST: usize = 1000;
const MOST_NAMED: usize = 10;

#[derive(Default)]
pub struct Loaded {
    pub examples: Examples,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

/// A file's entries, as far as they have been read.
#[derive(Default)]
struct Entries<'a> {
    tools: Vec<(&'a Tool, Vec<Example>)>,
    near_misses: Vec<Example>,
    unknown: Vec<String>,
    reworded: Vec<String>,
    empty: Vec<String>,
}

pub fn read(path: &Path, catalog: &Catalog) -> Result<Loaded> {
    let (document, mut entries) = (Document::read(path)?, Entries::default());
    let root = document.root();
    for (name, entry) in root.members().map_err(|_| root.must(r#"like {"tool": ["request", ...]}"#))? {
        entries.read(name.trim(), &entry, catalog)?;
    }
    let loaded = entries.finish();
    let count = loaded.examples.count();
    ensure!(count <= MOST_IN_FILE, "{} has {count} examples; keep at most {MOST_IN_FILE}", path.display());
    Ok(loaded)
}

/// The file that `read` takes. It is absent if no tool has examples. A user's words never get into it.
pub fn render(examples: &Examples, catalog: &Catalog) -> Option<String> {
    let mut file = Map::new();
    for tool in catalog.tools() {
        for Example { text, expects, .. } in examples.of(tool).iter().filter(|example| example.turn.is_none()) {
            let entry = file.entry(&tool.name).or_insert_with(|| json!({"wording": Examples::key_of(tool)}));
            let list = match expects {
                Expects::Tool => &mut entry["requests"],
                Expects::Operation(operation) => &mut entry["operations"][operation],
                Expects::Nothing => &mut entry[NONE],
            };
            match list {
                Value::Array(texts) => texts.push(json!(text)),
                _ => *list = json!([text]),
            }
        }
    }
    for entry in file.values_mut() {
        entry[CHECKSUM] = checksum_of(entry.clone());
    }
    (!file.is_empty()).then(|| format!("{:#}\n", Value::Object(file)))
}

fn checksum_of(mut entry: Value) -> Value {
    entry.sort_all_objects();
    short_hash(entry.to_string()).into()
}

/// Refuses a file in which saving would lose somebody's work.
pub fn ensure_replaceable(path: &Path) -> Result<()> {
    let text = TextFile::read(path)?.unwrap_or_default().text;
    let is_unedited = |mut entry: Value| {
        let checksum = entry.as_object_mut().and_then(|entry| entry.remove(CHECKSUM));
        checksum == Some(checksum_of(entry))
    };
    let entries = serde_json::from_str::<Map<String, Value>>(&text);
    ensure!(
        text.trim().is_empty() || entries.is_ok_and(|entries| entries.into_values().all(is_unedited)),
        "{} is not as routewatch saved it, so it is not written over; delete it, or give --save-examples another file",
        path.display()
    );
    Ok(())
}

fn requests(list: &Part, expects: Expects) -> Result<Vec<Example>> {
    if list.value.is_null() {
        return Ok(Vec::new());
    }
    let items = list.items().map_err(|_| list.must("a list of requests"))?;
    if items.len() > MOST_IN_LIST {
        return Err(list.must(format!("a list of at most {MOST_IN_LIST} requests")));
    }
    let (mut examples, mut seen) = (Vec::new(), HashSet::new());
    for item in items {
        let text = spaced(item.as_text()?);
        if text.chars().count() > LONGEST_REQUEST {
            return Err(item.must(format!("a request of at most {LONGEST_REQUEST} characters")));
        }
        if !text.is_empty() && seen.insert(normalize(&text)) {
            examples.push(Example { text, expects: expects.clone(), turn: None });
        }
    }
    Ok(examples)
}

impl<'a> Entries<'a> {
    fn read(&mut self, name: &str, entry: &Part, catalog: &'a Catalog) -> Result<()> {
        if entry.value.is_object() {
            return self.read_in_full(name, entry, catalog);
        }
        let is_none = name.eq_ignore_ascii_case(NONE);
        match catalog.tool_of(name) {
            Some(_) if name == NONE => {
                return Err(entry.error(
                    r#"the server has a tool that is named `none`; write "none": {"requests": [the tool's], "none": [near misses]}"#,
                ));
            }
            Some(tool) if tool.name == name => self.add(name, tool, requests(entry, Expects::Tool)?),
            Some(tool) => {
                let operation = Choice::parse(name).operation.unwrap_or_default();
                self.add(name, tool, requests(entry, Expects::Operation(operation.into()))?);
            }
            None if is_none => self.near_misses.extend(requests(entry, Expects::Nothing)?),
            None => self.unknown.push(name.into()),
        }
        Ok(())
    }

    fn read_in_full(&mut self, name: &str, entry: &Part, catalog: &'a Catalog) -> Result<()> {
        entry.refuse_others(&["requests", "operations", NONE, "wording", CHECKSUM])?;
        let Some(tool) = catalog.tool(name) else {
            self.unknown.push(name.into());
            return Ok(());
        };
        if entry.text("wording")?.is_some_and(|wording| wording.trim() != Examples::key_of(tool)) {
            self.reworded.push(name.into());
            return Ok(());
        }
        let mut examples = Vec::new();
        if let Some(list) = entry.get("requests") {
            examples.extend(requests(&list, Expects::Tool)?);
        }
        for (operation, list) in entry.get("operations").map(|all| all.members()).transpose()?.unwrap_or_default() {
            if tool.has_operation(operation) {
                examples.extend(requests(&list, Expects::Operation(operation.into()))?);
            } else {
                self.unknown.push(Choice { tool: name, operation: Some(operation) }.to_string());
            }
        }
        if let Some(list) = entry.get(NONE) {
            examples.extend(requests(&list, Expects::Nothing)?);
        }
        self.add(name, tool, examples);
        Ok(())
    }

    fn add(&mut self, name: &str, tool: &'a Tool, examples: Vec<Example>) {
        if examples.is_empty() {
            self.empty.push(name.into());
        } else {
            self.tools.push((tool, examples));
        }
    }

    /// An example is kept with a tool, so the near misses of the whole server are dealt out among the file's tools.
    fn finish(mut self) -> Loaded {
        let mut loaded = Loaded::default();
        for (names, cause) in [
            (&self.unknown, "which the server does not list"),
            (&self.reworded, "whose wording has changed since the file was saved"),
            (&self.empty, "for which the file has no request"),
        ] {
            if !names.is_empty() {
                loaded.notes.push(format!("Left out the examples for {}, {cause}.", listed(names)));
            }
        }
        let count = self.tools.len();
        if count > 0 {
            for (place, near_miss) in self.near_misses.into_iter().enumerate() {
                self.tools[place % count].1.push(near_miss);
            }
        }
        for (tool, examples) in self.tools {
            loaded.examples.add(Examples::key_of(tool), examples);
        }
        loaded
    }
}

/// Some tools' names for a sentence, with a count in place of a long tail.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    let mut shown: Vec<String> =
        names.iter().take(MOST_NAMED).map(|name| format!("`{}`", printable(name.as_ref(), 80))).collect();
    if names.len() > MOST_NAMED {
        shown.push(counted(names.len() - MOST_NAMED, "other"));
    }
    series(&shown, "and")
}
