//! Turns as parts of conversations: their steps and replies, and the turns around them.

use anyhow::Result;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::Change;
use super::turns::TurnRow;
use crate::routing::conversation::{LATER_TURNS, Reply, Step, Thread, Turn};
use crate::routing::hiding::Hiding;
use crate::routing::joining::{IDLE, SESSION_BREAK};
use crate::routing::{Millis, short_hash};

/// More rows than turns are read on each side, since some are commands and some are one turn on several servers.
const ROWS_AROUND: i64 = 8;

/// A thread, with what the store needs in order to keep its verdicts up to date.
pub(super) struct StoredThread {
    pub thread: Thread,
    pub row: TurnRow,
    /// The rows of each earlier turn, the latest turn first.
    pub earlier_keys: Vec<Vec<i64>>,
    /// When no further turn is expected to change the turn's verdicts.
    pub settles_at: Millis,
    /// The other wrapped servers that the host had, for a turn that was seen on one server's wire.
    pub peers: Vec<Peer>,
}

pub(super) struct Peer {
    writer: String,
    pub server: String,
    pub catalog: Option<String>,
    pub hidden: Option<String>,
}

/// One turn of a conversation. On the wire, each server that the turn called has a row of its own.
struct Link {
    turn: Turn,
    keys: Vec<i64>,
    wire_id: Option<String>,
    at: Millis,
    is_last: bool,
}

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
        let keys: Vec<i64> = latest.bind(conversation).bind(at).bind(ROWS_AROUND).fetch_all(&mut *self.db).await?;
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

    async fn link(&mut self, row: &AnyRow) -> Result<Link> {
        let stored = TurnRow::read(row)?;
        let steps: Vec<Step> = match row.try_get::<Option<&str>, _>("steps")? {
            Some(steps) => serde_json::from_str(steps)?,
            None => self.steps_from_pairs(stored.key).await?,
        };
        let (asked, end): (Option<i64>, _) = (row.try_get("asked")?, row.try_get("reply")?);
        let refusal = row.try_get::<Option<&str>, _>("refusal")?.map(super::parsed).transpose()?;
        let is_complete = row.try_get::<i64, _>("complete")? != 0;
        let turn = Turn {
            key: stored.key,
            text: stored.known.text,
            steps,
            reply: asked.map(|asked| Reply { asks: asked != 0, refusal, end }),
            is_complete,
            is_cut_off: !is_complete && stored.known.source.sees_silent_turns(),
        };
        let (wire_id, is_last) = (stored.writer.and(stored.known.id), row.try_get::<i64, _>("is_last")? != 0);
        Ok(Link { turn, keys: vec![stored.key], wire_id, at: row.try_get("at")?, is_last })
    }

    /// A turn from before steps were stored has its calls to each server, and no more of the rest than that there were some.
    async fn steps_from_pairs(&mut self, turn: i64) -> Result<Vec<Step>> {
        let pairs = sqlx::query_as("SELECT server, calls, route FROM pairs WHERE turn = $1 ORDER BY server").bind(turn);
        let (mut steps, mut went_elsewhere) = (Vec::new(), false);
        for (server, calls, route) in pairs.fetch_all(&mut *self.db).await? as Vec<(String, String, String)> {
            steps
                .extend(serde_json::from_str::<Vec<String>>(&calls)?.iter().map(|tool| Step::new(Some(&server), tool)));
            went_elsewhere |= route == "elsewhere";
        }
        steps.extend((went_elsewhere && steps.is_empty()).then(|| Step::new(None, "")));
        Ok(steps)
    }

    /// `servers` are those that the turn has pairs for.
    pub(super) async fn thread(&mut self, key: i64, servers: Vec<String>) -> Result<StoredThread> {
        let own = sqlx::query("SELECT * FROM turns WHERE key = $1").bind(key).fetch_one(&mut *self.db).await?;
        let (row, at): (_, Millis) = (TurnRow::read(&own)?, own.try_get("at")?);
        let links = self.links_around(&row, at, own).await?;
        let place = links.iter().position(|link| link.keys.contains(&key)).unwrap_or_default();
        let earlier: Vec<&Link> =
            links[..place].iter().rev().take_while(|link| !link.is_last).take(LATER_TURNS).collect();
        let after = links[place..].windows(2).take_while(|two| !two[0].is_last).map(|two| &two[1]);
        let later: Vec<&Link> = after.take(LATER_TURNS).collect();
        let last = later.last().copied().unwrap_or(&links[place]);
        let is_over = row.conversation.is_none() || last.is_last || later.len() == LATER_TURNS;

        let mut turn = Turn { key, text: row.known.text.clone(), ..links[place].turn.clone() };
        let peers = self.peers(&row, at).await?;
        for peer in &peers {
            let steps = self.steps_on_peer(&row, at, peer).await?;
            turn.steps.extend(steps.filter(|_| !turn.calls(&peer.server)).unwrap_or_default());
        }
        Ok(StoredThread {
            thread: Thread {
                earlier: earlier.iter().rev().map(|link| link.turn.clone()).collect(),
                turn,
                later: later.iter().map(|link| link.turn.clone()).collect(),
                servers,
            },
            earlier_keys: earlier.iter().map(|link| link.keys.clone()).collect(),
            settles_at: if is_over { 0 } else { last.at + SESSION_BREAK },
            row,
            peers,
        })
    }

    /// The turns around one, with that one, oldest first.
    async fn links_around(&mut self, turn: &TurnRow, at: Millis, own: AnyRow) -> Result<Vec<Link>> {
        let mut rows = vec![own];
        if turn.conversation.is_some() {
            let around = sqlx::query(
                "SELECT * FROM (SELECT * FROM turns WHERE conversation = $1 AND at = $2 AND key < $3 ORDER BY key DESC LIMIT $4) AS a
                 UNION ALL SELECT * FROM (SELECT * FROM turns WHERE conversation = $1 AND at < $2 ORDER BY at DESC, key DESC LIMIT $4) AS b
                 UNION ALL SELECT * FROM (SELECT * FROM turns WHERE conversation = $1 AND at = $2 AND key > $3 ORDER BY key LIMIT $4) AS c
                 UNION ALL SELECT * FROM (SELECT * FROM turns WHERE conversation = $1 AND at > $2 ORDER BY at, key LIMIT $4) AS d",
            );
            let around = around.bind(&turn.conversation).bind(at).bind(turn.key).bind(ROWS_AROUND);
            rows.extend(around.fetch_all(&mut *self.db).await?);
        }
        let mut found = Vec::new();
        for row in &rows {
            let link = self.link(row).await?;
            // A slash command stands between two turns without parting them.
            let had_words = link.turn.text.is_some() || row.try_get::<i64, _>("text_dropped")? != 0;
            found.extend(
                (had_words || link.is_last || !link.turn.steps.is_empty() || link.turn.key == turn.key).then_some(link),
            );
        }
        found.sort_by_key(|link| (link.at, link.turn.key));
        let mut links: Vec<Link> = Vec::new();
        for link in found {
            match links.last_mut().filter(|last| link.wire_id.is_some() && last.wire_id == link.wire_id) {
                Some(same) => {
                    same.turn.text = same.turn.text.take().or(link.turn.text);
                    same.turn.steps.extend(link.turn.steps);
                    same.keys.extend(link.keys);
                    same.is_last |= link.is_last;
                }
                None => links.push(link),
            }
        }
        Ok(links)
    }

    /// The other `wrap`s that the same process had running. A proxy knows nothing of its callers' other servers.
    async fn peers(&mut self, turn: &TurnRow, at: Millis) -> Result<Vec<Peer>> {
        let Some(writer) = turn.writer.as_ref().filter(|_| turn.caller.is_none()) else { return Ok(Vec::new()) };
        let peers = sqlx::query_as(
            "SELECT peer.id, peer.server, peer.catalog, peer.hidden FROM writers AS own JOIN writers AS peer
               ON peer.parent = own.parent AND peer.home = own.home AND peer.host IS NOT DISTINCT FROM own.host
             WHERE own.id = $1 AND peer.server <> own.server AND peer.catalog IS NOT NULL
               AND peer.opened_at <= $2 AND COALESCE(peer.closed_at, $2) >= $2 ORDER BY peer.server, peer.opened_at DESC",
        );
        let mut rows: Vec<(_, String, _, _)> = peers.bind(writer).bind(at).fetch_all(&mut *self.db).await?;
        rows.dedup_by(|one, other| one.1 == other.1);
        Ok(rows.into_iter().map(|(writer, server, catalog, hidden)| Peer { writer, server, catalog, hidden }).collect())
    }

    /// The calls that came to another server with the very same words, in the same session.
    async fn steps_on_peer(&mut self, turn: &TurnRow, at: Millis, peer: &Peer) -> Result<Option<Vec<Step>>> {
        let same = sqlx::query_scalar(
            "SELECT steps FROM turns WHERE writer = $1 AND at BETWEEN $2 AND $3 AND text = $4 AND steps IS NOT NULL
               AND host_session IS NOT DISTINCT FROM $5 LIMIT 1",
        );
        let same = same.bind(&peer.writer).bind(at - IDLE).bind(turn.known.last_at + IDLE).bind(&turn.known.text);
        let steps: Option<String> = same.bind(&turn.known.session).fetch_optional(&mut *self.db).await?;
        Ok(steps.map(|steps| serde_json::from_str(&steps)).transpose()?)
    }
}
