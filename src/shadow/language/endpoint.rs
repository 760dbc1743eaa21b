//! Where a provider is, and the key for it.

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue};

use super::Provider;
use crate::config::ShadowSettings;
use crate::shadow::{Cause, ShadowError};
use crate::system::files::TextFile;
use crate::system::variable;

#[derive(Clone)]
pub struct Endpoint {
    pub model: String,
    pub url: Url,
    pub headers: HeaderMap,
    /// False for a server that only speaks the provider's protocol.
    pub is_own: bool,
}

/// A provider's own address, the variable that moves it, and the variables that hold its key.
fn conventions(provider: Provider) -> (&'static str, Option<&'static str>, &'static [&'static str]) {
    match provider {
        Provider::Anthropic | Provider::ClaudeCode => {
            ("https://api.anthropic.com", Some("ANTHROPIC_BASE_URL"), &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
        }
        Provider::Openai => ("https://api.openai.com/v1", Some("OPENAI_BASE_URL"), &["OPENAI_API_KEY"]),
        Provider::Gemini => (
            "https://generativelanguage.googleapis.com",
            Some("GOOGLE_GEMINI_BASE_URL"),
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        ),
        Provider::Mistral => ("https://api.mistral.ai", None, &["MISTRAL_API_KEY"]),
        Provider::Ollama => ("http://127.0.0.1:11434", Some("OLLAMA_HOST"), &[]),
    }
}

pub fn key_variables(provider: Provider) -> &'static [&'static str] {
    conventions(provider).2
}

/// The base URL that a variable gives, if one does, and the address that results.
pub fn in_environment(provider: Provider) -> Option<(Option<String>, Url)> {
    let (own, moved_by, _) = conventions(provider);
    let moved = moved_by.and_then(variable);
    let address = parse_base(moved.as_deref().unwrap_or(own), provider)?;
    Some((moved, address))
}

pub fn resolve(provider: Provider, model: &str, settings: &ShadowSettings) -> Result<Endpoint, ShadowError> {
    let unavailable = |problem: String| Cause::Misconfigured(problem).of(model);
    let (own, moved_by, mut key_variables) = conventions(provider);
    let base = settings.base_url.clone().or_else(|| variable(moved_by?)).unwrap_or_else(|| own.into());
    let mut url = parse_base(&base, provider).ok_or_else(|| {
        unavailable("its base URL is no http or https address; correct `base_url` under [shadow]".into())
    })?;
    let host = url.host_str().unwrap_or_default().to_owned();
    let is_azure = provider == Provider::Openai && host.ends_with(".azure.com");
    if is_azure {
        key_variables = &["AZURE_OPENAI_API_KEY"];
    } else if host == "openrouter.ai" {
        key_variables = &["OPENROUTER_API_KEY"];
    }
    let is_own = Url::parse(own).is_ok_and(|own| own.origin() == url.origin());
    let base_path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&match provider {
        Provider::Anthropic | Provider::ClaudeCode => format!("{base_path}/v1/messages"),
        Provider::Openai if is_azure && base_path.is_empty() => "/openai/v1/chat/completions".into(),
        Provider::Openai => format!("{base_path}/chat/completions"),
        Provider::Mistral => format!("{}/v1/chat/completions", base_path.trim_end_matches("/v1")),
        Provider::Gemini => {
            format!("{base_path}/v1beta/models/{}:generateContent", model.trim_start_matches("models/"))
        }
        Provider::Ollama => format!("{base_path}/api/chat"),
    });

    let mut headers = HeaderMap::new();
    if provider == Provider::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    match (find_key(key_variables, settings).map_err(unavailable)?, key_variables.first()) {
        (Some((source, key)), _) => {
            let (name, value) = match provider {
                Provider::Anthropic if source != "ANTHROPIC_AUTH_TOKEN" => ("x-api-key", key),
                Provider::Gemini => ("x-goog-api-key", key),
                _ if is_azure => ("api-key", key),
                _ => ("authorization", format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| unavailable("its key holds characters that no key has".into()))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        (None, Some(variable)) if is_own => return Err(Cause::NoKey { variable }.of(model)),
        (None, _) => {}
    }
    Ok(Endpoint { model: model.into(), url, headers, is_own })
}

/// `OLLAMA_HOST` often has neither scheme nor port.
fn parse_base(base: &str, provider: Provider) -> Option<Url> {
    let is_bare = provider == Provider::Ollama && !base.contains("://");
    let mut url = Url::parse(&if is_bare { format!("http://{base}") } else { base.into() }).ok()?;
    if is_bare && !base.contains(':') {
        url.set_port(Some(11434)).ok()?;
    }
    ["http", "https"].contains(&url.scheme()).then_some(url)
}

/// The key, and the variable that it goes by. A key file holds the key alone, or lines of `VARIABLE=key`.
fn find_key(variables: &[&'static str], settings: &ShadowSettings) -> Result<Option<(&'static str, String)>, String> {
    let Some(path) = settings.key_file.as_ref().filter(|_| !(settings.shares_key_file && variables.is_empty())) else {
        return Ok(variables.iter().find_map(|&name| Some((name, variable(name)?.trim().to_owned()))));
    };
    let file =
        TextFile::read(path).ok().flatten().ok_or_else(|| format!("the key file {} cannot be read", path.display()))?;
    let lines: Vec<&str> =
        file.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let value = |line: &str, name| {
        Some(
            line.trim_start_matches("export ")
                .strip_prefix(name)?
                .trim_start()
                .strip_prefix('=')?
                .trim()
                .trim_matches(['"', '\''])
                .to_owned(),
        )
    };
    let named = variables.iter().find_map(|&name| Some((name, lines.iter().find_map(|line| value(line, name))?)));
    // A line that names another variable holds another provider's key.
    let bare = || {
        lines
            .first()
            .filter(|line| !settings.shares_key_file && lines.len() == 1 && !line.trim_end_matches('=').contains('='))
            .map(|key| ("", (*key).to_owned()))
    };
    named
        .or_else(bare)
        .map(Some)
        .ok_or_else(|| format!("{} holds no key for it; put the key there as `VARIABLE=key`", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(provider: Provider, base: &str, keys: &str) -> Result<String, ShadowError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, keys).unwrap();
        let settings =
            ShadowSettings { base_url: Some(base.into()), key_file: Some(file.path().into()), ..Default::default() };
        let Endpoint { url, headers, .. } = resolve(provider, "m", &settings)?;
        let (name, key) = headers.iter().find(|(_, value)| value.is_sensitive()).unwrap();
        Ok(format!("{url} {name}: {}", key.to_str().unwrap()))
    }

    #[test]
    fn each_service_gets_its_own_path_header_and_key() {
        let keys = "\u{feff}# keys\r\nexport OPENAI_API_KEY=one\r\nAZURE_OPENAI_API_KEY = \"two\"\r\nOPENROUTER_API_KEY=three\r\n";
        for (base, expected) in [
            ("https://a.openai.azure.com", "https://a.openai.azure.com/openai/v1/chat/completions api-key: two"),
            (
                "https://a.openai.azure.com/openai/deployments/d?api-version=1",
                "https://a.openai.azure.com/openai/deployments/d/chat/completions?api-version=1 api-key: two",
            ),
            (
                "https://openrouter.ai/api/v1/",
                "https://openrouter.ai/api/v1/chat/completions authorization: Bearer three",
            ),
        ] {
            assert_eq!(resolved(Provider::Openai, base, keys).unwrap(), expected);
        }
        assert_eq!(
            resolved(Provider::Ollama, "gpu-box", "four\n").unwrap(),
            "http://gpu-box:11434/api/chat authorization: Bearer four"
        );
        assert!(resolved(Provider::Mistral, "https://api.mistral.ai", "OPENAI_API_KEY=one").is_err());
    }
}
