//! The one sign that the host was wrong: the user would not have its choice, and it called something else.

use super::conversation::{Mishap, Step, Thread, Turn};
use super::question::Answer;

#[derive(Debug, Clone, PartialEq)]
pub struct Correction {
    /// The call that the user stopped, if that is how they corrected the host.
    pub wrong: Option<Step>,
    /// The tool that the host came to. It may not have called any yet.
    pub right: Option<Step>,
}

/// The answers are a shadow's about the turn and about the one that follows, as far as it has read them.
pub fn correction(thread: &Thread, answer: Option<&Answer>, next_answer: Option<&Answer>) -> Option<Correction> {
    let (turn, next) = (&thread.turn, thread.later.first());
    // A user who sends the host elsewhere after a server has refused its credentials says nothing about routing.
    if turn.steps.iter().any(|step| step.mishap == Some(Mishap::Refused)) {
        return None;
    }
    by_next_message(turn, next.zip(next_answer)).or_else(|| by_stopped_call(turn, answer, next, next_answer))
}

fn needs(answer: Option<&Answer>, step: &Step) -> bool {
    answer.iter().flat_map(|answer| &answer.needs).flat_map(|need| &need.tools).any(|id| id.names(step))
}

fn by_next_message(turn: &Turn, next: Option<(&Turn, &Answer)>) -> Option<Correction> {
    let (next, answer) = next.filter(|(_, answer)| answer.corrects)?;
    let mut new_steps = next.steps.iter().filter(|step| !turn.repeats(step) && step.mishap != Some(Mishap::Stopped));
    let right = if answer.corrects_towards.is_empty() {
        // The host may look something up before it comes to the tool that was meant.
        new_steps.clone().find(|step| needs(Some(answer), step)).or_else(|| new_steps.next())
    } else if turn.refusal().is_some() {
        // A user who pleads after a reasoned refusal sounds like one who corrects.
        return None;
    } else {
        let called = |id: &super::question::ToolId| new_steps.clone().find(|step| id.names(step));
        Some(answer.corrects_towards.iter().find_map(called)?)
    };
    Some(Correction { wrong: None, right: right.cloned() })
}

/// Some hosts end the turn when a call is denied, so the other tool may come in the next one. A tool that is called
/// again was stopped for its arguments or its timing.
fn by_stopped_call(
    turn: &Turn,
    answer: Option<&Answer>,
    next: Option<&Turn>,
    next_answer: Option<&Answer>,
) -> Option<Correction> {
    let is_stopped = |step: &&Step| step.mishap == Some(Mishap::Stopped);
    let next_steps = next.map_or(&[][..], |next| &next.steps);
    turn.steps.iter().enumerate().filter(|(_, step)| is_stopped(step)).find_map(|(at, stopped)| {
        let (before, rest) = (&turn.steps[..at], &turn.steps[at + 1..]);
        let is_retried = rest.iter().chain(next_steps).any(|step| step.has_same_tool(stopped) && !is_stopped(&step));
        let is_in_turn = !rest.iter().all(|step| is_stopped(&step));
        let (after, its_answer) = if is_in_turn { (rest, answer) } else { (next_steps, next_answer) };
        let mut went_through = after.iter().filter(|step| !is_stopped(step));
        let needed = went_through.clone().find(|step| needs(its_answer, step));
        let right =
            needed.or_else(|| went_through.clone().find(|step| !step.is_look_up())).or_else(|| went_through.next())?;
        // The request had been served, so the user stopped something more and not a wrong choice.
        let was_extra = needed.is_none() && before.iter().any(|step| step.mishap.is_none() && needs(answer, step));
        let is_new_subject = !is_in_turn
            && needed.is_some()
            && stopped.server.is_some()
            && stopped.server != right.server
            && !needs(answer, right)
            && next_answer.is_some_and(|answer| !answer.follows_up && !answer.corrects);
        (!is_retried && !was_extra && !is_new_subject)
            .then(|| Correction { wrong: Some(stopped.clone()), right: Some(right.clone()) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right tool, `?` if there is none, and nothing if the turn was not corrected.
    fn right(steps: &str, next_steps: &str, answer: Option<Answer>) -> String {
        let (turn, later) = (Turn::example(steps), vec![Turn::example(next_steps)]);
        let found = correction(
            &Thread { earlier: Vec::new(), turn, later, servers: Vec::new() },
            Some(&Answer::example("s.wanted")),
            answer.as_ref(),
        );
        found.map(|found| found.right.map_or("?".into(), |step| step.tool)).unwrap_or_default()
    }

    #[test]
    fn a_model_is_believed_and_the_needed_new_tool_is_the_right_one() {
        let corrects = |needs| Some(Answer { corrects: true, ..Answer::example(needs) });
        assert_eq!(right("s.edit", "s.get s.comment", corrects("s.comment")), "comment");
        assert_eq!(right("s.edit", "s.edit Bash", corrects("")), "Bash");
        assert_eq!(right("s.edit", "", corrects("s.comment")), "?");
        assert_eq!(right("s.edit", "s.comment", Some(Answer::example("s.comment"))), "");
    }

    #[test]
    fn wording_alone_needs_a_new_call_that_fits_the_message_before() {
        let towards = Answer::example("s.comment|s.edit").needs.remove(0).tools;
        let answer = || Some(Answer { corrects: true, corrects_towards: towards.clone(), ..Answer::default() });
        assert_eq!(right("s.edit", "s.get s.comment", answer()), "comment");
        assert_eq!(right("s.edit", "s.edit", answer()), "");
        assert_eq!(right("s.edit", "s.merge", answer()), "");
    }

    #[test]
    fn a_stopped_call_is_a_correction_if_another_tool_takes_its_place() {
        assert_eq!(right("s.delete! s.archive", "", None), "archive");
        assert_eq!(right("s.get s.delete!", "s.archive", None), "archive");
        assert_eq!(right("s.delete!", "s.get s.delete", None), "");
        assert_eq!(right("s.delete! s.archive!", "", None), "");
        assert_eq!(right("s.delete! s.get s.archive", "", None), "archive");
    }

    #[test]
    fn a_stopped_call_that_is_extra_tried_again_or_followed_by_a_new_request_is_none() {
        assert_eq!(right("s.wanted Bash! s.get", "", None), "");
        assert_eq!(right("s.delete! s.edit", "s.delete", None), "");
        assert_eq!(right("s.delete!", "t.read", Some(Answer::example("t.read"))), "");
    }
}
