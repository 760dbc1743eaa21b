//! Shadows: models that are shown the tools and the user's words, and nothing of what the host chose.

mod command;
pub mod consult;
pub mod embedded;
mod error;
pub mod language;
mod lexical;
pub mod local;
pub mod profile;
pub mod words;

pub use self::error::{Cause, ShadowError};
use crate::config::{Model, ShadowSettings};
use crate::routing::judge::budget::Usage;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::question::{Answer, Question};

/// The one tool for a lone text. A shadow's failure is an error, never a pick, and so cannot be scored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pick {
    Tool(String),
    None,
    Unsure,
}

impl Pick {
    pub fn tool(&self) -> Option<&str> {
        match self {
            Self::Tool(name) => Some(name),
            Self::None | Self::Unsure => None,
        }
    }

    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Tool(_) => "tool",
            Self::None => "none",
            Self::Unsure => "unsure",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Picked {
    pub pick: Pick,
    /// The top tool, whatever the pick.
    pub best: Option<String>,
}

/// One asking.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub pick: Pick,
    /// A local shadow's top tool, whatever its pick.
    pub best: Option<String>,
    /// What a language model said.
    pub words: String,
    /// What a language model called the tool with.
    pub arguments: Option<serde_json::Value>,
    /// The operation that it chose, of those that the picked tool's schema lists.
    pub operation: Option<String>,
    /// The other server's tool that it picked, for which its own pick is none.
    pub elsewhere: Option<String>,
}

impl Sample {
    fn of(pick: Pick) -> Self {
        Self { pick, best: None, words: String::new(), arguments: None, operation: None, elsewhere: None }
    }
}

impl Picked {
    const NO_TOOLS: Self = Self { pick: Pick::None, best: None };
}

/// When a language model begins no further request.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowance {
    pub spend: Option<crate::routing::judge::budget::Spend>,
    pub deadline: Option<std::time::Instant>,
}

/// It may download a model, so it may take minutes.
pub fn load(model: &Model, settings: &ShadowSettings) -> Result<Box<dyn Shadow>, ShadowError> {
    // A login's folder may hold words, and the user may have chosen another shadow since.
    language::login::remove_abandoned_folders();
    Ok(match model {
        Model::Embedded(encoder) => Box::new(embedded::Embedded::load(encoder.as_deref(), settings)?),
        Model::Lexical => Box::new(lexical::Lexical::default()),
        Model::Command(words) => Box::new(command::Router::new(words.clone())),
        Model::Language { provider, id, .. } => Box::new(language::LanguageModel::new(provider, id, settings)?),
    })
}

pub trait Shadow: Send {
    /// Names texts that it is about to be asked about, which a local model reads faster together.
    fn expect(&mut self, _texts: &[&str]) {}

    /// What a live turn needs. A model that varies is asked once.
    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError>;

    /// Asks about several turns with the same servers in one request. An answer that does not come is absent.
    fn answer_together(&mut self, questions: &[&Question]) -> Result<Vec<Option<Answer>>, ShadowError> {
        questions.iter().map(|question| self.answer(question).map(Some)).collect()
    }

    /// Its first move when it may not decline. Only a language model declines in order to ask for a missing argument.
    fn force(&mut self, _question: &Question) -> Result<Answer, ShadowError> {
        Ok(Answer::default())
    }

    /// The tool that it would call first, for one text and one server.
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Picked, ShadowError> {
        let question = Question::about(catalog, text);
        let Sample { pick, best, .. } = sample_of(&self.answer(&question)?, &question.servers[0].name);
        Ok(Picked { pick, best })
    }

    /// Itself, if it can only rank tools.
    fn ranker(&mut self) -> Option<&mut dyn local::Ranker> {
        None
    }

    /// Asks once, about the question's first server. `done` are look-ups that it is to take as made, and a shadow
    /// that cannot be told so is not shown them. One that cannot be made to pick is unsure where it would have declined.
    fn sample(&mut self, question: &Question, done: &[String], must_pick: bool) -> Result<Sample, ShadowError> {
        let mut question = question.clone();
        let own = &mut question.servers[0];
        own.catalog.without(|tool| done.contains(&tool.name)).into_iter().for_each(|rest| own.catalog = rest.into());
        let mut sample = match (&question.servers[..], &question.history[..]) {
            ([only], []) if self.ranker().is_some() => {
                let Picked { pick, best } = self.ask(&only.catalog, &question.text)?;
                let tool = pick.tool().and_then(|name| only.catalog.tool(name));
                let operation = match (self.ranker(), tool) {
                    (Some(ranker), Some(tool)) => local::operation(ranker, tool, &question.text)?.map(Into::into),
                    _ => None,
                };
                Sample { best, operation, ..Sample::of(pick) }
            }
            _ => sample_of(&self.answer(&question)?, &question.servers[0].name),
        };
        if must_pick && sample.pick == Pick::None {
            sample.pick = Pick::Unsure;
        }
        Ok(sample)
    }

    /// Its picks, up to `tries`, when every tool but `real` answers that there is no such tool. A shadow that cannot be
    /// told so is asked again without that tool.
    fn persist(&mut self, catalog: &Catalog, text: &str, real: &str, tries: usize) -> Result<Vec<Pick>, ShadowError> {
        let mut picks = vec![self.ask(catalog, text)?.pick];
        while picks.len() < tries && picks.last().and_then(Pick::tool).is_some_and(|tool| tool != real) {
            let untried =
                catalog.tools().iter().filter(|tool| picks.iter().all(|pick| pick.tool() != Some(&tool.name)));
            picks.push(self.ask(&Catalog::new(untried.cloned().collect()), text)?.pick);
        }
        Ok(picks)
    }

    /// Its answer to a prompt, with no tools.
    fn write(&mut self, _prompt: &str) -> Result<String, ShadowError> {
        Err(ShadowError::CannotWrite)
    }

    /// Another like it, where asking side by side saves time.
    fn fork(&self) -> Option<Box<dyn Shadow>> {
        None
    }

    /// What it has used since it was last asked this.
    fn take_usage(&mut self) -> Usage {
        Usage::default()
    }

    /// Limits the requests until the usage is next taken.
    fn allow(&mut self, _allowance: Allowance) {}
}

/// An answer's first tool, from one server's side.
fn sample_of(answer: &Answer, server: &str) -> Sample {
    let needed = answer.needs.iter().flat_map(|need| &need.tools);
    let first = answer.first.iter().chain(needed).find(|id| id.server.is_some());
    let best = first.and_then(|id| id.on(server)).map(String::from);
    let elsewhere =
        first.filter(|_| best.is_none()).and_then(|id| Some(of_server(id.server.as_ref()?, id.tool.as_ref()?)));
    let otherwise = if answer.unsure_of.is_empty() || elsewhere.is_some() { Pick::None } else { Pick::Unsure };
    let (pick, operation) =
        (best.clone().map_or(otherwise, Pick::Tool), first.and_then(|id| id.choice_on(server)?.operation));
    Sample { best, operation: operation.map(Into::into), elsewhere, ..Sample::of(pick) }
}

fn of_server(server: &str, tool: &str) -> String {
    format!("{server}'s {tool}")
}

/// The places of scores, highest first; the earlier of two equal ones first.
fn ranking(scores: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
    order
}

/// What a shadow has worked out for the catalogues that it has lately been shown.
struct PerCatalog<T>(std::collections::HashMap<String, T>);

impl<T> Default for PerCatalog<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> PerCatalog<T> {
    const KEPT: usize = 32;

    fn get(&mut self, hash: &str, prepare: impl FnOnce() -> Result<T, ShadowError>) -> Result<&T, ShadowError> {
        if !self.0.contains_key(hash) {
            if self.0.len() >= Self::KEPT {
                self.0.clear();
            }
            self.0.insert(hash.to_owned(), prepare()?);
        }
        Ok(&self.0[hash])
    }
}
