//! `doctor`'s view of the hosts: what their files say, against what the store has seen of them.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::Document;
use super::journal::Journal;
use super::probe::{Probe, Role};
use super::servers::{Entry, Wrapped};
use super::{Target, hooks, plugins, remote, shell};
use crate::config::Home;
use crate::config::home::{HOME_VARIABLE, expand_tilde};
use crate::hosts::places::Places;
use crate::hosts::{self, Host};
use crate::overlay::OverlayFile;
use crate::routing::assemble::reported::ABANDONED;
use crate::routing::model::skills;
use crate::routing::model::text::{counted, printable};
use crate::routing::privacy::redact::harmless_words;
use crate::store::activity::{Activity, Traffic};
use crate::system::{ago, folders};

/// All the PATH that a host with a window may have.
const BARE_PATH: &str = "/usr/bin:/bin";

/// What `doctor` has found so far.
#[derive(Default)]
pub struct Findings {
    pub text: String,
    pub problems: usize,
    /// A section's title is written only with its first finding.
    title: Option<&'static str>,
    /// The host's file that is being checked, if one is.
    file: Option<PathBuf>,
    /// The problems in such files. One in a file that several hosts read is named under the first of them.
    named: HashSet<(PathBuf, String)>,
    /// The measured servers that the configs have shown, by host and name.
    pub measured: Vec<(&'static str, String)>,
    /// Those of them that are not wrapped, and that the user has allowed to be listed.
    pub listed: Vec<Probe>,
}

impl Findings {
    pub fn section(&mut self, title: &'static str) {
        (self.title, self.file) = (Some(title), None);
    }

    fn write(&mut self, lines: String) {
        self.text.extend(self.title.take().map(|title| format!("\n{title}\n")));
        self.text += &lines;
    }

    pub fn fine(&mut self, finding: impl Display) {
        self.write(format!("    {finding}\n"));
    }

    pub fn problem(&mut self, finding: impl Display, cure: impl Display) {
        if self.file.clone().is_none_or(|file| self.named.insert((file, finding.to_string()))) {
            self.problems += 1;
            self.write(format!("  ! {finding}\n    {}\n", format!("{cure:#}").replace('\n', "\n    ")));
        }
    }
}

pub struct Checkup {
    pub home: Home,
    pub places: Places,
    pub activity: Activity,
}

impl Checkup {
    /// Checks each host, under its title. This may block, to ask a remote server.
    pub fn hosts(&self) -> Result<Findings> {
        Journal::replace_copies(&self.home)?;
        let (targets, mut found) = (Target::all(&self.places, &[]), Findings::default());
        for host in hosts::all() {
            found.section(host.title);
            for probe in plugins(host, &self.places) {
                self.by_hooks(&mut found, host, probe);
            }
            for (name, why) in (host.unwatched)(&self.places) {
                found.fine(format!("{}: not wrapped: {why}", printable(&name, 200)));
            }
            targets.iter().filter(|target| target.host == host).try_for_each(|target| self.file(&mut found, target))?;
        }
        Ok(found)
    }

    /// The traffic that no config explains.
    pub fn other_traffic(&self, found: &mut Findings) {
        found.section("Seen, but wrapped in no config that routewatch knows");
        for ((host, server), traffic) in &self.activity.traffic {
            let is_measured =
                found.measured.iter().any(|(id, name)| host.as_ref().is_none_or(|host| host == id) && name == server);
            // A proxy has a record of its own beside those of its callers, and that one names no host.
            let has_callers = self.activity.traffic.keys().any(|(host, name)| host.is_some() && name == server);
            let is_proxy_itself = host.is_none() && traffic.turns == 0 && has_callers;
            if !is_measured && !is_proxy_itself && server != skills::SERVER {
                let host = printable(host.as_deref().unwrap_or("an unnamed host"), 80);
                found.fine(format!("{} from {host}: {}", printable(server, 80), describe(Some(traffic))));
            }
        }
    }

    fn file(&self, found: &mut Findings, target: &Target) -> Result<()> {
        found.file = Some(target.path.clone());
        match Document::read(&target.path) {
            Ok(document) => {
                let journal = Journal::of(&self.home, target)?;
                for entry in target.entries(&document, &journal) {
                    self.server(found, target, &entry, journal.servers().any(|at| *at == entry.keys));
                }
                self.hooks(found, target, &document, &journal);
            }
            Err(error) => {
                let finding = format!("{} cannot be read: {error:#}", self.places.show(&target.path));
                found.problem(finding, "Correct that file.");
            }
        }
        Ok(())
    }

    fn traffic(&self, host: &Host, server: &str) -> Option<&Traffic> {
        self.activity.traffic.get(&(Some(host.id.to_owned()), server.to_owned()))
    }

    /// A server that hooks can tell of as it is.
    fn by_hooks(&self, found: &mut Findings, host: &'static Host, probe: Probe) {
        let (name, init) = (probe.title(), format!("routewatch init --host {} --check", host.id));
        let Some(probe) = probe.with_consent(&self.home) else {
            return found.fine(format!("{name}: not wrapped, and not listed as it is now; `{init}` lists it"));
        };
        found.fine(format!("{name}: measured by hooks; {}", describe(self.traffic(host, probe.name()))));
        found.measured.push((host.id, probe.name().into()));
        // Several hosts may read one project's file.
        if found.listed.iter().all(|known| known.origin != probe.origin) {
            found.listed.push(probe);
        }
    }

    fn server(&self, found: &mut Findings, target: &Target, entry: &Entry, was_wrapped: bool) {
        let (host, name) = (target.host, entry.title());
        let init = format!("routewatch init --host {}{}", host.id, if target.is_shared() { " --project" } else { "" });
        match (entry.wrapped(), target.elsewhere(entry, &self.places)) {
            (Some(wrapped), None) => {
                self.wrapped(found, target, entry, &wrapped, &init);
                // A project may name any address, so a server is asked only where `init` has asked it before.
                if was_wrapped && remote::lacks_login(&self.home, entry, target.is_shared()) == Some(true) {
                    let finding = format!("{name}: its server wants a login, and a host runs none for a wrapped entry");
                    let cure = "Run `routewatch login URL` with a `--header` for each of its headers, or `routewatch init --undo`.";
                    found.problem(finding, cure);
                }
            }
            (Some(_), Some(reason)) if was_wrapped => {
                found.problem(format!("{name}: wrapped, but {reason}"), format!("Run `{init}`, which unwraps it."))
            }
            (Some(_), Some(reason)) => found.fine(format!("{name}: wrapped, but not by this routewatch: {reason}")),
            (None, reason) if let Some(reason) = reason.or(entry.obstacle()) => {
                found.fine(format!("{name}: not wrapped: {reason}"))
            }
            _ if was_wrapped => {
                let finding =
                    format!("{name}: no longer wrapped; something has rewritten {}", self.places.show(&target.path));
                found.problem(finding, format!("Quit {}, then run `{init}`.", host.title));
            }
            _ if target.is_switched_off(entry, &self.places) => {
                found.fine(format!("{name}: not wrapped, and not started, since a host has it switched off"))
            }
            _ if !host.needs_capture()
                && target.why_left(entry, &self.places, false).is_some()
                && let Some(probe) = Probe::of(Role::Unwrapped, &target.path, target.is_shared(), entry) =>
            {
                self.by_hooks(found, host, probe)
            }
            _ if remote::address(entry).is_some() => {
                found.fine(format!("{name}: not wrapped; `{init}` wraps it, unless that would break its login"))
            }
            _ => found.fine(format!("{name}: not wrapped; `{init}` wraps it")),
        }
    }

    fn wrapped(&self, found: &mut Findings, target: &Target, entry: &Entry, wrapped: &Wrapped, init: &str) {
        let (host, name) = (target.host, entry.title());
        let traffic = self.traffic(host, &wrapped.name);
        // The user may use only one of the hosts that read the file.
        let of_readers = Vec::from_iter(target.readers.iter().filter_map(|host| self.traffic(host, &wrapped.name)));
        let has_served = of_readers.iter().any(|traffic| traffic.last_at.is_some());
        found.measured.push((host.id, wrapped.name.clone()));
        found.fine(format!("{name}: wrapped; {}", describe(traffic)));
        let mut problem = |finding: &str, cure: &str| found.problem(format!("{name}: {finding}"), cure);
        if is_missing(&wrapped.program, entry, host) {
            let finding = format!("{} is not there, so the server cannot start", printable(&wrapped.program, 200));
            problem(&finding, &format!("Run `{init}`, or give routewatch's absolute path."));
        }
        // A host that has started the server has a better PATH than the bare one.
        if !has_served
            && !wrapped.is_remote
            && let Some((first, program)) =
                target.readers.iter().find_map(|host| Some((*host, missing_program(wrapped, entry, host)?)))
            && first == host
        {
            let program = harmless_words(&[printable(&program, 200)]).concat();
            let place = if host.is_terminal { "" } else { " on the bare PATH that a host with a window may have" };
            let cure = "Give its absolute path, or set PATH in the entry's `env`.";
            problem(&format!("`{program}` is not found{place}"), cure);
        }
        if let Some(overlay) = wrapped.overlay.as_deref().filter(|path| !path.contains('$')) {
            match expand_tilde(Path::new(overlay)).map(|path| (OverlayFile::read(&path, None), path.is_absolute())) {
                Ok((Ok(_), _)) => {}
                Ok((Err(error), true)) => problem(&format!("its overlay is not applied: {error:#}"), "Correct that."),
                _ => problem("its overlay may not be found", "Give --overlay an absolute path."),
            }
        }
        let named_home = entry.variable(HOME_VARIABLE).and_then(|home| expand_tilde(Path::new(home)).ok());
        let its_home = named_home.map_or_else(|| Home::in_user_folder(&self.places.home), Home::at);
        if !folders::is_same(its_home.path(), self.home.path()) && of_readers.is_empty() {
            let finding = format!("it records into {}", self.places.show(its_home.path()));
            problem(&finding, &format!("Set {HOME_VARIABLE} to that here too."));
        }
        if host.needs_capture() && !wrapped.captures && !self.activity.hooks.contains_key(host.id) {
            problem("its turns have no words, so no rate can be seen", "Add `--capture` after `wrap` in its entry.");
        } else if wrapped.captures && traffic.is_some_and(|traffic| traffic.turns >= 5 && traffic.with_text == 0) {
            problem("the host's model never quotes the request", "Set `required = true` under [capture].");
        }
    }

    fn hooks(&self, found: &mut Findings, target: &Target, document: &Document, journal: &Journal) {
        let (host, Some(hooks)) = (target.host, target.hooks) else { return };
        let commands = hooks::commands(&document.value, hooks);
        let command = commands.iter().find_map(|command| *command).unwrap_or_default();
        let program = commands.iter().flatten().find_map(|command| shell::program_of(command));
        let is_ours = journal.hooks().next().is_some();
        let own = self.activity.traffic.iter().filter(|((id, _), _)| id.as_deref() == Some(host.id));
        let unheard = own.filter_map(|(_, traffic)| traffic.last_unheard_at).max();
        let fired = self.activity.hooks.get(host.id).copied();
        let init = format!("Run `routewatch init --host {}`.", host.id);
        if command.is_empty() && !found.measured.iter().any(|(id, _)| *id == host.id) {
            found.fine("hooks: not registered")
        } else if commands.contains(&None) {
            found.problem("hooks: not all registered, so turns without a call cannot be seen", init)
        } else if program.is_some_and(|program| Path::new(&program).is_absolute() && !Path::new(&program).exists()) {
            found.problem("hooks: they run a routewatch that is not there", init)
        } else if is_ours && shell::is_outdated(command, hooks, self.places.system == "windows") {
            found.problem("hooks: an earlier release wrote them in a form that some shells cannot run", init)
        } else if let Some(cure) = (hooks.switched_off)(&self.places, command) {
            found.problem("hooks: switched off", cure)
        } else if unheard.is_some_and(|call| fired.is_none_or(|fired| call > fired + ABANDONED)) {
            found.problem("hooks: registered, but calls come without them", host.after_init)
        } else if let Some(fired) = fired {
            found.fine(format!("hooks: fire; the last was {}", ago(fired)))
        } else {
            found.fine(format!("hooks: registered, but none has fired yet. {}", host.after_init))
        }
    }
}

/// Names the calls to a server with a catalogue that got no verdict.
pub fn unjudged_calls(found: &mut Findings, server: &str, Traffic { unlisted, listed, namesakes, .. }: &Traffic) {
    let server = printable(server, 80);
    if let Some((at, tool)) = &unlisted.latest {
        let is_mended = listed.latest.as_ref().is_some_and(|(later, _)| later > at) && listed.turns >= unlisted.turns;
        // One slip of a host's model is no problem.
        let is_slip = unlisted.turns == 1 && listed.turns > 1;
        if !is_mended && !is_slip {
            let (turns, tool) = (counted(unlisted.turns, "turn"), printable(tool, 80));
            found.problem(
                format!(
                    "{server}: {turns} called a tool that its catalogue lacks, such as `{tool}`, and got no verdict"
                ),
                "Send each tool's name as the server lists it, without a prefix. If the tool is new, run \
                 `routewatch catalog` or restart the wrapped server.",
            );
        }
    }
    if *namesakes > 0 {
        let turns = counted(namesakes, "posted turn");
        found.fine(format!(
            "{server}: {turns} got no verdict, since a call elsewhere had the name of one of its tools. \
             Give such a call its `server`, or name the host's own tool in `builtin`"
        ));
    }
}

/// When traffic last came, how many turns have words, and which rates that gives.
fn describe(traffic: Option<&Traffic>) -> String {
    let Some(traffic) = traffic else { return "no traffic yet".into() };
    let last = match traffic.last_at {
        Some(at) => format!("last traffic {}", ago(at)),
        None if traffic.turns > 0 => "nothing on the wire".into(),
        None => "no traffic yet".into(),
    };
    let rates = match (traffic.with_text, traffic.watched) {
        (0, _) => "no rates yet",
        _ if traffic.with_catalog == 0 => {
            "no rates until a host lists its tools through `wrap`, or `routewatch catalog` does"
        }
        (_, 0) => "all rates but those of misses and bypasses",
        _ => "all rates",
    };
    format!("{last}; {} of {} with text; {rates}", traffic.with_text, counted(traffic.turns, "turn"))
}

/// Where the host would find a program.
fn locate(program: &str, entry: &Entry, host: &Host) -> Option<PathBuf> {
    let own = if cfg!(windows) { entry.variable("PATH").or(entry.variable("Path")) } else { entry.variable("PATH") };
    let path = match own {
        Some(path) if !path.contains('$') => Some(path.into()),
        _ if host.is_terminal || cfg!(windows) => std::env::var_os("PATH"),
        _ => Some(BARE_PATH.into()),
    };
    which::which_in(program, path, "/").ok()
}

/// False too where only the host can tell: for a variable, or a path from its working folder.
fn is_missing(program: &str, entry: &Entry, host: &Host) -> bool {
    let is_relative = program.contains(['/', '\\']) && !Path::new(program).is_absolute();
    !program.contains('$') && !is_relative && locate(program, entry, host).is_none()
}

/// The server's program, or the interpreter that it asks `env` for, if the host would not find it.
fn missing_program(wrapped: &Wrapped, entry: &Entry, host: &Host) -> Option<String> {
    let program = wrapped.server.first()?;
    if is_missing(program, entry, host) {
        return Some(program.clone());
    }
    let script = std::fs::File::open(locate(program, entry, host)?).ok()?;
    let first_line = BufReader::new(script.take(200)).lines().next()?.ok()?;
    let interpreter =
        first_line.strip_prefix("#!/usr/bin/env ")?.split_whitespace().find(|word| !word.starts_with('-'))?;
    is_missing(interpreter, entry, host).then(|| interpreter.to_owned())
}
