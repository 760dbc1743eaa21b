//! The report for a terminal.

use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets};
use textwrap::core::display_width;

use super::Report;
use super::changes::ToolEdit;
use super::findings::Finding;
use super::outline::{Block, Entry};
use crate::routing::model::text::printable;

const WIDTH: usize = 110;
const IN_ENTRY: &str = "     ";

/// Rows in columns without borders, each line after `indent`.
pub fn table(indent: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| format!("{indent}{}\n", line.trim_end())).collect()
}

pub fn wrapped(indent: &str, text: &str) -> String {
    hanging(indent, indent, text)
}

/// A command between backticks stays on one line, so that it can be copied.
fn hanging(first: &str, indent: &str, text: &str) -> String {
    let unbroken = |part: &str| if part.starts_with("routewatch ") { part.replace(' ', "\u{a0}") } else { part.into() };
    let text = Vec::from_iter(text.split('`').map(unbroken)).join("`");
    let options = textwrap::Options::new(WIDTH).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text, options.initial_indent(first).subsequent_indent(indent)).replace('\u{a0}', " ")
}

/// One line of at most so many columns, of which some characters take two.
fn clipped(text: &str, columns: usize) -> String {
    let mut lines = (1..=columns).rev().map(|characters| printable(text, characters));
    lines.find(|line| display_width(line) <= columns).unwrap_or_default()
}

/// The first column gives way where the table is too wide.
fn narrow_table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| display_width(&row[column]) + 2).max().unwrap_or(0);
    let free = (WIDTH - 2).saturating_sub((1..rows[0].len()).map(width).sum()).max(8);
    table("  ", rows.iter().map(|row| [&[clipped(&row[0], free)][..], &row[1..]].concat()))
}

/// All of an entry but its command, after `mark`.
fn evidence(mark: &str, entry: &Entry) -> String {
    let mut lines = vec![hanging(mark, IN_ENTRY, &entry.heading())];
    if !entry.advice.is_empty() {
        lines.push(wrapped(IN_ENTRY, &entry.advice));
    }
    lines.extend(entry.phrasings.iter().map(|text| format!("{IN_ENTRY}  \"{}\"", clipped(text, WIDTH - 9))));
    for [tool, description] in &entry.descriptions {
        lines.push(format!("{IN_ENTRY}  {}", clipped(&format!("{tool}: {description}"), WIDTH - 7)));
    }
    lines.join("\n") + "\n"
}

fn edit(edit: &ToolEdit) -> String {
    let mut lines = format!("  {} ({})\n", clipped(&edit.tool, 70), edit.summary());
    for (indent, text) in [("    - ", &edit.before), ("    + ", &edit.after)] {
        if edit.has_diff()
            && let Some(text) = text
        {
            lines += &(wrapped(indent, &printable(text, 2000)) + "\n");
        }
    }
    lines
}

/// A block's lines, with the empty one that parts it from the block before.
fn lines(block: &Block) -> String {
    match block {
        Block::Warning(text) => hanging("Warning: ", "  ", text) + "\n",
        Block::Title(text) | Block::Heading(text) | Block::Aside(text) => format!("\n{}\n", wrapped("", text)),
        Block::Text(text) if text.is_empty() => String::new(),
        Block::Text(text) => format!("\n{}\n", wrapped("  ", text)),
        Block::Item(text) => hanging("  - ", "    ", text) + "\n",
        Block::Table(rows) => format!("\n{}", narrow_table(rows)),
        Block::Entry(number, entry) => {
            let mark = number.map_or("   - ".into(), |number| format!("{number:>3}. "));
            format!("\n{}{IN_ENTRY}{}\n", evidence(&mark, entry), entry.command)
        }
        Block::Edit(change) => edit(change),
    }
}

pub fn height(block: &Block) -> usize {
    lines(block).lines().count()
}

pub fn render(blocks: &[Block]) -> String {
    blocks.iter().map(lines).collect::<String>().trim_start_matches('\n').into()
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&render(&self.in_brief()))
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&evidence("", &Entry::of(self)))
    }
}
