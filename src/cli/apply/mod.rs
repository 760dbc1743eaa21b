mod search;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use self::search::{Found, Search, the_one};
use super::changing::{Changing, show};
use super::fix::Fix;
use super::{block_on, open, print};
use crate::config::applied::{self, Action, Application};
use crate::config::{Model, Settings, parse};
use crate::hosts::{self, Host};
use crate::report::findings::{Finding, Kind};
use crate::routing::model::text::{counted, printable, series};
use crate::setup::remedy::{Edit, Remedies, Rule, Step};
use crate::setup::{Journal, Undo};
use crate::system::{self, folders};

/// Act on a finding: write a rule, switch a server off, or start a trial. It shows the change and asks first
#[derive(Args)]
pub struct Apply {
    /// The finding's id in the report, or the start of it
    #[arg(value_name = "FINDING_ID", required_unless_present = "undo", value_parser = id)]
    finding: Option<String>,
    /// Take back what was done about this finding, or about all
    #[arg(long, conflicts_with_all = ["prefer", "project", "done", "writer", "since"])]
    undo: bool,
    /// For a server whose work a command does: keep it, and write a rule that prefers it
    #[arg(long)]
    prefer: bool,
    /// Also switch a server off in a file that the project in this folder shares with its team
    #[arg(long)]
    project: bool,
    /// Note that you have taken the printed steps, so that the report says whether they helped
    #[arg(long)]
    done: bool,
    /// The language model that proposes descriptions [default: the shadow]
    #[arg(long, value_name = "MODEL", value_parser = Model::parse)]
    writer: Option<Model>,
    /// The period of the report that has the finding [default: any]
    #[arg(long, value_name = "WHEN", value_parser = parse::period)]
    since: Option<parse::Period>,
    /// Show the change and stop
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

fn id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.chars().all(|sign| sign.is_ascii_hexdigit());
    is_id.then(|| text.to_lowercase()).ok_or("`routewatch report` gives each finding's command, with its id")
}

impl Apply {
    pub fn run(self) -> Result<ExitCode> {
        let changing = Changing::new(self.dry_run, self.yes)?;
        let mut code = ExitCode::SUCCESS;
        if self.undo {
            self.take_back(&changing)?;
        } else if let Some((found, own_hosts, bare_name)) = block_on(self.find())? {
            code = Run { flags: &self, changing: &changing, found, own_hosts, bare_name }.act()?;
        }
        changing.finish().map(|()| code)
    }

    /// The finding, those of this user's hosts that have had its server, and that server's bare name. There is none if
    /// it was dealt with.
    async fn find(&self) -> Result<Option<(Found, BTreeSet<String>, String)>> {
        let (home, settings, store) = open().await?;
        let id = self.finding.as_deref().unwrap_or_default();
        let (search, done) = (Search { store: &store, settings: &settings, id }, applied::load(&home)?);
        let mut found = search.in_usual_periods(self.since).await?;
        let ids = done.iter().map(|one| one.finding.as_str()).chain(found.iter().map(|one| one.finding.id.as_str()));
        match the_one(id, ids)? {
            Some(_) if found.is_some() => {}
            Some(id) => {
                let undo = format!("`routewatch apply --undo {id}` takes that back");
                return print(format!("Nothing to change: {id} has been applied. {undo}.\n")).map(|()| None);
            }
            None => found = search.in_other_periods().await?,
        }
        let found = found.with_context(|| {
            format!(
                "no finding has the id `{id}`. `routewatch report` lists the findings as they are now; \
                 if it has this one, give `apply` the same --since"
            )
        })?;
        let own_hosts = store.own_hosts(&found.finding.server).await?;
        let bare_name = store.bare_name(&found.finding.server).await?;
        Ok(Some((found, own_hosts, bare_name)))
    }

    fn take_back(&self, changing: &Changing) -> Result<()> {
        let mut due = Journal::all(&changing.home)?;
        let done = applied::load(&changing.home).inspect_err(|error| system::notice(error)).unwrap_or_default();
        let mut finding = None;
        if let Some(start) = &self.finding {
            let ids = due.iter().flat_map(Journal::findings).chain(done.iter().map(|one| one.finding.as_str()));
            finding = the_one(start, ids)?;
            if finding.is_none() {
                return print(format!(
                    "Nothing to undo for {start}. `routewatch apply --undo --dry-run` shows what there is.\n"
                ));
            }
        }
        let undo = Undo::Apply(finding.as_deref());
        due.retain(|journal| journal.findings().any(|id| undo.covers(id)));
        let is_by_hand = |one: &Application| one.is_by_hand && undo.covers(&one.finding);
        if due.is_empty() && !done.iter().any(is_by_hand) {
            return print("Nothing to undo.\n");
        }
        for one in done.iter().filter(|one| is_by_hand(one)) {
            let (server, hosts) =
                (printable(&one.server, 100), titles(one.hosts.iter().filter_map(|id| hosts::find(id))));
            print(format!("You made the change for {server} in {hosts} by hand, so take it back there.\n\n"))?;
        }
        if !due.is_empty() {
            let Some(outcome) = changing.take_out(&due, undo)? else { return Ok(()) };
            print(format!("{outcome}\n"))?;
        }
        if self.dry_run { Ok(()) } else { applied::forget(&changing.home, is_by_hand) }
    }
}

fn titles(hosts: impl Iterator<Item = &'static Host>) -> String {
    series(&Vec::from_iter(hosts.map(|host| host.title)), "and")
}

struct Run<'a> {
    flags: &'a Apply,
    changing: &'a Changing,
    found: Found,
    own_hosts: BTreeSet<String>,
    bare_name: String,
}

impl Run<'_> {
    fn remedies(&self) -> Remedies<'_> {
        let (Changing { home, places, .. }, finding) = (self.changing, &self.found.finding);
        Remedies {
            home,
            places,
            finding: &finding.id,
            server: &finding.server,
            bare_name: &self.bare_name,
            changes_shared: self.flags.project,
        }
    }

    fn act(&self) -> Result<ExitCode> {
        let finding @ Finding { advice, command, .. } = &self.found.finding;
        let is_replaced = finding.kind == Kind::Replaced;
        ensure!(!self.flags.prefer || is_replaced, "--prefer is for a server whose work a command does; leave it out");
        print(format!("{} ({})\n\n", finding.title, finding.subtitle()))?;
        match finding.kind {
            Kind::NeedsNaming => self.write_rule(Action::UseUnasked, &Rule::UseUnasked),
            Kind::Ignored => self.write_rule(Action::UseWhenNamed, &Rule::UseWhenNamed),
            Kind::Replaced if self.flags.prefer => {
                let twin = finding.twin.clone().context("the finding names no command")?;
                self.write_rule(Action::Prefer, &Rule::Prefer { twin })
            }
            Kind::Replaced | Kind::Unused => self.switch_off(),
            _ if finding.is_by_names() => self.write_rule(Action::UseUnasked, &Rule::UseUnasked),
            _ if finding.is_about_wording() => return self.start_trial(),
            _ => bail!("no rule, switch or description mends this, so `apply` changes nothing.\n{advice}\n  {command}"),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn hosts(&self) -> Vec<&'static Host> {
        self.found.finding.hosts.iter().filter_map(|id| hosts::find(id)).collect()
    }

    fn write_rule(&self, action: Action, rule: &Rule) -> Result<()> {
        if self.hosts().is_empty() {
            let rule = rule.text(&self.bare_name);
            return print(format!(
                "Its turns are from no host that routewatch knows. Add this to your agent's instructions:\n  {rule}\n"
            ));
        }
        self.carry_out(action, &self.hosts(), |host| self.remedies().rule(host, rule, self.own_hosts.contains(host.id)))
    }

    fn switch_off(&self) -> Result<()> {
        let finding = &self.found.finding;
        if finding.kind == Kind::Replaced {
            print(format!(
                "To keep the server and have it preferred, run `routewatch apply {} --prefer`.\n\n",
                finding.id
            ))?;
        }
        if self.hosts().is_empty() {
            return print(
                "Its turns are from no host that routewatch knows. Take the server out of your agent's tools.\n",
            );
        }
        let steps = |host: &'static Host| self.remedies().switch_off(host, self.own_hosts.contains(host.id));
        self.carry_out(Action::SwitchOff, &self.hosts(), steps)
    }

    /// No model is asked until it is clear that its overlay would have a place.
    fn start_trial(&self) -> Result<ExitCode> {
        let (Changing { home, places, .. }, Found { finding, since }) = (self.changing, &self.found);
        let (mut wrapping, mut overlays) = (Vec::new(), Vec::new());
        for host in hosts::all().filter(|host| (host.is_installed)(host, places)) {
            let own = self.changing.attempt_in(host.title, self.remedies().overlays(host)).unwrap_or_default();
            if !own.is_empty() {
                wrapping.push(host);
            }
            overlays.extend(own);
        }
        if let Some(overlay) = overlays.iter().flatten().next() {
            let name = overlay.file_name().unwrap_or_default().to_string_lossy();
            let is_ours = overlay.parent().is_some_and(|folder| folders::is_same(folder, &home.trials()));
            match name.split_once('-') {
                Some((id, _)) if is_ours && id == finding.id => print("Nothing to change: its trial is running.\n")?,
                Some((id, _)) if is_ours => bail!(
                    "the server has an overlay for another finding, and a trial compares only two texts. \
                     Wait for its result, or end it with `routewatch apply --undo {id}`"
                ),
                _ => bail!(
                    "the server has an overlay of yours, which half of a trial would lack. \
                     `routewatch fix --overlay {}` builds on it",
                    places.show(overlay)
                ),
            }
            return Ok(ExitCode::SUCCESS);
        }
        let shadow = Settings::load(home)?.shadow.model;
        let writer = self.flags.writer.as_ref().unwrap_or(&shadow);
        ensure!(
            writer.provider().is_some(),
            "new descriptions take a language model to write, and `{writer}` is none. Give --writer one, such as \
             claude-code:haiku or ollama:qwen3:8b, or choose one as the shadow with `routewatch init`"
        );
        ensure!(
            !wrapping.is_empty(),
            "a trial needs a wrapped server, and no host here has this one wrapped. `routewatch init` wraps it. \
             For a proxy or a server of your own, `routewatch fix` writes the new descriptions"
        );
        if self.flags.dry_run {
            print(format!(
                "{writer} would propose new descriptions. If one proved better, half of the server's connections in {} \
                 would get it as a trial.\nThis was a dry run: no model was asked, and nothing was changed.\n",
                titles(wrapping.into_iter())
            ))?;
            return Ok(ExitCode::SUCCESS);
        }
        let overlay = home.trials().join(format!("{}-{}.yaml", finding.id, system::now()));
        Fix::of_finding(finding, *since, writer, &overlay, self.flags.yes)?.run()?;
        if !overlay.exists() {
            return Ok(ExitCode::FAILURE);
        }
        print("\n")?;
        self.carry_out(Action::Trial, &wrapping, |host| self.remedies().trial(host, &overlay))?;
        Ok(ExitCode::SUCCESS)
    }

    /// Shows each host's steps, asks, and makes those that are edits.
    fn carry_out(
        &self,
        action: Action,
        hosts: &[&'static Host],
        steps: impl Fn(&'static Host) -> Result<Vec<Step>>,
    ) -> Result<()> {
        let (changing, id) = (self.changing, &self.found.finding.id);
        let mut done = applied::load(&changing.home)?;
        done.retain(|one| one.finding == *id);
        ensure!(
            done.iter().all(|one| one.action == action),
            "this finding has been applied in the other way; run `routewatch apply --undo {id}` first"
        );
        let (mut due, mut by_hand, mut is_in_place) = (Vec::<Edit>::new(), Vec::new(), false);
        for &host in hosts {
            for step in changing.attempt_in(host.title, steps(host)).unwrap_or_default() {
                match step {
                    Step::ByHand(text) => {
                        show(host.title, "by hand", &[text])?;
                        by_hand.push(host);
                    }
                    Step::Edit(edit) => match changing.attempt(&edit.target.path, edit.preview()) {
                        Some(Some(change)) => {
                            if !due.iter().any(|other| edit.repeats(other)) {
                                show(host.title, &changing.places.show(&edit.target.path), &[change])?;
                            }
                            due.push(*edit);
                        }
                        Some(None) => {
                            show(host.title, &changing.places.show(&edit.target.path), &["it has the change".into()])?;
                            is_in_place = true;
                        }
                        None => {}
                    },
                }
            }
        }
        let files =
            |edits: &[Edit]| BTreeSet::from_iter(edits.iter().map(|edit| folders::real(&edit.target.path))).len();
        let changed = |edits: &[Edit]| {
            Vec::from_iter(hosts.iter().copied().filter(|host| edits.iter().any(|edit| edit.target.host == *host)))
        };
        if due.is_empty() && is_in_place {
            print("Nothing to change.\n")?;
        } else if !due.is_empty() && changing.confirm(changed(&due).into_iter(), files(&due))? {
            due.retain(|edit| changing.attempt(&edit.target.path, edit.make(&changing.home)).is_some());
            if !due.is_empty() {
                self.note(action, &changed(&due), false)?;
                print(format!(
                    "Changed {}. Restart {}. The report will say whether it helped, and\n\
                     `routewatch apply --undo {id}` takes the change out.\n",
                    counted(files(&due), "file"),
                    titles(changed(&due).into_iter())
                ))?;
            }
        }
        by_hand.dedup();
        by_hand.retain(|host| self.own_hosts.contains(host.id));
        by_hand.retain(|host| !done.iter().any(|one| one.hosts.iter().any(|noted| noted == host.id)));
        if by_hand.is_empty() || self.flags.dry_run {
            Ok(())
        } else if self.flags.done {
            self.note(action, &by_hand, true)?;
            print("Noted as done. The report will say whether it helped.\n")
        } else {
            let prefer = if self.flags.prefer { " --prefer" } else { "" };
            print(format!("When you have done that by hand, run `routewatch apply {id}{prefer} --done`.\n"))
        }
    }

    fn note(&self, action: Action, hosts: &[&Host], is_by_hand: bool) -> Result<()> {
        let Found { finding, since } = &self.found;
        let mut application = Application {
            finding: finding.id.clone(),
            server: finding.server.clone(),
            action,
            hosts: hosts.iter().map(|host| host.id.into()).collect(),
            at: system::now(),
            is_by_hand,
            before: applied::Share::default(),
        };
        application.before =
            block_on(async { crate::report::applied::before(&open().await?.2, &application, *since).await })?;
        applied::add(&self.changing.home, application)
    }
}
