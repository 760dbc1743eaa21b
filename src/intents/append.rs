//! Adds items to a top-level list of a YAML or JSON text by inserting text, so that all else stays byte for byte.

use std::ops::Range;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::document::outline::{Shape, outline};
use crate::document::render;
use crate::system::files::line_ending;

/// Appends `items` to the list under `key`. A missing key is added last, in YAML below `comment`.
pub fn append(text: &str, key: &str, comment: &str, items: &[Value]) -> Result<String> {
    let (root, end) = outline(text)?;
    let place = root.children.chunks(2).position(|member| member[0].scalar == key);
    let list = place.map(|place| &root.children[2 * place + 1]);
    let mut edited = text.to_owned();
    // Spans are those of `text`, so a later one must be replaced before an earlier one.
    let mut put = |span: Range<usize>, new: String| edited.replace_range(span, &new.replace('\n', line_ending(text)));
    let root_column = root.children.first().map_or(0, |key| column(text, key.span.start));
    match (root.shape, list, list.and_then(|list| list.children.last())) {
        (_, Some(list), Some(last)) if list.shape == Shape::Flow => {
            let column = column(text, last.span.start).clamp(root_column + 1, 8);
            put(last.span.end..last.span.end, format!(",{}", flow_lines(items, column)));
        }
        (Shape::Flow, Some(list), _) => put(list.span.clone(), format!("[{}\n  ]", flow_lines(items, 4))),
        (Shape::Flow, None, _) => {
            let (at, comma) = root.children.last().map_or((root.span.start + 1, ""), |last| (last.span.end, ","));
            put(at..at, format!("{comma}\n  \"{key}\": [{}\n  ]", flow_lines(items, 4)));
        }
        (Shape::Block, Some(list), last) => {
            let next_key = place.and_then(|place| root.children.get(2 * place + 2));
            let at = end_of_section(text, next_key.map_or(end, |key| line_start(text, key.span.start)), root_column);
            let dash = last.map_or(root_column + 2, |_| indentation(&text[line_start(text, list.span.start)..]));
            put(at..at, format!("{}{}", open_line(&text[..at]), render::block(items, dash)));
            if last.is_none() && !list.span.is_empty() && text[list.span.clone()].trim() != ":" {
                put(text[..list.span.start].trim_end_matches(' ').len()..list.span.end, String::new());
            }
        }
        (Shape::Block, None, _) => {
            let heading: String = comment
                .lines()
                .chain([&*format!("{key}:")])
                .map(|line| format!("{}{line}\n", " ".repeat(root_column)))
                .collect();
            put(end..end, format!("{}\n{heading}{}", open_line(&text[..end]), render::block(items, root_column + 2)));
        }
        (Shape::Scalar, ..) => bail!("it is not a mapping"),
    }
    Ok(edited)
}

fn flow_lines(items: &[Value], column: usize) -> String {
    items.iter().map(|item| format!("\n{}{}", " ".repeat(column), render::flow(item))).collect::<Vec<_>>().join(",")
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\n', '\r']).map_or(0, |end| end + 1)
}

fn column(text: &str, at: usize) -> usize {
    text[line_start(text, at)..at].chars().count()
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// The newline that `before` lacks, if it does.
fn open_line(before: &str) -> &'static str {
    if before.ends_with(['\n', '\r']) { "" } else { "\n" }
}

/// Steps back from `limit` over the blank lines and the comments that belong to what follows.
fn end_of_section(text: &str, limit: usize, root_column: usize) -> usize {
    let belongs_below =
        |line: &str| line.trim().is_empty() || (line.trim().starts_with('#') && indentation(line) <= root_column);
    let ending = if line_ending(text) == "\r" { '\r' } else { '\n' };
    let below = text[..limit].split_inclusive(ending).rev().take_while(|line| belongs_below(line));
    limit - below.map(str::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_is_added_in_the_style_of_the_file() {
        let cases = [
            ("k:\n  - a # é\n  # - b\n\n# next\nz: 1\n", "k:\n  - a # é\n  # - b\n  - q: x\n\n# next\nz: 1\n"),
            ("k:\r\n- a\r\n", "k:\r\n- a\r\n- q: x\r\n"),
            ("---\nk:\n    -\n      q: a\n...\n", "---\nk:\n    -\n      q: a\n    - q: x\n...\n"),
            ("k:\n  - |\n    # text\n", "k:\n  - |\n    # text\n  - q: x\n"),
            ("k:\n  - a", "k:\n  - a\n  - q: x\n"),
            ("k: [] # none yet\nz: 1\n", "k: # none yet\n  - q: x\nz: 1\n"),
            ("k:\nz: 1\n", "k:\n  - q: x\nz: 1\n"),
            ("z: 1\nk: ~\n", "z: 1\nk:\n  - q: x\n"),
            ("k: [a, ]\n", "k: [a,\n    {\"q\": \"x\"}, ]\n"),
            ("z: 1", "z: 1\n\n# about\nk:\n  - q: x\n"),
            ("{\"k\": []}", "{\"k\": [\n    {\"q\": \"x\"}\n  ]}"),
            ("{\n  \"k\": [\n    {}\n  ]\n}", "{\n  \"k\": [\n    {},\n    {\"q\": \"x\"}\n  ]\n}"),
            ("{\"z\": \"é\"}", "{\"z\": \"é\",\n  \"k\": [\n    {\"q\": \"x\"}\n  ]}"),
        ];
        for (before, after) in cases {
            assert_eq!(append(before, "k", "# about", &[json!({"q": "x"})]).unwrap(), after);
        }
    }
}
