use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;

use super::{Selection, home_and_settings, print};
use crate::config::Model;
use crate::monitor::replay::Worker;
use crate::report::moves::Moves;
use crate::routing::text::counted;
use crate::store::Store;
use crate::system;

/// Put stored turns to another model, and show which verdicts moved
#[derive(Args)]
pub struct Replay {
    /// The shadow: embedded, lexical, an id such as claude-haiku-4-5, PROVIDER:ID, or command:PROGRAM ARGS
    #[arg(long, value_parser = Model::parse)]
    model: Model,
    #[command(flatten)]
    selection: Selection,
}

impl Replay {
    pub async fn run(self) -> Result<()> {
        let (home, settings) = home_and_settings()?;
        let (store, name) = (Store::current(&home, &settings.store).await?, self.model.to_string());
        let filter = self.selection.filter(&store, system::before(settings.monitor.window)).await?;
        let worker = Worker::for_stored(&home, &store, &settings.shadow, self.model, filter.clone())?;
        let bar = ProgressBar::new(worker.backlog().await?.unsigned_abs());
        let replayed = worker.drain(|turns| bar.inc(turns as u64)).await;
        bar.finish_and_clear();
        print(format!("Replayed {} with {name}.\n", counted(replayed?, "turn")))?;

        print(Moves::gather(&store, filter, &name).await?)
    }
}
