//! Catalogues by content hash, and each server's latest.

use std::sync::Arc;

use anyhow::Result;
use sqlx::AnyConnection;

use super::Store;
use super::change::Change;
use super::rows::row;
use crate::routing::Millis;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::Changes;
use crate::routing::model::records::connection::OPEN;

const CACHED: usize = 64;

#[derive(Debug, Clone)]
pub struct ServerRecord {
    pub name: String,
    pub command: Option<String>,
    pub catalog: Option<Arc<Catalog>>,
    pub catalog_at: Millis,
    /// 1 for the first catalogue, and one more for each with a new wording or other tools.
    pub catalog_version: i64,
    pub connections: i64,
}

impl Store {
    pub(super) async fn read_catalog(&self, db: &mut AnyConnection, hash: &str) -> Result<Option<Arc<Catalog>>> {
        if let Some(catalog) = self.catalogs.get(hash) {
            return Ok(Some(catalog.clone()));
        }
        let tools: Option<String> =
            sqlx::query_scalar("SELECT tools FROM catalogs WHERE hash = $1").bind(hash).fetch_optional(db).await?;
        let Some(tools) = tools else { return Ok(None) };
        let catalog = Arc::new(Catalog::stored(hash, serde_json::from_str(&tools)?));
        if self.catalogs.len() >= CACHED {
            self.catalogs.clear();
        }
        self.catalogs.insert(hash.to_owned(), catalog.clone());
        Ok(Some(catalog))
    }

    pub async fn catalog(&self, hash: &str) -> Result<Option<Arc<Catalog>>> {
        self.read_catalog(&mut *self.pool.acquire().await?, hash).await
    }

    /// Every server that has been wrapped or named in a turn, by name.
    pub async fn servers(&self) -> Result<Vec<ServerRecord>> {
        let present_since = self.clock().await? - super::team::ABSENCE;
        let mut db = self.pool.acquire().await?;
        let rows: Vec<(_, _, Option<String>, _, _, _)> = sqlx::query_as(
            "SELECT name, command, catalog, catalog_at, catalog_version,
                    (SELECT COUNT(*) FROM writers WHERE server = name AND open_until = $3
                       AND (home = $1 OR home IN (SELECT id FROM homes WHERE seen_at > $2)))
             FROM servers ORDER BY name",
        )
        .bind(self.home_id())
        .bind(present_since)
        .bind(OPEN)
        .fetch_all(&mut *db)
        .await?;
        let mut servers = Vec::new();
        for (name, command, hash, catalog_at, catalog_version, connections) in rows {
            let catalog = if let Some(hash) = hash { self.read_catalog(&mut db, &hash).await? } else { None };
            servers.push(ServerRecord { name, command, catalog, catalog_at, catalog_version, connections });
        }
        Ok(servers)
    }
}

impl Change {
    pub(super) async fn save_servers(&mut self, changes: &Changes) -> Result<()> {
        let mut catalogs = Vec::new();
        for (hash, catalog) in &changes.catalogs {
            catalogs.push(row![hash, serde_json::to_string(&catalog.listing())?]);
        }
        self.write("INSERT INTO catalogs VALUES {rows} ON CONFLICT DO NOTHING", catalogs).await?;
        let upsert = "INSERT INTO servers (name, command) VALUES {rows}
                      ON CONFLICT (name) DO UPDATE SET command = COALESCE(excluded.command, servers.command)";
        self.write(upsert, changes.servers.iter().map(|(name, command)| row![name, command]).collect()).await?;
        let delete = "DELETE FROM servers WHERE name IN (VALUES {rows}) AND catalog IS NULL AND command IS NULL";
        self.write(delete, changes.renamed_servers.iter().map(|name| row![name]).collect()).await?;
        for (server, listings) in &changes.listings {
            for (hash, at, is_new) in listings {
                // Another home may have seen the same change.
                let change = sqlx::query(
                    "UPDATE servers SET catalog = $2, catalog_at = $3, catalog_version = catalog_version + $4
                     WHERE name = $1 AND catalog IS DISTINCT FROM $2",
                );
                change.bind(server).bind(hash).bind(at).bind(i64::from(*is_new)).execute(&mut *self.db).await?;
            }
        }
        Ok(())
    }
}
