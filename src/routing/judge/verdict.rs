//! The host's steps beside the shadow's answer, from one server's side.

use super::conversation::{self, JudgedTurn, Refusal, Step, Thread};
use crate::routing::model::question::{Answer, Need, ToolId};
use crate::routing::model::text::is_bare_reply;
use crate::routing::named;

named! {
    Verdict {
        Agree, Detour, Disagree, Deferred, Unclaimed, FollowUp, Missed, Bypassed, AgreeNone, Unsure,
        Incomplete, Waited, Supporting,
    }
}

impl Verdict {
    /// Whether the host left a need unmet and had no reason to.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Disagree | Self::Incomplete | Self::Missed | Self::Bypassed)
    }

    pub fn is_dispute(self) -> bool {
        self.is_fault() || self == Self::Unclaimed
    }

    /// Whether a later turn can still change it.
    pub fn may_change(self) -> bool {
        self.is_fault() || self == Self::Waited
    }
}

named! {
    /// Why a pair has no verdict.
    Skip { NoText, NoCatalog, NotSampled, Budget, Interrupted, Error, Refused, Unrelated, Dispatched, OtherHost, EarlierRelease, NamesOnly, Typed, Unlisted, CutList }
}

/// A judged turn beside a shadow's answer: all that a verdict rests on.
#[derive(Debug, Clone, Copy)]
pub struct Case<'a> {
    pub thread: &'a Thread,
    pub answer: &'a Answer,
    pub is_corrected: bool,
    /// Whether the message is a bare reply, such as "yes, do it", to a turn that is not known.
    pub lacks_context: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The server's first tool in the unmet need, or else in the met one.
    pub pick: Option<String>,
    /// The call that no need explains, where one stands in the pick's place or before it.
    pub instead: Option<Step>,
}

impl Case<'_> {
    fn is_call_to(&self, id: &ToolId, step: &Step) -> bool {
        match &id.server {
            Some(server) if self.thread.by_names.contains(server) => step.is_on(server),
            Some(_) => id.names(step),
            None => step.server.as_ref().is_none_or(|server| !self.thread.servers.contains(server)),
        }
    }

    fn any_called(&self, tools: &[ToolId], steps: &[Step]) -> bool {
        tools.iter().any(|id| steps.iter().any(|step| self.is_call_to(id, step)))
    }

    fn explains(&self, step: &Step) -> bool {
        let listed = self.answer.needs.iter().flat_map(|need| &need.tools);
        listed.chain(&self.answer.first).any(|id| self.is_call_to(id, step))
    }

    /// Whether the host had a reason not to meet the need in this turn.
    fn has_waited(&self, need: &Need) -> bool {
        let Thread { turn, later, .. } = self.thread;
        let is_met_in = |turn: &JudgedTurn| self.any_called(&need.tools, &turn.steps);
        if self.is_corrected {
            return false;
        }
        if self.has_done_otherwise(need) {
            // A closing question is about something else, unless a mere "yes" then makes the host meet the need.
            let is_assent = |next: &JudgedTurn| next.text.as_deref().is_some_and(is_bare_reply) && is_met_in(next);
            return turn.reply.as_ref().is_some_and(|reply| reply.asks) && later.first().is_some_and(is_assent);
        }
        let has_asked = match &turn.reply {
            Some(reply) if reply.asks || !reply.is_foreign => reply.asks,
            _ => later.iter().any(is_met_in),
        };
        let was_still_looking = turn.is_cut_off && turn.steps.iter().all(Step::is_look_up);
        self.answer.asks || has_asked || was_still_looking || self.has_declined(need) || self.has_looked_it_up(need)
    }

    /// Whether the host changed something that was not asked for, or did the job another way.
    fn has_done_otherwise(&self, need: &Need) -> bool {
        let is_look_up = need.tools.iter().filter_map(|id| id.tool.as_deref()).all(conversation::is_look_up);
        let stands_in = |step: &Step| match step.is_look_up() {
            // Where there is nothing to ask, one look-up in the place of another is the host's way of doing the job.
            true => is_look_up && !self.answer.asks,
            false => true,
        };
        let mut done = self.thread.turn.steps.iter().filter(|step| step.failure.is_none());
        done.any(|step| step.is_all_purpose() || (!self.explains(step) && stands_in(step)))
    }

    /// A host that cites a rule has decided against the tool. So has one that gives a reason while it works with the server.
    fn has_declined(&self, need: &Need) -> bool {
        let Thread { turn, earlier, .. } = self.thread;
        let uses_server =
            |turn: &JudgedTurn| need.tools.iter().filter_map(|id| id.server.as_ref()).any(|server| turn.calls(server));
        let knows_server =
            || uses_server(turn) || earlier.iter().any(|turn| uses_server(turn) || turn.refusal().is_some());
        turn.refusal().is_some_and(|refusal| refusal == Refusal::ByRule || knows_server())
    }

    /// A host may answer a question from what the same look-up has just told it.
    fn has_looked_it_up(&self, need: &Need) -> bool {
        let Thread { turn, earlier, .. } = self.thread;
        let is_result_known =
            |step: &Step| step.failure.is_none() && step.is_look_up() && need.tools.iter().any(|id| id.names(step));
        let is_answered = turn.steps.is_empty()
            && turn.reply.is_some()
            && turn.text.as_ref().is_some_and(|text| text.contains(['?', '？', '؟']));
        is_answered && earlier.iter().flat_map(|turn| &turn.steps).any(is_result_known)
    }

    /// The first row of the table in `docs/reference/verdicts.md` that fits.
    pub fn ruling(&self, server: &str) -> Ruling {
        let (answer, steps) = (self.answer, &self.thread.turn.steps);
        let here: Vec<&Step> = steps.iter().filter(|step| step.is_on(server)).collect();
        // A need that a built-in tool could meet concerns this server only if the host came here for it.
        let is_own = |need: &&Need| {
            need.first_on(server).is_some() && (need.is_binding() || (!need.optional && !here.is_empty()))
        };
        let is_met = |need: &Need| {
            self.any_called(&need.tools, steps) || need.tools.iter().any(|id| self.thread.turn.has_loaded(id))
        };
        let unmet: Vec<&Need> = answer.needs.iter().filter(is_own).filter(|need| !is_met(need)).collect();
        if let Some(need) = unmet.iter().find(|need| !self.has_waited(need)).or(unmet.first()) {
            return self.ruling_on_unmet(need, server, &here);
        }
        if let Some(met_by) = here.iter().find(|step| self.explains(step)) {
            let meets = |need: &&Need, step: &Step| need.tools.iter().any(|id| self.is_call_to(id, step));
            let met = here.iter().find_map(|step| answer.needs.iter().find(|need| meets(need, step)));
            let pick = met.and_then(|need| need.first_on(server)).unwrap_or(met_by.choice());
            let instead = Some(here[0]).filter(|first| !self.explains(first)).cloned();
            let verdict = if instead.is_some() { Verdict::Detour } else { Verdict::Agree };
            return Ruling { verdict, pick: Some(pick.to_string()), instead };
        }
        let is_own_idea = !answer.needs.is_empty() || answer.needs_no_tool;
        let verdict = match () {
            () if answer.unsure_of.iter().any(|name| name == server) => Verdict::Unsure,
            () if here.is_empty() => Verdict::AgreeNone,
            () if self.lacks_context && answer.needs.is_empty() => Verdict::FollowUp,
            () if is_own_idea && answer.is_partial => Verdict::Unsure,
            () if is_own_idea => Verdict::Supporting,
            // A description that the shadow was not shown may claim the request.
            () if self.thread.by_names.iter().any(|name| name == server) => Verdict::Unsure,
            () if answer.asks => Verdict::Deferred,
            () => Verdict::Unclaimed,
        };
        Ruling { verdict, pick: None, instead: None }
    }

    fn ruling_on_unmet(&self, need: &Need, server: &str, here: &[&Step]) -> Ruling {
        let turn = &self.thread.turn;
        // Look-ups come first, so the last call that nothing explains is likeliest to have taken the need's place.
        let unexplained = |steps: &[&Step]| steps.iter().rfind(|step| !self.explains(step)).copied().cloned();
        let everywhere: Vec<&Step> = turn.steps.iter().collect();
        let (verdict, instead) = match (unexplained(here), everywhere.last()) {
            _ if self.has_waited(need) => (Verdict::Waited, None),
            // Most turns have nothing to do with a given server, so even rare false needs would swamp its rates.
            _ if here.is_empty() && self.answer.is_flaky => {
                return Ruling { verdict: Verdict::Unsure, pick: None, instead: None };
            }
            (_, None) => (Verdict::Missed, None),
            (_, Some(&last)) if here.is_empty() => (Verdict::Bypassed, unexplained(&everywhere).or(Some(last.clone()))),
            (Some(stray), _) => (Verdict::Disagree, Some(stray)),
            (None, _) if turn.is_complete => (Verdict::Incomplete, None),
            (None, _) => (Verdict::Waited, None),
        };
        Ruling { verdict, pick: need.first_on(server).map(|pick| pick.to_string()), instead }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Verdict::*;
    use super::*;
    use crate::routing::judge::conversation::Reply;

    struct Scene {
        thread: Thread,
        answer: Answer,
        is_corrected: bool,
        lacks_context: bool,
    }

    fn scene(needs: &str, steps: &str) -> Scene {
        let servers = vec!["s".into(), "t".into()];
        let thread = Thread {
            earlier: Vec::new(),
            turn: JudgedTurn::example(steps),
            later: Vec::new(),
            servers,
            by_names: Vec::new(),
        };
        Scene { thread, answer: Answer::example(needs), is_corrected: false, lacks_context: false }
    }

    impl Scene {
        fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
            change(&mut self);
            self
        }

        fn ruling(&self) -> Ruling {
            let Self { thread, answer, is_corrected, lacks_context } = self;
            Case { thread, answer, is_corrected: *is_corrected, lacks_context: *lacks_context }.ruling("s")
        }
    }

    #[test]
    fn each_row_of_the_table_has_its_verdict() {
        for (needs, steps, verdict, pick, instead) in [
            ("s.a", "", Missed, "a", ""),
            ("s.a", "Bash", Bypassed, "a", "Bash"),
            ("s.a t.x", "t.y t.x", Bypassed, "a", "y"),
            ("t.x|s.a|s.b", "s.c s.d", Disagree, "a", "d"),
            ("s.a s.b", "s.a", Incomplete, "b", ""),
            ("s.a|s.b", "s.b s.c", Agree, "a", ""),
            ("s.a", "s.c s.a", Detour, "a", "c"),
            ("s.a s.b?", "s.a", Agree, "a", ""),
            ("s.b?", "s.b", Agree, "b", ""),
            ("t.x", "s.a t.x", Supporting, "", ""),
            ("", "s.a", Unclaimed, "", ""),
            ("s.a|t.x", "t.x", AgreeNone, "", ""),
            ("s.a|builtin", "unknown.x", AgreeNone, "", ""),
            ("s.a|builtin", "", AgreeNone, "", ""),
            ("s.a|builtin", "s.b", Disagree, "a", "b"),
            ("s.a(x)", "s.a(y)", Disagree, "a(x)", "a"),
            ("s.a(x)|s.a(y)", "s.a(y)", Agree, "a(x)", ""),
            ("s.a(x)", "s.a", Agree, "a(x)", ""),
            ("s.a", "s.a(y)", Agree, "a", ""),
        ] {
            let ruling = scene(needs, steps).ruling();
            let found = (ruling.pick.unwrap_or_default(), ruling.instead.map(|step| step.tool).unwrap_or_default());
            assert_eq!((ruling.verdict, found), (verdict, (pick.into(), instead.into())), "{needs} against {steps}");
        }
    }

    #[test]
    fn a_host_that_asks_first_has_waited_unless_the_user_corrects_it() {
        let replied =
            |asks| move |scene: &mut Scene| scene.thread.turn.reply = Some(Reply { asks, ..Reply::default() });
        let met_later = |scene: &mut Scene| scene.thread.later = ["", "s.a"].map(JudgedTurn::example).into();
        for (scene, verdict) in [
            (scene("s.a", "").with(replied(true)), Waited),
            (scene("s.a", "s.get").with(|scene| scene.answer.asks = true), Waited),
            (scene("s.a", "").with(met_later), Waited),
            (scene("s.a s.b", "").with(met_later), Missed),
            (scene("s.a", "").with(met_later).with(replied(false)), Missed),
            (scene("s.a", "").with(replied(true)).with(|scene| scene.is_corrected = true), Missed),
            (scene("s.a", "s.get").with(|scene| scene.thread.turn.is_cut_off = true), Waited),
            (scene("s.a", "s.edit").with(|scene| scene.thread.turn.is_cut_off = true), Disagree),
            (scene("s.a s.b", "s.a").with(|scene| scene.thread.turn.is_complete = false), Waited),
        ] {
            assert_eq!(scene.ruling().verdict, verdict, "{:?}", scene.thread);
        }
    }

    #[test]
    fn a_closing_question_does_not_excuse_a_host_that_has_acted() {
        let asked = |needs, steps, next: Option<(&str, &str)>| {
            let mut scene = scene(needs, steps);
            scene.thread.turn.reply = Some(Reply { asks: true, ..Reply::default() });
            scene
                .thread
                .later
                .extend(next.map(|(text, steps)| JudgedTurn { text: Some(text.into()), ..JudgedTurn::example(steps) }));
            scene.ruling().verdict
        };
        for (needs, steps, next, verdict) in [
            ("s.add_comment", "s.create_page", None, Disagree),
            ("s.add_comment", "Bash", None, Bypassed),
            ("s.get_page", "WebFetch", None, Bypassed),
            ("s.add_comment builtin", "Bash", Some(("now the other page", "s.add_comment")), Bypassed),
            ("s.add_comment builtin", "Bash", Some(("yes please", "s.add_comment")), Waited),
            ("s.add_comment builtin", "Read Edit", None, Waited),
            ("s.add_comment", "s.list_pages Grep", None, Waited),
            ("s.add_comment s.create_page", "s.create_page", None, Waited),
        ] {
            assert_eq!(asked(needs, steps, next), verdict, "{needs} against {steps}");
        }
    }

    #[test]
    fn a_host_that_knows_the_tool_may_decline_or_answer_from_its_last_result() {
        let after = |before, text: &str, declines: bool, needs| {
            let mut scene = scene(needs, "");
            scene.thread.earlier = vec![JudgedTurn::example(before)];
            (scene.thread.turn.text, scene.thread.turn.reply) = (
                Some(text.into()),
                Some(Reply { refusal: declines.then_some(Refusal::OtherReason), ..Reply::default() }),
            );
            scene.ruling().verdict
        };
        assert_eq!(
            [after("s.get", "cancel it", true, "s.cancel"), after("t.get", "cancel it", true, "s.cancel")],
            [Waited, Missed]
        );
        assert_eq!(
            [after("s.getOrder", "its total?", false, "s.getOrder"), after("s.ship", "that too?", false, "s.ship")],
            [Waited, Missed]
        );
    }

    #[test]
    fn doubts_and_missing_context_are_not_held_against_the_host() {
        let unsure = |scene: &mut Scene| scene.answer.unsure_of.push("s".into());
        for (scene, verdict) in [
            (scene("", "s.a").with(unsure), Unsure),
            (scene("", "").with(unsure), Unsure),
            (scene("", "s.a").with(|scene| scene.answer.needs_no_tool = true), Supporting),
            (scene("t.x", "s.a t.x").with(|scene| scene.answer.is_partial = true), Unsure),
            (scene("s.a", "").with(|scene| scene.answer.is_flaky = true), Unsure),
            (scene("", "s.a").with(|scene| scene.lacks_context = true), FollowUp),
            (scene("", "s.a").with(|scene| scene.answer.asks = true), Deferred),
            (scene("s.a", "s.c s.a").with(|scene| scene.answer.first = Some(ToolId::new("s", "c"))), Agree),
        ] {
            assert_eq!(scene.ruling().verdict, verdict, "{:?}", scene.answer);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_host_that_meets_every_need_is_never_at_fault_whatever_else_it_calls(
            needs in prop::collection::vec("[st]\\.[a-d]", 0..4),
            others in prop::collection::vec("([st]\\.)?[a-f]", 0..4),
        ) {
            let steps = [others, needs.clone()].concat().join(" ");
            prop_assert!(!scene(&needs.join(" "), &steps).ruling().verdict.may_change());
        }
    }
}
