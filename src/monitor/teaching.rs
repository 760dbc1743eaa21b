//! Has a language model write the examples that tools lack. It is given tool lists, and nothing here reads a turn's words.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::lacking::{self, Lack};
use super::{LONGEST_PAUSE, LONGEST_STEP, Monitor};
use crate::config::{Home, Settings, ShadowSettings, pause};
use crate::eval::writing;
use crate::routing::judge::attempts::Attempts;
use crate::routing::judge::budget::{Spend, Usage};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::{DAY, HOUR, MINUTE, Millis};
use crate::shadow::ShadowError;
use crate::shadow::language::LanguageModel;
use crate::store::{Store, fault, team};
use crate::system::{self, locks};

/// About this many tools fill a request. What has been written is stored after each such lot.
const TOOLS_A_LOT: usize = 7;
const LEAST_REST: Duration = Duration::from_secs(1);
/// A look at the store is followed by a rest of this many times its length.
const REST_FOR_LOOK: u32 = 200;
const LEFT_OUT: &str = "its answers left them out";

pub struct Teacher<'a> {
    home: &'a Home,
    store: &'a Store,
    pub writer: ShadowSettings,
    name: String,
    /// How many tools have got examples.
    pub taught: usize,
}

/// What came of one lot of tools.
#[derive(Default)]
struct Lot {
    examples: Examples,
    usage: Usage,
    failure: Option<ShadowError>,
}

impl<'a> Teacher<'a> {
    /// There is none unless the settings have both a writer and a shadow that learns.
    pub fn new(home: &'a Home, store: &'a Store, settings: &ShadowSettings) -> Option<Self> {
        let writer = settings.for_writer()?;
        Some(Self { home, store, name: writer.model.to_string(), writer, taught: 0 })
    }

    /// Has all written that is due, even soon after an outage. Returns when more may be due.
    pub async fn teach(&mut self) -> Result<Millis> {
        if pause::is_paused(self.home) {
            return Ok(system::now() + MINUTE);
        }
        let Some(_lock) = locks::try_take(&self.home.run("writing.lock"))? else { return Ok(system::now() + MINUTE) };
        let mut done = BTreeSet::new();
        loop {
            // Two servers may have a tool in common, so what is lacking is found afresh for each.
            let privacy = Settings::load(self.home).context("examples wait until the settings can be read")?.privacy;
            let lacks = lacking::find(self.store, &self.writer, &privacy).await?;
            let (attempts, now) = (self.attempts(&lacks).await?, system::now());
            let due_at = |lack: &Lack| lack.due_at(&attempts.of(&lack.server)).unwrap_or(Millis::MAX);
            let Some(lack) = lacks.iter().find(|lack| due_at(lack) <= now && !done.contains(&lack.server)) else {
                return Ok(lacks.iter().map(due_at).min().unwrap_or(Millis::MAX).max(now + MINUTE));
            };
            if let Some(later) = self.round(lack, attempts.clone()).await? {
                return Ok(later);
            }
            done.insert(lack.server.clone());
        }
    }

    async fn attempts(&self, lacks: &[Lack]) -> Result<Attempts> {
        let known = self.store.attempts(&self.name).await?;
        let mut attempts = known.clone();
        for lack in lacks.iter().filter(|lack| lack.wordings().next().is_none()) {
            attempts.forgive(&lack.server, system::now());
        }
        if attempts != known && self.has_claim().await? {
            self.store.note_attempts(&self.name, &attempts).await?;
        }
        Ok(attempts)
    }

    /// Only one of a team's homes writes at a time.
    async fn has_claim(&self) -> Result<bool> {
        Ok(self.store.claim_export("examples", system::millis(LONGEST_STEP)).await?.is_some())
    }

    /// Asks for what one server lacks. If that has to stop, it returns when to go on.
    async fn round(&mut self, lack: &Lack, mut attempts: Attempts) -> Result<Option<Millis>> {
        let mut rounds = attempts.of(&lack.server);
        let count = rounds.count + 1;
        rounds.tries.retain(|tried, _| lack.wordings().any(|wording| wording == tried));
        for (catalog, tools) in &lack.wanted {
            let open = Vec::from_iter(tools.iter().filter(|(wording, _)| !rounds.has_given_up(wording)));
            for tools in open.chunks(TOOLS_A_LOT) {
                let now = system::now();
                let Some(left) = self.budget_left(now).await? else { return Ok(Some((now / DAY + 1) * DAY)) };
                if pause::is_paused(self.home)
                    || Settings::load(self.home)?.privacy.excludes_server(&lack.server)
                    || !self.has_claim().await?
                {
                    return Ok(Some(now + MINUTE));
                }
                // If the process is killed during the request, that has been paid for, so it is noted first.
                let before = rounds.clone();
                (rounds.count, rounds.last_at) = (count, now);
                tools.iter().for_each(|(wording, _)| *rounds.tries.entry((*wording).clone()).or_default() += 1);
                attempts.set(&lack.server, rounds.clone());
                self.store.note_attempts(&self.name, &attempts).await?;

                let lot = self.write(catalog, tools.iter().map(|(_, tool)| (*tool).clone()).collect(), left).await?;
                let written = lot.examples.by_key().count();
                match &lot.failure {
                    Some(ShadowError::Failed(cause)) => rounds.failure = Some(cause.clone()),
                    // Otherwise a small budget would go on the same tools every day.
                    Some(ShadowError::OverBudget) if written == 0 && lot.usage.requests > 0 => {
                        rounds.failure = Some(LEFT_OUT.into())
                    }
                    // The tools are not to blame, so this was no try.
                    Some(_) if written == 0 => rounds = before,
                    Some(_) => rounds.tries = before.tries,
                    None if written < tools.len() => rounds.failure = Some(LEFT_OUT.into()),
                    None => {}
                }
                lot.examples.by_key().for_each(|(wording, _)| _ = rounds.tries.remove(wording));
                rounds.failure.take_if(|_| rounds.tries.is_empty());
                attempts.set(&lack.server, rounds.clone());
                match &lot.failure {
                    Some(error @ ShadowError::Unavailable { retry_after, .. }) => {
                        attempts.note_outage(error.to_string(), retry_after.map_or(0, system::millis), system::now())
                    }
                    _ => attempts.outage = None,
                }
                self.store.note_attempts(&self.name, &attempts).await?;
                self.taught += written;
                match lot.failure {
                    Some(ShadowError::OverBudget) => return Ok(Some((now / DAY + 1) * DAY)),
                    Some(error @ ShadowError::Unavailable { .. }) => {
                        Err(error).context("no examples can be written")?
                    }
                    // A model that gives nothing for a whole lot is not asked about the rest of this server now.
                    _ if written == 0 => return Ok(None),
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    async fn budget_left(&self, now: Millis) -> Result<Option<Spend>> {
        let (limit, spent) = (self.writer.budget().unwrap_or_default(), self.store.spent(&self.name, now).await?);
        let (requests, tokens) =
            (limit.requests.saturating_sub(spent.requests), limit.tokens.saturating_sub(spent.tokens));
        Ok((requests > 0 && tokens > 0).then_some(Spend { requests, tokens }))
    }

    /// Asks on another thread, and stores what comes, with its cost.
    async fn write(&self, catalog: &Arc<Catalog>, tools: Vec<Tool>, left: Spend) -> Result<Lot> {
        let (writer, catalog) = (self.writer.clone(), catalog.clone());
        let mut asking = tokio::task::spawn_blocking(move || match LanguageModel::new(&writer) {
            Ok(mut model) => {
                model.allowance.spend = Some(left);
                let written = writing::write(&mut model, &catalog, &writing::orders(&tools));
                Lot { examples: written.examples(), usage: written.usage, failure: written.failure }
            }
            Err(error) => Lot { failure: Some(error), ..Lot::default() },
        });
        let lot = loop {
            match timeout(Duration::from_millis(team::HEARTBEAT.unsigned_abs()), &mut asking).await {
                Ok(lot) => break lot?,
                // If the claim is lost while the store is away, a lot is written twice at worst.
                Err(_) => drop(self.has_claim().await),
            }
        };
        if lot.usage.requests > 0 {
            self.store.note_spending(&self.name, lot.usage, &Default::default()).await?;
        }
        self.store.replace_examples(&lot.examples).await?;
        Ok(lot)
    }
}

impl Monitor {
    /// Finding what is lacking reads all rollups, so it is done only when the lists have changed or something is due.
    pub(super) async fn keep_teaching(&self) {
        let Some(mut teacher) = Teacher::new(&self.home, &self.store, &self.settings.shadow) else { return };
        let (mut beats, mut last_failure) = (self.pulse.listen(), None);
        let (mut known, mut due_at) = (None, 0);
        loop {
            let (began, mut rest) = (Instant::now(), LEAST_REST);
            let step = async {
                let (marks, now) = (Some(self.store.listing_marks().await?), system::now());
                let outage = self.store.attempts(&teacher.name).await?.outage;
                rest = (began.elapsed() * REST_FOR_LOOK).clamp(LEAST_REST, LONGEST_PAUSE);
                if (marks != known || due_at <= now) && outage.is_none_or(|outage| outage.until <= now) {
                    // An import or a change of the settings leaves no mark.
                    due_at = teacher.teach().await?.min(system::now() + HOUR);
                    known = marks;
                }
                anyhow::Ok(())
            };
            let failure = step.await.err().map(|error| fault::explain(&error));
            if let Some(message) = &failure {
                rest = LONGEST_PAUSE;
                if failure != last_failure {
                    tracing::error!("{message}");
                }
            }
            last_failure = failure;
            sleep(rest).await;
            let _ = beats.changed().await;
        }
    }
}
