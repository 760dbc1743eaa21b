//! The catalogues that traces make. An agent may be shown other tools at each turn, so its server's catalogue has all
//! that it has had of late, and each pair says which of them its turn had.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::routing::assemble::{Assembler, fitting};
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, Tool};
use crate::routing::model::hook::{ServerOffer, Traced};
use crate::routing::model::records::{Draft, Key};
use crate::routing::{DAY, short_hash, stored};

/// The ledgers are kept among the aliases, under a name that is no host's.
const LEDGERS: &str = "* traces";
/// A tool that no turn has had for this many days leaves the catalogue.
const DAYS_OF_DISUSE: i64 = 3;
/// A description may hold something of the user or of the moment. Past this many a day, the latest wording stands.
const MOST_REWORDINGS: u32 = 20;

stored! {
    /// What traces have listed for a server. Days count from the Unix epoch.
    Ledger {
        catalog: String,
        /// The last day on which each tool was offered, by a hash of its name.
        offered: BTreeMap<String, i64>,
        day: i64,
        rewordings: u32,
    }
}

fn ledger(draft: &mut Draft, server: &str) -> Option<Ledger> {
    serde_json::from_str(draft.aliases(LEDGERS).get(&short_hash(server))?).ok()
}

/// Once an edge has listed a server of that name, traces leave its catalogue alone.
pub fn is_from_traces(draft: &mut Draft, server: &str) -> bool {
    ledger(draft, server).is_some_and(|ledger| draft.latest_listing(server) == Some(ledger.catalog))
}

impl Assembler<'_, '_> {
    /// Says for each of a traced turn's pairs what it is to be judged against.
    pub(in crate::routing::assemble) fn note_offers(&mut self, key: Key, traced: &Traced) {
        for (server, ServerOffer { list, is_wired, is_watched }) in &traced.offers {
            if self.draft.turn(key).is_none_or(|turn| turn.pair(server).is_none()) {
                continue;
            }
            self.draft.note_server(server, None);
            let (mut catalog, mut name_list, mut offered_tools) = (None, None, Vec::new());
            if let Some(list) = list.as_ref().filter(|_| !traced.is_cut) {
                let known = if *is_wired {
                    fitting::every_tool(self.draft, server)
                } else if list.has_only_names() {
                    self.draft.changes.catalogs.entry(list.hash().into()).or_insert_with(|| list.clone());
                    name_list = Some(list.hash().to_owned());
                    self.draft.catalog_for(server, None, None)
                } else {
                    let listed = self.traced_catalog(server, list);
                    catalog = Some(listed.hash().to_owned());
                    Some(listed)
                };
                if known.is_some_and(|known| known.tools().iter().any(|tool| list.tool(&tool.name).is_none())) {
                    offered_tools = list.tools().iter().map(|tool| tool.name.clone()).collect();
                }
            }
            let Some(turn) = self.draft.turn_mut(key) else { return };
            let is_unfinished = !turn.is_complete && turn.calls.iter().all(|call| call.server.as_ref() != Some(server));
            turn.is_offer_cut = traced.is_cut;
            let Some(pair) = turn.pair_mut(server) else { continue };
            (pair.name_list, pair.offered_tools, pair.is_unfinished) = (name_list, offered_tools, is_unfinished);
            (pair.catalog, pair.is_watched) = (catalog.or(pair.catalog.take()), *is_watched && !traced.is_cut);
        }
    }

    fn traced_catalog(&mut self, server: &str, list: &Arc<Catalog>) -> Arc<Catalog> {
        let name = (server.to_owned(), list.hash().to_owned());
        if !self.traced_catalogs.contains_key(&name) {
            let catalog = self.list_traced(server, list);
            self.traced_catalogs.insert(name.clone(), catalog);
        }
        self.traced_catalogs[&name].clone()
    }

    /// Gives the catalogue that holds a list's tools, which is the server's latest if that will do.
    fn list_traced(&mut self, server: &str, list: &Arc<Catalog>) -> Arc<Catalog> {
        let (now, latest) = (self.draft.context.now, self.draft.catalog_for(server, None, None).unwrap_or_default());
        let (known, today) = (ledger(self.draft, server).unwrap_or_default(), now / DAY);
        let mut ledger =
            Ledger { day: today, rewordings: if known.day == today { known.rewordings } else { 0 }, ..known.clone() };
        ledger.offered.extend(list.tools().iter().map(|tool| (short_hash(&tool.name), today)));
        ledger.offered.retain(|_, day| today - *day <= DAYS_OF_DISUSE);

        let is_reworded = |tool: &Tool| latest.tool(&tool.name).is_some_and(|old| !old.has_same_wording(tool));
        let is_rewording = list.tools().iter().any(is_reworded);
        let is_growth = list.tools().iter().any(|tool| latest.tool(&tool.name).is_none());
        let in_use = latest.tools().iter().filter(|tool| ledger.offered.contains_key(&short_hash(&tool.name)));
        let mut catalog = latest.clone();
        if is_rewording || is_growth || in_use.clone().count() < latest.tools().len() {
            let others = in_use.filter(|tool| list.tool(&tool.name).is_none());
            let new = Arc::new(Catalog::new(list.tools().iter().chain(others).take(MAX_TOOLS).cloned().collect()));
            if is_growth || ledger.rewordings < MOST_REWORDINGS {
                ledger.rewordings += u32::from(is_rewording);
                ledger.catalog = new.hash().into();
                self.draft.changes.catalogs.insert(new.hash().into(), new.clone());
                self.put_listing(server, new.hash(), now, is_rewording || latest.tools().is_empty());
                catalog = new;
            } else if let Some(stored) = self.draft.catalog(new.hash()) {
                catalog = stored;
            }
        }
        if ledger != known {
            let text = serde_json::to_string(&ledger).expect("a ledger is JSON");
            self.draft.changes.aliases.insert((LEDGERS.into(), short_hash(server)), text);
        }
        catalog
    }
}
