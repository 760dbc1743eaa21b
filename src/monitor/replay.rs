//! The worker that puts waiting turns to the shadow.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::join_all;

use super::batch::{Batch, Models};
use crate::config::Model;
use crate::config::{Home, Settings, ShadowSettings};
use crate::routing::budget::{Demand, Outlook};
use crate::routing::replays::{Assignment, Scope};
use crate::routing::sampling::Sampling;
use crate::routing::{MINUTE, Millis};
use crate::store::work::{Claim, LEASE};
use crate::store::{Filter, Store};
use crate::system::locks::Presence;
use crate::system::{self, unique_id};

/// With more turns in a day than this, they are counted every so often and not for each replay.
const BUSY: u64 = 2000;
const RECOUNT: Duration = Duration::from_secs(10);
/// The encoder loads again in under a second, and takes most of the monitor's memory.
const KEPT_LOADED: Duration = Duration::from_secs(60);
const RENEWAL: Millis = LEASE / 4;
const LONGEST_STEP: Millis = 10 * MINUTE;

pub struct Worker {
    home: Home,
    store: Store,
    work: Assignment,
    _presence: Presence,
    settings: ShadowSettings,
    /// Only turns after this one are claimed, until there are none. It is the last stored turn that was read, or the last
    /// turn that the shadow was unavailable for, in case the fault was that turn's.
    cursor: Cell<i64>,
    /// Every stored turn before this one has been read, so that none of them has a weight any more.
    unweighted_until: Cell<i64>,
    demand: Cell<Option<(Instant, [Demand; 2])>>,
    models: Arc<Mutex<Models>>,
    /// When the models were last given a turn, while they are loaded.
    last_used: Cell<Option<Instant>>,
}

impl Worker {
    fn new(
        home: &Home,
        store: &Store,
        mut settings: ShadowSettings,
        all: &ShadowSettings,
        scope: Scope,
    ) -> Result<Self> {
        if !matches!(scope, Scope::Waiting) {
            (settings.sampling, settings.servers) = (Sampling { called: 1.0, silent: 1.0 }, Vec::new());
        }
        let all_shadows = all.models().map(Model::to_string).collect();
        let work = Assignment {
            owner: unique_id(),
            shadow: settings.model.to_string(),
            all_shadows,
            scope,
            begun: system::now(),
        };
        Ok(Self {
            home: home.clone(),
            store: store.clone(),
            _presence: Presence::announce(&home.presences(), &work.owner)?,
            work,
            settings,
            cursor: Cell::new(0),
            unweighted_until: Cell::new(0),
            demand: Cell::new(None),
            models: Arc::default(),
            last_used: Cell::new(None),
        })
    }

    /// One for each shadow, so that one that is slow or paused holds up no other. A shadow that costs nothing gets a
    /// second, for the turns since `since` that an earlier release has judged.
    pub async fn team(home: &Home, store: &Store, settings: &ShadowSettings, since: Millis) -> Result<Vec<Self>> {
        store.end_waits(&settings.models().map(Model::to_string).collect::<Vec<_>>()).await?;
        let mut team = Vec::new();
        for own in settings.each() {
            team.push(Self::new(home, store, own.clone(), settings, Scope::Waiting)?);
            if own.model.provider().is_none() {
                let second = Self::new(home, store, own, settings, Scope::Outdated(since))?;
                team.extend((second.backlog().await? > 0).then_some(second));
            }
        }
        Ok(team)
    }

    /// For turns that are stored already. Those that still wait go on waiting for the configured shadows.
    pub fn for_stored(
        home: &Home,
        store: &Store,
        settings: &ShadowSettings,
        model: Model,
        filter: Filter,
    ) -> Result<Self> {
        Self::new(home, store, settings.clone().with_model(Some(model)), settings, Scope::Stored(filter))
    }

    fn is_live(&self) -> bool {
        matches!(self.work.scope, Scope::Waiting)
    }

    /// Puts a few turns to the shadow and returns how many. If the shadow is unavailable they go on waiting.
    pub async fn step(&self) -> Result<usize> {
        let (name, mut claim) = (&self.work.shadow, self.claim().await?);
        let jobs = std::mem::take(&mut claim.jobs);
        let Some(first) = jobs.first().map(|job| job.ticket.key) else {
            self.unload_if_idle();
            return Ok(0);
        };
        self.last_used.set(Some(Instant::now()));
        // An exclusion holds from now on, and not only once the monitor has been restarted.
        let current = Settings::load(&self.home).context("turns wait until the settings can be read")?;
        let mut batch = Batch::new(self.settings.clone(), &current, jobs, self.outlook().await?);
        if self.is_live() {
            batch.answers = self.store.answers(&batch.answer_names()).await?;
        }
        // If the process is killed during a request, that request has been paid for.
        let deposit = batch.outlook.map(|outlook| (outlook.now, i64::from(outlook.samples)));
        if let Some((now, requests)) = deposit {
            self.store.hold_requests(name, now, requests).await?;
        }
        let models = self.models.clone();
        let read_all = move || {
            let outcome = batch.run(&mut models.lock().unwrap_or_else(PoisonError::into_inner));
            (batch, outcome)
        };
        let (batch, outcome) = self.with_leases_renewed(tokio::task::spawn_blocking(read_all)).await?;
        if batch.usage.requests > 0 {
            self.store.note_spending(name, batch.usage, &batch.answers).await?;
        }
        if let Some((now, requests)) = deposit {
            self.store.hold_requests(name, now, -requests).await?;
        }
        self.store.finish(&self.work, claim, &batch.done).await?;
        let last_answered =
            batch.done.iter().rfind(|(_, reading)| reading.answer.is_ok()).map(|(ticket, _)| ticket.key);
        if let Some(turn) = last_answered.filter(|_| !self.is_live()) {
            self.cursor.set(turn);
            self.end_sampling_before(turn).await?;
        }
        if let Err(problem) = outcome {
            self.cursor.set(first);
            self.store.release(&self.work.owner).await?;
            self.store.note_shadow(name, Some(&problem.to_string())).await?;
            return Err(problem.into());
        }
        if last_answered.is_some() {
            self.store.note_shadow(name, None).await?;
        }
        Ok(batch.done.len())
    }

    fn unload_if_idle(&self) {
        if self.last_used.get().is_some_and(|used| used.elapsed() > KEPT_LOADED)
            && let Ok(mut models) = self.models.try_lock()
        {
            self.last_used.set(None);
            models.unload_encoders(&self.settings.model);
        }
    }

    async fn end_sampling_before(&self, turn: i64) -> Result<()> {
        let from = self.unweighted_until.replace(turn.max(self.unweighted_until.get()));
        if matches!(self.work.scope, Scope::Stored(_)) {
            self.store.end_sampling(&self.work, from..turn).await
        } else {
            Ok(())
        }
    }

    /// Whether it will never have work again.
    pub async fn is_done(&self) -> Result<bool> {
        Ok(!self.is_live() && self.backlog().await? == 0)
    }

    /// A worker that hangs stops renewing, and so loses its turns to the others.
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

    async fn claim(&self) -> Result<Claim> {
        let most = match self.settings.model {
            // Each answer is stored, and paid for, as soon as it comes.
            Model::Language { .. } => 1,
            Model::Command(_) => 32,
            Model::Embedded(_) => 128,
            Model::Lexical => 1000,
        };
        let claim = self.store.claim(&self.work, self.cursor.get(), most).await?;
        if claim.jobs.is_empty() && self.cursor.take() > 0 {
            return self.store.claim(&self.work, 0, most).await;
        }
        Ok(claim)
    }

    async fn outlook(&self) -> Result<Option<Outlook>> {
        let Some(limit) = self.settings.budget().filter(|_| self.is_live()) else { return Ok(None) };
        let now = system::now();
        let known = self
            .demand
            .get()
            .filter(|(at, demand)| at.elapsed() < RECOUNT && demand.iter().any(|kind| kind.last_day > BUSY));
        let (at, [called, silent]) = match known {
            Some(known) => known,
            None => (Instant::now(), self.store.demand(&self.settings.servers, now).await?),
        };
        self.demand.set(Some((at, [called, silent])));
        Ok(Some(Outlook {
            limit,
            spent: self.store.spent(&self.work.shadow, now).await?,
            samples: self.settings.samples,
            suspect_share: 0.0,
            called,
            silent,
            now,
        }))
    }

    pub async fn backlog(&self) -> Result<i64> {
        self.store.backlog_of(&self.work).await
    }

    /// Reads all of its turns, with the help of any other worker. Returns its own share.
    pub async fn drain(&self, progress: impl Fn(usize)) -> Result<usize> {
        let mut replayed = 0;
        loop {
            match self.step().await? {
                0 if self.backlog().await? == 0 => {
                    // Unless the shadow has answered, the sample must go on standing for the rest.
                    let end = if self.unweighted_until.get() > 0 { i64::MAX } else { 0 };
                    return self.end_sampling_before(end).await.map(|()| replayed);
                }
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
pub async fn work_off(home: &Home, store: &Store, settings: &ShadowSettings, since: Millis) -> Result<usize> {
    store.take_in().await?;
    store.settle(Millis::MAX).await?;
    let team = Worker::team(home, store, settings, since).await?;
    let shares = join_all(team.iter().map(|worker| worker.drain(drop))).await;
    let most = shares.into_iter().try_fold(0, |most, replayed| anyhow::Ok(most.max(replayed?)))?;
    store.settle_verdicts(Millis::MAX).await?;
    store.roll_up(0).await.map(|()| most)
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
