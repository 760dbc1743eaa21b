//! Turns made of the calls that an edge saw.

use anyhow::Result;
use sqlx::Row;

use super::Change;
use super::conversations::conversation;
use super::pairs::NewPair;
use super::turns::TurnRow;
use crate::hosts;
use crate::routing::conversation::{Mishap, Step, is_unique_name};
use crate::routing::event::{Call, Caller, Connection, Ending};
use crate::routing::joining::{self, IDLE, Known, SESSION_BREAK, TELLING_DELAY};
use crate::routing::turn::{Outcome, Route, Source, Words};
use crate::routing::{Millis, short_hash};

/// The connection that an event belongs to: a `wrap`, or one caller of a `proxy`.
pub(super) struct Edge<'a> {
    /// For a caller, its proxy's id with a dot and its number.
    pub writer: String,
    pub server: &'a str,
    pub host: Option<&'a str>,
    is_anonymous: bool,
    /// For a caller, its name on every replica.
    caller: Option<String>,
}

impl<'a> Edge<'a> {
    pub fn new(process: &str, connection: &'a Connection, caller: Option<&'a Caller>) -> Self {
        Self {
            writer: caller.map_or_else(|| process.into(), |caller| format!("{process}.{}", caller.number)),
            server: &connection.server,
            host: caller.map_or(&connection.host, |caller| &caller.host).as_deref(),
            is_anonymous: caller.is_some_and(|caller| caller.is_anonymous),
            caller: caller.map(|caller| match caller.tag {
                Some(tag) => short_hash(format!("{} {tag}", connection.server)),
                None => format!("{process}.{}", caller.number),
            }),
        }
    }
}

/// The turn that a call belongs to.
enum Place {
    Continues(TurnRow),
    /// It is not stored yet.
    Begins(TurnRow),
}

pub(super) fn process_of(writer: &str) -> &str {
    writer.split_once('.').map_or(writer, |(process, _)| process)
}

impl Change {
    pub(super) async fn wire_call(&mut self, from: &Edge<'_>, at: Millis, call: Call) -> Result<()> {
        let (writer, server) = (&from.writer, from.server);
        let catalog = self.catalog_for(server, call.catalog.as_deref(), Some(&call.tool)).await?;
        let tool = catalog.as_ref().and_then(|catalog| catalog.tool(&call.tool));
        // An app's interface makes calls of its own, which are nobody's choice of tool. They are counted, and no more.
        let is_from_app =
            tool.is_some_and(|tool| tool.is_app_only) && call.host_id.is_none() && !hosts::shows_app_tools(from.host);
        let turn = match self.place(from, at, call.words.as_ref().filter(|_| !is_from_app)).await? {
            Place::Continues(turn) => self.extend_turn(turn, server, at, &call).await?,
            Place::Begins(new) => {
                let id = new.known.id.clone().unwrap_or_else(|| short_hash(format!("{writer} {}", call.number)));
                let turn = self.insert_turn(new, &id, at, &[Step::new(Some(server), &call.tool)]).await?;
                let catalog = catalog.as_ref().map(|catalog| catalog.hash());
                let (route, calls) = (Route::Called, &[call.tool.as_str()]);
                if !is_from_app {
                    self.put_pair(NewPair { catalog, due_at: at + IDLE, ..NewPair::new(&turn, server, route, calls) })
                        .await?;
                }
                turn
            }
        };
        let key = sqlx::query_scalar(
            "INSERT INTO calls (turn, server, tool, at, writer, number, listed, host_id, fingerprint, joined)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING key",
        )
        .bind(turn.key)
        .bind(server)
        .bind(&call.tool)
        .bind(at)
        .bind(writer)
        .bind(call.number)
        .bind(i64::from(tool.is_some()))
        .bind(&call.host_id)
        .bind(&call.fingerprint)
        .bind(i64::from(is_from_app))
        .fetch_one(&mut *self.db)
        .await?;
        if is_from_app { Ok(()) } else { self.find_teller(&turn, server, &call.tool, key, at).await }
    }

    async fn place(&mut self, from: &Edge<'_>, at: Millis, words: Option<&Words>) -> Result<Place> {
        let writer = &from.writer;
        let wordless = Words { source: Source::Wire, text: None, id: None, session: None };
        let Words { source, text, id, session } = words.cloned().unwrap_or(wordless);
        let known = Known { source, id, session, text, last_at: at };
        let mut new = TurnRow {
            writer: Some(writer.into()),
            caller: from.caller.clone(),
            ..TurnRow::new(known, from.host.map(Into::into))
        };
        let Some(words) = words else { return Ok(Place::Begins(new)) };
        if from.is_anonymous && words.session.is_none() {
            new.session = Some(crate::system::unique_id());
            return Ok(self.anonymous_turn(from, at, words).await?.map_or(Place::Begins(new), Place::Continues));
        }

        let (latest, others) = self.turns_around(from, at, words).await?;
        let candidates = match &words.id {
            Some(id) => self.turns_with_id(id, words.session.as_deref(), Some(from.server)).await?,
            None => latest.iter().cloned().chain(others).collect(),
        };
        let belongs = |turn: &TurnRow| {
            // Without a session, a host that numbers its turns afresh at each start would repeat its ids.
            // And a proxy's callers are strangers to each other, who may name their sessions alike.
            let may_cross = words.session.is_some() && (words.text.is_some() || process_of(writer) == writer);
            let is_same_caller = turn.writer == new.writer
                || (new.caller.is_some() && turn.caller == new.caller)
                || (turn.writer.is_some() && turn.known.session.is_some() && may_cross);
            is_same_caller && joining::continues(&turn.known, words, at)
        };
        if let Some(turn) = candidates.into_iter().find(belongs) {
            return Ok(Place::Continues(turn));
        }
        if let Some(previous) = &latest {
            self.set_due(previous.key, at).await?;
        }
        let ongoing =
            latest.filter(|previous| at - previous.known.last_at <= SESSION_BREAK).and_then(|turn| turn.session);
        new.session = new.session.or(ongoing).or_else(|| Some(format!("{writer}-{at}")));
        let session = new.session.as_deref().unwrap_or_default();
        new.conversation = match &from.caller {
            Some(_) if from.is_anonymous => None,
            Some(caller) => conversation(&["caller", caller, session]),
            None if is_unique_name(session) => conversation(&["wire", session]),
            None => conversation(&["wire", &self.home, from.host.unwrap_or_default(), session]),
        };
        Ok(Place::Begins(new))
    }

    /// The caller's latest turn with words before a call. Replicas' calls are taken in out of order, and clocks step back, so
    /// the call may also be of the turn that follows, or of the last one that its own edge began.
    async fn turns_around(
        &mut self,
        from: &Edge<'_>,
        at: Millis,
        words: &Words,
    ) -> Result<(Option<TurnRow>, Vec<TurnRow>)> {
        let around = sqlx::query(
            "SELECT 0 AS place, * FROM (SELECT * FROM turns WHERE writer = $1 AND source <> 'wire' AND COALESCE(host_session, '') = $2
                                        ORDER BY key DESC LIMIT 1) AS own WHERE $3 IS NULL OR last_at > $4
             UNION ALL
             SELECT 1, * FROM (SELECT * FROM turns WHERE caller = $3 AND at BETWEEN $4 - $6 AND $4 AND source <> 'wire'
                               AND COALESCE(host_session, '') = $2 ORDER BY at DESC, key DESC LIMIT 1) AS earlier
             UNION ALL
             SELECT 2, * FROM (SELECT * FROM turns WHERE caller = $3 AND at BETWEEN $4 + 1 AND $4 + $5 AND source <> 'wire'
                               AND COALESCE(host_session, '') = $2 ORDER BY at, key LIMIT 1) AS later",
        );
        let around = around.bind(&from.writer).bind(words.session.as_deref().unwrap_or_default()).bind(&from.caller);
        let (mut latest, mut others) = (None, Vec::new());
        for row in around.bind(at).bind(IDLE).bind(4 * SESSION_BREAK).fetch_all(&mut *self.db).await? {
            match row.try_get::<i64, _>("place")? == i64::from(from.caller.is_some()) {
                true => latest = Some(TurnRow::read(&row)?),
                false => others.push(TurnRow::read(&row)?),
            }
        }
        Ok((latest, others))
    }

    /// Among anonymous callers only the very same words show that two calls are one person's, and no turn follows another.
    async fn anonymous_turn(&mut self, from: &Edge<'_>, at: Millis, words: &Words) -> Result<Option<TurnRow>> {
        let alike = sqlx::query(
            "SELECT * FROM (SELECT * FROM turns WHERE caller = $1 AND at <= $3 + $4 AND source <> 'wire' ORDER BY at DESC LIMIT 500) AS recent
             WHERE text = $2 AND host_session IS NULL AND last_at >= $3 - $4",
        );
        let rows = alike.bind(&from.caller).bind(&words.text).bind(at).bind(IDLE).fetch_all(&mut *self.db).await?;
        let turns: Vec<TurnRow> = rows.iter().map(TurnRow::read).collect::<Result<_>>()?;
        Ok(turns.into_iter().find(|turn| joining::continues(&turn.known, words, at)))
    }

    async fn extend_turn(&mut self, mut turn: TurnRow, server: &str, at: Millis, call: &Call) -> Result<TurnRow> {
        // Verbatim words win over a quote, and any over none.
        let is_better =
            |words: &&Words| words.text.is_some() && (turn.known.text.is_none() || words.source < turn.known.source);
        if let Some(words) = call.words.as_ref().filter(is_better) {
            self.drop_replays(turn.key, server).await?;
            (turn.known.source, turn.known.text) = (words.source, words.text.clone());
        }
        // Another replica's later call may have been taken in first.
        if !(0..=IDLE).contains(&(turn.known.last_at - at)) {
            turn.known.last_at = at;
        }
        sqlx::query("UPDATE turns SET last_at = $2, text = $3, source = $4 WHERE key = $1")
            .bind(turn.key)
            .bind(turn.known.last_at)
            .bind(&turn.known.text)
            .bind(turn.known.source.to_string())
            .execute(&mut *self.db)
            .await?;
        self.set_due(turn.key, turn.known.last_at + IDLE).await?;
        self.stale.insert(turn.merged_into.unwrap_or(turn.key));
        Ok(turn)
    }

    /// Merges the turn into one that its host has already told of, if there is one.
    async fn find_teller(&mut self, seen: &TurnRow, server: &str, tool: &str, call: i64, at: Millis) -> Result<()> {
        if let Some(id) = &seen.known.id {
            let is_teller =
                |turn: &TurnRow| turn.known.source == Source::Api && joining::is_told_turn(&turn.known, &seen.known);
            let teller =
                self.turns_with_id(id, seen.known.session.as_deref(), Some(server)).await?.into_iter().find(is_teller);
            return if let Some(told) = teller { self.merge_by_id(seen, told.key, server).await } else { Ok(()) };
        }
        let candidates = sqlx::query(
            "SELECT calls.key AS call, turns.* FROM calls JOIN turns ON turns.key = calls.turn
             WHERE calls.joined = 0 AND calls.writer IS NULL AND calls.server = $1 AND calls.tool = $2
               AND calls.at BETWEEN $3 AND $4
             ORDER BY calls.at LIMIT 100",
        );
        for row in candidates.bind(server).bind(tool).bind(at).bind(at + TELLING_DELAY).fetch_all(&mut *self.db).await?
        {
            let told = TurnRow::read(&row)?;
            if joining::is_told_call(&told.known, &seen.known, at, hosts::is_known(seen.host.as_deref())) {
                return self.merge_by_call(seen, told.key, server, [call, row.try_get("call")?]).await;
            }
        }
        Ok(())
    }

    pub(super) async fn wire_ending(&mut self, writer: &str, ending: &Ending) -> Result<()> {
        let mishap = Mishap::of(ending.outcome, ending.is_refused);
        let ended: Option<(String, String, i64, i64)> = sqlx::query_as(
            "UPDATE calls SET outcome = $3, micros = $4, mishap = $5 WHERE writer = $1 AND number = $2 AND outcome IS NULL
             RETURNING server, tool, listed, (SELECT COALESCE(merged_into, key) FROM turns WHERE key = turn)",
        )
        .bind(writer)
        .bind(ending.number)
        .bind(ending.outcome.to_string())
        .bind(ending.micros)
        .bind(mishap.map(|mishap| mishap.to_string()))
        .fetch_optional(&mut *self.db)
        .await?;
        if let Some((server, tool, listed, turn)) = ended {
            self.totals.add_call(&server, (listed != 0).then_some(&tool), ending);
            self.stale.extend(mishap.map(|_| turn));
        }
        Ok(())
    }

    pub(super) async fn wire_closed(&mut self, writer: &str, at: Millis) -> Result<()> {
        sqlx::query("UPDATE writers SET closed_at = $2 WHERE id = $1")
            .bind(writer)
            .bind(at)
            .execute(&mut *self.db)
            .await?;
        sqlx::query(
            // By the connection's turns: a proxy closes thousands of callers while many pairs are open.
            "UPDATE pairs SET due_at = 0
             WHERE turn IN (SELECT key FROM turns WHERE writer = $1) AND state || '' = 'open'",
        )
        .bind(writer)
        .execute(&mut *self.db)
        .await?;
        // A conversation that the host has not named lasts as long as its connection.
        let latest = sqlx::query_scalar(
            "SELECT conversation FROM turns WHERE writer = $1 AND source <> 'wire' AND COALESCE(host_session, '') = '' ORDER BY key DESC LIMIT 1",
        );
        match latest.bind(writer).fetch_optional(&mut *self.db).await? as Option<Option<String>> {
            Some(conversation) => self.end_conversation(conversation.as_deref(), at).await,
            None => Ok(()),
        }
    }

    /// Closes the connection of an edge that was killed.
    pub(super) async fn bury(&mut self, writer: &str) -> Result<()> {
        let open = sqlx::query_as(
            "SELECT seen_at, (SELECT dropped FROM writers WHERE id = $2) FROM writers WHERE id = $1 AND closed_at IS NULL",
        );
        let open = open.bind(writer).bind(process_of(writer));
        let Some((seen_at, dropped)): Option<(i64, i64)> = open.fetch_optional(&mut *self.db).await? else {
            return Ok(());
        };
        // Where events were dropped, a call with no ending may well have had one.
        if dropped == 0 {
            let running =
                sqlx::query_scalar("SELECT number FROM calls WHERE writer = $1 AND outcome IS NULL").bind(writer);
            for number in running.fetch_all(&mut *self.db).await? {
                self.wire_ending(writer, &Ending { number, outcome: Outcome::Lost, micros: None, is_refused: false })
                    .await?;
            }
        }
        self.wire_closed(writer, seen_at).await
    }
}
