//! The ways in which a command is told where a server's tools are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde_json::Value;

use super::{find_server, home_and_settings};
use crate::config::parse;
use crate::document::Document;
use crate::eval::skill_files;
use crate::proxy::listing;
use crate::proxy::remote::Remote;
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, Tool};
use crate::routing::model::skills;
use crate::routing::privacy::redact::redact_command;
use crate::store::{Filter, Store};

#[derive(Args)]
pub struct OriginFlags {
    /// A remote server's address
    #[arg(long)]
    url: Option<String>,
    /// A header for the remote server. ${VARIABLE} in its value is read from the environment
    #[arg(long, value_name = "'NAME: VALUE'", requires = "url", conflicts_with_all = ["file", "command"])]
    header: Vec<String>,
    /// A saved result of tools/list, for a server that cannot be reached from here
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    file: Option<PathBuf>,
    /// The server's command, after `--`
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub enum Origin {
    Command(Vec<String>),
    Remote {
        url: String,
        headers: Vec<String>,
    },
    /// A saved list of tools, or a folder of skills.
    File(PathBuf),
    Stored(String),
}

pub struct Found {
    /// How the user named the server, without secrets.
    pub label: String,
    /// What to call it in a file's name.
    pub name: String,
    /// The words that reach the server, secrets and all.
    pub command: Option<Vec<String>>,
    pub catalog: Catalog,
}

impl OriginFlags {
    /// Absent if none of the flags is given.
    pub fn origin(&self) -> Option<Origin> {
        match (&self.url, &self.file) {
            (Some(url), _) => Some(Origin::Remote { url: url.clone(), headers: self.header.clone() }),
            (_, Some(file)) => Some(Origin::File(file.clone())),
            _ if self.command.is_empty() => None,
            _ => Some(Origin::Command(self.command.clone())),
        }
    }
}

impl Origin {
    pub fn of_line(command: &str) -> Result<Self> {
        let words = crate::system::words::split(command);
        words.map(Self::Command).context("the server's command has a quote that is never closed")
    }

    /// A server that this starts does not get the variables in `withheld`.
    pub async fn find(&self, withheld: &[&str]) -> Result<Found> {
        match self {
            Self::Command(words) => {
                let arguments = listing::for_command(words.clone())?;
                let name = crate::proxy::name::derive(&arguments[1..], std::env::current_dir().ok().as_deref());
                let catalog =
                    listing::list(&arguments, |wrap| withheld.iter().for_each(|key| _ = wrap.env_remove(key))).await?;
                Ok(Found { label: redact_command(words), name, command: Some(words.clone()), catalog })
            }
            Self::Remote { url, headers } => {
                let remote = Remote::parse(url).map_err(|problem| anyhow!("--url: {problem}"))?;
                let catalog = listing::list(&listing::for_url(url, headers), |_| {}).await?;
                Ok(Found { label: remote.shown(), name: remote.name(), command: Some(remote.command()), catalog })
            }
            Self::File(path) if skill_files::may_be_at(path) => {
                let catalog = skill_files::catalog(&skill_files::read(path)?);
                Ok(Found { label: path.display().to_string(), name: skills::SERVER.into(), command: None, catalog })
            }
            Self::File(path) => {
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
                Ok(Found { label: path.display().to_string(), name, command: None, catalog: read(path)? })
            }
            Self::Stored(name) => stored(name).await,
        }
    }
}

async fn stored(name: &str) -> Result<Found> {
    const CURE: &str = "give its command, --url or --file in place of the name";
    let (home, settings) = home_and_settings()?;
    ensure!(Store::has_anything(&home, &settings.store), "no server has been recorded yet; {CURE}");
    let store = Store::current(&home, &settings.store).await?;
    let server = find_server(store.servers().await?, name)?;
    let offer = store.offers(&[server], &Filter::default()).await?.pop_first();
    let (name, catalog) = offer.with_context(|| format!("that server has no stored catalogue; {CURE}"))?;
    Ok(Found { label: name.clone(), name, command: None, catalog: Catalog::clone(&catalog) })
}

/// The file may hold the whole reply, its result, or only the list.
fn read(path: &Path) -> Result<Catalog> {
    let document = Document::read(path)?;
    let result = document.root().get("result").unwrap_or(document.root());
    let list = result.get("tools").unwrap_or(result);
    let items = list.items().map_err(|_| list.must("a list of tools, or a result with `tools`"))?;
    ensure!((1..=MAX_TOOLS).contains(&items.len()), "{} must list 1 to {MAX_TOOLS} tools", path.display());
    let tools = items
        .iter()
        .map(|item| Tool::from_listing(item.value.clone()).ok_or_else(|| item.error("a tool needs a `name`")));
    let instructions = result.value.get("instructions").and_then(Value::as_str);
    Ok(Catalog::from_listed(tools.collect::<Result<_>>()?, instructions))
}
