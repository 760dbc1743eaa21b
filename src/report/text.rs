//! The report for a terminal.

use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets};

use super::changes::Comparison;
use super::findings::Finding;
use super::trials::TrialReport;
use super::{Report, ServerReport};
use crate::routing::model::text::printable;

const FINDINGS_SHOWN: usize = 10;
const WIDTH: usize = 100;

/// Rows in columns without borders, each line after `indent`.
pub fn table(indent: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| format!("{indent}{}\n", line.trim_end())).collect()
}

pub fn wrapped(indent: &str, text: &str) -> String {
    textwrap::fill(text, textwrap::Options::new(WIDTH + 10).initial_indent(indent).subsequent_indent(indent))
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}\n"))?;
        if !self.servers.is_empty() {
            let overview = self.overview();
            let (rows, legend) = (table("  ", overview.table()), wrapped("  ", &overview.legend()));
            writeln!(out, "{}\n\n{rows}\n{legend}\n\nWhat to fix\n", self.title())?;
            self.why_no_findings().map_or(Ok(()), |why| writeln!(out, "{}\n", wrapped("  ", &why)))?;
        }
        for (rank, finding) in self.findings.iter().take(FINDINGS_SHOWN).enumerate() {
            writeln!(out, "{:>3}. {finding}", rank + 1)?;
        }
        if self.findings.len() > FINDINGS_SHOWN {
            writeln!(out, "     {} more in the other formats\n", self.findings.len() - FINDINGS_SHOWN)?;
        }
        if !self.set_apart.is_empty() {
            writeln!(out, "No wording problem\n")?;
        }
        self.set_apart.iter().take(FINDINGS_SHOWN).try_for_each(|finding| writeln!(out, "   - {finding}"))?;
        if !self.tool_lists.is_empty() {
            let remark = |text: &str| wrapped("     ", text).replacen("     ", "   - ", 1) + "\n";
            let remarks: String = self.tool_lists.iter().map(|one| remark(&one.text)).collect();
            writeln!(out, "What the tool lists show\n\n{remarks}")?;
        }
        self.trials.iter().try_for_each(|trial| writeln!(out, "{trial}"))?;
        self.servers.iter().try_for_each(|server| writeln!(out, "{server}"))?;
        self.changes.iter().try_for_each(|change| writeln!(out, "{change}"))?;
        self.other_notes().iter().try_for_each(|note| writeln!(out, "{note}"))
    }
}

impl Display for ServerReport {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}\n  {}", self.title(), self.summary().join("\n  "))?;
        self.series.iter().try_for_each(|series| {
            write!(out, "\n{}\n{}", wrapped("  ", &series.summary()), table("    ", series.table()))
        })
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{} ({})\n{}", self.title, self.subtitle(), wrapped("     ", &self.advice))?;
        self.phrasings.iter().try_for_each(|text| writeln!(out, "       \"{}\"", printable(text, WIDTH)))?;
        let line = |(name, description)| printable(&format!("{name}: {description}"), WIDTH);
        self.shown_descriptions().into_iter().try_for_each(|tool| writeln!(out, "     {}", line(tool)))
    }
}

impl Display for TrialReport {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (rows, conclusion) = (table("    ", self.rows()), wrapped("  ", &self.conclusion));
        writeln!(out, "{}\n{}\n{rows}{conclusion}", self.title(), wrapped("  ", &self.summary()))
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}: {}", printable(&self.server, WIDTH), self.title)?;
        for edit in &self.edits {
            writeln!(out, "  {} ({})", printable(&edit.tool, WIDTH), edit.summary())?;
            for (indent, text) in [("    - ", &edit.before), ("    + ", &edit.after)] {
                if edit.has_diff()
                    && let Some(text) = text
                {
                    writeln!(out, "{}", wrapped(indent, &printable(text, 2000)))?;
                }
            }
        }
        writeln!(out, "{}{}", table("    ", self.rows()), wrapped("  ", &self.conclusion))
    }
}
