//! Which turns share a request to a language model.
//!
//! A request lists the tools once, so its turns have the same servers. They are one person's, since one person's words
//! must not steer the answers about another's. And none is in another's history, which would show what its host did.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::routing::Millis;
use crate::routing::model::records::Key;

/// A turn that is to be asked about. It holds none of the user's words.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slot {
    pub key: Key,
    pub at: Millis,
    /// It is equal for turns that have the same person and the same tools.
    pub group: String,
    /// It is equal for the turns of a conversation, and as good as random otherwise.
    pub lot: String,
    /// What the turn's question is about and what else it shows, each as numbers that stand for turns.
    pub own: Vec<i64>,
    pub earlier: Vec<i64>,
    /// Whether the host called a measured server.
    pub is_called: bool,
}

/// Puts each turn into the first batch that can take it. Turns with different `kinds` stay apart too.
pub fn pack<'a, K: Ord>(
    slots: impl IntoIterator<Item = &'a Slot>,
    size: usize,
    kind: impl Fn(&Slot) -> K,
) -> Vec<Vec<&'a Slot>> {
    let (mut batches, mut open) = (Vec::<Vec<&Slot>>::new(), BTreeMap::<_, Vec<usize>>::new());
    let shows = |one: &Slot, other: &Slot| one.earlier.iter().any(|turn| other.own.contains(turn));
    for slot in slots {
        let open = open.entry((&slot.group, kind(slot))).or_default();
        let is_blind = |other: &&Slot| !shows(other, slot) && !shows(slot, other);
        let place = open.iter().copied().find(|&place| batches[place].iter().all(is_blind)).unwrap_or_else(|| {
            open.push(batches.len());
            batches.push(Vec::new());
            batches.len() - 1
        });
        batches[place].push(slot);
        if batches[place].len() >= size {
            open.retain(|&other| other != place);
        }
    }
    batches
}

/// What some batches would send. It is the JSON of `replay --dry-run`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub turns: u64,
    pub requests: u64,
    pub bytes: u64,
}

impl Estimate {
    /// A rule of thumb for prompts, and about what the answer on one turn takes.
    pub const BYTES_A_TOKEN: u64 = 4;
    const TOKENS_AN_ANSWER: u64 = 40;

    pub fn tokens(&self) -> u64 {
        self.bytes / Self::BYTES_A_TOKEN + self.turns * Self::TOKENS_AN_ANSWER
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each conversation is its group and its length.
    fn slots(conversations: &[(u8, i64)]) -> Vec<Slot> {
        let turns = (0..).zip(conversations).flat_map(|(number, &(group, length)): (i64, _)| {
            (number * 1000..number * 1000 + length).map(move |key| Slot {
                key,
                group: group.to_string(),
                own: vec![key],
                earlier: vec![key - 2, key - 1],
                ..Slot::default()
            })
        });
        turns.collect()
    }

    #[test]
    fn a_long_conversation_fills_three_batches_at_a_time() {
        let slots = slots(&[(0, 75), (1, 1)]);
        assert_eq!(pack(&slots, 25, |_| ()).iter().map(Vec::len).collect::<Vec<_>>(), [25, 25, 25, 1]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_turn_is_in_one_batch_with_its_own_group_and_three_from_its_neighbours(
            slots in prop::collection::vec((0..3u8, 1..30i64), 1..8).prop_flat_map(|all| Just(slots(&all)).prop_shuffle()),
            size in 1..30usize,
        ) {
            let batches = pack(&slots, size, |_| ());
            prop_assert_eq!(batches.concat().len(), slots.len());
            for batch in batches {
                prop_assert!(batch.len() <= size);
                for (at, one) in batch.iter().enumerate() {
                    prop_assert!(batch[..at].iter().all(|other| one.group == other.group && (one.key - other.key).abs() >= 3));
                }
            }
        }
    }
}
