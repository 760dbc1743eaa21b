//! Asking a provider over HTTP: one request, and what its refusal means.
//!
//! An error's body can quote the user's words or the key, so only its codes are ever repeated.

use std::io::Read;
use std::time::{Duration, Instant};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::backend::{CHECK_MODEL, Setback};
use super::endpoint::Endpoint;
use crate::providers::dialect::{COMMON_CURES, Quirk, Reply, Request, TOO_LONG, code, has_phrase, items};

const LARGEST_REPLY: u64 = 8 << 20;
const NOT_FOUND: &str = "it has no such model or address for you. Check `model` and `base_url` under [shadow]";
const NO_TOOL_CALLS: &[&str] = &[
    "does not support tools",
    "support tool use",
    "function calling is not enabled",
    "--enable-auto-tool-choice",
    "requires --jinja",
];
const NO_SUCH_MODEL: &[&str] = &[
    "invalid_model",
    "not a valid model",
    "model_not_found",
    "failed_precondition",
    "decommissioned",
    "has been deprecated",
    "has been retired",
];
const STREAM_ONLY: &[&str] =
    &["only support stream", "only supports stream", "enable the stream", "stream must be", "must have stream=true"];

impl Endpoint {
    fn body(&self, asked: &Request, quirks: &[Quirk]) -> Value {
        let mut body = match asked.system {
            Some(system) if quirks.contains(&Quirk::NoSystem) => {
                let text = &format!("{system}\n\n{}", asked.text);
                (self.dialect.request)(&Request { system: None, text, ..*asked }, &self.target, quirks)
            }
            _ => (self.dialect.request)(asked, &self.target, quirks),
        };
        if let Some(members) = body.as_object_mut() {
            members.retain(|key, _| !quirks.iter().any(|quirk| matches!(quirk, Quirk::Without(name) if name == key)));
            // Providers refuse an empty list of tools, and a choice among none.
            members.retain(|key, _| !asked.offer.tools.is_empty() || !key.contains("tool"));
        }
        body
    }

    /// A request that was sent and got no whole reply may be billed all the same, and is added to `requests`.
    pub fn attempt(&self, asked: &Request, quirks: &[Quirk], requests: &mut u64) -> Result<Reply, Setback> {
        let mut url = self.url.clone();
        if quirks.contains(&Quirk::Responses) {
            url.set_path(&url.path().replace("/chat/completions", "/responses"));
        }
        let request = self.http.post(url).timeout(asked.time_limit()).headers(self.headers.clone());
        let request = request.header("content-type", "application/json").body(self.body(asked, quirks).to_string());
        let started = Instant::now();
        let mut unreachable = |was_sent: bool| {
            *requests += u64::from(was_sent);
            if started.elapsed() >= asked.time_limit() {
                return Setback::TooSlow;
            }
            Setback::Passing("it does not answer. Check that it runs, and `base_url` under [shadow].".into(), None)
        };
        let response = request.send().map_err(|error| unreachable(!error.is_connect()))?;
        let (mut status, headers, mut bytes) = (response.status().as_u16(), response.headers().clone(), Vec::new());
        response.take(LARGEST_REPLY).read_to_end(&mut bytes).map_err(|_| unreachable(true))?;
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match (status, body["error"]["code"].as_u64()) {
            (200..300, _) if body.is_object() && body["error"].is_null() => return Ok((self.dialect.reply)(&body)),
            // OpenRouter can answer 200 with an error inside.
            (200..300, Some(inner @ 100..1000)) => status = inner as u16,
            _ => {}
        }
        Err(self.setback(status, &headers, &body, asked, quirks))
    }

    fn setback(&self, number: u16, headers: &HeaderMap, body: &Value, asked: &Request, quirks: &[Quirk]) -> Setback {
        let named = ["code", "status", "type"].iter().find_map(|key| code(&body["error"][key]));
        let status = format!("{number}{}", named.map(|name| format!(" {name}")).unwrap_or_default());
        let said = body.to_string();
        let says = |phrases: &[&str]| has_phrase(asked, &said, phrases);
        if matches!(number, 400 | 402 | 404 | 413 | 422 | 500 | 501) || (number == 429 && says(&["request too large"]))
        {
            let sent = self.body(asked, quirks);
            for &(phrases, quirk) in COMMON_CURES.iter().chain(self.dialect.cures) {
                if says(phrases) && self.body(asked, &[quirks, &[quirk]].concat()) != sent {
                    return Setback::Curable(quirk);
                }
            }
        }
        let is_spent = says(&["insufficient_quota", "spend_limit", "usage limits", "credit balance", "perday"]);
        let should_retry = headers.get("x-should-retry").map(|value| value == "true");
        let failed = |how: &str| Setback::Failed(format!("the provider refused it ({status}{how})"));
        let lasting = |cause: &str| Setback::Lasting(format!("{cause} ({status})"));
        let passing = Setback::Passing(format!("it is busy or down ({status})."), asked_wait(headers, body));
        match number {
            _ if number == 413 || says(TOO_LONG) => failed(", as too long"),
            // Ollama could not read what its model wrote for this one question.
            500 if says(&["parsing tool call", "parse tool call", "xml syntax error"]) => failed(""),
            400 | 403 if says(&["flagged", "moderation", "content_filter"]) => failed(""),
            400 | 402 | 403 | 429 if is_spent || number == 402 => {
                lasting("the quota is spent. Add credit, or wait for it to renew")
            }
            400 | 401 | 403 if number != 400 || says(&["api_key_invalid"]) => {
                lasting("the key was refused. Check `key_file` under [shadow], or the key's variable")
            }
            400 if says(NO_SUCH_MODEL) => lasting(NOT_FOUND),
            400 | 404 | 500 if says(NO_TOOL_CALLS) => lasting("this model cannot call tools. Choose another"),
            400 | 422 if says(STREAM_ONLY) => {
                lasting("this model answers only in a stream, which routewatch does not read. Choose another")
            }
            200..=399 | 404 | 405 => lasting(NOT_FOUND),
            408 | 409 | 429 | 500.. if should_retry == Some(false) => failed(""),
            408 | 409 | 429 | 500.. => passing,
            _ if should_retry == Some(true) => passing,
            _ if says(&["header", "workspace"]) => {
                let name = &self.headers_variable;
                let advice = format!("It asks for a header. Put that in the key file, as `{name}=Name: value`");
                Setback::Refused { status, advice }
            }
            _ => Setback::Refused { status, advice: CHECK_MODEL.into() },
        }
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn asked_wait(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let until = |date| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        time.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    let in_millis = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    let in_header = header("retry-after").and_then(|value| seconds(value).or_else(|| until(value)));
    let delay = |detail: &Value| seconds(detail["retryDelay"].as_str()?.trim_end_matches('s'));
    in_millis.or(in_header).or_else(|| items(&body["error"]["details"]).iter().find_map(delay))
}
