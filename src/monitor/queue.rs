//! The turns that wait for a language model, and which batch of them goes next.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::routing::Millis;
use crate::routing::judge::batching::{Slot, pack};
use crate::routing::judge::budget::{Draw, Outlook};
use crate::routing::model::records::Key;

/// Turns that are leased together.
pub struct Lot {
    pub keys: Vec<Key>,
    pub draw: Draw,
    /// How often the shadow was unavailable for the lot.
    setbacks: u32,
    /// How many batches had been answered at the last of those.
    answered: u64,
}

#[derive(Default)]
pub struct Queue {
    /// The turns that are still to be asked about.
    pub slots: BTreeMap<Key, Slot>,
    answered: u64,
    /// Each drawn lot is followed by the undrawn ones that it stands for. Lots that have met a setback come last.
    plan: VecDeque<Lot>,
}

impl Queue {
    /// Forgets the turns that no longer wait, and returns those that it does not know yet.
    pub fn keep_only(&mut self, waiting: &[Key]) -> Vec<Key> {
        let all: HashSet<&Key> = waiting.iter().collect();
        self.slots.retain(|key, _| all.contains(key));
        waiting.iter().copied().filter(|key| !self.slots.contains_key(key)).collect()
    }

    /// A batch is ready when it is full, or has a turn from before `due`. No turn is drawn twice.
    fn ready(&self, size: usize, due: Millis, is_tight: bool) -> Vec<Vec<&Slot>> {
        let planned: HashSet<&Key> = self.plan.iter().flat_map(|lot| &lot.keys).collect();
        let mut slots: Vec<&Slot> = self.slots.values().filter(|slot| !planned.contains(&slot.key)).collect();
        if is_tight {
            // Whole batches are then sampled, so each must be a fair mix of the conversations.
            slots.sort_by_key(|slot| &slot.lot);
        }
        let mut batches = pack(slots, size, |slot| is_tight && slot.is_called);
        batches.retain(|batch| batch.len() >= size || batch.iter().any(|slot| slot.at <= due));
        batches
    }

    pub fn has_ready(&self, size: usize, due: Millis) -> bool {
        !self.plan.is_empty() || !self.ready(size, due, false).is_empty()
    }

    /// Decides which of the batches that are ready the budget allows, if there is one.
    pub fn plan(&mut self, size: usize, due: Millis, outlook: Option<&Outlook>) {
        let batches = self.ready(size, due, false);
        let chances = |batches: &[Vec<&Slot>]| outlook.map_or([1.0; 2], |outlook| outlook.chances(batches));
        let batches = if chances(&batches) == [1.0; 2] { batches } else { self.ready(size, due, true) };
        let draws = Draw::all(&batches, chances(&batches));
        let lot = |(batch, draw): (&Vec<&Slot>, Draw)| Lot {
            keys: batch.iter().map(|slot| slot.key).collect(),
            draw,
            setbacks: 0,
            answered: 0,
        };
        let mut lots: Vec<Lot> = batches.iter().zip(draws).map(lot).collect();
        // Turns are given up only once the lot that stands for them is answered, so that an outage loses none.
        for run in lots.split_inclusive_mut(|lot| lot.draw.is_drawn) {
            run.rotate_right(1);
        }
        self.plan = lots.into_iter().chain(self.plan.drain(..)).collect();
    }

    /// Whether a lot is left that has not been tried.
    pub fn has_plan(&self) -> bool {
        self.plan.front().is_some_and(|lot| lot.setbacks == 0)
    }

    fn drawn(&self) -> usize {
        self.plan.iter().filter(|lot| lot.draw.is_drawn).count()
    }

    /// Answers may have cost more than was expected. A plan that would run dry is made anew, with lower chances.
    pub fn drop_plan_unless_within(&mut self, outlook: &Outlook) {
        let is_between_runs = self.plan.front().is_some_and(|lot| lot.draw.is_drawn);
        if is_between_runs && self.drawn() as f64 > outlook.requests_affordable().ceil() {
            self.plan.clear();
        }
    }

    pub fn next(&mut self) -> Option<Lot> {
        self.plan.pop_front()
    }

    /// The turns have been dealt with, here or by another worker. Any that still waits is looked at afresh.
    pub fn note_done(&mut self, keys: &[Key], was_answered: bool) {
        self.answered += u64::from(was_answered);
        for key in keys {
            self.slots.remove(key);
        }
    }

    /// The lot goes last and keeps its draw. It is halved if one of its texts may be at fault: others have been answered
    /// since it last failed, or it has failed twice and there are no others to tell by.
    pub fn note_setback(&mut self, mut lot: Lot) {
        let is_suspect = (lot.setbacks > 0 && lot.answered < self.answered) || (lot.setbacks == 1 && self.drawn() == 0);
        lot.setbacks += 1;
        lot.answered = self.answered;
        let undrawn = self.plan.iter().take_while(|lot| !lot.draw.is_drawn).count();
        let passed_over: Vec<Lot> = self.plan.drain(..undrawn).collect();
        if is_suspect && lot.keys.len() > 1 {
            let keys = lot.keys.split_off(lot.keys.len() / 2);
            self.plan.push_back(Lot { keys, ..lot });
        }
        self.plan.push_back(lot);
        self.plan.extend(passed_over);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::judge::budget::{Demand, Spend};
    use crate::routing::{DAY, short_hash};

    fn queue(turns: i64, is_called: impl Fn(i64) -> bool, seed: u32) -> Queue {
        let mut queue = Queue::default();
        for key in 0..turns {
            let lot = short_hash(format!("{seed} {}", key / 5));
            queue.slots.insert(key, Slot { key, at: key, lot, is_called: is_called(key), ..Slot::default() });
        }
        queue
    }

    fn outlook(requests: u64) -> Outlook {
        let (limit, last_day, spent) = (Spend { requests, tokens: u64::MAX }, Demand::default(), Spend::default());
        Outlook { limit, spent, samples: 1, last_day, unqueued: 0, now: DAY / 2 }
    }

    /// Takes so many steps, and returns the lots that were dealt with.
    fn work(queue: &mut Queue, steps: usize, budget: u64, mut fails: impl FnMut(&Lot) -> bool) -> Vec<Lot> {
        let mut done = Vec::new();
        for _ in 0..steps {
            if !queue.has_plan() {
                queue.plan(25, Millis::MAX, Some(&outlook(budget)));
            }
            let Some(lot) = queue.next() else { break };
            if lot.draw.is_drawn && fails(&lot) {
                queue.note_setback(lot);
            } else {
                queue.note_done(&lot.keys, lot.draw.is_drawn);
                done.push(lot);
            }
        }
        done
    }

    #[test]
    fn an_outage_gives_up_no_turn_and_splits_no_batch() {
        let mut queue = queue(2000, |_| true, 0);
        assert!(work(&mut queue, 100, 8, |_| true).is_empty());
        let done = work(&mut queue, 100, 8, |_| false);
        let drawn = done.iter().filter(|lot| lot.draw.is_drawn).map(|lot| (lot.keys.len(), lot.draw.chance));
        assert_eq!((queue.slots.len(), drawn.collect::<Vec<_>>()), (0, vec![(25, 0.1); 8]));
    }

    #[test]
    fn a_text_that_always_fails_ends_up_alone_in_few_requests() {
        for turns in [25, 100] {
            let mut queue = queue(turns, |_| true, 0);
            let done = work(&mut queue, 40, 1000, |lot| lot.keys.contains(&7));
            assert!(queue.slots.len() == 1 && done.len() <= 8, "{} {}", queue.slots.len(), done.len());
        }
    }

    #[test]
    fn turns_beyond_the_queue_get_their_share_of_the_budget() {
        let mut queue = queue(2000, |_| true, 0);
        queue.plan(25, Millis::MAX, Some(&Outlook { unqueued: 6000, ..outlook(32) }));
        assert_eq!(queue.drawn(), 8);
    }

    /// Every fault comes late in the day, and calls are few, so neither the first turns nor plain counts show the truth.
    #[test]
    fn under_a_tight_budget_the_weighted_turns_show_the_true_rate() {
        let (is_called, is_missed) = (|key: i64| key % 10 == 0, |key: i64| key >= 1500 && key % 10 == 1);
        let (mut missed, mut called) = (0.0, 0.0);
        for seed in 0..100 {
            let mut queue = queue(2000, is_called, seed);
            queue.plan(25, Millis::MAX, Some(&outlook(12)));
            let drawn: Vec<Lot> = queue.plan.into_iter().filter(|lot| lot.draw.is_drawn).collect();
            assert!((9..=12).contains(&drawn.len()), "{}", drawn.len());
            for Lot { keys, draw, .. } in drawn {
                missed += keys.iter().filter(|&&key| is_missed(key)).count() as f64 / draw.chance;
                called += keys.iter().filter(|&&key| is_called(key)).count() as f64 / draw.chance;
            }
        }
        assert!((missed / (missed + called) - 0.2).abs() < 0.02, "{missed} {called}");
    }
}
