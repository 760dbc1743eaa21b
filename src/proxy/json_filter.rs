//! Removes chosen members from a JSON-RPC line of any size as it streams by. All other bytes stay as they are.
//!
//! serde_json cannot do this: it must hold a whole line, or block until the rest comes.

use std::borrow::Cow;

use memchr::memchr2;

use crate::routing::model::text::BYTE_ORDER_MARK;

/// A key longer than this is none that a [`Place`] asks for, however it is escaped.
const LONGEST_KEY: usize = 512;

/// A line with a longer key, or a longer run of blanks before one, passes as it is from there on.
const LONGEST_HELD: usize = 64 << 10;

/// An object within a message. It says what becomes of each of its members, by the key.
pub type Place = fn(&str) -> Action;

#[derive(Debug, Clone, Copy)]
pub enum Action {
    Keep,
    Cut,
    /// Keep the member, and filter it too if it is an object.
    Enter(Place),
    /// The same, but any other value becomes `null` if it is longer than a key may be.
    Peek(Place),
}

#[derive(Debug, Clone, Copy)]
enum State {
    BetweenMessages,
    BeforeKey,
    InKey {
        start: usize,
        escaped: bool,
    },
    BeforeValue(Action),
    InValue(Action, Scan),
    /// The line is not JSON: the rest passes.
    Opaque,
}

/// Filters one line. Make a new one for the next.
#[derive(Debug)]
pub struct JsonFilter {
    root: Place,
    state: State,
    /// The objects that are open, and whether a member of the innermost has been kept.
    places: Vec<Place>,
    has_kept_any: bool,
    /// The comma and key of a member whose fate is not known yet, or a value that may still be too long.
    held: Vec<u8>,
}

impl JsonFilter {
    pub fn new(root: Place) -> Self {
        Self { root, state: State::BetweenMessages, places: Vec::new(), has_kept_any: false, held: Vec::new() }
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn feed(&mut self, mut input: &[u8], output: &mut Vec<u8>) {
        while !input.is_empty() {
            input = &input[self.step(input, output)..];
        }
    }

    pub fn finish(&mut self, output: &mut Vec<u8>) {
        output.append(&mut self.held);
    }

    /// Returns how many bytes it used; none where it only changes its state.
    fn step(&mut self, input: &[u8], output: &mut Vec<u8>) -> usize {
        let byte = input[0];
        match self.state {
            State::BeforeKey | State::InKey { .. } if self.held.len() > LONGEST_HELD => {
                return self.switch(State::Opaque);
            }
            State::Opaque => {
                output.append(&mut self.held);
                output.extend_from_slice(input);
                return input.len();
            }
            State::InValue(mut action, mut scan) => {
                let end = scan.end_of_value(input);
                let part = &input[..end.unwrap_or(input.len())];
                match action {
                    Action::Keep | Action::Enter(_) => output.extend_from_slice(part),
                    Action::Peek(_) if self.held.len() + part.len() <= LONGEST_KEY => self.held.extend_from_slice(part),
                    Action::Peek(_) => {
                        self.held = b"null".into();
                        action = Action::Cut;
                    }
                    Action::Cut => {}
                }
                self.state = State::InValue(action, scan);
                if end.is_some() {
                    output.append(&mut self.held);
                    self.state = self.after_value();
                }
                return part.len();
            }
            State::BetweenMessages => match byte {
                b'{' => self.open(self.root, output),
                b'[' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' => output.push(byte),
                _ if BYTE_ORDER_MARK.contains(&byte) => output.push(byte),
                _ => return self.switch(State::InValue(Action::Keep, Scan::default())),
            },
            State::BeforeKey => match byte {
                b'}' => {
                    output.append(&mut self.held);
                    output.push(byte);
                    self.places.pop();
                    self.has_kept_any = true;
                    self.state = self.after_value();
                }
                b'"' => {
                    self.state = State::InKey { start: self.held.len(), escaped: false };
                    self.held.push(byte);
                }
                b',' | b' ' | b'\t' | b'\r' | b'\n' => self.held.push(byte),
                _ => return self.switch(State::Opaque),
            },
            State::InKey { start, escaped } => {
                self.held.push(byte);
                self.state = State::InKey { start, escaped: byte == b'\\' && !escaped };
                if byte == b'"' && !escaped {
                    self.decide(start, output);
                }
            }
            State::BeforeValue(action) => match (byte, action) {
                (b':' | b' ' | b'\t' | b'\r' | b'\n', Action::Cut) => {}
                (b':' | b' ' | b'\t' | b'\r' | b'\n', _) => output.push(byte),
                (b'{', Action::Enter(place) | Action::Peek(place)) => self.open(place, output),
                _ => return self.switch(State::InValue(action, Scan::default())),
            },
        }
        1
    }

    fn switch(&mut self, state: State) -> usize {
        self.state = state;
        0
    }

    fn open(&mut self, place: Place, output: &mut Vec<u8>) {
        output.push(b'{');
        self.places.push(place);
        self.has_kept_any = false;
        self.state = State::BeforeKey;
    }

    fn after_value(&self) -> State {
        if self.places.is_empty() { State::BetweenMessages } else { State::BeforeKey }
    }

    fn decide(&mut self, key_start: usize, output: &mut Vec<u8>) {
        let Some(place) = self.places.last() else { return };
        let (separator, quoted) = self.held.split_at(key_start);
        let key = match quoted {
            _ if quoted.len() > LONGEST_KEY => None,
            [_, plain @ .., _] if !plain.contains(&b'\\') => str::from_utf8(plain).ok().map(Cow::from),
            _ => serde_json::from_slice::<String>(quoted).ok().map(Cow::from),
        };
        let action = place(&key.unwrap_or_default());
        if !matches!(action, Action::Cut) {
            // The comma before the first member that stays followed one that went.
            let stray_comma = !self.has_kept_any && separator.contains(&b',');
            output.extend_from_slice(if stray_comma { quoted } else { &self.held });
            self.has_kept_any = true;
        }
        self.held.clear();
        self.state = State::BeforeValue(action);
    }
}

/// Finds where a value ends, across any number of chunks.
#[derive(Debug, Clone, Copy, Default)]
struct Scan {
    started: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Scan {
    fn end_of_value(&mut self, input: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < input.len() {
            if self.in_string && !self.escaped {
                at += memchr2(b'"', b'\\', &input[at..])?;
            }
            let started = std::mem::replace(&mut self.started, true);
            match input[at] {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' if self.in_string && self.depth == 0 => return Some(at + 1),
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Some(at + 1),
                b'}' | b']' if self.depth > 1 => self.depth -= 1,
                b'}' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 && started => return Some(at),
                _ => {}
            }
            at += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    /// Cuts `x` wherever a chain of `in` members leads.
    fn without_x(key: &str) -> Action {
        match key {
            "x" => Action::Cut,
            "in" => Action::Enter(without_x),
            _ => Action::Keep,
        }
    }

    fn filtered(line: &[u8], chunk: usize) -> Vec<u8> {
        let (mut filter, mut output) = (JsonFilter::new(without_x), Vec::new());
        line.chunks(chunk).for_each(|chunk| filter.feed(chunk, &mut output));
        filter.finish(&mut output);
        output
    }

    fn cut_x(value: &mut Value) {
        if let Value::Object(members) = value {
            members.shift_remove("x");
            members.get_mut("in").into_iter().for_each(cut_x);
        }
    }

    fn json() -> impl Strategy<Value = Value> {
        let text = r#"[x"\\{}\[\],: é]{0,6}"#.prop_map(Value::from);
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text];
        leaf.prop_recursive(4, 40, 5, |inner| {
            let members = prop::collection::vec((r#"x|in|in|[a"\\]{1,2}"#, inner.clone()), 0..5);
            let array = prop::collection::vec(inner, 0..3).prop_map(Value::from);
            prop_oneof![1 => array, 3 => members.prop_map(|members| members.into_iter().collect())]
        })
    }

    #[test]
    fn only_the_member_and_its_comma_go() {
        let cases = [
            (r#"{"x": "a", "n": 1.50}"#, r#"{"n": 1.50}"#),
            (r#"{ "n" : 1e999 , "\u0078" : null }"#, r#"{ "n" : 1e999 }"#),
            (r#"[{"x":1,"x":[2]}, 7, {"a":{"x":1},"x":{},"b":2}]"#, r#"[{}, 7, {"a":{"x":1},"b":2}]"#),
        ];
        for (line, expected) in cases {
            assert_eq!(String::from_utf8(filtered(line.as_bytes(), 1)).unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_agrees_with_a_parser_however_the_line_is_split(inner in json(), chunk in 1..40usize, pretty: bool) {
            let mut value = serde_json::json!({"in": inner});
            let line = if pretty { format!("{value:#}") } else { value.to_string() };
            cut_x(&mut value);
            let output = filtered(line.as_bytes(), chunk);
            prop_assert_eq!(&serde_json::from_slice::<Value>(&output).unwrap(), &value);
            prop_assert!(pretty || output == value.to_string().as_bytes());
        }

        #[test]
        fn a_line_without_the_member_is_unchanged(line in r#"(\{"in":|"a":|[{}\[\]":\\ a1]|1,"b"){0,30}"#, chunk in 1..9usize) {
            prop_assume!(!line.contains(',') || serde_json::from_str::<Value>(&line).is_ok());
            prop_assert_eq!(filtered(line.as_bytes(), chunk), line.as_bytes());
        }
    }
}
