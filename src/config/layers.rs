//! Finds a setting's value: in the environment, else in `config.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use toml_edit::{Document, Item, Value};

use crate::system::files::{TextFile, line_of};

/// An error does not quote their values.
const SECRET: [&str; 4] = ["store.url", "otlp.endpoint", "otlp.headers", "privacy.redact"];

pub struct Layers<'a> {
    environment: &'a dyn Fn(&str) -> Option<String>,
    path: PathBuf,
    /// Values as text, a list's items on a line each, with where they stand, by `section.key`. Reading a setting takes it out.
    pub unread: BTreeMap<String, (String, usize)>,
    /// The settings that have been read.
    pub known: Vec<&'static str>,
}

impl<'a> Layers<'a> {
    pub fn empty() -> Self {
        Self { environment: &|_| None, path: PathBuf::new(), unread: BTreeMap::new(), known: Vec::new() }
    }

    pub fn read(path: &Path, environment: &'a dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let shown = path.display();
        let file = TextFile::read(path).with_context(|| format!("cannot read {shown}"))?;
        if file.is_none() && path.is_symlink() {
            bail!("{shown} is a link to a file that is not there; mend or remove the link");
        }
        let text = file.unwrap_or_default().text.replace("\r\n", "\n").replace('\r', "\n");
        // The parser's own display quotes the line, which may hold a token.
        let document = Document::parse(text.as_str()).map_err(|error| {
            let is_escape = error.message().contains("escape") || error.message().contains("unicode");
            let cure = if is_escape {
                "put a text with backslashes in 'single quotes'"
            } else {
                "correct or remove that line"
            };
            anyhow!("{shown} line {}: {}; {cure}", line_of(&text, error.span()), error.message())
        })?;
        let mut unread = BTreeMap::new();
        for (section, item) in document.iter() {
            let entries: Vec<(String, &Item)> = match item.as_table_like() {
                Some(table) => table.iter().map(|(key, item)| (format!("{section}.{key}"), item)).collect(),
                None => vec![(section.to_owned(), item)],
            };
            for (name, item) in entries {
                let line = line_of(&text, item.span());
                let Some(value) = item.as_value().and_then(as_text) else {
                    bail!("{shown} line {line}: `{name}` must be a text, a number, true, false or a [list] of texts");
                };
                unread.insert(name.to_lowercase().replace('-', "_"), (value, line));
            }
        }
        Ok(Self { environment, path: path.to_owned(), unread, known: Vec::new() })
    }

    /// The setting `section.key`. A parser's error says what the value should be.
    pub fn get<T>(&mut self, name: &'static str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.known.push(name);
        let variable = variable_of(name);
        let in_file = self.unread.remove(name);
        let (value, origin) = match ((self.environment)(&variable).filter(|value| !value.is_empty()), in_file) {
            (Some(value), _) => (value, variable),
            (None, Some((value, line))) => (value, format!("{} line {line}: {name}", self.path.display())),
            (None, None) => return Ok(None),
        };
        // A router's arguments may hold a key.
        let shown = if SECRET.contains(&name) || value.to_lowercase().contains("command:") {
            "not valid".into()
        } else {
            format!("{value:?}")
        };
        parse(value.trim()).map(Some).map_err(|expected| anyhow!("{origin} is {shown}; {expected}"))
    }

    /// Refuses a key that no setting has: a misspelt one would be ignored in silence.
    pub fn refuse_unread(&self) -> Result<()> {
        let Some((name, (_, line))) = self.unread.iter().next() else { return Ok(()) };
        let key = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
        let distance = |known: &str| strsim::damerau_levenshtein(&key(known), &key(name));
        let nearest = self.known.iter().filter(|known| distance(known) <= 2).min_by_key(|known| distance(known));
        let cure = match nearest.and_then(|known| known.split_once('.')) {
            Some((section, key)) => format!("did you mean `{key}` under [{section}]?"),
            None => format!("the settings are {}", self.known.join(", ")),
        };
        bail!("{} line {line}: there is no setting `{name}`; {cure}", self.path.display())
    }
}

pub fn variable_of(setting: &str) -> String {
    format!("ROUTEWATCH_{}", setting.replace('.', "_").to_uppercase())
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(flag) => Some(flag.value().to_string()),
        Value::Array(items) => Some(items.iter().map(as_text).collect::<Option<Vec<_>>>()?.join("\n")),
        Value::Datetime(_) | Value::InlineTable(_) => None,
    }
}
