//! What a pause or a purge keeps out of later imports.

use super::purging::PurgeScope;
use crate::routing::model::hook::{ArgumentKey, WholeTurn};
use crate::routing::model::records::TurnRecord;
use crate::routing::{Millis, stored};

stored! {
    /// A stretch of one session, or of all. Names are keyed hashes, so it holds no words.
    Blackout {
        from: Millis,
        until: Millis,
        session: Option<String>,
        /// A turn that it covers anywhere, since a resumed session repeats turns and a hook dates them differently.
        turn: Option<String>,
    }
}

impl Blackout {
    pub fn of_all(from: Millis, until: Millis) -> Self {
        Self { from, until, session: None, turn: None }
    }

    /// It covers turns that were never stored too. It is absent where only a turn's words or calls put it in the scope.
    pub fn of_scope(scope: &PurgeScope, key: &ArgumentKey, now: Millis) -> Option<Self> {
        let session = scope.session.as_deref().map(|name| key.hash(&[name]));
        let until = scope.before.map_or(now, |before| now.min(before - 1));
        (scope.server.is_none() && scope.text.is_none()).then_some(Self { session, ..Self::of_all(0, until) })
    }

    /// A posted turn is in no transcript. One from the wire has no session that a transcript would know.
    pub fn of_turn(turn: &TurnRecord, key: &ArgumentKey) -> Option<Self> {
        let hash = |name: &str| key.hash(&[name]);
        let session = turn.session().filter(|_| turn.writer.is_none()).map(hash);
        let (from, until) = (turn.at, turn.identity.last_at.max(turn.at));
        let blackout = Self { from, until, session, turn: turn.identity.id.as_deref().map(hash) };
        (!turn.identity.source.traits().serves_many).then_some(blackout)
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.session.is_none() && self.turn.is_none() && self.from <= other.from && other.until <= self.until
    }
}

pub fn is_blacked_out(turn: &WholeTurn, blackouts: &[Blackout], key: &ArgumentKey) -> bool {
    let (session, id) = (key.hash(&[turn.session.as_deref().unwrap_or_default()]), key.hash(&[&turn.id]));
    let began = turn.began_within.clone().unwrap_or(turn.at..=turn.at);
    let covers = |blackout: &Blackout| {
        let overlaps = *began.start() <= blackout.until && blackout.from <= turn.last_at.max(*began.end());
        blackout.turn.as_ref() == Some(&id) || (overlaps && blackout.session.as_ref().is_none_or(|own| *own == session))
    };
    blackouts.iter().any(covers)
}
