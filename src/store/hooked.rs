//! Turns that hosts tell of through hooks and transcripts, as they come in.

use anyhow::Result;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::conversations::conversation;
use super::turns::TurnRow;
use super::{Change, Store};
use crate::routing::account::{self, ABANDONED, Account, Candidate, Home};
use crate::routing::hook::{HookEvent, PastTurn, Step};
use crate::routing::joining::Known;
use crate::routing::turn::Source;
use crate::routing::{DAY, MINUTE, Millis, short_hash};
use crate::{hosts, system};

/// How far a hook's or a transcript's clock may be from the edge's.
pub(super) const SLACK: Millis = MINUTE;
/// A turn that concerns no server is forgotten after this long.
pub(super) const UNPAIRED: Millis = 60 * MINUTE;
const MARKS: Millis = 24 * 60 * MINUTE;

pub(super) struct HostTurn {
    pub row: TurnRow,
    pub account: Account,
    pub home: String,
}

impl HostTurn {
    fn read(row: &AnyRow) -> Result<Self> {
        let account = serde_json::from_str(row.try_get("account")?)?;
        Ok(Self { row: TurnRow::read(row)?, account, home: row.try_get("home")? })
    }

    fn candidate(&self) -> Candidate<'_> {
        Candidate { text: self.row.known.text.as_deref(), account: &self.account }
    }
}

/// What became of the turns of an import.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Imported {
    pub added: u64,
    pub known: u64,
    /// Those with no MCP call, where the transcript shows no server to have been connected.
    pub unrelated: u64,
    pub oldest: Option<Millis>,
}

impl Store {
    pub async fn import(&self, turns: Vec<(&'static hosts::Host, PastTurn)>, tally: &mut Imported) -> Result<()> {
        self.check_room().await?;
        let mut change = self.change().await?;
        for (host, turn) in turns {
            change.import(host.id, turn, tally).await?;
        }
        change.commit().await?;
        self.settle(system::now()).await
    }
}

impl Change {
    pub(super) async fn host_turn(&mut self, key: i64) -> Result<Option<HostTurn>> {
        let row = sqlx::query("SELECT * FROM turns JOIN host_turns ON turn = key WHERE key = $1").bind(key);
        row.fetch_optional(&mut *self.db).await?.as_ref().map(HostTurn::read).transpose()
    }

    /// The latest turn that hooks have told of in the event's session, or the latest there with `id`. Not by its time,
    /// since the clock may have stepped back.
    async fn latest_hooked(&mut self, event: &HookEvent, id: Option<&str>) -> Result<Option<HostTurn>> {
        let in_session = if id.is_some() {
            "host_id = $3 AND host_session = $1 AND session || '' = $1"
        } else {
            "CAST($3 AS TEXT) IS NULL AND session = $1"
        };
        let row = sqlx::query(sqlx::AssertSqlSafe(format!(
            "SELECT * FROM turns JOIN host_turns ON turn = key
             WHERE {in_session} AND host = $2 AND source = 'hook' AND home = $4 ORDER BY key DESC LIMIT 1"
        )));
        let row = row.bind(&event.session).bind(&event.host).bind(id).bind(&self.home);
        row.fetch_optional(&mut *self.db).await?.as_ref().map(HostTurn::read).transpose()
    }

    /// The turn before `turn` in its session, if that had begun by `at`.
    pub(super) async fn turn_before(&mut self, turn: &HostTurn, at: Millis) -> Result<Option<HostTurn>> {
        let row = sqlx::query(
            "SELECT * FROM turns JOIN host_turns ON turn = key
             WHERE session = $1 AND host = $2 AND source = 'hook' AND at <= $3 AND home = $4
             ORDER BY at DESC, key DESC LIMIT 1",
        );
        let row = row.bind(&turn.row.session).bind(&turn.row.host).bind(at).bind(&turn.home);
        row.fetch_optional(&mut *self.db).await?.as_ref().map(HostTurn::read).transpose()
    }

    fn host_conversation(&self, host: &str, session: &str) -> Option<String> {
        conversation(&[host, &self.home, session]).filter(|_| !session.is_empty())
    }

    async fn new_host_turn(&mut self, host: &str, known: Known, id: &str) -> Result<HostTurn> {
        let at = known.last_at;
        let conversation = self.host_conversation(host, known.session.as_deref().unwrap_or_default());
        Ok(HostTurn {
            row: self
                .insert_turn(TurnRow { conversation, ..TurnRow::new(known, Some(host.into())) }, id, at, &[])
                .await?,
            account: Account::new(at),
            home: self.home.clone(),
        })
    }

    pub(super) async fn save_account(&mut self, turn: &HostTurn, is_paired: bool) -> Result<()> {
        sqlx::query(
            "INSERT INTO host_turns VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (turn) DO UPDATE SET ends_at = $2, paired = $3, account = $4, awaits_wire = $7",
        )
        .bind(turn.row.key)
        .bind(turn.account.ends_at())
        .bind(i64::from(is_paired))
        .bind(serde_json::to_string(&turn.account)?)
        .bind(&turn.home)
        .bind(turn.account.at)
        .bind(i64::from(turn.account.calls.iter().any(account::Told::awaits_wire)))
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    pub(super) async fn save_changed(&mut self, turn: &HostTurn) -> Result<()> {
        let text =
            sqlx::query("UPDATE turns SET text = $2, reply = CASE WHEN $2 IS NOT NULL THEN reply END WHERE key = $1")
                .bind(turn.row.key)
                .bind(&turn.row.known.text);
        text.execute(&mut *self.db).await?;
        self.stale.insert(turn.row.key);
        self.save_account(turn, false).await
    }

    /// False if the mark was there already.
    pub(super) async fn mark(&mut self, mark: &str, turn: Option<i64>) -> Result<bool> {
        let insert = sqlx::query("INSERT INTO marks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        Ok(insert.bind(mark).bind(turn).bind(system::now()).execute(&mut *self.db).await?.rows_affected() > 0)
    }

    pub(super) async fn hook_event(&mut self, writer: &str, at: Millis, mut event: HookEvent) -> Result<()> {
        let fired = sqlx::query("INSERT INTO hosts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET hook_at = $2");
        fired.bind(&event.host).bind(at).execute(&mut *self.db).await?;
        let call = match (&event.step, &event.turn) {
            (Step::Call(call), Some(turn)) => call.id.as_ref().map(|id| format!("{turn} {id}")),
            _ => None,
        };
        let thread = event.agent.clone().or(call).map(|thread| format!("{} {} {thread}", event.host, event.session));
        let starter = sqlx::query_scalar("SELECT turn FROM marks WHERE mark = $1").bind(&thread);
        let starter = match starter.fetch_optional(&mut *self.db).await? {
            Some(key) => self.host_turn(key).await?,
            None => None,
        };
        let named = if event.turn.is_some() { self.latest_hooked(&event, event.turn.as_deref()).await? } else { None };
        let latest = self.latest_hooked(&event, None).await?;
        let (by_id, by_time) = (named.as_ref().map(HostTurn::candidate), latest.as_ref().map(HostTurn::candidate));
        let found = match account::home(&event, at, starter.is_some(), by_id, by_time) {
            Home::Starter => starter,
            Home::Named => named,
            Home::Latest => latest,
            Home::Nowhere => None,
            Home::New => Some(self.begin_hooked(writer, at, &mut event, latest).await?),
        };
        let Some(mut turn) = found else { return Ok(()) };
        if let Some(thread) = thread {
            self.mark(&thread, Some(turn.row.key)).await?;
        }
        // What cancels a turn that has ended is the end of its session.
        if turn.account.ended_at.is_some() && event.step == Step::Abort {
            self.end_conversation(turn.row.conversation.as_deref(), at).await?;
        }
        self.save_hidden(turn.row.key, &event.hidden).await?;
        let reply = event.reply.take();
        turn.account.hear(event, at, &mut turn.row.known.text);
        self.save_changed(&turn).await?;
        if let Some(reply) = reply {
            self.save_reply(turn.row.key, &reply).await?;
        }
        Ok(())
    }

    /// The turns that were under way may have calls that go unrecorded, and no turn after the pause follows on from one before.
    pub(super) async fn recording_paused(&mut self, at: Millis) -> Result<()> {
        let recent = sqlx::query(
            "SELECT * FROM turns JOIN host_turns ON turn = key WHERE ends_at > $1 AND home = $2 AND source = 'hook'",
        );
        for row in recent.bind(at - ABANDONED).bind(&self.home).fetch_all(&mut *self.db).await? {
            let mut turn = HostTurn::read(&row)?;
            if turn.account.ended_at.is_none() && (turn.account.at..turn.account.ends_at()).contains(&at) {
                turn.account.has_gap = true;
                self.save_changed(&turn).await?;
            }
            self.end_conversation(turn.row.conversation.as_deref(), at).await?;
        }
        let on_wire = sqlx::query_scalar(
            "SELECT DISTINCT conversation FROM writers JOIN turns ON writer = writers.id
             WHERE home = $1 AND COALESCE(closed_at, $2 + 1) > $2 AND conversation IS NOT NULL AND at > $2",
        );
        for conversation in on_wire.bind(&self.home).bind(at - DAY).fetch_all(&mut *self.db).await? as Vec<String> {
            self.end_conversation(Some(&conversation), at).await?;
        }
        Ok(())
    }

    async fn begin_hooked(
        &mut self,
        writer: &str,
        at: Millis,
        event: &mut HookEvent,
        latest: Option<HostTurn>,
    ) -> Result<HostTurn> {
        if let (Step::Prompt(text), Some(mut previous)) =
            (&mut event.step, latest.filter(|turn| turn.account.ends_at() > at && turn.account.ended_at.is_none()))
        {
            // With no session to tell them apart, the calls that follow may be either conversation's.
            *text = text.take().filter(|_| !event.session.is_empty() || event.turn.is_some());
            previous.account.ended_at = Some(at);
            self.save_changed(&previous).await?;
        }
        let (id, session) = (event.turn.clone(), Some(event.session.clone()));
        let known = Known { source: Source::Hook, id: id.clone(), session, text: None, last_at: at };
        self.new_host_turn(&event.host, known, &id.unwrap_or_else(|| short_hash(writer))).await
    }

    /// An edge has told of something between two times, which may bear on the turns that hosts had then. A new
    /// connection or catalogue can bear on any turn near that time, and a call only on one that still lacks a call.
    pub(super) async fn recheck_host_turns(&mut self, from: Millis, to: Millis, has_only_calls: bool) -> Result<()> {
        if !has_only_calls {
            return self.recheck_turns_during(from - SLACK, to + SLACK, None).await;
        }
        let turns = sqlx::query_scalar(
            "SELECT turn FROM host_turns WHERE awaits_wire = 1 AND ends_at >= $1 AND begins_at <= $2",
        );
        self.stale.extend(turns.bind(from - SLACK).bind(to + SLACK).fetch_all(&mut *self.db).await? as Vec<i64>);
        self.recheck_turns_during(from, to, None).await
    }

    pub(super) async fn recheck_turns_during(&mut self, from: Millis, to: Millis, but: Option<i64>) -> Result<()> {
        let turns = sqlx::query_scalar("SELECT turn FROM host_turns WHERE ends_at >= $1 AND begins_at <= $2");
        let turns: Vec<i64> = turns.bind(from).bind(to).fetch_all(&mut *self.db).await?;
        self.stale.extend(turns.into_iter().filter(|turn| Some(*turn) != but));
        Ok(())
    }

    /// Hooks hear every prompt. One that concerned no wrapped server is not kept.
    pub(super) async fn forget_unpaired(&mut self) -> Result<()> {
        let now = system::now();
        let unpaired = sqlx::query_scalar("DELETE FROM host_turns WHERE paired = 0 AND ends_at < $1 RETURNING turn");
        for key in unpaired.bind(now - UNPAIRED).fetch_all(&mut *self.db).await? as Vec<i64> {
            self.delete_turns(&[key]).await?;
        }
        sqlx::query("DELETE FROM marks WHERE at < $1").bind(now - MARKS).execute(&mut *self.db).await?;
        Ok(())
    }

    async fn import(&mut self, host: &str, past: PastTurn, tally: &mut Imported) -> Result<()> {
        let was_offered = past.text.is_some() && !past.offered.is_empty();
        if !was_offered && !past.calls.iter().any(|(_, call)| call.is_mcp) {
            tally.unrelated += u64::from(!past.id.is_empty());
            return self.skip_in_history(host, &past).await;
        }
        // A resumed session repeats its turns under their old ids. Some hosts' hooks give no id, and may give
        // the prompt in another form.
        let same = sqlx::query(
            "SELECT * FROM turns JOIN host_turns ON turn = key WHERE host_id = $1 AND host = $2
             UNION ALL
             SELECT * FROM turns JOIN host_turns ON turn = key
             WHERE session = $3 AND host = $2 AND source = 'hook' AND at BETWEEN $5 AND $6
               AND (COALESCE(text, '') = $4 OR text_dropped = 1 OR (host_id IS NULL AND ABS(at - $7) < 1000))",
        );
        let same = same.bind(&past.id).bind(host).bind(&past.session).bind(past.text.as_deref().unwrap_or_default());
        let same = same.bind(past.at - SLACK).bind(past.at + SLACK).bind(past.at).fetch_all(&mut *self.db).await?;
        let same: Vec<HostTurn> = same.iter().map(HostTurn::read).collect::<Result<_>>()?;
        let (imported, live): (Vec<_>, Vec<_>) =
            same.into_iter().partition(|turn| turn.row.known.source == Source::Import);
        for turn in &live {
            if self.has_pairs(turn.row.key).await? {
                tally.known += 1;
                return Ok(());
            }
        }
        let is_new = imported.is_empty();
        let mut turn = match imported.into_iter().next() {
            Some(turn) => turn,
            None => {
                let (id, session) = (Some(past.id.clone()), Some(past.session));
                let known = Known { source: Source::Import, id, session, text: past.text, last_at: past.at };
                self.new_host_turn(host, known, &past.id).await?
            }
        };
        // A turn that was under way at the last import has grown since.
        let account = &mut turn.account;
        account.last_at = account.last_at.max(past.last_at);
        (account.is_prompted, account.ended_at) = (true, Some(account.last_at));
        account.is_stopped |= past.is_answered;
        account
            .offered
            .extend(past.offered.into_iter().filter(|server| !account.offered.contains(server)).collect::<Vec<_>>());
        for (at, call) in past.calls {
            let stamp = Some(at.to_string());
            account.add_call(at, crate::routing::hook::HostCall { stamp, ..call });
        }
        let key = turn.row.key;
        self.save_hidden(key, if is_new { &past.hidden } else { &[] }).await?;
        if let Some(reply) = &past.reply {
            self.save_reply(key, reply).await?;
        }
        self.reconcile(turn).await?;
        self.stale.remove(&key);
        match (self.has_pairs(key).await?, is_new) {
            (false, _) => tally.unrelated += 1,
            (true, false) => tally.known += 1,
            (true, true) => {
                (tally.added, tally.oldest) =
                    (tally.added + 1, Some(tally.oldest.map_or(past.at, |at| at.min(past.at))))
            }
        }
        self.has_news_from_hosts = true;
        Ok(())
    }

    /// The turns on either side of one that is not kept are no neighbours. Hooks that heard it have kept it, though.
    async fn skip_in_history(&mut self, host: &str, past: &PastTurn) -> Result<()> {
        let conversation = self.host_conversation(host, &past.session);
        let hooked = sqlx::query("SELECT key FROM turns WHERE conversation = $1 AND source = 'hook' LIMIT 1")
            .bind(&conversation);
        let is_command = !past.id.is_empty() && past.text.is_none() && past.calls.is_empty();
        if is_command || hooked.fetch_optional(&mut *self.db).await?.is_some() {
            return Ok(());
        }
        self.end_conversation(conversation.as_deref(), past.at).await
    }

    async fn has_pairs(&mut self, turn: i64) -> Result<bool> {
        Ok(sqlx::query("SELECT turn FROM pairs WHERE turn = $1 LIMIT 1")
            .bind(turn)
            .fetch_optional(&mut *self.db)
            .await?
            .is_some())
    }
}
