//! How a shadow that can only rank tools answers a question: clause by clause, across all of the servers.
//!
//! It names a need only if it is sure enough to hold it against a host, and that same need is all that can confirm one.
//! So the turns that it decides are a fair sample of the plain requests, whether they went right or wrong.

pub mod clauses;

use std::sync::Arc;

use super::{Pick, Sample, Shadow, ShadowError};
use crate::config::ShadowSettings;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::model::operation::Choice;
use crate::routing::model::question::{Answer, Need, Question, ToolId};
use crate::routing::model::text::{is_bare_reply, sentences};
use crate::routing::short_hash;

/// The tools of a question, in one list.
pub struct Toolset<'a> {
    pub hash: String,
    pub tools: Vec<&'a Tool>,
    /// Each tool has a name that it shares with the others of its server.
    pub servers: Vec<&'a str>,
    /// The tool whose operations these are, in their order, if they only stand in for tools.
    pub operations_of: Option<&'a Tool>,
}

impl<'a> Toolset<'a> {
    pub fn of_one_server(hash: String, tools: &'a [Tool]) -> Self {
        Self { hash, tools: tools.iter().collect(), servers: vec![""; tools.len()], operations_of: None }
    }
}

impl<'a> From<&'a Catalog> for Toolset<'a> {
    fn from(catalog: &'a Catalog) -> Self {
        Self::of_one_server(catalog.hash().into(), catalog.tools())
    }
}

impl<'a> From<&'a Question> for Toolset<'a> {
    /// Two copies of a server have the same tools, and nothing in a request tells those apart.
    fn from(question: &'a Question) -> Self {
        let mut names = std::collections::HashSet::new();
        let (servers, tools) =
            question.tools().filter(|(_, tool)| names.insert((&tool.name, &tool.description))).unzip();
        Self { hash: question.tools_hash(), tools, servers, operations_of: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Confidence {
    /// The shadow is sure that no tool fits.
    NoTool,
    Unknown,
    Plausible,
    /// The shadow is sure if the text is a request for some tool, which a step of a coding task only resembles.
    Likely,
    /// The shadow is sure enough to say that a host which called another tool was wrong.
    Firm,
}

pub struct Fit {
    pub confidence: Confidence,
    /// The best tool's place in the toolset.
    pub best: usize,
    /// Whether that tool is the answer to a lone text. Nothing is held against a host by it, so the bar is another.
    pub is_pick: bool,
    /// How well each tool's own text fits, whatever its examples say.
    pub scores: Vec<f32>,
}

/// All that a local shadow has to do.
pub trait Ranker: Send {
    fn load(settings: &ShadowSettings) -> Result<Self, ShadowError>
    where
        Self: Sized;

    /// The toolset is not empty.
    fn fit(&mut self, tools: &Toolset, text: &str) -> Result<Fit, ShadowError>;

    /// One that does not cannot know that no tool fits, and is misled by any message of several clauses.
    fn knows_synonyms(&self) -> bool {
        true
    }

    fn read_ahead(&mut self, _texts: &mut dyn Iterator<Item = &str>) {}

    fn learn(&mut self, _examples: Arc<Examples>) {}
}

impl<R: Ranker> Shadow for R {
    fn expect(&mut self, texts: &mut dyn Iterator<Item = &str>) {
        self.read_ahead(texts);
    }

    fn teach(&mut self, examples: Arc<Examples>) {
        self.learn(examples);
    }

    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        answer(self, question)
    }

    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Sample, ShadowError> {
        sample(self, catalog, text)
    }

    fn ranker(&mut self) -> Option<&mut dyn Ranker> {
        Some(self)
    }
}

/// The pick for a lone text, with its operation.
pub fn sample(ranker: &mut dyn Ranker, catalog: &Catalog, text: &str) -> Result<Sample, ShadowError> {
    if catalog.tools().is_empty() {
        return Ok(Sample::default());
    }
    let fit = ranker.fit(&catalog.into(), text)?;
    let best = &catalog.tools()[fit.best];
    let (pick, operation) = match fit {
        Fit { is_pick: true, .. } => (Pick::Tool(best.name.clone()), operation(ranker, best, text)?),
        Fit { confidence: Confidence::NoTool, .. } => (Pick::None, None),
        _ => (Pick::Unsure, None),
    };
    Ok(Sample { pick, best: Some(best.name.clone()), operation: operation.map(Into::into), ..Sample::default() })
}

fn answer(ranker: &mut dyn Ranker, question: &Question) -> Result<Answer, ShadowError> {
    let (toolset, text) = (Toolset::from(question), question.text.as_str());
    let mut answer = Answer { is_partial: true, ..Answer::default() };
    if toolset.tools.is_empty() || question.lacks_context() {
        return Ok(answer);
    }
    answer.follows_up = !question.history.is_empty() && clauses::may_follow_up(text);
    let (mut has_doubt, mut has_request) = (answer.follows_up, false);
    let is_alone = question.builtin.is_empty();
    let parts = if is_bare_reply(text) { Vec::new() } else { clauses::split(text) };
    let is_short = clauses::is_short(text, &parts);
    let is_errand = || is_short && clauses::is_errand(text);
    let may_decide = if is_alone { ranker.knows_synonyms() || is_short } else { is_errand() };
    let enough = if is_alone && clauses::has_few_words(text) { Confidence::Likely } else { Confidence::Firm };
    for clause in parts {
        let fit = ranker.fit(&toolset, clause.text)?;
        has_request |= clause.is_plain_request;
        let need = match fit.confidence {
            Confidence::NoTool => continue,
            confidence if confidence >= enough && may_decide && clause.is_plain_request => {
                need_for(ranker, question, toolset.tools[fit.best], clause.text)?
            }
            _ => None,
        };
        match need {
            Some(need) if answer.needs.contains(&need) => {}
            Some(need) => answer.needs.push(need),
            None => has_doubt = true,
        }
    }
    if has_doubt {
        answer.unsure_of = question.server_names();
    }
    answer.follows_up &= answer.needs.is_empty();
    // Only a plain request, to a host with no tools of its own, can be known to want what nothing offers.
    let wants_tool = has_request && ranker.knows_synonyms() && is_alone && is_errand();
    answer.needs_no_tool = answer.needs.is_empty() && !wants_tool;
    Ok(answer)
}

/// There is no need if the tool has operations of which none is sure.
fn need_for(
    ranker: &mut dyn Ranker,
    question: &Question,
    tool: &Tool,
    text: &str,
) -> Result<Option<Need>, ShadowError> {
    let operation = operation(ranker, tool, text)?;
    if tool.operations().is_some() && operation.is_none() {
        return Ok(None);
    }
    let namesakes = question.tools().filter(|(_, other)| other.name == tool.name);
    let tools = namesakes.map(|(server, _)| ToolId::of(server, Choice { tool: &tool.name, operation })).collect();
    Ok(Some(Need { tools, optional: false }))
}

/// The one of a tool's operations that a text surely asks for. Each is ranked as a tool, by what the schema says of it.
fn operation<'a>(ranker: &mut dyn Ranker, tool: &'a Tool, text: &str) -> Result<Option<&'a str>, ShadowError> {
    let Some(operations) = tool.operations() else { return Ok(None) };
    let about = [tool.parameter(operations.argument), tool.description.as_deref()].map(Option::unwrap_or_default);
    let variant = |name: &&str| {
        let is_about_it = |sentence: &&str| {
            sentence.split(|sign: char| !sign.is_alphanumeric() && sign != '_').any(|word| word == *name)
        };
        let description = about.iter().flat_map(|text| sentences(text)).find(is_about_it).map(Into::into);
        Tool { name: format!("{name} {}", tool.name), description, ..Tool::default() }
    };
    let variants: Vec<Tool> = operations.names.iter().map(variant).collect();
    let toolset = Toolset {
        operations_of: Some(tool),
        ..Toolset::of_one_server(short_hash(tool.clone().canonical()), &variants)
    };
    let fit = ranker.fit(&toolset, text)?;
    Ok((fit.confidence >= Confidence::Likely).then(|| operations.names[fit.best]))
}

/// The servers that a message may be about, as far as its wording shows.
pub fn topics(ranker: &mut dyn Ranker, question: &Question) -> Result<Vec<String>, ShadowError> {
    let (toolset, mut servers) = (Toolset::from(question), Vec::new());
    if toolset.tools.is_empty() {
        return Ok(servers);
    }
    for clause in clauses::split(&question.text) {
        let fit = ranker.fit(&toolset, clause.text)?;
        if fit.confidence >= Confidence::Plausible {
            let holders = question.tools().filter(|(_, tool)| tool.name == toolset.tools[fit.best].name);
            servers.extend(holders.map(|(server, _)| server.to_owned()));
        }
    }
    Ok(servers)
}
