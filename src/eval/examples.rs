//! How `embedded` is taught for a test, so that it is still the descriptions that are tested.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::panel::Panel;
use super::score::Outcome;
use crate::intents::examples::listed;
use crate::intents::suite::Intent;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::{Example, Examples, Expects};
use crate::routing::model::text::{counted, normalize};

/// Two descriptions are compared by this many of each tool's examples.
const MOST_COMPARED: usize = 12;

#[derive(Default)]
pub struct Teaching {
    /// What was used, and what was left out.
    pub notes: Vec<String>,
    /// The tools that have no description, on a server whose others have.
    undescribed: Vec<String>,
}

fn is_described(tool: &Tool) -> bool {
    tool.description.as_ref().is_some_and(|text| !text.trim().is_empty())
}

impl Teaching {
    /// Teaches the catalogue's examples, but for those that would give an intent's answer away or hide a wrong description.
    pub fn give(panel: &mut Panel, all: &Examples, catalog: &Catalog, intents: &[Intent]) -> Result<Self> {
        let (tools, mut teaching) = (catalog.tools(), Self::default());
        if all.is_empty() || tools.iter().all(|tool| all.of(tool).is_empty()) {
            return Ok(teaching);
        }
        let queries: HashSet<String> = intents.iter().map(|intent| normalize(&intent.query)).collect();
        let (swapped, has_descriptions) = (swapped(panel, all, tools)?, tools.iter().any(is_described));
        let (mut used, mut lacking, mut crossed, mut left_out) = (Examples::default(), Vec::new(), Vec::new(), 0);
        for (place, tool) in tools.iter().enumerate() {
            let (same, others): (Vec<_>, Vec<_>) =
                all.of(tool).iter().cloned().partition(|example| queries.contains(&normalize(&example.text)));
            left_out += same.len();
            if has_descriptions && !is_described(tool) {
                teaching.undescribed.push(tool.name.clone());
            } else if swapped.contains(&place) {
                crossed.push(tool.name.clone());
            } else if others.is_empty() {
                lacking.push(tool.name.clone());
            } else {
                used.add(Examples::key_of(tool), others);
            }
        }
        let (examples, tools) = (counted(used.count(), "example"), counted(used.by_key().count(), "tool"));
        teaching.notes.push(format!("The encoder was given {examples} for {tools}."));
        if left_out > 0 {
            teaching
                .notes
                .push(format!("Left out: {} with the very words of an intent.", counted(left_out, "example")));
        }
        for (names, cause) in [
            (&lacking, "A tool loses its examples when it is reworded, until new ones are loaded."),
            (&crossed, "They fit one another's descriptions better than their own, so check those."),
            (&teaching.undescribed, "A tool without a description cannot pass, so write one."),
        ] {
            if !names.is_empty() {
                teaching.notes.push(format!("It had no examples for {}. {cause}", listed(names)));
            }
        }
        panel.teach(used);
        Ok(teaching)
    }

    /// Once examples have ruled the other tools out, a bare name would pass as if it were well described.
    pub fn doubt_undescribed(&self, results: &mut [Outcome]) {
        for result in results {
            if result.is_routed && result.pick.as_ref().is_some_and(|tool| self.undescribed.contains(tool)) {
                result.make_unsure();
            }
        }
    }
}

/// The places of the tools whose examples would reach them more often if two of them traded descriptions. The
/// untaught encoder is shown nothing but the descriptions for this.
fn swapped(panel: &mut Panel, all: &Examples, tools: &[Tool]) -> Result<HashSet<usize>> {
    let (mut nameless, mut requests) = (Vec::new(), Vec::new());
    for (place, tool) in tools.iter().enumerate().filter(|(_, tool)| is_described(tool)) {
        nameless.push(Tool { name: place.to_string(), description: tool.description.clone(), ..Tool::default() });
        let own = all.of(tool).iter().filter(|example| example.expects != Expects::Nothing);
        requests.extend(own.take(MOST_COMPARED).map(|Example { text, .. }| (place, text)));
    }
    let nameless = Catalog::new(nameless);
    let nearest =
        panel.map("reading examples", &requests, |shadow, (_, text)| Ok(shadow.ask(&nameless, text)?.best))?;
    let mut reached = HashMap::<(usize, usize), usize>::new();
    for ((own, _), nearest) in requests.iter().zip(nearest) {
        if let Some(nearest) = nearest {
            *reached.entry((*own, nearest.parse()?)).or_default() += 1;
        }
    }
    let count = |from, to| reached.get(&(from, to)).copied().unwrap_or(0);
    let has_requests: HashSet<usize> = requests.iter().map(|(own, _)| *own).collect();
    let is_swapped = |&&(one, other): &&(usize, usize)| {
        has_requests.contains(&other) && count(one, other) + count(other, one) > count(one, one) + count(other, other)
    };
    Ok(reached.keys().filter(is_swapped).flat_map(|&(one, other)| [one, other]).collect())
}
