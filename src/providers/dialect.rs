//! What is asked of a language model and what it replies, in no provider's form, and the pieces that their forms share.

use std::time::Duration;

use serde_json::Value;

use super::offer::Offer;
use crate::routing::short_hash;

/// Said only where a provider cannot be made to call a tool.
const MUST_PICK: &str = "Call the one tool that fits the request best. Make up any argument that is missing.";
pub const NO_SUCH_TOOL: &str = r#"{"code": -32601, "message": "Method not found"}"#;
/// Thinking spends the output cap, and a reply that is cut off is no answer.
const OUTPUT_CAP: u32 = 4096;
/// A request with a schema holds a whole batch of questions.
const BATCH_OUTPUT_CAP: u32 = 16384;
/// An answer takes about 60 tokens, and these leave room for several times that.
const BRIEF_CAP: u32 = 768;
const BRIEF_CAP_AN_ANSWER: u32 = 256;

/// How providers say, in lower case, that a request is longer than a model or an account can ever take.
pub const TOO_LONG: &[&str] = &[
    "context length",
    "context_length",
    "context size",
    "context window",
    "context limit",
    "maximum model length",
    "prompt is too long",
    "prompt as too long",
    "prompt budget",
    "input is too long",
    "maximum number of tokens allowed",
    "max_prompt_tokens",
    "prompt token count",
    "request too large",
];

pub const SCHEMA_REFUSED: &[&str] = &[
    "schema",
    "response_format",
    "response format",
    "output_config",
    "output format",
    "text.format",
    "invalid format",
    "required for format",
    "structured output",
    "structured-output",
    "json mode",
    "mime",
    "grammar",
    "guided",
];

/// What a provider has refused, and how requests differ since. Model lists go stale; refusals do not.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Quirk {
    #[strum(to_string = "reasoning is switched off, since it takes tools only that way")]
    NoReasoning,
    #[strum(to_string = "it is told to pick a tool, since it cannot be made to")]
    NoForcing,
    #[strum(to_string = "its output cap has the other name")]
    OtherCap,
    #[strum(to_string = "its output cap is lowered")]
    SmallCap,
    /// A member at the top of a request is taken out for every dialect, and one further down is the dialect's to leave out.
    #[strum(to_string = "`{0}` is left out")]
    Without(&'static str),
    #[strum(to_string = "`store` is left out")]
    NoStore,
    #[strum(to_string = "it is asked through the Responses API, since it answers only there")]
    Responses,
    #[strum(to_string = "it is asked for JSON in words alone, since it refuses the schema")]
    NoSchema,
    #[strum(to_string = "its instructions come in the user's message, since it takes no system prompt")]
    NoSystem,
    #[strum(to_string = "thinking is switched off, since it thinks only in a stream")]
    NoThinking,
    /// A model on this machine starts with this. A small one may never end its reply, which takes minutes to reach a usual cap.
    #[strum(to_string = "its output cap leaves no room for thinking")]
    Brief,
}

/// Words in a refusal, in lower case, and the change that answers any of them.
pub type Cure = (&'static [&'static str], Quirk);

/// The cures that suit every provider. They are tried before its own.
pub const COMMON_CURES: &[Cure] = &[
    (
        &[
            "is too large:",
            "at most",
            "less than or equal",
            "must be <=",
            "valid range",
            "range of max",
            "maximum allowed number of output",
            "exceeds the model limit",
            "in the completion",
            "in the output",
            "`max_tokens` exceed",
            "max_new_tokens",
            "maxoutputtokens",
            "fewer max_tokens",
            // A limit on tokens per minute may count the cap as spent.
            "request too large",
        ],
        Quirk::SmallCap,
    ),
    (SCHEMA_REFUSED, Quirk::NoSchema),
    (
        &["system role", "system message", "support 'system'", "developer instruction", "must alternate"],
        Quirk::NoSystem,
    ),
];

/// One provider's way of asking and answering.
pub struct Dialect {
    pub most_tools: usize,
    pub request: fn(&Request, &Target, &[Quirk]) -> Value,
    pub reply: fn(&Value) -> Reply,
    pub cures: &'static [Cure],
}

/// The model that a request is for, and the address in use.
#[derive(Clone)]
pub struct Target {
    pub model: String,
    pub host: String,
    /// The path has no slash at its end.
    pub path: String,
    /// Whether the server is the provider's own, and not one that only speaks its protocol.
    pub is_own: bool,
}

pub struct Request<'a> {
    pub offer: &'a Offer,
    pub system: Option<&'a str>,
    pub text: &'a str,
    pub must_pick: bool,
    /// The JSON Schema of the reply, for a provider that has structured output. Such a request offers no tool. Every
    /// object in it requires all of its properties and allows no others, as the strictest providers demand.
    pub schema: Option<&'a Value>,
    /// How many questions the reply to such a request answers.
    pub answers: u32,
    /// Its calls so far, each of which was answered with [`NO_SUCH_TOOL`].
    pub refused: &'a [Reply],
}

impl<'a> Request<'a> {
    pub fn new(text: &'a str, offer: &'a Offer) -> Self {
        Self { offer, system: None, text, must_pick: false, schema: None, answers: 0, refused: &[] }
    }

    pub fn output_cap(&self, quirks: &[Quirk]) -> u32 {
        if self.schema.is_some() && !quirks.contains(&Quirk::SmallCap) { BATCH_OUTPUT_CAP } else { OUTPUT_CAP }
    }

    /// The output cap in the protocols that models on this machine speak.
    pub fn brief_cap(&self, quirks: &[Quirk]) -> u32 {
        let is_brief = self.schema.is_some() && quirks.contains(&Quirk::Brief);
        self.output_cap(quirks).min(if is_brief { BRIEF_CAP + BRIEF_CAP_AN_ANSWER * self.answers } else { u32::MAX })
    }

    /// The schema to send, unless the provider has refused one.
    pub fn schema_for(&self, quirks: &[Quirk]) -> Option<&Value> {
        self.schema.filter(|_| !quirks.contains(&Quirk::NoSchema))
    }

    /// Names the part that stays the same from one request to the next, for providers' prompt caches.
    pub fn cache_key(&self) -> String {
        short_hash(format!("{}{}", self.offer.hash, self.system.unwrap_or_default()))
    }

    pub fn time_limit(&self) -> Duration {
        Duration::from_secs(if self.schema.is_some() { 600 } else { 180 })
    }

    pub fn system_with(&self, is_told_to_pick: bool) -> Option<String> {
        let parts: Vec<&str> = self.system.into_iter().chain(is_told_to_pick.then_some(MUST_PICK)).collect();
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }
}

/// What a model's reply came to.
#[derive(Debug, Default)]
pub struct Reply {
    /// The first tool that it called, by the name under which it was offered.
    pub call: Option<String>,
    pub arguments: Value,
    pub text: String,
    /// As it came, since providers want their signatures back.
    pub message: Value,
    /// Why it stopped, if that was no clean end.
    pub trouble: Option<String>,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

impl Reply {
    /// Whether a reply in one of those protocols was cut off with most of its tokens spent on thinking.
    pub fn is_cut_off_thinking(&self) -> bool {
        let shown = self.message["content"].as_str().unwrap_or(&self.text);
        self.trouble.as_deref() == Some("length")
            && (shown.len() as u64 <= self.tokens_out || shown.contains("<think>"))
    }
}

/// Whether an error's JSON has one of these phrases, in any case.
pub fn has_phrase(asked: &Request, error: &str, phrases: &[&str]) -> bool {
    // The user's words, if they are quoted, must not be taken for the provider's. A single word could be
    // part of one of the provider's own.
    let quoted = asked.text.lines().map(|line| Value::from(line).to_string()).filter(|line| line.contains(' '));
    let said = quoted.fold(error.to_owned(), |said, line| said.replace(line.trim_matches('"'), "")).to_lowercase();
    phrases.iter().any(|phrase| said.contains(phrase))
}

/// Headers as makers' variables hold them: `Name: value`, parted by new lines or by a written `\n`.
pub fn header_lines(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\\n", "\n");
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
}

/// A short identifier from a provider, which is safe to repeat.
pub fn code(value: &Value) -> Option<&str> {
    value.as_str().filter(|code| code.len() <= 40 && code.chars().all(|c| c.is_ascii_alphabetic() || c == '_'))
}

/// An end reason as trouble, unless it is one of the `clean` ones.
pub fn trouble(reason: &Value, clean: &[&str]) -> Option<String> {
    let is_clean = reason.as_str().is_some_and(|reason| clean.contains(&reason));
    (!is_clean).then(|| code(reason).unwrap_or("no reason").to_owned())
}

/// The strings among some values, as one text.
pub fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().filter_map(Value::as_str).collect::<String>().trim().into()
}

/// The schema of an object. The strictest providers want every property required, and no other allowed.
pub fn strict_object(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().into_iter().flatten().map(|(name, _)| name).collect();
    serde_json::json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn sum(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| usage[key].as_u64()).sum()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
