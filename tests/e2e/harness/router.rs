//! A `command:` shadow that each message tells what to answer, and turns to put to it.

use serde_json::{Value, json};

use super::{Laptop, project_file};

impl Laptop {
    /// See `tests/python/router.py`. Its last argument stands for a secret.
    pub fn with_router(self) -> Self {
        let (script, log) = (project_file("tests/python/router.py"), self.path("questions"));
        let model = format!("command:python3 '{}' '{}' --key=hush", script.display(), log.display());
        self.with("ROUTEWATCH_SHADOW_MODEL", &model)
    }

    pub fn questions(&self) -> Vec<Value> {
        self.read("questions").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A turn for the API. Calls are written as `server.tool`, `server.tool(operation)` or a built-in `tool`, with an outcome after a colon.
pub fn turn(session: &str, text: &str, calls: &str) -> Value {
    let call = |word: &str| {
        let (name, outcome) = word.split_once(':').map_or((word, None), |(name, outcome)| (name, Some(outcome)));
        let (server, tool) = name.split_once('.').map_or((None, name), |(server, tool)| (Some(server), tool));
        let chosen = tool.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (tool, operation) = chosen.map_or((tool, None), |(tool, operation)| (tool, Some(operation)));
        json!({"server": server, "tool": tool, "operation": operation, "outcome": outcome})
    };
    let calls: Vec<Value> = calls.split_whitespace().map(call).collect();
    json!({"id": format!("{session} {text}"), "session": session, "text": text, "servers": ["files"], "calls": calls})
}

pub fn with(mut turn: Value, key: &str, value: Value) -> Value {
    turn[key] = value;
    turn
}
