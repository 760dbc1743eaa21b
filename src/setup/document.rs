//! A host's config, as JSON with comments or as TOML. A change of its value touches only the text of what differs.
//!
//! A file of instructions is a document too. Its value is the list of its lines that are not blank.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use regex::regex;
use serde::Serialize;
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item};

use crate::system::files::{TextFile, line_ending, line_of, with_endings_of};

/// The keys that lead to a value. In an array a key is an index.
pub type Keys = Vec<String>;

pub fn keys(start: &[String], more: &[&str]) -> Keys {
    start.iter().cloned().chain(more.iter().map(|&key| key.to_owned())).collect()
}

enum Edit {
    Set(Value),
    Remove,
    /// Replaces some items of an array.
    Splice(Range<usize>, Vec<Value>),
}

#[derive(Debug, Clone, Default)]
pub struct Document {
    pub file: TextFile,
    pub is_toml: bool,
    pub value: Value,
}

impl Document {
    /// Empty if there is no such file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, TextFile::read(path)?.unwrap_or_default())
    }

    pub fn parse(path: &Path, file: TextFile) -> Result<Self> {
        if path.extension().is_some_and(|ending| ending == "md") {
            return Ok(Self { value: lines_of(&file.text), file, is_toml: false });
        }
        let is_toml = path.extension().is_some_and(|ending| ending == "toml");
        Ok(Self { value: value_of(&file.text, is_toml)?, file, is_toml })
    }

    pub fn get(&self, keys: &[String]) -> Option<&Value> {
        self.value.pointer(&pointer(keys))
    }

    /// Replaces the text of a file of instructions.
    pub fn set_text(&mut self, text: String) {
        self.value = lines_of(&text);
        self.file.text = text;
    }

    /// Replaces a value that is there. Fails, and changes nothing, unless the text then reads back as just this change.
    pub fn set(&mut self, at: &[String], new: Value) -> Result<()> {
        let failed = |at: &[String]| format!("cannot edit `{}` safely; is a key there twice?", at.join("."));
        let (mut text, mut value) = (self.file.text.clone(), self.value.clone());
        let old = value.pointer_mut(&pointer(at)).with_context(|| failed(at))?;
        for (at, edit) in edits(at, old, &new) {
            let edited = if self.is_toml { edit_toml(&text, &at, edit) } else { edit_json(&text, &at, edit) };
            text = with_comments_of(&text, edited.with_context(|| failed(&at))?, self.is_toml);
        }
        *old = new;
        ensure!(value_of(&text, self.is_toml).is_ok_and(|read| read == value), failed(at));
        self.file.text = text;
        self.value = value;
        Ok(())
    }
}

fn lines_of(text: &str) -> Value {
    text.lines().filter(|line| !line.trim().is_empty()).collect()
}

/// The edits that make the `old` value at some keys the `new` one.
fn edits(at: &[String], old: &Value, new: &Value) -> Vec<(Keys, Edit)> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(old), Value::Object(new)) => {
            let set = new.iter().flat_map(|(key, value)| match old.get(key) {
                Some(before) => edits(&keys(at, &[key]), before, value),
                None => vec![(keys(at, &[key]), Edit::Set(value.clone()))],
            });
            let removed = old.keys().filter(|key| !new.contains_key(*key));
            set.chain(removed.map(|key| (keys(at, &[key]), Edit::Remove))).collect()
        }
        (Value::Array(old), Value::Array(new)) => {
            let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
            let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
            let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
            match (&old[start..], &new[start..]) {
                ([old], [new]) if old.is_object() => edits(&keys(at, &[&start.to_string()]), old, new),
                (_, items) => vec![(at.to_vec(), Edit::Splice(start..old.len(), items.to_vec()))],
            }
        }
        _ => vec![(at.to_vec(), Edit::Set(new.clone()))],
    }
}

fn comments(text: &str, is_toml: bool) -> impl Iterator<Item = &str> {
    // Strings are matched too, so that nothing within one passes for a comment.
    let tokens = if is_toml {
        regex!(r#"(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*"#)
    } else {
        regex!(r#"(?s)"(?:\\.|[^"\\])*"|//[^\r\n]*|/\*.*?\*/"#)
    };
    tokens.find_iter(text).map(|token| token.as_str()).filter(|token| token.starts_with(['/', '#']))
}

/// Puts the comments that went with a value back, above the first changed line. A comment may hold an old secret, so
/// only the host's own file may keep it for an undo.
fn with_comments_of(before: &str, mut edited: String, is_toml: bool) -> String {
    let mut lost: Vec<&str> = comments(before, is_toml).collect();
    for kept in comments(&edited, is_toml) {
        if let Some(place) = lost.iter().position(|comment| *comment == kept) {
            lost.remove(place);
        }
    }
    let lines = before.split_inclusive('\n').zip(edited.split_inclusive('\n'));
    let start = lines.take_while(|(old, new)| old == new && old.ends_with('\n')).map(|(old, _)| old.len()).sum();
    let indent: String = before[start..].chars().take_while(|sign| [' ', '\t'].contains(sign)).collect();
    let ending = line_ending(before);
    edited.insert_str(start, &lost.iter().map(|comment| [&indent, *comment, ending].concat()).collect::<String>());
    edited
}

pub fn pointer(keys: &[String]) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

/// As lenient as the most lenient host, and no more.
fn parse_json(text: &str) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| anyhow!("line {}: {}", error.line_display(), error.kind()))
}

fn value_of(text: &str, is_toml: bool) -> Result<Value> {
    let value = if is_toml {
        toml_edit::de::from_str(text).map_err(|error: toml_edit::de::Error| {
            // The parser's own display quotes the line, which may hold a token.
            anyhow!("line {}: {}", line_of(text, error.span()), error.message())
        })?
    } else {
        parse_json(text)?.to_serde_value().unwrap_or_else(|| serde_json::json!({}))
    };
    ensure!(value.is_object(), "line 1: it must be an object");
    Ok(value)
}

fn json_input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(json_input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.into_iter().map(|(key, value)| (key, json_input(value))).collect())
        }
    }
}

fn edit_json(text: &str, keys: &[String], edit: Edit) -> Option<String> {
    let root = parse_json(text).ok()?;
    let (last, parent) = keys.split_last()?;
    let child = |node: CstNode, key: &String| match node.as_array() {
        Some(array) => array.elements().into_iter().nth(key.parse().ok()?),
        None => node.as_object()?.get(key)?.value(),
    };
    let parent = parent.iter().try_fold(root.object_value_or_create()?.into(), child)?.as_object()?;
    match (edit, parent.get(last)) {
        (Edit::Set(value), Some(member)) => member.set_value(json_input(value)),
        (Edit::Set(value), None) => drop(parent.append(last, json_input(value))),
        (Edit::Remove, member) => member?.remove(),
        (Edit::Splice(range, items), member) => {
            let array = member?.array_value()?;
            // The library pads a list that stands on one line when something goes in front.
            let is_one_line = !array.to_string().contains('\n');
            if is_one_line
                && range == (0..0)
                && let Some(first) = array.elements().first().and_then(CstNode::as_string_lit)
            {
                first.set_raw_value(items.iter().map(|item| format!("{item}, ")).chain([first.raw_value()]).collect());
                return Some(root.to_string());
            }
            array.elements().drain(range.clone()).for_each(CstNode::remove);
            for (place, item) in (range.start..).zip(items) {
                array.insert(place, json_input(item));
            }
        }
    }
    Some(root.to_string())
}

/// The space and comments before an item.
fn prefix(item: &toml_edit::Value) -> &str {
    item.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or_default()
}

fn edit_toml(text: &str, keys: &[String], edit: Edit) -> Option<String> {
    let toml_input = |value: Value| value.serialize(ValueSerializer::new()).ok();
    let mut document: DocumentMut = text.parse().ok()?;
    let (last, parent) = keys.split_last()?;
    let parent = parent.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?.as_table_like_mut()?;
    match edit {
        Edit::Set(value) => match (toml_input(value)?, parent.get_mut(last).and_then(Item::as_value_mut)) {
            (mut new, Some(old)) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (new, None) => drop(parent.insert(last, new.into())),
        },
        Edit::Remove => drop(parent.remove(last)?),
        Edit::Splice(range, items) => {
            let array = parent.get_mut(last)?.as_array_mut()?;
            let was_tight = array.get(0).is_none_or(|first| prefix(first).is_empty());
            range.clone().for_each(|_| drop(array.remove(range.start)));
            for (place, item) in (range.start..).zip(items) {
                array.insert_formatted(place, toml_input(item)?);
            }
            for (place, item) in array.iter_mut().enumerate() {
                if was_tight && prefix(item).trim_matches(' ').is_empty() {
                    item.decor_mut().set_prefix(if place == 0 { "" } else { " " });
                }
            }
        }
    }
    Some(with_endings_of(text, &document.to_string()))
}
