//! The part of `check` that takes a language model: it has requests written, routes them, and keeps them.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::offline::{self, Bench, Subject};
use super::origin::Origin;
use super::{block_on, dialogue, file_name};
use crate::config::{Model, parse};
use crate::eval::confusions::{self, Routed, Routing};
use crate::eval::panel::Panel;
use crate::eval::writing::{self, Order};
use crate::intents::{examples, written};
use crate::routing::model::examples::Examples;
use crate::routing::model::question::Question;
use crate::routing::model::text::counted;
use crate::routing::privacy::redact::MARK;
use crate::shadow::language::request_size;
use crate::system::notice;

const CONCURRENCY: usize = 4;

#[derive(Args)]
#[command(next_help_heading = "With a language model")]
pub struct WriterFlags {
    /// Have this model write requests for each tool, and report the tools that get confused
    #[arg(long, value_name = "MODEL", value_parser = Model::parse)]
    writer: Option<Model>,
    /// The shadow that routes those requests [default: the writer]
    #[arg(long, value_parser = Model::parse, requires = "writer")]
    model: Option<Model>,
    /// The intents file to save. One that has been edited is never replaced [default: SERVER.intents.yaml]
    #[arg(long, value_name = "FILE", value_parser = parse::path, requires = "writer")]
    out: Option<PathBuf>,
    /// Also write the requests to a file of examples that can be shipped with the server
    #[arg(long, value_name = "FILE", value_parser = parse::path, requires = "writer")]
    save_examples: Option<PathBuf>,
    /// Do not ask before a large run
    #[arg(long, short, requires = "writer")]
    yes: bool,
}

/// The server that is checked, and how the user reached it.
pub struct Target<'a> {
    pub subject: &'a Subject,
    pub origin: &'a Origin,
    pub overlay: Option<&'a Path>,
}

impl WriterFlags {
    /// The variables with the models' keys, which are not the server's business.
    pub fn keys(&self) -> Vec<&'static str> {
        let providers = self.writer.iter().chain(&self.model).filter_map(Model::provider);
        providers.flat_map(|provider| provider.key_variables).copied().collect()
    }

    /// There is no result without a writer.
    pub fn run(&self, target: &Target) -> Result<Option<Routing>> {
        let Some(named) = &self.writer else { return Ok(None) };
        let bench = Bench::new(&[self.model.as_ref().unwrap_or(named).clone()], CONCURRENCY)?;
        let mut writer = bench.writer(Some(named))?.expect("a writer is named");
        let mut router = bench.panel(&bench.models[0])?;
        self.refuse_to_lose_files(target.subject)?;
        let orders = writing::orders(target.subject.catalog.tools());
        ensure!(!orders.is_empty(), "every tool is deprecated, so there is nothing to write requests for");
        self.agree(&bench, named, target.subject, &orders)?;
        let routing = self.write_and_route(&bench, &mut writer, &mut router, target, &orders);
        offline::say_what_was_used([&writer, &router]);
        routing.map(Some)
    }

    fn refuse_to_lose_files(&self, subject: &Subject) -> Result<()> {
        let intents = self.intents_path(subject)?;
        let Some(path) = &self.save_examples else { return Ok(()) };
        ensure!(absolute(path)? != absolute(intents)?, "the intents and the examples need a file each");
        examples::ensure_replaceable(path)
    }

    fn intents_path(&self, subject: &Subject) -> Result<PathBuf> {
        let Some(path) = &self.out else {
            let mut path = file_name(&subject.name, "intents.yaml");
            for number in 2..100 {
                if written::may_replace(&path) {
                    return Ok(path);
                }
                path = file_name(&subject.name, &format!("{number}.intents.yaml"));
            }
            bail!("found no free name for the intents file in this folder; give one with --out");
        };
        let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        ensure!(!is_json, "the intents are saved as YAML; give --out a name that ends in .yaml");
        ensure!(
            written::may_replace(path),
            "{} is not as `check` left it, so it is not written over; give --out another file",
            path.display()
        );
        Ok(path.clone())
    }

    fn agree(&self, bench: &Bench, writer: &Model, subject: &Subject, orders: &[Order]) -> Result<()> {
        let (requests, bytes) = writing::forecast(&subject.catalog, orders);
        let mut runs = vec![(writer, requests as u64, bytes as u64)];
        let (router, settings) = (&bench.models[0], bench.shadow_settings());
        let texts: usize = orders.iter().map(Order::texts).sum();
        let typical = Question::about(&subject.catalog, "a request is about as long as these words are");
        let (shared, own) = request_size(settings.question, &typical);
        let requests = texts.div_ceil(settings.batch_size()) as u64;
        let bytes = requests * shared + texts as u64 * own;
        if router == writer {
            runs[0].1 += requests;
            runs[0].2 += bytes;
        } else {
            runs.push((router, requests, bytes));
        }
        for (model, requests, bytes) in runs {
            ensure!(dialogue::agrees_to_send(requests, bytes, model, self.yes)?, "stopped, with no model asked");
        }
        Ok(())
    }

    /// What has been written is kept, whatever fails after it.
    fn write_and_route(
        &self,
        bench: &Bench,
        writer: &mut Panel,
        router: &mut Panel,
        target: &Target,
        orders: &[Order],
    ) -> Result<Routing> {
        let (subject, catalog) = (target.subject, &target.subject.catalog);
        let written = writing::write_at_once(writer, catalog, orders)?;
        let (examples, intents) = (written.examples(), written.intents());
        let failure = written.failure.as_ref().map(|error| writing::explain(error, writer));
        if examples.is_empty() {
            return Err(failure.unwrap_or_else(|| writing::wrote_nothing(writer)));
        }
        let mut notes = Vec::new();
        if let lacking @ [_, ..] = &written.lacking()[..] {
            notes.push(format!("Not tested, since no request was written for it: {}.", lacking.join(", ")));
        }
        match block_on(store(bench, subject, &examples)) {
            Ok(0) => {}
            Ok(tools) => {
                notes.push(format!("The local shadow, embedded, now has examples for {}.", counted(tools, "more tool")))
            }
            Err(error) => notice(format!("warning: the examples were not stored for `embedded`: {error:#}")),
        }
        let routed = match failure {
            Some(error) => Err(error),
            None => confusions::route(router, catalog, &intents, &examples, bench.shadow_settings().batch_size()),
        };
        let unrouted = Vec::from_iter(intents.iter().map(Routed::unanswered));
        let requests = routed.as_ref().unwrap_or(&unrouted);
        let confusions = confusions::find(requests, catalog, router.only_ranks());

        let kept = confusions::worth_keeping(requests, &confusions);
        let label = bench.settings.privacy.scrubbed(&subject.label);
        let is_command = matches!(target.origin, Origin::Command(_)) && !label.contains(MARK);
        let path = self.intents_path(subject)?;
        offline::save(&path, &written::render(&kept, &writer.model.to_string(), &label, is_command))?;
        let saved = format!("{} of the requests are saved as intents in {}", kept.len(), path.display());
        if let (Some(path), Some(text)) = (&self.save_examples, examples::render(&examples, catalog)) {
            // The run may have taken minutes.
            examples::ensure_replaceable(path)?;
            offline::save(path, &text)?;
            notes.push(format!("The examples are in {}.", path.display()));
        }
        let requests = routed.inspect_err(|_| notice(&saved))?;
        notes.push(saved + ".");

        // A local shadow would be unsure of most of these intents, which would fail them.
        let judge = if router.only_ranks() { &writer.model } else { &router.model };
        let mut next = next_command(!confusions.is_empty(), &path, &writer.model, judge);
        next.extend(server_flags(target, is_command));
        Ok(Routing {
            writer: writer.model.to_string(),
            model: router.model.to_string(),
            confusions,
            requests,
            notes,
            intents_file: path.display().to_string(),
            next: shlex::try_join(next.iter().map(String::as_str)).context("cannot quote the next command")?,
        })
    }
}

/// Returns for how many tools. One that has examples keeps them, since the user may have chosen those.
async fn store(bench: &Bench, subject: &Subject, examples: &Examples) -> Result<usize> {
    if bench.settings.privacy.excludes_server(&subject.name) {
        return Ok(0);
    }
    let store = bench.store().await?;
    let (stored, mut new, mut tools) = (store.examples().await?, Examples::default(), 0);
    for tool in subject.catalog.tools() {
        if stored.of(tool).is_empty() && !examples.of(tool).is_empty() {
            new.add(Examples::key_of(tool), examples.of(tool).to_vec());
            tools += 1;
        }
    }
    store.replace_examples(&new).await?;
    Ok(tools)
}

fn next_command(has_confusions: bool, intents: &Path, writer: &Model, judge: &Model) -> Vec<String> {
    let verb = if has_confusions { "fix" } else { "eval" };
    let mut words = vec!["routewatch".into(), verb.into(), intents.display().to_string()];
    words.extend(["--model".into(), judge.to_string()]);
    if has_confusions && writer != judge {
        words.extend(["--writer".into(), writer.to_string()]);
    }
    words
}

/// The flags that lead to the same tools. What may be secret is left for the user to fill in.
fn server_flags(target: &Target, is_in_file: bool) -> Vec<String> {
    let (label, mut flags) = (&target.subject.label, Vec::new());
    match target.origin {
        _ if is_in_file => {}
        Origin::Command(_) => flags.extend(["--server".into(), "COMMAND".into()]),
        Origin::File(path) => flags.extend(["--file".into(), path.display().to_string()]),
        Origin::Stored(_) => flags.extend(["--name".into(), label.clone()]),
        Origin::Remote { url, headers } => {
            flags.extend(["--url".into(), if url == label { url.clone() } else { "URL".into() }]);
            for (name, _) in headers.iter().filter_map(|header| header.split_once(':')) {
                flags.extend(["--header".into(), format!("{name}: VALUE")]);
            }
        }
    }
    if let Some(overlay) = target.overlay {
        flags.extend(["--overlay".into(), overlay.display().to_string()]);
    }
    flags
}
