//! The authorization server behind a remote server: finding it, registering with it, and giving tokens back.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use hyper::{Request, StatusCode};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig, OAuthHttpClient,
};
use serde_json::{Value, json};

use super::Login;
use super::dialects::challenge;
use super::keychain::{Kept, Terms};
use super::transport::Transport;
use crate::proxy::remote::{Remote, SESSION};
use crate::routing::model::text::printable;

/// The scope with which some authorities give a refresh token.
pub const OFFLINE: &str = "offline_access";
const METHODS: &str = "token_endpoint_auth_methods_supported";
const SECRET_IN_FORM: &str = "client_secret_post";

/// Asks the server what a host asks first, without a token. Many servers challenge only a POST, and some not the first.
pub async fn provoke_challenge(login: &Login) -> Result<Option<String>> {
    let (transport, address) = (Transport::new(login, false), login.remote.public());
    let client = json!({"name": "routewatch", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let (mut session, mut found) = (None, None);
    for (id, method, params) in [(1, "initialize", hello), (2, "tools/list", json!({}))] {
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let mut request = Request::post(&address)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream");
        if let Some(session) = &session {
            request = request.header(SESSION, session);
        }
        let reply = transport.send(request.body(message.to_string().into())?).await?;
        if matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            found = challenge(reply.headers());
            break;
        }
        session = reply.headers().get(SESSION).cloned().or(session);
    }
    if let Some(session) = session {
        let _ = transport.send(Request::delete(&address).header(SESSION, session).body(Vec::new())?).await;
    }
    Ok(found)
}

pub struct Authority {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    /// The manager takes its tokens from here, and puts new ones here.
    pub tokens: InMemoryCredentialStore,
    transport: Arc<Transport>,
}

impl Authority {
    pub async fn find(login: &Login, terms: &Terms) -> Result<Self> {
        let transport = Arc::new(Transport::new(login, terms.allows_private_addresses));
        let (mut manager, metadata) = discover(&login.remote, terms, transport.clone()).await?;
        manager.set_metadata(metadata.clone());
        let tokens = InMemoryCredentialStore::new();
        manager.set_credential_store(tokens.clone());
        Ok(Self { manager, metadata, tokens, transport })
    }

    /// The login with the tokens that were given last.
    pub async fn login(&self, terms: Terms) -> Result<Kept> {
        Ok(Kept { terms, credentials: self.tokens.load().await?.context("the server gave no token")? })
    }

    /// Whether a login's tokens and client are this authority's. No other may see them.
    pub fn has_issued(&self, kept: &Kept) -> bool {
        let issuer = kept.credentials.issuer.as_ref();
        issuer.is_some() && (issuer == self.metadata.issuer.as_ref() || issuer == Some(&self.metadata.token_endpoint))
    }

    fn says(&self, key: &str) -> &Value {
        self.metadata.additional_fields.get(key).unwrap_or(&Value::Null)
    }

    fn takes(&self, method: &str) -> bool {
        self.says(METHODS).as_array().is_none_or(|methods| methods.contains(&method.into()))
    }

    pub fn reads_client_documents(&self) -> bool {
        self.says("client_id_metadata_document_supported") == true
    }

    /// Whether an answer in the browser, which names this `issuer` or none, is this authority's (RFC 9207).
    pub fn has_answered(&self, issuer: Option<&String>) -> bool {
        match issuer {
            Some(_) => issuer == self.metadata.issuer.as_ref(),
            None => self.says("authorization_response_iss_parameter_supported") != true,
        }
    }

    /// Returns the new client's id, and puts its secret into `terms`. rmcp's registration drops how that is to be sent.
    pub async fn register(&self, redirect: &str, terms: &mut Terms) -> Result<String> {
        let endpoint = self.metadata.registration_endpoint.as_ref().context("it offers no registration")?;
        let method = ["none", "client_secret_basic", SECRET_IN_FORM].into_iter().find(|method| self.takes(method));
        let mut grants = vec!["authorization_code", "refresh_token"];
        // An authority may refuse either way of asking for a refresh token, whatever its metadata says.
        let reply = loop {
            let mut wish = json!({
                "client_name": "routewatch",
                "application_type": "native",
                "redirect_uris": [redirect],
                "response_types": ["code"],
                "token_endpoint_auth_method": method.unwrap_or("none"),
                "grant_types": grants,
            });
            if !terms.scopes.is_empty() {
                wish["scope"] = terms.scopes.join(" ").into();
            }
            let request = Request::post(endpoint).header(CONTENT_TYPE, "application/json");
            let reply = self.transport.send(request.body(wish.to_string().into())?).await?;
            if !matches!(reply.status().as_u16(), 400 | 422) || grants.len() == 1 {
                break reply;
            } else if let Some(at) = terms.scopes.iter().position(|scope| scope == OFFLINE) {
                terms.scopes.remove(at);
            } else {
                grants.pop();
            }
        };
        let client: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let text = |key: &str| client[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let (Some(id), true) = (text("client_id"), reply.status().is_success()) else {
            let reason = text("error_description").or(text("error")).unwrap_or_default();
            bail!("the registration was answered with {} {}", reply.status(), printable(&reason, 300));
        };
        terms.auth_method = text("token_endpoint_auth_method");
        let is_public = terms.auth_method.as_deref() == Some("none") && self.takes("none");
        terms.client_secret = if is_public { None } else { text("client_secret") };
        Ok(id)
    }

    pub fn use_client(&mut self, id: &str, redirect: &str, terms: &Terms) -> Result<()> {
        // rmcp chooses by the metadata alone.
        if let Some(method) = &terms.auth_method {
            let mut metadata = self.metadata.clone();
            metadata.additional_fields.insert(METHODS.into(), json!([method]));
            self.manager.set_metadata(metadata);
        }
        let mut client = OAuthClientConfig::new(id, redirect);
        client.client_secret.clone_from(&terms.client_secret);
        Ok(self.manager.configure_client(client)?)
    }

    /// Ends a login's tokens (RFC 7009).
    pub async fn revoke(&self, kept: &Kept) -> Result<()> {
        ensure!(self.has_issued(kept), "the server now names another authority");
        let endpoint = self.says("revocation_endpoint").as_str().context("the server offers no way to do so")?;
        let (id, secret) = (encoded(&kept.credentials.client_id), kept.terms.client_secret.as_deref().map(encoded));
        for (kind, token) in [("refresh_token", kept.refresh_token()), ("access_token", kept.token())] {
            let Some(token) = token else { continue };
            let mut form = format!("token={}&token_type_hint={kind}", encoded(&token));
            let mut request = Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            match &secret {
                None => form += &format!("&client_id={id}"),
                Some(secret) if kept.terms.auth_method.as_deref() == Some(SECRET_IN_FORM) => {
                    form += &format!("&client_id={id}&client_secret={secret}");
                }
                Some(secret) => {
                    let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
                    request = request.header(AUTHORIZATION, format!("Basic {pair}"));
                }
            }
            let status = self.transport.send(request.body(form.into())?).await?.status();
            // A server need not be able to revoke an access token, which ends soon by itself.
            let is_optional = kind == "access_token" && kept.refresh_token().is_some();
            ensure!(status.is_success() || is_optional, "the server answered {status}");
        }
        Ok(())
    }
}

fn encoded(value: &str) -> String {
    percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC).to_string()
}

async fn discover(
    remote: &Remote,
    terms: &Terms,
    http: Arc<dyn OAuthHttpClient>,
) -> Result<(AuthorizationManager, AuthorizationMetadata)> {
    let manager = AuthorizationManager::new_with_oauth_http_client(remote.public(), http.clone()).await?;
    let error = match manager.resolve_metadata_from_challenge(terms.challenge.as_deref()).await {
        Ok(found) => return Ok((manager, found.metadata)),
        Err(error) => error,
    };
    // With another's HTTP client, rmcp skips an authority that is named by a private IP address, unless it starts there.
    if let AuthError::AuthorizationServersUnavailable { authorization_servers, .. } = &error
        && terms.allows_private_addresses
    {
        for issuer in authorization_servers {
            let Ok(issuer) = Url::parse(issuer) else { continue };
            let inside = AuthorizationManager::new_with_oauth_http_client(issuer.clone(), http.clone()).await?;
            if let Ok(found) = inside.resolve_metadata().await
                && found.metadata.issuer.as_deref().and_then(|named| Url::parse(named).ok()) == Some(issuer)
            {
                return Ok((manager, found.metadata));
            }
        }
    }
    if matches!(error, AuthError::AuthorizationServersUnavailable { .. }) && !terms.allows_private_addresses {
        return Err(error).context("if the login is in your private network, log in with --allow-private");
    }
    Err(error.into())
}

#[cfg(test)]
mod tests {
    use rmcp::transport::auth::{OAuthHttpClientFuture, OAuthHttpRequest};

    use super::*;

    /// Answers from memory, so that no address is dialled.
    struct Documents;

    impl OAuthHttpClient for Documents {
        fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
            let issuer = "https://10.0.0.9";
            let document = match asked.request.uri().to_string().as_str() {
                "https://mcp.test/.well-known/oauth-protected-resource/mcp" => {
                    json!({"resource": "https://mcp.test/mcp", "authorization_servers": [issuer]})
                }
                "https://10.0.0.9/.well-known/oauth-authorization-server" => {
                    json!({"issuer": issuer, "authorization_endpoint": issuer, "token_endpoint": issuer})
                }
                _ => Value::Null,
            };
            Box::pin(async move { Ok(hyper::Response::new(document.to_string().into())) })
        }
    }

    #[tokio::test]
    async fn an_authority_at_a_private_address_is_found_only_if_the_user_allows_it() {
        let remote = Remote::parse("https://mcp.test/mcp").unwrap();
        for allows_private_addresses in [false, true] {
            let terms = Terms { allows_private_addresses, ..Terms::default() };
            assert_eq!(discover(&remote, &terms, Arc::new(Documents)).await.is_ok(), allows_private_addresses);
        }
    }
}
