//! What is asked of a language model and what it replies, in no provider's form, and the pieces that their forms share.

use std::cell::Cell;

use serde_json::Value;

use super::offer::Offer;

/// Said only where a provider cannot be made to call a tool.
const MUST_PICK: &str = "Call the one tool that fits the request best. Make up any argument that is missing.";
pub const NO_SUCH_TOOL: &str = r#"{"code": -32601, "message": "Method not found"}"#;
/// Thinking spends the output cap, and a reply that is cut off is no answer.
pub const OUTPUT_CAP: u32 = 4096;

/// What a provider has refused, and how requests differ since. Model lists go stale; refusals do not.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Quirk {
    #[strum(to_string = "reasoning is switched off, since it takes tools only that way")]
    NoReasoning,
    #[strum(to_string = "it is told to pick a tool, since it cannot be made to")]
    NoForcing,
    #[strum(to_string = "its output cap has the other name")]
    OtherCap,
    #[strum(to_string = "`parallel_tool_calls` is left out")]
    NoParallelSwitch,
    #[strum(to_string = "it is asked through the Responses API, since it takes tools only there")]
    Responses,
}

/// One provider's way of asking and answering.
pub struct Dialect {
    pub most_tools: usize,
    pub request: fn(&Request, &Target, &[Quirk]) -> Value,
    pub reply: fn(&Value) -> Reply,
    /// Words in a refusal, each with the change that answers it.
    pub quirks: &'static [(&'static str, Quirk)],
}

/// The model that a request is for.
#[derive(Clone)]
pub struct Target {
    pub model: String,
    /// It is false for a server that only speaks the provider's protocol.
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
    /// Its calls so far, each of which was answered with [`NO_SUCH_TOOL`].
    pub refused: &'a [Reply],
    /// Counts requests that were sent and got no whole reply. They may be billed all the same.
    pub unanswered: Cell<u64>,
}

impl Request<'_> {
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

pub fn sum(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| usage[key].as_u64()).sum()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
