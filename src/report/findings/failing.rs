//! A tool whose calls often end in an error or in no reply.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Kind, Server};
use crate::routing::model::records::Key;
use crate::routing::model::turn::Outcome;
use crate::routing::stats::interval::wilson;
use crate::routing::stats::rollup::CallGroup;

/// Any tool fails now and then, on a file that is not there.
const SHARE: f64 = 0.1;
const MOST_TOOLS: usize = 20;

#[derive(Default)]
struct Calls {
    all: usize,
    failed: usize,
    failed_in: BTreeSet<Key>,
}

#[derive(Default)]
pub struct Failing(BTreeMap<String, Calls>);

impl Finder for Failing {
    /// `turns` has the turn of each call. One that was cancelled, or refused for its credentials, says nothing of the tool.
    fn add_calls(&mut self, group: &CallGroup, turns: &[Key]) {
        if group.outcome == Outcome::Cancelled || group.is_refused {
            return;
        }
        let calls = self.0.entry(group.tool.clone()).or_default();
        calls.all += turns.len();
        if group.outcome != Outcome::Ok {
            calls.failed += turns.len();
            calls.failed_in.extend(turns);
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let is_clear = |(name, calls): &(&String, &Calls)| {
            server.has_enough_turns
                && server.shown.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool.name == **name))
                && calls.failed_in.len() >= 3
                && wilson(calls.failed as f64 / calls.all as f64, calls.all as f64).0 > SHARE
        };
        let mut failing: Vec<_> = self.0.iter().filter(is_clear).collect();
        failing.sort_by_key(|(_, calls)| Reverse(calls.failed));
        Vec::from_iter(failing.into_iter().take(MOST_TOOLS).map(|(name, calls)| {
            let (tool, turns) = (std::slice::from_ref(name), Turns::of_keys(&calls.failed_in));
            let advice =
                "Check that these requests fit the tool, and that its parameters' descriptions give their formats.";
            Finding {
                title: format!("{} of {} calls to {} fail", calls.failed, calls.all, listed(tool)),
                advice: advice.into(),
                ..server.finding(Kind::Failing, tool, tool, &turns)
            }
        }))
    }
}
