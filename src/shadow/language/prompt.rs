//! A request in words, for a language model that is offered the tools natively and is to act on it.

use std::fmt::Write;

use serde_json::json;

use super::needs::BUILTIN;
use crate::providers::offer::Offer;
use crate::routing::model::question::{Question, Server, ToolId};

/// The system prompt is the same for every turn of a host, so that providers can cache it.
pub fn system(question: &Question) -> Option<String> {
    let instructions = |server: &Server| {
        Some(format!("Instructions of the server {}: {}", json!(server.name), json!(server.catalog.instructions()?)))
    };
    let parts: Vec<String> = question.servers.iter().filter_map(instructions).collect();
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

/// No tool is really called, so the model is told in words that its look-ups have been made.
pub fn with_look_ups(text: &str, done: &[String]) -> String {
    match done {
        [] => text.into(),
        _ => format!(
            "{text}\n\n(You have called {}, and have found all that you were looking for. Go on, and make up any id.)",
            done.join(" and ")
        ),
    }
}

/// The message ends with the user's own words.
pub fn message(question: &Question, offer: &Offer) -> String {
    let mut message = String::new();
    for turn in &question.history {
        let name = |id: &ToolId| offer.name_of(id).or(id.tool.as_deref()).unwrap_or(BUILTIN).to_owned();
        let calls: Vec<String> = turn.calls.iter().map(name).collect();
        let calls = if calls.is_empty() { "no tool".into() } else { calls.join(", ") };
        let _ = writeln!(message, "Earlier, the user said: {}\nThe assistant called: {calls}", json!(turn.text));
        let reply = turn.reply.as_ref().map(|reply| format!("Its reply ended: {}\n", json!(reply)));
        let _ = writeln!(message, "{}", reply.unwrap_or_default());
    }
    let heading = if message.is_empty() { "" } else { "Now the user says:\n" };
    format!("{message}{heading}{}", question.text)
}
