//! Repairs: a model proposes new text, which is kept only if it breaks no control, and wins on phrasings that the
//! proposer never saw wherever the judge shares the fault. These types are `fix --json`: add fields, never change one.

mod proposer;
pub mod render;
pub mod traffic;

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::diagnosis::missing_arguments;
use super::panel::Panel;
use super::score::{self, Outcome, Rules, Score};
use super::stage::Stage;
use super::writing;
use crate::intents::suite::Intent;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::operation::Choice;
use crate::routing::model::overlay::{INSTRUCTIONS, Overlay};
use crate::routing::model::text::{counted, normalize};
use crate::routing::short_hash;

/// With fewer real ones, model-written phrasings make up the number.
const FEWEST_HELD_OUT: usize = 3;
const FEWEST_CONTROLS: usize = 3;
/// Controls are written for at most this many tools, or operations of one tool.
const MOST_WRITTEN_FOR: usize = 20;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    /// The tool that the failing phrasings should reach, or that took them if they should reach none.
    pub tool: String,
    pub shown: Vec<Intent>,
    pub held_out: Vec<Intent>,
    /// How the held-out phrasings do without a change, asked afresh.
    pub before: Score,
    /// Whether only the host gets these phrasings wrong, so that the judge cannot show a gain. A trial can.
    pub needs_trial: bool,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub edits: Vec<Edit>,
    pub held_out: Option<Score>,
    pub controls: Option<Score>,
    /// Why it was not kept.
    pub rejected: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Edit {
    /// The name `(instructions)` stands for the server's own text.
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    pub before: String,
    pub after: String,
    /// Whether the tool is hidden rather than reworded.
    #[serde(rename = "hide", skip_serializing_if = "std::ops::Not::not")]
    pub is_hidden: bool,
}

pub struct Workshop<'a> {
    pub judge: &'a mut Panel,
    pub writer: &'a mut Panel,
    pub rules: Rules,
    pub attempts: usize,
    /// With every change that has been kept.
    pub stage: Stage,
    pub notes: Vec<String>,
}

/// The tool whose description is to be mended.
fn target(result: &Outcome) -> Option<&str> {
    if result.is_routed || result.unknown_expect { None } else { result.intent.tool().or(result.pick.as_deref()) }
}

/// The same for a phrasing that a live host got wrong.
fn hosts_target(result: &Outcome) -> Option<&str> {
    result.intent.host_did.as_deref().map(|did| result.intent.tool().unwrap_or(Choice::parse(did).tool))
}

/// Whether a phrasing that was no control now does more harm: a wrong call for none, or one of a higher tier.
fn has_worsened(before: &Outcome, after: &Outcome) -> bool {
    let tier = |result: &Outcome| result.escalation.map(|escalation| escalation.to);
    let is_newly_wrong = before.pick.is_none() && after.pick.is_some() && !after.is_routed;
    !after.unknown_expect && (is_newly_wrong || tier(after) > tier(before))
}

/// A third of the failures must go, and at least one: among several attempts, a single lucky answer is no proof.
fn wins(before: Score, after: Score) -> bool {
    after.passed >= before.passed + (before.total - before.passed).div_ceil(3).max(1)
}

fn routed(results: &[Outcome]) -> Score {
    Score::of(results.iter().map(|result| result.is_routed))
}

fn intents<'a>(results: impl IntoIterator<Item = &'a Outcome>) -> Vec<Intent> {
    results.into_iter().map(|result| result.intent.clone()).collect()
}

impl Workshop<'_> {
    fn run(&mut self, intents: &[Intent]) -> Result<Vec<Outcome>> {
        score::run(self.judge, &self.stage, intents, &self.rules)
    }

    /// About how many intents the judge will be asked, and how many prompts the writer, if each tool needs a repair.
    /// Every proposal is taken to be tried on the held-out phrasings, and one for each tool on all the intents.
    pub fn forecast(all: &[Intent], most: usize, attempts: usize) -> (usize, usize) {
        let tools = all.iter().map(|intent| &intent.expect).collect::<HashSet<_>>().len().min(most);
        (all.len() + tools * (all.len() + 2 * FEWEST_HELD_OUT * (1 + attempts)), tools * (1 + attempts))
    }

    /// Works on the `most` tools with the most failures. Returns the repairs, and the score before and after.
    pub fn mend(&mut self, all: &[Intent], most: usize) -> Result<(Vec<Repair>, [Score; 2])> {
        let mut results = self.run(all)?;
        let (before, mut repairs) = (routed(&results), Vec::<Repair>::new());
        let deferred = self.judge.map("checking arguments", &results, |shadow, result| {
            Ok(missing_arguments(shadow, result, self.stage.catalog())?.map(|_| result.intent.id.clone()))
        })?;
        let deferred: HashSet<String> = deferred.into_iter().flatten().collect();
        if !deferred.is_empty() {
            let count = counted(deferred.len(), "phrasing");
            self.notes
                .push(format!("Left alone: {count} without a required argument, for which the model rightly asks."));
        }
        while repairs.len() < most {
            let mut failing: BTreeMap<&str, Vec<Outcome>> = BTreeMap::new();
            for result in results[..all.len()].iter().filter(|result| !deferred.contains(&result.intent.id)) {
                if let Some(tool) = target(result).or(hosts_target(result)) {
                    failing.entry(tool).or_default().push(result.clone());
                }
            }
            failing.retain(|tool, _| repairs.iter().all(|repair| repair.tool != *tool));
            let Some((tool, failing)) = failing.into_iter().rev().max_by_key(|(_, failing)| failing.len()) else {
                break;
            };
            let tool = tool.to_owned();
            self.add_controls(&tool, &mut results)?;
            self.add_operation_controls(&tool, &failing, &mut results)?;
            repairs.push(self.repair(tool, failing, &mut results)?);
        }
        Ok((repairs, [before, routed(&results[..all.len()])]))
    }

    /// A description that claims everything would win any test that has no controls for the other tools.
    fn add_controls(&mut self, tool: &str, results: &mut Vec<Outcome>) -> Result<()> {
        if results.iter().filter(|result| result.is_routed && result.intent.expect != tool).count() >= FEWEST_CONTROLS {
            return Ok(());
        }
        let catalog = self.stage.catalog().clone();
        let others: Vec<Choice> =
            writing::targets(&catalog).filter(|other| other.tool != tool).take(MOST_WRITTEN_FOR).collect();
        let written = writing::fuzz(self.writer, &catalog, &others, 2)?;
        results.extend(self.run(&written)?);
        let count = counted(written.len(), "model-written one");
        self.notes.push(format!(
            "Few phrasings guarded the other tools, so {count} were added as controls. Add intents that pass."
        ));
        Ok(())
    }

    /// A text that sends everything to one of a tool's operations would likewise win without controls for the others.
    fn add_operation_controls(&mut self, tool: &str, failing: &[Outcome], results: &mut Vec<Outcome>) -> Result<()> {
        let catalog = self.stage.catalog().clone();
        let Some(operations) = catalog.tool(tool).and_then(Tool::operations) else { return Ok(()) };
        if failing.iter().all(|result| result.intent.operation.is_none()) {
            return Ok(());
        }
        let is_tested = |choice: &Choice| results.iter().any(|result| result.intent.choice() == *choice);
        let all = operations.names.iter().map(|&name| Choice { tool, operation: Some(name) });
        let untested: Vec<Choice> = all.filter(|choice| !is_tested(choice)).take(MOST_WRITTEN_FOR).collect();
        let written = writing::fuzz(self.writer, &catalog, &untested, 1)?;
        if !written.is_empty() {
            let count = counted(written.len(), "model-written phrasing");
            self.notes.push(format!("Other operations of {tool} were guarded by {count}."));
        }
        results.extend(self.run(&written)?);
        Ok(())
    }

    /// Half of the failing phrasings are shown to the proposer. The others judge its work.
    fn split(&mut self, tool: &str, mut failing: Vec<Outcome>) -> Result<(Vec<Outcome>, Vec<Intent>)> {
        let mut seen = HashSet::new();
        failing.retain(|result| seen.insert(normalize(&result.intent.query)));
        failing.sort_by_cached_key(|result| short_hash(normalize(&result.intent.query)));
        let mut held_out = failing.split_off(failing.len().div_ceil(2));
        let words =
            |intent: &Intent| format!(" {} ", normalize(&intent.query).replace(|c: char| !c.is_alphanumeric(), " "));
        let is_shown = |intent: &Intent| failing.iter().any(|result| words(&result.intent).contains(&words(intent)));
        held_out.retain(|result| !is_shown(&result.intent));
        let mut held_out = intents(&held_out);
        if held_out.len() < FEWEST_HELD_OUT {
            let written = proposer::reword(self.writer, &failing[0].intent, tool)?;
            let new = written.into_iter().filter(|intent| !is_shown(intent) && seen.insert(normalize(&intent.query)));
            held_out.extend(new.take(2 * FEWEST_HELD_OUT - held_out.len()));
        }
        Ok((failing, held_out))
    }

    /// `results` is brought up to date when a proposal is kept.
    fn repair(&mut self, tool: String, failing: Vec<Outcome>, results: &mut Vec<Outcome>) -> Result<Repair> {
        let (shown, held_out) = self.split(&tool, failing)?;
        // They were chosen for failing, and a model that varies would pass some the next time with no change at all.
        let fresh = self.run(&held_out)?;
        let (before, is_hosts_fault) = (routed(&fresh), shown.iter().any(|result| result.intent.host_did.is_some()));
        let can_win = before.passed < before.total;
        let needs_trial = !can_win && is_hosts_fault;
        let mut repair = Repair { tool, shown: intents(&shown), held_out, before, needs_trial, attempts: Vec::new() };
        let hidden = proposer::hide_deprecated(self.stage.catalog(), &repair, &shown);
        if (can_win || needs_trial) && !hidden.is_empty() {
            repair.attempts.push(self.try_out(hidden, &repair, results)?);
        }
        let most = repair.attempts.len() + self.attempts;
        while (can_win || needs_trial) && repair.attempts.len() < most && repair.kept().is_none() {
            let attempt = match proposer::propose(self.writer, self.stage.catalog(), &repair, &shown)? {
                Ok(edits) => self.try_out(edits, &repair, results)?,
                Err(reason) => Attempt { rejected: Some(reason), ..Attempt::default() },
            };
            repair.attempts.push(attempt);
        }
        Ok(repair)
    }

    fn try_out(&mut self, edits: Vec<Edit>, repair: &Repair, results: &mut Vec<Outcome>) -> Result<Attempt> {
        let mut overlay = Overlay::default();
        edits.iter().for_each(|edit| edit.add_to(&mut overlay, None));
        let stage = self.stage.with_catalog(overlay.apply(self.stage.catalog()));
        let tested = score::run(self.judge, &stage, &repair.held_out, &self.rules)?;
        let mut attempt = Attempt { edits, held_out: Some(routed(&tested)), ..Attempt::default() };
        if !(wins(repair.before, routed(&tested)) || (repair.needs_trial && routed(&tested) == repair.before)) {
            return Ok(Attempt { rejected: Some("it did not win on the held-out phrasings".into()), ..attempt });
        }
        let after = score::run(self.judge, &stage, &intents(results.iter()), &self.rules)?;
        let pairs = || results.iter().zip(&after);
        let holds = |(before, after): (&Outcome, &Outcome)| {
            before.is_routed.then_some(after.is_routed && (after.pass || !before.pass))
        };
        attempt.controls = Some(Score::of(pairs().filter_map(holds)));
        let broken = pairs().find(|&pair| holds(pair) == Some(false) || has_worsened(pair.0, pair.1));
        attempt.rejected = broken.map(|(before, after)| match &before.elsewhere {
            Some(owner) if before.is_routed => {
                format!("it took a request from {owner}, and gave it to {}", after.answer())
            }
            _ => format!("it broke a control: a request for {} then got {}", after.intent.choice(), after.answer()),
        });
        let is_mended = |(before, after): (&Outcome, &Outcome)| target(before) == Some(&repair.tool) && after.is_routed;
        let is_guard =
            |result: &Outcome| result.intent.expect != repair.tool && (result.is_routed || result.pick.is_none());
        if !repair.needs_trial && !pairs().any(is_mended) {
            attempt.rejected.get_or_insert("it mended model-written phrasings only".into());
        } else if stage.catalog().tools().len() > 1 && !results.iter().any(is_guard) {
            attempt.rejected.get_or_insert("no control guards the other tools; add intents for them".into());
        }
        if attempt.rejected.is_none() {
            self.stage = stage;
            *results = after;
        }
        Ok(attempt)
    }
}

impl Repair {
    pub fn kept(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.rejected.is_none())
    }
}

impl Edit {
    /// Without the server's `own` catalogue, an earlier entry keeps its `was`.
    pub fn add_to(&self, overlay: &mut Overlay, own: Option<&Catalog>) {
        if self.tool == INSTRUCTIONS {
            overlay.instructions = Some(self.after.clone());
            return;
        }
        let entry = overlay.tools.entry(self.tool.clone()).or_default();
        if self.is_hidden {
            entry.is_hidden = true;
            return;
        }
        if let Some(parameter) = &self.parameter {
            entry.parameters.insert(parameter.clone(), self.after.clone());
            return;
        }
        let own = own.and_then(|own| own.tool(&self.tool)).map(|tool| tool.description.clone().unwrap_or_default());
        entry.description = Some(self.after.clone());
        entry.was = own.or(entry.was.take());
    }

    /// The text that it changes, by the name that the proposer has for it.
    pub fn place(&self) -> String {
        self.parameter.as_ref().map_or(self.tool.clone(), |parameter| format!("{}.{parameter}", self.tool))
    }
}
