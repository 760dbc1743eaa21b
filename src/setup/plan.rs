//! What `init` would do to each file, worked out in memory so that it can be shown first.

use std::cell::LazyCell;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::document::{Document, Keys};
use super::journal::{Addition, Journal};
use super::layout::Layout;
use super::names::Names;
use super::probe::{Probe, Role};
use super::servers::Entry;
use super::{Program, hooks, servers, shell, undo};
use crate::config::Home;
use crate::hosts::places::Places;
use crate::hosts::{self, ConfigFile, Host, add_ons};
use crate::routing::model::text::printable;
use crate::routing::privacy::redact::redact_command;
use crate::system::files;

/// One file of one host, and what it is there for.
#[derive(Debug, Clone)]
pub struct Target {
    pub host: &'static Host,
    pub path: PathBuf,
    pub(super) config: Option<ConfigFile>,
    pub(super) has_hooks: bool,
}

impl Target {
    /// Why the host would not find this routewatch if the file named it.
    pub(super) fn elsewhere(&self, entry: &Entry, places: &Places) -> Option<&'static str> {
        let is_shared = self.config.as_ref()?.is_shared;
        if !is_shared && places.is_across_wsl(&self.path) {
            return Some("Windows and WSL share this file, and only one of them can run this routewatch");
        }
        // Claude Code and VS Code share a project's `.mcp.json`, which must work for both.
        let reads_it = |host: &&'static Host| {
            host.id == self.host.id || targets(host, places, false).iter().any(|other| other.path == self.path)
        };
        hosts::ALL.into_iter().filter(reads_it).find_map(|host| (host.elsewhere)(places, is_shared, Some(entry.name())))
    }
}

/// A host's files: the configs that exist, and its hook file. None unless the host is installed or `is_wanted`.
pub fn targets(host: &'static Host, places: &Places, is_wanted: bool) -> Vec<Target> {
    let configs = (host.configs)(places);
    let hook_file = host.hooks.as_ref().map(|hooks| (hooks.file)(places));
    let has_folder = |path: &Path| path.parent().is_some_and(|folder| folder != places.home && folder.is_dir());
    let own = configs.iter().filter(|config| !config.is_shared).map(|config| &config.path);
    if !is_wanted && !own.chain(&hook_file).any(|path| path.exists() || has_folder(path)) {
        return Vec::new();
    }
    let mut targets: Vec<Target> = Vec::new();
    // In the home folder, a project's file is the user's own.
    for config in configs.into_iter().filter(|config| config.path.exists()) {
        if !targets.iter().any(|target| target.path.canonicalize().ok() == config.path.canonicalize().ok()) {
            targets.push(Target { host, path: config.path.clone(), config: Some(config), has_hooks: false });
        }
    }
    // A host whose hooks are only its newer agent's has none to register until that agent has made its folder.
    if let Some(path) = hook_file.filter(|path| !host.needs_capture() || has_folder(path))
        && (host.elsewhere)(places, false, None).is_none()
        && !places.is_across_wsl(&path)
    {
        match targets.iter_mut().find(|target| target.path == path) {
            Some(target) => target.has_hooks = true,
            None => targets.push(Target { host, path, config: None, has_hooks: true }),
        }
    }
    targets
}

/// The files that `init` has changed before, in other projects too. They must follow a program that has moved.
pub fn changed_before(home: &Home) -> Result<Vec<Target>> {
    let target = |journal: Journal| {
        Some(Target { host: hosts::find(&journal.host)?, path: journal.path, config: None, has_hooks: false })
    };
    Ok(Journal::all(home)?.into_iter().filter_map(target).filter(|target| target.path.exists()).collect())
}

fn entries_of(host: &Host, places: &Places) -> Vec<Entry> {
    let entries = |config: ConfigFile| Some(servers::entries(&Document::read(&config.path).ok()?, &config));
    (host.configs)(places).into_iter().filter_map(entries).flatten().collect()
}

/// The entries that `init` has wrapped in a file, and that still are.
fn wrapped_before(journal: &Journal, document: &Document) -> Vec<Entry> {
    let entry = |addition: &Addition| match addition {
        Addition::Server(at) => Entry::at(document, at).filter(|entry| entry.wrapped().is_some()),
        _ => None,
    };
    journal.additions.iter().filter_map(entry).collect()
}

/// The entries of every host, with those that `init` has wrapped in other projects.
fn all_entries(home: &Home, places: &Places) -> Vec<Entry> {
    let mut entries: Vec<Entry> = hosts::ALL.into_iter().flat_map(|host| entries_of(host, places)).collect();
    for journal in Journal::all(home).unwrap_or_default() {
        if let Ok(document) = Document::read(&journal.path) {
            entries.extend(wrapped_before(&journal, &document));
        }
    }
    entries
}

/// The servers of a host's plugins, which stay as they are. One that an entry of the user's hides is left out.
pub fn plugins(host: &'static Host, places: &Places) -> Vec<Probe> {
    let own = LazyCell::new(|| entries_of(host, places));
    let probe = |server: add_ons::PluginServer| {
        let entry = Entry { keys: vec![server.name], value: server.entry };
        Probe::of(Role::Unwrapped, &server.root, &entry, false)
            .filter(|_| !own.iter().any(|own| own.is_twin_of(&entry)))
    };
    add_ons::plugin_servers(host, places).into_iter().filter_map(probe).collect()
}

/// Why an entry stays as it is though it could be wrapped. Hooks then tell of its calls.
pub(super) fn why_left(target: &Target, entry: &Entry, places: &Places, changes_shared: bool) -> Option<&'static str> {
    let is_twin = |server: add_ons::PluginServer| entry.is_twin_of(&Entry { keys: Vec::new(), value: server.entry });
    if add_ons::plugin_servers(target.host, places).into_iter().any(is_twin) {
        return Some("a plugin has the same server, whose tools would then be offered twice");
    } else if target.host.lists_commands(places) {
        return Some("the host allows or denies servers by their commands, which a wrap would change");
    }
    let is_barred = target.config.as_ref().is_some_and(|config| config.is_shared) && !changes_shared;
    is_barred.then_some("the project shares this file; --project changes it too")
}

/// Whether the user has told Claude Code not to run this server of a project's.
fn is_refused(target: &Target, entry: &Entry, places: &Places) -> bool {
    target.config.as_ref().is_some_and(|config| config.is_shared)
        && hosts::claude_code::refused_servers(places).iter().any(|name| name == entry.name())
}

pub struct Init<'a> {
    pub home: &'a Home,
    pub places: &'a Places,
    /// The entries that did not list their tools when they were tried.
    pub failed: Vec<(PathBuf, Keys)>,
    pub program: &'a Program,
    /// Whether files that a project shares may be changed.
    pub changes_shared: bool,
    pub logins: super::remote::Logins,
}

pub struct Plan {
    /// What would change, and what is left alone, a line each.
    pub changes: Vec<String>,
    pub remarks: Vec<String>,
    pub captures: bool,
    /// The servers that can be started and listed.
    pub probes: Vec<Probe>,
    before: Document,
    after: Document,
    /// As it was, and as it will be.
    old_journal: Option<Journal>,
    journal: Journal,
}

impl Init<'_> {
    pub fn plan(&self, target: &Target) -> Result<Plan> {
        let before = Document::read(&target.path)?;
        let old_journal = Journal::of(self.home, &target.path)?;
        let new_journal = || Journal {
            path: target.path.clone(),
            host: target.host.id.into(),
            is_new: !target.path.exists(),
            folders: target.path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Into::into).collect(),
            ..Journal::default()
        };
        let journal = old_journal.clone().unwrap_or_else(new_journal);
        let mut plan = Plan {
            changes: Vec::new(),
            remarks: Vec::new(),
            captures: false,
            probes: Vec::new(),
            after: before.clone(),
            before,
            old_journal,
            journal,
        };
        let entries: Vec<Entry> = match &target.config {
            Some(config) => servers::entries(&plan.before, config),
            None => wrapped_before(&plan.journal, &plan.before),
        };
        let names = LazyCell::new(|| Names::of_all_hosts(self.places));
        entries.iter().try_for_each(|entry| self.plan_server(&mut plan, target, entry, names.apart(entry)))?;
        if let Some(hooks) = target.host.hooks.as_ref().filter(|_| target.has_hooks) {
            let command = shell::hook_command(self.program, target.host.id, hooks)?;
            let events = hooks::register(&mut plan.after, &mut plan.journal, hooks, &command)?;
            plan.changes.extend((!events.is_empty()).then(|| format!("hook {}\n  + {command}", events.join(", "))));
        }
        Ok(plan)
    }

    /// `apart` is the name for an entry whose own is another server's.
    fn plan_server(&self, plan: &mut Plan, target: &Target, entry: &Entry, apart: Option<String>) -> Result<()> {
        let captures = target.host.needs_capture();
        let elsewhere = target.elsewhere(entry, self.places);
        let apart = apart.filter(|_| entry.wrapped().is_none() || entry.has_own_name());
        let is_shared = target.config.as_ref().is_some_and(|config| config.is_shared);
        let all = || all_entries(self.home, self.places);
        let (role, left_because) = match (entry.wrapped(), elsewhere.or(entry.obstacle())) {
            (Some(_), _) if let Some(reason) = elsewhere => {
                if plan.journal.owns(entry) && entry.unwrap(&mut plan.after, &plan.journal)? {
                    plan.changes.push(describe("unwrap", entry, &plan.after));
                }
                (None, Some(reason))
            }
            (Some(wrapped), _)
                if plan.journal.owns(entry) && (wrapped.program != self.program.path || apart.is_some()) =>
            {
                entry.point_to(&mut plan.after, &mut plan.journal, self.program)?;
                (Some(Role::Wrapped), None)
            }
            (Some(_), _) => (Some(Role::Wrapped), Some("it is wrapped already")),
            (None, Some(obstacle)) => (None, Some(obstacle)),
            (None, None) if let Some(reason) = why_left(target, entry, self.places, self.changes_shared) => {
                ((!captures).then_some(Role::Unwrapped), Some(reason))
            }
            (None, None) if self.failed.contains(&(target.path.clone(), entry.keys.clone())) => {
                (None, Some("it did not list its tools"))
            }
            (None, None) if let Some(obstacle) = self.logins.obstacle(self.home, entry, is_shared, all) => {
                (None, Some(obstacle))
            }
            (None, None) => {
                entry.wrap(&mut plan.after, &mut plan.journal, self.program, captures)?;
                plan.captures |= captures;
                (Some(Role::ToWrap), None)
            }
        };
        let mut probed = entry.clone();
        if let Some(name) = apart.filter(|_| left_because.is_none()) {
            entry.rename(&mut plan.after, &name)?;
            probed = Entry::at(&plan.after, &entry.keys).unwrap_or(probed);
        }
        // Of another project's file, only a change is worth a word.
        if target.config.is_some() {
            let role = role.filter(|_| !is_refused(target, entry, self.places));
            plan.probes.extend(role.and_then(|role| Probe::of(role, &target.path, &probed, captures)));
            plan.remarks.extend(left_because.map(|reason| format!("leave {}: {reason}", entry.title())));
        }
        plan.changes.extend(left_because.is_none().then(|| describe("wrap", entry, &plan.after)));
        Ok(())
    }

    /// Plans afresh, since a host may have rewritten the file while the user read the first plan.
    /// It returns whether the file has changed.
    pub fn apply(&self, target: &Target) -> Result<bool> {
        let Plan { changes, before, after, old_journal, mut journal, .. } = self.plan(target)?;
        if changes.is_empty() {
            return Ok(false);
        }
        let without = match &old_journal {
            Some(old) => undo::without_additions(old, before)?.0,
            None => before,
        };

        journal.layout = Layout::of(&without.file().text, &after.file().text);
        journal.save(self.home).context("cannot write the record for its undo")?;
        files::replace(&target.path, &after.bytes()).inspect_err(|_| {
            if old_journal.is_none() {
                let _ = journal.delete(self.home);
                journal.folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
            }
        })?;
        Ok(true)
    }
}

/// An entry's command before and after, without its secrets.
pub(super) fn describe(verb: &str, entry: &servers::Entry, after: &Document) -> String {
    let line = |entry: Option<servers::Entry>| {
        printable(&redact_command(&entry.and_then(|entry| entry.words().ok()).unwrap_or_default()), 400)
    };
    let (old, new) = (line(Some(entry.clone())), line(servers::Entry::at(after, &entry.keys)));
    format!("{verb} {}\n  - {old}\n  + {new}", entry.title())
}
