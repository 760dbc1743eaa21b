//! The store's format version, and the steps that bring an older store up to it.

use anyhow::{Result, bail};
use sqlx::AnyConnection;

/// Step N makes format N. A step that has been released is never edited.
pub const STEPS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
];

/// Call it inside a transaction, so that a step that fails leaves the store as it was.
pub async fn migrate(db: &mut AnyConnection, steps: &[&'static str]) -> Result<()> {
    sqlx::raw_sql("CREATE TABLE IF NOT EXISTS format (version BIGINT PRIMARY KEY)").execute(&mut *db).await?;
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format").fetch_one(&mut *db).await?;
    let Some(missing) = usize::try_from(found).ok().and_then(|found| steps.get(found..)) else {
        bail!("it has format {found} and this routewatch reads up to {}; upgrade routewatch", steps.len());
    };
    for (&step, version) in missing.iter().zip(found + 1..) {
        sqlx::raw_sql(step).execute(&mut *db).await?;
        sqlx::query("INSERT INTO format VALUES ($1)").bind(version).execute(&mut *db).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sqlx::Connection;

    use super::*;

    #[tokio::test]
    async fn a_store_of_format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let home = crate::config::Home::at(folder.path());
        sqlx::any::install_default_drivers();
        let mut db = AnyConnection::connect(&format!("sqlite:{}?mode=rwc", home.store().display())).await.unwrap();
        migrate(&mut db, &STEPS[..1]).await.unwrap();
        let rows = "INSERT INTO turns (key, id, source, text, at, last_at) VALUES (1, 'a', 'api', 'rename it', 5, 5);
        INSERT INTO pairs (turn, server, at, route, calls, state, due_at) VALUES (1, 'files', 5, 'none', '[]', 'done', 0);
        INSERT INTO replays VALUES (1, 'files', 'lexical', 6, 1.0, 'move_file', 'missed', NULL)";
        sqlx::raw_sql(rows).execute(&mut db).await.unwrap();
        db.close().await.unwrap();
        let tallies = crate::store::Store::open(&home).await.unwrap().tallies(0).await.unwrap();
        assert_eq!(tallies.values().next().unwrap().ratio(crate::routing::rates::Rate::HostToNone), Some(1.0));
    }

    #[tokio::test]
    async fn only_missing_steps_run_and_a_newer_store_is_refused() {
        sqlx::any::install_default_drivers();
        let mut db = AnyConnection::connect("sqlite::memory:").await.unwrap();
        let steps = ["CREATE TABLE t (a BIGINT); INSERT INTO t VALUES (1)", "UPDATE t SET a = a + 1"];
        for known in [1, 2, 2] {
            migrate(&mut db, &steps[..known]).await.unwrap();
        }
        assert_eq!(sqlx::query_scalar::<_, i64>("SELECT a FROM t").fetch_all(&mut db).await.unwrap(), [2]);
        let error = migrate(&mut db, &steps[..1]).await.unwrap_err();
        assert_eq!(error.to_string(), "it has format 2 and this routewatch reads up to 1; upgrade routewatch");
    }
}
