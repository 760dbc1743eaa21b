//! Why a shadow gave no answer.

use std::time::Duration;

use crate::routing::judge::verdict::Skip;

#[derive(Debug, thiserror::Error)]
pub enum ShadowError {
    /// Nothing can be asked until the cause is cured, so turns wait.
    #[error("cannot ask {shadow}: {cause}")]
    Unavailable { shadow: String, cause: Cause },
    #[error(
        "the embedded shadow has no model: {problem:#}\n\
         Connect to the internet once, or set `model = \"lexical\"` under [shadow] (`--model lexical`), which needs no \
         download,\nor put these files in a folder and name it as `model_dir` under [shadow]:\n  {}",
        addresses.join("\n  ")
    )]
    NoDefaultEncoder { problem: anyhow::Error, addresses: [String; 2] },
    #[error("cannot load the encoder {name}: {problem:#}")]
    NoEncoder { name: String, problem: anyhow::Error },
    /// This one question failed, and others may not.
    #[error("the shadow failed on a text: {0}")]
    Failed(String),
    #[error("the daily budget is spent")]
    OverBudget,
    /// The answers so far are to be stored, and the rest asked for next.
    #[error("the shadow has taken long over one batch")]
    OutOfTime,
}

impl ShadowError {
    /// Why one turn has no verdict, unless the trouble is the shadow's as a whole. A failure is logged.
    pub fn into_skip(self) -> Result<Skip, Self> {
        match self {
            Self::OverBudget => Ok(Skip::Budget),
            Self::Failed(_) => {
                tracing::warn!("{self}");
                Ok(Skip::Error)
            }
            unavailable => Err(unavailable),
        }
    }
}

/// A `status` is the provider's HTTP status with its own short code, and holds none of the user's words.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(
        "{variable} is not set.\nPut the key in a file and name it as `key_file` under [shadow], since a monitor that a \
         host starts gets none of your variables. Or use `embedded`, which needs no key."
    )]
    NoKey { variable: &'static str },
    #[error("the key was refused. Check `key_file` under [shadow], or the key's variable ({status})")]
    KeyRefused { status: String },
    #[error("the quota is spent. Add credit, or wait for it to renew ({status})")]
    QuotaSpent { status: String },
    #[error("it has no such model or address for you. Check `model` and `base_url` under [shadow] ({status})")]
    NoSuchModel { status: String },
    #[error("this model cannot call tools. Choose another ({status})")]
    NoToolCalls { status: String },
    #[error("it does not answer. Check that it runs, and `base_url` under [shadow].")]
    Unreachable,
    #[error("it took too long to answer.")]
    TooSlow,
    #[error("this model answers only in a stream, which routewatch does not read. Choose another ({status})")]
    StreamOnly { status: String },
    #[error(
        "the provider refused it ({status}), and refuses even \"hello\". {}",
        advice.as_deref().unwrap_or("Check `model` under [shadow]")
    )]
    Refused { status: String, advice: Option<String> },
    #[error("it is busy or down ({status}).")]
    Outage { status: String, retry_after: Option<Duration> },
    /// A setting, a key file or a program that stands for the model cannot be used.
    #[error("{0}")]
    Unusable(String),
}

impl Cause {
    pub fn of(self, shadow: impl Into<String>) -> ShadowError {
        ShadowError::Unavailable { shadow: shadow.into(), cause: self }
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable | Self::Outage { .. })
    }

    /// How long the provider has asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Outage { retry_after, .. } = self { *retry_after } else { None }
    }
}
