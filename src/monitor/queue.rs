//! The turns that wait for a language model, and which batch of them goes next.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::routing::Millis;
use crate::routing::batching::{Slot, pack};
use crate::routing::budget::{Draw, Outlook};
use crate::routing::records::Key;

/// Turns that are claimed together.
pub struct Lot {
    pub keys: Vec<Key>,
    pub draw: Draw,
}

/// How often the shadow was unavailable when it was sent a turn.
#[derive(Clone, Copy, Default)]
struct Setbacks {
    count: u32,
    /// How many batches had been answered at the last of them.
    answered: u64,
    /// Whether others were answered between two of them, so that the fault may be a text's in this turn's batch.
    is_suspect: bool,
}

#[derive(Default)]
pub struct Queue {
    slots: BTreeMap<Key, Slot>,
    setbacks: BTreeMap<Key, Setbacks>,
    answered: u64,
    plan: VecDeque<Lot>,
}

impl Queue {
    /// Forgets the turns that no longer wait, and returns those that it does not know yet.
    pub fn keep_only(&mut self, waiting: &[Key]) -> Vec<Key> {
        let all: HashSet<&Key> = waiting.iter().collect();
        self.slots.retain(|key, _| all.contains(key));
        self.setbacks.retain(|key, _| all.contains(key));
        waiting.iter().copied().filter(|key| !self.slots.contains_key(key)).collect()
    }

    pub fn add(&mut self, slot: Slot) {
        self.slots.insert(slot.key, slot);
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn oldest(&self) -> Option<Millis> {
        self.slots.values().map(|slot| slot.at).min()
    }

    /// The lowest key that is still to be asked about.
    pub fn first_key(&self) -> Option<Key> {
        self.slots.keys().next().copied()
    }

    fn setbacks(&self, slot: &Slot) -> Setbacks {
        self.setbacks.get(&slot.key).copied().unwrap_or_default()
    }

    /// A batch is ready when it is full, or has a turn from before `due`. Those that have met a setback come last.
    fn ready(&self, size: usize, due: Millis, is_tight: bool) -> Vec<Vec<&Slot>> {
        let mut slots: Vec<&Slot> = self.slots.values().collect();
        if is_tight {
            // Whole batches are then sampled, so each must be a fair mix of the conversations.
            slots.sort_by_key(|slot| &slot.lot);
        }
        let kind = |slot: &Slot| {
            let setbacks = self.setbacks(slot);
            (is_tight && slot.is_called, setbacks.count, setbacks.is_suspect.then_some(slot.key))
        };
        let mut batches = pack(slots, size, kind);
        let is_due = |slot: &&Slot| slot.at <= due || self.setbacks(slot).count > 0;
        batches.retain(|batch| batch.len() >= size || batch.iter().any(is_due));
        batches.sort_by_key(|batch| self.setbacks(batch[0]).count);
        batches
    }

    pub fn has_ready(&self, size: usize, due: Millis) -> bool {
        !self.ready(size, due, false).is_empty()
    }

    /// Decides which of the batches that are ready the budget allows, if there is one.
    pub fn plan(&mut self, size: usize, due: Millis, outlook: Option<&Outlook>) {
        let batches = self.ready(size, due, false);
        let chances = |batches: &[Vec<&Slot>]| outlook.map_or([1.0; 2], |outlook| outlook.chances(batches));
        let batches = if chances(&batches) == [1.0; 2] { batches } else { self.ready(size, due, true) };
        let draws = Draw::all(&batches, chances(&batches));
        let lot = |(batch, draw): (&Vec<&Slot>, Draw)| Lot { keys: batch.iter().map(|slot| slot.key).collect(), draw };
        self.plan = batches.iter().zip(draws).map(lot).collect();
    }

    pub fn has_plan(&self) -> bool {
        !self.plan.is_empty()
    }

    /// Answers may have cost more than was expected. A plan that would run dry is made anew, with lower chances.
    pub fn drop_plan_unless_within(&mut self, outlook: &Outlook) {
        let drawn = self.plan.iter().filter(|lot| lot.draw.is_drawn).count();
        if drawn as f64 > outlook.requests_affordable().ceil() {
            self.plan.clear();
        }
    }

    pub fn next(&mut self) -> Option<Lot> {
        self.plan.pop_front()
    }

    /// The turns have been dealt with, here or by another worker. Any that still waits is looked at afresh.
    pub fn note_done(&mut self, keys: &[Key], was_answered: bool) {
        self.answered += u64::from(was_answered);
        keys.iter().for_each(|key| _ = self.slots.remove(key));
    }

    pub fn note_setback(&mut self, keys: &[Key]) {
        for &key in keys {
            let old = self.setbacks.entry(key).or_default();
            // If nothing else is being answered, one turn alone shows whether the shadow is there.
            let is_probe = old.count == 1 && keys.last() == Some(&key);
            let is_suspect = old.is_suspect || is_probe || (old.count > 0 && old.answered < self.answered);
            *old = Setbacks { count: old.count + 1, answered: self.answered, is_suspect };
        }
        self.plan.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::budget::{Demand, Spend};
    use crate::routing::{DAY, short_hash};

    fn queue(turns: i64, is_called: impl Fn(i64) -> bool, seed: u32) -> Queue {
        let mut queue = Queue::default();
        for key in 0..turns {
            let lot = short_hash(format!("{seed} {}", key / 5));
            queue.add(Slot { key, at: key, lot, is_called: is_called(key), ..Slot::default() });
        }
        queue
    }

    fn sizes(queue: &mut Queue, due: Millis) -> Vec<usize> {
        queue.plan(25, due, None);
        queue.plan.iter().map(|lot| lot.keys.len()).collect()
    }

    #[test]
    fn a_batch_leaves_when_it_is_full_or_its_oldest_turn_is_due() {
        let mut queue = queue(30, |_| true, 0);
        assert_eq!([sizes(&mut queue, 24), sizes(&mut queue, 25)], [vec![25], vec![25, 5]]);
    }

    #[test]
    fn an_outage_splits_one_turn_off_a_batch_and_a_text_that_always_fails_ends_up_alone() {
        let (mut queue, keys) = (queue(3, |_| true, 0), [0, 1, 2]);
        queue.note_setback(&keys);
        queue.note_setback(&keys);
        queue.note_setback(&keys);
        assert_eq!(sizes(&mut queue, 0), [2, 1]);
        queue.note_done(&[], true);
        queue.note_setback(&keys);
        assert_eq!(sizes(&mut queue, 0), [1; 3]);
    }

    /// Every fault comes late in the day, and calls are few, so neither the first turns nor plain counts show the truth.
    #[test]
    fn under_a_tight_budget_the_weighted_turns_show_the_true_rate() {
        let (is_called, is_missed) = (|key: i64| key % 10 == 0, |key: i64| key >= 1500 && key % 10 == 1);
        let (mut missed, mut called) = (0.0, 0.0);
        for seed in 0..100 {
            let mut queue = queue(2000, is_called, seed);
            let limit = Spend { requests: 12, tokens: u64::MAX };
            let (last_day, spent) = (Demand::default(), Spend::default());
            queue.plan(25, Millis::MAX, Some(&Outlook { limit, spent, samples: 1, last_day, now: DAY / 2 }));
            let drawn: Vec<Lot> = queue.plan.into_iter().filter(|lot| lot.draw.is_drawn).collect();
            assert!((9..=12).contains(&drawn.len()), "{}", drawn.len());
            for Lot { keys, draw } in drawn {
                missed += keys.iter().filter(|&&key| is_missed(key)).count() as f64 / draw.chance;
                called += keys.iter().filter(|&&key| is_called(key)).count() as f64 / draw.chance;
            }
        }
        assert!((missed / (missed + called) - 0.2).abs() < 0.02, "{missed} {called}");
    }
}
