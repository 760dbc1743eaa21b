//! Routes written requests blind, and finds the tools that are taken for each other. These types are part of
//! `check --json`: add fields, never change one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::check::Level;
use super::markdown::verbatim;
use super::panel::Panel;
use crate::intents::suite::{Intent, NONE};
use crate::report::markdown::{document, plain};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::examples::Examples;
use crate::routing::model::operation::Choice;
use crate::routing::model::question::{Answer, Question, ToolId};
use crate::routing::model::text::{counted, normalize, printable, series};
use crate::routing::{named, short_hash};
use crate::shadow::{Pick, Shadow, ShadowError};

/// A shadow that learns is tested on each of this many shares of the requests, after it has learnt from the others.
const FOLDS: usize = 4;
/// A shadow that has answered nothing of a batch, and then nothing of this many of its requests alone, has failed.
const MOST_IN_VAIN: usize = 3;
/// One stray request is as likely the writer's slip as a description's fault.
const FEWEST_FOR_WARNING: usize = 2;
/// An error also takes a third of the tool's requests.
const FEWEST_FOR_ERROR: usize = 3;
const MOST_SHOWN: usize = 5;
const LONGEST_TEXT: usize = 400;

named! {
    /// `Tie` is another tool where the shadow says that the expected one would do as well.
    Outcome { Right, Tie, Wrong, Unsure, Unanswered }
}

#[derive(Debug, Serialize)]
pub struct Routed {
    #[serde(flatten)]
    pub intent: Intent,
    pub outcome: Outcome,
    /// Where it went instead: a tool, or `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub got: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Confusion {
    pub level: Level,
    pub expected: String,
    pub got: String,
    pub requests: Vec<String>,
    /// How many of those requests were ties.
    pub ties: usize,
    /// How many requests with that expectation were answered.
    pub of: usize,
    pub expected_text: Option<String>,
    pub got_text: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Routing {
    pub writer: String,
    pub model: String,
    /// The worst comes first.
    pub confusions: Vec<Confusion>,
    pub requests: Vec<Routed>,
    pub notes: Vec<String>,
    pub intents_file: String,
    pub next: String,
}

impl Routed {
    pub fn unanswered(intent: &Intent) -> Self {
        Self { intent: intent.clone(), outcome: Outcome::Unanswered, got: None }
    }

    fn by_pick(intent: &Intent, pick: Option<Choice>, otherwise: Outcome) -> Self {
        if intent.accepts(pick) {
            return Self { outcome: Outcome::Right, ..Self::unanswered(intent) };
        }
        // Which operation of another tool it was would only split one confusion into several.
        let got = match pick {
            Some(pick) if pick.tool == intent.expect => pick.to_string(),
            Some(pick) => pick.tool.into(),
            None => NONE.into(),
        };
        Self { intent: intent.clone(), outcome: otherwise, got: Some(got) }
    }

    /// A look-up on the way to the expected tool is no misroute.
    fn by_answer(intent: &Intent, answer: &Answer) -> Self {
        fn choice(id: &ToolId) -> Option<Choice<'_>> {
            id.choice_on(id.server.as_deref()?)
        }
        let is_expected = |id: &ToolId| choice(id).is_some_and(|choice| intent.accepts(Some(choice)));
        let first = answer.first.as_ref();
        if let Some(need) = answer.needs.iter().find(|need| need.tools.iter().any(is_expected)) {
            let pick = first.filter(|first| need.tools.contains(first)).and_then(choice);
            return Self::by_pick(intent, pick.or(Some(intent.choice())), Outcome::Tie);
        }
        let mut needed = answer.needs.iter().filter(|need| !need.optional).flat_map(|need| &need.tools);
        let pick = first.filter(|first| is_expected(first)).or(needed.next()).or(first).and_then(choice);
        if pick.is_none() && !answer.unsure_of.is_empty() {
            return Self { outcome: Outcome::Unsure, ..Self::unanswered(intent) };
        }
        Self::by_pick(intent, pick, Outcome::Wrong)
    }
}

/// The results are in the intents' order. The shadow gets them in the order of their hashes, which gives nothing away.
pub fn route(
    panel: &mut Panel,
    catalog: &Catalog,
    intents: &[Intent],
    examples: &Examples,
    batch_size: usize,
) -> Result<Vec<Routed>> {
    let mut shuffled: Vec<&Intent> = intents.iter().collect();
    shuffled.sort_by_cached_key(|intent| short_hash(format!("{} {}", intent.id, intent.query)));
    let size = if panel.only_ranks() { intents.len().div_ceil(FOLDS) } else { batch_size };
    let batches: Vec<&[&Intent]> = shuffled.chunks(size).collect();
    let routed = panel.map("routing", &batches, |shadow, batch| {
        if shadow.ranker().is_some() { rank(shadow, catalog, batch, examples) } else { ask(shadow, catalog, batch) }
    })?;
    let mut routed: Vec<Routed> = routed.into_iter().flatten().collect();
    let unanswered = routed.iter().filter(|one| one.outcome == Outcome::Unanswered).count();
    ensure!(
        2 * unanswered < routed.len(),
        "{} gave no usable answer for {unanswered} of {} requests; try another --model",
        panel.model,
        routed.len()
    );
    let places: HashMap<&str, usize> = intents.iter().map(|intent| intent.id.as_str()).zip(0..).collect();
    routed.sort_by_key(|one| places[one.intent.id.as_str()]);
    Ok(routed)
}

/// The shadow learns from every example but those that it is about to be tested on.
fn rank(
    shadow: &mut dyn Shadow,
    catalog: &Catalog,
    fold: &[&Intent],
    examples: &Examples,
) -> Result<Vec<Routed>, ShadowError> {
    let tested: HashSet<String> = fold.iter().map(|intent| normalize(&intent.query)).collect();
    let mut taught = Examples::default();
    for (key, own) in examples.by_key() {
        taught.add(key.clone(), own.iter().filter(|example| !tested.contains(&normalize(&example.text))).cloned());
    }
    shadow.teach(taught.into());
    shadow.expect(&mut fold.iter().map(|intent| intent.query.as_str()));
    let mut routed = Vec::new();
    for intent in fold {
        let sample = shadow.ask(catalog, &intent.query)?;
        let pick = sample.pick.tool().map(|tool| Choice { tool, operation: sample.operation.as_deref() });
        routed.push(match sample.pick {
            Pick::Unsure => Routed { outcome: Outcome::Unsure, ..Routed::unanswered(intent) },
            _ => Routed::by_pick(intent, pick, Outcome::Wrong),
        });
    }
    Ok(routed)
}

/// A request whose answer does not come with the batch's is asked alone.
fn ask(shadow: &mut dyn Shadow, catalog: &Catalog, batch: &[&Intent]) -> Result<Vec<Routed>, ShadowError> {
    let blank = Question::about(catalog, "");
    let questions = Vec::from_iter(batch.iter().map(|intent| Question { text: intent.query.clone(), ..blank.clone() }));
    let mut answers = vec![None; batch.len()];
    if batch.len() > 1 {
        match shadow.answer_together(&Vec::from_iter(&questions)) {
            Err(ShadowError::Failed(_)) => {}
            together => answers = together?,
        }
    }
    for (place, question) in questions.iter().enumerate() {
        if answers[place].is_none() {
            match shadow.answer(question) {
                Err(ShadowError::Failed(_)) if place + 1 < MOST_IN_VAIN || answers.iter().any(Option::is_some) => {}
                alone => answers[place] = Some(alone?),
            }
        }
    }
    let routed = batch.iter().zip(answers).map(|(intent, answer)| match answer {
        Some(answer) => Routed::by_answer(intent, &answer),
        None => Routed::unanswered(intent),
    });
    Ok(routed.collect())
}

/// Ties and near misses only warn, since no harm is sure. So does all that a shadow finds which `only_ranks`.
pub fn find(routed: &[Routed], catalog: &Catalog, only_ranks: bool) -> Vec<Confusion> {
    let (mut strays, mut answered) = (BTreeMap::<_, Vec<&Routed>>::new(), BTreeMap::<_, usize>::new());
    for one in routed.iter().filter(|one| one.outcome != Outcome::Unanswered) {
        *answered.entry(one.intent.choice()).or_default() += 1;
        if let Some(got) = &one.got {
            strays.entry((one.intent.choice(), got)).or_default().push(one);
        }
    }
    let mut confusions = Vec::new();
    for ((expected, got), strays) in strays.into_iter().filter(|(_, strays)| strays.len() >= FEWEST_FOR_WARNING) {
        let (ties, of) = (strays.iter().filter(|one| one.outcome == Outcome::Tie).count(), answered[&expected]);
        let wrong = strays.len() - ties;
        let is_error = wrong >= FEWEST_FOR_ERROR && 3 * wrong >= of && expected.tool != NONE && !only_ranks;
        confusions.push(Confusion {
            level: if is_error { Level::Error } else { Level::Warning },
            expected: expected.to_string(),
            got: got.clone(),
            requests: strays.iter().map(|one| one.intent.query.clone()).collect(),
            ties,
            of,
            expected_text: text_of(catalog, expected, Choice::parse(got)),
            got_text: text_of(catalog, Choice::parse(got), expected),
        });
    }
    confusions.sort_by_key(|found| (found.level, Reverse(1000 * found.requests.len() / found.of)));
    confusions
}

/// The text that should set a choice apart from its rival. For two operations of one tool, that is their parameter's.
fn text_of(catalog: &Catalog, choice: Choice, rival: Choice) -> Option<String> {
    let tool = catalog.tool(choice.tool)?;
    let parameter = tool.operations().and_then(|operations| tool.parameter(operations.argument));
    let parameter = parameter.filter(|text| choice.tool == rival.tool && !text.is_empty());
    Some(parameter.or(tool.description.as_deref()).unwrap_or_default().into())
}

/// The intents for a file: those behind a confusion, and a third of those that did not stray, so that a run of `eval`
/// costs little and `embedded` has the rest to learn from.
pub fn worth_keeping<'a>(routed: &'a [Routed], confusions: &[Confusion]) -> Vec<&'a Intent> {
    let (mut kept, mut seen) = (Vec::new(), BTreeMap::<Choice, usize>::new());
    for Routed { intent, got, .. } in routed {
        let is_kept = match got {
            Some(got) => {
                confusions.iter().any(|found| found.got == *got && found.expected == intent.choice().to_string())
            }
            None => *seen.entry(intent.choice()).and_modify(|count| *count += 1).or_default() % 3 == 0,
        };
        if is_kept {
            kept.push(intent);
        }
    }
    kept
}

impl Routing {
    pub fn markdown(&self) -> String {
        let mut list = String::new();
        for (number, confusion) in (1..).zip(self.confusions.iter().take(MOST_SHOWN)) {
            list += &format!("{number}. {}", confusion.markdown());
        }
        if let left @ 1.. = self.confusions.len().saturating_sub(MOST_SHOWN) {
            list += &format!("\n`--json` lists {left} more.");
        }
        let purpose = match self.confusions[..] {
            [] => "To test a later change to the descriptions",
            _ => {
                "Where you agree with the requests, say in the texts when to use which tool. To have that proposed and tested"
            }
        };
        let next = format!("{purpose}:\n\n    {}", printable(&self.next, 2000));
        let notes = Vec::from_iter(self.notes.iter().map(|note| plain(note))).join(" ");
        document(["## Routing".into(), self.summary(), list, notes, next])
    }

    fn summary(&self) -> String {
        let count = |outcome| self.requests.iter().filter(|one| one.outcome == outcome).count();
        let near_misses = self.requests.iter().filter(|one| one.intent.tool().is_none()).count();
        let router = if self.model == self.writer { "then".into() } else { plain(&self.model) };
        let mut summary = format!(
            "{} wrote {}, of which {near_misses} need no tool, and {router} routed them blind: {} went where they should.",
            plain(&self.writer),
            counted(self.requests.len(), "request"),
            count(Outcome::Right),
        );
        let confused: usize = self.confusions.iter().map(|confusion| confusion.requests.len()).sum();
        let slips = count(Outcome::Wrong) + count(Outcome::Tie) - confused;
        if slips > 0 {
            summary += &format!(" `--json` lists {}.", counted(slips, "lone slip"));
        }
        if let unsure @ 1.. = count(Outcome::Unsure) {
            summary += &format!(" It was unsure of {unsure}.");
        }
        if let unanswered @ 1.. = count(Outcome::Unanswered) {
            summary += &format!(" It gave no answer for {unanswered}.");
        }
        if self.confusions.is_empty() {
            summary += " No confusion was found.";
        }
        summary
    }
}

impl Confusion {
    fn markdown(&self) -> String {
        let [expected, got] = [&self.expected, &self.got].map(|name| match name.as_str() {
            NONE => "no tool".into(),
            name => plain(&printable(name, 100)),
        });
        let quoted =
            Vec::from_iter(self.requests.iter().take(2).map(|text| format!("\"{}\"", verbatim(&printable(text, 120)))));
        let (level, count, of, quoted) = (self.level, self.requests.len(), self.of, series(&quoted, "and"));
        let mut text = format!("**{level}** {count} of {of} requests for {expected} went to {got}, such as {quoted}.");
        if self.ties > 0 {
            text += &format!(" The model took either to be right for {}.", self.ties);
        }
        let mut sides = vec![(expected, &self.expected_text), (got, &self.got_text)];
        if self.expected_text == self.got_text {
            sides = vec![("Both".into(), &self.got_text)];
        }
        for (name, own) in sides {
            match own.as_deref().map(str::trim) {
                Some("") => text += &format!("\n   - {name}: (no description)"),
                Some(own) => text += &format!("\n   - {name}: {}", plain(&printable(own, LONGEST_TEXT))),
                None => {}
            }
        }
        text + "\n"
    }
}
