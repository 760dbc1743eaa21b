//! A run as JUnit XML: a suite for each model, a case for each intent. A case fails when it fails the run.

use anyhow::Result;
use askama::Template;

use super::baseline::{Comparison, Gates, Kind};
use super::markdown::{account, state};
use super::score::{Outcome, Report};
use crate::routing::model::text::printable;

struct Case {
    name: String,
    /// `failure` or `skipped`, and its type.
    problem: Option<(&'static str, String)>,
    message: String,
    details: String,
}

struct Suite {
    name: String,
    cases: Vec<Case>,
}

impl Suite {
    fn count(&self, element: &str) -> usize {
        self.cases.iter().filter(|case| case.problem.as_ref().is_some_and(|problem| problem.0 == element)).count()
    }
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suites {
    suites: Vec<Suite>,
}

/// XML cannot hold some characters at all.
fn line(text: &str) -> String {
    printable(text, 4000).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn case(result: &Outcome) -> Case {
    let diagnosis = result.diagnosis.iter().flat_map(|diagnosis| [&diagnosis.why, &diagnosis.suggested_fix]);
    Case {
        name: line(&result.intent.id),
        problem: (!result.pass).then(|| ("failure", result.status().into())),
        message: line(&account(result)),
        details: std::iter::once(&result.intent.query)
            .chain(diagnosis)
            .map(|text| line(text))
            .collect::<Vec<_>>()
            .join("\n"),
    }
}

/// Against a baseline, a failure that it knows is skipped.
fn drift_cases(report: &Report, comparison: &Comparison, gates: Gates) -> Vec<Case> {
    let cases = comparison.drifts.iter().enumerate().map(|(place, drift)| {
        let result = report.results.get(place);
        let problem = match result {
            _ if drift.is_regression() => Some(("failure", drift.kind.to_string())),
            None => Some((if gates.coverage_drop { "failure" } else { "skipped" }, Kind::Removed.to_string())),
            Some(Outcome { escalation: Some(_), .. }) if gates.escalation => Some(("failure", "escalation".into())),
            Some(result) => (!result.pass).then(|| ("skipped", result.status().into())),
        };
        let message =
            line(&format!("Baseline: {}. Now: {}.", state(drift.before.as_ref()), state(drift.after.as_ref())));
        Case {
            name: line(&drift.id),
            problem,
            message,
            details: result.map(|result| case(result).details).unwrap_or_default(),
        }
    });
    cases.collect()
}

pub fn render(reports: &[Report], comparison: Option<&Comparison>, gates: Gates) -> Result<String> {
    let suite = |report: &Report| Suite {
        name: line(&report.model),
        cases: comparison
            .map_or_else(|| report.results.iter().map(case).collect(), |drift| drift_cases(report, drift, gates)),
    };
    Ok(Suites { suites: reports.iter().map(suite).collect() }.render()? + "\n")
}
