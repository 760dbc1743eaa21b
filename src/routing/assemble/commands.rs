//! Gives each of a turn's servers the runs of its twins, and forgets those of any other program.

use super::Assembler;
use super::reconcile::Report;
use super::reported::ReportedTurn;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::{PairRecord, State};
use crate::routing::model::twins::{self, Runs};

impl Assembler<'_, '_> {
    pub(super) fn count_commands(&mut self, Report { turn, reported, .. }: &mut Report) {
        if reported.calls.iter().all(|own| own.call.commands.is_empty()) {
            return;
        }
        // Only the home that made the hashes has their key.
        let key = self.draft.context.key.filter(|_| turn.home == self.draft.context.home);
        let Some(turn) = self.draft.turn_mut(turn.key) else { return };
        for pair in &mut turn.pairs {
            for &twin in twins::of(&pair.server) {
                let Some(hash) = key.map(|key| twins::hashed(key, twin)) else { break };
                for own in &mut reported.calls {
                    if let Some(count) = own.call.commands.remove(&hash) {
                        own.call.commands.insert(twin.into(), count);
                    }
                }
            }
            pair.commands = runs_for(&pair.server, reported.calls.iter().map(|own| &own.call));
        }
        // Until a turn has ended, the wire may yet show another server.
        if turn.identity.source.traits().is_whole || turn.pairs.iter().any(|pair| pair.state != State::Open) {
            forget_others(reported, &turn.pairs);
        }
    }
}

/// The runs of a server's twins in some calls. A command that failed or was stopped did not do its work.
pub(super) fn runs_for<'c>(server: &str, calls: impl Iterator<Item = &'c HostCall>) -> Runs {
    let (mut runs, mut own) = (Runs::new(), None);
    for (name, count) in calls.filter(|call| call.failure.is_none()).flat_map(|call| &call.commands) {
        if own.get_or_insert_with(|| twins::of(server)).contains(&name.as_str()) {
            *runs.entry(name.clone()).or_default() += count;
        }
    }
    runs
}

/// Leaves in a report only the commands that its turn's pairs count.
pub fn forget_others(reported: &mut ReportedTurn, pairs: &[PairRecord]) {
    for own in &mut reported.calls {
        own.call.commands.retain(|name, _| pairs.iter().any(|pair| pair.commands.contains_key(name)));
    }
}
