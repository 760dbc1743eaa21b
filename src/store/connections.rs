//! The `writers` table, which has a row for each connection of a host to a wrapped server.

use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::Store;
use super::change::Change;
use super::rows::{row, select_in};
use crate::routing::Millis;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::Lookup;
use crate::routing::model::records::connection::{ConnectionRecord, MOST_LISTERS, OPEN};

const COLUMNS: &str = "id, server, host, home, last_seq, dropped, opened_at, seen_at, closed_at, catalog, parent, parent_runs_hooks, hidden, arm, progress, open_until, showing, lister_of, traffic_at";

/// A column that holds JSON or nothing.
pub(super) fn json_in<T: DeserializeOwned + Default>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(row.try_get::<Option<&str>, _>(column)?.map(serde_json::from_str).transpose()?.unwrap_or_default())
}

fn read(row: &AnyRow) -> Result<ConnectionRecord> {
    Ok(ConnectionRecord {
        id: row.try_get("id")?,
        server: row.try_get("server")?,
        host: row.try_get("host")?,
        home: row.try_get("home")?,
        last_seq: row.try_get("last_seq")?,
        dropped: row.try_get("dropped")?,
        opened_at: row.try_get("opened_at")?,
        seen_at: row.try_get("seen_at")?,
        closed_at: row.try_get("closed_at")?,
        catalog: row.try_get("catalog")?,
        parent: row.try_get::<Option<i64>, _>("parent")?.and_then(|id| id.try_into().ok()),
        parent_runs_hooks: row.try_get::<i64, _>("parent_runs_hooks")? != 0,
        hidden: json_in(row, "hidden")?,
        arm: json_in(row, "arm")?,
        progress: json_in(row, "progress")?,
    })
}

pub(super) async fn find(db: &mut AnyConnection, lookup: &Lookup) -> Result<Vec<ConnectionRecord>> {
    let select =
        |condition: &str| sqlx::query(AssertSqlSafe(format!("SELECT {COLUMNS} FROM writers WHERE {condition}")));
    let query = match lookup {
        Lookup::Ids(ids) => {
            let rows = select_in(db, &format!("SELECT {COLUMNS} FROM writers WHERE id"), ids).await?;
            return rows.iter().map(read).collect();
        }
        Lookup::Process(id) => select("id >= $1 AND id < $2").bind(id).bind(format!("{id}/")),
        Lookup::StartedBy(parent) => select("parent = $1").bind(i64::from(*parent)),
        Lookup::Showing(catalog) => select("showing = $1").bind(catalog),
        Lookup::ListsOf(server) => {
            select(&format!("lister_of = $1 ORDER BY opened_at DESC LIMIT {MOST_LISTERS}")).bind(server)
        }
        Lookup::OpenAfter(home, time) => select("home = $1 AND open_until >= $2").bind(home).bind(time),
    };
    query.fetch_all(db).await?.iter().map(read).collect()
}

impl Change {
    /// Derives every connection's keys afresh. A store that was damaged may have rows that cannot be read, which go.
    pub(super) async fn rebuild_connections(&mut self) -> Result<()> {
        let rows = sqlx::query("SELECT * FROM writers").fetch_all(&mut *self.db).await?;
        self.save_connections(&Vec::from_iter(rows.iter().flat_map(read).map(Arc::new))).await?;
        self.run("DELETE FROM writers WHERE open_until IS NULL".into()).await
    }

    pub(super) async fn save_connections(&mut self, connections: &[Arc<ConnectionRecord>]) -> Result<()> {
        let mut rows = Vec::new();
        for saved in connections {
            let hidden = (!saved.hidden.is_empty()).then(|| serde_json::to_string(&saved.hidden)).transpose()?;
            rows.push(row![
                &saved.id,
                &saved.server,
                &saved.host,
                &saved.home,
                saved.last_seq,
                saved.dropped,
                saved.opened_at,
                saved.seen_at,
                saved.closed_at,
                &saved.catalog,
                saved.parent.map(i64::from),
                i64::from(saved.parent_runs_hooks),
                hidden,
                saved.arm.as_ref().map(serde_json::to_string).transpose()?,
                serde_json::to_string(&saved.progress)?,
                saved.open_until(),
                saved.showing(),
                saved.lister_of(),
                saved.traffic_at(),
            ]);
        }
        let updates: Vec<String> =
            COLUMNS.split(", ").skip(1).map(|name| format!("{name} = excluded.{name}")).collect();
        let upsert = format!(
            "INSERT INTO writers ({COLUMNS}) VALUES {{rows}} ON CONFLICT (id) DO UPDATE SET {}",
            updates.join(", ")
        );
        self.write(&upsert, rows).await
    }
}

impl Store {
    /// The ids of this home's connections that have not been closed.
    pub(super) async fn open_connections(&self) -> Result<Vec<String>> {
        let open = sqlx::query_scalar("SELECT id FROM writers WHERE open_until = $1 AND home = $2");
        Ok(open.bind(OPEN).bind(self.home_id()).fetch_all(&self.pool).await?)
    }

    pub async fn has_connections(&self) -> Result<bool> {
        let open = sqlx::query("SELECT server FROM writers WHERE open_until = $1 AND home = $2 LIMIT 1");
        Ok(open.bind(OPEN).bind(self.home_id()).fetch_optional(&self.pool).await?.is_some())
    }

    /// When the first of the stored connections in any trial began, if one was in use since a time.
    pub async fn trials_began(&self, since: Millis) -> Result<Option<Millis>> {
        let began = "SELECT MIN(opened_at) FROM writers WHERE arm IS NOT NULL HAVING MAX(seen_at) >= $1";
        Ok(sqlx::query_scalar(began).bind(since).fetch_optional(&self.pool).await?)
    }

    /// Every rule by which a host hid tools on a connection that was in use since a time.
    pub async fn hidden_on_connections(&self, since: Millis) -> Result<Vec<Hiding>> {
        let lists = sqlx::query("SELECT DISTINCT hidden FROM writers WHERE hidden IS NOT NULL AND seen_at >= $1");
        let lists = lists.bind(since).fetch_all(&self.pool).await?;
        Ok(lists.iter().map(|row| json_in(row, "hidden")).collect::<Result<Vec<Vec<Hiding>>>>()?.concat())
    }
}
