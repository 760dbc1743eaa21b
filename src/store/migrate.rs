//! The store's format version, and the steps that bring an older store up to it.

use anyhow::{Result, bail};
use sqlx::AnyConnection;

/// Step N makes format N. A step that has been released is never edited.
pub const STEPS: &[&str] = &[include_str!("migrations/1.sql")];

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
