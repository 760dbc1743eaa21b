//! Findings from turns in which the host did not go to the right tool, by the shadow's answer or by the user's word.
//!
//! The five kinds are found together, since each turn goes into one finding at most.

mod dispute;
mod faults;

use std::collections::BTreeMap;

use self::dispute::{Culprit, Dispute};
use self::faults::Faults;
use super::choices::{by_count, contrast, groups_of, tool_in};
use super::{Finder, Finding, Group, Kind, Server};
use crate::routing::judge::misrouting::{Basis, Instead, Misrouting};
use crate::routing::judge::verdict::Verdict;

/// So many findings of one kind may be one about the server.
const FEWEST_TOOLS: usize = 3;
/// The sets of kinds that a whole server is tried for, in order. Each turn goes to the first set that stands out.
const SPREAD: [&[Kind]; 6] = [
    &[Kind::Bypassed],
    &[Kind::Missed],
    &[Kind::Confused],
    &[Kind::Unclaimed],
    &[Kind::Missed, Kind::Bypassed],
    &[Kind::Missed, Kind::Bypassed, Kind::Confused],
];

#[derive(Default)]
pub struct Disputes {
    /// By the right tool and what took its place.
    displaced: BTreeMap<(String, Instead), Faults>,
    unclaimed: BTreeMap<String, Faults>,
    /// For each tool and each operation, the turns that called it, and the turns that called it or should have.
    calls: BTreeMap<String, f64>,
    requests: BTreeMap<String, f64>,
    /// The turns that called any tool or should have, and those of them in which the call was the host's own idea.
    all_requests: f64,
    supporting: f64,
}

fn kind_of(instead: &Instead) -> Kind {
    match instead {
        Instead::Sibling(_) => Kind::Confused,
        Instead::Outsider(_) => Kind::Bypassed,
        Instead::Nothing => Kind::Missed,
    }
}

impl Finder for Disputes {
    fn add(&mut self, &Group { pair, turns, ref misrouting, may_fit_new_tool, .. }: &Group) {
        let count = turns.len() as f64;
        for tool in groups_of(&pair.calls) {
            *self.calls.entry(tool.clone()).or_default() += count;
            *self.requests.entry(tool).or_default() += count;
        }
        if !pair.calls.is_empty() {
            self.all_requests += count;
        }
        let sampled_weight = pair.chance.filter(|chance| *chance > 0.0).map_or(1.0, f64::recip);
        if misrouting.is_none() && pair.verdict == Some(Verdict::Supporting) {
            self.supporting += count * sampled_weight;
        }
        let (Some((misrouting, basis)), false) = (misrouting.clone(), may_fit_new_tool) else { return };
        let weight = match basis {
            Basis::Shadow | Basis::Misled => sampled_weight,
            Basis::Correction => pair.correction_weight.max(1.0),
            Basis::Label => 1.0,
        };
        let mut choices = Vec::new();
        let faults = match misrouting {
            Misrouting::Displaced { right: choice, mut instead } => {
                let mut right = tool_in(&choice);
                if let Instead::Sibling(taker) = &mut instead {
                    choices.push(taker.clone());
                    (right, *taker) = contrast(&choice, taker);
                }
                choices.push(choice);
                *self.requests.entry(right.clone()).or_default() += count * weight;
                if pair.calls.is_empty() {
                    self.all_requests += count * weight;
                }
                self.displaced.entry((right, instead)).or_default()
            }
            Misrouting::Unclaimed(choice) => {
                choices.push(choice.clone());
                self.unclaimed.entry(tool_in(&choice)).or_default()
            }
        };
        faults.choices.extend(choices);
        faults.add(pair, turns, weight, basis);
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        if server.name_list.is_some() {
            let disputes = SPREAD.into_iter().find_map(|kinds| self.take_spread(kinds));
            return disputes.into_iter().map(|dispute| dispute.finding_without_tools(server)).collect();
        }
        self.take_all().into_iter().map(|dispute| dispute.finding(server)).collect()
    }
}

impl Disputes {
    /// What no single tool accounts for is tried for the whole server.
    fn take_all(&mut self) -> Vec<Dispute> {
        let mut found: Vec<Dispute> = std::iter::from_fn(|| self.take_grabber()).collect();
        for kind in [Kind::Bypassed, Kind::Missed] {
            if self.is_widespread(kind) {
                found.extend(self.take_spread(&[kind]));
            }
        }
        for (right, requests) in std::mem::take(&mut self.requests) {
            found.extend(self.take_confusion(&right, requests));
            let missed = self.take_absence(&right, requests, &[Kind::Missed]);
            let bypassed = self.take_absence(&right, requests, &[Kind::Bypassed]);
            if missed.is_none() && bypassed.is_none() {
                found.extend(self.take_absence(&right, requests, &[Kind::Missed, Kind::Bypassed]));
            }
            found.extend(missed.into_iter().chain(bypassed));
        }
        let unclaimed = self.unclaimed.extract_if(.., |tool, faults| faults.stand_out(self.calls[tool]));
        found.extend(unclaimed.map(|(tool, faults)| Dispute::new(Kind::Unclaimed, vec![tool], faults)));
        for kinds in SPREAD {
            // A kind has one finding for the server, so that its id is its own.
            if !found.iter().any(|dispute| dispute.culprit == Culprit::Server && kinds.contains(&dispute.kind)) {
                found.extend(self.take_spread(kinds));
            }
        }
        found
    }

    /// Whether faults of a kind concern most tools, and would make findings for several of which none has half of them.
    fn is_widespread(&self, kind: Kind) -> bool {
        let (mut tools, mut counts, mut clear) = (0, Vec::new(), 0);
        for (tool, &requests) in self.requests.iter().filter(|(name, _)| tool_in(name) == **name) {
            let own = self.displaced.iter().filter(|((right, instead), _)| right == tool && kind_of(instead) == kind);
            let faults = Faults::merged(own.map(|(_, faults)| faults));
            tools += 1;
            if faults.count() > 0 {
                counts.push(faults.count());
                clear += usize::from(faults.stand_out(requests));
            }
        }
        let all: u64 = counts.iter().sum();
        clear >= FEWEST_TOOLS && 2 * counts.len() > tools && counts.iter().all(|count| 2 * count < all)
    }

    /// Each pair of the right tool and the same server's tool that took its place more than once.
    fn swaps(&self) -> impl Iterator<Item = (&String, &String, &Faults)> + Clone {
        self.displaced.iter().filter_map(|((right, instead), faults)| match instead {
            Instead::Sibling(taker) if faults.count() >= 2 => Some((right, taker, faults)),
            _ => None,
        })
    }

    fn forget_swaps(&mut self, rights: &[String], takers: &[String]) {
        self.displaced.retain(|(right, instead), _| {
            !matches!(instead, Instead::Sibling(taker) if takers.contains(taker) && rights.contains(right))
        });
    }

    /// The tool that has taken the most turns from two others or more.
    fn take_grabber(&mut self) -> Option<Dispute> {
        let candidates = self.calls.iter().filter_map(|(tool, &calls)| {
            let taken = self.swaps().filter(|(_, taker, _)| *taker == tool);
            let rights = by_count(taken.clone().map(|(right, _, faults)| (right.clone(), faults.count())));
            let (faults, requests) =
                (Faults::merged(taken.map(|swap| swap.2)), rights.iter().map(|right| self.requests[right]));
            (rights.len() >= 2 && faults.stand_out(calls.max(requests.sum()))).then(|| (tool.clone(), rights, faults))
        });
        let (tool, rights, faults) = candidates.max_by_key(|(_, _, faults)| faults.count())?;
        self.forget_swaps(&rights, std::slice::from_ref(&tool));
        let right = rights.first().cloned();
        Some(Dispute { right, ..Dispute::new(Kind::Grabs, [vec![tool], rights].concat(), faults) })
    }

    /// One tool takes the right one's place, or the shadow gives it what the host spreads over several.
    fn take_confusion(&mut self, right: &String, requests: f64) -> Option<Dispute> {
        let taken = self.swaps().filter(|(own, _, _)| *own == right);
        let mut takers = by_count(taken.clone().map(|(_, taker, faults)| (taker.clone(), faults.count())));
        let most = Faults::merged(taken.clone().filter(|swap| Some(swap.1) == takers.first()).map(|swap| swap.2));
        let all = Faults::merged(taken.map(|swap| swap.2));
        let dispute = if !all.have_users_word() && 3 * most.count() < 2 * all.count() {
            if !all.stand_out(requests) {
                return None;
            }
            let tools = std::iter::once(right).chain(&takers).cloned().collect();
            Dispute { culprit: Culprit::ShadowsPick, ..Dispute::new(Kind::Grabs, tools, all) }
        } else if most.stand_out(requests) || (most.turns().are_a_pattern() && all.stand_out(requests)) {
            takers.truncate(1);
            let tools = vec![takers[0].clone(), right.clone()];
            Dispute { right: Some(right.clone()), ..Dispute::new(Kind::Confused, tools, most) }
        } else {
            return None;
        };
        self.forget_swaps(std::slice::from_ref(right), &takers);
        Some(dispute)
    }

    /// The host called nothing, or went elsewhere.
    fn take_absence(&mut self, right: &String, requests: f64, kinds: &[Kind]) -> Option<Dispute> {
        let is_among = |own: &String, instead: &Instead| own == right && kinds.contains(&kind_of(instead));
        self.take(is_among, |faults| faults.stand_out(requests))
    }

    /// Faults of some kinds, whichever tools they concern.
    fn take_spread(&mut self, kinds: &[Kind]) -> Option<Dispute> {
        let dispute = if kinds == [Kind::Unclaimed] {
            let faults = Faults::merged(self.unclaimed.values());
            let tools = by_count(self.unclaimed.iter().map(|(tool, faults)| (tool.clone(), faults.count())));
            faults.stand_out_in_server(self.all_requests, 1).then(|| Dispute::new(Kind::Unclaimed, tools, faults))?
        } else {
            let requests = self.all_requests - self.supporting;
            let is_among = |_: &String, instead: &Instead| kinds.contains(&kind_of(instead));
            self.take(is_among, |faults| faults.stand_out_in_server(requests, kinds.len()))?
        };
        Some(Dispute { culprit: Culprit::Server, ..dispute })
    }

    /// Makes one dispute of some displaced tools' turns, if together they are clear. The commonest kind names it.
    fn take(
        &mut self,
        is_among: impl Fn(&String, &Instead) -> bool,
        is_clear: impl Fn(&Faults) -> bool,
    ) -> Option<Dispute> {
        let parts = self.displaced.iter().filter(|((right, instead), _)| is_among(right, instead));
        let faults = Faults::merged(parts.clone().map(|(_, faults)| faults));
        if !is_clear(&faults) {
            return None;
        }
        let counts = parts.map(|((right, instead), part)| (right, instead, part.count_in(&faults)));
        let counts = counts.filter(|(.., count)| *count > 0);
        let kind = by_count(counts.clone().map(|(_, instead, count)| (kind_of(instead), count)))[0];
        let rights = by_count(counts.clone().map(|(right, _, count)| (right.clone(), count)));
        let instead = by_count(counts.map(|(_, instead, count)| (instead.clone(), count)));
        let mut tools = rights.clone();
        for instead in &instead {
            if let Instead::Sibling(taker) = instead
                && !tools.contains(taker)
            {
                tools.push(taker.clone());
            }
        }
        self.displaced.retain(|(right, instead), _| !is_among(right, instead));
        let right = (rights.len() == 1).then(|| rights[0].clone());
        Some(Dispute { right, instead, ..Dispute::new(kind, tools, faults) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::stats::counted::{CountedPair, Member};

    /// Each row is so many turns, each in a conversation of its own, that need one tool and call another or none.
    fn found(rows: &[(usize, &str, &str)]) -> Vec<String> {
        let mut disputes = Disputes::default();
        let turns = rows.iter().flat_map(|&(count, needed, called)| std::iter::repeat_n((needed, called), count));
        for (key, (needed, called)) in (0..).zip(turns) {
            let verdict = match called {
                "" => Verdict::Missed,
                _ if called == needed => Verdict::Agree,
                _ => Verdict::Disagree,
            };
            let calls: Vec<&str> = called.split_whitespace().collect();
            let pair = CountedPair::example(&calls, Some(needed), Some(verdict));
            let (turns, misrouting) = (&[Member::example(key, &format!("request {key}"))], pair.misrouting());
            disputes.add(&Group { pair: &pair, turns, misrouting, may_fit_new_tool: false, had_every_tool: true });
        }
        disputes.take_all().iter().map(|dispute| format!("{} {}", dispute.kind, dispute.tools.join(" "))).collect()
    }

    #[test]
    fn the_kind_follows_from_what_took_the_right_tools_place() {
        assert_eq!(found(&[(20, "a", "a"), (8, "a", "b")]), ["confused b a"]);
        assert_eq!(found(&[(20, "a", "a"), (8, "a", "")]), ["missed a"]);
        assert_eq!(found(&[(5, "a", "g"), (4, "b", "g")]), ["grabs g a b"]);
        assert_eq!(found(&[(5, "g", "a"), (4, "g", "b")]), ["grabs g a b"]);
    }

    #[test]
    fn a_share_within_the_shadows_own_error_is_no_finding() {
        assert!(found(&[(190, "a", "a"), (10, "a", "b"), (10, "a", "")]).is_empty());
    }

    #[test]
    fn faults_that_no_tool_accounts_for_are_the_servers() {
        let spread = |called| ["a", "b", "c", "d"].map(|needed| (2, needed, called));
        assert_eq!(found(&[&spread("")[..], &[(20, "e", "e")]].concat()), ["missed a b c d"]);
        assert_eq!(found(&[(2, "a", "b"), (2, "c", "d"), (2, "e", "f"), (15, "g", "g")]), ["confused a c e b d f"]);
        assert_eq!(found(&[&spread("")[..], &[(9, "e", ""), (9, "f", "f")]].concat()), ["missed e", "missed a b c d"]);
        assert_eq!(found(&[(2, "a", ""), (2, "b", ""), (2, "c", "d"), (1, "e", "f"), (9, "g", "g")]).len(), 1);
    }

    #[test]
    fn the_same_fault_in_most_tools_is_one_finding_unless_one_tool_has_half_of_it() {
        assert_eq!(found(&[(4, "a", ""), (4, "b", ""), (4, "c", ""), (9, "d", "d")]), ["missed a b c"]);
        assert_eq!(found(&[(20, "a", ""), (4, "b", ""), (4, "c", "")]), ["missed a", "missed b", "missed c"]);
    }

    #[test]
    fn a_few_scattered_disputes_are_no_finding_for_the_server() {
        assert!(found(&[(2, "a", ""), (2, "b", ""), (4, "c", "c")]).is_empty());
        assert!(found(&[(2, "a", ""), (2, "b", ""), (2, "c", ""), (2, "d", ""), (50, "e", "e")]).is_empty());
    }
}
