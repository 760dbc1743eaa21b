//! The worker that puts waiting pairs to the shadow.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

use crate::config::{Home, ShadowSettings};
use crate::routing::Millis;
use crate::routing::sampling::is_sampled;
use crate::routing::verdict::Skip;
use crate::shadow::judge::{Case, judge};
use crate::shadow::{Model, Shadow, ShadowError};
use crate::store::Store;
use crate::store::work::{Job, Replay};
use crate::system::locks::Presence;
use crate::system::unique_id;

const JOBS_PER_STEP: i64 = 32;

/// The shadow, which is loaded when the first turn needs it.
struct Bench {
    model: Model,
    settings: ShadowSettings,
    shadow: Option<Box<dyn Shadow>>,
}

pub struct Worker {
    store: Store,
    id: String,
    _presence: Presence,
    name: String,
    bench: Arc<Mutex<Bench>>,
}

impl Worker {
    pub fn new(home: &Home, store: Store, model: Model, settings: ShadowSettings) -> Result<Self> {
        let id = unique_id();
        let presence = Presence::announce(&home.presences(), &id)?;
        let name = model.to_string();
        Ok(Self {
            store,
            id,
            _presence: presence,
            name,
            bench: Arc::new(Mutex::new(Bench { model, settings, shadow: None })),
        })
    }

    /// Replays a few pairs and returns how many. If the shadow is unavailable they go on waiting.
    pub async fn step(&self) -> Result<usize> {
        let jobs = self.store.claim(&self.id, JOBS_PER_STEP).await?;
        if jobs.is_empty() {
            return Ok(0);
        }
        let bench = self.bench.clone();
        let replay_all = move || {
            let mut bench = bench.lock().unwrap_or_else(PoisonError::into_inner);
            let mut done = Vec::new();
            let outcome =
                jobs.into_iter().try_for_each(|job| bench.replay(&job).map(|replay| done.push((job, replay))));
            (done, outcome)
        };
        let (done, outcome) = tokio::task::spawn_blocking(replay_all).await?;
        self.store.finish(&self.id, &done).await?;
        if let Err(problem) = outcome {
            self.store.release(&self.id).await?;
            self.store.note_shadow(&self.name, Some(&problem.to_string())).await?;
            return Err(problem.into());
        }
        if done.iter().any(|(_, replay)| replay.result.is_ok()) {
            self.store.note_shadow(&self.name, None).await?;
        }
        Ok(done.len())
    }

    /// Ends every open turn and replays all that wait, with the help of any other worker. Returns its own share.
    pub async fn work_off(&self) -> Result<usize> {
        self.store.take_in().await?;
        self.store.settle(Millis::MAX).await?;
        let mut replayed = 0;
        while self.store.backlog().await? > 0 {
            match self.step().await? {
                0 => tokio::time::sleep(Duration::from_millis(50)).await,
                count => replayed += count,
            }
        }
        Ok(replayed)
    }
}

impl Bench {
    fn replay(&mut self, job: &Job) -> Result<Replay, ShadowError> {
        let chance = self.settings.sampling.chance(job.route);
        let skipped = |skip| Replay { shadow: self.model.to_string(), chance, pick: None, result: Err(skip) };
        if !is_sampled(&job.name, chance) {
            return Ok(skipped(Skip::NotSampled));
        }
        let shadow = match &mut self.shadow {
            Some(shadow) => shadow,
            unloaded => unloaded.insert(self.model.load(&self.settings)?),
        };
        let previous = job.previous.as_deref();
        let case = Case { catalog: &job.catalog, text: &job.text, previous, route: job.route, calls: &job.calls };
        // One text that a model cannot digest must not hold up all that wait behind it.
        let judged = catch_unwind(AssertUnwindSafe(|| judge(shadow.as_mut(), &case)));
        match judged.unwrap_or_else(|_| Err(ShadowError::Failed("it panicked".into()))) {
            Ok((pick, verdict)) => {
                Ok(Replay { pick: pick.tool().map(Into::into), result: Ok(verdict), ..skipped(Skip::Error) })
            }
            Err(error @ ShadowError::Failed(_)) => {
                tracing::warn!("{error}");
                Ok(skipped(Skip::Error))
            }
            Err(unavailable) => Err(unavailable),
        }
    }
}
