//! One model, asked about many things side by side. Nothing is remembered between askings, and no budget applies.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::{Model, ShadowSettings};
use crate::routing::judge::budget::Usage;
use crate::shadow::language::LanguageModel;
use crate::shadow::{Shadow, ShadowError};

const TRIES: usize = 3;

pub struct Panel {
    pub model: Model,
    shadow: Box<dyn Shadow>,
    concurrency: usize,
    pub usage: Usage,
}

impl Panel {
    pub fn new(model: Model, settings: &ShadowSettings, concurrency: usize) -> Result<Self> {
        let shadow = crate::shadow::load(&model, &settings.clone().with_model(Some(model.clone())))
            .map_err(|error| anyhow!("{error}"))?;
        Ok(Self { model, shadow, concurrency, usage: Usage::default() })
    }

    pub fn is_generative(&self) -> bool {
        self.model.provider().is_some()
    }

    /// Its reply to each prompt.
    pub fn write(&mut self, doing: &str, prompts: &[String]) -> Result<Vec<String>> {
        self.map(doing, prompts, |shadow, prompt| {
            shadow.language_model().expect("a writer is a language model").write(prompt)
        })
    }

    /// The answers in the jobs' order, or the first failure.
    pub fn map<J: Sync, A: Send>(
        &mut self,
        doing: &str,
        jobs: &[J],
        work: impl Fn(&mut dyn Shadow, &J) -> Result<A, ShadowError> + Sync,
    ) -> Result<Vec<A>> {
        let style = ProgressStyle::with_template("{msg} [{bar:30}] {pos}/{len}")?.progress_chars("=> ");
        let bar =
            ProgressBar::new(jobs.len() as u64).with_style(style).with_message(format!("{}: {doing}", self.model));
        bar.tick();
        let next = AtomicUsize::new(0);
        let take_jobs = |shadow: &mut dyn Shadow, most: usize| {
            let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take(most);
            let answers = places.map_while(|place| {
                let job = jobs.get(place)?;
                let answer = with_retries(|| work(shadow, job)).inspect_err(|_| next.store(jobs.len(), Relaxed));
                bar.inc(1);
                Some((place, answer))
            });
            (answers.collect::<Vec<_>>(), shadow.take_usage())
        };
        // The first goes alone: it fills the provider's cache, and the others inherit what it learnt of the provider.
        let mut shares = vec![take_jobs(self.shadow.as_mut(), 1)];
        let others = self.concurrency.min(jobs.len()).saturating_sub(1);
        let forks: Vec<_> = (0..others).filter_map(|_| Some(self.shadow.language_model()?.fork())).collect();
        std::thread::scope(|scope| {
            let spawn = |mut fork: LanguageModel| scope.spawn(move || take_jobs(&mut fork, usize::MAX));
            let threads: Vec<_> = forks.into_iter().map(spawn).collect();
            shares.push(take_jobs(self.shadow.as_mut(), usize::MAX));
            shares.extend(
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            );
        });
        bar.finish_and_clear();
        shares.iter().for_each(|(_, usage)| self.usage += *usage);
        let mut answers: Vec<_> = shares.into_iter().flat_map(|(answers, _)| answers).collect();
        answers.sort_by_key(|(place, _)| *place);
        // No longer a shadow's error: here it means that the test could not be run.
        let explain = |place: usize, error| match error {
            ShadowError::Failed(cause) => {
                anyhow!(
                    "{} failed {TRIES} times while {doing}, at number {} of {}: {cause}",
                    self.model,
                    place + 1,
                    jobs.len()
                )
            }
            error => anyhow!("{error}"),
        };
        answers.into_iter().map(|(place, answer)| answer.map_err(|error| explain(place, error))).collect()
    }
}

/// One odd reply must not cost a run of hundreds.
fn with_retries<A>(mut work: impl FnMut() -> Result<A, ShadowError>) -> Result<A, ShadowError> {
    (1..TRIES).fold(work(), |answer, _| if matches!(answer, Err(ShadowError::Failed(_))) { work() } else { answer })
}
