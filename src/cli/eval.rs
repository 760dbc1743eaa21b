use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::offline::{self, Offline, Subject, pretty, save};
use super::print;
use crate::config::{Model, parse};
use crate::document::Document;
use crate::eval::baseline::{Baseline, Gates};
use crate::eval::examples::Teaching;
use crate::eval::panel::Panel;
use crate::eval::score::{self, Outcome, Report, Rules};
use crate::eval::stage::Stage;
use crate::eval::{diagnosis, junit, markdown, writing};
use crate::intents::examples::Loaded;
use crate::intents::suite::{Intent, Mode, Suite};
use crate::routing::model::text::{counted, printable};
use crate::system::notice;

/// Test offline whether each intent in a file reaches its tool. No tool is called
#[derive(Args)]
#[command(args_override_self = true)]
#[command(mut_arg("model", |model| model.help("The shadow to test with. Several make a grid [default: embedded, unless one is configured]")))]
pub struct Eval {
    /// The intents, in YAML or JSON
    #[arg(required_unless_present_any = ["fuzz", "dry_run"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    offline: Offline,
    /// host: the model may decline. select: it must pick [default: the file's, or host]
    #[arg(long, value_parser = parse_mode, overrides_with = "select")]
    mode: Option<Mode>,
    /// The same as --mode select
    #[arg(long)]
    select: bool,
    /// A pass with a smaller share of the samples is flaky
    #[arg(long, value_name = "SHARE", default_value = "0.8", value_parser = parse::share)]
    min_confidence: f64,
    /// Example requests for `embedded` to learn from [default: the stored ones]
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    examples: Option<PathBuf>,
    /// Check the file and print the tools as a host sees them. No model is asked
    #[arg(long, visible_alias = "validate")]
    dry_run: bool,
    /// Do not ask why intents failed
    #[arg(long)]
    no_diagnose: bool,
    /// The language model that diagnoses and fuzzes [default: the first among --model]
    #[arg(long, value_name = "MODEL", value_parser = Model::parse)]
    writer: Option<Model>,
    /// Test model-written phrasings, which avoid each description's own words, in place of the file's
    #[arg(long, conflicts_with_all = ["baseline", "save_baseline"])]
    fuzz: bool,
    /// How many phrasings to write for each tool
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=50))]
    fuzz_per_tool: u32,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Pin this run and exit 0, unless it would guard nothing or an expected tool is not listed
    #[arg(long, value_name = "FILE", conflicts_with = "baseline", help_heading = "Baselines")]
    save_baseline: Option<PathBuf>,
    /// Fail only on what broke or destabilized since that run, or expects a tool that is not listed
    #[arg(long, value_name = "FILE", help_heading = "Baselines")]
    baseline: Option<PathBuf>,
    /// How much confidence a passing intent may lose
    #[arg(long, value_name = "SHARE", default_value = "0.2", value_parser = parse::share, help_heading = "Baselines")]
    drift_tolerance: f64,
    #[command(flatten, next_help_heading = "Baselines")]
    gates: Gates,
}

fn parse_mode(name: &str) -> Result<Mode, String> {
    name.to_lowercase().parse().map_err(|_| "use host or select".into())
}

impl Eval {
    pub fn run(self) -> Result<ExitCode> {
        let inputs = [&self.file, &self.offline.list, &self.offline.overlay, &self.baseline, &self.examples]
            .map(Option::as_deref);
        offline::keep_apart(&inputs, &[self.junit.as_deref(), self.save_baseline.as_deref()])?;
        let bench = self.offline.bench()?;
        let mut suite = self.file.as_deref().map(offline::read_suite).transpose()?.unwrap_or_default();
        if self.fuzz {
            suite.intents.clear();
        }
        let mode = if self.select { Mode::Select } else { self.mode.or(suite.mode).unwrap_or(Mode::Host) };
        let baseline = self.read_baseline(&bench.models, mode, &suite.intents)?;
        let subject = self.offline.subject(&bench, suite.server.as_deref(), self.writer.as_ref())?;
        offline::check(&suite.intents, mode, &subject.catalog, &subject.own)?;
        let examples = match &self.examples {
            Some(path) => crate::intents::examples::read(path, &subject.catalog)?,
            None => Loaded { examples: bench.examples()?, notes: Vec::new() },
        };
        if self.examples.is_some() && !bench.models.iter().any(Model::learns) {
            notice("only `embedded` learns from examples, so --examples has no effect");
        }
        if self.dry_run {
            examples.notes.iter().for_each(notice);
            return self.show(&subject, &suite, mode).map(|()| ExitCode::SUCCESS);
        }

        let unknown = suite.intents.iter().find(|intent| intent.is_unknown_to(&subject.catalog));
        if let (Some(intent), Some(_)) = (unknown, &self.save_baseline) {
            let id = printable(&intent.id, 80);
            bail!("nothing was pinned, since `{id}` expects what is not listed; correct the file or the server");
        }

        let mut writer = bench.writer(self.writer.as_ref())?;
        let mut panels = self.offline.panels(&bench)?;
        let (targets, each) = (Vec::from_iter(writing::targets(&subject.catalog)), self.fuzz_per_tool as usize);
        let intents = if self.fuzz { targets.len() * each } else { suite.intents.len() };
        let mut runs: Vec<_> =
            bench.models.iter().map(|model| (model, intents * self.offline.samples as usize)).collect();
        if self.fuzz
            && let Some(writer) = &writer
        {
            let orders = writing::fuzz_orders(&subject.catalog, &targets, each);
            runs.push((&writer.model, writing::forecast(&subject.catalog, &orders).0));
        }
        self.offline.agree_on(&runs, offline::bytes_of(subject.catalog.tools()))?;
        let mut notes = Vec::new();
        if self.fuzz {
            let writer = writer.as_mut().with_context(|| offline::needs_writer("--fuzz"))?;
            suite.intents = self.write_intents(writer, &subject, &mut notes)?;
        }
        let rules = Rules {
            mode,
            samples_per_intent: self.offline.samples,
            min_confidence: self.min_confidence,
            tiers: suite.tiers,
        };
        let test = |panel: &mut Panel| {
            let (mut notes, mut teaching) = (notes.clone(), Teaching::default());
            if panel.model.learns() {
                teaching = Teaching::give(panel, &examples.examples, &subject.catalog, &suite.intents)?;
                notes.extend(teaching.notes.iter().chain(&examples.notes).cloned());
            }
            let mut results = score::run(panel, &Stage::alone(&subject.catalog), &suite.intents, &rules)?;
            teaching.doubt_spoilt(&mut results);
            let mut report = Report::new(&subject.label, panel.model.to_string(), &subject.catalog, &rules, results);
            report.notes = [notes, unchecked(panel, &report.results)].concat();
            if !(self.no_diagnose || self.has_baseline()) {
                report.notes.extend(diagnosis::diagnose(&mut report.results, &subject.catalog, panel, writer.as_mut()));
            }
            Ok(report)
        };
        let reports = panels.iter_mut().map(test).collect::<Result<Vec<_>>>();
        offline::say_what_was_used(panels.iter().chain(&writer));
        Ok(ExitCode::from(u8::from(!self.conclude(&reports?, baseline)?)))
    }

    fn show(&self, subject: &Subject, suite: &Suite, mode: Mode) -> Result<()> {
        if !self.offline.json {
            return print(markdown::dry_run(&subject.label, mode, &subject.catalog, &suite.intents, &suite.tiers));
        }
        let intents = suite.intents.iter().map(|intent| {
            let mut shown = json!({"id": intent.id, "query": intent.query, "expect": intent.expect});
            if let Some(operation) = &intent.operation {
                shown["operation"] = operation.as_str().into();
            }
            shown
        });
        let unknown = offline::unknown(&suite.intents, &subject.catalog)
            .map(|(intent, tool)| json!({"id": intent.id, "expect": tool}));
        let mut view = json!({
            "dryRun": true,
            "server": subject.label,
            "mode": mode,
            "suite": self.file.as_ref().map(|path| path.to_string_lossy()),
            "fuzz": self.fuzz,
            "intents": intents.collect::<Value>(),
            "tools": score::listed(&subject.catalog),
            "tiers": (!suite.tiers.is_empty()).then_some(&suite.tiers),
            "unknownExpectations": unknown.collect::<Value>(),
        });
        view.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        print(pretty(&view)?)
    }

    fn write_intents(&self, writer: &mut Panel, subject: &Subject, notes: &mut Vec<String>) -> Result<Vec<Intent>> {
        let (tools, each) = (Vec::from_iter(writing::targets(&subject.catalog)), self.fuzz_per_tool as usize);
        let intents = writing::fuzz(writer, &subject.catalog, &tools, each)?;
        ensure!(!intents.is_empty(), writing::wrote_nothing(writer));
        notes.push(format!("These phrasings are model-written, by {}. Read one before you keep it.", writer.model));
        let wanted = each * tools.len();
        if let lacking @ 1.. = wanted - intents.len() {
            notes.push(format!("{lacking} of {wanted} were wanted and not written, or echoed their descriptions."));
        }
        Ok(intents)
    }

    /// Writes and prints the results. Returns whether the run has passed, whether or not anyone reads on.
    fn conclude(&self, reports: &[Report], baseline: Option<Baseline>) -> Result<bool> {
        let Self { save_baseline, drift_tolerance, gates, .. } = self;
        let first = &reports[0];
        let comparison = baseline.map(|baseline| baseline.compare(first, *drift_tolerance, *gates));
        let text = match (&comparison, self.offline.json, reports) {
            (Some(comparison), true, _) => pretty(&json!({"report": first, "comparison": comparison.to_json()}))?,
            (Some(comparison), false, _) => markdown::drift(first, comparison),
            (None, true, [only]) => pretty(only)?,
            (None, true, _) => pretty(&json!({"reports": reports}))?,
            (None, false, [only]) => markdown::run(only),
            (None, false, _) => markdown::grid(reports),
        };
        offline::print_result(&text)?;
        if self.offline.json {
            reports.iter().flat_map(|report| &report.notes).for_each(notice);
        }
        if let Some(path) = &self.junit {
            save(path, &junit::render(reports, comparison.as_ref())?)?;
        }
        if let Some(path) = save_baseline {
            pin(first, path)?;
        }
        Ok(match comparison {
            Some(comparison) => comparison.failures(first).is_empty(),
            None => save_baseline.is_some() || reports.iter().all(|report| report.score.passed == report.score.total),
        })
    }

    fn has_baseline(&self) -> bool {
        self.baseline.is_some() || self.save_baseline.is_some()
    }

    /// Refuses before a model is asked what could not be compared afterwards.
    fn read_baseline(&self, models: &[Model], mode: Mode, intents: &[Intent]) -> Result<Option<Baseline>> {
        ensure!(
            models.len() == 1 || !self.has_baseline(),
            "a baseline pins one model; give --model once, and each model a file"
        );
        let Some(path) = &self.baseline else { return Ok(None) };
        ensure!(path.exists(), "there is no baseline {0}; pin one with `--save-baseline {0}`", path.display());
        let baseline = Baseline::read(&Document::read(path)?)?;
        match baseline.obstacle(&models[0].to_string(), mode, intents) {
            Some(obstacle) => bail!("{} {obstacle}", path.display()),
            None => Ok(Some(baseline)),
        }
    }
}

fn pin(report: &Report, path: &Path) -> Result<()> {
    let (baseline, model) = (Baseline::of(report), &report.model);
    let intents: Vec<Intent> = report.results.iter().map(|result| result.intent.clone()).collect();
    ensure!(
        baseline.guards(&intents),
        "nothing was pinned: no intent reached its tool with {model}, so the baseline would guard nothing. \
         Mend the descriptions, or name a language model with --model"
    );
    save(path, &pretty(&Baseline::file_of(report))?)?;
    let (all, passed) = (counted(intents.len(), "intent"), report.score.passed);
    notice(format!("pinned {all} with {model} in {}, which guards the {passed} that passed", path.display()));
    Ok(())
}

/// Notes on what the intents ask for and this shadow cannot show.
fn unchecked(panel: &Panel, results: &[Outcome]) -> Vec<String> {
    let mut notes = Vec::new();
    let with_args = results.iter().filter(|result| !result.intent.args.is_empty()).count();
    if with_args > 0 && !panel.is_generative() {
        let intents = counted(with_args, "intent");
        notes.push(format!("The args of {intents} were not checked: that needs a generative model as --model."));
    }
    let by_tool = results.iter().filter(|result| result.pass && result.pick.as_deref() == result.intent.tool());
    let by_tool = by_tool.filter(|result| result.intent.operation.is_some() && result.operation.is_none()).count();
    if by_tool > 0 {
        let intents = counted(by_tool, "intent");
        notes.push(format!("The operation of {intents} was not checked: the shadow named only the tool."));
    }
    notes
}
