use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::{home_and_settings, print, turns};
use crate::config::parse::Period;
use crate::config::{Home, Model, Settings, ShadowSettings};
use crate::intents::file::IntentsFile;
use crate::intents::harvest::{Harvest, Options};
use crate::monitor::{metrics, replay};
use crate::report::commands::Commands;
use crate::report::text::table;
use crate::report::{Report, html};
use crate::routing::DAY;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::records::TurnRecord;
use crate::routing::stats::counted::CountedPair;
use crate::store::{Filter, Store};
use crate::system::files::TextFile;
use crate::{demo, system};

const INTRODUCTION: &str = "\
This traffic is scripted. A stand-in host holds made-up conversations through `routewatch wrap` and `routewatch hook`
with four built-in servers, of which one has a badly worded search. They are dated over the last two weeks. The proxy,
the shadow and the numbers are real. Your own store is not touched, so the findings' commands are only for show.
";

const PAGE_HINT: &str = "`routewatch demo --html demo.html` writes this as a web page.";

/// Watch the whole job on scripted traffic: wrap, replay, report, metrics, harvest
#[derive(Args)]
pub struct Demo {
    #[arg(long, value_parser = Model::parse, help = Model::help())]
    model: Option<Model>,
    /// Also write the report as a web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let settings = home_and_settings()?.1;
        // The demo spends nobody's quota unless it is told to.
        let local = settings.shadow.models().find(|model| model.is_screen()).cloned().unwrap_or(Model::DEFAULT);
        let shadow = ShadowSettings {
            sampling: Settings::default().shadow.sampling,
            ..settings.shadow.with_model(self.model.or(Some(local)))
        };

        let folder =
            tempfile::Builder::new().prefix("routewatch-demo-").tempdir().context("cannot make a temporary folder")?;
        let (home, window) = (Home::at(folder.path()), 14 * DAY);
        let filter = Filter { since: system::now() - window, ..Filter::default() };
        print(INTRODUCTION)?;
        demo::converse(&home).await?;

        let store = Store::open(&home, &Settings::default().store).await?;

        replay::work_off(&home, &store, &shadow, filter.since).await?;
        let report = Report::with_commands(&store, &filter, Commands::new(&filter, Period::Last(window), None)).await?;
        section("routewatch report", &report)?;
        if let Some(path) = &self.html {
            let page = html::render(&report, &store, &filter, &html::View::default()).await?;
            std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
        }

        section(
            "routewatch turns (a multi-step turn, a question, a bypass and a correction)",
            examples(&store, &filter).await?,
        )?;

        let page = metrics::render(&store, window, &shadow, || None).await?;
        let is_headline = |line: &&str| {
            line.contains(r#"server="notes""#)
                && ["_ratio", "scored", "confusions"].iter().any(|name| line.contains(name))
        };
        section(
            "GET /metrics (the headline series)",
            page.lines().filter(is_headline).map(|line| format!("{line}\n")).collect::<String>(),
        )?;

        for (_, harvest) in Harvest::gather(&store, &Filter { server: Some("notes".into()), ..filter }).await? {
            let mut file = IntentsFile::from_text(Path::new("notes.intents.yaml"), TextFile::default(), None)?;
            harvest.write(&mut file, Options::default())?;
            section(
                "routewatch harvest (the start of it)",
                file.text().lines().take(15).map(|line| format!("{line}\n")).collect::<String>(),
            )?;
        }
        store.close().await;
        let page = self.html.map_or_else(|| PAGE_HINT.into(), |path| format!("The web page is in {}.", path.display()));
        print(format!("\n{page} To measure your own servers, run `routewatch init`.\n"))
    }
}

/// The first turn of each kind.
async fn examples(store: &Store, filter: &Filter) -> Result<String> {
    let kinds: [fn(&CountedPair) -> bool; 4] = [
        |pair| pair.calls.len() > 1,
        |pair| pair.verdict == Some(Verdict::Waited),
        |pair| pair.verdict == Some(Verdict::Bypassed),
        |pair| pair.is_corrected,
    ];
    let mut rows = kinds.map(|_| None);
    let add = |turn: &TurnRecord, pair: CountedPair| {
        for (row, _) in rows.iter_mut().zip(kinds).filter(|(_, is_kind)| is_kind(&pair)) {
            row.get_or_insert_with(|| turns::as_row(turn, &pair, pair.shadow.as_ref()));
        }
        Ok(())
    };
    store.each_pair(filter, add).await?;
    Ok(table("", std::iter::once(turns::header()).chain(rows.into_iter().flatten())))
}

fn section(title: &str, body: impl std::fmt::Display) -> Result<()> {
    print(format!("\n== {title} ==\n\n{body}"))
}
