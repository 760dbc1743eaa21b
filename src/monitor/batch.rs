//! One step's turns, sampled and put to the shadow. It blocks, so it runs off the runtime's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::lessons::Lessons;
use crate::config::{Model, Settings, ShadowSettings};
use crate::routing::judge::Assignment;
use crate::routing::judge::assessment::Reading;
use crate::routing::judge::batching::{Slot, pack};
use crate::routing::judge::budget::{Draw, Usage};
use crate::routing::judge::conversation::Step;
use crate::routing::judge::jobs::{Job, Ticket};
use crate::routing::judge::sampling::{STOOD_FOR, is_sampled};
use crate::routing::judge::verdict::Skip;
use crate::routing::judge::wording::Wording;
use crate::routing::model::local::Local;
use crate::routing::model::question::{Question, history};
use crate::routing::stats::rollup::Unread;
use crate::shadow::consult::{Consultation, Memory, consult};
use crate::shadow::local::{self, clauses};
use crate::shadow::{self, Allowance, Shadow, ShadowError};

/// What a worker keeps from step to step. Each model is loaded when the first turn needs it.
#[derive(Default)]
pub struct Models {
    shadow: Option<Box<dyn Shadow>>,
    /// The encoder that says whether a turn may concern the servers to which a language model is limited.
    triage: Option<Box<dyn Shadow>>,
    lessons: Lessons,
}

impl Models {
    /// A shadow that is loaded lets go of its old examples at once, since their turns may have been purged.
    pub fn take_lessons(&mut self, lessons: Lessons) {
        if let Some(shadow) = &mut self.shadow {
            shadow.teach(lessons.all.clone());
        }
        self.lessons = lessons;
    }

    /// A router stays, since it is promised one long life, and a language model, which has learnt what its provider takes.
    pub fn unload_encoders(&mut self, model: &Model) {
        self.triage = None;
        self.shadow.take_if(|_| model.is_screen());
        // glibc keeps freed memory for later unless it is told to give it back.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it touches only memory that is free.
        unsafe {
            libc::malloc_trim(0)
        };
    }

    /// The servers that the message may be about. It is empty if the encoder fails, so that such a turn is not sent.
    fn topics(&mut self, question: &Question, settings: &ShadowSettings) -> Vec<String> {
        if self.triage.is_none() {
            let load = |local| shadow::load(&ShadowSettings { model: Model::Local(local), ..settings.clone() });
            let lexical = |error| {
                tracing::warn!("`lexical` chooses the turns that go to {}, since {error}", settings.model);
                load(Local::Lexical)
            };
            self.triage = load(Local::Embedded).or_else(lexical).ok();
        }
        let Some(ranker) = self.triage.as_mut().and_then(|shadow| shadow.ranker()) else { return Vec::new() };
        catch_unwind(AssertUnwindSafe(|| local::topics(ranker, question))).ok().and_then(Result::ok).unwrap_or_default()
    }

    /// Whether a turn may concern one of the servers to which the shadow is limited.
    fn is_related(&mut self, Job { thread, question, reading, .. }: &Job, settings: &ShadowSettings) -> bool {
        let Wording { named, turns_to } = &reading.wording;
        let is_plain = |server: &&String| {
            let follows_it = thread.earlier.last().is_some_and(|before| before.calls(server));
            thread.turn.calls(server) || named.contains(server) || (follows_it && !turns_to.is_empty())
        };
        let own: Vec<&String> = settings.servers.iter().filter(|server| thread.servers.contains(server)).collect();
        own.iter().any(is_plain)
            || (!own.is_empty() && self.topics(question, settings).iter().any(|topic| own.contains(&topic)))
    }
}

pub struct Batch {
    settings: ShadowSettings,
    /// The turns that the settings let the shadow see.
    pub turns: Vec<Job>,
    pub answers: Memory,
    pub usage: Usage,
    pub done: Vec<(Ticket, Reading)>,
}

impl Batch {
    /// The turns that the settings keep from the shadow are done at once.
    pub fn new(
        settings: ShadowSettings,
        current: &Settings,
        work: &Assignment,
        jobs: Vec<Job>,
        unread: &Unread,
    ) -> Self {
        let (mut turns, mut done) = (Vec::new(), Vec::new());
        let may_show = |step: &Step| step.server.as_ref().is_none_or(|server| !current.privacy.excludes_server(server));
        for mut job in jobs {
            // The user may since have excluded a server that the turn went to.
            if job.turn.text().is_none() || !job.thread.turn.steps.iter().all(may_show) {
                done.push(job.with(Err(Skip::NoText)));
                continue;
            }
            job.question.servers.retain(|server| !current.privacy.excludes_server(&server.name));
            if settings.model.is_screen() {
                let named = job.question.servers.extract_if(.., |server| server.catalog.has_only_names()).count();
                if named > 0 && job.question.servers.is_empty() {
                    done.push(job.with(Err(Skip::NamesOnly)));
                    continue;
                }
            }
            job.question.history = history(&job.thread, may_show);
            if !current.store.keep_replies {
                job.question.history.iter_mut().for_each(|turn| turn.reply = None);
            }
            let chance = if job.is_called() { settings.sampling.called } else { settings.sampling.silent };
            let is_answer =
                job.thread.earlier.last().and_then(|turn| turn.reply.as_ref()).is_some_and(|reply| reply.asks);
            // Where turns without a call can no longer be settled, to settle only the others would lower the miss rate.
            let was_read = job.turn.reading(&work.shadow).is_some_and(|stored| stored.reading.answer.is_ok());
            let is_half_settled = was_read && work.taught_at > 0 && job.turn.at <= unread.unsure_until;
            job.reading = Reading {
                chance: if work.has_passed_over(&job.turn) { STOOD_FOR } else { chance },
                lacks_context: job.question.lacks_context(),
                only_for: if settings.model.provider().is_some() { settings.servers.clone() } else { Vec::new() },
                wording: Wording::of(&job.question, is_answer),
                lacks_silent_turns: job.turn.at <= unread.unseen_until || is_half_settled,
                ..job.reading
            };
            if !settings.may_see(job.turn.host.as_deref()) {
                done.push(job.with(Err(Skip::OtherHost)));
            } else if is_sampled(&job.name(), chance) {
                turns.push(job);
            } else {
                done.push(job.with(Err(Skip::NotSampled)));
            }
        }
        Self { settings, turns, answers: Memory::new(), usage: Usage::default(), done }
    }

    /// A language model that is limited to some servers is not sent the other turns.
    pub fn leave_out_unrelated(&mut self, models: &mut Models) {
        let is_unrelated =
            |turn: &mut Job| !turn.reading.only_for.is_empty() && !models.is_related(turn, &self.settings);
        self.done.extend(self.turns.extract_if(.., is_unrelated).map(|turn| turn.with(Err(Skip::Unrelated))));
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
        let mut shadow = models.shadow.take().map_or_else(|| shadow::load(&self.settings), Ok)?;
        let outcome = match shadow.language_model() {
            Some(model) => {
                model.allowance = allowance;
                self.ask_together(model)
            }
            None => self.ask_each(shadow.as_mut(), &mut models.lessons),
        };
        self.usage = shadow.take_usage();
        // After a failure it is loaded afresh, and so finds a key that has been corrected since.
        if matches!(outcome, Ok(()) | Err(ShadowError::OutOfTime)) {
            models.shadow = Some(shadow);
        }
        outcome
    }

    /// The turns are packed again, since one may have got a new neighbour since they were put together.
    fn ask_together(&mut self, shadow: &mut dyn Shadow) -> Result<(), ShadowError> {
        let slots: Vec<Slot> = self.turns.iter().map(Job::slot).collect();
        for batch in pack(&slots, self.settings.batch_size(), |_| ()) {
            let is_in = |turn: &&Job| batch.iter().any(|slot| slot.key == turn.ticket.key);
            let turns: Vec<&Job> = self.turns.iter().filter(is_in).collect();
            let asked: Vec<Consultation> = turns.iter().map(|turn| consultation(turn, &self.settings)).collect();
            let answers = consult(&asked, shadow, &mut self.answers)?;
            self.done.extend(turns.iter().zip(answers).map(|(turn, answer)| turn.with(answer)));
        }
        Ok(())
    }

    /// A shadow that costs nothing is asked once, and its answers are not remembered.
    fn ask_each(&mut self, shadow: &mut dyn Shadow, lessons: &mut Lessons) -> Result<(), ShadowError> {
        let clauses = self.turns.iter().flat_map(|turn| clauses::split(&turn.question.text));
        let _ = catch_unwind(AssertUnwindSafe(|| shadow.expect(&mut clauses.map(|clause| clause.text))));
        // It takes a moment to learn, so the turns that have the same examples come together.
        let mut turns: Vec<_> = self.turns.iter().map(|turn| (lessons.for_turn(turn), turn)).collect();
        turns.sort_by_key(|(examples, _)| Arc::as_ptr(examples));
        for (place, (examples, turn)) in turns.iter().enumerate() {
            if place == 0 || !Arc::ptr_eq(examples, &turns[place - 1].0) {
                shadow.teach(examples.clone());
            }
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

fn consultation<'a>(turn: &'a Job, settings: &ShadowSettings) -> Consultation<'a> {
    // Behind a `base_url`, an id may say nothing of the model.
    let address = settings.base_url.as_deref().unwrap_or_default();
    let identity = format!("{} {} {address} {}", settings.model, settings.question, turn.person());
    Consultation::new(&turn.question, &turn.thread, &identity, settings.samples)
}
