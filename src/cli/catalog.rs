use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use serde_json::Value;

use super::{home_and_settings, print};
use crate::config::parse;
use crate::document::Document;
use crate::proxy::listing;
use crate::proxy::remote::Remote;
use crate::routing::assemble::Listed;
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, Tool};
use crate::routing::model::text::{bounded_name, counted, printable};
use crate::routing::privacy::redact::redact_command;
use crate::store::Store;
use crate::system::folder_hash;

/// List a server's tools once and store them. Hooks and imports then measure it without its being wrapped
#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["url", "file", "command"])))]
pub struct StoreCatalog {
    /// The host's name for the server
    name: String,
    /// A remote server's address
    #[arg(long)]
    url: Option<String>,
    /// A header for the remote server. ${VARIABLE} in its value is read from the environment
    #[arg(long, value_name = "'NAME: VALUE'", conflicts_with_all = ["file", "command"])]
    header: Vec<String>,
    /// A saved result of tools/list, for a server that cannot be reached from here
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    file: Option<PathBuf>,
    /// The server's command, after `--`
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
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

impl StoreCatalog {
    pub async fn run(self) -> Result<()> {
        let (home, settings) = home_and_settings()?;
        let server =
            Some(bounded_name(self.name.trim())).filter(|name| !name.is_empty()).context("the name is empty")?;
        let shown = printable(&server, 100);
        ensure!(
            !settings.privacy.excludes_server(&server),
            "{shown} is in `exclude_servers`, so nothing of it is stored"
        );
        let (command, catalog) = match (self.url, self.file) {
            (Some(url), _) => {
                let remote = Remote::parse(&url).map_err(|problem| anyhow!("--url: {problem}"))?;
                (Some(remote.command()), listing::list(&listing::for_url(&url, &self.header), |_| {}).await?)
            }
            (_, Some(file)) => (None, read(&file)?),
            _ => (Some(self.command.clone()), listing::list(&listing::for_command(self.command)?, |_| {}).await?),
        };
        let command = command.map(|words| settings.privacy.scrubbed(&redact_command(&words)));
        let (tools, store) = (counted(catalog.tools().len(), "tool"), Store::current(&home, &settings.store).await?);
        let listed = Listed { server, command, catalog: catalog.into(), is_unwrapped: true, folder: folder_hash() };
        let is_news = store.add_catalog(&listed).await?;
        print(match is_news {
            true => format!(
                "Stored {tools} of {shown}. Calls that hooks or transcripts show under that name get verdicts.\n"
            ),
            false => format!("{shown} has the {tools} that were stored before.\n"),
        })
    }
}
