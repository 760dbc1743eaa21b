//! The sentences that a server words anew at nearly every start, such as a list of tables. They are known by their history,
//! where `steady` knows values by their form.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::catalog::{Catalog, Tool};
use super::steady::steady;

/// With fewer forms than this, a sentence may have been edited by hand.
const FEWEST_FORMS: usize = 4;

/// A sentence that tells a model what to do has an author, however often it changes.
static DIRECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:use|call|prefer|when|if|never|not|always|instead|must|should)\b")
        .expect("the pattern is fixed")
});
static SENTENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s).+?(?:[.!?;]\s|\s\(|[\n。]|$)").expect("the pattern is fixed"));

/// The tool, which is absent for the instructions, and the words with which a sentence opens.
type Spot = (Option<String>, String);

/// Each sentence of a text, with its spot if it may be restless. A description's first says what the tool is for.
fn sentences<'a>(tool: Option<&'a str>, text: &'a str) -> impl Iterator<Item = (Option<Spot>, &'a str)> {
    SENTENCE.find_iter(text).enumerate().map(move |(place, found)| {
        let sentence = found.as_str();
        if (place == 0 && tool.is_some()) || DIRECTION.is_match(sentence) {
            return (None, sentence);
        }
        let label = steady(sentence.split([':', '：']).next().unwrap_or_default());
        let length = if label.starts_with(['-', '*']) { 1 } else { 2 };
        let opening: Vec<&str> = label.split(' ').take(length).collect();
        (Some((tool.map(Into::into), opening.join(" "))), sentence)
    })
}

fn forms(tool: Option<&str>, text: Option<&str>) -> BTreeMap<Spot, String> {
    let mut forms = BTreeMap::<Spot, String>::new();
    for (spot, sentence) in sentences(tool, text.unwrap_or_default()) {
        if let Some(spot) = spot {
            *forms.entry(spot).or_default() += &steady(sentence);
        }
    }
    forms
}

#[derive(Debug, Default)]
pub struct Restless(HashSet<Spot>);

impl Restless {
    /// Each of `restarts` is a start's catalogue, with that of the next start in the same host and folder.
    pub fn among(restarts: &[(&Catalog, &Catalog)]) -> Self {
        let mut changes = HashMap::<Spot, (usize, HashSet<String>)>::new();
        for (old, new) in restarts {
            let mut texts = vec![(None, old.instructions(), new.instructions())];
            for tool in new.tools() {
                let before = old.tool(&tool.name).and_then(|tool| tool.description.as_deref());
                texts.push((Some(tool.name.as_str()), before, tool.description.as_deref()));
            }
            for (tool, before, after) in texts.into_iter().filter(|(_, before, after)| before != after) {
                let mut before = forms(tool, before);
                for (spot, form) in forms(tool, after) {
                    if let Some(earlier) = before.remove(&spot).filter(|earlier| *earlier != form) {
                        let (count, seen) = changes.entry(spot).or_default();
                        *count += 1;
                        seen.extend([earlier, form]);
                    }
                }
            }
        }
        changes.retain(|_, (count, seen)| seen.len() >= FEWEST_FORMS && 3 * *count >= 2 * restarts.len());
        Self(changes.into_keys().collect())
    }

    fn text_without(&self, tool: Option<&str>, text: &str) -> String {
        if !self.0.iter().any(|(own, _)| own.as_deref() == tool) {
            return text.into();
        }
        let kept = sentences(tool, text).filter(|(spot, _)| spot.as_ref().is_none_or(|spot| !self.0.contains(spot)));
        kept.map(|(_, sentence)| sentence).collect()
    }

    /// The catalogue without these sentences.
    pub fn left_out_of(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        if self.0.is_empty() {
            return catalog.clone();
        }
        let calm = |tool: &Tool| Tool {
            description: tool.description.as_ref().map(|text| self.text_without(Some(&tool.name), text)),
            ..tool.clone()
        };
        let instructions = catalog.instructions().map(|text| self.text_without(None, text));
        Catalog::with_instructions(catalog.tools().iter().map(calm).collect(), instructions).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many wordings a tool has had, whose description was the frame with each of the words in turn.
    fn wordings(frame: &str, words: &str) -> usize {
        let catalog = |word| {
            let tool = Tool { name: "query".into(), description: Some(frame.replace("{}", word)), ..Tool::default() };
            Arc::new(Catalog::new(vec![tool]))
        };
        let starts: Vec<_> = words.split(' ').map(catalog).collect();
        let restless = Restless::among(&starts.windows(2).map(|two| (&*two[0], &*two[1])).collect::<Vec<_>>());
        HashSet::<String>::from_iter(starts.iter().map(|start| restless.left_out_of(start).wording_hash().into())).len()
    }

    #[test]
    fn a_sentence_that_differs_at_nearly_every_start_is_no_wording() {
        for frame in ["Run SQL. Tables: {}", "Run SQL (the schema is {}).", "Run SQL.\n- {}\n- users\nIt only reads."] {
            assert_eq!(wordings(frame, "ant bee bee cat dog ant"), 1, "{frame}");
        }
    }

    #[test]
    fn edits_by_hand_are_wording_even_if_they_come_in_a_row() {
        assert_eq!(wordings("Run SQL. Tables: {}", "ant bee cat"), 3);
        assert_eq!(wordings("Run SQL. Tables: {}", "ant bee ant bee ant bee"), 2);
        assert_eq!(wordings("Run SQL. Tables: {}", "ant ant ant ant bee cat dog"), 4);
        assert_eq!(wordings("Run SQL on {}.", "ant bee cat dog"), 4);
        assert_eq!(wordings("Run SQL. Use it for {}.", "ant bee cat dog"), 4);
    }
}
