//! The turns that a person should look at, those that would settle most first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Report;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::catalog::Tool;
use crate::routing::model::gist::Gist;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::Key;
use crate::routing::model::text::{Phrasing, is_bare_reply};
use crate::routing::model::turn::Pair;
use crate::store::{Filter, Store};

/// Only this many of the commonest phrasings are read. More come as those are settled.
const MOST_PHRASINGS: usize = 20_000;

/// Turns that ask for the same in like words and went the same way, so that one answer settles them all.
#[derive(Debug, Clone)]
pub struct Case {
    pub server: String,
    /// The first is the one to show.
    pub turns: Vec<Key>,
    is_disputed: bool,
    is_contested: bool,
}

/// The labels that a tool offers: itself, and then each of its operations.
pub fn labels_for(tool: &Tool) -> Vec<String> {
    let operations = tool.operations().map(|operations| operations.names).unwrap_or_default();
    let choices = operations.into_iter().map(|name| Choice { tool: &tool.name, operation: Some(name) }.to_string());
    std::iter::once(tool.name.clone()).chain(choices).collect()
}

/// What the host and the shadow made of a turn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Course {
    server: String,
    calls: Vec<String>,
    pick: Option<String>,
    verdict: Option<Verdict>,
    is_disputed: bool,
    has_text_on_trial: bool,
}

impl Course {
    fn of(pair: &Pair) -> Self {
        let (server, calls, pick) = (pair.server.clone(), pair.calls.clone(), pair.shadow_pick.clone());
        Self {
            server,
            calls,
            pick,
            verdict: pair.verdict,
            is_disputed: pair.is_disputed(),
            has_text_on_trial: pair.has_text_on_trial(),
        }
    }
}

/// A turn that leans on its conversation is like no other, and so has its own key among the marks of its case.
type Cases<Words> = BTreeMap<(Course, Words, Option<Key>), Vec<Key>>;

/// Each server's picks that a trial's overlay leads to, and that a host with the old text did not make.
type Contested = BTreeSet<(String, Option<String>)>;

/// Whether it got no call under an overlay that has clearly cost the server some.
fn may_be_lost(pair: &Pair, report: &Report) -> bool {
    let Some(arm) = pair.arm.as_ref().filter(|_| !pair.is_control()) else { return false };
    pair.current_verdict() == Some(Verdict::AgreeNone)
        && pair.has_text
        && pair.right().is_none()
        && report
            .trials
            .iter()
            .any(|trial| trial.has_lost_turns && trial.trial == arm.trial && trial.server == pair.server)
}

async fn by_phrasing(store: &Store, filter: &Filter, report: &Report) -> Result<(Cases<Phrasing>, Contested)> {
    let mut contested = Contested::new();
    let (mut rollups, mut cases) = (store.rollups(filter.since).await?, Cases::new());
    while let Some(rollup) = rollups.next().await? {
        rollup.each_group(filter, |pair, turns| {
            if pair.is_first && pair.is_control() && pair.is_disputed() {
                contested.insert((pair.server.clone(), pair.shadow_pick.clone()));
            }
            for turn in if pair.is_first && (pair.awaits_review() || may_be_lost(&pair, report)) { turns } else { &[] }
            {
                let is_dismissed = report.dismissed.iter().any(|finding| finding.has_turn(&pair.server, turn.key));
                if let Some(phrasing) = turn.phrasing.filter(|_| !is_dismissed) {
                    let own = pair.detail.follows_up.then_some(turn.key);
                    cases.entry((Course::of(&pair), phrasing, own)).or_default().push(turn.key);
                }
            }
        });
    }
    Ok((cases, contested))
}

/// Those behind findings come first, then the other disputes, then the calls that a trial's overlay may have moved, and
/// then the other calls that the shadow could not confirm.
pub async fn cases(store: &Store, filter: &Filter, report: &Report) -> Result<Vec<Case>> {
    let (phrasings, contested) = by_phrasing(store, filter, report).await?;
    let mut phrasings = Vec::from_iter(phrasings);
    phrasings.sort_by_key(|((course, ..), turns)| Reverse((course.is_disputed, turns.len())));
    phrasings.truncate(MOST_PHRASINGS);
    let texts = store.texts(&Vec::from_iter(phrasings.iter().map(|(_, turns)| turns[0]))).await?;
    let mut alike: Cases<Gist> = Cases::new();
    for ((course, _, own), turns) in phrasings {
        let Some(text) = texts.get(&turns[0]) else { continue };
        let (gist, is_bare) = (Gist::of(text), is_bare_reply(text));
        for turn in turns {
            alike.entry((course.clone(), gist, own.or(is_bare.then_some(turn)))).or_default().push(turn);
        }
    }
    let case = |((course, ..), turns): ((Course, _, _), _)| Case {
        is_contested: course.has_text_on_trial && contested.contains(&(course.server.clone(), course.pick)),
        server: course.server,
        turns,
        is_disputed: course.is_disputed,
    };
    let mut cases: Vec<Case> = alike.into_iter().map(case).collect();
    cases.sort_by_cached_key(|case| {
        let is_in_finding = report.findings.iter().any(|finding| finding.has_turn(&case.server, case.turns[0]));
        (Reverse((is_in_finding, case.is_disputed, case.is_contested, case.turns.len())), case.turns[0])
    });
    Ok(cases)
}
