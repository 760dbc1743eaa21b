//! An object's members, found without building their values.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::{Id, Node};

#[derive(Debug, Clone, Default)]
pub struct Object<'a> {
    text: &'a str,
    members: SmallVec<[Member; 4]>,
    has_escaped_keys: bool,
}

/// A line can hold millions of members, so each is kept as two places in the text and not as two slices.
#[derive(Debug, Clone, Copy)]
struct Member {
    key: Span,
    value: Span,
}

type Span = [u32; 2];

impl<'a> Visitor<'a> for &mut Object<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        let span_of = |part: &RawValue| {
            let span = Node(part.get()).span_in(self.text);
            [span.start as u32, span.end as u32]
        };
        while let Some((key, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            self.has_escaped_keys |= key.get().bytes().any(|byte| byte == b'\\');
            self.members.push(Member { key: span_of(key), value: span_of(value) });
        }
        Ok(())
    }
}

impl<'a> Object<'a> {
    pub(super) fn read(text: &'a str) -> Option<Self> {
        if !text.starts_with('{') || u32::try_from(text.len()).is_err() {
            return None;
        }
        let (mut object, mut reader) = (Self { text, ..Self::default() }, serde_json::Deserializer::from_str(text));
        reader.deserialize_map(&mut object).ok()?;
        reader.end().ok()?;
        Some(object)
    }

    /// The whole object, as it was sent.
    pub fn node(&self) -> Node<'a> {
        Node(self.text)
    }

    fn at(&self, [start, end]: Span) -> Node<'a> {
        Node(&self.text[start as usize..end as usize])
    }

    /// Of two members with one key the last counts, as in JavaScript and Python.
    #[inline]
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        let has_key = |member: &&Member| {
            if self.has_escaped_keys {
                return self.at(member.key).text().is_some_and(|name| name == key);
            }
            let [start, end] = member.key;
            self.text.as_bytes()[start as usize + 1..end as usize - 1] == *key.as_bytes()
        };
        self.members.iter().rfind(has_key).map(|member| self.at(member.value))
    }

    /// A member that is there and is not null.
    pub fn given(&self, key: &str) -> Option<Node<'a>> {
        self.get(key).filter(|node| node.0 != "null")
    }

    /// A member that is missing, or is no object, counts as an empty one.
    pub fn child(&self, key: &str) -> Object<'a> {
        self.get(key).and_then(Node::object).unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.text()
    }

    pub fn is(&self, key: &str, text: &str) -> bool {
        self.text(key).is_some_and(|value| value == text)
    }

    /// A member that is `true` or `false`.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.raw().parse().ok()
    }

    pub fn id(&self, key: &str) -> Option<Id> {
        self.get(key)?.id()
    }

    pub fn keys(&self) -> impl Iterator<Item = Cow<'a, str>> {
        self.members.iter().filter_map(|member| self.at(member.key).text())
    }

    pub fn values(&self) -> impl Iterator<Item = Node<'a>> {
        self.members.iter().map(|member| self.at(member.value))
    }

    /// The id of the request that this message answers. A server's own requests have ids too.
    pub fn answers(&self) -> Option<Id> {
        let is_reply = self.get("method").is_none() && self.get("result").or(self.get("error")).is_some();
        if is_reply { self.id("id") } else { None }
    }
}
