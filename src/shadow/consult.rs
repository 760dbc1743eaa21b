//! Puts one turn's question to a shadow. An answer that raises no dispute stands, and any other is sampled again.

use std::collections::HashMap;

use super::{Shadow, ShadowError};
use crate::routing::conversation::Thread;
use crate::routing::question::{Answer, Question};
use crate::routing::short_hash;
use crate::routing::text::is_bare_reply;
use crate::routing::verdict::{Case, Verdict};

/// A language model's answers by name, so that none is paid for twice.
pub type Memory = HashMap<String, Answer>;

pub struct Consultation<'a> {
    pub question: &'a Question,
    pub thread: &'a Thread,
    /// All that an answer depends on beside the question, such as the model.
    pub identity: &'a str,
    /// The most times that the question is asked.
    pub samples: u32,
}

/// What two answers must have in common to count as the same: their disputes, and whether they see a correction.
type Disputes = (Vec<(String, Verdict, Option<String>)>, bool);

impl Consultation<'_> {
    pub fn lacks_context(&self) -> bool {
        self.question.history.is_empty() && is_bare_reply(&self.question.text)
    }

    /// The names under which its answers are remembered: the forced one's, and then each sample's.
    pub fn names(&self) -> Vec<String> {
        let question = self.question.hash();
        (0..=self.samples).map(|number| short_hash(format!("{} {question} {number}", self.identity))).collect()
    }

    pub fn disputes(&self, answer: &Answer) -> Disputes {
        let case = Case { thread: self.thread, answer, is_corrected: false, lacks_context: self.lacks_context() };
        let rulings = self.thread.servers.iter().map(|server| (server, case.ruling(server)));
        let disputed = rulings.filter(|(_, ruling)| ruling.verdict.is_dispute());
        (disputed.map(|(server, ruling)| (server.clone(), ruling.verdict, ruling.pick)).collect(), answer.corrects)
    }

    /// The most frequent answer counts, and the first seen on a tie.
    pub fn run(&self, shadow: &mut dyn Shadow, memory: &mut Memory) -> Result<Answer, ShadowError> {
        let (names, mut votes) = (self.names(), Vec::<(Disputes, Answer, u32)>::new());
        for name in &names[1..] {
            let answer = match recall(memory, name, || shadow.answer(self.question)) {
                // To drop the turn now would take only disputed turns out of the rates.
                Err(ShadowError::OverBudget | ShadowError::Failed(_)) if !votes.is_empty() => break,
                answer => answer?,
            };
            let disputes = self.disputes(&answer);
            let is_peaceful = votes.is_empty() && disputes == Disputes::default();
            match votes.iter_mut().find(|vote| vote.0 == disputes) {
                Some(vote) => vote.2 += 1,
                None => votes.push((disputes, answer, 1)),
            }
            if is_peaceful || votes.iter().any(|vote| 2 * vote.2 > self.samples) {
                break;
            }
        }
        votes.sort_by_key(|vote| std::cmp::Reverse(vote.2));
        let (is_flaky, ((disputes, _), mut answer, _)) = (votes.len() > 1, votes.swap_remove(0));
        answer.is_flaky = is_flaky;
        if answer.is_first_move && disputes.iter().any(|dispute| dispute.1 == Verdict::Unclaimed) {
            answer.asks = self.would_ask_first(shadow, memory, &names[0])?;
        }
        Ok(answer)
    }

    /// A model that calls nothing may only lack an argument. With a single tool, being made to pick it shows nothing.
    fn would_ask_first(&self, shadow: &mut dyn Shadow, memory: &mut Memory, name: &str) -> Result<bool, ShadowError> {
        let Some(choice) = self.thread.turn.steps.iter().find(|step| step.server.is_some()) else { return Ok(false) };
        let mut tools = self.question.tools();
        let needs_arguments = tools
            .any(|(server, tool)| choice.is_on(server) && tool.name == choice.tool && tool.has_required_arguments());
        if !needs_arguments || self.question.tools().nth(1).is_none() {
            return Ok(false);
        }
        match recall(memory, name, || shadow.force(self.question)) {
            Err(ShadowError::OverBudget) => Ok(false),
            forced => Ok(forced?.first.is_some_and(|id| id.names(choice))),
        }
    }
}

fn recall(
    memory: &mut Memory,
    name: &str,
    ask: impl FnOnce() -> Result<Answer, ShadowError>,
) -> Result<Answer, ShadowError> {
    if !memory.contains_key(name) {
        memory.insert(name.into(), ask()?);
    }
    Ok(memory[name].clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::routing::catalog::{Catalog, Tool};
    use crate::routing::conversation::Turn;
    use crate::routing::question::ToolId;

    /// Gives these answers in turn, and the tool `a` when it is forced.
    struct Scripted<'a>(std::slice::Iter<'a, &'a str>);

    impl Shadow for Scripted<'_> {
        fn answer(&mut self, _: &Question) -> Result<Answer, ShadowError> {
            match *self.0.next().ok_or(ShadowError::OverBudget)? {
                "no call" => Ok(Answer::first_move(None)),
                needs => Ok(Answer::example(needs)),
            }
        }

        fn force(&mut self, _: &Question) -> Result<Answer, ShadowError> {
            Ok(Answer::first_move(Some(ToolId::new("server", "a"))))
        }
    }

    /// The answer that counts where the host called `a`, and how many of the answers were left unused.
    fn consulted(tools: usize, answers: &[&str], memory: &mut Memory) -> (Answer, usize) {
        let listing = [json!({"name": "a", "inputSchema": {"required": ["id"]}}), json!({"name": "b"})];
        let catalog = Catalog::new(listing.into_iter().take(tools).filter_map(Tool::from_listing).collect());
        let thread =
            Thread { earlier: vec![], turn: Turn::example("server.a"), later: vec![], servers: vec!["server".into()] };
        let question = Question::about(&catalog, "do something");
        let mut shadow = Scripted(answers.iter());
        let consultation = Consultation { question: &question, thread: &thread, identity: "", samples: 3 };
        (consultation.run(&mut shadow, memory).unwrap(), shadow.0.len())
    }

    #[test]
    fn only_a_dispute_is_sampled_again_and_the_majority_counts() {
        let (right, wrong) = ("server.a", "server.b");
        for (answers, counted, is_flaky, unused) in [
            (&[right, wrong, wrong][..], right, false, 2),
            (&[wrong, wrong, right], wrong, false, 1),
            (&[wrong, right, right], right, true, 0),
            (&[wrong], wrong, false, 0),
        ] {
            assert_eq!(
                consulted(2, answers, &mut Memory::new()),
                (Answer { is_flaky, ..Answer::example(counted) }, unused)
            );
        }
    }

    #[test]
    fn an_answer_is_not_bought_twice() {
        let mut memory = Memory::new();
        assert_eq!([0, 1].map(|_| consulted(2, &["server.b"; 3], &mut memory).1), [1, 3]);
    }

    #[test]
    fn a_model_that_only_lacked_an_argument_would_have_asked_unless_there_is_one_tool() {
        assert_eq!([2, 1].map(|tools| consulted(tools, &["no call"; 2], &mut Memory::new()).0.asks), [true, false]);
    }
}
