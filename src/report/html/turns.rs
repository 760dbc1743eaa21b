//! The page's list of turns.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;

use super::View;
use crate::routing::records::Key;
use crate::routing::text::printable;
use crate::routing::turn::{ListedPair, Pair, Route};
use crate::routing::verdict::Verdict;
use crate::store::{Filter, ServerRecord, Store};
use crate::system::{timestamp, to_the_minute};

/// The monitor can be asked for others. A file cannot, so it holds more.
const MOST_LIVE: usize = 100;
const MOST_IN_FILE: usize = 2000;

pub struct Turn {
    pub pair: ListedPair,
    pub time: String,
    pub text: String,
    pub called: String,
    pub picked: String,
    pub status: String,
    pub correction: Option<String>,
}

pub struct TurnList {
    /// The latest first.
    pub turns: Vec<Turn>,
    pub matching: usize,
    /// Each server's latest tools, for labelling with one that neither side chose.
    pub tools: BTreeMap<String, Vec<String>>,
}

impl Turn {
    fn of(pair: ListedPair) -> Self {
        let called = match pair.route {
            Some(Route::Called) => pair.calls.join(" → "),
            Some(Route::Elsewhere) => {
                pair.detail.instead.as_ref().map_or("(elsewhere)".into(), |step| format!("({})", step.tool))
            }
            Some(Route::None) => "(none)".into(),
            None => "–".into(),
        };
        let is_decided = pair.verdict.is_some_and(|verdict| verdict != Verdict::Unsure);
        let status = pair.verdict.map(|verdict| verdict.to_string()).or(pair.skipped.map(|skip| skip.to_string()));
        Self {
            time: to_the_minute(&timestamp(pair.at)),
            text: printable(
                pair.text.as_deref().unwrap_or(if pair.is_text_dropped { "(not kept)" } else { "(no words)" }),
                1000,
            ),
            called,
            picked: pair.shadow_pick.clone().unwrap_or_else(|| if is_decided { "(none)" } else { "–" }.into()),
            status: status.unwrap_or_else(|| "waiting".into()).replace('_', " "),
            correction: (pair.is_corrected && pair.is_disputed()).then(|| match &pair.detail.corrected_to {
                Some(tool) => format!("corrected to {tool}"),
                None => "corrected".into(),
            }),
            pair,
        }
    }

    /// Whether it shows each word of a search, which is in lower case.
    fn has_words(&self, search: &str) -> bool {
        let Self { pair, called, picked, status, correction, .. } = self;
        let [text, correction] = [&pair.text, correction].map(|text| text.as_deref().unwrap_or_default());
        let all = format!("{text} {} {called} {picked} {status} {correction}", pair.server).to_lowercase();
        search.split_whitespace().all(|word| all.contains(word))
    }

    /// Unsure turns and detours too: nothing else can give them a label.
    pub fn can_be_labelled(&self) -> bool {
        let is_open =
            matches!(self.pair.verdict, Some(Verdict::Unsure | Verdict::Detour)) && !self.pair.calls.is_empty();
        self.pair.is_disputed() || is_open || self.pair.label.is_some()
    }

    /// The tools that get a button.
    pub fn candidates(&self) -> Vec<&String> {
        let Pair { calls, shadow_pick, label, detail, .. } = &*self.pair;
        let mut tools: Vec<&String> = Vec::new();
        for tool in calls.iter().take(3).chain(shadow_pick).chain(&detail.corrected_to).chain(label.iter().flatten()) {
            tools.extend((!tools.contains(&tool)).then_some(tool));
        }
        tools
    }

    pub fn is_labelled(&self, tool: &str) -> bool {
        self.pair.label.iter().flatten().any(|label| label == tool)
    }

    pub fn is_labelled_none(&self) -> bool {
        self.pair.label == Some(None)
    }
}

/// The keys of the latest turns that have a wanted pair, oldest first, and how many pairs are wanted in all.
async fn latest_turns(
    store: &Store,
    filter: &Filter,
    most: usize,
    is_wanted: impl Fn(&Pair) -> bool,
) -> Result<(Vec<Key>, usize)> {
    let (mut rollups, mut latest, mut count) = (store.rollups(filter.since).await?, BTreeSet::new(), 0);
    while let Some(rollup) = rollups.next().await? {
        rollup.each_group(filter, |pair, turns| {
            for turn in if is_wanted(&pair) { turns } else { &[] } {
                count += 1;
                if latest.len() < most || latest.first() < Some(&(turn.at, turn.key)) {
                    latest.insert((turn.at, turn.key));
                }
                if latest.len() > most {
                    latest.pop_first();
                }
            }
        });
    }
    Ok((latest.into_iter().map(|(_, key)| key).collect(), count))
}

impl TurnList {
    pub async fn gather(store: &Store, filter: &Filter, view: &View, servers: &[ServerRecord]) -> Result<Self> {
        let most = if view.is_live { MOST_LIVE } else { MOST_IN_FILE };
        let is_wanted = |pair: &Pair| pair.is_first && (pair.is_disputed() || !view.is_disputed_only);
        let (mut turns, mut matching, search) = (VecDeque::new(), 0, view.search.to_lowercase());
        let add = |pair: ListedPair| {
            if let Some(turn) = is_wanted(&pair).then(|| Turn::of(pair)).filter(|turn| turn.has_words(&search)) {
                matching += 1;
                turns.push_front(turn);
                turns.truncate(most);
            }
            Ok(())
        };
        if search.trim().is_empty() {
            let (latest, count) = latest_turns(store, filter, most, is_wanted).await?;
            store.each_pair_of(&latest, filter, add).await?;
            matching = count;
        } else {
            store.each_pair(filter, add).await?;
        }
        let names = |server: &ServerRecord| {
            server.catalog.iter().flat_map(|catalog| catalog.tools()).map(|tool| tool.name.clone()).collect()
        };
        let shown =
            servers.iter().filter(|server| view.is_live && turns.iter().any(|turn| turn.pair.server == server.name));
        Ok(Self {
            tools: shown.map(|server| (server.name.clone(), names(server))).collect(),
            turns: turns.into(),
            matching,
        })
    }
}
