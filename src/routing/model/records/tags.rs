//! The ways in which a turn can be found. The store keeps each turn's tags in one index, and knows nothing of their meaning.

use std::hash::Hasher;

use super::{LastCall, TurnRecord};
use crate::routing::Millis;

/// Under a tag, turns are in the order of a time and then of their keys. The time is 0 unless it is given here.
#[derive(Debug, Clone, Copy)]
pub enum Tag<'a> {
    /// The turns of a conversation, at their times.
    Conversation(&'a str),
    /// A proxy's caller's turns with words, in a named session or in none, at their times.
    Caller {
        caller: &'a str,
        session: Option<&'a str>,
    },
    /// The turns to which a host gave an id, in a named session or in none.
    TurnId {
        id: &'a str,
        session: Option<&'a str>,
    },
    AnyTurnId(&'a str),
    /// The turns on either side whose call with this id has no counterpart yet.
    CallId(&'a str),
    /// The wire calls that no host has reported, at their times: a home's, and those to one tool.
    UnmatchedIn(&'a str),
    UnmatchedWireCall {
        server: &'a str,
        tool: &'a str,
    },
    /// The loose calls that no edge has seen, at their times.
    UnmatchedLooseCall {
        server: &'a str,
        tool: &'a str,
    },
    /// The turns of a session that hooks reported.
    Hooked {
        home: &'a str,
        host: &'a str,
        session: &'a str,
    },
    /// A home's turns from hooks and history, at their ends.
    ReportedIn(&'a str),
    /// Those of any home that concern no server, at their ends.
    Unpaired,
    /// The open turns, at the times when they will end.
    Open,
    /// The open turns of one connection.
    OpenOn(&'a str),
    /// The turns that wait for shadows, and those of them that one shadow has read.
    Waiting,
    ReadBy(&'a str),
    /// The turns with a verdict that has not settled, at the times when it may have.
    Unsettled,
    /// The turns that wait for a server's catalogue.
    Uncatalogued(&'a str),
    /// The posted turns that had a server before any posted turn had called it.
    BeforeCalls(&'a str),
    /// The turns whose words concern no server, at the start of their retention.
    Unrelated,
    /// The turns that may be examples, at the times when they became so.
    Teacher,
}

/// A stable hash of 47 bits, which SQLite stores in six bytes. Two names may share one, so whoever finds a turn checks it.
pub fn number_for(parts: &[&str]) -> i64 {
    let mut hasher = fnv::FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write(&[0xff]);
    }
    let hash = hasher.finish();
    ((hash ^ (hash >> 47)) & ((1 << 47) - 1)).cast_signed()
}

impl Tag<'_> {
    /// These numbers are stored, so a change to them needs a migration.
    pub fn number(self) -> i64 {
        match self {
            Self::Conversation(name) => number_for(&["conversation", name]),
            Self::Caller { caller, session } => number_for(&["caller", caller, session.unwrap_or_default()]),
            Self::TurnId { id, session } => number_for(&["id", id, session.unwrap_or_default()]),
            Self::AnyTurnId(id) => number_for(&["any id", id]),
            Self::CallId(id) => number_for(&["call", id]),
            Self::UnmatchedIn(home) => number_for(&["untold in", home]),
            Self::UnmatchedWireCall { server, tool } => number_for(&["untold", server, tool]),
            Self::UnmatchedLooseCall { server, tool } => number_for(&["unseen", server, tool]),
            Self::Hooked { home, host, session } => number_for(&["hooked", home, host, session]),
            Self::ReportedIn(home) => number_for(&["accounts", home]),
            Self::OpenOn(writer) => number_for(&["open", writer]),
            Self::Uncatalogued(server) => number_for(&["uncatalogued", server]),
            Self::BeforeCalls(server) => number_for(&["before calls", server]),
            Self::ReadBy(shadow) => number_for(&["read by", shadow]),
            Self::Unpaired => 1,
            Self::Open => 2,
            Self::Unsettled => 3,
            Self::Unrelated => 4,
            Self::Waiting => 5,
            Self::Teacher => 6,
        }
    }
}

impl TurnRecord {
    /// Each tag's number with the turn's time under it. They are sorted, and none comes twice.
    pub fn tags(&self) -> Vec<(i64, Millis)> {
        let mut tags = Vec::with_capacity(8);
        let mut add = |tag: Tag, at: Millis| tags.push((tag.number(), at));
        self.joining_tags(&mut add);
        self.waiting_tags(&mut add);
        if let Some(since) = self.teaches_since() {
            add(Tag::Teacher, since);
        }
        tags.sort_unstable();
        tags.dedup();
        tags
    }

    fn joining_tags(&self, add: &mut impl FnMut(Tag, Millis)) {
        let session = self.identity.session.as_deref();
        if let Some(conversation) = &self.conversation {
            add(Tag::Conversation(conversation), self.at);
        }
        if let Some(caller) = self.caller.as_ref().filter(|_| !self.identity.source.traits().is_wordless) {
            add(Tag::Caller { caller, session }, self.at);
        }
        if let Some(id) = &self.identity.id {
            add(Tag::TurnId { id, session }, 0);
            add(Tag::AnyTurnId(id), 0);
        }
        for call in self.calls.iter().filter(|call| !call.is_joined) {
            let Some(server) = &call.server else { continue };
            if self.writer.is_none() {
                add(Tag::UnmatchedLooseCall { server, tool: &call.tool }, call.at);
                continue;
            }
            add(Tag::UnmatchedIn(&self.home), call.at);
            add(Tag::UnmatchedWireCall { server, tool: &call.tool }, call.at);
            call.host_id.iter().for_each(|id| add(Tag::CallId(id), 0));
        }
        let Some(reported) = &self.reported else { return };
        add(Tag::ReportedIn(&self.home), reported.ends_at());
        let unmatched = reported.calls.iter().filter(|own| own.awaits_wire());
        unmatched.filter_map(|own| own.call.id.as_ref()).for_each(|id| add(Tag::CallId(id), 0));
        if let (Some(host), Some(session)) = (&self.host, session)
            && self.identity.source.traits().is_stepwise
        {
            add(Tag::Hooked { home: &self.home, host, session }, 0);
        }
        if self.pairs.is_empty() {
            add(Tag::Unpaired, reported.ends_at());
        }
    }

    fn waiting_tags(&self, add: &mut impl FnMut(Tag, Millis)) {
        if self.is_open() {
            add(Tag::Open, self.ends_at);
            self.writer.iter().for_each(|writer| add(Tag::OpenOn(writer), 0));
        }
        if let Some(shadows) = self.read_by() {
            add(Tag::Waiting, 0);
            for shadow in shadows {
                add(Tag::ReadBy(shadow), 0);
            }
        }
        if let Some(due_at) = self.replays().filter_map(|replay| replay.due_at).min() {
            add(Tag::Unsettled, due_at);
        }
        for pair in &self.pairs {
            // History may have the server under another spelling than its catalogue will.
            let may_change = || self.identity.source.traits().is_history || self.has_pending_choice();
            if pair.awaits_catalog() || (pair.catalog.is_none() && may_change()) {
                add(Tag::Uncatalogued(&pair.server), 0);
            }
            if self.identity.source.traits().has_loose_calls && pair.last_call == LastCall::NoneYet {
                add(Tag::BeforeCalls(&pair.server), 0);
            }
        }
        if self.has_unrelated_text() {
            add(Tag::Unrelated, self.kept_from());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_numbers_never_change() {
        assert_eq!(Tag::UnmatchedWireCall { server: "files", tool: "read" }.number(), 106_996_370_125_200);
        assert_ne!(number_for(&["ab", "c"]), number_for(&["a", "bc"]));
    }
}
