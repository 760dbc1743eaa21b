//! Tools to set beside the real one. Each kind has one order, so that more decoys always include the fewer.

use std::collections::HashSet;

use serde_json::json;

use crate::routing::model::catalog::Tool;
use crate::routing::model::text::printable;
use crate::routing::short_hash;
use crate::shadow::profile::Profile;
use crate::shadow::words::terms;

pub const MOST_DECOYS: usize = 30;
/// A tool a line: its name, its one argument and its description.
const UNRELATED: &str = include_str!("unrelated.txt");

/// These decoys differ from the real tool in name alone.
pub fn near_duplicates(real: &Tool) -> Vec<Tool> {
    let name = &real.name;
    let stems =
        [name.clone(), name.to_uppercase(), name.strip_suffix('s').map_or_else(|| format!("{name}s"), Into::into)];
    let mut endings = vec!["_v2".to_owned(), "_internal".into()];
    endings.extend((3..=MOST_DECOYS).map(|version| format!("_v{version}")));
    let mut names = stems.to_vec();
    for pair in endings.chunks(2) {
        names.extend(stems.iter().flat_map(|stem| pair.iter().map(move |ending| format!("{stem}{ending}"))));
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names.into_iter().skip(1).map(|name| Tool { name, ..real.clone() }).collect()
}

/// Those that happen to share words with the tool or the request come last.
pub fn unrelated(real: &Tool, request: &str) -> Vec<Tool> {
    let tool = |line: &str| {
        let (name, rest) = line.split_once(' ')?;
        let (argument, description) = rest.split_once(": ")?;
        let input_schema =
            json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
        Some(Tool { name: name.into(), description: Some(description.into()), input_schema, is_app_only: false })
    };
    let topic = terms(&format!("{} {request}", Profile::of(real).summary()));
    let mut tools: Vec<Tool> = UNRELATED.lines().filter_map(tool).filter(|tool| tool.name != real.name).collect();
    tools.sort_by_cached_key(|tool| terms(&Profile::of(tool).summary()).intersection(&topic).count());
    tools
}

/// Shuffled. A name that is taken gets its server's in front, as in a host.
pub fn wrapped(real: &Tool, neighbours: &[(&str, &Tool)]) -> Vec<Tool> {
    let named = |&(server, tool): &(&str, &Tool)| {
        let is_taken =
            tool.name == real.name || neighbours.iter().filter(|(_, other)| other.name == tool.name).count() > 1;
        let name = if is_taken { format!("{}__{}", printable(server, 40), tool.name) } else { tool.name.clone() };
        Tool { name, ..tool.clone() }
    };
    let mut tools: Vec<Tool> = neighbours.iter().map(named).collect();
    tools.sort_by_cached_key(|tool| short_hash(&tool.name));
    tools
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_are_always_enough_and_none_is_the_real_tool() {
        let tool = |name: &str| Tool::from_listing(json!({"name": name})).unwrap();
        for real in ["read_file", "LIST", "s", "tune_piano"].map(tool) {
            for decoys in [near_duplicates(&real), unrelated(&real, "")] {
                let names: HashSet<&String> = decoys.iter().take(MOST_DECOYS).map(|decoy| &decoy.name).collect();
                assert!(names.len() == MOST_DECOYS && !names.contains(&real.name), "{names:?}");
            }
        }
        let first: Vec<String> = near_duplicates(&tool("get")).into_iter().take(4).map(|decoy| decoy.name).collect();
        assert_eq!(first, ["GET", "gets", "get_v2", "get_internal"]);
        assert_eq!(unrelated(&tool("get"), "when is high tide").last().unwrap().name, "get_tide_table");
    }
}
