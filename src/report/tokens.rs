//! What a server's tools and instructions cost a host in each request.

use serde_json::json;

use crate::hosts::{self, Sight};
use crate::routing::Millis;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::skills;
use crate::routing::stats::counted::{CountedPair, Member};

/// A rule of thumb. Each model counts in its own way.
const BYTES_PER_TOKEN: usize = 4;

fn bytes_of(tool: &Tool) -> usize {
    json!(tool).to_string().len()
}

pub fn of_text(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

/// The tokens of a tool's name, description and schema.
pub fn of_tool(tool: &Tool) -> u64 {
    bytes_of(tool).div_ceil(BYTES_PER_TOKEN) as u64
}

/// The tokens of what a model sees of a server before it searches.
pub fn estimate(server: &str, catalog: &Catalog, sight: Sight, hidden: &[Hiding]) -> u64 {
    let bytes = |tool: &Tool| match sight {
        _ if server == skills::SERVER => format!("- {}: {}\n", tool.name, tool.text()).len(),
        Sight::Everything => bytes_of(tool),
        Sight::NamesAndInstructions => format!("mcp__{server}__{}\n", tool.name).len(),
        Sight::Instructions => 0,
    };
    let tools: usize = catalog.tools().iter().filter(|tool| tool.is_shown(server, hidden, false)).map(bytes).sum();
    let heading = if sight == Sight::Instructions { server.len() } else { 0 };
    (heading + tools + catalog.instructions().map_or(0, str::len)).div_ceil(BYTES_PER_TOKEN) as u64
}

/// What a server's latest turns had.
#[derive(Default)]
pub struct Latest {
    sight: Option<(Millis, Sight)>,
    name_list: Option<(Millis, String)>,
}

impl Latest {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member]) {
        let at = turns.iter().map(|turn| turn.at).max().unwrap_or(Millis::MIN);
        if self.sight.is_none_or(|(known, _)| known < at)
            && let Some(host) = pair.host.as_deref().and_then(hosts::find)
        {
            self.sight = Some((at, host.first_sight));
        }
        if let Some(hash) = &pair.name_list
            && self.name_list.as_ref().is_none_or(|(known, _)| *known < at)
        {
            self.name_list = Some((at, hash.clone()));
        }
    }

    /// The hash of the last list that had only names.
    pub fn name_list(&self) -> Option<&str> {
        self.name_list.as_ref().map(|(_, hash)| hash.as_str())
    }

    /// The cost to the host that had the server last. A list of names tells only of a host that shows just those.
    pub fn tokens(&self, server: &str, catalog: &Catalog, hidden: &[Hiding]) -> Option<u64> {
        if catalog.has_only_names() {
            // It holds just what the model was shown.
            return Some(estimate(server, catalog, Sight::NamesAndInstructions, &[]));
        }
        Some(estimate(server, catalog, self.sight?.1, hidden))
    }
}
