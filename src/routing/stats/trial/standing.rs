//! What a turn is worth in a trial, where people outrank the shadow.
//!
//! The shadow reads the overlay's text in both arms. So where the old and the new text send a request to different
//! tools, it sides with the new one, whichever is right.

use crate::routing::judge::right::Ground;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::turn::Route;
use crate::routing::stats::counted::CountedPair;
use crate::routing::stats::rates::Rate;

/// What a turn's place in one rate rests on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing {
    /// Only the shadow says that the turn is at fault.
    Accused,
    /// Only the shadow says that the turn is not at fault.
    Passed,
    /// The shadow blamed a host that a person says was right.
    Acquitted,
    Settled,
}

impl CountedPair {
    /// The verdict that follows from a label or a correction, if the turn has either.
    fn peoples_verdict(&self) -> Option<Verdict> {
        let is_called = !self.calls.is_empty();
        let Some(right) = self.right().filter(|right| right.ground > Ground::Agreement).map(|right| right.tool) else {
            return (self.is_corrected && is_called).then_some(Verdict::Disagree);
        };
        Some(match (right, self.host_found(right)) {
            (None, true) => Verdict::AgreeNone,
            (None, false) => Verdict::Unclaimed,
            (Some(_), true) => Verdict::Agree,
            (Some(_), false) if is_called => Verdict::Disagree,
            (Some(_), false) if self.route == Some(Route::Elsewhere) => Verdict::Bypassed,
            (Some(_), false) => Verdict::Missed,
        })
    }

    /// The pair with the verdict that people's word gives it. A turn that no shadow has judged stays out of the rates.
    pub fn as_people_say(&self) -> Self {
        let mut pair = self.clone();
        if let Some(verdict) = self.peoples_verdict() {
            pair.verdict = self.verdict.and(Some(verdict));
            pair.is_corrected &= verdict.is_dispute();
        }
        pair
    }

    pub fn standing(&self, rate: Rate) -> Standing {
        let by_shadow = self.observation().and_then(|(class, _)| rate.counts(class));
        match (by_shadow, self.peoples_verdict()) {
            // Corrections do not depend on either text.
            _ if rate.definition().needs_next_turn => Standing::Settled,
            (Some(true), None) => Standing::Accused,
            (Some(false), None) => Standing::Passed,
            (Some(true), Some(verdict)) if !verdict.is_dispute() => Standing::Acquitted,
            _ => Standing::Settled,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_or_a_correction_outranks_the_shadow() {
        use Verdict::*;
        for (calls, shadows, label, corrected_to, expected) in [
            (&["a"][..], Disagree, None, None, (Disagree, Standing::Accused)),
            (&["a"], Agree, None, None, (Agree, Standing::Passed)),
            (&["a"], Disagree, Some(Some("a")), None, (Agree, Standing::Acquitted)),
            (&["a"], Agree, Some(Some("b")), None, (Disagree, Standing::Settled)),
            (&["a(x)"], Agree, Some(Some("a(y)")), None, (Disagree, Standing::Settled)),
            (&["a"], Agree, None, Some("b"), (Disagree, Standing::Settled)),
            (&["a"], Agree, Some(Some("a")), Some("b"), (Agree, Standing::Settled)),
            (&["b", "a(x)"], Agree, Some(Some("a")), Some("a(x)"), (Disagree, Standing::Settled)),
            (&["a"], Unsure, Some(None), None, (Unclaimed, Standing::Settled)),
            (&[], Missed, Some(None), None, (AgreeNone, Standing::Settled)),
            (&[], AgreeNone, Some(Some("a")), None, (Missed, Standing::Settled)),
        ] {
            let mut pair = CountedPair::example(calls, Some("a"), Some(shadows));
            pair.label = label.and_then(|tool| pair.with_label(tool).label);
            pair.detail.corrected_to = corrected_to.map(Into::into);
            assert_eq!(
                (pair.as_people_say().verdict.unwrap(), pair.standing(Rate::Disagreement)),
                expected,
                "{pair:?}"
            );
        }
    }
}
