//! What a server does for its user. None of it needs a model.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::counted::{CountedPair, Member};
use crate::routing::Millis;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::records::Search;

/// A server's `use` in the report's JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Usage {
    /// The conversations that had the server, and those that called it.
    pub conversations: u64,
    pub conversations_used: u64,
    pub calls: u64,
    pub failed: u64,
    pub last_used: Option<Millis>,
    /// The turns whose message tells the host to use the server.
    pub named: u64,
    /// The runs of each of its command-line twins.
    pub commands: BTreeMap<String, u64>,
    /// What came of the host's searches in the turns in which the server was missed or bypassed.
    pub searches: BTreeMap<Search, u64>,
    /// What its tools and instructions cost a host in each request.
    pub tokens: Option<u64>,
}

/// Sums up one server's turns.
#[derive(Debug, Default)]
pub struct UsageSum {
    usage: Usage,
    conversations: HashSet<i64>,
    used: HashSet<i64>,
}

impl UsageSum {
    pub fn add(&mut self, pair: &CountedPair, members: &[Member]) {
        let (usage, turns) = (&mut self.usage, members.len() as u64);
        self.conversations.extend(members.iter().map(|turn| turn.conversation));
        if !pair.calls.is_empty() {
            self.used.extend(members.iter().map(|turn| turn.conversation));
            usage.last_used = members.iter().map(|turn| turn.at).chain(usage.last_used).max();
        }
        usage.calls += turns * pair.calls.len() as u64;
        usage.failed += turns * pair.failed_calls.len() as u64;
        usage.named += turns * u64::from(pair.is_named);
        for (command, &runs) in &pair.commands {
            *usage.commands.entry(command.clone()).or_default() += turns * u64::from(runs);
        }
        if let (Some(search), Some(Verdict::Missed | Verdict::Bypassed)) = (pair.search, pair.verdict) {
            *usage.searches.entry(search).or_default() += turns;
        }
    }

    pub fn finish(self) -> Usage {
        Usage {
            conversations: self.conversations.len() as u64,
            conversations_used: self.used.len() as u64,
            ..self.usage
        }
    }
}
