//! What `eval`, `sweep` and `fix` have in common: a file of intents, a server's tools, and the models to ask.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::origin::{Found, Origin};
use super::{block_on, dialogue, home_and_settings, start_logging};
use crate::config::{Home, Model, Settings, ShadowSettings, parse};
use crate::document::{Document, render};
use crate::eval::panel::Panel;
use crate::intents::suite::{Intent, Mode, Suite};
use crate::overlay::OverlayFile;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::model::overlay::Overlay;
use crate::routing::model::text::{counted, printable};
use crate::routing::privacy::redact::MARK;
use crate::store::Store;
use crate::system::{files, notice};

#[derive(Args)]
pub struct Offline {
    /// The command that starts the server [default: the file's `server`]
    #[arg(long, value_name = "\"CMD\"", conflicts_with_all = ["url", "name"])]
    pub server: Option<String>,
    /// A remote server's address, in place of a command
    #[arg(long, conflicts_with = "name")]
    pub url: Option<String>,
    /// A header for the remote server. ${VARIABLE} in its value is read from the environment
    #[arg(long, value_name = "'NAME: VALUE'", requires = "url")]
    header: Vec<String>,
    /// A wrapped server whose stored catalogue to use, in place of starting it
    #[arg(long)]
    pub name: Option<String>,
    /// A saved result of tools/list or a folder of skills, in place of a server
    #[arg(long = "file", value_name = "FILE", value_parser = parse::path, conflicts_with_all = ["server", "url", "name"])]
    pub list: Option<PathBuf>,
    /// A file that replaces tools' descriptions, or hides tools
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    pub overlay: Option<PathBuf>,
    #[arg(long, value_parser = Model::parse, value_delimiter = ',', help = Model::help() + " [default: the configured one]")]
    pub model: Vec<Model>,
    /// How often each intent is asked
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub samples: u32,
    /// How many intents are asked at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=256))]
    concurrency: u32,
    /// Print JSON in place of Markdown
    #[arg(long)]
    pub json: bool,
    /// Do not ask before a large run with a language model
    #[arg(long, short)]
    pub yes: bool,
}

/// The settings, and the models that they and the flags come to.
pub struct Bench {
    pub home: Home,
    pub settings: Settings,
    pub models: Vec<Model>,
    concurrency: usize,
}

pub struct Subject {
    /// How the user named the server.
    pub label: String,
    /// What to call it in a file's name.
    pub name: String,
    pub own: Catalog,
    pub overlay: Overlay,
    /// As a host sees it.
    pub catalog: Catalog,
}

pub fn read_suite(path: &Path) -> Result<Suite> {
    Suite::read(&Document::read(path)?)
}

/// Refuses what cannot pass in this mode, and warns of tools that the server does not list.
pub fn check(intents: &[Intent], mode: Mode, catalog: &Catalog, own: &Catalog) -> Result<()> {
    if let Some(intent) = intents.iter().find(|intent| mode == Mode::Select && intent.tool().is_none()) {
        let id = printable(&intent.id, 80);
        bail!("in select mode the model must pick, and `{id}` expects none; give it a tool, or use `--mode host`");
    }
    for (intent, tool) in unknown(intents, catalog).take(20) {
        let cause = match own.tool_of(&tool) {
            Some(tool) if tool.is_app_only => "the server hides from models",
            Some(_) => "the overlay hides",
            None => "the server does not list",
        };
        let (id, tool) = (printable(&intent.id, 80), printable(&tool, 80));
        notice(format!("warning: `{id}` expects `{tool}`, which {cause}; correct the file"));
    }
    Ok(())
}

/// Each tool or operation that an intent names and the catalogue lacks.
pub fn unknown<'a>(intents: &'a [Intent], catalog: &Catalog) -> impl Iterator<Item = (&'a Intent, String)> {
    let named = intents.iter().flat_map(|intent| {
        let names = intent.accepted().map(|choice| choice.to_string()).chain(intent.after.iter().cloned());
        names.map(move |name| (intent, name))
    });
    named.filter(|(_, name)| catalog.tool_of(name).is_none())
}

/// About how large a request is that offers these tools.
pub fn bytes_of<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> usize {
    const BESIDES_TOOLS: usize = 250;
    BESIDES_TOOLS + tools.into_iter().map(|tool| serde_json::json!(tool).to_string().len()).sum::<usize>()
}

/// Refuses to write over a file that the run reads.
pub fn keep_apart(inputs: &[Option<&Path>], outputs: &[Option<&Path>]) -> Result<()> {
    let inputs: Vec<PathBuf> = inputs.iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    match outputs.iter().flatten().find(|path| path.canonicalize().is_ok_and(|path| inputs.contains(&path))) {
        Some(path) => bail!("{} is read by this run, so it is not written over; name another file", path.display()),
        None => Ok(()),
    }
}

/// A new file is not private: these are for repositories, CI and a proxy's own user.
pub fn save(path: &Path, content: &str) -> Result<()> {
    let create = || std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| std::fs::write(path, content));
    let saved = if path.is_file() { files::replace(path, content.as_bytes()) } else { create() };
    saved.with_context(|| format!("cannot write {}", path.display()))
}

pub fn pretty(value: &impl serde::Serialize) -> Result<String> {
    // JSON leaves some characters bare that a terminal obeys.
    Ok(serde_json::to_string_pretty(value)?.split('\n').map(|line| render::escaped(line) + "\n").collect())
}

impl Offline {
    pub fn bench(&self) -> Result<Bench> {
        Bench::new(&self.model, self.concurrency as usize)
    }

    /// Loads each model, and says which it is if the user named none.
    pub fn panels(&self, bench: &Bench) -> Result<Vec<Panel>> {
        match &bench.models[0] {
            _ if !self.model.is_empty() => {}
            model if *model == Model::DEFAULT => {
                notice("no --model is named, so `embedded` is used: a screen that says when it is unsure")
            }
            model => notice(format!("no --model is named, so `{model}` is used, as configured")),
        }
        bench.models.iter().map(|model| bench.panel(model)).collect()
    }

    /// Says what each language model will be sent, in requests of about `bytes` each, and stops if the user declines.
    pub fn agree_on(&self, runs: &[(&Model, usize)], bytes: usize) -> Result<()> {
        for (place, &(model, _)) in runs.iter().enumerate() {
            if runs[..place].iter().all(|(earlier, _)| *earlier != model) {
                let requests: u64 = runs.iter().filter(|(own, _)| *own == model).map(|(_, count)| *count as u64).sum();
                ensure!(
                    dialogue::agrees_to_send(requests, requests * bytes as u64, model, self.yes)?,
                    "stopped, with no model asked"
                );
            }
        }
        Ok(())
    }

    pub fn subject(&self, bench: &Bench, in_file: Option<&str>, writer: Option<&Model>) -> Result<Subject> {
        let file = self.overlay.as_ref().map(|path| OverlayFile::read(path, Some(bench.home.clone()))).transpose()?;
        // The models' keys are not the server's business.
        let providers = bench.models.iter().chain(writer).filter_map(Model::provider);
        let keys: Vec<&str> = providers.flat_map(|provider| provider.key_variables).copied().collect();
        let line = self.server.as_deref().or(in_file);
        let origin = match (&self.name, &self.url, line) {
            _ if let Some(path) = &self.list => Origin::File(path.clone()),
            (Some(name), ..) => Origin::Stored(name.clone()),
            (_, Some(url), _) => Origin::Remote { url: url.clone(), headers: self.header.clone() },
            (.., Some(line)) => Origin::of_line(line)?,
            _ => bail!(
                "name the server: --server \"CMD\", --url URL, --name NAME, --file FILE, or `server:` in the file"
            ),
        };
        let mut subject = Subject::of(&origin, file, &keys)?;
        if let (Origin::Command(_), Some(line)) = (&origin, line)
            && !subject.label.contains(MARK)
        {
            subject.label = line.into();
        }
        Ok(subject)
    }
}

impl Subject {
    /// A server that this starts does not get the variables in `withheld`.
    pub fn of(origin: &Origin, overlay: Option<OverlayFile>, withheld: &[&str]) -> Result<Self> {
        let Found { label, name, catalog: own, .. } = block_on(origin.find(withheld))?;
        // A stored catalogue may have been seen through an overlay already.
        if let Some(file) = &overlay
            && !matches!(origin, Origin::Stored(_))
        {
            file.warn_once(&own, true);
        }
        let overlay = overlay.map(|file| file.overlay).unwrap_or_default();
        let catalog = overlay.for_models(&own);
        ensure!(!catalog.tools().is_empty(), "the server has no tool that is not hidden, so there is nothing to test");
        Ok(Self { label, name, own, overlay, catalog })
    }
}

impl Bench {
    /// Without a model that is `named`, it has the configured one.
    pub fn new(named: &[Model], concurrency: usize) -> Result<Self> {
        start_logging(false);
        let (home, mut settings) = home_and_settings()?;
        settings.shadow = settings.shadow.with_vectors_in(&home);
        let mut models = Vec::new();
        for model in if named.is_empty() { std::slice::from_ref(&settings.shadow.model) } else { named } {
            if !models.contains(model) {
                models.push(model.clone());
            }
        }
        Ok(Self { home, settings, models, concurrency })
    }

    /// The settings for its first model.
    pub fn shadow_settings(&self) -> ShadowSettings {
        self.settings.shadow.clone().with_model(Some(self.models[0].clone()))
    }

    pub async fn store(&self) -> Result<Store> {
        Store::current(&self.home, &self.settings.store).await
    }

    /// The written examples in the store, if any of the models learns. A user's own never teach a test.
    pub fn examples(&self) -> Result<Examples> {
        if !self.models.iter().any(Model::learns) {
            return Ok(Examples::default());
        }
        block_on(async { Ok(Store::examples_if_any(&self.home, &self.settings.store, Store::examples).await) })
    }

    /// For a test that sets tools with examples against decoys or new texts, which have none.
    pub fn note_on_unused_examples(&self, catalog: &Catalog, rivals: &str) -> Result<Option<String>> {
        let examples = self.examples()?;
        let has_any = catalog.tools().iter().any(|tool| !examples.of(tool).is_empty());
        Ok(has_any.then(|| format!("The server's examples were not used, since {rivals} have none.")))
    }

    pub fn panel(&self, model: &Model) -> Result<Panel> {
        Panel::new(model.clone(), &self.settings.shadow, self.concurrency)
    }

    /// The one that is named, or else the first language model among the shadows.
    pub fn writer(&self, named: Option<&Model>) -> Result<Option<Panel>> {
        if let Some(model) = named.filter(|model| model.provider().is_none()) {
            bail!(
                "`{model}` cannot write; give --writer a language model, such as claude-haiku-4-5 or ollama:qwen3:8b"
            );
        }
        let writer = named.or_else(|| self.models.iter().find(|model| model.provider().is_some()));
        writer.map(|model| self.panel(model)).transpose()
    }
}

pub fn needs_writer(what: &str) -> String {
    format!(
        "{what} needs a generative model, and none is named. Give --writer or --model one, such as claude-haiku-4-5, claude-code:haiku or ollama:qwen3:8b."
    )
}

pub fn say_what_was_used<'a>(panels: impl IntoIterator<Item = &'a Panel>) {
    let mut used = crate::routing::judge::budget::Usage::default();
    panels.into_iter().for_each(|panel| used += panel.usage);
    if used.requests > 0 {
        let (requests, tokens) =
            (counted(used.requests, "request"), counted(used.tokens_in + used.tokens_out, "token"));
        notice(format!("used {requests} and {tokens}"));
    }
}

/// A reader that has seen enough changes neither the exit code nor the files that are still to be written.
pub fn print_result(text: &str) -> Result<()> {
    match std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed?),
    }
}
