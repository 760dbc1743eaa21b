//! Language models as shadows. They say what some turns need, or are offered the tools natively and call one.

mod backend;
pub mod endpoint;
mod http;
pub mod login;
mod needs;
mod prompt;
pub mod reading;
pub mod variables;

use serde_json::{Value, json};

pub use self::backend::LanguageModel;
use super::{Pick, Sample, Shadow, ShadowError, commonest, of_server};
use crate::config::QuestionKind;
use crate::providers::dialect::{Reply, Request};
use crate::providers::offer::{Offer, true_arguments};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::question::{Answer, Question, ToolId};
use crate::routing::model::text::head;

const NOT_OFFERED: &str = "it called a tool that it was not offered";

impl LanguageModel {
    /// Its answer to a prompt, with no tools.
    pub fn write(&mut self, prompt: &str) -> Result<String, ShadowError> {
        Ok(self.send(&Request::new(prompt, &Offer::default()))?.text)
    }

    /// Its answer in JSON of this schema, which has room for as much as `answers` answers about turns.
    pub fn write_json(
        &mut self,
        system: &str,
        text: &str,
        schema: &Value,
        answers: u32,
    ) -> Result<String, ShadowError> {
        let offer = Offer::default();
        Ok(self
            .send(&Request { system: Some(system), schema: Some(schema), answers, ..Request::new(text, &offer) })?
            .text)
    }

    /// Its picks, up to `tries`, when every tool but `real` answers that there is no such tool.
    pub fn persist(&mut self, question: &Question, real: &str, tries: usize) -> Result<Vec<Pick>, ShadowError> {
        let (mut picks, mut refused) = (Vec::<Pick>::new(), Vec::new());
        while picks.len() < tries && picks.last().is_none_or(|pick| pick.tool().is_some_and(|tool| tool != real)) {
            let (sample, reply) = self.converse(question, false, &refused)?;
            picks.push(sample.pick);
            refused.push(reply);
        }
        Ok(picks)
    }

    /// One request in which the tools are offered natively.
    fn ask_with_tools(
        &mut self,
        question: &Question,
        must_pick: bool,
        refused: &[Reply],
    ) -> Result<(Offer, Reply), ShadowError> {
        let offer = Offer::new(question);
        let (system, text) = (prompt::system(question), prompt::message(question, &offer));
        let reply =
            self.send(&Request { system: system.as_deref(), must_pick, refused, ..Request::new(&text, &offer) })?;
        Ok((offer, reply))
    }

    /// The pick is about the question's first server.
    fn converse(
        &mut self,
        question: &Question,
        must_pick: bool,
        refused: &[Reply],
    ) -> Result<(Sample, Reply), ShadowError> {
        let (offer, reply) = self.ask_with_tools(question, must_pick, refused)?;
        let mut sample = Sample { words: reply.text.clone(), ..Sample::default() };
        let Some((name, arguments)) = first_call(&reply, &offer)? else { return Ok((sample, reply)) };
        let own = &question.servers[0];
        match offer.meant_by(&name) {
            Some(tool) if tool.server != own.name => sample.elsewhere = Some(of_server(&tool.server, &tool.true_name)),
            Some(offered) if let Some(tool) = own.catalog.tool(&offered.true_name) => {
                let arguments = true_arguments(tool, &arguments);
                sample.pick = Pick::Tool(tool.name.clone());
                sample.operation = operation_in(tool, &arguments);
                sample.arguments = Some(arguments);
            }
            _ => sample.pick = Pick::Tool(head(&name, 200).into()),
        }
        Ok((sample, reply))
    }

    /// The model acts on the request, and its first call is the one need.
    fn first_move(&mut self, question: &Question, must_pick: bool) -> Result<Answer, ShadowError> {
        let (offer, reply) = self.ask_with_tools(question, must_pick, &[])?;
        let Some((name, arguments)) = first_call(&reply, &offer)? else { return Ok(Answer::first_move(None)) };
        let id = offer.id_of(&name).ok_or_else(|| failed(NOT_OFFERED))?;
        let tool = question.tools().find(|(server, tool)| id.on(server) == Some(&tool.name));
        let operation = tool.and_then(|(_, tool)| operation_in(tool, &arguments));
        Ok(Answer::first_move(Some(ToolId { operation, ..id })))
    }

    fn ask_needs(&mut self, questions: &[&Question]) -> Result<Reply, ShadowError> {
        self.send(&Request {
            system: Some(&needs::system(questions[0])),
            schema: Some(&needs::SCHEMA),
            answers: questions.len() as u32,
            ..Request::new(&needs::message(questions), &Offer::default())
        })
    }

    /// A small model may call a tool, natively or in words, where it was asked for JSON. That is one need.
    fn needs_alone(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        let reply = self.ask_needs(&[question])?;
        if let Some(answer) = needs::read(&reply.text, &[question]).remove(0) {
            return Ok(answer);
        }
        let offer = Offer::new(question);
        let call = first_call(&reply, &offer).ok().flatten();
        let id = call.and_then(|(name, _)| needs::find(&name, question).or_else(|| offer.id_of(&name)));
        let cause = "its answer is not the JSON that was asked for, or names a tool that it was not offered; \
                     `question = \"call\"` under [shadow] needs no JSON";
        Ok(Answer::first_move(Some(id.ok_or_else(|| failed(cause))?)))
    }
}

/// About how many bytes a request has before any of its turns, and how many one turn adds.
pub fn request_size(kind: QuestionKind, question: &Question) -> (u64, u64) {
    /// The model's name, the output cap and the like.
    const ENVELOPE: usize = 200;
    let as_sent = |text: &str| Value::from(text).to_string().len();
    let (shared, own) = match kind {
        QuestionKind::Needs => {
            let texts = as_sent(&needs::system(question)) + as_sent(&needs::preface(&[question]));
            (texts + needs::SCHEMA.to_string().len(), as_sent(&needs::case(10, question).to_string()))
        }
        QuestionKind::Call => {
            let offer = Offer::new(question);
            let tools = json!(offer.listing("input_schema")).to_string().len();
            let system = prompt::system(question).unwrap_or_default();
            (tools + as_sent(&system), as_sent(&prompt::message(question, &offer)))
        }
    };
    ((ENVELOPE + shared) as u64, own as u64)
}

/// The operation that a call's arguments choose, if the tool's schema lists it.
fn operation_in(tool: &Tool, arguments: &Value) -> Option<String> {
    let found = tool.operations()?;
    found.names.into_iter().find(|name| arguments[found.argument] == *name).map(Into::into)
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
        match self.settings.question {
            _ if question.tools().next().is_none() => Ok(Answer::default()),
            QuestionKind::Needs => self.needs_alone(question),
            QuestionKind::Call => self.first_move(question, false),
        }
    }

    fn answer_together(&mut self, questions: &[&Question]) -> Result<Vec<Option<Answer>>, ShadowError> {
        if questions[0].tools().next().is_none() {
            return Ok(vec![Some(Answer::default()); questions.len()]);
        }
        Ok(needs::read(&self.ask_needs(questions)?.text, questions))
    }

    fn force(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        if question.tools().count() <= self.most_tools() {
            self.first_move(question, true)
        } else {
            Ok(Answer::default())
        }
    }

    fn ask(&mut self, catalog: &Catalog, text: &str) -> Result<Sample, ShadowError> {
        if catalog.tools().is_empty() {
            return Ok(Sample::default());
        }
        let mut picks = Vec::new();
        for _ in 0..self.settings.samples {
            let pick = self.sample(&Question::about(catalog, text), &[], false)?.pick;
            // A name that the model made up is a misroute in a test, but no answer to `route`.
            if pick.tool().is_some_and(|name| catalog.tool(name).is_none()) {
                return Err(failed(NOT_OFFERED));
            }
            picks.push(pick);
        }
        let best = commonest(&Vec::from_iter(picks.iter().filter_map(Pick::tool))).map(|(_, &tool)| tool.into());
        Ok(Sample { pick: commonest(&picks).map_or(Pick::None, |(_, pick)| pick.clone()), best, ..Sample::default() })
    }

    fn sample(&mut self, question: &Question, done: &[String], must_pick: bool) -> Result<Sample, ShadowError> {
        let question = Question { text: prompt::with_look_ups(&question.text, done), ..question.clone() };
        Ok(self.converse(&question, must_pick, &[])?.0)
    }

    fn language_model(&mut self) -> Option<&mut LanguageModel> {
        Some(self)
    }
}
