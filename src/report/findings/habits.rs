//! What the host does with its first tool: it leaves one that fails, takes one as a step on its way to another, or calls
//! one where the shadow would first ask for an argument.

use std::collections::BTreeMap;

use super::choices::{by_count, contrast, groups_of, tool_in};
use super::turns::Turns;
use super::words::{listed, name_first, with_operations};
use super::{Finder, Finding, Group, Kind, Server};
use crate::routing::judge::right::may_be_same;
use crate::routing::judge::verdict::Verdict;

/// A host recovers from a failed call now and then, so only a habit counts.
const ABANDONED_SHARE: f64 = 0.2;

#[derive(Default)]
pub struct Habits {
    began_with: BTreeMap<String, f64>,
    /// For each kind and first tool, its turns and how many of them ended with each other tool.
    seen: BTreeMap<(Kind, String), (Turns, BTreeMap<String, u64>)>,
}

impl Finder for Habits {
    /// Misrouted turns belong to a dispute, so they count only among those that began with their tool.
    fn add(&mut self, Group { pair, turns, misrouting, .. }: &Group) {
        let (Some(first), Some(last)) = (pair.calls.first(), pair.calls.last()) else { return };
        for tool in groups_of([first]) {
            *self.began_with.entry(tool).or_default() += turns.len() as f64;
        }
        let kind = match pair.verdict {
            _ if misrouting.is_some() => return,
            Some(Verdict::Deferred) => {
                return self.seen.entry((Kind::Deferred, tool_in(first))).or_default().0.add(pair, turns, 1.0);
            }
            _ if may_be_same(Some(first), Some(last)) => return,
            _ if pair.has_first_choice_failed() => Kind::Abandoned,
            Some(Verdict::Detour) => Kind::FirstStep,
            _ => return,
        };
        let (first, last) = contrast(first, last);
        let (all, ends) = self.seen.entry((kind, first)).or_default();
        all.add(pair, turns, 1.0);
        *ends.entry(last).or_default() += turns.len() as u64;
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ((kind, tool), (turns, ends)) in self.seen.iter().filter(|(_, (turns, _))| turns.are_a_pattern()) {
            let tools = [vec![tool.clone()], by_count(ends.clone())].concat();
            let (first, others, names) = (listed(&tools[..1]), listed(&tools[1..]), name_first(turns));
            let (title, advice) = match kind {
                Kind::Deferred => (
                    format!("Requests for {first} lack a required argument"),
                    "The shadow would ask for it first. That is no wording problem.".into(),
                ),
                Kind::FirstStep => (
                    format!("{first} is a step on the way to {others}"),
                    "The host went on to the right tool, and nobody corrected it.".into(),
                ),
                Kind::Abandoned if turns.exceed(ABANDONED_SHARE, self.began_with[tool]) => {
                    let advice = format!("Say in {first}'s description what it cannot do, and which tool can.{names}");
                    let title = format!("{first} is tried first, fails, and is left for {others}");
                    (title, with_operations(advice, server, &tools, false))
                }
                _ => continue,
            };
            findings.push(Finding { title, advice, ..server.finding(*kind, &tools[..1], &tools, turns) });
        }
        findings
    }
}
