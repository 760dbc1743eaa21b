//! Where a provider is, and the key for it.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::variables;
use crate::config::ShadowSettings;
use crate::providers::dialect::{Dialect, Target, header_lines};
use crate::providers::{Api, Operator, Provider};
use crate::system::files::TextFile;
use crate::system::variable;

#[derive(Clone)]
pub struct Endpoint {
    pub dialect: &'static Dialect,
    pub http: Client,
    pub target: Target,
    pub url: Url,
    pub headers: HeaderMap,
    pub headers_variable: String,
}

/// The base URL that a variable gives, if one does, and the address that results.
pub fn in_environment(provider: &Provider) -> Option<(Option<String>, Url)> {
    let api = provider.api()?;
    let moved = provider.gateway_variables.first().copied().and_then(variable);
    let address = parse_base(moved.as_deref().unwrap_or(api.address), api)?;
    Some((moved, address))
}

pub fn resolve(provider: &Provider, api: &'static Api, model: &str, settings: &ShadowSettings) -> Result<Endpoint> {
    let address = settings.base_url.clone().or_else(|| variable(provider.gateway_variables.first()?));
    // A free provider's own address is this machine, so no words leave it by mistake.
    if address.is_none()
        && !provider.is_free()
        && let Some(name) = variables::withheld(provider).pop()
    {
        bail!(
            "{name} was set in a host's environment, but may be a server's own, so nothing is sent. Set `base_url` \
             under [shadow] to your gateway, or to {}",
            api.address
        );
    }
    let mut url = parse_base(address.as_deref().unwrap_or(api.address), api)
        .context("its base URL is no http or https address; correct `base_url` under [shadow]")?;
    let is_own = Url::parse(api.address).is_ok_and(|own| own.origin() == url.origin());
    let (host, path) = (url.host_str().unwrap_or_default().into(), url.path().trim_end_matches('/').into());
    let target = Target { model: model.into(), host, path, is_own };
    // OpenRouter speaks several providers' protocols.
    let gateway_keys = (target.host == "openrouter.ai").then_some(&["OPENROUTER_API_KEY"][..]);
    let key_variables = (api.other_keys)(&target).or(gateway_keys).unwrap_or(provider.key_variables);
    url.set_path(&(api.path)(&target));

    let mut headers = HeaderMap::new();
    for (name, value) in api.headers {
        headers.insert(*name, HeaderValue::from_static(value));
    }
    let mut in_file = read_key_file(key_variables, settings)?;
    for name in header_variables(provider) {
        let written = in_file.iter_mut().flat_map(|lines| lines.extract_if(.., |(written, _)| *written == name));
        let written = written.map(|(_, value)| value).reduce(|all, line| format!("{all}\n{line}"));
        let Some(text) = written.or_else(|| variable(&name)) else { continue };
        let pairs = match api.header_variables.iter().find(|(variable, _)| *variable == name) {
            Some((_, header)) => vec![((*header).to_owned(), text)],
            None => header_lines(&text),
        };
        for (header, value) in pairs {
            let (Ok(header), Ok(value)) = (HeaderName::try_from(header), HeaderValue::try_from(value)) else {
                bail!("{name} holds no valid header; write `Name: value`, one on a line");
            };
            headers.insert(header, value);
        }
    }
    match (find_key(key_variables, in_file, settings)?, key_variables.first()) {
        (Some((source, key)), _) => {
            let (name, value) = match (api.key_header)(&target, source) {
                Some(name) => (name, key),
                None => ("authorization", format!("Bearer {key}")),
            };
            headers.entry(name).or_insert(value.parse().ok().context("its key holds characters that no key has")?);
        }
        (None, Some(variable)) if is_own => bail!(
            "{variable} is not set.\nPut the key in a file and name it as `key_file` under [shadow], since a monitor that a \
             host starts gets none of your variables. Or use `embedded`, which needs no key."
        ),
        (None, _) => {}
    }
    headers.values_mut().for_each(|value| value.set_sensitive(true));
    // A redirect would carry the words, and the key's header, to an address that the user never named.
    let http = Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
    let http = if is_this_machine(&target.host) { http.no_proxy() } else { http };
    let http = http.build().context("HTTPS cannot be set up")?;
    Ok(Endpoint { dialect: &api.dialect, http, target, url, headers, headers_variable: headers_variable(provider) })
}

pub fn is_this_machine(host: &str) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
}

fn parse_base(base: &str, api: &Api) -> Option<Url> {
    let url = match api.operator {
        Operator::User { usual_port, .. } if !base.contains("://") => {
            let mut url = Url::parse(&format!("http://{base}")).ok()?;
            if !base.contains(':') {
                url.set_port(Some(usual_port)).ok()?;
            }
            url
        }
        _ => Url::parse(base).ok()?,
    };
    ["http", "https"].contains(&url.scheme()).then_some(url)
}

/// The variables that add headers to a provider's requests.
pub fn header_variables(provider: &Provider) -> Vec<String> {
    let single = provider.api().into_iter().flat_map(|api| api.header_variables).map(|(name, _)| (*name).to_owned());
    single.chain([headers_variable(provider)]).collect()
}

fn headers_variable(provider: &Provider) -> String {
    format!("{}_CUSTOM_HEADERS", provider.name.to_uppercase())
}

type Lines = Vec<(String, String)>;

fn read_key_file(key_variables: &[&str], settings: &ShadowSettings) -> Result<Option<Lines>> {
    let Some(path) = &settings.key_file else { return Ok(None) };
    if settings.shares_key_file && key_variables.is_empty() {
        return Ok(None);
    }
    let file = TextFile::read(path).ok().flatten();
    Ok(Some(variables::parse(&file.with_context(|| format!("the key file {} cannot be read", path.display()))?.text)))
}

/// The key, and the variable that it goes by. A key file holds the key alone, or lines of `VARIABLE=key`.
fn find_key(
    names: &[&'static str],
    in_file: Option<Lines>,
    settings: &ShadowSettings,
) -> Result<Option<(&'static str, String)>> {
    let Some(lines) = in_file else {
        return Ok(names.iter().find_map(|&name| Some((name, variable(name)?.trim().to_owned()))));
    };
    let named = names.iter().find_map(|&name| Some((name, lines.iter().find(|line| line.0 == name)?.1.clone())));
    match (named, lines.as_slice()) {
        (Some(named), _) => Ok(Some(named)),
        // A line that names another variable holds another provider's key.
        (None, [(name, key)]) if name.is_empty() && !settings.shares_key_file => Ok(Some(("", key.clone()))),
        // A gateway may want only its headers.
        (None, []) if settings.base_url.is_some() => Ok(None),
        (None, _) => Err(anyhow!(
            "{} holds no key for it; put the key there as `VARIABLE=key`",
            settings.key_file.clone().unwrap_or_default().display()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(provider: &str, base: &str, keys: &str) -> Result<String> {
        let provider = crate::providers::of_model(&format!("{provider}:m")).unwrap().0;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, keys).unwrap();
        let default = crate::config::Settings::default().shadow;
        let settings = ShadowSettings { base_url: Some(base.into()), key_file: Some(file.path().into()), ..default };
        let Endpoint { url, headers, .. } = resolve(provider, provider.api().unwrap(), "m", &settings)?;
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
            assert_eq!(resolved("openai", base, keys).unwrap(), expected);
        }
        assert_eq!(
            resolved("ollama", "gpu-box", "four\n").unwrap(),
            "http://gpu-box:11434/api/chat authorization: Bearer four"
        );
        assert!(resolved("mistral", "https://api.mistral.ai", "OPENAI_API_KEY=one").is_err());
    }
}
