//! How `embedded` is taught for a test, so that it is still the descriptions that are tested.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::panel::Panel;
use super::score::Outcome;
use crate::intents::examples::listed;
use crate::intents::suite::Intent;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::{Examples, Expects};
use crate::routing::model::text::{counted, normalize};
use crate::shadow::local::Toolset;

/// Two descriptions are compared by this many of each tool's examples.
const MOST_COMPARED: usize = 12;
/// A smaller gain from swapping two descriptions is noise.
const LEAST_GAIN: f32 = 0.1;
/// Names alone give sound pairs of tools a gain of up to about 1.
const PLAINLY_SWAPPED: f32 = 1.5;

#[derive(Default)]
pub struct Teaching {
    /// What was used, and what was left out.
    pub notes: Vec<String>,
    /// The tools that cannot pass: their descriptions are plainly swapped, or missing on a server that has others.
    spoilt: Vec<String>,
}

impl Teaching {
    /// Teaches the catalogue's examples, but for those that would give an intent's answer away or hide a wrong description.
    pub fn give(panel: &mut Panel, all: &Examples, catalog: &Catalog, intents: &[Intent]) -> Result<Self> {
        let (tools, mut teaching) = (catalog.tools(), Self::default());
        if all.is_empty() || tools.iter().all(|tool| all.of(tool).is_empty()) {
            return Ok(teaching);
        }
        let queries: HashSet<String> = intents.iter().map(|intent| normalize(&intent.query)).collect();
        let (gains, has_descriptions) = (gains_of_swapping(panel, all, catalog)?, tools.iter().any(Tool::is_described));
        let (mut used, mut left_out) = (Examples::default(), 0);
        let [mut lacking, mut crossed, mut swapped, mut undescribed] = [const { Vec::new() }; 4];
        for (place, tool) in tools.iter().enumerate() {
            let (same, others): (Vec<_>, Vec<_>) =
                all.of(tool).iter().cloned().partition(|example| queries.contains(&normalize(&example.text)));
            left_out += same.len();
            let gain = gains.get(&place);
            if has_descriptions && !tool.is_described() {
                undescribed.push(tool.name.clone());
            } else if gain.is_some_and(|&gain| gain >= PLAINLY_SWAPPED) {
                swapped.push(tool.name.clone());
            } else if others.is_empty() {
                lacking.push(tool.name.clone());
            } else if gain.is_some() {
                crossed.push(tool.name.clone());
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
            (&swapped, "Some of their descriptions look swapped, so they cannot pass."),
            (&undescribed, "A tool without a description cannot pass, so write one."),
        ] {
            if !names.is_empty() {
                teaching.notes.push(format!("It had no examples for {}. {cause}", listed(names)));
            }
        }
        teaching.spoilt = [swapped, undescribed].concat();
        panel.teach(used);
        Ok(teaching)
    }

    /// Once examples have ruled the other tools out, a bare name would pass as if it were well described.
    pub fn doubt_spoilt(&self, results: &mut [Outcome]) {
        for result in results {
            if result.is_routed && result.pick.as_ref().is_some_and(|tool| self.spoilt.contains(tool)) {
                result.make_unsure();
            }
        }
    }
}

/// By their places, the tools whose names and examples would fit better if two of them traded descriptions, each
/// with its best gain in log odds. The encoder is shown nothing of the tools but their descriptions for this.
fn gains_of_swapping(panel: &mut Panel, all: &Examples, catalog: &Catalog) -> Result<HashMap<usize, f32>> {
    let described = Vec::from_iter(catalog.tools().iter().enumerate().filter(|(_, tool)| tool.is_described()));
    let nameless = Vec::from_iter(described.iter().map(|(place, tool)| Tool {
        name: place.to_string(),
        description: tool.description.clone(),
        ..Tool::default()
    }));
    let nameless = Toolset::of_one_server(format!("nameless {}", catalog.hash()), &nameless);
    let fits = panel.map("reading examples", &described, |shadow, (_, tool)| {
        let ranker = shadow.ranker().expect("a shadow that learns is a ranker");
        let own = all.of(tool).iter().filter(|example| example.expects != Expects::Nothing);
        let requests = Vec::from_iter(own.take(MOST_COMPARED).map(|example| example.text.as_str()));
        ranker.read_ahead(&mut requests.iter().copied());
        // The name counts for as much as all of the examples.
        let mut fits = ranker.fit(&nameless, &tool.name)?.scores;
        for request in &requests {
            for (fit, score) in fits.iter_mut().zip(ranker.fit(&nameless, request)?.scores) {
                *fit += score / requests.len() as f32;
            }
        }
        Ok(fits)
    })?;
    let mut gains = HashMap::new();
    for (one, (place, _)) in described.iter().enumerate() {
        let gain = |other: usize| fits[one][other] + fits[other][one] - fits[one][one] - fits[other][other];
        let most = (0..fits.len()).map(gain).fold(0.0, f32::max);
        if most > LEAST_GAIN {
            gains.insert(*place, most);
        }
    }
    Ok(gains)
}
