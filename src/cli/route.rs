use std::io::{BufRead, BufReader, Read};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::{block_on, choose_server, home_and_settings, print, start_logging};
use crate::config::{Home, Model, StoreSettings};
use crate::json;
use crate::monitor::lessons::Lessons;
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::model::local::Local;
use crate::routing::model::text::printable;
use crate::shadow::embedded::Embedded;
use crate::shadow::local::Ranker;
use crate::shadow::{Pick, Sample, Shadow, ShadowError};
use crate::store::Store;

const LONGEST_LINE: u64 = 16 << 20;
const TOGETHER: usize = 64;

/// Ask the shadow which tool a request should reach
#[derive(Args)]
pub struct Route {
    /// The request
    #[arg(required_unless_present = "batch", conflicts_with = "batch")]
    text: Option<String>,
    /// The server whose stored catalogue to use [default: the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "batch")]
    server: Option<String>,
    /// Read lines of {"query", "tools"} from stdin, and answer each with a line of {"outcome", "pick", "best"}
    #[arg(long)]
    batch: bool,
    /// Answer as --batch does
    #[arg(long)]
    json: bool,
    #[arg(long, value_parser = Model::parse, help = Model::help())]
    model: Option<Model>,
    /// Print what the embedded screen is told in place of its answer, for fitting it.
    #[arg(long, hide = true, requires = "batch")]
    evidence: bool,
}

impl Route {
    pub fn run(self) -> Result<()> {
        start_logging(false);
        let (home, settings) = home_and_settings()?;
        let (store, settings) =
            (settings.store, settings.shadow.clone().with_model(self.model.or(Some(settings.shadow.model))));
        let settings = settings.with_vectors_in(&home);
        let examples = || examples_for(&settings.model, &home, &store);
        if self.evidence {
            let mut embedded = match &settings.model {
                Model::Encoder(name) => Embedded::load_other(name, &settings)?,
                Model::Local(Local::Embedded) => Embedded::load(&settings)?,
                _ => bail!("only `embedded` gives evidence; add `--model embedded`"),
            };
            let mut last = String::new();
            return batch(&mut embedded, |embedded, catalog, query| {
                let is_new = std::mem::replace(&mut last, catalog.hash().into()) != catalog.hash();
                embedded.explain(catalog, query, is_new)
            });
        }
        let Some(text) = self.text else {
            let mut shadow = crate::shadow::load(&settings)?;
            shadow.teach(examples()?);
            return batch(shadow.as_mut(), |shadow, catalog, query| Ok(as_json(&shadow.ask(catalog, query)?)));
        };
        let servers = block_on(async { Store::current(&home, &store).await?.servers().await })?;
        let catalog = choose_server(servers, self.server.as_deref(), "--server")?.catalog;
        let catalog = catalog
            .context("that server has no stored catalogue; one is stored when a host lists its tools through `wrap`")?;
        let mut shadow = crate::shadow::load(&settings)?;
        shadow.teach(examples()?);
        let answer = shadow.ask(&catalog, &text)?;
        print(match (&answer.pick, &answer.best) {
            _ if self.json => format!("{}\n", as_json(&answer)),
            (Pick::Tool(tool), _) => format!("{}\n", printable(tool, 200)),
            (pick, Some(best)) => format!("{} (nearest: {})\n", <&str>::from(pick), printable(best, 200)),
            (pick, None) => format!("{}\n", <&str>::from(pick)),
        })
    }
}

/// The same examples as the monitor has.
fn examples_for(model: &Model, home: &Home, store: &StoreSettings) -> Result<Arc<Examples>> {
    if !model.learns() {
        return Ok(Arc::default());
    }
    let read = async |store: &Store| Ok(Arc::unwrap_or_clone(Lessons::read(store).await?.all));
    block_on(async { Ok(Store::examples_if_any(home, store, read).await.into()) })
}

fn as_json(answer: &Sample) -> Value {
    json!({"outcome": <&str>::from(&answer.pick), "pick": answer.pick.tool(), "best": answer.best})
}

/// Takes the lines that have come together, and never waits for more, so that a program can hold a dialogue.
fn batch<S: Shadow + ?Sized>(
    shadow: &mut S,
    mut answer: impl FnMut(&mut S, &Catalog, &str) -> Result<Value, ShadowError>,
) -> Result<()> {
    let (mut input, mut questions) = (BufReader::with_capacity(1 << 20, std::io::stdin().lock()), Vec::new());
    let mut last = None;
    for number in 1.. {
        let mut line = Vec::new();
        if input.by_ref().take(LONGEST_LINE + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let read = question(&line, &mut last).map(|question| questions.extend(question));
        if read.is_err() || questions.len() >= TOGETHER || !input.buffer().contains(&b'\n') {
            shadow.expect(&mut questions.iter().map(|(_, query)| query.as_str()));
            for (catalog, query) in questions.drain(..) {
                print(format!("{}\n", answer(shadow, &catalog, &query)?))?;
            }
        }
        read.with_context(|| format!("line {number}"))?;
    }
    Ok(())
}

/// An empty line holds no question. `last` is the tools of the line before, as text and as read: most lines repeat them.
fn question(line: &[u8], last: &mut Option<(String, Rc<Catalog>)>) -> Result<Option<(Rc<Catalog>, String)>> {
    const SHAPE: &str = r#"each line must be {"query": TEXT, "tools": [{"name", "description", "inputSchema"}]}"#;
    ensure!(line.len() as u64 <= LONGEST_LINE, "it is over the limit of {} MiB", LONGEST_LINE >> 20);
    let line = str::from_utf8(line).ok().context("it is not UTF-8; save the file as UTF-8")?;
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(None);
    }
    let members = json::object(line).ok_or_else(|| match json::parse(line) {
        Err(error) => anyhow!("it is not JSON by itself (column {}); {SHAPE}", error.column()),
        Ok(_) => anyhow!(SHAPE),
    })?;
    let (query, listing) = members.text("query").zip(members.get("tools")).context(SHAPE)?;
    let (_, catalog) = match last {
        Some(same) if same.0 == listing.raw() => same,
        _ => {
            let Some(Value::Array(entries)) = listing.value() else { bail!(SHAPE) };
            ensure!(entries.len() <= MAX_TOOLS, "it is over the limit of {MAX_TOOLS} tools");
            let tools = entries.into_iter().map(Tool::from_listing).collect::<Option<_>>().context(SHAPE)?;
            last.insert((listing.raw().into(), Rc::new(Catalog::new(tools))))
        }
    };
    Ok(Some((catalog.clone(), query.into_owned())))
}
