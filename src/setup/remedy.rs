//! What `apply` would do about a server in each host: changes to files, or else steps for the user.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Target;
use super::change::{Change, UNCLOSED, ends_in_open_block};
use super::document::{Document, keys};
use super::journal::{Applied, Journal};
use super::servers::Entry;
use crate::config::Home;
use crate::hosts::Host;
use crate::hosts::controls::Switch;
use crate::hosts::places::Places;
use crate::routing::assemble::matching::config_name;
use crate::routing::model::text::{is_plain, printable};
use crate::system::folders;

const TRIAL_PERCENT: &str = "50";

/// A standing rule. It has no word from a server or a caller but these names.
pub enum Rule {
    UseUnasked,
    UseWhenNamed,
    Prefer { twin: String },
}

impl Rule {
    pub fn text(&self, server: &str) -> String {
        let server = format!("the `{}` MCP server", printable(server, 100));
        match self {
            Self::UseUnasked => format!("Use {server} whenever its tools fit the task, without waiting to be told."),
            Self::UseWhenNamed => {
                format!(
                    "When I tell you to use {server}, call its tools and no others in their place. Say so if you cannot."
                )
            }
            Self::Prefer { twin } => {
                format!("Prefer {server} to the `{}` command wherever its tools can do the job.", printable(twin, 100))
            }
        }
    }
}

pub enum Step {
    Edit(Box<Edit>),
    /// What the user must do in the host.
    ByHand(String),
}

/// One change to one file.
pub struct Edit {
    pub target: Target,
    finding: String,
    change: Change,
}

impl Edit {
    /// Two hosts may read one file, or two files of which one is a link to the other.
    pub fn repeats(&self, other: &Self) -> bool {
        let is_rule = |edit: &Self| matches!(edit.change, Change::Rule { .. });
        (self.change == other.change || (is_rule(self) && is_rule(other)))
            && folders::is_same(&self.target.path, &other.target.path)
    }

    /// What would change, or nothing if the file has the change already.
    pub fn preview(&self) -> Result<Option<String>> {
        let path = &self.target.path;
        ensure!(path.exists() || !path.is_symlink(), "it is a link to a file that is not there; make that file");
        self.change.clone().make(&mut Document::read(path)?, &[])
    }

    /// Reads the file afresh, since a host may have rewritten it while the user read the preview.
    pub fn make(&self, home: &Home) -> Result<()> {
        let old = Journal::through_links(home, &self.target)?;
        let (before, mut change) = (Document::read(&old.path)?, self.change.clone());
        let (mut after, earlier) = (before.clone(), Vec::from_iter(old.applied.iter().map(|one| &one.change)));
        if change.make(&mut after, &earlier)?.is_none() {
            return Ok(());
        }
        let (mut new, applied) = (old.clone(), Applied { finding: self.finding.clone(), change });
        new.applied.retain(|other| *other != applied);
        new.applied.push(applied);
        new.write(home, &old, before, &after)
    }
}

/// A finding's server, as this machine's hosts have it.
pub struct Remedies<'a> {
    pub home: &'a Home,
    pub places: &'a Places,
    pub finding: &'a str,
    pub server: &'a str,
    /// Its name without any text that the server has sent.
    pub bare_name: &'a str,
    /// Whether files that a project shares may be changed.
    pub changes_shared: bool,
}

/// A server that a host has. A plugin's is in no file of the user's.
struct Known {
    file: Option<Target>,
    entry: Entry,
}

impl Known {
    fn recorded_name(&self) -> String {
        self.entry.wrapped().map_or_else(|| self.entry.name().into(), |wrapped| wrapped.name)
    }
}

impl Remedies<'_> {
    fn edit(&self, target: Target, change: Change) -> Step {
        Step::Edit(Box::new(Edit { target, finding: self.finding.into(), change }))
    }

    /// The host's entries for the server, and those for its other servers.
    fn entries(&self, host: &'static Host) -> Result<(Vec<Known>, Vec<Known>)> {
        let mut targets = Target::all(self.places, &[host]);
        targets.retain(|target| target.config.is_some());
        for config in (host.controls.project_configs)(self.places) {
            // A broken file of some other project is no reason to stop.
            if Document::read(&config.path).is_ok() {
                targets.push(Target { config: Some(config.clone()), ..Target::new(host, config.path) });
            }
        }
        targets.extend(Target::changed_before(self.home, self.places, &[host])?);
        let (mut known, mut paths) = (Vec::new(), Vec::new());
        for target in targets.into_iter().filter(|target| target.host == host) {
            if paths.contains(&target.path) {
                continue;
            }
            paths.push(target.path.clone());
            let document = Document::read(&target.path)
                .with_context(|| format!("cannot read {}", self.places.show(&target.path)))?;
            let entries = target.entries(&document, &Journal::of(self.home, &target)?);
            known.extend(entries.into_iter().map(|entry| Known { file: Some(target.clone()), entry }));
        }
        let plugins = (host.plugin_servers)(self.places);
        known.extend(plugins.iter().map(|server| Known { file: None, entry: server.into() }));
        // A transcript has a name as the model saw it. Where a plugin's name ends in that is a guess.
        let prefix = host.controls.prefix;
        let is_it = |one: &Known| {
            let name = one.recorded_name();
            name == self.server
                || prefix(&name) == self.server
                || (one.file.is_none() && prefix(&name) == prefix(self.server))
        };
        Ok(known.into_iter().partition(is_it))
    }

    /// The host's entries that have the server's very name, as those that record it do.
    fn namesakes(&self, host: &'static Host) -> Result<Vec<Known>> {
        Ok(self.entries(host)?.0.into_iter().filter(|one| one.recorded_name() == self.server).collect())
    }

    /// `is_own` says whether this user's host has had the server.
    pub fn rule(&self, host: &'static Host, rule: &Rule, is_own: bool) -> Result<Vec<Step>> {
        let (own, _) = self.entries(host)?;
        let name = (host.controls.prefix)(own.first().map_or(self.bare_name, |one| one.entry.name()));
        let (text, files) = (rule.text(&name), (host.controls.rule_files)(self.places));
        let has_plain_twin = if let Rule::Prefer { twin } = rule { is_plain(twin) } else { true };
        let why = if !is_own {
            "This machine's host has not had the server, so nothing is written. "
        } else if !is_plain(&name) || !has_plain_twin {
            "The name is not short and plain, so nothing is written. Read the rule before you use it. "
        } else {
            ""
        };
        if files.is_empty() || !why.is_empty() {
            return Ok(vec![Step::ByHand(format!("{why}Add this {}:\n  {text}", host.controls.rule_by_hand))]);
        }
        let mark = format!("<!-- routewatch {} -->", self.finding);
        let change = |header: &str| Change::Rule { text: text.clone(), mark: mark.clone(), header: header.into() };
        let mut steps = Vec::new();
        for file in files {
            // A file that cannot be read is named in the edit's preview.
            let old = Document::read(&file.path).unwrap_or_default().file.text;
            steps.push(if ends_in_open_block(&old) && !old.contains(&mark) {
                let path = self.places.show(&file.path);
                Step::ByHand(format!("{path} {UNCLOSED}, so nothing is written. Add this outside it:\n  {text}"))
            } else {
                self.edit(Target::new(host, file.path), change(file.header))
            });
        }
        Ok(steps)
    }

    pub fn switch_off(&self, host: &'static Host, is_own: bool) -> Result<Vec<Step>> {
        let (own, others) = self.entries(host)?;
        let by_hand = |why: &str| {
            let server = printable(config_name(self.server), 100);
            Step::ByHand(format!("{server} {why}.\n{}", host.controls.switch_by_hand))
        };
        let mut steps = Vec::new();
        match host.controls.switch {
            Switch::ByHand => steps.push(by_hand("can be switched off only in the host's window")),
            _ if !is_own => steps.push(by_hand("was not connected to this machine's host, so nothing is written")),
            _ if own.iter().any(|one| one.recorded_name() != own[0].recorded_name()) => {
                steps.push(by_hand("may be any of several servers, whose names the host spells alike"))
            }
            _ if own.is_empty() => steps.push(by_hand(
                "is in no config here, as with a connector or a plugin that has gone. For a project's server, run this in its folder",
            )),
            Switch::Key(key, value) => {
                for Known { file, entry } in own {
                    steps.push(match file.filter(|file| self.changes_shared || file.is_users_own()) {
                        Some(file) => {
                            self.edit(file, Change::Flag { entry: entry.keys, key: key.into(), value, was: None })
                        }
                        None => by_hand("is in a file that a project shares; --project changes that too"),
                    });
                }
            }
            Switch::List { file, keys: list, item } => {
                for name in own.iter().map(|one| one.entry.name()) {
                    let change = Change::Item { list: keys(&[], list), item: item(name), made: 0 };
                    steps.push(if others.iter().any(|other| other.entry.name() == name) {
                        by_hand("shares its name with another server, which a setting would switch off too")
                    } else {
                        self.edit(Target::new(host, file(self.places)), change)
                    });
                }
            }
        }
        Ok(steps)
    }

    /// The overlay that each of the host's wrapped entries for the server has, if it has one.
    pub fn overlays(&self, host: &'static Host) -> Result<Vec<Option<PathBuf>>> {
        let wrapped = self.namesakes(host)?.into_iter().filter_map(|one| one.file.and(one.entry.wrapped()));
        Ok(wrapped.map(|wrapped| wrapped.overlay.map(Into::into)).collect())
    }

    pub fn trial(&self, host: &'static Host, overlay: &Path) -> Result<Vec<Step>> {
        let overlay = overlay.to_str().context("the path of routewatch's home is not UTF-8")?;
        let flags = keys(&[], &["--overlay", overlay, "--trial", TRIAL_PERCENT]);
        let mut steps = Vec::new();
        for Known { file, entry } in self.namesakes(host)? {
            if let Some(file) = file
                && entry.wrapped().is_some_and(|wrapped| wrapped.overlay.is_none())
            {
                steps.push(self.edit(file, Change::WrapFlags { entry: entry.keys, flags: flags.clone() }));
            }
        }
        Ok(steps)
    }
}
