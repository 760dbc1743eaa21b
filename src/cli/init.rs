use std::collections::HashSet;
use std::io::{IsTerminal, stdin};
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;

use super::offer::{self, Answerer};
use super::{dialogue, first_look, print};
use crate::config::{Home, Model, Settings};
use crate::hosts::places::Places;
use crate::hosts::{self, Host};
use crate::routing::model::text::{counted, printable};
use crate::setup::probe::{Probe, Role};
use crate::setup::shadows::Available;
use crate::setup::{Journal, Target, plan, plugins};
use crate::system::notice;

const CAPTURE: &str = "has no hook that routewatch can rely on, so its servers get --capture. That adds the optional \
    argument `routewatch_request` to each tool, in which the model quotes your request; the server never sees it. \
    Turns in which nothing is called stay unseen there.";

/// Wrap your hosts' MCP servers and register routewatch's hooks. It shows the change and asks first
#[derive(Args)]
pub struct Init {
    #[arg(long, value_name = "HOST", value_parser = hosts::parse)]
    #[arg(help = format!("Only this host: {}. May be repeated", hosts::ids()))]
    host: Vec<&'static Host>,
    /// Also change the files that the project in this folder shares with its team, such as .mcp.json
    #[arg(long)]
    project: bool,
    /// Show the change and stop
    #[arg(long)]
    dry_run: bool,
    /// Take out what init put in
    #[arg(long)]
    undo: bool,
    /// Start each server once. An entry is then wrapped only if it lists its tools, and plugins' and shared servers are measured too
    #[arg(long, conflicts_with = "undo")]
    check: bool,
    /// Add the hosts' histories afterwards, and show the report
    #[arg(long, conflicts_with = "undo")]
    import: bool,
    /// Try this model out, make it the shadow and show its report. With --host, it gets only those hosts' turns
    #[arg(long, value_name = "MODEL", value_parser = Model::parse, conflicts_with = "undo")]
    shadow: Option<Model>,
    /// Do not ask. Without --check, --import and --shadow, no server is started, nothing is imported and no model is chosen
    #[arg(long, short)]
    yes: bool,
}

/// Goes through files one by one. One that fails is named and left, and holds up no other.
struct Run {
    places: Places,
    failures: usize,
}

impl Run {
    fn attempt<T>(&mut self, path: &Path, result: Result<T>) -> Option<T> {
        let path = self.places.show(path);
        self.failures += usize::from(result.is_err());
        result.inspect_err(|error| notice(format!("{path} was not touched: {error:#}"))).ok()
    }

    fn show<'a>(&self, title: &str, path: &Path, lines: impl Iterator<Item = &'a String>) -> Result<()> {
        let body: String = lines.flat_map(|text| text.lines()).map(|line| format!("  {line}\n")).collect();
        if body.is_empty() { Ok(()) } else { print(format!("{title}: {}\n{body}\n", self.places.show(path))) }
    }
}

fn what_is_recorded(home: &Home, places: &Places, named: Option<Model>) -> Result<String> {
    let (settings, place) = (Settings::load(home)?, places.show(home.path()));
    let shadow = settings.shadow.with_model(named);
    let shadows = shadow.models().filter(|model| model.provider().is_some());
    let mut elsewhere: Vec<String> = shadows.map(|model| format!(" Sampled prompts are sent to {model}.")).collect();
    elsewhere.extend(settings.store.url.map(|_| " What is recorded moves on to your team's database.".into()));
    Ok(format!(
        "What is recorded, in {place}{}: your prompts with secrets redacted, the servers' commands and tool lists, and \
         which tools were called; never arguments or results.{}",
        if elsewhere.is_empty() { " and nowhere else" } else { "" },
        elsewhere.concat()
    ))
}

fn readers(targets: &[&Target]) -> impl Iterator<Item = &'static Host> {
    hosts::all().filter(|host| targets.iter().any(|target| target.readers.contains(host)))
}

fn say_what_is_left(changed: &[&Target]) -> Result<()> {
    let steps: String = readers(changed).map(|host| format!("  - {}\n", host.after_init)).collect();
    if steps.is_empty() {
        return Ok(());
    }
    print(format!(
        "Changed {}. `routewatch init --undo` takes the change out.\n\nStill to do:\n{steps}  \
         - Ask your host for something, then run `routewatch doctor`.\n",
        counted(changed.len(), "file")
    ))
}

impl Init {
    pub fn run(self) -> Result<()> {
        let home = Home::locate()?;
        let mut run = Run { places: Places::here()?, failures: 0 };
        if self.undo { self.take_out(&home, &mut run) } else { self.put_in(&home, &mut run) }?;
        ensure!(
            run.failures == 0,
            "{} could not be changed; make the corrections and run this again",
            counted(run.failures, "file")
        );
        Ok(())
    }

    fn covers(&self, host: &Host) -> bool {
        self.host.is_empty() || self.host.contains(&host)
    }

    /// Names the servers that no config holds, and returns those of them that can be listed.
    fn add_ons(&self, places: &Places) -> Result<Vec<Probe>> {
        let mut probes = Vec::new();
        for host in hosts::all().filter(|host| self.covers(host)) {
            let plugins = plugins(host, places);
            let listed = plugins.iter().map(|probe| (probe.title(), "it is a plugin's; --check measures it as it is"));
            let line = |(name, why): (String, &str)| format!("  leave {}: {why}\n", printable(&name, 200));
            let lines: String = listed.chain((host.unwatched)(places)).map(line).collect();
            if !lines.is_empty() {
                print(format!("{}: add-ons\n{lines}\n", host.title))?;
            }
            probes.extend(plugins);
        }
        Ok(probes)
    }

    fn put_in(&self, home: &Home, run: &mut Run) -> Result<()> {
        let places = &run.places.clone();
        let mut targets = [Target::all(places, &self.host), Target::changed_before(home)?].concat();
        let mut init = plan::Init::new(home, places, &targets, self.project)?;
        targets.retain(|target| self.covers(target.host));
        let set_up: Vec<&Host> = targets.iter().map(|target| target.host).collect();
        let mut paths = HashSet::new();
        targets.retain(|target| paths.insert(target.path.clone()));
        let named = self.try_shadow(home)?;
        if targets.is_empty() {
            print("Found no host's config. Add a server to your host first, or name the host with --host.\n")?;
            return if named.is_some() { self.finish(home, places, &[], named, false) } else { Ok(()) };
        }
        let (mut due, mut capturing, mut probes) = (Vec::new(), Vec::new(), Vec::new());
        for target in &targets {
            let Some(plan) = run.attempt(&target.path, init.plan(target)) else { continue };
            run.show(target.host.title, &target.path, plan.changes.iter().chain(&plan.remarks))?;
            if plan.captures {
                capturing.push(format!("{} {CAPTURE}", target.host.title));
            }
            if !plan.changes.is_empty() {
                due.push(target);
            }
            probes.extend(plan.probes);
        }
        probes.extend(self.add_ons(places)?);
        if due.is_empty() {
            print("Nothing to change.\n")?;
        } else if !self.agrees_to(&due, capturing, what_is_recorded(home, places, self.shadow.clone())?)? {
            return Ok(());
        }
        let is_checked = !probes.is_empty() && self.may_start(&probes, places)?;
        if is_checked {
            init.failed = first_look::list(home, places, probes)?;
        }
        due.retain(|target| run.attempt(&target.path, init.apply(target)) == Some(true));
        say_what_is_left(&due)?;
        self.finish(home, places, &set_up, named, is_checked)
    }

    /// A model that does not work stops the run before anything is changed.
    fn try_shadow(&self, home: &Home) -> Result<Option<Available>> {
        match &self.shadow {
            Some(model) if self.dry_run => {
                print(format!("{model} would be tried out, and become the shadow.\n\n")).map(|()| None)
            }
            Some(model) => offer::try_named(home, model).map(Some),
            None => Ok(None),
        }
    }

    /// The history comes before the choice of a model, whose cost is worked out from it.
    fn finish(
        &self,
        home: &Home,
        places: &Places,
        set_up: &[&'static Host],
        named: Option<Available>,
        is_checked: bool,
    ) -> Result<()> {
        let settings = Settings::load(home).ok();
        let imports = first_look::has_history(places) && self.may_import(settings.as_ref())?;
        let oldest = match imports.then(first_look::import).transpose() {
            Err(error) if !self.import => {
                notice(format!("{error:#}"));
                None
            }
            imported => imported?.flatten(),
        };
        let is_chosen = match named {
            Some(named) => {
                let mut hosts: Vec<String> = self.host.iter().map(|host| host.id.into()).collect();
                if hosts.is_empty() || self.shadow.as_ref().and_then(Model::provider).is_none() {
                    hosts = Settings::load(home)?.shadow.hosts;
                }
                print("\n")?;
                offer::save(home, &named, &hosts).map(|()| true)?
            }
            None if self.shadow.is_some() => false,
            None => offer::language_model(home, set_up, self.answerer())? && self.answerer() == Answerer::Person,
        };
        let judges = imports || is_chosen;
        if is_checked || judges { first_look::show(judges, oldest) } else { Ok(()) }
    }

    fn answerer(&self) -> Answerer {
        if self.yes || self.dry_run {
            Answerer::Nobody
        } else if dialogue::has_person() {
            Answerer::Person
        } else {
            Answerer::Script
        }
    }

    /// Enter says yes only where the history stays on this machine.
    fn may_import(&self, settings: Option<&Settings>) -> Result<bool> {
        let stays_here = settings.is_some_and(|Settings { shadow, store, .. }| {
            store.url.is_none() && shadow.models().chain(&self.shadow).all(Model::is_screen)
        });
        self.wants(self.import, "\nAdd your hosts' histories, and show what they say about routing?", stays_here)
    }

    fn agrees_to(&self, due: &[&Target], mut paragraphs: Vec<String>, recorded: String) -> Result<bool> {
        paragraphs.dedup();
        paragraphs.push(recorded);
        dialogue::paragraph(&(paragraphs.join("\n\n") + "\n"))?;
        self.confirm(readers(due), due.len())
    }

    /// The plan has shown only the commands that it wraps. Enter starts none that came with a project's files.
    fn may_start(&self, probes: &[Probe], places: &Places) -> Result<bool> {
        let list = |role: Role, title: &str| {
            let own = probes.iter().filter(|probe| probe.role == role);
            let lines: String = own.map(|probe| format!("  {}: {}\n", probe.title(), probe.shown())).collect();
            if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
        };
        let others = list(Role::Wrapped, "These are wrapped already")
            + &list(
                Role::Unwrapped,
                "These stay as they are, and `doctor` will start them again to refresh their tools",
            );
        if self.check {
            print(&others)?;
        }
        let servers = counted(probes.len(), "server");
        let configs: Vec<_> = hosts::all().flat_map(|host| (host.configs)(places)).collect();
        let is_in = |probe: &Probe, is_shared| {
            configs.iter().any(|config| config.path == probe.origin.0 && config.is_shared == is_shared)
        };
        let are_own = probes.iter().all(|probe| is_in(probe, false) || !is_in(probe, true));
        self.wants(self.check, &format!("{others}Start {servers}, to list the tools and prove each change?"), are_own)
    }

    /// These questions are put only in a terminal, so that a script's piped answers stay those to the others.
    fn wants(&self, flag: bool, question: &str, is_recommended: bool) -> Result<bool> {
        Ok(!self.dry_run
            && (flag || (!self.yes && stdin().is_terminal() && dialogue::agrees(question, is_recommended)?)))
    }

    fn take_out(&self, home: &Home, run: &mut Run) -> Result<()> {
        let mut due = Journal::all(home)?;
        // A file that several hosts read has its journal under one of them.
        let own_files: Vec<_> = self.host.iter().flat_map(|host| host.own_files(&run.places)).collect();
        let is_chosen = |journal: &Journal| self.host.iter().any(|host| host.id == journal.host);
        due.retain(|journal| self.host.is_empty() || is_chosen(journal) || own_files.contains(&journal.path));
        if due.is_empty() {
            return print("Nothing to undo.\n");
        }
        let mut readable = Vec::new();
        for journal in &due {
            let Some(changes) = run.attempt(&journal.path, journal.preview_undo()) else { continue };
            let title = hosts::find(&journal.host).map_or(journal.host.as_str(), |host| host.title);
            run.show(title, &journal.path, changes.iter())?;
            readable.push(journal);
        }
        let hosts = hosts::all().filter(|host| readable.iter().any(|journal| journal.host == host.id));
        if readable.is_empty() || !self.confirm(hosts, readable.len())? {
            return Ok(());
        }
        readable.retain(|journal| run.attempt(&journal.path, journal.undo(home)).is_some());
        print(format!(
            "Restored {}. Restart those hosts. What was recorded stays in {}.\n",
            counted(readable.len(), "file"),
            run.places.show(home.path())
        ))
    }

    fn confirm(&self, hosts: impl Iterator<Item = &'static Host>, files: usize) -> Result<bool> {
        for warning in hosts.filter_map(|host| host.before_init) {
            print(format!("{warning}\n\n"))?;
        }
        if self.dry_run {
            return print("This was a dry run: nothing was changed.\n").map(|()| false);
        } else if self.yes {
            return Ok(true);
        }
        let agrees = super::confirm(&format!("Change {}?", counted(files, "file")))?;
        print(if agrees { "\n" } else { "Nothing was changed.\n" }).map(|()| agrees)
    }
}
