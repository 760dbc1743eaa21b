//! What real servers answer in a login, put into the one form that rmcp reads rightly.

use anyhow::Result;
use hyper::header::{CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Response, StatusCode};
use regex::regex;
use serde_json::{Value, json};

type Reply = Response<Vec<u8>>;

/// What a refusal says of the login that it wants. rmcp would take the first scope of any scheme, or one in a description.
pub fn challenge(headers: &HeaderMap) -> Option<String> {
    let parts = regex!(r#"(^|,)?\s*([\w-]+)(?:\s*=\s*("(?:[^"\\]|\\.)*"|[^,;\s]*))?"#);
    let values: Vec<_> = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok()).collect();
    let (mut is_bearer, mut kept) = (true, Vec::new());
    for part in parts.captures_iter(&values.join(", ")) {
        let name = part[2].to_ascii_lowercase();
        match (name.as_str(), part.get(3)) {
            (scheme, None) if part.get(1).is_some() => is_bearer = scheme == "bearer",
            ("scope" | "error", Some(value)) if is_bearer => kept.insert(0, format!("{name}={}", value.as_str())),
            ("resource_metadata", Some(value)) => kept.push(format!("{name}={}", value.as_str())),
            _ => {}
        }
    }
    if values.is_empty() { None } else { Some(format!("Bearer {}", kept.join(", "))) }
}

/// The reply to a search for metadata at this path.
pub fn discovery(path: &str, mut reply: Reply) -> Result<Reply> {
    if let Some(challenge) = challenge(reply.headers()) {
        reply.headers_mut().insert(WWW_AUTHENTICATE, challenge.parse()?);
    }
    // Where Entra serves many tenants, its issuer has a gap for the tenant. The rest must still be what the server named.
    if let Some(tenant) = path.split('/').find(|segment| ["common", "organizations"].contains(segment))
        && let Ok(mut metadata) = serde_json::from_slice::<Value>(reply.body())
        && let Some(Value::String(issuer)) = metadata.get_mut("issuer")
    {
        *issuer = issuer.replace("{tenantid}", tenant);
        *reply.body_mut() = metadata.to_string().into();
    }
    Ok(reply)
}

/// The token endpoint's reply. Of a failure, rmcp tells the cause only if it comes as an OAuth error.
pub fn tokens(reply: Result<Reply>) -> Reply {
    let refusal = |error: Option<&str>, description: String| {
        let error = error.unwrap_or("server_error");
        (StatusCode::BAD_REQUEST, json!({"error": error, "error_description": description}))
    };
    let read = |reply: Reply| (reply.status(), serde_json::from_slice::<Value>(reply.body()).unwrap_or_default());
    let (status, body) = match reply.map(read) {
        Ok((status, mut body)) if status.is_success() && body["access_token"].is_string() => {
            let life = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.trim().parse().ok());
            body["expires_in"] = json!(life.map(|seconds| seconds as u32));
            if let Some(scopes) = body["scope"].as_array() {
                body["scope"] = Vec::from_iter(scopes.iter().filter_map(Value::as_str)).join(" ").into();
            }
            (StatusCode::OK, body)
        }
        Ok((status, body)) => {
            let description = body["error_description"].as_str().unwrap_or("it gave no token");
            refusal(body["error"].as_str(), format!("{description} ({status})"))
        }
        Err(error) => refusal(None, format!("{error:#}")),
    };
    let mut reply = Response::new(body.to_string().into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}
