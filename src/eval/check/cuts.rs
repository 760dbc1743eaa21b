//! What hosts would cut or drop of a list.

use super::{Item, Kind, Level};
use crate::hosts::{self, limits};
use crate::routing::model::catalog::Catalog;

pub fn items(catalog: &Catalog) -> Vec<Item> {
    let (tools, mut items) = (catalog.tools(), Vec::new());
    for (limit, _) in limits::all() {
        if tools.iter().any(|tool| (limit.is_passed)(tool, tools.len())) {
            // No tool is to blame for the length of the list.
            let cut = Vec::from_iter(tools.iter().filter(|tool| (limit.is_passed)(tool, 1)));
            let level = if limit.fails_check { Level::Error } else { Level::Warning };
            items.push(Item::new(level, Kind::Cut, limit.what, &cut, limit.cure));
        }
    }
    let length = catalog.instructions().map_or(0, |text| text.chars().count());
    for host in hosts::all() {
        if let Some(most) = host.longest_instructions.filter(|most| length > *most) {
            let what = format!("{} cuts the server's instructions at {most} characters", host.title);
            items.push(Item::new(
                Level::Error,
                Kind::Cut,
                &what,
                &[],
                "Shorten them, and say first what the server is for.",
            ));
        }
    }
    let repeated = Vec::from_iter(tools.iter().filter(|tool| catalog.repeated_names().contains(&tool.name)));
    if !repeated.is_empty() {
        let what = "Different tools have one name, so a model can reach only one of them";
        items.push(Item::new(Level::Error, Kind::SameName, what, &repeated, "Give each a name of its own."));
    }
    items
}
