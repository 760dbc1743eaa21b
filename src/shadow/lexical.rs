//! `lexical`: BM25 on names and descriptions. It needs no download, and knows no synonym.

use super::profile::Profile;
use super::words::{Bm25, terms};
use super::{Answer, PerCatalog, Shadow, ShadowError, ranking};
use crate::routing::catalog::Catalog;
use crate::routing::verdict::Pick;

/// A pick needs this many times the runner-up's score, and this share of the request's words in its description.
const LEAD: f32 = 1.25;
const COVERAGE: f32 = 0.15;
const FIRM_LEAD: f32 = 1.5;
const FIRM_COVERAGE: f32 = 0.2;

#[derive(Default)]
pub struct Lexical(PerCatalog<Bm25>);

impl Shadow for Lexical {
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError> {
        let index =
            self.0.get(catalog, || Ok(Bm25::new(catalog.tools().iter().map(|tool| Profile::of(tool).summary()))))?;
        let terms = terms(text);
        let scores = index.scores(&terms);
        let order = ranking(&scores);
        let Some(&top) = order.first() else { return Ok(Answer::NO_TOOLS) };
        let best = catalog.tools()[top].name.clone();
        let lead = scores[top] / order.get(1).map_or(0.0, |&second| scores[second]);
        let coverage = index.matches(top, &terms) as f32 / terms.len() as f32;
        let pick = if scores[top] == 0.0 {
            // Sharing no word means nothing where the request is written in another script.
            if terms.iter().all(|term| term.is_ascii()) { Pick::None } else { Pick::Unsure }
        } else if lead >= LEAD && coverage >= COVERAGE {
            Pick::Tool(best.clone())
        } else {
            Pick::Unsure
        };
        Ok(Answer { pick, best: Some(best), is_firm: lead >= FIRM_LEAD && coverage >= FIRM_COVERAGE, is_flaky: false })
    }
}
