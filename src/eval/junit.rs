//! A run as JUnit XML: a suite for each model, a case for each intent. A case fails when it fails the run.

use anyhow::Result;
use askama::Template;

use super::baseline::{Comparison, Drift, Gates};
use super::markdown::{account, state};
use super::score::{Outcome, Report};
use crate::routing::model::text::printable;

struct Case {
    name: String,
    /// `failure` or `skipped`, and its type.
    problem: Option<(&'static str, &'static str)>,
    message: String,
    details: String,
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suites {
    suites: Vec<(String, Vec<Case>)>,
}

fn count(cases: &[Case], element: &str) -> usize {
    cases.iter().filter(|case| case.problem.is_some_and(|problem| problem.0 == element)).count()
}

/// XML cannot hold some characters at all.
fn line(text: &str) -> String {
    printable(text, 4000).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn details(result: &Outcome) -> String {
    let diagnosis = result.diagnosis.iter().flat_map(|diagnosis| [&diagnosis.why, &diagnosis.suggested_fix]);
    std::iter::once(&result.intent.query).chain(diagnosis).map(|text| line(text)).collect::<Vec<_>>().join("\n")
}

fn case(result: &Outcome) -> Case {
    let problem = (!result.pass).then(|| ("failure", result.status()));
    Case { name: line(&result.intent.id), problem, message: line(&account(result)), details: details(result) }
}

/// Against a baseline, a failure that it knows is skipped. An intent that was removed has no result.
fn drift_case(drift: &Drift, result: Option<&Outcome>, gates: Gates) -> Case {
    let problem = match result {
        _ if drift.is_regression() => Some(("failure", drift.kind.into())),
        None => Some((if gates.coverage_drop { "failure" } else { "skipped" }, drift.kind.into())),
        Some(Outcome { escalation: Some(_), .. }) if gates.escalation => Some(("failure", "escalation")),
        Some(result) => (!result.pass).then(|| ("skipped", result.status())),
    };
    let message = line(&format!("Baseline: {}. Now: {}.", state(&drift.before), state(&drift.after)));
    Case { name: line(&drift.id), problem, message, details: result.map(details).unwrap_or_default() }
}

pub fn render(reports: &[Report], comparison: Option<&Comparison>) -> Result<String> {
    let cases = |results: &[Outcome]| match comparison {
        Some(Comparison { drifts, gates }) => {
            drifts.iter().enumerate().map(|(place, drift)| drift_case(drift, results.get(place), *gates)).collect()
        }
        None => results.iter().map(case).collect(),
    };
    let suites = reports.iter().map(|report| (line(&report.model), cases(&report.results)));
    Ok(Suites { suites: suites.collect() }.render()? + "\n")
}
