//! What people have decided in a review: turns' labels, and dismissed findings.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use super::backend::Role;
use super::rows::row;
use crate::routing::judge::labels;
use crate::routing::model::records::{Draft, Key};

/// A finding as it stood when it was dismissed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Dismissal {
    pub finding: String,
    pub server: String,
    /// A hash of its tools.
    pub wording: String,
    pub turns: i64,
    pub last_turn: Key,
}

impl Store {
    /// Gives turns one label, as [`labels::label`] does, and returns how many of them took it.
    pub async fn label(&self, turns: &[Key], server: &str, label: Option<Option<&str>>) -> Result<usize> {
        let (server, label) = (server.to_owned(), label.map(|tool| tool.map(str::to_owned)));
        let rule = move |draft: &mut Draft, keys: &[Key]| {
            keys.iter().filter(|&&key| labels::label(draft, key, &server, label.as_ref().map(Option::as_deref))).count()
        };
        Ok(self.amend_turns(turns, rule).await?.iter().sum())
    }

    pub async fn dismissals(&self) -> Result<Vec<Dismissal>> {
        let rows = sqlx::query_as("SELECT finding, server, wording, turns, last_turn FROM dismissals");
        let read =
            |(finding, server, wording, turns, last_turn)| Dismissal { finding, server, wording, turns, last_turn };
        Ok(rows.fetch_all(&self.pool).await?.into_iter().map(read).collect())
    }

    pub async fn set_dismissed(&self, dismissal: &Dismissal, is_dismissed: bool) -> Result<()> {
        let Dismissal { finding, server, wording, turns, last_turn } = dismissal;
        let mut change = self.change(Role::Upkeep).await?;
        change.write("DELETE FROM dismissals WHERE finding IN (VALUES {rows})", vec![row![finding]]).await?;
        if is_dismissed {
            let rows = vec![row![finding, server, wording, *turns, *last_turn]];
            change.write("INSERT INTO dismissals VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        }
        change.commit().await
    }
}
