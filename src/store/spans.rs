//! Spans that wait for the rest of their turns. A row has what one request brought of one trace.
//!
//! A trace's turns are stored first, and its rows are then replaced by one without their words. Whoever is killed in
//! between, or overtaken by another monitor, has only stored the same turns twice, which changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use sqlx::any::AnyArguments;
use sqlx::{AssertSqlSafe, Row};

use super::Store;
use super::backend::Role;
use super::change::Change;
use super::fault::Fault;
use super::rows::{listed, row, select_in};
use crate::config::{Settings, pause};
use crate::routing::assemble::traces::held::{self, HeldSpan};
use crate::routing::assemble::traces::lacks::{Lack, Sign};
use crate::routing::assemble::traces::{self, LIFE, Moment, QUIET, TracedTurn, servers};
use crate::routing::assemble::{self, Delivery};
use crate::routing::model::records::Draft;
use crate::routing::model::span::{Offer, Span, SpanKind, Words};
use crate::routing::privacy::blackout::is_blacked_out;
use crate::routing::privacy::purging::PurgeScope;
use crate::routing::{DAY, MINUTE, Millis};
use crate::system;

const TRACES_AT_ONCE: i64 = 500;
/// No more is taken while this many rows wait. Of the other rows, only those among so many of the latest are kept.
const MOST_WAITING: i64 = 100_000;
const MOST_ROWS: i64 = 200_000;
/// Spans that tell nothing of an agent are most likely a web service's. They are kept for so long in case they join some that do.
const PLAIN_LIFE: Millis = 10 * MINUTE;
/// The name that strays have in place of a trace's id begins so.
const STRAYS: &str = "words ";
const ALL_ROWS: &str = "SELECT key, trace, body FROM spans WHERE trace";
const WITHHELD_ROWS: &str = r#"SELECT key, trace, body FROM spans WHERE body LIKE '%"is_withheld":true%' AND trace"#;
const INSERT: &str = "INSERT INTO spans (trace, is_waiting, due_at, body) VALUES {rows}";

/// Some traces' rows, as their keys and their spans.
#[derive(Default)]
struct Rows {
    keys: Vec<i64>,
    traces: BTreeMap<String, Vec<HeldSpan>>,
}

/// A row that waits for nothing is due to be deleted. Those of one minute go together.
fn row_of(trace: &str, spans: &[HeldSpan], due_at: Option<Millis>) -> Result<AnyArguments> {
    let life = if spans.iter().all(|held| held.span.kind == SpanKind::Other) { PLAIN_LIFE } else { LIFE };
    let end = (spans.iter().map(|held| held.heard_at).max().unwrap_or_default() + life) / MINUTE * MINUTE;
    Ok(row![trace, i64::from(due_at.is_some()), due_at.unwrap_or(end), serde_json::to_string(spans)?])
}

impl Store {
    /// Stores all of the spans or none, less what the settings or a pause keep out. Their turns follow when they are whole.
    pub async fn add_spans(&self, spans: &[Span]) -> Result<()> {
        self.check_room().await?;
        if self.has_too_many_spans().await? {
            self.take_in().await?;
            ensure!(!self.has_too_many_spans().await?, "{MOST_WAITING} traces wait for the rest of their spans");
        }
        let (now, privacy, is_paused) =
            (system::now(), Settings::load(&self.home)?.privacy, pause::is_paused(&self.home));
        let (mut traces, mut offers) = (BTreeMap::<&str, Vec<HeldSpan>>::new(), BTreeMap::new());
        for given in spans {
            let mut span = given.clone();
            span.is_withheld |= (is_paused && !span.is_past) || !privacy.admits_span(&mut span);
            let held = HeldSpan::new(span, now);
            if let Some(offer) = held.call().and_then(|call| call.tools.as_ref()) {
                offers.entry(offer.hash.clone()).or_insert_with(|| privacy.admitted_tools(offer));
            }
            traces.entry(&given.trace).or_default().push(held);
        }
        let (mut rows, mut lists) = (Vec::new(), Vec::new());
        let with_words = traces.iter().filter(|(_, spans)| spans.iter().any(|held| held.words().is_some()));
        let with_words = Vec::from_iter(with_words.map(|(trace, _)| trace.to_string()));
        let mut withheld = self.span_rows(WITHHELD_ROWS, &with_words).await?.traces;
        for (trace, mut spans) in traces {
            traces::drop_withheld_words(&mut spans, withheld.remove(trace).unwrap_or_default());
            let is_of_agent = spans.iter().any(|held| held.span.kind != SpanKind::Other);
            rows.push(row_of(trace, &spans, is_of_agent.then_some(now + QUIET))?);
        }
        for (hash, offer) in offers {
            lists.push(row![hash, (now + 2 * LIFE) / LIFE * LIFE + LIFE, serde_json::to_string(&offer)?]);
        }
        let mut change = self.change(Role::Upkeep).await?;
        let renew = "INSERT INTO tool_lists VALUES {rows}
                     ON CONFLICT (hash) DO UPDATE SET due_at = excluded.due_at WHERE tool_lists.due_at < excluded.due_at";
        change.write(renew, lists).await?;
        change.write(INSERT, rows).await?;
        let surplus = format!("key <= (SELECT MAX(key) FROM spans) - {MOST_ROWS}");
        change.run(format!("DELETE FROM spans WHERE {surplus} AND is_waiting + 0 = 0")).await?;
        change.commit().await
    }

    async fn has_too_many_spans(&self) -> Result<bool> {
        let last = sqlx::query("SELECT 1 FROM spans WHERE is_waiting = 1 LIMIT 1 OFFSET $1").bind(MOST_WAITING);
        Ok(last.fetch_optional(&self.pool).await?.is_some())
    }

    /// When a trace is next to be looked at, or something of one deleted.
    pub(super) async fn spans_due(&self) -> Result<Option<Millis>> {
        let first = "SELECT MIN(due_at) FROM (
            SELECT MIN(due_at) AS due_at FROM spans WHERE is_waiting = 1
            UNION ALL SELECT MIN(due_at) FROM spans WHERE is_waiting = 0
            UNION ALL SELECT MIN(due_at) FROM tool_lists) AS firsts";
        Ok(sqlx::query_scalar(first).fetch_one(&self.pool).await?)
    }

    /// Makes the turns of the traces that are due by `time`. A time in the future hurries them.
    pub async fn take_traces(&self, time: Millis) -> Result<()> {
        if self.spans_due().await?.is_none_or(|due_at| due_at > time) {
            return Ok(());
        }
        // Without the settings nobody knows what is excluded. The spans wait, and other commands name the mistake.
        let Ok(settings) = Settings::load(&self.home) else { return Ok(()) };
        let is_hurried = time > system::now();
        // The second round is for the strays of the first.
        for _ in 0..2 {
            let last: Option<i64> = sqlx::query_scalar("SELECT MAX(key) FROM spans").fetch_one(&self.pool).await?;
            loop {
                let due = "SELECT trace FROM spans WHERE is_waiting = 1 AND due_at <= $1 AND key + 0 <= $2 ORDER BY due_at LIMIT $3";
                let due = sqlx::query_scalar(due).bind(time).bind(last.unwrap_or(0)).bind(TRACES_AT_ONCE);
                let traces = BTreeSet::<String>::from_iter(due.fetch_all(&self.pool).await?);
                if traces.is_empty() {
                    break;
                }
                let moment = Moment { now: system::now(), is_hurried, retention: settings.store.retention };
                self.take_these(&Vec::from_iter(traces), moment, &settings).await?;
            }
        }
        let (mut change, now) = (self.change(Role::Upkeep).await?, system::now());
        change.run(format!("DELETE FROM spans WHERE is_waiting = 0 AND due_at <= {now}")).await?;
        change.run(format!("DELETE FROM tool_lists WHERE due_at <= {now}")).await?;
        change.commit().await
    }

    async fn take_these(&self, traces: &[String], moment: Moment, settings: &Settings) -> Result<()> {
        let (Rows { keys, traces }, secret) = (self.span_rows(ALL_ROWS, traces).await?, self.team_key().await?);
        let (mut turns, mut rows, mut signs) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (trace, spans) in traces {
            let gathered = traces::gather(spans, trace.starts_with(STRAYS), moment);
            turns.extend(gathered.turns);
            signs.extend(gathered.signs);
            if !gathered.kept.is_empty() {
                rows.push(row_of(&trace, &gathered.kept, gathered.due_at)?);
            }
            for span in gathered.strays {
                let SpanKind::Model(call) = &span.kind else { continue };
                let Words::Said(words) = &call.words else { continue };
                // A user's name is hashed with one home's key, and the calls of one turn may come to several homes.
                let [service, session] = [&span.service, &span.session].map(|name| name.as_deref().unwrap_or_default());
                let name = format!("{STRAYS}{}", secret.hash(&[service, session, words]));
                rows.push(row_of(&name, &[HeldSpan::new(span, moment.now)], Some(moment.now + QUIET))?);
            }
        }
        let lists = turns.iter().flat_map(|turn| turn.shown.iter().chain(&turn.picked_from)).map(|list| &list.offer);
        let offers = self.tool_lists(lists.chain(signs.iter().map(|sign| &sign.offer)).flatten().collect()).await?;
        let notes = notes_of(signs, &offers, moment.now);
        if !turns.is_empty() {
            self.add_traced(turns, offers, settings).await?;
        }
        let mut change = self.change(Role::Upkeep).await?;
        if !change.replace_spans(&keys, rows).await? {
            return Ok(());
        }
        change
            .write("INSERT INTO notes VALUES {rows} ON CONFLICT (name) DO UPDATE SET body = excluded.body", notes)
            .await?;
        change.commit().await
    }

    async fn add_traced(
        &self,
        turns: Vec<TracedTurn>,
        offers: HashMap<String, Arc<Offer>>,
        settings: &Settings,
    ) -> Result<()> {
        let (privacy, retention) = (settings.privacy.clone(), self.retention().await?);
        let mut blackouts = self.blackouts().await?;
        blackouts.retain(|(_, blackouts)| !blackouts.is_empty());
        let work = move |draft: &mut Draft| {
            let mut turns = servers::place(draft, &turns, &offers);
            for turn in &mut turns {
                let is_blacked_out = blackouts.iter().any(|(key, blackouts)| is_blacked_out(turn, blackouts, key));
                turn.is_withheld |= is_blacked_out || !privacy.admits(turn);
                turn.is_late = draft.context.now - turn.last_at > LIFE;
            }
            turns.sort_by_key(|turn| turn.at);
            assemble::take_in(draft, &[Delivery::Turns(turns)], Millis::MAX);
            retention.iter().for_each(|retention| retention.date_new_turns(draft));
        };
        self.amend(Role::Direct, work).await
    }

    async fn span_rows(&self, query: &str, traces: &[String]) -> Result<Rows> {
        let (mut rows, mut db) = (Rows::default(), self.pool.acquire().await?);
        for row in select_in(&mut db, query, traces).await? {
            rows.keys.push(row.try_get(0)?);
            match serde_json::from_str::<Vec<HeldSpan>>(&row.try_get::<String, _>(2)?) {
                Ok(spans) => rows.traces.entry(row.try_get(1)?).or_default().extend(spans),
                Err(_) => tracing::warn!("some waiting spans cannot be read, and are dropped"),
            }
        }
        Ok(rows)
    }

    async fn tool_lists(&self, hashes: BTreeSet<&String>) -> Result<HashMap<String, Arc<Offer>>> {
        let (hashes, mut db) = (Vec::from_iter(hashes.into_iter().cloned()), self.pool.acquire().await?);
        let mut offers = HashMap::default();
        for row in select_in(&mut db, "SELECT hash, body FROM tool_lists WHERE hash", &hashes).await? {
            let (hash, offer) = (row.try_get(0)?, serde_json::from_str(&row.try_get::<String, _>(1)?));
            offers.extend(offer.ok().map(|offer: Offer| (hash, offer.into())));
        }
        Ok(offers)
    }

    /// The spans in the scope keep only their places, so that what is still to come of their turns is left out too.
    pub(super) async fn purge_spans(&self, scope: &PurgeScope) -> Result<()> {
        let all = sqlx::query_scalar::<_, String>("SELECT DISTINCT trace FROM spans").fetch_all(&self.pool).await?;
        for traces in all.chunks(TRACES_AT_ONCE as usize) {
            loop {
                match self.purge_traces(traces, scope).await {
                    Ok(true) => break,
                    Ok(false) => {}
                    // Deleting takes less room than replacing.
                    Err(error) if Fault::of(&error) == Some(Fault::DiskFull) => {
                        return self.delete_piecemeal("spans", "key", "1 = 1").await;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if scope.is_whole() {
            self.delete_piecemeal("tool_lists", "hash", "1 = 1").await?;
            self.delete_piecemeal("notes", "name", "name LIKE 'traces %'").await?;
        }
        Ok(())
    }

    async fn purge_traces(&self, traces: &[String], scope: &PurgeScope) -> Result<bool> {
        let (Rows { keys, traces }, mut rows) = (self.span_rows(ALL_ROWS, traces).await?, Vec::new());
        for (trace, spans) in traces {
            let mut spans = held::merged(spans);
            held::purge(&mut spans, scope);
            // The strays' name would confirm a guess at their words.
            let has_words = spans.iter().any(|held| held.words().is_some());
            if has_words || !trace.starts_with(STRAYS) {
                let is_waiting = spans.iter().any(|held| !held.is_done && held.call().is_some());
                rows.push(row_of(&trace, &spans, is_waiting.then(system::now))?);
            }
        }
        let mut change = self.change(Role::Alone).await?;
        Ok(change.replace_spans(&keys, rows).await? && change.commit().await.map(|()| true)?)
    }

    /// What the traces of the last day have lacked, each with its cure. Only cut lists come between turns that lack nothing.
    pub async fn lacks_of_traces(&self) -> Result<BTreeSet<(&'static str, &'static str)>> {
        let notes = sqlx::query_as::<_, (String, String)>("SELECT name, body FROM notes WHERE name LIKE 'traces %'");
        let mut times = BTreeMap::new();
        for (name, body) in notes.fetch_all(&self.pool).await? {
            let Some((lack, library)) = name.trim_start_matches("traces ").split_once(' ') else { continue };
            times.insert((library.to_owned(), lack.parse::<Lack>().ok()), body.parse::<Millis>()?);
        }
        let mut lacks = BTreeSet::new();
        for ((library, lack), at) in &times {
            let Some(lack) = lack.filter(|_| *at > system::before(DAY)) else { continue };
            if lack == Lack::WholeLists || times.get(&(library.clone(), None)).is_none_or(|mended| mended < at) {
                lacks.insert((lack.problem(), lack.cure(library)));
            }
        }
        Ok(lacks)
    }
}

/// Each library has a note of when it last lacked each thing, and of when it last lacked nothing.
fn notes_of(signs: BTreeSet<Sign>, offers: &HashMap<String, Arc<Offer>>, now: Millis) -> Vec<AnyArguments> {
    let mut names = BTreeSet::new();
    for Sign { library, lack, offer } in signs {
        let has_only_names = offer.and_then(|hash| offers.get(&hash)).is_some_and(|offer| offer.lacks_descriptions());
        let lack = lack.or(has_only_names.then_some(Lack::Descriptions));
        names.insert(format!("traces {} {library}", lack.map_or("nothing", Into::into)));
    }
    names.into_iter().map(|name| row![name, now.to_string()]).collect()
}

impl Change {
    /// The result is false if another process has replaced one of the rows. This change must then be given up.
    async fn replace_spans(&mut self, keys: &[i64], rows: Vec<AnyArguments>) -> Result<bool> {
        let delete = sqlx::query(AssertSqlSafe(format!("DELETE FROM spans WHERE key IN ({})", listed(keys))));
        if delete.persistent(false).execute(&mut *self.db).await?.rows_affected() != keys.len() as u64 {
            return Ok(false);
        }
        self.write(INSERT, rows).await.map(|()| true)
    }
}
