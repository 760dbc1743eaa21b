//! The language models that a user already has, and making one the shadow.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toml_edit::Array;

use crate::config::{Home, Model, ShadowSettings};
use crate::hosts::{self, Host};
use crate::providers::{self, Provider};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::text::printable;
use crate::shadow::language::endpoint;
use crate::shadow::language::login::{self, Program};
use crate::shadow::language::variables::{self, Variables};
use crate::system::files::{self, TextFile, line_ending};
use crate::system::variable;

const KEY_FILE: &str = "shadow.key";

#[derive(Default)]
pub struct Available {
    pub model: String,
    /// Where the words would go, and at whose cost.
    pub terms: String,
    /// The host whose own login this is.
    pub host: Option<&'static Host>,
    /// A monitor that a host starts gets no variables, so what they say is written down.
    base_url: Option<String>,
    /// Whether the key file that the settings name serves it.
    keeps_key_file: bool,
    variables: Variables,
}

/// Sends nothing of the user's. It blocks.
pub fn find() -> Vec<Available> {
    let hosted = providers::ALL.into_iter().filter_map(hosted);
    ollama().into_iter().chain(login::ALL.into_iter().filter_map(login)).chain(hosted).collect()
}

/// The model of some settings, with what this shell adds to them. It blocks.
pub fn named(settings: &ShadowSettings) -> Available {
    let model = spelt(&settings.model);
    let Some(provider) = settings.model.provider() else { return Available { model, ..Available::default() } };
    if let Some(program) = login::ALL.into_iter().find(|program| program.provider == provider) {
        return Available { model, ..login(program).unwrap_or_default() };
    }
    let base_url = settings.base_url.clone().or_else(|| endpoint::in_environment(provider)?.0);
    let keeps_key_file = settings.key_file.is_some();
    let in_shell = hosted(provider).filter(|_| !keeps_key_file).unwrap_or_default();
    Available { model, base_url, keeps_key_file, ..in_shell }
}

/// A model as settings name it. A router's label lacks its arguments.
fn spelt(model: &Model) -> String {
    let Model::Command(words) = model else { return model.to_string() };
    format!("command:{}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}

/// A login that is missing, too old or cannot be isolated is not offered.
fn login(program: &'static Program) -> Option<Available> {
    let route = program.in_shell().ok()?.route;
    // An address may hold a key after its origin.
    let shown = |gateway: String| match reqwest::Url::parse(&gateway) {
        Ok(address) => address.origin().ascii_serialization(),
        Err(_) => printable(&gateway, 100),
    };
    let receiver = route.gateway.map_or(program.maker.into(), shown);
    let mut terms = format!("to {receiver} through your {}, spending your own quota", program.title);
    let mut variables = route.variables;
    if !variables.is_empty() {
        let names: Vec<&str> = variables.keys().map(String::as_str).collect();
        terms += &format!(", with {} copied into {}.env", names.join(", "), program.provider.name);
    }
    // A host with a window starts its servers with a short PATH.
    variables.extend(variable("PATH").map(|path| ("PATH".to_owned(), path)));
    let model = route.model.as_deref().or(program.provider.small_model)?;
    Some(Available {
        model: format!("{}:{}", program.provider.name, printable(model, 200)),
        terms,
        host: hosts::find(program.host),
        variables,
        ..Available::default()
    })
}

fn hosted(provider: &Provider) -> Option<Available> {
    let (base_url, address) = endpoint::in_environment(provider)?;
    let key = provider.key_variables.iter().find(|name| variable(name).is_some())?;
    let names = endpoint::header_variables(provider).into_iter().chain([(*key).to_owned()]);
    let origin = address.origin().ascii_serialization();
    Some(Available {
        model: provider.small_model?.into(),
        terms: format!("to {origin}, billed to {key}, which is copied into {KEY_FILE}"),
        base_url,
        variables: names.filter_map(|name| variable(&name).map(|value| (name, value))).collect(),
        ..Available::default()
    })
}

/// Loads a shadow, downloading it if need be, and puts a question to it that holds nothing of the user's. It blocks.
pub fn try_out(settings: &ShadowSettings) -> Result<()> {
    let tool = Tool { name: "get_time".into(), description: Some("Get the current time.".into()), ..Tool::default() };
    let mut shadow = crate::shadow::load(&settings.model, &ShadowSettings { samples: 1, ..settings.clone() })?;
    Ok(shadow.ask(&Catalog::new(vec![tool]), "what time is it?").map(drop)?)
}

/// The model that was pulled last, of those that call tools and run where Ollama does.
fn ollama() -> Option<Available> {
    let (base_url, address) = endpoint::in_environment(&providers::ollama::PROVIDER)?;
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(Duration::from_secs(1)).build().ok()?;
    let tags: Value =
        serde_json::from_slice(&client.get(address.join("api/tags").ok()?).send().ok()?.bytes().ok()?).ok()?;
    let calls_tools = |name: &str| {
        let shown = client.post(address.join("api/show").ok()?).body(json!({"model": name}).to_string()).send().ok()?;
        Some(
            serde_json::from_slice::<Value>(&shown.bytes().ok()?).ok()?["capabilities"]
                .as_array()?
                .contains(&"tools".into()),
        )
    };
    // Older versions list no capabilities.
    let may_chat = |model: &Value| !["embed", "minilm", "bert"].iter().any(|kind| model.to_string().contains(kind));
    let name = tags["models"].as_array()?.iter().find_map(|model| {
        let name = model["name"].as_str().filter(|name| !name.contains("cloud") && model["remote_host"].is_null())?;
        calls_tools(name).unwrap_or_else(|| may_chat(model)).then_some(name)
    })?;
    let terms = format!("to Ollama at {}", address.origin().ascii_serialization());
    Some(Available { model: format!("ollama:{}", printable(name, 200)), terms, base_url, ..Available::default() })
}

impl Available {
    /// It becomes the first shadow, before those that are `kept`. With `hosts`, it gets only their turns.
    pub fn choose(&self, home: &Home, kept: &[Model], hosts: &[String]) -> Result<()> {
        let models: Array = std::iter::once(self.model.clone()).chain(kept.iter().map(spelt)).collect();
        let file = TextFile::read(&home.config())?.unwrap_or_default();
        let mut config: toml_edit::DocumentMut = file.text.parse().ok().context("config.toml cannot be read")?;
        let shadow =
            config.entry("shadow").or_insert(toml_edit::table()).as_table_like_mut().context("[shadow] is no table")?;
        let login = login::ALL.into_iter().find(|program| self.host.is_some_and(|host| host.id == program.host));
        let key_file = (login.is_none() && !self.variables.is_empty()).then_some(KEY_FILE);
        let stale = self.stale_variables(shadow);
        let mut values = vec![
            ("model", Some(if kept.is_empty() { self.model.as_str().into() } else { models.into() })),
            ("hosts", (!hosts.is_empty()).then(|| Array::from_iter(hosts).into())),
            ("base_url", self.base_url.as_deref().map(toml_edit::Value::from)),
        ];
        if !self.keeps_key_file {
            values.push(("key_file", key_file.map(Into::into)));
        }
        for (key, value) in values {
            match value {
                Some(value) => *shadow.entry(key).or_insert(toml_edit::Item::None) = toml_edit::value(value),
                None => drop(shadow.remove(key)),
            }
        }
        files::create_private_dir(home.path())?;
        if let Some(program) = login {
            write_variables(&program.saved_variables(home), "", &[], &self.variables)?;
        } else if key_file.is_some() {
            let path = home.path().join(KEY_FILE);
            write_variables(&path, &TextFile::read(&path)?.unwrap_or_default().text, &stale, &self.variables)?;
        }
        let text = config.to_string().replace("\r\n", "\n").replace('\n', line_ending(&file.text));
        Ok(files::replace(&home.config(), &file.with_text(text).encode())?)
    }

    /// The provider's keys and headers, unless the `old` settings sent them to the same address.
    fn stale_variables(&self, old: &dyn toml_edit::TableLike) -> Vec<String> {
        let provider_of = |model: &str| Model::parse(model).ok()?.provider();
        let Some(provider) = provider_of(&self.model) else { return Vec::new() };
        let old_model = old.get("model").and_then(|model| model.as_str().or_else(|| model.get(0)?.as_str()));
        if old_model.and_then(provider_of).is_none_or(|old| old == provider)
            && old.contains_key("key_file")
            && old.get("base_url").and_then(|address| address.as_str()) == self.base_url.as_deref()
        {
            return Vec::new();
        }
        provider.key_variables.iter().map(|&name| name.into()).chain(endpoint::header_variables(provider)).collect()
    }
}

/// Writes the variables for the user alone to read, after those of the `old` lines that are neither replaced nor stale.
fn write_variables(path: &std::path::Path, old: &str, stale: &[String], new: &Variables) -> Result<()> {
    let stays = |(name, _): &(String, String)| !new.contains_key(name) && !stale.contains(name);
    let others = old.lines().filter(|line| variables::parse(line).iter().all(stays));
    let lines =
        others.map(|line| format!("{line}\n")).chain(new.iter().map(|(name, value)| variables::line(name, value)));
    #[cfg(unix)]
    let _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
    Ok(files::replace(path, lines.collect::<String>().as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_and_headers_stay_only_for_the_address_that_they_were_for() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::in_user_folder(folder.path());
        let choose = |address: &str, variables: &[(&str, &str)]| {
            let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            let (model, base_url) = ("claude-haiku-4-5".into(), Some(address.into()));
            Available { model, base_url, variables, ..Available::default() }.choose(&home, &[], &[]).unwrap();
            std::fs::read_to_string(home.path().join(KEY_FILE)).unwrap()
        };
        let first = [("ANTHROPIC_API_KEY", "1"), ("ANTHROPIC_CUSTOM_HEADERS", "x-token: 1"), ("OPENAI_API_KEY", "o")];
        choose("https://one.test", &first);
        assert!(choose("https://one.test", &first[..1]).contains("x-token"));
        let keys = choose("https://two.test", &[("ANTHROPIC_AUTH_TOKEN", "2")]);
        assert_eq!(keys, "OPENAI_API_KEY=o\nANTHROPIC_AUTH_TOKEN=2\n");
    }
}
