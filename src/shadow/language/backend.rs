//! The ways of reaching a language model: a provider's API, or a host's program on the user's own login.

use std::cell::Cell;

use super::{endpoint, http, login, variables};
use crate::config::ShadowSettings;
use crate::providers::Provider;
use crate::providers::dialect::{Reply, Request};
use crate::providers::offer::Offer;
use crate::shadow::{Cause, ShadowError};

pub trait Backend: Send {
    fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError>;

    fn fork(&self) -> Box<dyn Backend>;

    fn most_tools(&self) -> usize {
        usize::MAX
    }
}

pub fn open(provider: &'static Provider, id: &str, settings: &ShadowSettings) -> Result<Box<dyn Backend>, ShadowError> {
    let withheld = variables::withheld(provider);
    let inner: Box<dyn Backend> = match (&provider.api, login::ALL.iter().find(|login| login.provider == provider)) {
        (Some(api), _) => Box::new(http::Client::new(&api.dialect, endpoint::resolve(provider, api, id, settings)?)?),
        (None, Some(program)) => Box::new(program.open(id)?),
        (None, None) => unreachable!("a provider without an API is a login"),
    };
    let inner = Box::new(Probing { inner, has_answered: false });
    Ok(Box::new(Current { inner, provider, id: id.into(), settings: settings.clone(), withheld }))
}

/// Decides anew where the words go, once a host with a gateway has turned up while the monitor runs.
struct Current {
    inner: Box<dyn Backend>,
    provider: &'static Provider,
    id: String,
    settings: ShadowSettings,
    withheld: Vec<&'static str>,
}

impl Backend for Current {
    fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
        let withheld = variables::withheld(self.provider);
        if withheld != self.withheld {
            self.inner = open(self.provider, &self.id, &self.settings)?;
            self.withheld = withheld;
        }
        self.inner.reply(asked)
    }

    fn fork(&self) -> Box<dyn Backend> {
        let (id, settings, withheld) = (self.id.clone(), self.settings.clone(), self.withheld.clone());
        Box::new(Self { inner: self.inner.fork(), provider: self.provider, id, settings, withheld })
    }

    fn most_tools(&self) -> usize {
        self.inner.most_tools()
    }
}

/// Tells whether a refusal or a time-out is the fault of one request, by saying "hello". If that is answered, the request
/// fails alone and holds up no other. If not, the shadow is paused, and no turn is lost to a fault in the settings.
struct Probing {
    inner: Box<dyn Backend>,
    has_answered: bool,
}

impl Backend for Probing {
    fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
        let replied = self.inner.reply(asked);
        let Err(ShadowError::Unavailable { cause: cause @ (Cause::Refused { .. } | Cause::TooSlow), .. }) = &replied
        else {
            self.has_answered |= replied.is_ok();
            return replied;
        };
        let failure = match cause {
            Cause::Refused { status, .. } => format!("the provider refused it ({status})"),
            _ => "the model took too long over it".into(),
        };
        if !self.has_answered || matches!(cause, Cause::TooSlow) {
            self.inner.reply(&plain("hello", &Offer::default()))?;
            self.has_answered = true;
        }
        Err(ShadowError::Failed(failure))
    }

    fn fork(&self) -> Box<dyn Backend> {
        Box::new(Self { inner: self.inner.fork(), has_answered: self.has_answered })
    }

    fn most_tools(&self) -> usize {
        self.inner.most_tools()
    }
}

fn plain<'a>(text: &'a str, offer: &'a Offer) -> Request<'a> {
    Request {
        offer,
        system: None,
        text,
        must_pick: false,
        schema: None,
        answers: 0,
        refused: &[],
        unanswered: Cell::new(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A model that is too slow for any text that holds these letters.
    struct SlowFor(&'static str);

    impl Backend for SlowFor {
        fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
            if asked.text.contains(self.0) { Err(Cause::TooSlow.of("it")) } else { Ok(Reply::default()) }
        }

        fn fork(&self) -> Box<dyn Backend> {
            Box::new(Self(self.0))
        }
    }

    #[test]
    fn a_slow_text_fails_alone_and_a_model_that_hangs_is_paused() {
        let reply = |letters| {
            Probing { inner: Box::new(SlowFor(letters)), has_answered: true }
                .reply(&plain("a riddle", &Offer::default()))
        };
        assert!(matches!(reply("riddle"), Err(ShadowError::Failed(_))));
        assert!(matches!(reply(""), Err(ShadowError::Unavailable { .. })));
    }
}
