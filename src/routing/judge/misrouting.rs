//! What went wrong in a turn: by its right tool where that is known, and otherwise by the shadow's word.

use super::conversation::Step;
use super::right::{Ground, Right, may_be_same};
use super::verdict::{Skip, Verdict};
use crate::routing::model::turn::Route;
use crate::routing::stats::counted::CountedPair;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Basis {
    Shadow,
    /// A person has said that the host was right, so it was the descriptions that misled the shadow.
    Misled,
    Correction,
    Label,
}

/// What took the right tool's place.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Instead {
    /// Another tool of the same server, or another operation of the same tool.
    Sibling(String),
    /// A built-in tool or another server's, where it is known which.
    Outsider(Option<Step>),
    Nothing,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Misrouting {
    /// The host did not go to the right tool.
    Displaced { right: String, instead: Instead },
    /// The host called this tool, though none of the server's fits.
    Unclaimed(String),
}

impl CountedPair {
    /// Whether the pair can say anything about routing. A call that the server refused for its credentials cannot,
    /// nor can a skill that the user typed.
    pub fn is_evidence(&self) -> bool {
        !matches!(self.skipped, Some(Skip::Refused | Skip::Typed))
    }

    /// What went wrong in the turn, if anything did, and who says so.
    pub fn misrouting(&self) -> Option<(Misrouting, Basis)> {
        // Names alone do not tell one of a server's tools from another.
        if self.is_by_names() && !self.calls.is_empty() {
            return None;
        }
        let displaced = |right: &str| Misrouting::Displaced { right: right.into(), instead: self.instead(right) };
        let unclaimed = || self.calls.first().cloned().map(Misrouting::Unclaimed);
        let by_shadow = || match self.verdict? {
            Verdict::Unclaimed if !self.detail.follows_up => unclaimed(),
            verdict if verdict.is_fault() => self.shadow_pick.as_deref().map(displaced),
            _ => None,
        };
        let by_person = |tool: Option<&str>| tool.map(displaced).or_else(unclaimed);
        match self.right() {
            None => Some((by_shadow()?, Basis::Shadow)),
            Some(Right { ground: Ground::Agreement, .. }) => None,
            Some(Right { tool, ground: Ground::Correction }) => Some((by_person(tool)?, Basis::Correction)),
            Some(Right { tool, .. }) if self.host_found(tool) => Some((by_shadow()?, Basis::Misled)),
            Some(Right { tool, .. }) => Some((by_person(tool)?, Basis::Label)),
        }
    }

    fn instead(&self, right: &str) -> Instead {
        let is_about_it =
            [&self.shadow_pick, &self.detail.corrected_to].iter().any(|pick| may_be_same(pick.as_deref(), Some(right)));
        match (&self.detail.instead, self.calls.last()) {
            (Some(step), _) if is_about_it && step.is_on(&self.server) => Instead::Sibling(step.choice().to_string()),
            (Some(step), _) if is_about_it => Instead::Outsider(Some(Step::new(step.server.as_deref(), &step.tool))),
            _ if is_about_it && self.verdict == Some(Verdict::Incomplete) => Instead::Nothing,
            (_, Some(last)) => Instead::Sibling(last.clone()),
            (_, None) if self.route == Some(Route::Elsewhere) => Instead::Outsider(None),
            (_, None) => Instead::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn displaced(right: &str, by: &str, basis: Basis) -> Option<(Misrouting, Basis)> {
        Some((Misrouting::Displaced { right: right.into(), instead: Instead::Sibling(by.into()) }, basis))
    }

    #[test]
    fn a_label_outweighs_a_correction_which_outweighs_the_shadow() {
        let mut pair = CountedPair::example(&["edit"], Some("close"), Some(Verdict::Disagree));
        assert_eq!(pair.misrouting(), displaced("close", "edit", Basis::Shadow));
        pair.detail.corrected_to = Some("comment".into());
        assert_eq!(pair.misrouting(), displaced("comment", "edit", Basis::Correction));
        assert_eq!(pair.with_label(Some("merge")).misrouting(), displaced("merge", "edit", Basis::Label));
        assert_eq!(pair.with_label(Some("edit")).misrouting(), displaced("close", "edit", Basis::Misled));
    }

    #[test]
    fn doubts_and_steps_claim_nothing() {
        for verdict in [Verdict::Unsure, Verdict::Detour, Verdict::Waited, Verdict::Supporting] {
            assert_eq!(CountedPair::example(&["get"], Some("close"), Some(verdict)).misrouting(), None);
        }
    }
}
