//! The store's format version, and the steps that bring an older store up to it.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use sqlx::AnyConnection;

use super::Store;
use super::change::Change;
use super::rows::row;
use super::upgrade::OLD_TABLES;
use crate::routing::privacy::redact::redact_command_line;
use crate::system;

/// A format's number, and the statements that make it of the format before.
pub type Step = (usize, &'static str);

/// There is a step for each released format. What a released step leaves in the store must never change.
pub const STEPS: &[Step] = &[
    (7, include_str!("migrations/7.sql")),
    (9, include_str!("migrations/9.sql")),
    (10, include_str!("migrations/10.sql")),
];

/// The format that this release migrates a store to.
pub const FORMAT: usize = STEPS[STEPS.len() - 1].0;

/// The tables that the steps leave, with commas between them.
pub fn tables() -> String {
    let statements = STEPS.iter().flat_map(|(_, step)| step.split("CREATE TABLE ").skip(1));
    let names: BTreeSet<&str> = statements.filter_map(|rest| rest.split(' ').next()).collect();
    Vec::from_iter(names.into_iter().filter(|name| !OLD_TABLES.contains(name))).join(",")
}

/// The steps that the store has yet to take. A store that has taken unknown ones is refused.
pub async fn missing_steps<'a>(db: &mut AnyConnection, steps: &'a [Step]) -> Result<&'a [Step]> {
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format").fetch_one(db).await?;
    match steps.iter().position(|(format, _)| *format as i64 == found) {
        Some(place) => Ok(&steps[place + 1..]),
        None if found == 0 => Ok(steps),
        None if found < FORMAT as i64 => bail!("the store has format {found}, which no release has had; move it aside"),
        None => bail!("the store has format {found} and this routewatch reads up to {FORMAT}; upgrade routewatch"),
    }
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
    pub(super) async fn migrate_to(&self, steps: &[Step]) -> Result<()> {
        let mut change = Change { db: self.backend.begin_migration(&self.pool).await?, backend: self.backend.clone() };
        let missing = missing_steps(&mut change.db, steps).await?;
        for &(version, step) in missing {
            change.run(format!("{}\nINSERT INTO format VALUES ({version})", self.backend.spelt(step))).await?;
            match version {
                7 => {
                    change
                        .write("INSERT INTO origin VALUES {rows}", vec![row![system::unique_id(), system::now()]])
                        .await?
                }
                9 => change.convert_turns().await?,
                10 => {
                    if self.is_shared() {
                        // PostgreSQL's statistics for its planner would keep samples of users' words.
                        change.run("ALTER TABLE spans ALTER body SET STATISTICS 0".into()).await?;
                    }
                    change.clean_commands().await?;
                    change.retire_old_verdicts().await?;
                    change.mark_named_servers().await?;
                }
                _ => {}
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
}
