use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use super::origin::{Found, Origin, OriginFlags};
use super::{home_and_settings, offline, print};
use crate::config::parse;
use crate::eval::writing::takes_examples;
use crate::intents::examples;
use crate::routing::assemble::Listed;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::examples::Examples;
use crate::routing::model::text::{bounded_name, counted, printable};
use crate::routing::privacy::redact::redact_command;
use crate::store::Store;
use crate::system::{folder_hash, notice};

/// List a server's tools once and store them. Hooks and imports then measure it without its being wrapped
#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["url", "file", "command"])))]
#[command(group(ArgGroup::new("task").required(true).multiple(true).args(["url", "file", "command", "examples", "save_examples"])))]
pub struct StoreCatalog {
    /// The host's name for the server
    name: String,
    /// Example requests from which `embedded` learns: {"tool": ["request", ...]}
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    examples: Option<PathBuf>,
    /// Write the server's stored examples to a file that can be shipped with it
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    save_examples: Option<PathBuf>,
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
        let origin = self.server.origin().unwrap_or_else(|| Origin::Stored(server.clone()));
        offline::keep_apart(&[self.examples.as_deref()], &[self.save_examples.as_deref()])?;
        self.save_examples.as_deref().map(examples::ensure_replaceable).transpose()?;
        let Found { command, catalog, .. } = origin.find(&[]).await?;
        let examples = self.read_examples(&catalog)?;
        let command = command.map(|words| settings.privacy.scrubbed(&redact_command(&words)));
        let (tools, store) = (counted(catalog.tools().len(), "tool"), Store::current(&home, &settings.store).await?);
        if let Origin::Stored(_) = origin {
            return self.keep_examples(&store, &catalog, examples, &shown).await;
        }
        let listed = Listed { server, command, catalog: catalog.into(), is_unwrapped: true, folder: folder_hash() };
        let is_news = store.add_catalog(&listed).await?;
        print(match is_news {
            true => format!(
                "Stored {tools} of {shown}. Calls that hooks or transcripts show under that name get verdicts.\n"
            ),
            false => format!("{shown} has the {tools} that were stored before.\n"),
        })?;
        self.keep_examples(&store, &listed.catalog, examples, &shown).await
    }

    fn read_examples(&self, catalog: &Catalog) -> Result<Option<Examples>> {
        let Some(path) = &self.examples else { return Ok(None) };
        let loaded = examples::read(path, catalog)?;
        loaded.notes.iter().for_each(notice);
        let tools: Vec<&str> = catalog.tools().iter().map(|tool| tool.name.as_str()).collect();
        ensure!(
            !loaded.examples.is_empty(),
            "{} has no example for any tool, so nothing was stored. The server lists {}",
            path.display(),
            examples::listed(&tools)
        );
        Ok(Some(loaded.examples))
    }

    async fn keep_examples(&self, store: &Store, catalog: &Catalog, new: Option<Examples>, shown: &str) -> Result<()> {
        if let Some(new) = new {
            store.replace_examples(&new).await?;
            print(format!("Stored {} of {shown}. `embedded` learns from them.\n", extent(&new, catalog)))?;
            let all = store.examples().await?;
            let lacking = catalog.tools().iter().filter(|tool| takes_examples(tool) && all.of(tool).is_empty());
            let lacking: Vec<&str> = lacking.map(|tool| tool.name.as_str()).collect();
            if !lacking.is_empty() {
                print(format!("There are none yet for {}.\n", examples::listed(&lacking)))?;
            }
        }
        if let Some(path) = &self.save_examples {
            let all = store.examples().await?;
            let text = examples::render(&all, catalog)
                .with_context(|| format!("{shown} has no examples to save; load some with --examples FILE"))?;
            offline::save(path, &text)?;
            print(format!("Saved {} of {shown} in {}.\n", extent(&all, catalog), path.display()))?;
        }
        Ok(())
    }
}

/// "24 examples for 2 tools".
fn extent(examples: &Examples, catalog: &Catalog) -> String {
    let counts = catalog.tools().iter().map(|tool| examples.of(tool).len());
    let counts: Vec<usize> = counts.filter(|count| *count > 0).collect();
    format!("{} for {}", counted(counts.iter().sum::<usize>(), "example"), counted(counts.len(), "tool"))
}
