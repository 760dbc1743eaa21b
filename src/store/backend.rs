//! All that differs between SQLite and PostgreSQL.

use std::ffi::{c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Row, Transaction};

use super::fault::Fault;
use super::{Store, migrate, pooler};
use crate::config::{Home, StoreSettings};
use crate::routing::Millis;
use crate::system::{self, files, locks, notice};

/// A commit is synced: spool files are deleted and API calls acknowledged on the strength of it.
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
/// A machine that vanishes in the middle of a change must not hold up the others for long.
const SESSION: &str = "SET lock_timeout = '30s'; SET idle_in_transaction_session_timeout = '60s'; SET client_min_messages = error; SET jit = off";
const PATIENCE: Duration = Duration::from_secs(5);
/// One process at a time migrates a schema. The release of format 7 takes this lock for every change, so it waits too.
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(19464, hashtext(COALESCE(current_schema(), '')))::TEXT";
pub const IN_USE: &str = "store.lock";

/// What a change does, which on PostgreSQL decides what it may run beside. On SQLite there is one change at a time.
#[derive(Debug, Clone, Copy)]
pub enum Role {
    /// It takes a spool in. Any number of these run side by side, and so do any number of the next kind. But the two kinds
    /// take turns, since each looks for the other's records of the same calls.
    Spool,
    /// It adds what comes through no spool: whole turns, or a catalogue.
    Direct,
    /// It changes only turns that are there, and runs beside all but the last kind.
    Upkeep,
    Alone,
}

#[derive(Debug, Clone)]
pub enum Backend {
    /// With a lock that keeps the file from being set aside while it is open.
    Sqlite(Arc<File>),
    /// With this home's id.
    Postgres(Arc<str>),
}

/// Without a user, a password or a query.
pub fn shown(home: &Home, settings: &StoreSettings) -> String {
    settings.url.as_ref().map_or_else(
        || home.store().display().to_string(),
        |url| {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            format!("postgres://{}{port}{}", url.host_str().unwrap_or_default(), url.path())
        },
    )
}

/// SQLite compiles a statement afresh for each use if a bound value could change its plan, as one could wherever a table
/// has a partial index. That costs several times as much as running it. sqlx has no way to switch it off.
fn tune_sqlite() {
    use libsqlite3_sys::{
        SQLITE_CONFIG_MEMSTATUS, SQLITE_DBCONFIG_ENABLE_QPSG, sqlite3, sqlite3_api_routines, sqlite3_auto_extension,
        sqlite3_config, sqlite3_db_config,
    };
    unsafe extern "C" fn on_open(db: *mut sqlite3, _: *mut *mut c_char, _: *const sqlite3_api_routines) -> c_int {
        // SAFETY: SQLite passes an open connection, and this option takes a switch and a pointer that may be null.
        unsafe { sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_QPSG, 1 as c_int, std::ptr::null_mut::<c_int>()) }
    }
    // To count its memory, SQLite would take one lock for all threads at each allocation.
    static CONFIGURED: Once = Once::new();
    // SAFETY: this option takes a switch, and `Once` keeps other threads from starting SQLite meanwhile.
    CONFIGURED.call_once(|| _ = unsafe { sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0 as c_int) });
    // SAFETY: the function lives as long as the program, and registering it again does nothing.
    unsafe { sqlite3_auto_extension(Some(on_open)) };
}

pub fn file_url(path: &Path) -> Result<String> {
    tune_sqlite();
    sqlx::any::install_default_drivers();
    let path = path.to_str().context("its path is not Unicode; set ROUTEWATCH_HOME to one that is")?;
    Ok(format!("sqlite:{}", utf8_percent_encode(path, NON_ALPHANUMERIC)))
}

/// With `pooled`, each connection is made to that URL in the way that a pooler accepts.
fn pool(set_up: &'static str, pooled: Option<String>) -> AnyPoolOptions {
    AnyPoolOptions::new().max_connections(4).after_connect(move |db, _| {
        let pooled = pooled.clone();
        Box::pin(async move {
            if let Some(url) = pooled {
                *db = pooler::connect(&url).await?;
            }
            sqlx::raw_sql(set_up).execute(db).await.map(drop)
        })
    })
}

/// Whether the disk has room for changes of the usual size.
pub fn has_room(home: &Home) -> bool {
    tempfile::tempfile_in(home.path()).and_then(|mut probe| probe.write_all(&vec![1; 32 << 20])).is_ok()
}

impl Backend {
    pub async fn connect(home: &Home, settings: &StoreSettings) -> Result<(Self, AnyPool)> {
        let Some(url) = &settings.url else { return Self::open_file(home).await };
        sqlx::any::install_default_drivers();
        // A pool would try again until its time is up, and then not say why.
        let first = tokio::time::timeout(PATIENCE, async {
            match AnyConnection::connect(url.as_str()).await {
                Err(error) if pooler::is_refusal(&error) => Ok((pooler::connect(url.as_str()).await?, true)),
                first => Ok((first?, false)),
            }
        });
        let (mut first, is_pooled) = first.await.unwrap_or_else(|_| Err(sqlx::Error::PoolTimedOut))?;
        let encoding: String = sqlx::raw_sql("SHOW server_encoding").fetch_one(&mut first).await?.try_get(0)?;
        ensure!(encoding == "UTF8", "its encoding is {encoding}; use a database made with ENCODING 'UTF8'");
        let options = pool(SESSION, is_pooled.then(|| url.to_string())).acquire_timeout(PATIENCE);
        let pool = options.connect(if is_pooled { pooler::PLACEHOLDER } else { url.as_str() }).await?;
        pooler::check_sessions(&mut first, &pool).await?;
        first.close().await?;
        Ok((Self::Postgres(home.id().context("cannot write to routewatch's home")?.into()), pool))
    }

    async fn open_file(home: &Home) -> Result<(Self, AnyPool)> {
        // SQLite does not wait its turn to switch a new file to WAL.
        let _turn = locks::wait_for(&home.run("open.lock"))?;
        let (in_use, path) = (locks::share(&home.run(IN_USE))?, home.store());
        // SQLite gives its side files this file's mode. An existing file is not opened: closing it would drop the
        // locks that this process's other connections hold.
        match path.metadata() {
            Err(_) => drop(files::private().open(&path)?),
            Ok(file) if file.len() == 0 => notice(format!(
                "{} was empty, so a new store is begun. If it held turns, they are lost.",
                path.display()
            )),
            Ok(_) => {}
        }
        // A pool would try again until its time is up, and then not say why.
        let url = file_url(&path)?;
        let mut first = AnyConnection::connect(&url).await?;
        let pool = match sqlx::raw_sql(PRAGMAS).execute(&mut first).await {
            Ok(_) => pool(PRAGMAS, None).test_before_acquire(false).connect(&url).await,
            Err(error) => Err(error),
        };
        first.close().await?;
        Ok((Self::Sqlite(in_use.into()), pool?))
    }

    /// It reads the file alone, so it fails if the log holds anything.
    pub async fn open_frozen(home: &Home) -> Result<(Self, AnyPool)> {
        let path = home.store();
        ensure!(!path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0), "its log is not empty");
        let pool = AnyPoolOptions::new().connect(&format!("{}?mode=ro&immutable=true", file_url(&path)?)).await?;
        Ok((Self::Sqlite(File::open(path)?.into()), pool))
    }

    /// The modes in which a table can be locked happen to exclude each other just as the roles must.
    pub async fn begin(&self, pool: &AnyPool, role: Role) -> Result<Transaction<'static, Any>> {
        let mode = match role {
            Role::Spool => "ROW EXCLUSIVE",
            Role::Direct => "SHARE",
            Role::Upkeep => "ROW SHARE",
            Role::Alone => "EXCLUSIVE",
        };
        self.begin_with(pool, &format!("LOCK TABLE format IN {mode} MODE")).await
    }

    pub async fn begin_migration(&self, pool: &AnyPool) -> Result<Transaction<'static, Any>> {
        let mut db = self.begin_with(pool, MIGRATION_LOCK).await?;
        sqlx::raw_sql("CREATE TABLE IF NOT EXISTS format (version BIGINT PRIMARY KEY)").execute(&mut *db).await?;
        if let Self::Postgres(_) = self {
            sqlx::raw_sql("LOCK TABLE format IN EXCLUSIVE MODE").execute(&mut *db).await?;
        }
        Ok(db)
    }

    async fn begin_with(&self, pool: &AnyPool, lock: &str) -> Result<Transaction<'static, Any>> {
        let Self::Postgres(_) = self else { return Ok(pool.begin_with("BEGIN IMMEDIATE").await?) };
        let mut db = pool.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
        sqlx::raw_sql(AssertSqlSafe(lock)).execute(&mut *db).await?;
        Ok(db)
    }

    /// Keys that no turn has had. On SQLite they are not spent until they are used, so it must be told the last that it gave.
    pub async fn new_keys(&self, db: &mut AnyConnection, last_given: Option<i64>, count: usize) -> Result<Vec<i64>> {
        match (self, last_given) {
            (Self::Postgres(_), _) => {
                let next = sqlx::query_scalar("SELECT nextval('turn_keys') FROM generate_series(1, $1) ORDER BY 1");
                Ok(next.bind(count as i64).fetch_all(db).await?)
            }
            (Self::Sqlite(_), Some(last)) => Ok((last + 1..).take(count).collect()),
            (Self::Sqlite(_), None) => {
                let used = sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = 'turns'");
                let used: i64 = used.fetch_one(db).await?;
                Ok((used + 1..).take(count).collect())
            }
        }
    }

    /// Has the keys of `turns` go on from where those of `old_turns` have come to. It also switches off PostgreSQL's
    /// statistics for the planner, which would keep samples of users' words.
    pub fn set_up_turns(&self) -> &'static str {
        match self {
            Self::Postgres(_) => {
                "ALTER TABLE turns ALTER key DROP IDENTITY; CREATE SEQUENCE turn_keys OWNED BY turns.key;
                 ALTER TABLE turns ALTER text SET STATISTICS 0, ALTER reply SET STATISTICS 0, ALTER body SET STATISTICS 0;
                 GRANT USAGE ON SEQUENCE turn_keys TO PUBLIC;
                 SELECT setval('turn_keys', GREATEST(nextval(pg_get_serial_sequence('old_turns', 'key')),
                                                     (SELECT MAX(key) + 1 FROM old_turns)), false)"
            }
            Self::Sqlite(_) => {
                "DELETE FROM sqlite_sequence WHERE name = 'turns'; UPDATE sqlite_sequence SET name = 'turns' WHERE name = 'old_turns'"
            }
        }
    }

    /// The places for some rows' values in a statement. SQLite takes time in the square of their count if they are numbered.
    pub fn places(&self, rows: usize, columns: usize) -> String {
        let place = |number| if let Self::Sqlite(_) = self { "?".into() } else { format!("${number}") };
        let row = |row| {
            format!("({})", (1..=columns).map(|column| place(row * columns + column)).collect::<Vec<_>>().join(","))
        };
        (0..rows).map(row).collect::<Vec<_>>().join(",")
    }

    /// A migration as this database takes it. Texts compare by their bytes in both.
    pub fn spelt(&self, step: &str) -> String {
        let Self::Postgres(_) = self else { return step.into() };
        let key = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY";
        let spellings = [
            (" AUTOINCREMENT", ""),
            (" WITHOUT ROWID", ""),
            ("INTEGER PRIMARY KEY", key),
            (" TEXT", " TEXT COLLATE \"C\""),
            (" BLOB", " BYTEA"),
        ];
        spellings.into_iter().fold(step.into(), |step, (sqlite, own)| step.replace(sqlite, own))
    }
}

impl Store {
    pub fn is_shared(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    pub fn shown(&self) -> String {
        shown(&self.home, &self.settings)
    }

    /// Lets go of the files, which Windows needs before they can be deleted.
    pub async fn close(&self) {
        self.pool.close().await;
        if let Backend::Sqlite(in_use) = &self.backend {
            let _ = in_use.unlock();
        }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub(super) fn home_id(&self) -> &str {
        if let Backend::Postgres(id) = &self.backend { id } else { "" }
    }

    /// The time by a clock that all of the store's users share.
    pub(super) async fn clock(&self) -> Result<Millis> {
        let now = "SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000)::BIGINT";
        if self.is_shared() { Ok(sqlx::query_scalar(now).fetch_one(&self.pool).await?) } else { Ok(system::now()) }
    }

    /// Its size in bytes, and the most that it may have.
    pub async fn size(&self) -> Result<(u64, u64)> {
        let size = match self.backend {
            Backend::Sqlite(_) => {
                "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size".into()
            }
            Backend::Postgres(_) => {
                format!("SELECT SUM(pg_total_relation_size(name))::BIGINT FROM unnest('{{{}}}'::regclass[]) AS name", migrate::tables())
            }
        };
        let size: i64 = sqlx::query_scalar(AssertSqlSafe(size)).fetch_one(&self.pool).await?;
        Ok((size.unsigned_abs(), self.settings.max_size))
    }

    pub(super) fn has_empty_log(&self) -> bool {
        self.home.store().with_extension("db-wal").metadata().is_ok_and(|log| log.len() == 0)
    }

    /// Empties SQLite's log, where deleted rows linger. False if a reader was in the way for so many milliseconds.
    pub(super) async fn empty_log(&self, patience: u32) -> Result<bool> {
        if self.is_shared() || self.has_empty_log() {
            return Ok(true);
        }
        let mut db = self.pool.acquire().await?.detach();
        sqlx::raw_sql(AssertSqlSafe(format!("PRAGMA busy_timeout = {patience}"))).execute(&mut db).await?;
        let deadline = Instant::now() + Duration::from_millis(patience.into());
        // SQLite waits for readers and writers, but gives up at once while another process is emptying the log too.
        loop {
            let busy: i64 = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut db).await?;
            if busy == 0 || Instant::now() >= deadline {
                db.close().await?;
                return Ok(busy == 0);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Writes the files afresh, so that they hold nothing that has been deleted. Without room for that, SQLite's is wiped.
    pub(super) async fn compact(&self) -> Result<()> {
        let unfinished = |cause: String| {
            anyhow!("the rows are deleted, but the store's files may still hold them: {cause}. Run `purge` again")
        };
        // To any other role, VACUUM only warns.
        let may_rewrite = "SELECT 1 FROM pg_class, pg_database WHERE pg_class.oid = 'turns'::regclass
            AND datname = current_database() AND (pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE'))";
        if self.is_shared() && sqlx::query(may_rewrite).fetch_optional(&self.pool).await?.is_none() {
            return Err(unfinished("only the role that owns the tables can rewrite them".into()));
        }
        let vacuum =
            if self.is_shared() { format!("VACUUM (FULL, ANALYZE) {}", migrate::tables()) } else { "VACUUM".into() };
        if let Err(error) = sqlx::raw_sql(AssertSqlSafe(vacuum)).execute(&self.pool).await {
            let error = anyhow::Error::from(error);
            if self.is_shared() || Fault::of(&error) != Some(Fault::DiskFull) {
                return Err(unfinished(error.to_string()));
            }
            let is_wiped = self.wipe().await.map_err(|error| unfinished(error.to_string()))?;
            ensure!(is_wiped, unfinished("another program is using it".into()));
        }
        ensure!(self.empty_log(30_000).await?, unfinished("another program is reading it".into()));
        Ok(())
    }
}
