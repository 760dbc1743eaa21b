use std::collections::HashSet;
use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result};
use clap::Args;

use super::changing::{Changing, show};
use super::import::Import;
use super::offer::{self, Answerer};
use super::{block_on, dialogue, first_look, print, writer};
use crate::config::{Model, Settings};
use crate::hosts::{self, Host};
use crate::monitor::daemon;
use crate::routing::model::text::{counted, printable};
use crate::setup::probe::{Probe, Role};
use crate::setup::shadows::{self, Available};
use crate::setup::{Journal, Target, Undo, plan, plugins};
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
    /// Keep your words here: this model only writes examples for `embedded`, from the tool lists. With --host, from those hosts' lists
    #[arg(long, value_name = "MODEL", value_parser = Model::parse_writer, conflicts_with_all = ["undo", "shadow"])]
    writer: Option<Model>,
    /// Do not ask. Without --check, --import, --shadow and --writer, no server is started, nothing is imported and no model is chosen
    #[arg(long, short)]
    yes: bool,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let run = Run { changing: Changing::new(self.dry_run, self.yes)?, flags: self };
        if run.flags.undo { run.take_out() } else { run.put_in() }?;
        run.changing.finish()
    }

    fn model(&self) -> Option<&Model> {
        self.shadow.as_ref().or(self.writer.as_ref())
    }
}

struct Run {
    flags: Init,
    changing: Changing,
}

fn readers(targets: &[&Target]) -> impl Iterator<Item = &'static Host> {
    hosts::all().filter(|host| targets.iter().any(|target| target.readers.contains(host)))
}

impl Run {
    fn covers(&self, host: &Host) -> bool {
        self.flags.host.is_empty() || self.flags.host.contains(&host)
    }

    fn put_in(&self) -> Result<()> {
        let Self { flags, changing: Changing { home, places, .. } } = self;
        let mut targets =
            [Target::all(places, &flags.host), Target::changed_before(home, places, &flags.host)?].concat();
        let mut init = plan::Init::new(home, places, &targets, flags.project)?;
        targets.retain(|target| self.covers(target.host));
        let set_up: Vec<&Host> = targets.iter().map(|target| target.host).collect();
        let mut paths = HashSet::new();
        targets.retain(|target| paths.insert(target.path.clone()));
        let named = self.try_shadow()?;
        if targets.is_empty() {
            print("Found no host's config. Add a server to your host first, or name the host with --host.\n")?;
            return if named.is_some() { self.finish(&[], named, false) } else { Ok(()) };
        }
        let (mut due, mut notes, mut probes) = (Vec::new(), Vec::new(), Vec::new());
        for target in &targets {
            let Some(plan) = self.changing.attempt(&target.path, init.plan(target)) else { continue };
            show(target.host.title, &places.show(&target.path), &[plan.changes.clone(), plan.remarks].concat())?;
            if plan.captures {
                notes.push(format!("{} {CAPTURE}\n", target.host.title));
            }
            if !plan.changes.is_empty() {
                due.push(target);
            }
            probes.extend(plan.probes);
        }
        probes.extend(self.add_ons()?);
        if due.is_empty() {
            print("Nothing to change.\n")?;
        } else {
            notes.dedup();
            notes.push(self.what_is_recorded()?);
            dialogue::paragraph(&notes.join("\n"))?;
            if !self.changing.confirm(readers(&due), due.len())? {
                return Ok(());
            }
        }
        let is_checked = !probes.is_empty() && self.may_start(&probes)?;
        if is_checked {
            init.failed = first_look::list(home, places, probes)?;
        }
        due.retain(|target| self.changing.attempt(&target.path, init.apply(target)) == Some(true));
        if !due.is_empty() {
            let files = counted(due.len(), "file");
            print(format!("Changed {files}. `routewatch init --undo` takes the change out.\n\nStill to do:\n"))?;
            let last = "Ask your host for something, then run `routewatch doctor`.";
            readers(&due)
                .map(|host| host.after_init)
                .chain([last])
                .try_for_each(|step| print(format!("  - {step}\n")))?;
            if readers(&due).any(|host| host.notices.is_some()) && !Settings::load(home)?.monitor.notice {
                let config = places.show(&home.config());
                print(format!(
                    "\nTo hear of new findings in your host, set `notice = true` under [monitor] in {config}.\n"
                ))?;
            }
        }
        self.finish(&set_up, named, is_checked)
    }

    /// Names the servers that no config holds, and returns those of them that can be listed.
    fn add_ons(&self) -> Result<Vec<Probe>> {
        let mut probes = Vec::new();
        for host in hosts::all().filter(|host| self.covers(host)) {
            let plugins = plugins(host, &self.changing.places);
            let listed = plugins.iter().map(|probe| (probe.title(), "it is a plugin's; --check measures it as it is"));
            let line = |(name, why): (String, &str)| format!("leave {}: {why}", printable(&name, 200));
            show(
                host.title,
                "add-ons",
                &Vec::from_iter(listed.chain((host.unwatched)(&self.changing.places)).map(line)),
            )?;
            probes.extend(plugins);
        }
        Ok(probes)
    }

    fn what_is_recorded(&self) -> Result<String> {
        let (settings, place) =
            (Settings::load(&self.changing.home)?, self.changing.places.show(self.changing.home.path()));
        let shadow = settings.shadow.with_model(self.flags.shadow.clone());
        let shadows = shadow.models().filter(|model| model.provider().is_some() && self.flags.writer.is_none());
        let mut elsewhere: String = shadows.map(|model| format!(" Sampled prompts are sent to {model}.")).collect();
        if let Some(model) =
            self.flags.writer.as_ref().or(shadow.writer.as_ref().filter(|_| self.flags.shadow.is_none()))
        {
            elsewhere += &format!(" The {} are sent to {model}.", writer::WHAT_IS_SENT);
        }
        if settings.store.url.is_some() {
            elsewhere += " What is recorded moves on to your team's database.";
        }
        Ok(format!(
            "What is recorded, in {place}{}: your prompts with secrets redacted, the servers' commands, the lists of tools and skills, and \
             which were called; never arguments or results.{elsewhere}\n",
            if elsewhere.is_empty() { " and nowhere else" } else { "" }
        ))
    }

    /// A model that does not work stops the run before anything is changed.
    fn try_shadow(&self) -> Result<Option<Available>> {
        let Some(model) = self.flags.model() else { return Ok(None) };
        if self.flags.dry_run {
            let role = if self.flags.writer.is_some() { "writer of examples" } else { "shadow" };
            return print(format!("{model} would be tried out, and become the {role}.\n\n")).map(|()| None);
        }
        let settings = Settings::load(&self.changing.home)?.shadow.with_model(Some(model.clone()));
        shadows::try_out(&settings).with_context(|| format!("{model} does not work, so nothing was changed"))?;
        Ok(Some(shadows::named(&settings)))
    }

    /// The history comes before the choice of a model, whose cost is worked out from it.
    fn finish(&self, set_up: &[&'static Host], named: Option<Available>, is_checked: bool) -> Result<()> {
        let Self { flags, changing: Changing { home, places, .. } } = self;
        let imports = first_look::has_history(places) && self.may_import()?;
        let mut oldest = None;
        if imports {
            match print("\n").and_then(|()| block_on(Import::default().add())) {
                Err(error) if !flags.import => notice(format!("{error:#}")),
                imported => (oldest, _) = imported?,
            }
        }
        let is_chosen = match named {
            Some(named) => {
                let mut hosts: Vec<String> = flags.host.iter().map(|host| host.id.into()).collect();
                if hosts.is_empty() || flags.model().and_then(Model::provider).is_none() {
                    hosts = Settings::load(home)?.shadow.hosts;
                }
                print("\n")?;
                let save = if flags.writer.is_some() { writer::save } else { offer::save };
                save(home, &named, &hosts).map(|()| true)?
            }
            None if flags.model().is_some() => false,
            None if flags.yes || flags.dry_run => offer::language_model(home, set_up, Answerer::Nobody)?,
            None if dialogue::has_person() => offer::language_model(home, set_up, Answerer::Person)?,
            // A script gets no report that it has not asked for.
            None => offer::language_model(home, set_up, Answerer::Script).map(|_| false)?,
        };
        let judges = imports || is_chosen;
        if is_checked || judges { first_look::show(judges, oldest) } else { Ok(()) }
    }

    /// Enter says yes only where the history stays on this machine.
    fn may_import(&self) -> Result<bool> {
        let stays_here = Settings::load(&self.changing.home).is_ok_and(|Settings { shadow, store, .. }| {
            store.url.is_none() && shadow.models().chain(&self.flags.shadow).all(Model::is_screen)
        });
        self.wants(self.flags.import, "\nAdd your hosts' histories, and show what they say about routing?", stays_here)
    }

    /// The plan has shown only the commands that it wraps. Enter starts none that came with a project's files.
    fn may_start(&self, probes: &[Probe]) -> Result<bool> {
        let list = |role: Role, title: &str| {
            let own = probes.iter().filter(|probe| probe.role == role);
            let lines: String = own.map(|probe| format!("  {}: {}\n", probe.title(), probe.shown())).collect();
            if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
        };
        let unwrapped = "These stay as they are, and `doctor` will start them again to refresh their tools";
        let others = list(Role::Wrapped, "These are wrapped already") + &list(Role::Unwrapped, unwrapped);
        if self.flags.check {
            print(&others)?;
        }
        let servers = counted(probes.len(), "server");
        let question = format!("{others}Start {servers}, to list the tools and prove each change?");
        self.wants(self.flags.check, &question, !probes.iter().any(|probe| probe.is_shared))
    }

    /// These questions are put only in a terminal, so that a script's piped answers stay those to the others.
    fn wants(&self, flag: bool, question: &str, is_recommended: bool) -> Result<bool> {
        let may_ask = !self.flags.yes && stdin().is_terminal();
        Ok(!self.flags.dry_run && (flag || (may_ask && dialogue::agrees(question, is_recommended)?)))
    }

    fn take_out(&self) -> Result<()> {
        let mut due = Journal::of_init(&self.changing.home)?;
        // A file that several hosts read has its journal under one of them.
        let is_of = |journal: &Journal, host: &Host| {
            host.id == journal.host || host.reads(&journal.path, &self.changing.places)
        };
        due.retain(|journal| self.flags.host.is_empty() || self.flags.host.iter().any(|host| is_of(journal, host)));
        let writer = shadows::writer_of_init(&self.changing.home).filter(|_| self.flags.host.is_empty());
        if let Some(writer) = &writer {
            let config = self.changing.places.show(&self.changing.home.config());
            show("routewatch", &config, &[format!("remove the writer {writer}")])?;
        } else if due.is_empty() {
            return print("Nothing to undo.\n");
        }
        let outcome = if due.is_empty() {
            self.changing.confirm(std::iter::empty(), 1)?.then(|| "Restored 1 file.".into())
        } else {
            self.changing.take_out(&due, Undo::Init)?
        };
        let Some(outcome) = outcome else { return Ok(()) };
        if writer.is_some() {
            shadows::remove_writer(&self.changing.home)?;
            daemon::stop(&self.changing.home)?;
        }
        let home = self.changing.places.show(self.changing.home.path());
        print(format!("{outcome} What was recorded stays in {home}.\n"))?;
        if Journal::all(&self.changing.home)?.iter().any(|journal| journal.findings().next().is_some()) {
            print("What `apply` has changed stays too; `routewatch apply --undo` takes that out.\n")?;
        }
        Ok(())
    }
}
