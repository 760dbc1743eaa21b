//! How findings treat operations. Turns are grouped by operation only where the mistake lies within one tool, since the
//! evidence against a tool would otherwise be split among its operations.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::routing::model::operation::Choice;

pub fn tool_in(choice: &str) -> String {
    Choice::parse(choice).tool.into()
}

/// Two choices, with their operations only if it is those that tell them apart.
pub fn contrast(one: &str, other: &str) -> (String, String) {
    if tool_in(one) == tool_in(other) { (one.into(), other.into()) } else { (tool_in(one), tool_in(other)) }
}

/// The names under which some calls are counted: each once as a tool, and once as an operation.
pub fn groups_of<'a>(calls: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
    calls.into_iter().flat_map(|call| [tool_in(call), call.clone()]).collect()
}

/// The name with its operation, if the choices of a finding's turns give the tool one and no other.
pub fn narrowed(name: &str, choices: &BTreeSet<String>) -> String {
    let mut own = choices.iter().filter(|choice| *choice != name && Choice::parse(choice).tool == name);
    match (own.next(), own.next()) {
        (Some(only), None) => only.clone(),
        _ => name.into(),
    }
}

/// The keys of some counts, each once, the most frequent first.
pub fn by_count<K: Ord>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<K> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, count) in counts {
        *sums.entry(key).or_default() += count;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, sum)| Reverse(*sum));
    sums.into_iter().map(|(key, _)| key).collect()
}
