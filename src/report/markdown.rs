//! The report in Markdown, for an issue or a job's summary.

use super::changes::ToolEdit;
use super::outline::{Block, Entry};
use crate::routing::model::text::printable;

const WIDEST: usize = 72;

/// On one line, with nothing that could become markup, a link or a mention.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    let line = printable(text, 2000);
    for (at, character) in line.char_indices() {
        let is_in_address = line[at..].starts_with("://") || (character == '.' && line[..at].ends_with("www"));
        let starts_list = ".)".contains(character) && line[..at].bytes().all(|byte| byte.is_ascii_digit());
        // Within a word an underscore is no markup, and tools' names are full of them.
        let is_in_word = character == '_'
            && line[..at].ends_with(char::is_alphanumeric)
            && line[at + 1..].starts_with(char::is_alphanumeric);
        if !is_in_word && "\\`*_[]<>&|~#!$".contains(character)
            || (at == 0 && "+-=".contains(character))
            || is_in_address
            || starts_list
        {
            escaped.push('\\');
        }
        escaped.push(character);
        // No escape keeps GitHub from notifying a user, but an invisible joiner does.
        if character == '@' {
            escaped.push('\u{2060}');
        }
    }
    escaped
}

pub fn row<T: AsRef<str>>(cells: impl IntoIterator<Item = T>) -> Vec<String> {
    cells.into_iter().map(|cell| cell.as_ref().into()).collect()
}

/// The first row is the header. Columns are padded, so that it reads in a terminal too.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.iter().map(|cell| plain(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).clamp(3, WIDEST);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

/// Empty blocks are left out.
pub fn document(blocks: impl IntoIterator<Item = String>) -> String {
    let blocks: Vec<String> = blocks.into_iter().filter(|block| !block.trim().is_empty()).collect();
    blocks.iter().map(|block| block.trim_end()).collect::<Vec<_>>().join("\n\n") + "\n"
}

/// Prose has commands between backticks, and may quote a server's text. Only what looks like a command becomes code.
fn prose(text: &str) -> String {
    let (mut shown, mut from) = (String::new(), 0);
    for code in regex::regex!(r#"`[a-z-][[:alnum:] _.:+()"-]*( --model [[:alnum:]_.:/+-]+)?`"#).find_iter(text) {
        shown += &(with_spaces(&text[from..code.start()]) + code.as_str());
        from = code.end();
    }
    shown + &with_spaces(&text[from..])
}

fn with_spaces(text: &str) -> String {
    let space = |is_there: bool| if is_there { " " } else { "" };
    format!("{}{}{}", space(text.starts_with(' ')), plain(text), space(text.ends_with(' ') && text.len() > 1))
}

fn entry(number: Option<usize>, entry: &Entry) -> String {
    let number = number.map(|number| format!("{number}. ")).unwrap_or_default();
    let mut blocks = vec![format!("### {number}{}", plain(&entry.heading())), prose(&entry.advice)];
    blocks.push(entry.phrasings.iter().map(|text| format!("- “{}”\n", plain(text))).collect());
    if !entry.descriptions.is_empty() {
        blocks.push(table(std::iter::once(row(["tool", "description"])).chain(entry.descriptions.iter().map(row))));
    }
    blocks.push(format!("```sh\n{}\n```", entry.command));
    document(blocks)
}

fn edit(edit: &ToolEdit) -> String {
    let run = |(mark, words): (char, String)| match mark {
        '-' => format!(" <del>{}</del>", plain(&words)),
        '+' => format!(" <ins>{}</ins>", plain(&words)),
        _ => format!(" {}", plain(&words)),
    };
    format!("- {} ({}){}", plain(&edit.tool), edit.summary(), edit.words().into_iter().map(run).collect::<String>())
}

pub fn render(blocks: &[Block]) -> String {
    let render = |block: &Block| match block {
        Block::Warning(text) => format!("> **Warning:** {}", prose(text)),
        Block::Title(text) => format!("# {}", plain(text)),
        Block::Heading(text) => format!("## {}", plain(text)),
        Block::Text(text) | Block::Aside(text) => prose(text),
        Block::Item(text) => format!("- {}", prose(text)),
        Block::Table(rows) => table(rows.clone()),
        Block::Entry(number, shown) => entry(*number, shown),
        Block::Edit(change) => edit(change),
    };
    let lists =
        blocks.chunk_by(|one, next| [one, next].iter().all(|block| matches!(block, Block::Item(_) | Block::Edit(_))));
    document(lists.map(|list| Vec::from_iter(list.iter().map(render)).join("\n")))
}
