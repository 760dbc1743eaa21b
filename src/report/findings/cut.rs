//! Tools that a host cuts or drops.

use std::collections::BTreeMap;

use super::choices::tool_in;
use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Group, Kind, Server};
use crate::hosts::limits::{self, Limit};
use crate::routing::stats::counted::{CountedPair, Member};

/// The turns of each known host, by the right tool or else the one that the shadow or the host chose.
#[derive(Default)]
pub struct Cut(BTreeMap<(String, String), Turns>);

impl Finder for Cut {
    /// A limit holds for any wording, so old turns count as new ones do.
    fn add(&mut self, group: &Group) {
        self.add_outdated(group.pair, group.turns);
    }

    fn add_outdated(&mut self, pair: &CountedPair, turns: &[Member]) {
        let host = pair.host.as_ref().filter(|host| crate::hosts::find(host).is_some());
        let wanted = match pair.right() {
            Some(right) => right.tool,
            None => pair.shadow_pick.as_deref().or(pair.calls.first().map(String::as_str)),
        };
        if let Some((host, choice)) = host.zip(wanted) {
            self.0.entry((host.clone(), tool_in(choice))).or_default().add(pair, turns, 1.0);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let (tools, mut findings) = (server.shown.as_deref().unwrap_or_default(), Vec::new());
        for (&Limit { is_passed, what, cure }, hosts) in limits::all() {
            let cut =
                Vec::from_iter(tools.iter().filter(|tool| is_passed(tool, tools.len())).map(|tool| tool.name.clone()));
            let affected =
                self.0.iter().filter(|((host, tool), _)| hosts.contains(&host.as_str()) && cut.contains(tool));
            if server.has_enough_turns && !cut.is_empty() {
                findings.push(Finding {
                    id: server.finding_id(Kind::Cut, &cut, Some(&format!("{what}\n{cure}"))),
                    title: format!("{what}: {}", listed(&cut)),
                    advice: cure.into(),
                    ..server.finding(Kind::Cut, &cut, &cut, &Turns::merged(affected.map(|(_, turns)| turns)))
                });
            }
        }
        findings
    }
}
