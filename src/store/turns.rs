//! Rows of the `turns` table, and merging two that tell of one turn.

use anyhow::Result;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::{Change, parsed};
use crate::routing::Millis;
use crate::routing::conversation::Step;
use crate::routing::joining::Known;
use crate::routing::turn::Source;

#[derive(Debug, Clone)]
pub(super) struct TurnRow {
    pub key: i64,
    pub known: Known,
    pub host: Option<String>,
    pub session: Option<String>,
    pub writer: Option<String>,
    pub merged_into: Option<i64>,
    pub caller: Option<String>,
    pub is_text_dropped: bool,
    pub conversation: Option<String>,
    /// The names of the host's own tools as JSON, if it gave them.
    pub builtin: Option<String>,
}

impl TurnRow {
    /// A row that is not stored yet.
    pub fn new(known: Known, host: Option<String>) -> Self {
        Self {
            key: 0,
            session: known.session.clone(),
            known,
            host,
            writer: None,
            merged_into: None,
            caller: None,
            is_text_dropped: false,
            conversation: None,
            builtin: None,
        }
    }

    pub fn had_text(&self) -> bool {
        self.known.text.is_some() || self.is_text_dropped
    }

    /// From a query that selects `turns.*`.
    pub fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            key: row.try_get("key")?,
            known: Known {
                source: parsed(row.try_get("source")?)?,
                id: row.try_get("host_id")?,
                session: row.try_get("host_session")?,
                text: row.try_get("text")?,
                last_at: row.try_get("last_at")?,
            },
            host: row.try_get("host")?,
            session: row.try_get("session")?,
            writer: row.try_get("writer")?,
            merged_into: row.try_get("merged_into")?,
            caller: row.try_get("caller")?,
            is_text_dropped: row.try_get::<i64, _>("text_dropped")? != 0,
            conversation: row.try_get("conversation")?,
            builtin: row.try_get("builtin")?,
        })
    }
}

impl Change {
    pub(super) async fn insert_turn(
        &mut self,
        mut turn: TurnRow,
        id: &str,
        at: Millis,
        steps: &[Step],
    ) -> Result<TurnRow> {
        turn.key = sqlx::query_scalar(
            "INSERT INTO turns (id, source, host, text, at, last_at, session, host_id, host_session, writer, caller, kept_from,
                                conversation, builtin, steps, complete)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) RETURNING key",
        )
        .bind(id)
        .bind(turn.known.source.to_string())
        .bind(&turn.host)
        .bind(&turn.known.text)
        .bind(at)
        .bind(turn.known.last_at)
        .bind(&turn.session)
        .bind(&turn.known.id)
        .bind(&turn.known.session)
        .bind(&turn.writer)
        .bind(&turn.caller)
        .bind(if turn.known.source == Source::Import { crate::system::now() } else { at })
        .bind(&turn.conversation)
        .bind(&turn.builtin)
        .bind(serde_json::to_string(steps)?)
        .bind(i64::from(turn.known.source == Source::Api))
        .fetch_one(&mut *self.db)
        .await?;
        Ok(turn)
    }

    /// The latest turns to which a host gave `id`, in `session` or in none. With a `server`, those that concern it.
    pub(super) async fn turns_with_id(
        &mut self,
        id: &str,
        session: Option<&str>,
        server: Option<&str>,
    ) -> Result<Vec<TurnRow>> {
        let rows = sqlx::query(
            "SELECT * FROM turns WHERE key IN (
                 SELECT key FROM turns WHERE host_id = $1 AND host_session = $2
                 UNION ALL SELECT key FROM turns WHERE host_id = $1 AND host_session IS NULL
                 UNION ALL SELECT key FROM turns WHERE $2 IS NULL AND host_id = $1)
             AND ($3 IS NULL
                 OR EXISTS (SELECT 1 FROM pairs WHERE turn = turns.key AND server = $3)
                 OR EXISTS (SELECT 1 FROM calls WHERE turn = turns.key AND server = $3 AND writer IS NOT NULL))
             ORDER BY key DESC",
        );
        rows.bind(id).bind(session).bind(server).fetch_all(&mut *self.db).await?.iter().map(TurnRow::read).collect()
    }

    /// Makes a turn that was seen on the wire of `server` part of the turn `told`, so that it counts once.
    pub(super) async fn merge(&mut self, seen: &TurnRow, told: i64, server: &str) -> Result<()> {
        let was_counted = self.drop_replays(seen.key, server).await?;
        let seen_pair: Option<(Option<String>, i64, i64)> =
            sqlx::query_as("DELETE FROM pairs WHERE turn = $1 RETURNING catalog, counted, replay_counted")
                .bind(seen.key)
                .fetch_optional(&mut *self.db)
                .await?;
        let Some((catalog, counted, replay_counted)) = seen_pair else { return Ok(()) };
        let replay_counted = replay_counted | i64::from(was_counted);
        // If the told turn's words have been dropped, so are the quotes of them.
        let quote = "UPDATE turns SET text = NULL WHERE key = $1 AND EXISTS (SELECT 1 FROM turns WHERE key = $2 AND text_dropped = 1)";
        sqlx::query(quote).bind(seen.key).bind(told).execute(&mut *self.db).await?;
        sqlx::query("UPDATE turns SET merged_into = $2, conversation = NULL WHERE key = $1")
            .bind(seen.key)
            .bind(told)
            .execute(&mut *self.db)
            .await?;
        sqlx::query("UPDATE turns SET host = COALESCE(host, $2) WHERE key = $1")
            .bind(told)
            .bind(&seen.host)
            .execute(&mut *self.db)
            .await?;
        sqlx::query(
            "UPDATE pairs SET catalog = COALESCE($3, catalog), counted = counted | $4, replay_counted = replay_counted | $5
             WHERE turn = $1 AND server = $2",
        )
        .bind(told)
        .bind(server)
        .bind(catalog)
        .bind(counted)
        .bind(replay_counted)
        .execute(&mut *self.db)
        .await?;
        self.stale.insert(told);
        Ok(())
    }

    /// Merges two turns that have the same id. The told calls to `server` then need no other counterpart.
    pub(super) async fn merge_by_id(&mut self, seen: &TurnRow, told: i64, server: &str) -> Result<()> {
        sqlx::query("UPDATE calls SET joined = 1 WHERE turn IN ($1, $2) AND server = $3")
            .bind(seen.key)
            .bind(told)
            .bind(server)
            .execute(&mut *self.db)
            .await?;
        self.merge(seen, told, server).await
    }

    /// Merges two turns that share a call.
    pub(super) async fn merge_by_call(
        &mut self,
        seen: &TurnRow,
        told: i64,
        server: &str,
        calls: [i64; 2],
    ) -> Result<()> {
        let joined = sqlx::query("UPDATE calls SET joined = 1 WHERE key IN ($1, $2)").bind(calls[0]).bind(calls[1]);
        joined.execute(&mut *self.db).await?;
        self.merge(seen, told, server).await
    }
}
