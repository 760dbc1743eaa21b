use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{Selection, home_and_settings, print};
use crate::monitor::daemon;
use crate::report::Report;

use crate::store::{Filter, Store};
use crate::system;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Show each server's routing rates, and the requests on which host and shadow parted
#[derive(Args)]
#[command(mut_arg("since", |since| since.help("Only turns since then: a span such as 24h, or a date (UTC) [default: the window, 7d]")))]
pub struct ShowReport {
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    selection: Selection,
}

impl ShowReport {
    pub async fn run(self) -> Result<()> {
        let (home, settings) = home_and_settings()?;

        let store = Store::current(&home).await?;
        let filter =
            self.selection.filter(&store, system::now().saturating_sub(settings.monitor.window).max(0)).await?;
        let mut report =
            Report::build(&store, &Filter { first_shadow: Some(settings.shadow.model.to_string()), ..filter }).await?;
        if report.servers.iter().any(|server| server.waiting > 0) || store.backlog().await? > 0 {
            report.notes.push(match store.any_shadow_problem(&settings.shadow).await? {
                Some(problem) => format!("A shadow is paused: {problem}"),
                None if daemon::is_running(&home) => {
                    "A turn is replayed once it has ended, which can take three minutes. `routewatch serve --once` does it now.".into()
                }
                None => "No monitor is running. `routewatch serve --once` replays the turns that wait.".into(),
            });
        }
        report.notes.extend(
            daemon::state(&home).and_then(|state| state.problem).map(|problem| format!("The monitor {problem}")),
        );
        match self.format {
            Format::Text => print(report),
            Format::Json => print(serde_json::to_string_pretty(&report)? + "\n"),
        }
    }
}
