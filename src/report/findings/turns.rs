//! Some turns that have something in common, and whether they are enough for a finding.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::routing::interval::wilson;
use crate::routing::text::{head, normalize};
use crate::routing::turn::{Pair, Source};
use crate::routing::{MINUTE, Millis, short_hash};

const EXAMPLES: usize = 4;
const PHRASINGS_KEPT: usize = 200;
const CONVERSATIONS_KEPT: usize = 1000;
/// A connection may carry many chats, and `argument` does not tell them apart. Each span of this length counts as one.
const CHAT: Millis = 30 * MINUTE;

#[derive(Debug, Clone, Default)]
pub struct Turns {
    pub count: u64,
    /// How many turns they stand for, with those that were not sampled.
    pub weight: f64,
    pub hosts: BTreeSet<String>,
    /// By normal form: as first written, and how often.
    phrasings: BTreeMap<String, (String, u64)>,
    conversations: BTreeSet<u64>,
}

impl Turns {
    pub fn add(&mut self, pair: &Pair, weight: f64) {
        self.add_text(pair.text.as_deref(), 1);
        self.weight += weight;
        self.hosts.extend(pair.host.clone().filter(|host| crate::hosts::find(host).is_some()));
        if self.conversations.len() < CONVERSATIONS_KEPT {
            let mut hasher = DefaultHasher::new();
            let conversation = pair.conversation.as_ref().ok_or(pair.key);
            (conversation, (pair.source == Source::Argument).then_some(pair.at / CHAT)).hash(&mut hasher);
            self.conversations.insert(hasher.finish());
        }
    }

    pub fn add_text(&mut self, text: Option<&str>, count: u64) {
        self.count += count;
        let Some(text) = text else { return };
        let key = normalize(text);
        if self.phrasings.len() < PHRASINGS_KEPT || self.phrasings.contains_key(&key) {
            self.phrasings.entry(key).or_insert_with(|| (head(text, 500).into(), 0)).1 += count;
        }
    }

    pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            let (count, weight) = (all.count + part.count, all.weight + part.weight);
            part.phrasings.values().for_each(|(text, times)| all.add_text(Some(text), *times));
            all.hosts.extend(part.hosts.iter().cloned());
            all.conversations.extend(&part.conversations);
            Self { count, weight, ..all }
        })
    }

    /// The commonest. Among equals the order is a hash's, so that they do not all begin alike.
    pub fn examples(&self) -> Vec<String> {
        let mut phrasings: Vec<_> = self.phrasings.values().collect();
        phrasings.sort_by_cached_key(|(text, times)| (std::cmp::Reverse(*times), short_hash(text)));
        phrasings.into_iter().take(EXAMPLES).map(|(text, _)| text.clone()).collect()
    }

    /// One phrasing is one opinion of the shadow's however often it comes, and one conversation is one mishap.
    pub fn are_a_pattern(&self) -> bool {
        self.phrasings.len() >= 3 && self.conversations.len() >= 2
    }

    /// Whether they are a pattern whose share of `among` turns is clearly above `floor`. The turns of one
    /// conversation give no more certainty than one.
    pub fn exceed(&self, floor: f64, among: f64) -> bool {
        let share = self.weight / among.max(self.weight);
        self.are_a_pattern() && wilson(share, self.conversations.len() as f64 / share).0 > floor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(said: &[(&str, &str)]) -> Turns {
        let mut turns = Turns::default();
        for (conversation, text) in said {
            turns.add(
                &Pair { conversation: Some(conversation.to_string()), ..Pair::example(text, &[], None, None) },
                1.0,
            );
        }
        turns
    }

    #[test]
    fn a_finding_needs_three_phrasings_two_conversations_and_a_clear_share() {
        assert!(!turns(&[("a", "one"), ("a", "two"), ("a", "three")]).exceed(0.05, 3.0));
        assert!(!turns(&[("a", "one"), ("b", "One!"), ("c", "two")]).exceed(0.05, 3.0));
        let enough = turns(&[("a", "one"), ("b", "two"), ("c", "three")]);
        assert!(enough.exceed(0.05, 15.0) && !enough.exceed(0.05, 25.0));
    }
}
