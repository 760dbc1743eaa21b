use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;

use super::{Selection, file_name, names, open, print};
use crate::config::{Home, Settings};
use crate::intents::file::IntentsFile;
use crate::intents::harvest::{Harvest, Options, Summary};
use crate::monitor::{daemon, replay};
use crate::routing::assemble::joining::IDLE;
use crate::routing::model::text::{counted, printable};
use crate::routing::privacy::redact;
use crate::store::Store;
use crate::system::files::TextFile;
use crate::system::{self, notice};

const PATIENCE: Duration = Duration::from_secs(30);

/// Add users' real phrasings to an intents file
#[derive(Args)]
pub struct HarvestIntents {
    #[command(flatten)]
    selection: Selection,
    /// The YAML or JSON file to add to, or - for stdout [default: SERVER.intents.yaml, for each server]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl HarvestIntents {
    pub async fn run(self) -> Result<()> {
        let (home, settings, store) = open().await?;
        await_verdicts(&home, &store, &settings).await?;
        let filter = self.selection.filter(&store, 0).await?;
        let harvests = Harvest::gather(&store, &filter).await?;
        if harvests.is_empty() {
            notice("no turn has the user's words, so nothing was written; `routewatch report` says what is missing");
        } else if harvests.len() > 1 && self.output.is_some() {
            let servers = names(harvests.iter().map(|(server, _)| server));
            bail!("an intents file is for one server; choose with --server from {servers}");
        }
        for (server, harvest) in harvests {
            let path = self.output.clone().unwrap_or_else(|| file_name(&server.name, "intents.yaml"));
            let command = server.command.as_deref().filter(|command| !command.contains(redact::MARK));
            let is_stdout = path == Path::new("-");
            let mut file = if is_stdout {
                IntentsFile::from_text(&path, TextFile::default(), command)
            } else {
                IntentsFile::open(&path, command)
            }?;
            let summary = harvest.write(&mut file, self.options)?;
            if let Some(stored) = server.command.as_ref().filter(|_| command.is_none() && !file.names_server()) {
                notice(format!(
                    "the file has no `server`, since parts of the command could be secret and were not kept: {}\n\
                     Write the command there yourself, or give `eval` --server \"CMD\" or --name {}.",
                    printable(stored, 400),
                    printable(&server.name, 200)
                ));
            }
            if is_stdout {
                return print(file.text());
            } else if summary.labelled + summary.unreviewed > 0 {
                file.save()?;
            }
            print(describe(&path, &summary, &file))?;
        }
        Ok(())
    }
}

/// An entry keeps its place for good, so the latest turns get their verdicts first: those that wait for a batch to fill,
/// and the others if a monitor is there to give them.
async fn await_verdicts(home: &Home, store: &Store, settings: &Settings) -> Result<()> {
    let shadows = &settings.shadow;
    if daemon::is_running(home) {
        store.settle(system::now() + IDLE).await?;
    }
    if let Err(error) = replay::send_batches(home, store, shadows, system::before(settings.monitor.window)).await {
        notice(format!("not all turns have been judged: {error:#}"));
    }
    let started = Instant::now();
    let is_replaying =
        async || anyhow::Ok(daemon::is_running(home) && store.any_shadow_problem(shadows).await?.is_none());
    while store.backlog().await? > 0 && is_replaying().await? && started.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn describe(path: &Path, summary: &Summary, file: &IntentsFile) -> String {
    let Summary { labelled, unreviewed, waiting, known, over_limit, pasted, .. } = *summary;
    let mut text = format!("{}: added {} and {unreviewed} to review", path.display(), counted(labelled, "intent"));
    text += &if known > 0 { format!("; {known} harvested before.\n") } else { ".\n".into() };
    if over_limit > 0 {
        text += &format!("The file has no room for {over_limit} more. --limit raises its cap.\n");
    }
    if pasted > 0 {
        text += &format!("Left out: {} with a pasted log, mail or the like.\n", counted(pasted, "request"));
    }
    text.extend(summary.conflicts.iter().map(|conflict| format!("Edit by hand: {conflict}\n")));
    if waiting > 0 {
        text +=
            &format!("{waiting} of those had not been replayed yet. Next time, run `routewatch serve --once` first.\n");
    }
    if file.list("intents").is_empty() && !file.list("unreviewed").is_empty() {
        text += "A test needs one intent at least. Run `routewatch review` and harvest again, or harvest into a new file with --trust-host.\n";
    }
    text
}
