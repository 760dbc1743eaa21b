//! What the store has seen of each host and server.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Filter, Store};
use crate::routing::Millis;
use crate::routing::assemble::matching::{config_name, connector_id, connector_id_in};
use crate::routing::judge::verdict::Skip;
use crate::routing::model::turn::Route;
use crate::routing::stats::counted::{CountedPair, Member};

#[derive(Debug, Default)]
pub struct Activity {
    /// By host and server.
    pub traffic: BTreeMap<(Option<String>, String), Traffic>,
    /// When each host's hooks last fired.
    pub hooks: BTreeMap<String, Millis>,
}

#[derive(Debug, Default)]
pub struct Traffic {
    /// When an edge last wrote.
    pub last_at: Option<Millis>,
    pub turns: i64,
    pub with_text: i64,
    pub with_catalog: i64,
    pub watched: i64,
    /// The last turn that was seen on the wire alone.
    pub last_unheard_at: Option<Millis>,
    /// The live turns that called the server: those whose first call was to a tool that no catalogue has, and the others.
    pub unlisted: Called,
    pub listed: Called,
    /// The posted turns that were skipped because a call elsewhere had the name of one of the server's tools.
    pub namesakes: i64,
}

#[derive(Debug, Default)]
pub struct Called {
    pub turns: usize,
    /// The time of the latest one, and the first tool that it called.
    pub latest: Option<(Millis, String)>,
}

impl Traffic {
    fn add(&mut self, pair: &CountedPair, members: &[Member]) {
        let count_if = |is_so: bool| if is_so { members.len() as i64 } else { 0 };
        self.turns += count_if(true);
        self.with_text += count_if(pair.had_text());
        self.with_catalog += count_if(pair.catalog.is_some());
        self.watched += count_if(pair.is_watched);
        if !pair.source.traits().is_history
            && let Some(tool) = pair.calls.first()
        {
            let called = if pair.skipped == Some(Skip::NoCatalog) { &mut self.unlisted } else { &mut self.listed };
            let latest = members.iter().map(|turn| turn.at).max().map(|at| (at, tool.clone()));
            called.turns += members.len();
            called.latest = called.latest.take().max(latest);
        }
        let is_elsewhere = pair.source.traits().has_loose_calls && pair.route == Some(Route::Elsewhere);
        self.namesakes += count_if(is_elsewhere && pair.skipped == Some(Skip::NoCatalog) && pair.catalog.is_some());
        if !pair.source.traits().sees_silent_turns {
            self.last_unheard_at = members.iter().map(|turn| turn.at).chain(self.last_unheard_at).max();
        }
    }
}

impl Store {
    /// When each host's hooks last fired.
    pub async fn last_hooks(&self) -> Result<BTreeMap<String, Millis>> {
        Ok(sqlx::query_as("SELECT name, hook_at FROM hosts").fetch_all(&self.pool).await?.into_iter().collect())
    }

    /// The hosts of this home's owner that have had a server. Anybody may post a turn or call a proxy under a host's name.
    pub async fn own_hosts(&self, server: &str) -> Result<BTreeSet<String>> {
        let mut turns = BTreeMap::<String, Vec<_>>::new();
        let add = |pair: CountedPair, members: &[Member]| {
            if let Some(host) = pair.host.filter(|_| pair.is_first && !pair.source.traits().serves_many) {
                turns.entry(host).or_default().extend(members.iter().map(|turn| turn.key));
            }
        };
        self.each_group(&Filter { server: Some(server.into()), ..Filter::default() }, add).await?;
        let mut own = BTreeSet::new();
        for (host, keys) in turns {
            for keys in keys.chunks(super::queries::AT_ONCE) {
                if self.turns(keys).await?.values().any(|turn| turn.home == self.home_id() && turn.caller.is_none()) {
                    own.insert(host);
                    break;
                }
            }
        }
        Ok(own)
    }

    /// A server's name without any text that the server has sent: a connector's is its UUID.
    pub async fn bare_name(&self, server: &str) -> Result<String> {
        let Some(id) = connector_id_in(server) else { return Ok(config_name(server).into()) };
        let mut db = self.pool.acquire().await?;
        let aliases: Vec<(String,)> = sqlx::query_as("SELECT alias FROM aliases").fetch_all(&mut *db).await?;
        let uuid = aliases.into_iter().map(|(alias,)| alias).find(|alias| connector_id(alias) == Some(id));
        Ok(uuid.unwrap_or_else(|| id.into()))
    }

    pub async fn activity(&self) -> Result<Activity> {
        let mut activity = Activity { hooks: self.last_hooks().await?, ..Activity::default() };
        let add = |pair: CountedPair, members: &[Member]| {
            if pair.is_first {
                activity.traffic.entry((pair.host.clone(), pair.server.clone())).or_default().add(&pair, members);
            }
        };
        self.each_group(&Filter { since: Millis::MIN, ..Filter::default() }, add).await?;
        let latest = "SELECT host, server, MAX(traffic_at) FROM writers WHERE traffic_at IS NOT NULL GROUP BY 1, 2";
        for (host, server, at) in sqlx::query_as(latest).fetch_all(&self.pool).await? {
            activity.traffic.entry((host, server)).or_default().last_at = Some(at);
        }
        Ok(activity)
    }
}
