//! What is derived: the turns' tags, the hourly tallies, the blocks with their rollups, and the connections' keys.
//!
//! Every migration ends by making all of it afresh. So a release that changes what any of it holds adds a file to
//! `migrations`, even an empty one. The counters are not derived, since they outlive their turns.

use anyhow::Result;

use super::change::Change;
use super::codec;
use super::rows::row;
use crate::routing::model::records::TurnRecord;

pub const TABLES: [&str; 4] = ["tags", "blocks", "rollups", "tallies"];

/// A turn as it was and as it is. A new turn lacks the first, and a deleted one the second.
pub type Edit<'a> = (Option<&'a TurnRecord>, Option<&'a TurnRecord>);

pub fn as_new<'a>(turns: impl IntoIterator<Item = &'a TurnRecord>) -> Vec<Edit<'a>> {
    turns.into_iter().map(|turn| (None, Some(turn))).collect()
}

impl Change {
    /// Leaves every block stale, so the rollups follow as they do after any other change.
    pub(super) async fn rebuild(&mut self) -> Result<()> {
        self.run(TABLES.map(|table| format!("DELETE FROM {table};")).concat()).await?;
        self.rebuild_connections().await?;
        let mut last_key = 0;
        while let Some(rows) = codec::next_rows(&mut self.db, &mut last_key).await? {
            // A damaged store is migrated before its unreadable turns are deleted.
            let turns: Vec<TurnRecord> = rows.iter().flat_map(codec::turn_from).collect();
            let edits = as_new(&turns);
            self.save_tags(&edits).await?;
            self.mark_stale(&edits).await?;
            self.add_tallies(&edits).await?;
        }
        Ok(())
    }

    pub(super) async fn save_tags(&mut self, edits: &[Edit<'_>]) -> Result<()> {
        let (mut gone, mut added) = (Vec::new(), Vec::new());
        for (before, after) in edits {
            let [old, new] = [before, after].map(|turn| turn.map(tag_rows).unwrap_or_default());
            gone.extend(old.iter().filter(|tag| new.binary_search(tag).is_err()));
            added.extend(new.iter().filter(|tag| old.binary_search(tag).is_err()));
        }
        let [gone, added] = [gone, added].map(|mut tags: Vec<[i64; 3]>| {
            tags.sort_unstable();
            tags.into_iter().map(|[tag, at, turn]| row![tag, at, turn]).collect()
        });
        self.write("DELETE FROM tags WHERE (tag, at, turn) IN (SELECT * FROM (VALUES {rows}) AS gone)", gone).await?;
        self.write("INSERT INTO tags VALUES {rows} ON CONFLICT DO NOTHING", added).await
    }
}

/// A turn's rows in `tags`, in order.
fn tag_rows(turn: &TurnRecord) -> Vec<[i64; 3]> {
    turn.tags().into_iter().map(|(tag, at)| [tag, at, turn.key]).collect()
}
