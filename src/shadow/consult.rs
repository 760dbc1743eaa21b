//! Puts some turns' questions to a language model together. An answer that raises no dispute stands, and the others are
//! sampled again.

use std::collections::HashMap;

use super::{Shadow, ShadowError, commonest};
use crate::routing::judge::conversation::Thread;
use crate::routing::judge::verdict::{Case, Skip, Verdict};
use crate::routing::model::question::{Answer, Question};
use crate::routing::short_hash;

/// A language model's answers by name, so that none is paid for twice.
pub type Memory = HashMap<String, Answer>;

pub struct Consultation<'a> {
    question: &'a Question,
    thread: &'a Thread,
    /// The names under which its answers are remembered: the forced one's, and then each sample's.
    pub names: Vec<String>,
}

/// What two answers must have in common to count as the same.
type Disputes = Vec<(String, Verdict, Option<String>)>;

/// The answers that count, in the order of the turns. An error means that the shadow cannot be asked at all.
pub fn consult(
    turns: &[Consultation],
    shadow: &mut dyn Shadow,
    memory: &mut Memory,
) -> Result<Vec<Result<Answer, Skip>>, ShadowError> {
    let lacking = wanting(turns, 1, memory);
    if lacking.len() > 1 {
        ask(&lacking, 1, shadow, memory)?;
    }
    let mut skips = HashMap::new();
    for turn in wanting(turns, 1, memory) {
        if let Some(skip) = ask(&[turn], 1, shadow, memory)? {
            skips.insert(&turn.names[1], skip);
        }
    }
    // A further sample that fails is let go. To drop its turn would take only disputed turns out of the rates.
    for sample in 2..turns[0].names.len() {
        let open = wanting(turns, sample, memory);
        if !open.is_empty() {
            ask(&open, sample, shadow, memory)?;
        }
    }
    let skip = |turn: &Consultation| skips.get(&turn.names[1]).copied().unwrap_or(Skip::Error);
    turns.iter().map(|turn| Ok(turn.outcome(shadow, memory)?.ok_or_else(|| skip(turn)))).collect()
}

/// The turns that want this sample next, with each question once.
fn wanting<'t, 'a>(turns: &'t [Consultation<'a>], sample: usize, memory: &Memory) -> Vec<&'t Consultation<'a>> {
    let mut seen = std::collections::HashSet::new();
    let wants_it = |turn: &Consultation| matches!(turn.votes(memory), (votes, false) if votes.len() + 1 == sample);
    turns.iter().filter(|turn| wants_it(turn) && seen.insert(&turn.names[sample])).collect()
}

/// Makes one request and remembers its answers. It returns why there were none, if the request failed.
fn ask(
    turns: &[&Consultation],
    sample: usize,
    shadow: &mut dyn Shadow,
    memory: &mut Memory,
) -> Result<Option<Skip>, ShadowError> {
    let questions: Vec<&Question> = turns.iter().map(|turn| turn.question).collect();
    let answers = match questions[..] {
        [only] => shadow.answer(only).map(|answer| vec![Some(answer)]),
        _ => shadow.answer_together(&questions),
    };
    match answers {
        Ok(answers) => {
            memory.extend(
                turns.iter().zip(answers).filter_map(|(turn, answer)| Some((turn.names[sample].clone(), answer?))),
            );
            Ok(None)
        }
        Err(error) => error.into_skip().map(Some),
    }
}

impl<'a> Consultation<'a> {
    /// `identity` is all that an answer depends on beside the question, and `samples` the most times that it is asked.
    pub fn new(question: &'a Question, thread: &'a Thread, identity: &str, samples: u32) -> Self {
        let hash = question.hash();
        let names = (0..=samples).map(|number| short_hash(format!("{identity} {hash} {number}"))).collect();
        Self { question, thread, names }
    }

    fn disputes(&self, answer: &Answer) -> Disputes {
        let lacks_context = self.question.lacks_context();
        let case = Case { thread: self.thread, answer, is_corrected: false, lacks_context };
        let rulings = self.thread.servers.iter().map(|server| (server, case.ruling(server)));
        let disputed = rulings.filter(|(_, ruling)| ruling.verdict.is_dispute());
        disputed.map(|(server, ruling)| (server.clone(), ruling.verdict, ruling.pick)).collect()
    }

    /// The disputes of each sample up to the first that is not known, and whether they settle the turn. A first answer
    /// without a dispute does, and so does a majority.
    fn votes(&self, memory: &Memory) -> (Vec<Disputes>, bool) {
        let mut votes = Vec::new();
        for answer in self.names[1..].iter().map_while(|name| memory.get(name)) {
            votes.push(self.disputes(answer));
            let alike = votes.iter().filter(|vote| Some(*vote) == votes.last()).count();
            if votes[0].is_empty() || 2 * alike >= self.names.len() {
                return (votes, true);
            }
        }
        (votes, false)
    }

    fn outcome(&self, shadow: &mut dyn Shadow, memory: &mut Memory) -> Result<Option<Answer>, ShadowError> {
        let (votes, _) = self.votes(memory);
        let Some((at, disputes)) = commonest(&votes) else { return Ok(None) };
        let is_flaky = votes.iter().any(|vote| vote != disputes);
        let mut answer = Answer { is_flaky, ..memory[&self.names[at + 1]].clone() };
        if answer.is_first_move && disputes.iter().any(|dispute| dispute.1 == Verdict::Unclaimed) {
            answer.asks = self.would_ask_first(shadow, memory)?;
        }
        Ok(Some(answer))
    }

    /// A model that calls nothing may only lack an argument. With a single tool, being made to pick it shows nothing.
    fn would_ask_first(&self, shadow: &mut dyn Shadow, memory: &mut Memory) -> Result<bool, ShadowError> {
        let Some(choice) = self.thread.turn.steps.iter().find(|step| step.server.is_some()) else { return Ok(false) };
        let mut tools = self.question.tools();
        let needs_arguments = tools
            .any(|(server, tool)| choice.is_on(server) && tool.name == choice.tool && tool.has_required_arguments());
        if !needs_arguments || self.question.tools().nth(1).is_none() {
            return Ok(false);
        }
        if !memory.contains_key(&self.names[0]) {
            match shadow.force(self.question) {
                Ok(forced) => memory.insert(self.names[0].clone(), forced),
                Err(error) => return error.into_skip().map(|_| false),
            };
        }
        Ok(memory[&self.names[0]].first.as_ref().is_some_and(|id| id.names(choice)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::routing::judge::conversation::JudgedTurn;
    use crate::routing::model::catalog::{Catalog, Tool};
    use crate::routing::model::question::ToolId;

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
    fn consulted(tools: usize, answers: &[&str]) -> (Answer, usize) {
        let listing = [json!({"name": "a", "inputSchema": {"required": ["id"]}}), json!({"name": "b"})];
        let catalog = Catalog::new(listing.into_iter().take(tools).filter_map(Tool::from_listing).collect());
        let thread = Thread {
            earlier: vec![],
            turn: JudgedTurn::example("server.a"),
            later: vec![],
            servers: vec!["server".into()],
            by_names: vec![],
        };
        let question = Question::about(&catalog, "do something");
        let mut shadow = Scripted(answers.iter());
        let mut answers =
            consult(&[Consultation::new(&question, &thread, "", 3)], &mut shadow, &mut Memory::new()).unwrap();
        (answers.remove(0).unwrap(), shadow.0.len())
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
            assert_eq!(consulted(2, answers), (Answer { is_flaky, ..Answer::example(counted) }, unused));
        }
    }

    #[test]
    fn a_model_that_only_lacked_an_argument_would_have_asked_unless_there_is_one_tool() {
        assert_eq!([2, 1].map(|tools| consulted(tools, &["no call"; 2]).0.asks), [true, false]);
    }
}
