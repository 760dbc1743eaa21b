//! `embedded`: a sentence encoder ranks the tools, and a small regression says whether to believe the ranking.
//!
//! Cosines measure topic, not intent, so this is a screen: it speaks only when it is sure.

mod hub;
mod kinds;
mod legibility;
mod screen;
mod signals;
mod source;
mod vectors;
mod yardstick;

use serde_json::{Value, json};

use self::kinds::generalize;
use self::legibility::{is_clearly_legible, is_legible, may_be_turned};
use self::screen::{Evidence, Screen};
use self::signals::Index;
use self::vectors::Vectors;
use super::{Answer, PerCatalog, Shadow, ShadowError};
use crate::config::ShadowSettings;
use crate::routing::catalog::Catalog;
use crate::routing::verdict::Pick;

pub struct Embedded {
    vectors: Vectors,
    cosine_scale: f32,
    screen: Screen,
    indexes: PerCatalog<Prepared>,
}

/// A catalogue's index, with its tools' adapted gists.
type Prepared = (Index, Vec<Vec<f32>>);

fn failed(error: anyhow::Error) -> ShadowError {
    ShadowError::Failed(format!("{error:#}"))
}

impl Embedded {
    /// With the default encoder, or with the one in a folder or on the hub.
    pub fn load(encoder: Option<&str>, settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let indexes = PerCatalog::default();
        let Some(name) = encoder else {
            let vectors = Vectors::new(source::default_encoder(settings)?);
            return Ok(Self { vectors, cosine_scale: 1.0, screen: Screen::for_default_encoder(), indexes });
        };
        let load = || {
            let mut vectors = Vectors::new(source::named_encoder(name, settings)?);
            let cosine_scale = yardstick::calibrate(&mut vectors)?;
            anyhow::Ok(Self { vectors, cosine_scale, screen: Screen::for_any_encoder(), indexes })
        };
        load().map_err(|error| ShadowError::Unavailable(format!("cannot load the encoder {name}: {error:#}")))
    }

    fn evidence(&mut self, catalog: &Catalog, text: &str) -> Result<(Evidence, &Prepared, &Screen), ShadowError> {
        let text = generalize(text);
        let request = self.vectors.of(&[&text]).map_err(failed)?.remove(0);
        let prepared @ (index, _) = self.indexes.get(catalog, || {
            let index = Index::new(&mut self.vectors, catalog).map_err(failed)?;
            let adapted = index.gists.iter().map(|gist| self.screen.tool_adapter.apply(gist)).collect();
            Ok((index, adapted))
        })?;
        // The request itself may be in the part that was not read.
        let (is_whole, encoder) = (!request.is_cut, &self.vectors.encoder);
        let evidence = Evidence {
            request: request.values.to_vec(),
            cues: screen::cues(&text),
            words: text.split(' ').count(),
            signals: index.signals(&text, &request, self.cosine_scale),
            may_pick: is_whole && is_legible(encoder, &text) && !may_be_turned(&text),
            may_decline: is_whole && index.is_legible && is_clearly_legible(encoder, &text),
        };
        Ok((evidence, prepared, &self.screen))
    }

    /// What fitting the screen needs.
    pub fn explain(&mut self, catalog: &Catalog, text: &str, with_tools: bool) -> Result<Value, ShadowError> {
        let cosine_scale = self.cosine_scale;
        let (evidence, (index, _), _) = self.evidence(catalog, text)?;
        Ok(json!({"evidence": evidence, "cosine_scale": cosine_scale, "gists": with_tools.then_some(&index.gists)}))
    }
}

impl Shadow for Embedded {
    fn expect(&mut self, texts: &[&str]) {
        // A text that fails here fails again when it is asked about, and is reported then.
        let _ = self.vectors.of(&texts.iter().map(|text| generalize(text)).collect::<Vec<_>>());
    }

    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError> {
        let cosine_scale = self.cosine_scale;
        let (evidence, (_, tools), screen) = self.evidence(catalog, text)?;
        let Some(ranked) = screen.rank(&evidence, tools, cosine_scale) else { return Ok(Answer::NO_TOOLS) };
        let best = catalog.tools()[ranked.top].name.clone();
        let (to_pick, to_decline) =
            if tools.len() > 1 { (screen.pick, screen.decline) } else { (screen.alone, screen.alone) };
        let pick = if evidence.may_pick && ranked.is_right >= to_pick {
            Pick::Tool(best.clone())
        } else if evidence.may_decline && ranked.none_is_right >= to_decline {
            Pick::None
        } else {
            Pick::Unsure
        };
        Ok(Answer { pick, best: Some(best), is_firm: ranked.is_right >= screen.firm, is_flaky: false })
    }
}
