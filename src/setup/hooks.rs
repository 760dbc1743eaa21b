//! routewatch's handlers in a host's hook file.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::document::{Document, Edit, Keys, keys};
use super::journal::{Addition, Journal};
use super::shell;
use crate::hosts::Hooks;

fn list_of(event: &str) -> Keys {
    keys(&[], &["hooks", event])
}

/// Where routewatch's handler stands in an event's list, if it does.
fn find(document: &Document, list: &[String]) -> Option<Keys> {
    let items = |at: &[String]| -> Vec<Keys> {
        (0..document.get(at).and_then(Value::as_array).map_or(0, Vec::len))
            .map(|place| keys(at, &[&place.to_string()]))
            .collect()
    };
    let is_ours =
        |handler: &Keys| document.get(&keys(handler, &["command"])).and_then(Value::as_str).is_some_and(shell::is_hook);
    items(list).into_iter().flat_map(|item| [items(&keys(&item, &["hooks"])), vec![item]].concat()).find(is_ours)
}

/// The command of each event's handler, where it has one.
pub fn commands(document: &Document, hooks: &Hooks) -> Vec<Option<String>> {
    let command =
        |event| Some(document.get(&keys(&find(document, &list_of(event))?, &["command"]))?.as_str()?.to_owned());
    hooks.events.iter().copied().map(command).collect()
}

/// Gives each event a handler that runs `command`. Returns the events that it changed.
pub fn register(
    document: &mut Document,
    journal: &mut Journal,
    hooks: &Hooks,
    command: &str,
) -> Result<Vec<&'static str>> {
    let mut changed = Vec::new();
    for &event in hooks.events {
        let list = list_of(event);
        if let Some(handler) = find(document, &list) {
            let at = keys(&handler, &["command"]);
            if journal.additions.contains(&Addition::Hook(list)) && document.get(&at).is_some_and(|old| old != command)
            {
                document.edit(&at, Edit::Set(command.into()))?;
                changed.push(event);
            }
            continue;
        }
        if !hooks.is_nested {
            journal.ensure_key(document, &keys(&[], &["version"]), json!(1))?;
        }
        journal.ensure_key(document, &list[..1], json!({}))?;
        journal.ensure_key(document, &list, json!([]))?;
        let handler = json!({"type": "command", "command": command, "timeout": hooks.timeout});
        let item = match (hooks.is_nested, hooks.matchers.iter().find(|(narrowed, _)| *narrowed == event)) {
            (false, _) => handler,
            (true, None) => json!({"hooks": [handler]}),
            (true, Some((_, matcher))) => json!({"matcher": matcher, "hooks": [handler]}),
        };
        let end = document
            .get(&list)
            .and_then(Value::as_array)
            .with_context(|| format!("`hooks.{event}` must be a list"))?
            .len();
        document.edit(&list, Edit::Splice(end..end, vec![item]))?;
        journal.note(Addition::Hook(list));
        changed.push(event);
    }
    Ok(changed)
}

/// Takes the handler out, and its group too unless the user has put another there. False if there was none.
pub fn unregister(document: &mut Document, list: &[String]) -> Result<bool> {
    let Some(mut at) = find(document, list) else { return Ok(false) };
    let is_alone =
        document.get(&at[..at.len() - 1]).and_then(Value::as_array).is_some_and(|handlers| handlers.len() == 1);
    if is_alone {
        at.truncate(list.len() + 1);
    }
    let place: usize = at.pop().unwrap_or_default().parse()?;
    document.edit(&at, Edit::Splice(place..place + 1, Vec::new()))?;
    Ok(true)
}
