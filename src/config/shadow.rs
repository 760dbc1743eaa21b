//! The settings under `[shadow]`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Home, Layers, Model, parse};
use crate::routing::judge::budget::Spend;
use crate::routing::judge::sampling::Sampling;
use crate::routing::{HOUR, Millis};

const DAILY_BUDGET: Spend = Spend { requests: 300, tokens: 1_000_000 };
const BATCH: usize = 25;
/// The answers on more turns would not fit a model's reply.
const LARGEST_BATCH: u8 = 100;

/// How a language model is asked about a live turn.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum QuestionKind {
    /// The model says what the request needs.
    Needs,
    /// The model acts on the request, and its first call is the one need.
    Call,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ShadowSettings {
    /// The first of the list, whose verdicts `turns` and the findings show.
    pub model: Model,
    pub further_models: Vec<Model>,
    /// The language model that writes examples for `embedded`. It gets tool lists, and no turn.
    pub writer: Option<Model>,
    /// Whether the key file serves several providers, so that a key without a name could reach the wrong one.
    pub shares_key_file: bool,
    pub sampling: Sampling,
    pub model_dir: Option<PathBuf>,
    /// Where an encoder keeps tools' vectors.
    pub vectors_dir: Option<PathBuf>,
    pub threads: usize,
    pub base_url: Option<String>,
    pub key_file: Option<PathBuf>,
    pub samples: u32,
    pub question: QuestionKind,
    /// The servers to which a language model is limited. If it is empty, there is no limit.
    pub servers: Vec<String>,
    /// The hosts whose turns a language model may be sent. If it is empty, there is no limit.
    pub hosts: Vec<String>,
    pub batch: Option<usize>,
    pub batch_wait: Millis,
    pub daily_requests: Option<u64>,
    pub daily_tokens: Option<u64>,
}

/// The providers that `base_url` and `key_file` could be meant for.
fn providers<'a>(models: impl IntoIterator<Item = &'a Model>) -> Vec<&'static str> {
    let apis = models.into_iter().filter_map(Model::provider).filter(|provider| provider.api().is_some());
    let mut providers: Vec<_> = apis.map(|provider| provider.name).collect();
    providers.sort_unstable();
    providers.dedup();
    providers
}

/// An address and a key that were named beside some providers must not reach another.
fn suits(named_beside: &[&str], used_for: &[&str]) -> bool {
    named_beside.is_empty() || used_for.iter().all(|provider| named_beside.contains(provider))
}

impl ShadowSettings {
    /// No home is made for the sake of the vectors.
    pub fn with_vectors_in(self, home: &super::Home) -> Self {
        Self { vectors_dir: home.path().is_dir().then(|| home.path().join("vectors")), ..self }
    }

    pub(super) fn read(layers: &mut Layers, home: &Home) -> Result<Self> {
        let in_file = |name| layers.unread.get(name).and_then(|(names, _)| Model::parse_list(names).ok());
        let in_file = ["shadow.model", "shadow.writer"].map(in_file);
        let models = layers.get("shadow.model", Model::parse_list)?.unwrap_or_default();
        let writer = layers.get("shadow.writer", Model::parse_writer)?;
        if !suits(&providers(in_file.iter().flatten().flatten()), &providers(models.iter().chain(&writer))) {
            layers.unread.remove("shadow.base_url");
            layers.unread.remove("shadow.key_file");
        }
        let mut models = models.into_iter();
        let question = |value: &str| value.parse().map_err(|_| "use needs or call".into());
        let settings = Self {
            model: models.next().unwrap_or(Model::DEFAULT),
            further_models: models.collect(),
            writer,
            shares_key_file: false,
            sampling: Sampling {
                called: layers.get("shadow.sample_rate", parse::share)?.unwrap_or(1.0),
                silent: layers.get("shadow.silent_sample_rate", parse::share)?.unwrap_or(1.0),
            },
            model_dir: layers.get("shadow.model_dir", parse::path)?.map(|folder| home.path().join(folder)),
            vectors_dir: None,
            threads: layers.get("shadow.threads", parse::threads)?.unwrap_or(1),
            base_url: layers.get("shadow.base_url", parse::text)?,
            key_file: layers.get("shadow.key_file", parse::path)?.map(|file| home.path().join(file)),
            samples: layers.get("shadow.samples", parse::up_to::<15, _>)?.unwrap_or(3),
            question: layers.get("shadow.question", question)?.unwrap_or(QuestionKind::Needs),
            servers: layers.get("shadow.servers", parse::list)?.unwrap_or_default(),
            hosts: layers.get("shadow.hosts", parse::list)?.unwrap_or_default(),
            batch: layers.get("shadow.batch", parse::up_to::<LARGEST_BATCH, _>)?,
            batch_wait: layers.get("shadow.batch_wait", parse::span)?.unwrap_or(HOUR),
            daily_requests: layers.get("shadow.daily_requests", parse::count)?,
            daily_tokens: layers.get("shadow.daily_tokens", parse::count)?,
        };
        ensure!(
            settings.base_url.is_none() || providers(settings.models().chain(&settings.writer)).len() < 2,
            "`base_url` under [shadow] is for one provider, and `model` names several, or `writer` another; keep one of them"
        );
        Ok(settings)
    }

    pub fn models(&self) -> impl Iterator<Item = &Model> {
        std::iter::once(&self.model).chain(&self.further_models)
    }

    /// For that model alone, if one is given.
    pub fn with_model(self, model: Option<Model>) -> Self {
        let Some(model) = model else { return self };
        let configured = providers(self.models().chain(&self.writer));
        let is_foreign = !suits(&configured, &providers([&model]));
        let (base_url, key_file) = if is_foreign { (None, None) } else { (self.base_url, self.key_file) };
        Self {
            model,
            further_models: Vec::new(),
            shares_key_file: configured.len() > 1 || self.shares_key_file,
            base_url,
            key_file,
            ..self
        }
    }

    /// The writer's own settings, if there is one and some shadow learns from it.
    pub fn for_writer(&self) -> Option<Self> {
        let writer = self.writer.clone().filter(|_| self.models().any(Model::learns))?;
        Some(self.clone().with_model(Some(writer)))
    }

    /// The settings of each shadow by itself.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.models().map(|model| self.clone().with_model(Some(model.clone())))
    }

    /// The most questions in one request. A model on this machine is mostly small, and costs nothing to ask again.
    pub fn batch_size(&self) -> usize {
        match (self.model.provider(), self.question) {
            (Some(provider), QuestionKind::Needs) => self.batch.unwrap_or(if provider.is_free() { 1 } else { BATCH }),
            _ => 1,
        }
    }

    /// Whether the shadow may be sent a host's turns. The limit is for language models alone.
    pub fn may_see(&self, host: Option<&str>) -> bool {
        let is_listed = |host: &str| self.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host));
        self.model.provider().is_none() || self.hosts.is_empty() || host.is_some_and(is_listed)
    }

    /// What a language model may use in a day. One on this machine has no limit unless the user sets one.
    pub fn budget(&self) -> Option<Spend> {
        let Spend { requests, tokens } = if self.model.provider()?.is_free() {
            Spend { requests: u64::MAX, tokens: u64::MAX }
        } else {
            DAILY_BUDGET
        };
        Some(Spend { requests: self.daily_requests.unwrap_or(requests), tokens: self.daily_tokens.unwrap_or(tokens) })
    }
}
