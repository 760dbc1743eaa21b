//! The servers that a host's history tells of: what they are called, and the lists that have only their tools' names.
//!
//! Such a list belongs to the turns that had it. It never becomes a server's catalogue, so nothing that needs
//! descriptions can come upon it.

use super::Assembler;
use super::matching::{config_name, is_alias_of};
use super::names::{Names, Server};
use super::reconcile::Report;
use crate::routing::model::hook::WholeTurn;
use crate::routing::model::records::Scan;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::skills::name_apart;

impl Assembler<'_, '_> {
    /// A server keeps the first name that it was stored under, whatever later conversations show.
    pub(super) fn note_servers_of(&mut self, whole: &WholeTurn) {
        let Some(host) = &whole.host else { return };
        let aliases = self.draft.aliases(host);
        for alias in whole.servers().filter(|alias| !aliases.contains_key(*alias)) {
            let is_stored = self.draft.server_names().contains(alias);
            let name = whole.titles.get(alias).filter(|_| !is_stored).unwrap_or(alias);
            self.draft.changes.aliases.insert((host.clone(), alias.clone()), name_apart(name));
        }
        for list in whole.name_lists.values() {
            self.draft.changes.catalogs.entry(list.hash().into()).or_insert_with(|| list.clone());
        }
    }

    /// A hook's call to a server that only history has shown counts too, or the server would seem to be out of use.
    pub(super) fn add_called_from_history(&mut self, report: &Report, names: &mut Names) {
        for own in &report.reported.calls {
            let Some(alias) = &own.call.server else { continue };
            let Some((_, name)) = names.aliases.iter().find(|(own, name)| *own == alias || *name == alias) else {
                continue;
            };
            let is_bare = self.draft.latest_listing(name).is_none();
            if is_bare && names.resolve(own).is_none() && self.draft.server_names().contains(name) {
                names.servers.insert(name.clone(), Server::default());
            }
        }
    }

    /// Moves to a server that has got its first catalogue the turns that history gave it under another spelling.
    pub(super) fn gather_spellings(&mut self, server: &str) {
        for other in self.draft.server_names() {
            if other == server
                || !is_alias_of(&other, config_name(server))
                || self.draft.latest_listing(&other).is_some()
            {
                continue;
            }
            self.draft.lock(Tag::Uncatalogued(&other));
            let keys = self.draft.keys(Scan::all(Tag::Uncatalogued(&other)).limit(usize::MAX), |_| true);
            for &key in &keys {
                self.reconcile(key);
                self.touched.insert(key);
            }
            if !keys.is_empty() && self.draft.turns(&keys).iter().all(|turn| turn.pair(&other).is_none()) {
                self.draft.changes.renamed_servers.insert(other);
            }
        }
    }
}
