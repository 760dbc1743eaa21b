//! `lexical`: BM25 on names and descriptions. It needs no download, and knows no synonym.

use super::local::{self, Confidence, Fit, Ranker, Toolset};
use super::profile::Profile;
use super::words::{Bm25, stems, terms};
use super::{PerCatalog, Pick, Picked, Shadow, ShadowError, ranking};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::question::{Answer, Question};

/// A pick needs this many times the runner-up's score, and this share of the request's words in its description.
const LEAD: f32 = 1.25;
const COVERAGE: f32 = 0.15;
const FIRM_LEAD: f32 = 1.5;
const FIRM_COVERAGE: f32 = 0.2;
/// A need that does not rest on the request's verb takes this share of its words.
const COVERAGE_WITHOUT_VERB: f32 = 0.6;

#[derive(Default)]
pub struct Lexical(PerCatalog<Bm25>);

/// How the best tool fits a text.
struct Match {
    best: usize,
    /// The best score over the runner-up's.
    lead: f32,
    /// The share of the text's words that the best tool has.
    coverage: f32,
    /// Whether no tool has any of the words. That means nothing where the text is written in another script.
    is_foreign_to_all: bool,
}

impl Lexical {
    fn best_match(&mut self, toolset: &Toolset, text: &str) -> Result<Match, ShadowError> {
        let summaries = || Ok(Bm25::new(toolset.tools.iter().map(|tool| Profile::of(tool).summary())));
        let (index, terms) = (self.0.get(&toolset.hash, summaries)?, terms(text));
        let scores = index.scores(&terms);
        let order = ranking(&scores);
        let top = scores[order[0]];
        Ok(Match {
            best: order[0],
            lead: top / order.get(1).map_or(0.0, |&second| scores[second]),
            coverage: index.matches(order[0], &terms) as f32 / terms.len() as f32,
            is_foreign_to_all: top == 0.0 && terms.iter().all(|term| term.is_ascii()),
        })
    }
}

impl Ranker for Lexical {
    fn fit(&mut self, toolset: &Toolset, text: &str) -> Result<Fit, ShadowError> {
        let Match { best, lead, coverage, is_foreign_to_all } = self.best_match(toolset, text)?;
        let tool = Profile::of(toolset.tools[best]);
        let headline = terms(&format!("{} {}", tool.name, tool.first_sentence()));
        // A request's first word that means anything is mostly its verb.
        let has_verb = stems(text).first().is_some_and(|verb| headline.contains(verb));
        let enough = if has_verb { FIRM_COVERAGE } else { COVERAGE_WITHOUT_VERB };
        let confidence = match () {
            () if is_foreign_to_all => Confidence::NoTool,
            () if lead >= FIRM_LEAD && coverage >= enough => Confidence::Firm,
            () if coverage >= COVERAGE => Confidence::Plausible,
            () => Confidence::Unknown,
        };
        Ok(Fit { confidence, best })
    }

    fn knows_synonyms(&self) -> bool {
        false
    }
}

impl Shadow for Lexical {
    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        local::answer(self, question)
    }

    fn ranker(&mut self) -> Option<&mut dyn Ranker> {
        Some(self)
    }

    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Picked, ShadowError> {
        if catalog.tools().is_empty() {
            return Ok(Picked::NO_TOOLS);
        }
        let found = self.best_match(&catalog.into(), text)?;
        let best = catalog.tools()[found.best].name.clone();
        let pick = match () {
            () if found.is_foreign_to_all => Pick::None,
            () if found.lead >= LEAD && found.coverage >= COVERAGE => Pick::Tool(best.clone()),
            () => Pick::Unsure,
        };
        Ok(Picked { pick, best: Some(best) })
    }
}
