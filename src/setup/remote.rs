//! The entries of remote servers. Wrapped, they become stdio servers, for which no host runs a login.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::{Map, Value, json};

use super::document::keys;
use super::journal::{Addition, Journal};
use super::servers::Entry;
use crate::config::Home;
use crate::hosts::Reason;
use crate::hosts::settings::{members, strings};
use crate::proxy::bridge::headers;
use crate::proxy::login::{Login, challenge};
use crate::proxy::remote::{METADATA_PATH, Remote, is_credential};

pub(super) const ADDRESS_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
/// Codex's, which name variables where other hosts expand them.
const NAMED_HEADERS: &str = "env_http_headers";
const NAMED_TOKEN: &str = "bearer_token_env_var";
const PASSED_VARIABLES: &str = "env_vars";
/// Headers' values go into `env`, where the host expands them as before and no list of processes shows them.
const VARIABLE: &str = "MCP_HEADER_";

const HOST_SIGNS_IN: &str = "the host signs in to it, which would stop working; after `routewatch login URL`, `routewatch catalog` measures it as it is";
const NOT_ASKED: &str = "it could not be asked whether it has a login, which wrapping would break";
const NEEDS_LOGIN: &str =
    "the host signs in to it, which would stop working; run `routewatch login URL`, and then this again";
const NEEDS_LOGIN_WITH_HEADERS: &str = "the host signs in to it, which would stop working; run `routewatch login URL` with a `--header` for each of its headers, and then this again";
const NEEDS_OWN_LOGIN: &str = "another entry has the same address, and may be another account's; end this one's address in #NAME, run `routewatch login URL#NAME`, and then this again";

pub fn address(entry: &Entry) -> Option<&str> {
    ADDRESS_KEYS.iter().find_map(|key| entry.value[key].as_str())
}

/// Each header's name, and its value as `wrap` would be given it, whether the entry is wrapped or not.
fn written_headers(entry: &Entry) -> Vec<(String, String)> {
    let mut written = Vec::new();
    for (name, value) in HEADER_KEYS.iter().flat_map(|key| members(&entry.value[key])) {
        written.push((name.clone(), value.as_str().unwrap_or_default().into()));
    }
    for (name, variable) in members(&entry.value[NAMED_HEADERS]) {
        written.push((name.clone(), format!("${{{}:-}}", variable.as_str().unwrap_or_default())));
    }
    for flag in Vec::from_iter(strings(&entry.value["args"])).windows(2) {
        match (flag[0], flag[1].split_once([':', '='])) {
            ("--header", Some((name, value))) => written.push((name.trim().into(), value.trim().into())),
            ("--header-env", Some((name, variable))) => {
                let value = entry.variable(variable).map_or_else(|| format!("${{{variable}}}"), Into::into);
                written.push((name.trim().into(), value));
            }
            _ => {}
        }
    }
    written
}

fn filled((name, value): &(String, String), variable: impl Fn(&str) -> Option<String>) -> Option<HeaderMap> {
    headers::given(&[format!("{name}: {value}")], &[], variable).ok()
}

fn variable(entry: &Entry, name: &str) -> Option<String> {
    entry.variable(name).map(str::to_owned).or_else(|| std::env::var(name).ok())
}

/// Whether the entry fills `Authorization` itself, which leaves no room for a login's token.
fn has_own_token(entry: &Entry) -> bool {
    let variable = |name: &str| if name.starts_with("input:") { Some("typed".into()) } else { variable(entry, name) };
    let is_token = |header: HeaderMap| {
        header.get(AUTHORIZATION).is_some_and(|value| !value.as_bytes().eq_ignore_ascii_case(b"bearer"))
    };
    entry.value[NAMED_TOKEN].is_string()
        || written_headers(entry).iter().filter_map(|header| filled(header, variable)).any(is_token)
}

/// What the entry itself says against wrapping it.
pub fn obstacle(entry: &Entry, address: &str) -> Option<Reason> {
    let is_of_login =
        |key: &String| ["auth", "helper", "scopes", "audience"].iter().any(|sign| key.to_lowercase().contains(sign));
    let mut headers = HEADER_KEYS.iter().chain([&NAMED_HEADERS]).flat_map(|key| members(&entry.value[key]));
    if entry.value.as_object()?.keys().any(is_of_login) {
        Some(HOST_SIGNS_IN)
    } else if entry.value.get("command").or(entry.value.get("args")).is_some() {
        Some("it has both an address and a command")
    } else if !headers.all(|(name, value)| value.is_string() && name.parse::<HeaderName>().is_ok()) {
        Some("one of its headers is not a name with a text")
    } else if entry.value["type"] == "ws" || (!address.contains('$') && Remote::parse(address).is_err()) {
        Some("its address is no plain http or https one")
    } else {
        None
    }
}

/// The address of a remote entry, wrapped or not, for which only a login could give a token.
fn address_without_token(entry: &Entry) -> Option<String> {
    let address = match entry.wrapped() {
        Some(mut wrapped) if wrapped.is_remote => wrapped.server.pop()?,
        _ => address(entry)?.to_owned(),
    };
    if has_own_token(entry) { None } else { Some(address) }
}

/// The user's login that an entry uses once it is wrapped. None is found if that takes a value that only the host knows.
fn login_of(home: &Home, entry: &Entry) -> Option<Login> {
    let remote = Remote::parse(&address_without_token(entry)?).ok()?;
    let written: Vec<String> = written_headers(entry).iter().map(|(name, value)| format!("{name}: {value}")).collect();
    let headers = headers::given(&written, &[], |name| variable(entry, name)).ok()?;
    Some(Login::of(home, &remote, &headers)).filter(Login::exists)
}

/// How wrapping an entry would break its login, if it would.
pub fn login_obstacle(home: &Home, entry: &Entry, known: &[Entry], is_shared: bool) -> Option<Reason> {
    // A host keeps a login for each name, so two names among the `known` entries may be two accounts.
    let others = known.iter().filter(|other| other.name() != entry.name());
    let mut logins = others.filter_map(|other| login_of(home, other));
    if login_of(home, entry).is_some_and(|own| logins.any(|other| other.id == own.id)) {
        return Some(NEEDS_OWN_LOGIN);
    }
    match lacks_login(home, entry, is_shared) {
        Some(true) if written_headers(entry).is_empty() => Some(NEEDS_LOGIN),
        Some(true) => Some(NEEDS_LOGIN_WITH_HEADERS),
        Some(false) => None,
        None => Some(NOT_ASKED),
    }
}

/// Whether an entry's server wants a login that routewatch does not have, unless the server cannot be asked.
pub fn lacks_login(home: &Home, entry: &Entry, is_shared: bool) -> Option<bool> {
    // A server is asked once, though `init` plans twice and several hosts may have it.
    static ANSWERS: Mutex<BTreeMap<String, Option<bool>>> = Mutex::new(BTreeMap::new());
    let Some(address) = address_without_token(entry) else { return Some(false) };
    if address.contains('$') {
        return None;
    } else if login_of(home, entry).is_some() {
        return Some(false);
    }
    let (remote, written) = (Remote::parse(&address).ok()?, written_headers(entry));
    let (mut sent, mut lacks_key) = (HeaderMap::new(), false);
    for header @ (name, value) in &written {
        // A project's file may name any address and any variable, so its server gets none of the user's.
        match filled(header, |name| variable(entry, name)) {
            Some(header) if !(is_shared && value.contains('$')) => sent.extend(header),
            _ => lacks_key |= is_credential(name),
        }
    }
    let question = format!("{address} {written:?} {is_shared}");
    *ANSWERS.lock().ok()?.entry(question).or_insert_with(|| needs_login(&remote, &sent, lacks_key))
}

/// A header's name does not tell whether it takes the place of a login, or only opens a gateway in front of one.
/// `lacks_key` says that the entry has a key besides `headers`, which cannot be sent.
fn needs_login(remote: &Remote, headers: &HeaderMap, lacks_key: bool) -> Option<bool> {
    let redirects = if headers.is_empty() { Default::default() } else { remote.redirects() };
    let client = reqwest::blocking::ClientBuilder::from(remote.client().redirect(redirects));
    let client = client.timeout(Duration::from_secs(4)).build().ok()?;
    let ping = |headers: HeaderMap| {
        let ping = client.post(remote.0.clone()).body(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
        let ping = ping.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json, text/event-stream");
        let reply = ping.headers(headers).send().ok()?;
        let names_login = challenge(reply.headers()).is_some_and(|challenge| challenge.contains("resource_metadata="));
        Some((reply.status(), names_login))
    };
    let (status, names_login) = ping(headers.clone())?;
    match status.as_u16() {
        300..=399 | 500.. => return None,
        401 if lacks_key && !names_login => {}
        401 | 403 => return Some(true),
        // The server asks for a login without the headers, and not with them.
        _ if !headers.is_empty() && ping(HeaderMap::new()) == Some((StatusCode::UNAUTHORIZED, true)) => {
            return Some(false);
        }
        _ => {}
    }
    // Some servers ask for a login only at a call, but publish where it is.
    for path in [
        format!("{METADATA_PATH}{}", remote.0.path()),
        METADATA_PATH.into(),
        "/.well-known/oauth-authorization-server".into(),
    ] {
        let reply = client.get(remote.0.join(&path).ok()?).headers(headers.clone()).send().ok()?;
        let metadata = reply.error_for_status().ok().and_then(|reply| serde_json::from_reader::<_, Value>(reply).ok());
        if metadata.is_some_and(|metadata| metadata["resource"].is_string() || metadata["issuer"].is_string()) {
            return Some(true);
        }
    }
    Some(false)
}

/// Takes out what makes the entry a remote one, and returns the arguments of `wrap` that say the same.
pub fn take_apart(entry: &mut Entry, journal: &mut Journal) -> Vec<String> {
    let mut arguments = vec!["--url".to_owned(), address(entry).unwrap_or_default().into()];
    let others = [NAMED_HEADERS, NAMED_TOKEN, PASSED_VARIABLES, "type", "transport"];
    let moved = ADDRESS_KEYS.into_iter().chain(HEADER_KEYS).chain(others);
    let take = |key: &str| match key {
        "type" => Some((key.into(), std::mem::replace(entry.value.get_mut(key)?, "stdio".into()))),
        _ => entry.value.as_object_mut()?.shift_remove_entry(key),
    };
    let mut taken: Map<String, Value> = moved.filter_map(take).collect();
    let tables = taken.iter_mut().filter(|(key, _)| HEADER_KEYS.contains(&key.as_str()));
    for (number, (name, value)) in (1..).zip(tables.filter_map(|(_, table)| table.as_object_mut()).flatten()) {
        let variable = format!("{VARIABLE}{number}");
        let variables = journal.member(&mut entry.value, &keys(&entry.keys, &["env"]), json!({}));
        variables[&variable] = std::mem::replace(value, variable.as_str().into());
        arguments.extend(["--header-env".into(), format!("{name}={variable}")]);
    }
    let mut passed = taken.get(PASSED_VARIABLES).and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::String(variable)) = taken.get(NAMED_TOKEN) {
        passed.push(variable.as_str().into());
        arguments.extend(["--header".into(), format!("Authorization: Bearer ${{{variable}}}")]);
    }
    for (name, variable) in taken.get(NAMED_HEADERS).and_then(Value::as_object).into_iter().flatten() {
        passed.push(variable.clone());
        arguments.extend(["--header".into(), format!("{name}: ${{{}:-}}", variable.as_str().unwrap_or_default())]);
    }
    if !passed.is_empty() {
        entry.value[PASSED_VARIABLES] = passed.into();
    }
    journal.note(Addition::Remote(entry.keys.clone(), taken));
    arguments
}

/// The remote entry, with the address and the headers' values as they are now.
pub fn put_together(entry: &Entry, address: &str, taken: &Map<String, Value>, is_toml: bool) -> Value {
    let mut own = entry.value.as_object().cloned().unwrap_or_default();
    own.retain(|key, _| !["command", "args", PASSED_VARIABLES].contains(&key.as_str()));
    own.extend(taken.clone());
    let mut value = Value::Object(own);
    if let Some(key) = ADDRESS_KEYS.into_iter().find(|&key| taken.contains_key(key)) {
        value[key] = address.into();
    }
    for key in HEADER_KEYS {
        let Some(Value::Object(headers)) = taken.get(key) else { continue };
        let mut variable = |name: &Value| value.get_mut("env")?.as_object_mut()?.shift_remove(name.as_str()?);
        let filled: Value = headers.iter().filter_map(|(header, name)| Some((header, variable(name)?))).collect();
        value[key] = filled;
    }
    // The user may have added headers since.
    for (name, text) in written_headers(entry) {
        let mut tables = HEADER_KEYS.iter().chain([&NAMED_HEADERS]).filter_map(|key| taken.get(*key));
        let is_token = name == "Authorization" && taken.contains_key(NAMED_TOKEN);
        if !is_token
            && tables.all(|table| table.get(&name).is_none())
            && let table @ (Value::Null | Value::Object(_)) = &mut value[HEADER_KEYS[usize::from(is_toml)]]
        {
            table[name] = text.into();
        }
    }
    value
}
