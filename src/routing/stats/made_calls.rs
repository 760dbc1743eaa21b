//! Every call to a server, once. The wire counts all that it saw, and a host's report only the rest.

use crate::routing::Millis;
use crate::routing::assemble::reported::ReportedTurn;
use crate::routing::judge::conversation::{CallFailure, Step};
use crate::routing::model::records::TurnRecord;

/// Some calls to one server.
#[derive(Debug, Clone, Copy)]
pub struct CallSum {
    pub calls: u64,
    pub failed: u64,
    pub last_at: Millis,
}

/// A call whose ending the wire has not seen: it is still running, or it never was on the wire.
pub struct OtherCall<'a> {
    pub server: &'a str,
    pub at: Millis,
    pub has_failed: bool,
}

impl<'a> OtherCall<'a> {
    fn new(server: Option<&'a str>, at: Millis, failure: Option<CallFailure>) -> Option<Self> {
        Some(Self { server: server?, at, has_failed: failure.is_some_and(CallFailure::is_error) })
    }

    fn of_step(step: &'a Step, at: Millis) -> Option<Self> {
        Self::new(step.server.as_deref(), at, step.failure)
    }
}

impl TurnRecord {
    pub fn other_calls(&self) -> Vec<OtherCall<'_>> {
        if let Some(reported) = &self.reported {
            return if self.has_partial_steps { self.beyond_wire(reported) } else { self.off_wire(reported) };
        }
        let mut others = Vec::new();
        for call in &self.calls {
            let is_other = if self.writer.is_some() {
                call.outcome.is_none() && !call.is_continued
            } else {
                // A posted call is looked for on the wire only if the turn is measured for its server.
                !call.is_joined && call.server.as_ref().is_some_and(|server| self.pair(server).is_some())
            };
            if is_other {
                others.extend(OtherCall::new(call.server.as_deref(), call.at, call.failure));
            }
        }
        others
    }

    /// Only a call's step has routewatch's name for its server. A purged call has no name on either side, and has lost its place.
    fn off_wire(&self, reported: &ReportedTurn) -> Vec<OtherCall<'_>> {
        let mut calls: Vec<_> = reported.calls.iter().filter(|own| !own.call.name.is_empty()).collect();
        calls.sort_by_key(|own| own.order());
        let steps = self.steps.iter().filter(|step| !step.tool.is_empty());
        let off_wire = steps.zip(calls).filter(|(_, own)| own.on_wire.is_none());
        off_wire.filter_map(|(step, own)| OtherCall::of_step(step, own.at)).collect()
    }

    /// An earlier release's steps are not in the order of their calls, so only their number can be set against the wire's.
    fn beyond_wire(&self, reported: &ReportedTurn) -> Vec<OtherCall<'_>> {
        let mut others = Vec::new();
        for server in self.pairs.iter().map(|pair| &pair.server) {
            let on_wire = reported.calls.iter().flat_map(|own| &own.on_wire).filter(|wire| wire.server == *server);
            let steps = self.steps.iter().filter(|step| step.is_on(server)).skip(on_wire.count());
            others.extend(steps.filter_map(|step| OtherCall::of_step(step, self.at)));
        }
        others
    }
}
