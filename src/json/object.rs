//! An object's members, found without building their values.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Id, Node, after_blanks, first};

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

impl<'a> Object<'a> {
    /// serde_json reads each key and each value. Its own walk through an object would not tell their places.
    pub(super) fn read(text: &'a str) -> Option<Self> {
        u32::try_from(text.len()).ok()?;
        let span_of = |part: Node| [part.span_in(text).start as u32, part.span_in(text).end as u32];
        let mut object = Self { text, ..Self::default() };
        let mut rest = after_blanks(text.strip_prefix('{')?);
        while rest != "}" {
            if !object.members.is_empty() {
                rest = rest.strip_prefix(',')?;
            }
            let (key, after_key) = first(rest).filter(|(key, _)| key.0.starts_with('"'))?;
            let (value, after_value) = first(after_key.strip_prefix(':')?)?;
            object.has_escaped_keys |= key.0.bytes().any(|byte| byte == b'\\');
            object.members.push(Member { key: span_of(key), value: span_of(value) });
            rest = after_value;
        }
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
