//! What homes that share a store need to know of each other.

use std::fs;

use anyhow::{Context, Result, bail};

use super::Store;
use crate::routing::{Millis, SECOND};
use crate::system::{files, notice};

/// A monitor shows itself this often, and counts as gone after [`ABSENCE`].
pub const HEARTBEAT: Millis = 3 * SECOND;
pub(super) const ABSENCE: Millis = 15 * SECOND;

impl Store {
    /// For a monitor. From then on the spool goes into no other store, though a command lacks the `url` or has another.
    pub async fn adopt_spool(&self) -> Result<()> {
        let (note, foreign) = (self.home.team(), self.foreign_spool().await?);
        match foreign {
            Some(problem) if !self.is_shared() => bail!(problem),
            None if note.exists() || !self.is_shared() => Ok(()),
            _ => files::replace(&note, format!("{} {}", self.origin().await?.0, self.shown()).as_bytes())
                .with_context(|| format!("cannot write {}", note.display())),
        }
    }

    /// Why this store must leave the home's spool alone, and the cure.
    pub(super) async fn foreign_spool(&self) -> Result<Option<String>> {
        let (note, own) = (fs::read_to_string(self.home.team()).unwrap_or_default(), self.home.store());
        let other = match (note.split_once(' '), self.is_shared()) {
            (Some((_, team)), false) => {
                let cure =
                    format!("Set that `url` under [store], or delete {} to leave the team", self.home.team().display());
                return Ok(Some(format!("this home records in {team}, so its spool is left alone. {cure}.")));
            }
            (Some((id, team)), true) if id != self.origin().await?.0 => format!("another store, at {team}"),
            (None, true) if own.exists() => own.display().to_string(),
            _ => return Ok(None),
        };
        let cure = "To change over, run `routewatch stop` and `routewatch serve --once`";
        Ok(Some(format!("this home records in {other}, so its spool is left alone. {cure}.")))
    }

    pub async fn mention_foreign_spool(&self) -> Result<()> {
        self.foreign_spool().await.map(|problem| problem.into_iter().for_each(notice))
    }

    pub async fn show_presence(&self) -> Result<()> {
        if self.is_shared() {
            let seen = sqlx::query("INSERT INTO homes VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET seen_at = $2");
            seen.bind(self.home_id()).bind(self.clock().await?).execute(&self.pool).await?;
        }
        Ok(())
    }

    /// Lets the others take over this home's leases and exports at once.
    pub async fn leave(&self) -> Result<()> {
        let steps = [
            "DELETE FROM homes WHERE id = $1",
            "DELETE FROM leases WHERE home = $1",
            "UPDATE exporters SET at = 0 WHERE home = $1",
        ];
        for step in steps.into_iter().filter(|_| self.is_shared()) {
            sqlx::query(step).bind(self.home_id()).execute(&self.pool).await?;
        }
        Ok(())
    }

    /// One home at a time exports the store's figures in a given way, so that a sum over monitors counts them once. It
    /// keeps that right until it is gone, or has not used it for `patience`. Returns how often the right has changed hands.
    pub async fn claim_export(&self, way: &str, patience: Millis) -> Result<Option<i64>> {
        if !self.is_shared() {
            return Ok(Some(0));
        }
        self.show_presence().await?;
        let claim = sqlx::query_scalar(
            "INSERT INTO exporters VALUES ($1, $2, $3, 0) ON CONFLICT (way) DO UPDATE
             SET home = $2, at = $3, handovers = exporters.handovers + CASE WHEN exporters.home = $2 THEN 0 ELSE 1 END
             WHERE exporters.home = $2 OR ABS($3 - exporters.at) > $4
                OR ($3 - exporters.at > $5 AND NOT EXISTS (SELECT 1 FROM homes WHERE id = exporters.home AND seen_at > $3 - $5))
             RETURNING handovers",
        );
        let claim = claim.bind(way).bind(self.home_id()).bind(self.clock().await?).bind(patience).bind(ABSENCE);
        Ok(claim.fetch_optional(&self.pool).await?)
    }

    /// The store's own id, and when its counters began.
    pub async fn origin(&self) -> Result<(String, Millis)> {
        Ok(sqlx::query_as("SELECT id, at FROM origin").fetch_one(&self.pool).await?)
    }
}
