//! The report in Markdown, for an issue or a job's summary.

use super::Report;
use super::findings::Finding;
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

fn finding(number: &str, finding: &Finding) -> Vec<String> {
    let mut blocks = vec![
        format!("### {number}{}", plain(&finding.title)),
        plain(&format!("{}. {}", finding.subtitle(), finding.advice)),
    ];
    blocks.push(finding.phrasings.iter().map(|text| format!("- “{}”\n", plain(text))).collect());
    if !finding.descriptions.is_empty() {
        let described = finding.shown_descriptions().into_iter().map(|(name, description)| row([name, description]));
        blocks.push(table(std::iter::once(row(["tool", "description"])).chain(described)));
    }
    blocks
}

pub fn render(report: &Report) -> String {
    let mut blocks = vec![format!("# {}", report.title())];
    // Notes put commands between backticks, and may quote a server's name.
    let note = |text: &str| plain(&text.replace('`', "\""));
    blocks.extend(report.warnings.iter().map(|text| format!("> **Warning:** {}", note(text))));
    if !report.servers.is_empty() {
        blocks.extend(std::iter::once("## What to fix".into()).chain(report.why_no_findings()));
    }
    blocks.extend(report.findings.iter().enumerate().flat_map(|(at, one)| finding(&format!("{}. ", at + 1), one)));
    if !report.set_apart.is_empty() {
        blocks.push("## No wording problem".into());
    }
    blocks.extend(report.set_apart.iter().flat_map(|one| finding("", one)));
    if !report.tool_lists.is_empty() {
        let remarks = report.tool_lists.iter().map(|remark| format!("- {}\n", plain(&remark.text)));
        blocks.extend(["## What the tool lists show".into(), remarks.collect()]);
    }
    for trial in &report.trials {
        let title = format!("## {}", plain(&trial.title()));
        blocks.extend([title, plain(&trial.summary()), table(trial.rows()), plain(&trial.conclusion)]);
    }
    for server in &report.servers {
        blocks.extend([format!("## {}", plain(&server.title())), plain(&server.summary().join("; "))]);
        for series in &server.series {
            blocks.extend([plain(&series.summary()), table(series.table())]);
        }
    }
    for change in &report.changes {
        blocks.push(format!("## {}", plain(&format!("{}: {}", change.server, change.title))));
        let run = |(mark, words): (char, String)| match mark {
            '-' => format!(" <del>{}</del>", plain(&words)),
            '+' => format!(" <ins>{}</ins>", plain(&words)),
            _ => format!(" {}", plain(&words)),
        };
        let edits = change.edits.iter().map(|edit| {
            let words: String = edit.words().into_iter().map(run).collect();
            format!("- {} ({}){words}\n", plain(&edit.tool), edit.summary())
        });
        blocks.extend([edits.collect(), table(change.rows()), plain(&change.conclusion)]);
    }
    let notes: String = report.other_notes().iter().map(|text| format!("- {}\n", note(text))).collect();
    if !notes.is_empty() {
        blocks.extend(["## Notes".into(), notes]);
    }
    document(blocks)
}
