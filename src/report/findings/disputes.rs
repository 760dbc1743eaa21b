//! Findings from who chose which tool: the host against the shadow, and the host against its own next call.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Lead, SHADOW_NOISE, Turns, by_count};
use crate::routing::interval::Sample;
use crate::routing::turn::Pair;
use crate::routing::verdict::Verdict;

/// Hosts often look something up first, so only a habit of leaving a tool counts.
const ABANDONED_SHARE: f64 = 0.2;
/// The detail of a `grabs` lead in which it was the shadow that the tool drew.
pub const IN_SHADOW: &str = "shadow";

/// By the host's first tool and another.
type Edges = BTreeMap<[String; 2], Turns>;

#[derive(Default)]
pub struct Disputes {
    disagreed: Edges,
    detoured: Edges,
    /// The host went on to another tool, and no shadow decided.
    left: Edges,
    by_tool: BTreeMap<(Kind, String), Turns>,
    /// For each tool: the turns that began with it, and the decided ones that either side gave it.
    first: BTreeMap<String, u64>,
    decided: BTreeMap<String, u64>,
    /// How many of the turns that the shadow gave a tool were missed or bypassed. Those are sampled at their own rate.
    shares: BTreeMap<(Kind, String), Sample>,
}

impl Disputes {
    pub fn add(&mut self, pair: &Pair) {
        let (host, shadow) = (pair.calls.first(), pair.shadow_pick.as_ref());
        let count = |counts: &mut BTreeMap<String, u64>, tool: &String| *counts.entry(tool.clone()).or_default() += 1;
        host.inspect(|tool| count(&mut self.first, tool));
        if let Some(tool) = shadow {
            let weight = pair.chance.filter(|chance| *chance > 0.0).map_or(1.0, f64::recip);
            for (kind, verdict) in [(Kind::Missed, Verdict::Missed), (Kind::Bypassed, Verdict::Bypassed)] {
                let share = self.shares.entry((kind, tool.clone())).or_default();
                share.add(None, weight, pair.verdict == Some(verdict));
            }
        }
        if let Some((host, shadow)) = host.zip(shadow) {
            std::iter::once(host)
                .chain((shadow != host).then_some(shadow))
                .for_each(|tool| count(&mut self.decided, tool));
        }
        let last = pair.calls.last().filter(|&last| Some(last) != host);
        let turns = match (pair.verdict, host.cloned(), shadow.or(last).cloned()) {
            (Some(Verdict::Disagree), Some(host), Some(other)) => self.disagreed.entry([host, other]).or_default(),
            (Some(Verdict::Detour), Some(host), Some(other)) => self.detoured.entry([host, other]).or_default(),
            (Some(Verdict::Unsure) | None, Some(host), Some(other)) => self.left.entry([host, other]).or_default(),
            (Some(Verdict::Missed), _, Some(tool)) => self.by_tool.entry((Kind::Missed, tool)).or_default(),
            (Some(Verdict::Bypassed), _, Some(tool)) => self.by_tool.entry((Kind::Bypassed, tool)).or_default(),
            (Some(Verdict::Deferred), Some(tool), _) => self.by_tool.entry((Kind::Deferred, tool)).or_default(),
            _ => return,
        };
        turns.add(pair);
    }

    /// Each turn goes into one lead at most.
    pub fn leads(mut self) -> Vec<Lead> {
        let mut leads: Vec<Lead> = std::iter::from_fn(|| self.take_grabber()).collect();
        leads.extend(self.take_first_steps());
        let of = |counts: &BTreeMap<String, u64>, tool: &String| counts.get(tool).copied().unwrap_or(0);
        while let Some(([one, other], turns)) = self.disagreed.pop_first() {
            let back = self.disagreed.remove(&[other.clone(), one.clone()]).unwrap_or_default();
            let both = Turns::merged([&turns, &back]);
            if both.exceed_noise((of(&self.decided, &one) + of(&self.decided, &other)).saturating_sub(both.count)) {
                leads.push(Lead::new(
                    Kind::Confused,
                    if back.count > turns.count { [other, one] } else { [one, other] },
                    both,
                ));
            }
        }
        for (tool, &first) in &self.first {
            let (others, turns) = around(tool, 0, [&self.detoured, &self.left]);
            let is_confirmed = around(tool, 0, [&self.detoured]).1.exceed_noise(of(&self.decided, tool));
            if is_confirmed || turns.exceed(ABANDONED_SHARE, first) {
                leads.push(Lead::new(Kind::Abandoned, std::iter::once(tool).chain(&others), turns));
            }
        }
        let counts = |(key, turns): &((Kind, String), Turns)| {
            let least = self.shares.get(key).and_then(Sample::interval).map_or(0.0, |(low, _)| low);
            key.0 == Kind::Deferred || (turns.are_a_pattern() && least > SHADOW_NOISE)
        };
        leads.extend(
            self.by_tool.into_iter().filter(counts).map(|((kind, tool), turns)| Lead::new(kind, [tool], turns)),
        );
        leads
    }

    /// A tool that is hardly ever reached but through another most likely needs it.
    fn take_first_steps(&mut self) -> Vec<Lead> {
        let edges: BTreeSet<[String; 2]> = self.detoured.keys().chain(self.left.keys()).cloned().collect();
        let step = |edge: [String; 2]| {
            let turns = Turns::merged(self.detoured.get(&edge).into_iter().chain(self.left.get(&edge)));
            let is_step = turns.count >= 3 && turns.count >= 4 * self.first.get(&edge[1]).copied().unwrap_or(0);
            is_step.then(|| {
                self.detoured.remove(&edge);
                self.left.remove(&edge);
                Lead::new(Kind::FirstStep, edge, turns)
            })
        };
        edges.into_iter().filter_map(step).collect()
    }

    /// The tool that has taken the most turns from two others or more, in the host's choice or in the shadow's.
    fn take_grabber(&mut self) -> Option<Lead> {
        let candidates = self.decided.iter().flat_map(|(tool, &decided)| {
            // Detours alone are how a look-up before an action looks too.
            let keeps_turns = around(tool, 0, [&self.disagreed]).1.exceed_noise(decided);
            let by_host = keeps_turns.then(|| (0, around(tool, 0, [&self.disagreed, &self.detoured])));
            let by_shadow =
                Some((1, around(tool, 1, [&self.disagreed]))).filter(|(_, (_, turns))| turns.exceed_noise(decided));
            by_host
                .into_iter()
                .chain(by_shadow)
                .filter(|(_, (others, _))| others.len() >= 2)
                .map(|side| (tool.clone(), side))
        });
        let (tool, (side, (others, turns))) = candidates.max_by_key(|(_, (_, (_, turns)))| turns.count)?;
        self.disagreed.retain(|edge, _| edge[side] != tool);
        self.detoured.retain(|edge, _| side == 1 || edge[0] != tool);
        Some(Lead::new(Kind::Grabs, std::iter::once(tool).chain(others), turns).about(if side == 1 {
            IN_SHADOW
        } else {
            ""
        }))
    }
}

/// The turns that have the tool on one side, and the tools that are on the other side more than once.
fn around<const N: usize>(tool: &str, side: usize, edges: [&Edges; N]) -> (Vec<String>, Turns) {
    let own = || edges.into_iter().flatten().filter(|(edge, _)| edge[side] == tool);
    let mut others: BTreeMap<&String, u64> = BTreeMap::new();
    own().for_each(|(edge, turns)| *others.entry(&edge[1 - side]).or_default() += turns.count);
    let others = others.into_iter().filter(|(_, count)| *count >= 2).map(|(other, count)| (other.clone(), count));
    (by_count(others), Turns::merged(own().map(|(_, turns)| turns)))
}
