//! The lists of tools that have gone by one server's name: which have been replaced, and which are in use side by side,
//! as in two projects, two hosts or two accounts.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::catalog::Catalog;
use super::records::TurnRecord;
use super::records::connection::ConnectionRecord;
use super::restless::Restless;
use crate::routing::{DAY, MINUTE, Millis};

/// A list that nobody has had for this long, while another was in use, is taken to be gone.
const DISUSE: Millis = 3 * DAY;

/// All the catalogues that have one wording.
#[derive(Debug, Default)]
struct List {
    /// The one that was listed last.
    catalog: Arc<Catalog>,
    /// One of them without its restless sentences, by which it is compared.
    calm: Arc<Catalog>,
    listed_at: BTreeSet<Millis>,
    connections: Vec<Arc<ConnectionRecord>>,
    turns: u64,
    /// The times of its first turn and of its last.
    in_use: Option<(Millis, Millis)>,
    hashes: Vec<String>,
}

impl List {
    /// A list whose connections have been forgotten is dated by its first turn.
    fn last_listed(&self) -> Millis {
        self.listed_at.last().copied().or(self.in_use.map(|(first, _)| first)).unwrap_or_default()
    }

    fn last_seen(&self) -> Millis {
        self.last_listed().max(self.in_use.map_or(Millis::MIN, |(_, last)| last))
    }

    /// How often a host has started the server and got this list.
    fn starts(&self) -> usize {
        self.connections.iter().filter(|connection| !connection.is_asked()).count()
    }

    fn places(&self, place: Place) -> BTreeSet<&String> {
        self.connections.iter().filter_map(|connection| place(connection).as_ref()).collect()
    }

    /// Whether the two are known to have been listed only to different hosts, or only in different folders.
    fn is_apart_from(&self, other: &Self) -> bool {
        [HOST, FOLDER].into_iter().any(|place| {
            let (own, others) = (self.places(place), other.places(place));
            !own.is_empty() && !others.is_empty() && own.is_disjoint(&others)
        })
    }

    /// Whether the server has come back to it from the other list, or some callers still get it with other tools.
    fn lives_beside(&self, newer: &Self) -> bool {
        let first = self.listed_at.first().copied().unwrap_or(Millis::MAX);
        let has_come_back = newer.listed_at.iter().any(|&at| first < at && at < self.last_listed());
        let began = newer.in_use.map_or(newer.last_listed(), |(first, _)| first);
        let is_still_used = self.in_use.is_some_and(|(_, last)| last > began);
        has_come_back || (is_still_used && !newer.calm.rewords(&self.calm))
    }

    fn is_replaced_by(&self, newer: &Self) -> bool {
        let is_disused = newer.last_seen() - self.last_seen() > DISUSE;
        if are_related(&self.catalog, &newer.catalog) {
            is_disused || !(self.is_apart_from(newer) || self.lives_beside(newer))
        } else {
            is_disused && !self.is_apart_from(newer)
        }
    }
}

type Place = fn(&ConnectionRecord) -> &Option<String>;
const HOST: Place = |connection| &connection.host;
const FOLDER: Place = |connection| &connection.progress.folder;

/// Whether two lists may be one program's: half of the shorter one's descriptions are in both, or most of all names are.
pub fn are_related(one: &Catalog, other: &Catalog) -> bool {
    let names: HashSet<_> = one.tools().iter().map(|tool| &tool.name).collect();
    let texts: HashSet<_> = one.tools().iter().map(|tool| tool.description.as_ref().unwrap_or(&tool.name)).collect();
    let same_names = other.tools().iter().filter(|tool| names.contains(&tool.name)).count();
    let same_texts =
        other.tools().iter().filter(|tool| texts.contains(tool.description.as_ref().unwrap_or(&tool.name)));
    let sizes = (one.tools().len(), other.tools().len());
    2 * same_texts.count() >= sizes.0.min(sizes.1) || 2 * same_names > sizes.0.max(sizes.1)
}

/// A catalogue, when it was listed, and on which connection.
pub type Sighting = (Arc<Catalog>, Millis, Arc<ConnectionRecord>);
/// A catalogue, how many turns had it, and the times of the first and the last.
pub type Use = (Arc<Catalog>, u64, (Millis, Millis));

/// The sentences that differ from one start to the next. `listings` are in order of time.
fn restless_in(listings: &[Sighting]) -> Restless {
    let (mut latest, mut restarts) = (HashMap::new(), Vec::new());
    for (catalog, _, connection) in listings {
        if let Some(earlier) = latest.insert((HOST(connection), FOLDER(connection)), &**catalog) {
            restarts.push((earlier, &**catalog));
        }
    }
    Restless::among(&restarts)
}

#[derive(Debug, Default)]
pub struct Lists {
    /// In the order in which they were last listed.
    lists: Vec<List>,
    /// For each, the place of the list that stands for it now, which is its own unless it has been replaced.
    successors: Vec<usize>,
    /// For each catalogue's hash, the place of its list.
    places: HashMap<String, usize>,
    pub restless: Restless,
}

impl Lists {
    /// `latest` is the server's latest catalogue with its time. An empty list is none: a gateway gives one while it starts.
    pub fn of(mut listings: Vec<Sighting>, uses: Vec<Use>, latest: Option<(Arc<Catalog>, Millis)>) -> Self {
        listings.retain(|(catalog, ..)| !catalog.tools().is_empty());
        listings.sort_by_key(|(_, at, _)| *at);
        let mut all = Self { restless: restless_in(&listings), ..Self::default() };
        for (catalog, at, connection) in listings {
            all.add_listing(catalog, at, Some(connection));
        }
        for (catalog, turns, (first, last)) in uses {
            let Some(list) = all.list(&catalog) else { continue };
            list.turns += turns;
            list.in_use = Some(list.in_use.map_or((first, last), |known| (known.0.min(first), known.1.max(last))));
        }
        if let Some((catalog, at)) = latest {
            all.add_listing(catalog, at, None);
        }
        all.lists.sort_by_key(List::last_listed);
        all.successors = (0..all.lists.len()).collect();
        for (place, list) in all.lists.iter().enumerate().rev() {
            all.places.extend(list.hashes.iter().map(|hash| (hash.clone(), place)));
            if let Some(newer) = (place + 1..all.lists.len()).find(|&newer| list.is_replaced_by(&all.lists[newer])) {
                all.successors[place] = all.successors[newer];
            }
        }
        all
    }

    fn list(&mut self, catalog: &Arc<Catalog>) -> Option<&mut List> {
        if catalog.tools().is_empty() {
            return None;
        }
        let place = *self.places.entry(catalog.hash().into()).or_insert_with(|| {
            let calm = self.restless.left_out_of(catalog);
            let place = self.lists.iter().position(|list| list.calm.has_same_wording(&calm)).unwrap_or_else(|| {
                self.lists.push(List { catalog: catalog.clone(), calm, ..List::default() });
                self.lists.len() - 1
            });
            self.lists[place].hashes.push(catalog.hash().into());
            place
        });
        Some(&mut self.lists[place])
    }

    fn add_listing(&mut self, catalog: Arc<Catalog>, at: Millis, connection: Option<Arc<ConnectionRecord>>) {
        let Some(list) = self.list(&catalog) else { return };
        if list.listed_at.last().is_none_or(|&last| at >= last) {
            list.catalog = catalog;
        }
        list.listed_at.insert(at);
        list.connections.extend(connection);
    }

    pub fn has_wording_of(&self, catalog: &Arc<Catalog>) -> bool {
        let calm = self.restless.left_out_of(catalog);
        self.lists.iter().any(|list| list.calm.has_same_wording(&calm))
    }

    /// The latest catalogue with the wording that a hash had, and what those who had it get now.
    pub fn then_and_now(&self, hash: &str) -> Option<(&Arc<Catalog>, &Arc<Catalog>)> {
        let place = *self.places.get(hash)?;
        Some((&self.lists[place].catalog, &self.lists[self.successors[place]].catalog))
    }

    /// The same two without their restless sentences.
    pub fn calm_then_and_now(&self, hash: &str) -> Option<(&Arc<Catalog>, &Arc<Catalog>)> {
        let place = *self.places.get(hash)?;
        Some((&self.lists[place].calm, &self.lists[self.successors[place]].calm))
    }

    /// The lists that have not been replaced, each with its own turns and those of the lists that it replaced.
    pub fn current(&self) -> Vec<(&Arc<Catalog>, u64)> {
        let turns = |place: usize| {
            self.lists.iter().zip(&self.successors).filter(|(_, now)| **now == place).map(|(list, _)| list.turns).sum()
        };
        let places = (0..self.lists.len()).filter(|&place| self.successors[place] == place);
        places.map(|place| (&self.lists[place].catalog, turns(place))).collect()
    }

    /// All that the server offers now: the busiest list, with the tools of the others that are in use or related to it.
    pub fn offered(&self) -> Option<Arc<Catalog>> {
        let current = self.current();
        let &(busiest, _) = current.iter().max_by_key(|(_, turns)| *turns)?;
        let others = current.iter().filter(|(catalog, turns)| *turns > 0 || are_related(catalog, busiest));
        Some(joined(busiest, others.map(|(catalog, _)| *catalog)))
    }

    /// Every tool of any list, as the latest list that had it worded it.
    pub fn every_tool(&self) -> Option<Arc<Catalog>> {
        Some(joined(&self.lists.last()?.catalog, self.lists.iter().rev().map(|list| &list.catalog)))
    }

    /// The list that a turn's host most likely had. It has the first tool that the turn called. `calls` are the server's
    /// tools that the turn called, and `earlier_calls` those that the last turns before it in its conversation did.
    pub fn fitting(&self, turn: &TurnRecord, calls: &[&str], earlier_calls: &[&str]) -> Option<&Arc<Catalog>> {
        let fit = |place: usize| {
            let list = &self.lists[place];
            let listed = |calls: &[&str]| calls.iter().filter(|tool| list.catalog.tool(tool).is_some()).count();
            let hosts = list.places(HOST);
            // A turn that is posted late cannot have had a list that came after it.
            let first_listed = list.listed_at.first().filter(|_| turn.identity.source.traits().serves_many);
            (
                listed(calls),
                Reverse(first_listed.map_or(0, |first| (first - turn.at - MINUTE).max(0))),
                self.successors[place] == place,
                listed(earlier_calls),
                hosts.is_empty() || turn.host.as_ref().is_some_and(|host| hosts.contains(host)),
                list.connections.iter().any(|connection| connection.was_open(turn.at, turn.at)),
            )
        };
        // Of two lists that fit alike the newer counts, unless it is another program's and has been started no more often.
        let better = |older: usize, newer: usize| {
            let (old, new) = (&self.lists[older], &self.lists[newer]);
            let is_stray = !are_related(&old.catalog, &new.catalog) && (1..=old.starts()).contains(&new.starts());
            if (fit(older), is_stray) > (fit(newer), false) { older } else { newer }
        };
        let has_choice =
            |place: &usize| calls.first().is_none_or(|tool| self.lists[*place].catalog.tool(tool).is_some());
        (0..self.lists.len()).filter(has_choice).reduce(better).map(|place| &self.lists[place].catalog)
    }
}

/// The first list, with the tools that only the others have.
fn joined<'a>(first: &Arc<Catalog>, others: impl Iterator<Item = &'a Arc<Catalog>>) -> Arc<Catalog> {
    let names: HashSet<_> = first.tools().iter().map(|tool| &tool.name).collect();
    let mut added = others.flat_map(|other| other.tools()).filter(|tool| !names.contains(&tool.name)).peekable();
    if added.peek().is_none() {
        return first.clone();
    }
    let tools = first.tools().iter().chain(added).cloned().collect();
    Catalog::with_instructions(tools, first.instructions().map(Into::into)).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::model::catalog::Tool;

    /// Each word is a tool. Its first letter is its name, and the whole word its description.
    fn catalog(tools: &str) -> Arc<Catalog> {
        let tool = |word: &str| Tool { name: word[..1].into(), description: Some(word.into()), ..Tool::default() };
        Catalog::new(tools.split_whitespace().map(tool).collect()).into()
    }

    fn words(catalog: &Catalog) -> String {
        catalog.tools().iter().filter_map(|tool| tool.description.clone()).collect::<Vec<_>>().join(" ")
    }

    /// Each start is a list, with its host after an `@`.
    fn lists(starts: &[&str], pause: Millis) -> Lists {
        let mut listings = Vec::new();
        for (number, start) in (0..).zip(starts) {
            let (tools, host) =
                start.split_once('@').map_or((*start, None), |(tools, host)| (tools, Some(host.into())));
            let connection = ConnectionRecord { host, closed_at: Some(-1), ..ConnectionRecord::default() };
            listings.push((catalog(tools), number * pause, connection.into()));
        }
        Lists::of(listings, Vec::new(), None)
    }

    fn current(starts: &[&str], pause: Millis) -> Vec<String> {
        lists(starts, pause).current().into_iter().map(|(catalog, _)| words(catalog)).collect()
    }

    #[test]
    fn a_list_is_replaced_only_by_a_later_one_of_the_same_program_in_the_same_place() {
        assert_eq!(current(&["a b", "ax bx", "ax c"], 1), ["ax c"]);
        assert_eq!(current(&["a b", ""], 1), ["a b"]);
        assert_eq!(current(&["a b", "ax c"], 1), ["a b", "ax c"]);
        assert_eq!(current(&["a b@cursor", "a@codex"], 1), ["a b", "a"]);
        assert_eq!(current(&["a b", "ax b", "a b"], 1), ["a b"]);
        assert_eq!(current(&["a b", "ax b", "a b", "ax b"], 1), ["a b", "ax b"]);
    }

    #[test]
    fn a_list_that_nobody_has_had_for_days_is_gone_unless_it_is_another_places_own() {
        assert_eq!(current(&["a b", "c d"], 4 * DAY), ["c d"]);
        assert_eq!(current(&["a b@cursor", "a@codex"], 4 * DAY), ["a"]);
        assert_eq!(current(&["a b@cursor", "c d@codex"], 4 * DAY), ["a b", "c d"]);
    }

    #[test]
    fn a_turn_fits_a_list_by_its_calls_then_its_conversations_and_then_its_host() {
        let (lists, codex) = (lists(&["a b@cursor", "ax b@cursor", "c d@codex"], 1), "codex".to_owned());
        let fitting = |calls: &[&str], other_calls: &[&str], host: Option<&String>| {
            let turn = TurnRecord { at: 9, host: host.cloned(), ..TurnRecord::default() };
            lists.fitting(&turn, calls, other_calls).map(|catalog| words(catalog)).unwrap_or_default()
        };
        assert_eq!(fitting(&["a"], &["c"], Some(&codex)), "ax b");
        assert_eq!(fitting(&[], &["b"], Some(&codex)), "ax b");
        assert_eq!(fitting(&[], &[], Some(&codex)), "c d");
        assert_eq!(fitting(&[], &[], None), "ax b");
        assert_eq!(fitting(&["z"], &[], None), "");
    }
}
