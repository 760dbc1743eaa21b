//! What goes when turns are forgotten, by age.

use std::sync::Arc;

use crate::routing::judge::neighbours;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, Scan, TurnRecord};
use crate::routing::{HOUR, Millis};

/// A turn that concerns no server is forgotten after this long.
pub const UNPAIRED: Millis = HOUR;
const TURNS_AT_ONCE: usize = 1000;

/// Hooks hear every prompt. One that concerned no wrapped server is not kept.
pub fn forget_unpaired(draft: &mut Draft, until: Millis) {
    let keys = draft.keys(Scan::until(Tag::Unpaired, until).limit(TURNS_AT_ONCE), |_| true);
    load_families(draft, &keys).iter().for_each(|turn| delete(draft, turn.key));
}

/// Deletes those of some turns whose retention began before a time. The counters stay.
pub fn expire(draft: &mut Draft, keys: &[Key], before: Millis) {
    for turn in load_families(draft, keys).iter().filter(|turn| is_expired(turn, before)) {
        delete(draft, turn.key);
    }
}

/// A turn that a wrong clock has stamped may never end, so one that is kept from its arrival need not have.
pub fn is_expired(turn: &TurnRecord, before: Millis) -> bool {
    turn.kept_from() < before && (!turn.is_open() || turn.kept_from.is_some())
}

/// Drops the words of some of the turns that concern no server, and whose retention began by a time.
pub fn drop_unrelated_texts(draft: &mut Draft, until: Millis) {
    let keys = draft.keys(Scan::until(Tag::Unrelated, until).limit(TURNS_AT_ONCE), |_| true);
    load_families(draft, &keys).iter().for_each(|turn| drop_text(draft, turn.key));
}

/// Drops the words of those turns that have been judged, unless the turn that follows needs them to be judged itself.
pub fn drop_spent_texts(draft: &mut Draft, keys: &[Key]) {
    let turns = load_families(draft, keys);
    neighbours::load(draft, &turns);
    for turn in turns.iter().filter(|turn| turn.has_spent_text()) {
        if neighbours::towards(draft, turn, Scan::LAST, 1).iter().all(|next| next.is_done()) {
            drop_text(draft, turn.key);
        }
    }
}

/// The quotes of the same words go with them.
pub fn drop_text(draft: &mut Draft, key: Key) {
    for key in family(draft, key) {
        draft.turn_mut(key).into_iter().for_each(TurnRecord::drop_text);
    }
}

/// Gives some turns, having loaded the [`family`] of each in bulk.
pub(super) fn load_families(draft: &mut Draft, keys: &[Key]) -> Vec<Arc<TurnRecord>> {
    let turns = draft.turns(keys);
    let heads = draft.turns(&Vec::from_iter(turns.iter().map(|turn| turn.merged_into.unwrap_or(turn.key))));
    draft.load_turns(heads.iter().flat_map(|head| head.merged.iter().copied()));
    turns
}

/// Every record of the same turn: the host's, and those on the wire that were merged into it.
fn family(draft: &mut Draft, key: Key) -> Vec<Key> {
    let report = draft.turn(key).and_then(|turn| turn.merged_into).unwrap_or(key);
    [key, report].into_iter().chain(draft.turn(report).iter().flat_map(|turn| turn.merged.clone())).collect()
}

pub fn delete(draft: &mut Draft, key: Key) {
    family(draft, key).into_iter().for_each(|key| draft.remove_turn(key));
}
