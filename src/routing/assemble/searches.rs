//! Says of each server that a turn did not call what came of the host's searches for it.

use std::collections::BTreeSet;

use super::names::Names;
use super::reported::ReportedTurn;
use crate::routing::model::records::TurnRecord;

/// Once the turn has ended, its report keeps only the names of the servers that it called or that are `watched`.
pub(super) fn settle(turn: &mut TurnRecord, reported: &mut ReportedTurn, names: &Names, watched: &BTreeSet<String>) {
    if reported.ended_at.is_none() {
        return;
    }
    let is_had = |server: &str| watched.contains(server) || turn.pair(server).is_some();
    reported.searches.rename(|name| {
        if is_had(name) {
            return Some(name.into());
        }
        // Where a host names only the tool, its server is the longest name that it begins with.
        let splits = name.rmatch_indices('-').map(|(end, _)| (&name[..end], &name[end + 1..]));
        let starts = splits.filter(|(server, tool)| (names.spelling)(name, server, tool)).map(|(server, _)| server);
        std::iter::once(name).chain(starts).filter_map(|alias| names.server(alias)).find(|server| is_had(server))
    });
    for pair in &mut turn.pairs {
        let is_called = turn.steps.iter().any(|step| step.is_on(&pair.server));
        let is_known = reported.is_stopped && !reported.has_gap && !is_called;
        pair.search = if is_known { reported.searches.outcome(&pair.server) } else { None };
    }
}
