//! Whose tools an agent's model was shown. A tool that a catalogue from the wire holds is that server's. Any other is of
//! the server that its library names, or else of one that is named after the agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::held::is_answer;
use super::listing;
use super::turn::{Shown, TracedTurn};
use crate::routing::assemble::fitting;
use crate::routing::assemble::loose_names::tool_named;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::hook::{ServerOffer, WholeTurn};
use crate::routing::model::records::{CallRecord, Draft};
use crate::routing::model::span::Offer;
use crate::routing::model::{skills, steady};

/// Some lists, sorted by server.
#[derive(Default)]
struct Sorted {
    offers: BTreeMap<String, ServerOffer>,
    /// For each agent's name for a tool, its server and the name that it has there.
    names: HashMap<(String, String), (String, String)>,
}

struct Sorter<'o> {
    offers: &'o HashMap<String, Arc<Offer>>,
    /// The servers whose catalogues no trace has made, the one that was listed last at the end.
    wired: Vec<(String, Arc<Catalog>)>,
    sorted: HashMap<Vec<Shown>, Arc<Sorted>>,
    /// The same for the calls that are on no list, by agent and name.
    unlisted: HashMap<(String, String), (String, String)>,
}

/// Gives each turn its servers. `offers` are the lists that the turns name, by their hashes.
pub fn place(draft: &mut Draft, turns: &[TracedTurn], offers: &HashMap<String, Arc<Offer>>) -> Vec<WholeTurn> {
    let mut names = Vec::from_iter(draft.server_names());
    names.retain(|name| name != skills::SERVER && !listing::is_from_traces(draft, name));
    names.sort_by_cached_key(|name| draft.server(name).catalog_at);
    let wired = names.into_iter().filter_map(|name| Some((name.clone(), fitting::every_tool(draft, &name)?))).collect();
    let mut sorter = Sorter { offers, wired, sorted: HashMap::default(), unlisted: HashMap::default() };
    turns.iter().map(|turn| sorter.turn(turn)).collect()
}

impl Sorter<'_> {
    fn turn(&mut self, turn: &TracedTurn) -> WholeTurn {
        let mut whole = turn.whole.clone();
        let mut offers = self.sort(&turn.shown).offers.clone();
        for ((_, call), list) in whole.calls.iter_mut().zip(&turn.picked_from) {
            let (sorted, name) = (self.sort(std::slice::from_ref(list)), (list.agent.clone(), call.name.clone()));
            let (server, tool) = match sorted.names.get(&name) {
                Some(listed) => listed.clone(),
                // The model made the name up, or the tool is its provider's.
                None if !sorted.names.is_empty() && !list.is_cut => continue,
                None => self.unlisted(name),
            };
            // A server that only a subagent had, or that no list shows, would not have been seen without this call.
            let unwatched =
                || ServerOffer { is_watched: false, ..sorted.offers.get(&server).cloned().unwrap_or_default() };
            offers.entry(server.clone()).or_insert_with(unwatched);
            (call.server, call.name) = (Some(server), tool);
        }
        whole.offered = offers.keys().cloned().collect();
        whole.traced.iter_mut().for_each(|traced| traced.offers = std::mem::take(&mut offers));
        whole
    }

    fn unlisted(&mut self, key: (String, String)) -> (String, String) {
        if !self.unlisted.contains_key(&key) {
            let offer = Offer { tools: vec![Tool { name: key.1.clone(), ..Tool::default() }], ..Offer::default() };
            let holder = self.holders(&offer).pop().flatten();
            self.unlisted.insert(key.clone(), holder.unwrap_or_else(|| (self.own_name(&key.0), key.1.clone())));
        }
        self.unlisted[&key].clone()
    }

    /// An agent may have the name of a server that it uses.
    fn own_name(&self, agent: &str) -> String {
        if self.is_wired(agent) { format!("{agent}-agent") } else { skills::name_apart(agent) }
    }

    fn is_wired(&self, server: &str) -> bool {
        self.wired.iter().any(|(name, _)| name == server)
    }

    fn sort(&mut self, lists: &[Shown]) -> Arc<Sorted> {
        if let Some(sorted) = self.sorted.get(lists) {
            return sorted.clone();
        }
        let (mut sorted, mut tools) = (Sorted::default(), BTreeMap::<String, Vec<Tool>>::new());
        for list in lists {
            let Some(offer) = list.offer.as_ref().and_then(|hash| self.offers.get(hash)) else { continue };
            for (tool, holder) in offer.tools.iter().zip(self.holders(offer)).filter(|(tool, _)| !is_answer(&tool.name))
            {
                let named = || {
                    offer
                        .servers
                        .get(&tool.name)
                        .map_or_else(|| self.own_name(&list.agent), |name| skills::name_apart(name))
                };
                let (server, name) = holder.unwrap_or_else(|| (named(), tool.name.clone()));
                tools.entry(server.clone()).or_default().push(Tool { name: name.clone(), ..tool.clone() });
                sorted.names.insert((list.agent.clone(), tool.name.clone()), (server, name));
            }
        }
        for (server, tools) in tools {
            let list = if tools.iter().any(Tool::is_described) {
                Catalog::new(tools)
            } else {
                Catalog::of_names(tools.into_iter().map(|tool| tool.name), None)
            };
            let offer = ServerOffer { list: Some(list.into()), is_wired: self.is_wired(&server), is_watched: true };
            sorted.offers.insert(server, offer);
        }
        self.sorted.entry(lists.into()).or_insert(sorted.into()).clone()
    }

    /// For each tool, the server on the wire that holds it, and its name there. Of several it is the one with most of the list.
    fn holders(&self, offer: &Offer) -> Vec<Option<(String, String)>> {
        let mut held: Vec<_> =
            self.wired.iter().map(|(server, catalog)| (server, held_by(offer, server, catalog))).collect();
        held.sort_by_key(|(_, tools)| tools.len());
        let mut holders = vec![None; offer.tools.len()];
        for (server, tools) in held {
            tools.into_iter().for_each(|(place, name)| holders[place] = Some((server.clone(), name.into())));
        }
        holders
    }
}

/// The places of the offered tools that are a server's, with their names there. An agent's own tool may be a namesake of
/// one of them, so its description must agree too, unless the agent has most of the server's tools or names the server.
fn held_by<'c>(offer: &Offer, server: &str, catalog: &'c Catalog) -> Vec<(usize, &'c str)> {
    let mut found = Vec::new();
    for (place, tool) in offer.tools.iter().enumerate() {
        let is_alike = |listed: &Tool| steady::is_same(Some(listed.text().trim()), Some(tool.text().trim()));
        let prefixed = || {
            let call = CallRecord { tool: tool.name.clone(), ..CallRecord::default() };
            catalog.tool(tool_named(catalog, server, &call)?)
        };
        let described = || {
            let mut endings = catalog.tools().iter().filter(|listed| tool.name.ends_with(&listed.name));
            endings.find(|listed| listed.is_described() && is_alike(listed))
        };
        let Some(listed) = catalog.tool(&tool.name).or_else(described).or_else(prefixed) else { continue };
        let is_named = listed.name != tool.name || offer.servers.get(&tool.name).is_some_and(|name| name == server);
        found.push((place, listed.name.as_str(), is_named || !tool.is_described() || is_alike(listed)));
    }
    let has_most = found.len() > 1 && 2 * found.len() > catalog.tools().len();
    found.into_iter().filter(|(.., is_sure)| has_most || *is_sure).map(|(place, name, _)| (place, name)).collect()
}
