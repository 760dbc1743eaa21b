//! Why a shadow gave no answer.

use std::time::Duration;

use crate::routing::judge::verdict::Skip;

#[derive(Debug, thiserror::Error)]
pub enum ShadowError {
    /// Nothing can be asked until the cause is cured, so turns wait.
    #[error("cannot ask {shadow}: {cause}")]
    Unavailable { shadow: String, cause: String, retry_after: Option<Duration> },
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
    pub fn unavailable(shadow: &str, cause: impl std::fmt::Display) -> Self {
        Self::Unavailable { shadow: shadow.into(), cause: format!("{cause:#}"), retry_after: None }
    }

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
