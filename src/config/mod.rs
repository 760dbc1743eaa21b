//! Settings: a flag, then the environment, then `config.toml`, then the default.

pub mod home;
mod layers;
pub mod parse;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;

pub use self::home::Home;
use self::layers::Layers;
use crate::routing::budget::Spend;
use crate::routing::sampling::Sampling;
use crate::routing::{MINUTE, Millis};
use crate::shadow::Model;
use crate::shadow::language::Provider;

/// Set for a program that routewatch runs for its own ends, so that no hook or `wrap` below it records anything.
pub const UNRECORDED: &str = "ROUTEWATCH_UNRECORDED";

const DAILY_BUDGET: Spend = Spend { requests: 300, tokens: 1_000_000 };

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Settings {
    pub shadow: ShadowSettings,
    pub monitor: MonitorSettings,
    pub capture: CaptureSettings,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ShadowSettings {
    /// The first of the list, whose verdicts `turns` and the findings show.
    pub model: Model,
    pub further_models: Vec<Model>,
    /// Whether the key file serves several providers, so that a key without a name could reach the wrong one.
    pub shares_key_file: bool,
    pub sampling: Sampling,
    pub model_dir: Option<PathBuf>,
    pub threads: usize,
    pub base_url: Option<String>,
    pub key_file: Option<PathBuf>,
    pub samples: u32,
    /// Whether asking stops once a majority is certain. Only live replay does that; it is no setting.
    pub stops_early: bool,
    pub daily_requests: Option<u64>,
    pub daily_tokens: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct MonitorSettings {
    pub listen: SocketAddr,
    pub autostart: bool,
    pub window: Millis,
    pub allowed_hosts: Vec<String>,
    pub token: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CaptureSettings {
    pub description: String,
    pub required: bool,
}

impl Default for ShadowSettings {
    fn default() -> Self {
        Self {
            model: Model::Embedded(None),
            further_models: Vec::new(),
            shares_key_file: false,
            sampling: Sampling { called: 1.0, silent: 1.0 },
            model_dir: None,
            threads: 1,
            base_url: None,
            key_file: None,
            samples: 3,
            stops_early: false,
            daily_requests: None,
            daily_tokens: None,
        }
    }
}

/// The providers that `base_url` and `key_file` could be meant for.
fn providers<'a>(models: impl IntoIterator<Item = &'a Model>) -> Vec<Provider> {
    let mut providers: Vec<_> =
        models.into_iter().filter_map(Model::provider).filter(|provider| *provider != Provider::ClaudeCode).collect();
    providers.dedup();
    providers
}

/// An address and a key that were named beside some providers must not reach another.
fn suits(named_beside: &[Provider], used_for: &[Provider]) -> bool {
    named_beside.is_empty() || used_for.iter().all(|provider| named_beside.contains(provider))
}

impl ShadowSettings {
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        std::iter::once(&self.model).chain(&self.further_models)
    }

    /// For that model alone, if one is given.
    pub fn with_model(self, model: Option<Model>) -> Self {
        let Some(model) = model else { return self };
        let configured = providers(self.models());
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

    /// The settings of each shadow by itself.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.models().map(|model| self.clone().with_model(Some(model.clone())))
    }

    /// What a language model may use in a day. One on this machine has no limit unless the user sets one.
    pub fn budget(&self) -> Option<Spend> {
        let Spend { requests, tokens } = if self.model.provider()? == Provider::Ollama {
            Spend { requests: u64::MAX, tokens: u64::MAX }
        } else {
            DAILY_BUDGET
        };
        Some(Spend { requests: self.daily_requests.unwrap_or(requests), tokens: self.daily_tokens.unwrap_or(tokens) })
    }
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 19464).into(),
            autostart: true,
            window: 7 * 24 * 60 * MINUTE,
            allowed_hosts: Vec::new(),
            token: None,
        }
    }
}

impl Default for CaptureSettings {
    fn default() -> Self {
        Self { description: "The user's latest message, word for word. Always include it.".into(), required: false }
    }
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self> {
        Self::from_layers(home, &|variable| std::env::var(variable).ok())
    }

    fn from_layers(home: &Home, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut layers = Layers::read(&home.config(), environment)?;
        let Self { shadow, monitor, capture } = Self::default();
        let in_file =
            layers.in_file("shadow.model").and_then(|names| Model::parse_list(names).ok()).unwrap_or_default();
        let models = layers.get("shadow.model", Model::parse_list)?.unwrap_or_default();
        if !suits(&providers(&in_file), &providers(&models)) {
            layers.ignore_in_file("shadow.base_url");
            layers.ignore_in_file("shadow.key_file");
        }
        let mut models = models.into_iter();
        let settings = Self {
            shadow: ShadowSettings {
                model: models.next().unwrap_or(shadow.model),
                further_models: models.collect(),
                shares_key_file: false,
                sampling: Sampling {
                    called: layers.get("shadow.sample_rate", parse::share)?.unwrap_or(shadow.sampling.called),
                    silent: layers.get("shadow.silent_sample_rate", parse::share)?.unwrap_or(shadow.sampling.silent),
                },
                model_dir: layers.get("shadow.model_dir", parse::path)?.map(|folder| home.path().join(folder)),
                threads: layers.get("shadow.threads", parse::threads)?.unwrap_or(shadow.threads),
                base_url: layers.get("shadow.base_url", parse::text)?,
                key_file: layers.get("shadow.key_file", parse::path)?.map(|file| home.path().join(file)),
                samples: layers.get("shadow.samples", parse::samples)?.unwrap_or(shadow.samples),
                stops_early: false,
                daily_requests: layers.get("shadow.daily_requests", parse::count)?,
                daily_tokens: layers.get("shadow.daily_tokens", parse::count)?,
            },
            monitor: MonitorSettings {
                listen: layers.get("monitor.listen", parse::address)?.unwrap_or(monitor.listen),
                autostart: layers.get("monitor.autostart", parse::switch)?.unwrap_or(monitor.autostart),
                window: layers.get("monitor.window", parse::span)?.unwrap_or(monitor.window),
                allowed_hosts: layers.get("monitor.allowed_hosts", parse::list)?.unwrap_or_default(),
                token: layers.get("monitor.token", parse::text)?,
            },
            capture: CaptureSettings {
                description: layers.get("capture.description", parse::text)?.unwrap_or(capture.description),
                required: layers.get("capture.required", parse::switch)?.unwrap_or(capture.required),
            },
        };
        layers.finish()?;
        anyhow::ensure!(
            settings.shadow.base_url.is_none() || providers(settings.shadow.models()).len() < 2,
            "`base_url` under [shadow] is for one provider, and `model` names several; keep one of them"
        );
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(config: &str, environment: &[(&str, &str)]) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        std::fs::write(home.config(), config).unwrap();
        Settings::from_layers(&home, &|name| environment.iter().find(|set| set.0 == name).map(|set| set.1.into()))
    }

    #[test]
    fn the_example_config_states_the_defaults() {
        assert_eq!(load(include_str!("../../config/config.toml"), &[]).unwrap(), Settings::default());
    }

    #[test]
    fn the_environment_outranks_the_file() {
        let config = "[shadow]\nmodel = 'lexical'\nsample_rate = 0.5\n";
        let shadow = load(config, &[("ROUTEWATCH_SHADOW_SAMPLE_RATE", "0.1")]).unwrap().shadow;
        assert_eq!((shadow.model, shadow.sampling.called), (Model::Lexical, 0.1));
    }

    #[test]
    fn a_key_and_an_address_reach_only_the_provider_that_they_were_named_for() {
        let config = "[shadow]\nmodel = 'claude-haiku-4-5'\nkey_file = 'key'\nbase_url = 'https://a.test'\n";
        for (model, is_kept) in [("anthropic:other", true), ("openai:other", false)] {
            let by_variable = load(config, &[("ROUTEWATCH_SHADOW_MODEL", model)]).unwrap().shadow;
            let by_flag = load(config, &[]).unwrap().shadow.with_model(Model::parse(model).ok());
            assert_eq!(
                [by_variable, by_flag].map(|shadow| [shadow.key_file.is_some(), shadow.base_url.is_some()]),
                [[is_kept; 2]; 2]
            );
        }
    }

    #[test]
    fn a_file_from_windows_reads_like_a_clean_one() {
        let clean = load("[shadow]\nsample_rate = 0.5\n", &[]).unwrap();
        assert_eq!(load("\u{feff}# mine\r\n[Shadow]\r\n\r\nSample-Rate = \"0.5\"\r\n", &[]).unwrap(), clean);
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_cure() {
        let error = |config| load(config, &[]).unwrap_err().to_string();
        assert!(
            error("[shadow]\nmodle = 'x'")
                .ends_with("line 2: there is no setting `shadow.modle`; did you mean `model` under [shadow]?")
        );
        assert!(
            error("\nwindow = '1d'")
                .ends_with("line 2: there is no setting `window`; did you mean `window` under [monitor]?")
        );
        assert!(
            error("[shadow]\n\nsample_rate = 2")
                .contains("line 3: shadow.sample_rate is \"2\"; use a number from 0 to 1")
        );
        let broken = error("[monitor]\ntoken = s3cret");
        assert!(broken.contains("line 2") && !broken.contains("s3cret"), "{broken}");
    }
}
