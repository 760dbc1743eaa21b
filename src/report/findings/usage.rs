//! Findings from how the tools are used: never, or through a host that cuts them.

use std::collections::{BTreeMap, BTreeSet};

use super::turns::Turns;
use super::{Kind, Lead, limits};
use crate::routing::catalog::Tool;
use crate::routing::records::rollup::Member;
use crate::routing::turn::Pair;

/// A tool is missed only once there have been this many turns with a call, and this many for each tool.
const TURNS_TO_MISS: u64 = 50;
const TURNS_TO_MISS_EACH: u64 = 10;

#[derive(Default)]
pub struct Usage {
    called: BTreeSet<String>,
    turns_with_call: u64,
    /// By known host, and by the tool that it or the shadow chose.
    by_host: BTreeMap<(String, String), Turns>,
}

impl Usage {
    pub fn add(&mut self, pair: &Pair, turns: &[Member], had_every_tool: bool) {
        self.called.extend(pair.calls.iter().cloned());
        self.turns_with_call += turns.len() as u64 * u64::from(had_every_tool && !pair.calls.is_empty());
        let host = pair.host.as_ref().filter(|host| crate::hosts::find(host).is_some());
        if let Some((host, tool)) = host.zip(pair.shadow_pick.as_ref().or(pair.calls.first())) {
            self.by_host.entry((host.clone(), tool.clone())).or_default().add(pair, turns, 1.0);
        }
    }

    /// `tools` are those of the latest catalogue that a model can see.
    pub fn leads(&self, tools: &[&Tool]) -> Vec<Lead> {
        let mut leads = Vec::new();
        for limit in &limits::ALL {
            let names: Vec<&String> =
                tools.iter().filter(|tool| (limit.is_passed)(tool, tools.len())).map(|tool| &tool.name).collect();
            let affected = self
                .by_host
                .iter()
                .filter(|((host, tool), _)| limit.hosts.contains(&host.as_str()) && names.contains(&tool));
            let turns = Turns::merged(affected.map(|(_, turns)| turns));
            leads.extend((!names.is_empty()).then(|| Lead::new(Kind::Cut, &names, turns).about(limit.story)));
        }
        let unused: Vec<&String> =
            tools.iter().map(|tool| &tool.name).filter(|name| !self.called.contains(*name)).collect();
        if !unused.is_empty() && self.turns_with_call >= TURNS_TO_MISS.max(TURNS_TO_MISS_EACH * tools.len() as u64) {
            leads.push(Lead::new(Kind::NeverChosen, unused, Turns::default()).about(self.turns_with_call));
        }
        leads
    }
}
