use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use super::origin::{Found, OriginFlags};
use super::{home_and_settings, print};
use crate::routing::assemble::Listed;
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
    #[command(flatten)]
    server: OriginFlags,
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
        let origin = self.server.origin().context("name the server")?;
        let Found { command, catalog, .. } = origin.find(&[]).await?;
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
