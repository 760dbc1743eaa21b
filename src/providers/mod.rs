//! The providers of language models, each in a file: those with an API, and the hosts whose program stands for a model.

pub mod dialect;
pub mod login;
pub mod offer;
mod responses;
pub mod stub;

mod anthropic;
mod claude_code;
mod codex;
mod copilot;
mod gemini;
mod mistral;
mod ollama;
mod openai;

use reqwest::Url;

use self::dialect::{Dialect, Target};

pub static ALL: &[&Provider] = &[
    &anthropic::PROVIDER,
    &openai::PROVIDER,
    &gemini::PROVIDER,
    &mistral::PROVIDER,
    &ollama::PROVIDER,
    &claude_code::PROVIDER,
    &codex::PROVIDER,
    &copilot::PROVIDER,
];

/// The variable that gives a monitor the folder in which edges leave a file for each of the
/// [`Provider::gateway_variables`] that they have seen set.
pub const WITHHELD: &str = "WITHHELD_FROM_ROUTEWATCH";

pub struct Provider {
    /// What users write before a model's id. A login has the id of its host.
    pub name: &'static str,
    /// The variables that may hold its key.
    pub key_variables: &'static [&'static str],
    /// The variables that send the words elsewhere than to the provider. An API has at most one, which holds its address.
    pub gateway_variables: &'static [&'static str],
    pub access: Access,
}

pub enum Access {
    Api(Api),
    /// A host's own program is run, on the user's login.
    Login(login::Program),
}

/// Who runs an API's models.
pub enum Operator {
    /// The ids that begin with `family` need no provider's name. `init` offers `small_model` to a user with a key.
    Maker { family: Option<&'static str>, small_model: &'static str },
    /// The user's own models cost nothing, and their address may lack its scheme and port. `init` offers the one
    /// that `find_model` finds at that address.
    User { title: &'static str, usual_port: u16, find_model: fn(&Url) -> Option<String> },
}

/// How a provider is reached over HTTP.
pub struct Api {
    pub operator: Operator,
    pub address: &'static str,
    pub path: fn(&Target) -> String,
    pub headers: &'static [(&'static str, &'static str)],
    /// The variables that the provider's SDK sends as headers, each with its header's name.
    pub header_variables: &'static [(&'static str, &'static str)],
    /// The variables that hold the key for another service that speaks this API, if the address is such a one's.
    pub other_keys: fn(&Target) -> Option<&'static [&'static str]>,
    /// The header for a key that a variable has given. Without one the key is sent as a bearer token.
    pub key_header: fn(&Target, variable: &str) -> Option<&'static str>,
    pub dialect: Dialect,
}

/// The provider that a model's name stands for, and that provider's own id for the model, which may hold colons too.
pub fn of_model(name: &str) -> Option<(&'static Provider, &str)> {
    let find = |name: &str| ALL.iter().copied().find(|provider| provider.name.eq_ignore_ascii_case(name));
    let (provider, id) = match name.split_once(':') {
        Some((provider, id)) => (find(provider)?, id.trim()),
        None if find(name).is_some() => return None,
        None => (*ALL.iter().find(|provider| provider.has_in_family(&name.to_lowercase()))?, name),
    };
    (!id.is_empty()).then_some((provider, id))
}

impl Provider {
    pub fn api(&self) -> Option<&Api> {
        if let Access::Api(api) = &self.access { Some(api) } else { None }
    }

    pub fn has_in_family(&self, id: &str) -> bool {
        matches!(self.api(), Some(Api { operator: Operator::Maker { family: Some(family), .. }, .. }) if id.starts_with(family))
    }

    pub fn is_free(&self) -> bool {
        matches!(self.api(), Some(Api { operator: Operator::User { .. }, .. }))
    }
}
