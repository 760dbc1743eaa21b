//! The body of `POST /v1/turns`. An error names the place and never quotes the user's words.

use serde_json::Value;

use crate::routing::Millis;
use crate::routing::text::{MAX_NAME, for_storage};
use crate::routing::turn::{Source, ToldCall, ToldTurn};
use crate::system::files::TextFile;

pub const MAX_BODY: usize = 8 << 20;
const MAX_TURNS: usize = 10_000;
const MAX_SERVERS: usize = 100;
const MAX_CALLS: usize = 1000;

pub fn parse(body: &[u8], at: Millis) -> Result<Vec<ToldTurn>, String> {
    let text = TextFile::decode(body).map_err(|_| "the body is not UTF-8")?.text;
    match crate::proxy::json::parse(&text).map_err(|error| format!("the body is not JSON: {error}"))? {
        Value::Array(turns) if turns.len() > MAX_TURNS => Err(format!("send at most {MAX_TURNS} turns at a time")),
        Value::Array(turns) => {
            let numbered = |(place, value)| turn(value, at).map_err(|error| format!("turn {}: {error}", place + 1));
            turns.iter().enumerate().map(numbered).collect()
        }
        value => Ok(vec![turn(&value, at)?]),
    }
}

fn turn(value: &Value, at: Millis) -> Result<ToldTurn, String> {
    if !value.is_object() {
        return Err(r#"send {"id", "text", "servers", "calls"?, "session"?}, or an array of those"#.into());
    }
    // A misspelt `calls` would turn every call into a miss.
    let keys = ["id", "text", "session", "servers", "calls"];
    for key in
        value.as_object().into_iter().flat_map(|members| members.keys()).filter(|key| !keys.contains(&key.as_str()))
    {
        let lower = key.to_lowercase();
        if let Some(meant) =
            keys[2..].iter().find(|known| lower.ends_with(*known) || strsim::levenshtein(&lower, known) < 2)
        {
            return Err(format!("there is no key {:?}; did you mean `{meant}`?", crate::routing::text::head(key, 40)));
        }
    }
    let call = |call: &Value| {
        let server = optional_name(&call["server"], "a call's `server`")?;
        Ok(ToldCall { server, tool: name(&call["tool"], "a call's `tool`")? })
    };
    let id = name(&value["id"], "`id`")?;
    let text = value["text"].as_str().ok_or("`text` must be the user's message, as a string")?;
    let mut servers = list(&value["servers"], "servers", MAX_SERVERS, |server| name(server, "each of `servers`"))?;
    if servers.is_empty() {
        return Err("`servers` must name the servers that the host had connected, as `wrap --name` does".into());
    }
    servers.sort();
    servers.dedup();
    Ok(ToldTurn {
        source: Source::Api,
        id,
        at,
        host: None,
        session: optional_name(&value["session"], "`session`")?,
        text: for_storage(text),
        servers,
        calls: list(&value["calls"], "calls", MAX_CALLS, call)?,
    })
}

fn list<T>(
    value: &Value,
    key: &str,
    most: usize,
    item: impl Fn(&Value) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) if items.len() <= most => items.iter().map(item).collect(),
        _ => Err(format!("`{key}` must be an array of at most {most}")),
    }
}

fn name(value: &Value, what: &str) -> Result<String, String> {
    let name = value.as_str().map(str::to_owned).or_else(|| value.as_i64().map(|number| number.to_string()));
    let is_sound = |name: &String| (1..=MAX_NAME).contains(&name.chars().count()) && !name.contains('\0');
    name.filter(is_sound).ok_or_else(|| format!("{what} must be a string of 1 to {MAX_NAME} characters"))
}

fn optional_name(value: &Value, what: &str) -> Result<Option<String>, String> {
    if value.is_null() || value == "" { Ok(None) } else { name(value, what).map(Some) }
}
