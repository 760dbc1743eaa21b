//! What a host's searches for tools have found. Nothing of a query is in it.

use std::collections::BTreeSet;

use super::hook::HostCall;
use super::records::Search;
use crate::routing::stored;

stored! {
    /// All that one event, or one turn, shows of searches. Servers have the host's names until the turn has stopped.
    Searches {
        /// The servers whose tools load only after a search, if the host says which they are.
        deferred: Option<BTreeSet<String>>,
        /// Whether the conversation has had a search. Without `deferred`, only this shows that tools load on demand.
        is_possible: bool,
        /// Whether the model looked for something. To load a tool by its exact name is no such search.
        has_searched: bool,
        found: BTreeSet<String>,
        /// Whether a search had a result that could not be read, and so may have found any server.
        is_unclear: bool,
        /// The servers that earlier turns found, whose tools the model still has.
        loaded: BTreeSet<String>,
    }
}

/// A source reports a search among a turn's calls, and the turn keeps it apart from them.
impl From<Searches> for HostCall {
    fn from(searches: Searches) -> Self {
        Self { searches: Some(searches.into()), ..Self::default() }
    }
}

impl Searches {
    pub fn absorb(&mut self, other: Self) {
        self.deferred = other.deferred.or(self.deferred.take());
        self.is_possible |= other.is_possible;
        self.has_searched |= other.has_searched;
        self.is_unclear |= other.is_unclear;
        self.found.extend(other.found);
        self.loaded.extend(other.loaded);
    }

    /// What the conversation's next turn begins with.
    pub fn handed_on(&self) -> Self {
        Self { is_possible: self.is_possible, loaded: &self.loaded | &self.found, ..Self::default() }
    }

    /// Gives each server another name, or forgets it.
    pub fn rename(&mut self, name: impl Fn(&str) -> Option<String>) {
        for servers in [&mut self.found, &mut self.loaded].into_iter().chain(&mut self.deferred) {
            *servers = servers.iter().filter_map(|server| name(server)).collect();
        }
    }

    /// What came of the searches for a server that the turn did not call. There is none if it needed no search, or
    /// if that is not known.
    pub fn outcome(&self, server: &str) -> Option<Search> {
        let is_deferred = self.deferred.as_ref().map_or(self.is_possible, |servers| servers.contains(server));
        if self.found.contains(server) {
            Some(Search::PassedOver)
        } else if !is_deferred || self.is_unclear || self.loaded.contains(server) {
            None
        } else if self.has_searched {
            Some(Search::NotFound)
        } else {
            Some(Search::NeverSearched)
        }
    }
}
