//! Sets a host's account of a turn against the wire, and makes the turn's pairs from it. It is done afresh whenever
//! either side has news, so the order in which events arrive does not matter.

use std::collections::BTreeSet;

use super::connected::Connected;
use super::names::{Names, Servers};
use super::reported::{GRACE, ReportedTurn};
use super::{Assembler, choices};
use crate::routing::Millis;
use crate::routing::judge::conversation::{CallFailure, Step};
use crate::routing::judge::verdict::Skip;
use crate::routing::model::records::{HostTraits, Key, LastCall, PairRecord, TurnRecord};
use crate::routing::privacy::forgetting;

impl Assembler<'_, '_> {
    pub(super) fn reconcile(&mut self, key: Key) {
        let Some(turn) = self.draft.turn(key) else { return };
        // Without its prompt the account adds nothing to the wire, whose turns stand. Nor can that of an unknown host.
        let Some(mut reported) = turn.reported.clone().filter(|reported| reported.is_prompted) else { return };
        let Some(host) = turn.host.as_deref().zip(self.draft.context.host(turn.host.as_deref())) else { return };

        let claims = self.claim_wire_calls(host, &turn, &mut reported);
        self.hand_back_late_calls(&turn, &mut reported);
        self.put_pairs(host, &turn, &mut reported, &claims.strays);
        for seen in claims.claimed {
            let owner = self.turn_before(&turn, seen.at).unwrap_or(key);
            if let Some(call) = self.draft.turn_mut(seen.key).map(|seen_turn| &mut seen_turn.calls[seen.place]) {
                (call.is_joined, call.reported_by) = (true, Some(owner));
            }
            self.merge(seen.key, owner);
            // Other turns may have taken this call for a stray.
            if turn.identity.source.traits().is_stepwise {
                self.recheck_later(&turn.home, seen.at, seen.at, false);
            }
        }
        if reported.is_excluded() {
            forgetting::drop_text(self.draft, key);
        }
        if let Some(turn) = self.draft.turn_mut(key) {
            turn.reported = Some(reported);
        }
        self.stale.remove(&key);
    }

    /// Without turn ids, a hook that comes after the next prompt is filed under that prompt. This gives the turn that was
    /// under way when a call that is older than `turn` was on the wire.
    fn turn_before(&mut self, turn: &TurnRecord, at: Millis) -> Option<Key> {
        if turn.identity.id.is_some() || at >= turn.at {
            return None;
        }
        let session = [turn.home.as_str(), turn.host.as_deref()?, turn.session()?];
        self.latest_hooked(session, |earlier| earlier.at <= at).map(|earlier| earlier.key)
    }

    fn hand_back_late_calls(&mut self, turn: &TurnRecord, reported: &mut ReportedTurn) {
        for told in std::mem::take(&mut reported.calls) {
            match told.on_wire.as_ref().and_then(|seen| self.turn_before(turn, seen.at)) {
                Some(earlier) => self.amend_account(earlier, |earlier| earlier.calls.push(told)),
                None => reported.calls.push(told),
            }
        }
    }

    /// The turn gets a pair for each server that it called, or could have.
    fn put_pairs(
        &mut self,
        (id, host): (&str, HostTraits),
        turn: &TurnRecord,
        reported: &mut ReportedTurn,
        strays: &[String],
    ) {
        let is_history = turn.identity.source.traits().is_history;
        let Connected { ambiguous, servers: known, offered: mut watched, arms } = match is_history {
            true => Connected { servers: self.all_servers(), ..Connected::default() },
            false => self.connected((id, host), turn, reported),
        };
        let mut names =
            Names { spelling: host.spelling, known, aliases: self.draft.aliases(id), trusts_unknown: is_history };
        let unwrapped = if is_history { Vec::new() } else { self.add_unwrapped(turn, reported, &mut names) };
        let steps = self.steps(turn, reported, &names);
        let builtins = reported.calls.iter().filter(|told| !told.call.is_mcp).map(|told| &told.call.name);
        self.note_builtins(turn.key, Some(id), builtins);

        watched.extend(reported.offered.iter().filter_map(|alias| names.server(alias)));
        watched.extend(unwrapped.iter().filter(|(_, was_known)| *was_known).map(|(server, _)| server.clone()));
        // Where a failed call reaches no hook, an unclaimed one during the turn may be the turn's own.
        let is_in_doubt = |server: &String| {
            host.misses_failed_calls && (strays.contains(server) || (steps.is_empty() && !strays.is_empty()))
        };
        let uncalled = watched.iter().filter(|server| turn.had_text() && !is_in_doubt(server));
        let servers: BTreeSet<String> = steps.iter().flat_map(|step| &step.server).chain(uncalled).cloned().collect();
        servers.iter().for_each(|server| self.draft.note_server(server, None));

        let is_unfinished = reported.has_gap || (steps.is_empty() && !reported.is_stopped);
        let Some(turn) = self.draft.turn_mut(turn.key) else { return };
        let (has_text, had_text) = (turn.text().is_some(), turn.had_text());
        let has_other_text = |pair: &PairRecord| if pair.skipped == Some(Skip::NoText) { has_text } else { !had_text };
        turn.reopen(|pair| pair.is_unfinished != is_unfinished || has_other_text(pair));
        turn.set_steps(steps, reported.is_stopped);
        let pair = |server: &String| {
            // History stays out of the counters, which tell what is happening now.
            let new =
                || PairRecord { is_counted: is_history, is_replay_counted: is_history, ..PairRecord::open(server) };
            let pair = turn.pair(server).cloned().unwrap_or_else(new);
            // Only the wire shows which catalogue the host had.
            let is_wrapped = !is_history && unwrapped.iter().all(|(own, _)| own != server);
            let listed =
                names.known.get(server).and_then(Option::as_ref).filter(|_| is_wrapped && !ambiguous.contains(server));
            let catalog = pair.catalog.clone().or(listed.map(|catalog| catalog.hash().into()));
            // The wire knows best, and has told the pair when the two were merged.
            let is_on_wire = reported.calls.iter().flat_map(|told| &told.on_wire).any(|seen| seen.server == *server);
            let connected = arms.get(server).cloned().flatten();
            let was_sent_list = connected.as_ref().is_none_or(|arm| !arm.is_in_doubt);
            let arm = pair.arm.as_ref().filter(|_| is_on_wire).map(|arm| arm.of_turn(was_sent_list)).or(connected);
            let is_watched = watched.contains(server) && pair.last_call != LastCall::Unscored;
            PairRecord { catalog, arm, is_watched, is_unfinished, ..pair }
        };
        let pairs: Vec<PairRecord> = servers.iter().map(pair).collect();
        turn.revision += u32::from(!turn.pairs.iter().map(|pair| &pair.server).eq(&servers));
        turn.pairs = pairs;
        turn.ends_at = if is_history || !turn.is_open() { 0 } else { reported.ends_at() + GRACE };
    }

    fn steps(&mut self, turn: &TurnRecord, reported: &mut ReportedTurn, names: &Names) -> Vec<Step> {
        let mut calls: Vec<_> = reported.calls.iter_mut().collect();
        calls.sort_by_key(|told| told.on_wire.as_ref().map_or((told.at, 0, 0), |seen| (seen.at, seen.key, seen.place)));
        let mut steps = Vec::new();
        for told in calls {
            let Some((server, tool)) = names.resolve(told) else {
                steps.push(Step { failure: told.call.failure, ..Step::new(None, &told.call.name) });
                continue;
            };
            self.resolve_choice(turn, &server, &tool, &mut told.call.chosen);
            let seen = told.on_wire.as_ref().and_then(|seen| Some((self.draft.turn(seen.key)?, seen.place)));
            let on_wire = seen.as_ref().and_then(|(seen, place)| seen.calls.get(*place));
            // Another hook may have rewritten the arguments, so the wire knows best.
            let chosen = on_wire.map(|call| &call.chosen).filter(|chosen| chosen.is_known());
            let mut failure = on_wire.and_then(|call| call.failure).or(told.call.failure);
            // A call that was announced, to a server whose wire never had it, was denied.
            if !names.trusts_unknown && told.on_wire.is_none() && told.call.is_only_announced() {
                failure.get_or_insert(CallFailure::Stopped);
            }
            steps.push(Step { failure, ..choices::step(Some(&server), &tool, chosen.unwrap_or(&told.call.chosen)) });
        }
        steps
    }

    fn all_servers(&mut self) -> Servers {
        let names = self.draft.server_names().into_iter();
        let servers = names.map(|server| (server.clone(), super::fitting::every_tool(self.draft, &server)));
        servers.filter(|(_, catalog)| catalog.is_some()).collect()
    }
}
