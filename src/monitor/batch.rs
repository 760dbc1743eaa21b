//! One step's turns, sampled and put to the shadow. It blocks, so it runs off the runtime's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::triage::Triage;
use crate::config::{Model, Settings, ShadowSettings};
use crate::routing::judge::assessment::Reading;
use crate::routing::judge::batching::{Slot, pack};
use crate::routing::judge::budget::{Draw, Usage};
use crate::routing::judge::conversation::Step;
use crate::routing::judge::jobs::{Job, Ticket};
use crate::routing::judge::sampling::{STOOD_FOR, is_sampled};
use crate::routing::judge::verdict::Skip;
use crate::routing::judge::wording::Wording;
use crate::routing::model::question::{Answer, Question, Server, history};
use crate::routing::{Millis, short_hash};
use crate::shadow::consult::{Consultation, Memory, consult};
use crate::shadow::local::clauses;
use crate::shadow::{Allowance, Shadow, ShadowError, language};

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

    fn shadow(&mut self, settings: &ShadowSettings) -> Result<&mut dyn Shadow, ShadowError> {
        Ok(match &mut self.shadow {
            Some(shadow) => shadow.as_mut(),
            unloaded => unloaded.insert(crate::shadow::load(settings)?).as_mut(),
        })
    }
}

/// A turn that the settings let the shadow see.
pub struct Candidate {
    job: Job,
    question: Question,
    /// Turns with the same group may share a request.
    group: String,
    /// All of the reading but the answer.
    reading: Reading,
}

pub struct Batch {
    settings: ShadowSettings,
    pub turns: Vec<Candidate>,
    pub answers: Memory,
    pub usage: Usage,
    pub done: Vec<(Ticket, Reading)>,
}

/// A turn has no question if the user has since excluded a server that it went to.
fn question(job: &Job, Settings { privacy, store, .. }: &Settings) -> Option<Question> {
    let may_show = |step: &Step| step.server.as_ref().is_none_or(|server| !privacy.excludes_server(server));
    if !job.thread.turn.steps.iter().all(may_show) {
        return None;
    }
    let text = job.thread.turn.text.clone()?;
    let servers = job.servers.iter().filter(|server| !privacy.excludes_server(&server.name)).cloned().collect();
    let mut history = history(&job.thread, may_show);
    if !store.keep_replies {
        history.iter_mut().for_each(|turn| turn.reply = None);
    }
    Some(Question { text, history, servers, builtin: job.builtin.clone() })
}

/// Whether the turn called any server that it is measured for.
fn is_called(job: &Job) -> bool {
    job.thread.servers.iter().any(|server| job.thread.turn.calls(server))
}

impl Candidate {
    /// To size a request means to write out every tool, so only an estimate does it.
    pub fn sized_slot(&self, settings: &ShadowSettings) -> Slot {
        let (shared_bytes, bytes) = language::request_size(settings.question, &self.question);
        Slot { bytes, shared_bytes, ..self.slot() }
    }

    pub fn slot(&self) -> Slot {
        let job = &self.job;
        Slot {
            key: job.ticket.key,
            at: job.at,
            group: self.group.clone(),
            lot: short_hash(job.conversation.as_ref().unwrap_or(&job.name)),
            sight: job.sight.clone(),
            is_called: is_called(job),
            ..Slot::default()
        }
    }

    fn is_about(&self, servers: &[String], triage: &mut Triage, settings: &ShadowSettings) -> bool {
        let thread = &self.job.thread;
        let wording = &self.reading.wording;
        let is_plain = |server: &String| {
            let follows_it = thread.earlier.last().is_some_and(|before| before.calls(server));
            thread.turn.calls(server) || wording.named.contains(server) || (follows_it && !wording.turns_to.is_empty())
        };
        let own = || servers.iter().filter(|server| thread.servers.contains(server));
        own().any(is_plain)
            || (own().next().is_some()
                && triage.topics(&self.question, settings).iter().any(|topic| own().any(|server| server == topic)))
    }

    fn with(&self, answer: Result<Answer, Skip>) -> (Ticket, Reading) {
        (self.job.ticket, Reading { answer, ..self.reading.clone() })
    }
}

impl Batch {
    /// The turns that the settings keep from the shadow are done at once. Turns without a call have lost their words up
    /// to `silent_gap`.
    pub fn new(settings: ShadowSettings, current: &Settings, jobs: Vec<Job>, silent_gap: Millis) -> Self {
        let (mut turns, mut done) = (Vec::new(), Vec::new());
        for job in jobs {
            let Some(question) = question(&job, current) else {
                done.push((job.ticket, Reading::new(1.0, Err(Skip::NoText))));
                continue;
            };
            let sampled = settings.sampling.chance(is_called(&job));
            let chance = if job.was_passed_over { STOOD_FOR } else { sampled };
            let is_answer =
                job.thread.earlier.last().and_then(|turn| turn.reply.as_ref()).is_some_and(|reply| reply.asks);
            let reading = Reading {
                lacks_context: question.lacks_context(),
                only_for: if settings.model.provider().is_some() { settings.servers.clone() } else { Vec::new() },
                wording: Wording::of(&question, is_answer),
                lacks_silent_turns: job.at <= silent_gap,
                ..Reading::new(chance, Err(Skip::NotSampled))
            };
            let mut group = job.person.clone();
            if settings.batch_size() > 1 {
                // A count or a date in a server's texts must not part each of its starts from the others.
                for Server { name, catalog } in &question.servers {
                    group += &format!(" {name} {}", catalog.wording_hash());
                }
            }
            let turn = Candidate { job, question, group, reading };
            if !settings.may_see(turn.job.host.as_deref()) {
                done.push(turn.with(Err(Skip::OtherHost)));
            } else if is_sampled(&turn.job.name, sampled) {
                turns.push(turn);
            } else {
                done.push(turn.with(Err(Skip::NotSampled)));
            }
        }
        Self { settings, turns, answers: Memory::new(), usage: Usage::default(), done }
    }

    /// A language model that is limited to some servers is not sent the other turns.
    pub fn leave_out_unrelated(&mut self, models: &mut Models) {
        let Self { settings, turns, done, .. } = self;
        let is_unrelated = |turn: &mut Candidate| {
            !turn.reading.only_for.is_empty() && !turn.is_about(&turn.reading.only_for, &mut models.triage, settings)
        };
        done.extend(turns.extract_if(.., is_unrelated).map(|turn| turn.with(Err(Skip::Unrelated))));
    }

    /// The turns share the fate that the budget has given their batch.
    pub fn apply(&mut self, draw: Draw) {
        self.turns.iter_mut().for_each(|turn| turn.reading.chance *= draw.chance);
        if !draw.is_drawn {
            self.done.extend(self.turns.drain(..).map(|turn| turn.with(Err(Skip::Budget))));
        }
    }

    /// The names of the stored answers that would save money.
    pub fn answer_names(&self) -> Vec<String> {
        self.turns.iter().flat_map(|turn| consultation(turn, &self.settings).names).collect()
    }

    pub fn run(&mut self, models: &mut Models, allowance: Allowance) -> Result<(), ShadowError> {
        if self.turns.is_empty() {
            return Ok(());
        }
        let shadow = models.shadow(&self.settings)?;
        if let Some(model) = shadow.language_model() {
            model.allowance = allowance;
        }
        let outcome =
            if self.settings.model.provider().is_some() { self.ask_together(shadow) } else { self.ask_each(shadow) };
        self.usage = shadow.take_usage();
        // It is loaded afresh next time, and so finds a key that has been corrected since.
        if outcome.as_ref().is_err_and(|error| !matches!(error, ShadowError::OutOfTime)) {
            models.shadow = None;
        }
        outcome
    }

    /// The turns are packed again, since one may have got a new neighbour since they were put together.
    fn ask_together(&mut self, shadow: &mut dyn Shadow) -> Result<(), ShadowError> {
        let slots: Vec<Slot> = self.turns.iter().map(Candidate::slot).collect();
        for batch in pack(&slots, self.settings.batch_size(), |_| ()) {
            let is_in = |turn: &&Candidate| batch.iter().any(|slot| slot.key == turn.job.ticket.key);
            let turns: Vec<&Candidate> = self.turns.iter().filter(is_in).collect();
            let asked: Vec<Consultation> = turns.iter().map(|turn| consultation(turn, &self.settings)).collect();
            let answers = consult(&asked, shadow, &mut self.answers)?;
            self.done.extend(turns.iter().zip(answers).map(|(turn, answer)| turn.with(answer)));
        }
        Ok(())
    }

    /// A shadow that costs nothing is asked once, and its answers are not remembered.
    fn ask_each(&mut self, shadow: &mut dyn Shadow) -> Result<(), ShadowError> {
        let clauses = self.turns.iter().flat_map(|turn| clauses::split(&turn.question.text));
        let _ =
            catch_unwind(AssertUnwindSafe(|| shadow.expect(&clauses.map(|clause| clause.text).collect::<Vec<_>>())));
        for turn in &self.turns {
            // One text that a model cannot digest must not hold up all that wait behind it.
            let answered = catch_unwind(AssertUnwindSafe(|| shadow.answer(&turn.question)));
            let answer = match answered.unwrap_or_else(|_| Err(ShadowError::Failed("it panicked".into()))) {
                Ok(answer) => Ok(answer),
                Err(error) => Err(error.into_skip()?),
            };
            self.done.push(turn.with(answer));
        }
        Ok(())
    }
}

fn consultation<'a>(turn: &'a Candidate, settings: &ShadowSettings) -> Consultation<'a> {
    // Behind a `base_url`, an id may say nothing of the model.
    let address = settings.base_url.as_deref().unwrap_or_default();
    let identity = format!("{} {} {address} {}", settings.model, settings.question, turn.job.person);
    Consultation::new(&turn.question, &turn.job.thread, &identity, settings.samples)
}
