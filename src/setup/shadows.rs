//! The language models that a user already has, and making one the shadow.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::config::{Home, ShadowSettings};
use crate::providers;
use crate::routing::catalog::{Catalog, Tool};
use crate::shadow::language::claude_code::ClaudeCode;
use crate::shadow::language::endpoint;
use crate::system::files::{self, TextFile, line_ending};
use crate::system::variable;

const KEY_FILE: &str = "shadow.key";

pub struct Available {
    pub model: String,
    /// Where the words would go, and at whose cost.
    pub terms: String,
    /// A monitor that a host starts gets no variables, so what they say is written down.
    base_url: Option<String>,
    key_line: Option<String>,
}

/// Sends nothing of the user's. It blocks.
pub fn find() -> Vec<Available> {
    let claude_code = ClaudeCode::find("haiku").ok().map(|_| Available {
        model: "claude-code:haiku".into(),
        terms: "to Anthropic through your Claude Code, spending your own quota".into(),
        base_url: None,
        key_line: None,
    });
    let hosted = providers::ALL.into_iter().filter_map(|provider| {
        let model = provider.small_model?;
        let (name, key) = provider.key_variables.iter().find_map(|name| Some((name, variable(name)?)))?;
        let (base_url, address) = endpoint::in_environment(provider)?;
        let terms =
            format!("to {}, billed to {name}, which is copied into {KEY_FILE}", address.origin().ascii_serialization());
        Some(Available { model: model.into(), terms, base_url, key_line: Some(format!("{name}={key}\n")) })
    });
    ollama().into_iter().chain(claude_code).chain(hosted).collect()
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
    Some(Available {
        model: format!("ollama:{}", crate::routing::text::printable(name, 200)),
        terms,
        base_url,
        key_line: None,
    })
}

impl Available {
    /// It becomes the first shadow, before those that are `kept`.
    pub fn choose(&self, home: &Home, kept: &[String]) -> Result<()> {
        let models = [std::slice::from_ref(&self.model), kept].concat().join(", ");
        let file = TextFile::read(&home.config())?.unwrap_or_default();
        let mut config: toml_edit::DocumentMut = file.text.parse().ok().context("config.toml cannot be read")?;
        let shadow =
            config.entry("shadow").or_insert(toml_edit::table()).as_table_like_mut().context("[shadow] is no table")?;
        let key_file = self.key_line.as_ref().map(|_| KEY_FILE);
        for (key, value) in
            [("model", Some(models.as_str())), ("base_url", self.base_url.as_deref()), ("key_file", key_file)]
        {
            match value {
                Some(value) => *shadow.entry(key).or_insert(toml_edit::Item::None) = toml_edit::value(value),
                None => drop(shadow.remove(key)),
            }
        }
        files::create_private_dir(home.path())?;
        if let Some(line) = &self.key_line {
            let path = home.path().join(KEY_FILE);
            let old = TextFile::read(&path)?.unwrap_or_default().text;
            let others = old.lines().filter(|old| old.split('=').next() != line.split('=').next());
            let lines: String = others.map(|old| format!("{old}\n")).chain([line.clone()]).collect();
            #[cfg(unix)]
            let _ = std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
            files::replace(&path, lines.as_bytes())?;
        }
        let text = config.to_string().replace("\r\n", "\n").replace('\n', line_ending(&file.text));
        Ok(files::replace(&home.config(), &file.with_text(text).encode())?)
    }
}
