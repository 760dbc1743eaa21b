//! Saves what a turn has as part of a conversation: its steps, its reply, and whether anything follows it.

use anyhow::Result;

use super::Change;
use super::turns::TurnRow;
use crate::routing::conversation::{Reply, Step};
use crate::routing::hiding::Hiding;
use crate::routing::{Millis, short_hash};

/// More rows than turns are read on each side of one, since some are commands and some are one turn on several servers.
pub(super) const ROWS_AROUND: usize = 8;

/// A conversation's name in the store, from all that it takes to tell it from anyone else's.
pub(super) fn conversation(parts: &[&str]) -> Option<String> {
    Some(short_hash(parts.join("\0")))
}

impl Change {
    /// Saves what the host did. If that has changed, the turn is judged afresh.
    pub(super) async fn save_steps(&mut self, turn: i64, steps: &[Step], is_complete: bool) -> Result<()> {
        let save = sqlx::query(
            "UPDATE turns SET steps = $2, complete = $3 WHERE key = $1 AND (steps <> $2 OR complete <> $3) AND steps IS NOT NULL",
        );
        let save = save.bind(turn).bind(serde_json::to_string(steps)?).bind(i64::from(is_complete));
        if save.execute(&mut *self.db).await?.rows_affected() > 0 { self.reopen(turn).await } else { Ok(()) }
    }

    /// The reply's words are kept only as long as the user's.
    pub(super) async fn save_reply(&mut self, turn: i64, reply: &Reply) -> Result<()> {
        let save = sqlx::query(
            "UPDATE turns SET asked = $2, refusal = $4, reply = CASE WHEN text IS NOT NULL THEN $3 END
             WHERE key = $1 AND (asked IS DISTINCT FROM $2 OR refusal IS DISTINCT FROM $4) AND steps IS NOT NULL",
        );
        let saved = save
            .bind(turn)
            .bind(i64::from(reply.asks))
            .bind(&reply.end)
            .bind(reply.refusal.map(|refusal| refusal.to_string()))
            .execute(&mut *self.db)
            .await?;
        if saved.rows_affected() > 0 { self.reopen(turn).await } else { Ok(()) }
    }

    pub(super) async fn save_hidden(&mut self, turn: i64, rules: &[Hiding]) -> Result<()> {
        if !rules.is_empty() {
            let save = sqlx::query("UPDATE turns SET hidden = $2 WHERE key = $1").bind(turn);
            save.bind(serde_json::to_string(rules)?).execute(&mut *self.db).await?;
        }
        Ok(())
    }

    pub(super) async fn note_builtins(&mut self, turn: &TurnRow, names: impl Iterator<Item = &str>) -> Result<()> {
        for name in names.filter(|name| !name.is_empty()).collect::<std::collections::BTreeSet<_>>() {
            let note = sqlx::query("INSERT INTO builtins VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
            note.bind(turn.host.as_deref().unwrap_or_default())
                .bind(name)
                .bind(turn.key)
                .execute(&mut *self.db)
                .await?;
        }
        Ok(())
    }

    /// Notes that no turn follows those that a conversation has had by a time, or that the next was not recorded.
    pub(super) async fn end_conversation(&mut self, conversation: Option<&str>, at: Millis) -> Result<()> {
        let latest = sqlx::query_scalar(
            "SELECT key FROM turns WHERE conversation = $1 AND at <= $2 ORDER BY at DESC, key DESC LIMIT $3",
        );
        let keys: Vec<i64> =
            latest.bind(conversation).bind(at).bind(ROWS_AROUND as i64).fetch_all(&mut *self.db).await?;
        let Some(last) = keys.first() else { return Ok(()) };
        let keys = super::listed(&keys);
        self.run(format!(
            "UPDATE turns SET is_last = 1 WHERE key = {last};
             UPDATE replays SET due_at = 0 WHERE turn IN ({keys}) AND due_at + 0 > 0"
        ))
        .await
    }

    /// Parts the turns around some that are about to be deleted, which would otherwise pass for neighbours.
    pub(super) async fn leave_gaps(&mut self, keys: &[i64]) -> Result<()> {
        self.run(format!(
            "UPDATE turns SET is_last = 1 WHERE key IN (
                 SELECT (SELECT key FROM turns WHERE conversation = gone.conversation AND (at, key) < (gone.at, gone.key)
                         ORDER BY at DESC, key DESC LIMIT 1)
                 FROM turns AS gone WHERE key IN ({}))",
            super::listed(keys)
        ))
        .await
    }
}
