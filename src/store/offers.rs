//! A server may list different tools in different projects or to different callers. None of those lists is "the latest".

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Filter, ServerRecord, Store};
use crate::routing::Millis;
use crate::routing::assemble::fitting;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::lists::{Lists, Sighting, Use};
use crate::routing::model::records::Draft;

/// Only this many of a server's catalogues are compared, those of its latest turns.
const MOST_CATALOGS: usize = 1000;

/// By a catalogue's hash, how many turns had it, and the times of the first and the last.
type Uses = BTreeMap<String, (u64, (Millis, Millis))>;

impl Store {
    /// All that each server offers now.
    pub async fn offers(&self, servers: &[ServerRecord], filter: &Filter) -> Result<BTreeMap<String, Arc<Catalog>>> {
        let mut lists = self.lists(servers, filter).await?;
        let offer = |server: &ServerRecord| {
            let offered = lists.remove(&server.name).and_then(|lists| lists.offered());
            Some((server.name.clone(), offered.or(server.catalog.clone())?))
        };
        Ok(servers.iter().filter_map(offer).collect())
    }

    /// The lists that each server's turns and connections have had, and its latest.
    pub async fn lists(&self, servers: &[ServerRecord], filter: &Filter) -> Result<BTreeMap<String, Lists>> {
        let has_several = |server: &ServerRecord| server.catalog_version > 1;
        let mut uses = if servers.iter().any(has_several) { self.uses(filter).await? } else { BTreeMap::new() };
        let mut lists = BTreeMap::new();
        for server in servers {
            let (listings, uses) = match has_several(server) {
                true => self.sightings(server.name.clone(), uses.remove(&server.name).unwrap_or_default()).await?,
                false => Default::default(),
            };
            let latest = server.catalog.clone().map(|catalog| (catalog, server.catalog_at));
            lists.insert(server.name.clone(), Lists::of(listings, uses, latest));
        }
        Ok(lists)
    }

    /// Whether one of the server's latest connections came through a proxy.
    pub async fn has_callers(&self, server: &str) -> Result<bool> {
        let server = server.to_owned();
        self.read(move |draft: &mut Draft| fitting::listers(draft, &server).iter().any(|one| one.is_caller())).await
    }

    async fn sightings(&self, server: String, uses: Uses) -> Result<(Vec<Sighting>, Vec<Use>)> {
        let mut uses = Vec::from_iter(uses);
        uses.sort_by_key(|(_, (_, (_, last)))| Reverse(*last));
        let rule = move |draft: &mut Draft| {
            let listings = fitting::sightings(draft, &server, usize::MAX);
            let latest = uses.iter().take(MOST_CATALOGS);
            (listings, latest.filter_map(|(hash, (turns, span))| Some((draft.catalog(hash)?, *turns, *span))).collect())
        };
        self.read(rule).await
    }

    async fn uses(&self, filter: &Filter) -> Result<BTreeMap<String, Uses>> {
        let mut uses = BTreeMap::<String, Uses>::new();
        self.each_group(filter, |pair, turns| {
            let Some(hash) = pair.catalog.filter(|_| pair.is_first) else { return };
            let (count, span) =
                uses.entry(pair.server).or_default().entry(hash).or_insert((0, (Millis::MAX, Millis::MIN)));
            *count += turns.len() as u64;
            turns.iter().for_each(|turn| *span = (span.0.min(turn.at), span.1.max(turn.at)));
        })
        .await?;
        Ok(uses)
    }
}
