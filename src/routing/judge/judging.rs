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
use crate::routing::model::text::bounded_name;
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

/// What one turn's verdicts rest on.
struct VerdictInputs<'a> {
    turn: Arc<TurnRecord>,
    thread: Thread,
    next: Option<Arc<TurnRecord>>,
    shadow: &'a str,
    occasion: Occasion,
    /// When no further turn is expected to change the verdicts.
    settles_at: Millis,
}

fn judge(draft: &mut Draft, queue: JudgeQueue, shadow: &str) {
    let turns = draft.turns(&Vec::from_iter(queue.keys().copied()));
    let mut threads = Threads::load(draft, &turns);
    drop(turns);
    for (key, (occasion, mut thread)) in queue {
        let Some(turn) = draft.turn(key) else { continue };
        threads.add_peers_steps(draft, &turn, &mut thread.turn);
        let next = thread.later.first().and_then(|next| draft.turn(next.key));
        let is_next_unread = next.as_ref().is_some_and(|next| next.reading(shadow).is_none() && !next.is_done());
        let settles_at =
            if is_next_unread { draft.context.now + SESSION_BREAK } else { neighbours::settles_at(&thread) };
        let replays = VerdictInputs { turn, thread, next, shadow, occasion, settles_at }.new_replays(draft);
        for (place, replay) in replays {
            if let Some(turn) = draft.turn_mut(key) {
                turn.pairs[place].replays.retain(|old| old.shadow != shadow);
                turn.pairs[place].replays.push(replay);
            }
        }
    }
}

impl VerdictInputs<'_> {
    /// Counts the verdicts that have settled, and returns the replays that have changed, each with its pair's place.
    fn new_replays(self, draft: &mut Draft) -> Vec<(usize, Replay)> {
        let due = self.turn.pairs.iter().enumerate().filter(|(_, pair)| self.occasion.bears_on(pair, self.shadow));
        due.filter_map(|(place, pair)| Some((place, self.new_replay(draft, pair)?))).collect()
    }

    fn new_replay(&self, draft: &mut Draft, pair: &PairRecord) -> Option<Replay> {
        let (old, assessment) = (pair.replay(self.shadow), self.assessment(pair)?);
        let is_pending = old.is_some_and(|old| old.due_at.is_some());
        let is_first_count =
            self.occasion == Occasion::Read { is_live: true } && old.is_none() && !pair.is_replay_counted;
        let is_settled = self.occasion == Occasion::Closed
            || self.settles_at <= draft.context.now
            || !assessment.result.is_ok_and(Verdict::may_change);
        let is_to_count = is_pending || is_first_count;
        if is_to_count && is_settled {
            self.count(draft, &pair.server, &assessment);
        }
        let due_at = (is_to_count && !is_settled).then_some(self.settles_at);
        Some(Replay { shadow: self.shadow.into(), assessment, due_at }).filter(|new| old != Some(new))
    }

    /// A verdict whose reading has been purged stands as it is.
    fn assessment(&self, pair: &PairRecord) -> Option<Assessment> {
        let is_interrupted = pair.skipped == Some(Skip::Interrupted);
        let unread = Reading::new(1.0, Err(Skip::Interrupted));
        let reading =
            if is_interrupted { Some(&unread) } else { self.turn.reading(self.shadow).map(|own| &own.reading) };
        let next = self.next.as_ref().and_then(|next| next.reading(self.shadow)).map(|next| &next.reading);
        let old = pair.replay(self.shadow).map(|old| &old.assessment);
        let Some(reading) = reading else { return old.cloned() };
        let mut new = assess(&self.thread, reading, next, &pair.server);
        new.pick = new.pick.map(|tool| bounded_name(&tool));
        match old {
            // An interrupted turn is of interest only if it was corrected.
            None if is_interrupted && !new.is_corrected => None,
            // A failure must not lose what `turns` shows.
            Some(old) if new.result.is_err() && old.detail.earlier_result.is_some() => Some(old.clone()),
            _ => Some(new),
        }
    }

    fn count(&self, draft: &mut Draft, server: &str, assessment: &Assessment) {
        let (turn, totals) = (&self.turn, &mut draft.changes.totals);
        let verdict = match assessment.given() {
            Ok(verdict) => verdict,
            Err(skip) => return totals.add(Counter::Skips, &[server, skip.into()], 1),
        };
        let (host, source) = (draft.context.host_label(turn.host.as_deref()), turn.identity.source.into());
        totals.add(
            Counter::Replays,
            &[server, host, source, self.shadow, turn.route(server).into(), verdict.into()],
            1,
        );
        if let (Verdict::Disagree | Verdict::Detour, Some(chosen), Some(picked)) =
            (verdict, &assessment.detail.instead, &assessment.pick)
        {
            totals.add(Counter::Confusions, &[server, self.shadow, &chosen.choice().to_string(), picked], 1);
        }
    }
}
