//! The turns that a person should look at, those that would settle most first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Report;
use super::scene::{Alike, is_unsure};
use super::trials::TrialReport;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::catalog::Tool;
use crate::routing::model::gist::Gist;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::Key;
use crate::routing::model::text::{Phrasing, is_bare_reply};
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
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    server: String,
    calls: Vec<String>,
    pick: Option<String>,
    verdict: Option<Verdict>,
    is_disputed: bool,
    has_text_on_trial: bool,
    /// A turn that leans on its conversation is like no other.
    follows_up: bool,
}

/// Whether the turn got no call under an overlay that has clearly cost the server some.
fn may_be_lost(pair: &CountedPair, report: &Report) -> bool {
    let Some(arm) = &pair.arm else { return false };
    let has_lost =
        |trial: &TrialReport| trial.has_lost_turns && trial.trial == arm.trial && trial.server == pair.server;
    let is_passed_over = pair.verdict == Some(Verdict::AgreeNone) && pair.right().is_none();
    is_passed_over && pair.has_text && !pair.is_control() && report.trials.iter().any(has_lost)
}

/// The turns that were given one label together, the latest label first.
pub async fn labelled(store: &Store, filter: &Filter) -> Result<Vec<Alike>> {
    let mut groups = BTreeMap::<_, Vec<Key>>::new();
    let add = |pair: CountedPair, turns: &[Member]| {
        if let Some(label) = pair.label.filter(|_| pair.is_first) {
            groups.entry((label.at, pair.server, label.tool)).or_default().extend(turns.iter().map(|turn| turn.key));
        }
    };
    store.each_group(filter, add).await?;
    Ok(groups.into_iter().rev().map(|((_, server, tool), turns)| Alike { turns, server, label: Some(tool) }).collect())
}

/// The turns behind findings come first, then the other disputes, then the calls that a trial's overlay may have moved,
/// and then the other calls that the shadow could not confirm.
pub async fn cases(store: &Store, filter: &Filter, report: &Report) -> Result<Vec<Alike>> {
    grouped(store, filter, report, |pair| pair.awaits_review() || may_be_lost(pair, report)).await
}

/// The turns without a call that the shadow could not read. They are too many to be among the `cases`.
pub async fn possible_misses(store: &Store, filter: &Filter, report: &Report) -> Result<Vec<Alike>> {
    let is_open = |pair: &CountedPair| is_unsure(pair) && pair.calls.is_empty() && pair.right().is_none();
    grouped(store, filter, report, is_open).await
}

async fn grouped(
    store: &Store,
    filter: &Filter,
    report: &Report,
    is_open: impl Fn(&CountedPair) -> bool,
) -> Result<Vec<Alike>> {
    // Each server's picks that a trial's overlay leads to, and that a host with the old text did not make.
    let mut contested = BTreeSet::new();
    let mut open = BTreeMap::<Likeness, Vec<(Phrasing, Key)>>::new();
    let add = |pair: CountedPair, turns: &[Member]| {
        if pair.is_first && pair.is_control() && pair.is_disputed() {
            contested.insert((pair.server.clone(), pair.shadow_pick.clone()));
        }
        if !pair.is_first || !is_open(&pair) {
            return;
        }
        let is_dismissed = |key| report.dismissed.iter().any(|finding| finding.has_turn(&pair.server, key));
        let kept = turns.iter().filter(|turn| !is_dismissed(turn.key));
        let likeness = Likeness {
            server: pair.server.clone(),
            calls: pair.calls.clone(),
            pick: pair.shadow_pick.clone(),
            verdict: pair.verdict,
            is_disputed: pair.is_disputed(),
            has_text_on_trial: pair.has_text_on_trial(),
            follows_up: pair.detail.follows_up,
        };
        open.entry(likeness).or_default().extend(kept.filter_map(|turn| Some((turn.phrasing?, turn.key))));
    };
    store.each_group(filter, add).await?;

    let mut phrasings = Vec::new();
    let keep_commonest = |phrasings: &mut Vec<(&Likeness, &[(Phrasing, Key)])>| {
        phrasings.sort_by_key(|(likeness, turns)| Reverse((likeness.is_disputed, turns.len())));
        phrasings.truncate(MOST_PHRASINGS);
    };
    for (likeness, turns) in &mut open {
        turns.sort_unstable();
        for same in turns.chunk_by(|one, other| one.0 == other.0 && !likeness.follows_up) {
            phrasings.push((likeness, same));
            if phrasings.len() == 2 * MOST_PHRASINGS {
                keep_commonest(&mut phrasings);
            }
        }
    }
    keep_commonest(&mut phrasings);
    let texts = store.texts(&Vec::from_iter(phrasings.iter().map(|(_, turns)| turns[0].1))).await?;
    let mut by_gist = BTreeMap::<_, Vec<Key>>::new();
    for (likeness, turns) in phrasings {
        let Some(text) = texts.get(&turns[0].1) else { continue };
        let (gist, keys) = (Gist::of(text), turns.iter().map(|&(_, key)| key));
        if likeness.follows_up || is_bare_reply(text) {
            by_gist.extend(keys.map(|key| ((likeness, gist, Some(key)), vec![key])));
        } else {
            by_gist.entry((likeness, gist, None)).or_default().extend(keys);
        }
    }

    let mut cases = Vec::from_iter(by_gist);
    cases.sort_by_cached_key(|((case, ..), turns)| {
        let is_in_finding = report.findings.iter().any(|finding| finding.has_turn(&case.server, turns[0]));
        let is_contested = case.has_text_on_trial && contested.contains(&(case.server.clone(), case.pick.clone()));
        (Reverse((is_in_finding, case.is_disputed, is_contested, turns.len())), turns[0])
    });
    Ok(cases.into_iter().map(|((case, ..), turns)| Alike { turns, server: case.server.clone(), label: None }).collect())
}
