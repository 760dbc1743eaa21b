//! The example requests that were written for tools, by each tool's wording.

use std::collections::HashSet;

use anyhow::Result;

use super::Store;
use super::backend::Role;
use super::rows::row;
use crate::config::{Home, StoreSettings};
use crate::routing::model::examples::{Example, Examples};
use crate::system;

impl Store {
    /// The written examples of every server. None of them holds a user's words.
    pub async fn examples(&self) -> Result<Examples> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT wording, body FROM examples").fetch_all(&self.pool).await?;
        let mut examples = Examples::default();
        for (wording, body) in rows {
            examples.add(wording, serde_json::from_str::<Vec<Example>>(&body)?);
        }
        Ok(examples)
    }

    /// The same for a command that needs nothing else of the store. It makes no store, and takes no spool in.
    pub async fn examples_if_any(home: &Home, settings: &StoreSettings) -> Result<Examples> {
        if settings.url.is_none() && !home.store().exists() {
            return Ok(Examples::default());
        }
        let store = match Self::open_as_it_is(home, settings).await {
            Err(error) if settings.url.is_none() => Self::frozen(home, settings).await.or(Err(error))?,
            opened => opened?,
        };
        let examples = store.examples().await;
        store.close().await;
        examples
    }

    /// Each tool that has examples here gets them in place of those that it had. Other tools keep theirs.
    pub async fn replace_examples(&self, examples: &Examples) -> Result<()> {
        let mut rows = Vec::new();
        for (wording, own) in examples.by_key() {
            let written: Vec<&Example> = own.iter().filter(|example| example.turn.is_none()).collect();
            rows.push(row![wording, system::now(), serde_json::to_string(&written)?]);
        }
        let upsert = "INSERT INTO examples VALUES {rows} ON CONFLICT (wording)
                      DO UPDATE SET at = excluded.at, body = excluded.body WHERE examples.body <> excluded.body";
        let mut change = self.change(Role::Upkeep).await?;
        change.write(upsert, rows).await?;
        change.commit().await
    }

    /// Deletes the examples of each wording that no stored catalogue has. The servers' latest catalogues are read first,
    /// and seldom leave any in doubt.
    pub(super) async fn forget_unused_examples(&self) -> Result<()> {
        let wordings = sqlx::query_scalar("SELECT wording FROM examples").fetch_all(&self.pool).await?;
        let mut unused: HashSet<String> = wordings.into_iter().collect();
        let latest_last = "SELECT hash FROM catalogs ORDER BY EXISTS (SELECT 1 FROM servers WHERE catalog = hash)";
        let mut hashes: Vec<String> = sqlx::query_scalar(latest_last).fetch_all(&self.pool).await?;
        while !unused.is_empty()
            && let Some(hash) = hashes.pop()
        {
            for tool in self.catalog(&hash).await?.iter().flat_map(|catalog| catalog.tools()) {
                unused.remove(&Examples::key_of(tool));
            }
        }
        if unused.is_empty() {
            return Ok(());
        }
        let mut change = self.change(Role::Upkeep).await?;
        let rows = unused.iter().map(|wording| row![wording]).collect();
        change.write("DELETE FROM examples WHERE wording IN (VALUES {rows})", rows).await?;
        change.commit().await
    }
}
