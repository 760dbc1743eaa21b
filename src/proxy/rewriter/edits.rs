//! The changes to one line. Every node that they are given was read from its `text`.

use std::ops::Range;

use crate::json::{Node, Object};

pub struct Edits<'a> {
    pub text: &'a str,
    /// Bytes to put in the place of each range.
    pub list: Vec<(Range<usize>, Vec<u8>)>,
}

impl<'a> Edits<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, list: Vec::new() }
    }

    /// An event's data must keep its number of lines.
    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let newlines = "\n".repeat(self.text[range.clone()].matches('\n').count());
        self.list.push((range, format!("{new}{newlines}").into_bytes()));
    }

    /// Puts a member or an item just inside the opening bracket of an object or an array.
    pub fn insert(&mut self, into: Node, part: &str) {
        let at = into.span_in(self.text).start + 1;
        let is_empty = into.raw()[1..into.raw().len() - 1].trim().is_empty();
        // Into one empty object may go two members, of which the second needs its comma before it.
        let follows = self.list.iter().rev().take(2).any(|(range, _)| range.start == at);
        let (before, after) = (if is_empty && follows { "," } else { "" }, if is_empty { "" } else { "," });
        self.replace(at..at, &format!("{before}{part}{after}"));
    }

    /// Gives an object's member a text, and adds the member if it is missing.
    pub fn set(&mut self, object: &Object, key: &str, new: &str) {
        let new = serde_json::Value::from(new).to_string();
        match object.get(key) {
            Some(old) => self.replace(old.span_in(self.text), &new),
            None => self.insert(object.node(), &format!("\"{key}\":{new}")),
        }
    }

    pub fn splice(mut self, line: &[u8]) -> Option<Vec<u8>> {
        if self.list.is_empty() {
            return None;
        }
        self.list.sort_by_key(|(range, _)| range.start);
        let (mut spliced, mut done) = (Vec::with_capacity(line.len()), 0);
        for (range, replacement) in self.list {
            spliced.extend_from_slice(&line[done..range.start]);
            spliced.extend(replacement);
            done = range.end;
        }
        spliced.extend_from_slice(&line[done..]);
        Some(spliced)
    }
}
