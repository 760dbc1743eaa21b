//! One step's turns, sampled and put to the shadow. It blocks, so it runs off the runtime's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::triage::Triage;
use crate::config::{Model, Settings, ShadowSettings};
use crate::routing::assessment::Reading;
use crate::routing::budget::{Outlook, Priority, Usage};
use crate::routing::conversation::Step;
use crate::routing::question::{Question, history};
use crate::routing::replays::jobs::{Job, Ticket};
use crate::routing::sampling::is_sampled;
use crate::routing::verdict::Skip;
use crate::shadow::consult::{Consultation, Memory};
use crate::shadow::local::clauses;
use crate::shadow::{Shadow, ShadowError};

/// What a worker keeps from step to step. Each model is loaded when the first turn needs it.
#[derive(Default)]
pub struct Models {
    shadow: Option<Box<dyn Shadow>>,
    triage: Triage,
}

impl Models {
    /// A router stays, since it is promised one long life, and a language model, which has learnt what its provider takes.
    pub fn unload_encoders(&mut self, model: &Model) {
        self.triage = Triage::default();
        self.shadow.take_if(|_| model.is_screen());
        // glibc keeps freed memory for later unless it is told to give it back.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it touches only memory that is free.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}

pub struct Batch {
    settings: ShadowSettings,
    /// What a stored answer depends on. Behind a `base_url`, an id may say nothing of the model.
    identity: String,
    /// A turn has no question if the user has since excluded a server that it went to.
    turns: Vec<(Job, Option<Question>)>,
    pub outlook: Option<Outlook>,
    pub answers: Memory,
    pub usage: Usage,
    pub done: Vec<(Ticket, Reading)>,
}

fn question(job: &Job, Settings { privacy, store, .. }: &Settings) -> Option<Question> {
    let may_show = |step: &Step| step.server.as_ref().is_none_or(|server| !privacy.excludes_server(server));
    let text = job.thread.turn.text.clone().filter(|_| job.thread.turn.steps.iter().all(may_show))?;
    let servers = job.servers.iter().filter(|server| !privacy.excludes_server(&server.name)).cloned().collect();
    let mut history = history(&job.thread, may_show);
    history.iter_mut().filter(|_| !store.keep_replies).for_each(|turn| turn.reply = None);
    Some(Question { text, history, servers, builtin: job.builtin.clone() })
}

impl Batch {
    pub fn new(settings: ShadowSettings, current: &Settings, jobs: Vec<Job>, outlook: Option<Outlook>) -> Self {
        let identity =
            format!("{} {} {}", settings.model, settings.question, settings.base_url.as_deref().unwrap_or_default());
        let turns = jobs
            .into_iter()
            .map(|job| {
                let question = question(&job, current);
                (job, question)
            })
            .collect();
        Self { settings, identity, turns, outlook, answers: Memory::new(), usage: Usage::default(), done: Vec::new() }
    }

    fn is_paid(&self) -> bool {
        self.settings.model.provider().is_some()
    }

    /// The servers that the shadow is limited to. Only a paid one has such a limit.
    fn limit(&self) -> &[String] {
        if self.is_paid() { &self.settings.servers } else { &[] }
    }

    fn consultation<'a>(&'a self, job: &'a Job, question: &'a Question) -> Consultation<'a> {
        Consultation { question, thread: &job.thread, identity: &self.identity, samples: self.settings.samples }
    }

    fn asked(&self) -> impl Iterator<Item = (&Job, &Question)> {
        self.turns.iter().filter_map(|(job, question)| Some((job, question.as_ref()?)))
    }

    /// The names of the stored answers that would save money.
    pub fn answer_names(&self) -> Vec<String> {
        self.asked()
            .filter(|_| self.is_paid())
            .flat_map(|(job, question)| self.consultation(job, question).names())
            .collect()
    }

    pub fn run(&mut self, models: &mut Models) -> Result<(), ShadowError> {
        if let (Some(shadow), Model::Embedded(_)) = (&mut models.shadow, &self.settings.model) {
            let sampled =
                self.asked().filter(|(job, _)| is_sampled(&job.name, self.settings.sampling.chance(is_called(job))));
            let texts: Vec<&str> =
                sampled.flat_map(|(_, question)| clauses::split(&question.text)).map(|clause| clause.text).collect();
            let _ = catch_unwind(AssertUnwindSafe(|| shadow.expect(&texts)));
        }
        let outcome = std::mem::take(&mut self.turns).into_iter().try_for_each(|(job, question)| {
            let reading = match question {
                Some(question) => self.read(&job, &question, models)?,
                None => Reading::new(1.0, Err(Skip::NoText)),
            };
            self.done.push((job.ticket, reading));
            Ok(())
        });
        self.usage = models.shadow.as_mut().map(|shadow| shadow.take_usage()).unwrap_or_default();
        // It is loaded afresh next time, and so finds a key that has been corrected since.
        outcome.inspect_err(|_| models.shadow = None)
    }

    /// The turn's chance of being sampled, with the reason if it is left out.
    fn draw(&self, job: &Job, question: &Question, triage: &mut Triage) -> (f64, Option<Skip>) {
        let wanted = self.settings.sampling.chance(is_called(job));
        let limit = self.limit();
        let outlook = self.outlook;
        if !limit.is_empty()
            && !limit.iter().any(|server| job.thread.turn.calls(server))
            && !triage.topics(question, &self.settings).iter().any(|s| limit.contains(s))
        {
            return (1.0, Some(Skip::Unrelated));
        }
        let priority = if is_called(job) { Priority::Called } else { Priority::Silent };
        let chance = outlook.map_or(wanted, |outlook| wanted.min(outlook.chance(priority)));
        let skip = if is_sampled(&job.name, wanted) { Skip::Budget } else { Skip::NotSampled };
        (chance, (!is_sampled(&job.name, chance)).then_some(skip))
    }

    fn read(&mut self, job: &Job, question: &Question, models: &mut Models) -> Result<Reading, ShadowError> {
        let (chance, skip) = self.draw(job, question, &mut models.triage);
        let only_for = self.limit().to_vec();
        let lacks_context = self.consultation(job, question).lacks_context();
        let is_answer = job.thread.earlier.last().and_then(|turn| turn.reply.as_ref()).is_some_and(|reply| reply.asks);
        let wording = crate::routing::wording::Wording::of(question, is_answer);
        let reading = |answer| Reading { chance, answer, lacks_context, only_for, wording };
        if let Some(skip) = skip {
            return Ok(reading(Err(skip)));
        }
        let shadow = match &mut models.shadow {
            Some(shadow) => shadow,
            unloaded => unloaded.insert(crate::shadow::load(&self.settings.model, &self.settings)?),
        };
        shadow.allow(self.outlook.map(|outlook| outlook.requests_left()));
        let mut memory = std::mem::take(&mut self.answers);
        // A shadow that costs nothing is asked once, and its answers are not remembered.
        let ask = || match self.is_paid() {
            true => self.consultation(job, question).run(shadow.as_mut(), &mut memory),
            false => shadow.answer(question),
        };
        // One text that a model cannot digest must not hold up all that wait behind it.
        let answered = catch_unwind(AssertUnwindSafe(ask));
        self.answers = memory;
        match answered.unwrap_or_else(|_| Err(ShadowError::Failed("it panicked".into()))) {
            Ok(answer) => Ok(reading(Ok(answer))),
            Err(ShadowError::OverBudget) => Ok(reading(Err(Skip::Budget))),
            Err(error @ ShadowError::Failed(_)) => {
                tracing::warn!("{error}");
                Ok(reading(Err(Skip::Error)))
            }
            Err(unavailable) => Err(unavailable),
        }
    }
}

/// Whether the turn called any server that it is measured for.
fn is_called(job: &Job) -> bool {
    job.thread.servers.iter().any(|server| job.thread.turn.calls(server))
}
