//! Settings: a flag, then the environment, then `config.toml`, then the default.

pub mod applied;
pub mod blackouts;
pub mod excluded_turns;
pub mod home;
mod layers;
mod model;
mod otlp;
pub mod outage;
pub mod parse;
pub mod pause;
mod privacy;
#[cfg(test)]
mod reference;
pub mod reserve;
mod shadow;
mod store;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;

pub use self::home::Home;
use self::layers::Layers;
pub use self::model::Model;
pub use self::otlp::OtlpSettings;
pub use self::privacy::Privacy;
pub use self::shadow::{QuestionKind, ShadowSettings};
pub use self::store::StoreSettings;
use crate::routing::{DAY, Millis};

/// Set for a program that routewatch runs for its own ends, so that no hook or `wrap` below it records anything.
pub const UNRECORDED: &str = "ROUTEWATCH_UNRECORDED";
const CAPTURE_DESCRIPTION: &str = "The user's latest message, word for word. Always include it.";

#[derive(Debug, Clone)]
pub struct Settings {
    pub shadow: ShadowSettings,
    pub monitor: MonitorSettings,
    pub capture: CaptureSettings,
    pub store: StoreSettings,
    pub privacy: Privacy,
    pub otlp: OtlpSettings,
}

#[derive(Debug, Clone, PartialEq)]
pub struct MonitorSettings {
    pub listen: SocketAddr,
    pub autostart: bool,
    pub window: Millis,
    pub notice: bool,
    pub allowed_hosts: Vec<String>,
    pub token: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CaptureSettings {
    pub description: String,
    pub required: bool,
}

/// Each default stands where its setting is read.
impl Default for Settings {
    fn default() -> Self {
        Self::from_layers(&mut Layers::empty(), &Home::at("")).expect("nothing is set, so nothing can be wrong")
    }
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self> {
        Self::from_layers(&mut Layers::read(&home.config(), &crate::system::variable)?, home)
    }

    /// Every setting's variable.
    fn variables() -> Vec<String> {
        let mut layers = Layers::empty();
        let _ = Self::from_layers(&mut layers, &Home::at(""));
        layers.known.into_iter().map(layers::variable_of).collect()
    }

    /// The variables that are named as routewatch's are, and that no setting has.
    pub fn unknown_variables() -> Vec<String> {
        let known = [Self::variables(), vec![home::HOME_VARIABLE.into(), UNRECORDED.into()]].concat();
        let set = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        set.filter(|name| name.to_uppercase().starts_with("ROUTEWATCH_") && !known.contains(name)).collect()
    }

    fn from_layers(layers: &mut Layers, home: &Home) -> Result<Self> {
        let settings = Self {
            shadow: ShadowSettings::read(layers, home)?,
            store: StoreSettings::read(layers)?,
            privacy: Privacy::read(layers)?,
            otlp: OtlpSettings::read(layers)?,
            monitor: MonitorSettings {
                listen: layers.get("monitor.listen", parse::address)?.unwrap_or((Ipv4Addr::LOCALHOST, 19464).into()),
                autostart: layers.get("monitor.autostart", parse::switch)?.unwrap_or(true),
                window: layers.get("monitor.window", parse::span)?.unwrap_or(7 * DAY),
                notice: layers.get("monitor.notice", parse::switch)?.unwrap_or(false),
                allowed_hosts: layers.get("monitor.allowed_hosts", parse::list)?.unwrap_or_default(),
                token: layers.get("monitor.token", parse::text)?,
            },
            capture: CaptureSettings {
                description: layers.get("capture.description", parse::text)?.unwrap_or(CAPTURE_DESCRIPTION.into()),
                required: layers.get("capture.required", parse::switch)?.unwrap_or(false),
            },
        };
        layers.refuse_unread()?;
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn load(config: &str, environment: &[(&str, &str)]) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        std::fs::write(home.config(), config).unwrap();
        let variable = |name: &str| environment.iter().find(|set| set.0 == name).map(|set| set.1.into());
        Settings::from_layers(&mut Layers::read(&home.config(), &variable)?, &home)
    }

    #[test]
    fn the_environment_outranks_the_file() {
        let config = "[shadow]\nmodel = 'lexical'\nsample_rate = 0.5\n";
        let shadow = load(config, &[("ROUTEWATCH_SHADOW_SAMPLE_RATE", "0.1")]).unwrap().shadow;
        assert_eq!((shadow.model.to_string(), shadow.sampling.called), ("lexical".into(), 0.1));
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
        assert_eq!(
            load("\u{feff}# mine\r\n[Shadow]\r\n\r\nSample-Rate = \"0.5\"\r\n", &[]).unwrap().shadow,
            clean.shadow
        );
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
        for (config, cure) in [
            ("privacy.redact = [\"\\d\"]", "in 'single quotes'"),
            ("privacy.exclude_servers = ['pay*']", "no wildcards"),
            ("privacy.exclude_folders = ['/clients/*']", "no wildcards"),
            ("store.retention = '6m'", "write 6min or 6months"),
            ("store.url = 'postgres://db/x?ssl_mode=require'", "may have only sslmode"),
            ("store.url = 'postgres://me:12/s3cret@db/x'", "as %XX"),
            ("store.url = 'postgres://me:12#s3cret@db/x'", "as %XX"),
            ("store.url = 'postgres://db/x&password=s3cret'", "as %XX"),
        ] {
            assert!(error(config).contains(cure) && !error(config).contains("s3cret"), "{}", error(config));
        }
        let broken = error("[monitor]\ntoken = s3cret");
        assert!(broken.contains("line 2") && !broken.contains("s3cret"), "{broken}");
    }
}
