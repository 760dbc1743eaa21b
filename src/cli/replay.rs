use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;

use super::{Selection, dialogue, open, print};
use crate::config::Model;
use crate::monitor::replay::Worker;
use crate::report::moves;
use crate::routing::judge::batching::Estimate;
use crate::routing::model::text::counted;
use crate::system;

/// Put stored turns to another model, and show which verdicts moved
#[derive(Args)]
pub struct Replay {
    #[arg(long, value_parser = Model::parse, help = Model::help() + " [default: the configured one]")]
    model: Option<Model>,
    /// Say what would be sent, and send nothing. It needs no key
    #[arg(long)]
    dry_run: bool,
    /// Say that as JSON, with the keys turns, requests and bytes
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Do not ask before a large run
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    selection: Selection,
}

fn describe(estimate: &Estimate, model: &Model) -> String {
    let turns = counted(estimate.turns, "turn");
    if model.provider().is_none() {
        return format!("{model} would judge {turns}, on this machine.\n");
    }
    format!(
        "{model} would be sent {turns} in {}: {}, and about {} with its answers.\n\
         Disputed turns are asked about again, which adds a little.\n",
        counted(estimate.requests, "request"),
        counted(estimate.bytes, "byte"),
        counted(estimate.tokens(), "token")
    )
}

impl Replay {
    pub async fn run(self) -> Result<()> {
        let (home, settings, store) = open().await?;
        let model = self.model.unwrap_or_else(|| settings.shadow.model.clone());
        let filter = self.selection.filter(&store, system::before(settings.monitor.window)).await?;
        let mut worker = Worker::for_stored(&home, &store, &settings.shadow, model.clone(), filter.clone())?;
        let estimate = worker.estimate(None).await?;
        if self.json {
            return print(serde_json::to_string(&estimate)? + "\n");
        } else if self.dry_run {
            return print(describe(&estimate, &model));
        } else if !dialogue::agrees_to_send(estimate.requests, estimate.bytes, &model, self.yes)? {
            return print("Nothing was sent.\n");
        }
        let bar = ProgressBar::new(estimate.turns);
        let replayed = worker.drain(|turns| bar.inc(turns as u64)).await;
        bar.finish_and_clear();
        print(format!("Replayed {} with {model}.\n", counted(replayed?, "turn")))?;
        print(moves::describe(&store, filter, &model.to_string()).await?)
    }
}
