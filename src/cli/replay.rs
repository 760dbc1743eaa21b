use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;

use super::{Selection, home_and_settings, print};
use crate::monitor::replay::Worker;
use crate::report::text::table;
use crate::routing::text::{counted, printable};
use crate::routing::turn::Pair;
use crate::routing::verdict::Verdict;
use crate::shadow::Model;
use crate::store::{Filter, Store};
use crate::system;

const MOVES_SHOWN: usize = 20;

/// Put stored turns to another model, and show which verdicts moved
#[derive(Args)]
pub struct Replay {
    /// The shadow: embedded, lexical, an id such as claude-haiku-4-5, PROVIDER:ID, or command:PROGRAM ARGS
    #[arg(long, value_parser = Model::parse)]
    model: Model,
    #[command(flatten)]
    selection: Selection,
}

/// For each earlier shadow: how many turns both judged, and the turns that moved, by server and picks.
type Moves = BTreeMap<String, (u64, BTreeMap<[String; 3], (u64, String)>)>;

impl Replay {
    pub async fn run(self) -> Result<()> {
        let (home, settings) = home_and_settings()?;
        let (store, name) = (Store::current(&home, &settings.store).await?, self.model.to_string());
        let filter = self.selection.filter(&store, system::before(settings.monitor.window)).await?;
        let worker = Worker::for_stored(&home, &store, &settings.shadow, self.model, filter.clone())?;
        let bar = ProgressBar::new(worker.backlog().await?.unsigned_abs());
        let replayed = worker.drain(|turns| bar.inc(turns as u64)).await;
        bar.finish_and_clear();
        print(format!("Replayed {} with {name}.\n", counted(replayed?, "turn")))?;

        let (moves, undecided) = compare(&store, &Filter { first_shadow: Some(name.clone()), ..filter }, &name).await?;
        if undecided > 0 {
            print(format!(
                "It has no verdict on {}: `routewatch turns --model {name}` says why.\n",
                counted(undecided, "turn")
            ))?;
        }
        for (earlier, (both, groups)) in moves {
            let moved: u64 = groups.values().map(|(turns, _)| turns).sum();
            print(format!("\nAgainst {earlier}: {moved} of {} moved.\n", counted(both, "turn")))?;
            let mut groups: Vec<_> = groups.into_iter().collect();
            groups.sort_by_key(|(_, (turns, _))| std::cmp::Reverse(*turns));
            let header = ["TURNS", "SERVER", "WAS", "IS", "FOR EXAMPLE"].map(String::from).to_vec();
            let rows = groups
                .into_iter()
                .take(MOVES_SHOWN)
                .map(|(key, (turns, text))| [vec![turns.to_string()], key.to_vec(), vec![text]].concat());
            print(if moved > 0 { table("  ", std::iter::once(header).chain(rows)) } else { String::new() })?;
        }
        Ok(())
    }
}

fn outcome(pair: &Pair) -> Option<String> {
    Some(match (pair.verdict?, &pair.shadow_pick) {
        (verdict, Some(tool)) if verdict != Verdict::Agree => format!("{verdict} ({})", printable(tool, 40)),
        (verdict, _) => verdict.to_string(),
    })
}

/// Also counts the turns that `name` was given and has no verdict on.
async fn compare(store: &Store, filter: &Filter, name: &str) -> Result<(Moves, u64)> {
    let (mut moves, mut undecided, mut new) = (Moves::new(), 0, None);
    let add = |pair: Pair| {
        if pair.is_first {
            let is_own = pair.shadow.as_deref() == Some(name);
            undecided += u64::from(is_own && pair.verdict.is_none());
            new = outcome(&pair).filter(|_| is_own);
        } else if let (Some(new), Some(old), Some(earlier)) = (&new, outcome(&pair), &pair.shadow) {
            let (both, groups) = moves.entry(earlier.clone()).or_default();
            *both += 1;
            if old != *new {
                let example = || (0, printable(pair.text.as_deref().unwrap_or_default(), 60));
                groups.entry([printable(&pair.server, 20), old, new.clone()]).or_insert_with(example).0 += 1;
            }
        }
        Ok(())
    };
    store.each_pair(filter, add).await?;
    Ok((moves, undecided))
}
