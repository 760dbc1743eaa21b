//! The store: catalogues, turns, verdicts and totals. Arguments, results and environments never get here.
//!
//! It is a home's SQLite file or a team's PostgreSQL. Queries go through sqlx's `Any` driver and keep to SQL that both
//! share; what differs is in `backend`. A column with `+ 0` or `|| ''` keeps the planner off that column's index, which
//! would be the slow way.

pub mod activity;
mod api_turns;
mod backend;
mod catalogs;
mod conversations;
pub mod fault;
mod hooked;
mod intake;
mod labels;
mod migrate;
mod pairs;
pub mod purge;
pub mod queries;
mod questions;
mod reconcile;
mod rescue;
mod retention;
mod spending;
mod tallies;
pub mod team;
#[cfg(test)]
mod tests;
mod threads;
pub mod totals;
mod turns;
mod verdicts;
mod wire;
pub mod work;

use anyhow::{Context, Result, ensure};
use sqlx::{Any, AnyPool, Transaction};

use self::backend::Backend;
use self::catalogs::CatalogCache;
pub use self::catalogs::ServerRecord;
pub use self::hooked::Imported;
pub use self::queries::Filter;
use self::totals::Totals;
use crate::config::{Home, StoreSettings};
use crate::system::notice;

/// The format that this release migrates a store to.
pub const FORMAT: usize = migrate::STEPS.len();

#[derive(Debug, Clone)]
pub struct Store {
    pool: AnyPool,
    backend: Backend,
    home: Home,
    settings: StoreSettings,
    catalogs: CatalogCache,
}

/// One write transaction. There is one at a time, on either database.
struct Change {
    db: Transaction<'static, Any>,
    /// The id of the home that makes it.
    home: String,
    catalogs: CatalogCache,
    totals: Totals,
    /// Turns whose calls have changed, and whose pairs are brought up to date at the commit.
    stale: std::collections::BTreeSet<i64>,
    has_news_from_hosts: bool,
    conversations: threads::Conversations,
}

impl Store {
    /// Opens the store as it is. [`Store::current`] takes the spool in too.
    pub async fn open(home: &Home, settings: &StoreSettings) -> Result<Self> {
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

    /// A store that cannot be written can still be read. Retention in a team's store is left to its monitors, since a
    /// reader's own settings need not be the team's.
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
        // A store that is too large to take more in must still lose what is old.
        let taken = store.take_in().await.map(drop);
        let expired = if store.is_shared() { Ok(()) } else { store.expire().await };
        match taken.and(expired) {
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
        let (backend, pool) = Backend::open_frozen(home).await?;
        ensure!(
            migrate::missing_steps(&mut *pool.acquire().await?, migrate::STEPS).await?.is_empty(),
            "it must be migrated"
        );
        Ok(Self { pool, backend, home: home.clone(), settings: settings.clone(), catalogs: CatalogCache::default() })
    }

    async fn unmigrated(home: &Home, settings: &StoreSettings) -> Result<Self> {
        let (backend, pool) = Backend::connect(home, settings).await?;
        Ok(Self { pool, backend, home: home.clone(), settings: settings.clone(), catalogs: CatalogCache::default() })
    }

    /// Lets go of the files, which Windows needs before they can be deleted.
    pub async fn close(&self) {
        self.pool.close().await;
        self.backend.release();
    }

    /// A newer routewatch may have migrated the store since this one opened it.
    async fn change(&self) -> Result<Change> {
        let mut change = self.begin().await?;
        migrate::missing_steps(&mut change.db, migrate::STEPS).await?;
        Ok(change)
    }

    async fn begin(&self) -> Result<Change> {
        Ok(Change {
            db: self.backend.begin(&self.pool).await?,
            home: self.home_id().into(),
            catalogs: self.catalogs.clone(),
            totals: Totals::default(),
            stale: Default::default(),
            has_news_from_hosts: false,
            conversations: Default::default(),
        })
    }
}

impl Change {
    async fn commit(mut self) -> Result<()> {
        self.refresh_stale().await?;
        if self.has_news_from_hosts {
            self.forget_unpaired().await?;
        }
        self.totals.save(&mut self.db).await?;
        Ok(self.db.commit().await?)
    }

    /// Runs statements that take no values. Only numbers may be written into them.
    async fn run(&mut self, statements: String) -> Result<()> {
        sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut *self.db).await?;
        Ok(())
    }
}

/// Keys, for `IN (…)`, which must not be empty.
fn listed(keys: &[i64]) -> String {
    if keys.is_empty() { "NULL".into() } else { keys.iter().map(i64::to_string).collect::<Vec<_>>().join(", ") }
}

/// A name from a column as its enum.
fn parsed<T: std::str::FromStr>(name: &str) -> Result<T> {
    name.parse()
        .ok()
        .with_context(|| format!("the store holds `{name}`, which this routewatch does not know; upgrade it"))
}
