//! The verdicts that moved when stored turns were put to another shadow.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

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

pub struct Moves {
    shadow: String,
    /// How many turns the new shadow was given and has no verdict on.
    undecided: u64,
    earlier: BTreeMap<String, Against>,
}

fn outcome(pair: &CountedPair) -> Option<String> {
    Some(match (pair.verdict?, &pair.shadow_pick) {
        (verdict, Some(tool)) if verdict != Verdict::Agree => format!("{verdict} ({})", printable(tool, 40)),
        (verdict, _) => verdict.to_string(),
    })
}

impl Moves {
    pub async fn gather(store: &Store, filter: Filter, shadow: &str) -> Result<Self> {
        let (mut moves, mut new) = (Self { shadow: shadow.into(), undecided: 0, earlier: BTreeMap::new() }, None);
        let add = |turn: &TurnRecord, pair: CountedPair| {
            if pair.is_first {
                let is_own = pair.shadow.as_deref() == Some(shadow);
                moves.undecided += u64::from(is_own && pair.verdict.is_none());
                new = if is_own { outcome(&pair) } else { None };
            } else if let (Some(new), Some(old), Some(earlier)) = (&new, outcome(&pair), &pair.shadow) {
                let against = moves.earlier.entry(earlier.clone()).or_default();
                against.judged_by_both += 1;
                if old != *new {
                    let example = || (0, printable(turn.text().unwrap_or_default(), 60));
                    against.moved.entry([printable(&pair.server, 20), old, new.clone()]).or_insert_with(example).0 += 1;
                }
            }
            Ok(())
        };
        store.each_pair(&Filter { first_shadow: Some(shadow.into()), judge: Judge::First, ..filter }, add).await?;
        Ok(moves)
    }
}

impl Display for Moves {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if self.undecided > 0 {
            let turns = counted(self.undecided, "turn");
            writeln!(out, "It has no verdict on {turns}: `routewatch turns --model {}` says why.", self.shadow)?;
        }
        for (earlier, against) in &self.earlier {
            let moved: u64 = against.moved.values().map(|(turns, _)| turns).sum();
            writeln!(out, "\nAgainst {earlier}: {moved} of {} moved.", counted(against.judged_by_both, "turn"))?;
            let mut groups: Vec<_> = against.moved.iter().collect();
            groups.sort_by_key(|(_, (turns, _))| std::cmp::Reverse(*turns));
            let header = ["TURNS", "SERVER", "WAS", "IS", "FOR EXAMPLE"].map(String::from).to_vec();
            let rows = groups.into_iter().take(GROUPS_SHOWN);
            let rows =
                rows.map(|(key, (turns, text))| [vec![turns.to_string()], key.to_vec(), vec![text.clone()]].concat());
            if moved > 0 {
                write!(out, "{}", table("  ", std::iter::once(header).chain(rows)))?;
            }
        }
        Ok(())
    }
}
