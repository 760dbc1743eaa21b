//! Phrasings that a model writes for a tool, in other words than its description's.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use serde_json::json;

use super::panel::{Panel, shown_tools};
use crate::intents::suite::Intent;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::operation::Choice;
use crate::routing::model::text::{head, normalize};
use crate::shadow::language::reading::values_in;
use crate::shadow::profile::Profile;
use crate::shadow::words::terms;

/// A phrasing with a larger share of its words from the tool's name and description tests nothing.
const MOST_ECHO: f64 = 1.0 / 3.0;

pub fn note(writer: &Panel) -> Option<String> {
    Some(format!("model-written, by {}", writer.model))
}

fn echo(phrasing: &str, own: &BTreeSet<String>) -> f64 {
    let words = terms(phrasing);
    words.intersection(own).count() as f64 / words.len().max(1) as f64
}

/// Each tool, with any of its operations.
pub fn targets(catalog: &Catalog) -> impl Iterator<Item = Choice<'_>> {
    catalog.tools().iter().map(|tool| Choice { tool: &tool.name, operation: None })
}

/// Up to `each` for every target. Twice as many are asked for, and those that echo the description least are kept.
pub fn write(writer: &mut Panel, catalog: &Catalog, targets: &[Choice], each: usize) -> Result<Vec<Intent>> {
    let task = format!(
        "Write {} different requests that a user who has never seen these tools would type, and that only the target \
         tool serves. Use none of the words of its name and description: say what the user wants, in everyday words. \
         Give a value for every required parameter.",
        2 * each
    );
    let material =
        |target: &Choice| json!({"tools": shown_tools(catalog, &[target.tool]), "target": target.to_string()});
    let materials = Vec::from_iter(targets.iter().map(material));
    let replies = writer.write("writing phrasings", &task, &materials, "[TEXT, ...]")?;
    let mut intents = Vec::new();
    for (target, reply) in targets.iter().zip(replies) {
        let own = catalog.tool(target.tool).map(|tool| terms(&Profile::of(tool).summary())).unwrap_or_default();
        let mut phrasings = phrasings(&reply);
        phrasings.retain(|phrasing| echo(phrasing, &own) <= MOST_ECHO);
        phrasings.sort_by(|one, other| echo(one, &own).total_cmp(&echo(other, &own)));
        intents.extend((1..=each).zip(phrasings).map(|(number, query)| Intent {
            id: format!("fuzz-{target}-{number}"),
            query,
            expect: target.tool.into(),
            operation: target.operation.map(Into::into),
            note: note(writer),
            ..Intent::default()
        }));
    }
    Ok(intents)
}

/// The distinct ones in a reply.
pub fn phrasings(reply: &str) -> Vec<String> {
    let mut seen = HashSet::new();
    let written = values_in::<Vec<String>>(reply).next().unwrap_or_default();
    let written = written.iter().map(|text| head(text.trim(), 1000));
    written.filter(|text| !text.is_empty() && seen.insert(normalize(text))).map(Into::into).collect()
}
