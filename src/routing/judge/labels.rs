//! A person's word on which tool was right.

use crate::routing::model::operation::Choice;
use crate::routing::model::records::{Draft, Key, Label};

/// Gives a pair a tool or one of its operations as its label, or none of the tools, or takes its label away. It returns
/// false if there is no such pair, or if its server has never offered that choice.
pub fn label(draft: &mut Draft, key: Key, server: &str, label: Option<Label>) -> bool {
    let Some(turn) = draft.turn(key) else { return false };
    let Some(listed) = turn.pair(server).map(|pair| pair.catalog.clone()) else { return false };
    // A trial's overlay may hide a tool that this turn's host could call.
    let is_called = |name: &str| {
        turn.steps.iter().any(|step| step.is_on(server) && (step.tool == name || step.choice() == Choice::parse(name)))
    };
    let uncalled = label.as_ref().and_then(|label| label.tool.as_deref()).filter(|name| !is_called(name));
    let catalogs = [draft.catalog_for(server, listed.as_deref(), None), draft.catalog_for(server, None, None)];
    if uncalled.is_some_and(|tool| catalogs.iter().flatten().all(|catalog| catalog.tool_of(tool).is_none())) {
        return false;
    }
    draft.turn_mut(key).and_then(|turn| turn.pair_mut(server)).map(|pair| pair.label = label).is_some()
}
