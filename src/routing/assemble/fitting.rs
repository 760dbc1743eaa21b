//! Which of a server's lists a turn is judged against, where no connection says so.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::routing::model::catalog::Catalog;
use crate::routing::model::lists::{Lists, Sighting};
use crate::routing::model::records::connection::{ConnectionRecord, MOST_LISTERS};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Lookup, Scan, TurnRecord};
use crate::routing::model::skills;

/// A server that fills in a date has another catalogue at each start, so only the latest ones are loaded.
const MOST_CATALOGS: usize = 20;
const EARLIER_TURNS: usize = 20;

/// At least the latest of the server's connections that have listed its tools.
pub fn listers(draft: &mut Draft, server: &str) -> Vec<Arc<ConnectionRecord>> {
    draft.connections(Lookup::ListsOf(server.into()), |other| other.lister_of() == Some(server))
}

/// What the server's latest connections have listed, as far as that is one of their latest `most` catalogues.
pub fn sightings(draft: &mut Draft, server: &str, most: usize) -> Vec<Sighting> {
    let mut connections = listers(draft, server);
    connections.sort_by_key(|connection| Reverse(connection.opened_at));
    let (mut listings, mut hashes) = (Vec::new(), BTreeSet::new());
    for connection in connections.into_iter().take(MOST_LISTERS) {
        for (hash, at) in connection.listings() {
            if hashes.len() < most {
                hashes.insert(hash.clone());
            }
            if let Some(catalog) = hashes.get(&hash).and_then(|hash| draft.catalog(hash)) {
                listings.push((catalog, at, connection.clone()));
            }
        }
    }
    listings
}

/// The lists of the server's latest connections.
pub(super) fn lists(draft: &mut Draft, server: &str) -> Arc<Lists> {
    if let Some(lists) = draft.lists.get(server) {
        return lists.clone();
    }
    let (latest, listings) = (draft.server(server), sightings(draft, server, MOST_CATALOGS));
    let catalog = latest.catalog.and_then(|hash| draft.catalog(&hash));
    let lists = Arc::new(Lists::of(listings, Vec::new(), catalog.map(|catalog| (catalog, latest.catalog_at))));
    draft.lists.insert(server.into(), lists.clone());
    lists
}

/// All the tools by which a call to the server may be recognised.
pub(super) fn every_tool(draft: &mut Draft, server: &str) -> Option<Arc<Catalog>> {
    match draft.server(server).catalog_version {
        ..=1 => draft.catalog_for(server, None, None),
        _ => lists(draft, server).every_tool(),
    }
}

/// The catalogue that the host listed, or else the one that fits the turn. `choice` is the first tool that it called.
pub(super) fn catalog(
    draft: &mut Draft,
    turn: &TurnRecord,
    server: &str,
    choice: Option<&str>,
) -> Option<Arc<Catalog>> {
    let listed = turn.pair(server).and_then(|pair| draft.catalog(pair.catalog.as_ref()?));
    // A host that makes a call has gone by something other than an empty list.
    if let Some(listed) = listed.filter(|listed| choice.is_none() || !listed.tools().is_empty()) {
        return Some(listed);
    } else if server == skills::SERVER {
        // Each conversation has skills of its own.
        return None;
    } else if draft.server(server).catalog_version <= 1 {
        return draft.catalog_for(server, None, choice);
    }
    let (lists, mut earlier) = (lists(draft, server), Vec::new());
    if let Some(name) = &turn.conversation
        && lists.current().len() > 1
    {
        let scan = Scan::until(Tag::Conversation(name), turn.at).backwards().limit(EARLIER_TURNS);
        let keys = draft.keys(scan, |other| other.conversation == turn.conversation);
        earlier = draft.turns(&keys);
    }
    let own = turn.steps.iter().filter(|step| step.is_on(server)).map(|step| step.tool.as_str());
    let others = earlier.iter().flat_map(|other| &other.steps).filter(|step| step.is_on(server));
    let calls: Vec<&str> = choice.into_iter().chain(own).collect();
    lists.fitting(turn, &calls, &Vec::from_iter(others.map(|step| step.tool.as_str()))).cloned()
}
