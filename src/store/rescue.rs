//! A damaged SQLite file is kept aside, never deleted. What can still be read of it goes into a new one.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use super::backend::{IN_USE, Role, file_url};
use super::fault::{Fault, SUSPECT};
use super::migrate::{self, STEPS};
use super::rows::row;
use super::{Store, codec, derived};
use crate::config::{Home, Settings};
use crate::system::{self, files, locks, notice};

const ASIDE: &str = "store.damaged-";
const DRAFT: &str = "rescue";
const ROWS_AT_ONCE: i64 = 64;
/// Where a table's end cannot be read, it is taken to have come after so many fruitless tries.
const FRUITLESS: u32 = 200;
/// A header that claims more than this is damaged itself.
const LONGEST_RESTORED: u64 = 1 << 40;
const PATIENCE: Duration = Duration::from_secs(15);

/// What has lost the rows that it rests on goes. What was saved may name turns that were lost, so new turns get keys far
/// beyond any that those can have had.
const MEND: &str = "
    DELETE FROM leases;
    DELETE FROM origin WHERE rowid > (SELECT MIN(rowid) FROM origin);
    UPDATE servers SET catalog = NULL WHERE catalog NOT IN (SELECT hash FROM catalogs);
    DELETE FROM sqlite_sequence WHERE name = 'turns';
    INSERT INTO sqlite_sequence SELECT 'turns', COALESCE(MAX(key), 0) + 1000000000 FROM turns";

/// The damaged stores that lie in a home, and their side files.
pub fn files_aside(home: &Home) -> Vec<PathBuf> {
    let files = fs::read_dir(home.path()).into_iter().flatten().flatten();
    files.filter(|file| file.file_name().to_string_lossy().starts_with(ASIDE)).map(|file| file.path()).collect()
}

/// The damaged stores alone.
pub fn kept_aside(home: &Home) -> Vec<PathBuf> {
    files_aside(home).into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "db")).collect()
}

/// A monitor lets go of the store once it is suspect. Nothing is moved while anyone has it open.
pub async fn examine(home: &Home) -> Result<()> {
    let asked = Instant::now();
    let _alone = loop {
        match locks::take_alone(&home.run(IN_USE))? {
            _ if !home.run(SUSPECT).exists() => return Ok(()),
            Some(alone) => break alone,
            None => ensure!(
                asked.elapsed() < PATIENCE,
                "it may be damaged, and another routewatch has it open; end that one"
            ),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    if home.store().exists() {
        // Closing a damaged store may write its log into it, so the copy that is kept is made first.
        let aside = home.path().join(format!("{ASIDE}{}.db", system::now()));
        let replaced = replace_if_damaged(home, &aside).await;
        let has_log = |path: &Path| path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0);
        // After a failure the copy stays only if the store is no longer the same, or each try would leave another.
        if !replaced.as_ref().map_or_else(|_| has_log(&aside) && !has_log(&home.store()), |is_replaced| *is_replaced) {
            beside(&aside, &aside, |copy, _| fs::remove_file(copy))?;
        }
        let _ = fs::remove_dir_all(home.run(DRAFT));
        replaced?;
    }
    Ok(fs::remove_file(home.run(SUSPECT))?)
}

/// Does something with a database's file and with each side file that it has.
fn beside(from: &Path, to: &Path, act: impl Fn(&Path, &Path) -> std::io::Result<()>) -> std::io::Result<()> {
    let named = |path: &Path, ending| PathBuf::from(format!("{}{ending}", path.display()));
    let present = ["-shm", "-wal", ""].into_iter().filter(|ending| named(from, ending.to_owned()).exists());
    present.into_iter().try_for_each(|ending| act(&named(from, ending), &named(to, ending)))
}

async fn is_sound(path: &Path) -> Result<bool> {
    let mut db = AnyConnection::connect(&file_url(path)?).await?;
    let checked = check(&mut db).await;
    db.close().await?;
    match checked {
        Err(error) if Fault::of(&error) == Some(Fault::Corrupt) => Ok(false),
        checked => checked,
    }
}

/// SQLite's own check does not look inside a turn.
async fn check(db: &mut AnyConnection) -> Result<bool> {
    let found: String = sqlx::query_scalar("PRAGMA integrity_check(1)").fetch_one(&mut *db).await?;
    if found == "ok" && migrate::missing_steps(db, STEPS).await.is_ok_and(<[_]>::is_empty) {
        let mut last_key = 0;
        while let Some(rows) = codec::next_rows(db, &mut last_key).await? {
            rows.iter().try_for_each(|row| codec::turn_from(row).map(drop))?;
        }
    }
    Ok(found == "ok")
}

/// SQLite reads nothing of a file that is shorter than its header says, so the missing pages are put back as zeros.
fn restore_length(path: &Path) -> std::io::Result<()> {
    let (file, mut header) = (fs::File::options().read(true).write(true).open(path)?, Vec::new());
    (&file).take(32).read_to_end(&mut header)?;
    let [.., high, low, _, _, _, _, _, _, _, _, _, _, a, b, c, d] = header[..] else { return Ok(()) };
    let length = u64::from(u16::from_be_bytes([high, low])) * u64::from(u32::from_be_bytes([a, b, c, d]));
    let is_cut =
        header.starts_with(b"SQLite format 3\0") && (file.metadata()?.len()..LONGEST_RESTORED).contains(&length);
    if is_cut { file.set_len(length) } else { Ok(()) }
}

/// If it fails, the store is still in its place.
async fn replace_if_damaged(home: &Home, aside: &Path) -> Result<bool> {
    beside(&home.store(), aside, |from, to| fs::copy(from, to).map(drop))?;
    if is_sound(&home.store()).await? {
        return Ok(false);
    }
    restore_length(&home.store())?;
    let draft = Home::at(home.run(DRAFT));
    let _ = fs::remove_dir_all(draft.path());
    files::create_private_dir(draft.path())?;
    let store = Store::unmigrated(&draft, &Settings::default().store).await?;
    let saved = salvage(&store, &home.store()).await;
    store.close().await;
    let saved = saved?;
    beside(&home.store(), aside, |damaged, _| {
        if damaged == home.store() { Ok(()) } else { files::patiently(|| fs::remove_file(damaged)) }
    })?;
    files::patiently(|| fs::rename(draft.store(), home.store()))?;
    notice(format!(
        "the store was damaged, and is kept as {}. A new one has the {saved} turns that could be read.",
        aside.display()
    ));
    Ok(true)
}

/// Gives `None` if the part that was read is damaged, or is not as the format has it.
fn unless_damaged<T>(read: Result<T, sqlx::Error>) -> Result<Option<T>> {
    let is_misshapen = matches!(&read, Err(sqlx::Error::Database(refusal)) if refusal.code().as_deref() == Some("1"));
    match read.map_err(anyhow::Error::from) {
        Err(error) if is_misshapen || Fault::of(&error) == Some(Fault::Corrupt) => Ok(None),
        read => read.map(Some),
    }
}

/// The rows are copied in the damaged store's own format, and then migrated. Returns how many turns were saved.
async fn salvage(new: &Store, damaged: &Path) -> Result<usize> {
    let mut old = AnyConnection::connect(&file_url(damaged)?).await?;
    let missing = migrate::missing_steps(&mut old, STEPS).await;
    old.close().await?;
    let missing = missing.or_else(|error| if error.is::<sqlx::Error>() { Ok(&[][..]) } else { Err(error) })?;
    new.migrate_to(&STEPS[..STEPS.len() - missing.len()]).await?;

    let mut db = new.pool.acquire().await?;
    let attached = sqlx::query("ATTACH $1 AS old").bind(damaged.to_string_lossy().as_ref()).execute(&mut *db).await;
    if unless_damaged(attached)?.is_some() {
        sqlx::raw_sql("PRAGMA synchronous = OFF").execute(&mut *db).await?;
        let tables =
            "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT IN ('format', 'sqlite_sequence')";
        for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut *db).await? {
            if !derived::TABLES.contains(&table.as_str()) {
                copy_table(&mut db, &table).await?;
            }
        }
        sqlx::raw_sql("DETACH old; PRAGMA synchronous = FULL").execute(&mut *db).await?;
    }
    new.migrate_to(STEPS).await?;
    let saved = mend(new).await?;
    // Only the file itself is moved into place, and connections that close together may each leave the log to the other.
    ensure!(new.empty_log(10_000).await?, "the new store's log could not be written into it; run this again");
    Ok(saved)
}

/// Deletes the turns that cannot be read, and derives all else from the others. Returns how many of those are measured.
async fn mend(store: &Store) -> Result<usize> {
    let mut change = store.change(Role::Alone).await?;
    change.run(MEND.into()).await?;
    let (mut unreadable, mut servers) = (Vec::new(), BTreeSet::new());
    let (mut last_key, mut saved) = (0, 0);
    while let Some(rows) = codec::next_rows(&mut change.db, &mut last_key).await? {
        for row in rows {
            let Ok(turn) = codec::turn_from(&row) else {
                unreadable.push(row![row.try_get::<i64, _>("key")?]);
                continue;
            };
            saved += usize::from(!turn.pairs.is_empty());
            servers.extend(turn.pairs.into_iter().map(|pair| pair.server));
        }
    }
    change.write("DELETE FROM turns WHERE key IN (VALUES {rows})", unreadable).await?;
    let servers = servers.into_iter().map(|name| row![name]).collect();
    change.write("INSERT OR IGNORE INTO servers (name) VALUES {rows}", servers).await?;
    change.rebuild().await?;
    change.commit().await?;
    Ok(saved)
}

async fn copy_table(db: &mut AnyConnection, table: &str) -> Result<()> {
    let bound =
        |end| sqlx::query_scalar::<_, Option<i64>>(AssertSqlSafe(format!("SELECT {end}(rowid) FROM old.{table}")));
    let end = unless_damaged(bound("MAX").fetch_one(&mut *db).await)?;
    let (mut from, mut fruitless) = (unless_damaged(bound("MIN").fetch_one(&mut *db).await)?.flatten().unwrap_or(0), 0);
    while end.map_or(fruitless < FRUITLESS, |end| end.is_some_and(|end| from <= end) && fruitless < 100 * FRUITLESS) {
        let next = from.saturating_add(ROWS_AT_ONCE);
        let copy =
            format!("INSERT OR IGNORE INTO main.{table} SELECT * FROM old.{table} WHERE rowid >= $1 AND rowid < $2");
        let copied = sqlx::query(AssertSqlSafe(copy)).bind(from).bind(next).execute(&mut *db).await;
        let is_fruitful = unless_damaged(copied)?.is_some_and(|copied| copied.rows_affected() > 0);
        (from, fruitless) = (next, if is_fruitful { 0 } else { fruitless + 1 });
    }
    Ok(())
}
