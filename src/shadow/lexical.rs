//! `lexical`: BM25 on names and descriptions. It needs no download, and knows no synonym.

use std::collections::BTreeSet;

use super::local::{Confidence, Fit, Ranker, Toolset};
use super::profile::Profile;
use super::words::{Bm25, stems};
use super::{PerCatalog, ShadowError, ranking};
use crate::config::ShadowSettings;

/// A pick needs this many times the runner-up's score, and this share of the request's words in its description.
const LEAD: f32 = 1.25;
const COVERAGE: f32 = 0.15;
const FIRM_LEAD: f32 = 1.5;
const FIRM_COVERAGE: f32 = 0.2;
/// A need that does not rest on the request's verb takes this share of its words.
const COVERAGE_WITHOUT_VERB: f32 = 0.6;

/// A catalogue has its index, and each tool's headline.
pub struct Lexical(PerCatalog<(Bm25, Vec<BTreeSet<String>>)>);

impl Ranker for Lexical {
    fn load(_: &ShadowSettings) -> Result<Self, ShadowError> {
        Ok(Self(PerCatalog::default()))
    }

    fn fit(&mut self, toolset: &Toolset, text: &str) -> Result<Fit, ShadowError> {
        let profiles = || toolset.tools.iter().map(|tool| Profile::of(tool));
        let (index, headlines) = self.0.get(&toolset.hash, || {
            Ok((Bm25::new(profiles().map(|tool| tool.summary())), profiles().map(|tool| tool.headline()).collect()))
        })?;
        let stems = stems(text);
        let terms = BTreeSet::from_iter(stems.iter().cloned());
        let scores = index.scores(&terms);
        let order = ranking(&scores);
        let best = order[0];
        let lead = scores[best] / order.get(1).map_or(0.0, |&second| scores[second]);
        let coverage = index.matches(best, &terms) as f32 / terms.len() as f32;
        // A request's first word that means anything is mostly its verb.
        let has_verb = stems.first().is_some_and(|verb| headlines[best].contains(verb));
        // That no tool has any of the words means nothing where the text is written in another script.
        let confidence = if scores[best] == 0.0 && terms.iter().all(|term| term.is_ascii()) {
            Confidence::NoTool
        } else if lead >= FIRM_LEAD && (coverage >= COVERAGE_WITHOUT_VERB || (coverage >= FIRM_COVERAGE && has_verb)) {
            Confidence::Firm
        } else if coverage >= COVERAGE {
            Confidence::Plausible
        } else {
            Confidence::Unknown
        };
        Ok(Fit { confidence, best, is_pick: lead >= LEAD && coverage >= COVERAGE, scores })
    }

    fn knows_synonyms(&self) -> bool {
        false
    }
}
