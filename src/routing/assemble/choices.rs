//! Turns calls into steps, with the operation or the dispatcher's tool that each one chose.

use super::Assembler;
use crate::routing::judge::conversation::{CallFailure, Step};
use crate::routing::model::operation::Chosen;
use crate::routing::model::records::{Key, TurnRecord};

impl Assembler<'_, '_> {
    /// Reads what a call of `turn` chose, if the catalogue is there. Only the home that made the hashes has their key.
    pub(super) fn resolve_choice(&mut self, turn: &TurnRecord, server: &str, tool: &str, chosen: &mut Chosen) {
        let context = self.draft.context;
        let Some(key) = context.key.filter(|_| chosen.is_pending() && turn.home == context.home) else { return };
        if let Some(catalog) = super::fitting::catalog(self.draft, turn, server, Some(tool)) {
            chosen.resolve(key, &catalog, tool);
        }
    }

    /// Does so for each call on the wire, and for each loose one.
    pub(super) fn resolve_choices(&mut self, key: Key) {
        let Some(turn) = self.draft.turn(key).filter(|turn| turn.has_pending_choice()) else { return };
        let mut calls = turn.calls.clone();
        for call in &mut calls {
            if let Some(server) = &call.server {
                self.resolve_choice(&turn, server, &call.tool, &mut call.chosen);
            }
        }
        drop(turn);
        if let Some(turn) = self.draft.turn_mut(key) {
            turn.calls = calls;
        }
    }
}

/// A dispatcher's call counts as the tool that it ran.
pub(super) fn step(server: Option<&str>, tool: &str, chosen: &Chosen, failure: Option<CallFailure>) -> Step {
    let mut step = Step { failure, operation: chosen.operation.clone(), ..Step::new(server, tool) };
    if let Some(target) = &chosen.tool {
        step.through = Some(std::mem::replace(&mut step.tool, target.clone()));
    }
    step
}
