//! The page's list of turns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use anyhow::Result;

use super::View;
use super::search::Search;
use crate::report::findings::{Finding, Kind};
use crate::report::scene::{Alike, Scene, is_unsure};
use crate::report::{Report, review};
use crate::routing::Millis;
use crate::routing::model::records::Key;
use crate::routing::model::text::counted;
use crate::routing::stats::counted::CountedPair;
use crate::routing::stats::rollup::Rollup;
use crate::store::{Filter, ServerRecord, Store};

const ON_A_PAGE: usize = 50;
/// A file cannot ask for more. It holds this many of the latest turns, and as many again of its findings' turns.
const IN_A_FILE: usize = 2000;

#[derive(Default)]
pub struct TurnList {
    pub scenes: Vec<Scene>,
    /// The rows of all pages.
    matching: usize,
    pub page: usize,
    pub pages: usize,
    /// The next page's `View::after`.
    pub after: Vec<i64>,
    /// On the monitor's page, the finding whose turns these are.
    pub finding: Option<Finding>,
    /// In a file, which is searched in the browser, every finding.
    findings: Vec<Finding>,
    /// Each server's tools, for labelling with one that neither side chose.
    pub tools: BTreeMap<String, Vec<String>>,
    /// In a list of groups, the turns that one label settles, by the first of them and its server.
    groups: BTreeMap<Key, BTreeMap<String, Vec<Key>>>,
}

/// Counts turns, and keeps the `most` latest of those that come after the `last_seen`.
#[derive(Default)]
struct Latest {
    most: usize,
    last_seen: Option<(Millis, Key)>,
    all: usize,
    passed: usize,
    kept: BinaryHeap<Reverse<(Millis, Key)>>,
}

impl Latest {
    fn add(&mut self, turn: (Millis, Key)) {
        self.all += 1;
        if self.last_seen.is_some_and(|last| turn >= last) {
            self.passed += 1;
        } else if self.kept.len() < self.most {
            self.kept.push(Reverse(turn));
        } else if let Some(mut oldest) = self.kept.peek_mut().filter(|oldest| oldest.0 < turn) {
            *oldest = Reverse(turn);
        }
    }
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

        let mut shown = match view.show.as_str() {
            "review" => list.page_of_groups(store, filter, view, review::cases(store, filter, report).await?).await?,
            "labelled" => list.page_of_groups(store, filter, view, review::labelled(store, filter).await?).await?,
            _ => list.page_of_turns(store, filter, view).await?,
        };
        let latest: BTreeSet<&Key> = shown.iter().collect();
        let behind_findings = list.findings.iter().flat_map(|finding| finding.keys.iter().rev());
        let older: BTreeSet<&Key> = behind_findings.filter(|key| !latest.contains(key)).take(IN_A_FILE).collect();
        shown.extend(older.into_iter().rev());
        list.scenes = Scene::gather(store, filter, &shown, |key, pair| list.admits(view, pair, key)).await?;
        Ok(list)
    }

    fn admits(&self, view: &View, pair: &CountedPair, key: Key) -> bool {
        let is_shown = match view.show.as_str() {
            "disputed" => pair.is_disputed(),
            "unsure" => is_unsure(pair),
            _ => self.groups.get(&key).is_none_or(|groups| groups.contains_key(&pair.server)),
        };
        is_shown && self.is_in_finding(&pair.server, key)
    }

    fn is_in_finding(&self, server: &str, key: Key) -> bool {
        self.finding.as_ref().is_none_or(|finding| finding.has_turn(server, key))
    }

    /// Returns the page's first row: the one after those that the reader has `passed`, or else by the page's number.
    fn turn_to(&mut self, view: &View, rows: usize, passed: Option<usize>) -> usize {
        let number = view.page_number().min(rows.div_ceil(ON_A_PAGE).max(1));
        let start = passed.unwrap_or((number - 1) * ON_A_PAGE);
        self.matching = rows;
        self.page = start.div_ceil(ON_A_PAGE) + 1;
        self.pages = self.page + rows.saturating_sub(start + ON_A_PAGE).div_ceil(ON_A_PAGE);
        start
    }

    /// The latest come first. The next page begins after the time and the key of this one's last turn.
    async fn page_of_turns(&mut self, store: &Store, filter: &Filter, view: &View) -> Result<Vec<Key>> {
        let size = if view.is_live() { ON_A_PAGE } else { IN_A_FILE };
        let mut latest = match view.after()[..] {
            [at, key] => Latest { most: size, last_seen: Some((at, key)), ..Latest::default() },
            _ => Latest { most: size.saturating_mul(view.page_number()), ..Latest::default() },
        };
        let (search, mut to_search) = (Search::of(&view.search)?, Vec::new());
        let add_block = |rollup: &Rollup| {
            for turn in rollup.turns_with(filter, |pair, key| self.admits(view, pair, key)) {
                match search {
                    Some(_) => to_search.push(turn.key),
                    None => latest.add((turn.at, turn.key)),
                }
            }
        };
        store.each_rollup(filter.since, add_block).await?;
        if let Some(search) = search {
            search.each_found(store, filter, &to_search, |turn| latest.add((turn.at, turn.key))).await?;
        }
        let start = self.turn_to(view, latest.all, latest.last_seen.map(|_| latest.passed));
        let page = &latest.kept.into_sorted_vec()[start - latest.passed..];
        self.after = page.last().map_or(Vec::new(), |&Reverse((at, key))| vec![at, key]);
        Ok(page.iter().map(|&Reverse((_, key))| key).collect())
    }

    /// Labels remove groups and change their order, so the next page is told a turn of every group that has been passed.
    async fn page_of_groups(
        &mut self,
        store: &Store,
        filter: &Filter,
        view: &View,
        groups: Vec<Alike>,
    ) -> Result<Vec<Key>> {
        let (search, mut found) = (Search::of(&view.search)?, BTreeSet::new());
        if let Some(search) = &search {
            let all = Vec::from_iter(groups.iter().flat_map(|group| &group.turns).copied());
            search.each_found(store, filter, &all, |turn| _ = found.insert(turn.key)).await?;
        }
        let (seen, mut rows) = (BTreeSet::from_iter(view.after()), Vec::new());
        for Alike { mut turns, server, .. } in groups {
            let is_wanted = |key: &Key| (search.is_none() || found.contains(key)) && self.is_in_finding(&server, *key);
            let Some(first) = turns.iter().position(is_wanted) else { continue };
            let first = turns.iter().position(|key| seen.contains(key)).unwrap_or(first);
            turns.swap(0, first);
            if !self.groups.contains_key(&turns[0]) {
                rows.push(turns[0]);
            }
            self.groups.entry(turns[0]).or_default().insert(server, turns);
        }
        rows.sort_by_key(|key| !seen.contains(key));
        let passed = (!seen.is_empty()).then(|| rows.partition_point(|key| seen.contains(key)));
        let start = self.turn_to(view, rows.len(), passed);
        rows.truncate(start + ON_A_PAGE);
        self.after = rows;
        Ok(self.after[start..].to_vec())
    }

    /// What the heading counts.
    pub fn count(&self, view: &View) -> String {
        match view.show.as_str() {
            "review" => format!("{} to review", self.matching),
            "labelled" => {
                counted(self.groups.values().flat_map(BTreeMap::values).map(Vec::len).sum::<usize>(), "label")
            }
            _ if !view.is_live() && self.scenes.len() < self.matching => {
                format!("{} of {}", self.scenes.len(), self.matching)
            }
            _ => self.matching.to_string(),
        }
    }

    /// The turns that a label on one of a scene's pairs is for.
    pub fn alike(&self, scene: &Scene, pair: &CountedPair) -> Vec<Key> {
        let group = self.groups.get(&scene.record.key).and_then(|groups| groups.get(&pair.server));
        group.cloned().unwrap_or(vec![scene.record.key])
    }

    /// The ids of the findings that a turn is behind.
    pub fn findings_of(&self, scene: &Scene) -> String {
        let has_turn = |finding: &&Finding| finding.has_turn(&finding.server, scene.record.key);
        self.findings.iter().filter(has_turn).map(|finding| format!("{} ", finding.id)).collect()
    }
}

/// A choice of label.
pub struct Button<'a> {
    pub tool: Option<&'a str>,
    pub whose: &'static str,
    /// The keys that press it, which are the terminal's.
    pub keys: String,
}

/// The host's choice, the shadow's, the user's own correction, and none. Those that are the same share a button.
pub fn buttons(pair: &CountedPair) -> Vec<Button<'_>> {
    let hosts = Some((pair.host_choice(), "host: ", "h"));
    let shadows = pair.is_decided().then_some((pair.shadow_pick.as_deref(), "shadow: ", "s"));
    let users = pair.detail.corrected_to.as_deref().map(|tool| (Some(tool), "user: ", ""));
    let mut buttons: Vec<Button> = Vec::new();
    for (tool, whose, key) in [hosts, shadows, users, Some((None, "", "n"))].into_iter().flatten() {
        match buttons.iter_mut().find(|button| button.tool == tool) {
            Some(button) => button.keys += key,
            None => buttons.push(Button { tool, whose, keys: key.into() }),
        }
    }
    buttons
}
