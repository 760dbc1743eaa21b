//! The user's login to a remote server: its token for each request, renewed when it is due.

pub mod browser;
mod keychain;

use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result, ensure};
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};

use self::keychain::{Kept, Keychain, Terms};
use super::remote::Remote;
use crate::config::Home;
use crate::routing::short_hash;
use crate::system::locks;

#[derive(Clone)]
pub struct Login {
    remote: Remote,
    keychain: Keychain,
}

impl Login {
    pub fn of(home: &Home, remote: &Remote) -> Self {
        let path = home.logins().join(format!("{}.v1.json", short_hash(remote.public())));
        Self { remote: remote.clone(), keychain: Keychain { path, terms: Terms::default() } }
    }

    pub fn exists(&self) -> bool {
        self.keychain.path.exists()
    }

    /// It returns false if there was no login.
    pub async fn forget(&self) -> Result<bool> {
        if !self.exists() {
            return Ok(false);
        }
        let _lock = self.lock().await?;
        fs::remove_file(&self.keychain.path).map(|()| true).context("cannot delete the tokens")
    }

    /// The token to send, which is another than the one that the server has `refused`. It is absent without a login.
    pub async fn token(&self, refused: Option<String>) -> Result<Option<String>> {
        let Some(kept) = self.keychain.read()? else { return Ok(None) };
        if !is_due(&kept, refused.as_deref()) {
            return Ok(kept.token());
        }
        let still_good = kept.token().filter(|_| refused.is_none());
        // A refresh token may be good only once, so its exchange goes on even if the request is given up.
        let renewed = tokio::spawn(self.clone().renew(refused)).await?;
        // Until the server refuses the old token, a failed renewal need not fail a call.
        renewed.or_else(|error| still_good.map(Some).ok_or(error))
    }

    /// Hosts run several copies of a server. One of them renews the token, and the others find it renewed.
    async fn renew(self, refused: Option<String>) -> Result<Option<String>> {
        let _lock = self.lock().await?;
        let Some(kept) = self.keychain.read()? else { return Ok(None) };
        if is_due(&kept, refused.as_deref()) {
            let mut manager = self.manager(&kept.terms).await?;
            ensure!(manager.initialize_from_store().await?, "the server now names another authority");
            let mut client = OAuthClientConfig::new(kept.credentials.client_id, self.remote.public());
            client.client_secret = kept.terms.client_secret;
            manager.configure_client(client)?;
            manager.refresh_token().await?;
        }
        Ok(self.keychain.read()?.and_then(|kept| kept.token()))
    }

    async fn lock(&self) -> io::Result<File> {
        let path = self.keychain.path.with_extension("lock");
        tokio::task::spawn_blocking(move || locks::wait_for(&path)).await?
    }

    async fn manager(&self, terms: &Terms) -> Result<AuthorizationManager> {
        let mut manager = match terms.allows_private_addresses {
            true => AuthorizationManager::new_allowing_private_addresses(self.remote.0.clone()).await?,
            false => AuthorizationManager::new(self.remote.0.clone()).await?,
        };
        manager.set_credential_store(Keychain { terms: terms.clone(), ..self.keychain.clone() });
        Ok(manager)
    }
}

/// Whether a renewal has failed for good, so that only a new login helps.
pub fn has_ended(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), None | Some(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)))
}

fn is_due(kept: &Kept, refused: Option<&str>) -> bool {
    kept.is_expiring() || (refused.is_some() && kept.token().as_deref() == refused)
}
