//! The changes that `apply` makes to a file. Each can be taken back alone, whatever has happened to the file since.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::{Document, Keys, keys, pointer};
use super::servers::Entry;
use crate::routing::model::text::printable;
use crate::system::files::line_ending;

pub const UNCLOSED: &str = "ends inside a code block or a comment";

/// Part of a journal's format: add fields, never rename one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A line at the end of a file of instructions. Its `mark` shows whose it is even after the user has reworded it.
    Rule { text: String, mark: String, header: String },
    /// An item in a list. The last `made` keys were missing, and go again once they hold nothing.
    Item { list: Keys, item: Value, made: usize },
    /// A key of a server's entry, and what it held before.
    Flag { entry: Keys, key: String, value: bool, was: Option<Value> },
    /// Flags of `wrap` in a server's entry.
    WrapFlags { entry: Keys, flags: Vec<String> },
}

impl Change {
    /// Returns what it did, or nothing if the document has the change already. `earlier` are the file's other changes.
    pub fn make(&mut self, document: &mut Document, earlier: &[&Self]) -> Result<Option<String>> {
        match self {
            Self::Rule { mark, .. } if document.file.text.contains(mark.as_str()) => Ok(None),
            Self::Rule { text, mark, header } => {
                ensure!(!ends_in_open_block(&document.file.text), "it {UNCLOSED}; close that");
                let rule = format!("{text} {mark}");
                document.set_text(with_rule(&document.file.text, &rule, header));
                Ok(Some(format!("add a rule\n  + {rule}")))
            }
            Self::Item { list, item, made } => {
                *made = (1..=list.len()).filter(|&depth| document.get(&list[..depth]).is_none()).count();
                // Whichever item goes last takes the list with it.
                for other in earlier {
                    if let Self::Item { list: others, made: made_earlier, .. } = other
                        && others == list
                    {
                        *made = (*made).max(*made_earlier);
                    }
                }
                let mut root = document.value.clone();
                let items = list_in(&mut root, list).with_context(|| format!("`{}` must be a list", list.join(".")))?;
                if items.contains(item) {
                    return Ok(None);
                }
                items.push(item.clone());
                document.set(&[], root)?;
                Ok(Some(format!("add to {}\n  + {}", list.join("."), printable(&item.to_string(), 300))))
            }
            Self::Flag { entry, key, value, was } => {
                let mut entry = entry_at(document, entry)?;
                *was = entry.value.get(key.as_str()).cloned();
                if entry.value[key.as_str()] == *value {
                    return Ok(None);
                }
                entry.value[key.as_str()] = (*value).into();
                document.set(&entry.keys, entry.value.clone())?;
                Ok(Some(format!("switch off {}\n  + {key}: {value}", entry.title())))
            }
            Self::WrapFlags { entry, flags } => {
                let mut entry = entry_at(document, entry)?;
                let words = entry.value["args"].as_array_mut().context("the entry is no longer wrapped")?;
                let start = words.iter().position(|word| word == "wrap").context("the entry is no longer wrapped")?;
                let end = (start..words.len()).find(|&at| words[at] == "--").unwrap_or(words.len());
                words.splice(end..end, flags.iter().map(|flag| json!(flag)));
                document.set(&entry.keys, entry.value.clone())?;
                Ok(Some(format!("start a trial of {}\n  + {}", entry.title(), printable(&flags.join(" "), 400))))
            }
        }
    }

    /// What an undo says if the document no longer has the change.
    pub fn not_found(&self) -> String {
        let what = match self {
            Self::Rule { mark, .. } => format!("the rule marked {mark}"),
            Self::Item { list, item, .. } => format!("{item} in {}", list.join(".")),
            Self::Flag { entry, key, value, .. } => format!("{key}: {value} in {}", entry.join(".")),
            Self::WrapFlags { entry, .. } => format!("the trial's flags in {}", entry.join(".")),
        };
        format!("not found: {}\n  If it is there in another form, take it out by hand.", printable(&what, 400))
    }

    /// Returns what it did, or nothing if the document no longer has the change.
    pub fn take_back(&self, document: &mut Document) -> Result<Option<String>> {
        match self {
            Self::Rule { text, mark, header } => {
                let rule = format!("{text} {mark}");
                if let Some(rest) = without_rule(&document.file.text, &rule, header) {
                    document.set_text(rest);
                    return Ok(Some(format!("remove a rule\n  - {rule}")));
                }
                let is_reworded = document.file.text.contains(mark.as_str());
                Ok(is_reworded.then(|| format!("leave the rule marked {mark}: you have edited it, so it is yours")))
            }
            Self::Item { list, item, made } => {
                let mut root = document.value.clone();
                let Some(Value::Array(items)) = root.pointer_mut(&pointer(list)) else { return Ok(None) };
                let Some(place) = items.iter().rposition(|other| other == item) else { return Ok(None) };
                items.remove(place);
                for depth in (0..list.len()).rev().take(*made) {
                    if let Some(Value::Object(table)) = root.pointer_mut(&pointer(&list[..depth]))
                        && [json!([]), json!({})].contains(&table[&list[depth]])
                    {
                        table.shift_remove(&list[depth]);
                    }
                }
                document.set(&[], root)?;
                Ok(Some(format!("remove from {}\n  - {}", list.join("."), printable(&item.to_string(), 300))))
            }
            Self::Flag { entry, key, value, was } => {
                let Some(mut entry) = Entry::at(document, entry) else { return Ok(None) };
                let Some(members) = entry.value.as_object_mut() else { return Ok(None) };
                if members.get(key) != Some(&json!(value)) {
                    return Ok(None);
                }
                match was {
                    Some(was) => members.insert(key.clone(), was.clone()),
                    None => members.shift_remove(key),
                };
                document.set(&entry.keys, entry.value.clone())?;
                Ok(Some(format!("switch on {}\n  - {key}: {value}", entry.title())))
            }
            Self::WrapFlags { entry, flags } => {
                // The user may have renamed or copied the entry, and changed the trial's share or ended it.
                let mut lines = Vec::new();
                for entry in Entry::within(document, &entry[..entry.len() - 1]) {
                    let Some(mut words) = entry.value["args"].as_array().cloned() else { continue };
                    let Some(start) = words.windows(2).position(|two| two == &flags[..2]) else { continue };
                    words.drain(start..start + 2);
                    if words.len() >= start + 2 && words[start] == flags[2] {
                        words.drain(start..start + 2);
                    }
                    document.set(&keys(&entry.keys, &["args"]), words.into())?;
                    lines.push(format!("end the trial of {}\n  - {}", entry.title(), printable(&flags.join(" "), 400)));
                }
                Ok((!lines.is_empty()).then(|| lines.join("\n")))
            }
        }
    }
}

fn entry_at(document: &Document, keys: &[String]) -> Result<Entry> {
    Entry::at(document, keys).filter(|entry| entry.value.is_object()).context("the server's entry has gone")
}

/// The list at some keys, which is made if it is missing. There is none if something else is in the way.
fn list_in<'a>(root: &'a mut Value, keys: &[String]) -> Option<&'a mut Vec<Value>> {
    let (last, tables) = keys.split_last()?;
    let mut table = root.as_object_mut()?;
    for key in tables {
        table = table.entry(key).or_insert(json!({})).as_object_mut()?;
    }
    table.entry(last).or_insert(json!([])).as_array_mut()
}

/// Whether a line at the end of some Markdown would be code or a comment, and so no instruction.
pub fn ends_in_open_block(text: &str) -> bool {
    let (mut fence, mut is_in_comment) = (None::<&str>, false);
    for line in text.split(['\r', '\n']) {
        if let Some(open) = fence {
            let line = line.trim_start_matches([' ', '\t', '>']).trim_end();
            if line.starts_with(open) && line.chars().all(|sign| open.starts_with(sign)) {
                fence = None;
            }
        } else if !is_in_comment
            && let Some(found) = regex::regex!(r"^[-+*>.)0-9\s]*(?:(`{3,})[^`]*$|(~{3,}))").captures(line)
        {
            fence = found.get(1).or(found.get(2)).map(|signs| signs.as_str());
        } else {
            let mut rest = line;
            loop {
                // Inline code opens no comment.
                let next = if is_in_comment { regex::regex!("-->") } else { regex::regex!("`+[^`]+`+|<!--") };
                let Some(found) = next.find(rest) else { break };
                is_in_comment = found.as_str() == "<!--";
                rest = &rest[found.end()..];
            }
        }
    }
    fence.is_some() || is_in_comment
}

/// A blank line keeps the rule out of the user's last paragraph or list.
fn with_rule(text: &str, rule: &str, header: &str) -> String {
    let ending = line_ending(text);
    let start = if text.is_empty() { header } else { text };
    let gap = match start.ends_with(ending) {
        _ if start.is_empty() => String::new(),
        true => ending.into(),
        false => ending.repeat(2),
    };
    [start, &gap, rule, ending].concat()
}

/// A blank line goes with the rule, unless it has come to stand between two of the user's paragraphs.
fn without_rule(text: &str, rule: &str, header: &str) -> Option<String> {
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    let place = lines.iter().position(|line| line.trim() == rule)?;
    lines.remove(place);
    let is_blank = |at: usize| lines.get(at).is_some_and(|line| line.trim().is_empty());
    if place > 0 && is_blank(place - 1) && (place == lines.len() || is_blank(place)) {
        lines.remove(place - 1);
    } else if place == 0 && is_blank(0) {
        lines.remove(0);
    }
    let rest = lines.concat();
    Some(if rest == header { String::new() } else { rest })
}
