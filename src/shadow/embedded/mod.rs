//! `embedded`: a sentence encoder ranks the tools, and a small regression says whether to believe the ranking.
//!
//! Cosines measure topic, not intent, so this is a screen: it speaks only when it is sure.

mod cache;
mod calibration;
mod hub;
mod kinds;
mod legibility;
mod screen;
mod signals;
mod source;
mod vectors;

use serde_json::{Value, json};

use self::cache::Cache;
use self::kinds::generalize;
use self::legibility::{is_clearly_legible, is_legible, may_be_turned};
use self::screen::{Evidence, Screen};
use self::signals::Index;
use self::vectors::Vectors;
use super::local::{Confidence, Fit, Ranker, Toolset};
use super::{PerCatalog, ShadowError};
use crate::config::ShadowSettings;
use crate::routing::model::catalog::Catalog;

/// With the default encoder, a need is firm from this chance on if the clause also has so many of the tool's own words.
/// The chance alone is too often high for a clause that only shares the tool's topic.
const FIRM_WITH_WORDS: f32 = 0.87;
const SHARED_WORDS: usize = 2;
/// A tool is plausible while the chance that none is right stays under this.
const PLAUSIBLE: f32 = 0.5;

pub struct Embedded {
    vectors: Vectors,
    cosine_scale: f32,
    /// Another encoder may be reading a language whose words no description has.
    compares_words: bool,
    screen: Screen,
    indexes: PerCatalog<Index>,
    cache: Option<Cache>,
}

fn failed(error: anyhow::Error) -> ShadowError {
    ShadowError::Failed(format!("{error:#}"))
}

impl Embedded {
    /// With an encoder from a folder or the hub in place of the default one.
    pub fn load_other(name: &str, settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let load = || {
            let mut vectors = Vectors::new(source::named_encoder(name, settings)?);
            let cosine_scale = calibration::calibrate(&mut vectors)?;
            Ok(Self {
                cosine_scale,
                compares_words: false,
                ..Self::with(vectors, Screen::for_any_encoder(), settings)?
            })
        };
        load().map_err(|problem: anyhow::Error| ShadowError::unavailable(&format!("the encoder {name}"), problem))
    }

    fn with(mut vectors: Vectors, screen: Screen, settings: &ShadowSettings) -> anyhow::Result<Self> {
        let cache = settings.vectors_dir.clone().map(|folder| Cache::open(folder, &mut vectors)).transpose()?;
        Ok(Self { vectors, cosine_scale: 1.0, compares_words: true, screen, indexes: PerCatalog::default(), cache })
    }

    fn evidence(&mut self, toolset: &Toolset, text: &str) -> Result<(Evidence, &Index, &Screen), ShadowError> {
        let text = generalize(text);
        let request = self.vectors.of(&[&text]).map_err(failed)?.remove(0);
        let index = self.indexes.get(&toolset.hash, || {
            Index::new(&mut self.vectors, &toolset.tools, self.cache.as_ref(), &self.screen.tool_adapter)
                .map_err(failed)
        })?;
        // The request itself may be in the part that was not read.
        let (is_whole, encoder) = (!request.is_cut, &self.vectors.encoder);
        let is_legible = is_legible(encoder, &text);
        let evidence = Evidence {
            is_legible,
            request: request.values.to_vec(),
            cues: screen::cues(&text),
            words: text.split(' ').count(),
            signals: index.signals(&text, &request, self.cosine_scale),
            may_pick: is_whole && is_legible && !may_be_turned(&text),
            may_decline: is_whole && index.is_legible && is_clearly_legible(encoder, &text),
        };
        Ok((evidence, index, &self.screen))
    }

    /// What fitting the screen needs.
    pub fn explain(&mut self, catalog: &Catalog, text: &str, with_tools: bool) -> Result<Value, ShadowError> {
        let cosine_scale = self.cosine_scale;
        let (evidence, index, _) = self.evidence(&catalog.into(), text)?;
        Ok(json!({"evidence": evidence, "cosine_scale": cosine_scale, "gists": with_tools.then_some(&index.gists)}))
    }
}

impl Ranker for Embedded {
    fn load(settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let vectors = Vectors::new(source::default_encoder(settings)?);
        Self::with(vectors, Screen::for_default_encoder(), settings).map_err(failed)
    }

    fn fit(&mut self, toolset: &Toolset, text: &str) -> Result<Fit, ShadowError> {
        let (cosine_scale, compares_words) = (self.cosine_scale, self.compares_words);
        let (evidence, index, screen) = self.evidence(toolset, text)?;
        let ranked = screen.rank(&evidence, &index.adapted, cosine_scale);
        let has_words = || !compares_words || index.shared_words(ranked.top, &generalize(text)) >= SHARED_WORDS;
        let (pick, firm, decline) = match toolset.tools.len() {
            1 => (screen.alone, screen.alone, screen.alone),
            _ => (screen.pick, if compares_words { FIRM_WITH_WORDS } else { screen.firm }, screen.decline),
        };
        let confidence = if evidence.may_pick && ranked.is_right >= firm && has_words() {
            Confidence::Firm
        } else if evidence.may_decline && ranked.none_is_right >= decline {
            Confidence::NoTool
        } else if evidence.is_legible && ranked.none_is_right < PLAUSIBLE {
            Confidence::Plausible
        } else {
            Confidence::Unknown
        };
        Ok(Fit { confidence, best: ranked.top, is_pick: evidence.may_pick && ranked.is_right >= pick })
    }

    fn read_ahead(&mut self, texts: &[&str]) {
        // A text that fails here fails again when it is asked about, and is reported then.
        let _ = self.vectors.of(&texts.iter().map(|text| generalize(text)).collect::<Vec<_>>());
    }
}
