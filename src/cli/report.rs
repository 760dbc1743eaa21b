use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::{Selection, open, print};
use crate::config::Model;
use crate::config::parse::Period;
use crate::report::html::{self, View};
use crate::report::{markdown, text};
use crate::store::Judge;
use crate::system;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

/// Show what each server does for you, and what to fix
#[derive(Args)]
#[command(mut_arg("since", |since| since.help("Only turns since then: a span such as 24h, or a date (UTC) [default: the window, 7d]")))]
#[command(mut_arg("server", |server| server.help("Open this server in full")))]
pub struct ShowReport {
    /// The form of the report. html is one file that loads nothing
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    /// Show every server, finding and rate. The text and the Markdown are otherwise brief
    #[arg(long)]
    all: bool,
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
        let period = self.selection.since.unwrap_or(Period::Last(settings.monitor.window));
        let (report, filter) = crate::monitor::report(&home, &store, &settings.shadow, filter, period).await?;
        let blocks = || if self.all || filter.server.is_some() { report.in_full() } else { report.in_brief() };
        match self.format {
            Format::Text => print(text::render(&blocks())),
            Format::Json => print(serde_json::to_string_pretty(&report)? + "\n"),
            Format::Markdown => print(markdown::render(&blocks())),
            Format::Html => print(html::render(&report, &store, &filter, &View::default()).await?),
        }
    }
}
