//! Writes a draft's changes, with all that is derived from them.
//!
//! Every change writes its tables in the same order, and each table's rows in the order of their keys, so that on
//! PostgreSQL two changes do not wait for each other. The rows that all changes share come last.

use anyhow::Result;

use super::change::Change;
use super::codec;
use super::derived::Edit;
use super::rows::{listed, row};
use crate::routing::model::records::Changes;
use crate::system;

const UPSERT_TURNS: &str =
    "INSERT INTO turns (key, version, text, reply, body) VALUES {rows} ON CONFLICT (key) DO UPDATE
    SET version = turns.version + 1, text = excluded.text, reply = excluded.reply, body = excluded.body";

impl Change {
    pub(super) async fn save(&mut self, changes: &Changes) -> Result<()> {
        let edits: Vec<Edit> =
            changes.turns.iter().map(|(before, after)| (before.as_deref(), after.as_deref())).collect();
        self.save_turns(&edits).await?;
        self.save_tags(&edits).await?;
        self.save_connections(&Vec::from_iter(changes.connections.values().cloned())).await?;
        self.save_servers(changes).await?;
        self.save_names(changes).await?;
        // A built-in tool's name goes with the turn that first told of it.
        self.delete_for(&edits, "builtins WHERE turn").await?;
        self.mark_stale(&edits).await?;
        self.add_tallies(&edits).await?;
        self.add_totals(&changes.totals).await
    }

    pub(super) async fn save_turns(&mut self, edits: &[Edit<'_>]) -> Result<()> {
        let mut rows = Vec::with_capacity(edits.len());
        for turn in edits.iter().filter_map(|(_, after)| *after) {
            rows.push(row![turn.key, 1_i64, &turn.identity.text, &turn.reply_end, codec::body_of(turn)?]);
        }
        self.write(UPSERT_TURNS, rows).await?;
        self.delete_for(edits, "turns WHERE key").await
    }

    async fn save_names(&mut self, changes: &Changes) -> Result<()> {
        let aliases = changes.aliases.iter().map(|((host, alias), server)| row![host, alias, server]).collect();
        let upsert =
            "INSERT INTO aliases VALUES {rows} ON CONFLICT (host, alias) DO UPDATE SET server = excluded.server";
        self.write(upsert, aliases).await?;
        let builtins = changes.builtins.iter().map(|((host, name), turn)| row![host, name, *turn]).collect();
        self.write("INSERT INTO builtins VALUES {rows} ON CONFLICT DO NOTHING", builtins).await?;
        let marks = changes.marks.iter().map(|(mark, turn)| row![mark, *turn, system::now()]).collect();
        self.write("INSERT INTO marks VALUES {rows} ON CONFLICT DO NOTHING", marks).await?;
        let hooks = changes.hooks.iter().map(|(host, at)| row![host, *at]).collect();
        self.write("INSERT INTO hosts VALUES {rows} ON CONFLICT (name) DO UPDATE SET hook_at = excluded.hook_at", hooks)
            .await
    }

    /// Deletes the rows in which a column has the key of a deleted turn.
    async fn delete_for(&mut self, edits: &[Edit<'_>], rows: &str) -> Result<()> {
        let deleted = edits.iter().filter(|(_, after)| after.is_none()).filter_map(|(before, _)| *before);
        let keys: Vec<i64> = deleted.map(|turn| turn.key).collect();
        if keys.is_empty() { Ok(()) } else { self.run(format!("DELETE FROM {rows} IN ({})", listed(&keys))).await }
    }
}
