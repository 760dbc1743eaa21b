//! The sentences and schema values that a server writes anew at nearly every start, such as a list of tables. They are known
//! by their history, where `steady` knows values by their form.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use regex::regex;
use serde_json::Value;

use super::catalog::{Catalog, Tool};
use super::steady::{steady, steady_value};

/// With fewer forms than this, a sentence may have been edited by hand.
const FEWEST_FORMS: usize = 4;
/// The keys of a schema whose values a server may take from its data.
const FILLED_IN: [&str; 8] = ["enum", "const", "default", "example", "examples", "minimum", "maximum", "maxItems"];

/// Where a text or a value stands, which is empty for the instructions, and the words with which a sentence opens.
type Spot = (String, String);
type Forms = BTreeMap<Spot, String>;

/// Each sentence of a text, with its spot if it may be restless. A description's first says what the thing is for.
fn sentences<'a>(place: &'a str, text: &'a str) -> impl Iterator<Item = (Option<Spot>, &'a str)> {
    regex!(r"(?s).+?(?:[.!?;]\s|\s\(|[\n。]|$)").find_iter(text).enumerate().map(move |(number, found)| {
        let sentence = found.as_str();
        // A sentence that tells a model what to do has an author, however often it changes.
        let directs =
            || regex!(r"(?i)\b(?:use|call|prefer|when|if|never|not|always|instead|must|should)\b").is_match(sentence);
        if (number == 0 && !place.is_empty()) || directs() {
            return (None, sentence);
        }
        let label = steady(sentence.split([':', '：']).next().unwrap_or_default());
        let length = if label.starts_with(['-', '*']) { 1 } else { 2 };
        let opening: Vec<&str> = label.split(' ').take(length).collect();
        (Some((place.into(), opening.join(" "))), sentence)
    })
}

/// A part of a tool that may be restless.
enum Part<'a> {
    Text(&'a mut String),
    Value(&'a mut Value),
}

/// The parts of a tool, each with its place.
fn parts(tool: &mut Tool) -> Vec<(String, Part<'_>)> {
    // A new operation is a new choice for the model, as a new tool is.
    let operations = Vec::from_iter(tool.operations().into_iter().flat_map(|found| found.names).map(Value::from));
    let has_operation = |list: &[Value]| list.iter().any(|item| operations.contains(item.get("const").unwrap_or(item)));
    let mut parts = Vec::from_iter(tool.description.as_mut().map(|text| (tool.name.clone(), Part::Text(text))));
    let mut waiting = vec![(tool.name.clone(), "", &mut tool.input_schema)];
    while let Some((place, key, value)) = waiting.pop() {
        let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let is_constants = matches!(key, "oneOf" | "anyOf") && list.iter().all(|item| item.get("const").is_some());
        if (is_constants || FILLED_IN.contains(&key)) && !has_operation(list) {
            parts.push((place, Part::Value(value)));
            continue;
        }
        match value {
            Value::String(text) if key == "description" => parts.push((place, Part::Text(text))),
            Value::Array(items) => {
                waiting.extend(items.iter_mut().zip(0..).map(|(item, number)| (format!("{place}/{number}"), "", item)));
            }
            Value::Object(members) => {
                for (name, member) in members {
                    let own_key = if key == "properties" { "" } else { name.as_str() };
                    waiting.push((format!("{place}/{name}"), own_key, member));
                }
            }
            _ => {}
        }
    }
    parts
}

fn text_forms(place: &str, text: &str) -> Forms {
    let mut forms = Forms::new();
    for (spot, sentence) in sentences(place, text) {
        if let Some(spot) = spot {
            *forms.entry(spot).or_default() += &steady(sentence);
        }
    }
    forms
}

fn tool_forms(tool: &Tool) -> Forms {
    let mut forms = Forms::new();
    for (place, part) in parts(&mut tool.clone()) {
        match part {
            Part::Text(text) => forms.extend(text_forms(&place, text)),
            Part::Value(value) => {
                steady_value(value, "");
                forms.insert((place, String::new()), value.to_string());
            }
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
        for (old, new) in restarts.iter().filter(|(old, new)| old.hash() != new.hash()) {
            let mut changed = Vec::new();
            if old.instructions() != new.instructions() {
                changed.push([old, new].map(|catalog| text_forms("", catalog.instructions().unwrap_or_default())));
            }
            for tool in new.tools() {
                if let Some(before) = old.tool(&tool.name).filter(|before| *before != tool) {
                    changed.push([before, tool].map(tool_forms));
                }
            }
            for [mut before, after] in changed {
                for (spot, form) in after {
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

    fn has_place(&self, place: &str) -> bool {
        self.0.iter().any(|(own, _)| own == place)
    }

    fn text_without(&self, place: &str, text: &str) -> String {
        if !self.has_place(place) {
            return text.into();
        }
        let kept = sentences(place, text).filter(|(spot, _)| spot.as_ref().is_none_or(|spot| !self.0.contains(spot)));
        kept.map(|(_, sentence)| sentence).collect()
    }

    /// The catalogue without these sentences and values.
    pub fn left_out_of(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        if self.0.is_empty() {
            return catalog.clone();
        }
        let mut tools = catalog.tools().to_vec();
        for (place, part) in tools.iter_mut().flat_map(parts) {
            match part {
                Part::Text(text) => *text = self.text_without(&place, text),
                Part::Value(value) if self.has_place(&place) => *value = Value::Null,
                Part::Value(_) => {}
            }
        }
        Catalog::with_instructions(tools, catalog.instructions().map(|text| self.text_without("", text))).into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// How many wordings a tool has had, whose description was the frame with each of the words in turn.
    fn wordings(frame: &str, words: &str) -> usize {
        wordings_of(
            words.split(' ').map(|word| Tool { description: Some(frame.replace("{}", word)), ..Tool::default() }),
        )
    }

    fn wordings_of(tools: impl Iterator<Item = Tool>) -> usize {
        let starts =
            Vec::from_iter(tools.map(|tool| Arc::new(Catalog::new(vec![Tool { name: "query".into(), ..tool }]))));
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
    fn a_part_of_a_schema_that_grows_at_each_start_is_no_wording_unless_it_holds_operations() {
        const WORDS: [&str; 6] = ["ant", "bee", "cat", "dog", "eel", "fox"];
        let count = |argument: &str, schema: fn(&[&str]) -> Value| {
            let schemas = (2..=6).map(|length| json!({"properties": {argument: schema(&WORDS[..length])}}));
            wordings_of(schemas.map(|input_schema| Tool { input_schema, ..Tool::default() }))
        };
        let lists: [fn(&[&str]) -> Value; 2] = [
            |words| json!({"enum": words}),
            |words| json!({"oneOf": Vec::from_iter(words.iter().map(|word| json!({"const": word})))}),
        ];
        for list in lists {
            assert_eq!([count("table", list), count("action", list)], [1, 5]);
        }
        assert_eq!(count("tables", |words| json!({"items": {"enum": words}, "maxItems": words.len()})), 1);
        assert_eq!(count("table", |words| json!({"default": words.last()})), 1);
        assert_eq!(count("table", |words| json!({"description": format!("A table. One of: {}", words.join("|"))})), 1);
        assert_eq!(count("default", |words| json!({"description": words.last()})), 5);
        assert_eq!(count("format", |words| json!({"enum": words[..words.len().min(3)]})), 2);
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
