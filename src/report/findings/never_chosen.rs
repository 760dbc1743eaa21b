//! The tools that the host never calls.

use std::collections::BTreeSet;

use super::choices::groups_of;
use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Group, Kind, Server};
use crate::routing::stats::counted::{CountedPair, Member};

/// A tool is missed only once there have been this many turns with a call, and this many for each tool.
const FEWEST_TURNS: usize = 50;
const FEWEST_FOR_EACH: usize = 10;

#[derive(Default)]
pub struct NeverChosen {
    called: BTreeSet<String>,
    /// The turns with a call in which the host had every tool.
    turns: usize,
}

impl Finder for NeverChosen {
    fn add(&mut self, group: &Group) {
        self.called.extend(groups_of(&group.pair.calls));
        if group.had_every_tool && !group.pair.calls.is_empty() {
            self.turns += group.turns.len();
        }
    }

    fn add_outdated(&mut self, pair: &CountedPair, _: &[Member]) {
        self.called.extend(groups_of(&pair.calls));
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let tools = server.shown.as_deref().unwrap_or_default();
        // A dispatcher's calls count as those of the tools that it ran.
        let unused =
            tools.iter().filter(|tool| !self.called.contains(&tool.name) && tool.dispatch_argument().is_none());
        let unused: Vec<String> = unused.map(|tool| tool.name.clone()).collect();
        if unused.is_empty() || self.turns < FEWEST_TURNS.max(FEWEST_FOR_EACH * tools.len()) {
            return Vec::new();
        }
        vec![Finding {
            title: format!("Never chosen in {} turns: {}", self.turns, listed(&unused)),
            advice: "Reword what users should reach. Remove the rest, since every tool is a distraction.".into(),
            ..server.finding(Kind::NeverChosen, &unused, &unused, &Turns::default())
        }]
    }
}
