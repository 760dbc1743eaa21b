//! Findings from how the tools are used: never, or through a host that cuts them.

use std::collections::{BTreeMap, BTreeSet};

use super::choices::{groups_of, tool_in};
use super::turns::Turns;
use super::{Kind, Lead};
use crate::hosts::limits;
use crate::routing::model::catalog::Tool;
use crate::routing::stats::counted::{CountedPair, Member};

/// A tool is missed only once there have been this many turns with a call, and this many for each tool.
const TURNS_TO_MISS: u64 = 50;
const TURNS_TO_MISS_EACH: u64 = 10;

#[derive(Default)]
pub struct Usage {
    called: BTreeSet<String>,
    turns_with_call: u64,
    /// By known host, and by the right tool or else the one that the shadow or the host chose.
    by_host: BTreeMap<(String, String), Turns>,
}

impl Usage {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], had_every_tool: bool) {
        self.called.extend(groups_of(&pair.calls));
        self.turns_with_call += turns.len() as u64 * u64::from(had_every_tool && !pair.calls.is_empty());
        let host = pair.host.as_ref().filter(|host| crate::hosts::find(host).is_some());
        let wanted = match pair.right() {
            Some(right) => right.tool,
            None => pair.shadow_pick.as_deref().or(pair.calls.first().map(String::as_str)),
        };
        if let Some((host, choice)) = host.zip(wanted) {
            self.by_host.entry((host.clone(), tool_in(choice))).or_default().add(pair, turns, 1.0);
        }
    }

    /// `tools` are those of the latest catalogue that a model can see.
    pub fn leads(&self, tools: &[&Tool]) -> Vec<Lead> {
        let mut leads = Vec::new();
        for (limit, hosts) in limits::all() {
            let names: Vec<&String> =
                tools.iter().filter(|tool| (limit.is_passed)(tool, tools.len())).map(|tool| &tool.name).collect();
            let affected =
                self.by_host.iter().filter(|((host, tool), _)| hosts.contains(&host.as_str()) && names.contains(&tool));
            let turns = Turns::merged(affected.map(|(_, turns)| turns));
            leads.extend((!names.is_empty()).then(|| Lead::new(Kind::Cut, &names, turns).about(limit.story)));
        }
        // A dispatcher's calls count as those of the tools that it ran.
        let is_unused = |tool: &&&Tool| !self.called.contains(&tool.name) && tool.dispatch_argument().is_none();
        let unused: Vec<&String> = tools.iter().filter(is_unused).map(|tool| &tool.name).collect();
        if !unused.is_empty() && self.turns_with_call >= TURNS_TO_MISS.max(TURNS_TO_MISS_EACH * tools.len() as u64) {
            leads.push(Lead::new(Kind::NeverChosen, unused, Turns::default()).about(self.turns_with_call));
        }
        leads
    }
}
