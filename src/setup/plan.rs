//! What `init` would do to each file, worked out in memory so that it can be shown first.

use std::path::PathBuf;

use anyhow::Result;

use super::document::{Document, Keys};
use super::journal::Journal;
use super::probe::{Probe, Role};
use super::servers::Entry;
use super::{Program, Target, hooks, names, remote, shell};
use crate::config::Home;
use crate::hosts::Reason;
use crate::hosts::places::Places;

pub struct Init<'a> {
    home: &'a Home,
    places: &'a Places,
    program: Program,
    /// Whether files that a project shares may be changed.
    changes_shared: bool,
    /// The entries of every host that start on this machine, with those that `init` has wrapped in other projects.
    known: Vec<Entry>,
    /// The entries that did not list their tools when they were tried.
    pub failed: Vec<(PathBuf, Keys)>,
}

#[derive(Default)]
pub struct Plan {
    /// What would change, and what is left alone, a line each.
    pub changes: Vec<String>,
    pub remarks: Vec<String>,
    pub captures: bool,
    /// The servers that can be started and listed.
    pub probes: Vec<Probe>,
    /// The file as it is, and then the file and its journal as they would be.
    before: Document,
    document: Document,
    journal: Journal,
}

impl<'a> Init<'a> {
    pub fn new(home: &'a Home, places: &'a Places, targets: &[Target], changes_shared: bool) -> Result<Self> {
        let mut known = Vec::new();
        for target in targets {
            // A file that cannot be read is named when it is planned.
            let Ok(document) = Document::read(&target.path) else { continue };
            let entries = target.entries(&document, &Journal::of(home, target)?);
            known.extend(entries.into_iter().filter(|entry| target.elsewhere(entry, places).is_none()));
        }
        let program = Program::this(home)?;
        Ok(Self { home, places, program, changes_shared, known, failed: Vec::new() })
    }

    pub fn plan(&self, target: &Target) -> Result<Plan> {
        let (document, journal) = (Document::read(&target.path)?, Journal::of(self.home, target)?);
        let mut plan = Plan { before: document.clone(), document, journal, ..Plan::default() };
        for entry in target.entries(&plan.document, &plan.journal) {
            let (role, reason) = self.plan_server(&mut plan, target, &entry)?;
            // Of another project's file, only a change is worth a word.
            if target.config.is_none() {
                continue;
            }
            plan.remarks.extend(reason.map(|reason| format!("leave {}: {reason}", entry.title())));
            if let Some(role) = role
                && !target.is_declined(&entry, self.places)
                && !target.is_switched_off(&entry, self.places)
            {
                let planned = Entry::at(&plan.document, &entry.keys).unwrap_or(entry);
                plan.probes.extend(Probe::of(role, &target.path, target.is_shared(), &planned));
            }
        }
        if let Some(hooks) = target.hooks {
            // Hosts that share a hook file get one command. Its payloads tell them apart.
            let command = shell::hook_command(&self.program, target.readers[0].id, hooks)?;
            let mut root = plan.document.value.clone();
            let events = hooks::register(&mut root, &mut plan.journal, hooks, &command)?;
            plan.document.set(&[], root)?;
            if !events.is_empty() {
                plan.changes.push(format!("hook {}\n  + {command}", events.join(", ")));
            }
        }
        Ok(plan)
    }

    /// Returns the role in which the server can be started, if any, and why its entry is left, if it is.
    fn plan_server(&self, plan: &mut Plan, target: &Target, entry: &Entry) -> Result<(Option<Role>, Option<Reason>)> {
        let Plan { document, journal, changes, .. } = plan;
        if let Some(reason) = target.elsewhere(entry, self.places) {
            if let Some(unwrapped) = entry.unwrapped(journal, document.is_toml) {
                changes.push(entry.replace(document, "unwrap", &unwrapped)?);
            }
            return Ok((None, Some(reason)));
        }
        let (apart, captures) = (names::apart(entry, &self.known), target.host.needs_capture());
        let mut new = entry.clone();
        let role = if let Some(wrapped) = entry.wrapped() {
            if !journal.owns(entry) || (wrapped.program == self.program.path && apart.is_none()) {
                return Ok((Some(Role::Wrapped), Some("it is wrapped already")));
            }
            Role::Wrapped
        } else if let Some(reason) = entry.obstacle() {
            return Ok((None, Some(reason)));
        } else if let Some(reason) = target.why_left(entry, self.places, self.changes_shared) {
            return Ok((if captures { None } else { Some(Role::Unwrapped) }, Some(reason)));
        } else if self.failed.contains(&(target.path.clone(), entry.keys.clone())) {
            return Ok((None, Some("it did not list its tools")));
        } else if let Some(reason) = remote::login_obstacle(self.home, entry, &self.known, target.is_shared()) {
            return Ok((None, Some(reason)));
        } else {
            new.wrap(journal, captures);
            plan.captures |= captures;
            Role::ToWrap
        };
        new.point_to(journal, &self.program, apart);
        changes.push(entry.replace(document, "wrap", &new)?);
        Ok((Some(role), None))
    }

    /// Plans afresh, since a host may have rewritten the file while the user read the first plan.
    /// Returns whether the file has changed.
    pub fn apply(&self, target: &Target) -> Result<bool> {
        let Plan { changes, before, document, journal, .. } = self.plan(target)?;
        if changes.is_empty() {
            return Ok(false);
        }
        journal.write(self.home, &Journal::of(self.home, target)?, before, &document)?;
        Ok(true)
    }
}
