//! How a shadow that can only rank tools answers a question: clause by clause, across all of the servers.
//!
//! Such a shadow confirms far better than it accuses. So most of its needs are optional, which explains a call and
//! blames nobody, and it is unsure of whatever it cannot rule out.

pub mod clauses;
mod complaints;

use self::complaints::Wording;
use super::ShadowError;
use crate::routing::catalog::{Catalog, Tool};
use crate::routing::question::{Answer, Need, Question, ToolId};
use crate::routing::text::is_bare_reply;

/// Which of the tools count, by how far they may lie behind the best one and by how many there may be.
type Reach = (f32, usize);
/// The tools that it cannot tell apart.
const ALIKE: Reach = (1.0, 3);
/// The tools that it cannot rule out.
const POSSIBLE: Reach = (1.0, 5);
/// The tools that a correction may be about, after blunt words and after mere doubt.
const AFTER_COMPLAINT: Reach = (5.5, 40);
const AFTER_DOUBT: Reach = (1.5, 5);

/// The tools of a question, in one list.
pub struct Toolset<'a> {
    pub hash: String,
    pub tools: Vec<&'a Tool>,
}

impl<'a> From<&'a Catalog> for Toolset<'a> {
    fn from(catalog: &'a Catalog) -> Self {
        Self { hash: catalog.hash().into(), tools: catalog.tools().iter().collect() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Confidence {
    /// It is sure that no tool fits.
    NoTool,
    Unknown,
    Plausible,
    Likely,
    /// It is sure enough to say that a host which called another tool was wrong.
    Firm,
}

pub struct Fit {
    pub confidence: Confidence,
    /// Each tool's place in the toolset and how far it lies behind the best, as a logarithm of odds. The best is first.
    pub ranking: Vec<(usize, f32)>,
}

pub trait Ranker {
    /// The toolset is not empty.
    fn fit(&mut self, tools: &Toolset, text: &str) -> Result<Fit, ShadowError>;

    /// How alike two messages are, up to 1.
    fn likeness(&mut self, one: &str, other: &str) -> Result<f32, ShadowError>;
}

struct Reader<'a, R> {
    ranker: &'a mut R,
    question: &'a Question,
    toolset: Toolset<'a>,
    servers: Vec<&'a str>,
}

pub fn answer(ranker: &mut impl Ranker, question: &Question) -> Result<Answer, ShadowError> {
    let (servers, tools): (Vec<_>, Vec<_>) = question.tools().unzip();
    if tools.is_empty() || (question.history.is_empty() && is_bare_reply(&question.text)) {
        return Ok(Answer::default());
    }
    let mut reader = Reader { ranker, question, toolset: Toolset { hash: question.tools_hash(), tools }, servers };
    let mut answer = reader.own_needs()?;
    if !question.history.is_empty() {
        reader.add_history(&mut answer)?;
        answer.corrects_towards = reader.corrects_towards()?;
        answer.corrects = !answer.corrects_towards.is_empty();
    }
    answer.unsure_of.sort();
    answer.unsure_of.dedup();
    Ok(answer)
}

fn add_need(needs: &mut Vec<Need>, need: Need) {
    match needs.iter_mut().find(|known| known.tools == need.tools) {
        Some(known) if known.optional => *known = need,
        Some(_) => {}
        None => needs.push(need),
    }
}

impl<'a, R: Ranker> Reader<'a, R> {
    fn within(&self, fit: &Fit, (farthest, most): Reach) -> Vec<ToolId> {
        // Two copies of a server have the same tools, and nothing in a request tells those apart.
        let near = fit
            .ranking
            .iter()
            .take_while(|(_, behind)| *behind <= farthest)
            .map(|&(at, _)| (at, &self.toolset.tools[at].name));
        let mut names = Vec::new();
        let has_room = |(_, name): &(usize, &'a String)| {
            names.extend((names.len() < most && !names.contains(name)).then_some(*name));
            names.contains(name)
        };
        near.filter(has_room).map(|(at, name)| ToolId::new(self.servers[at], name)).collect()
    }

    fn all_servers(&self) -> impl Iterator<Item = String> {
        self.question.servers.iter().map(|server| server.name.clone())
    }

    fn own_needs(&mut self) -> Result<Answer, ShadowError> {
        let mut answer = Answer::default();
        let text = &self.question.text;
        for clause in clauses::split(text).into_iter().filter(|_| !is_bare_reply(text)) {
            let fit = self.ranker.fit(&self.toolset, clause.text)?;
            let (tools, mut possible) = (self.within(&fit, ALIKE), self.within(&fit, POSSIBLE));
            match fit.confidence {
                Confidence::NoTool => {}
                Confidence::Unknown | Confidence::Plausible => answer.unsure_of.extend(self.all_servers()),
                Confidence::Likely | Confidence::Firm => {
                    answer.unsure_of.extend(possible.iter().filter_map(|id| id.server.clone()))
                }
            }
            let optional = !(fit.confidence == Confidence::Firm && clause.is_plain_request);
            possible.retain(|id| !optional && !tools.contains(id));
            if fit.confidence >= Confidence::Plausible {
                add_need(&mut answer.needs, Need { tools, optional, possible });
            }
        }
        Ok(answer)
    }

    /// A message that asks for nothing plainly may go on with an earlier request, or with the tools that served it.
    fn add_history(&mut self, answer: &mut Answer) -> Result<(), ShadowError> {
        if answer.needs.iter().any(|need| !need.optional) {
            return Ok(());
        }
        let (question, has_own) = (self.question, !answer.needs.is_empty());
        answer.follows_up = clauses::may_follow_up(&question.text);
        if answer.follows_up {
            answer.unsure_of.extend(self.all_servers());
        }
        let clauses = question
            .history
            .iter()
            .flat_map(|turn| clauses::split(&turn.text).into_iter().map(move |clause| (turn, clause)));
        for (turn, clause) in clauses {
            let fit = self.ranker.fit(&self.toolset, clause.text)?;
            // A message that is sure to need no tool is a new subject, unless it points back or a request is still open.
            if fit.confidence >= Confidence::Likely
                && (answer.follows_up || !answer.unsure_of.is_empty() || turn.calls.is_empty())
            {
                let tools = self.within(&fit, ALIKE);
                if answer.needs.iter().all(|need| need.tools != tools) {
                    answer.follows_up |= !has_own;
                    answer.needs.push(Need { tools, optional: true, possible: Vec::new() });
                }
            }
        }
        Ok(())
    }

    /// The tools that fit the message before, the best first, if this one sounds like a correction.
    fn corrects_towards(&mut self) -> Result<Vec<ToolId>, ShadowError> {
        let Some(before) = self.question.history.last().filter(|_| !is_bare_reply(&self.question.text)) else {
            return Ok(Vec::new());
        };
        let likeness = self.ranker.likeness(&before.text, &self.question.text)?;
        let Some(wording) = complaints::wording(self.question, likeness) else { return Ok(Vec::new()) };
        let fit = self.ranker.fit(&self.toolset, &before.text)?;
        let mut towards = self.within(&fit, if wording == Wording::Doubtful { AFTER_DOUBT } else { AFTER_COMPLAINT });
        match wording {
            Wording::Blunt => {}
            Wording::Redirect { server, tool } => {
                towards.retain(|id| id.on(&server).is_some_and(|own| tool.as_ref().is_none_or(|tool| tool == own)))
            }
            // Where the host had a tool that fits better, the user has more likely gone on to something else.
            Wording::Doubtful => towards = towards.into_iter().take_while(|id| !before.calls.contains(id)).collect(),
        }
        Ok(towards)
    }
}
