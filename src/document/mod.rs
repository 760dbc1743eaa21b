//! A YAML or JSON file that a person wrote. Keys may be in any case, and an error names its line.

pub mod outline;
pub mod render;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use jsonc_parser::tokens::Token;
use serde_json::Value;

use self::outline::{Node, outline};
use crate::routing::model::text::{printable, series};
use crate::system::files::TextFile;

pub struct Document {
    path: PathBuf,
    text: String,
    value: Value,
}

/// A value within a document.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub value: &'a Value,
    key: &'a str,
    document: &'a Document,
}

pub fn parse(text: &str) -> Result<Value> {
    // JSON writes an emoji as two escapes, which YAML need not take.
    if let Some(json) = as_json(text) {
        return Ok(jsonc_parser::parse_to_serde_value(&json, &Default::default())?);
    }
    // The file's size is limited already. The default budget would refuse a few thousand intents.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: serde_saphyr::budget! { max_events: 50_000_000, max_nodes: 20_000_000 } };
    Ok(serde_saphyr::from_str_with_options(text, options)?)
}

/// The text with its comments blanked out, if it is JSON. A bare word, such as a key without quotes, makes it YAML.
fn as_json(text: &str) -> Option<String> {
    let mut scanner = jsonc_parser::Scanner::new(text, &Default::default());
    let mut plain = text.as_bytes().to_vec();
    while let Some(token) = scanner.scan().ok()? {
        match token {
            Token::Word(_) => return None,
            Token::CommentLine(_) | Token::CommentBlock(_) => {
                let comment = plain.get_mut(scanner.token_start()..scanner.token_end())?;
                comment.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            _ => {}
        }
    }
    String::from_utf8(plain).ok().filter(|plain| plain.trim_start().starts_with(['{', '[']))
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let file = TextFile::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file = file.with_context(|| format!("there is no file {}; check its path", path.display()))?;
        Self::parse(path, &file.text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let value =
            parse(&text).map_err(|error| anyhow!("{}: {}", path.display(), printable(&error.to_string(), 300)))?;
        Ok(Self { path: path.into(), text, value })
    }

    pub fn root(&self) -> Part<'_> {
        Part { value: &self.value, key: "", document: self }
    }

    /// The line on which one of its values is written. Only an error needs this, so the text is parsed again for it.
    fn line_of(&self, value: &Value) -> usize {
        let root = outline(&self.text).ok().map(|(root, _)| root);
        let start = start_of(value, &self.value, root.as_ref(), 0).unwrap_or(0);
        1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..start.min(self.text.len())]).count()
    }
}

/// Where the key of `wanted` starts, or the nearest thing around it that is written out, if it lies within `value`.
fn start_of(wanted: &Value, value: &Value, node: Option<&Node>, start: usize) -> Option<usize> {
    let written = node.map_or(&[][..], |node| &node.children);
    match value {
        _ if std::ptr::eq(wanted, value) => Some(start),
        Value::Array(items) => items.iter().enumerate().find_map(|(place, item)| {
            start_of(wanted, item, written.get(place), written.get(place).map_or(start, |node| node.span.start))
        }),
        Value::Object(members) => members.iter().enumerate().find_map(|(place, (key, member))| {
            let found = written.get(2 * place..2 * place + 2).filter(|both| both[0].scalar == *key);
            start_of(wanted, member, found.map(|both| &both[1]), found.map_or(start, |both| both[0].span.start))
        }),
        _ => None,
    }
}

impl<'a> Part<'a> {
    pub fn error(&self, problem: impl Display) -> Error {
        anyhow!("{} line {}: {problem}", self.document.path.display(), self.document.line_of(self.value))
    }

    /// Says what this must be.
    pub fn must(&self, be: impl Display) -> Error {
        self.error(if self.key.is_empty() {
            format!("it must be {be}")
        } else {
            format!("`{}` must be {be}", printable(self.key, 80))
        })
    }

    pub fn members(&self) -> Result<Vec<(&'a str, Self)>> {
        let members = self.value.as_object().ok_or_else(|| self.must("a mapping of `key: value` lines"))?;
        Ok(members.iter().map(|(key, value)| (key.as_str(), Self { value, key, ..*self })).collect())
    }

    /// A member that is left empty counts as missing.
    pub fn get(&self, key: &str) -> Option<Self> {
        let alike = self.value.as_object()?.iter().filter(|(name, _)| name.trim().eq_ignore_ascii_case(key));
        let (key, value) = alike.min_by_key(|(name, _)| *name != key)?;
        (!value.is_null()).then_some(Self { value, key, ..*self })
    }

    pub fn refuse_others(&self, keys: &[&str]) -> Result<()> {
        let is_known = |name: &str| keys.iter().any(|key| name.trim().eq_ignore_ascii_case(key));
        self.members()?.into_iter().find(|(name, _)| !is_known(name)).map_or(Ok(()), |(name, part)| {
            Err(part.error(format!("there is no key `{}` here; use {}", printable(name, 80), series(keys, "or"))))
        })
    }

    /// The empty items are left out.
    pub fn items(&self) -> Result<Vec<Self>> {
        let items = self.value.as_array().ok_or_else(|| self.must("a list"))?;
        Ok(items.iter().filter(|value| !value.is_null()).map(|value| Self { value, key: "", ..*self }).collect())
    }

    pub fn as_text(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.must("a text; put it in quotes"))
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>> {
        self.get(key).map(|part| part.as_text()).transpose()
    }

    pub fn switch(&self) -> Result<bool> {
        crate::config::parse::switch(self.value.to_string().trim_matches('"')).map_err(|_| self.must("true or false"))
    }

    pub fn one_of<T: std::str::FromStr>(&self, names: &[&str]) -> Result<T> {
        self.value
            .as_str()
            .and_then(|name| name.trim().to_lowercase().parse().ok())
            .ok_or_else(|| self.must(series(names, "or")))
    }
}
