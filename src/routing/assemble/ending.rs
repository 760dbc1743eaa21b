//! The end of a turn: its pairs are counted, and then wait for a shadow or are skipped.

use super::{balance, commands, loose_names};
use crate::routing::Millis;
use crate::routing::judge::conversation::{CallFailure, Step};
use crate::routing::judge::verdict::Skip;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, PairRecord, Scan, State, TurnRecord};
use crate::routing::model::skills;
use crate::routing::naming;
use crate::routing::stats::totals::Counter;

const TURNS_AT_ONCE: usize = 2000;

/// Ends some of the turns that are due by `time`.
pub fn end_due_turns(draft: &mut Draft, time: Millis) {
    let keys = draft.keys(Scan::until(Tag::Open, time).limit(TURNS_AT_ONCE), |_| true);
    end_those_due(draft, &keys, time);
}

pub(super) fn end_those_due(draft: &mut Draft, keys: &[Key], time: Millis) {
    super::needs::load_for_endings(draft, keys);
    for &key in keys {
        let Some(turn) = draft.turn(key).filter(|turn| turn.is_open() && turn.ends_at <= time) else { continue };
        let ended = |own: &PairRecord| if own.state == State::Open { end_pair(draft, &turn, own) } else { own.clone() };
        let mut pairs: Vec<PairRecord> = turn.pairs.iter().map(ended).collect();
        naming::mark(&turn, &mut pairs, |hash| draft.catalog(hash));
        drop(turn);
        if let Some(turn) = draft.turn_mut(key) {
            (turn.pairs, turn.ends_at) = (pairs, 0);
            turn.reported.iter_mut().for_each(|reported| commands::forget_others(reported, &turn.pairs));
        }
    }
}

/// Why no shadow can judge the pair, if none can.
fn skip(draft: &mut Draft, turn: &TurnRecord, pair: &PairRecord, catalog: Option<&Catalog>) -> Option<Skip> {
    let here: Vec<&Step> = turn.steps.iter().filter(|step| step.is_on(&pair.server)).collect();
    if turn.text().is_none_or(str::is_empty) {
        return Some(Skip::NoText);
    } else if turn.is_offer_cut {
        return Some(Skip::CutList);
    } else if pair.is_unfinished {
        return Some(Skip::Interrupted);
    } else if here.iter().any(|step| step.failure == Some(CallFailure::Refused)) {
        return Some(Skip::Refused);
    } else if pair.server == skills::SERVER {
        let has_calls = |list: &&Catalog| here.iter().all(|step| list.tool(&step.tool).is_some());
        let Some(list) = catalog.filter(has_calls) else { return Some(Skip::Unlisted) };
        return skills::is_typed_in(list, turn.text()?).then_some(Skip::Typed);
    }
    let Some(catalog) = catalog else { return pair.name_list.is_none().then_some(Skip::NoCatalog) };
    let Some(choice) = here.first() else {
        return loose_names::may_have_called(draft, turn, catalog).then_some(Skip::NoCatalog);
    };
    // A shadow could never agree with the choice of a tool that it is not shown. But where a trial's overlay hides
    // the tool, that choice is the very fault that the trial is about.
    let is_control = pair.arm.as_ref().is_some_and(|arm| !arm.has_overlay);
    if !is_control && catalog.tool(&choice.tool).is_none() {
        return Some(Skip::NoCatalog);
    }
    // A dispatcher that ran a listed tool has become that tool's step, so this one ran a tool that no shadow is shown.
    let is_dispatcher = |step: &&Step| catalog.tool(&step.tool).is_some_and(|tool| catalog.is_dispatcher(tool));
    here.iter().any(is_dispatcher).then_some(Skip::Dispatched)
}

fn end_pair(draft: &mut Draft, turn: &TurnRecord, pair: &PairRecord) -> PairRecord {
    let PairRecord { server, is_unfinished, .. } = pair;
    let choice = turn.steps.iter().find(|step| step.is_on(server)).map(|step| step.tool.as_str());
    let catalog = super::fitting::catalog(draft, turn, server, choice);
    let skipped = skip(draft, turn, pair, catalog.as_deref());
    if skipped == Some(Skip::NoCatalog) || pair.name_list.is_some() {
        // Another monitor may be storing that catalogue just now.
        draft.lock(Tag::Uncatalogued(server));
    }
    if !pair.is_counted {
        let labels = [
            server,
            draft.context.host_label(turn.host.as_deref()),
            turn.identity.source.into(),
            turn.route(server).into(),
        ];
        // A turn whose route is not known is no turn with the route `none`.
        draft.changes.totals.add(Counter::Turns, &labels, i64::from(!is_unfinished));
        skipped.into_iter().for_each(|skip| draft.changes.totals.add(Counter::Skips, &[server, skip.into()], 1));
    }
    let mut ended = PairRecord {
        state: if skipped.is_some() { State::Done } else { State::Waiting },
        skipped,
        catalog: catalog.map(|catalog| catalog.hash().into()),
        is_counted: pair.is_counted || !is_unfinished,
        ..pair.clone()
    };
    balance::keep(draft, turn, &mut ended);
    ended
}
