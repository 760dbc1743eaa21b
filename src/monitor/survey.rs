//! What the metrics and the notice take from a report: each server's use, and the findings that wait.
//!
//! A report reads the whole window, so the monitor makes one only while somebody reads these, only after a change, and
//! only within an allowance of CPU time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result, anyhow};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::{LONGEST_STEP, Monitor, notice};
use crate::config::parse::Period;
use crate::config::{Home, Settings};
use crate::report::findings::Kind;
use crate::routing::stats::usage::Usage;
use crate::routing::{Millis, SECOND};
use crate::store::{Filter, Store, fault};
use crate::system;

/// Turns leave the window though nothing is written, so it is taken to move in this many steps. A week's are hours.
const WINDOW_STEPS: Millis = 7 * 24;
const LEAST_REST: Duration = Duration::from_secs(2);
/// A survey is followed by a rest of this many times its cost.
const REST_FOR_COST: u32 = 50;
/// Over a longer time, surveys get a second of CPU time in an hour.
const TIME_FOR_COST: u32 = 3600;
const HOUR: Duration = Duration::from_secs(3600);

pub struct Survey {
    pub usage: BTreeMap<String, Usage>,
    /// Those that are neither dismissed nor set apart.
    pub findings: Vec<Found>,
}

pub struct Found {
    pub id: String,
    pub server: String,
    pub kind: Kind,
}

impl Survey {
    /// Surveys the window, and leaves the new findings for a hook to tell of.
    pub async fn make(home: &Home, store: &Store, settings: &Settings) -> Result<Self> {
        let filter = Filter { since: system::before(settings.monitor.window), ..Filter::default() };
        let (report, _) =
            super::report(home, store, &settings.shadow, filter, Period::Last(settings.monitor.window)).await?;
        let usage = report.servers.into_iter().map(|server| (server.server, server.usage)).collect();
        let findings: Vec<Found> =
            report.findings.into_iter().map(|one| Found { id: one.id, server: one.server, kind: one.kind }).collect();
        if settings.monitor.notice
            && let Err(error) = notice::leave(home, &findings, system::now())
        {
            tracing::warn!("no hook can tell of new findings: {error:#}");
        }
        Ok(Self { usage, findings })
    }
}

/// A monitor's latest survey.
#[derive(Default)]
pub struct Surveys {
    state: Mutex<State>,
    asked: Notify,
}

#[derive(Default)]
struct State {
    latest: Option<(Marks, Arc<Survey>)>,
    wanted_until: Option<Instant>,
    allowance: Allowance,
}

/// While these stay the same, so does a survey.
#[derive(PartialEq)]
struct Marks {
    store: Vec<i64>,
    window_step: Millis,
    /// When `apply` last acted on a finding, or took that back.
    applied_at: Option<SystemTime>,
}

impl Surveys {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Never waits. From now on surveys are kept up for a reader who comes back after about `interval`.
    pub fn latest(&self, interval: Duration) -> Option<Arc<Survey>> {
        let mut state = self.state();
        state.wanted_until = state.wanted_until.max(Instant::now().checked_add(interval.saturating_add(HOUR)));
        self.asked.notify_one();
        state.latest.as_ref().map(|(_, survey)| survey.clone())
    }

    /// Gives the time at which to look again, and the error if the survey failed. That one is paid for like any other.
    async fn attempt(
        &self,
        survey: impl Future<Output = Result<Option<(Marks, Arc<Survey>)>>>,
    ) -> (Instant, Option<Error>) {
        let (began, cpu_before) = (Instant::now(), system::cpu_time());
        let hung = |_| Err(anyhow!("the store gave no answer, so a survey was given up"));
        let outcome = timeout(LONGEST_STEP, survey).await.unwrap_or_else(hung);
        let (mut state, now) = (self.state(), Instant::now());
        let (latest, error) = match outcome {
            Ok(None) => return (now + LEAST_REST, None),
            Ok(latest) => (latest, None),
            Err(error) => (None, Some(error)),
        };
        state.latest = latest;
        // The process's CPU time includes other threads' work, and the time that has passed includes waiting.
        let cost = system::cpu_time().saturating_sub(cpu_before).min(now - began);
        (state.allowance.spend(cost, now).max(now + LEAST_REST), error)
    }

    /// A survey that is not kept up is dropped, so that a later reader does not take it for the present.
    async fn until_wanted(&self) {
        while self.state().wanted_until.is_none_or(|until| until < Instant::now()) {
            self.state().latest = None;
            self.asked.notified().await;
        }
    }
}

#[derive(Default)]
struct Allowance {
    /// When the surveys so far will have been paid for.
    paid_at: Option<Instant>,
}

impl Allowance {
    /// Gives the time at which the next survey may begin. An hour's allowance may be spent in advance.
    fn spend(&mut self, cost: Duration, now: Instant) -> Instant {
        let paid_at = self.paid_at.unwrap_or(now).max(now) + cost * TIME_FOR_COST;
        self.paid_at = Some(paid_at);
        now + (cost * REST_FOR_COST).max((paid_at - now).saturating_sub(HOUR))
    }
}

impl Monitor {
    pub(super) async fn keep_surveying(&self) {
        let (mut beats, mut last_failure) = (self.pulse.listen(), None);
        loop {
            if !self.settings.monitor.notice {
                self.surveys.until_wanted().await;
            }
            let (next_at, error) = self.surveys.attempt(self.survey_if_changed()).await;
            let failure = error.inspect(|error| _ = fault::note(&self.home, error)).map(|error| fault::explain(&error));
            if let Some(message) = &failure
                && failure != last_failure
            {
                tracing::error!("{message}");
            }
            last_failure = failure;
            sleep_until(next_at).await;
            let _ = beats.changed().await;
        }
    }

    async fn survey_if_changed(&self) -> Result<Option<(Marks, Arc<Survey>)>> {
        let marks = Marks {
            store: self.store.change_marks().await?,
            window_step: system::now() / (self.settings.monitor.window / WINDOW_STEPS).max(SECOND),
            applied_at: self.home.applied().metadata().and_then(|file| file.modified()).ok(),
        };
        if self.surveys.state().latest.as_ref().is_some_and(|(known, _)| *known == marks) {
            return Ok(None);
        }
        Ok(Some((marks, Arc::new(self.survey_aside().await?))))
    }

    /// Intake and scrapes share one thread, so a survey gets another.
    async fn survey_aside(&self) -> Result<Survey> {
        let (home, store, settings) = (self.home.clone(), self.store.clone(), self.settings.clone());
        let (mut done, survey) = oneshot::channel();
        let work = move || {
            tokio::runtime::Handle::current().block_on(async {
                tokio::select! {
                    biased;
                    () = done.closed() => {}
                    survey = Survey::make(&home, &store, &settings) => drop(done.send(survey)),
                }
            })
        };
        tokio::task::spawn_blocking(work);
        survey.await?
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[tokio::test]
    async fn a_survey_that_fails_is_paid_for() {
        let (began, cost) = (Instant::now(), Duration::from_millis(100));
        let failing = async {
            let (began, cpu_before) = (Instant::now(), system::cpu_time());
            while began.elapsed() < cost || system::cpu_time() < cpu_before + cost {}
            Err(anyhow!("broken"))
        };
        let (next_at, error) = Surveys::default().attempt(failing).await;
        assert!(error.is_some() && next_at >= began + cost * REST_FOR_COST);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn surveys_keep_within_both_shares_of_the_time(costs in prop::collection::vec(0..2000u64, 1..200)) {
            let (start, mut allowance) = (Instant::now(), Allowance::default());
            let (mut now, mut spent) = (start, Duration::ZERO);
            for cost in costs.into_iter().map(Duration::from_millis) {
                spent += cost;
                now = allowance.spend(cost, now);
                prop_assert!(spent * 50 <= now - start && spent <= Duration::from_secs(1) + (now - start) / 3600);
                prop_assert!(now - start <= spent * 3600);
            }
        }
    }
}
