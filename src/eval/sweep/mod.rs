//! Accuracy against the number of decoys. These types are `sweep --json`: add fields, never change one.

mod decoys;
pub mod render;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

pub use self::decoys::MOST_DECOYS;
use super::panel::Panel;
use super::score::Score;
use crate::intents::suite::Intent;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::operation::Choice;
use crate::routing::model::question::Question;
use crate::routing::named;
use crate::shadow::{Pick, Shadow, ShadowError};

/// How many calls a model may make before it has not found the tool.
pub const TRIES: usize = 5;
/// With the real tool, the most that every provider takes.
const MOST_NEIGHBOURS: usize = 127;

named! {
    Kind { NearDuplicate, Unrelated, Wrapped }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sweep {
    pub server: String,
    pub samples_per_intent: u32,
    pub points: Vec<Point>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub model: String,
    pub kind: Kind,
    pub decoys: usize,
    /// The intents whose first call was the real tool, in most samples.
    pub strict: Score,
    pub strict_lower_bound: f64,
    /// Those that came to it at all.
    pub lenient: Score,
    pub lenient_lower_bound: f64,
    pub unsure: usize,
    /// How many first calls each decoy took.
    pub taken_by: BTreeMap<String, usize>,
}

pub struct Plan<'a> {
    /// Each with the tool that it expects.
    pub intents: Vec<(&'a Intent, &'a Tool)>,
    pub counts: BTreeSet<usize>,
    /// The other wrapped servers' tools, each with its server.
    pub neighbours: Vec<(&'a str, &'a Tool)>,
    pub samples: u32,
}

/// The picks up to the real tool. A language model is told that each decoy which it calls does not exist, unless an
/// operation is expected. Otherwise the shadow is asked again without that decoy, and the real tool with another
/// operation ends the picks, under a name that is not the tool's.
fn persist(shadow: &mut dyn Shadow, catalog: &Catalog, intent: &Intent) -> Result<Vec<Pick>, ShadowError> {
    if intent.operation.is_none()
        && let Some(model) = shadow.language_model()
    {
        return model.persist(&Question::about(catalog, &intent.query), &intent.expect, TRIES);
    }
    let mut picks: Vec<Pick> = Vec::new();
    loop {
        let untried = catalog.without(|tool| picks.iter().any(|pick| pick.tool() == Some(&tool.name)));
        let sample = shadow.sample(&Question::about(untried.as_ref().unwrap_or(catalog), &intent.query), &[], false)?;
        let is_real = sample.pick.tool() == intent.tool();
        if is_real && !sample.serves(intent) {
            let operation = Some(sample.operation.as_deref().unwrap_or("no operation"));
            picks.push(Pick::Tool(Choice { tool: &intent.expect, operation }.to_string()));
        } else {
            picks.push(sample.pick.clone());
        }
        if is_real || sample.pick.tool().is_none() || picks.len() == TRIES {
            return Ok(picks);
        }
    }
}

impl Plan<'_> {
    /// Other servers' tools end with all that there are.
    pub fn steps(&self) -> Vec<(Kind, usize)> {
        let all = self.neighbours.len().min(MOST_NEIGHBOURS);
        let with_counts = |kind| self.counts.iter().map(move |&count| (kind, count));
        let mut steps: Vec<_> = with_counts(Kind::NearDuplicate).chain(with_counts(Kind::Unrelated)).collect();
        if all > 0 {
            steps.extend(with_counts(Kind::Wrapped).filter(|&(_, count)| count < all).chain([(Kind::Wrapped, all)]));
        }
        steps
    }

    /// The real tool, last among its decoys.
    pub fn catalog(&self, kind: Kind, count: usize, intent: &Intent, real: &Tool) -> Catalog {
        let decoys = match kind {
            Kind::NearDuplicate => decoys::near_duplicates(real),
            Kind::Unrelated => decoys::unrelated(real, &intent.query),
            Kind::Wrapped => decoys::wrapped(real, &self.neighbours),
        };
        Catalog::new(decoys.into_iter().take(count).chain([real.clone()]).collect())
    }

    pub fn run(&self, panel: &mut Panel) -> Result<Vec<Point>> {
        let steps = self.steps();
        let jobs: Vec<_> =
            steps.iter().flat_map(|step| self.intents.iter().map(move |intent| (*step, *intent))).collect();
        let answers = panel.map("sweeping", &jobs, |shadow, &((kind, count), (intent, real))| {
            let catalog = self.catalog(kind, count, intent, real);
            (0..self.samples).map(|_| persist(shadow, &catalog, intent)).collect()
        })?;
        let point = |(&step, answers)| self.point(panel.model.to_string(), step, answers);
        Ok(steps.iter().zip(answers.chunks(self.intents.len())).map(point).collect())
    }

    /// `answers` has, for each intent and each sample, the picks in order.
    fn point(&self, model: String, (kind, decoys): (Kind, usize), answers: &[Vec<Vec<Pick>>]) -> Point {
        let by_intent = || self.intents.iter().map(|(_, real)| real.name.as_str()).zip(answers);
        let score = |holds: fn(&[Pick], &str) -> bool| {
            let count = |real, samples: &[Vec<Pick>]| samples.iter().filter(|picks| holds(picks, real)).count();
            Score::of(by_intent().map(|(real, samples)| 2 * count(real, samples) > samples.len()))
        };
        let strict = score(|picks, real| picks[0].tool() == Some(real));
        let lenient = score(|picks, real| picks.iter().any(|pick| pick.tool() == Some(real)));
        let mut taken_by = BTreeMap::new();
        for (real, samples) in by_intent() {
            let taken = samples.iter().filter_map(|picks| picks[0].tool()).filter(|tool| *tool != real);
            taken.for_each(|decoy| *taken_by.entry(decoy.to_owned()).or_default() += 1);
        }
        Point {
            model,
            kind,
            decoys,
            strict,
            strict_lower_bound: strict.lower_bound(),
            lenient,
            lenient_lower_bound: lenient.lower_bound(),
            unsure: score(|picks, _| picks[0] == Pick::Unsure).passed,
            taken_by,
        }
    }
}
