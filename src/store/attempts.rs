//! What the monitor needs in order to have examples written: who has had which list, and what has been tried.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::backend::Role;
use super::rows::row;
use super::{Filter, Store};
use crate::routing::assemble::fitting;
use crate::routing::judge::attempts::Attempts;
use crate::routing::model::lists::Lists;
use crate::routing::model::records::Draft;

#[derive(Default)]
pub struct ServerInUse {
    pub lists: Lists,
    /// How many turns called it.
    pub turns: usize,
    /// Each host with the hash of a catalogue that it has had. Anybody may post a turn or call a proxy under a host's
    /// name, so neither counts.
    pub had: BTreeSet<(String, String)>,
}

impl Store {
    pub async fn servers_in_use(&self) -> Result<BTreeMap<String, ServerInUse>> {
        let (all, mut servers) = (Filter::default(), BTreeMap::new());
        for (name, lists) in self.lists(&self.servers().await?, &all).await? {
            let own_name = name.clone();
            let listers = self.read(move |draft: &mut Draft| fitting::listers(draft, &own_name)).await?;
            let own = listers.iter().filter(|one| !one.is_caller());
            let had = own.filter_map(|one| one.host.clone().zip(one.catalog.clone())).collect();
            servers.insert(name, ServerInUse { lists, turns: 0, had });
        }
        self.each_group(&all, |pair, turns| {
            let Some(server) = servers.get_mut(&pair.server).filter(|_| pair.is_first) else { return };
            if !pair.calls.is_empty() {
                server.turns += turns.len();
            }
            let source = pair.source.traits();
            if source.sees_silent_turns && !source.serves_many {
                server.had.extend(pair.host.zip(pair.catalog));
            }
        })
        .await?;
        Ok(servers)
    }

    /// This changes when a server has a new list, or a list a new host, and reads no turn.
    pub async fn listing_marks(&self) -> Result<BTreeSet<(String, Option<String>, Option<String>)>> {
        let select = "SELECT server, host, catalog FROM writers UNION SELECT name, NULL, catalog FROM servers";
        Ok(sqlx::query_as(select).fetch_all(&self.pool).await?.into_iter().collect())
    }

    pub async fn attempts(&self, writer: &str) -> Result<Attempts> {
        let select = sqlx::query_scalar("SELECT body FROM notes WHERE name = $1").bind(format!("writer {writer}"));
        let body: Option<String> = select.fetch_optional(&self.pool).await?;
        Ok(body.map(|body| serde_json::from_str(&body)).transpose()?.unwrap_or_default())
    }

    pub async fn note_attempts(&self, writer: &str, attempts: &Attempts) -> Result<()> {
        let save = "INSERT INTO notes VALUES {rows} ON CONFLICT (name) DO UPDATE SET body = excluded.body";
        let mut change = self.change(Role::Upkeep).await?;
        change.write(save, vec![row![format!("writer {writer}"), serde_json::to_string(attempts)?]]).await?;
        change.commit().await
    }
}
