//! Running totals. They are the metrics' counters, and so only ever grow.

use foldhash::HashMap;

use crate::routing::model::event::Ending;
use crate::routing::named;

/// The label of a tool that no catalogue has: a model can make up any name.
pub const UNLISTED: &str = "(unlisted)";
/// The label of the tools, servers, agents and models that come after the limit on labels is reached.
pub const OTHER: &str = "(other)";
/// For each server.
pub const MOST_TOOL_LABELS: usize = 1000;
/// The upper bounds of the latency buckets, in microseconds.
pub const LATENCY_BOUNDS: [i64; 10] =
    [1_000, 5_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000, 30_000_000, 120_000_000];

pub fn latency_seconds() -> Vec<f64> {
    LATENCY_BOUNDS.map(|micros| micros as f64 / 1e6).into()
}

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

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Total {
    pub counter: Counter,
    pub labels: Vec<String>,
    pub value: i64,
}

/// What one change adds.
#[derive(Debug, Default)]
pub struct Totals {
    /// The key is the counter's name and its labels, parted by a byte that no text holds.
    sums: HashMap<Vec<u8>, Total>,
    key: Vec<u8>,
}

impl Totals {
    pub fn add(&mut self, counter: Counter, labels: &[&str], value: i64) {
        debug_assert_eq!(labels.len(), counter.label_names().len());
        self.key.clear();
        for part in std::iter::once(&counter.into()).chain(labels) {
            self.key.extend(part.as_bytes());
            self.key.push(0xff);
        }
        if let Some(total) = self.sums.get_mut(&self.key) {
            total.value += value;
        } else if value > 0 {
            let labels = labels.iter().map(|&label| label.into()).collect();
            self.sums.insert(self.key.clone(), Total { counter, labels, value });
        }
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

    pub fn sorted(&self) -> Vec<&Total> {
        let mut totals: Vec<&Total> = self.sums.values().collect();
        totals.sort();
        totals
    }
}
