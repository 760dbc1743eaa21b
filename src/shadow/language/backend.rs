//! The way to a language model, by a provider's API or a host's program: what is tried again, what is adapted, and what
//! pauses the shadow.

use std::time::{Duration, Instant};

use super::endpoint::{self, Endpoint};
use super::{failed, login, variables};
use crate::config::ShadowSettings;
use crate::providers::dialect::{Quirk, Reply, Request};
use crate::providers::login::Login;
use crate::providers::offer::Offer;
use crate::providers::{self, Access, Provider};
use crate::routing::judge::budget::Usage;
use crate::shadow::{Allowance, ShadowError};

pub const CHECK_MODEL: &str = "Check `model` under [shadow]";
const RETRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

type Replied = Result<Reply, Setback>;

/// Why a request got no reply. No text in it holds any of the user's words.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    #[error("the provider refused a parameter, and may take the request if {0}")]
    Curable(Quirk),
    /// This one question failed, and others may not.
    #[error("{0}")]
    Failed(String),
    #[error("the provider refused it ({status}), and refuses even \"hello\". {advice}")]
    Refused { status: String, advice: String },
    #[error("it took too long to answer.")]
    TooSlow,
    /// The same request may well succeed in a moment, or after the time that the provider has asked for.
    #[error("{0}")]
    Passing(String, Option<Duration>),
    /// Nothing can be asked until the user has cured the cause.
    #[error("{0}")]
    Lasting(String),
}

#[derive(Clone)]
enum Way {
    Api(Endpoint),
    Login(Login),
}

/// A clone knows what this one has learnt of its provider.
#[derive(Clone)]
pub struct LanguageModel {
    pub settings: ShadowSettings,
    pub usage: Usage,
    /// The allowance limits the requests until the usage is next taken.
    pub allowance: Allowance,
    provider: &'static Provider,
    /// The variables for a gateway that had been kept from this monitor when the way was found.
    withheld: Vec<&'static str>,
    way: Way,
    /// What errors and the log call it.
    name: String,
    quirks: Vec<Quirk>,
    has_answered: bool,
}

impl LanguageModel {
    pub fn new(settings: &ShadowSettings) -> Result<Self, ShadowError> {
        let model = settings.model.to_string();
        let (provider, id) = providers::of_model(&model).expect("a model's name has been parsed");
        let (withheld, mut quirks) = (variables::withheld(provider), Vec::new());
        let (name, way) = match &provider.access {
            Access::Api(api) => {
                let endpoint = endpoint::resolve(provider, api, id, settings);
                let endpoint = endpoint.map_err(|error| ShadowError::unavailable(id, error))?;
                if endpoint::is_this_machine(&endpoint.target.host) {
                    quirks.push(Quirk::Brief);
                }
                (format!("{id} at {}", endpoint.url.origin().ascii_serialization()), Way::Api(endpoint))
            }
            Access::Login(program) => {
                let login = login::with_saved_variables(provider, program, id);
                let login = login.map_err(|error| ShadowError::unavailable(program.title, error))?;
                (program.title.into(), Way::Login(login))
            }
        };
        let (settings, usage, allowance) = (settings.clone(), Usage::default(), Allowance::default());
        Ok(Self { settings, usage, allowance, provider, withheld, way, name, quirks, has_answered: false })
    }

    pub fn most_tools(&self) -> usize {
        match &self.way {
            Way::Api(endpoint) if endpoint.target.is_own => endpoint.dialect.most_tools,
            _ => usize::MAX,
        }
    }

    /// One request. A reply without a call needs a clean end and some words.
    pub(super) fn send(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
        if self.allowance.spend.is_some_and(|spend| self.usage.reaches(spend)) {
            return Err(ShadowError::OverBudget);
        }
        if self.usage.requests > 0 && self.allowance.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(ShadowError::OutOfTime);
        }
        // A host with a gateway may turn up while the monitor runs, and then the words may have to go elsewhere.
        if variables::withheld(self.provider) != self.withheld {
            *self = Self { usage: self.usage, allowance: self.allowance, ..Self::new(&self.settings)? };
        }
        let replied = probing(asked, self.has_answered, |asked| self.insist(asked));
        self.usage.requests += u64::from(matches!(replied, Ok(_) | Err(Setback::Failed(_))));
        let reply = replied.map_err(|setback| match setback {
            Setback::Failed(cause) => ShadowError::Failed(cause),
            Setback::Passing(cause, retry_after) => {
                ShadowError::Unavailable { shadow: self.name.clone(), cause, retry_after }
            }
            _ => ShadowError::unavailable(&self.name, setback),
        })?;
        self.usage.tokens_in += reply.tokens_in;
        self.usage.tokens_out += reply.tokens_out;
        match (&reply.call, &reply.trouble) {
            (None, Some(trouble)) => Err(failed(&format!("it stopped with {trouble}"))),
            (None, None) if reply.text.is_empty() && asked.refused.is_empty() => Err(failed("its reply was empty")),
            _ => Ok(reply),
        }
    }

    /// Asks again for as long as waiting or a change to the request may help.
    fn insist(&mut self, asked: &Request) -> Replied {
        let (tools, most) = (asked.offer.tools.len(), self.most_tools());
        if tools > most {
            let cause =
                format!("the provider takes {most} tools and there are {tools}; fewer would be another question");
            return Err(Setback::Failed(cause));
        }
        let (mut retries, mut quirks) = (0, self.quirks.clone());
        loop {
            let attempt = match &self.way {
                Way::Api(endpoint) => endpoint.attempt(asked, &quirks, &mut self.usage.requests),
                Way::Login(login) => login::attempt(login, asked, &quirks, &mut self.usage.requests),
            };
            match attempt {
                Ok(reply) if reply.is_cut_off_thinking() && asked.brief_cap(&quirks) < asked.output_cap(&quirks) => {
                    quirks.retain(|quirk| *quirk != Quirk::Brief);
                    self.quirks.retain(|quirk| *quirk != Quirk::Brief);
                    self.usage.requests += 1;
                }
                Ok(reply) => {
                    // Only a change that has helped is kept.
                    quirks[self.quirks.len()..].iter().for_each(|quirk| tracing::info!("{}: {quirk}", self.name));
                    (self.quirks, self.has_answered) = (quirks, true);
                    return Ok(reply);
                }
                Err(Setback::Curable(quirk)) => quirks.push(quirk),
                Err(Setback::Passing(_, wait)) if retries < RETRIES && wait <= Some(LONGEST_WAIT) => {
                    let jitter = 0.75 + f64::from(getrandom::u32().unwrap_or(0) % 250) / 1000.0;
                    std::thread::sleep(wait.unwrap_or(Duration::from_millis(500 << retries).mul_f64(jitter)));
                    retries += 1;
                }
                Err(setback) => return Err(setback),
            }
        }
    }
}

/// Tells whether a refusal or a time-out is the fault of one request, by saying "hello". If that is answered, the request
/// fails alone and holds up no other. If not, the shadow is paused, and no turn is lost to a fault in the settings.
fn probing(asked: &Request, has_answered: bool, mut send: impl FnMut(&Request) -> Replied) -> Replied {
    let (failure, needs_probe) = match send(asked) {
        Err(Setback::Refused { status, .. }) => (format!("the provider refused it ({status})"), !has_answered),
        Err(Setback::TooSlow) => ("the model took too long over it".into(), true),
        replied => return replied,
    };
    if needs_probe {
        send(&Request::new("hello", &Offer::default()))?;
    }
    Err(Setback::Failed(failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_text_fails_alone_and_a_model_that_hangs_is_paused() {
        let slow_for = |letters| {
            probing(&Request::new("a riddle", &Offer::default()), true, |asked| {
                if asked.text.contains(letters) { Err(Setback::TooSlow) } else { Ok(Reply::default()) }
            })
        };
        assert!(matches!(slow_for("riddle"), Err(Setback::Failed(_))));
        assert!(matches!(slow_for(""), Err(Setback::TooSlow)));
    }
}
