//! Looks into JSON without building it, so that every value keeps its bytes and its place.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// One value, as the text that it was sent in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Node<'a>(&'a str);

#[derive(Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Node<'a>)>);

/// A JSON-RPC id. `1` is not `"1"`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Id {
    Number(String),
    Text(String),
}

/// The bytes as text of the same length, with `?` for each byte that is not UTF-8.
pub fn readable(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    bytes.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
}

pub fn object(text: &str) -> Option<Object<'_>> {
    Node(text.trim()).object()
}

/// The JSON-RPC messages of a line: one, a batch, or none if it is a banner or a log line.
pub fn messages(line: &str) -> Vec<(Node<'_>, Object<'_>)> {
    let root = Node(line.trim());
    let nodes = if root.0.starts_with('[') { root.items() } else { vec![root] };
    let objects = nodes.into_iter().filter_map(|node| Some((node, node.object()?)));
    objects.filter(|(_, object)| object.get("jsonrpc").is_some()).collect()
}

impl<'a> Node<'a> {
    pub fn raw(self) -> &'a str {
        self.0
    }

    /// Where this node lies in the text that it was read from.
    pub fn span_in(self, text: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr() - text.as_ptr().addr();
        start..start + self.0.len()
    }

    pub fn object(self) -> Option<Object<'a>> {
        self.0.starts_with('{').then(|| serde_json::from_str(self.0).ok())?
    }

    /// Empty unless this is an array.
    pub fn items(self) -> Vec<Node<'a>> {
        let items: Vec<&RawValue> = serde_json::from_str(self.0).unwrap_or_default();
        items.into_iter().map(|item| Node(item.get())).collect()
    }

    pub fn text(self) -> Option<Cow<'a, str>> {
        let inside = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inside.contains('\\') {
            self.value()?.as_str().map(|text| text.to_owned().into())
        } else {
            Some(inside.into())
        }
    }

    /// A string, or the digits of a number.
    pub fn label(self) -> Option<String> {
        self.id().map(|(Id::Number(label) | Id::Text(label))| label)
    }

    pub fn id(self) -> Option<Id> {
        if self.0.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Id::Number(self.0.to_owned()));
        }
        // A peer may answer 1.0 with 1.
        let number = self.0.parse::<f64>().ok().map(|number| Id::Number(number.to_string()));
        number.or_else(|| self.text().map(|text| Id::Text(text.into_owned())))
    }

    pub fn value(self) -> Option<serde_json::Value> {
        parse(self.0).ok()
    }
}

pub fn parse(json: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&without_lone_surrogates(json)))
}

/// About how many values a text holds, without building any: its commas and opening brackets outside strings.
pub fn count_values(json: &str) -> usize {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let begins_value = |byte: &u8| {
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !is_in_string && b",{[".contains(byte)
    };
    json.bytes().filter(begins_value).count()
}

/// JavaScript that cuts a string inside an emoji sends half a surrogate pair, which serde_json refuses.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, lone) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, false),
            (Some(0xd800..=0xdfff), _) => (6, true),
            _ => (rest.ceil_char_boundary(2), false),
        };
        mended.push_str(if lone { "\\ufffd" } else { &rest[..length] });
        rest = &rest[length..];
    }
    mended + rest
}

impl<'a> Object<'a> {
    /// Of two members with one key the last counts, as in JavaScript and Python.
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|&(_, node)| node)
    }

    /// A member that is there and is not null.
    pub fn given(&self, key: &str) -> Option<Node<'a>> {
        self.get(key).filter(|node| node.0 != "null")
    }

    /// Empty unless the member is an object.
    pub fn child(&self, key: &str) -> Object<'a> {
        self.get(key).and_then(Node::object).unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.text()
    }

    pub fn is(&self, key: &str, text: &str) -> bool {
        self.text(key).is_some_and(|value| value == text)
    }

    /// It is absent unless the member is `true` or `false`.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.raw().parse().ok()
    }

    pub fn id(&self, key: &str) -> Option<Id> {
        self.get(key)?.id()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_ref())
    }

    /// The id of the request that this message answers. A server's own requests have ids too.
    pub fn answers(&self) -> Option<Id> {
        let is_reply = self.get("method").is_none() && self.get("result").or(self.get("error")).is_some();
        self.id("id").filter(|_| is_reply)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let mut members = Vec::with_capacity(6);
                while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    members.push((Node(key.get()).text().unwrap_or_default(), Node(value.get())));
                }
                Ok(Object(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_type_and_their_digits() {
        assert_ne!(Node("1").id(), Node("\"1\"").id());
        assert_eq!(Node("1.0").id(), Node("1").id());
        assert_eq!(Node(r#""\u0061""#).id(), Node("\"a\"").id());
        assert_ne!(Node("18446744073709551616").id(), Node("18446744073709551617").id());
        assert_eq!(Node("null").id(), None);
    }

    #[test]
    fn half_an_emoji_does_not_lose_the_text() {
        let text = Node(r#""cut \ud83d, whole \ud83d\ude00, not \\ud83d é""#).text().unwrap();
        assert_eq!(text, "cut \u{fffd}, whole 😀, not \\ud83d é");
    }

    #[test]
    fn only_json_rpc_is_a_message() {
        for noise in ["", "42", "[env] 3 keys", r#"{"level":"error","id":1,"error":"x"}"#, r#"{"jsonrpc":"2.0""#] {
            assert!(messages(noise).is_empty(), "{noise}");
        }
        assert_eq!(messages(" [{\"jsonrpc\":\"2.0\"}, 7, {\"jsonrpc\":\"2.0\"}]\r\n").len(), 2);
    }
}
