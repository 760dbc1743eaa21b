//! The providers of language models: a file for each, with its names, its address, its keys and its form of request.

pub mod anthropic;
pub mod dialect;
mod gemini;
pub mod logins;
mod mistral;
pub mod offer;
pub mod ollama;
mod openai;
mod responses;

use self::dialect::Dialect;

pub static ALL: [&Provider; 8] = [
    &anthropic::PROVIDER,
    &openai::PROVIDER,
    &gemini::PROVIDER,
    &mistral::PROVIDER,
    &ollama::PROVIDER,
    &logins::CLAUDE_CODE,
    &logins::CODEX,
    &logins::COPILOT,
];

/// The variable that gives a monitor the folder in which edges leave a file for each of the
/// [`Provider::gateway_variables`] that they have seen set.
pub const WITHHELD: &str = "WITHHELD_FROM_ROUTEWATCH";

pub struct Provider {
    /// What users write before a model's id.
    pub name: &'static str,
    /// How the ids begin that need no such name before them.
    pub family: Option<&'static str>,
    /// The cheap model that `init` offers to a user who has a key or a login.
    pub small_model: Option<&'static str>,
    /// Whether its models cost nothing, and so have no budget unless the user sets one.
    pub is_free: bool,
    /// The variables that may hold its key.
    pub key_variables: &'static [&'static str],
    /// The variables that send the words elsewhere than to the provider. An API has at most one, which holds its address.
    pub gateway_variables: &'static [&'static str],
    /// A provider without an API is a host's program, on the user's login.
    pub api: Option<Api>,
}

/// How a provider is reached over HTTP.
pub struct Api {
    pub address: &'static str,
    /// With this, an address may lack its scheme and its port.
    pub usual_port: Option<u16>,
    pub path: fn(&Base, model: &str) -> String,
    pub headers: &'static [(&'static str, &'static str)],
    /// The variables that the provider's SDK sends as headers, each with its header's name.
    pub header_variables: &'static [(&'static str, &'static str)],
    /// The variables that hold the key for another service that speaks this API, if the address is such a one's.
    pub other_keys: fn(&Base) -> Option<&'static [&'static str]>,
    /// The header for a key that a variable has given. Without one the key is sent as a bearer token.
    pub key_header: fn(&Base, variable: &str) -> Option<&'static str>,
    pub dialect: Dialect,
}

/// The address in use. Its path has no slash at its end.
pub struct Base<'a> {
    pub host: &'a str,
    pub path: &'a str,
}

pub fn find(name: &str) -> Option<&'static Provider> {
    ALL.into_iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.name)
    }
}
