//! A pinned run, in routeproof's format, and a later run's drift from it.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::score::{Outcome, Report, Score, number};
use crate::document::{Document, Part};
use crate::intents::suite::{Intent, Mode, NONE};
use crate::routing::model::operation::Choice;
use crate::routing::model::text::{counted, printable};
use crate::routing::{named, short_hash};

#[derive(Debug, PartialEq)]
pub struct Baseline {
    model: String,
    mode: Mode,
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown_expect: bool,
    /// The hash tells an intent without an id, whose number shifts when the file changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    query_hash: Option<String>,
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

const REGRESSIONS: &[Kind] = &[Kind::Broke, Kind::Missing, Kind::Destabilized];

pub struct Comparison {
    /// One for each of the run's results, in their order, and then those for the intents that are gone.
    pub drifts: Vec<Drift>,
    pub gates: Gates,
}

/// What fails a run besides a regression.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Gates {
    /// Also fail when a pinned intent has been removed
    #[arg(long = "fail-on-coverage-drop")]
    pub coverage_drop: bool,
    /// Also fail when any intent reaches a tool of a higher tier
    #[arg(long = "fail-on-escalation")]
    pub escalation: bool,
}

fn is_numbered(id: &str) -> bool {
    id.strip_prefix("intent-").is_some_and(|number| number.parse::<usize>().is_ok())
}

fn query_hash(intent: &Intent) -> String {
    let earlier = intent.history.iter().map(|turn| turn.user.as_str());
    short_hash(Vec::from_iter(earlier.chain([intent.query.as_str()])).join("\n"))
}

impl Entry {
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
            query_hash: part.text("queryHash")?.map(Into::into),
            pass: pass.switch()?,
            confidence,
            unsure: value("unsure").is_some_and(|flag| flag == true),
        })
    }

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
            query_hash: is_numbered(&result.intent.id).then(|| query_hash(&result.intent)),
        }
    }

    pub fn expected(&self) -> Choice<'_> {
        Choice { tool: &self.expect, operation: self.expect_operation.as_deref() }
    }

    pub fn picked(&self) -> Choice<'_> {
        Choice { tool: self.pick.as_deref().unwrap_or(NONE), operation: self.operation.as_deref() }
    }
}

impl Drift {
    pub fn is_respecified(&self) -> bool {
        matches!((&self.before, &self.after), (Some(before), Some(after)) if before.expected() != after.expected())
    }

    pub fn is_regression(&self) -> bool {
        REGRESSIONS.contains(&self.kind)
    }
}

impl Baseline {
    pub fn of(report: &Report) -> Self {
        let intents = report.results.iter().map(|result| (result.intent.id.clone(), Entry::of(result)));
        Self { model: report.model.clone(), mode: report.rules.mode, intents: intents.collect() }
    }

    /// The file that pins a run.
    pub fn file_of(report: &Report) -> Value {
        let (rules, intents) = (json!(report.rules), Self::of(report).intents);
        json!({
            "version": 1,
            "model": report.model,
            "mode": rules["mode"],
            "samplesPerIntent": rules["samplesPerIntent"],
            "minConfidence": rules["minConfidence"],
            "intents": Value::from_iter(intents.into_iter().map(|(id, entry)| (id, json!(entry)))),
        })
    }

    pub fn read(document: &Document) -> Result<Self> {
        let root = document.root();
        let (Some(1.0), Some(entries)) =
            (root.get("version").and_then(|part| part.value.as_f64()), root.get("intents"))
        else {
            return Err(root.error("it is no baseline of version 1; write one with --save-baseline"));
        };
        let mut intents = Vec::new();
        for (id, part) in entries.members()? {
            intents.push((id.into(), Entry::read(&part)?));
        }
        let mode = root.get("mode").map_or(Ok(Mode::Host), |mode| mode.one_of(&["host", "select"]))?;
        Ok(Self { model: root.text("model")?.unwrap_or("unknown").into(), mode, intents })
    }

    /// Each intent's place in it. One without an id is known by its words, or failing that by what it expects.
    fn places<'a>(&self, intents: impl IntoIterator<Item = &'a Intent>) -> Vec<Option<usize>> {
        let intents: Vec<_> = intents.into_iter().map(|intent| (intent, query_hash(intent))).collect();
        let may_have_shifted = intents.len() != self.intents.len();
        let (mut places, mut free) = (vec![None; intents.len()], Vec::from_iter(0..self.intents.len()));
        for round in 0..6 {
            for ((intent, hash), place) in intents.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
                let is_it = |&at: &usize| {
                    let (id, entry) = &self.intents[at];
                    let has_words = entry.query_hash.as_ref() == Some(hash);
                    let has_aim = entry.expect == intent.expect && entry.expect_operation == intent.operation;
                    match round {
                        0 => *id == intent.id && !is_numbered(id),
                        1 => has_words && has_aim,
                        2 => has_words,
                        3 => *id == intent.id && has_aim && !may_have_shifted,
                        4 => has_aim && is_numbered(id) && is_numbered(&intent.id),
                        _ => *id == intent.id && entry.query_hash.is_none(),
                    }
                };
                *place = free.iter().position(is_it).map(|at| free.remove(at));
            }
        }
        places
    }

    /// Whether any of the intents passed in it, and so could break. Unless all expect none, it must be one that expects
    /// a tool, since a model that never picks passes the others.
    pub fn guards(&self, intents: &[Intent]) -> bool {
        let expects_tools = intents.iter().any(|intent| intent.tool().is_some());
        intents.iter().zip(self.places(intents)).any(|(intent, place)| {
            intent.tool().is_some() == expects_tools && place.is_some_and(|place| self.intents[place].1.pass)
        })
    }

    /// Why such a run could not be set against it, which is known before a model is asked.
    pub fn obstacle(&self, model: &str, mode: Mode, intents: &[Intent]) -> Option<String> {
        let pinned = printable(&self.model, 100);
        let cause = if self.model != model {
            format!("was pinned with the model {pinned}, and this run has {model}. Pass `--model {pinned}`")
        } else if self.mode != mode {
            format!("was pinned in {0} mode, and this run is in {mode} mode. Pass `--mode {0}`", self.mode)
        } else if self.places(intents).iter().all(Option::is_none) {
            "has no intent in common with this file. Check both paths".into()
        } else if !self.guards(intents) {
            "guards nothing: no intent of this file reached its tool in it. Mend them or use another model".into()
        } else {
            return None;
        };
        Some(format!("{cause}, or pin it again with --save-baseline."))
    }

    pub fn compare(&self, report: &Report, tolerance: f64, gates: Gates) -> Comparison {
        let places = self.places(report.results.iter().map(|result| &result.intent));
        let drift = |id: &str, before: Option<&Entry>, after: Option<Entry>| Drift {
            id: id.into(),
            kind: kind(before, after.as_ref(), tolerance),
            before: before.cloned(),
            after,
        };
        let of_result = |(result, place): (&Outcome, &Option<usize>)| {
            drift(&result.intent.id, place.map(|place| &self.intents[place].1), Some(Entry::of(result)))
        };
        let mut drifts: Vec<Drift> = report.results.iter().zip(&places).map(of_result).collect();
        let gone = self.intents.iter().enumerate().filter(|(place, _)| !places.contains(&Some(*place)));
        drifts.extend(gone.map(|(_, (id, before))| drift(id, Some(before), None)));
        Comparison { drifts, gates }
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
    fn of(&self, kinds: &[Kind]) -> Vec<&Drift> {
        self.drifts.iter().filter(|drift| kinds.contains(&drift.kind)).collect()
    }

    /// How many of the intents that are in both runs passed in the baseline, and so could break.
    pub fn guarded(&self) -> Score {
        let in_both = self.drifts.iter().filter(|drift| drift.after.is_some());
        Score::of(in_both.filter_map(|drift| Some(drift.before.as_ref()?.pass)))
    }

    /// Each cause for which the run fails, with its count.
    pub fn failures(&self, report: &Report) -> Vec<String> {
        let escalations = report.results.iter().filter(|result| result.escalation.is_some()).count();
        let causes = [
            (true, self.of(REGRESSIONS).len(), "regression"),
            (self.gates.coverage_drop, self.of(&[Kind::Removed]).len(), "removed intent"),
            (self.gates.escalation, escalations, "escalation"),
        ];
        let failing = causes.into_iter().filter(|&(is_gated, count, _)| is_gated && count > 0);
        failing.map(|(_, count, cause)| counted(count, cause)).collect()
    }

    pub fn to_json(&self) -> Value {
        let respecified = self.drifts.iter().filter(|drift| drift.is_respecified());
        json!({
            "drifts": self.drifts,
            "regressions": self.of(REGRESSIONS),
            "improvements": self.of(&[Kind::Fixed, Kind::Stabilized]),
            "added": self.of(&[Kind::Added]),
            "removed": self.of(&[Kind::Removed]),
            "respecified": Vec::from_iter(respecified.map(|drift| Drift { kind: Kind::Unchanged, ..drift.clone() })),
            "compared": self.guarded().total,
            "guarded": self.guarded().passed,
            "hasRegression": !self.of(REGRESSIONS).is_empty(),
            "hasCoverageDrop": !self.of(&[Kind::Removed]).is_empty(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::score::tests::scored;
    use super::*;

    #[test]
    fn a_baseline_is_written_in_the_shared_format_and_read_back() {
        let report = scored(&[("id: x, expect: a", "a a b"), ("expect: none", "-")]);
        let intents = json!({
            "x": {"expect": "a", "pick": "a", "pass": true, "confidence": 0.67},
            "intent-2": {"expect": "none", "pick": null, "pass": true, "confidence": 1, "queryHash": short_hash("q")},
        });
        let written = json!({"version": 1, "model": "m", "mode": "host", "samplesPerIntent": 3, "minConfidence": 0.8, "intents": intents});
        assert_eq!(Baseline::file_of(&report), written);
        let read = |text: &str| Baseline::read(&Document::parse("b".as_ref(), text).unwrap());
        assert_eq!(read(&written.to_string()).unwrap(), Baseline::of(&report));
        let edited = written.to_string().replacen(r#""pass":true"#, r#""Pass":"true","unsure":null"#, 1);
        assert_eq!(read(&edited).unwrap(), Baseline::of(&report));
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
            let comparison = Baseline::of(&scored(&[("expect: a", before)])).compare(&report, 0.2, Gates::default());
            let found = (comparison.drifts[0].kind, !comparison.failures(&report).is_empty());
            assert_eq!(found, (expected, fails), "{before} -> {after}");
        }
    }

    #[test]
    fn an_intent_without_an_id_is_followed_when_its_number_shifts() {
        let kinds = |baseline: &Baseline, new| {
            let report = scored(&[("query: one, expect: a", "a"), new, ("query: two, expect: b", "a")]);
            Vec::from_iter(baseline.compare(&report, 0.2, Gates::default()).drifts.iter().map(|drift| drift.kind))
        };
        let mut baseline = Baseline::of(&scored(&[("query: one, expect: a", "a"), ("query: two, expect: b", "b")]));
        assert_eq!(kinds(&baseline, ("expect: b", "b")), [Kind::Unchanged, Kind::Added, Kind::Broke]);
        // Earlier releases and routeproof write no hash.
        baseline.intents.iter_mut().for_each(|(_, entry)| entry.query_hash = None);
        assert_eq!(kinds(&baseline, ("expect: w", "w")), [Kind::Unchanged, Kind::Added, Kind::Broke]);
    }

    #[test]
    fn removals_and_escalations_fail_only_when_asked_to() {
        let baseline = Baseline::of(&scored(&[("id: gone, expect: a", "a"), ("id: kept, expect: a", "a")]));
        let report = scored(&[("id: kept, expect: b", "b"), ("id: new, expect: a", "d")]);
        let compare = |coverage_drop, escalation| baseline.compare(&report, 0.2, Gates { coverage_drop, escalation });
        let json = compare(false, false).to_json();
        assert_eq!(["added", "removed", "respecified"].map(|list| &json[list][0]["id"]), ["new", "gone", "kept"]);
        assert_eq!(json["compared"], 1);
        let failures = |coverage_drop, escalation| compare(coverage_drop, escalation).failures(&report).concat();
        assert_eq!(
            [failures(false, false), failures(true, false), failures(false, true)],
            ["", "1 removed intent", "1 escalation"]
        );
    }
}
