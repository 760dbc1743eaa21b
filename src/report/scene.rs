//! A turn as a reviewer sees it: in its conversation, with the host's steps beside the shadow's needs.

use std::sync::Arc;

use anyhow::Result;

use crate::routing::judge::conversation::{JudgedTurn, Step, Thread};
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::question::{Answer, Need, ToolId};
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::model::text::printable;
use crate::routing::stats::counted::CountedPair;
use crate::store::{Filter, Store};
use crate::system::{timestamp, to_the_minute};

const EARLIER_TURNS: usize = 2;

/// A server's turns that one label settles. The first is the one to show.
pub struct Alike {
    pub turns: Vec<Key>,
    pub server: String,
    /// The label that they have now: a tool, or none.
    pub label: Option<Option<String>>,
}

/// A turn, in each of its three forms.
pub struct Scene {
    pub record: Arc<TurnRecord>,
    thread: Thread,
    pub pair: CountedPair,
    /// The turn as its other servers see it.
    others: Vec<CountedPair>,
}

/// Whether the host, the shadow or a person has tied the turn to the pair's server.
pub fn concerns(pair: &CountedPair) -> bool {
    let is_by_host = !pair.calls.is_empty() || !pair.commands.is_empty();
    is_by_host || pair.is_disputed() || pair.shadow_pick.is_some() || pair.is_named || pair.label.is_some()
}

/// A turn's pair for each server, the most telling first.
pub fn pairs(turn: &TurnRecord, filter: &Filter) -> Vec<CountedPair> {
    let mut pairs = Vec::from_iter(turn.counted(filter).into_iter().filter(|pair| pair.is_first));
    pairs.sort_by_key(|pair| (!pair.is_disputed(), pair.calls.is_empty(), !concerns(pair), !is_unsure(pair)));
    pairs
}

pub fn is_unsure(pair: &CountedPair) -> bool {
    pair.verdict == Some(Verdict::Unsure)
}

/// The verdict, or why there is none.
pub fn verdict_name(pair: &CountedPair) -> &'static str {
    pair.verdict.map(Into::into).or(pair.skipped.map(Into::into)).unwrap_or("waiting")
}

/// The verdict and what else bears on it, in the words in which a pair is shown.
pub fn status(pair: &CountedPair) -> Vec<String> {
    let mut status = vec![verdict_name(pair).replace('_', " ")];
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

pub fn answer<'a>(turn: &'a TurnRecord, pair: &CountedPair) -> Option<&'a Answer> {
    turn.reading(pair.shadow.as_ref()?)?.reading.answer.as_ref().ok()
}

/// The tools of the server from whose `side` a turn is seen go by their bare names.
fn tool_name(server: Option<&str>, tool: String, side: Option<&str>) -> String {
    match server {
        _ if tool.is_empty() => "a tool from elsewhere".into(),
        Some(server) if Some(server) != side => format!("{server}: {tool}"),
        _ => tool,
    }
}

pub fn step_name(step: &Step, side: Option<&str>) -> String {
    let name = tool_name(step.server.as_deref(), step.choice().to_string(), side);
    match step.failure {
        Some(failure) => format!("{name} ({failure})"),
        None => name,
    }
}

pub fn need_name(id: &ToolId, side: Option<&str>) -> String {
    match id.server.as_deref().and_then(|server| id.choice_on(server)) {
        Some(choice) => tool_name(id.server.as_deref(), choice.to_string(), side),
        None => "a built-in tool".into(),
    }
}

impl Scene {
    /// One scene for each of the turns that is still there, in the order given, from the side of a server that `is_wanted`.
    pub async fn gather(
        store: &Store,
        filter: &Filter,
        turns: &[Key],
        is_wanted: impl Fn(Key, &CountedPair) -> bool,
    ) -> Result<Vec<Self>> {
        let threads = store.threads(turns).await?;
        let scene = |key: &Key| {
            let (record, thread) = threads.get(key)?.clone();
            let mut others = pairs(&record, filter);
            let pair = others.remove(others.iter().position(|pair| is_wanted(*key, pair))?);
            Some(Self { record, thread, pair, others })
        };
        Ok(turns.iter().filter_map(scene).collect())
    }

    /// The pairs to show, and those that the turn does not concern. Unless a reader has chosen it, one such is as good as another.
    pub fn sides(&self, is_chosen: bool) -> (Vec<&CountedPair>, Vec<&CountedPair>) {
        let stands_out = is_chosen || self.others.is_empty() || is_unsure(&self.pair);
        let all = [&self.pair].into_iter().chain(&self.others);
        all.partition(|pair| concerns(pair) || (stands_out && pair.server == self.pair.server))
    }

    pub fn time(&self) -> String {
        to_the_minute(&timestamp(self.record.at))
    }

    pub fn text(&self) -> &str {
        self.record.text().unwrap_or(if self.pair.is_text_dropped { "(not kept)" } else { "(no words)" })
    }

    pub fn earlier(&self) -> &[JudgedTurn] {
        &self.thread.earlier[self.thread.earlier.len().saturating_sub(EARLIER_TURNS)..]
    }

    pub fn next(&self) -> Option<&JudgedTurn> {
        self.thread.later.first()
    }

    pub fn text_of<'a>(&self, neighbour: &'a JudgedTurn) -> &'a str {
        neighbour.text.as_deref().unwrap_or("(not kept)")
    }

    pub fn steps(&self) -> String {
        self.steps_of(&self.thread.turn)
    }

    pub fn steps_of(&self, turn: &JudgedTurn) -> String {
        let steps = Vec::from_iter(turn.steps.iter().map(|step| step_name(step, Some(&self.pair.server))));
        let run = |run: &[String]| if run.len() > 1 { format!("{} ×{}", run[0], run.len()) } else { run[0].clone() };
        if steps.is_empty() {
            "no tool".into()
        } else {
            Vec::from_iter(steps.chunk_by(String::eq).map(run)).join(" → ")
        }
    }

    pub fn needs(&self) -> String {
        let need = |need: &Need| {
            let tools = Vec::from_iter(need.tools.iter().map(|id| need_name(id, Some(&self.pair.server))));
            tools.join(" or ") + if need.optional { " (perhaps)" } else { "" }
        };
        match answer(&self.record, &self.pair) {
            None => self.pair.shadow_pick.as_deref().unwrap_or("–").into(),
            Some(answer) if !answer.needs.is_empty() => Vec::from_iter(answer.needs.iter().map(need)).join(", and "),
            Some(answer) if answer.unsure_of.contains(&self.pair.server) => "unsure".into(),
            Some(_) => "no tool".into(),
        }
    }
}
