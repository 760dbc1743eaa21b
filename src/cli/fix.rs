use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, FromArgMatches};
use serde_json::json;

use super::offline::{self, Bench, Offline, pretty, save};
use super::{block_on, choose_server, file_name};
use crate::config::{Model, parse};
use crate::document::Document;
use crate::eval::fix::traffic::Chosen;
use crate::eval::fix::{Repair, Workshop, render, traffic};
use crate::eval::markdown::verbatim;
use crate::eval::score::Rules;
use crate::eval::stage::Stage;
use crate::intents::suite::Mode;
use crate::overlay::format;
use crate::report::findings::Finding;
use crate::report::markdown::plain;
use crate::routing::Millis;
use crate::routing::model::overlay::Overlay;
use crate::store::Filter;
use crate::system::{self, files::TextFile};

/// Have a language model propose descriptions, and keep those that prove better
#[derive(Args)]
#[command(mut_arg("model", |model| model.help("The shadow that judges the proposals [default: the configured one]")))]
pub struct Fix {
    /// A file of intents, some of which fail [default: the turns behind the top findings]
    file: Option<PathBuf>,
    #[command(flatten)]
    offline: Offline,
    /// The language model that proposes [default: --model]
    #[arg(long, value_name = "MODEL", value_parser = Model::parse)]
    writer: Option<Model>,
    /// The overlay file to write or add to [default: SERVER.overlay.yaml]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many findings, and how many tools, to work on
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    top: u8,
    /// How many proposals a tool gets
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=10))]
    attempts: u8,
    /// Only turns since then: a span such as 24h, or a date (UTC) [default: the window, 7d]
    #[arg(long, value_name = "WHEN", value_parser = parse::since, conflicts_with = "file")]
    since: Option<Millis>,
    /// The one finding to work on, for `apply`.
    #[arg(skip)]
    finding: Option<String>,
}

impl Fix {
    /// A run for one finding, with every other flag at its default.
    pub fn of_finding(
        finding: &Finding,
        since: Millis,
        writer: &Model,
        output: &Path,
        is_agreed: bool,
    ) -> Result<Self> {
        let defaults = Self::augment_args(clap::Command::new("fix")).try_get_matches_from(["fix"])?;
        let mut fix = Self {
            writer: Some(writer.clone()),
            output: Some(output.into()),
            since: Some(since),
            finding: Some(finding.id.clone()),
            ..Self::from_arg_matches(&defaults)?
        };
        fix.offline.name = Some(finding.server.clone());
        fix.offline.yes = is_agreed;
        Ok(fix)
    }

    pub fn run(mut self) -> Result<ExitCode> {
        let bench = self.offline.bench()?;
        ensure!(bench.models.len() == 1, "one model judges the proposals; give --model once");
        let mut suite = self.file.as_deref().map(offline::read_suite).transpose()?.unwrap_or_default();
        let mut writer = bench.writer(self.writer.as_ref())?.with_context(|| offline::needs_writer("`fix`"))?;
        if self.file.is_none() {
            self.offline.name = Some(block_on(self.wrapped_server(&bench))?);
            self.offline.server = None;
        }
        let subject = self.offline.subject(&bench, suite.server.as_deref(), self.writer.as_ref())?;
        let output = self.output.clone().unwrap_or_else(|| file_name(&subject.name, "overlay.yaml"));
        let (earlier, mut notes) = (earlier_overlay(&output)?, Vec::new());
        if earlier != Overlay::default() {
            notes.push(format!("This builds on {}, which an earlier run wrote.", output.display()));
        }
        let mut overlay = earlier.under(subject.overlay);
        let catalog = overlay.for_models(&subject.own);
        notes.extend(bench.note_on_unused_examples(&subject.own, "the proposed texts")?);
        let mut stage = Stage::alone(&catalog);
        if self.file.is_none() {
            let since = self.since.unwrap_or_else(|| system::before(bench.settings.monitor.window));
            let first_shadow = Some(bench.settings.shadow.model.to_string());
            let filter = Filter { server: self.offline.name.clone(), since, first_shadow, ..Filter::default() };
            let limits = bench.settings.shadow.clone().with_model(Some(writer.model.clone()));
            stage.0[0].name = subject.name.clone();
            suite.intents = block_on(async {
                let chosen = self.finding.as_deref().map_or(Chosen::Top(self.top.into()), Chosen::Only);
                traffic::gather(&bench.store().await?, &filter, &limits, chosen, &mut stage, &mut notes).await
            })?;
        }
        let mode = suite.mode.unwrap_or(Mode::Host);
        offline::check(&suite.intents, mode, &catalog, &subject.own)?;

        let mut judge = self.offline.panels(&bench)?.remove(0);
        let (judged, written) = Workshop::forecast(&suite.intents, self.top.into(), self.attempts.into());
        let runs = [(&judge.model, judged * self.offline.samples as usize), (&writer.model, written)];
        self.offline.agree_on(&runs, offline::bytes_of(stage.0.iter().flat_map(|server| server.catalog.tools())))?;
        let rules = Rules { mode, samples_per_intent: self.offline.samples, min_confidence: 0.0, tiers: suite.tiers };
        let mut workshop =
            Workshop { judge: &mut judge, writer: &mut writer, rules, attempts: self.attempts.into(), stage, notes };
        let (mended, mut notes) = (workshop.mend(&suite.intents, self.top.into()), workshop.notes);
        offline::say_what_was_used([&judge, &writer]);
        let (repairs, [before, after]) = mended?;

        let edits: Vec<_> = repairs.iter().filter_map(Repair::kept).flat_map(|kept| &kept.edits).collect();
        // A stored catalogue is the host's view, so its text may be an overlay's.
        let own = if self.offline.name.is_none() { Some(&subject.own) } else { None };
        edits.iter().for_each(|edit| edit.add_to(&mut overlay, own));
        if own.is_none() && self.offline.overlay.is_none() && self.finding.is_none() && !edits.is_empty() {
            notes.push("If the server runs with another overlay, pass it as --overlay to keep its entries.".into());
        }
        let written = (!edits.is_empty()).then(|| std::path::absolute(&output)).transpose()?;
        let next_step = |show: fn(&str) -> String| match &written {
            Some(_) if self.finding.is_some() => "Check that the new text is true before it goes on trial.".into(),
            Some(path) => format!(
                "Check that the new text is true, then try it on half of your traffic with wrap or proxy: {}",
                show(&format!("--overlay {} --trial 50", path.display()))
            ),
            None if repairs.is_empty() => "Nothing fails that a description could mend.".into(),
            None => "No proposal was kept, so no overlay was written.".into(),
        };
        let (model, writer) = (judge.model.to_string(), writer.model.to_string());
        offline::print_result(&if self.offline.json {
            notes.push(next_step(str::to_owned));
            pretty(&json!({
                "server": subject.label, "model": model, "writer": writer,
                "before": before, "after": after, "repairs": repairs, "overlay": written, "notes": notes,
            }))?
        } else {
            let summary = format!(
                "Server: {}. {} proposed, and {} judged.",
                verbatim(&subject.label),
                plain(&writer),
                plain(&model)
            );
            render::markdown(&summary, [before, after], &repairs, &notes, &next_step(verbatim))
        })?;
        written.map_or(Ok(()), |path| save(&path, &format::render(&overlay)))?;
        Ok(ExitCode::from(u8::from(edits.is_empty() && !repairs.is_empty())))
    }

    /// As in `report`, --server may name it too.
    async fn wrapped_server(&self, bench: &Bench) -> Result<String> {
        ensure!(
            self.offline.url.is_none() && self.offline.list.is_none(),
            "--url and --file need a file of intents; for findings, name the wrapped server with --name"
        );
        let servers = bench.store().await?.servers().await?;
        ensure!(
            !servers.is_empty(),
            "no server has been recorded yet; name a file of intents, or run `routewatch init`"
        );
        Ok(choose_server(servers, self.offline.name.as_deref().or(self.offline.server.as_deref()), "--name")?.name)
    }
}

/// What an earlier run wrote. A file that a person has edited would lose its comments, so it is never written.
fn earlier_overlay(path: &Path) -> Result<Overlay> {
    let file = TextFile::read(path).with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default();
    let overlay = Document::parse(path, &file.text).and_then(|document| format::read(&document));
    match overlay {
        _ if file.text.trim().is_empty() => Ok(Overlay::default()),
        Ok(overlay) if format::render(&overlay) == file.text.replace("\r\n", "\n") => Ok(overlay),
        _ => bail!(
            "{0} is not as `fix` wrote it, so it is left alone. Pass `--overlay {0}` to build on it, and another --output.",
            path.display()
        ),
    }
}
