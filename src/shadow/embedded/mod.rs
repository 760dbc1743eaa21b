//! `embedded`: a sentence encoder ranks the tools, and a small regression says whether to believe the ranking.
//!
//! Cosines measure topic, not intent, so this is a screen: it speaks only when it is sure. Where tools have
//! examples, `taught` decides by those.

mod cache;
mod calibration;
mod hub;
mod kinds;
mod legibility;
mod lessons;
mod likeness;
mod screen;
mod signals;
mod source;
mod taught;
mod vectors;

use std::sync::Arc;

use serde_json::{Value, json};

use self::cache::Cache;
use self::kinds::generalize;
use self::legibility::{is_clearly_legible, is_legible, may_be_turned};
use self::lessons::{Lesson, Reader};
use self::likeness::Point;
use self::screen::{Evidence, Screen};
use self::signals::Index;
use self::vectors::{Vector, Vectors};
use super::local::{Fit, Ranker, Toolset};
use super::{PerCatalog, ShadowError};
use crate::config::ShadowSettings;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::examples::Examples;

pub struct Embedded {
    vectors: Vectors,
    screen: Screen,
    indexes: PerCatalog<Index>,
    reader: Reader,
    lessons: PerCatalog<Vec<Lesson>>,
    cache: Option<Cache>,
}

/// A request, with all that is known of the tools.
struct Reading<'a> {
    request: Vector,
    evidence: Evidence,
    index: &'a Index,
    lessons: &'a [Lesson],
    screen: &'a Screen,
}

fn failed(error: anyhow::Error) -> ShadowError {
    ShadowError::Failed(format!("{error:#}"))
}

impl Embedded {
    /// With an encoder from a folder or the hub in place of the default one.
    pub fn load_other(name: &str, settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let load = || {
            let mut vectors = Vectors::new(source::named_encoder(name, settings)?);
            calibration::calibrate(&mut vectors)?;
            Self::with(vectors, Screen::for_any_encoder(), settings)
        };
        load().map_err(|problem| ShadowError::unavailable(&format!("the encoder {name}"), problem))
    }

    fn with(mut vectors: Vectors, screen: Screen, settings: &ShadowSettings) -> anyhow::Result<Self> {
        let cache = settings.vectors_dir.clone().map(|folder| Cache::open(folder, &mut vectors)).transpose()?;
        Ok(Self {
            vectors,
            screen,
            indexes: PerCatalog::default(),
            reader: Reader::default(),
            lessons: PerCatalog::default(),
            cache,
        })
    }

    fn read(&mut self, toolset: &Toolset, text: &str) -> Result<Reading<'_>, ShadowError> {
        let text = generalize(text);
        let request = self.vectors.of(&[&text]).map_err(failed)?.remove(0);
        let index = self.indexes.get(&toolset.hash, || {
            Index::new(&mut self.vectors, &toolset.tools, self.cache.as_ref(), &self.screen.tool_adapter)
                .map_err(failed)
        })?;
        let lessons = self.lessons.get(&toolset.hash, || {
            let lessons = self.reader.lessons(toolset, index, &mut self.vectors, self.cache.as_ref());
            self.reader.forget_unused();
            lessons.map_err(failed)
        })?;
        // The request itself may be in the part that was not read.
        let (is_whole, encoder) = (!request.is_cut, &self.vectors.encoder);
        let is_legible = is_legible(encoder, &text);
        let evidence = Evidence {
            is_legible,
            request: request.values.to_vec(),
            cues: screen::cues(&text),
            words: text.split(' ').count(),
            signals: index.signals(&text, &request),
            may_pick: is_whole && is_legible && !may_be_turned(&text),
            may_decline: is_whole && index.is_legible && is_clearly_legible(encoder, &text),
        };
        Ok(Reading { request, evidence, index, lessons, screen: &self.screen })
    }

    /// What fitting the screen needs.
    pub fn explain(&mut self, catalog: &Catalog, text: &str, with_tools: bool) -> Result<Value, ShadowError> {
        let Reading { evidence, index, .. } = self.read(&catalog.into(), text)?;
        Ok(
            json!({"evidence": evidence, "cosine_scale": index.cosine_scale, "gists": with_tools.then_some(&index.gists)}),
        )
    }
}

impl Ranker for Embedded {
    fn load(settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let vectors = Vectors::new(source::default_encoder(settings)?);
        Self::with(vectors, Screen::for_default_encoder(), settings).map_err(failed)
    }

    fn fit(&mut self, toolset: &Toolset, text: &str) -> Result<Fit, ShadowError> {
        let Reading { request, evidence, index, lessons, screen } = self.read(toolset, text)?;
        let screened = screen.fit(&evidence, index, text);
        if lessons.is_empty() {
            return Ok(screened.fit);
        }
        Ok(taught::fit(lessons, toolset, &Point::new(&generalize(text), request), &evidence, screened))
    }

    fn learn(&mut self, examples: Arc<Examples>) {
        if examples != self.reader.examples {
            self.reader.examples = examples;
            self.lessons = PerCatalog::default();
        }
    }

    fn read_ahead(&mut self, texts: &mut dyn Iterator<Item = &str>) {
        // A text that fails here fails again when it is asked about, and is reported then.
        let _ = self.vectors.of(&texts.map(generalize).collect::<Vec<_>>());
    }
}
