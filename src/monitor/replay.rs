//! The worker that puts waiting pairs to the shadow.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;

use super::batch::Batch;
use crate::config::{Home, ShadowSettings};
use crate::routing::budget::{Demand, Outlook};
use crate::routing::sampling::Sampling;
use crate::routing::{MINUTE, Millis};
use crate::shadow::{Model, Shadow};
use crate::store::work::{Assignment, Job, LEASE};
use crate::store::{Filter, Store};
use crate::system::locks::Presence;
use crate::system::{self, unique_id};

/// A language model gets one at a time, so that each answer is stored, and paid for, as soon as it comes.
const LOCAL_JOBS_PER_STEP: i64 = 32;

/// With more turns in a day than this, they are counted every so often and not for each replay.
const BUSY: u64 = 2000;
const RECOUNT: Duration = Duration::from_secs(10);
const RENEWAL: Millis = LEASE / 4;
const LONGEST_STEP: Millis = 10 * MINUTE;

pub struct Worker {
    store: Store,
    work: Assignment,
    _presence: Presence,
    settings: ShadowSettings,
    /// The last turn that the shadow was unavailable for. Later ones go first, in case the fault was that turn's.
    stuck_at: Cell<i64>,
    is_sampled: Cell<bool>,
    demand: Cell<Option<(Instant, [Demand; 2])>>,
    /// Loaded when the first turn needs it.
    shadow: Arc<Mutex<Option<Box<dyn Shadow>>>>,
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
        let work = Assignment {
            owner: unique_id(),
            shadow: settings.model.to_string(),
            all_shadows,
            stored,
            begun: system::now(),
        };
        let presence = Presence::announce(&home.presences(), &work.owner)?;
        let settings = ShadowSettings { stops_early: work.stored.is_none(), ..settings };
        Ok(Self {
            store,
            work,
            _presence: presence,
            settings,
            stuck_at: Cell::new(0),
            is_sampled: Cell::new(true),
            demand: Cell::new(None),
            shadow: Arc::default(),
        })
    }

    /// One for each shadow, so that one that is slow or paused holds up no other.
    pub async fn team(home: &Home, store: &Store, settings: &ShadowSettings) -> Result<Vec<Self>> {
        store.end_waits(&settings.models().map(Model::to_string).collect::<Vec<_>>()).await?;
        settings.each().map(|own| Self::new(home, store.clone(), own, settings, None)).collect()
    }

    /// For turns that are stored already. Those that still wait go on waiting for the configured shadows.
    pub fn for_stored(
        home: &Home,
        store: Store,
        settings: &ShadowSettings,
        model: Model,
        filter: Filter,
    ) -> Result<Self> {
        let own = ShadowSettings { sampling: Sampling { called: 1.0, silent: 1.0 }, ..settings.clone() };
        Self::new(home, store, own.with_model(Some(model)), settings, Some(filter))
    }

    /// Replays a few pairs and returns how many. If the shadow is unavailable they go on waiting.
    pub async fn step(&self) -> Result<usize> {
        let (name, jobs) = (&self.work.shadow, self.claim().await?);
        let Some(turn) = jobs.first().map(|job| job.turn) else { return Ok(0) };
        let mut batch = Batch::new(self.settings.clone(), self.outlook().await?);
        if self.work.stored.is_none() {
            batch.answers = self.store.answers(&batch.questions(&jobs)).await?;
        }
        // If the process is killed during a request, that request has been paid for.
        let deposit = batch.outlook.map(|outlook| (outlook.now, outlook.turn_cost.cast_signed()));
        if let Some((now, requests)) = deposit {
            self.store.hold_requests(name, now, requests).await?;
        }
        let shadow = self.shadow.clone();
        let replay_all = move || {
            let outcome = batch.run(jobs, &mut shadow.lock().unwrap_or_else(PoisonError::into_inner));
            (batch, outcome)
        };
        let (batch, outcome) = self.with_leases_renewed(tokio::task::spawn_blocking(replay_all)).await?;
        if batch.usage.requests > 0 {
            self.store.note_spending(name, batch.usage, &batch.answers).await?;
        }
        if let Some((now, requests)) = deposit {
            self.store.hold_requests(name, now, -requests).await?;
        }
        let has_verdict = batch.done.iter().any(|(_, replay)| replay.result.is_ok());
        // Until the shadow has given one, the sample must go on standing for the rest.
        if let Some(filter) = self.work.stored.as_ref().filter(|_| has_verdict && self.is_sampled.take()) {
            self.store.end_sampling(name, filter).await?;
        }
        self.store.finish(&self.work, &batch.done).await?;
        if let Err(problem) = outcome {
            self.stuck_at.set(turn);
            self.store.release(&self.work.owner).await?;
            self.store.note_shadow(name, Some(&problem.to_string())).await?;
            return Err(problem.into());
        }
        if has_verdict {
            self.store.note_shadow(name, None).await?;
        }
        Ok(batch.done.len())
    }

    /// A worker that hangs stops renewing, and so loses its pairs to the others.
    async fn with_leases_renewed<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        for _ in 0..LONGEST_STEP / RENEWAL {
            match tokio::time::timeout(Duration::from_millis(RENEWAL.unsigned_abs()), &mut work).await {
                Ok(done) => return done,
                // If the store is away for long, the answer is asked for again. It is still stored once.
                Err(_) => drop(self.store.renew(&self.work.owner).await),
            }
        }
        work.await
    }

    async fn claim(&self) -> Result<Vec<Job>> {
        let most = if self.settings.model.provider().is_some() { 1 } else { LOCAL_JOBS_PER_STEP };
        let jobs = self.store.claim(&self.work, self.stuck_at.get(), most).await?;
        if jobs.is_empty() && self.stuck_at.take() > 0 {
            return self.store.claim(&self.work, 0, most).await;
        }
        Ok(jobs)
    }

    async fn outlook(&self) -> Result<Option<Outlook>> {
        let Some(limit) = self.settings.budget().filter(|_| self.work.stored.is_none()) else { return Ok(None) };
        let now = system::now();
        let known = self
            .demand
            .get()
            .filter(|(at, demand)| at.elapsed() < RECOUNT && demand.iter().any(|kind| kind.last_day > BUSY));
        let (at, [called, silent]) = match known {
            Some(known) => known,
            None => (Instant::now(), [self.store.demand(true, now).await?, self.store.demand(false, now).await?]),
        };
        self.demand.set(Some((at, [called, silent])));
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
