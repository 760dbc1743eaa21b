//! Running totals. They are the metrics' counters, and so only ever grow.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::AnyConnection;

use super::Store;
use crate::routing::event::Ending;
use crate::routing::named;

/// The label of a tool that no catalogue has: a model can make up any name.
pub const UNLISTED: &str = "(unlisted)";
/// The upper bounds of the latency buckets, in microseconds.
pub const LATENCY_BOUNDS: [i64; 10] =
    [1_000, 5_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000, 30_000_000, 120_000_000];

named! {
    Counter { Turns, Replays, ToolCalls, Confusions, Skips, EventsDropped, LatencyBucket, LatencyMicros, ToolLatencyBucket, ToolLatencyMicros, ShadowRequests, ShadowTokens }
}

impl Counter {
    pub fn label_names(self) -> &'static [&'static str] {
        match self {
            Self::Turns => &["server", "host", "source", "route"],
            Self::Replays => &["server", "host", "source", "shadow", "route", "verdict"],
            Self::ToolLatencyBucket => &["server", "tool", "outcome", "bound"],
            Self::ToolCalls | Self::ToolLatencyMicros => &["server", "tool", "outcome"],
            Self::Confusions => &["server", "shadow", "host_tool", "shadow_tool"],
            Self::Skips => &["server", "reason"],
            Self::EventsDropped => &[],
            Self::ShadowRequests => &["shadow"],
            Self::ShadowTokens => &["shadow", "direction"],
            Self::LatencyBucket => &["server", "bound"],
            Self::LatencyMicros => &["server"],
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Total {
    pub counter: Counter,
    pub labels: Vec<String>,
    pub value: i64,
}

/// What one transaction adds.
#[derive(Debug, Default)]
pub(super) struct Totals(BTreeMap<(Counter, String), i64>);

impl Totals {
    pub fn add(&mut self, counter: Counter, labels: &[&str], value: i64) {
        debug_assert_eq!(labels.len(), counter.label_names().len());
        *self.0.entry((counter, serde_json::json!(labels).to_string())).or_default() += value;
    }

    pub fn add_call(&mut self, server: &str, listed_tool: Option<&str>, ending: &Ending) {
        let call = [server, listed_tool.unwrap_or(UNLISTED), ending.outcome.into()];
        self.add(Counter::ToolCalls, &call, 1);
        if let Some(micros) = ending.micros {
            let bound = LATENCY_BOUNDS.into_iter().find(|&bound| micros <= bound).unwrap_or(i64::MAX).to_string();
            self.add(Counter::LatencyBucket, &[server, &bound], 1);
            self.add(Counter::LatencyMicros, &[server], micros);
            self.add(Counter::ToolLatencyBucket, &[call[0], call[1], call[2], &bound], 1);
            self.add(Counter::ToolLatencyMicros, &call, micros);
        }
    }

    pub async fn save(&self, db: &mut AnyConnection) -> Result<()> {
        for ((counter, labels), &value) in self.0.iter().filter(|(_, value)| **value > 0) {
            sqlx::query(
                "INSERT INTO totals (counter, labels, value) VALUES ($1, $2, $3)
                 ON CONFLICT (counter, labels) DO UPDATE SET value = totals.value + $3",
            )
            .bind(counter.to_string())
            .bind(labels)
            .bind(value)
            .execute(&mut *db)
            .await?;
        }
        Ok(())
    }
}

impl Store {
    /// In the order in which each was first counted.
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
