//! The search among turns. `page.js` does the same in a file.

use anyhow::Result;
use regex::Regex;

use crate::report::scene::{self, concerns};
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::model::text::head;
use crate::store::{Filter, Store};

const LONGEST_SEARCH: usize = 1000;
const QUOTES: [char; 6] = ['"', '“', '”', '„', '«', '»'];
const APOSTROPHES: [char; 4] = ['\'', '‘', '’', '`'];

/// Each word of a search, and each phrase in quotation marks.
pub struct Search(Vec<Regex>);

impl Search {
    /// A blank search is none.
    pub fn of(typed: &str) -> Result<Option<Self>> {
        let mut terms = Vec::new();
        for (place, part) in head(typed, LONGEST_SEARCH).split(QUOTES).enumerate() {
            let words = part.split_whitespace().map(|word| regex::escape(word.trim_matches(APOSTROPHES)));
            // A phone types other apostrophes than a keyboard does.
            let words = words.filter(|word| !word.is_empty()).map(|word| word.replace(APOSTROPHES, "['‘’`]"));
            if place % 2 == 1 {
                terms.push(Vec::from_iter(words).join(r"['‘’`]?\s+['‘’`]?"));
            } else {
                terms.extend(words);
            }
        }
        let terms = terms.iter().filter(|term| !term.is_empty()).map(|term| Regex::new(&format!("(?i){term}")));
        let terms: Vec<Regex> = terms.collect::<Result<_, _>>()?;
        Ok((!terms.is_empty()).then_some(Self(terms)))
    }

    pub async fn each_found(
        &self,
        store: &Store,
        filter: &Filter,
        among: &[Key],
        mut each: impl FnMut(&TurnRecord),
    ) -> Result<()> {
        let look = |turn: &TurnRecord| {
            if self.finds([turn.text().unwrap_or_default(), &names(turn, filter)]) {
                each(turn);
            }
            Ok(())
        };
        store.each_turn_of(among, look).await
    }

    fn finds(&self, texts: [&str; 2]) -> bool {
        let has = |text: &str, term: &Regex| term.find_iter(text).any(|found| begins_word(text, found.start()));
        self.0.iter().all(|term| texts.iter().any(|text| has(text, term)))
    }
}

/// A term must begin a word, a number or a part of a name, so that "agree" does not find "disagree".
fn begins_word(text: &str, at: usize) -> bool {
    match text.as_bytes().split_at(at) {
        ([.., b'a'..=b'z' | b'A'..=b'Z'], [b'a'..=b'z', ..]) | ([.., b'0'..=b'9'], [b'0'..=b'9', ..]) => false,
        ([.., b'A'..=b'Z'], [b'A'..=b'Z', rest @ ..]) => rest.first().is_some_and(u8::is_ascii_lowercase),
        _ => true,
    }
}

/// What a search looks in beside a turn's words: its steps, the shadow's needs, and what is shown of its servers.
pub fn names(turn: &TurnRecord, filter: &Filter) -> String {
    let mut names = Vec::from_iter(turn.steps.iter().map(|step| scene::step_name(step, None)));
    let pairs = scene::pairs(turn, filter);
    for pair in pairs.iter().filter(|pair| concerns(pair) || !concerns(&pairs[0])) {
        if concerns(pair) || pairs.len() == 1 {
            names.push(pair.server.clone());
        }
        names.extend(pair.shadow_pick.as_deref().into_iter().chain(pair.labelled().flatten()).map(String::from));
        names.extend(scene::status(pair));
        // The JSON and the manual write "agree none" as `agree_none`.
        names.push(scene::verdict_name(pair).into());
    }
    if let Some(answer) = pairs.first().and_then(|pair| scene::answer(turn, pair)) {
        names.extend(answer.needs.iter().flat_map(|need| &need.tools).map(|id| scene::need_name(id, None)));
    }
    names.sort_unstable();
    names.dedup();
    names.join("\n")
}
