//! The report for a terminal.

use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets};

use super::findings::{Finding, Kind};
use super::{Figure, Report, SeriesReport, ServerReport};
use crate::routing::rates::Rate;
use crate::routing::text::{counted, printable};
use crate::routing::turn::Outcome;

const FINDINGS_SHOWN: usize = 10;
const WIDTH: usize = 100;

/// Rows in columns without borders, each line after `indent`.
pub fn table(indent: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| format!("{indent}{}\n", line.trim_end())).collect()
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if !self.servers.is_empty() {
            writeln!(out, "Routing since {} UTC\n", self.since[..16].replace('T', " "))?;
        }
        self.servers.iter().try_for_each(|server| writeln!(out, "{server}"))?;
        if !self.findings.is_empty() {
            writeln!(out, "Where host and shadow parted\n")?;
        }
        for (rank, finding) in self.findings.iter().take(FINDINGS_SHOWN).enumerate() {
            writeln!(out, "{:>3}. {finding}", rank + 1)?;
        }
        if self.findings.len() > FINDINGS_SHOWN {
            writeln!(out, "     {} more with --format json\n", self.findings.len() - FINDINGS_SHOWN)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}"))
    }
}

impl Display for ServerReport {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let tools = self.tools.map_or_else(|| "no catalogue".into(), |tools| counted(tools, "tool"));
        writeln!(out, "{} ({tools})", printable(&self.server, WIDTH))?;
        write!(out, "  {}, {} with the user's words", counted(self.turns, "turn"), self.turns_with_text)?;
        if self.waiting > 0 {
            write!(out, ", {} not replayed yet", self.waiting)?;
        }
        self.skipped.iter().try_for_each(|(reason, turns)| write!(out, ", {turns} skipped ({reason})"))?;
        if !self.calls.is_empty() {
            write!(out, "\n  {} through the proxy", counted(self.calls.values().sum::<u64>(), "call"))?;
        }
        let mut failed = self.calls.iter().filter(|(outcome, _)| **outcome != Outcome::Ok);
        failed.try_for_each(|(outcome, calls)| write!(out, ", {calls} {outcome}"))?;
        writeln!(out)?;
        self.series.iter().try_for_each(|series| write!(out, "\n{series}"))
    }
}

impl Display for SeriesReport {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (decided, replayed) = (self.replayed - self.unsure(), counted(self.replayed, "turn"));
        writeln!(out, "  Words from {}; the {} shadow decided {decided} of {replayed}", self.source, self.shadow)?;
        let row = |(rate, figure): (&Rate, &Option<Figure>)| {
            let name = match rate {
                Rate::Disagreement => "disagreement",
                Rate::Detour => "detour",
                Rate::ShadowToNone => "route to none (shadow)",
                Rate::HostToNone => "route to none (host)",
                Rate::Unsure => "unsure",
            };
            match figure {
                Some(Figure { ratio, count, of, low, high }) => {
                    vec![
                        name.into(),
                        percent(*ratio),
                        format!("{count} of {of}"),
                        format!("{} to {}", percent(*low), percent(*high)),
                    ]
                }
                None if *rate == Rate::HostToNone && !self.source.sees_silent_turns() => {
                    vec![name.into(), "-".into(), "not visible".into()]
                }
                None => vec![name.into(), "-".into(), "no data".into()],
            }
        };
        let header = ["", "rate", "turns", "95% interval"].map(String::from).to_vec();
        out.write_str(&table("    ", std::iter::once(header).chain(self.rates.iter().map(row))))
    }
}

/// Never rounds to a clean 0% or 100% what is not.
fn percent(share: f64) -> String {
    match share * 100.0 {
        small if small > 1e-9 && small < 0.5 => "<1%".into(),
        large if (99.5..100.0 - 1e-9).contains(&large) => ">99%".into(),
        plain => format!("{plain:.0}%"),
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let tool = |tool: Option<&String>| printable(tool.map_or("", String::as_str), WIDTH);
        let (first, last) = (tool(self.tools.first()), tool(self.tools.last()));
        let story = match self.kind {
            Kind::Confused => format!("the host called {first}, but the descriptions point to {last}"),
            Kind::Detour => format!("the host called {first} before it came to {last}"),
            Kind::Unclaimed => format!("the host called {first}, but no description claims the request"),
            Kind::Missed => format!("the host called nothing, but the descriptions point to {last}"),
            Kind::Bypassed => format!("the host went elsewhere, but the descriptions point to {last}"),
        };
        writeln!(out, "{}, {}: {story}", printable(&self.server, WIDTH), counted(self.turns, "turn"))?;
        self.phrasings.iter().try_for_each(|text| writeln!(out, "       \"{}\"", printable(text, WIDTH)))?;
        for (name, description) in self.tools.iter().filter_map(|name| self.descriptions.get_key_value(name)) {
            let line = format!("{name}: {}", description.as_deref().unwrap_or("(no description)"));
            writeln!(out, "     {}", printable(&line, WIDTH))?;
        }
        Ok(())
    }
}
