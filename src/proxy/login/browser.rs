//! A new login: the user agrees in a browser, which brings a code back to a port on this machine.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::{StatusCode, Uri};
use reqwest::Url;
use rmcp::transport::auth::{AuthorizationRequest, AuthorizationSession};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Login;
use super::keychain::{Keychain, Terms};
use crate::routing::text::printable;

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Wishes {
    /// Without one, routewatch registers itself with the server.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// If there are none, those that the server asks for.
    pub scopes: Vec<String>,
    /// 0 stands for any free one.
    pub port: u16,
    pub allows_private_addresses: bool,
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl Login {
    /// `show` is given the address at which the user agrees.
    pub async fn begin(&self, wishes: Wishes, show: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let is_local = self.remote.is_local();
        ensure!(is_local || self.remote.0.scheme() == "https", "a token is not sent over plain http; use https");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wishes.port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {}; choose another", wishes.port))?;
        let redirect: Url = format!("http://{}/callback", listener.local_addr()?).parse()?;
        let session = self.session(wishes, &redirect).await?;
        let address: Url = session.get_authorization_url().parse()?;
        ensure!(["http", "https"].contains(&address.scheme()), "the server's login page is no web page");
        show(address.as_str())?;

        let callback = timeout(PATIENCE, callback(listener, redirect, parameter(&address, "state"))).await;
        let callback = callback.ok().flatten().context("no answer came from the browser in five minutes")?;
        if let Some(error) = parameter(&callback, "error") {
            let cause = parameter(&callback, "error_description").unwrap_or(error);
            bail!("the login was refused: {}", printable(&cause, 300));
        }
        let _lock = self.lock().await?;
        session.handle_callback_url(callback.as_str()).await.map(drop).context("the server gave no token")
    }

    async fn session(&self, wishes: Wishes, redirect: &Url) -> Result<AuthorizationSession> {
        let allows_private_addresses = wishes.allows_private_addresses || self.remote.is_local();
        let mut terms = Terms { client_secret: wishes.client_secret, allows_private_addresses };
        let mut manager = self.manager(&terms).await?;
        let found = manager.resolve_metadata().await.context(
            "cannot find the server's login. Check the address; if the login is in a private network, add --allow-private",
        )?;
        manager.set_metadata(found.metadata);
        let scopes = if wishes.scopes.is_empty() { manager.select_scopes(None, &[]) } else { wishes.scopes };
        let client_id = match wishes.client_id {
            Some(id) => id,
            None => {
                let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
                let client = manager.register_client("routewatch", redirect.as_str(), &scopes).await.context(
                    "the server has no login, or takes only clients that it knows. For one of those, give --client-id",
                )?;
                terms.client_secret = client.client_secret;
                client.client_id
            }
        };
        let mut request =
            AuthorizationRequest::new(redirect.as_str()).with_preregistered_client(client_id).with_scopes(scopes);
        request.client_secret.clone_from(&terms.client_secret);
        manager.set_credential_store(Keychain { terms, ..self.keychain.clone() });
        Ok(AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?)
    }
}

/// The address to which the browser comes back. Any page may call this port, so only the right `state` counts.
async fn callback(listener: TcpListener, redirect: Url, state: Option<String>) -> Option<Url> {
    let (sender, mut receiver) = mpsc::channel(1);
    let answer = move |called: Uri| async move {
        let mut url = redirect;
        url.set_query(called.query());
        match parameter(&url, "state") == state && sender.try_send(url).is_ok() {
            true => (StatusCode::OK, "You can close this page, and go back to the terminal."),
            false => (StatusCode::BAD_REQUEST, "This is not the login that routewatch waits for."),
        }
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/callback", axum::routing::get(answer))).into_future(),
    );
    receiver.recv().await
}
