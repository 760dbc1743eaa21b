//! The user's words, where a call carries them.

use crate::json::{Node, Object};
use crate::routing::model::catalog::REQUEST_ARGUMENT;
use crate::routing::model::text::{bounded_name, for_storage};
use crate::routing::model::turn::{Source, Words};

const TURN_KEY: &str = "routewatch/turn";

/// Verbatim words from `_meta` win over those that the host's model quoted.
pub fn of_call(params: &Object, capture: bool) -> Option<Words> {
    let turn = params.child("_meta").child(TURN_KEY);
    let name =
        |key| turn.get(key).and_then(Node::label).filter(|name| !name.is_empty()).map(|name| bounded_name(&name));
    let told = turn.text("text").and_then(|text| for_storage(&text));
    let (id, session) = (name("id"), name("session"));
    let quote = || params.child("arguments").text(REQUEST_ARGUMENT).and_then(|text| for_storage(&text));
    match (told.is_none() && capture).then(quote).flatten() {
        Some(quoted) => Some(Words { source: Source::Argument, text: Some(quoted), id, session }),
        None => (told.is_some() || id.is_some()).then_some(Words { source: Source::Meta, text: told, id, session }),
    }
}
