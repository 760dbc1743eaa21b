//! The files of hosts that `init` changes and `doctor` checks, and what keeps an entry in one from being wrapped.

use std::cell::LazyCell;
use std::path::PathBuf;

use anyhow::Result;

use super::document::Document;
use super::journal::Journal;
use super::probe::{Probe, Role};
use super::servers::{self, Entry};
use crate::config::Home;
use crate::hosts::places::Places;
use crate::hosts::{self, ConfigFile, Hooks, Host, Reason};

/// One file of one host, and what it is there for.
#[derive(Debug, Clone)]
pub struct Target {
    pub host: &'static Host,
    pub path: PathBuf,
    /// Every host here that reads the file. A change must work for them all.
    pub readers: Vec<&'static Host>,
    pub(super) config: Option<ConfigFile>,
    pub(super) hooks: Option<&'static Hooks>,
}

impl Target {
    pub(super) fn new(host: &'static Host, path: PathBuf) -> Self {
        Self { host, path, readers: vec![host], config: None, hooks: None }
    }

    /// The files of each host that is installed or `wanted`.
    pub fn all(places: &Places, wanted: &[&Host]) -> Vec<Self> {
        let hosts = hosts::all().filter(|host| wanted.contains(host) || (host.is_installed)(host, places));
        let targets: Vec<Self> = hosts.flat_map(|host| Self::of(host, places)).collect();
        let readers =
            |path: &PathBuf| targets.iter().filter(|other| other.path == *path).map(|other| other.host).collect();
        targets.iter().map(|target| Self { readers: readers(&target.path), ..target.clone() }).collect()
    }

    /// A host's configs that exist, and its hook file.
    fn of(host: &'static Host, places: &Places) -> Vec<Self> {
        let mut targets: Vec<Self> = Vec::new();
        // In the home folder, a project's file is the user's own.
        for config in (host.configs)(places).into_iter().filter(|config| config.path.exists()) {
            if !targets.iter().any(|target| target.path.canonicalize().ok() == config.path.canonicalize().ok()) {
                targets.push(Self { config: Some(config.clone()), ..Self::new(host, config.path) });
            }
        }
        let Some(hooks) = &host.hooks else { return targets };
        let path = (hooks.file)(places);
        // A host whose hooks are only its newer agent's has none to register until that agent has made its folder.
        let runs_hooks = !host.needs_capture() || places.has_file_or_its_folder(&path);
        if runs_hooks && (host.runs_elsewhere)(places).is_none() && !places.is_across_wsl(&path) {
            match targets.iter_mut().find(|target| target.path == path) {
                Some(target) => target.hooks = Some(hooks),
                None => targets.push(Self { hooks: Some(hooks), ..Self::new(host, path) }),
            }
        }
        targets
    }

    /// The files that `init` has changed before, in other projects too. They must follow a program that has moved.
    /// A file that several hosts read has its journal under one of them, which need not be the `wanted` one.
    pub fn changed_before(home: &Home, places: &Places, wanted: &[&'static Host]) -> Result<Vec<Self>> {
        let target = |Journal { path, host, .. }| {
            let reader = wanted.iter().copied().find(|host| host.reads(&path, places));
            Some(Self::new(reader.or(hosts::find(&host))?, path))
        };
        let journals = Journal::of_init(home)?.into_iter().filter(|journal| journal.path.exists());
        Ok(journals.filter_map(target).collect())
    }

    pub(super) fn is_shared(&self) -> bool {
        self.config.as_ref().is_some_and(|config| config.is_shared)
    }

    /// False for another project's file too.
    pub(super) fn is_users_own(&self) -> bool {
        self.config.as_ref().is_some_and(|config| !config.is_shared)
    }

    /// Of another project's file, these are only the entries that `init` has wrapped, and that still are.
    pub(super) fn entries(&self, document: &Document, journal: &Journal) -> Vec<Entry> {
        match &self.config {
            Some(config) => servers::entries(document, config),
            None => journal.servers().filter_map(|at| Entry::at(document, at)).filter(Entry::is_wrapped).collect(),
        }
    }

    /// Why a host would not find this routewatch if the entry named it.
    pub(super) fn elsewhere(&self, entry: &Entry, places: &Places) -> Option<Reason> {
        let config = self.config.as_ref()?;
        if !config.is_shared && places.is_across_wsl(&self.path) {
            return Some("Windows and WSL share this file, and only one of them can run this routewatch");
        }
        self.readers.iter().find_map(|host| {
            (host.runs_elsewhere)(places)
                .or_else(|| (host.starts_elsewhere)(places, config, entry.name(), &entry.value))
        })
    }

    /// Why an entry stays as it is though it could be wrapped. Hooks then tell of its calls.
    pub(super) fn why_left(&self, entry: &Entry, places: &Places, changes_shared: bool) -> Option<Reason> {
        if (self.host.plugin_servers)(places).iter().any(|server| entry.is_twin_of(&server.into())) {
            Some("a plugin has the same server, whose tools would then be offered twice")
        } else if (self.host.lists_commands)(places) {
            Some("the host allows or denies servers by their commands, which a wrap would change")
        } else if self.is_shared() && !changes_shared {
            Some("the project shares this file; --project changes it too")
        } else {
            None
        }
    }

    /// Whether a host that reads the file has the server on its list of those that are switched off.
    pub(super) fn is_switched_off(&self, entry: &Entry, places: &Places) -> bool {
        self.readers.iter().any(|host| host.controls.lists_as_off(places, entry.name()))
    }

    /// Whether the user has told any host not to run this server of a project's.
    pub(super) fn is_declined(&self, entry: &Entry, places: &Places) -> bool {
        self.is_shared() && hosts::all().flat_map(|host| (host.declined)(places)).any(|name| name == entry.name())
    }
}

/// The servers of a host's plugins, which stay as they are. One that is switched off, or that an entry of the user's hides,
/// is left out.
pub fn plugins(host: &Host, places: &Places) -> Vec<Probe> {
    let entries = |config: ConfigFile| Some(servers::entries(&Document::read(&config.path).ok()?, &config));
    let own = LazyCell::new(|| (host.configs)(places).into_iter().filter_map(entries).flatten().collect::<Vec<_>>());
    let mut servers = (host.plugin_servers)(places);
    servers.retain(|server| !host.controls.lists_as_off(places, &server.name));
    servers.retain(|server| !own.iter().any(|own| own.is_twin_of(&server.into())));
    servers.iter().filter_map(|server| Probe::of(Role::Unwrapped, &server.root, false, &server.into())).collect()
}
