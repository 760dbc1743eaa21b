//! A server whose work a command does, or that has no work at all.

use std::collections::{BTreeMap, BTreeSet};

use super::presence::is_offered;
use super::turns::Turns;
use super::{Finder, Finding, Kind, Server};
use crate::hosts;
use crate::routing::model::text::printable;
use crate::routing::stats::counted::{CountedPair, Member};

const FEWEST_CONVERSATIONS: usize = 5;
/// A server is unused after this many turns, on days that lie this far apart.
const FEWEST_TURNS: usize = 20;
const SHORTEST_SPAN: i64 = 7;
/// A server is replaced after its twin has run in this many turns and conversations.
const FEWEST_WITH_TWIN: u64 = 10;
const FEWEST_CONVERSATIONS_WITH_TWIN: usize = 3;
/// The twin must run this often for each call to the server. One turn can run it many times, so turns must show it too.
const RUNS_FOR_EACH_CALL: u64 = 4;
const TURNS_FOR_EACH_CALLING: u64 = 2;

/// The turns of each host, or of none that is known.
#[derive(Default)]
pub struct Idle(BTreeMap<Option<String>, HostTurns>);

#[derive(Default)]
struct HostTurns {
    /// The calls to the server, from any source.
    called: Work,
    /// A transcript may show a server by its instructions alone, and then does not say that it has tools.
    had_tools: bool,
    /// The turns that could have called it, and a few of their conversations.
    chances: usize,
    conversations: BTreeSet<i64>,
    /// The turns that ran a twin. Only the sources that see turns without calls show commands.
    with_twin: Turns,
    twins: BTreeMap<String, Work>,
}

/// How often a server was called or a twin was run, and in how many turns.
#[derive(Default, Clone, Copy)]
pub struct Work {
    times: u64,
    turns: u64,
}

impl Work {
    pub fn of_calls(pair: &CountedPair, turns: u64) -> Self {
        let calls = (pair.calls.len() as u64).max(pair.may_have_called.into());
        Self { times: turns * calls, turns: turns * calls.min(1) }
    }

    pub fn add(&mut self, other: Self) {
        self.times += other.times;
        self.turns += other.turns;
    }

    fn replaces(self, called: Self) -> bool {
        self.times >= RUNS_FOR_EACH_CALL * called.times && self.turns >= TURNS_FOR_EACH_CALLING * called.turns
    }
}

impl Finder for Idle {
    fn add_any(&mut self, pair: &CountedPair, turns: &[Member]) {
        let (host, count) = (self.0.entry(pair.host.clone()).or_default(), turns.len() as u64);
        let called = Work::of_calls(pair, count);
        host.called.add(called);
        host.had_tools |= called.times > 0 || pair.name_list.is_some() || !pair.source.traits().is_history;
        if !pair.commands.is_empty() {
            host.with_twin.add(pair, turns, 1.0);
        }
        for (twin, &runs) in &pair.commands {
            host.twins.entry(twin.clone()).or_default().add(Work { times: count * u64::from(runs), turns: count });
        }
        if !is_offered(pair) || pair.route.is_none() {
            return;
        }
        host.chances += turns.len();
        for turn in turns {
            if host.conversations.len() == FEWEST_CONVERSATIONS {
                break;
            }
            host.conversations.insert(turn.conversation);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        // A server that shows its model no tool is there for its resources or its prompts.
        let has_tools =
            server.shown.as_ref().map_or(self.0.values().any(|host| host.had_tools), |tools| !tools.is_empty());
        if !has_tools || !server.presence.has_enough_days(server.name) {
            return Vec::new();
        }
        let mut called = Work::default();
        self.0.values().for_each(|host| called.add(host.called));
        self.0.retain(|id, _| {
            let is_hosts_own = id.as_deref().and_then(hosts::find).is_some_and(|host| host.brings(server.name));
            !is_hosts_own && server.presence.still_has(id.as_ref(), server.name)
        });
        Vec::from_iter(self.replaced(server, called).or_else(|| self.unused(server)))
    }
}

impl Idle {
    fn replaced(&self, server: &Server, called: Work) -> Option<Finding> {
        let hosts = self.0.values().filter(|host| host.twins.values().any(|ran| ran.replaces(host.called)));
        let mut twins = BTreeMap::<&String, Work>::new();
        for (twin, &ran) in hosts.clone().flat_map(|host| &host.twins) {
            twins.entry(twin).or_default().add(ran);
        }
        let (twin, ran) = twins.into_iter().max_by_key(|(_, ran)| ran.turns)?;
        let turns = Turns::merged(hosts.map(|host| &host.with_twin));
        // One run replaces one server at most: the least called of those that share it, if it outweighs them all.
        let mut together = called;
        for (other, name) in server.presence.sharing_twin(server.name, twin) {
            if (other.times, name) < (called.times, server.name) {
                return None;
            }
            together.add(other);
        }
        if !ran.replaces(together)
            || ran.turns < FEWEST_WITH_TWIN
            || turns.conversations() < FEWEST_CONVERSATIONS_WITH_TWIN
        {
            return None;
        }
        let name = printable(server.name, 70);
        let calls = match called.times {
            0 => format!("never called {name}"),
            1 => format!("called {name} once"),
            times => format!("called {name} {times} times"),
        };
        Some(Finding {
            whole_server: true,
            twin: Some(twin.clone()),
            title: format!("The host ran {twin} {} times, and {calls}", ran.times),
            advice: format!("If {twin} serves you well, switch the server off. If not, tell the host to prefer it."),
            ..server.finding(Kind::Replaced, &[], &[], &turns)
        })
    }

    /// The finding has no turns, since none of them went wrong.
    fn unused(&self, server: &Server) -> Option<Finding> {
        let chances: usize = self.0.values().map(|host| host.chances).sum();
        let conversations: usize = self.0.values().map(|host| host.conversations.len()).sum();
        let is_unused = !server.presence.is_called(server.name)
            && chances >= FEWEST_TURNS
            && conversations >= FEWEST_CONVERSATIONS
            && server.presence.span(server.name) >= SHORTEST_SPAN;
        is_unused.then(|| Finding {
            whole_server: true,
            hosts: self.0.keys().flatten().filter(|id| hosts::find(id).is_some()).cloned().collect(),
            title: format!("{} was connected in {chances} turns, and never called", printable(server.name, 70)),
            advice: "Switch it off until you need it, since a host tells its model of it in every request.".into(),
            ..server.finding(Kind::Unused, &[], &[], &Turns::default())
        })
    }
}
