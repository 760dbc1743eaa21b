//! Which servers a host had in a turn. Other copies of the host may be running with other servers, a server may be ready
//! only after the prompt, and a host may offer the tools of a server that it has yet to start again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::names::{Names, Server};
use super::reconcile::Report;
use super::{Assembler, fitting};
use crate::routing::model::lists::are_related;
use crate::routing::model::records::connection::{ConnectionRecord, process_of};
use crate::routing::model::records::{Lookup, ToolCache, TurnRecord};
use crate::routing::model::skills;
use crate::routing::{DAY, Millis, SECOND};

/// An edge and a hook read the clock apart, so a list that came just before a prompt can seem this much later.
const CLOCK_ERROR: Millis = 20;
/// A host with tools on its disk does not wait for the servers that it starts, so their edges may begin this much later.
const STARTING: Millis = 2 * SECOND;
/// A host is among this many of its hook's nearest ancestors.
const NEAREST_ANCESTORS: usize = 3;
/// A server that hosts reach without `wrap` is marked by an alias of its own name, under this in place of a host.
pub(super) const ANY_HOST: &str = "*";

impl Assembler<'_, '_> {
    /// The servers among which a report's calls are looked for. Without the host's connections, that is any server.
    pub(super) fn names(&mut self, report: &Report) -> Names {
        let trusts_unknown = !report.turn.identity.source.traits().is_stepwise;
        let aliases = self.draft.aliases(report.host_id);
        let mut names = Names { spelling: report.host.spelling, servers: BTreeMap::new(), aliases, trusts_unknown };
        if trusts_unknown {
            for name in self.draft.server_names() {
                let catalog = fitting::every_tool(self.draft, &name);
                names.servers.insert(name, Server { catalog, ..Server::default() });
            }
            names.servers.retain(|name, server| server.catalog.is_some() && name != skills::SERVER);
        } else {
            self.add_wrapped(report, &mut names);
            self.add_unwrapped(report, &mut names);
            self.add_called_from_history(report, &mut names);
        }
        names
    }

    fn add_wrapped(&mut self, report: &Report, names: &mut Names) {
        let Report { host, reported, .. } = report;
        let mut connections = self.stopped(report);
        connections.extend(self.running(report));
        let is_parent = |pid: &u32| connections.iter().any(|connection| connection.parent == Some(*pid));
        let process = reported.lineage.iter().copied().find(is_parent);
        for connection in connections {
            let is_child = process.is_some() && connection.parent == process;
            let is_in_project = self.may_be_in_project(report, &connection);
            let is_helpers = host.has_helpers && process.is_none() && is_in_project;
            if !is_child && !self.is_own_all_the_same(report, &connection, is_helpers) {
                continue;
            }
            // Only its own home writes a connection's record.
            if is_child && !connection.parent_runs_hooks && connection.home == self.draft.context.home {
                self.draft.connection_mut(&connection.id, reported.at).parent_runs_hooks = true;
            }
            let name = &connection.server;
            let server = names.servers.entry(name.clone()).or_insert(Server { is_listed: true, ..Server::default() });
            let catalog = self.draft.catalog_for(name, connection.catalog_at(reported.last_at + CLOCK_ERROR), None);
            // Of two unrelated lists, as in two windows, either may be the turn's.
            server.is_listed &= server.catalog.as_ref().zip(catalog.as_ref()).is_none_or(|(a, b)| are_related(a, b));
            server.catalog = if server.is_listed { catalog } else { fitting::every_tool(self.draft, name) };

            let has_listed = connection.has_listed_by(reported.at + CLOCK_ERROR);
            let is_cached = host.tool_cache == ToolCache::OnDisk && connection.opened_at <= reported.at + STARTING;
            // A proxy's caller may have listed its tools under another of the proxy's names for it.
            let had_tools = has_listed || (!connection.progress.has_grown && (connection.is_caller() || is_cached));
            server.is_offered |= had_tools && (is_in_project || host.tool_cache != ToolCache::InProcess);
            // A proxy's own record has no arm.
            if let Some(arm) = &connection.arm {
                // A host that starts a server or lists its tools only after the prompt may have offered them from a cache.
                server.arms.push(arm.of_turn(has_listed && connection.opened_at <= reported.at));
            }
        }
    }

    /// Adds the unwrapped servers that the turn or the one before it shows the host to have had. One that only the turn's
    /// own call shows would not have been seen in a turn without a call.
    fn add_unwrapped(&mut self, Report { turn, reported, .. }: &Report, names: &mut Names) {
        let mut unwrapped = self.draft.aliases(ANY_HOST);
        unwrapped.retain(|name, _| !names.servers.contains_key(name));
        if unwrapped.is_empty() {
            return;
        }
        let earlier = self.earlier_turn(turn);
        for name in unwrapped.keys() {
            let is_offered = earlier.as_ref().is_some_and(|earlier| earlier.pair(name).is_some());
            let catalog = fitting::every_tool(self.draft, name);
            names.servers.insert(name.clone(), Server { catalog, is_offered, ..Server::default() });
        }
        let called: Vec<String> = reported.calls.iter().filter_map(|own| Some(names.resolve(own)?.0)).collect();
        names
            .servers
            .retain(|name, server| !unwrapped.contains_key(name) || server.is_offered || called.contains(name));
    }

    /// Whether the settings of the turn's project may have a connection's server.
    fn may_be_in_project(&mut self, Report { host_id, reported, .. }: &Report, connection: &ConnectionRecord) -> bool {
        let (server, folder) = (&connection.server, connection.progress.folder.as_ref());
        // An entry that runs a script, or names a proxy's address, does not show routewatch's name for its server.
        let was_started_here =
            reported.configured.as_ref().zip(folder).is_some_and(|(hashes, own)| hashes.contains(own));
        reported.may_be_configured(server)
            || connection.is_caller()
            || (was_started_here && reported.writers.contains(&connection.id))
            || self.draft.aliases(host_id).iter().any(|(alias, own)| own == server && reported.may_be_configured(alias))
    }

    /// Whether a connection that the hook's ancestors did not start belongs to their copy of the host. `is_helpers`
    /// says that another process of that copy may have started it.
    fn is_own_all_the_same(&mut self, report: &Report, connection: &ConnectionRecord, is_helpers: bool) -> bool {
        // Processes say nothing of a proxy's callers, or on a system that shows none.
        if connection.parent.is_none() || report.reported.lineage.is_empty() {
            return true;
        } else if connection.parent_runs_hooks {
            return false;
        }
        // An entry may start its edge through another program. A call in the conversation then shows whose it is.
        is_helpers || self.earlier_turn(report.turn).is_some_and(|earlier| earlier.pair(&connection.server).is_some())
    }

    /// The connections of the edges that the turn's hooks found running, for any copy of the host.
    fn running(&mut self, Report { host_id, reported, .. }: &Report) -> Vec<Arc<ConnectionRecord>> {
        let mut connections = Vec::new();
        for process in &reported.writers {
            // A proxy stands for those of its callers that it had at the time.
            let mut own = self.draft.connections(Lookup::Process(process.clone()), |other| {
                process_of(&other.id) == process
                    && other.host.as_deref() == Some(host_id)
                    && (!other.is_caller() || other.was_open(reported.at, reported.last_at))
            });
            own.sort_by_key(|connection| connection.seen_at);
            connections.extend(own);
        }
        connections
    }

    /// Where the host remembers tools, each server's last connection before the turn, if that one has ended.
    fn stopped(&mut self, Report { turn, host, reported, .. }: &Report) -> Vec<Arc<ConnectionRecord>> {
        if host.tool_cache != ToolCache::InProcess {
            return Vec::new();
        }
        let mut earlier = Vec::new();
        for &pid in reported.lineage.iter().take(NEAREST_ANCESTORS) {
            earlier.extend(self.draft.connections(Lookup::StartedBy(pid), |other| {
                (other.parent, &other.home, &other.host) == (Some(pid), &turn.home, &turn.host)
                    && other.was_open(reported.at - DAY, reported.at)
            }));
        }
        earlier.sort_by_key(|connection| connection.opened_at);
        let last: BTreeMap<String, _> = earlier.into_iter().map(|own| (own.server.clone(), own)).collect();
        last.into_values().filter(|connection| !reported.writers.contains(&connection.id)).collect()
    }

    /// The conversation's last turn before this one that had words and was measured for some server.
    fn earlier_turn(&mut self, turn: &TurnRecord) -> Option<Arc<TurnRecord>> {
        turn.session().filter(|session| !session.is_empty())?;
        self.latest_in_session(turn, |other| other.key < turn.key && other.had_text() && !other.pairs.is_empty())
    }
}
