//! A tool that the host calls on its way to the one that is needed.

use super::onward::Onward;
use super::words::listed;
use super::{Finder, Finding, Group, Kind, Remedy, Server};
use crate::routing::judge::verdict::Verdict;

#[derive(Default)]
pub struct FirstStep(Onward);

impl Finder for FirstStep {
    fn add(&mut self, group: &Group) {
        if group.pair.verdict == Some(Verdict::Detour) && !group.pair.has_first_choice_failed() {
            self.0.add(group);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let patterns = self.0.each().filter(|(_, turns)| turns.are_a_pattern());
        Vec::from_iter(patterns.map(|(tools, turns)| Finding {
            title: format!("{} is a step on the way to {}", listed(&tools[..1]), listed(&tools[1..])),
            advice: "The host went on to the right tool, and nobody corrected it.".into(),
            remedy: Remedy::NoneNeeded,
            ..server.finding(Kind::FirstStep, &tools[..1], &tools, turns)
        }))
    }
}
