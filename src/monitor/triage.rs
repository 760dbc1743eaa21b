//! Before a language model is paid for a turn, the encoder says whether the turn is worth it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::config::Model;
use crate::config::ShadowSettings;
use crate::routing::conversation::{Thread, Turn};
use crate::routing::correction::correction;
use crate::routing::question::{Answer, Question, history};
use crate::shadow::Shadow;
use crate::shadow::consult::Consultation;

/// The share of suspect turns that is expected at first, and how fast it follows the traffic.
const FIRST_SHARE: f64 = 0.1;
const LEARNING_RATE: f64 = 0.02;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum View {
    /// It has nothing to do with the servers that the language model is limited to.
    Unrelated,
    Plain,
    /// The encoder disputes it, it corrects the turn before, or it was corrected.
    Suspect,
}

pub struct Triage {
    screen: Option<Box<dyn Shadow>>,
    suspect_share: f64,
}

impl Default for Triage {
    fn default() -> Self {
        Self { screen: None, suspect_share: FIRST_SHARE }
    }
}

impl Triage {
    pub fn suspect_share(&self) -> f64 {
        self.suspect_share
    }

    pub fn unload(&mut self) {
        self.screen = None;
    }

    /// Any screen leaves the rates unbiased, so one that cannot be loaded is no reason to stop.
    fn answer(&mut self, question: &Question, settings: &ShadowSettings) -> Option<Answer> {
        if self.screen.is_none() {
            let lexical = |error| {
                tracing::warn!("`lexical` chooses the turns that go to {}, since {error}", settings.model);
                crate::shadow::load(&Model::Lexical, settings)
            };
            self.screen = crate::shadow::load(&Model::Embedded(None), settings).or_else(lexical).ok();
        }
        let screen = self.screen.as_mut()?;
        catch_unwind(AssertUnwindSafe(|| screen.answer(question))).ok()?.ok()
    }

    /// `limit` is the servers that the language model is limited to, if it is.
    pub fn view(&mut self, consultation: &Consultation, limit: &[String], settings: &ShadowSettings) -> View {
        let Consultation { question, thread, .. } = *consultation;
        let Some(answer) = self.answer(question, settings) else { return View::Plain };
        let corrected = thread.earlier.last().filter(|before| {
            let before = Thread {
                earlier: Vec::new(),
                turn: (*before).clone(),
                later: vec![thread.turn.clone()],
                servers: Vec::new(),
            };
            correction(&before, None, Some(&answer)).is_some()
        });
        let is_concerned = |server: &String| {
            thread.turn.calls(server) || answer.concerns(server) || corrected.is_some_and(|before| before.calls(server))
        };
        if !limit.is_empty() && !limit.iter().any(|server| thread.servers.contains(server) && is_concerned(server)) {
            return View::Unrelated;
        }
        let is_suspect = corrected.is_some()
            || !consultation.disputes(&answer).0.is_empty()
            || self.is_corrected(question, thread, settings);
        self.suspect_share += LEARNING_RATE * (f64::from(is_suspect) - self.suspect_share);
        if is_suspect { View::Suspect } else { View::Plain }
    }

    /// As far as the next turn is known by now.
    fn is_corrected(&mut self, question: &Question, thread: &Thread, settings: &ShadowSettings) -> bool {
        let next_question = |next: &Turn| {
            let seen_from_next = Thread {
                earlier: vec![thread.turn.clone()],
                turn: next.clone(),
                later: Vec::new(),
                servers: Vec::new(),
            };
            Some(Question { text: next.text.clone()?, history: history(&seen_from_next, |_| true), ..question.clone() })
        };
        let next_answer = thread.later.first().and_then(next_question).and_then(|next| self.answer(&next, settings));
        correction(thread, None, next_answer.as_ref()).is_some()
    }
}
