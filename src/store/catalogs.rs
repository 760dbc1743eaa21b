//! Catalogues by content hash, and each server's latest.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use dashmap::DashMap;
use sqlx::AnyConnection;

use super::wire::{Edge, process_of};
use super::{Change, Filter, Store};
use crate::routing::Millis;
use crate::routing::catalog::Catalog;

const CACHED: usize = 64;

#[derive(Debug, Clone)]
pub struct ServerRecord {
    pub name: String,
    pub command: Option<String>,
    pub catalog: Option<Arc<Catalog>>,
    pub catalog_at: Millis,
    /// 1 for the first catalogue, and one more for each change.
    pub catalog_version: i64,
    pub connections: i64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct CatalogCache(Arc<DashMap<String, Arc<Catalog>>>);

impl CatalogCache {
    pub fn clear(&self) {
        self.0.clear();
    }

    pub async fn get(&self, db: &mut AnyConnection, hash: Option<&str>) -> Result<Option<Arc<Catalog>>> {
        let Some(hash) = hash else { return Ok(None) };
        if let Some(catalog) = self.0.get(hash) {
            return Ok(Some(catalog.clone()));
        }
        let tools: Option<String> =
            sqlx::query_scalar("SELECT tools FROM catalogs WHERE hash = $1").bind(hash).fetch_optional(db).await?;
        let Some(tools) = tools else { return Ok(None) };
        let catalog = Arc::new(Catalog::stored(hash, serde_json::from_str(&tools)?));
        if self.0.len() >= CACHED {
            self.0.clear();
        }
        self.0.insert(hash.to_owned(), catalog.clone());
        Ok(Some(catalog))
    }
}

impl Store {
    /// Every server that has been wrapped or named in a turn, by name.
    pub async fn servers(&self) -> Result<Vec<ServerRecord>> {
        let present_since = self.clock().await? - super::team::ABSENCE;
        let mut db = self.pool.acquire().await?;
        let rows: Vec<(_, _, Option<String>, _, _, _)> = sqlx::query_as(
            "SELECT name, command, catalog, catalog_at, catalog_version,
                    (SELECT COUNT(*) FROM writers WHERE server = name AND closed_at IS NULL
                       AND (home = $1 OR home IN (SELECT id FROM homes WHERE seen_at > $2)))
             FROM servers ORDER BY name",
        )
        .bind(self.home_id())
        .bind(present_since)
        .fetch_all(&mut *db)
        .await?;
        let mut servers = Vec::new();
        for (name, command, hash, catalog_at, catalog_version, connections) in rows {
            let catalog = self.catalogs.get(&mut db, hash.as_deref()).await?;
            servers.push(ServerRecord { name, command, catalog, catalog_at, catalog_version, connections });
        }
        Ok(servers)
    }

    /// By hash: the 200 that turns have had most lately.
    pub async fn catalogs_in_use(&self, filter: &Filter) -> Result<HashMap<String, Arc<Catalog>>> {
        let mut db = self.pool.acquire().await?;
        let hashes = sqlx::query_scalar(
            "SELECT catalog FROM pairs WHERE at >= $1 AND ($2 IS NULL OR server = $2) AND catalog IS NOT NULL
             GROUP BY catalog ORDER BY MAX(at) DESC LIMIT 200",
        );
        let mut catalogs = HashMap::new();
        for hash in hashes.bind(filter.since).bind(&filter.server).fetch_all(&mut *db).await? as Vec<String> {
            catalogs.extend(self.catalogs.get(&mut db, Some(&hash)).await?.map(|catalog| (hash, catalog)));
        }
        Ok(catalogs)
    }

    pub async fn has_connections(&self) -> Result<bool> {
        let open = sqlx::query("SELECT server FROM writers WHERE closed_at IS NULL AND home = $1 LIMIT 1")
            .bind(self.home_id());
        Ok(open.fetch_optional(&self.pool).await?.is_some())
    }
}

impl Change {
    pub(super) async fn note_server(&mut self, name: &str, command: Option<&str>) -> Result<()> {
        sqlx::query(
            "INSERT INTO servers (name, command) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET command = COALESCE(excluded.command, servers.command)",
        )
        .bind(name)
        .bind(command)
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    pub(super) async fn note_catalog(&mut self, edge: &Edge<'_>, catalog: &Catalog, at: Millis) -> Result<()> {
        sqlx::query("INSERT INTO catalogs VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(catalog.hash())
            .bind(serde_json::to_string(&catalog.listing())?)
            .execute(&mut *self.db)
            .await?;
        self.note_listing(edge, catalog.hash(), at).await
    }

    pub(super) async fn note_listing(&mut self, edge: &Edge<'_>, hash: &str, at: Millis) -> Result<()> {
        let (server, is_caller) = (edge.server, process_of(&edge.writer) != edge.writer);
        // A server that shows its callers different lists does not change each time that another of them comes.
        let changed = sqlx::query(
            "UPDATE servers SET catalog = $2, catalog_at = $3, catalog_version = catalog_version + 1
             WHERE name = $1 AND (catalog IS NULL OR catalog <> $2)
               AND ($4 = 0 OR NOT EXISTS (SELECT 1 FROM writers WHERE server = $1 AND closed_at IS NULL AND catalog = $2))",
        );
        let changed =
            changed.bind(server).bind(hash).bind(at).bind(i64::from(is_caller)).execute(&mut *self.db).await?;
        let listed = sqlx::query("UPDATE writers SET catalog = $2 WHERE id = $1").bind(&edge.writer).bind(hash);
        listed.execute(&mut *self.db).await?;
        if changed.rows_affected() > 0 {
            // Turns that came before any catalogue that could explain them get their chance now.
            sqlx::query(
                "UPDATE pairs SET state = 'open', due_at = 0, skipped = NULL
                 WHERE server = $1 AND skipped = 'no_catalog' AND catalog IS NULL",
            )
            .bind(server)
            .execute(&mut *self.db)
            .await?;
        }
        Ok(())
    }

    /// The catalogue that the host listed, if it is stored. Else the server's latest, unless that lacks the host's
    /// `choice` and so is not what the host went by.
    pub(super) async fn catalog_for(
        &mut self,
        server: &str,
        listed: Option<&str>,
        choice: Option<&str>,
    ) -> Result<Option<Arc<Catalog>>> {
        if let Some(catalog) = self.catalogs.get(&mut self.db, listed).await? {
            return Ok(Some(catalog));
        }
        let latest: Option<String> =
            sqlx::query_scalar("SELECT catalog FROM servers WHERE name = $1 AND catalog IS NOT NULL")
                .bind(server)
                .fetch_optional(&mut *self.db)
                .await?;
        let latest = self.catalogs.get(&mut self.db, latest.as_deref()).await?;
        Ok(latest.filter(|catalog| choice.is_none_or(|tool| catalog.tool(tool).is_some())))
    }
}
