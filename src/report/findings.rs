//! Turns in which host and shadow parted, grouped by the tools concerned.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::routing::named;
use crate::routing::text::normalize;
use crate::routing::turn::Pair;
use crate::routing::verdict::Verdict;

const EXAMPLES: usize = 3;

named! {
    Kind { Confused, Detour, Unclaimed, Missed, Bypassed }
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub server: String,
    /// The host's tool before the shadow's, where each has one.
    pub tools: Vec<String>,
    pub turns: u64,
    pub phrasings: Vec<String>,
    /// Each tool's latest description.
    pub descriptions: BTreeMap<String, Option<String>>,
}

#[derive(Debug, Default)]
pub struct Findings(BTreeMap<(String, Kind, Vec<String>), Finding>);

impl Findings {
    pub fn add(&mut self, pair: &Pair) {
        let kind = match pair.verdict {
            Some(Verdict::Disagree) => Kind::Confused,
            Some(Verdict::Detour) => Kind::Detour,
            Some(Verdict::Unclaimed) => Kind::Unclaimed,
            Some(Verdict::Missed) => Kind::Missed,
            Some(Verdict::Bypassed) => Kind::Bypassed,
            _ => return,
        };
        let tools: Vec<String> = pair.calls.first().into_iter().chain(&pair.shadow_pick).cloned().collect();
        let server = pair.server.clone();
        let finding = self.0.entry((server.clone(), kind, tools.clone())).or_insert_with(|| Finding {
            kind,
            server,
            tools,
            turns: 0,
            phrasings: Vec::new(),
            descriptions: BTreeMap::new(),
        });
        finding.turns += 1;
        let is_new = |text: &&String| finding.phrasings.iter().all(|known| normalize(known) != normalize(text));
        if finding.phrasings.len() < EXAMPLES {
            finding.phrasings.extend(pair.text.as_ref().filter(is_new).cloned());
        }
    }

    /// Those that affect the most turns first.
    pub fn ranked(self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = self.0.into_values().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.turns));
        findings
    }
}
