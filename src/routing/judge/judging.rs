//! Keeps a turn's verdicts true to its reading and its neighbours, and counts each of them once, when it has settled.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::assessment::{Assessment, Reading, assess};
use super::conversation::Thread;
use super::jobs::Ticket;
use super::neighbours;
use super::threads::Threads;
use super::verdict::{Skip, Verdict};
use super::{Assignment, Scope};
use crate::routing::Millis;
use crate::routing::assemble::joining::SESSION_BREAK;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, PairRecord, Replay, Scan, State, StoredReading, TurnRecord};
use crate::routing::stats::tally::is_local;
use crate::routing::stats::totals::Counter;

pub const TURNS_AT_ONCE: usize = 500;

/// Why a turn's verdicts are worked out.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Occasion {
    /// The shadow has read the turn. Only live replay goes into the counters.
    Read { is_live: bool },
    /// The turn before another that has been read, or a turn whose reading has changed.
    Revisited,
    /// A turn further back, which a later one can only excuse.
    Recalled,
    /// Nothing more is waited for.
    Closed,
}

impl Occasion {
    fn bears_on(self, pair: &PairRecord, shadow: &str) -> bool {
        let current = pair.replay(shadow);
        match self {
            Self::Read { .. } => pair.is_judgeable(),
            Self::Revisited | Self::Closed => current.is_some() || pair.skipped == Some(Skip::Interrupted),
            Self::Recalled => current.is_some_and(|replay| replay.assessment.result.is_ok_and(Verdict::may_change)),
        }
    }
}

/// The turns that are to be judged, each with its neighbours.
type JudgeQueue = BTreeMap<Key, (Occasion, Thread)>;

/// Stores a shadow's readings of the turns that are still as it saw them, and gives the verdicts that follow.
pub fn record(draft: &mut Draft, work: &Assignment, done: &[(Ticket, Reading)]) {
    draft.load_turns(done.iter().map(|(ticket, _)| ticket.key));
    let is_current =
        |(ticket, _): &&(Ticket, Reading)| draft.turn(ticket.key).is_some_and(|turn| turn.revision == ticket.revision);
    let done: Vec<&(Ticket, Reading)> = done.iter().filter(is_current).collect();
    let keys: Vec<Key> = done.iter().map(|(ticket, _)| ticket.key).collect();
    let queue =
        with_earlier(draft, &keys, &work.shadow, Occasion::Read { is_live: matches!(work.scope, Scope::Waiting) });
    let at = draft.context.now.max(work.begun);
    for (ticket, reading) in done {
        save_reading(draft, ticket.key, StoredReading { shadow: work.shadow.clone(), at, reading: reading.clone() });
    }
    judge(draft, queue, &work.shadow);
    end_waits(draft, &keys, &work.all_shadows);
}

/// Ends the wait of those pairs of some turns that every one of `shadows` has replayed.
pub fn end_waits(draft: &mut Draft, keys: &[Key], shadows: &[String]) {
    for &key in keys {
        for pair in draft.turn_mut(key).into_iter().flat_map(|turn| &mut turn.pairs) {
            if pair.state == State::Waiting && shadows.iter().all(|shadow| pair.replay(shadow).is_some()) {
                pair.state = State::Done;
            }
        }
    }
}

/// Has some stored turns wait for a shadow, also where it was unsure. Their new verdicts stay out of the counters, which hold them already.
pub fn call_back(draft: &mut Draft, keys: &[Key], shadow: &str) {
    for &key in keys {
        let Some(turn) = draft.turn_mut(key).filter(|turn| turn.text().is_some()) else { continue };
        for pair in turn.pairs.iter_mut().filter(|pair| pair.is_judgeable()) {
            let is_done = pair.state == State::Done;
            let is_open = |Replay { assessment, .. }: &Replay| {
                assessment.is_provisional || (is_done && assessment.result == Ok(Verdict::Unsure))
            };
            if pair.replay(shadow).is_none_or(is_open) {
                pair.is_replay_counted |= is_done;
                pair.replays.retain(|replay| replay.shadow != shadow);
                pair.state = State::Waiting;
            }
        }
    }
}

/// Takes the weights of some turns away, once the shadow has read all the turns that they stood for.
pub fn end_sampling(draft: &mut Draft, keys: &[Key], shadow: &str) {
    let (queue, at) = (with_earlier(draft, keys, shadow, Occasion::Revisited), draft.context.now);
    for turn in draft.turns(keys) {
        if let Some(stored) = turn.reading(shadow).filter(|stored| stored.reading.answer.is_ok()) {
            let reading = Reading { chance: 1.0, ..stored.reading.clone() };
            save_reading(draft, turn.key, StoredReading { shadow: shadow.into(), at, reading });
        }
    }
    judge(draft, queue, shadow);
}

/// Counts some of the verdicts that have waited until `time` for a later turn that might change them.
pub fn settle(draft: &mut Draft, time: Millis) {
    let occasion = if time == Millis::MAX { Occasion::Closed } else { Occasion::Revisited };
    let mut queues: BTreeMap<String, JudgeQueue> = BTreeMap::new();
    let keys = draft.keys(Scan::until(Tag::Unsettled, time).limit(TURNS_AT_ONCE), |_| true);
    let turns = draft.turns(&keys);
    neighbours::load(draft, &turns);
    for turn in turns {
        for replay in turn.replays().filter(|replay| replay.due_at.is_some_and(|due_at| due_at <= time)) {
            let queue = queues.entry(replay.shadow.clone()).or_default();
            queue.entry(turn.key).or_insert_with(|| (occasion, neighbours::find(draft, &turn)));
        }
    }
    for (shadow, queue) in queues {
        judge(draft, queue, &shadow);
    }
}

fn save_reading(draft: &mut Draft, key: Key, new: StoredReading) {
    if let Some(turn) = draft.turn_mut(key) {
        turn.readings.retain(|stored| stored.shadow != new.shadow);
        turn.readings.push(new);
    }
}

/// Some turns, and the earlier turns that they may correct or excuse.
fn with_earlier(draft: &mut Draft, keys: &[Key], shadow: &str, occasion: Occasion) -> JudgeQueue {
    let turns = draft.turns(keys);
    neighbours::load(draft, &turns);
    let mut queue: JudgeQueue =
        turns.iter().map(|turn| (turn.key, (occasion, neighbours::find(draft, turn)))).collect();
    let mut earlier: BTreeMap<Key, (Occasion, Arc<TurnRecord>)> = BTreeMap::new();
    for (distance, before) in queue.values().flat_map(|(_, thread)| thread.earlier.iter().rev().enumerate()) {
        for turn in before.records.iter().filter(|turn| !queue.contains_key(&turn.key)) {
            let (occasion, _) = earlier.entry(turn.key).or_insert((Occasion::Recalled, turn.clone()));
            if distance == 0 {
                *occasion = Occasion::Revisited;
            }
        }
    }
    for (key, (occasion, turn)) in earlier {
        if turn.pairs.iter().any(|pair| occasion.bears_on(pair, shadow)) {
            queue.insert(key, (occasion, neighbours::find(draft, &turn)));
        }
    }
    queue
}

fn judge(draft: &mut Draft, queue: JudgeQueue, shadow: &str) {
    let turns = draft.turns(&Vec::from_iter(queue.keys().copied()));
    let mut threads = Threads::load(draft, &turns);
    drop(turns);
    for (key, (occasion, mut thread)) in queue {
        let Some(turn) = draft.turn(key) else { continue };
        threads.add_peers_steps(draft, &turn, &mut thread.turn);
        for (place, replay) in new_replays(draft, turn, thread, shadow, occasion) {
            if let Some(turn) = draft.turn_mut(key) {
                turn.pairs[place].replays.retain(|old| old.shadow != shadow);
                turn.pairs[place].replays.push(replay);
            }
        }
    }
}

/// Counts a turn's verdicts that have settled, and returns the replays that have changed, each with its pair's place.
fn new_replays(
    draft: &mut Draft,
    turn: Arc<TurnRecord>,
    thread: Thread,
    shadow: &str,
    occasion: Occasion,
) -> Vec<(usize, Replay)> {
    let (next, now) = (thread.later.first().and_then(|next| draft.turn(next.key)), draft.context.now);
    let [own_reading, next_reading] = [Some(&turn), next.as_ref()].map(|turn| Some(&turn?.reading(shadow)?.reading));
    let is_next_unread = next_reading.is_none() && next.as_ref().is_some_and(|next| !next.is_done());
    let settles_at = if is_next_unread { now + SESSION_BREAK } else { neighbours::settles_at(&thread) };
    let (unread, mut changed) = (Reading::new(1.0, Err(Skip::Interrupted)), Vec::new());
    for (place, pair) in turn.pairs.iter().enumerate().filter(|(_, pair)| occasion.bears_on(pair, shadow)) {
        let (old, is_interrupted) = (pair.replay(shadow), pair.skipped == Some(Skip::Interrupted));
        let reading = if is_interrupted { Some(&unread) } else { own_reading };
        let mut new = old.cloned().unwrap_or_else(|| Replay { shadow: shadow.into(), ..Replay::default() });
        // A verdict whose reading has been purged stands as it is.
        match reading {
            Some(_) if pair.name_list.is_some() && is_local(shadow) => new.renew(Assessment::without_descriptions()),
            Some(reading) => new.renew(assess(&thread, reading, next_reading, &pair.server)),
            None => {}
        }
        // An interrupted turn is of interest only if it was corrected.
        if old.is_none() && (reading.is_none() || (is_interrupted && !new.assessment.is_corrected)) {
            continue;
        }
        let is_first_count = occasion == Occasion::Read { is_live: true } && old.is_none() && !pair.is_replay_counted;
        if new.due_at.take().is_some() || is_first_count {
            if occasion != Occasion::Closed && settles_at > now && new.assessment.result.is_ok_and(Verdict::may_change)
            {
                new.due_at = Some(settles_at);
            } else {
                count(draft, &turn, &pair.server, &new);
            }
        }
        if old != Some(&new) {
            changed.push((place, new));
        }
    }
    changed
}

fn count(draft: &mut Draft, turn: &TurnRecord, server: &str, replay: &Replay) {
    let (shadow, totals) = (replay.shadow.as_str(), &mut draft.changes.totals);
    let verdict = match replay.given().result {
        Ok(verdict) => verdict,
        Err(skip) => return totals.add(Counter::Skips, &[server, skip.into()], 1),
    };
    let (host, source) = (draft.context.host_label(turn.host.as_deref()), turn.identity.source.into());
    totals.add(Counter::Replays, &[server, host, source, shadow, turn.route(server).into(), verdict.into()], 1);
    if let (Verdict::Disagree | Verdict::Detour, Some(chosen), Some(picked)) =
        (verdict, &replay.assessment.detail.instead, &replay.assessment.pick)
    {
        totals.add(Counter::Confusions, &[server, shadow, &chosen.choice().to_string(), picked], 1);
    }
}
