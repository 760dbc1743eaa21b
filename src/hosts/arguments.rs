//! What is kept of a call's arguments: keyed hashes, and nothing in clear.

use crate::json::{self, Node, Object};
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::operation::{Chosen, Level, may_be_forwarded, may_hold_choice};
use crate::routing::model::text::MAX_NAME;

/// Larger arguments are not hashed on the wire either.
const LONGEST_ARGUMENTS: usize = 64 << 10;
/// No real call has more arguments than this that may hold a choice, or that may be forwarded.
const MOST_CANDIDATES: usize = 8;

/// Some hosts hand the arguments over as a string that holds JSON.
pub fn fingerprint(key: &ArgumentKey, arguments: Option<Node>) -> Option<String> {
    let Some(arguments) = arguments else { return Some(key.fingerprint(None)) };
    let text = arguments.text().unwrap_or(arguments.raw().into());
    if text.len() > LONGEST_ARGUMENTS { None } else { Some(key.fingerprint(Some(json::parse(&text).ok()?))) }
}

/// Hashes the few arguments that may hold an operation or a dispatcher's tool.
pub fn chosen(key: &ArgumentKey, arguments: Option<Node>) -> Chosen {
    let mut chosen = Chosen::default();
    with_object(arguments, |own| {
        add_candidates(&mut chosen, key, Level::Own, own);
        if !chosen.is_pending() {
            return;
        }
        for name in own.keys().filter(|name| may_be_forwarded(name)).take(MOST_CANDIDATES) {
            with_object(own.get(&name), |forwarded| add_candidates(&mut chosen, key, Level::Forwarded, forwarded));
        }
    });
    chosen
}

fn add_candidates(chosen: &mut Chosen, key: &ArgumentKey, level: Level, arguments: &Object) {
    for name in arguments.keys().filter(|name| may_hold_choice(name)).take(MOST_CANDIDATES) {
        if let Some(value) = arguments.get(&name).filter(|value| value.raw().len() <= MAX_NAME).and_then(Node::text) {
            chosen.add(key, level, &name, &value);
        }
    }
}

/// Models and hosts may give an object as a string that holds JSON.
pub(super) fn with_object(node: Option<Node>, read: impl FnOnce(&Object)) {
    let Some(node) = node else { return };
    let text = node.text().unwrap_or(node.raw().into());
    if let Some(object) = json::object(&text) {
        read(&object);
    }
}
