//! Looks into JSON without building it, so that every value keeps its bytes and its place.
//!
//! serde_json skips a value without recursion, with a byte for each level, and takes any number and any `\u` escape.

mod object;
mod size;

use std::borrow::Cow;
use std::ops::Range;

use serde::de::IgnoredAny;

pub use self::object::Object;
pub use self::size::count_values;
use crate::routing::model::text::{BYTE_ORDER_MARK, bounded_name};

/// One value, as the text that it was sent in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Node<'a>(&'a str);

/// A JSON-RPC id. `1` is not `"1"`. A long one is shortened, and stays unequal to others.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Id {
    Count(u64),
    Number(String),
    Text(String),
}

/// The bytes as text of the same length, with `?` for each byte that is not UTF-8 and blanks for a byte order mark.
pub fn readable(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(rest) = bytes.strip_prefix(BYTE_ORDER_MARK) {
        return readable(&[b"   ", rest].concat()).into_owned().into();
    }
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    bytes.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
}

pub fn object(text: &str) -> Option<Object<'_>> {
    Node(text.trim()).object()
}

/// There are no items unless the text is a whole array.
pub fn array(text: &str) -> impl Iterator<Item = Node<'_>> {
    let is_array = text.starts_with('[') && first(text).is_some_and(|(_, rest)| rest.is_empty());
    Node(if is_array { text } else { "" }).items()
}

/// The JSON-RPC messages of a line: one, a batch, or none if it is a banner or a log line.
pub fn messages(line: &str) -> impl Iterator<Item = Object<'_>> {
    let root = Node(line.trim());
    array(root.0).chain([root]).filter_map(Node::object).filter(|object| object.get("jsonrpc").is_some())
}

/// The value with which a text begins, and what follows it, less the blanks around the value.
///
/// serde_json's `RawValue` would do, but it reads each value twice.
fn first(text: &str) -> Option<(Node<'_>, &str)> {
    let text = after_blanks(text);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at(values.byte_offset());
    Some((Node(value), after_blanks(rest)))
}

fn after_blanks(text: &str) -> &str {
    &text[text.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count()..]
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
        Object::read(self.0)
    }

    /// There are none unless this is an array.
    pub fn items(self) -> impl Iterator<Item = Node<'a>> {
        let next = |&(_, rest): &(Node<'a>, &'a str)| first(rest.strip_prefix(',')?);
        std::iter::successors(self.0.strip_prefix('[').and_then(first), next).map(|(item, _)| item)
    }

    /// The strings that members with a key have, at any depth. `quoted_key` is as it stands in the text.
    pub fn texts_of(self, quoted_key: &'a str) -> impl Iterator<Item = Node<'a>> {
        self.0.match_indices(quoted_key).filter_map(move |(at, _)| {
            let value = self.0[at + quoted_key.len()..].trim_start().strip_prefix(':')?.trim_start();
            if value.starts_with('"') { Some(first(value)?.0) } else { None }
        })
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
        self.id().map(|id| match id {
            Id::Count(count) => count.to_string(),
            Id::Number(label) | Id::Text(label) => label,
        })
    }

    pub fn id(self) -> Option<Id> {
        let of_digits = |digits: &str| digits.parse().map_or_else(|_| Id::Number(bounded_name(digits)), Id::Count);
        if self.0.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(of_digits(self.0));
        }
        // A peer may answer 1.0 with 1.
        let number = self.0.parse::<f64>().ok().map(|number| of_digits(&number.to_string()));
        number.or_else(|| self.text().map(|text| Id::Text(bounded_name(&text))))
    }

    pub fn value(self) -> Option<serde_json::Value> {
        parse(self.0).ok()
    }

    /// The value, less as much as it takes for building it to need little memory and stack.
    pub fn pruned_value(self) -> Option<serde_json::Value> {
        parse(&size::pruned(self.0)).ok()
    }
}

pub fn parse(json: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&without_lone_surrogates(json)))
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_object_is_read_exactly_if_serde_json_reads_it(
            members in r#"([ \x0c]?("a"|"\\u0062"|1) ?:{0,2} ?(1|"\}"|\[2, \{\}\]|null|nul)? ?,{0,2}){0,3}\}{0,2}"#
        ) {
            let text = format!("{{{members}");
            let read = object(&text).map(|object| ["a", "b"].map(|key| object.get(key)?.value()));
            let built = parse(&text).ok().map(|value| ["a", "b"].map(|key| value.get(key).cloned()));
            prop_assert_eq!(read, built);
        }
    }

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
    fn what_hosts_take_is_read_though_it_cannot_be_built() {
        let deep = format!("{}{}", "[".repeat(1_000_000), "]".repeat(1_000_000));
        let line = format!("\u{feff}{}{deep} }}", r#"{"jsonrpc":"2.0", "id":1, "\ud83d":1e999, "\u0069d":2, "deep": "#);
        let line = readable(line.as_bytes());
        let message = messages(&line).next().unwrap();
        assert_eq!(message.id("id"), Some(Id::Count(2)));
        assert_eq!(["\u{fffd}", "deep"].map(|key| message.get(key).unwrap().raw()), ["1e999", &deep]);
    }

    #[test]
    fn only_json_rpc_is_a_message() {
        for noise in ["", "42", "[env] 3 keys", r#"{"level":"error","id":1,"error":"x"}"#, r#"[{"jsonrpc":"2.0"},"#] {
            assert!(messages(noise).next().is_none(), "{noise}");
        }
        assert_eq!(messages(" [{\"jsonrpc\":\"2.0\"}, 7, {\"jsonrpc\":\"2.0\"}]\r\n").count(), 2);
    }
}
