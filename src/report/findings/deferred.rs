//! A tool that the host calls where the shadow would first ask for an argument.

use std::collections::BTreeMap;

use super::choices::tool_in;
use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Group, Kind, Remedy, Server};
use crate::routing::judge::verdict::Verdict;

#[derive(Default)]
pub struct Deferred(BTreeMap<[String; 1], Turns>);

impl Finder for Deferred {
    fn add(&mut self, Group { pair, turns, misrouting, .. }: &Group) {
        if let (Some(Verdict::Deferred), Some(first), None) = (pair.verdict, pair.calls.first(), misrouting) {
            self.0.entry([tool_in(first)]).or_default().add(pair, turns, 1.0);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let patterns = self.0.iter().filter(|(_, turns)| turns.are_a_pattern());
        Vec::from_iter(patterns.map(|(tool, turns)| Finding {
            title: format!("Requests for {} lack a required argument", listed(tool)),
            advice: "The shadow would ask for it first. That is no wording problem.".into(),
            remedy: Remedy::NoneNeeded,
            ..server.finding(Kind::Deferred, tool, tool, turns)
        }))
    }
}
