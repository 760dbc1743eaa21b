//! Offered tools that the model does not get to: those that a host cuts or drops, and those that it never calls.

use std::collections::{BTreeMap, BTreeSet};

use super::choices::{groups_of, tool_in};
use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Group, Kind, Server};
use crate::hosts::limits::{self, Limit};
use crate::routing::stats::counted::{CountedPair, Member};

/// A tool is missed only once there have been this many turns with a call, and this many for each tool.
const FEWEST_TURNS: usize = 50;
const FEWEST_FOR_EACH: usize = 10;

#[derive(Default)]
pub struct Unreached {
    /// The turns of each known host, by the right tool or else the one that the shadow or the host chose.
    wanted: BTreeMap<(String, String), Turns>,
    called: BTreeSet<String>,
    /// Whether some turn's host is unknown, and so may have any limit.
    has_unknown_host: bool,
    /// The turns with a call in which the host had every tool that is offered now.
    chances: usize,
}

impl Finder for Unreached {
    fn add(&mut self, group: &Group) {
        self.add_outdated(group.pair, group.turns);
        if group.had_every_tool && !group.pair.calls.is_empty() {
            self.chances += group.turns.len();
        }
    }

    /// A limit and a call hold for any wording, so outdated turns count as others do.
    fn add_outdated(&mut self, pair: &CountedPair, turns: &[Member]) {
        self.called.extend(groups_of(&pair.calls));
        let host = pair.host.as_ref().filter(|host| crate::hosts::find(host).is_some());
        self.has_unknown_host |= host.is_none();
        let wanted = match pair.right() {
            Some(right) => right.tool,
            None => pair.shadow_pick.as_deref().or(pair.calls.first().map(String::as_str)),
        };
        if let Some((host, choice)) = host.zip(wanted) {
            self.wanted.entry((host.clone(), tool_in(choice))).or_default().add(pair, turns, 1.0);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let (tools, mut findings) = (server.shown.as_deref().unwrap_or_default(), Vec::new());
        for (&Limit { is_passed, what, cure, .. }, hosts) in limits::all() {
            let cut =
                Vec::from_iter(tools.iter().filter(|tool| is_passed(tool, tools.len())).map(|tool| tool.name.clone()));
            let affected =
                self.wanted.iter().filter(|((host, tool), _)| hosts.contains(&host.as_str()) && cut.contains(tool));
            let is_in_use = self.has_unknown_host || self.wanted.keys().any(|(host, _)| hosts.contains(&host.as_str()));
            if server.has_enough_turns && is_in_use && !cut.is_empty() {
                let variety = format!("{what}\n{cure}");
                findings.push(Finding {
                    id: server.finding_id(Kind::Cut, &cut, Some(&variety)),
                    parts: server.parts(Kind::Cut, &cut, Some(&variety)),
                    title: format!("{what}: {}", listed(&cut)),
                    advice: cure.into(),
                    ..server.finding(Kind::Cut, &cut, &cut, &Turns::merged(affected.map(|(_, turns)| turns)))
                });
            }
        }
        // A dispatcher's calls count as those of the tools that it ran.
        let unused =
            tools.iter().filter(|tool| !self.called.contains(&tool.name) && tool.dispatch_argument().is_none());
        let unused: Vec<String> = unused.map(|tool| tool.name.clone()).collect();
        if !unused.is_empty() && self.chances >= FEWEST_TURNS.max(FEWEST_FOR_EACH * tools.len()) {
            findings.push(Finding {
                title: format!("Never chosen in {} turns: {}", self.chances, listed(&unused)),
                advice: "Reword what users should reach. Remove the rest, since every tool is a distraction.".into(),
                parts: server.parts(Kind::NeverChosen, &unused, None),
                ..server.finding(Kind::NeverChosen, &unused, &unused, &Turns::default())
            });
        }
        findings
    }
}
