//! A host's config, as JSON with comments or as TOML. An edit changes what it names and leaves the rest as it was.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use regex::Regex;
use serde_json::Value;
use toml_edit::{DocumentMut, InlineTable, Item};

use crate::system::files::{TextFile, line_ending};

/// The keys that lead to a value. In an array a key is an index.
pub type Keys = Vec<String>;

pub fn keys(start: &[String], more: &[&str]) -> Keys {
    start.iter().cloned().chain(more.iter().map(|&key| key.to_owned())).collect()
}

#[derive(Debug, Clone)]
pub enum Edit {
    Set(Value),
    Remove,
    /// Replaces some items of an array.
    Splice(Range<usize>, Vec<Value>),
}

#[derive(Debug, Clone)]
pub struct Document {
    file: TextFile,
    is_toml: bool,
    value: Value,
}

impl Document {
    /// Empty if there is no such file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, TextFile::read(path)?.unwrap_or_default())
    }

    pub fn parse(path: &Path, file: TextFile) -> Result<Self> {
        let is_toml = path.extension().is_some_and(|ending| ending == "toml");
        Ok(Self { value: value_of(&file.text, is_toml)?, file, is_toml })
    }

    pub fn is_toml(&self) -> bool {
        self.is_toml
    }

    pub fn file(&self) -> &TextFile {
        &self.file
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.file.encode()
    }

    pub fn get(&self, keys: &[String]) -> Option<&Value> {
        self.value.pointer(&pointer(keys))
    }

    /// Fails, and changes nothing, unless the text then reads back as just this edit.
    pub fn edit(&mut self, keys: &[String], edit: Edit) -> Result<()> {
        let failed = || format!("cannot edit `{}` safely; is a key there twice?", keys.join("."));
        let mut expected = self.value.clone();
        edit_value(&mut expected, keys, edit.clone()).with_context(failed)?;
        let text =
            if self.is_toml { edit_toml(&self.file.text, keys, edit) } else { edit_json(&self.file.text, keys, edit) };
        let text = with_comments_of(&self.file.text, text.with_context(failed)?, self.is_toml);
        ensure!(value_of(&text, self.is_toml).is_ok_and(|value| value == expected), failed());
        (self.file.text, self.value) = (text, expected);
        Ok(())
    }
}

fn comments(text: &str, is_toml: bool) -> impl Iterator<Item = &str> {
    // Strings are matched too, so that nothing within one passes for a comment.
    const JSON: &str = r#"(?s)"(?:\\.|[^"\\])*"|//[^\r\n]*|/\*.*?\*/"#;
    const TOML: &str = r#"(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*"#;
    static TOKENS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [JSON, TOML].map(|form| Regex::new(form).expect("it is valid")));
    let tokens = TOKENS[usize::from(is_toml)].find_iter(text).map(|token| token.as_str());
    tokens.filter(|token| token.starts_with(['/', '#']))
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

fn pointer(keys: &[String]) -> String {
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
        // The parser's own display quotes the line, which may hold a token.
        toml_edit::de::from_str(text).map_err(|error: toml_edit::de::Error| {
            anyhow!(
                "line {}: {}",
                1 + text[..error.span().map_or(0, |span| span.start)].matches('\n').count(),
                error.message()
            )
        })?
    } else {
        parse_json(text)?.to_serde_value().unwrap_or_else(|| serde_json::json!({}))
    };
    if !value.is_object() {
        bail!("line 1: it must be an object");
    }
    Ok(value)
}

fn edit_value(root: &mut Value, keys: &[String], edit: Edit) -> Option<()> {
    let (last, parent) = keys.split_last()?;
    let parent = root.pointer_mut(&pointer(parent))?.as_object_mut()?;
    match edit {
        Edit::Set(value) => drop(parent.insert(last.clone(), value)),
        Edit::Remove => drop(parent.shift_remove(last)?),
        Edit::Splice(range, items) => drop(parent.get_mut(last)?.as_array_mut()?.splice(range, items)),
    }
    Some(())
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
            let first =
                array.elements().first().and_then(CstNode::as_string_lit).filter(|_| !array.to_string().contains('\n'));
            if let Some(first) = first.filter(|_| range == (0..0)) {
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

/// Only texts, and lists and tables of them, are ever written to TOML.
fn toml_input(value: Value) -> Option<toml_edit::Value> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.into_iter().map(toml_input).collect(),
        Value::Object(members) => {
            let members = members.into_iter().map(|(key, value)| Some((key, toml_input(value)?)));
            members.collect::<Option<InlineTable>>().map(Into::into)
        }
        _ => None,
    }
}

fn edit_toml(text: &str, keys: &[String], edit: Edit) -> Option<String> {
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
            let was_tight = array
                .get(0)
                .is_none_or(|first| first.decor().prefix().and_then(|raw| raw.as_str()).is_none_or(str::is_empty));
            range.clone().for_each(|_| drop(array.remove(range.start)));
            for (place, item) in (range.start..).zip(items) {
                array.insert_formatted(place, toml_input(item)?);
            }
            for (place, item) in array.iter_mut().enumerate().filter(|_| was_tight) {
                if item
                    .decor()
                    .prefix()
                    .and_then(|raw| raw.as_str())
                    .is_none_or(|prefix| prefix.trim_matches(' ').is_empty())
                {
                    item.decor_mut().set_prefix(if place == 0 { "" } else { " " });
                }
            }
        }
    }
    // The library ends every line with a bare newline.
    Some(document.to_string().replace("\r\n", "\n").replace('\n', line_ending(text)))
}
