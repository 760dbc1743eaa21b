//! A server may list different tools to different callers, as by their plans. None of those lists is "the latest".

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Filter, ServerRecord, Store};
use crate::routing::catalog::Catalog;
use crate::routing::{DAY, Millis};

/// A list that no turn has had for this long, while the server was in use, is taken to be gone.
const DISUSE: Millis = 3 * DAY;
const MOST_LISTS: usize = 20;

/// For each server and catalogue, the times of its first turn and of its last.
type Spans = BTreeMap<String, BTreeMap<String, (Millis, Millis)>>;

impl Store {
    /// All that a server offers to anyone: its latest catalogue, with the tools of those that are in use beside it.
    pub async fn offers(&self, servers: &[ServerRecord], filter: &Filter) -> Result<BTreeMap<String, Arc<Catalog>>> {
        let latest = servers.iter().filter_map(|server| Some((server.name.clone(), server.catalog.clone()?)));
        let mut offers: BTreeMap<String, Arc<Catalog>> = latest.collect();
        if servers.iter().all(|server| server.catalog_version <= 1) {
            return Ok(offers);
        }
        for (server, spans) in self.spans(filter).await? {
            let Some(latest) = offers.get_mut(&server) else { continue };
            let Some(&(began, _)) = spans.get(latest.hash()) else { continue };
            let since = spans.values().map(|(_, last)| last - DISUSE).fold(began, Millis::max);
            let mut tools = latest.tools().to_vec();
            for (hash, _) in spans.iter().filter(|(_, (_, last))| *last > since).take(MOST_LISTS) {
                tools.extend(self.catalog(hash).await?.iter().flat_map(|catalog| catalog.tools().to_vec()));
            }
            *latest = Catalog::with_instructions(tools, latest.instructions().map(Into::into)).into();
        }
        Ok(offers)
    }

    async fn spans(&self, filter: &Filter) -> Result<Spans> {
        let (mut rollups, mut spans) = (self.rollups(filter.since).await?, Spans::new());
        while let Some(rollup) = rollups.next().await? {
            rollup.each_group(filter, |pair, turns| {
                let Some(hash) = pair.catalog else { return };
                let span = spans.entry(pair.server).or_default().entry(hash).or_insert((Millis::MAX, Millis::MIN));
                turns.iter().for_each(|turn| *span = (span.0.min(turn.at), span.1.max(turn.at)));
            });
        }
        Ok(spans)
    }
}
