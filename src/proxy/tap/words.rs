//! The user's words, where a call carries them.

use crate::json::{Node, Object};
use crate::routing::model::catalog::REQUEST_ARGUMENT;
use crate::routing::model::source::Source;
use crate::routing::model::text::{bounded_name, for_storage};
use crate::routing::model::turn::Words;

const TURN_KEY: &str = "routewatch/turn";

/// Verbatim words from `_meta` win over those that the host's model quoted.
pub fn of_call(params: &Object, meta: &Object, capture: bool) -> Option<Words> {
    let turn = meta.child(TURN_KEY);
    let name =
        |key| turn.get(key).and_then(Node::label).filter(|name| !name.is_empty()).map(|name| bounded_name(&name));
    let (id, session) = (name("id"), name("session"));
    let text = turn.text("text").and_then(|text| for_storage(&text));
    if text.is_none()
        && capture
        && let Some(quoted) = params.child("arguments").text(REQUEST_ARGUMENT).and_then(|text| for_storage(&text))
    {
        return Some(Words { source: Source::Argument, text: Some(quoted), id, session });
    }
    (text.is_some() || id.is_some()).then_some(Words { source: Source::Meta, text, id, session })
}

/// The trace's id in a W3C `traceparent`, which some MCP clients send with each call.
pub fn trace_of(meta: &Object) -> Option<String> {
    let parent = meta.text("traceparent")?;
    let id = parent.split('-').nth(1)?;
    (id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.to_ascii_lowercase())
}
