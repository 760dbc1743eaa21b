//! Language models as shadows, through native tool calling. The question holds the tools and the user's text.

mod anthropic;
pub mod claude_code;
pub mod endpoint;
mod gemini;
mod http;
mod offer;
mod ollama;
mod openai;

use std::cell::Cell;

use serde_json::Value;

use self::offer::Offer;
use super::{Answer, PerCatalog, Sample, Shadow, ShadowError, Usage};
use crate::config::ShadowSettings;
use crate::routing::catalog::Catalog;
use crate::routing::text::head;
use crate::routing::verdict::Pick;

/// Said only where a provider cannot be made to call a tool.
const MUST_PICK: &str = "Call the one tool that fits the request best. Make up any argument that is missing.";

const NO_SUCH_TOOL: &str = r#"{"code": -32601, "message": "Method not found"}"#;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Provider {
    Anthropic,
    Openai,
    Gemini,
    Mistral,
    Ollama,
    ClaudeCode,
}

struct Question<'a> {
    offer: &'a Offer,
    text: &'a str,
    must_pick: bool,
    /// Its calls so far, each of which was answered with [`NO_SUCH_TOOL`].
    refused: &'a [Reply],
    /// Counts requests that were sent and got no whole reply. They may be billed all the same.
    unanswered: &'a Cell<u64>,
}

/// What a model's reply came to.
#[derive(Debug, Default)]
struct Reply {
    /// The first tool that it called, by the name under which it was offered.
    call: Option<String>,
    arguments: Value,
    text: String,
    /// As it came, since providers want their signatures back.
    message: Value,
    /// Why it stopped, if that was no clean end.
    trouble: Option<String>,
    tokens_in: u64,
    tokens_out: u64,
}

trait Backend: Send {
    fn reply(&mut self, question: &Question) -> Result<Reply, ShadowError>;

    fn fork(&self) -> Box<dyn Backend>;
}

pub struct LanguageModel {
    backend: Box<dyn Backend>,
    offers: PerCatalog<Offer>,
    samples: u32,
    stops_early: bool,
    usage: Usage,
    allowance: Option<u64>,
}

impl LanguageModel {
    pub fn new(provider: Provider, id: &str, settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let over_http = |dialect| Ok(Box::new(http::Client::new(dialect, endpoint::resolve(provider, id, settings)?)?));
        let backend: Box<dyn Backend> = match provider {
            Provider::Anthropic => over_http(&anthropic::DIALECT)?,
            Provider::Openai => over_http(&openai::DIALECT)?,
            Provider::Mistral => over_http(&openai::MISTRAL)?,
            Provider::Gemini => over_http(&gemini::DIALECT)?,
            Provider::Ollama => over_http(&ollama::DIALECT)?,
            Provider::ClaudeCode => Box::new(claude_code::ClaudeCode::find(id)?),
        };
        let (samples, stops_early) = (settings.samples, settings.stops_early);
        Ok(Self {
            backend,
            offers: PerCatalog::default(),
            samples,
            stops_early,
            usage: Usage::default(),
            allowance: None,
        })
    }

    /// One request. "None" needs a clean end and some words.
    fn converse(
        &mut self,
        catalog: &Catalog,
        text: &str,
        must_pick: bool,
        refused: &[Reply],
    ) -> Result<(Sample, Reply), ShadowError> {
        if self.allowance.is_some_and(|requests| self.usage.requests >= requests) {
            return Err(ShadowError::OverBudget);
        }
        let offer = self.offers.get(catalog, || Ok(Offer::new(catalog)))?;
        let unanswered = Cell::new(0);
        let replied = self.backend.reply(&Question { offer, text, must_pick, refused, unanswered: &unanswered });
        self.usage.requests += unanswered.get() + u64::from(matches!(replied, Ok(_) | Err(ShadowError::Failed(_))));
        let reply = replied?;
        self.usage.tokens_in += reply.tokens_in;
        self.usage.tokens_out += reply.tokens_out;
        let failed = |cause: &str| Err(ShadowError::Failed(cause.into()));
        let (pick, arguments) = match (&reply.call, &reply.trouble) {
            (Some(name), _) => match offer.tool(name) {
                Some(tool) => (Pick::Tool(tool.true_name.clone()), Some(tool.true_arguments(&reply.arguments))),
                None => (Pick::Tool(head(name, 200).into()), None),
            },
            (None, Some(trouble)) => return failed(&format!("it stopped with {trouble}")),
            (None, None) if reply.text.is_empty() && refused.is_empty() => return failed("its reply was empty"),
            (None, None) => (Pick::None, None),
        };
        Ok((Sample { pick, best: None, words: reply.text.clone(), arguments }, reply))
    }

    /// A name that the model made up is a misroute in a test, but says nothing about the host's pick.
    fn listed_pick(&mut self, catalog: &Catalog, text: &str, must_pick: bool) -> Result<Option<String>, ShadowError> {
        match self.sample(catalog, text, must_pick)?.pick.tool() {
            Some(name) if catalog.tool(name).is_none() => {
                Err(ShadowError::Failed("it called a tool that it was not offered".into()))
            }
            pick => Ok(pick.map(Into::into)),
        }
    }
}

impl Shadow for LanguageModel {
    /// The most frequent answer counts, and the first seen on a tie.
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Answer, ShadowError> {
        if catalog.tools().is_empty() {
            return Ok(Answer::NO_TOOLS);
        }
        let mut votes: Vec<(Option<String>, u32)> = Vec::new();
        for _ in 0..self.samples {
            let pick = self.listed_pick(catalog, text, false)?;
            match votes.iter_mut().find(|(known, _)| *known == pick) {
                Some((_, count)) => *count += 1,
                None => votes.push((pick, 1)),
            }
            if self.stops_early && votes.iter().any(|(_, count)| 2 * count > self.samples) {
                break;
            }
        }
        votes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let pick = votes.first().and_then(|(pick, _)| pick.clone()).map_or(Pick::None, Pick::Tool);
        let best = votes.iter().find_map(|(pick, _)| pick.clone());
        Ok(Answer { pick, best, is_firm: votes.len() == 1, is_flaky: votes.len() > 1 })
    }

    fn force(&mut self, catalog: &Catalog, text: &str) -> Result<Option<String>, ShadowError> {
        self.listed_pick(catalog, text, true)
    }

    fn sample(&mut self, catalog: &Catalog, text: &str, must_pick: bool) -> Result<Sample, ShadowError> {
        Ok(self.converse(catalog, text, must_pick, &[])?.0)
    }

    fn persist(&mut self, catalog: &Catalog, text: &str, real: &str, tries: usize) -> Result<Vec<Pick>, ShadowError> {
        let (mut picks, mut refused) = (Vec::<Pick>::new(), Vec::new());
        while picks.len() < tries && picks.last().is_none_or(|pick| pick.tool().is_some_and(|tool| tool != real)) {
            let (sample, reply) = self.converse(catalog, text, false, &refused)?;
            picks.push(sample.pick);
            refused.push(reply);
        }
        Ok(picks)
    }

    fn write(&mut self, prompt: &str) -> Result<String, ShadowError> {
        Ok(self.sample(&Catalog::new(Vec::new()), prompt, false)?.words)
    }

    fn fork(&self) -> Option<Box<dyn Shadow>> {
        Some(Box::new(Self {
            backend: self.backend.fork(),
            offers: PerCatalog::default(),
            usage: Usage::default(),
            ..*self
        }))
    }

    fn allow(&mut self, requests: Option<u64>) {
        self.allowance = requests;
    }

    fn take_usage(&mut self) -> Usage {
        std::mem::take(&mut self.usage)
    }
}

/// An end reason as trouble, unless it is one of the `clean` ones.
fn trouble(reason: &Value, clean: &[&str]) -> Option<String> {
    let is_clean = reason.as_str().is_some_and(|reason| clean.contains(&reason));
    (!is_clean).then(|| http::code(reason).unwrap_or("no reason").to_owned())
}

/// The strings among some values, as one text.
fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().filter_map(Value::as_str).collect::<String>().trim().into()
}

fn sum(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| usage[key].as_u64()).sum()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
