//! Reads turns with the turns around them, a batch at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::conversations::ROWS_AROUND;
use super::turns::TurnRow;
use super::{Change, listed};
use crate::routing::Millis;
use crate::routing::conversation::{LATER_TURNS, Reply, Step, Thread, Turn};
use crate::routing::joining::IDLE;
use crate::routing::neighbours::{Neighbours, Record};

/// A thread, with what the store needs in order to keep its verdicts up to date.
pub(super) struct StoredThread {
    pub thread: Thread,
    pub row: TurnRow,
    /// When no further turn is expected to change the turn's verdicts.
    pub settles_at: Millis,
    /// The other wrapped servers that the host had, for a turn that was seen on one server's wire.
    pub peers: Vec<Peer>,
    /// The rules by which the host's settings hid tools, as JSON.
    pub hidden: Option<String>,
}

/// A connection of a host to a server.
#[derive(Clone)]
pub(super) struct Peer {
    writer: String,
    pub server: String,
    pub catalog: Option<String>,
    pub hidden: Option<String>,
    span: std::ops::RangeInclusive<Millis>,
}

struct Entry {
    row: TurnRow,
    record: Record,
    hidden: Option<String>,
}

/// What a change has read of conversations. A change that reads threads alters no turn, so this stays true.
#[derive(Default)]
pub(super) struct Conversations {
    /// For each turn, a stretch of its conversation that holds all of its neighbours, and its place there.
    stretches: HashMap<i64, (Arc<Vec<Entry>>, usize)>,
    /// For each connection, all that its process has had, itself among them.
    connections: HashMap<String, Vec<Peer>>,
}

impl Change {
    async fn entry(&mut self, row: &AnyRow) -> Result<Entry> {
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
            text: stored.known.text.clone(),
            steps,
            reply: asked.map(|asked| Reply { asks: asked != 0, refusal, end }),
            is_complete,
            is_cut_off: !is_complete && stored.known.source.sees_silent_turns(),
        };
        let record = Record {
            turn,
            at: row.try_get("at")?,
            wire_id: stored.writer.as_ref().and(stored.known.id.clone()),
            had_words: stored.had_text(),
            is_last: row.try_get::<i64, _>("is_last")? != 0 || stored.conversation.is_none(),
        };
        Ok(Entry { record, hidden: row.try_get("hidden")?, row: stored })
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

    /// Reads each conversation once for all of these turns that it has.
    pub(super) async fn read_conversations(&mut self, keys: &[i64]) -> Result<()> {
        let unread: Vec<i64> =
            keys.iter().copied().filter(|key| !self.conversations.stretches.contains_key(key)).collect();
        if unread.is_empty() {
            return Ok(());
        }
        let firsts =
            format!("SELECT conversation, at, key FROM turns WHERE key IN ({}) ORDER BY at, key", listed(&unread));
        let turns: Vec<(Option<String>, Millis, i64)> =
            sqlx::query_as(AssertSqlSafe(firsts)).persistent(false).fetch_all(&mut *self.db).await?;
        let mut firsts: BTreeMap<Result<String, i64>, (Millis, i64, usize)> = BTreeMap::new();
        for (conversation, at, key) in turns {
            firsts.entry(conversation.ok_or(key)).or_insert((at, key, 0)).2 += 1;
        }
        for (conversation, (at, key, count)) in firsts {
            self.read_stretch(conversation.ok(), at, key, count).await?;
        }
        Ok(())
    }

    /// Reads enough for `count` turns from one on, and for the turns just before it, which they may correct or excuse.
    async fn read_stretch(&mut self, conversation: Option<String>, at: Millis, key: i64, count: usize) -> Result<()> {
        let (before, after) = (ROWS_AROUND + LATER_TURNS, ROWS_AROUND + count);
        let around = sqlx::query(
            "SELECT * FROM turns WHERE key IN (
                 SELECT key FROM (
                     SELECT * FROM (SELECT at, key FROM turns WHERE conversation = $1 AND at = $2 AND key < $3 ORDER BY key DESC LIMIT $4) AS a
                     UNION ALL SELECT * FROM (SELECT at, key FROM turns WHERE conversation = $1 AND at < $2 ORDER BY at DESC, key DESC LIMIT $4) AS b
                     ORDER BY at DESC, key DESC LIMIT $4) AS earlier
                 UNION ALL SELECT $3
                 UNION ALL SELECT key FROM (
                     SELECT * FROM (SELECT at, key FROM turns WHERE conversation = $1 AND at = $2 AND key > $3 ORDER BY key LIMIT $5) AS c
                     UNION ALL SELECT * FROM (SELECT at, key FROM turns WHERE conversation = $1 AND at > $2 ORDER BY at, key LIMIT $5) AS d
                     ORDER BY at, key LIMIT $5) AS later)",
        );
        let around = around.bind(conversation).bind(at).bind(key).bind(before as i64).bind(after as i64);
        let mut entries = Vec::new();
        for row in around.fetch_all(&mut *self.db).await? {
            entries.push(self.entry(&row).await?);
        }
        entries.sort_by_key(|entry| (entry.record.at, entry.row.key));
        let own = entries.iter().position(|entry| entry.row.key == key).context("a turn has vanished")?;
        // Where the conversation goes on past an end of the stretch, the turns near that end lack some neighbours.
        let start = if own < before { 0 } else { ROWS_AROUND };
        let end = entries.len() - if entries.len() - own - 1 < after { 0 } else { ROWS_AROUND };
        let entries = Arc::new(entries);
        self.conversations
            .stretches
            .extend((start..end).map(|place| (entries[place].row.key, (entries.clone(), place))));
        Ok(())
    }

    async fn neighbours(&mut self, key: i64) -> Result<(Neighbours, Arc<Vec<Entry>>, usize)> {
        self.read_conversations(&[key]).await?;
        let (entries, place) = self.conversations.stretches.get(&key).context("a turn has vanished")?.clone();
        let start = place.saturating_sub(ROWS_AROUND);
        let near: Vec<&Record> =
            entries.iter().take(place + ROWS_AROUND + 1).skip(start).map(|entry| &entry.record).collect();
        Ok((Neighbours::of(&near, place - start), entries.clone(), place))
    }

    /// The rows of each turn before this one, the latest turn first.
    pub(super) async fn earlier_keys(&mut self, key: i64) -> Result<Vec<Vec<i64>>> {
        Ok(self.neighbours(key).await?.0.earlier.into_iter().map(|link| link.keys).collect())
    }

    /// `servers` are those that the turn has pairs for.
    pub(super) async fn thread(&mut self, key: i64, servers: Vec<String>) -> Result<StoredThread> {
        let (neighbours, entries, place) = self.neighbours(key).await?;
        let (Entry { row, record, hidden }, settles_at) = (&entries[place], neighbours.settles_at());
        let mut turn = Turn { key, text: row.known.text.clone(), ..neighbours.own.record.turn };
        let (own, peers) = self.connections(row, record.at).await?;
        for peer in &peers {
            let steps = self.steps_on_peer(row, record.at, peer).await?;
            turn.steps.extend(steps.filter(|_| !turn.calls(&peer.server)).unwrap_or_default());
        }
        let earlier = neighbours.earlier.into_iter().rev().map(|link| link.record.turn).collect();
        let later = neighbours.later.into_iter().map(|link| link.record.turn).collect();
        let hidden = hidden.clone().or(own.and_then(|own| own.hidden));
        Ok(StoredThread {
            thread: Thread { earlier, turn, later, servers },
            row: row.clone(),
            settles_at,
            peers,
            hidden,
        })
    }

    /// A wire turn's own connection, and the other `wrap`s that the same process had running. A proxy knows nothing of
    /// its callers' other servers.
    async fn connections(&mut self, turn: &TurnRow, at: Millis) -> Result<(Option<Peer>, Vec<Peer>)> {
        let Some(writer) = turn.writer.as_ref().filter(|_| turn.caller.is_none()) else {
            return Ok((None, Vec::new()));
        };
        if !self.conversations.connections.contains_key(writer) {
            let all = sqlx::query_as(
                "SELECT id, server, catalog, hidden, opened_at, closed_at FROM writers WHERE id = $1
                 UNION ALL
                 SELECT peer.id, peer.server, peer.catalog, peer.hidden, peer.opened_at, peer.closed_at FROM writers AS own JOIN writers AS peer
                   ON peer.parent = own.parent AND peer.home = own.home AND peer.host IS NOT DISTINCT FROM own.host
                 WHERE own.id = $1 AND peer.server <> own.server AND peer.catalog IS NOT NULL ORDER BY 2, 5 DESC",
            );
            let rows: Vec<(_, _, _, _, Millis, Option<Millis>)> = all.bind(writer).fetch_all(&mut *self.db).await?;
            let peers = rows.into_iter().map(|(writer, server, catalog, hidden, opened_at, closed_at)| Peer {
                writer,
                server,
                catalog,
                hidden,
                span: opened_at..=closed_at.unwrap_or(Millis::MAX),
            });
            self.conversations.connections.insert(writer.clone(), peers.collect());
        }
        let all = &self.conversations.connections[writer];
        let mut peers: Vec<Peer> =
            all.iter().filter(|peer| peer.writer != *writer && peer.span.contains(&at)).cloned().collect();
        peers.dedup_by(|one, other| one.server == other.server);
        Ok((all.iter().find(|peer| peer.writer == *writer).cloned(), peers))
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
