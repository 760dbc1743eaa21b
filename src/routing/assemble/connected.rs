//! Which wrapped servers a host had in a turn. Other copies of the host may be running with other servers, a server may
//! be ready only after the prompt, and a host may offer the tools of a server that it has yet to start again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Assembler;
use super::names::Servers;
use super::reported::ReportedTurn;
use crate::routing::model::lists::are_related;
use crate::routing::model::records::connection::{ConnectionRecord, process_of};
use crate::routing::model::records::{HostTraits, Lookup, ToolCache, TurnRecord};
use crate::routing::stats::trial::Arm;
use crate::routing::{DAY, Millis, SECOND};

/// An edge and a hook read the clock apart, so a list that came just before a prompt can seem this much later.
const CLOCK_ERROR: Millis = 20;
/// A host with tools on its disk does not wait for the servers that it starts, so their edges may begin this much later.
const STARTING: Millis = 2 * SECOND;
/// A host is among this many of its hook's nearest ancestors.
const NEAREST_ANCESTORS: usize = 3;

#[derive(Default)]
pub(super) struct Connected {
    pub servers: Servers,
    /// The servers whose tools the model had at the prompt. Only for these would a turn without a call have been seen.
    pub offered: BTreeSet<String>,
    /// The servers of which the host had two unrelated lists, as in two windows. Either may be the turn's.
    pub ambiguous: BTreeSet<String>,
    /// Each server's arm in a trial. It is `None` if the turn may have had either of two connections.
    pub arms: BTreeMap<String, Option<Arm>>,
}

impl Assembler<'_, '_> {
    pub(super) fn connected(
        &mut self,
        host: (&str, HostTraits),
        turn: &TurnRecord,
        reported: &ReportedTurn,
    ) -> Connected {
        let mut connections = self.stopped(host, turn, reported);
        connections.extend(self.running(host.0, reported));
        let is_parent = |pid: &u32| connections.iter().any(|connection| connection.parent == Some(*pid));
        let process = reported.lineage.iter().copied().find(is_parent);
        let mut connected = Connected::default();
        for connection in connections {
            let is_child = process.is_some() && connection.parent == process;
            let is_in_project = self.may_be_in_project(host.0, &connection, reported);
            let is_helpers = host.1.has_helpers && process.is_none() && is_in_project;
            if !is_child && !self.is_own_all_the_same(&connection, is_helpers, turn, reported) {
                continue;
            }
            // Only its own home writes a connection's record.
            if is_child && !connection.parent_runs_hooks && connection.home == self.draft.context.home {
                self.draft.connection_mut(&connection.id, reported.at).parent_runs_hooks = true;
            }
            let server = &connection.server;
            let catalog = self.draft.catalog_for(server, connection.catalog_at(reported.last_at + CLOCK_ERROR), None);
            let other = connected.servers.insert(server.clone(), catalog.clone()).flatten();
            if other.zip(catalog).is_some_and(|(other, own)| !are_related(&other, &own))
                || connected.ambiguous.contains(server)
            {
                connected.ambiguous.insert(server.clone());
                connected.servers.insert(server.clone(), super::fitting::every_tool(self.draft, server));
            }
            // A proxy's caller may have listed its tools under another of the proxy's names for it.
            let has_listed = connection.is_caller() || connection.has_listed_by(reported.at + CLOCK_ERROR);
            let is_cached = host.1.tool_cache == ToolCache::OnDisk && connection.opened_at <= reported.at + STARTING;
            let was_starting = connection.progress.has_grown && !connection.has_listed_by(reported.at + CLOCK_ERROR);
            if (has_listed || is_cached)
                && !was_starting
                && (is_in_project || host.1.tool_cache != ToolCache::InProcess)
            {
                connected.offered.insert(server.clone());
            }
            // A proxy's own record has no arm.
            if let Some(own) = &connection.arm {
                // A host that starts a server or lists its tools only after the prompt may have offered them from a cache.
                let own = own.of_turn(
                    connection.has_listed_by(reported.at + CLOCK_ERROR) && connection.opened_at <= reported.at,
                );
                let arm = connected.arms.entry(server.clone()).or_insert_with(|| Some(own.clone()));
                if own.is_in_doubt {
                    *arm = Some(own);
                } else {
                    arm.take_if(|arm| !arm.is_in_doubt && *arm != own);
                }
            }
        }
        connected
    }

    /// Whether the settings of the turn's project may have a connection's server.
    fn may_be_in_project(&mut self, host: &str, connection: &ConnectionRecord, reported: &ReportedTurn) -> bool {
        let (server, folder) = (&connection.server, connection.progress.folder.as_ref());
        // An entry that runs a script, or names a proxy's address, does not show routewatch's name for its server.
        let was_started_here =
            reported.configured.as_ref().zip(folder).is_some_and(|(hashes, own)| hashes.contains(own));
        reported.may_be_configured(server)
            || connection.is_caller()
            || (was_started_here && reported.writers.contains(&connection.id))
            || self.draft.aliases(host).iter().any(|(alias, own)| own == server && reported.may_be_configured(alias))
    }

    /// Whether a connection that the hook's ancestors did not start belongs to their copy of the host. `is_helpers`
    /// says that another process of that copy may have started it.
    fn is_own_all_the_same(
        &mut self,
        connection: &ConnectionRecord,
        is_helpers: bool,
        turn: &TurnRecord,
        reported: &ReportedTurn,
    ) -> bool {
        // Processes say nothing of a proxy's callers, or on a system that shows none.
        if connection.parent.is_none() || reported.lineage.is_empty() {
            return true;
        } else if connection.parent_runs_hooks {
            return false;
        }
        // An entry may start its edge through another program. A call in the conversation then shows whose it is.
        is_helpers || self.earlier_turn(turn).is_some_and(|earlier| earlier.pair(&connection.server).is_some())
    }

    /// The connections of the edges that the turn's hooks found running, for any copy of the host.
    fn running(&mut self, host: &str, reported: &ReportedTurn) -> Vec<Arc<ConnectionRecord>> {
        let mut connections = Vec::new();
        for process in &reported.writers {
            // A proxy stands for those of its callers that it had at the time.
            let lookup = Lookup::Callers { process: process.clone(), host: host.into() };
            let mut own = self.draft.connections(lookup, |other| {
                process_of(&other.id) == process
                    && other.host.as_deref() == Some(host)
                    && (!other.is_caller() || other.was_open(reported.at, reported.last_at))
            });
            own.sort_by_key(|connection| connection.seen_at);
            connections.extend(own);
        }
        connections
    }

    /// Where the host remembers tools, each server's last connection before the turn, if that one has ended.
    fn stopped(
        &mut self,
        (id, host): (&str, HostTraits),
        turn: &TurnRecord,
        reported: &ReportedTurn,
    ) -> Vec<Arc<ConnectionRecord>> {
        if host.tool_cache != ToolCache::InProcess {
            return Vec::new();
        }
        let mut earlier = Vec::new();
        for &pid in reported.lineage.iter().take(NEAREST_ANCESTORS) {
            earlier.extend(self.draft.connections(Lookup::StartedBy(pid), |other| {
                (other.parent, &other.home, other.host.as_deref()) == (Some(pid), &turn.home, Some(id))
                    && other.was_open(reported.at - DAY, reported.at)
            }));
        }
        earlier.sort_by_key(|connection| connection.opened_at);
        let last: BTreeMap<String, _> = earlier.into_iter().map(|own| (own.server.clone(), own)).collect();
        last.into_values().filter(|connection| !reported.writers.contains(&connection.id)).collect()
    }

    /// The conversation's last turn before this one that had words and was measured for some server.
    pub(super) fn earlier_turn(&mut self, turn: &TurnRecord) -> Option<Arc<TurnRecord>> {
        let session = turn.session().filter(|session| !session.is_empty())?;
        let is_earlier = |other: &TurnRecord| other.key < turn.key && other.had_text() && !other.pairs.is_empty();
        self.latest_hooked([&turn.home, turn.host.as_deref()?, session], is_earlier)
    }
}
