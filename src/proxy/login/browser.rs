//! A new login: the user agrees in a browser, which brings a code back to a port on this machine.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use tokio::time::timeout;

use super::Login;
use super::authority::{Authority, OFFLINE, provoke_challenge};
use super::callback::Callback;
use super::keychain::{self, Kept, Terms};
use super::transport::ensure_encrypted;
use crate::proxy::remote::Remote;
use crate::routing::model::text::printable;
use crate::system::{notice, variable};

const PATIENCE: Duration = Duration::from_secs(300);

/// Without a client's id, the last login's is taken, or else the document, or else routewatch registers itself.
#[derive(clap::Args)]
pub struct Wishes {
    /// A client that is registered with the server [default: routewatch registers itself]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "VARIABLE", requires = "client_id")]
    client_secret_env: Option<String>,
    /// The https address of a client id metadata document, which is the client if the server reads such documents
    #[arg(long, value_name = "URL", conflicts_with = "client_id", value_parser = document_address)]
    client_metadata_url: Option<String>,
    /// A right to ask for, besides those of the last login. May be repeated [default: those that the server asks for]
    #[arg(long)]
    scope: Vec<String>,
    /// The port in http://127.0.0.1:PORT/callback, to which the browser comes back [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// The whole address to which the browser comes back, such as http://localhost:8976/callback
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    redirect_uri: Option<String>,
    /// Allow the server to name a login at a private address
    #[arg(long)]
    allow_private: bool,
}

fn document_address(address: &str) -> Result<String, &'static str> {
    match Remote::parse(address) {
        Ok(Remote(url)) if url.scheme() == "https" && url.path() != "/" && url.fragment().is_none() => {
            Ok(address.into())
        }
        _ => Err("give an https address with a path, such as https://example.com/client.json"),
    }
}

impl Login {
    /// `show` is given the address at which the user agrees, and the scopes that are asked for there.
    pub async fn begin(&self, wishes: Wishes, show: impl FnOnce(&str, &[String]) -> Result<()>) -> Result<()> {
        let secret = |name: String| variable(&name).context("the variable that --client-secret-env names is not set");
        let client_secret = wishes.client_secret_env.map(secret).transpose()?;
        let on_port = wishes.port.filter(|&port| port != 0).map(|port| format!("http://127.0.0.1:{port}/callback"));
        // A new login takes the place of a damaged file.
        let earlier = Kept::read(&self.file_in_use()).ok().flatten();
        let mut terms = Terms {
            allows_private_addresses: wishes.allow_private
                || self.remote.is_local()
                || earlier.as_ref().is_some_and(|kept| kept.terms.allows_private_addresses),
            challenge: provoke_challenge(self).await?.or_else(|| std::fs::read_to_string(self.challenge_file()).ok()),
            client_secret,
            redirect: wishes.redirect_uri.or(on_port),
            ..Terms::default()
        };
        let mut authority = Authority::find(self, &terms).await.context("cannot find the server's login")?;
        if let Some(kept) = earlier.as_ref().filter(|kept| !authority.has_issued(kept)) {
            ensure!(
                wishes.client_id.as_ref() != Some(&kept.credentials.client_id),
                "that client belongs to another authority than the server names now. If it is right, run `logout` first"
            );
        }
        let earlier = earlier.filter(|kept| authority.has_issued(kept));
        terms.scopes = scopes(&authority, wishes.scope, earlier.as_ref()).await;

        let mut client_id = wishes.client_id;
        if client_id.is_none() && authority.reads_client_documents() {
            client_id = wishes.client_metadata_url;
        }
        if let Some(kept) = earlier.filter(|kept| client_id.is_none() && kept.terms.is_users_client) {
            client_id = Some(kept.credentials.client_id);
            terms.client_secret = kept.terms.client_secret;
            terms.redirect = terms.redirect.or(kept.terms.redirect);
        }
        terms.is_users_client = client_id.is_some();
        let callback = Callback::listen(terms.redirect.as_deref()).await?;
        let client_id = match client_id {
            Some(id) => id,
            None => authority.register(&callback.address, &mut terms).await.with_context(|| {
                let other = if authority.reads_client_documents() { " or --client-metadata-url" } else { "" };
                format!("the server has no login, or takes only clients that it knows. For one of those, give --client-id{other}")
            })?,
        };
        authority.use_client(&client_id, &callback.address, &terms)?;
        // No token is asked for that could not be kept.
        drop(keychain::lock(&self.own_file()).await?);
        agree(&authority, callback, &terms.scopes, show).await?;
        let _lock = keychain::lock(&self.own_file()).await?;
        authority.login(terms).await?.write(&self.own_file())?;
        self.give_up_shared_file();
        Ok(())
    }
}

/// Those that the user names, else the challenge's, else the resource's, else none; and those of the earlier login.
async fn scopes(authority: &Authority, named: Vec<String>, earlier: Option<&Kept>) -> Vec<String> {
    let mut wanted = earlier.map(|kept| kept.terms.scopes.clone()).unwrap_or_default();
    if named.is_empty() {
        wanted.extend(authority.manager.select_initial_scopes(&[]).await);
    } else {
        wanted.extend(earlier.into_iter().flat_map(|kept| kept.credentials.granted_scopes.clone()));
        wanted.extend(named);
        wanted.extend(authority.metadata.scopes_supported.iter().flatten().find(|scope| *scope == OFFLINE).cloned());
    }
    let mut scopes = Vec::new();
    for scope in wanted.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned) {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    scopes
}

/// The same page without `offline_access`, which an authority may offer and yet refuse to this client.
fn without_offline(page: &Url, scopes: &[&str]) -> Option<Url> {
    let fewer: Vec<&str> = scopes.iter().copied().filter(|&scope| scope != OFFLINE).collect();
    let mut second = page.clone();
    second.query_pairs_mut().clear().extend_pairs(page.query_pairs().filter(|(key, _)| key != "scope"));
    if !fewer.is_empty() {
        second.query_pairs_mut().append_pair("scope", &fewer.join(" "));
    }
    (fewer.len() < scopes.len()).then_some(second)
}

/// Sends the user to the login page, and exchanges the code that comes back.
async fn agree(
    authority: &Authority,
    callback: Callback,
    wanted: &[String],
    show: impl FnOnce(&str, &[String]) -> Result<()>,
) -> Result<()> {
    let scopes: Vec<&str> = wanted.iter().map(String::as_str).collect();
    let page: Url = authority.manager.get_authorization_url(&scopes).await?.parse()?;
    ensure_encrypted(&page)?;
    ensure_encrypted(&authority.metadata.token_endpoint.parse()?)?;
    if authority.metadata.code_challenge_methods_supported.is_none() {
        notice("the server does not say that it checks PKCE, which protects the login's code. It is sent all the same");
    }
    let (_, state) = page.query_pairs().filter(|(key, _)| key == "state").last().context("the login has no state")?;
    show(page.as_str(), wanted)?;

    let answer = timeout(PATIENCE, callback.answer(state.to_string(), without_offline(&page, &scopes))).await;
    let answer = answer.ok().flatten().context("no answer came from the browser in five minutes")?;
    let issuer = answer.get("iss");
    ensure!(
        authority.has_answered(issuer),
        "the answer in the browser is not from the authority that the server names"
    );
    if let Some(error) = answer.get("error") {
        bail!("the login was refused: {}", printable(answer.get("error_description").unwrap_or(error), 300));
    }
    let code = answer.get("code").context("the answer in the browser has no code")?;
    let exchanged =
        authority.manager.exchange_code_for_token_with_issuer(code, &state, issuer.map(String::as_str)).await;
    if let Err(error) = exchanged {
        bail!("the server gave no token: {}", printable(&error.to_string(), 300));
    }
    Ok(())
}
