//! Forgetting on request, so that neither the store's files nor the spool's hold what was forgotten.

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::Row;

pub use super::rescue::kept_aside;
use super::retention::TURNS_PER_CHANGE;
use super::{Change, Store};
use crate::routing::Millis;
use crate::routing::conversation::Step;
use crate::routing::hook::HostCall;
use crate::routing::redact::{MARK, redact};
use crate::routing::text::{folded, spaced};
use crate::spool;

/// A turn must meet all that is set.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scope {
    pub before: Option<Millis>,
    pub server: Option<String>,
    pub session: Option<String>,
    /// A part of the text, in any case and spacing.
    pub text: Option<String>,
}

fn plain(text: &str) -> String {
    spaced(text).to_lowercase()
}

impl Store {
    /// The turns in the scope, the spool's among them.
    pub async fn to_purge(&self, scope: &Scope) -> Result<Vec<i64>> {
        self.take_in_whatever_the_size().await?;
        let query = sqlx::query(
            "SELECT COALESCE(merged_into, key), text || COALESCE(' ' || reply, '') FROM turns
             WHERE at < $1 AND ($2 IS NULL OR session = $2 OR host_session = $2) AND ($3 IS NULL
                 OR EXISTS (SELECT 1 FROM pairs WHERE turn = turns.key AND server = $3)
                 OR EXISTS (SELECT 1 FROM calls WHERE turn = turns.key AND server = $3))",
        );
        let mut rows =
            query.bind(scope.before.unwrap_or(Millis::MAX)).bind(&scope.session).bind(&scope.server).fetch(&self.pool);
        // What is stored has been redacted. But a secret alone would then match every turn that had any.
        let forms = |text: &String| {
            [plain(text), plain(&redact(text))].into_iter().enumerate().filter(|(at, form)| *at == 0 || form != MARK)
        };
        let wanted: Option<Vec<String>> = scope.text.as_ref().map(|text| forms(text).map(|(_, form)| form).collect());
        let mut keys = Vec::new();
        while let Some(row) = rows.try_next().await? {
            let text: Option<&str> = row.try_get(1)?;
            if wanted
                .as_ref()
                .is_none_or(|wanted| text.map(plain).is_some_and(|text| wanted.iter().any(|form| text.contains(form))))
            {
                keys.push(row.try_get(0)?);
            }
        }
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    /// Returns how many turns went.
    pub async fn purge(&self, scope: &Scope) -> Result<usize> {
        let keys = self.to_purge(scope).await?;
        let is_whole = *scope == Scope { server: scope.server.clone(), ..Scope::default() };
        for keys in keys.chunks(TURNS_PER_CHANGE) {
            let mut change = self.change().await?;
            match scope.server.as_deref().filter(|_| scope.session.is_none() && scope.text.is_none()) {
                Some(server) => change.forget_server_in(keys, server).await?,
                None => {
                    change.leave_gaps(keys).await?;
                    change.delete_turns(keys).await?
                }
            }
            change.commit().await?;
        }
        let mut change = self.change().await?;
        // An answer's name is a hash of its text, and would confirm a guess.
        let marks =
            "DELETE FROM marks WHERE turn IS NOT NULL AND NOT EXISTS (SELECT 1 FROM turns WHERE key = marks.turn)";
        change.run(format!("DELETE FROM answers; DELETE FROM tallies WHERE turns = 0; {marks}")).await?;
        if is_whole {
            change.forget_servers(scope.server.as_deref()).await?;
        }
        change.commit().await?;
        self.forget_unused_catalogs().await?;
        spool::delete_unreadable(&self.home.spool())?;
        self.compact().await.map(|()| keys.len())
    }
}

impl Change {
    /// A turn that other servers saw too keeps their verdicts. It loses its words if it went to this one.
    async fn forget_server_in(&mut self, keys: &[i64], server: &str) -> Result<()> {
        let shared =
            format!("SELECT DISTINCT turn FROM pairs WHERE turn IN ({}) AND server <> $1", super::listed(keys));
        let shared: Vec<i64> = sqlx::query_scalar(sqlx::AssertSqlSafe(shared))
            .persistent(false)
            .bind(server)
            .fetch_all(&mut *self.db)
            .await?;
        for &turn in &shared {
            let query = |sql| sqlx::query(sql).bind(turn).bind(server);
            let was_called = "SELECT turn FROM pairs WHERE turn = $1 AND server = $2 AND route = 'called'";
            if query(was_called).fetch_optional(&mut *self.db).await?.is_some() {
                self.drop_texts(&[turn]).await?;
            }
            self.drop_other_pairs(turn, |other| other != server).await?;
            for sql in [
                "UPDATE calls SET server = NULL, tool = '' WHERE turn = $1 AND server = $2",
                "DELETE FROM calls WHERE turn IN (SELECT key FROM turns WHERE merged_into = $1) AND server = $2",
            ] {
                query(sql).execute(&mut *self.db).await?;
            }
            self.run(format!("DELETE FROM turns WHERE merged_into = {turn} AND NOT EXISTS (SELECT 1 FROM calls WHERE turn = turns.key)")).await?;
            self.forget_server_in_account(turn, server).await?;
            self.forget_server_in_steps(turn, server).await?;
        }
        let own: Vec<i64> = keys.iter().copied().filter(|key| !shared.contains(key)).collect();
        self.leave_gaps(&own).await?;
        self.delete_turns(&own).await
    }

    /// Shadows' answers name the server's tools too, so they go. The other servers' verdicts stand without them.
    async fn forget_server_in_steps(&mut self, turn: i64, server: &str) -> Result<()> {
        let steps: Option<String> =
            sqlx::query_scalar("SELECT steps FROM turns WHERE key = $1").bind(turn).fetch_one(&mut *self.db).await?;
        let mut steps: Option<Vec<Step>> = steps.map(|steps| serde_json::from_str(&steps)).transpose()?;
        steps.iter_mut().flatten().filter(|step| step.is_on(server)).for_each(|step| *step = Step::new(None, ""));
        let save = sqlx::query("UPDATE turns SET steps = $2, hidden = NULL WHERE key = $1").bind(turn);
        save.bind(steps.as_ref().map(serde_json::to_string).transpose()?).execute(&mut *self.db).await?;
        let named =
            sqlx::query("UPDATE replays SET detail = NULL WHERE turn = $1 AND REPLACE(detail, $2, '') <> detail")
                .bind(turn);
        named.bind(serde_json::to_string(server)?).execute(&mut *self.db).await?;
        self.run(format!("DELETE FROM readings WHERE turn = {turn}")).await
    }

    async fn forget_server_in_account(&mut self, turn: i64, server: &str) -> Result<()> {
        let Some(mut turn) = self.host_turn(turn).await? else { return Ok(()) };
        turn.account.offered.retain(|alias| folded(alias) != folded(server));
        for told in &mut turn.account.calls {
            if told.seen.as_ref().map_or_else(|| told.call.is_of(server), |seen| seen.server == server) {
                (told.call, told.seen) = (HostCall::default(), None);
            }
        }
        self.save_account(&turn, true).await
    }

    /// One, or all. A server that is still connected keeps its catalogue, which its edge would not send again.
    async fn forget_servers(&mut self, server: Option<&str>) -> Result<()> {
        for sql in [
            "DELETE FROM writers WHERE ($1 IS NULL OR server = $1) AND closed_at IS NOT NULL",
            "DELETE FROM aliases WHERE $1 IS NULL OR server = $1",
            "DELETE FROM servers WHERE ($1 IS NULL OR name = $1) AND name NOT IN (SELECT server FROM writers)
             AND name NOT IN (SELECT DISTINCT server FROM pairs)",
        ] {
            sqlx::query(sql).bind(server).execute(&mut *self.db).await?;
        }
        Ok(())
    }
}
