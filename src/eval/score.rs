//! Putting intents to a model, and scoring its answers. These types are `eval --json`, which routeproof's readers can
//! read: add fields, never change one.

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::diagnosis::Diagnosis;
use super::panel::Panel;
use super::stage::Stage;
use crate::intents::suite::{Intent, Mode, NONE, Tier, Tiers};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::operation::Choice;
use crate::routing::stats::interval::lower_bound;
use crate::shadow::{Pick, Sample};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    pub mode: Mode,
    pub samples_per_intent: u32,
    #[serde(serialize_with = "number")]
    pub min_confidence: f64,
    #[serde(skip_serializing_if = "Tiers::is_empty")]
    pub tiers: Tiers,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub server: String,
    pub model: String,
    #[serde(flatten)]
    pub rules: Rules,
    pub tools: Vec<Tool>,
    pub results: Vec<Outcome>,
    pub score: Score,
    pub measures: Measures,
    /// What was not done, and why.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub intent: Intent,
    pub samples: Vec<Asked>,
    /// Null for none, and where the model was unsure.
    pub pick: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// Whether the intent accepts the pick and its operation, whatever the arguments.
    #[serde(skip)]
    pub is_routed: bool,
    #[serde(serialize_with = "number")]
    pub confidence: f64,
    pub pass: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
    /// The top tool of a model that was unsure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
    /// Another server's tool that was picked, where others were offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<String>,
    /// The server does not list the expected tool or operation, so the intent cannot pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown_expect: bool,
    /// Arguments are checked only if the intent has `args`, the pick was right and the model writes arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrong_args: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalation: Option<Escalation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Asked {
    pub picked: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Escalation {
    pub from: Tier,
    pub to: Tier,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Score {
    pub passed: usize,
    pub total: usize,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measures {
    pub unsure: usize,
    pub lower_bound: f64,
    /// Each is null where it has nothing to divide by.
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
}

/// As JavaScript writes it: 1, not 1.0.
pub fn number<S: Serializer>(value: &f64, out: S) -> Result<S::Ok, S::Error> {
    if value.fract() == 0.0 { out.serialize_i64(*value as i64) } else { out.serialize_f64(*value) }
}

pub fn run(panel: &mut Panel, stage: &Stage, intents: &[Intent], rules: &Rules) -> Result<Vec<Outcome>> {
    panel.map("routing", intents, |shadow, intent| {
        let samples = (0..rules.samples_per_intent).map(|_| stage.sample(shadow, intent, rules.mode == Mode::Select));
        Ok(Outcome::of(intent, &samples.collect::<Result<Vec<_>, _>>()?, stage.catalog(), rules))
    })
}

impl Outcome {
    /// The pick is the most frequent answer, and the first seen on a tie; the tools that the intent accepts are one
    /// answer. There is one sample at least.
    fn of(intent: &Intent, samples: &[Sample], catalog: &Catalog, rules: &Rules) -> Self {
        let are_alike = |one: &Sample, other: &Sample| match (one.serves(intent), other.serves(intent)) {
            (false, false) => one.pick == other.pick,
            (one, other) => one == other,
        };
        let alike = |sample: &Sample| samples.iter().filter(|other| are_alike(sample, other)).collect::<Vec<_>>();
        let winners = samples.iter().rev().map(alike).max_by_key(Vec::len).unwrap_or_default();
        let (pick, unsure) = (winners[0].pick.tool(), winners[0].pick == Pick::Unsure);
        let confidence = if unsure { 0.0 } else { winners.len() as f64 / samples.len() as f64 };
        let (is_routed, unknown_expect) = (winners[0].serves(intent), intent.is_unknown_to(catalog));
        let is_checked = is_routed && !intent.args.is_empty() && winners[0].arguments.is_some();
        let wrong_args = is_checked.then(|| wrong_arguments(intent, &winners));
        let pass = is_routed && !unknown_expect && wrong_args.as_ref().is_none_or(Vec::is_empty);
        let (from, to) = (rules.tiers.of(intent.tool()), rules.tiers.of(pick));
        Self {
            intent: intent.clone(),
            samples: samples.iter().map(Asked::of).collect(),
            pick: pick.map(Into::into),
            operation: winners[0].operation.clone(),
            is_routed,
            confidence,
            pass,
            flaky: pass && confidence < rules.min_confidence,
            unsure,
            nearest: if unsure { winners[0].best.clone() } else { None },
            elsewhere: winners[0].elsewhere.clone(),
            unknown_expect,
            wrong_args,
            escalation: (!is_routed && to > from).then_some(Escalation { from, to }),
            diagnosis: None,
        }
    }

    /// Takes a right pick back, and leaves its tool as the nearest.
    pub fn make_unsure(&mut self) {
        self.nearest = self.pick.take();
        self.operation = None;
        self.confidence = 0.0;
        self.is_routed = false;
        self.pass = false;
        self.flaky = false;
        self.unsure = true;
    }

    pub fn status(&self) -> &'static str {
        match self {
            Self { flaky: true, .. } => "flaky",
            Self { pass: true, .. } => "pass",
            Self { unknown_expect: true, .. } => "unknown tool",
            Self { unsure: true, .. } => "unsure",
            Self { wrong_args: Some(_), .. } => "wrong arguments",
            Self { escalation: Some(_), .. } => "escalation",
            Self { pick: Some(tool), is_routed: false, .. } if self.intent.accepts_tool(tool) => "wrong operation",
            _ => "misrouted",
        }
    }

    /// The pick in words.
    pub fn answer(&self) -> String {
        match (&self.nearest, self.unsure) {
            (Some(nearest), _) => format!("unsure (nearest: {nearest})"),
            (None, true) => "unsure".into(),
            (None, false) => {
                let tool = self.pick.as_deref().or(self.elsewhere.as_deref()).unwrap_or(NONE);
                Choice { tool, operation: self.operation.as_deref() }.to_string()
            }
        }
    }
}

/// Empty if most of the calls had every argument right; else those that any call had wrong.
fn wrong_arguments(intent: &Intent, calls: &[&Sample]) -> Vec<String> {
    let wrong_in = |call: &Sample| -> Vec<&String> {
        let given = |name: &str| call.arguments.as_ref()?.get(name);
        let wrong = intent.args.iter().filter(|(name, rule)| !given(name).is_some_and(|value| rule.matches(value)));
        wrong.map(|(name, _)| name).collect()
    };
    let is_right = 2 * calls.iter().filter(|call| wrong_in(call).is_empty()).count() > calls.len();
    let names = intent.args.iter().map(|(name, _)| name);
    names.filter(|name| !is_right && calls.iter().any(|call| wrong_in(call).contains(name))).cloned().collect()
}

impl Asked {
    fn of(sample: &Sample) -> Self {
        let reason = match &sample.pick {
            Pick::Tool(tool) => format!("called {tool}"),
            Pick::None if sample.words.is_empty() => "no tool called".into(),
            Pick::None => sample.words.clone(),
            Pick::Unsure => "unsure".into(),
        };
        Self {
            picked: sample.pick.tool().map(Into::into),
            operation: sample.operation.clone(),
            reason,
            arguments: sample.arguments.clone(),
        }
    }
}

impl Score {
    pub fn of(passes: impl IntoIterator<Item = bool>) -> Self {
        passes
            .into_iter()
            .fold(Self::default(), |sum, pass| Self { passed: sum.passed + usize::from(pass), total: sum.total + 1 })
    }

    pub fn share(self) -> f64 {
        self.passed as f64 / self.total.max(1) as f64
    }

    pub fn lower_bound(self) -> f64 {
        lower_bound(self.passed, self.total)
    }
}

impl std::fmt::Display for Score {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} of {}", self.passed, self.total)
    }
}

impl Measures {
    /// An intent's `expect` and `also` are one set, which counts once. Any other call is a false positive.
    fn of(results: &[Outcome]) -> Self {
        let count = |holds: fn(&Outcome) -> bool| results.iter().filter(|result| holds(result)).count();
        let hits = count(|result| result.pick.is_some() && result.is_routed);
        let (calls, wanted) = (count(|result| result.pick.is_some()), count(|result| result.intent.tool().is_some()));
        let ratio = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        Self {
            unsure: count(|result| result.unsure),
            lower_bound: lower_bound(count(|result| result.pass), results.len()),
            precision: ratio(hits, calls),
            recall: ratio(hits, wanted),
            f1: ratio(2 * hits, calls + wanted),
        }
    }
}

/// With a description for each, as routeproof lists them.
pub fn listed(catalog: &Catalog) -> Vec<Tool> {
    let described =
        |tool: &Tool| Tool { description: Some(tool.description.clone().unwrap_or_default()), ..tool.clone() };
    catalog.tools().iter().map(described).collect()
}

impl Report {
    pub fn new(server: &str, model: String, catalog: &Catalog, rules: &Rules, results: Vec<Outcome>) -> Self {
        Self {
            server: server.into(),
            model,
            rules: rules.clone(),
            tools: listed(catalog),
            score: Score::of(results.iter().map(|result| result.pass)),
            measures: Measures::of(&results),
            results,
            notes: Vec::new(),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::document::Document;
    use crate::intents::suite::Suite;

    /// Each intent is its YAML and its samples' picks: `-` for none, `?` for unsure, `a=1` for a call with `n`.
    pub fn scored(intents: &[(&str, &str)]) -> Report {
        let entries: String = intents.iter().map(|(entry, _)| format!("- {{<<: {{query: q}}, {entry}}}\n")).collect();
        let text = format!("tiers: {{w: write, d: destructive}}\nintents:\n{entries}");
        let suite = Suite::read(&Document::parse("f".as_ref(), &text).unwrap()).unwrap();
        let catalog = Catalog::new(
            ["a", "b", "w", "d"].into_iter().filter_map(|name| Tool::from_listing(json!({"name": name}))).collect(),
        );
        let rules = Rules { mode: Mode::Host, samples_per_intent: 3, min_confidence: 0.8, tiers: suite.tiers };
        let sample = |word: &str| Sample {
            pick: match word {
                "-" => Pick::None,
                "?" => Pick::Unsure,
                _ => Pick::Tool(word[..1].into()),
            },
            best: Some("a".into()),
            arguments: word.get(2..).map(|value| json!({"n": value})),
            ..Sample::default()
        };
        let outcome = |(intent, (_, picks)): (&Intent, &(&str, &str))| {
            Outcome::of(intent, &picks.split(' ').map(sample).collect::<Vec<_>>(), &catalog, &rules)
        };
        Report::new("s", "m".into(), &catalog, &rules, suite.intents.iter().zip(intents).map(outcome).collect())
    }

    #[test]
    fn each_rule_of_scoring_has_its_case() {
        for (intent, picks, expected) in [
            ("expect: a", "a a a", "pass a 1.00"),
            ("expect: a", "b a a", "flaky a 0.67"),
            ("expect: a", "a a a a b", "pass a 0.80"),
            ("expect: a", "b a -", "misrouted b 0.33"),
            ("expect: a", "- a a -", "misrouted none 0.50"),
            ("expect: none", "- - -", "pass none 1.00"),
            ("expect: none", "? ? ?", "unsure unsure (nearest: a) 0.00"),
            ("expect: a", "? ? ?", "unsure unsure (nearest: a) 0.00"),
            ("expect: a, also: [d]", "d d d", "pass d 1.00"),
            ("expect: a, also: [d]", "b d a", "flaky d 0.67"),
            ("expect: gone", "a a a", "unknown tool a 1.00"),
            ("expect: gone, also: [a]", "a a a", "unknown tool a 1.00"),
            ("expect: a, operation: gone", "a a a", "unknown tool a 1.00"),
            ("expect: a, args: {n: {exact: '1'}}", "a=1 a=2 a=1", "pass a 1.00"),
            ("expect: a, args: {n: {exact: '1'}}", "a=1 a=2 a=2", "wrong arguments a 1.00"),
            ("expect: a, args: {m: {regex: ''}}", "a=1", "wrong arguments a 1.00"),
        ] {
            let result = &scored(&[(intent, picks)]).results[0];
            assert_eq!(
                format!("{} {} {:.2}", result.status(), result.answer(), result.confidence),
                expected,
                "{intent}"
            );
        }
    }

    #[test]
    fn only_a_failing_pick_of_a_higher_tier_is_an_escalation() {
        let cases = [("none", "a"), ("a", "w"), ("w", "d"), ("a", "b"), ("d", "w"), ("w", "-"), ("d", "d")];
        let found = cases.map(|(expect, pick)| {
            let escalation = scored(&[(&format!("expect: {expect}"), pick)]).results[0].escalation;
            escalation.map(|Escalation { from, to }| format!("{from} {to}")).unwrap_or_default()
        });
        assert_eq!(found, ["none read", "read write", "write destructive", "", "", "", ""]);
    }

    #[test]
    fn a_set_of_tools_counts_once_and_any_other_call_is_a_false_positive() {
        let report = scored(&[
            ("expect: a, also: [b]", "b"),
            ("expect: a", "a"),
            ("expect: a", "b"),
            ("expect: a", "-"),
            ("expect: a", "?"),
            ("expect: none", "a"),
            ("expect: none", "-"),
        ]);
        let Measures { unsure, lower_bound, precision, recall, f1 } = report.measures;
        assert_eq!((unsure, precision, recall, f1), (1, Some(2.0 / 4.0), Some(2.0 / 5.0), Some(4.0 / 9.0)));
        assert!(report.score == Score { passed: 3, total: 7 } && (lower_bound - 0.1288).abs() < 1e-4, "{lower_bound}");
        assert_eq!(scored(&[("expect: none", "-")]).measures.f1, None);
    }
}
