//! The verdicts that moved when stored turns were put to another shadow.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::text::table;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::records::TurnRecord;
use crate::routing::model::text::{counted, printable};
use crate::routing::stats::counted::CountedPair;
use crate::store::{Filter, Judge, Store};

const GROUPS_SHOWN: usize = 20;

/// The new shadow's verdicts beside one earlier shadow's.
#[derive(Default)]
struct Against {
    judged_by_both: u64,
    /// The key is a server with the old and the new verdict. The value is how many turns moved so, and one of them.
    moved: BTreeMap<[String; 3], (u64, String)>,
}

fn outcome(pair: &CountedPair) -> Option<String> {
    Some(match (pair.verdict?, &pair.shadow_pick) {
        (verdict, Some(tool)) if verdict != Verdict::Agree => format!("{verdict} ({})", printable(tool, 40)),
        (verdict, _) => verdict.to_string(),
    })
}

/// What to tell the user once `shadow` has been given the turns.
pub async fn describe(store: &Store, filter: Filter, shadow: &str) -> Result<String> {
    let (mut undecided, mut new, mut by_shadow) = (BTreeSet::new(), None, BTreeMap::<String, Against>::new());
    let add = |turn: &TurnRecord, pair: CountedPair| {
        if pair.is_first {
            let is_own = pair.shadow.as_deref() == Some(shadow);
            if is_own && pair.verdict.is_none() {
                undecided.insert(turn.key);
            }
            new = if is_own { outcome(&pair) } else { None };
        } else if let (Some(new), Some(old), Some(earlier)) = (&new, outcome(&pair), &pair.shadow) {
            let against = by_shadow.entry(earlier.clone()).or_default();
            against.judged_by_both += 1;
            if old != *new {
                let example = || (0, printable(turn.text().unwrap_or_default(), 60));
                against.moved.entry([printable(&pair.server, 20), old, new.clone()]).or_insert_with(example).0 += 1;
            }
        }
        Ok(())
    };
    store.each_pair(&Filter { first_shadow: Some(shadow.into()), judge: Judge::First, ..filter }, add).await?;

    let mut text = String::new();
    if !undecided.is_empty() {
        let turns = counted(undecided.len(), "turn");
        text += &format!("It has no verdict on {turns}: `routewatch turns --model {shadow}` says why.\n");
    }
    for (earlier, against) in by_shadow {
        let moved: u64 = against.moved.values().map(|(turns, _)| turns).sum();
        text += &format!("\nAgainst {earlier}: {moved} of {} moved.\n", counted(against.judged_by_both, "turn"));
        let mut groups = Vec::from_iter(against.moved);
        groups.sort_by_key(|(_, (turns, _))| std::cmp::Reverse(*turns));
        let header = ["TURNS", "SERVER", "WAS", "IS", "FOR EXAMPLE"].map(String::from).to_vec();
        let row = |([server, old, new], (turns, words)): ([String; 3], (u64, String))| {
            vec![turns.to_string(), server, old, new, words]
        };
        if moved > 0 {
            text += &table("  ", std::iter::once(header).chain(groups.into_iter().take(GROUPS_SHOWN).map(row)));
        }
    }
    Ok(text)
}
