//! The turns whose right tool a person has shown. They count as examples, which are made from them afresh at each reading.

use crate::routing::Millis;
use crate::routing::judge::right::Ground;
use crate::routing::model::examples::{Example, Examples, Expects};
use crate::routing::model::operation::Choice;
use crate::routing::model::records::{Draft, Key, PairRecord, TurnRecord};
use crate::routing::stats::counted::CountedPair;
use crate::routing::stats::rollup::Filter;

/// A longer message is no short request, in bytes.
const LONGEST: usize = 300;

impl TurnRecord {
    /// When a person showed the right tool, if the turn may be an example. It is asked of every turn that is saved.
    pub fn teaches_since(&self) -> Option<Millis> {
        let shown_at = |pair: &PairRecord| {
            let mut details = pair.replays.iter().map(|replay| &replay.assessment.detail);
            let is_corrected = details.any(|detail| detail.is_plain_correction && detail.corrected_to.is_some());
            pair.label.as_ref().map(|label| label.at).or(is_corrected.then_some(self.at))
        };
        if self.text()?.len() > LONGEST {
            return None;
        }
        self.pairs.iter().filter_map(shown_at).max()
    }
}

/// Adds the examples that some turns give. `stands_alone` says whether a message is a plain request by itself.
pub fn add_examples(draft: &mut Draft, keys: &[Key], stands_alone: fn(&str) -> bool, examples: &mut Examples) {
    for turn in draft.turns(keys) {
        let Some(text) = turn.text().filter(|text| stands_alone(text)) else { continue };
        let mut pairs = turn.counted(&Filter::default());
        pairs.retain(is_shown_by_person);
        pairs.dedup_by(|one, other| one.server == other.server);
        for pair in &pairs {
            let Some(catalog) = draft.catalog_for(&pair.server, pair.catalog.as_deref(), None) else { continue };
            let Some((name, expects)) = lesson(pair) else { continue };
            if let Some(tool) = catalog.tool(name) {
                examples.add(Examples::key_of(tool), [Example { text: text.into(), expects, turn: Some(turn.key) }]);
            }
        }
    }
}

/// A correction that only a language model has read into a message is no person's word.
fn is_shown_by_person(pair: &CountedPair) -> bool {
    let is_shown = match pair.right().map(|right| right.ground) {
        Some(Ground::Label) => true,
        Some(Ground::Correction) => pair.detail.is_plain_correction,
        _ => false,
    };
    is_shown && pair.is_evidence() && !pair.is_follow_up()
}

/// A request that needed no tool is a near miss of the tool that was wrongly called or picked for it.
fn lesson(pair: &CountedPair) -> Option<(&str, Expects)> {
    Some(match pair.right()?.tool.map(Choice::parse) {
        Some(Choice { tool, operation: Some(operation) }) => (tool, Expects::Operation(operation.into())),
        Some(Choice { tool, operation: None }) => (tool, Expects::Tool),
        None => (Choice::parse(pair.host_choice().or(pair.shadow_pick.as_deref())?).tool, Expects::Nothing),
    })
}
