//! What homes that share a store need to know of each other.

use anyhow::Result;

use super::Store;
use crate::routing::{Millis, SECOND};

/// A monitor shows itself this often, and counts as gone after [`ABSENCE`].
pub const HEARTBEAT: Millis = 3 * SECOND;
pub(super) const ABSENCE: Millis = 15 * SECOND;

impl Store {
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
