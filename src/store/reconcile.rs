//! Sets a host's account of a turn against the wire, and makes the turn's pairs from it. It is done afresh whenever
//! either side has news, so the order in which events arrive does not matter.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::{AssertSqlSafe, Row};

use super::Change;
use super::hooked::{HostTurn, SLACK};
use super::pairs::NewPair;
use super::turns::TurnRow;
use super::wire::process_of;
use crate::hosts::{self, Host};
use crate::routing::Millis;
use crate::routing::account::{Account, GRACE, Seen, Told};
use crate::routing::catalog::Catalog;
use crate::routing::conversation::{Mishap, Step};
use crate::routing::hook::HostCall;
use crate::routing::matching::{self, WireCall};
use crate::routing::text::normalize;
use crate::routing::turn::{Route, Source};

/// A script may repeat one call many times a minute, and only the nearest can be a turn's.
const NEAREST_ALIKE: usize = 8;

/// Servers by name, with the catalogue that the host had of each.
type Servers = BTreeMap<String, Option<Arc<Catalog>>>;

/// An edge's id, server, catalogue and parent, and whether that parent runs hooks.
type Connection = (String, String, Option<String>, Option<i64>, i64);

/// A wire call that no host has claimed.
struct Unclaimed {
    key: i64,
    call: WireCall,
    turn: TurnRow,
}

impl Change {
    pub(super) async fn reconcile(&mut self, mut turn: HostTurn) -> Result<()> {
        // Without its prompt the account adds nothing to the wire, whose turns stand.
        if !turn.account.is_prompted {
            return self.save_account(&turn, false).await;
        }
        let host = turn
            .row
            .host
            .as_deref()
            .and_then(hosts::find)
            .context("the store names a host that this routewatch does not know; upgrade it")?;
        let (merged, strays) = self.claim_wire_calls(host, &mut turn).await?;
        if turn.row.known.id.is_none() {
            self.hand_back_late_calls(&mut turn).await?;
        }
        let is_paired = self.put_pairs(host, &turn, &strays).await?;
        for seen in &merged {
            // A hook that came late has had its call handed to the turn before.
            let is_late = seen.call.at < turn.account.at && turn.row.known.id.is_none();
            let owner = if is_late { self.turn_before(&turn, seen.call.at).await? } else { None };
            self.merge(&seen.turn, owner.map_or(turn.row.key, |owner| owner.row.key), &seen.call.server).await?;
        }
        if turn.account.is_excluded() {
            self.drop_texts(&[turn.row.key]).await?;
        }
        // Other turns may have taken these calls for strays.
        for seen in merged.iter().filter(|_| turn.row.known.source == Source::Hook) {
            self.recheck_turns_during(seen.call.at, seen.call.at, Some(turn.row.key)).await?;
        }
        self.save_account(&turn, is_paired).await
    }

    /// One for each server that the turn called, or could have. Returns whether there is any.
    async fn put_pairs(&mut self, host: &Host, turn: &HostTurn, strays: &[String]) -> Result<bool> {
        let is_import = turn.row.known.source == Source::Import;
        let known = if is_import { self.all_servers().await? } else { self.connected(host, &turn.account).await? };
        let aliases = self.aliases(Some(host.id)).await?;
        let names = Names { host, known: &known, aliases: &aliases, trusts_unknown: is_import };

        let mut calls: Vec<&Told> = turn.account.calls.iter().collect();
        calls.sort_by_key(|told| told.seen.as_ref().map_or((told.at, 0), |seen| (seen.at, seen.key)));
        let mut steps = Vec::new();
        for told in &calls {
            let (server, tool) =
                names.resolve(told).map_or((None, told.call.name.clone()), |(server, tool)| (Some(server), tool));
            // A call that was announced, to a server whose wire never had it, was denied.
            let is_denied = !is_import && server.is_some() && told.seen.is_none() && told.call.is_only_announced();
            let mishap = self.mishap_on_wire(told).await?.or(told.call.mishap).or(is_denied.then_some(Mishap::Stopped));
            steps.push(Step { server, tool, mishap });
        }
        self.save_steps(turn.row.key, &steps, turn.account.is_stopped).await?;
        self.note_builtins(
            &turn.row,
            calls.iter().filter(|told| !told.call.is_mcp).map(|told| told.call.name.as_str()),
        )
        .await?;
        let mut tools: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (server, tool) in steps.into_iter().filter_map(|step| Some((step.server?, step.tool))) {
            tools.entry(server).or_default().push(tool);
        }
        let watched: Vec<String> = match is_import {
            true => turn.account.offered.iter().filter_map(|alias| names.server(alias)).collect(),
            false => known.keys().cloned().collect(),
        };
        // Where a failed call reaches no hook, an unclaimed one during the turn may be the turn's own.
        let is_in_doubt = |server: &String| {
            host.hooks.as_ref().is_some_and(|hooks| hooks.misses_failed_calls)
                && (strays.contains(server) || (calls.is_empty() && !strays.is_empty()))
        };
        for server in watched.iter().filter(|server| turn.row.had_text() && !is_in_doubt(server)) {
            tools.entry(server.clone()).or_default();
        }

        self.drop_other_pairs(turn.row.key, |server| tools.contains_key(server)).await?;
        for (server, here) in &tools {
            self.note_server(server, None).await?;
            self.put_pair(NewPair {
                turn: turn.row.key,
                server,
                at: turn.account.at,
                catalog: known
                    .get(server)
                    .and_then(Option::as_ref)
                    .filter(|_| !is_import)
                    .map(|catalog| catalog.hash()),
                route: Route::of(here.len(), calls.len()),
                calls: &here.iter().map(String::as_str).collect::<Vec<_>>(),
                due_at: if is_import { 0 } else { turn.account.ends_at() + GRACE },
                is_watched: watched.contains(server),
                is_unfinished: turn.account.has_gap || (calls.is_empty() && !turn.account.is_stopped),
                is_history: is_import,
                has_text: turn.row.had_text(),
            })
            .await?;
        }
        Ok(!tools.is_empty())
    }

    /// A host's own names for servers, each with the name that `wrap` has for it.
    pub(super) async fn aliases(&mut self, host: Option<&str>) -> Result<HashMap<String, String>> {
        let aliases = sqlx::query_as("SELECT alias, server FROM aliases WHERE host = $1").bind(host);
        Ok(aliases.fetch_all(&mut *self.db).await?.into_iter().collect())
    }

    async fn mishap_on_wire(&mut self, told: &Told) -> Result<Option<Mishap>> {
        let Some(seen) = &told.seen else { return Ok(None) };
        let mishap =
            sqlx::query_scalar("SELECT mishap FROM calls WHERE key = $1 AND mishap IS NOT NULL").bind(seen.key);
        mishap.fetch_optional(&mut *self.db).await?.map(|name: String| super::parsed(&name)).transpose()
    }

    /// Without turn ids, a hook that comes after the next prompt is filed under that prompt. The wire shows better.
    async fn hand_back_late_calls(&mut self, turn: &mut HostTurn) -> Result<()> {
        for told in std::mem::take(&mut turn.account.calls) {
            let earlier = match told.seen.as_ref().filter(|seen| seen.at < turn.account.at) {
                Some(seen) => self.turn_before(turn, seen.at).await?,
                None => None,
            };
            match earlier {
                Some(mut earlier) => {
                    earlier.account.calls.push(told);
                    self.save_changed(&earlier).await?;
                }
                None => turn.account.calls.push(told),
            }
        }
        Ok(())
    }

    /// Returns the wire calls that are now the turn's, and the servers with other unclaimed calls during it.
    async fn claim_wire_calls(&mut self, host: &Host, turn: &mut HostTurn) -> Result<(Vec<Unclaimed>, Vec<String>)> {
        let span = turn.account.at..=turn.account.ends_at();
        let wire = self.unclaimed_around(host, turn).await?;
        let mut open: Vec<&mut Told> = turn.account.calls.iter_mut().filter(|told| told.seen.is_none()).collect();
        let told: Vec<_> = open.iter().map(|told| (told.at, &told.call)).collect();
        let seen: Vec<WireCall> = wire.iter().map(|seen| seen.call.clone()).collect();
        let matches = matching::match_calls(host.spelling, &told, &seen, span.clone());
        let mut claimed: Vec<usize> = matches.iter().map(|&(_, place)| place).collect();
        for (told, seen) in matches {
            open[told].seen = Some(wire[seen].as_seen());
            // Only an id proves that the two names are one server's.
            let has_id = open[told].call.id.is_some() && wire[seen].call.id.is_some();
            if let Some(alias) = open[told].call.server.as_ref().filter(|_| has_id) {
                let alias = sqlx::query(
                    "INSERT INTO aliases VALUES ($1, $2, $3) ON CONFLICT (host, alias) DO UPDATE SET server = $3",
                )
                .bind(host.id)
                .bind(alias);
                alias.bind(&wire[seen].call.server).execute(&mut *self.db).await?;
            }
        }
        // Once no more hooks are due, a call that none told of is still the turn's if it quotes the turn's words.
        let words = turn.row.known.text.as_deref().map(normalize).filter(|_| turn.account.ended_at.is_some());
        for (place, seen) in wire.iter().enumerate() {
            let quotes = words.is_some() && seen.turn.known.text.as_deref().map(normalize) == words;
            if quotes && span.contains(&seen.call.at) && !claimed.contains(&place) {
                let call = HostCall { name: seen.call.tool.clone(), is_mcp: true, ..HostCall::default() };
                turn.account.calls.push(Told { at: seen.call.at, call, seen: Some(seen.as_seen()) });
                claimed.push(place);
            }
        }
        let (mut merged, mut strays) = (Vec::new(), Vec::new());
        for (place, seen) in wire.into_iter().enumerate() {
            if claimed.contains(&place) {
                sqlx::query("UPDATE calls SET joined = 1 WHERE key = $1").bind(seen.key).execute(&mut *self.db).await?;
                merged.push(seen);
            } else if span.contains(&seen.call.at) {
                strays.push(seen.call.server);
            }
        }
        Ok((merged, strays))
    }

    /// The wire calls that could be the turn's: those during it, and those near it with a told call's id or arguments.
    /// In a team's store, another home's call needs an id to show that it is.
    async fn unclaimed_around(&mut self, host: &Host, turn: &HostTurn) -> Result<Vec<Unclaimed>> {
        let query = |condition: &str, from: Millis, to: Millis| {
            let query = sqlx::query(AssertSqlSafe(format!(
                "SELECT calls.key AS call, calls.at AS call_at, server, tool, calls.host_id AS call_id, fingerprint, turns.*
                 FROM calls JOIN turns ON turns.key = calls.turn WHERE joined = 0 AND calls.writer IS NOT NULL AND {condition}"
            )));
            query.bind(from).bind(to)
        };
        let is_own = "calls.at BETWEEN $1 AND $2 AND COALESCE((SELECT home FROM writers WHERE writers.id = calls.writer), '') = $3";
        let (start, end) = (turn.account.at, turn.account.ends_at());
        let during = query(&format!("{is_own} ORDER BY calls.at LIMIT 5000"), start, end).bind(&turn.home);
        let mut rows = during.fetch_all(&mut *self.db).await?;
        for Told { call, .. } in turn.account.calls.iter().filter(|told| told.awaits_wire()) {
            if let Some(id) = &call.id {
                let named = query("calls.at + 0 BETWEEN $1 AND $2 AND calls.host_id = $3", start - SLACK, end + SLACK);
                let named = named.bind(id).fetch_all(&mut *self.db).await?;
                if !named.is_empty() {
                    rows.extend(named);
                    continue;
                }
            }
            let Some(fingerprint) = &call.fingerprint else { continue };
            for (order, from, to) in [("DESC", start - SLACK, start), ("ASC", end, end + SLACK)] {
                let alike = format!("{is_own} AND fingerprint = $4 ORDER BY calls.at {order} LIMIT {NEAREST_ALIKE}");
                rows.extend(query(&alike, from, to).bind(&turn.home).bind(fingerprint).fetch_all(&mut *self.db).await?);
            }
        }
        let mut wire = Vec::new();
        for row in rows {
            let call = WireCall {
                server: row.try_get("server")?,
                tool: row.try_get("tool")?,
                at: row.try_get("call_at")?,
                id: row.try_get("call_id")?,
                fingerprint: row.try_get("fingerprint")?,
            };
            wire.push(Unclaimed { key: row.try_get("call")?, call, turn: TurnRow::read(&row)? });
        }
        wire.sort_by_key(|seen| (seen.call.at, seen.key));
        wire.dedup_by_key(|seen| seen.key);
        wire.retain(|seen| hosts::may_be(host.id, seen.turn.host.as_deref()));
        Ok(wire)
    }

    /// The wrapped servers that the turn's own copy of its host had.
    async fn connected(&mut self, host: &Host, account: &Account) -> Result<Servers> {
        let mut rows: Vec<Connection> = Vec::new();
        for writer in &account.writers {
            // A proxy stands for those of its callers that it had at the time.
            let found = sqlx::query_as(
                "SELECT id, server, catalog, parent, parent_runs_hooks FROM writers
                 WHERE id >= $1 AND id < $1 || '/' AND host = $2
                   AND (id = $1 OR opened_at <= $4 AND COALESCE(closed_at, $3) >= $3)
                 ORDER BY seen_at",
            );
            let found = found.bind(writer).bind(host.id).bind(account.at).bind(account.last_at);
            rows.extend(found.fetch_all(&mut *self.db).await?);
        }
        let parents: Vec<_> =
            rows.iter().map(|row| (row.3.and_then(|pid| u32::try_from(pid).ok()), row.4 != 0)).collect();
        let (process, is_own) =
            matching::own_connections(if host.is_terminal { &account.lineage } else { &[] }, &parents);
        let mut servers = Servers::new();
        for ((writer, server, catalog, _, runs_hooks), _) in
            rows.into_iter().zip(is_own).filter(|(row, is_own)| *is_own || process_of(&row.0) != row.0)
        {
            if process.is_some() && runs_hooks == 0 {
                sqlx::query("UPDATE writers SET parent_runs_hooks = 1 WHERE id = $1")
                    .bind(writer)
                    .execute(&mut *self.db)
                    .await?;
            }
            let catalog = self.catalog_for(&server, catalog.as_deref(), None).await?;
            servers.insert(server, catalog);
        }
        Ok(servers)
    }

    async fn all_servers(&mut self) -> Result<Servers> {
        let rows: Vec<(String, String)> = sqlx::query_as("SELECT name, catalog FROM servers WHERE catalog IS NOT NULL")
            .fetch_all(&mut *self.db)
            .await?;
        let mut servers = Servers::new();
        for (server, catalog) in rows {
            servers.insert(server, self.catalogs.get(&mut self.db, Some(&catalog)).await?);
        }
        Ok(servers)
    }
}

impl Unclaimed {
    fn as_seen(&self) -> Seen {
        Seen { key: self.key, at: self.call.at, server: self.call.server.clone(), tool: self.call.tool.clone() }
    }
}

/// Turns a host's names into `wrap`'s.
struct Names<'a> {
    host: &'a Host,
    known: &'a Servers,
    aliases: &'a HashMap<String, String>,
    /// History also tells of servers that have never been wrapped.
    trusts_unknown: bool,
}

impl Names<'_> {
    fn server(&self, alias: &str) -> Option<String> {
        let is_spelt =
            |server: &&String| *server == alias || (self.host.spelling)(&format!("mcp__{alias}__t"), server, "t");
        let learnt = || self.aliases.get(alias).filter(|server| self.known.contains_key(*server));
        self.known.keys().find(is_spelt).or_else(learnt).cloned().or_else(|| self.trusts_unknown.then(|| alias.into()))
    }

    /// The server and tool of a call; absent for one that went elsewhere. A call that the user denied never reached
    /// the wire, and was the host's choice all the same.
    fn resolve(&self, told: &Told) -> Option<(String, String)> {
        let call = &told.call;
        if let Some(seen) = &told.seen {
            return Some((seen.server.clone(), seen.tool.clone()));
        }
        let listed = || {
            let catalogs = self.known.iter().filter_map(|(server, catalog)| Some((server, catalog.as_ref()?)));
            catalogs.flat_map(|(server, catalog)| catalog.tools().iter().map(move |tool| (server, &tool.name)))
        };
        let is_bare = |tool: &str| call.server.is_none() && call.name == tool;
        let mut named = listed().filter(|(server, tool)| {
            call.is_mcp && (matching::names(self.host.spelling, call, server, tool) || is_bare(tool))
        });
        if let (Some((server, tool)), None) = (named.next(), named.next()) {
            return Some((server.clone(), tool.clone()));
        }
        let alias = call.server.as_deref()?;
        let server = self.server(alias)?;
        let bare = call
            .name
            .strip_prefix("mcp__")
            .and_then(|rest| rest.split_once("__"))
            .map_or(call.name.as_str(), |(_, tool)| tool);
        let is_spelt = |tool: &str| tool == bare || (self.host.spelling)(&call.name, alias, tool);
        let tool = listed().find(|(own, tool)| **own == server && is_spelt(tool)).map_or(bare, |(_, tool)| tool);
        Some((server.clone(), tool.to_owned()))
    }
}
