//! Sets a host's report of a turn against the wire, and makes the turn's steps and pairs from it. This is done afresh
//! whenever either side has news, so the order in which events arrive does not matter.

use std::collections::BTreeSet;

use super::names::{Names, Server};
use super::reported::{GRACE, ReportedTurn};
use super::{Assembler, choices, searches};
use crate::routing::Millis;
use crate::routing::judge::conversation::{CallFailure, Step};
use crate::routing::judge::verdict::Skip;
use crate::routing::model::records::{HostTraits, Key, LastCall, PairRecord, TurnRecord};
use crate::routing::model::skills;
use crate::routing::privacy::forgetting;

/// A turn as it was stored, its host, and the copy of its report that is being brought up to date.
pub(super) struct Report<'t> {
    pub turn: &'t TurnRecord,
    pub host_id: &'t str,
    pub host: HostTraits,
    pub reported: Box<ReportedTurn>,
}

impl Assembler<'_, '_> {
    pub(super) fn reconcile(&mut self, key: Key) {
        let Some(turn) = self.draft.turn(key) else { return };
        // Without its prompt the report adds nothing to the wire, whose turns stand. Nor can that of an unknown host.
        let Some(reported) = turn.reported.clone().filter(|reported| reported.is_prompted) else { return };
        let Some((host_id, host)) = turn.host.as_deref().zip(self.draft.context.host(turn.host.as_deref())) else {
            return;
        };
        let mut report = Report { turn: &turn, host_id, host, reported };

        let (matched, strays) = self.match_wire_calls(&mut report);
        for own in std::mem::take(&mut report.reported.calls) {
            match own.on_wire.as_ref().and_then(|wire| self.turn_before(&turn, wire.at)) {
                Some(earlier) => self.amend_report(earlier, |earlier| earlier.calls.push(own)),
                None => report.reported.calls.push(own),
            }
        }
        self.match_skills(&mut report);
        self.put_pairs(&mut report, &strays);
        self.count_commands(&mut report);
        for wire in matched {
            let owner = self.turn_before(&turn, wire.at).unwrap_or(key);
            if let Some(call) = self.call_mut(wire.key, wire.place) {
                call.is_joined = true;
                call.reported_by = Some(owner);
            }
            self.merge(wire.key, owner);
            // Other turns may have taken this call for a stray.
            if turn.identity.source.traits().is_stepwise {
                self.recheck_later(&turn.home, wire.at..=wire.at, false);
            }
        }
        if report.reported.is_excluded() {
            forgetting::drop_text(self.draft, key);
        }
        if let Some(turn) = self.draft.turn_mut(key) {
            turn.reported = Some(report.reported);
        }
        self.stale.remove(&key);
    }

    /// Without turn ids, a hook that comes after the next prompt is filed under that prompt. This gives the turn that was
    /// under way when a call that is older than `turn` was on the wire.
    fn turn_before(&mut self, turn: &TurnRecord, at: Millis) -> Option<Key> {
        if turn.identity.id.is_some() || at >= turn.at {
            return None;
        }
        self.latest_in_session(turn, |earlier| earlier.at <= at).map(|earlier| earlier.key)
    }

    /// The turn gets a pair for each server that it called, or could have.
    fn put_pairs(&mut self, report: &mut Report, strays: &[String]) {
        let names = self.names(report);
        let steps = self.steps(report, &names);
        let Report { turn, host_id, host, reported } = report;
        let builtins = reported.calls.iter().filter(|own| !own.call.is_mcp).map(|own| &own.call.name);
        self.note_builtins(turn.key, Some(host_id), builtins);

        let mut watched: BTreeSet<String> = reported.offered.iter().filter_map(|alias| names.server(alias)).collect();
        watched.extend(names.servers.iter().filter(|(_, server)| server.is_offered).map(|(name, _)| name.clone()));
        if reported.skills.list.is_some() {
            watched.insert(skills::SERVER.into());
        }
        // Where a failed call reaches no hook, an unmatched one during the turn may be the turn's own.
        let is_in_doubt = |server: &String| {
            host.misses_failed_calls && (strays.contains(server) || (steps.is_empty() && !strays.is_empty()))
        };
        // In history a slash command's work counts too, since its calls do.
        let is_request = turn.had_text() || (turn.identity.source.traits().is_history && !steps.is_empty());
        let uncalled = watched.iter().filter(|server| is_request && !is_in_doubt(server));
        let servers: BTreeSet<String> = steps.iter().flat_map(|step| &step.server).chain(uncalled).cloned().collect();
        servers.iter().for_each(|server| self.draft.note_server(server, None));

        let is_unfinished = reported.has_gap || (steps.is_empty() && !reported.is_stopped);
        let Some(turn) = self.draft.turn_mut(turn.key) else { return };
        let (traits, has_text, had_text) = (turn.identity.source.traits(), turn.text().is_some(), turn.had_text());
        let has_other_text = |pair: &PairRecord| if pair.skipped == Some(Skip::NoText) { has_text } else { !had_text };
        turn.reopen(|pair| pair.is_unfinished != is_unfinished || has_other_text(pair));
        let name_lists = names.uncatalogued(&reported.name_lists);
        turn.reopen(|pair| has_text && pair.name_list.as_ref() != name_lists.get(&pair.server));
        turn.set_steps(steps, reported.is_stopped);
        let pair = |name: &String| {
            // History stays out of the counters, which tell what is happening now.
            let is_counted = traits.is_history;
            let new = || PairRecord { is_counted, is_replay_counted: is_counted, ..PairRecord::open(name) };
            let (pair, server) = (turn.pair(name).cloned().unwrap_or_else(new), names.servers.get(name));
            let listed = server.filter(|server| server.is_listed).and_then(|server| server.catalog.as_ref());
            let catalog = match name.as_str() {
                skills::SERVER => reported.skills.list.clone(),
                _ => pair.catalog.clone().or_else(|| Some(listed?.hash().into())),
            };
            // The wire knows best, and gave the pair its arm when the two were merged.
            let is_on_wire = reported.calls.iter().flat_map(|own| &own.on_wire).any(|wire| wire.server == *name);
            let arm = match (&pair.arm, server.and_then(Server::arm)) {
                (Some(arm), connected) if is_on_wire => Some(arm.of_turn(connected.is_none_or(|own| !own.is_in_doubt))),
                (_, connected) => connected.cloned(),
            };
            let is_watched = watched.contains(name) && pair.last_call != LastCall::Unscored;
            let name_list =
                if pair.replays.is_empty() { name_lists.get(name) } else { pair.name_list.as_ref() }.cloned();
            PairRecord { catalog, name_list, arm, is_watched, is_unfinished, ..pair }
        };
        let pairs: Vec<PairRecord> = servers.iter().map(pair).collect();
        turn.revision += u32::from(!turn.pairs.iter().map(|pair| &pair.server).eq(&servers));
        turn.pairs = pairs;
        searches::settle(turn, reported, &names, &watched);
        turn.ends_at = if traits.is_whole || !turn.is_open() { 0 } else { reported.ends_at() + GRACE };
    }

    fn steps(&mut self, Report { turn, reported, .. }: &mut Report, names: &Names) -> Vec<Step> {
        let list = reported.skills.list.as_ref().and_then(|hash| self.draft.catalog(hash));
        // Where a transcript has no list, its reader has kept only the names that the host accepted.
        let is_skill = |name: &&String| list.as_ref().map_or(names.trusts_unknown, |list| skills::is_known(list, name));
        let mut calls: Vec<_> = reported.calls.iter_mut().collect();
        // A history has its calls in order, while their times may not be comparable with the wire's.
        let is_history = turn.identity.source.traits().is_history;
        calls.sort_by_key(|own| if is_history { (own.at, 0, 0) } else { own.order() });
        let mut steps = Vec::new();
        for own in calls {
            if let Some(skill) = own.call.skill.as_ref().filter(is_skill) {
                steps.push(Step { failure: own.call.failure, ..Step::new(Some(skills::SERVER), skill) });
                continue;
            }
            let Some((server, tool)) = names.resolve(own) else {
                steps.push(Step { failure: own.call.failure, ..Step::new(None, &own.call.name) });
                continue;
            };
            self.resolve_choice(turn, &server, &tool, &mut own.call.chosen);
            let found = own.on_wire.as_ref().and_then(|wire| self.call_at(wire));
            let on_wire = found.as_ref().map(|found| found.call());
            // Another hook may have rewritten the arguments, so the wire knows best.
            let chosen = on_wire.map(|call| &call.chosen).filter(|chosen| chosen.is_known());
            let mut failure = on_wire.and_then(|call| call.failure).or(own.call.failure);
            // A call that was announced, to a server whose wire never had it, was denied.
            if !names.trusts_unknown && own.on_wire.is_none() && own.call.is_only_announced() {
                failure.get_or_insert(CallFailure::Stopped);
            }
            steps.push(choices::step(Some(&server), &tool, chosen.unwrap_or(&own.call.chosen), failure));
        }
        steps
    }
}
