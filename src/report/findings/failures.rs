//! Findings from calls that ended in an error or in no reply.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::turns::Turns;
use super::{Kind, Lead};
use crate::routing::model::records::Key;
use crate::routing::model::text::Phrasing;
use crate::routing::model::turn::Outcome;
use crate::routing::stats::interval::wilson;
use crate::routing::stats::rollup::CallGroup;
use crate::store::Store;

/// Any tool fails now and then, on a file that is not there.
const FAILING_SHARE: f64 = 0.1;
const MOST_TOOLS: usize = 20;
/// A finding's phrasings come from this many of the latest turns.
const QUOTED_TURNS: usize = 50;

#[derive(Default)]
struct Calls {
    all: usize,
    failed: usize,
    failed_in: BTreeSet<Key>,
}

#[derive(Default)]
pub struct Failures(BTreeMap<String, Calls>);

impl Failures {
    /// `turns` has the turn of each call. A call that was cancelled, or refused for its credentials, says nothing of the tool.
    pub fn add(&mut self, shape: &CallGroup, turns: Vec<Key>) {
        if shape.outcome == Outcome::Cancelled || shape.is_refused {
            return;
        }
        let calls = self.0.entry(shape.tool.clone()).or_default();
        calls.all += turns.len();
        if shape.outcome != Outcome::Ok {
            calls.failed += turns.len();
            calls.failed_in.extend(turns);
        }
    }

    pub(super) async fn leads(self, store: &Store, is_offered: impl Fn(&str) -> bool) -> Result<Vec<Lead>> {
        let fails_often = |calls: &Calls| {
            calls.failed_in.len() >= 3
                && wilson(calls.failed as f64 / calls.all as f64, calls.all as f64).0 > FAILING_SHARE
        };
        let mut failing: Vec<_> =
            self.0.into_iter().filter(|(tool, calls)| is_offered(tool) && fails_often(calls)).collect();
        failing.sort_by_key(|(_, calls)| Reverse(calls.failed));
        let mut leads = Vec::new();
        for (tool, calls) in failing.into_iter().take(MOST_TOOLS) {
            let latest: Vec<Key> = calls.failed_in.iter().rev().take(QUOTED_TURNS).copied().collect();
            let mut turns = Turns::default();
            (turns.count, turns.keys) = (calls.failed_in.len() as u64, calls.failed_in.into_iter().collect());
            for (key, text) in store.texts(&store.counted_as(&latest).await?).await? {
                turns.add_phrasing(Phrasing::of(&text), key, 1);
            }
            leads.push(Lead::new(Kind::Failing, [tool], turns).about(format!("{} of {}", calls.failed, calls.all)));
        }
        Ok(leads)
    }
}
