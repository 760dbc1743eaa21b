//! How well a request fits each tool, by meaning and by words.

use std::collections::BTreeSet;

use super::encoder::{Encoder, Vector};
use crate::routing::catalog::Catalog;
use crate::shadow::ShadowError;
use crate::shadow::profile::Profile;
use crate::shadow::words::{Bm25, terms};

/// Cosines with the name and description, the name, the first sentence, those with all parameters, and the best single
/// parameter; then ln(1 + BM25) with and without parameters, and the share of the name's words in the request.
pub type Signals = [f32; 8];

struct ToolVectors {
    texts: [Vector; 4],
    parameters: Vec<Vector>,
    name_terms: BTreeSet<String>,
}

pub struct Index {
    tools: Vec<ToolVectors>,
    with_parameters: Bm25,
    without_parameters: Bm25,
}

impl Index {
    pub fn new(encoder: &Encoder, catalog: &Catalog) -> Result<Self, ShadowError> {
        let profiles: Vec<Profile> = catalog.tools().iter().map(Profile::of).collect();
        let vectors = |profile: &Profile| {
            let sentence = profile.first_sentence();
            let outline = format!("{}: {sentence} {}", profile.name, profile.parameters.join(" "));
            let encode = |text: &str| encoder.encode(text);
            Ok(ToolVectors {
                texts: [encode(&profile.summary())?, encode(&profile.name)?, encode(sentence)?, encode(&outline)?],
                parameters: profile.parameters.iter().map(|parameter| encode(parameter)).collect::<Result<_, _>>()?,
                name_terms: terms(&profile.name),
            })
        };
        Ok(Self {
            tools: profiles.iter().map(vectors).collect::<Result<_, ShadowError>>()?,
            with_parameters: Bm25::new(
                profiles.iter().map(|tool| format!("{} {}", tool.summary(), tool.parameters.join(" "))),
            ),
            without_parameters: Bm25::new(profiles.iter().map(Profile::summary)),
        })
    }

    pub fn signals(&self, text: &str, request: &Vector) -> Vec<Signals> {
        let terms = terms(text);
        let (with, without) = (self.with_parameters.scores(&terms), self.without_parameters.scores(&terms));
        let signals = |(at, tool): (usize, &ToolVectors)| {
            let [summary, name, sentence, outline] = tool.texts.each_ref().map(|vector| vector.cosine(request));
            let parameter = tool.parameters.iter().map(|vector| vector.cosine(request)).fold(0.0, f32::max);
            let named = tool.name_terms.intersection(&terms).count() as f32 / tool.name_terms.len().max(1) as f32;
            [summary, name, sentence, outline, parameter, with[at].ln_1p(), without[at].ln_1p(), named]
        };
        self.tools.iter().enumerate().map(signals).collect()
    }
}
