//! What a server does for its user. None of it needs a model.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use super::counted::{CountedPair, Member};
use super::made_calls::CallSum;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::records::Search;
use crate::routing::{Millis, timestamp};

/// Even where hooks run, a few calls come without a conversation, as a subagent's may. Conversations are counted while
/// no more than one in this many is such a stray.
const STRAYS_IN: u64 = 10;

/// A server's `use` in the report's JSON. A number that the sources cannot show is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Usage {
    /// The conversations that had the server, and those that called it.
    pub conversations: Option<u64>,
    pub conversations_used: Option<u64>,
    pub calls: u64,
    pub failed: u64,
    #[serde(serialize_with = "as_timestamp")]
    pub last_used: Option<Millis>,
    /// The turns whose message tells the host to use the server.
    pub named: Option<u64>,
    /// The runs of each of its command-line twins.
    pub commands: BTreeMap<String, u64>,
    /// What came of the host's searches in the turns in which the server was missed or bypassed.
    pub searches: BTreeMap<Search, u64>,
    /// What its tools and instructions cost a host in each request.
    pub tokens: Option<u64>,
}

fn as_timestamp<S: Serializer>(at: &Option<Millis>, out: S) -> Result<S::Ok, S::Error> {
    at.map(timestamp).serialize(out)
}

/// Sums up one server's turns and calls.
#[derive(Debug, Default)]
pub struct UsageSum {
    usage: Usage,
    conversations: HashMap<i64, Conversation>,
    turns: Strays,
    calling_turns: Strays,
}

#[derive(Debug)]
struct Conversation {
    first_at: Millis,
    /// Whether only a call brought it to light, so that a conversation without one would not have been seen.
    is_found_by_call: bool,
    has_called: bool,
}

/// How many of some things are of a kind that keeps conversations from being counted.
#[derive(Debug, Default)]
struct Strays {
    strays: u64,
    all: u64,
}

impl Strays {
    fn add(&mut self, count: u64, are_strays: bool) {
        self.all += count;
        if are_strays {
            self.strays += count;
        }
    }

    fn are_few(&self) -> bool {
        self.strays * STRAYS_IN <= self.all
    }
}

impl UsageSum {
    pub fn add(&mut self, pair: &CountedPair, members: &[Member]) {
        let (usage, turns) = (&mut self.usage, members.len() as u64);
        if pair.had_text() {
            *usage.named.get_or_insert(0) += turns * u64::from(pair.is_named);
        }
        for (command, &runs) in &pair.commands {
            *usage.commands.entry(command.clone()).or_default() += turns * u64::from(runs);
        }
        if let (Some(search), Some(Verdict::Missed | Verdict::Bypassed)) = (pair.search, pair.verdict) {
            *usage.searches.entry(search).or_default() += turns;
        }
        self.add_conversations(pair, members);
    }

    fn add_conversations(&mut self, pair: &CountedPair, members: &[Member]) {
        let (turns, has_called) = (members.len() as u64, !pair.calls.is_empty());
        self.turns.add(turns, !pair.is_conversation_known);
        if has_called {
            self.calling_turns.add(turns, !pair.is_conversation_known);
        }
        if !pair.is_conversation_known {
            return;
        }
        let is_found_by_call = has_called && !pair.is_watched;
        for run in members.chunk_by(|one, other| one.conversation == other.conversation) {
            let Member { conversation, at, .. } = run[0];
            let new = Conversation { first_at: at, is_found_by_call, has_called };
            let known = self.conversations.entry(conversation).or_insert(new);
            known.has_called |= has_called;
            if at < known.first_at {
                known.first_at = at;
                known.is_found_by_call = is_found_by_call;
            }
        }
    }

    pub fn add_calls(&mut self, sum: CallSum) {
        self.usage.calls += sum.calls;
        self.usage.failed += sum.failed;
        self.usage.last_used = self.usage.last_used.max(Some(sum.last_at));
    }

    pub fn finish(self) -> Usage {
        let (mut usage, mut used) = (self.usage, Strays::default());
        for conversation in self.conversations.values().filter(|conversation| conversation.has_called) {
            used.add(1, conversation.is_found_by_call);
        }
        if self.calling_turns.are_few() && (used.all > 0 || usage.calls == 0) {
            usage.conversations_used = Some(used.all);
        }
        if self.calling_turns.are_few() && self.turns.are_few() && used.are_few() && !self.conversations.is_empty() {
            usage.conversations = Some(self.conversations.len() as u64);
        }
        for search in [Search::NeverSearched, Search::NotFound, Search::PassedOver] {
            usage.searches.entry(search).or_default();
        }
        usage
    }
}
