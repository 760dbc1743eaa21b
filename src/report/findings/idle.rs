//! A server whose work a command does, or that has no work at all.

use std::collections::{BTreeMap, BTreeSet};

use super::presence::is_offered;
use super::turns::Turns;
use super::{Finder, Finding, Kind, Server};
use crate::hosts;
use crate::routing::model::text::{counted, printable};
use crate::routing::stats::counted::{CountedPair, Member};

const FEWEST_CONVERSATIONS: usize = 5;
/// A server is unused after this many turns, on days that lie this far apart.
const FEWEST_TURNS: usize = 20;
const SHORTEST_SPAN: i64 = 7;
/// A server is replaced after its twin has run in this many turns and conversations, and in this many turns for each
/// that called the server.
const FEWEST_WITH_TWIN: u64 = 10;
const FEWEST_CONVERSATIONS_WITH_TWIN: usize = 3;
const TWIN_TO_SERVER: u64 = 4;

/// The turns of each host, or of none that is known.
#[derive(Default)]
pub struct Idle(BTreeMap<Option<String>, HostTurns>);

#[derive(Default)]
struct HostTurns {
    /// The turns that called the server, from any source.
    called: u64,
    /// The turns that could have called it and did not, and a few of their conversations.
    idle: usize,
    conversations: BTreeSet<i64>,
    /// Those of them that ran a twin, and how many ran each.
    with_twin: Turns,
    twins: BTreeMap<String, usize>,
}

impl Finder for Idle {
    fn add_any(&mut self, pair: &CountedPair, turns: &[Member]) {
        let host = self.0.entry(pair.host.clone()).or_default();
        if !pair.calls.is_empty() || pair.may_have_called {
            host.called += turns.len() as u64;
        } else if is_offered(pair) && pair.route.is_some() {
            host.idle += turns.len();
            for turn in turns {
                if host.conversations.len() == FEWEST_CONVERSATIONS {
                    break;
                }
                host.conversations.insert(turn.conversation);
            }
            if !pair.commands.is_empty() {
                host.with_twin.add(pair, turns, 1.0);
            }
            for twin in pair.commands.keys() {
                *host.twins.entry(twin.clone()).or_default() += turns.len();
            }
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        // A server that shows its model no tool is there for its resources or its prompts.
        if server.shown.as_ref().is_some_and(Vec::is_empty) || !server.presence.has_enough_days(server.name) {
            return Vec::new();
        }
        let called = self.0.values().map(|host| host.called).sum();
        self.0.retain(|id, _| {
            let is_hosts_own = id.as_deref().and_then(hosts::find).is_some_and(|host| host.brings(server.name));
            !is_hosts_own && server.presence.still_has(id.as_ref(), server.name)
        });
        Vec::from_iter(self.replaced(server, called).or_else(|| self.unused(server)))
    }
}

impl Idle {
    fn replaced(&self, server: &Server, called: u64) -> Option<Finding> {
        let is_replaced = |host: &&HostTurns| host.with_twin.count() >= TWIN_TO_SERVER * host.called;
        let hosts = self.0.values().filter(is_replaced);
        let turns = Turns::merged(hosts.clone().map(|host| &host.with_twin));
        if turns.count() < FEWEST_WITH_TWIN.max(TWIN_TO_SERVER * called)
            || turns.conversations() < FEWEST_CONVERSATIONS_WITH_TWIN
        {
            return None;
        }
        let mut twins = BTreeMap::<&String, usize>::new();
        for (twin, turns) in hosts.flat_map(|host| &host.twins) {
            *twins.entry(twin).or_default() += turns;
        }
        let (&twin, &with_twin) = twins.iter().max_by_key(|(_, turns)| **turns)?;
        let (name, ran) = (printable(server.name, 70), counted(with_twin, "turn"));
        let calls = if called == 0 { "never called it".into() } else { format!("called it in {called}") };
        Some(Finding {
            whole_server: true,
            twin: Some(twin.clone()),
            title: format!("The host ran {twin} in place of {name} in {ran}, and {calls}"),
            advice: format!("If {twin} serves you well, switch the server off. If not, tell the host to prefer it."),
            ..server.finding(Kind::Replaced, &[], &[], &turns)
        })
    }

    /// The finding has no turns, since none of them went wrong.
    fn unused(&self, server: &Server) -> Option<Finding> {
        let idle: usize = self.0.values().map(|host| host.idle).sum();
        let conversations: usize = self.0.values().map(|host| host.conversations.len()).sum();
        let is_unused = !server.presence.is_called(server.name)
            && idle >= FEWEST_TURNS
            && conversations >= FEWEST_CONVERSATIONS
            && server.presence.span(server.name) >= SHORTEST_SPAN;
        is_unused.then(|| Finding {
            whole_server: true,
            hosts: self.0.keys().flatten().filter(|id| hosts::find(id).is_some()).cloned().collect(),
            title: format!("{} was connected in {idle} turns, and never called", printable(server.name, 70)),
            advice: "Switch it off until you need it, since a host tells its model of it in every request.".into(),
            ..server.finding(Kind::Unused, &[], &[], &Turns::default())
        })
    }
}
