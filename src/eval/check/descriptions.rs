//! What is wrong with one description by itself.

use super::{Item, Kind, Level};
use crate::routing::model::catalog::{Catalog, says_deprecated};

pub fn items(catalog: &Catalog) -> Vec<Item> {
    let bare = Vec::from_iter(catalog.tools().iter().filter(|tool| !tool.is_described()));
    let old = Vec::from_iter(catalog.tools().iter().filter(|tool| says_deprecated(tool.text())));
    let mut items = vec![
        Item::new(Level::Error, Kind::NoDescription, "No description", &bare, "Say what it does and when to use it."),
        Item::new(Level::Warning, Kind::Deprecated, "Deprecated, but still offered", &old, "Leave it out of the list."),
    ];
    items.retain(|item| !item.tools.is_empty());
    items
}
