//! A tool that is tried first, fails, and is left for another.

use std::collections::BTreeMap;

use super::choices::groups_of;
use super::onward::Onward;
use super::words::{listed, name_first, with_operations};
use super::{Finder, Finding, Group, Kind, Remedy, Server};

/// A host recovers from a failed call now and then, so only a habit counts.
const SHARE: f64 = 0.2;

#[derive(Default)]
pub struct Abandoned {
    began_with: BTreeMap<String, f64>,
    left: Onward,
}

impl Finder for Abandoned {
    fn add(&mut self, group: &Group) {
        for tool in groups_of(group.pair.calls.first()) {
            *self.began_with.entry(tool).or_default() += group.turns.len() as f64;
        }
        if group.pair.has_first_choice_failed() {
            self.left.add(group);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let clear = self.left.each().filter(|(tools, turns)| turns.exceed(SHARE, self.began_with[&tools[0]]));
        Vec::from_iter(clear.map(|(tools, turns)| {
            let (first, others, names) = (listed(&tools[..1]), listed(&tools[1..]), name_first(turns));
            let advice = format!("Say in {first}'s description what it cannot do, and which tool can.{names}");
            Finding {
                title: format!("{first} is tried first, fails, and is left for {others}"),
                advice: with_operations(advice, server, &tools, false),
                remedy: Remedy::Rewording,
                ..server.finding(Kind::Abandoned, &tools[..1], &tools, turns)
            }
        }))
    }
}
