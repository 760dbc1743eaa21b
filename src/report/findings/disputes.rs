//! Findings from turns in which the host did not go to the right tool, by the shadow's answer or by the user's word.

use std::collections::BTreeMap;

use super::turns::Turns;
use super::{Kind, Lead, by_count};
use crate::routing::claim::{Basis, Claim, Instead};
use crate::routing::records::rollup::Member;
use crate::routing::turn::Pair;

/// About how often a shadow disputes a turn in which the host was right, and how often it sees a correction in one.
const SHADOW_ERROR: f64 = 0.05;
const CORRECTION_ERROR: f64 = 0.01;
/// The detail of a `grabs` lead in which it was the shadow that the tool drew.
pub const IN_SHADOW: &str = "shadow";

#[derive(Default)]
struct Faults {
    all: Turns,
    /// Those that rest on a correction or a label.
    confirmed: Turns,
    /// Those in which a person has said that the host was right.
    misled: Turns,
}

impl Faults {
    fn merged<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let confirmed = Turns::merged(parts.clone().map(|part| &part.confirmed));
        let misled = Turns::merged(parts.clone().map(|part| &part.misled));
        Self { all: Turns::merged(parts.map(|part| &part.all)), confirmed, misled }
    }

    fn stand_out(&self, among: f64) -> bool {
        self.all.exceed(SHADOW_ERROR, among) || self.confirmed.exceed(CORRECTION_ERROR, among)
    }

    fn lead<T: ToString>(self, kind: Kind, tools: impl IntoIterator<Item = T>) -> Lead {
        let is_host_right = self.misled.count > self.confirmed.count;
        let confirmed = Turns::merged([&self.confirmed, &self.misled]);
        Lead { confirmed, is_host_right, ..Lead::new(kind, tools, self.all) }
    }
}

#[derive(Default)]
pub struct Disputes {
    /// By the right tool and what took its place.
    displaced: BTreeMap<(String, Instead), Faults>,
    unclaimed: BTreeMap<String, Faults>,
    /// For each tool, the turns that called it, and the turns that called it or should have.
    calls: BTreeMap<String, f64>,
    requests: BTreeMap<String, f64>,
}

impl Disputes {
    pub fn add(&mut self, pair: &Pair, turns: &[Member], claim: Option<(Claim, Basis)>) {
        let count = |counts: &mut BTreeMap<String, f64>, tool: &String, weight: f64| {
            *counts.entry(tool.clone()).or_default() += turns.len() as f64 * weight
        };
        for (_, tool) in pair.calls.iter().enumerate().filter(|(at, tool)| !pair.calls[..*at].contains(tool)) {
            count(&mut self.calls, tool, 1.0);
            count(&mut self.requests, tool, 1.0);
        }
        let Some((claim, basis)) = claim else { return };
        let weight = match basis {
            Basis::Shadow | Basis::Misled => pair.chance.filter(|chance| *chance > 0.0).map_or(1.0, f64::recip),
            Basis::Correction => pair.correction_weight.max(1.0),
            Basis::Label => 1.0,
        };
        let faults = match claim {
            Claim::Displaced { right, instead } => {
                count(&mut self.requests, &right, weight);
                self.displaced.entry((right, instead)).or_default()
            }
            Claim::Unclaimed(tool) => self.unclaimed.entry(tool).or_default(),
        };
        faults.all.add(pair, turns, weight);
        match basis {
            Basis::Shadow => {}
            Basis::Misled => faults.misled.add(pair, turns, weight),
            Basis::Correction | Basis::Label => faults.confirmed.add(pair, turns, weight),
        }
    }

    /// Each turn goes into one lead at most.
    pub fn leads(mut self) -> Vec<Lead> {
        let mut leads: Vec<Lead> = std::iter::from_fn(|| self.take_grabber()).collect();
        for (right, requests) in std::mem::take(&mut self.requests) {
            leads.extend(self.confusion(&right, requests));
            leads.extend(self.absences(&right, requests));
        }
        let unclaimed = self.unclaimed.into_iter().filter(|(tool, faults)| faults.stand_out(self.calls[tool]));
        leads.extend(unclaimed.map(|(tool, faults)| faults.lead(Kind::Unclaimed, [tool])));
        leads
    }

    /// Each pair of the right tool and the same server's tool that took its place.
    fn swaps(&self) -> impl Iterator<Item = (&String, &String, &Faults)> + Clone {
        self.displaced.iter().filter_map(|((right, instead), faults)| match instead {
            Instead::Sibling(taker) => Some((right, taker, faults)),
            _ => None,
        })
    }

    /// The tool that has taken the most turns from two others or more.
    fn take_grabber(&mut self) -> Option<Lead> {
        let candidates = self.calls.iter().filter_map(|(tool, &calls)| {
            let taken = self.swaps().filter(|(_, taker, faults)| *taker == tool && faults.all.count >= 2);
            let rights = by_count(taken.clone().map(|(right, _, faults)| (right.clone(), faults.all.count)));
            let (faults, requests) =
                (Faults::merged(taken.map(|swap| swap.2)), rights.iter().map(|right| self.requests[right]));
            (rights.len() >= 2 && faults.stand_out(calls.max(requests.sum()))).then(|| (tool.clone(), rights, faults))
        });
        let (tool, rights, faults) = candidates.max_by_key(|(_, _, faults)| faults.all.count)?;
        self.displaced.retain(|(_, instead), _| !matches!(instead, Instead::Sibling(taker) if *taker == tool));
        let right = rights.first().cloned();
        Some(Lead { right, ..faults.lead(Kind::Grabs, std::iter::once(tool).chain(rights)) })
    }

    /// One tool takes the right one's place, or the shadow gives it what the host spreads over several.
    fn confusion(&self, right: &String, requests: f64) -> Option<Lead> {
        let taken = self.swaps().filter(|(own, _, faults)| *own == right && faults.all.count >= 2);
        let takers = by_count(taken.clone().map(|(_, taker, faults)| (taker, faults.all.count)));
        let most = Faults::merged(taken.clone().filter(|swap| Some(&swap.1) == takers.first()).map(|swap| swap.2));
        let all = Faults::merged(taken.map(|swap| swap.2));
        if all.confirmed.count == 0 && 3 * most.all.count < 2 * all.all.count {
            let tools = std::iter::once(right).chain(takers);
            return all.stand_out(requests).then(|| all.lead(Kind::Grabs, tools).about(IN_SHADOW));
        }
        let is_clear = most.stand_out(requests) || (most.all.are_a_pattern() && all.stand_out(requests));
        is_clear.then(|| Lead { right: Some(right.clone()), ..most.lead(Kind::Confused, [takers[0], right]) })
    }

    /// The host called nothing, or went elsewhere. If only the two together stand out, the commoner one names them.
    fn absences(&self, right: &String, requests: f64) -> Vec<Lead> {
        let lead = |kind: Kind, is_among: &dyn Fn(&Instead) -> bool| {
            let own = self.displaced.iter().filter(|((own, instead), _)| own == right && is_among(instead));
            let faults = Faults::merged(own.clone().map(|(_, faults)| faults));
            let instead = by_count(own.map(|((_, instead), faults)| (instead.clone(), faults.all.count)));
            let is_clear = faults.stand_out(requests);
            (Lead { right: Some(right.clone()), instead, ..faults.lead(kind, [right]) }, is_clear)
        };
        let missed = lead(Kind::Missed, &|instead| *instead == Instead::Nothing);
        let bypassed = lead(Kind::Bypassed, &|instead| matches!(instead, Instead::Outsider(_)));
        let leads = if missed.1 || bypassed.1 {
            vec![missed, bypassed]
        } else {
            let commoner = if missed.0.turns.count > bypassed.0.turns.count { Kind::Missed } else { Kind::Bypassed };
            vec![lead(commoner, &|instead| !matches!(instead, Instead::Sibling(_)))]
        };
        leads.into_iter().filter_map(|(lead, is_clear)| is_clear.then_some(lead)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::verdict::Verdict;

    /// Each row is so many turns, each in a conversation of its own, that need one tool and call another or none.
    fn leads(rows: &[(usize, &str, &str)]) -> Vec<String> {
        let mut disputes = Disputes::default();
        let turns = rows.iter().flat_map(|&(count, needed, called)| std::iter::repeat_n((needed, called), count));
        for (key, (needed, called)) in (0..).zip(turns) {
            let verdict = match called {
                "" => Verdict::Missed,
                _ if called == needed => Verdict::Agree,
                _ => Verdict::Disagree,
            };
            let calls: Vec<&str> = called.split_whitespace().collect();
            let pair = Pair::example(&calls, Some(needed), Some(verdict));
            disputes.add(&pair, &[Member::example(key, &format!("request {key}"))], pair.claim());
        }
        disputes.leads().iter().map(|lead| format!("{} {}", lead.kind, lead.tools.join(" "))).collect()
    }

    #[test]
    fn the_kind_follows_from_what_took_the_right_tools_place() {
        assert_eq!(leads(&[(20, "a", "a"), (8, "a", "b")]), ["confused b a"]);
        assert_eq!(leads(&[(20, "a", "a"), (8, "a", "")]), ["missed a"]);
        assert_eq!(leads(&[(5, "a", "g"), (4, "b", "g")]), ["grabs g a b"]);
        assert_eq!(leads(&[(5, "g", "a"), (4, "g", "b")]), ["grabs g a b"]);
    }

    #[test]
    fn a_share_within_the_shadows_own_error_is_no_finding() {
        assert!(leads(&[(190, "a", "a"), (10, "a", "b"), (10, "a", "")]).is_empty());
    }
}
