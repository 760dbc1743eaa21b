//! Language models as shadows. They are offered the tools natively, and call one or say what the request needs.

mod backend;
pub mod endpoint;
mod http;
pub mod login;
mod prompt;
pub mod reading;
pub mod variables;

use std::cell::Cell;
use std::sync::Arc;

use serde_json::Value;

use self::backend::Backend;
use super::{PerCatalog, Pick, Picked, Sample, Shadow, ShadowError, of_server};
use crate::config::{QuestionKind, ShadowSettings};
use crate::providers::Provider;
use crate::providers::dialect::{Reply, Request};
use crate::providers::offer::Offer;
use crate::routing::budget::Usage;
use crate::routing::catalog::{Catalog, Tool};
use crate::routing::question::{Answer, Question};
use crate::routing::text::head;

const NOT_OFFERED: &str = "it called a tool that it was not offered";

pub struct LanguageModel {
    backend: Box<dyn Backend>,
    offers: PerCatalog<Arc<Offer>>,
    samples: u32,
    kind: QuestionKind,
    usage: Usage,
    allowance: Option<u64>,
}

impl LanguageModel {
    pub fn new(provider: &'static Provider, id: &str, settings: &ShadowSettings) -> Result<Self, ShadowError> {
        Ok(Self {
            backend: backend::open(provider, id, settings)?,
            offers: PerCatalog::default(),
            samples: settings.samples,
            kind: settings.question,
            usage: Usage::default(),
            allowance: None,
        })
    }

    fn offer(&mut self, question: &Question) -> Result<Arc<Offer>, ShadowError> {
        self.offers.get(&question.tools_hash(), || Ok(Offer::new(question).into())).cloned()
    }

    /// One request. A reply without a call needs a clean end and some words.
    fn send(&mut self, request: Request) -> Result<Reply, ShadowError> {
        if self.allowance.is_some_and(|requests| self.usage.requests >= requests) {
            return Err(ShadowError::OverBudget);
        }
        let replied = self.backend.reply(&request);
        self.usage.requests +=
            request.unanswered.get() + u64::from(matches!(replied, Ok(_) | Err(ShadowError::Failed(_))));
        let reply = replied?;
        self.usage.tokens_in += reply.tokens_in;
        self.usage.tokens_out += reply.tokens_out;
        match (&reply.call, &reply.trouble) {
            (None, Some(trouble)) => Err(failed(&format!("it stopped with {trouble}"))),
            (None, None) if reply.text.is_empty() && request.refused.is_empty() => Err(failed("its reply was empty")),
            _ => Ok(reply),
        }
    }

    /// The pick is about the question's first server.
    fn converse(
        &mut self,
        question: &Question,
        must_pick: bool,
        refused: &[Reply],
    ) -> Result<(Sample, Reply), ShadowError> {
        let offer = self.offer(question)?;
        let system = prompt::system(QuestionKind::Call, question, &offer, false);
        let text = &prompt::message(QuestionKind::Call, question, &offer);
        let reply = self.send(Request {
            offer: &offer,
            system: system.as_deref(),
            text,
            must_pick,
            schema: None,
            refused,
            unanswered: Cell::new(0),
        })?;
        // With no tools it was asked to write, and what it writes may well be JSON.
        let call = if offer.tools.is_empty() && reply.call.is_none() { None } else { first_call(&reply, &offer)? };
        let mut sample = Sample { words: reply.text.clone(), ..Sample::of(Pick::None) };
        match call.as_ref().map(|(name, arguments)| (name, offer.tool(name), arguments)) {
            Some((_, Some(tool), _)) if tool.server != question.servers[0].name => {
                sample.elsewhere = Some(of_server(&tool.server, &tool.true_name))
            }
            Some((_, Some(tool), arguments)) => {
                let arguments = tool.true_arguments(arguments);
                let operations = question.servers[0].catalog.tool(&tool.true_name).and_then(Tool::operations);
                let chosen = operations
                    .and_then(|found| found.names.into_iter().find(|name| arguments[found.argument] == *name));
                sample.operation = chosen.map(Into::into);
                (sample.pick, sample.arguments) = (Pick::Tool(tool.true_name.clone()), Some(arguments));
            }
            Some((name, None, _)) => sample.pick = Pick::Tool(head(name, 200).into()),
            None => {}
        }
        Ok((sample, reply))
    }

    fn answer_as(&mut self, kind: QuestionKind, question: &Question, must_pick: bool) -> Result<Answer, ShadowError> {
        let (offer, no_tools) = (self.offer(question)?, Offer::default());
        if offer.tools.is_empty() {
            return Ok(Answer::default());
        }
        let lists_tools = kind == QuestionKind::Needs && offer.tools.len() > self.backend.most_tools();
        let reply = self.send(Request {
            offer: if lists_tools { &no_tools } else { &offer },
            system: prompt::system(kind, question, &offer, lists_tools).as_deref(),
            text: &prompt::message(kind, question, &offer),
            must_pick,
            schema: None,
            refused: &[],
            unanswered: Cell::new(0),
        })?;
        if let Some(answer) = reading::needs(&reply.text, question, &offer).filter(|_| kind == QuestionKind::Needs) {
            return answer.map_err(failed);
        }
        let names_tool = |word: &str| word.contains('_') && offer.id_of(word).is_some();
        match first_call(&reply, &offer)? {
            Some((name, _)) => Ok(Answer::first_move(Some(offer.id_of(&name).ok_or_else(|| failed(NOT_OFFERED))?))),
            // Words about a tool are neither the answer that was asked for nor a reply to the user.
            None if kind == QuestionKind::Needs
                && (reply.text.contains("\"needs\"")
                    || reply
                        .text
                        .split(|sign: char| !sign.is_alphanumeric() && !"_-".contains(sign))
                        .any(names_tool)) =>
            {
                Err(failed(
                    "its answer is not the JSON that was asked for; `question = \"call\"` under [shadow] needs none",
                ))
            }
            None => Ok(Answer::first_move(None)),
        }
    }
}

fn failed(cause: &str) -> ShadowError {
    ShadowError::Failed(cause.into())
}

/// The name and arguments of a reply's first call, be that native or written as text.
fn first_call(reply: &Reply, offer: &Offer) -> Result<Option<(String, Value)>, ShadowError> {
    match &reply.call {
        Some(name) => Ok(Some((name.clone(), reply.arguments.clone()))),
        None => reading::written_call(&reply.text, offer).map_err(failed),
    }
}

impl Shadow for LanguageModel {
    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        self.answer_as(self.kind, question, false)
    }

    fn force(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        let is_too_many = question.tools().count() > self.backend.most_tools();
        if is_too_many { Ok(Answer::default()) } else { self.answer_as(QuestionKind::Call, question, true) }
    }

    /// The most frequent pick counts, and the first seen on a tie.
    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Picked, ShadowError> {
        if catalog.tools().is_empty() {
            return Ok(Picked::NO_TOOLS);
        }
        let mut votes: Vec<(Pick, u32)> = Vec::new();
        for _ in 0..self.samples {
            let pick = self.sample(&Question::about(catalog, text), &[], false)?.pick;
            // A name that the model made up is a misroute in a test, but no answer to `route`.
            if pick.tool().is_some_and(|name| catalog.tool(name).is_none()) {
                return Err(failed(NOT_OFFERED));
            }
            match votes.iter_mut().find(|(known, _)| *known == pick) {
                Some((_, count)) => *count += 1,
                None => votes.push((pick, 1)),
            }
        }
        votes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let best = votes.iter().find_map(|(pick, _)| pick.tool()).map(Into::into);
        Ok(Picked { pick: votes.swap_remove(0).0, best })
    }

    fn sample(&mut self, question: &Question, done: &[String], must_pick: bool) -> Result<Sample, ShadowError> {
        let question = Question { text: prompt::with_look_ups(&question.text, done), ..question.clone() };
        Ok(self.converse(&question, must_pick, &[])?.0)
    }

    fn persist(&mut self, catalog: &Catalog, text: &str, real: &str, tries: usize) -> Result<Vec<Pick>, ShadowError> {
        let (mut picks, mut refused) = (Vec::<Pick>::new(), Vec::new());
        while picks.len() < tries && picks.last().is_none_or(|pick| pick.tool().is_some_and(|tool| tool != real)) {
            let (sample, reply) = self.converse(&Question::about(catalog, text), false, &refused)?;
            picks.push(sample.pick);
            refused.push(reply);
        }
        Ok(picks)
    }

    fn write(&mut self, prompt: &str) -> Result<String, ShadowError> {
        Ok(self.sample(&Question::about(&Catalog::new(Vec::new()), prompt), &[], false)?.words)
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
