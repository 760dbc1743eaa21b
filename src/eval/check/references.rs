//! Texts that send a model to a tool which is not listed.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{Item, Kind, Level};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::overlay::INSTRUCTIONS;
use crate::routing::model::text::{printable, some_of, split_name};

/// A name that ends so is more likely a value's than a tool's.
const VALUES: [&str; 18] = [
    "id", "ids", "key", "token", "cursor", "url", "path", "name", "type", "mode", "time", "at", "by", "only", "size",
    "mask", "query", "string",
];

/// The names that a server's own text may mean, each as the words that `split_name` makes of it.
#[derive(Default)]
struct Vocabulary {
    /// The tools, with and without a prefix, and their parameters and values.
    known: HashSet<String>,
    first_words: HashSet<String>,
    last_words: HashSet<String>,
}

impl Vocabulary {
    fn of(catalog: &Catalog) -> Self {
        let (mut all, mut in_schemas) = (Self::default(), HashSet::new());
        for tool in catalog.tools() {
            let name = split_name(&tool.name);
            all.first_words.extend(name.split(' ').next().map(String::from));
            all.last_words.extend(name.rsplit(' ').next().map(String::from));
            all.known.extend(name.match_indices(' ').map(|(at, _)| name[at + 1..].to_owned()));
            all.known.insert(name);
            gather(&tool.input_schema, &mut in_schemas);
        }
        all.known.extend(in_schemas.into_iter().map(split_name));
        all
    }

    /// Whether a name is made like those of the server's tools, and is none of them, even under a host's prefix.
    fn lacks(&self, name: &str) -> bool {
        let name = split_name(name);
        let (first, last) = (name.split(' ').next().unwrap_or_default(), name.rsplit(' ').next().unwrap_or_default());
        let is_like_a_tool = self.first_words.contains(first) || self.last_words.contains(last);
        is_like_a_tool && !VALUES.contains(&last) && !self.known.contains(&name)
    }
}

/// A schema's keys, and those of its texts that are no prose.
fn gather<'a>(schema: &'a Value, found: &mut HashSet<&'a str>) {
    match schema {
        Value::String(text) if !text.contains(' ') => _ = found.insert(text),
        Value::Array(items) => items.iter().for_each(|item| gather(item, found)),
        Value::Object(members) => {
            found.extend(members.keys().map(String::as_str));
            members.values().for_each(|member| gather(member, found));
        }
        _ => {}
    }
}

/// The names that a text tells its reader to use. A word with a hyphen is an ordinary one unless it is marked as a name.
fn recommended(text: &str) -> Vec<&str> {
    let cue = regex::regex!(
        r#"(?x) ((?i-u:\b(use|using|call|calling|run|see|prefer|try))\ (the\ )?|(使用|调用|请用)\ ?)
        (?<quote>[`'"*]*) (?<name>[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*)"#
    );
    let as_no_tool = regex::regex!(
        r#"^([(=:/*_]|\.[a-z]|[`'"*]*\ ?(=|(?i-u:(param|arg|field|option|flag|propert|value|variable|from|function|method|command))))"#
    );
    let mut names = Vec::new();
    for found in cue.captures_iter(text) {
        let Some(name) = found.name("name") else { continue };
        let (name, rest) = (name.as_str(), text[name.end()..].trim_start_matches("**"));
        let after = rest.trim_start_matches(['`', '\'', '"', ' ']);
        let is_marked = after.starts_with("tool") || (!found["quote"].is_empty() && after.starts_with("instead"));
        let is_name = name.contains('_') || (is_marked && split_name(name).contains(' ') && !found["quote"].is_empty());
        if is_name && name.starts_with(char::is_lowercase) && !name.starts_with("mcp_") && !as_no_tool.is_match(rest) {
            names.push(name);
        }
    }
    names
}

pub fn items(catalog: &Catalog) -> Vec<Item> {
    // A dispatcher runs tools that are not listed.
    if catalog.tools().iter().any(|tool| tool.dispatch_argument().is_some()) {
        return Vec::new();
    }
    let vocabulary = Vocabulary::of(catalog);
    let texts = catalog.tools().iter().map(|tool| (tool.name.as_str(), tool.text()));
    let mut citing: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (owner, text) in texts.chain(catalog.instructions().map(|text| (INSTRUCTIONS, text))) {
        for name in recommended(text).into_iter().filter(|name| vocabulary.lacks(name)) {
            citing.entry(name).or_default().push(owner.into());
        }
    }
    let item = |(name, mut tools): (&str, Vec<String>)| {
        tools.dedup();
        let text = format!("{} is not listed, but is recommended by {}.", printable(name, 140), some_of(&tools));
        let cure = "Name a tool that is listed, or take the advice out.";
        Item { level: Level::Warning, kind: Kind::UnlistedTool, tools, text, cure: cure.into() }
    };
    citing.into_iter().map(item).collect()
}
