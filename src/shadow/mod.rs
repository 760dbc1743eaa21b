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

use std::sync::Arc;

pub use self::error::ShadowError;
use self::language::LanguageModel;
use self::local::Ranker;
use crate::config::{Model, ShadowSettings};
use crate::routing::judge::budget::Usage;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::examples::Examples;
use crate::routing::model::local::{Local, local_shadows};
use crate::routing::model::question::{Answer, Question, ToolId};

/// The one tool for a lone text. A shadow's failure is an error, never a pick, and so cannot be scored.
#[derive(Debug, Clone, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Pick {
    Tool(String),
    #[default]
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
}

/// One asking.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sample {
    pub pick: Pick,
    /// The top tool, whatever the pick.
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

/// When a language model begins no further request.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowance {
    pub spend: Option<crate::routing::judge::budget::Spend>,
    pub deadline: Option<std::time::Instant>,
}

/// Loading may take minutes, since it may download a model.
pub fn load(settings: &ShadowSettings) -> Result<Box<dyn Shadow>, ShadowError> {
    // A login's folder may hold words, and the user may have chosen another shadow since.
    crate::providers::login::folder::remove_abandoned_folders();
    macro_rules! load {
        ($($module:ident::$ranker:ident,)*) => {
            Ok(match &settings.model {
                $(Model::Local(Local::$ranker) => Box::new($module::$ranker::load(settings)?),)*
                Model::Encoder(name) => Box::new(embedded::Embedded::load_other(name, settings)?),
                Model::Command(words) => Box::new(command::Router::new(words.clone())),
                Model::Language(_) => Box::new(LanguageModel::new(settings)?),
            })
        };
    }
    local_shadows!(load)
}

pub trait Shadow: Send {
    /// Names texts that it is about to be asked about, which a local model reads faster together.
    fn expect(&mut self, _texts: &mut dyn Iterator<Item = &str>) {}

    /// Gives it the examples to learn from, in place of those that it had. Only `embedded` learns.
    fn teach(&mut self, _examples: Arc<Examples>) {}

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
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Sample, ShadowError> {
        self.sample(&Question::about(catalog, text), &[], false)
    }

    fn language_model(&mut self) -> Option<&mut LanguageModel> {
        None
    }

    /// Itself, if it can only rank tools.
    fn ranker(&mut self) -> Option<&mut dyn Ranker> {
        None
    }

    /// Asks once, about the question's first server. `done` are look-ups that it is to take as made, and a shadow
    /// that cannot be told so is not shown them. One that cannot be made to pick is unsure where it would have declined.
    fn sample(&mut self, question: &Question, done: &[String], must_pick: bool) -> Result<Sample, ShadowError> {
        let mut question = question.clone();
        let own = &mut question.servers[0];
        if let Some(rest) = own.catalog.without(|tool| done.contains(&tool.name)) {
            own.catalog = rest.into();
        }
        let mut sample = match (self.ranker(), &question.servers[..], &question.history[..]) {
            (Some(ranker), [only], []) => local::sample(ranker, &only.catalog, &question.text)?,
            _ => sample_of(&self.answer(&question)?, &question.servers[0].name),
        };
        if must_pick && sample.pick == Pick::None {
            sample.pick = Pick::Unsure;
        }
        Ok(sample)
    }

    /// What it has used since it was last asked this.
    fn take_usage(&mut self) -> Usage {
        self.language_model().map(|model| std::mem::take(&mut model.usage)).unwrap_or_default()
    }
}

/// An answer's first tool, from one server's side.
fn sample_of(answer: &Answer, server: &str) -> Sample {
    let needed = answer.needs.iter().flat_map(|need| &need.tools);
    let mut sample = Sample::default();
    match answer.first.iter().chain(needed).find(|id| id.server.is_some()).cloned() {
        Some(ToolId { server: Some(owner), tool: Some(tool), .. }) if owner != server => {
            sample.elsewhere = Some(of_server(&owner, &tool))
        }
        Some(ToolId { tool: Some(tool), operation, .. }) => {
            sample = Sample { best: Some(tool.clone()), pick: Pick::Tool(tool), operation, ..sample }
        }
        _ if !answer.unsure_of.is_empty() => sample.pick = Pick::Unsure,
        _ => {}
    }
    sample
}

fn of_server(server: &str, tool: &str) -> String {
    format!("{server}'s {tool}")
}

/// The most frequent item with its first place, and the first seen on a tie.
fn commonest<T: PartialEq>(items: &[T]) -> Option<(usize, &T)> {
    items.iter().enumerate().rev().max_by_key(|(_, item)| items.iter().filter(|other| other == item).count())
}

/// The places of scores, highest first; the earlier of two equal ones first.
fn ranking(scores: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
    order
}

/// What a shadow has worked out for the catalogues that it has lately been shown.
#[derive(Default)]
struct PerCatalog<T>(std::collections::HashMap<String, T>);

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
