//! One login's tokens, in a file that only the user can read. Format 1: add fields, never rename one.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::routing::SECOND;
use crate::system::{self, files, locks};

/// A token is renewed this many seconds before it expires, or at half of its life if that is later.
const MARGIN: i64 = 30;

/// What a refresh and the next login need besides the tokens.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub client_secret: Option<String>,
    pub allows_private_addresses: bool,
    /// How the registration says that the secret is sent.
    pub auth_method: Option<String>,
    /// The server's `WWW-Authenticate`, which may be all that names its metadata.
    pub challenge: Option<String>,
    /// Those that were asked for.
    pub scopes: Vec<String>,
    /// Whether the user gave the client, and routewatch did not register it.
    pub is_users_client: bool,
    /// The address to which the browser came back, if the user chose it.
    pub redirect: Option<String>,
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

    pub fn refresh_token(&self) -> Option<String> {
        let response = json!(self.credentials.token_response);
        response["refresh_token"].as_str().filter(|token| !token.is_empty()).map(Into::into)
    }

    /// In seconds.
    pub fn life(&self) -> Option<i64> {
        json!(self.credentials.token_response)["expires_in"].as_i64()
    }

    pub fn is_expiring(&self) -> bool {
        let age = self.credentials.token_received_at.map(|at| system::now() / SECOND - at as i64);
        self.life().zip(age).is_some_and(|(life, age)| age >= life - MARGIN.min(life / 2))
    }

    /// No error quotes the file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match files::patiently(|| fs::read(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|_| anyhow!("{} is damaged", path.display()))
    }

    /// The caller holds the file's lock, whose taking has made the private folder.
    pub fn write(&self, path: &Path) -> Result<()> {
        let kept = serde_json::to_vec(self)?;
        files::replace(path, &kept).with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn delete(path: &Path) -> Result<()> {
    files::patiently(|| fs::remove_file(path)).with_context(|| format!("cannot delete {}", path.display()))
}

/// The lock is on a file of its own, since on Windows it would keep others from reading the tokens.
pub async fn lock(path: &Path) -> io::Result<fs::File> {
    let path = path.with_extension("lock");
    tokio::task::spawn_blocking(move || locks::wait_for(&path)).await?
}
