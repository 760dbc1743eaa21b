use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::offline::{self, Bench, Offline, Subject, pretty, save};
use super::{block_on, find_server};
use crate::eval::sweep::{MOST_DECOYS, Plan, Sweep, render};
use crate::intents::suite::Mode;
use crate::routing::model::catalog::Tool;
use crate::routing::model::text::counted;
use crate::store::{ServerRecord, Store};

/// Measure how routing holds up as decoy tools are added
#[derive(Args)]
pub struct RunSweep {
    /// The intents, in YAML or JSON
    file: PathBuf,
    #[command(flatten)]
    offline: Offline,
    /// The numbers of decoys to try
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,4,8,16,20", value_parser = clap::value_parser!(u8).range(..=MOST_DECOYS as i64))]
    decoys: Vec<u8>,
    /// The wrapped servers whose tools are the real decoys [default: all the others]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    against: Vec<String>,
    /// Also write the plot as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

impl RunSweep {
    pub fn run(mut self) -> Result<()> {
        let is_svg = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
        ensure!(self.plot.as_ref().is_none_or(is_svg), "the plot is SVG; give --plot a name that ends in .svg");
        self.against.sort_unstable();
        self.against.dedup();
        let (bench, suite) = (self.offline.bench()?, offline::read_suite(&self.file)?);
        let subject = self.offline.subject(&bench, suite.server.as_deref(), None)?;
        offline::check(&suite.intents, Mode::Host, &subject.catalog, &subject.own)?;
        let known = suite.intents.iter().filter(|intent| !intent.is_unknown_to(&subject.catalog));
        let intents: Vec<_> =
            known.filter_map(|intent| Some((intent, subject.catalog.tool(intent.tool()?)?))).collect();
        ensure!(!intents.is_empty(), "no intent expects a tool that the server lists, so there is nothing to sweep");
        let others = block_on(self.other_servers(&bench, &subject))?;
        let neighbours: Vec<_> =
            others.iter().flat_map(|server| tools_of(server).iter().map(|tool| (&*server.name, tool))).collect();

        let left_out = suite.intents.len() - intents.len();
        let mut notes = vec![match neighbours.len() {
            0 => "No other wrapped server has a stored catalogue, so there are no real decoys to try.".into(),
            tools => format!("The real decoys are {} of {}.", counted(tools, "tool"), super::names(&others)),
        }];
        if left_out > 0 {
            notes.push(format!("Left out: {} with no listed tool to expect.", counted(left_out, "intent")));
        }
        notes.extend(bench.note_on_unused_examples(&subject.catalog, "the decoys")?);
        let counts = self.decoys.iter().map(|&count| count.into()).collect();
        let plan = Plan { intents, counts, neighbours, samples: self.offline.samples };
        let mut panels = self.offline.panels(&bench)?;
        let (steps, (intent, real)) = (plan.steps(), plan.intents[0]);
        let requests = steps.len() * plan.intents.len() * plan.samples as usize;
        let bytes = |&(kind, count): &_| offline::bytes_of(plan.catalog(kind, count, intent, real).tools());
        let runs: Vec<_> = bench.models.iter().map(|model| (model, requests)).collect();
        self.offline.agree_on(&runs, steps.iter().map(bytes).sum::<usize>() / steps.len())?;
        for panel in panels.iter().filter(|panel| !panel.is_generative()) {
            notes.push(format!(
                "{} cannot tell tools apart by a name's ending, and says unsure. A language model can.",
                panel.model
            ));
        }
        let points = panels.iter_mut().map(|panel| plan.run(panel)).collect::<Result<Vec<_>>>();
        offline::say_what_was_used(&panels);
        let points = points?.into_iter().flatten().collect();
        let sweep = Sweep { server: subject.label.clone(), samples_per_intent: plan.samples, points, notes };
        offline::print_result(&if self.offline.json { pretty(&sweep)? } else { render::markdown(&sweep) })?;
        self.plot.map_or(Ok(()), |path| save(&path, &render::svg(&sweep)?))
    }

    /// A server that has most of the same tool names is this one, under whatever name.
    async fn other_servers(&self, bench: &Bench, subject: &Subject) -> Result<Vec<ServerRecord>> {
        if self.against.is_empty() && !Store::has_anything(&bench.home, &bench.settings.store) {
            return Ok(Vec::new());
        }
        let mut servers = bench.store().await?.servers().await?;
        if !self.against.is_empty() {
            return self.against.iter().map(|name| find_server(servers.clone(), name)).collect();
        }
        servers.retain(|server| {
            let shared = tools_of(server).iter().filter(|tool| subject.own.tool(&tool.name).is_some()).count();
            !tools_of(server).is_empty() && 2 * shared <= tools_of(server).len()
        });
        Ok(servers)
    }
}

fn tools_of(server: &ServerRecord) -> &[Tool] {
    server.catalog.as_ref().map_or(&[], |catalog| catalog.tools())
}
