//! Asking a provider over HTTP: what is tried again, what is adapted, and what pauses the shadow.
//!
//! An error's body can quote the user's words or the key, so only its codes are ever repeated.

use std::io::Read;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use reqwest::blocking::Response;
use serde_json::Value;

use super::endpoint::Endpoint;
use crate::providers::dialect::{COMMON_CURES, Dialect, Quirk, Reply, Request, TOO_LONG, code, has_phrase, items};
use crate::shadow::Cause;
use crate::shadow::ShadowError::{self, Failed};

const RETRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LARGEST_REPLY: u64 = 8 << 20;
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

#[derive(Clone)]
pub struct Client {
    dialect: &'static Dialect,
    endpoint: Endpoint,
    http: reqwest::blocking::Client,
    quirks: Vec<Quirk>,
}

enum Setback {
    Unavailable(Cause),
    /// The provider refused a parameter, and may take the request without it.
    Refused(Quirk),
    /// The provider refused this one question, with this status.
    Failed(String),
}

impl Client {
    pub fn new(dialect: &'static Dialect, endpoint: Endpoint) -> Result<Self, ShadowError> {
        // A redirect would carry the words, and the key's header, to an address that the user never named.
        let mut http = reqwest::blocking::Client::builder().redirect(reqwest::redirect::Policy::none());
        let host = endpoint.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut quirks = Vec::new();
        if host == "localhost"
            || host.parse().is_ok_and(|address: IpAddr| address.is_loopback() || address.is_unspecified())
        {
            http = http.no_proxy();
            quirks.push(Quirk::Brief);
        }
        let http = http.connect_timeout(Duration::from_secs(10)).build();
        let http = http
            .map_err(|error| Cause::Unusable(format!("HTTPS cannot be set up: {error}")).of(&endpoint.target.model))?;
        Ok(Self { dialect, endpoint, http, quirks })
    }

    fn body(&self, asked: &Request, quirks: &[Quirk]) -> Value {
        let mut body = match asked.system {
            Some(system) if quirks.contains(&Quirk::NoSystem) => {
                let text = &format!("{system}\n\n{}", asked.text);
                (self.dialect.request)(&Request { system: None, text, ..asked.clone() }, &self.endpoint.target, quirks)
            }
            _ => (self.dialect.request)(asked, &self.endpoint.target, quirks),
        };
        if asked.offer.tools.is_empty()
            && let Some(members) = body.as_object_mut()
        {
            // Providers refuse an empty list of tools, and a choice among none.
            members.retain(|key, _| !key.contains("tool"));
        }
        body
    }

    fn attempt(&self, asked: &Request) -> Result<Reply, Setback> {
        let mut url = self.endpoint.url.clone();
        if self.quirks.contains(&Quirk::Responses) {
            url.set_path(&url.path().replace("/chat/completions", "/responses"));
        }
        let request = self.http.post(url).timeout(asked.time_limit()).headers(self.endpoint.headers.clone());
        let started = Instant::now();
        let unreachable = |was_sent: bool| {
            asked.unanswered.set(asked.unanswered.get() + u64::from(was_sent));
            let is_late = started.elapsed() >= asked.time_limit();
            Setback::Unavailable(if is_late { Cause::TooSlow } else { Cause::Unreachable })
        };
        let response = request
            .header("content-type", "application/json")
            .body(self.body(asked, &self.quirks).to_string())
            .send()
            .map_err(|error| unreachable(!error.is_connect()))?;
        let (status, wait) = (response.status(), asked_wait(&response));
        let should_retry = response.headers().get("x-should-retry").map(|value| value == "true");
        let mut bytes = Vec::new();
        response.take(LARGEST_REPLY).read_to_end(&mut bytes).map_err(|_| unreachable(true))?;
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() && body.is_object() && body["error"].is_null() {
            return Ok((self.dialect.reply)(&body));
        }
        // OpenRouter can answer 200 with an error inside.
        let inner = body["error"]["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let status = if status.is_success() { inner.unwrap_or(status) } else { status };
        Err(match (self.setback(status, &body, wait, asked), should_retry) {
            (Setback::Unavailable(Cause::Refused { status, .. }), Some(true)) => {
                Setback::Unavailable(Cause::Outage { status, retry_after: wait })
            }
            (Setback::Unavailable(Cause::Outage { status, .. }), Some(false)) => Setback::Failed(status),
            (setback, _) => setback,
        })
    }

    fn setback(&self, status: StatusCode, body: &Value, wait: Option<Duration>, asked: &Request) -> Setback {
        let error = &body["error"];
        let named = ["code", "status", "type"].iter().find_map(|key| code(&error[key]));
        let seen = format!("{}{}", status.as_u16(), named.map(|name| format!(" {name}")).unwrap_or_default());
        let said = body.to_string();
        let says = |phrases: &[&str]| has_phrase(asked, &said, phrases);
        let is_spent = says(&["insufficient_quota", "spend_limit", "usage limits", "credit balance", "perday"]);
        let in_body = items(&error["details"])
            .iter()
            .find_map(|detail| seconds(detail["retryDelay"].as_str()?.trim_end_matches('s')));
        let (code, status) = (status.as_u16(), seen);
        if matches!(code, 400 | 402 | 404 | 413 | 422 | 500 | 501) || (code == 429 && says(&["request too large"])) {
            let sent = self.body(asked, &self.quirks);
            for &(phrases, quirk) in COMMON_CURES.iter().chain(self.dialect.cures) {
                if says(phrases) && self.body(asked, &[&self.quirks[..], &[quirk]].concat()) != sent {
                    return Setback::Refused(quirk);
                }
            }
        }
        Setback::Unavailable(match code {
            _ if code == 413 || says(TOO_LONG) => return Setback::Failed(format!("{status}, as too long")),
            // Ollama could not read what its model wrote for this one question.
            500 if says(&["parsing tool call", "parse tool call", "xml syntax error"]) => {
                return Setback::Failed(status);
            }
            400 | 403 if says(&["flagged", "moderation", "content_filter"]) => return Setback::Failed(status),
            400 | 402 | 403 | 429 if is_spent || code == 402 => Cause::QuotaSpent { status },
            401 | 403 => Cause::KeyRefused { status },
            400 if says(&["api_key_invalid"]) => Cause::KeyRefused { status },
            400 if says(NO_SUCH_MODEL) => Cause::NoSuchModel { status },
            400 | 404 | 500 if says(NO_TOOL_CALLS) => Cause::NoToolCalls { status },
            400 | 422 if says(STREAM_ONLY) => Cause::StreamOnly { status },
            200..=399 | 404 | 405 => Cause::NoSuchModel { status },
            408 | 409 | 429 | 500.. => Cause::Outage { status, retry_after: wait.or(in_body) },
            _ if says(&["header", "workspace"]) => {
                let name = &self.endpoint.headers_variable;
                let advice = format!("It asks for a header. Put that in the key file, as `{name}=Name: value`");
                Cause::Refused { status, advice: Some(advice) }
            }
            _ => Cause::Refused { status, advice: None },
        })
    }

    pub fn most_tools(&self) -> usize {
        if self.endpoint.target.is_own { self.dialect.most_tools } else { usize::MAX }
    }

    pub fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
        let (tools, most) = (asked.offer.tools.len(), self.most_tools());
        if tools > most {
            return Err(Failed(format!(
                "the provider takes {most} tools and there are {tools}; fewer would be another question"
            )));
        }
        let (mut retries, mut known_quirks) = (0, self.quirks.len());
        let error = loop {
            match self.attempt(asked) {
                Ok(reply)
                    if reply.is_cut_off_thinking()
                        && asked.brief_cap(&self.quirks) < asked.output_cap(&self.quirks) =>
                {
                    self.quirks.retain(|quirk| *quirk != Quirk::Brief);
                    known_quirks -= 1;
                    asked.unanswered.set(asked.unanswered.get() + 1);
                }
                Ok(reply) => {
                    self.quirks[known_quirks..]
                        .iter()
                        .for_each(|quirk| tracing::info!("{}: {quirk}", self.endpoint.target.model));
                    return Ok(reply);
                }
                Err(Setback::Refused(quirk)) => self.quirks.push(quirk),
                Err(Setback::Unavailable(cause))
                    if cause.is_passing() && retries < RETRIES && cause.retry_after() <= Some(LONGEST_WAIT) =>
                {
                    let jitter = 0.75 + f64::from(getrandom::u32().unwrap_or(0) % 250) / 1000.0;
                    std::thread::sleep(
                        cause.retry_after().unwrap_or(Duration::from_millis(500 << retries).mul_f64(jitter)),
                    );
                    retries += 1;
                }
                Err(Setback::Unavailable(cause)) => {
                    let Endpoint { target, url, .. } = &self.endpoint;
                    break cause.of(format!("{} at {}", target.model, url.origin().ascii_serialization()));
                }
                Err(Setback::Failed(status)) => break Failed(format!("the provider refused it ({status})")),
            }
        };
        // A change that did not help is not kept.
        self.quirks.truncate(known_quirks);
        Err(error)
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn asked_wait(response: &Response) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let until = |date| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        time.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    let in_millis = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    in_millis.or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))))
}
