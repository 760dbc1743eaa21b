use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use super::{import_traces, open, print};
use crate::config::Settings;
use crate::hosts::Host;
use crate::hosts::places::Places;
use crate::hosts::transcripts::{self, Reader};
use crate::otlp::Decoder;
use crate::routing::Millis;
use crate::routing::assemble::Receipt;
use crate::routing::model::hook::{ArgumentKey, WholeTurn};
use crate::routing::model::text::counted;
use crate::routing::privacy::blackout::{Blackout, is_blacked_out};
use crate::system::{notice, timestamp};

const TURNS_PER_CHANGE: usize = 500;

fn formats() -> String {
    format!(
        "a {} transcript, a claude.ai export (its conversations.json or zip), or an OpenTelemetry Collector's file",
        transcripts::titles()
    )
}

#[derive(Args, Default)]
#[command(about = format!("Add past turns from {} transcripts, a claude.ai export, or files of traces", transcripts::titles()))]
pub struct Import {
    /// Files or folders [default: those hosts' own folders]
    paths: Vec<PathBuf>,
    /// Also add the turns that you have purged, and those from while recording was paused, except from traces
    #[arg(long)]
    include_purged: bool,
}

/// What came of reading the files.
struct Outcome {
    read: usize,
    /// What was left out: how many, of what, and why.
    left_out: [(usize, &'static str, &'static str); 5],
    failures: Vec<String>,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let (oldest, failures) = self.add().await?;
        if let Some(oldest) = oldest {
            let day = &timestamp(oldest)[..10];
            print(format!("\nFor the report: routewatch report --since {day}\n"))?;
        }
        ensure!(failures == 0, "{} could not be imported", counted(failures, "file"));
        Ok(())
    }

    /// Imports the files, and says how it went. It returns the time of the oldest turn in them, and how many files failed.
    pub async fn add(self) -> Result<(Option<Millis>, usize)> {
        let (home, settings, store) = open().await?;
        let mut left_out = Vec::new();
        if !self.include_purged {
            left_out = store.blackouts().await.context("cannot tell which turns were purged")?;
        }
        // Neither cmd nor Windows PowerShell expands `~` for a program.
        let paths =
            self.paths.iter().map(|path| crate::config::home::expand_tilde(path)).collect::<Result<Vec<_>>>()?;
        let roots = if paths.is_empty() { transcripts::default_folders(&Places::here()?) } else { paths };
        ensure!(!roots.is_empty(), "found no host's history here; name {}", formats());
        let mut files = Vec::new();
        for root in roots {
            let is_folder = root.metadata().with_context(|| format!("cannot read {}", root.display()))?.is_dir();
            let found = if is_folder { transcripts::files_in(&root) } else { vec![root] };
            files.extend(found.into_iter().map(|file| (file, !is_folder)));
        }
        let key = home.argument_key().context("cannot write to routewatch's home")?;
        let decoder = Decoder { key: key.clone(), keeps_replies: settings.store.keep_replies };
        let traces = import_traces::add(&mut files, &decoder, &store).await?;
        traces.failures.iter().for_each(notice);
        if traces.files > 0 && files.is_empty() {
            return Ok((traces.oldest, traces.failures.len()));
        }
        let (sender, mut receiver) = mpsc::channel(TURNS_PER_CHANGE);
        let reading = tokio::task::spawn_blocking(move || read(&files, key, &settings, &left_out, &sender));
        let (mut turns, mut batch) = (Receipt::default(), Vec::new());
        while receiver.recv_many(&mut batch, TURNS_PER_CHANGE).await > 0 {
            let receipt = store.add_turns(&std::mem::take(&mut batch)).await?;
            turns.added += receipt.added;
            turns.repeated += receipt.repeated;
            turns.unrelated += receipt.unrelated;
            receipt.oldest.into_iter().for_each(|at| turns.note_time(at));
        }
        let files = reading.await??;
        files.failures.iter().for_each(notice);
        ensure!(files.read + traces.files > 0, "nothing was imported; name {}", formats());
        print(format!("Imported {} from {}.\n", counted(turns.added, "turn"), counted(files.read, "file")))?;
        let not_added = [
            (turns.repeated, "turn", "had been imported or seen live before"),
            (turns.unrelated, "turn", "stayed out, with no MCP call and no server shown to have been connected"),
        ];
        for (count, noun, reason) in not_added.into_iter().chain(files.left_out).filter(|line| line.0 > 0) {
            print(format!("  {} {reason}\n", counted(count, noun)))?;
        }
        Ok((turns.oldest.into_iter().chain(traces.oldest).min(), files.failures.len() + traces.failures.len()))
    }
}

/// Each file comes with whether the user named it, in which case it must be a transcript.
fn read(
    files: &[(PathBuf, bool)],
    key: ArgumentKey,
    settings: &Settings,
    blackouts: &[(ArgumentKey, Vec<Blackout>)],
    sender: &mpsc::Sender<WholeTurn>,
) -> Result<Outcome> {
    let bar = ProgressBar::new(files.iter().filter_map(|(file, _)| file.metadata().ok()).map(|file| file.len()).sum());
    bar.set_style(ProgressStyle::with_template("{bar:30} {bytes} of {total_bytes}, {eta} left")?);
    let (privacy, mut excluded, mut hidden) = (&settings.privacy, 0, HashMap::new());
    let mut blacked_out = 0;
    let mut sink = |host: &'static Host, mut turn: WholeTurn| {
        // A transcript does not say what was hidden then, so today's settings stand in.
        turn.hidden = hidden.entry(host.id).or_insert_with(|| host.hidden_here()).clone();
        let is_unwanted = blackouts.iter().any(|(key, blackouts)| is_blacked_out(&turn, blackouts, key));
        turn.is_withheld = is_unwanted || !privacy.admits(&mut turn);
        blacked_out += usize::from(is_unwanted);
        excluded += usize::from(turn.is_withheld && !is_unwanted);
        sender.blocking_send(turn).map_err(|_| io::Error::other("the store has stopped"))
    };
    let mut reader = Reader::new(key, settings, &mut sink, bar.clone());
    let (mut read, mut other, mut failures) = (0, 0, Vec::new());
    for (file, is_named) in files.iter().take_while(|_| !sender.is_closed()) {
        match reader.read(file) {
            Ok(true) => read += 1,
            Ok(false) if *is_named => {
                failures.push(format!("{} is in no format that routewatch knows", file.display()))
            }
            Ok(false) => other += 1,
            Err(error) => failures.push(format!("cannot read {}: {error}", file.display())),
        }
    }
    bar.finish_and_clear();
    let (broken_lines, excluded_sessions) = (reader.broken, reader.excluded);
    let left_out = [
        (excluded, "turn", "went to an excluded server"),
        (blacked_out, "turn", "fell under a purge or a pause; `--include-purged` adds them"),
        (excluded_sessions, "session", "worked in an excluded folder"),
        (broken_lines, "broken line", "skipped"),
        (other, "other file", "passed over"),
    ];
    Ok(Outcome { read, left_out, failures })
}
