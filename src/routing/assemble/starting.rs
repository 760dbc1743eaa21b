//! A gateway lists none or only some of its tools while it starts, and the rest a moment later. Its first lists are
//! not versions of its catalogue, and a turn from before the last of them did not have all the tools.

use std::collections::HashSet;

use super::{Assembler, fitting};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::connection::ConnectionRecord;
use crate::routing::{Millis, SECOND};

const LONGEST_START: Millis = 60 * SECOND;

/// Whether the whole has a tool of each name that the part has, and more.
fn is_part_of(part: &Catalog, whole: &Catalog) -> bool {
    let names: HashSet<_> = whole.tools().iter().map(|tool| &tool.name).collect();
    part.tools().len() < names.len() && part.tools().iter().all(|tool| names.contains(&tool.name))
}

fn is_young(connection: &ConnectionRecord, at: Millis) -> bool {
    at - connection.opened_at <= LONGEST_START
}

/// Whether the connection's list may still be a first part.
fn is_starting(connection: &ConnectionRecord, at: Millis) -> bool {
    let progress = &connection.progress;
    let is_unused = !progress.has_called && progress.listings.is_empty() && connection.closed_at.is_none();
    is_young(connection, at) && (is_unused || progress.is_list_in_doubt)
}

impl Assembler<'_, '_> {
    /// Takes in a list that a connection has been given.
    pub(super) fn listed(&mut self, writer: &str, hash: &str, at: Millis) {
        let before = self.draft.connection_mut(writer, at);
        let (server, earlier) = (before.server.clone(), before.catalog.clone());
        let (was_starting, is_second) = (is_starting(before, at), before.progress.listings.is_empty());
        if before.progress.is_list_in_doubt && earlier.as_deref() == Some(hash) {
            return;
        }
        let has_grown = earlier.as_ref().is_some_and(|earlier| {
            self.draft.catalog(earlier).zip(self.draft.catalog(hash)).is_some_and(|(part, whole)| {
                is_part_of(&part, &whole) && (was_starting || (is_second && part.tools().is_empty()))
            })
        });
        let is_first = has_grown || earlier.is_none();
        if !is_first {
            self.accept_list(writer, at);
        }
        let is_in_doubt = is_first && was_starting && self.lacks_known_tools(&server, hash);
        if !is_in_doubt {
            let completes_latest = has_grown && self.completes_latest(&server, hash, at);
            if self.is_news(writer, &server, hash) {
                self.put_listing(&server, hash, at, !completes_latest);
            }
        }
        let record = self.draft.connection_mut(writer, at);
        if has_grown {
            (record.catalog, record.progress.listed_at, record.progress.has_grown) = (None, None, true);
        }
        record.progress.is_list_in_doubt = is_in_doubt;
        record.set_catalog(hash, at);
        self.draft.lists.remove(&server);
    }

    /// The host has made a call or left, so a list that lacks some tools is all that it gets, unless the server is
    /// known to start with such a list.
    pub(super) fn settle_list(&mut self, writer: &str, at: Millis) {
        let Some(record) = self.draft.connection(writer).filter(|record| record.progress.is_list_in_doubt) else {
            return;
        };
        let starts_slowly = fitting::listers(self.draft, &record.server).iter().any(|other| other.progress.has_grown);
        if !(starts_slowly && is_young(&record, at)) {
            self.accept_list(writer, at);
        }
    }

    fn accept_list(&mut self, writer: &str, at: Millis) {
        let Some(record) = self.draft.connection(writer).filter(|record| record.progress.is_list_in_doubt) else {
            return;
        };
        let (server, listed_at) = (&record.server, record.progress.listed_at.unwrap_or(at));
        // The server may have given another connection a newer list in the meantime.
        if let Some(hash) = &record.catalog
            && self.draft.server(server).catalog_at <= listed_at
            && self.is_news(writer, server, hash)
        {
            self.put_listing(server, hash, listed_at, true);
        }
        self.draft.connection_mut(writer, at).progress.is_list_in_doubt = false;
        self.draft.lists.remove(server);
    }

    /// Whether a list would be a new version, with only some of the tools that the server is known to have.
    fn lacks_known_tools(&mut self, server: &str, hash: &str) -> bool {
        if self.draft.latest_listing(server).as_deref() == Some(hash) || !self.is_new_wording(server, hash) {
            return false;
        }
        let lists = self.draft.catalog(hash).zip(fitting::every_tool(self.draft, server));
        lists.is_some_and(|(part, whole)| is_part_of(&part, &whole))
    }

    /// Whether the server's latest list is a part of this one that only starting connections have had. Its version
    /// then stands for both.
    fn completes_latest(&mut self, server: &str, hash: &str, at: Millis) -> bool {
        let Some((latest, whole)) = self.draft.catalog_for(server, None, None).zip(self.draft.catalog(hash)) else {
            return false;
        };
        let mut holders = fitting::listers(self.draft, server);
        holders.retain(|other| other.catalog.as_deref() == Some(latest.hash()));
        is_part_of(&latest, &whole) && !holders.is_empty() && holders.iter().all(|other| is_starting(other, at))
    }
}
