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

/// `next_answer` is a shadow's answer about the turn that follows, if it has read that one.
pub fn correction(thread: &Thread, next_answer: Option<&Answer>) -> Option<Correction> {
    let next = thread.later.first();
    by_next_message(&thread.turn, next.zip(next_answer)).or_else(|| by_stopped_call(&thread.turn, next))
}

fn by_next_message(turn: &Turn, next: Option<(&Turn, &Answer)>) -> Option<Correction> {
    let (next, answer) = next.filter(|(_, answer)| answer.corrects)?;
    let mut new_steps = next.steps.iter().filter(|step| !turn.repeats(step) && step.mishap != Some(Mishap::Stopped));
    let right = if answer.corrects_towards.is_empty() {
        // The host may look something up before it comes to the tool that was meant.
        let is_needed = |step: &&Step| answer.needs.iter().flat_map(|need| &need.tools).any(|id| id.names(step));
        new_steps.clone().find(is_needed).or_else(|| new_steps.next())
    } else if turn.is_declined() {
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
fn by_stopped_call(turn: &Turn, next: Option<&Turn>) -> Option<Correction> {
    let is_stopped = |step: &&Step| step.mishap == Some(Mishap::Stopped);
    turn.steps.iter().enumerate().filter(|(_, step)| is_stopped(step)).find_map(|(at, stopped)| {
        let rest = &turn.steps[at + 1..];
        let after = if rest.iter().all(|step| is_stopped(&step)) { &next?.steps } else { rest };
        let mut went_through = after.iter().filter(|step| !is_stopped(step));
        let is_retried = went_through.clone().any(|step| step.has_same_tool(stopped));
        let right = went_through.next().filter(|_| !is_retried)?;
        Some(Correction { wrong: Some(stopped.clone()), right: Some(right.clone()) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right tool, `?` if there is none, and nothing if the turn was not corrected.
    fn right(steps: &str, next_steps: &str, answer: Option<Answer>) -> String {
        let (turn, later) = (Turn::example(steps), vec![Turn::example(next_steps)]);
        let found = correction(&Thread { earlier: Vec::new(), turn, later, servers: Vec::new() }, answer.as_ref());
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
    }
}
