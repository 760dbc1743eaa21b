//! A pinned run, in routeproof's format, and a later run's drift from it.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;

use super::score::{Outcome, Report, is_false, number};
use crate::document::{Document, Part};
use crate::intents::suite::{Intent, Mode, NONE, as_map};
use crate::routing::named;
use crate::routing::operation::Choice;
use crate::routing::text::printable;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    version: u32,
    model: String,
    mode: Mode,
    samples_per_intent: u32,
    #[serde(serialize_with = "number")]
    min_confidence: f64,
    #[serde(serialize_with = "as_map")]
    intents: Vec<(String, Entry)>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub expect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_operation: Option<String>,
    pub pick: Option<String>,
    /// The pick's operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    pub pass: bool,
    /// To two places.
    #[serde(serialize_with = "number")]
    pub confidence: f64,
    #[serde(skip_serializing_if = "is_false")]
    pub unsure: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub unknown_expect: bool,
}

named! {
    Kind { Broke, Missing, Destabilized, Fixed, Stabilized, Added, Removed, Unchanged }
}

#[derive(Debug, Clone, Serialize)]
pub struct Drift {
    pub id: String,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Entry>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub drifts: Vec<Drift>,
    regressions: Vec<Drift>,
    improvements: Vec<Drift>,
    added: Vec<Drift>,
    removed: Vec<Drift>,
    respecified: Vec<Drift>,
    pub compared: usize,
    /// How many of those passed in the baseline, and so could break.
    pub guarded: usize,
    has_regression: bool,
    has_coverage_drop: bool,
}

/// What fails a run besides a regression.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gates {
    pub coverage_drop: bool,
    pub escalation: bool,
}

impl Entry {
    fn of(result: &Outcome) -> Self {
        Self {
            expect: result.intent.expect.clone(),
            expect_operation: result.intent.operation.clone(),
            pick: result.pick.clone(),
            operation: result.operation.clone(),
            pass: result.pass,
            confidence: (result.confidence * 100.0).round() / 100.0,
            unsure: result.unsure,
            unknown_expect: result.unknown_expect,
        }
    }

    pub fn expected(&self) -> Choice<'_> {
        Choice { tool: &self.expect, operation: self.expect_operation.as_deref() }
    }

    pub fn picked(&self) -> Choice<'_> {
        Choice { tool: self.pick.as_deref().unwrap_or(NONE), operation: self.operation.as_deref() }
    }

    fn read(part: &Part) -> Result<Self> {
        let value = |key| part.get(key).map(|part| part.value);
        let (Some(pass), Some(confidence)) = (part.get("pass"), value("confidence").and_then(|share| share.as_f64()))
        else {
            return Err(part.error("this intent needs `pass` and a `confidence`; pin it again with --save-baseline"));
        };
        Ok(Self {
            expect: part.text("expect")?.unwrap_or_default().into(),
            expect_operation: part.text("expectOperation")?.map(Into::into),
            pick: part.text("pick")?.map(Into::into),
            operation: part.text("operation")?.map(Into::into),
            unknown_expect: false,
            pass: pass.switch()?,
            confidence,
            unsure: value("unsure").is_some_and(|flag| flag == true),
        })
    }
}

impl Drift {
    pub fn is_respecified(&self) -> bool {
        self.before
            .as_ref()
            .zip(self.after.as_ref())
            .is_some_and(|(before, after)| before.expected() != after.expected())
    }

    pub fn is_regression(&self) -> bool {
        matches!(self.kind, Kind::Broke | Kind::Missing | Kind::Destabilized)
    }
}

impl Baseline {
    pub fn of(report: &Report) -> Self {
        Self {
            version: 1,
            model: report.model.clone(),
            mode: report.mode,
            samples_per_intent: report.samples_per_intent,
            min_confidence: report.min_confidence,
            intents: report.results.iter().map(|result| (result.intent.id.clone(), Entry::of(result))).collect(),
        }
    }

    pub fn read(document: &Document) -> Result<Self> {
        let root = document.root();
        let figure = |key| root.get(key).and_then(|part| part.value.as_f64());
        let Some(intents) = root.get("intents").filter(|_| figure("version") == Some(1.0)) else {
            return Err(root.error("it is no baseline of version 1; write one with --save-baseline"));
        };
        Ok(Self {
            version: 1,
            model: root.text("model")?.unwrap_or("unknown").into(),
            mode: root.get("mode").map_or(Ok(Mode::Host), |mode| mode.one_of(&["host", "select"]))?,
            samples_per_intent: figure("samplesPerIntent").unwrap_or(0.0) as u32,
            min_confidence: figure("minConfidence").unwrap_or(0.8),
            intents: intents
                .members()?
                .iter()
                .map(|(id, part)| Ok(((*id).into(), Entry::read(part)?)))
                .collect::<Result<_>>()?,
        })
    }

    /// Whether any of the intents passed in it, and so could break. Unless all expect none, it must be one that expects
    /// a tool, since a model that never picks passes the others.
    pub fn guards(&self, intents: &[Intent]) -> bool {
        let pinned: HashMap<&str, &Entry> = self.intents.iter().map(|(id, entry)| (id.as_str(), entry)).collect();
        let expects_tools = intents.iter().any(|intent| intent.tool().is_some());
        let mut telling = intents.iter().filter(|intent| intent.tool().is_some() == expects_tools);
        telling.any(|intent| pinned.get(intent.id.as_str()).is_some_and(|entry| entry.pass))
    }

    /// Why such a run could not be set against it, which is known before a model is asked.
    pub fn obstacle(&self, model: &str, mode: Mode, intents: &[Intent]) -> Option<String> {
        let pinned = printable(&self.model, 100);
        let cause = if self.model != model {
            format!("was pinned with the model {pinned}, and this run has {model}. Pass `--model {pinned}`")
        } else if self.mode != mode {
            format!("was pinned in {0} mode, and this run is in {mode} mode. Pass `--mode {0}`", self.mode)
        } else if !self.intents.iter().any(|(id, _)| intents.iter().any(|intent| intent.id == *id)) {
            "has no intent in common with this file. Check both paths".into()
        } else if !self.guards(intents) {
            "guards nothing: no intent of this file reached its tool in it. Mend them or use another model".into()
        } else {
            return None;
        };
        Some(format!("{cause}, or pin it again with --save-baseline."))
    }

    pub fn compare(&self, report: &Report, tolerance: f64) -> Comparison {
        let mut unmatched: HashMap<&str, &Entry> =
            self.intents.iter().map(|(id, entry)| (id.as_str(), entry)).collect();
        let drift = |id: &str, before: Option<&Entry>, after: Option<Entry>| Drift {
            id: id.into(),
            kind: kind(before, after.as_ref(), tolerance),
            before: before.cloned(),
            after,
        };
        let of_result = |result: &Outcome| {
            drift(&result.intent.id, unmatched.remove(result.intent.id.as_str()), Some(Entry::of(result)))
        };
        let mut drifts: Vec<Drift> = report.results.iter().map(of_result).collect();
        let gone = self.intents.iter().filter(|(id, _)| unmatched.contains_key(id.as_str()));
        drifts.extend(gone.map(|(id, before)| drift(id, Some(before), None)));

        let of =
            |kinds: &[Kind]| drifts.iter().filter(|drift| kinds.contains(&drift.kind)).cloned().collect::<Vec<_>>();
        let respecified = drifts.iter().filter(|drift| drift.is_respecified());
        Comparison {
            regressions: of(&[Kind::Broke, Kind::Missing, Kind::Destabilized]),
            improvements: of(&[Kind::Fixed, Kind::Stabilized]),
            added: of(&[Kind::Added]),
            removed: of(&[Kind::Removed]),
            respecified: respecified.map(|drift| Drift { kind: Kind::Unchanged, ..drift.clone() }).collect(),
            compared: self.intents.len() - unmatched.len(),
            guarded: drifts
                .iter()
                .filter(|drift| drift.after.is_some() && drift.before.as_ref().is_some_and(|before| before.pass))
                .count(),
            has_regression: drifts.iter().any(Drift::is_regression),
            has_coverage_drop: !unmatched.is_empty(),
            drifts,
        }
    }
}

fn kind(before: Option<&Entry>, after: Option<&Entry>, tolerance: f64) -> Kind {
    let (before, after) = match (before, after) {
        (_, Some(after)) if after.unknown_expect && before.is_none_or(|before| !before.pass) => return Kind::Missing,
        (None, _) => return Kind::Added,
        (_, None) => return Kind::Removed,
        (Some(before), Some(after)) => (before, after),
    };
    // In floating point 0.8 - 0.6 is more than 0.2.
    let gain = ((after.confidence - before.confidence) * 1e6).round() / 1e6;
    match (before.pass, after.pass) {
        (true, false) => Kind::Broke,
        // A shadow that could not tell is now sure of the wrong tool.
        (false, false) if before.unsure && after.pick.is_some() => Kind::Broke,
        (false, true) => Kind::Fixed,
        (true, true) if gain < -tolerance => Kind::Destabilized,
        (true, true) if gain > tolerance => Kind::Stabilized,
        _ => Kind::Unchanged,
    }
}

impl Comparison {
    /// Each cause for which the run fails, with its count.
    pub fn failures(&self, report: &Report, gates: Gates) -> Vec<(usize, &'static str)> {
        let escalations = report.results.iter().filter(|result| result.escalation.is_some()).count();
        let causes = [
            (true, self.regressions.len(), "regression"),
            (gates.coverage_drop, self.removed.len(), "removed intent"),
            (gates.escalation, escalations, "escalation"),
        ];
        causes
            .into_iter()
            .filter(|&(is_gated, count, _)| is_gated && count > 0)
            .map(|(_, count, cause)| (count, cause))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::score::tests::scored;
    use super::*;

    #[test]
    fn a_baseline_is_written_in_the_shared_format_and_read_back() {
        let baseline = Baseline::of(&scored(&[("id: x, expect: a", "a a b"), ("expect: none", "-")]));
        let intents = json!({
            "x": {"expect": "a", "pick": "a", "pass": true, "confidence": 0.67},
            "intent-2": {"expect": "none", "pick": null, "pass": true, "confidence": 1},
        });
        let written = json!({"version": 1, "model": "m", "mode": "host", "samplesPerIntent": 3, "minConfidence": 0.8, "intents": intents});
        assert_eq!(json!(baseline), written);
        let read = |text: &str| Baseline::read(&Document::parse("b".as_ref(), text).unwrap());
        assert_eq!(read(&written.to_string()).unwrap(), baseline);
        assert!(
            read(r#"{"version": 2, "intents": {}}"#).is_err()
                && read(r#"{"version": 1, "intents": {"a": {}}}"#).is_err()
        );
    }

    #[test]
    fn each_drift_has_its_case() {
        for (before, after, expected, fails) in [
            ("a", "b", Kind::Broke, true),
            ("a", "?", Kind::Broke, true),
            ("?", "b", Kind::Broke, true),
            ("?", "?", Kind::Unchanged, false),
            ("a a a", "a a b", Kind::Destabilized, true),
            ("a a a a a", "a a a a b", Kind::Unchanged, false),
            ("a a a a b", "a a a b b", Kind::Unchanged, false),
            ("a a b", "a a a", Kind::Stabilized, false),
            ("b", "a", Kind::Fixed, false),
            ("b b b", "- - b", Kind::Unchanged, false),
        ] {
            let report = scored(&[("expect: a", after)]);
            let comparison = Baseline::of(&scored(&[("expect: a", before)])).compare(&report, 0.2);
            let found = (comparison.drifts[0].kind, !comparison.failures(&report, Gates::default()).is_empty());
            assert_eq!(found, (expected, fails), "{before} -> {after}");
        }
    }

    #[test]
    fn removals_and_escalations_fail_only_when_asked_to() {
        let baseline = Baseline::of(&scored(&[("id: gone, expect: a", "a"), ("id: kept, expect: a", "a")]));
        let report = scored(&[("id: kept, expect: b", "b"), ("id: new, expect: a", "d")]);
        let comparison = baseline.compare(&report, 0.2);
        let ids = [&comparison.added, &comparison.removed, &comparison.respecified].map(|drifts| drifts[0].id.as_str());
        assert_eq!((ids, comparison.compared), (["new", "gone", "kept"], 1));
        let failures = |coverage_drop, escalation| comparison.failures(&report, Gates { coverage_drop, escalation });
        assert_eq!(
            [failures(false, false), failures(true, false), failures(false, true)],
            [vec![], vec![(1, "removed intent")], vec![(1, "escalation")]]
        );
    }
}
