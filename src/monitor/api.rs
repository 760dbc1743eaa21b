//! The body of `POST /v1/turns`. An error names the place and never quotes the user's words.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::hosts::commands;
use crate::hosts::payload::is_housekeeping;
use crate::json;
use crate::routing::assemble::joining::REPORTING_DELAY;
use crate::routing::judge::conversation::{CallFailure, Reply};
use crate::routing::model::hook::{ArgumentKey, HostCall, WholeTurn};
use crate::routing::model::operation::{ANY_ARGUMENT, Choice, Chosen, Level};
use crate::routing::model::source::Source;
use crate::routing::model::text::{MAX_NAME, for_storage, head};
use crate::routing::privacy::retention::LONGEST_REPRIEVE;
use crate::routing::{HOUR, MINUTE, Millis, SECOND};
use crate::system::files::TextFile;

pub const MAX_BODY: usize = 8 << 20;
const MAX_TURNS: usize = 10_000;
const MAX_SERVERS: usize = 100;
const MAX_CALLS: usize = 1000;
const MAX_VALUES: usize = 200_000;
const MAX_BUILTIN: usize = 200;
/// How far a caller's clock may be ahead.
const CLOCK_SKEW: Millis = 5 * MINUTE;
/// A turn that comes later than this is history, and stays out of the counters.
const LATE: Millis = HOUR;

/// Reads a request's body in one format. Without the home's `key`, users and operations are left out, since only their
/// hashes may be stored.
pub type Parser =
    fn(&[u8], at: Millis, keeps_replies: bool, key: Option<&ArgumentKey>) -> Result<Vec<WholeTurn>, String>;

pub fn parse(
    body: &[u8],
    at: Millis,
    keeps_replies: bool,
    key: Option<&ArgumentKey>,
) -> Result<Vec<WholeTurn>, String> {
    let text = TextFile::decode(body).map_err(|_| "the body is not UTF-8")?.text;
    let not_json = |error| format!("the body is not JSON: {error}");
    // Parsed whole, a body of tiny values would take sixty times its size.
    let read = |json: &str| match json::count_values(json) {
        values if values > MAX_VALUES => Err(format!("a turn may hold at most {MAX_VALUES} values")),
        _ => turn(&json::parse(json).map_err(not_json)?, at, keeps_replies, key),
    };
    if !text.trim_start().starts_with('[') {
        return Ok(vec![read(&text)?]);
    }
    let turns: Vec<&RawValue> = serde_json::from_str(&text).map_err(not_json)?;
    if turns.len() > MAX_TURNS {
        return Err(format!("send at most {MAX_TURNS} turns at a time"));
    }
    (1..).zip(turns).map(|(number, json)| read(json.get()).map_err(|error| format!("turn {number}: {error}"))).collect()
}

fn turn(value: &Value, now: Millis, keeps_replies: bool, key: Option<&ArgumentKey>) -> Result<WholeTurn, String> {
    if !value.is_object() {
        return Err(
            r#"send {"id", "text", "servers", "calls"?, "session"?, "user"?, "reply"?, "builtin"?, "agent"?, "model"?, "time"?}, or an array of those"#
                .into(),
        );
    }
    refuse_misspelt(value, "calls", |key, member| {
        member.is_array() && !key.to_lowercase().contains("server") && key != "builtin"
    })?;
    refuse_misspelt(value, "session", |key, _| key.to_lowercase().contains("session"))?;
    let at = time(&value["time"], now)?;
    // Nothing says when the calls were made, so they are dated as late as they can still be joined with the wire's.
    let last_at = now.min(at + REPORTING_DELAY);
    let call = |call: &Value| {
        refuse_misspelt(call, "server", |key, _| key.to_lowercase().contains("serv"))?;
        let server = optional_name(&call["server"], "a call's `server`")?;
        let tool = name(&call["tool"], "a call's `tool`")?;
        let operation = match &call["operation"] {
            Value::Null => None,
            given => Some(given.as_str().ok_or("a call's `operation` must be a string")?),
        };
        let chosen = key.zip(operation).map(|(key, operation)| chosen(key, operation)).unwrap_or_default();
        let (failure, commands) = (failure(call), commands::of_value(&call["command"]));
        Ok((last_at, HostCall { name: tool, is_mcp: true, server, failure, chosen, commands, ..HostCall::default() }))
    };
    let id = name(&value["id"], "`id`")?;
    let text = value["text"].as_str().ok_or("`text` must be the user's message, as a string")?;
    let mut servers = list(&value["servers"], "servers", MAX_SERVERS, |server| name(server, "each of `servers`"))?;
    if servers.is_empty() {
        return Err("`servers` must name the servers that the host had connected, as `wrap --name` does".into());
    }
    servers.sort();
    servers.dedup();
    let mut calls = list(&value["calls"], "calls", MAX_CALLS, call)?;
    calls.retain(|(_, call)| call.server.is_some() || !is_housekeeping(&call.name));
    let builtin = list(&value["builtin"], "builtin", MAX_BUILTIN, |tool| name(tool, "each of `builtin`"));
    Ok(WholeTurn {
        source: Source::Api,
        id,
        at,
        last_at,
        is_late: now - at > LATE,
        agent: optional_name(&value["agent"], "`agent`")?,
        model: optional_name(&value["model"], "`model`")?,
        session: optional_name(&value["session"], "`session`")?,
        user: optional_name(&value["user"], "`user`")?.and_then(|user| Some(key?.user(&user))),
        text: for_storage(text),
        is_answered: true,
        offered: servers,
        calls,
        reply: value["reply"].as_str().and_then(|reply| Reply::read(reply, keeps_replies)),
        builtin: value["builtin"].is_array().then_some(builtin).transpose()?,
        ..WholeTurn::default()
    })
}

/// When the user sent the message.
fn time(given: &Value, now: Millis) -> Result<Millis, String> {
    let at = match given {
        Value::Null => Some(now),
        Value::String(text) => text.parse().ok().map(jiff::Timestamp::as_millisecond),
        _ => given.as_f64().map(|seconds| (seconds * SECOND as f64) as Millis),
    };
    let forms = r#"RFC 3339 with its offset, such as "2026-05-01T09:30:00Z", or seconds since 1970"#;
    match at {
        None => Err(format!("`time` must be {forms}")),
        Some(at) if given.is_number() && (at / SECOND - now).abs() < LONGEST_REPRIEVE => {
            Err(format!("`time` seems to be in milliseconds; send {forms}"))
        }
        Some(at) if at > now + CLOCK_SKEW => Err(format!("`time` is in the future; check the clock, and send {forms}")),
        // Retention would delete such a turn at once.
        Some(at) if at <= now - LONGEST_REPRIEVE => {
            Err(format!("`time` is over a year ago; leave the turn out, or send {forms}"))
        }
        Some(at) => Ok(at.min(now)),
    }
}

/// A dispatcher's `operation` is the tool that it ran, which may have an operation of its own, as in `issue_read(get)`.
fn chosen(key: &ArgumentKey, operation: &str) -> Chosen {
    let mut chosen = Chosen::default();
    chosen.add(key, Level::Own, ANY_ARGUMENT, operation);
    if let Choice { tool, operation: Some(forwarded) } = Choice::parse(operation) {
        chosen.add(key, Level::Own, ANY_ARGUMENT, tool);
        chosen.add(key, Level::Forwarded, ANY_ARGUMENT, forwarded);
    }
    chosen
}

/// A host may have sent an `outcome` of its own before this one had a meaning, so no other value is refused.
fn failure(call: &Value) -> Option<CallFailure> {
    match call["outcome"].as_str()?.to_lowercase().as_str() {
        "denied" | "interrupted" | "cancelled" => Some(CallFailure::Stopped),
        "error" | "tool_error" | "rpc_error" => Some(CallFailure::Failed),
        "unauthorized" => Some(CallFailure::Refused),
        _ => None,
    }
}

/// An optional key under another name would be read as absent, and could turn every call into a miss.
fn refuse_misspelt(object: &Value, meant: &str, is_alike: fn(&str, &Value) -> bool) -> Result<(), String> {
    let mut members = object.as_object().filter(|members| !members.contains_key(meant)).into_iter().flatten();
    let other = members.find(|(key, member)| is_alike(key, member)).map(|(key, _)| head(key, 40));
    other.map_or(Ok(()), |key| Err(format!("there is no key {key:?}; did you mean `{meant}`?")))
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
