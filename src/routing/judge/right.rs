//! The one rule for a turn's right tool. Where host and shadow differ and nothing else is known, there is no answer.

use super::conversation::is_look_up;
use super::verdict::Verdict;
use crate::routing::model::operation::Choice;
use crate::routing::stats::counted::CountedPair;

/// What a right tool rests on, the weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    /// Only `harvest --trust-host` goes by the host's choice alone.
    Host,
    Agreement,
    Correction,
    Label,
}

impl Ground {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Host => "the host's pick, which no shadow confirmed",
            Self::Agreement => "host and shadow agree",
            Self::Correction => "the user corrected the host to it",
            Self::Label => "labelled in a review",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Right<'a> {
    /// The tool, written as a `Choice` is, or `None` if none of the server's tools was right.
    pub tool: Option<&'a str>,
    pub ground: Ground,
}

impl Right<'_> {
    /// Whether a person has said so.
    pub fn is_confirmed(&self) -> bool {
        self.ground > Ground::Agreement
    }
}

/// Whether two picks, each a tool or none, may be the same. An operation that is not known may be any.
pub fn may_be_same(one: Option<&str>, other: Option<&str>) -> bool {
    one.zip(other).map_or(one == other, |(one, other)| Choice::parse(one).matches(Choice::parse(other)))
}

impl CountedPair {
    pub fn right(&self) -> Option<Right<'_>> {
        match (self.labelled(), &self.detail.corrected_to) {
            (Some(tool), _) => Some(Right { tool, ground: Ground::Label }),
            (None, Some(tool)) => Some(Right { tool: Some(tool), ground: Ground::Correction }),
            (None, None) if self.has_text_on_trial() || self.is_by_names() => None,
            (None, None) => self.agreed().map(|tool| Right { tool, ground: Ground::Agreement }),
        }
    }

    /// Whether host and shadow may both have read an overlay that is still on trial. They would agree with any text.
    pub fn has_text_on_trial(&self) -> bool {
        self.arm.as_ref().is_some_and(|arm| arm.has_overlay || arm.is_in_doubt)
    }

    /// The shadow must have named the tool alone. On its way there, the host may only have looked things up or failed.
    /// An operation is agreed only if both name it.
    fn agreed(&self) -> Option<Option<&str>> {
        match self.verdict.filter(|_| !self.is_corrected && !self.detail.has_alternatives)? {
            Verdict::AgreeNone if !self.detail.is_skill_loaded => Some(None),
            Verdict::Agree | Verdict::Detour => {
                let (pick, last) = (self.shadow_pick.as_deref()?, self.host_choice()?);
                let is_on_the_way = |tool: &String| {
                    may_be_same(Some(tool), Some(pick)) || is_look_up(tool) || self.failed_calls.contains(tool)
                };
                let shared = if pick == last { pick } else { Choice::parse(pick).tool };
                (may_be_same(Some(last), Some(pick)) && self.calls.iter().all(is_on_the_way)).then_some(Some(shared))
            }
            _ => None,
        }
    }

    /// The look-ups that the host made before it called a tool.
    pub fn look_ups_before(&self, tool: &str) -> impl Iterator<Item = &String> {
        let before = &self.calls[..self.calls.iter().position(|call| may_be_same(Some(call), Some(tool))).unwrap_or(0)];
        before.iter().filter(|call| is_look_up(call) && !self.failed_calls.contains(call))
    }

    /// Whether the host called the tool, or for `None` called none of the server's.
    pub fn host_chose(&self, tool: Option<&str>) -> bool {
        tool.map_or(self.calls.is_empty(), |tool| self.calls.iter().any(|call| may_be_same(Some(call), Some(tool))))
    }

    /// Whether the host chose the right tool by itself, and not only once the user had corrected it.
    pub fn host_found(&self, right: Option<&str>) -> bool {
        self.host_chose(right) && (right.is_none() || !may_be_same(self.detail.corrected_to.as_deref(), right))
    }

    /// The tool that "the host was right" stands for. Look-ups come first, so it is the last.
    pub fn host_choice(&self) -> Option<&str> {
        self.calls.last().map(String::as_str)
    }

    /// Whether every call to the host's first choice failed.
    pub fn has_first_choice_failed(&self) -> bool {
        let times = |calls: &[String]| calls.iter().filter(|call| Some(*call) == self.calls.first()).count();
        times(&self.calls) == times(&self.failed_calls)
    }

    /// Whether the host made no two different choices among the server's tools and operations.
    pub fn has_one_tool(&self) -> bool {
        self.calls.iter().all(|call| Some(call) == self.calls.first())
    }

    /// Whether a person's word would settle something that nothing else has.
    pub fn awaits_review(&self) -> bool {
        let is_plausible = matches!(self.verdict, Some(Verdict::Unsure | Verdict::Agree));
        let is_open = self.is_disputed()
            || (is_plausible && !self.calls.is_empty() && self.has_one_tool())
            || (self.has_text_on_trial() && self.agreed().flatten().is_some());
        is_open && !self.is_by_names() && self.has_text && self.is_evidence() && self.right().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn right(pair: &CountedPair) -> Option<(Option<&str>, Ground)> {
        pair.right().map(|right| (right.tool, right.ground))
    }

    #[test]
    fn a_label_outweighs_a_correction_which_outweighs_agreement() {
        let mut pair = CountedPair::example(&["edit"], Some("edit"), Some(Verdict::Agree));
        assert_eq!(right(&pair), Some((Some("edit"), Ground::Agreement)));
        pair.is_corrected = true;
        assert_eq!(right(&pair), None);
        pair.detail.corrected_to = Some("comment".into());
        assert_eq!(right(&pair), Some((Some("comment"), Ground::Correction)));
        assert_eq!(right(&pair.with_label(None)), Some((None, Ground::Label)));
    }

    #[test]
    fn an_operation_is_right_only_if_both_sides_name_it() {
        for (call, pick, expected) in
            [("a(x)", "a(x)", Some("a(x)")), ("a(x)", "a", Some("a")), ("a", "a(x)", Some("a")), ("a(y)", "a(x)", None)]
        {
            let pair = CountedPair::example(&[call], Some(pick), Some(Verdict::Agree));
            assert_eq!(pair.right().and_then(|right| right.tool), expected);
        }
    }

    #[test]
    fn nobody_guesses_where_host_and_shadow_differ_or_several_tools_would_do() {
        for (calls, verdict) in [
            (&["edit"][..], Verdict::Disagree),
            (&[], Verdict::Missed),
            (&["close"], Verdict::Unsure),
            (&["edit", "close"], Verdict::Detour),
            (&["close", "edit"], Verdict::Agree),
        ] {
            assert_eq!(right(&CountedPair::example(calls, Some("close"), Some(verdict))), None, "{calls:?}");
        }
        let mut pair = CountedPair::example(&["get_issue", "close"], Some("close"), Some(Verdict::Detour));
        assert_eq!(right(&pair), Some((Some("close"), Ground::Agreement)));
        assert!(pair.look_ups_before("close").eq(["get_issue"]));
        pair.detail.has_alternatives = true;
        assert_eq!(right(&pair), None);
    }
}
