//! Which tools lack examples, and which of those a writer may be sent.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use crate::config::{Privacy, ShadowSettings};
use crate::eval::writing::takes_examples;
use crate::routing::Millis;
use crate::routing::judge::attempts::Rounds;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::model::skills;
use crate::store::Store;
use crate::store::attempts::ServerInUse;

/// A proxy may have a list for each caller, so only this many of a server's are written for: the busiest.
const MOST_LISTS: usize = 5;

/// The tools of a server's current lists. A wording counts once, however many lists have it.
#[derive(Default)]
pub struct Lack {
    pub server: String,
    /// How many have examples.
    pub taught: usize,
    /// How many of the others the settings keep from the writer.
    pub withheld: usize,
    /// How many of the others have text that is new at each start.
    pub restless: usize,
    /// The rest, by their wordings' keys, with the list that each is in.
    pub wanted: Vec<(Arc<Catalog>, BTreeMap<String, Tool>)>,
}

impl Lack {
    pub fn wordings(&self) -> impl Iterator<Item = &String> {
        self.wanted.iter().flat_map(|(_, tools)| tools.keys())
    }

    /// When the writer may next be asked, unless there is nothing left to ask for.
    pub fn due_at(&self, rounds: &Rounds) -> Option<Millis> {
        let mut open = self.wordings().filter(|wording| !rounds.has_given_up(wording)).peekable();
        open.peek()?;
        Some(rounds.next_at(open))
    }
}

/// The most used server comes first.
pub async fn find(store: &Store, writer: &ShadowSettings, privacy: &Privacy) -> Result<Vec<Lack>> {
    let (examples, mut servers) = (store.examples().await?, Vec::from_iter(store.servers_in_use().await?));
    servers.retain(|(name, _)| !privacy.excludes_server(name));
    // Skills are many, and each cut of a description is another wording to pay for.
    servers.retain(|(name, _)| name != skills::SERVER || writer.servers.contains(name));
    servers.sort_by_key(|(_, server)| Reverse(server.turns));
    let mut lacks = Vec::new();
    for (name, server) in servers {
        let mut current = server.lists.current();
        current.sort_by_key(|(_, turns)| Reverse(*turns));
        let mut lists = Vec::new();
        for (list, _) in current.into_iter().take(MOST_LISTS) {
            let allowed = allowed_form(store, writer, &name, &server, list).await?;
            lists.push((allowed.is_none(), allowed.unwrap_or_else(|| list.clone())));
        }
        lists.sort_by_key(|(is_withheld, _)| *is_withheld);
        let (mut lack, mut seen) = (Lack { server: name, ..Lack::default() }, HashSet::new());
        for (is_withheld, list) in lists {
            let (calm, mut wanted) = (server.lists.restless.left_out_of(&list), BTreeMap::new());
            for tool in list.tools().iter().filter(|tool| takes_examples(tool)) {
                let wording = Examples::key_of(tool);
                if !seen.insert(wording.clone()) {
                    continue;
                } else if !examples.under(&wording).is_empty() {
                    lack.taught += 1;
                } else if is_withheld {
                    lack.withheld += 1;
                } else if calm.tool(&tool.name) != Some(tool) {
                    lack.restless += 1;
                } else {
                    wanted.insert(wording, tool.clone());
                }
            }
            lack.wanted.push((list, wanted));
        }
        if !seen.is_empty() {
            lacks.push(lack);
        }
    }
    Ok(lacks)
}

/// The list as the writer may see it. Two lists with one wording may still differ in a path, so where the writer is limited
/// to some hosts, it gets the very catalogue that one of them had.
async fn allowed_form(
    store: &Store,
    writer: &ShadowSettings,
    name: &String,
    server: &ServerInUse,
    list: &Arc<Catalog>,
) -> Result<Option<Arc<Catalog>>> {
    if !writer.servers.is_empty() && !writer.servers.contains(name) {
        return Ok(None);
    } else if writer.may_see(None) {
        return Ok(Some(list.clone()));
    }
    for (_, hash) in server.had.iter().filter(|(host, _)| writer.may_see(Some(host))) {
        if let Some(own) = store.catalog(hash).await?
            && own.has_same_wording(list)
        {
            return Ok(Some(own));
        }
    }
    Ok(None)
}
