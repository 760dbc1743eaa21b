//! The way to a language model: a provider's API, or a host's program on the user's own login.

use super::{endpoint, http, login, variables};
use crate::config::ShadowSettings;
use crate::providers::dialect::{Reply, Request};
use crate::providers::offer::Offer;
use crate::providers::{Access, Provider};
use crate::shadow::{Cause, ShadowError};

type Replied = Result<Reply, ShadowError>;

#[derive(Clone)]
enum Client {
    Api(http::Client),
    Login(login::Client),
}

#[derive(Clone)]
pub struct Backend {
    client: Client,
    provider: &'static Provider,
    id: String,
    pub settings: ShadowSettings,
    withheld: Vec<&'static str>,
    has_answered: bool,
}

impl Backend {
    pub fn open(provider: &'static Provider, id: &str, settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let withheld = variables::withheld(provider);
        let client = match &provider.access {
            Access::Api(api) => {
                Client::Api(http::Client::new(&api.dialect, endpoint::resolve(provider, api, id, settings)?)?)
            }
            Access::Login(program) => Client::Login(login::Client::new(provider, program, id)?),
        };
        Ok(Self { client, provider, id: id.into(), settings: settings.clone(), withheld, has_answered: false })
    }

    pub fn reply(&mut self, asked: &Request) -> Replied {
        // A host with a gateway may turn up while the monitor runs, and then the words may have to go elsewhere.
        if variables::withheld(self.provider) != self.withheld {
            *self = Self::open(self.provider, &self.id, &self.settings)?;
        }
        probing(asked, &mut self.has_answered, |asked| match &mut self.client {
            Client::Api(client) => client.reply(asked),
            Client::Login(client) => client.reply(asked),
        })
    }

    pub fn takes(&self, tools: usize) -> bool {
        !matches!(&self.client, Client::Api(client) if tools > client.most_tools())
    }
}

/// Tells whether a refusal or a time-out is the fault of one request, by saying "hello". If that is answered, the request
/// fails alone and holds up no other. If not, the shadow is paused, and no turn is lost to a fault in the settings.
fn probing(asked: &Request, has_answered: &mut bool, mut send: impl FnMut(&Request) -> Replied) -> Replied {
    let (failure, needs_probe) = match send(asked) {
        Err(ShadowError::Unavailable { cause: Cause::Refused { status, .. }, .. }) => {
            (format!("the provider refused it ({status})"), !*has_answered)
        }
        Err(ShadowError::Unavailable { cause: Cause::TooSlow, .. }) => ("the model took too long over it".into(), true),
        replied => return replied.inspect(|_| *has_answered = true),
    };
    if needs_probe {
        send(&Request::new("hello", &Offer::default()))?;
        *has_answered = true;
    }
    Err(ShadowError::Failed(failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_text_fails_alone_and_a_model_that_hangs_is_paused() {
        let slow_for = |letters| {
            probing(&Request::new("a riddle", &Offer::default()), &mut true, |asked| {
                if asked.text.contains(letters) { Err(Cause::TooSlow.of("it")) } else { Ok(Reply::default()) }
            })
        };
        assert!(matches!(slow_for("riddle"), Err(ShadowError::Failed(_))));
        assert!(matches!(slow_for(""), Err(ShadowError::Unavailable { .. })));
    }
}
