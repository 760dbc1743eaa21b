//! The language models that a user already has, and making one the shadow or the writer.

use anyhow::{Context, Result};
use toml_edit::{Array, Item, TableLike, Value};

use crate::config::{Home, Model, Settings, ShadowSettings};
use crate::hosts::{self, Host};
use crate::providers::login::Variables;
use crate::providers::{self, Access, Operator, Provider};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::text::printable;
use crate::shadow::language::{endpoint, login, variables};
use crate::system::files::{self, TextFile, with_endings_of};
use crate::system::variable;

const KEY_FILE: &str = "shadow.key";
/// By this comment `init --undo` tells a writer that `init` has named from one that the user has.
const BY_INIT: &str = " # set by routewatch init";

#[derive(Default)]
pub struct Available {
    pub model: String,
    /// Where the words would go, and at whose cost.
    pub terms: String,
    /// The host whose own login this is.
    pub host: Option<&'static Host>,
    /// A monitor that a host starts gets no variables, so what they say is written down.
    base_url: Option<String>,
    keys: Keys,
}

/// Where the variables go that a model needs.
#[derive(Default)]
enum Keys {
    #[default]
    Unneeded,
    /// The key file that the settings name has them already.
    Kept,
    ForKeyFile(Variables),
    ForLogin(&'static Provider, Variables),
}

/// Sends nothing of the user's. This blocks.
pub fn find() -> Vec<Available> {
    [installed, logged_in, with_key].iter().flat_map(|find| providers::ALL.iter().copied().filter_map(find)).collect()
}

/// The model of some settings, with what this shell adds to them. This blocks.
pub fn named(settings: &ShadowSettings) -> Available {
    let model = spelt(&settings.model);
    let Some(provider) = settings.model.provider() else { return Available { model, ..Available::default() } };
    if let Access::Login(_) = provider.access {
        return Available { model, ..logged_in(provider).unwrap_or_default() };
    }
    let base_url = settings.base_url.clone().or_else(|| endpoint::in_environment(provider)?.0);
    let keys = if settings.key_file.is_some() { Keys::Kept } else { with_key(provider).unwrap_or_default().keys };
    Available { model, base_url, keys, ..Available::default() }
}

/// A model as settings name it. A router's label lacks its arguments.
fn spelt(model: &Model) -> String {
    let Model::Command(words) = model else { return model.to_string() };
    format!("command:{}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}

/// A login that is missing, too old or cannot be isolated is not offered.
fn logged_in(provider: &'static Provider) -> Option<Available> {
    let Access::Login(program) = &provider.access else { return None };
    let route = login::in_shell(program, None).ok()?.route;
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
        terms += &format!(", with {} copied into {}.env", names.join(", "), provider.name);
    }
    // A host with a window starts its servers with a short PATH.
    variables.extend(variable("PATH").map(|path| ("PATH".to_owned(), path)));
    let model = route.model.as_deref().unwrap_or(program.small_model);
    Some(Available {
        model: format!("{}:{}", provider.name, printable(model, 200)),
        terms,
        host: hosts::find(provider.name),
        base_url: None,
        keys: Keys::ForLogin(provider, variables),
    })
}

fn with_key(provider: &'static Provider) -> Option<Available> {
    let Operator::Maker { small_model, .. } = provider.api()?.operator else { return None };
    let (base_url, address) = endpoint::in_environment(provider)?;
    let key = provider.key_variables.iter().find(|name| variable(name).is_some())?;
    let names = endpoint::header_variables(provider).into_iter().chain([(*key).to_owned()]);
    let origin = address.origin().ascii_serialization();
    Some(Available {
        model: if provider.has_in_family(small_model) {
            small_model.into()
        } else {
            format!("{}:{small_model}", provider.name)
        },
        terms: format!("to {origin}, billed to {key}, which is copied into {KEY_FILE}"),
        base_url,
        keys: Keys::ForKeyFile(names.filter_map(|name| variable(&name).map(|value| (name, value))).collect()),
        host: None,
    })
}

/// Loads a shadow, downloading it if need be, and puts a question to it that holds nothing of the user's. This blocks.
pub fn try_out(settings: &ShadowSettings) -> Result<()> {
    let tool = Tool { name: "get_time".into(), description: Some("Get the current time.".into()), ..Tool::default() };
    let mut shadow = crate::shadow::load(&ShadowSettings { samples: 1, ..settings.clone() })?;
    Ok(shadow.ask(&Catalog::new(vec![tool]), "what time is it?").map(drop)?)
}

/// A model that the user runs.
fn installed(provider: &'static Provider) -> Option<Available> {
    let Operator::User { title, find_model, .. } = provider.api()?.operator else { return None };
    let (base_url, address) = endpoint::in_environment(provider)?;
    let model = format!("{}:{}", provider.name, printable(&find_model(&address)?, 200));
    let terms = format!("to {title} at {}", address.origin().ascii_serialization());
    Some(Available { model, terms, base_url, ..Available::default() })
}

/// Changes the settings under `[shadow]`, and keeps the rest of the file as it is.
fn edit(home: &Home, change: impl FnOnce(&mut dyn TableLike) -> Result<()>) -> Result<()> {
    let file = TextFile::read(&home.config())?.unwrap_or_default();
    let mut config: toml_edit::DocumentMut = file.text.parse().ok().context("config.toml cannot be read")?;
    // A table in braces can hold no comment.
    if let Some(inline) = config.get("shadow").and_then(Item::as_inline_table).cloned() {
        config.remove("shadow");
        config["shadow"] = inline.into_table().into();
    }
    change(config.entry("shadow").or_insert(toml_edit::table()).as_table_like_mut().context("[shadow] is no table")?)?;
    let text = with_endings_of(&file.text, &config.to_string());
    Ok(files::replace(&home.config(), &file.with_text(text).encode())?)
}

fn set(shadow: &mut dyn TableLike, key: &str, value: Option<Value>) {
    match value {
        Some(value) => *shadow.entry(key).or_insert(Item::None) = Item::Value(value),
        None => drop(shadow.remove(key)),
    }
}

fn one_or_list(models: Vec<String>) -> Value {
    if let [only] = &models[..] { only.into() } else { Array::from_iter(models).into() }
}

/// The writer in the settings, if it was `init` that named it.
pub fn writer_of_init(home: &Home) -> Option<Model> {
    let config: toml_edit::DocumentMut = TextFile::read(&home.config()).ok()??.text.parse().ok()?;
    let writer = config.get("shadow")?.get("writer")?.as_value()?;
    let is_marked = writer.decor().suffix()?.as_str()?.contains(BY_INIT.trim());
    Model::parse(writer.as_str()?).ok().filter(|_| is_marked)
}

/// Its address and its key go too, unless a shadow uses them, since they must not reach a model that is named later.
pub fn remove_writer(home: &Home) -> Result<()> {
    let settings = Settings::load(home)?.shadow;
    let has_api = settings.models().filter_map(Model::provider).any(|provider| provider.api().is_some());
    edit(home, |shadow| {
        let keys: &[&str] = if has_api { &["writer"] } else { &["writer", "base_url", "key_file"] };
        keys.iter().for_each(|key| set(shadow, key, None));
        Ok(())
    })
}

impl Available {
    /// Makes this model the first shadow, before those that are `kept`. With `hosts`, it gets only their turns.
    /// A writer goes, since the address, the key and the hosts are now this model's.
    pub fn choose(&self, home: &Home, kept: &[Model], hosts: &[String]) -> Result<()> {
        self.save(home, std::iter::once(self.model.clone()).chain(kept.iter().map(spelt)).collect(), None, hosts)
    }

    /// Makes this model the writer for some shadows. With `hosts`, it gets only their tool lists.
    pub fn choose_as_writer(&self, home: &Home, shadows: &[Model], hosts: &[String]) -> Result<()> {
        self.save(home, shadows.iter().map(spelt).collect(), Some(self.model.as_str().into()), hosts)
    }

    fn save(&self, home: &Home, shadows: Vec<String>, writer: Option<Value>, hosts: &[String]) -> Result<()> {
        files::create_private_dir(home.path())?;
        edit(home, |shadow| {
            let stale = self.stale_variables(shadow);
            set(shadow, "model", Some(one_or_list(shadows)));
            set(shadow, "writer", writer.map(|writer| writer.decorated(" ", BY_INIT)));
            set(shadow, "hosts", (!hosts.is_empty()).then(|| Array::from_iter(hosts).into()));
            set(shadow, "base_url", self.base_url.as_deref().map(Into::into));
            match &self.keys {
                Keys::Kept => {}
                Keys::Unneeded => set(shadow, "key_file", None),
                Keys::ForKeyFile(variables) => {
                    set(shadow, "key_file", Some(KEY_FILE.into()));
                    let path = home.path().join(KEY_FILE);
                    write_variables(&path, &TextFile::read(&path)?.unwrap_or_default().text, &stale, variables)?;
                }
                Keys::ForLogin(provider, variables) => {
                    set(shadow, "key_file", None);
                    write_variables(&login::saved_variables(provider, home), "", &[], variables)?;
                }
            }
            Ok(())
        })
    }

    /// The provider's keys and headers, unless the `old` settings sent them to the same address.
    fn stale_variables(&self, old: &dyn TableLike) -> Vec<String> {
        let provider_of = |model: &str| Model::parse(model).ok()?.provider();
        let Some(provider) = provider_of(&self.model) else { return Vec::new() };
        let old_model = old.get("writer").or(old.get("model"));
        let old_model = old_model.and_then(|model| model.as_str().or_else(|| model.get(0)?.as_str()));
        if old_model.and_then(provider_of).is_none_or(|old| old.name == provider.name)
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
            let keys = Keys::ForKeyFile(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect());
            let (model, base_url) = ("claude-haiku-4-5".into(), Some(address.into()));
            Available { model, base_url, keys, ..Available::default() }.choose(&home, &[], &[]).unwrap();
            std::fs::read_to_string(home.path().join(KEY_FILE)).unwrap()
        };
        let first = [("ANTHROPIC_API_KEY", "1"), ("ANTHROPIC_CUSTOM_HEADERS", "x-token: 1"), ("OPENAI_API_KEY", "o")];
        choose("https://one.test", &first);
        assert!(choose("https://one.test", &first[..1]).contains("x-token"));
        let keys = choose("https://two.test", &[("ANTHROPIC_AUTH_TOKEN", "2")]);
        assert_eq!(keys, "OPENAI_API_KEY=o\nANTHROPIC_AUTH_TOKEN=2\n");
    }
}
