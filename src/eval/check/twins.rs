//! Tools that a model cannot tell apart. Likeness alone is no sign of that, since one word may be all the difference needed.

use std::collections::{BTreeSet, HashMap};

use super::words::meaning;
use super::{Item, Kind, Level};
use crate::routing::model::catalog::Tool;
use crate::routing::model::text::{normalize, split_name};
use crate::shadow::words::{is_alike, terms};

const FILLERS: [&str; 7] = ["a", "an", "the", "given", "specified", "provided", "please"];
const CURE: &str = "Say in each description what sets the tool apart, or merge them.";

pub fn items(tools: &[&Tool]) -> Vec<Item> {
    let (mut items, mut others, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
    for group in grouped(tools, |tool| normalize(tool.text())) {
        let original = group.iter().copied().min_by_key(|tool| tool.name.len()).unwrap_or(group[0]);
        if group.iter().all(|tool| is_alias(tool, original)) {
            aliases.extend(group.iter().filter(|tool| tool.name != original.name));
        } else {
            items.push(Item::new(Level::Error, Kind::Twins, "The same description", &group, CURE));
        }
        others.push(original);
    }
    if !aliases.is_empty() {
        let cure = "Either name works, but each costs tokens. List only one of them.";
        items.push(Item::new(Level::Warning, Kind::Twins, "A second name for a listed tool", &aliases, cure));
    }
    let mut singles = Vec::new();
    for group in grouped(&others, |tool| gist(&normalize(tool.text()))) {
        if group.len() > 1 {
            items.push(Item::new(Level::Warning, Kind::Twins, "The same description in other words", &group, CURE));
        }
        singles.push(group[0]);
    }
    for namesakes in grouped(&singles, |tool| gist_of_name(&tool.name)).into_iter().filter(|group| group.len() > 1) {
        let first = terms(namesakes[0].text());
        let group = Vec::from_iter(namesakes.into_iter().filter(|tool| is_like(&first, &terms(tool.text()))));
        if group.len() > 1 {
            items.push(Item::new(Level::Warning, Kind::Twins, "Nearly the same name and description", &group, CURE));
        }
    }
    items
}

/// The same tool in another spelling or behind a prefix. Words after a name make another tool, as in `get_user_roles`.
fn is_alias(tool: &Tool, original: &Tool) -> bool {
    let [name, ending] = [tool, original].map(|tool| format!(" {}", split_name(&tool.name)));
    // A schema's title is often made from its tool's name.
    name.ends_with(&ending) && tool.input_schema["properties"] == original.input_schema["properties"]
}

fn is_like(one: &BTreeSet<String>, other: &BTreeSet<String>) -> bool {
    is_alike(one.intersection(other).count(), one.len(), other.len())
}

/// In the order of the list.
fn grouped<'a>(tools: &[&'a Tool], key: impl Fn(&Tool) -> String) -> Vec<Vec<&'a Tool>> {
    let (mut groups, mut places) = (Vec::<Vec<&Tool>>::new(), HashMap::new());
    for tool in tools {
        let place = *places.entry(key(tool)).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(tool),
            None => groups.push(vec![tool]),
        }
    }
    groups
}

/// Only the opening verb loses its form, because a plural tells one user from many.
fn gist(text: &str) -> String {
    let mut words =
        text.split(' ').map(|word| word.trim_end_matches([',', '.'])).filter(|word| !FILLERS.contains(word));
    let verb = meaning(words.next().unwrap_or_default());
    words.fold(verb, |gist, word| gist + " " + word)
}

/// Equal for `search_docs`, `findDocs` and `search_docs_v2`.
fn gist_of_name(name: &str) -> String {
    gist(&regex::regex!(r" (v[0-9]+|new|old|alt|copy|legacy)$").replace(&split_name(name), ""))
}
