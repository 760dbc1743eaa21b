//! What a new language model needs to know of the stored turns, and how it is kept from a long history.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Filter, Store};
use crate::routing::Millis;
use crate::routing::judge::judging;
use crate::routing::model::records::{Key, State, TurnRecord};

impl Store {
    /// The host and the time of each turn that a shadow can judge, the latest first.
    pub async fn hosts_and_times(&self) -> Result<Vec<(Option<String>, Millis)>> {
        let (all, mut turns) = (Filter { since: Millis::MIN, ..Filter::default() }, BTreeMap::new());
        self.each_group(&all, |pair, members| {
            if pair.is_first && pair.has_text && pair.is_judgeable() {
                turns.extend(members.iter().map(|turn| ((turn.at, turn.key), pair.host.clone())));
            }
        })
        .await?;
        Ok(turns.into_iter().rev().map(|((at, _), host)| (host, at)).collect())
    }

    /// The imported turns from before a time stop waiting for any shadow. It returns the time of the oldest, or `before`.
    pub async fn shelve_imports(&self, before: Millis) -> Result<Millis> {
        let mut oldest = before;
        let is_due = |turn: &TurnRecord| {
            let waits = turn.pairs.iter().any(|pair| pair.state == State::Waiting);
            let is_due = waits && turn.at < before && turn.identity.source.traits().is_history;
            if is_due {
                oldest = oldest.min(turn.at);
            }
            is_due
        };
        let keys = self.keys_where(Millis::MIN, 0..Key::MAX, usize::MAX, is_due).await?;
        self.amend_turns(&keys, |draft, keys| judging::end_waits(draft, keys, &[])).await?;
        Ok(oldest)
    }
}
