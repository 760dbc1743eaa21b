//! What people have decided in a review: turns' labels, and dismissed findings.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use super::backend::Role;
use super::rows::row;
use crate::routing::judge::labels;
use crate::routing::model::records::{Draft, Key, Label};
use crate::system::now;

/// A finding as it stood when it was dismissed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Dismissal {
    pub finding: String,
    pub server: String,
    /// A hash of its tools.
    pub wording: String,
    pub turns: i64,
    pub last_turn: Key,
    /// Where a finding lists tools that stand each for itself, their ids and wordings. Each is stored as a dismissal.
    #[serde(default)]
    pub parts: Vec<[String; 2]>,
}

impl Store {
    /// Gives turns one label, as [`labels::label`] does, and returns how many of them took it. Its time marks them as a group.
    pub async fn label(&self, turns: &[Key], server: &str, label: Option<Option<&str>>) -> Result<usize> {
        let (server, label) = (server.to_owned(), label.map(|tool| Label { tool: tool.map(Into::into), at: now() }));
        let rule = move |draft: &mut Draft, keys: &[Key]| {
            keys.iter().filter(|&&key| labels::label(draft, key, &server, label.clone())).count()
        };
        Ok(self.amend_turns(turns, rule).await?.iter().sum())
    }

    pub async fn dismissals(&self) -> Result<Vec<Dismissal>> {
        let rows = sqlx::query_as("SELECT finding, server, wording, turns, last_turn FROM dismissals");
        let read = |(finding, server, wording, turns, last_turn)| Dismissal {
            finding,
            server,
            wording,
            turns,
            last_turn,
            parts: Vec::new(),
        };
        Ok(rows.fetch_all(&self.pool).await?.into_iter().map(read).collect())
    }

    pub async fn set_dismissed(&self, dismissal: &Dismissal, is_dismissed: bool) -> Result<()> {
        let Dismissal { finding, server, wording, turns, last_turn, parts } = dismissal;
        let whole = [[finding.clone(), wording.clone()]];
        let mut change = self.change(Role::Upkeep).await?;
        let ids = parts.iter().chain(&whole).map(|[id, _]| row![id]).collect();
        change.write("DELETE FROM dismissals WHERE finding IN (VALUES {rows})", ids).await?;
        if is_dismissed {
            let stored = if parts.is_empty() { &whole[..] } else { parts };
            let rows = stored.iter().map(|[id, wording]| row![id, server, wording, *turns, *last_turn]).collect();
            change.write("INSERT INTO dismissals VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        }
        change.commit().await
    }
}
