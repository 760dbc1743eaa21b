//! The turns that a person should look at, those that would settle most first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Report;
use super::scene::Alike;
use super::trials::TrialReport;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::catalog::Tool;
use crate::routing::model::gist::Gist;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::Key;
use crate::routing::model::text::is_bare_reply;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::store::{Filter, Store};

/// Only this many of the commonest phrasings are read. More come as those are settled.
const MOST_PHRASINGS: usize = 20_000;

/// The labels that a tool offers: itself, and then each of its operations.
pub fn labels_for(tool: &Tool) -> Vec<String> {
    let operations = tool.operations().map(|operations| operations.names).unwrap_or_default();
    let choices = operations.into_iter().map(|name| Choice { tool: &tool.name, operation: Some(name) }.to_string());
    std::iter::once(tool.name.clone()).chain(choices).collect()
}

/// What turns with like words must share for one answer to settle them all.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    server: String,
    calls: Vec<String>,
    pick: Option<String>,
    verdict: Option<Verdict>,
    is_disputed: bool,
    has_text_on_trial: bool,
}

/// Whether the turn got no call under an overlay that has clearly cost the server some.
fn may_be_lost(pair: &CountedPair, report: &Report) -> bool {
    let Some(arm) = &pair.arm else { return false };
    let has_lost =
        |trial: &TrialReport| trial.has_lost_turns && trial.trial == arm.trial && trial.server == pair.server;
    let is_passed_over = pair.verdict == Some(Verdict::AgreeNone) && pair.right().is_none();
    is_passed_over && pair.has_text && !pair.is_control() && report.trials.iter().any(has_lost)
}

/// The turns behind findings come first, then the other disputes, then the calls that a trial's overlay may have moved,
/// and then the other calls that the shadow could not confirm.
pub async fn cases(store: &Store, filter: &Filter, report: &Report) -> Result<Vec<Alike>> {
    // Each server's picks that a trial's overlay leads to, and that a host with the old text did not make.
    let mut contested = BTreeSet::new();
    let mut by_phrasing = BTreeMap::<_, Vec<Key>>::new();
    let add = |pair: CountedPair, turns: &[Member]| {
        if pair.is_first && pair.is_control() && pair.is_disputed() {
            contested.insert((pair.server.clone(), pair.shadow_pick.clone()));
        }
        if !pair.is_first || !(pair.awaits_review() || may_be_lost(&pair, report)) {
            return;
        }
        let (is_disputed, has_text_on_trial) = (pair.is_disputed(), pair.has_text_on_trial());
        let CountedPair { server, calls, shadow_pick: pick, verdict, detail, .. } = pair;
        let likeness = Likeness { server, calls, pick, verdict, is_disputed, has_text_on_trial };
        for turn in turns {
            let is_dismissed = report.dismissed.iter().any(|finding| finding.has_turn(&likeness.server, turn.key));
            if !is_dismissed && let Some(phrasing) = turn.phrasing {
                // A turn that leans on its conversation is like no other, so its own key sets it apart.
                let own = detail.follows_up.then_some(turn.key);
                by_phrasing.entry((likeness.clone(), phrasing, own)).or_default().push(turn.key);
            }
        }
    };
    store.each_group(filter, add).await?;

    let mut phrasings = Vec::from_iter(by_phrasing);
    phrasings.sort_by_key(|((likeness, ..), turns)| Reverse((likeness.is_disputed, turns.len())));
    phrasings.truncate(MOST_PHRASINGS);
    let texts = store.texts(&Vec::from_iter(phrasings.iter().map(|(_, turns)| turns[0]))).await?;
    let mut by_gist = BTreeMap::<_, Vec<Key>>::new();
    for ((likeness, _, own), turns) in phrasings {
        let Some(text) = texts.get(&turns[0]) else { continue };
        let (gist, is_bare) = (Gist::of(text), is_bare_reply(text));
        for turn in turns {
            by_gist.entry((likeness.clone(), gist, own.or(is_bare.then_some(turn)))).or_default().push(turn);
        }
    }

    let mut cases = Vec::from_iter(by_gist);
    cases.sort_by_cached_key(|((case, ..), turns)| {
        let is_in_finding = report.findings.iter().any(|finding| finding.has_turn(&case.server, turns[0]));
        let is_contested = case.has_text_on_trial && contested.contains(&(case.server.clone(), case.pick.clone()));
        (Reverse((is_in_finding, case.is_disputed, is_contested, turns.len())), turns[0])
    });
    Ok(cases.into_iter().map(|((case, ..), turns)| Alike { turns, server: case.server }).collect())
}
