//! Before a language model that is limited to some servers is sent a turn, the encoder says whether it may concern them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::config::{Model, ShadowSettings};
use crate::routing::model::local::Local;
use crate::routing::model::question::Question;
use crate::shadow::{Shadow, local};

#[derive(Default)]
pub struct Triage(Option<Box<dyn Shadow>>);

impl Triage {
    /// The servers that the message may be about. It is empty if the encoder fails, so that such a turn is not sent.
    pub fn topics(&mut self, question: &Question, settings: &ShadowSettings) -> Vec<String> {
        if self.0.is_none() {
            let load = |local| crate::shadow::load(&ShadowSettings { model: Model::Local(local), ..settings.clone() });
            let lexical = |error| {
                tracing::warn!("`lexical` chooses the turns that go to {}, since {error}", settings.model);
                load(Local::Lexical)
            };
            self.0 = load(Local::Embedded).or_else(lexical).ok();
        }
        let Some(ranker) = self.0.as_mut().and_then(|shadow| shadow.ranker()) else { return Vec::new() };
        catch_unwind(AssertUnwindSafe(|| local::topics(ranker, question))).ok().and_then(Result::ok).unwrap_or_default()
    }
}
