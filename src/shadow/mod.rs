//! Shadows: models that are shown a catalogue and a text, and nothing of what the host chose.

pub mod embedded;
pub mod judge;
mod lexical;
mod profile;
mod words;

use crate::config::ShadowSettings;
use crate::routing::catalog::Catalog;
use crate::routing::verdict::Pick;

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub pick: Pick,
    /// The top tool, whatever the pick.
    pub best: Option<String>,
    /// Whether the pick clears the higher bar for turns that most likely had nothing to do with the server.
    pub is_firm: bool,
}

impl Answer {
    const NO_TOOLS: Self = Self { pick: Pick::None, best: None, is_firm: true };
}

#[derive(Debug, thiserror::Error)]
pub enum ShadowError {
    /// Nothing can be asked until the cause is cured. Turns wait.
    #[error("{0}")]
    Unavailable(String),
    /// This one question failed.
    #[error("the shadow failed on a text: {0}")]
    Failed(String),
}

pub trait Shadow: Send {
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError>;

    /// The tool that it picks when it may not decline. Only a language model declines in order to ask for a missing
    /// argument, so any other shadow has no answer here.
    fn force(&mut self, _catalog: &Catalog, _text: &str) -> Result<Option<String>, ShadowError> {
        Ok(None)
    }
}

#[derive(Debug, Clone, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Model {
    Embedded,
    Lexical,
}

impl Model {
    /// No shadow stands in for another, so an id that is not known is an error.
    pub fn parse(id: &str) -> Result<Self, String> {
        match id.to_lowercase().as_str() {
            "embedded" => Ok(Self::Embedded),
            "lexical" => Ok(Self::Lexical),
            _ => Err("use `embedded` or `lexical`".into()),
        }
    }

    /// May download, so it may take minutes.
    pub fn load(&self, settings: &ShadowSettings) -> Result<Box<dyn Shadow>, ShadowError> {
        Ok(match self {
            Self::Embedded => Box::new(embedded::Embedded::load(settings)?),
            Self::Lexical => Box::new(lexical::Lexical::default()),
        })
    }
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

    fn get(&mut self, catalog: &Catalog, prepare: impl FnOnce() -> Result<T, ShadowError>) -> Result<&T, ShadowError> {
        if !self.0.contains_key(catalog.hash()) {
            if self.0.len() >= Self::KEPT {
                self.0.clear();
            }
            self.0.insert(catalog.hash().to_owned(), prepare()?);
        }
        Ok(&self.0[catalog.hash()])
    }
}
