//! The store: catalogues, turns, verdicts and totals. Arguments, results and environments never get here.
//!
//! It is a home's SQLite file or a team's PostgreSQL, and holds no rule about routing: `change` runs the pure code of
//! `routing` on what `load` reads for it, and `save` writes the outcome. Queries go through sqlx's `Any` driver and keep to
//! SQL that both databases share. What differs is in `backend`.

pub mod activity;
pub mod attempts;
mod backend;
pub mod blocks;
mod catalogs;
mod change;
mod codec;
mod connections;
mod derived;
pub mod examples;
pub mod fault;
mod history;
mod intake;
mod load;
mod migrate;
mod offers;
mod old_names;
mod old_verdicts;
mod pooler;
pub mod purge;
mod queries;
mod rescue;
mod retention;
pub mod reviews;
mod rows;
mod save;
mod spans;
mod spending;
mod tallies;
pub mod team;
#[cfg(test)]
mod tests;
mod totals;
mod upgrade;
mod wiping;
pub mod work;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use dashmap::DashMap;
use sqlx::AnyPool;

use self::backend::Backend;
pub use self::catalogs::ServerRecord;
pub use self::migrate::FORMAT;
use crate::config::{Home, StoreSettings, reserve};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::hook::ArgumentKey;
pub use crate::routing::stats::rollup::{Filter, Judge};
use crate::system::notice;

#[derive(Debug, Clone)]
pub struct Store {
    pool: AnyPool,
    backend: Backend,
    home: Home,
    settings: StoreSettings,
    catalogs: Arc<DashMap<String, Arc<Catalog>>>,
    key: Arc<OnceLock<ArgumentKey>>,
}

impl Store {
    /// Opens the store as it is. [`Store::current`] takes the spool in too.
    pub async fn open(home: &Home, settings: &StoreSettings) -> Result<Self> {
        Self::open_as_it_is(home, settings).await.inspect(Self::keep_reserve)
    }

    /// Opens the store with the room that has been held for a purge. [`Store::keep_reserve`] holds that room again.
    pub async fn open_to_purge(home: &Home, settings: &StoreSettings) -> Result<Self> {
        reserve::give_up(home);
        Self::open_as_it_is(home, settings).await
    }

    pub fn keep_reserve(&self) {
        if !self.is_shared() {
            reserve::keep(&self.home);
        }
    }

    async fn open_as_it_is(home: &Home, settings: &StoreSettings) -> Result<Self> {
        let opened = match Self::connect(home, settings).await {
            Err(error) if fault::note(home, &error) => Self::connect(home, settings).await,
            opened => opened,
        };
        opened.with_context(|| format!("cannot open the store {}", backend::shown(home, settings)))
    }

    /// Whether anything has been recorded, for commands that should not make a store just to find it empty.
    pub fn has_anything(home: &Home, settings: &StoreSettings) -> bool {
        settings.url.is_some() || home.store().exists() || home.spool().exists()
    }

    /// For the commands that read. It deletes nothing, and a store that cannot be written can still be read.
    pub async fn current(home: &Home, settings: &StoreSettings) -> Result<Self> {
        let store = match Self::open(home, settings).await {
            Err(error) if settings.url.is_none() && fault::is_unwritable(&error) => {
                let Ok(store) = Self::frozen(home, settings).await else { return Err(error) };
                notice(format!("the latest events are not shown: {}", fault::explain(&error)));
                return Ok(store);
            }
            opened => opened?,
        };
        store.mention_foreign_spool().await?;
        let taken = store.take_in().await.map(drop);
        match taken.and(store.roll_up(0).await) {
            Err(error) if fault::is_unwritable(&error) => {
                notice(format!("the latest events are not shown, and wait in the spool: {}", fault::explain(&error)))
            }
            updated => updated?,
        }
        Ok(store)
    }

    async fn connect(home: &Home, settings: &StoreSettings) -> Result<Self> {
        if settings.url.is_none() && fault::is_suspect(home) {
            rescue::examine(home).await?;
        }
        let store = Self::unmigrated(home, settings).await?;
        match store.migrate().await {
            Ok(()) => Ok(store),
            Err(error) => {
                store.close().await;
                Err(error)
            }
        }
    }

    /// Opens a store to which nothing can be written, not even the side files that SQLite needs in order to read it.
    async fn frozen(home: &Home, settings: &StoreSettings) -> Result<Self> {
        let store = Self::new(home, settings, Backend::open_frozen(home).await?);
        let missing = migrate::missing_steps(&mut *store.pool.acquire().await?, migrate::STEPS).await?;
        ensure!(missing.is_empty(), "it must be migrated");
        Ok(store)
    }

    async fn unmigrated(home: &Home, settings: &StoreSettings) -> Result<Self> {
        Ok(Self::new(home, settings, Backend::connect(home, settings).await?))
    }

    fn new(home: &Home, settings: &StoreSettings, (backend, pool): (Backend, AnyPool)) -> Self {
        let (home, settings) = (home.clone(), settings.clone());
        Self { pool, backend, home, settings, catalogs: Arc::default(), key: Arc::default() }
    }

    /// The home's key, which is read once.
    fn key(&self) -> Result<&ArgumentKey> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let key = self.home.argument_key().context("cannot write to routewatch's home")?;
        Ok(self.key.get_or_init(|| key))
    }
}

/// A name from a column as its enum.
fn parsed<T: std::str::FromStr>(name: &str) -> Result<T> {
    name.parse()
        .ok()
        .with_context(|| format!("the store holds `{name}`, which this routewatch does not know; upgrade it"))
}
