//! The store: catalogues, turns, verdicts and totals in SQLite. Arguments, results and environments never get here.
//!
//! Queries go through sqlx's `Any` driver and keep to SQL that PostgreSQL shares.

pub mod activity;
mod catalogs;
mod hooked;
mod intake;
#[cfg(test)]
mod join_tests;
mod labels;
mod migrate;
mod pairs;
pub mod queries;
mod reconcile;
mod spending;
pub mod spool;
mod told;
pub mod totals;
mod turns;
mod wire;
pub mod work;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyPool, Transaction};

use self::catalogs::CatalogCache;
pub use self::catalogs::ServerRecord;
pub use self::hooked::Imported;
pub use self::queries::Filter;
use self::totals::Totals;
use crate::config::Home;
use crate::system::{files, locks};

#[derive(Debug, Clone)]
pub struct Store {
    pool: AnyPool,
    home: Home,
    catalogs: CatalogCache,
}

/// One write transaction.
struct Change {
    db: Transaction<'static, Any>,
    catalogs: CatalogCache,
    totals: Totals,
    /// Turns whose calls have changed, and whose pairs are brought up to date at the commit.
    stale: std::collections::BTreeSet<i64>,
    has_news_from_hosts: bool,
}

impl Store {
    /// Opens the store as it is. [`Store::current`] takes the spool in too.
    pub async fn open(home: &Home) -> Result<Self> {
        Self::connect(home).await.with_context(|| format!("cannot open the store {}", home.store().display()))
    }

    /// Whether anything has been recorded, for commands that should not make a store just to find it empty.
    pub fn has_anything(home: &Home) -> bool {
        home.store().exists() || home.spool().exists()
    }

    pub async fn current(home: &Home) -> Result<Self> {
        let store = Self::open(home).await?;
        store.take_in().await?;
        Ok(store)
    }

    async fn connect(home: &Home) -> Result<Self> {
        // SQLite does not wait its turn to switch a new file to WAL.
        let _turn = locks::wait_for(&home.run("open.lock"))?;
        let path = home.store();
        // SQLite gives its side files this file's mode. An existing file is not opened: closing it would drop the
        // locks that this process's other connections hold.
        if !path.exists() {
            files::private().open(&path)?;
        }
        sqlx::any::install_default_drivers();
        let path = path.to_str().context("its path is not Unicode; set ROUTEWATCH_HOME to one that is")?;
        let pool = AnyPoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .after_connect(|db, _| Box::pin(async move { sqlx::raw_sql(PRAGMAS).execute(db).await.map(drop) }))
            .connect(&format!("sqlite:{}", utf8_percent_encode(path, NON_ALPHANUMERIC)))
            .await?;
        let store = Self { pool, home: home.clone(), catalogs: CatalogCache::default() };
        let mut change = store.change().await?;
        migrate::migrate(&mut change.db, migrate::STEPS).await?;
        change.commit().await?;
        Ok(store)
    }

    /// Lets go of the files, which Windows needs before they can be deleted.
    pub async fn close(self) {
        self.pool.close().await;
    }

    async fn change(&self) -> Result<Change> {
        let db = self.pool.begin_with("BEGIN IMMEDIATE").await?;
        Ok(Change {
            db,
            catalogs: self.catalogs.clone(),
            totals: Totals::default(),
            stale: Default::default(),
            has_news_from_hosts: false,
        })
    }
}

/// A commit is synced: spool files are deleted and API calls acknowledged on the strength of it.
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";

impl Change {
    async fn commit(mut self) -> Result<()> {
        self.refresh_stale().await?;
        if self.has_news_from_hosts {
            self.forget_unpaired().await?;
        }
        self.totals.save(&mut self.db).await?;
        Ok(self.db.commit().await?)
    }
}

/// A name from a column as its enum.
fn parsed<T: std::str::FromStr>(name: &str) -> Result<T> {
    name.parse()
        .ok()
        .with_context(|| format!("the store holds `{name}`, which this routewatch does not know; upgrade it"))
}
