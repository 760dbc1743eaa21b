//! What a pause or a purge keeps out of later imports.

use super::hook::{ArgumentKey, PastTurn};
use super::purging::Scope;
use super::records::TurnRecord;
use super::turn::Source;
use super::{Millis, stored};

stored! {
    /// A stretch of one session, or of all. Names are keyed hashes, so it holds no words.
    Blackout {
        from: Millis,
        until: Millis,
        session: Option<String>,
        /// A turn of that session that it covers at any time, since a hook and a transcript may date it differently.
        turn: Option<String>,
    }
}

impl Blackout {
    pub fn of_all(from: Millis, until: Millis) -> Self {
        Self { from, until, session: None, turn: None }
    }

    /// It is absent where only the turns themselves tell what the scope has taken.
    pub fn of_scope(scope: &Scope, key: &ArgumentKey, now: Millis) -> Option<Self> {
        let session = scope.session.as_deref().map(|name| key.hash(&[name]));
        let until = scope.before.map_or(now, |before| now.min(before - 1));
        (scope.server.is_none() && scope.text.is_none()).then_some(Self { session, ..Self::of_all(0, until) })
    }

    /// A posted turn is in no transcript. One from the wire has no session that a transcript would know.
    pub fn of_turn(turn: &TurnRecord, key: &ArgumentKey) -> Option<Self> {
        let hash = |name: &str| key.hash(&[name]);
        let session = turn.session().filter(|_| turn.writer.is_none()).map(hash);
        let (from, until) = (turn.at, turn.known.last_at.max(turn.at));
        (turn.known.source != Source::Api).then(|| Self {
            from,
            until,
            session,
            turn: turn.known.id.as_deref().map(hash),
        })
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.session.is_none() && self.from <= other.from && other.until <= self.until
    }
}

pub fn is_blacked_out(turn: &PastTurn, blackouts: &[Blackout], key: &ArgumentKey) -> bool {
    let (session, id) = (key.hash(&[&turn.session]), key.hash(&[&turn.id]));
    let overlaps = |blackout: &Blackout| turn.at <= blackout.until && blackout.from <= turn.last_at.max(turn.at);
    blackouts.iter().any(|blackout| match &blackout.session {
        Some(own) => *own == session && (overlaps(blackout) || blackout.turn.as_ref() == Some(&id)),
        None => overlaps(blackout),
    })
}
