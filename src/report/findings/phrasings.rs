//! Findings from the words of the requests that reached a server.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Lead, Turns, by_count};
use crate::routing::catalog::Catalog;
use crate::routing::text::{head, is_bare_reply, normalize};
use crate::routing::turn::Pair;
use crate::routing::verdict::Verdict;
use crate::shadow::profile::Profile;
use crate::shadow::words::{stems, terms};

/// The first this many different phrasings are compared.
const MOST_PHRASINGS: usize = 20_000;
const MOST_THEMES: usize = 10;
/// A word belongs to a tool if that gets this share of the turns with it.
const CLEAR_MAJORITY: f64 = 0.8;

#[derive(Default)]
struct Phrasing {
    text: String,
    stems: Vec<String>,
    /// The host's first tools.
    picks: BTreeMap<String, u64>,
    is_unclaimed: bool,
    /// Whether that was said of a catalogue with every tool of today's.
    is_still_unclaimed: bool,
    is_unsure: bool,
    /// Whether the shadow, though unsure, leaned to the host's tool.
    is_near: bool,
    /// Whether the shadow gave it a tool, or would have after a question.
    is_claimed: bool,
}

#[derive(Default)]
pub struct Phrasings(BTreeMap<String, Phrasing>);

type Group<'a> = Vec<&'a Phrasing>;

fn picks<'a>(group: &[&'a Phrasing]) -> BTreeMap<&'a String, u64> {
    let mut picks = BTreeMap::new();
    group
        .iter()
        .flat_map(|phrasing| &phrasing.picks)
        .for_each(|(tool, count)| *picks.entry(tool).or_default() += count);
    picks
}

fn size(group: &[&Phrasing]) -> u64 {
    group.iter().flat_map(|phrasing| phrasing.picks.values()).sum()
}

fn has_clear_tool(group: &[&Phrasing]) -> bool {
    picks(group).into_values().max().unwrap_or(0) as f64 > CLEAR_MAJORITY * size(group) as f64
}

fn turns(group: &[&Phrasing]) -> Turns {
    let mut turns = Turns::default();
    group.iter().for_each(|phrasing| turns.add_text(Some(&phrasing.text), size(&[phrasing])));
    turns
}

fn by_stem<'a>(phrasings: impl Iterator<Item = &'a Phrasing>) -> BTreeMap<&'a String, Group<'a>> {
    let mut groups: BTreeMap<_, Group> = BTreeMap::new();
    for phrasing in phrasings {
        BTreeSet::from_iter(&phrasing.stems)
            .into_iter()
            .for_each(|stem| groups.entry(stem).or_default().push(phrasing));
    }
    groups
}

impl Phrasings {
    pub fn add(&mut self, pair: &Pair, had_every_tool: bool) {
        let Some((text, tool)) = pair.text.as_deref().map(|text| head(text, 500)).zip(pair.calls.first()) else {
            return;
        };
        let key = normalize(text);
        let has_room = self.0.len() < MOST_PHRASINGS || self.0.contains_key(&key);
        if !has_room || pair.verdict == Some(Verdict::FollowUp) || is_bare_reply(text) {
            return;
        }
        let phrasing = self.0.entry(key).or_insert_with(|| Phrasing {
            text: text.into(),
            stems: stems(text),
            ..Phrasing::default()
        });
        *phrasing.picks.entry(tool.clone()).or_default() += 1;
        phrasing.is_unclaimed |= pair.verdict == Some(Verdict::Unclaimed);
        phrasing.is_still_unclaimed |= had_every_tool && pair.verdict == Some(Verdict::Unclaimed);
        phrasing.is_near |= pair.shadow_best.as_ref() == Some(tool);
        phrasing.is_unsure |= pair.verdict == Some(Verdict::Unsure);
        phrasing.is_claimed |= pair.shadow_pick.is_some() || pair.verdict == Some(Verdict::Deferred);
    }

    pub fn leads(&self, catalog: Option<&Catalog>) -> Vec<Lead> {
        let profiles = catalog.iter().flat_map(|catalog| catalog.tools()).map(Profile::of);
        let described = profiles.flat_map(|tool| terms(&tool.with_parameters())).collect();
        let (mut rest, mut leads): (Group, _) = (self.0.values().collect(), Vec::new());
        while leads.len() < MOST_THEMES
            && let Some((stem, group)) = theme(&rest, &described)
        {
            rest.retain(|phrasing| phrasing.is_claimed || !phrasing.stems.contains(stem));
            leads.push(
                Lead::new(Kind::Unclaimed, by_count(picks(&group)), turns(&group)).about(word_for(stem, group[0])),
            );
        }
        let mut by_tool: BTreeMap<&String, Group> = BTreeMap::new();
        for phrasing in rest.iter().filter(|phrasing| phrasing.is_still_unclaimed) {
            by_tool.entry(by_count(picks(&[phrasing]))[0]).or_default().push(phrasing);
        }
        let all = picks(&rest);
        let unclaimed = by_tool.into_iter().map(|(tool, group)| Lead::new(Kind::Unclaimed, [tool], turns(&group)));
        leads.extend(unclaimed.filter(|lead| lead.turns.exceed_noise(all[&lead.tools[0]])));
        leads.extend(splits(&rest, &described));
        leads
    }
}

/// The largest group of requests around a word that no description has, and that the shadow gave no tool.
fn theme<'a>(phrasings: &[&'a Phrasing], described: &BTreeSet<String>) -> Option<(&'a String, Group<'a>)> {
    let is_word =
        |stem: &String| stem.chars().count() > 2 && stem.chars().all(char::is_alphabetic) && !described.contains(stem);
    let themes =
        by_stem(phrasings.iter().copied()).into_iter().filter(|(stem, _)| is_word(stem)).filter_map(|(stem, all)| {
            let group: Group = all.iter().copied().filter(|phrasing| !phrasing.is_claimed).collect();
            let count = |holds: &dyn Fn(&Phrasing) -> bool| group.iter().filter(|phrasing| holds(phrasing)).count();
            let (leading, total) = (count(&|phrasing| phrasing.stems[0] == *stem), size(&group));
            let is_declined = count(&|phrasing| phrasing.is_unclaimed) >= 2 && total >= 3;
            // A screen seldom says none. A verb shows the same if the host scatters it, or sends it far from any fit.
            let is_astray =
                !has_clear_tool(&group) || (total >= 8 && 4 * count(&|phrasing| phrasing.is_near) < group.len());
            let is_homeless =
                count(&|phrasing| phrasing.is_unsure) >= 3 && total >= 5 && 2 * leading > group.len() && is_astray;
            let is_theme = (is_declined || is_homeless) && total as f64 >= CLEAR_MAJORITY * size(&all) as f64;
            is_theme.then_some(((total, leading), (stem, group)))
        });
    themes.max_by_key(|(rank, _)| *rank).map(|(_, theme)| theme)
}

fn word_for(stem: &str, phrasing: &Phrasing) -> String {
    let mut words = phrasing.text.split(|letter: char| !letter.is_alphanumeric());
    words.find(|word| stems(word) == [stem]).unwrap_or(stem).to_lowercase()
}

/// Phrasings are alike if they differ only in words that point to no tool, such as a file's name.
fn splits(phrasings: &[&Phrasing], described: &BTreeSet<String>) -> Vec<Lead> {
    let groups = by_stem(phrasings.iter().copied());
    let telling: BTreeSet<&String> =
        groups.iter().filter(|(_, group)| group.len() >= 3 && has_clear_tool(group)).map(|(stem, _)| *stem).collect();
    let mut alike: BTreeMap<(usize, BTreeSet<&String>), Group> = BTreeMap::new();
    for phrasing in phrasings {
        let kept = phrasing
            .stems
            .iter()
            .enumerate()
            .filter(|(at, stem)| *at == 0 || described.contains(*stem) || telling.contains(stem));
        let kept: BTreeSet<&String> = kept.map(|(_, stem)| stem).collect();
        let outline = if kept.len() >= 2 { kept } else { BTreeSet::from([&phrasing.text]) };
        alike.entry((phrasing.stems.len(), outline)).or_default().push(phrasing);
    }
    // For each two tools: the phrasings, and the turns that went to the rarer tool.
    let mut by_tools: BTreeMap<BTreeSet<&String>, (Group, u64)> = BTreeMap::new();
    for group in alike.into_values().filter(|group| !has_clear_tool(group)) {
        let (counts, ranked) = (picks(&group), by_count(picks(&group)));
        let (all, strays) = by_tools.entry(ranked[..2].iter().copied().collect()).or_default();
        *strays += counts[ranked[1]];
        all.extend(group);
    }
    let counted = by_tools.into_iter().filter(|(_, (_, strays))| *strays >= 3);
    counted.map(|(tools, (group, _))| Lead::new(Kind::Split, tools, turns(&group))).collect()
}
