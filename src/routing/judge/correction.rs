//! The one sign that the host was wrong: the user would not have its choice, and it called something else.

use super::assessment::Reading;
use super::conversation::{CallFailure, JudgedTurn, Step, Thread};
use super::wording::Wording;
use crate::routing::model::question::{Answer, Need, ToolId};

#[derive(Debug, Clone, PartialEq)]
pub struct Correction {
    /// The call that the user stopped, if that is how they corrected the host.
    pub wrong: Option<Step>,
    /// The tool that the host came to. It may not have called any yet.
    pub right: Option<Step>,
    /// The server that was wrongly called, and the one that the user turned to. There is none for built-in tools.
    pub servers: Vec<String>,
    /// Whether a denied call or the message's own words show it, and not a model's reading alone.
    pub is_plain: bool,
}

/// `answer` is a shadow's about the turn itself, and `reading` its reading of the next, as far as it has read them.
pub fn correction(thread: &Thread, answer: Option<&Answer>, reading: Option<&Reading>) -> Option<Correction> {
    let (turn, next) = (&thread.turn, thread.later.first());
    // A user who sends the host elsewhere after a server has refused its credentials says nothing about routing.
    if turn.steps.iter().any(|step| step.failure == Some(CallFailure::Refused)) {
        return None;
    }
    let by_call = by_stopped_call(turn, answer, next, reading.and_then(|reading| reading.answer.as_ref().ok()));
    match (next.zip(reading).and_then(|(next, reading)| by_next_message(turn, answer, next, reading)), by_call) {
        (Some(by_message), Some(by_call)) if by_message.right.is_some() => Some(Correction {
            right: by_message.right,
            servers: [by_message.servers, by_call.servers].concat(),
            ..by_call
        }),
        (by_message, by_call) => by_call.or(by_message),
    }
}

fn needs(answer: Option<&Answer>, step: &Step) -> bool {
    answer.iter().flat_map(|answer| &answer.needs).flat_map(|need| &need.tools).any(|id| id.names(step))
}

fn by_next_message(
    turn: &JudgedTurn,
    answer: Option<&Answer>,
    next: &JudgedTurn,
    reading: &Reading,
) -> Option<Correction> {
    let new_steps = next.steps.iter().filter(|step| !turn.repeats(step) && step.failure != Some(CallFailure::Stopped));
    let is_named = |step: &&Step| {
        reading.wording.turns_to.iter().any(|id| id.names(step) || (id.tool.is_none() && id.server == step.server))
    };
    // The host may look something up before it comes to the tool that was meant.
    let named = new_steps.clone().filter(is_named).min_by_key(|step| step.is_look_up());
    let (right, wanted) = match reading.answer.as_ref().ok().filter(|answer| !answer.is_partial) {
        Some(read) if read.corrects => {
            let listed = || read.needs.iter().flat_map(|need| &need.tools);
            let may_be_meant = |step: &&Step| read.needs.is_empty() || listed().any(|id| id.server == step.server);
            let needed = new_steps.clone().find(|step| needs(Some(read), step));
            let is_new = |id: &&ToolId| !turn.steps.iter().any(|step| id.names(step));
            let wanted =
                read.needs.iter().filter(|need| need.is_binding()).find_map(|need| need.tools.iter().find(is_new));
            (needed.or(named).or_else(|| new_steps.clone().find(may_be_meant)), wanted)
        }
        Some(_) => return None,
        // A user who pleads after a reasoned refusal sounds like one who corrects.
        None if turn.refusal().is_some() => return None,
        None => (Some(named?), None),
    };
    let turned_to = right.and_then(|step| step.server.clone()).or_else(|| wanted?.server.clone());
    let wrongly_called = match &turned_to {
        Some(server) if turn.calls(server) => None,
        Some(_) => given_up(turn, next).cloned(),
        None => given_up(turn, next).filter(|server| is_about(server, turn, answer, &reading.wording)).cloned(),
    };
    let servers = turned_to.into_iter().chain(wrongly_called).collect();
    Some(Correction { wrong: None, right: right.cloned(), servers, is_plain: named.is_some() })
}

/// The last server of a turn that the host did not go back to in the next.
fn given_up<'a>(turn: &'a JudgedTurn, next: &JudgedTurn) -> Option<&'a String> {
    turn.steps.iter().filter_map(|step| step.server.as_ref()).rfind(|server| !next.calls(server))
}

/// Whether a correction that leads to no server is about this one, and not about the host's own tools beside it.
fn is_about(server: &String, turn: &JudgedTurn, answer: Option<&Answer>, wording: &Wording) -> bool {
    let is_for_it = |need: &Need| need.is_binding() && need.first_on(server).is_some();
    turn.steps.iter().all(|step| step.server.is_some() || step.is_look_up())
        || turn.steps.last().is_some_and(|step| step.is_on(server))
        || wording.named.contains(server)
        || answer.is_some_and(|answer| answer.needs.iter().any(is_for_it))
}

/// Some hosts end the turn when a call is denied, so the other tool may come in the next one. A tool that is called
/// again was stopped for its arguments or its timing.
fn by_stopped_call(
    turn: &JudgedTurn,
    answer: Option<&Answer>,
    next: Option<&JudgedTurn>,
    next_answer: Option<&Answer>,
) -> Option<Correction> {
    let is_stopped = |step: &&Step| step.failure == Some(CallFailure::Stopped);
    let next_steps = next.map_or(&[][..], |next| &next.steps);
    turn.steps.iter().enumerate().filter(|(_, step)| is_stopped(step)).find_map(|(at, stopped)| {
        let (before, rest) = (&turn.steps[..at], &turn.steps[at + 1..]);
        let is_retried = rest.iter().chain(next_steps).any(|step| step.has_same_tool(stopped) && !is_stopped(&step));
        let is_in_turn = !rest.iter().all(|step| is_stopped(&step));
        let (after, its_answer) = if is_in_turn { (rest, answer) } else { (next_steps, next_answer) };
        let mut went_through = after.iter().filter(|step| !is_stopped(step));
        let needed = went_through.clone().find(|step| needs(its_answer, step));
        let is_like_it = |step: &&Step| step.is_look_up() == stopped.is_look_up();
        let right = needed.or_else(|| went_through.clone().find(is_like_it)).or_else(|| went_through.next())?;
        // The request had been served, so the user stopped something more and not a wrong choice.
        let was_extra = needed.is_none() && before.iter().any(|step| step.failure.is_none() && needs(answer, step));
        let is_new_subject = !is_in_turn
            && needed.is_some()
            && stopped.server != right.server
            && !needs(answer, right)
            && next_answer.is_some_and(|answer| !answer.follows_up && !answer.corrects && !answer.is_partial);
        // After a denied edit or command, a host often looks something up or thinks before it tries again.
        let is_aside = stopped.server.is_none() && needed.is_none() && (!is_like_it(&right) || !is_in_turn);
        let servers = stopped.server.iter().chain(&right.server).cloned().collect();
        (!is_retried && !was_extra && !is_new_subject && !is_aside).then(|| Correction {
            wrong: Some(stopped.clone()),
            right: Some(right.clone()),
            servers,
            is_plain: true,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::judge::verdict::Skip;

    fn found(steps: &str, next_steps: &str, answer: Option<Answer>, turns_to: &str) -> Option<Correction> {
        let (turn, later) = (JudgedTurn::example(steps), vec![JudgedTurn::example(next_steps)]);
        let thread = Thread { earlier: Vec::new(), turn, later, servers: Vec::new(), by_names: Vec::new() };
        let turns_to = Answer::example(turns_to).needs.into_iter().flat_map(|need| need.tools).collect();
        let wording = Wording { turns_to, named: Vec::new() };
        let reading = Reading { wording, ..Reading::new(1.0, answer.ok_or(Skip::NotSampled)) };
        correction(&thread, Some(&Answer::example("s.wanted")), Some(&reading))
    }

    /// The right tool, `?` if there is none, and nothing if the turn was not corrected.
    fn right(steps: &str, next_steps: &str, answer: Option<Answer>) -> String {
        let found = found(steps, next_steps, answer, "");
        found.map(|found| found.right.map_or("?".into(), |step| step.tool)).unwrap_or_default()
    }

    fn corrects(needs: &str) -> Option<Answer> {
        Some(Answer { corrects: true, ..Answer::example(needs) })
    }

    #[test]
    fn a_model_is_believed_and_the_needed_new_tool_is_the_right_one() {
        assert_eq!(right("s.edit", "s.get s.comment", corrects("s.comment")), "comment");
        assert_eq!(right("s.edit", "s.edit Bash", corrects("")), "Bash");
        assert_eq!(right("s.edit", "", corrects("s.comment")), "?");
        assert_eq!(right("s.edit", "s.comment", Some(Answer::example("s.comment"))), "");
    }

    #[test]
    fn a_correction_belongs_to_the_server_that_was_wrongly_called_and_to_the_one_turned_to() {
        for (steps, next_steps, needs, servers) in [
            ("t.ask Read", "s.query", "s.query", "s t"),
            ("t.ask s.edit", "s.comment", "s.comment", "s"),
            ("Bash", "", "s.query", "s"),
            ("t.ask", "Bash", "builtin", "t"),
            ("t.ask Edit", "Skill", "builtin", ""),
            ("Edit", "t.think Skill", "builtin s.open|builtin", ""),
        ] {
            assert_eq!(found(steps, next_steps, corrects(needs), "").unwrap().servers.join(" "), servers, "{steps}");
        }
    }

    #[test]
    fn without_a_language_model_the_host_must_go_on_to_a_tool_that_the_message_names() {
        let local = || Some(Answer { is_partial: true, ..Answer::default() });
        let plain = found("s.edit", "s.get s.comment", local(), "s.comment").unwrap();
        assert_eq!((plain.right, plain.is_plain), (Some(Step::new(Some("s"), "comment")), true));
        assert_eq!(found("s.edit", "s.merge", local(), "s.comment"), None);
        assert!(!found("s.edit", "s.comment", corrects("s.comment"), "").unwrap().is_plain);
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
        assert_eq!(right("Edit! t.think", "", None), "");
        assert_eq!(right("Bash!", "t.create", None), "");
        assert_eq!(right("s.delete! s.edit", "s.delete", None), "");
        assert_eq!(right("s.delete!", "t.read", Some(Answer::example("t.read"))), "");
    }
}
