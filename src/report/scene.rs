//! A turn as a reviewer sees it: in its conversation, with the host's steps beside the shadow's needs.

use std::sync::Arc;

use anyhow::Result;

use crate::routing::judge::conversation::{JudgedTurn, Step, Thread};
use crate::routing::model::question::{Need, ToolId};
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::model::text::printable;
use crate::routing::stats::counted::CountedPair;
use crate::store::{Filter, Store};
use crate::system::{timestamp, to_the_minute};

const EARLIER_TURNS: usize = 2;
const MOST_STEPS: usize = 12;

/// A server's turns that one label settles. The first is the one to show.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alike {
    pub turns: Vec<Key>,
    pub server: String,
}

/// The first of some like turns, in each of its three forms.
pub struct Scene {
    pub record: Arc<TurnRecord>,
    thread: Thread,
    pub pair: CountedPair,
    pub alike: Vec<Key>,
}

/// The verdict or why there is none, and what else bears on it, in the words in which a pair is shown and searched.
pub fn status(pair: &CountedPair) -> Vec<String> {
    let verdict = pair.verdict.map(Into::into).or(pair.skipped.map(Into::into)).unwrap_or("waiting");
    let mut status = vec![verdict.replace('_', " ")];
    match &pair.detail.corrected_to {
        _ if !pair.is_corrected || !pair.is_disputed() => {}
        Some(tool) => status.push(format!("corrected to {}", printable(tool, 200))),
        None => status.push("corrected".into()),
    }
    match &pair.arm {
        Some(arm) if arm.is_in_doubt => status.push("the host may have seen either list".into()),
        Some(arm) if arm.has_overlay => status.push("the host saw the overlay".into()),
        Some(_) => status.push("the host saw no overlay".into()),
        None => {}
    }
    status
}

impl Scene {
    /// One scene for each of `cases` whose first turn is still there, in the order given.
    pub async fn gather(store: &Store, filter: &Filter, cases: &[Alike]) -> Result<Vec<Self>> {
        let threads = store.threads(&Vec::from_iter(cases.iter().map(|case| case.turns[0]))).await?;
        let scene = |case: &Alike| {
            let (record, thread) = threads.get(&case.turns[0])?.clone();
            let pair = record.counted(filter).into_iter().find(|pair| pair.server == case.server)?;
            Some(Self { record, thread, pair, alike: case.turns.clone() })
        };
        Ok(cases.iter().filter_map(scene).collect())
    }

    pub fn time(&self) -> String {
        to_the_minute(&timestamp(self.record.at))
    }

    pub fn text(&self) -> String {
        let missing = if self.pair.is_text_dropped { "(not kept)" } else { "(no words)" };
        printable(self.record.text().unwrap_or(missing), 1000)
    }

    pub fn earlier(&self) -> &[JudgedTurn] {
        &self.thread.earlier[self.thread.earlier.len().saturating_sub(EARLIER_TURNS)..]
    }

    pub fn next(&self) -> Option<&JudgedTurn> {
        self.thread.later.first()
    }

    pub fn text_of(&self, neighbour: &JudgedTurn) -> String {
        printable(neighbour.text.as_deref().unwrap_or("(not kept)"), 300)
    }

    /// Tools of the turn's own server go by their bare names.
    fn name(&self, server: Option<&str>, tool: &str) -> String {
        match server {
            Some(server) if server != self.pair.server => printable(&format!("{server}: {tool}"), 200),
            _ => printable(tool, 200),
        }
    }

    pub fn steps(&self) -> String {
        self.steps_of(&self.thread.turn)
    }

    pub fn steps_of(&self, turn: &JudgedTurn) -> String {
        let step = |step: &Step| {
            let failure = step.failure.map(|failure| format!(" ({failure})")).unwrap_or_default();
            self.name(step.server.as_deref(), &step.choice().to_string()) + &failure
        };
        let mut shown: Vec<String> = turn.steps.iter().take(MOST_STEPS).map(step).collect();
        if turn.steps.len() > MOST_STEPS {
            shown.push(format!("{} more", turn.steps.len() - MOST_STEPS));
        }
        if shown.is_empty() { "no tool".into() } else { shown.join(" → ") }
    }

    pub fn needs(&self) -> String {
        let tool = |id: &ToolId| match &id.server {
            Some(own) => self.name(Some(own), &id.choice_on(own).map(|choice| choice.to_string()).unwrap_or_default()),
            None => "a built-in tool".into(),
        };
        let need = |need: &Need| {
            need.tools.iter().map(tool).collect::<Vec<_>>().join(" or ") + if need.optional { " (perhaps)" } else { "" }
        };
        match self.pair.shadow.as_ref().and_then(|shadow| self.record.reading(shadow)?.reading.answer.as_ref().ok()) {
            None => self.pair.shadow_pick.as_deref().unwrap_or("–").into(),
            Some(answer) if !answer.needs.is_empty() => Vec::from_iter(answer.needs.iter().map(need)).join(", and "),
            Some(answer) if answer.unsure_of.contains(&self.pair.server) => "unsure".into(),
            Some(_) => "no tool".into(),
        }
    }
}
