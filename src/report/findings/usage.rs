//! Findings from how the tools are used: never, in vain, or through a host that cuts them.

use std::collections::{BTreeMap, BTreeSet};

use super::turns::Turns;
use super::{Kind, Lead, limits};
use crate::routing::catalog::Tool;
use crate::routing::interval::wilson;
use crate::routing::turn::Pair;
use crate::store::queries::FailedCalls;

/// Any tool fails now and then, on a file that is not there.
const FAILING_SHARE: f64 = 0.1;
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
    pub fn add(&mut self, pair: &Pair, had_every_tool: bool) {
        self.called.extend(pair.calls.iter().cloned());
        self.turns_with_call += u64::from(had_every_tool && !pair.calls.is_empty());
        let host = pair.host.as_ref().filter(|host| crate::hosts::find(host).is_some());
        if let Some((host, tool)) = host.zip(pair.shadow_pick.as_ref().or(pair.calls.first())) {
            self.by_host.entry((host.clone(), tool.clone())).or_default().add(pair, 1.0);
        }
    }

    /// `tools` are those of the latest catalogue that a model can see.
    pub fn leads(&self, tools: Option<&[&Tool]>, failed: &[FailedCalls]) -> Vec<Lead> {
        let mut leads: Vec<Lead> = failed
            .iter()
            .filter(|calls| tools.is_none_or(|tools| tools.iter().any(|tool| tool.name == calls.tool)))
            .filter_map(failing)
            .collect();
        let tools = tools.unwrap_or_default();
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

fn failing(calls: &FailedCalls) -> Option<Lead> {
    let mut turns = Turns::default();
    calls.texts.iter().for_each(|text| turns.add_text(Some(text), 1));
    turns.count = calls.turns;
    let fails_often =
        calls.turns >= 3 && wilson(calls.failed as f64 / calls.all as f64, calls.all as f64).0 > FAILING_SHARE;
    let lead = Lead::new(Kind::Failing, [&calls.tool], turns);
    fails_often.then(|| lead.about(format!("{} of {}", calls.failed, calls.all)))
}
