//! The worker that puts waiting pairs to the shadow.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;

use crate::config::{Home, ShadowSettings};
use crate::routing::Millis;
use crate::routing::budget::Outlook;
use crate::routing::sampling::is_sampled;
use crate::routing::verdict::Skip;
use crate::shadow::judge::{Case, judge};
use crate::shadow::memo::{self, Memo};
use crate::shadow::{Answer, Model, Shadow, ShadowError, Usage};
use crate::store::work::{Assignment, Job, Replay};
use crate::store::{Filter, Store};
use crate::system::locks::Presence;
use crate::system::{self, unique_id};

/// A language model gets one at a time, so that each answer is stored, and paid for, as soon as it comes.
const LOCAL_JOBS_PER_STEP: i64 = 32;

pub struct Worker {
    store: Store,
    work: Assignment,
    _presence: Presence,
    settings: ShadowSettings,
    /// The last turn that the shadow was unavailable for. Later ones go first, in case the fault was that turn's.
    stuck_at: AtomicI64,
    /// Loaded when the first turn needs it.
    shadow: Arc<Mutex<Option<Box<dyn Shadow>>>>,
}

/// One step's work, which is done off the runtime's thread.
struct Batch {
    settings: ShadowSettings,
    outlook: Option<Outlook>,
    answers: HashMap<String, Answer>,
    usage: Usage,
    done: Vec<(Job, Replay)>,
}

impl Worker {
    fn new(
        home: &Home,
        store: Store,
        settings: ShadowSettings,
        all: &ShadowSettings,
        stored: Option<Filter>,
    ) -> Result<Self> {
        let all_shadows = all.models().map(Model::to_string).collect();
        let work = Assignment { owner: unique_id(), shadow: settings.model.to_string(), all_shadows, stored };
        let presence = Presence::announce(&home.presences(), &work.owner)?;
        let settings = ShadowSettings { stops_early: work.stored.is_none(), ..settings };
        Ok(Self { store, work, _presence: presence, settings, stuck_at: AtomicI64::new(0), shadow: Arc::default() })
    }

    /// One for each shadow, so that one that is slow or paused holds up no other.
    pub async fn team(home: &Home, store: &Store, settings: &ShadowSettings) -> Result<Vec<Self>> {
        store.end_waits(&settings.models().map(Model::to_string).collect::<Vec<_>>()).await?;
        settings.each().map(|own| Self::new(home, store.clone(), own, settings, None)).collect()
    }

    /// For turns that are stored already. Those that still wait go on waiting for the configured shadows.
    pub async fn for_stored(
        home: &Home,
        store: Store,
        settings: &ShadowSettings,
        model: Model,
        filter: Filter,
    ) -> Result<Self> {
        store.forget_errors(&model.to_string(), &filter).await?;
        Self::new(home, store, settings.clone().with_model(Some(model)), settings, Some(filter))
    }

    /// Replays a few pairs and returns how many. If the shadow is unavailable they go on waiting.
    pub async fn step(&self) -> Result<usize> {
        let (name, is_language) =
            (self.settings.model.to_string(), matches!(self.settings.model, Model::Language { .. }));
        let (most, after) = (if is_language { 1 } else { LOCAL_JOBS_PER_STEP }, self.stuck_at.load(Ordering::Relaxed));
        let mut jobs = self.store.claim(&self.work, after, most).await?;
        if jobs.is_empty() && self.stuck_at.swap(0, Ordering::Relaxed) > 0 {
            jobs = self.store.claim(&self.work, 0, most).await?;
        }
        let Some(first) = jobs.first() else { return Ok(0) };
        let turn = first.turn;
        let questions = case(first).questions().into_iter().filter(|_| is_language && self.work.stored.is_none());
        let questions: Vec<String> = questions
            .map(|(text, is_forced)| memo::question(&identity(&self.settings), &first.catalog, &text, is_forced))
            .collect();
        let (outlook, answers) = (self.outlook().await?, self.store.answers(&questions).await?);
        let mut batch =
            Batch { settings: self.settings.clone(), outlook, answers, usage: Usage::default(), done: Vec::new() };
        let shadow = self.shadow.clone();
        let replay_all = move || {
            let outcome = batch.run(jobs, &mut shadow.lock().unwrap_or_else(PoisonError::into_inner));
            (batch, outcome)
        };
        let (batch, outcome) = tokio::task::spawn_blocking(replay_all).await?;
        if batch.usage.requests > 0 {
            self.store.note_spending(&name, batch.usage, &batch.answers).await?;
        }
        self.store.finish(&self.work, &batch.done).await?;
        if let Err(problem) = outcome {
            self.stuck_at.store(turn, Ordering::Relaxed);
            self.store.release(&self.work.owner).await?;
            self.store.note_shadow(&name, Some(&problem.to_string())).await?;
            return Err(problem.into());
        }
        if batch.done.iter().any(|(_, replay)| replay.result.is_ok()) {
            self.store.note_shadow(&name, None).await?;
        }
        Ok(batch.done.len())
    }

    async fn outlook(&self) -> Result<Option<Outlook>> {
        let Some(limit) = self.settings.budget().filter(|_| self.work.stored.is_none()) else { return Ok(None) };
        let now = system::now();
        let (called, silent) = (self.store.demand(true, now).await?, self.store.demand(false, now).await?);
        Ok(Some(Outlook {
            limit,
            spent: self.store.spent(&self.work.shadow, now).await?,
            turn_cost: self.settings.samples.into(),
            called,
            silent,
            now,
        }))
    }

    pub async fn backlog(&self) -> Result<i64> {
        self.store.backlog_of(&self.work).await
    }

    /// Replays all of its pairs, with the help of any other worker. Returns its own share.
    pub async fn drain(&self, progress: impl Fn(usize)) -> Result<usize> {
        let mut replayed = 0;
        loop {
            match self.step().await? {
                0 if self.backlog().await? == 0 => return Ok(replayed),
                0 => tokio::time::sleep(Duration::from_millis(50)).await,
                count => {
                    progress(count);
                    replayed += count;
                }
            }
        }
    }
}

/// Ends every open turn, and has each shadow replay all that wait. Returns the most that one of them replayed.
pub async fn work_off(home: &Home, store: &Store, settings: &ShadowSettings) -> Result<usize> {
    store.take_in().await?;
    store.settle(Millis::MAX).await?;
    let team = Worker::team(home, store, settings).await?;
    join_all(team.iter().map(|worker| worker.drain(drop)))
        .await
        .into_iter()
        .try_fold(0, |most, replayed| Ok(most.max(replayed?)))
}

impl Drop for Worker {
    /// A blocking HTTP client must not be dropped on a runtime's thread.
    fn drop(&mut self) {
        let shadow = std::mem::take(&mut self.shadow);
        std::thread::spawn(move || drop(shadow));
    }
}

/// What a stored answer depends on. Behind a `base_url`, an id may say nothing of the model.
fn identity(settings: &ShadowSettings) -> String {
    format!("{} {} {}", settings.model, settings.samples, settings.base_url.as_deref().unwrap_or_default())
}

fn case(job: &Job) -> Case<'_> {
    Case {
        catalog: &job.catalog,
        text: &job.text,
        previous: job.previous.as_deref(),
        route: job.route,
        calls: &job.calls,
    }
}

impl Batch {
    fn run(&mut self, jobs: Vec<Job>, shadow: &mut Option<Box<dyn Shadow>>) -> Result<(), ShadowError> {
        let outcome =
            jobs.into_iter().try_for_each(|job| self.replay(&job, shadow).map(|replay| self.done.push((job, replay))));
        self.usage = shadow.as_mut().map(|shadow| shadow.take_usage()).unwrap_or_default();
        // It is loaded afresh next time, and so finds a key that has been corrected since.
        outcome.inspect_err(|_| *shadow = None)
    }

    fn replay(&mut self, job: &Job, shadow: &mut Option<Box<dyn Shadow>>) -> Result<Replay, ShadowError> {
        let model = self.settings.model.to_string();
        let wanted = self.settings.sampling.chance(job.route);
        let chance = self.outlook.map_or(wanted, |outlook| wanted.min(outlook.chance(job.route)));
        let skipped = |skip| Replay { shadow: model.clone(), chance, pick: None, is_flaky: false, result: Err(skip) };
        if !is_sampled(&job.name, chance) {
            return Ok(skipped(if is_sampled(&job.name, wanted) { Skip::Budget } else { Skip::NotSampled }));
        }
        let shadow = match shadow {
            Some(shadow) => shadow,
            unloaded => unloaded.insert(self.settings.model.load(&self.settings)?),
        };
        shadow.allow(self.outlook.map(|outlook| outlook.limit.requests.saturating_sub(outlook.spent.requests)));
        let mut memo = Memo { shadow: shadow.as_mut(), model: &identity(&self.settings), answers: &mut self.answers };
        // One text that a model cannot digest must not hold up all that wait behind it.
        let judged = catch_unwind(AssertUnwindSafe(|| judge(&mut memo, &case(job))));
        match judged.unwrap_or_else(|_| Err(ShadowError::Failed("it panicked".into()))) {
            Ok((answer, verdict)) => Ok(Replay {
                pick: answer.pick.tool().map(Into::into),
                is_flaky: answer.is_flaky,
                result: Ok(verdict),
                ..skipped(Skip::Error)
            }),
            Err(ShadowError::OverBudget) => Ok(skipped(Skip::Budget)),
            Err(error @ ShadowError::Failed(_)) => {
                tracing::warn!("{error}");
                Ok(skipped(Skip::Error))
            }
            Err(unavailable) => Err(unavailable),
        }
    }
}
