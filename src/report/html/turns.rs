//! The page's list of turns.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::View;
use crate::report::findings::{Finding, Kind};
use crate::report::scene::{self, Alike, Scene};
use crate::report::{Report, review};
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::stats::counted::{CountedPair, Member};
use crate::store::{Filter, ServerRecord, Store};

const ON_A_PAGE: usize = 50;
/// A file cannot ask for more. It holds this many of the latest turns, and as many again of its findings' turns.
const IN_A_FILE: usize = 2000;

#[derive(Default)]
pub struct TurnList {
    pub scenes: Vec<Scene>,
    pub matching: usize,
    pub page: usize,
    pub pages: usize,
    /// On the monitor's page, the finding whose turns these are.
    pub finding: Option<Finding>,
    /// In a file, which is searched in the browser, every finding.
    findings: Vec<Finding>,
    /// Each server's tools, for labelling with one that neither side chose.
    tools: BTreeMap<String, Vec<String>>,
}

/// All that a search looks in: a turn's words, server, tools and verdict, in lower case.
pub fn searched(turn: &TurnRecord, pair: &CountedPair) -> String {
    let tools = pair.calls.iter().chain(&pair.shadow_pick).chain(pair.detail.instead.as_ref().map(|step| &step.tool));
    let parts = turn.identity.text.iter().chain([&pair.server]).chain(tools).cloned().chain(scene::status(pair));
    parts.collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Each word of the search must begin a word, so that "agree" does not find "disagree". `page.js` does the same.
fn has_words(searched: &str, search: &str) -> bool {
    let is_in_word = |at: usize| searched[..at].ends_with(|sign: char| sign.is_ascii_alphabetic());
    let begins = |word: &str| searched.match_indices(word).any(|(at, _)| !is_in_word(at));
    search.to_lowercase().split_whitespace().all(begins)
}

impl TurnList {
    pub async fn gather(
        store: &Store,
        filter: &Filter,
        view: &View,
        report: &Report,
        servers: &[ServerRecord],
    ) -> Result<Self> {
        let mut list = Self::default();
        let findings = report.findings.iter().chain(&report.set_apart).chain(&report.dismissed);
        for finding in findings.filter(|finding| !view.is_live() || finding.id == view.finding) {
            let mut finding = finding.clone();
            if finding.kind == Kind::Failing {
                finding.keys = store.counted_as(&finding.keys).await?;
                finding.keys.sort_unstable();
            }
            list.findings.push(finding);
        }
        if view.is_live() {
            list.finding = list.findings.drain(..).next();
            for (server, catalog) in store.offers(servers, filter).await? {
                list.tools.insert(server, catalog.tools().iter().flat_map(review::labels_for).collect());
            }
        }

        let size = if view.is_live() { ON_A_PAGE } else { IN_A_FILE };
        let chosen = match view.show.as_str() {
            "review" => list.reviewable(store, filter, view, report).await?,
            _ => list.latest(store, filter, view, size.saturating_mul(view.page_number())).await?,
        };
        list.pages = if view.is_live() { list.matching.div_ceil(size).max(1) } else { 1 };
        list.page = view.page_number().min(list.pages);
        let mut shown: Vec<Alike> = chosen.into_iter().skip((list.page - 1) * size).take(size).collect();

        let latest: BTreeSet<&Alike> = shown.iter().collect();
        let behind_findings = list.findings.iter().flat_map(|finding| {
            finding.keys.iter().rev().map(|&key| Alike { turns: vec![key], server: finding.server.clone() })
        });
        let older: BTreeSet<Alike> = behind_findings.filter(|turn| !latest.contains(turn)).take(IN_A_FILE).collect();
        shown.extend(older.into_iter().rev());
        list.scenes = Scene::gather(store, filter, &shown).await?;
        Ok(list)
    }

    fn admits(&self, view: &View, pair: &CountedPair, key: Key) -> bool {
        pair.is_first
            && (view.show != "disputed" || pair.is_disputed())
            && self.finding.as_ref().is_none_or(|finding| finding.has_turn(&pair.server, key))
    }

    /// Counts the pairs that the reader has chosen, and returns the `most` latest of them.
    async fn latest(&mut self, store: &Store, filter: &Filter, view: &View, most: usize) -> Result<Vec<Alike>> {
        let (mut kept, mut matching) = (BTreeSet::new(), 0);
        let mut add = |at, key, pair: &CountedPair| {
            matching += 1;
            if kept.len() < most || kept.first().is_some_and(|&(first_at, first, _)| (first_at, first) < (at, key)) {
                kept.insert((at, key, pair.server.clone()));
            }
            if kept.len() > most {
                kept.pop_first();
            }
        };
        if view.search.trim().is_empty() {
            let add_group = |pair: CountedPair, turns: &[Member]| {
                for turn in turns.iter().filter(|turn| self.admits(view, &pair, turn.key)) {
                    add(turn.at, turn.key, &pair);
                }
            };
            store.each_group(filter, add_group).await?;
        } else {
            let add_found = |turn: &TurnRecord, pair: CountedPair| {
                if self.admits(view, &pair, turn.key) && has_words(&searched(turn, &pair), &view.search) {
                    add(turn.at, turn.key, &pair);
                }
                Ok(())
            };
            store.each_pair(filter, add_found).await?;
        }
        self.matching = matching;
        Ok(kept.into_iter().rev().map(|(_, key, server)| Alike { turns: vec![key], server }).collect())
    }

    /// Counts and returns the cases for review that the reader has chosen.
    async fn reviewable(&mut self, store: &Store, filter: &Filter, view: &View, report: &Report) -> Result<Vec<Alike>> {
        let (mut cases, mut found) = (review::cases(store, filter, report).await?, BTreeSet::new());
        let note = |turn: &TurnRecord, pair: CountedPair| {
            if self.admits(view, &pair, turn.key) && has_words(&searched(turn, &pair), &view.search) {
                found.insert((turn.key, pair.server));
            }
            Ok(())
        };
        store.each_pair_of(&Vec::from_iter(cases.iter().map(|case| case.turns[0])), filter, note).await?;
        cases.retain(|case| found.contains(&(case.turns[0], case.server.clone())));
        self.matching = cases.len();
        Ok(cases)
    }

    /// The ids of the findings that a turn is behind.
    pub fn findings_of(&self, scene: &Scene) -> String {
        let own = self.findings.iter().filter(|finding| finding.has_turn(&scene.pair.server, scene.record.key));
        own.map(|finding| format!("{} ", finding.id)).collect()
    }

    /// The tools of a pair's server that have no button.
    pub fn other_tools(&self, pair: &CountedPair) -> Vec<&String> {
        let (tools, buttons) = (self.tools.get(&pair.server).into_iter().flatten(), buttons(pair));
        tools.filter(|tool| buttons.iter().all(|(own, _)| *own != Some(tool.as_str()))).collect()
    }
}

/// Each button's tool and whose choice that is: the host's, the shadow's, the user's own correction, and none.
pub fn buttons(pair: &CountedPair) -> Vec<(Option<&str>, &'static str)> {
    let shadows = pair.is_decided().then_some((pair.shadow_pick.as_deref(), "shadow: "));
    let users = pair.detail.corrected_to.as_deref().map(|tool| (Some(tool), "user: "));
    let mut buttons = vec![(pair.host_choice(), "host: ")];
    for (tool, who) in [shadows, users, Some((None, ""))].into_iter().flatten() {
        if buttons.iter().all(|(known, _)| *known != tool) {
            buttons.push((tool, who));
        }
    }
    buttons
}

/// A turn that concerned no tool of its server is not worth a row of buttons.
pub fn can_be_labelled(pair: &CountedPair) -> bool {
    pair.has_text && (pair.is_disputed() || !pair.calls.is_empty() || pair.label.is_some())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_search_finds_the_beginnings_of_words_in_any_order() {
        let finds = |search| super::has_words("删除笔记 rename it move_file disagree", search);
        assert!(finds("FILE ren") && finds("笔记") && finds(" ") && !finds("agree") && !finds("rename notes"));
    }
}
