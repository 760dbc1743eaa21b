//! An object's members, found without building their values.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Id, Node, array, scan};

#[derive(Debug, Clone, Default)]
pub struct Object<'a> {
    text: &'a str,
    /// Where each key, within its quotes, and its value begin and end, which takes little more room than the shortest member does.
    members: SmallVec<[[u32; 4]; 4]>,
    /// A bit for each length that a key may have, by which most keys that are not there are soon ruled out.
    key_lengths: u32,
    has_escaped_keys: bool,
}

/// Gives a line's JSON-RPC messages, each with its `params` and its `result`, which are read in the same pass.
pub fn for_each_message<'a>(line: &'a str, mut each: impl FnMut(&Object<'a>, &Object<'a>, &Object<'a>)) {
    let root = Node(line.trim());
    for Node(text) in array(root.0).chain([root]) {
        let [mut message, mut params, mut result] = [(); 3].map(|()| Object::default());
        let end = message.read(text, 0, |key, at| {
            let body = match key {
                b"params" => &mut params,
                b"result" => &mut result,
                _ => return scan::value(text.as_bytes(), at),
            };
            *body = Object::default();
            if text[at..].starts_with('{') { body.read_plainly(text, at) } else { scan::value(text.as_bytes(), at) }
        });
        if message.has_escaped_keys {
            (params, result) = (message.child("params"), message.child("result"));
        }
        if end == Some(text.len()) && message.get("jsonrpc").is_some() {
            each(&message, &params, &result);
        }
    }
}

impl<'a> Object<'a> {
    /// Reads the object that begins at a place, and returns its end. `value_end` is given each key and its value's place.
    fn read(
        &mut self,
        text: &'a str,
        at: usize,
        mut value_end: impl FnMut(&[u8], usize) -> Option<usize>,
    ) -> Option<usize> {
        let json = Some(text.as_bytes()).filter(|json| u32::try_from(json.len()).is_ok())?;
        let mut at = scan::sign(json, at, b'{')?;
        self.text = text;
        while *json.get(at)? != b'}' {
            let key = if self.members.is_empty() { at } else { scan::sign(json, at, b',')? };
            let (key_end, has_escapes) = scan::string(json, key)?;
            let value = scan::sign(json, key_end, b':')?;
            let end = value_end(&json[key + 1..key_end - 1], value)?;
            self.members.push([key + 1, key_end - 1, value, end].map(|place| place as u32));
            self.key_lengths |= if has_escapes { u32::MAX } else { 1 << ((key_end - key - 2) % 32) };
            self.has_escaped_keys |= has_escapes;
            at = scan::blanks(json, end);
        }
        Some(at + 1)
    }

    pub(super) fn read_plainly(&mut self, text: &'a str, at: usize) -> Option<usize> {
        self.read(text, at, |_, at| scan::value(text.as_bytes(), at))
    }

    /// Of two members with one key the last counts, as in JavaScript and Python.
    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        if self.key_lengths & (1 << (key.len() % 32)) == 0 { None } else { self.find(key) }
    }

    fn find(&self, key: &str) -> Option<Node<'a>> {
        let is_it = |&&[from, to, ..]: &&[u32; 4]| match self.has_escaped_keys {
            true => self.node(from - 1, to + 1).text().is_some_and(|name| name == key),
            false => (to - from) as usize == key.len() && self.node(from, to).0 == key,
        };
        self.members.iter().rfind(is_it).map(|member| self.node(member[2], member[3]))
    }

    /// The object less one member, as serde_json would write it with its keys sorted. It is absent unless all that takes
    /// is to reorder the text.
    pub fn sorted_text(&self, without: &str) -> Option<String> {
        let is_plain = |value: &str| match value.as_bytes() {
            [b'"', inside @ ..] => !inside.contains(&b'\\'),
            [b't' | b'f' | b'n', ..] => true,
            digits => digits.len() < 19 && digits.iter().all(u8::is_ascii_digit),
        };
        let members =
            self.members.iter().map(|member| [self.node(member[0], member[1]).0, self.node(member[2], member[3]).0]);
        let mut members: SmallVec<[_; 8]> = members.filter(|[key, _]| *key != without).collect();
        members.sort_unstable();
        let is_repeated = members.windows(2).any(|pair| pair[0][0] == pair[1][0]);
        if self.has_escaped_keys || is_repeated || !members.iter().all(|[_, value]| is_plain(value)) {
            return None;
        }
        let mut text = String::with_capacity(self.text.len());
        for (place, [key, value]) in members.into_iter().enumerate() {
            text.extend([if place == 0 { "{\"" } else { ",\"" }, key, "\":", value]);
        }
        Some(text + "}").filter(|text| text.len() > 1)
    }

    fn node(&self, from: u32, to: u32) -> Node<'a> {
        Node(&self.text[from as usize..to as usize])
    }

    /// A member that is there and is not null.
    #[inline]
    pub fn given(&self, key: &str) -> Option<Node<'a>> {
        self.get(key).filter(|node| node.0 != "null")
    }

    /// Empty unless the member is an object.
    #[inline]
    pub fn child(&self, key: &str) -> Object<'a> {
        self.get(key).and_then(Node::object).unwrap_or_default()
    }

    #[inline]
    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.text()
    }

    #[inline]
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

    pub fn keys(&self) -> impl Iterator<Item = Cow<'a, str>> {
        self.members.iter().filter_map(|&[from, to, ..]| self.node(from - 1, to + 1).text())
    }

    pub fn values(&self) -> impl Iterator<Item = Node<'a>> {
        self.members.iter().map(|&[.., from, to]| self.node(from, to))
    }

    /// The id of the request that this message answers. A server's own requests have ids too.
    pub fn answers(&self) -> Option<Id> {
        let is_reply = self.get("method").is_none() && self.get("result").or(self.get("error")).is_some();
        self.id("id").filter(|_| is_reply)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

        #[test]
        fn the_quick_ways_give_what_the_plain_ones_do(
            members in prop::collection::vec(
                (r"x|a|ab|é|\\u0061|params|p\\u0061rams|result", r#"0|-0|7|1\.50|9{20}|true|null|"é"|"\\/"|\[ \]|\{"a": 1\}|\{\}"#),
                0..5,
            ),
        ) {
            let members: String = members.iter().map(|(key, value)| format!(r#" , "{key}": {value}"#)).collect();
            let text = format!(r#"{{"jsonrpc":"2.0"{members} }}"#);
            let (object, mut built) = (Node(&text).object().unwrap(), serde_json::from_str::<Value>(&text).unwrap());
            built.as_object_mut().unwrap().remove("x");
            built.sort_all_objects();
            prop_assert!(object.sorted_text("x").is_none_or(|sorted| sorted == serde_json::to_string(&built).unwrap()));
            let mut bodies = Vec::new();
            for_each_message(&text, |_, params, result| bodies.push([params.get("a"), result.get("a")]));
            prop_assert_eq!(bodies, [["params", "result"].map(|key| object.child(key).get("a"))]);
        }
    }
}
