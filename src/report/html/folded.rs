//! A text that may be long. The page shows its beginning, and `page.js` opens the rest.

use askama::Template;

use crate::routing::model::text::{head, is_control};

/// A rest of fewer bytes is not worth a button.
const SHORTEST_REST: usize = 60;

#[derive(Template)]
#[template(path = "folded.html")]
pub struct Folded {
    start: String,
    rest: String,
}

pub fn folded(text: impl AsRef<str>, shown: usize) -> Folded {
    let mut start = text.as_ref().replace(|sign: char| is_control(sign) && !sign.is_ascii_whitespace(), "\u{fffd}");
    let end = head(&start, shown).len();
    let rest = if start.len() - end < SHORTEST_REST { String::new() } else { start.split_off(end) };
    Folded { start, rest }
}
