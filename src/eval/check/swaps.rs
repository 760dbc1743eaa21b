//! Two tools whose descriptions each open with the words of the other's name.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::words::{meaning, meanings_of_name, words};
use super::{Item, Kind, Level};
use crate::routing::model::catalog::Tool;
use crate::routing::model::text::{head, sentences};
use crate::shadow::words::is_stop_word;

/// Each tool is compared with at most so many others, which keeps a list of thousands quick.
const MOST_COMPARED: usize = 200;

struct Wording {
    name: BTreeSet<String>,
    opening: BTreeSet<String>,
}

/// Authors who name a tool with one of these verbs often describe it with the other.
fn loosely(word: String) -> String {
    match word.as_str() {
        "list" | "search" => "get".into(),
        "write" | "save" => "create".into(),
        _ => word,
    }
}

impl Wording {
    fn of(tool: &Tool) -> Self {
        let sentence = sentences(head(tool.text().trim(), 300)).first().copied().unwrap_or_default();
        Self {
            name: meanings_of_name(&tool.name).into_iter().filter(|word| !is_stop_word(word)).map(loosely).collect(),
            opening: words(sentence).iter().map(|word| loosely(meaning(word))).collect(),
        }
    }

    /// How many words of its name set it apart from the other, and how many of those are in each opening: its own first.
    fn marks(&self, other: &Self) -> (usize, usize, usize) {
        let marks = Vec::from_iter(self.name.difference(&other.name));
        let within = |opening: &BTreeSet<String>| marks.iter().filter(|mark| opening.contains(**mark)).count();
        (marks.len(), within(&self.opening), within(&other.opening))
    }

    /// How many more of the names' words would be in place after a swap, if one seems due, and how sure that is.
    fn gain(&self, other: &Self) -> Option<(usize, Level)> {
        let (marks, in_place, astray) = self.marks(other);
        let (other_marks, other_in_place, other_astray) = other.marks(self);
        let (all_in_place, all_astray) = (in_place + other_in_place, astray + other_astray);
        let does_each_fit_better = other_astray > in_place && astray > other_in_place;
        let is_mostly_astray = 2 * astray >= marks && 2 * other_astray >= other_marks;
        if !does_each_fit_better || !is_mostly_astray || all_astray < 2 * all_in_place + 2 {
            return None;
        }
        // A single word each way may be a pair of synonyms.
        let is_sure = all_in_place == 0 && all_astray > 2;
        Some((all_astray - all_in_place, if is_sure { Level::Error } else { Level::Warning }))
    }
}

pub fn items(tools: &[&Tool]) -> Vec<Item> {
    let wordings = Vec::from_iter(tools.iter().map(|tool| Wording::of(tool)));
    // For each word, the tools that open with it and lack a word of their own name.
    let mut misfits: HashMap<&String, Vec<usize>> = HashMap::new();
    for (place, wording) in wordings.iter().enumerate().filter(|(_, own)| !own.name.is_subset(&own.opening)) {
        for word in &wording.opening {
            misfits.entry(word).or_default().push(place);
        }
    }
    let mut swaps = Vec::new();
    for (place, wording) in wordings.iter().enumerate() {
        let mut holders =
            Vec::from_iter(wording.name.difference(&wording.opening).filter_map(|word| misfits.get(word)));
        holders.sort_by_key(|holders| holders.len());
        for &other in holders.into_iter().flatten().take(MOST_COMPARED) {
            if let Some((gain, level)) = wording.gain(&wordings[other]) {
                swaps.push((level, Reverse(gain), place.min(other), place.max(other)));
            }
        }
    }
    swaps.sort_unstable();
    let (mut items, mut paired) = (Vec::new(), BTreeSet::new());
    for (level, _, one, other) in swaps {
        if !paired.contains(&one) && !paired.contains(&other) {
            paired.extend([one, other]);
            let (what, cure) = ("Each description fits the other tool's name", "Swap them, or rename the tools.");
            items.push(Item::new(level, Kind::Swapped, what, &[tools[one], tools[other]], cure));
        }
    }
    items
}
