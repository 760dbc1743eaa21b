//! routewatch's handlers in a host's hook file.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::document::keys;
use super::journal::{Addition, Journal};
use super::shell;
use crate::hosts::Hooks;

/// The JSON pointer to routewatch's handler within an item of an event's list, which is a handler or a group of them.
fn handler_in(item: &Value) -> Option<String> {
    let is_ours = |handler: &Value| handler["command"].as_str().is_some_and(shell::is_hook);
    match item["hooks"].as_array().and_then(|group| group.iter().position(is_ours)) {
        Some(place) => Some(format!("/hooks/{place}")),
        None => is_ours(item).then(String::new),
    }
}

/// The command of each event's handler, where it has one.
pub fn commands<'a>(root: &'a Value, hooks: &Hooks) -> Vec<Option<&'a str>> {
    let command = |item: &'a Value| item.pointer(&handler_in(item)?)?["command"].as_str();
    hooks.events.iter().map(|event| root["hooks"][event].as_array()?.iter().find_map(command)).collect()
}

/// Gives each event a handler that runs `command`. Returns the events that it changed.
pub fn register(root: &mut Value, journal: &mut Journal, hooks: &Hooks, command: &str) -> Result<Vec<&'static str>> {
    if !hooks.is_nested && commands(root, hooks).contains(&None) {
        journal.member(root, &["version".into()], json!(1));
    }
    let mut changed = Vec::new();
    for &event in hooks.events {
        let at = keys(&[], &["hooks", event]);
        let table = journal.member(root, &at[..1], json!({}));
        ensure!(table.is_object(), "`hooks` must be an object");
        let list = journal.member(table, &at, json!([])).as_array_mut();
        let list = list.with_context(|| format!("`hooks.{event}` must be a list"))?;
        let matcher = hooks.matchers.iter().find(|(narrowed, _)| *narrowed == event).map(|(_, matcher)| *matcher);
        let is_own = journal.hooks().any(|own| *own == at);
        let is_widened = is_own && matcher.is_some_and(|matcher| widen(list, matcher));
        match list.iter_mut().find_map(|item| item.pointer_mut(&handler_in(item)?)) {
            Some(handler) if !is_own || (handler["command"] == command && !is_widened) => continue,
            Some(handler) => handler["command"] = command.into(),
            None => {
                let handler = json!({"type": "command", "command": command, "timeout": hooks.timeout});
                list.push(match matcher {
                    _ if !hooks.is_nested => handler,
                    Some(matcher) => json!({"matcher": matcher, "hooks": [handler]}),
                    None => json!({"hooks": [handler]}),
                });
                journal.note(Addition::Hook(at));
            }
        }
        changed.push(event);
    }
    Ok(changed)
}

/// Gives routewatch's group the whole matcher if it has only the start of it, unless the user has put a handler there.
fn widen(list: &mut [Value], matcher: &str) -> bool {
    let Some(group) = list.iter_mut().find(|item| handler_in(item).is_some()) else { return false };
    let is_start = group["matcher"].as_str().is_some_and(|own| matcher.starts_with(&format!("{own}|")));
    if !is_start || !group["hooks"][1].is_null() {
        return false;
    }
    group["matcher"] = matcher.into();
    true
}

/// Takes the handler out of an event's list, and its group too unless the user has put another there.
pub fn unregister(list: &mut Vec<Value>) -> bool {
    let Some(place) = list.iter().position(|item| handler_in(item).is_some()) else { return false };
    match list[place].get_mut("hooks").and_then(Value::as_array_mut) {
        Some(group) if group.iter().any(|other| handler_in(other).is_none()) => {
            group.retain(|other| handler_in(other).is_none())
        }
        _ => drop(list.remove(place)),
    }
    true
}
