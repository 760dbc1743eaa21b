//! `lexical`: BM25 on names and descriptions. It needs no download, and knows no synonym.

use super::local::{self, Confidence, Fit, Ranker, Toolset};
use super::profile::Profile;
use super::words::{Bm25, terms};
use super::{PerCatalog, Pick, Picked, Shadow, ShadowError, ranking};
use crate::routing::catalog::Catalog;
use crate::routing::question::{Answer, Question};

/// A pick needs this many times the runner-up's score, and this share of the request's words in its description.
const LEAD: f32 = 1.25;
const COVERAGE: f32 = 0.15;
const FIRM_LEAD: f32 = 1.5;
const FIRM_COVERAGE: f32 = 0.2;
/// Puts the ratio of two scores on the scale of the encoder's odds.
const ODDS_SCALE: f32 = 7.0;

#[derive(Default)]
pub struct Lexical(PerCatalog<Bm25>);

impl Ranker for Lexical {
    fn fit(&mut self, toolset: &Toolset, text: &str) -> Result<Fit, ShadowError> {
        let summaries = || Ok(Bm25::new(toolset.tools.iter().map(|tool| Profile::of(tool).summary())));
        let (index, terms) = (self.0.get(&toolset.hash, summaries)?, terms(text));
        let scores = index.scores(&terms);
        let order = ranking(&scores);
        let top = scores[order[0]];
        let lead = top / order.get(1).map_or(0.0, |&second| scores[second]);
        let coverage = index.matches(order[0], &terms) as f32 / terms.len() as f32;
        let confidence = match () {
            // Sharing no word means nothing where the request is written in another script.
            () if top == 0.0 && terms.iter().all(|term| term.is_ascii()) => Confidence::NoTool,
            () if top == 0.0 => Confidence::Unknown,
            () if lead >= FIRM_LEAD && coverage >= FIRM_COVERAGE => Confidence::Firm,
            () if lead >= LEAD && coverage >= COVERAGE => Confidence::Likely,
            () if coverage >= COVERAGE => Confidence::Plausible,
            () => Confidence::Unknown,
        };
        let behind = |at: usize| if scores[at] > 0.0 { ODDS_SCALE * (top / scores[at]).ln() } else { f32::INFINITY };
        Ok(Fit { confidence, ranking: order.into_iter().map(|at| (at, behind(at))).collect() })
    }

    fn likeness(&mut self, one: &str, other: &str) -> Result<f32, ShadowError> {
        let (one, other) = (terms(one), terms(other));
        Ok(one.intersection(&other).count() as f32 / one.len().max(other.len()).max(1) as f32)
    }
}

impl Shadow for Lexical {
    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        local::answer(self, question)
    }

    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Picked, ShadowError> {
        if catalog.tools().is_empty() {
            return Ok(Picked::NO_TOOLS);
        }
        let fit = self.fit(&catalog.into(), text)?;
        let best = catalog.tools()[fit.ranking[0].0].name.clone();
        let pick = match fit.confidence {
            Confidence::NoTool => Pick::None,
            Confidence::Unknown | Confidence::Plausible => Pick::Unsure,
            Confidence::Likely | Confidence::Firm => Pick::Tool(best.clone()),
        };
        Ok(Picked { pick, best: Some(best) })
    }
}
