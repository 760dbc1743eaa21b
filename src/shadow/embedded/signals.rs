//! How well a request fits each tool, by meaning and by words.

use std::collections::BTreeSet;

use anyhow::Result;
use routewatch_encoder::unit;

use super::cache::{self, Cache};
use super::legibility::is_legible;
use super::screen::Adapter;
use super::vectors::{Vector, Vectors, mean};
use crate::routing::model::catalog::Tool;
use crate::shadow::profile::Profile;
use crate::shadow::words::{Bm25, terms};

/// Cosines with the name and description, with the first sentence and all parameters, and with the best single
/// parameter; then ln(1 + BM25), and the share of the name's words that are in the request.
pub type Signals = [f32; 5];

/// How many of a tool's texts are on the whole of it.
const WHOLE: usize = 4;

struct Entry {
    /// The vectors of [`texts_of`] the tool.
    vectors: Vec<Vector>,
    name_terms: BTreeSet<String>,
    headline_terms: BTreeSet<String>,
}

#[derive(Default)]
pub struct Index {
    tools: Vec<Entry>,
    words: Bm25,
    /// Each tool as one vector, before and after adapting.
    pub gists: Vec<Vec<f32>>,
    pub adapted: Vec<Vec<f32>>,
    pub cosine_scale: f32,
    /// Whether every tool has a description that the encoder can read.
    pub is_legible: bool,
}

/// The texts on the whole tool, and then one for each parameter.
fn texts_of(tool: &Profile) -> Vec<String> {
    let outline = format!("{}: {} {}", tool.name, tool.first_sentence(), tool.parameters.join(" "));
    let whole = [tool.summary(), outline, tool.name.clone(), tool.first_sentence().to_owned()];
    whole.into_iter().chain(tool.parameters.iter().cloned()).collect()
}

impl Index {
    pub fn new(vectors: &mut Vectors, tools: &[&Tool], cache: Option<&Cache>, adapter: &Adapter) -> Result<Self> {
        let profiles: Vec<Profile> = tools.iter().copied().map(Profile::of).collect();
        let texts: Vec<Vec<String>> = profiles.iter().map(texts_of).collect();
        let (mut tools, mut gists) = (Vec::new(), Vec::new());
        for (profile, vectors) in profiles.iter().zip(cache::read_or_encode(cache, vectors, &texts)?) {
            gists.push(unit(mean(&vectors[..WHOLE])));
            tools.push(Entry { vectors, name_terms: terms(&profile.name), headline_terms: profile.headline() });
        }
        let adapted = gists.iter().map(|gist| adapter.apply(gist)).collect();
        let words = Bm25::new(profiles.iter().map(|tool| format!("{} {}", tool.summary(), tool.parameters.join(" "))));
        let is_legible = profiles.iter().all(|tool| is_legible(&vectors.encoder, &tool.description));
        Ok(Self { tools, words, gists, adapted, cosine_scale: vectors.cosine_scale, is_legible })
    }

    /// How many of a text's words a tool's name and first sentence have too.
    pub fn shared_words(&self, tool: usize, text: &str) -> usize {
        self.tools[tool].headline_terms.intersection(&terms(text)).count()
    }

    pub fn signals(&self, text: &str, request: &Vector) -> Vec<Signals> {
        let terms = terms(text);
        let cosine = |vector: &Vector| vector.cosine(request) * self.cosine_scale;
        let signals = |(tool, words): (&Entry, f32)| {
            let parameter = tool.vectors[WHOLE..].iter().map(cosine).fold(0.0, f32::max);
            let named = tool.name_terms.intersection(&terms).count() as f32 / tool.name_terms.len().max(1) as f32;
            [cosine(&tool.vectors[0]), cosine(&tool.vectors[1]), parameter, words.ln_1p(), named]
        };
        self.tools.iter().zip(self.words.scores(&terms)).map(signals).collect()
    }
}
