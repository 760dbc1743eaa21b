//! A shadow that has just been named starts on the turns that are stored already.

use std::sync::Arc;

use super::verdict::Skip;
use crate::routing::Millis;
use crate::routing::model::records::{Draft, Key, Replay, State};
use crate::routing::stats::tally::is_local;

type HostFilter = dyn Fn(Option<&str>) -> bool + Send + Sync;

/// A shadow, and what its settings say about the turns that it has not judged.
#[derive(Clone)]
pub struct Newcomer {
    pub shadow: String,
    /// Whether the shadow may be sent a host's turns.
    pub may_see: Arc<HostFilter>,
}

/// The stored turns that a shadow is still to judge, and those that it never can because their words are gone.
#[derive(Debug, Default)]
pub struct Unread {
    pub keys: Vec<Key>,
    pub gaps: Gaps,
}

/// Each is the time of the last turn without a call that has lost its words.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gaps {
    /// Of those that were never put to the shadow.
    pub unseen: Millis,
    /// Of those that its sample took or left by chance.
    pub sampled: Millis,
}

impl Newcomer {
    /// Whether the shadow is still to judge a turn of this host, on which it has that replay or none.
    pub fn wants(&self, host: Option<&str>, replay: Option<&Replay>) -> bool {
        let is_void = |Replay { assessment, .. }: &Replay| {
            // Nothing is paid for twice unless the user asks for it.
            let is_free_to_renew = assessment.detail.earlier_result.is_some() && is_local(&self.shadow);
            is_free_to_renew || assessment.result == Err(Skip::OtherHost)
        };
        replay.is_none_or(is_void) && (self.may_see)(host)
    }

    /// Has some turns wait for the shadow. Their new verdicts stay out of the counters, which hold them already.
    pub fn call_back(&self, draft: &mut Draft, keys: &[Key]) {
        for &key in keys {
            let Some(turn) = draft.turn_mut(key).filter(|turn| turn.text().is_some()) else { continue };
            for pair in turn.pairs.iter_mut().filter(|pair| pair.is_judgeable()) {
                if self.wants(turn.host.as_deref(), pair.replay(&self.shadow)) {
                    pair.is_replay_counted |= pair.state == State::Done;
                    pair.replays.retain(|replay| replay.shadow != self.shadow);
                    pair.state = State::Waiting;
                }
            }
        }
    }
}
