//! The store's format version, and the steps that bring an older store up to it.

use anyhow::{Context, Result};
use sqlx::AnyConnection;

use super::Store;
use super::change::Change;
use crate::routing::privacy::redact::redact_command_line;
use crate::system;

/// Step N makes format N. A step that has been released is never edited.
pub const STEPS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
    include_str!("migrations/7.sql"),
    include_str!("migrations/8.sql"),
    include_str!("migrations/9.sql"),
    include_str!("migrations/10.sql"),
];

/// The steps that the store has yet to take. A store that has taken unknown ones is refused.
pub async fn missing_steps<'a>(db: &mut AnyConnection, steps: &'a [&'static str]) -> Result<&'a [&'static str]> {
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format").fetch_one(db).await?;
    usize::try_from(found).ok().and_then(|found| steps.get(found..)).with_context(|| {
        format!("the store has format {found} and this routewatch reads up to {}; upgrade routewatch", steps.len())
    })
}

impl Store {
    /// A store that is up to date is only read.
    pub(super) async fn migrate(&self) -> Result<()> {
        if missing_steps(&mut *self.pool.acquire().await?, STEPS).await.is_ok_and(<[_]>::is_empty) {
            return Ok(());
        }
        self.migrate_to(STEPS).await
    }

    /// In one change, so that a step that fails leaves the store as it was, and of several processes one does it.
    pub(super) async fn migrate_to(&self, steps: &[&'static str]) -> Result<()> {
        let mut change = Change { db: self.backend.begin_migration(&self.pool).await?, backend: self.backend.clone() };
        let missing = missing_steps(&mut change.db, steps).await?;
        for (step, version) in missing.iter().zip(steps.len() - missing.len() + 1..) {
            change.run(format!("{}\nINSERT INTO format VALUES ({version})", self.backend.spelt(step))).await?;
            match version {
                7 => change.begin_keeping().await?,
                9 => change.convert_turns().await?,
                10 => {
                    change.clean_commands().await?;
                    change.retire_old_verdicts().await?;
                }
                _ => {}
            }
            // The planner's statistics would keep samples of users' words.
            if version == 9 && self.is_shared() {
                let columns = ["text", "reply", "body"].map(|column| format!("ALTER {column} SET STATISTICS 0"));
                change.run(format!("ALTER TABLE turns {}", columns.join(", "))).await?;
            }
        }
        if !missing.is_empty() && steps == STEPS {
            change.rebuild().await?;
        }
        change.commit().await
    }
}

impl Change {
    /// Up to format 9, a server's command lost only what looked like a secret.
    async fn clean_commands(&mut self) -> Result<()> {
        let select = sqlx::query_as("SELECT name, command FROM servers WHERE command IS NOT NULL");
        let servers: Vec<(String, String)> = select.fetch_all(&mut *self.db).await?;
        for (name, command) in servers {
            let update = sqlx::query("UPDATE servers SET command = $1 WHERE name = $2");
            update.bind(redact_command_line(&command)).bind(name).execute(&mut *self.db).await?;
        }
        Ok(())
    }

    /// Retention counts from the upgrade for the turns that were stored without it.
    async fn begin_keeping(&mut self) -> Result<()> {
        let now = system::now();
        sqlx::query("INSERT INTO origin VALUES ($1, $2)")
            .bind(system::unique_id())
            .bind(now)
            .execute(&mut *self.db)
            .await?;
        self.run(format!("UPDATE turns SET kept_from = {now}")).await
    }
}
