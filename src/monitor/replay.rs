//! The worker that puts waiting turns to the shadow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::join_all;

use super::batch::{Batch, Models};
use super::lessons::Lessons;
use super::queue::{Lot, Queue};
use crate::config::{Home, Model, Settings, ShadowSettings};
use crate::routing::judge::batching::{Estimate, pack};
use crate::routing::judge::budget::{Demand, Draw, Outlook};
use crate::routing::judge::jobs::Job;
use crate::routing::judge::judging::TURNS_AT_ONCE;
use crate::routing::judge::sampling::Sampling;
use crate::routing::judge::{Assignment, Scope};
use crate::routing::model::local::Local;
use crate::routing::model::records::Key;
use crate::routing::stats::rollup::Unread;
use crate::routing::{MINUTE, Millis, SECOND};
use crate::shadow::{Allowance, ShadowError, language};
use crate::store::examples::Stamp;
use crate::store::work::LEASE;
use crate::store::{Filter, Store};
use crate::system::locks::Presence;
use crate::system::{self, unique_id};

const RECOUNT: Duration = Duration::from_secs(10);
/// The encoder loads again in under a second, and takes most of the monitor's memory.
const KEPT_LOADED: Duration = Duration::from_secs(60);
const TIME_TO_ASK: Duration = Duration::from_secs(4 * 60);
const RENEWAL: Millis = LEASE / 4;
const LONGEST_STEP: Millis = 10 * MINUTE;
/// With this many turns in the queue, none waits for its batch to fill.
const LONGEST_QUEUE: usize = 50_000;
/// A shadow's first requests do not wait either, so that a new user sees verdicts at once.
const FIRST_REQUESTS: i64 = 3;

pub struct Worker {
    home: Home,
    store: Store,
    work: Assignment,
    _presence: Presence,
    settings: ShadowSettings,
    /// The start of the period in which the worker looks for turns that are stored already.
    since: Millis,
    /// What the shadow lacked of the stored turns is known from the first step on.
    unread: Option<Unread>,
    /// Whether batches go without waiting to fill.
    is_hurried: bool,
    is_past_first_requests: bool,
    /// A language model's turns. Other shadows take theirs in order.
    queue: Queue,
    /// Such a shadow leases only turns after this one, until there are none. It is the last stored turn that was read,
    /// or the last turn that the shadow was unavailable for, in case the fault was that turn's.
    cursor: Key,
    /// Every stored turn before this one has been read, so that none of them has a weight any more.
    unweighted_until: Key,
    demand: Option<(Instant, Demand)>,
    models: Arc<Mutex<Models>>,
    /// The examples that the models have.
    taught: Stamp,
    /// When the models were last given a turn, while they are loaded.
    last_used: Option<Instant>,
}

impl Worker {
    fn new(
        home: &Home,
        store: &Store,
        settings: ShadowSettings,
        all: &ShadowSettings,
        scope: Scope,
        since: Millis,
    ) -> Result<Self> {
        let all_shadows = all.models().map(Model::to_string).collect();
        let work = Assignment {
            owner: unique_id(),
            shadow: settings.model.to_string(),
            all_shadows,
            scope,
            begun: system::now(),
            taught_at: 0,
        };
        Ok(Self {
            home: home.clone(),
            store: store.clone(),
            _presence: Presence::announce(&home.presences(), &work.owner)?,
            work,
            settings: settings.with_vectors_in(home),
            since,
            unread: None,
            is_hurried: false,
            is_past_first_requests: false,
            queue: Queue::default(),
            cursor: 0,
            unweighted_until: 0,
            demand: None,
            models: Arc::default(),
            taught: Stamp::default(),
            last_used: None,
        })
    }

    /// One for each shadow, so that one that is slow or paused holds up no other. Each also takes the turns since
    /// `since` that it has not judged.
    pub async fn team(home: &Home, store: &Store, settings: &ShadowSettings, since: Millis) -> Result<Vec<Self>> {
        store.end_waits(&settings.models().map(Model::to_string).collect::<Vec<_>>()).await?;
        settings.each().map(|own| Self::new(home, store, own, settings, Scope::Waiting, since)).collect()
    }

    /// For turns that are stored already. Those that still wait go on waiting for the configured shadows.
    pub fn for_stored(
        home: &Home,
        store: &Store,
        settings: &ShadowSettings,
        model: Model,
        filter: Filter,
    ) -> Result<Self> {
        let (sampling, since) = (Sampling { called: 1.0, silent: 1.0 }, filter.since);
        let own = ShadowSettings { sampling, servers: Vec::new(), ..settings.clone().with_model(Some(model)) };
        Self::new(home, store, own, settings, Scope::Stored(filter), since)
    }

    fn is_live(&self) -> bool {
        matches!(self.work.scope, Scope::Waiting)
    }

    fn is_language_model(&self) -> bool {
        self.settings.model.provider().is_some()
    }

    /// Has the stored turns that the shadow has not judged wait for it, once, and returns the gaps in them.
    pub async fn catch_up(&mut self) -> Result<&Unread> {
        if self.unread.is_none() {
            let (shadow, since, mut unread) = (&self.work.shadow, self.since, Unread::default());
            let may_see = |host: Option<&str>| self.settings.may_see(host);
            self.store.each_rollup(since, |rollup| rollup.add_unread(shadow, may_see, since, &mut unread)).await?;
            let mut keys = std::mem::take(&mut unread.keys);
            if self.is_live() {
                keys.sort_unstable();
                keys.dedup();
                self.store.call_back(shadow, &keys).await?;
            }
            self.unread = Some(unread);
        }
        Ok(self.unread.get_or_insert_default())
    }

    /// Reads the examples if they have changed. With new written ones, a turn that was unsure may be settled.
    async fn study(&mut self) -> Result<()> {
        if !self.settings.model.learns() {
            return Ok(());
        }
        let stamp = self.store.examples_stamp().await?;
        if stamp == self.taught {
            return Ok(());
        }
        let lessons = Lessons::read(&self.store).await?;
        self.models.clear_poison();
        // The models are busy only with a step that was given up, and then the next one tries again.
        let Ok(()) = self.models.try_lock().map(|mut models| models.take_lessons(lessons)) else { return Ok(()) };
        if stamp.written_at > self.taught.written_at {
            if self.is_live() {
                self.store.call_back_unsure(&self.work.shadow, self.since).await?;
            }
            // More turns may have lost their words since the gaps were found.
            self.unread = None;
        }
        (self.taught, self.work.taught_at) = (stamp, stamp.written_at);
        Ok(())
    }

    async fn batch(&mut self, jobs: Vec<Job>) -> Result<Batch> {
        // An exclusion holds from now on, and not only once the monitor has been restarted.
        let current = Settings::load(&self.home).context("turns wait until the settings can be read")?;
        self.catch_up().await?;
        let batch = Batch::new(self.settings.clone(), &current, &self.work, jobs, self.unread.get_or_insert_default());
        if self.settings.servers.is_empty() {
            return Ok(batch);
        }
        Ok(self.with_models(batch, Batch::leave_out_unrelated).await?.0)
    }

    async fn with_models<T: Send + 'static>(
        &mut self,
        mut batch: Batch,
        work: impl FnOnce(&mut Batch, &mut Models) -> T + Send + 'static,
    ) -> Result<(Batch, T)> {
        self.last_used = Some(Instant::now());
        let models = self.models.clone();
        let mut working = tokio::task::spawn_blocking(move || {
            let outcome = work(&mut batch, &mut models.lock().unwrap_or_else(PoisonError::into_inner));
            (batch, outcome)
        });
        // A worker that hangs stops renewing its leases, and so loses its turns to the others.
        for _ in 0..LONGEST_STEP / RENEWAL {
            match tokio::time::timeout(Duration::from_millis(RENEWAL.unsigned_abs()), &mut working).await {
                Ok(done) => return Ok(done?),
                // If the store is away for long, the answer is asked for again. It is still stored once.
                Err(_) => drop(self.store.renew(&self.work.owner).await),
            }
        }
        Ok(working.await?)
    }

    /// Puts a few turns to the shadow and returns how many. If the shadow is unavailable they go on waiting.
    pub async fn step(&mut self) -> Result<usize> {
        self.study().await?;
        self.catch_up().await?;
        let done = if self.is_language_model() { self.step_in_queue().await? } else { self.step_in_order().await? };
        if done == 0
            && let Ok(mut models) = self.models.try_lock()
            && self.last_used.take_if(|used| used.elapsed() > KEPT_LOADED).is_some()
        {
            models.unload_encoders(&self.settings.model);
        }
        Ok(done)
    }

    async fn step_in_order(&mut self) -> Result<usize> {
        let most = match self.settings.model {
            Model::Local(Local::Lexical) => 1000,
            Model::Local(_) | Model::Encoder(_) => 128,
            _ => 32,
        };
        let mut jobs = self.store.lease_next(&self.work, self.cursor, most).await?;
        if jobs.is_empty() && self.cursor > 0 {
            self.cursor = 0;
            jobs = self.store.lease_next(&self.work, 0, most).await?;
        }
        let keys: Vec<Key> = jobs.iter().map(|job| job.ticket.key).collect();
        let (Some(&first), Some(&last)) = (keys.first(), keys.last()) else { return Ok(0) };
        let is_answered = self.replay(jobs, Draw::SURE, None).await.inspect_err(|_| self.cursor = first)?;
        if is_answered && !self.is_live() {
            self.cursor = last;
            self.end_sampling_before(last).await?;
        }
        Ok(keys.len())
    }

    async fn step_in_queue(&mut self) -> Result<usize> {
        if !self.queue.has_plan() {
            let left_out = self.fill_queue().await?;
            let (size, due) = (self.settings.batch_size(), self.due().await?);
            if left_out > 0 || !self.queue.has_ready(size, due) {
                return Ok(left_out);
            }
            let outlook = self.outlook().await?;
            self.queue.plan(size, due, outlook.as_ref());
        }
        while let Some(lot) = self.queue.next() {
            let jobs = self.store.lease(&self.work, &lot.keys).await?;
            if !jobs.is_empty() {
                return self.replay_lot(lot, jobs).await;
            }
        }
        Ok(0)
    }

    async fn replay_lot(&mut self, lot: Lot, jobs: Vec<Job>) -> Result<usize> {
        let (count, outlook) = (jobs.len(), self.outlook().await?);
        let is_answered = match self.replay(jobs, lot.draw, outlook).await {
            Ok(is_answered) => is_answered,
            Err(error) => {
                self.queue.note_setback(lot);
                let is_out_of_time = matches!(error.downcast_ref(), Some(ShadowError::OutOfTime));
                return if is_out_of_time { Ok(0) } else { Err(error) };
            }
        };
        self.queue.note_done(&lot.keys, is_answered);
        if let Some(outlook) = self.outlook().await? {
            self.queue.drop_plan_unless_within(&outlook);
        }
        if is_answered && let Some(&first_unread) = self.queue.slots.keys().next().or(lot.keys.iter().max()) {
            self.end_sampling_before(first_unread).await?;
        }
        Ok(count)
    }

    /// Queues the turns that have come. Those that the shadow is not to be sent are done at once, and their number is returned.
    async fn fill_queue(&mut self) -> Result<usize> {
        let waiting = self.store.wanted(&self.work, 0, LONGEST_QUEUE).await?;
        let (new, mut left_out) = (self.queue.keep_only(&waiting), 0);
        for keys in new.chunks(TURNS_AT_ONCE) {
            let batch = self.batch(self.store.peek(&self.work, keys).await?).await?;
            self.queue.slots.extend(batch.turns.iter().map(|turn| (turn.ticket.key, turn.slot())));
            if !batch.done.is_empty() {
                let keys: Vec<Key> = batch.done.iter().map(|(ticket, _)| ticket.key).collect();
                left_out += self.store.lease(&self.work, &keys).await?.len();
                self.store.finish(&self.work, &batch.done).await?;
            }
        }
        Ok(left_out)
    }

    /// The turns from this time or before go now, whether or not their batches are full.
    async fn due(&mut self) -> Result<Millis> {
        let waiting = self.queue.slots.len();
        if waiting > 0 && !self.is_past_first_requests {
            self.is_past_first_requests = self.store.requests_of(&self.work.shadow).await? >= FIRST_REQUESTS;
        }
        let is_hurried = self.is_hurried || !self.is_past_first_requests || waiting >= LONGEST_QUEUE;
        Ok(if is_hurried { Millis::MAX } else { system::before(self.settings.batch_wait) })
    }

    /// How long it is until a batch that is not full goes.
    pub fn time_to_next_batch(&self) -> Duration {
        let Some(oldest) = self.queue.slots.values().map(|slot| slot.at).min() else { return Duration::MAX };
        let left = oldest.saturating_add(self.settings.batch_wait) - system::now();
        Duration::from_millis(left.max(SECOND).unsigned_abs())
    }

    /// Stores the shadow's readings of the leased turns, and returns whether it answered on any.
    async fn replay(&mut self, jobs: Vec<Job>, draw: Draw, outlook: Option<Outlook>) -> Result<bool> {
        let mut batch = self.batch(jobs).await?;
        let name = &self.work.shadow.clone();
        batch.apply(draw);
        if self.is_live() && self.is_language_model() {
            batch.answers = self.store.answers(&batch.answer_names()).await?;
        }
        // If the process is killed during a request, that request has been paid for.
        let deposit = if batch.turns.is_empty() { None } else { outlook };
        if let Some(Outlook { now, samples, .. }) = deposit {
            self.store.hold_requests(name, now, samples.into()).await?;
        }
        // The monitor gives up a step that takes very long, so one stores what it has well before that.
        let deadline = self.is_live().then(|| Instant::now() + TIME_TO_ASK);
        let allowance = Allowance { spend: outlook.map(|outlook| outlook.left()), deadline };
        let (batch, outcome) = self.with_models(batch, move |batch, models| batch.run(models, allowance)).await?;
        if batch.usage.requests > 0 {
            self.store.note_spending(name, batch.usage, &batch.answers).await?;
        }
        if let Some(Outlook { now, samples, .. }) = deposit {
            self.store.hold_requests(name, now, -i64::from(samples)).await?;
        }
        self.store.finish(&self.work, &batch.done).await?;
        if let Err(problem) = outcome {
            if !matches!(problem, ShadowError::OutOfTime) {
                self.store.note_shadow(name, Some(&problem.to_string())).await?;
            }
            return Err(problem.into());
        }
        let is_answered = batch.done.iter().any(|(_, reading)| reading.answer.is_ok());
        if is_answered {
            self.store.note_shadow(name, None).await?;
        }
        Ok(is_answered)
    }

    /// What the worker's turns would take, with each asked about once. Where `wait` is given, turns that are further apart than
    /// that share no request, as in live traffic. It needs no key, and changes nothing.
    pub async fn estimate(&mut self, wait: Option<Millis>) -> Result<Estimate> {
        self.study().await?;
        let keys = self.store.wanted(&self.work, 0, usize::MAX).await?;
        if !self.is_language_model() {
            return Ok(Estimate { turns: keys.len() as u64, ..Estimate::default() });
        }
        let (mut slots, mut shared_bytes, mut bytes) = (Vec::new(), HashMap::new(), 0);
        for keys in keys.chunks(TURNS_AT_ONCE) {
            for turn in self.batch(self.store.peek(&self.work, keys).await?).await?.turns {
                let (shared, own) = language::request_size(self.settings.question, &turn.question);
                shared_bytes.insert(turn.ticket.key, shared);
                bytes += own;
                slots.push(turn.slot());
            }
        }
        let batches = pack(&slots, self.settings.batch_size(), |slot| wait.map(|wait| slot.at / wait.max(1)));
        bytes += batches.iter().map(|batch| shared_bytes[&batch[0].key]).sum::<u64>();
        Ok(Estimate { turns: slots.len() as u64, requests: batches.len() as u64, bytes })
    }

    async fn end_sampling_before(&mut self, turn: Key) -> Result<()> {
        if !self.is_live() && turn > self.unweighted_until {
            let sample_kept = self.catch_up().await?.sampled_until;
            self.store.end_sampling(&self.work, self.unweighted_until..turn, sample_kept).await?;
            self.unweighted_until = turn;
        }
        Ok(())
    }

    async fn outlook(&mut self) -> Result<Option<Outlook>> {
        let (Some(limit), Scope::Waiting) = (self.settings.budget(), &self.work.scope) else { return Ok(None) };
        let now = system::now();
        let last_day = match self.demand {
            Some((counted_at, demand)) if counted_at.elapsed() < RECOUNT => demand,
            _ => self.demand.insert((Instant::now(), self.store.demand(&self.settings.servers, now).await?)).1,
        };
        let spent = self.store.spent(&self.work.shadow, now).await?;
        let queued = self.queue.slots.len();
        let unqueued = if queued < LONGEST_QUEUE { 0 } else { self.backlog().await?.saturating_sub(queued as u64) };
        Ok(Some(Outlook { limit, spent, samples: self.settings.samples, last_day, unqueued, now }))
    }

    pub async fn backlog(&self) -> Result<u64> {
        Ok(self.store.wanted(&self.work, 0, usize::MAX).await?.len() as u64)
    }

    /// Reads all of its turns, with the help of any other worker. Returns its own share.
    pub async fn drain(&mut self, progress: impl Fn(usize)) -> Result<usize> {
        let mut replayed = 0;
        self.is_hurried = true;
        loop {
            match self.step().await? {
                0 if self.backlog().await? == 0 => break,
                0 => tokio::time::sleep(Duration::from_millis(50)).await,
                count => {
                    progress(count);
                    replayed += count;
                }
            }
        }
        // Unless the shadow has answered, the sample must go on standing for the rest.
        if self.unweighted_until > 0 {
            self.end_sampling_before(Key::MAX).await?;
        }
        Ok(replayed)
    }
}

/// Ends every open turn, and has each shadow replay all that wait. Returns the most that one of them replayed.
pub async fn work_off(home: &Home, store: &Store, settings: &ShadowSettings, since: Millis) -> Result<usize> {
    let mut team = Worker::team(home, store, settings, since).await?;
    // New turns wait for every shadow anyway, so the workers look through the store before those are in it.
    for worker in &mut team {
        worker.study().await?;
        worker.catch_up().await?;
    }
    store.take_in().await?;
    store.settle(Millis::MAX).await?;
    let shares = join_all(team.iter_mut().map(|worker| worker.drain(drop))).await;
    let most = shares.into_iter().try_fold(0, |most, replayed| anyhow::Ok(most.max(replayed?)))?;
    store.settle_verdicts(Millis::MAX).await?;
    store.roll_up(0).await.map(|()| most)
}

/// Sends the batches that wait to fill.
pub async fn send_batches(home: &Home, store: &Store, settings: &ShadowSettings, since: Millis) -> Result<()> {
    for mut worker in Worker::team(home, store, settings, since).await? {
        if worker.settings.batch_size() > 1 {
            worker.drain(drop).await?;
        }
    }
    Ok(())
}

impl Drop for Worker {
    /// A blocking HTTP client must not be dropped on a runtime's thread.
    fn drop(&mut self) {
        let models = std::mem::take(&mut self.models);
        let dropping = std::thread::spawn(move || drop(models));
        // A router is a process, which must not outlive this one.
        if matches!(self.settings.model, Model::Command(_)) {
            let _ = dropping.join();
        }
    }
}
