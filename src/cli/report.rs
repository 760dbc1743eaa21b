use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::{Selection, open, print};
use crate::config::Model;
use crate::report::html::{self, View};
use crate::report::markdown;
use crate::store::Judge;
use crate::system;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

/// Show what to fix, each server's routing rates, and what changed
#[derive(Args)]
#[command(mut_arg("since", |since| since.help("Only turns since then: a span such as 24h, or a date (UTC) [default: the window, 7d]")))]
pub struct ShowReport {
    /// The form of the report. html is one file that loads nothing
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    /// Go by this shadow alone [default: for each turn, a language model or a router before a local shadow]
    #[arg(long, value_parser = Model::parse)]
    model: Option<Model>,
    #[command(flatten)]
    selection: Selection,
}

impl ShowReport {
    pub async fn run(self) -> Result<()> {
        let (home, settings, store) = open().await?;
        let mut filter = self.selection.filter(&store, system::before(settings.monitor.window)).await?;
        if let Some(name) = self.model.as_ref().map(Model::to_string) {
            ensure!(
                store.shadow_problem(&name).await?.is_some(),
                "{name} has judged no turn; `routewatch replay --model` puts the stored turns to it"
            );
            filter.first_shadow = Some(name);
            filter.judge = Judge::Only;
        }
        let (report, filter) = crate::monitor::report(&home, &store, &settings.shadow, filter).await?;
        match self.format {
            Format::Text => print(report),
            Format::Json => print(serde_json::to_string_pretty(&report)? + "\n"),
            Format::Markdown => print(markdown::render(&report)),
            Format::Html => print(html::render(&report, &store, &filter, &View::default()).await?),
        }
    }
}
