//! One server's tokens, in a file that only the user can read. Format 1: add fields, never rename one.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use rmcp::transport::auth::{AuthError, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::routing::SECOND;
use crate::system::{self, files};

/// A token is renewed this many seconds before it expires, or at half of its life if that is later.
const MARGIN: i64 = 30;

/// What a refresh needs besides the tokens.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    pub client_secret: Option<String>,
    pub allows_private_addresses: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub terms: Terms,
    pub credentials: StoredCredentials,
}

impl Kept {
    pub fn token(&self) -> Option<String> {
        json!(self.credentials.token_response)["access_token"].as_str().map(Into::into)
    }

    pub fn is_expiring(&self) -> bool {
        let life = json!(self.credentials.token_response)["expires_in"].as_i64();
        let age = self.credentials.token_received_at.map(|at| system::now() / SECOND - at as i64);
        life.zip(age).is_some_and(|(life, age)| age >= life - MARGIN.min(life / 2))
    }
}

#[derive(Clone)]
pub struct Keychain {
    pub path: PathBuf,
    pub terms: Terms,
}

impl Keychain {
    /// No error quotes the file.
    pub fn read(&self) -> Result<Option<Kept>> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", self.path.display()))?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|_| anyhow!("{} is damaged", self.path.display()))
    }

    fn write(&self, credentials: StoredCredentials) -> Result<()> {
        self.path.parent().map(files::create_private_dir).transpose()?;
        let kept = serde_json::to_vec(&Kept { terms: self.terms.clone(), credentials })?;
        files::replace(&self.path, &kept).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn for_rmcp(error: anyhow::Error) -> AuthError {
    AuthError::CredentialStoreError(format!("{error:#}"))
}

#[async_trait::async_trait]
impl CredentialStore for Keychain {
    /// A new login takes the place of a damaged file.
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().ok().flatten().map(|kept| kept.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(credentials).map_err(for_rmcp)
    }

    /// Only `logout` forgets a login. A server that names another issuer during an outage must not cost the user theirs.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }
}
