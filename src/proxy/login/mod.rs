//! The user's login to a remote server: its token for each request, renewed when it is due.

mod authority;
pub mod browser;
mod callback;
mod dialects;
mod entry;
mod keychain;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::{HeaderMap, StatusCode};
use rmcp::transport::auth::{AuthError, CredentialStore, WWWAuthenticateParams};
use tokio::time::timeout;

use self::authority::Authority;
pub use self::dialects::challenge;
pub use self::entry::{LEFT_OUT, Login, command};
use self::keychain::Kept;
use crate::system::files;

const LONGEST_REVOCATION: Duration = Duration::from_secs(10);

impl Login {
    /// The file of this entry's login, if it has one.
    pub fn file(&self) -> Option<PathBuf> {
        Some(self.file_in_use()).filter(|file| file.exists())
    }

    /// Deletes the file of one of this server's logins. The inner result says whether its tokens were revoked too.
    pub async fn forget(&self, path: PathBuf) -> Result<Result<()>> {
        let lock = keychain::lock(&path).await?;
        let kept = Kept::read(&path);
        keychain::delete(&path)?;
        drop(lock);
        let revoke = async {
            let kept = kept?.context("they were gone already")?;
            Authority::find(self, &kept.terms).await?.revoke(&kept).await
        };
        Ok(timeout(LONGEST_REVOCATION, revoke).await.unwrap_or_else(|_| Err(anyhow!("the server did not answer"))))
    }

    /// When the login ends, in words, if it cannot be renewed.
    pub fn end(&self) -> Result<Option<String>> {
        let kept = Kept::read(&self.file_in_use())?.filter(|kept| kept.refresh_token().is_none());
        Ok(kept.map(|kept| match kept.life() {
            Some(seconds) => format!("in {}", humantime::format_duration(Duration::from_secs(seconds.unsigned_abs()))),
            None => "when its token does".into(),
        }))
    }

    /// The token to send, which is another than the one that the server has `refused`. There is none without a login.
    pub async fn token(&self, refused: Option<String>) -> Result<Option<String>> {
        let path = self.file_in_use();
        let Some(kept) = Kept::read(&path)? else { return Ok(None) };
        if !is_due(&kept, refused.as_deref()) {
            return Ok(kept.token());
        }
        let still_good = if refused.is_none() { kept.token() } else { None };
        // A refresh token may be good only once, so its exchange goes on even if the request is given up.
        let renewed = tokio::spawn(self.clone().renew(path, refused)).await?;
        // Until the server refuses the old token, a failed renewal need not fail a call.
        renewed.or_else(|error| still_good.map(Some).ok_or(error))
    }

    /// Hosts run several copies of a server. One of them renews the token, and the others find it renewed.
    async fn renew(self, path: PathBuf, refused: Option<String>) -> Result<Option<String>> {
        let _lock = keychain::lock(&path).await?;
        let Some(mut kept) = Kept::read(&path)? else { return Ok(None) };
        if is_due(&kept, refused.as_deref()) {
            ensure!(kept.refresh_token().is_some(), "it has ended, and the server gave no refresh token");
            let mut authority = Authority::find(&self, &kept.terms).await?;
            ensure!(authority.has_issued(&kept), "the server now names another authority");
            authority.use_client(&kept.credentials.client_id, &self.remote.public(), &kept.terms)?;
            authority.tokens.save(kept.credentials).await?;
            authority.manager.refresh_token().await?;
            kept = authority.login(kept.terms).await?;
            kept.write(&path).map_err(|error| AuthError::CredentialStoreError(format!("{error:#}")))?;
        }
        Ok(kept.token())
    }

    /// Reads a reply's challenge. If it asks for further rights, this returns the message that says how to get them.
    pub fn heed(&self, status: StatusCode, headers: &HeaderMap) -> Option<String> {
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return None;
        }
        let challenge = challenge(headers)?;
        let asked = WWWAuthenticateParams::parse(&challenge, &self.remote.0);
        if status == StatusCode::UNAUTHORIZED && !asked.is_insufficient_scope() {
            // A server may challenge only a tool's call, which `login` must not make.
            let file = self.challenge_file();
            if asked.resource_metadata_url.is_some() || asked.scope.is_some() {
                let _ = file.parent().map(files::create_private_dir);
                let _ = files::replace(&file, challenge.as_bytes());
            }
            return None;
        }
        // The command may be pasted into a shell, and the scopes are the server's words.
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " :/._-*+=@,#?|~".contains(letter);
        let scopes = asked.scope.filter(|scopes| !scopes.trim().is_empty() && scopes.chars().all(is_plain))?;
        let command = command(&self.remote, &self.headers, &format!(" --scope \"{}\"", scopes.trim()));
        let (shown, status) = (self.remote.shown(), status.as_u16());
        Some(format!("{shown} wants further rights for that ({status}). To add them, run {command}."))
    }

    fn challenge_file(&self) -> PathBuf {
        self.own_file().with_extension("challenge")
    }
}

/// Whether a renewal has failed for good, so that only a new login helps.
pub fn has_ended(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), None | Some(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)))
}

fn is_due(kept: &Kept, refused: Option<&str>) -> bool {
    kept.is_expiring() || (refused.is_some() && kept.token().as_deref() == refused)
}
