//! Puts one turn to a shadow, asking again where "none" may have an innocent cause.

use super::{Answer, Shadow, ShadowError};
use crate::routing::catalog::Catalog;
use crate::routing::text::is_bare_reply;
use crate::routing::turn::Route;
use crate::routing::verdict::{Pick, Verdict, verdict};

pub struct Case<'a> {
    pub catalog: &'a Catalog,
    pub text: &'a str,
    /// The text of the session's turn before this one. Empty if that has been dropped.
    pub previous: Option<&'a str>,
    pub route: Route,
    pub calls: &'a [String],
}

impl Case<'_> {
    /// Every text that judging may put to the shadow, and whether it must then pick.
    pub fn questions(&self) -> Vec<(String, bool)> {
        let alone = [false, true].map(|is_forced| (self.text.to_owned(), is_forced));
        alone.into_iter().chain(self.in_context().map(|text| (text, false))).collect()
    }

    fn in_context(&self) -> Option<String> {
        self.previous.filter(|previous| !previous.is_empty()).map(|previous| format!("{previous}\n{}", self.text))
    }
}

/// The shadow's answer for the text alone, and the verdict.
pub fn judge(shadow: &mut dyn Shadow, case: &Case) -> Result<(Answer, Verdict), ShadowError> {
    let answer = shadow.ask(case.catalog, case.text)?;
    // Most turns have nothing to do with a given server, so even rare false picks on them would swamp `missed`.
    let is_too_weak = case.route != Route::Called && answer.pick.tool().is_some() && !answer.is_firm;
    let pick = if is_too_weak { Pick::Unsure } else { answer.pick };
    let verdict = match (verdict(case.route, case.calls, &pick), case.calls.first()) {
        (Verdict::Unclaimed, Some(choice)) if follows_up(shadow, case, choice)? => Verdict::FollowUp,
        (Verdict::Unclaimed, Some(choice)) if would_ask_first(shadow, case, choice)? => Verdict::Deferred,
        (verdict, _) => verdict,
    };
    Ok((Answer { pick, ..answer }, verdict))
}

fn follows_up(shadow: &mut dyn Shadow, case: &Case, choice: &str) -> Result<bool, ShadowError> {
    let Some(text) = case.in_context() else { return Ok(case.previous.is_some() && is_bare_reply(case.text)) };
    Ok(shadow.ask(case.catalog, &text)?.pick.tool() == Some(choice))
}

/// With a single tool, being made to pick it shows nothing.
fn would_ask_first(shadow: &mut dyn Shadow, case: &Case, choice: &str) -> Result<bool, ShadowError> {
    let needs_arguments = case.catalog.tool(choice).is_some_and(|tool| tool.has_required_arguments());
    Ok(needs_arguments
        && case.catalog.tools().len() > 1
        && shadow.force(case.catalog, case.text)?.as_deref() == Some(choice))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::routing::catalog::Tool;

    /// Picks the tool that a text starts with, and when forced the one that it ends with.
    struct Literal;

    impl Shadow for Literal {
        fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError> {
            let pick = match (text, catalog.tool(&text[..1])) {
                ("?", _) => Pick::Unsure,
                ("!", _) => return Err(ShadowError::Failed("cut off".into())),
                (_, tool) => tool.map_or(Pick::None, |tool| Pick::Tool(tool.name.clone())),
            };
            Ok(Answer { pick, best: None, is_firm: !text.contains("maybe"), is_flaky: false })
        }

        fn force(&mut self, _: &Catalog, text: &str) -> Result<Option<String>, ShadowError> {
            Ok(Some(text[text.len() - 1..].into()))
        }
    }

    fn judged(tools: usize, text: &str, previous: Option<&str>, route: Route, calls: &[&str]) -> Option<Verdict> {
        let listing = [json!({"name": "a", "inputSchema": {"required": ["id"]}}), json!({"name": "b"})];
        let catalog = Catalog::new(listing.into_iter().take(tools).filter_map(Tool::from_listing).collect());
        let calls: Vec<String> = calls.iter().map(|&tool| tool.into()).collect();
        judge(&mut Literal, &Case { catalog: &catalog, text, previous, route, calls: &calls })
            .ok()
            .map(|judged| judged.1)
    }

    #[test]
    fn every_verdict_has_its_case() {
        use Route::{Called, Elsewhere};
        let cases: [(_, _, _, &[&str], _); 16] = [
            ("?", None, Called, &["a"], Verdict::Unsure),
            ("a maybe", None, Called, &["a", "b", "a"], Verdict::Agree),
            ("b", None, Called, &["a", "b"], Verdict::Detour),
            ("b", None, Called, &["a"], Verdict::Disagree),
            ("yes, a", Some("a please"), Called, &["a"], Verdict::FollowUp),
            ("yes", Some("b please"), Called, &["a"], Verdict::Unclaimed),
            ("yes", Some(""), Called, &["a"], Verdict::FollowUp),
            ("do a", None, Called, &["a"], Verdict::Deferred),
            ("do b", None, Called, &["a"], Verdict::Unclaimed),
            ("do b", None, Called, &["b"], Verdict::Unclaimed),
            ("a", None, Route::None, &[], Verdict::Missed),
            ("a", None, Elsewhere, &[], Verdict::Bypassed),
            ("a maybe", None, Route::None, &[], Verdict::Unsure),
            ("a maybe", None, Elsewhere, &[], Verdict::Unsure),
            ("hello", None, Route::None, &[], Verdict::AgreeNone),
            ("hello maybe", None, Elsewhere, &[], Verdict::AgreeNone),
        ];
        for (text, previous, route, calls, expected) in cases {
            assert_eq!(judged(2, text, previous, route, calls), Some(expected), "{text} {calls:?}");
        }
    }

    #[test]
    fn a_lone_tool_is_never_deferred_and_an_error_is_never_none() {
        assert_eq!(judged(1, "do a", None, Route::Called, &["a"]), Some(Verdict::Unclaimed));
        assert_eq!(judged(2, "!", None, Route::Called, &["a"]), None);
    }
}
