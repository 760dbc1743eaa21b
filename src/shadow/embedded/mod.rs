//! `embedded`: a sentence encoder ranks the tools, and a small regression says whether to believe the ranking.
//!
//! Cosines measure topic, not intent, so this is a screen: it speaks only when it is sure.

mod encoder;
mod fetch;
mod signals;

use serde::{Deserialize, Serialize};

use self::encoder::Encoder;
use self::signals::{Index, Signals};
use super::{Answer, PerCatalog, Shadow, ShadowError, ranking};
use crate::config::ShadowSettings;
use crate::routing::catalog::Catalog;
use crate::routing::verdict::Pick;

/// What each of the [`Signals`] adds to a tool's score.
const FUSION: Signals = [5.38, 1.15, 3.05, 4.47, 3.27, 1.02, 0.07, 0.73];

/// Written by `tools/fit_screen.py`.
#[derive(Deserialize)]
struct Screen {
    /// A bias and a weight for each feature, for three cases: the top tool is right, none is, another is.
    weights: [Vec<f32>; 3],
    /// The probability from which it answers, and from which the answer is firm.
    sure: f32,
    firm: f32,
}

/// The top tool, and all that the screen is told about it.
#[derive(Serialize)]
pub struct Evidence {
    best: String,
    features: Vec<f32>,
    embedding: Vec<f32>,
}

pub struct Embedded {
    encoder: Encoder,
    indexes: PerCatalog<Index>,
    screen: Screen,
}

impl Embedded {
    pub fn load(settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let screen = serde_json::from_str(include_str!("screen.json")).expect("a test reads the same file");
        Ok(Self { encoder: Encoder::load(settings.model_dir.as_deref())?, indexes: PerCatalog::default(), screen })
    }

    /// Absent for a catalogue without tools.
    pub fn evidence(&mut self, catalog: &Catalog, text: &str) -> Result<Option<Evidence>, ShadowError> {
        let request = self.encoder.encode(text)?;
        let signals = self.indexes.get(catalog, || Index::new(&self.encoder, catalog))?.signals(text, &request);
        let scores: Vec<f32> = signals.iter().map(|signals| dot(&FUSION, signals)).collect();
        let order = ranking(&scores);
        let Some(&top) = order.first() else { return Ok(None) };
        let margin = order.get(1).map_or(0.0, |&second| scores[top] - scores[second]);
        let share = 1.0 / scores.iter().map(|score| (score - scores[top]).exp()).sum::<f32>();
        let size = scores.len() as f32;
        let length = text.split_whitespace().count() as f32;
        let mut features =
            vec![scores[top], margin.min(6.0), share, size.min(40.0).ln(), f32::from(size == 1.0), length.ln_1p()];
        features.extend(signals[top]);
        Ok(Some(Evidence { best: catalog.tools()[top].name.clone(), features, embedding: request.0 }))
    }
}

impl Shadow for Embedded {
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError> {
        let Some(Evidence { best, features, embedding }) = self.evidence(catalog, text)? else {
            return Ok(Answer::NO_TOOLS);
        };
        let inputs = [&[1.0], &features[..], &embedding[..]].concat();
        let odds = self.screen.weights.each_ref().map(|weights| dot(weights, &inputs).exp());
        let [tool, none, _] = odds.map(|case| case / odds.iter().sum::<f32>());
        let pick = if tool >= self.screen.sure {
            Pick::Tool(best.clone())
        } else if none >= self.screen.sure {
            Pick::None
        } else {
            Pick::Unsure
        };
        Ok(Answer { pick, best: Some(best), is_firm: tool >= self.screen.firm, is_flaky: false })
    }
}

fn dot(weights: &[f32], inputs: &[f32]) -> f32 {
    debug_assert_eq!(weights.len(), inputs.len());
    weights.iter().zip(inputs).map(|(weight, input)| weight * input).sum()
}
