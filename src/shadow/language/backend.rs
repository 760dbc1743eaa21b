//! The ways of reaching a language model: a provider's API, or a host's program on the user's own login.

use super::{claude_code, endpoint, http};
use crate::config::ShadowSettings;
use crate::providers::Provider;
use crate::providers::dialect::{Reply, Request};
use crate::shadow::ShadowError;

pub trait Backend: Send {
    fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError>;

    fn fork(&self) -> Box<dyn Backend>;

    fn most_tools(&self) -> usize {
        usize::MAX
    }
}

pub fn open(provider: &'static Provider, id: &str, settings: &ShadowSettings) -> Result<Box<dyn Backend>, ShadowError> {
    Ok(match &provider.api {
        Some(api) => Box::new(http::Client::new(&api.dialect, endpoint::resolve(provider, api, id, settings)?)?),
        None => Box::new(claude_code::ClaudeCode::find(id)?),
    })
}
