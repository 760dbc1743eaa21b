//! How a file was laid out before `init` changed it. The file may hold secrets, so this has none of its text but what
//! `init` took out altogether. For the rest it points into the changed lines, which it knows by their hashes.

use std::ops::Range;

use diffy::{DiffOptions, Line};
use serde::{Deserialize, Serialize};

use crate::routing::short_hash;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// A hash of the whole text as `init` left it.
    written: String,
    hunks: Vec<Hunk>,
}

/// Some lines as `init` left them, and what stood in their place.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Hunk {
    line: usize,
    lines: usize,
    hash: String,
    before: Vec<Piece>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    /// Bytes of all the hunks' lines, joined.
    Kept(Range<usize>),
    Removed(String),
}

fn is_separator(sign: char) -> bool {
    sign.is_whitespace() || "\"',:=[]{}\\/".contains(sign)
}

/// Spells a text with what `source` has of it, word by word.
fn pieces(mut text: &str, source: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = match text.get(..6) {
            // The rest of a value must not be taken for a part of an escape that `init` has spelt out.
            Some(escape) if escape.starts_with("\\u") && u16::from_str_radix(&escape[2..], 16).is_ok() => escape.len(),
            _ if is_separator(first) => first.len_utf8(),
            _ => text.find(is_separator).unwrap_or(text.len()),
        };
        let word = &text[..length];
        text = &text[length..];
        match pieces.last_mut() {
            Some(Piece::Kept(bytes)) if source[bytes.end..].starts_with(word) => bytes.end += length,
            _ if !is_separator(first)
                && let Some(at) = source.find(word) =>
            {
                pieces.push(Piece::Kept(at..at + length))
            }
            Some(Piece::Removed(removed)) => removed.push_str(word),
            _ => pieces.push(Piece::Removed(word.into())),
        }
    }
    pieces
}

impl Layout {
    pub fn of(before: &str, written: &str) -> Self {
        let patch = DiffOptions::new().set_context_len(1).create_patch(written, before);
        let mut sides = vec![(String::new(), String::new()); patch.hunks().len()];
        for (hunk, (written, before)) in patch.hunks().iter().zip(&mut sides) {
            for line in hunk.lines() {
                if let Line::Context(text) | Line::Delete(text) = line {
                    written.push_str(text);
                }
                if let Line::Context(text) | Line::Insert(text) = line {
                    before.push_str(text);
                }
            }
        }
        let source: String = sides.iter().map(|(written, _)| written.as_str()).collect();
        let hunks = patch.hunks().iter().zip(&sides).map(|(hunk, (written, before))| Hunk {
            line: hunk.old_range().start().saturating_sub(1),
            lines: hunk.old_range().len(),
            hash: short_hash(written),
            before: pieces(before, &source),
        });
        Self { written: short_hash(written), hunks: hunks.collect() }
    }

    pub fn is_untouched(&self, text: &str) -> bool {
        short_hash(text) == self.written
    }

    /// The text with the changed lines as they were, unless any of them has been edited since.
    pub fn restore(&self, text: &str) -> Option<String> {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let mut places: Vec<Range<usize>> = Vec::new();
        for hunk in &self.hunks {
            let mut starts =
                Vec::from_iter(places.last().map_or(0, |last| last.end)..=lines.len().checked_sub(hunk.lines)?);
            starts.sort_by_key(|start| start.abs_diff(hunk.line));
            let mut candidates = starts.into_iter().map(|start| start..start + hunk.lines);
            places.push(candidates.find(|place| short_hash(lines[place.clone()].concat()) == hunk.hash)?);
        }
        let source: String = places.iter().map(|place| lines[place.clone()].concat()).collect();
        let (mut restored, mut next) = (String::new(), 0);
        for (hunk, place) in self.hunks.iter().zip(places) {
            restored += &lines[next..place.start].concat();
            for piece in &hunk.before {
                restored += match piece {
                    Piece::Kept(bytes) => source.get(bytes.clone())?,
                    Piece::Removed(removed) => removed,
                };
            }
            next = place.end;
        }
        Some(restored + &lines[next..].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_no_value_is_kept() {
        let texts = [
            "",
            r#"{"url":"https://h/?key\u003ds3cret","X":"Bearer\u0020s3cret/\u00e9"}"#,
            r#"{"a":{"url":"https://h/?key=s3cret","headers":{"X":"Bearer s3cret\/é"}}}"#,
            "{\r\n \"a\": {\"args\": [\"https://h/?key=s3cret\"],\r\n\r\n \"b\": 1,\r\n \"env\": {\"H\": \"Bearer s3cret/é\"}}\r\n}",
            "x = 'Bearer s3cret/é'\n\n\n\n\nurl = 'https://h/?key=s3cret'\n",
        ];
        for before in texts {
            for written in &texts[2..] {
                let kept = serde_json::to_string(&Layout::of(before, written)).unwrap();
                let layout: Layout = serde_json::from_str(&kept).unwrap();
                assert_eq!(layout.restore(written).as_deref(), Some(before));
                assert!(!kept.contains("s3cret"), "{kept}");
            }
        }
    }
}
