//! A run in Markdown, for a terminal or a job's summary.

use super::baseline::{Comparison, Drift, Entry, Kind};
use super::diagnosis::Diagnosis;
use super::score::{Measures, Outcome, Report, Score};
use crate::intents::suite::{Intent, Mode, Tiers};
use crate::report::figures::percent;
use crate::report::markdown::{document, plain, row, table};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::text::{counted, printable};

/// Rounded down, so that it stays a bound.
pub fn at_least(share: f64) -> String {
    percent((100.0 * share).floor() / 100.0)
}

/// A command, an address or a path, which a reader may copy. It becomes code if escaping would change it.
pub fn verbatim(text: &str) -> String {
    let line = printable(text, 2000);
    if plain(text) == line {
        return line;
    }
    let fence = "`".repeat(1 + line.split(|sign| sign != '`').map(str::len).max().unwrap_or(0));
    if fence.len() == 1 { format!("`{line}`") } else { format!("{fence} {line} {fence}") }
}

pub fn bullets(notes: &[String]) -> String {
    notes.iter().map(|note| format!("- {}\n", plain(note))).collect()
}

fn figure(value: Option<f64>) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value:.2}"))
}

fn setting(report: &Report) -> String {
    let (tools, samples) = (counted(report.tools.len(), "tool"), counted(report.rules.samples_per_intent, "sample"));
    format!("Server: {} ({tools}). Mode: {}, {samples} an intent.", verbatim(&report.server), report.rules.mode)
}

fn score(report: &Report) -> String {
    let Measures { unsure, lower_bound, precision, recall, f1 } = report.measures;
    let unsure = if unsure > 0 { format!(" It was unsure of {unsure}, which is no pass.") } else { String::new() };
    format!(
        "**{} passed** with {} ({}; at least {} with 95% confidence).{unsure} Selection F1 {} (precision {}, recall {}).",
        report.score,
        plain(&report.model),
        percent(report.score.share()),
        at_least(lower_bound),
        figure(f1),
        figure(precision),
        figure(recall),
    )
}

fn expected(intent: &Intent) -> String {
    std::iter::once(intent.choice().to_string()).chain(intent.also.iter().cloned()).collect::<Vec<_>>().join(" or ")
}

/// What happened, in a sentence or two.
pub fn account(result: &Outcome) -> String {
    let escalation = result.escalation.map(|step| format!(" That escalates from {} to {}.", step.from, step.to));
    let wrong = result.wrong_args.iter().flatten().map(|name| {
        let calls = result.samples.iter().filter(|sample| sample.picked == result.pick);
        let given = calls.filter_map(|sample| sample.arguments.as_ref()).map(|arguments| arguments.get(name));
        let given: Vec<String> =
            given.map(|value| value.map_or_else(|| "missing".into(), ToString::to_string)).collect();
        format!(" Its {name} was {}, against {}.", given.join(", "), serde_json::json!(result.intent)["args"][name])
    });
    let details: String = escalation.into_iter().chain(wrong).collect();
    format!("Expected {}, got {}.{details}", expected(&result.intent), result.answer())
}

fn results(report: &Report) -> String {
    let line = |result: &Outcome| {
        let confidence = if result.unsure { "-".into() } else { percent(result.confidence) };
        let (intent, request) = (&result.intent, printable(&result.intent.query, 50));
        row([result.status(), &intent.id, &request, &expected(intent), &result.answer(), &confidence])
    };
    let header = row(["result", "intent", "request", "expected", "picked", "confidence"]);
    table(std::iter::once(header).chain(report.results.iter().map(line)))
}

/// Those intents of which there is more to say than their rows do.
fn details(report: &Report) -> Vec<String> {
    let mut blocks = Vec::new();
    for result in &report.results {
        if result.diagnosis.is_some() || result.escalation.is_some() || (result.is_routed && !result.pass) {
            blocks.push(format!("### {}: {}", plain(&result.intent.id), result.status()));
            blocks.push(plain(&format!("“{}” {}", result.intent.query, account(result))));
        }
        if let Some(Diagnosis { why, suggested_fix, written_by }) = &result.diagnosis {
            let by = written_by.as_ref().map(|model| format!(" (written by {})", plain(model))).unwrap_or_default();
            blocks.push(format!("- Why{by}: {}\n- Fix: {}", plain(why), plain(suggested_fix)));
        }
    }
    blocks.push(bullets(&report.notes));
    blocks
}

pub fn run(report: &Report) -> String {
    run_under("# Routing test", report)
}

fn run_under(heading: &str, report: &Report) -> String {
    document([heading.into(), setting(report), score(report), results(report)].into_iter().chain(details(report)))
}

pub fn grid(reports: &[Report]) -> String {
    let summary = |report: &Report| {
        let Measures { unsure, lower_bound, f1, .. } = report.measures;
        row([&report.model, &report.score.to_string(), &at_least(lower_bound), &unsure.to_string(), &figure(f1)])
    };
    let cell = |result: &Outcome| match result.status() {
        status @ ("pass" | "flaky" | "unsure" | "wrong arguments") => status.to_owned(),
        status => format!("{status}: {}", result.answer()),
    };
    let line = |(place, first): (usize, &Outcome)| {
        let cells = reports.iter().map(|report| cell(&report.results[place]));
        [first.intent.id.clone(), expected(&first.intent)].into_iter().chain(cells).collect()
    };
    let header = row(["intent", "expected"].into_iter().chain(reports.iter().map(|report| report.model.as_str())));
    let summaries =
        std::iter::once(row(["model", "passed", "at least (95%)", "unsure", "F1"])).chain(reports.iter().map(summary));
    let lines = std::iter::once(header).chain(reports[0].results.iter().enumerate().map(line));
    let mut blocks = vec!["# Routing test".into(), setting(&reports[0]), table(summaries), table(lines)];
    for report in reports {
        let details = details(report);
        if !details.concat().is_empty() {
            blocks.push(format!("## {}", plain(&report.model)));
            blocks.extend(details);
        }
    }
    document(blocks)
}

pub fn state(entry: &Option<Entry>) -> String {
    match entry {
        None => "-".into(),
        Some(entry) if entry.unknown_expect => format!("{} is not listed", entry.expected()),
        Some(entry) if entry.unsure => "unsure".into(),
        Some(entry) if entry.pass => format!("pass: {}, {}", entry.picked(), percent(entry.confidence)),
        Some(entry) => format!("fail: {}, expected {}", entry.picked(), entry.expected()),
    }
}

pub fn drift(report: &Report, comparison: &Comparison) -> String {
    let failures = comparison.failures(report);
    let verdict = if failures.is_empty() { "No regression".into() } else { format!("Failed: {}", failures.join(", ")) };
    let mut moved: Vec<&Drift> =
        comparison.drifts.iter().filter(|drift| drift.kind != Kind::Unchanged || drift.is_respecified()).collect();
    moved.sort_by_key(|drift| drift.kind);
    let line = |drift: &&Drift| {
        let kind = match (drift.kind, drift.is_respecified()) {
            (Kind::Unchanged, _) => "respecified".into(),
            (kind, true) => format!("{kind}, respecified"),
            (kind, false) => kind.to_string(),
        };
        row([&kind, &drift.id, &state(&drift.before), &state(&drift.after)])
    };
    let rows = std::iter::once(row(["drift", "intent", "baseline", "now"])).chain(moved.iter().map(line));
    let Score { passed: guarded, total: compared } = comparison.guarded();
    let unguarded = match compared - guarded {
        0 => String::new(),
        count => format!(" The baseline guards only {guarded}, since {count} did not pass in it."),
    };
    document([
        "# Routing against the baseline".into(),
        format!("**{verdict}**, with {} compared.{unguarded}", counted(compared, "intent")),
        if moved.is_empty() { String::new() } else { table(rows) },
        run_under("## This run", report),
    ])
}

pub fn dry_run(server: &str, mode: Mode, catalog: &Catalog, intents: &[Intent], tiers: &Tiers) -> String {
    let (tools, all) = (counted(catalog.tools().len(), "tool"), counted(intents.len(), "intent"));
    let state = match intents.iter().filter(|intent| intent.is_unknown_to(catalog)).count() {
        _ if intents.is_empty() => String::new(),
        0 => format!(" Mode: {mode}. The file is in order, with {all}."),
        unknown => format!(
            " Mode: {mode}. Of its {all}, {unknown} cannot pass, since the server does not list what is expected."
        ),
    };
    let summary = format!("Server: {} ({tools}).{state} No model was asked.", verbatim(server));
    let blocks = catalog.tools().iter().flat_map(|tool| {
        let tested = intents.iter().filter(|intent| intent.accepts_tool(&tool.name)).count();
        let description = tool.description.as_deref().unwrap_or("(no description)");
        [
            format!("## {} ({}, {})", plain(&tool.name), tiers.of(Some(&tool.name)), counted(tested, "intent")),
            description.lines().map(|line| format!("> {}\n", plain(line))).collect(),
            format!("    {}", printable(&tool.input_schema.to_string(), usize::MAX)),
        ]
    });
    document(["# The tools as a host sees them".into(), summary].into_iter().chain(blocks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_code_only_where_escaping_would_change_it_and_cannot_end_that_code() {
        let shown = ["python3 server.py", "npx @a/b", "echo `@all`"].map(verbatim);
        assert_eq!(shown, ["python3 server.py", "`npx @a/b`", "`` echo `@all` ``"]);
    }
}
