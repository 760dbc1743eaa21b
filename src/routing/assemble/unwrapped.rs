//! Servers that are measured without being wrapped. Hooks tell of their calls, and their tools have been listed once.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Assembler;
use super::names::Names;
use super::reported::ReportedTurn;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::connection::ASKED;
use crate::routing::model::records::{Draft, TurnRecord};
use crate::routing::privacy::forgetting::UNPAIRED;
use crate::routing::short_hash;

/// Such a server is marked by an alias of its own name, under this in place of a host.
const ANY_HOST: &str = "*";

/// A catalogue that routewatch has asked for itself.
pub struct Listed {
    pub server: String,
    /// The server's command line, redacted.
    pub command: Option<String>,
    pub catalog: Arc<Catalog>,
    /// Whether hosts reach the server without `wrap`.
    pub is_unwrapped: bool,
    /// A hash of the folder that the list is for, where that is known.
    pub folder: Option<String>,
}

/// It returns whether the catalogue's wording is another than that of the server's latest.
pub fn add_catalog(draft: &mut Draft, Listed { server, command, catalog, is_unwrapped, folder }: &Listed) -> bool {
    let (now, is_news) = (draft.context.now, draft.latest_listing(server).as_deref() != Some(catalog.hash()));
    let is_reworded = draft.catalog_for(server, None, None).is_none_or(|latest| !latest.has_same_wording(catalog));
    draft.note_server(server, command.as_deref());
    draft.changes.aliases.extend(is_unwrapped.then(|| ((ANY_HOST.into(), server.clone()), server.clone())));
    if is_news {
        draft.changes.catalogs.insert(catalog.hash().into(), catalog.clone());
        let mut assembler = Assembler::new(draft);
        assembler.note_listing(server, catalog.hash(), now);
        // Hooks may have told of its calls already.
        assembler.recheck_later(assembler.draft.context.home, now - UNPAIRED, now, true);
        assembler.finish(now);
    }
    // This comes last, or the listing above would find its own wording among the known ones.
    if folder.is_some() {
        let id = format!("{ASKED}{}", short_hash(format!("{server} {folder:?} {now}")));
        let record = draft.connection_mut(&id, now);
        (record.server, record.progress.folder) = (server.clone(), folder.clone());
        (record.seen_at, record.closed_at) = (now, Some(now));
        record.set_catalog(catalog.hash(), now);
    }
    is_reworded
}

impl Assembler<'_, '_> {
    /// Adds the unwrapped servers that a turn's host is known to have had. It returns them, each with whether that was
    /// known before the turn. One that only the turn's own call shows would not have been seen in a turn without a call.
    pub(super) fn add_unwrapped(
        &mut self,
        turn: &TurnRecord,
        reported: &ReportedTurn,
        names: &mut Names,
    ) -> Vec<(String, bool)> {
        let all = self.draft.aliases(ANY_HOST).into_keys().filter(|server| !names.known.contains_key(server));
        let all: BTreeSet<String> = all.collect();
        if all.is_empty() {
            return Vec::new();
        }
        names.known.extend(all.iter().map(|server| (server.clone(), super::fitting::every_tool(self.draft, server))));
        let called: Vec<String> = reported.calls.iter().filter_map(|told| Some(names.resolve(told)?.0)).collect();
        let earlier = self.earlier_turn(turn);
        let mut had = Vec::new();
        for server in all {
            match earlier.as_ref().is_some_and(|earlier| earlier.pair(&server).is_some()) {
                false if !called.contains(&server) => _ = names.known.remove(&server),
                was_known => had.push((server, was_known)),
            }
        }
        had
    }
}
