//! The page's list of turns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::View;
use crate::report::findings::{Finding, Kind};
use crate::report::scene::{self, Scene};
use crate::report::{Report, review};
use crate::routing::Millis;
use crate::routing::model::catalog::Tool;
use crate::routing::model::records::Key;
use crate::routing::model::turn::{ListedPair, Pair};
use crate::store::{Filter, ServerRecord, Store};
use crate::system::{timestamp, to_the_minute};

const ON_A_PAGE: usize = 50;
/// A file cannot ask for more. It holds this many of the latest turns, and as many again of its findings' turns.
const IN_A_FILE: usize = 2000;

pub struct Row {
    pub scene: Scene,
    pub time: String,
    /// The turns that a label here settles, as JSON, and how many besides its own those are.
    pub keys: String,
    pub others: usize,
    /// For a file, which is searched in the browser: the ids of the turn's findings, and all that a search looks in.
    pub findings: String,
    pub searched: String,
}

pub struct TurnList {
    pub rows: Vec<Row>,
    pub matching: usize,
    pub page: usize,
    pub pages: usize,
    /// The title of the finding whose turns these are.
    pub finding: Option<String>,
    /// Each server's tools, for labelling with one that neither side chose.
    pub tools: BTreeMap<String, Vec<String>>,
}

/// A turn's words, server, tools and verdict, in lower case.
fn searched(pair: &ListedPair) -> String {
    let tools = pair.calls.iter().chain(&pair.shadow_pick).chain(pair.detail.instead.as_ref().map(|step| &step.tool));
    let parts = pair.text.iter().chain([&pair.server]).chain(tools).cloned().chain(scene::status(pair));
    parts.collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Each word of the search must begin a word, so that "agree" does not find "disagree". `page.js` does the same.
fn has_words(searched: &str, search: &str) -> bool {
    let is_in_word = |at: usize| searched[..at].ends_with(|sign: char| sign.is_ascii_alphabetic());
    let begins = |word: &str| searched.match_indices(word).any(|(at, _)| !is_in_word(at));
    search.to_lowercase().split_whitespace().all(begins)
}

/// The pairs that the reader has chosen, the latest first.
struct Choice<'a> {
    store: &'a Store,
    filter: &'a Filter,
    view: &'a View,
    finding: Option<Finding>,
}

/// The latest `most` of some pairs, and how many there are in all.
struct Latest {
    most: usize,
    kept: BTreeSet<(Millis, Key, String)>,
    count: usize,
}

impl Latest {
    fn add(&mut self, at: Millis, key: Key, server: &str) {
        self.count += 1;
        if self.kept.len() < self.most || self.kept.first().is_some_and(|first| (first.0, first.1) < (at, key)) {
            self.kept.insert((at, key, server.into()));
        }
        if self.kept.len() > self.most {
            self.kept.pop_first();
        }
    }
}

impl Choice<'_> {
    fn admits(&self, pair: &Pair, key: Key) -> bool {
        pair.is_first
            && (self.view.shown() != "disputed" || pair.is_disputed())
            && self.finding.as_ref().is_none_or(|finding| finding.has_turn(&pair.server, key))
    }

    /// The first `most` pairs, each with the turns that it stands for, and how many there are in all.
    async fn latest(&self, most: usize) -> Result<(Vec<(Vec<Key>, String)>, usize)> {
        let Self { store, filter, view, .. } = self;
        let mut latest = Latest { most, kept: BTreeSet::new(), count: 0 };
        if view.search.trim().is_empty() {
            let mut rollups = store.rollups(filter.since).await?;
            while let Some(rollup) = rollups.next().await? {
                rollup.each_group(filter, |pair, turns| {
                    let admitted = turns.iter().filter(|turn| self.admits(&pair, turn.key));
                    admitted.for_each(|turn| latest.add(turn.at, turn.key, &pair.server));
                });
            }
        } else {
            let add = |pair: ListedPair| {
                if self.admits(&pair, pair.key) && has_words(&searched(&pair), &view.search) {
                    latest.add(pair.at, pair.key, &pair.server);
                }
                Ok(())
            };
            store.each_pair(filter, add).await?;
        }
        Ok((latest.kept.into_iter().rev().map(|(_, key, server)| (vec![key], server)).collect(), latest.count))
    }

    async fn to_review(&self, report: &Report) -> Result<(Vec<(Vec<Key>, String)>, usize)> {
        let (cases, mut found) = (review::cases(self.store, self.filter, report).await?, BTreeSet::new());
        let note = |pair: ListedPair| {
            let is_wanted = self.admits(&pair, pair.key) && has_words(&searched(&pair), &self.view.search);
            found.extend(is_wanted.then_some((pair.key, pair.pair.server)));
            Ok(())
        };
        self.store.each_pair_of(&Vec::from_iter(cases.iter().map(|case| case.turns[0])), self.filter, note).await?;
        let wanted = cases.into_iter().filter(|case| found.contains(&(case.turns[0], case.server.clone())));
        let wanted: Vec<_> = wanted.map(|case| (case.turns, case.server)).collect();
        let count = wanted.len();
        Ok((wanted, count))
    }
}

/// A finding about calls knows their turns on the wire, which may since have been merged into their hosts' accounts.
async fn with_listed_turns(store: &Store, finding: &Finding) -> Result<Finding> {
    let mut finding = finding.clone();
    if finding.kind == Kind::Failing {
        finding.keys = store.counted_as(&finding.keys).await?;
        finding.keys.sort_unstable();
    }
    Ok(finding)
}

impl TurnList {
    pub async fn gather(
        store: &Store,
        filter: &Filter,
        view: &View,
        report: &Report,
        servers: &[ServerRecord],
    ) -> Result<Self> {
        let mut findings = Vec::new();
        for finding in report.all_findings().filter(|finding| !view.is_live() || finding.id == view.finding) {
            findings.push(with_listed_turns(store, finding).await?);
        }
        let choice = Choice { store, filter, view, finding: findings.first().filter(|_| view.is_live()).cloned() };
        let size = if view.is_live() { ON_A_PAGE } else { IN_A_FILE };
        let (mut chosen, matching) = match view.shown() {
            "review" => choice.to_review(report).await?,
            _ => choice.latest(size.saturating_mul(view.page_number())).await?,
        };
        let pages = if view.is_live() { matching.div_ceil(size).max(1) } else { 1 };
        let page = view.page_number().min(pages);
        chosen = chosen.into_iter().skip((page - 1) * size).take(size).collect();
        if !view.is_live() {
            let latest: BTreeSet<_> = chosen.iter().cloned().collect();
            let behind =
                findings.iter().flat_map(|one| one.keys.iter().rev().map(|&key| (vec![key], one.server.clone())));
            let older: BTreeSet<_> =
                behind.filter(|pair| !latest.contains(pair)).take(IN_A_FILE).map(Reverse).collect();
            chosen.extend(older.into_iter().map(|Reverse(pair)| pair));
        }

        let firsts = Vec::from_iter(chosen.iter().map(|(keys, server)| (keys[0], server.clone())));
        let alike: BTreeMap<_, _> =
            firsts.iter().zip(&chosen).map(|(first, (keys, _))| (first.clone(), keys)).collect();
        let row = |scene: Scene| {
            let (pair, in_file) = (&scene.pair, !view.is_live());
            let keys = alike[&(pair.key, pair.server.clone())];
            let own = findings.iter().filter(|finding| in_file && finding.has_turn(&pair.server, pair.key));
            Row {
                time: to_the_minute(&timestamp(pair.at)),
                keys: format!("{keys:?}"),
                others: keys.len() - 1,
                findings: own.map(|finding| format!("{} ", finding.id)).collect(),
                searched: if in_file { searched(pair) } else { String::new() },
                scene,
            }
        };
        let rows = Scene::gather(store, filter, &firsts).await?.into_iter().map(row).collect();
        let offers = if view.is_live() { store.offers(servers, filter).await? } else { BTreeMap::new() };
        let names = |tools: &[Tool]| tools.iter().flat_map(review::labels_for).collect();
        let tools = offers.into_iter().map(|(server, catalog)| (server, names(catalog.tools()))).collect();
        Ok(Self { rows, matching, page, pages, finding: choice.finding.map(|finding| finding.title), tools })
    }

    pub fn tools_of(&self, server: &str) -> &[String] {
        self.tools.get(server).map_or(&[], Vec::as_slice)
    }
}

impl Row {
    /// Each button's tool and words: the host's choice, the shadow's, the user's own correction, and none.
    pub fn buttons(&self) -> Vec<(Option<&str>, String)> {
        let pair = &self.scene.pair;
        let corrected = pair.detail.corrected_to.as_deref().map(|tool| (Some(tool), "user: "));
        let shadows = self.scene.shadow_choice().map(|tool| (tool, "shadow: "));
        let mut buttons: Vec<(Option<&str>, String)> = Vec::new();
        for (tool, who) in
            [Some((pair.host_choice(), "host: ")), shadows, corrected, Some((None, ""))].into_iter().flatten()
        {
            if buttons.iter().all(|(known, _)| *known != tool) {
                buttons.push((tool, format!("{who}{}", tool.unwrap_or("none"))));
            }
        }
        buttons
    }

    pub fn is_labelled(&self, tool: Option<&str>) -> bool {
        self.scene.pair.label.as_ref().is_some_and(|label| label.as_deref() == tool)
    }

    pub fn has_button(&self, tool: &str) -> bool {
        self.buttons().iter().any(|(own, _)| *own == Some(tool))
    }

    /// A turn that concerned no tool of its server is not worth a row of buttons.
    pub fn can_be_labelled(&self) -> bool {
        let pair = &self.scene.pair;
        pair.has_text && (pair.is_disputed() || !pair.calls.is_empty() || pair.label.is_some())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_search_finds_the_beginnings_of_words_in_any_order() {
        let finds = |search| super::has_words("删除笔记 rename it move_file disagree", search);
        assert!(finds("FILE ren") && finds("笔记") && finds(" ") && !finds("agree") && !finds("rename notes"));
    }
}
