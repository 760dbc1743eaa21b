//! Some turns that have something in common, and whether they are enough for a finding.

use std::collections::{BTreeMap, BTreeSet};

use crate::routing::model::records::Key;
use crate::routing::model::text::Phrasing;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::interval::wilson;
use crate::routing::{MINUTE, Millis};

const EXAMPLES: usize = 4;
const PHRASINGS_KEPT: usize = 200;
const CONVERSATIONS_KEPT: usize = 1000;
/// A connection may carry many chats, and `argument` does not tell them apart. Each span of this length counts as one.
const CHAT: Millis = 30 * MINUTE;

#[derive(Debug, Clone, Default)]
pub struct Turns {
    pub keys: Vec<Key>,
    /// The turns in which the host called the server.
    pub with_calls: u64,
    /// How many turns they stand for, with those that were not sampled.
    pub weight: f64,
    pub hosts: BTreeSet<String>,
    /// For each phrasing, the first turn that had it and how many did.
    phrasings: BTreeMap<Phrasing, (Key, u64)>,
    conversations: BTreeSet<(i64, Option<i64>)>,
}

impl Turns {
    pub fn of_keys(keys: &BTreeSet<Key>) -> Self {
        Self { keys: keys.iter().copied().collect(), ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        self.keys.len() as u64
    }

    pub fn conversations(&self) -> usize {
        self.conversations.len()
    }

    /// Each of the turns has `weight`.
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], weight: f64) {
        if !pair.calls.is_empty() {
            self.with_calls += turns.len() as u64;
        }
        self.weight += turns.len() as f64 * weight;
        self.hosts.extend(pair.host.clone().filter(|host| crate::hosts::find(host).is_some()));
        self.keys.extend(turns.iter().map(|turn| turn.key));
        for turn in turns {
            turn.phrasing.into_iter().for_each(|phrasing| self.add_phrasing(phrasing, turn.key, 1));
            if self.conversations.len() < CONVERSATIONS_KEPT {
                self.conversations
                    .insert((turn.conversation, pair.source.traits().is_quoted.then_some(turn.at / CHAT)));
            }
        }
    }

    pub fn add_phrasing(&mut self, phrasing: Phrasing, turn: Key, count: u64) {
        if self.phrasings.len() < PHRASINGS_KEPT || self.phrasings.contains_key(&phrasing) {
            let (first, times) = self.phrasings.entry(phrasing).or_insert((turn, 0));
            *first = turn.min(*first);
            *times += count;
        }
    }

    pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.weight += part.weight;
            part.phrasings.iter().for_each(|(&phrasing, &(turn, times))| all.add_phrasing(phrasing, turn, times));
            all.with_calls += part.with_calls;
            all.hosts.extend(part.hosts.iter().cloned());
            all.keys.extend(&part.keys);
            all.conversations.extend(&part.conversations);
            all
        })
    }

    /// The commonest phrasings, each with a turn that had it. Among equals the order is a hash's, so that they do not all
    /// begin alike.
    fn examples(&self) -> Vec<(Phrasing, Key)> {
        let mut phrasings: Vec<_> = self.phrasings.iter().collect();
        phrasings.sort_by_key(|(_, (_, times))| std::cmp::Reverse(*times));
        phrasings.into_iter().take(EXAMPLES).map(|(&phrasing, &(turn, _))| (phrasing, turn)).collect()
    }

    /// The turns whose words are shown. Those that are also among `confirmed` come first.
    pub fn quoted(&self, confirmed: &Self) -> Vec<Key> {
        let (confirmed, all) = (confirmed.examples(), self.examples());
        let others = all.iter().filter(|(phrasing, _)| confirmed.iter().all(|(own, _)| own != phrasing));
        confirmed.iter().chain(others).take(all.len()).map(|(_, turn)| *turn).collect()
    }

    /// One phrasing is one opinion of the shadow's however often it comes, and one conversation is one mishap.
    pub fn are_a_pattern(&self) -> bool {
        self.phrasings.len() >= 3 && self.conversations.len() >= 2
    }

    /// Whether they are a pattern whose share of `among` turns is clearly above `floor`.
    pub fn exceed(&self, floor: f64, among: f64) -> bool {
        self.are_a_pattern() && self.have_share_over(floor, among)
    }

    /// The turns of one conversation give no more certainty than one.
    pub fn have_share_over(&self, floor: f64, among: f64) -> bool {
        let share = self.weight / among.max(self.weight);
        wilson(share, self.conversations.len() as f64 / share).0 > floor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(said: &[(i64, &str)]) -> Turns {
        let member = |&(conversation, text): &(i64, &str)| Member { conversation, ..Member::example(0, text) };
        let mut turns = Turns::default();
        turns.add(&CountedPair::example(&[], None, None), &said.iter().map(member).collect::<Vec<_>>(), 1.0);
        turns
    }

    #[test]
    fn a_finding_needs_three_phrasings_two_conversations_and_a_clear_share() {
        assert!(!turns(&[(1, "one"), (1, "two"), (1, "three")]).exceed(0.05, 3.0));
        assert!(!turns(&[(1, "one"), (2, "One!"), (3, "two")]).exceed(0.05, 3.0));
        let enough = turns(&[(1, "one"), (2, "two"), (3, "three")]);
        assert!(enough.exceed(0.05, 15.0) && !enough.exceed(0.05, 25.0));
    }
}
