//! Which lists of tools become a server's latest, be they from the wire or asked for by routewatch itself.

use std::sync::Arc;

use super::connected::ANY_HOST;
use super::{Assembler, fitting};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::connection::{ASKED, process_of};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Lookup, Scan};
use crate::routing::model::skills::name_apart;
use crate::routing::privacy::forgetting::UNPAIRED;
use crate::routing::{Millis, short_hash};

/// A catalogue that routewatch has asked for itself.
#[derive(Debug, Clone)]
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

impl Assembler<'_, '_> {
    pub(super) fn asked_catalog(&mut self, Listed { server, command, catalog, is_unwrapped, folder }: &Listed) {
        let server = &name_apart(server);
        let (now, latest) = (self.draft.context.now, self.draft.catalog_for(server, None, None));
        self.receipt.is_reworded |= latest.is_none_or(|latest| !latest.has_same_wording(catalog));
        self.draft.note_server(server, command.as_deref());
        if *is_unwrapped {
            self.draft.changes.aliases.insert((ANY_HOST.into(), server.clone()), server.clone());
        }
        if self.draft.latest_listing(server).as_deref() != Some(catalog.hash()) {
            self.draft.changes.catalogs.insert(catalog.hash().into(), catalog.clone());
            self.put_listing(server, catalog.hash(), now, true);
            // Hooks may have reported its calls already.
            self.recheck_later(self.draft.context.home, now - UNPAIRED..=now, true);
        }
        // This comes last, or the listing above would find its own wording among the known ones.
        if folder.is_some() {
            let id = format!("{ASKED}{}", short_hash(format!("{server} {folder:?} {now}")));
            let record = self.draft.connection_mut(&id, now);
            (record.server, record.progress.folder) = (server.clone(), folder.clone());
            (record.seen_at, record.closed_at) = (now, Some(now));
            record.set_catalog(catalog.hash(), now);
        }
    }

    /// A server that shows its callers different lists does not change each time that another of them comes.
    pub(super) fn is_news(&mut self, writer: &str, server: &str, hash: &str) -> bool {
        if self.draft.latest_listing(server).as_deref() == Some(hash) {
            return false;
        } else if process_of(writer) == writer {
            return true;
        }
        let showing = self.draft.connections(Lookup::Showing(hash.into()), |other| other.showing() == Some(hash));
        showing.iter().all(|other| other.server != server || other.progress.is_list_in_doubt)
    }

    pub(super) fn is_new_wording(&mut self, server: &str, hash: &str) -> bool {
        match self.draft.catalog(hash).zip(self.draft.catalog_for(server, None, None)) {
            Some((new, latest)) if new.tools().is_empty() || latest.tools().is_empty() => false,
            Some((new, latest)) if latest.has_same_wording(&new) => false,
            Some((new, _)) => !fitting::lists(self.draft, server).has_wording_of(&new),
            None => true,
        }
    }

    /// Makes a catalogue its server's latest. If it `may_be_version` and its wording is new, it is a new version.
    pub(super) fn put_listing(&mut self, server: &str, hash: &str, at: Millis, may_be_version: bool) {
        // A gateway may list nothing for a moment, which changes nothing.
        let is_empty = self.draft.catalog(hash).is_some_and(|new| new.tools().is_empty());
        let is_first = self.draft.latest_listing(server).is_none();
        if is_empty && !is_first {
            return;
        }
        let is_new = may_be_version && self.is_new_wording(server, hash);
        self.draft.changes.listings.entry(server.into()).or_default().push((hash.into(), at, is_new));
        self.draft.lists.remove(server);
        // Turns that came before any catalogue that could explain them get their chance now.
        self.draft.lock(Tag::Uncatalogued(server));
        for key in self.draft.keys(Scan::all(Tag::Uncatalogued(server)).limit(usize::MAX), |_| true) {
            let Some(turn) = self.draft.turn_mut(key) else { continue };
            turn.take_catalog(server, hash);
            // Its calls are read again too, unless an earlier release stored it without them all.
            if !turn.has_partial_steps {
                self.stale.insert(key);
            }
            self.touched.insert(key);
        }
        if is_first {
            self.gather_spellings(server);
        }
    }
}
