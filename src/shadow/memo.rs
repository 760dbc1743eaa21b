//! A shadow that is not asked what it has answered before. Only live replay uses it.

use std::collections::HashMap;

use super::{Answer, Shadow, ShadowError};
use crate::routing::catalog::Catalog;
use crate::routing::short_hash;
use crate::routing::verdict::Pick;

pub struct Memo<'a> {
    pub shadow: &'a mut dyn Shadow,
    pub model: &'a str,
    pub answers: &'a mut HashMap<String, Answer>,
}

/// The name under which an answer is kept.
pub fn question(model: &str, catalog: &Catalog, text: &str, is_forced: bool) -> String {
    short_hash(serde_json::json!([model, catalog.hash(), text, is_forced]).to_string())
}

impl Memo<'_> {
    fn recall(
        &mut self,
        question: String,
        ask: impl FnOnce(&mut dyn Shadow) -> Result<Answer, ShadowError>,
    ) -> Result<Answer, ShadowError> {
        if let Some(answer) = self.answers.get(&question) {
            return Ok(answer.clone());
        }
        let answer = ask(self.shadow)?;
        self.answers.insert(question, answer.clone());
        Ok(answer)
    }
}

impl Shadow for Memo<'_> {
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError> {
        self.recall(question(self.model, catalog, text, false), |shadow| shadow.ask(catalog, text))
    }

    fn force(&mut self, catalog: &Catalog, text: &str) -> Result<Option<String>, ShadowError> {
        let force = |shadow: &mut dyn Shadow| {
            Ok(Answer { pick: shadow.force(catalog, text)?.map_or(Pick::None, Pick::Tool), ..Answer::NO_TOOLS })
        };
        Ok(self.recall(question(self.model, catalog, text, true), force)?.pick.tool().map(Into::into))
    }
}
