//! A span or a log record as it was sent, in either encoding. A value is decoded only when it is asked for.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{json, protobuf};
use crate::routing::model::text::bounded_name;

/// How many levels a structured value may have.
pub const DEEPEST: usize = 32;

#[derive(Default)]
pub struct Record<'a> {
    pub is_log: bool,
    pub trace: Vec<u8>,
    pub id: Vec<u8>,
    pub parent: Vec<u8>,
    /// A span's name, or a log record's event.
    pub name: &'a str,
    /// Times are in nanoseconds.
    pub start: u64,
    pub end: u64,
    pub is_error: bool,
    pub has_dropped_attributes: bool,
    pub library: &'a str,
    pub service: Option<&'a str>,
    pub attributes: Attributes<'a>,
}

impl Record<'_> {
    /// Whether the SDK may have dropped the end of a numbered list. Most SDKs drop what comes last, and Python's what came first.
    pub fn may_lack_end_of(&self, list: &str) -> bool {
        self.has_dropped_attributes && self.attributes.0.last().is_some_and(|(key, _)| key.starts_with(list))
    }
}

/// An `AnyValue`, still encoded.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Protobuf(&'a [u8]),
    Json(&'a str),
}

impl<'a> Value<'a> {
    pub fn encoded(self) -> &'a [u8] {
        match self {
            Self::Protobuf(bytes) => bytes,
            Self::Json(text) => text.as_bytes(),
        }
    }

    /// A string as it is, and any other value as JSON. It is absent for one that is empty, broken or past the limits.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let text = match self {
            Self::Protobuf(bytes) => protobuf::text(bytes),
            Self::Json(text) => json::text(text),
        };
        text.filter(|text| text != "null")
    }
}

#[derive(Default)]
pub struct Attributes<'a>(pub Vec<(&'a str, Value<'a>)>);

impl<'a> Attributes<'a> {
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.0.iter().find(|(own, _)| *own == key).map(|(_, value)| *value)
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.text()
    }

    /// The value of the first of the keys that has one, as a name or an id.
    pub fn name(&self, keys: &[&str]) -> Option<String> {
        keys.iter().filter_map(|key| self.text(key)).find(|name| !name.is_empty()).map(|name| bounded_name(&name))
    }

    /// The items of a list that is spread over keys such as `LIST.0.role`, each with the rest of its keys.
    pub fn numbered(&self, list: &str) -> BTreeMap<u16, Self> {
        let mut items = BTreeMap::<_, Self>::new();
        for (key, value) in &self.0 {
            if let Some((number, rest)) =
                key.strip_prefix(list).and_then(|rest| rest.strip_prefix('.')?.split_once('.'))
                && let Ok(number) = number.parse()
            {
                items.entry(number).or_default().0.push((rest, *value));
            }
        }
        items
    }
}
