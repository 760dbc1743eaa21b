//! What the store has seen of each host and server.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Store;
use crate::routing::Millis;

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
}

impl Store {
    pub async fn activity(&self) -> Result<Activity> {
        let hooks = sqlx::query_as("SELECT name, hook_at FROM hosts").fetch_all(&self.pool).await?;
        let mut activity = Activity { hooks: hooks.into_iter().collect(), ..Activity::default() };
        let turns: Vec<(_, _, _, _, _, _, Millis)> = sqlx::query_as(
            "SELECT host, server, COUNT(*), COUNT(COALESCE(LENGTH(text), NULLIF(text_dropped, 0))), COUNT(catalog),
                    COUNT(NULLIF(watched, 0)),
                    MAX(CASE WHEN writer IS NULL THEN 0 ELSE pairs.at END)
             FROM pairs JOIN turns ON key = turn GROUP BY host, server",
        )
        .fetch_all(&self.pool)
        .await?;
        for (host, server, turns, with_text, with_catalog, watched, unheard) in turns {
            let traffic = Traffic {
                last_at: None,
                turns,
                with_text,
                with_catalog,
                watched,
                last_unheard_at: (unheard > 0).then_some(unheard),
            };
            activity.traffic.insert((host, server), traffic);
        }
        let connections =
            sqlx::query_as("SELECT host, server, MAX(seen_at) FROM writers WHERE server <> '' GROUP BY host, server");
        for (host, server, at) in connections.fetch_all(&self.pool).await? {
            activity.traffic.entry((host, server)).or_default().last_at = Some(at);
        }
        Ok(activity)
    }
}
