//! One step's pairs, sampled and put to the shadow. It blocks, so it runs off the runtime's thread.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::config::ShadowSettings;
use crate::routing::budget::Outlook;
use crate::routing::sampling::is_sampled;
use crate::routing::verdict::Skip;
use crate::shadow::judge::{Case, judge};
use crate::shadow::memo::{self, Memo};
use crate::shadow::{Answer, Shadow, ShadowError, Usage};
use crate::store::work::{Job, Replay};

pub struct Batch {
    settings: ShadowSettings,
    pub outlook: Option<Outlook>,
    pub answers: HashMap<String, Answer>,
    pub usage: Usage,
    pub done: Vec<(Job, Replay)>,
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
    pub fn new(settings: ShadowSettings, outlook: Option<Outlook>) -> Self {
        Self { settings, outlook, answers: HashMap::new(), usage: Usage::default(), done: Vec::new() }
    }

    /// What a stored answer depends on. Behind a `base_url`, an id may say nothing of the model.
    fn identity(&self) -> String {
        let ShadowSettings { model, samples, base_url, .. } = &self.settings;
        format!("{model} {samples} {}", base_url.as_deref().unwrap_or_default())
    }

    /// The names of the stored answers that would save money.
    pub fn questions(&self, jobs: &[Job]) -> Vec<String> {
        let of = |job: &Job| {
            let name =
                |(text, is_forced): (String, _)| memo::question(&self.identity(), &job.catalog, &text, is_forced);
            case(job).questions().into_iter().map(name).collect::<Vec<_>>()
        };
        jobs.iter().filter(|_| self.settings.model.provider().is_some()).flat_map(of).collect()
    }

    pub fn run(&mut self, jobs: Vec<Job>, shadow: &mut Option<Box<dyn Shadow>>) -> Result<(), ShadowError> {
        let sampled = jobs.iter().filter(|job| is_sampled(&job.name, self.chance(job)));
        let texts: Vec<&str> = sampled.map(|job| job.text.as_str()).collect();
        if let Some(shadow) = shadow {
            let _ = catch_unwind(AssertUnwindSafe(|| shadow.expect(&texts)));
        }
        let outcome =
            jobs.into_iter().try_for_each(|job| self.replay(&job, shadow).map(|replay| self.done.push((job, replay))));
        self.usage = shadow.as_mut().map(|shadow| shadow.take_usage()).unwrap_or_default();
        // It is loaded afresh next time, and so finds a key that has been corrected since.
        outcome.inspect_err(|_| *shadow = None)
    }

    fn chance(&self, job: &Job) -> f64 {
        let wanted = self.settings.sampling.chance(job.route);
        self.outlook.map_or(wanted, |outlook| wanted.min(outlook.chance(job.route)))
    }

    fn replay(&mut self, job: &Job, shadow: &mut Option<Box<dyn Shadow>>) -> Result<Replay, ShadowError> {
        let (model, chance) = (self.settings.model.to_string(), self.chance(job));
        let skipped =
            |skip| Replay { shadow: model.clone(), chance, pick: None, best: None, is_flaky: false, result: Err(skip) };
        if !is_sampled(&job.name, chance) {
            let is_wanted = is_sampled(&job.name, self.settings.sampling.chance(job.route));
            return Ok(skipped(if is_wanted { Skip::Budget } else { Skip::NotSampled }));
        }
        let shadow = match shadow {
            Some(shadow) => shadow,
            unloaded => unloaded.insert(self.settings.model.load(&self.settings)?),
        };
        shadow.allow(self.outlook.map(|outlook| outlook.limit.requests.saturating_sub(outlook.spent.requests)));
        let mut memo = Memo { shadow: shadow.as_mut(), model: &self.identity(), answers: &mut self.answers };
        // One text that a model cannot digest must not hold up all that wait behind it.
        let judged = catch_unwind(AssertUnwindSafe(|| judge(&mut memo, &case(job))));
        match judged.unwrap_or_else(|_| Err(ShadowError::Failed("it panicked".into()))) {
            Ok((answer, verdict)) => Ok(Replay {
                pick: answer.pick.tool().map(Into::into),
                best: answer.best,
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
