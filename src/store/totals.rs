//! The `totals` table, which holds the metrics' counters.

use anyhow::Result;

use super::Store;
use super::change::Change;
use super::rows::row;
use crate::routing::stats::totals::{Counter, Total, Totals};

impl Change {
    pub(super) async fn add_totals(&mut self, totals: &Totals) -> Result<()> {
        let row =
            |total: &Total| row![total.counter.to_string(), serde_json::json!(total.labels).to_string(), total.value];
        let upsert = "INSERT INTO totals (counter, labels, value) VALUES {rows}
                      ON CONFLICT (counter, labels) DO UPDATE SET value = totals.value + excluded.value";
        self.write(upsert, totals.sorted().into_iter().map(row).collect()).await
    }
}

impl Store {
    /// They come in the order in which each was first counted.
    pub async fn totals(&self) -> Result<Vec<Total>> {
        let rows: Vec<(String, String, i64)> =
            sqlx::query_as("SELECT counter, labels, value FROM totals ORDER BY key").fetch_all(&self.pool).await?;
        let total = |(counter, labels, value): (String, String, i64)| {
            Ok(Total { counter: super::parsed(&counter)?, labels: serde_json::from_str(&labels)?, value })
        };
        rows.into_iter().map(total).collect()
    }

    pub async fn events_dropped(&self) -> Result<i64> {
        let totals = self.totals().await?;
        Ok(totals.iter().filter(|total| total.counter == Counter::EventsDropped).map(|total| total.value).sum())
    }
}
