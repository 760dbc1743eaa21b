//! Makes turn records of the rows that format 7 kept in six tables. It runs within the migration to format 9.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::change::Change;
use super::connections::json_in;
use super::rows::listed;
use super::{derived, old_verdicts, parsed};
use crate::routing::assemble::host_conversation_in;
use crate::routing::assemble::joining::TurnIdentity;
use crate::routing::assemble::reported::ReportedTurn;
use crate::routing::judge::assessment::Assessment;
use crate::routing::judge::conversation::Step;
use crate::routing::model::records::connection::Progress;
use crate::routing::model::records::{CallRecord, Key, Label, PairRecord, Replay, State, TurnRecord};

const AT_ONCE: i64 = 2000;
pub(super) const OLD_TABLES: [&str; 6] = ["old_turns", "calls", "pairs", "replays", "labels", "host_turns"];

type Turns = BTreeMap<Key, TurnRecord>;

fn flag(row: &AnyRow, column: &str) -> Result<bool> {
    Ok(row.try_get::<i64, _>(column)? != 0)
}

fn name<T: std::str::FromStr>(row: &AnyRow, column: &str) -> Result<Option<T>> {
    row.try_get::<Option<&str>, _>(column)?.map(parsed).transpose()
}

impl Change {
    pub(super) async fn convert_turns(&mut self) -> Result<()> {
        let open: Vec<String> =
            sqlx::query_scalar("SELECT id FROM writers WHERE closed_at IS NULL").fetch_all(&mut *self.db).await?;
        let mut open: BTreeMap<String, Progress> = open.into_iter().map(|id| (id, Progress::default())).collect();
        let mut after = 0;
        loop {
            let turns = self.old_turns(after).await?;
            let Some(&last) = turns.keys().last() else { break };
            turns.values().for_each(|turn| note_progress(&mut open, turn));
            self.save_turns(&derived::as_new(turns.values())).await?;
            after = last;
        }
        for (id, progress) in open {
            let update = sqlx::query("UPDATE writers SET progress = $1 WHERE id = $2");
            update.bind(serde_json::to_string(&progress)?).bind(id).execute(&mut *self.db).await?;
        }
        self.run(self.backend.set_up_turns().into()).await?;
        self.run(OLD_TABLES.map(|table| format!("DROP TABLE {table};")).concat()).await
    }

    /// The next turns after a key. A proxy's get no conversation, since it was not kept whether their caller was one person.
    /// A store that was damaged may have rows whose turn is gone, and those are passed over.
    async fn old_turns(&mut self, after: Key) -> Result<Turns> {
        let select = sqlx::query(
            "SELECT old_turns.*, account, COALESCE(host_turns.home, (SELECT home FROM writers WHERE writers.id = writer), '') AS home,
                 CASE WHEN session <> '' AND caller IS NULL AND merged_into IS NULL
                     THEN COALESCE(writer, host, source) || ' ' || session || COALESCE(' ' || host_turns.home, '') END AS conversation
             FROM old_turns LEFT JOIN host_turns ON turn = key WHERE key > $1 ORDER BY key LIMIT $2",
        );
        let rows = select.bind(after).bind(AT_ONCE).fetch_all(&mut *self.db).await?;
        let mut turns: Turns = rows.iter().map(|row| turn(row).map(|turn| (turn.key, turn))).collect::<Result<_>>()?;
        type AddRow = fn(&mut TurnRecord, &AnyRow) -> Result<()>;
        let parts: [(&str, AddRow); 5] = [
            (
                "SELECT merged_into AS turn, key FROM old_turns WHERE merged_into BETWEEN $1 AND $2 ORDER BY key",
                add_merged,
            ),
            ("SELECT * FROM calls WHERE turn BETWEEN $1 AND $2 ORDER BY turn, key", add_call),
            ("SELECT * FROM pairs WHERE turn BETWEEN $1 AND $2 ORDER BY turn, server", add_pair),
            ("SELECT * FROM replays WHERE turn BETWEEN $1 AND $2 ORDER BY turn, at", add_replay),
            ("SELECT * FROM labels WHERE turn BETWEEN $1 AND $2", add_label),
        ];
        let last = turns.keys().last().copied().unwrap_or(after);
        for (select, add) in parts {
            for row in sqlx::query(select).bind(after + 1).bind(last).fetch_all(&mut *self.db).await? {
                if let Some(turn) = turns.get_mut(&row.try_get("turn")?) {
                    add(turn, &row)?;
                }
            }
        }
        self.relink_seen_calls(&mut turns).await?;
        turns.values_mut().for_each(finish);
        Ok(turns)
    }

    /// An account named a wire call by the key of its row, and now does so by its turn and its place there.
    async fn relink_seen_calls(&mut self, turns: &mut Turns) -> Result<()> {
        let accounts = turns.values_mut().filter_map(|turn| turn.reported.as_deref_mut());
        let seen: Vec<_> =
            accounts.flat_map(|account| &mut account.calls).filter_map(|told| told.on_wire.as_mut()).collect();
        let select = format!(
            "SELECT key, turn, (SELECT COUNT(*) FROM calls AS earlier WHERE earlier.turn = calls.turn AND earlier.key < calls.key)
             FROM calls WHERE key IN ({})",
            listed(&seen.iter().map(|seen| seen.key).collect::<Vec<_>>())
        );
        let rows: Vec<(i64, Key, i64)> =
            sqlx::query_as(AssertSqlSafe(select)).persistent(false).fetch_all(&mut *self.db).await?;
        let places: BTreeMap<i64, (Key, usize)> =
            rows.into_iter().map(|(call, turn, place)| (call, (turn, place as usize))).collect();
        for seen in seen {
            (seen.key, seen.place) = places.get(&seen.key).copied().unwrap_or_default();
        }
        Ok(())
    }
}

fn turn(row: &AnyRow) -> Result<TurnRecord> {
    let (at, kept_from) = (row.try_get("at")?, row.try_get("kept_from")?);
    let writer: Option<String> = row.try_get("writer")?;
    let identity = TurnIdentity {
        source: parsed(row.try_get("source")?)?,
        id: row.try_get("host_id")?,
        session: row.try_get("host_session")?,
        text: row.try_get("text")?,
        last_at: row.try_get("last_at")?,
    };
    Ok(TurnRecord {
        key: row.try_get("key")?,
        at,
        host: row.try_get("host")?,
        home: row.try_get("home")?,
        made_id: row.try_get("id")?,
        made_session: row.try_get::<Option<String>, _>("session")?.filter(|_| identity.session.is_none()),
        conversation: row.try_get("conversation")?,
        kept_from: (kept_from != at).then_some(kept_from),
        is_text_dropped: flag(row, "text_dropped")?,
        caller: row.try_get("caller")?,
        reported: json_in::<Option<Box<ReportedTurn>>>(row, "account")?,
        merged_into: row.try_get("merged_into")?,
        has_partial_steps: true,
        is_complete: writer.is_none(),
        writer,
        identity,
        ..TurnRecord::default()
    })
}

fn add_merged(turn: &mut TurnRecord, row: &AnyRow) -> Result<()> {
    turn.merged.push(row.try_get("key")?);
    Ok(())
}

fn add_call(turn: &mut TurnRecord, row: &AnyRow) -> Result<()> {
    turn.calls.push(CallRecord {
        server: row.try_get("server")?,
        tool: row.try_get("tool")?,
        at: row.try_get("at")?,
        writer: row.try_get::<Option<String>, _>("writer")?.filter(|own| turn.writer.as_ref() != Some(own)),
        number: row.try_get::<Option<i64>, _>("number")?.unwrap_or(0),
        is_listed: flag(row, "listed")?,
        host_id: row.try_get("host_id")?,
        fingerprint: row.try_get("fingerprint")?,
        outcome: name(row, "outcome")?,
        is_joined: flag(row, "joined")?,
        ..CallRecord::default()
    });
    Ok(())
}

fn add_pair(turn: &mut TurnRecord, row: &AnyRow) -> Result<()> {
    let pair = PairRecord {
        server: row.try_get("server")?,
        catalog: row.try_get("catalog")?,
        state: parsed(row.try_get("state")?)?,
        skipped: name(row, "skipped")?,
        is_watched: flag(row, "watched")?,
        is_unfinished: flag(row, "unfinished")?,
        is_counted: flag(row, "counted")?,
        is_replay_counted: flag(row, "replay_counted")?,
        ..PairRecord::default()
    };
    if pair.state == State::Open {
        turn.ends_at = turn.ends_at.max(row.try_get("due_at")?);
    }
    // The turn has its calls to each server, and no more of the rest than that there were some.
    let tools: Vec<String> = json_in(row, "calls")?;
    turn.steps.retain(|step| step.server.is_some() || tools.is_empty());
    turn.steps.extend(tools.iter().map(|tool| Step::new(Some(&pair.server), tool)));
    if turn.steps.is_empty() && row.try_get::<&str, _>("route")? == "elsewhere" {
        turn.steps.push(Step::new(None, ""));
    }
    turn.pairs.push(pair);
    Ok(())
}

fn add_replay(turn: &mut TurnRecord, row: &AnyRow) -> Result<()> {
    let assessment = Assessment {
        result: match name(row, "verdict")? {
            Some(verdict) => Ok(verdict),
            None => Err(parsed(row.try_get("skipped")?)?),
        },
        pick: row.try_get("pick")?,
        is_flaky: flag(row, "flaky")?,
        ..Assessment::default()
    };
    let mut replay = Replay { shadow: row.try_get("shadow")?, assessment, ..Replay::default() };
    old_verdicts::retire(&mut replay);
    if let Some(pair) = turn.pair_mut(row.try_get("server")?) {
        pair.replays.push(replay);
    }
    Ok(())
}

fn add_label(turn: &mut TurnRecord, row: &AnyRow) -> Result<()> {
    let label = Label { tool: row.try_get("tool")?, at: row.try_get("at")? };
    if let Some(pair) = turn.pair_mut(row.try_get("server")?) {
        pair.label = Some(label);
    }
    Ok(())
}

fn finish(turn: &mut TurnRecord) {
    // An id that follows from the rest need not be stored.
    let id = turn.made_id.take();
    turn.made_id = id.filter(|id| *id != turn.id());
    // Hooks and imports go on with these conversations, and find them by this name.
    if let (Some(_), Some(host), Some(session)) = (&turn.reported, &turn.host, turn.session()) {
        turn.conversation = host_conversation_in(&turn.home, host, session);
    }
    // A pair that lost its verdict when the store was damaged is replayed, and not counted again.
    let has_lost_verdict =
        |pair: &PairRecord| pair.state == State::Done && pair.skipped.is_none() && pair.replays.is_empty();
    for pair in turn.pairs.iter_mut().filter(|pair| has_lost_verdict(pair)) {
        pair.state = State::Open;
        pair.is_replay_counted = true;
    }
}

/// An edge may go on running while the store is upgraded.
fn note_progress(open: &mut BTreeMap<String, Progress>, turn: &TurnRecord) {
    let Some(writer) = &turn.writer else { return };
    if let Some(progress) = open.get_mut(writer).filter(|_| turn.session().is_some()) {
        progress.begin_turn(turn.identity.session.as_deref(), turn.key);
    }
    for (place, call) in turn.calls.iter().enumerate().filter(|(_, call)| call.outcome.is_none()) {
        if let Some(progress) = open.get_mut(call.writer.as_ref().unwrap_or(writer)) {
            progress.begin_call(call.number, turn.key, place);
        }
    }
}
