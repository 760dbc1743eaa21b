//! A turn as a reviewer sees it: in its conversation, with the host's steps beside the shadow's needs.

use anyhow::Result;

use crate::routing::judge::conversation::{Step, Thread, Turn};
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::question::{Answer, Need, ToolId};
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::model::text::printable;
use crate::routing::model::turn::ListedPair;
use crate::store::{Filter, Store};

const EARLIER_TURNS: usize = 2;
const MOST_STEPS: usize = 12;

pub struct Scene {
    pub pair: ListedPair,
    pub text: String,
    /// The turns before it and the one after, each as its words and the host's steps.
    pub earlier: Vec<(String, String)>,
    pub next: Option<(String, String)>,
    pub steps: String,
    pub needs: String,
    /// Its verdict or why it has none, and whether it was corrected.
    pub status: Vec<String>,
}

/// Tools of the turn's own server go by their bare names.
fn name(server: Option<&str>, tool: &str, own_server: &str) -> String {
    match server.filter(|server| *server != own_server) {
        Some(server) => printable(&format!("{server}: {tool}"), 200),
        None => printable(tool, 200),
    }
}

fn steps(steps: &[Step], server: &str) -> String {
    let step = |step: &Step| {
        let failure = step.failure.map(|failure| format!(" ({failure})")).unwrap_or_default();
        name(step.server.as_deref(), &step.choice().to_string(), server) + &failure
    };
    let mut shown: Vec<String> = steps.iter().take(MOST_STEPS).map(step).collect();
    shown.extend((steps.len() > MOST_STEPS).then(|| format!("{} more", steps.len() - MOST_STEPS)));
    if shown.is_empty() { "no tool".into() } else { shown.join(" → ") }
}

fn needs(answer: &Answer, server: &str) -> String {
    let tool = |id: &ToolId| match &id.server {
        Some(own) => name(Some(own), &id.choice_on(own).map(|choice| choice.to_string()).unwrap_or_default(), server),
        None => "a built-in tool".into(),
    };
    let need = |need: &Need| {
        need.tools.iter().map(tool).collect::<Vec<_>>().join(" or ") + if need.optional { " (perhaps)" } else { "" }
    };
    match answer.needs.iter().map(need).collect::<Vec<_>>() {
        needs if !needs.is_empty() => needs.join(", and "),
        _ if answer.unsure_of.iter().any(|name| name == server) => "unsure".into(),
        _ => "no tool".into(),
    }
}

/// What the host and the shadow made of a pair, in the words in which it is shown and searched.
pub fn status(pair: &ListedPair) -> Vec<String> {
    let verdict = pair.verdict.map(|verdict| verdict.to_string()).or(pair.skipped.map(|skip| skip.to_string()));
    let correction = (pair.is_corrected && pair.is_disputed()).then(|| match &pair.detail.corrected_to {
        Some(tool) => format!("corrected to {}", printable(tool, 200)),
        None => "corrected".into(),
    });
    let control = pair.arm.as_ref().map(|arm| match (arm.is_in_doubt, arm.has_overlay) {
        (true, _) => "the host may have seen either list".into(),
        (false, true) => "the host saw the overlay".into(),
        (false, false) => "the host saw no overlay".into(),
    });
    [verdict.unwrap_or_else(|| "waiting".into()).replace('_', " ")]
        .into_iter()
        .chain(correction)
        .chain(control)
        .collect()
}

impl Scene {
    fn of(pair: ListedPair, record: &TurnRecord, thread: &Thread) -> Self {
        let other = |turn: &Turn| {
            (printable(turn.text.as_deref().unwrap_or("(not kept)"), 300), steps(&turn.steps, &pair.server))
        };
        let answer = pair.shadow.as_ref().and_then(|shadow| record.reading(shadow)?.reading.answer.as_ref().ok());
        let missing = if pair.is_text_dropped { "(not kept)" } else { "(no words)" };
        Self {
            text: printable(pair.text.as_deref().unwrap_or(missing), 1000),
            earlier: thread.earlier[thread.earlier.len().saturating_sub(EARLIER_TURNS)..].iter().map(other).collect(),
            next: thread.later.first().map(other),
            steps: steps(&thread.turn.steps, &pair.server),
            needs: answer
                .map(|answer| needs(answer, &pair.server))
                .or(pair.shadow_pick.clone())
                .unwrap_or_else(|| "–".into()),
            status: status(&pair),
            pair,
        }
    }

    /// The tool that "the shadow was right" stands for, or none. It is absent if the shadow decided nothing.
    pub fn shadow_choice(&self) -> Option<Option<&str>> {
        self.pair.verdict.filter(|verdict| *verdict != Verdict::Unsure).map(|_| self.pair.shadow_pick.as_deref())
    }

    /// One for each pair of a turn and a server that is still there, in the order given.
    pub async fn gather(store: &Store, filter: &Filter, pairs: &[(Key, String)]) -> Result<Vec<Self>> {
        let threads = store.threads(&Vec::from_iter(pairs.iter().map(|(key, _)| *key))).await?;
        let scene = |(key, server): &(Key, String)| {
            let (record, thread) = threads.get(key)?;
            let pair = record.listed(filter).into_iter().find(|pair| pair.is_first && pair.server == *server)?;
            Some(Self::of(pair, record, thread))
        };
        Ok(pairs.iter().filter_map(scene).collect())
    }
}
