use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::offer::{self, Answerer};
use super::{dialogue, first_look, print};
use crate::config::pause;
use crate::config::{Home, Settings, ShadowSettings, outage};
use crate::hosts::{self, places::Places};
use crate::monitor::{daemon, otlp};
use crate::routing::model::text::{counted, printable};
use crate::setup::checkup::{Check, Checkup, describe, namesake_calls, unlisted_calls};
use crate::setup::probe::{self, Probe};
use crate::setup::{Target, shadows};
use crate::spool;
use crate::store::Store;
use crate::store::fault::{self, Fault};
use crate::store::purge::kept_aside;
use crate::system::ago;

/// Exits with 1 if it finds a problem.
pub async fn run() -> Result<ExitCode> {
    let home = Home::locate()?;
    let opened = async {
        let settings = Settings::load(&home).context("the settings cannot be read, so nothing is recorded")?;
        anyhow::Ok((Store::current(&home, &settings.store).await?, settings))
    };
    let (store, settings) = match opened.await {
        Ok(opened) => opened,
        Err(error) => {
            fault::note(&home, &error);
            return print(format!("routewatch\n  ! {}\n\n1 problem.\n", fault::explain(&error)))
                .map(|()| ExitCode::FAILURE);
        }
    };
    let (mut sections, mut own) = (Vec::new(), Vec::new());
    if !add_hosts(&home, &settings, &store, &mut sections).await? {
        own.push(Check::problem("no server is wrapped", "Run `routewatch init`."));
    }
    own.extend(outage::present(&home).into_iter().map(|(server, since)| {
        Check::problem(
            format!("{}: its proxy cannot reach it; the first failure was {}", printable(&server, 100), ago(since)),
            "Start that server, or correct --upstream. The proxy's log has the cause.",
        )
    }));
    own.push(monitor(&home, &settings, &store).await?);
    own.extend(storage(&home, &store).await?);
    let unknown = |name: String| {
        let finding = format!("{} is set, but is no setting's variable, so it does nothing", printable(&name, 100));
        Check::problem(finding, "Correct its name. `retention` under [store] is ROUTEWATCH_STORE_RETENTION, and so on.")
    };
    own.extend(Settings::unknown_variables(&home).into_iter().map(unknown));
    own.extend(
        otlp::check(&settings).await.err().map(|error| Check::problem("OTLP: the push fails", format!("{error:#}"))),
    );
    own.extend(unknown_hosts(&settings.shadow, &store).await?);
    own.extend(tokio::task::spawn_blocking(move || settings.shadow.each().map(shadow).collect::<Vec<_>>()).await?);
    if let dropped @ 1.. = store.events_dropped().await? {
        own.push(Check::fine(format!(
            "{} could not be recorded; the host's log or the monitor's has the cause",
            counted(dropped, "event")
        )));
    }
    sections.push(("routewatch", own));

    for (title, checks) in sections.iter().filter(|(_, checks)| !checks.is_empty()) {
        let line = |check: &Check| match &check.cure {
            Some(cure) => format!("  ! {}\n    {}\n", check.finding, cure.replace('\n', "\n    ")),
            None => format!("    {}\n", check.finding),
        };
        print(format!("{title}\n{}\n", checks.iter().map(line).collect::<String>()))?;
    }
    let problems = sections.iter().flat_map(|(_, checks)| checks).filter(|check| check.cure.is_some()).count();
    print(if problems == 0 { "No problems.\n".into() } else { format!("{}.\n", counted(problems, "problem")) })?;
    tokio::task::spawn_blocking(move || offer_a_model(&home)).await??;
    Ok(ExitCode::from(u8::from(problems > 0)))
}

fn offer_a_model(home: &Home) -> Result<()> {
    let places = Places::here()?;
    let set_up: Vec<_> = Target::all(&places, &[]).iter().map(|target| target.host).collect();
    let answerer = if dialogue::has_person() { Answerer::Person } else { Answerer::Nobody };
    if offer::language_model(home, &set_up, answerer)? { first_look::show(true, None) } else { Ok(()) }
}

/// A client or the API may give a host any name, so one that has been seen is as good as a known one.
async fn unknown_hosts(settings: &ShadowSettings, store: &Store) -> Result<Vec<Check>> {
    let mut unknown: Vec<&String> = settings.hosts.iter().collect();
    unknown.retain(|name| hosts::find(&name.to_lowercase()).is_none());
    if !unknown.is_empty() {
        for seen in store.activity().await?.traffic.into_keys().filter_map(|(host, _)| host) {
            unknown.retain(|name| !name.eq_ignore_ascii_case(&seen));
        }
    }
    let problem = |name: &String| {
        let cure = match hosts::parse(name) {
            Ok(host) => format!("Its turns have the label {}, so write that.", host.id),
            Err(known) => format!("To correct it, {known}, or a `host` that `routewatch turns --json` shows."),
        };
        Check::problem(
            format!("`hosts` under [shadow] names {}, which no turn has as its host", printable(name, 80)),
            cure,
        )
    };
    Ok(unknown.into_iter().map(problem).collect())
}

/// Returns whether any server is wrapped.
async fn add_hosts(
    home: &Home,
    settings: &Settings,
    store: &Store,
    sections: &mut Vec<(&'static str, Vec<Check>)>,
) -> Result<bool> {
    let mut checkup = Checkup::new(home.clone(), Places::here()?, store.activity().await?);
    let check_each = move || {
        let targets = Target::all(&checkup.places, &[]);
        let sections = hosts::all().map(|host| Ok((host.title, checkup.host(host, &targets)?)));
        sections.collect::<Result<Vec<_>>>().map(|sections| (checkup, sections))
    };
    let (mut checkup, of_hosts) = tokio::task::spawn_blocking(check_each).await??;
    sections.extend(of_hosts);
    checkup.listed.retain(|probe| !settings.privacy.excludes_server(probe.name()));
    sections.push(("Stored catalogues", refresh(&checkup.listed, &checkup.places, settings, store).await?));
    let activity = &checkup.activity;
    let is_listed = |host: Option<&str>, server: &str| {
        checkup.measured.iter().any(|(id, name)| host.is_none_or(|host| host == *id) && name == server)
    };
    let unlisted = activity.traffic.iter().filter(|((host, server), _)| !is_listed(host.as_deref(), server));
    let other = |((host, server), traffic): (&(Option<String>, String), _)| {
        Check::fine(format!(
            "{} from {}: {}",
            printable(server, 80),
            printable(host.as_deref().unwrap_or("an unnamed host"), 80),
            describe(Some(traffic))
        ))
    };
    sections.push(("Seen, but wrapped in no config that routewatch knows", unlisted.map(other).collect()));
    let mut catalogued = store.servers().await?;
    catalogued.retain(|server| server.catalog.is_some());
    let traffic = activity.traffic.iter().filter(|((_, name), _)| catalogued.iter().any(|server| server.name == *name));
    sections.push((
        "Calls",
        traffic
            .flat_map(|((_, server), traffic)| [unlisted_calls(server, traffic), namesake_calls(server, traffic)])
            .flatten()
            .collect(),
    ));
    Ok(!checkup.measured.is_empty() || !activity.traffic.is_empty())
}

/// No wire shows when an unwrapped server changes its tools, so it is asked again.
async fn refresh(probes: &[Probe], places: &Places, settings: &Settings, store: &Store) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    if !probes.is_empty() {
        crate::system::notice(format!("listing the tools of {}", counted(probes.len(), "unwrapped server")));
    }
    for (probe, listed) in probes.iter().zip(probe::run(probes, places, &settings.privacy).await) {
        let name = probe.title();
        checks.push(match listed {
            Ok(listed) if store.add_catalog(&listed).await? => {
                Check::fine(format!("{name}: was stale, and has been refreshed"))
            }
            Ok(_) => Check::fine(format!("{name}: up to date")),
            Err(error) => Check::problem(format!("{name}: may be stale"), format!("{error:#}")),
        });
    }
    Ok(checks)
}

async fn storage(home: &Home, store: &Store) -> Result<Vec<Check>> {
    let (size, most) = store.size().await?;
    let held = format!(
        "store: {} holds {} of at most {} MB",
        store.shown(),
        size.div_ceil(1_000_000),
        most.div_ceil(1_000_000)
    );
    let room = if size < most { Check::fine(held) } else { Check::problem(held, Fault::OverLimit.cure()) };
    let aside =
        kept_aside(home).into_iter().map(|path| Check::fine(format!("a damaged store is kept as {}", path.display())));
    let unreadable = Some(spool::broken(&home.spool()).count()).filter(|files| *files > 0).map(|files| {
        let cure = format!(
            "Their events are lost. Delete the .{} files in {}, and run no host under sudo.",
            spool::BROKEN,
            home.spool().display()
        );
        Check::problem(
            format!("spool: {} could not be read, as after a power cut or a full disk", counted(files, "file")),
            cure,
        )
    });
    let unwritable =
        tempfile::tempfile_in(home.path()).and_then(|mut file| file.write_all(&[0; 1 << 16])).err().map(|error| {
            Check::problem(
                format!("nothing can be recorded in {}: {error}", home.path().display()),
                "Free some space, or check its permissions.",
            )
        });
    Ok(std::iter::once(room)
        .chain(unwritable)
        .chain(unreadable)
        .chain(aside)
        .chain(pause::note(home).map(Check::fine))
        .collect())
}

async fn monitor(home: &Home, settings: &Settings, store: &Store) -> Result<Check> {
    let backlog = store.backlog().await?;
    let log = home.monitor_log();
    Ok(match daemon::state(home) {
        Some(state) if state.format < crate::store::FORMAT => Check::problem(
            "monitor: is an older release, which cannot use the store",
            "Run `routewatch stop`, and start it again.",
        ),
        Some(daemon::State { problem: Some(problem), .. }) => {
            Check::problem("monitor: runs, but serves no metrics", format!("It {problem}"))
        }
        Some(daemon::State { address: Some(address), .. }) if tokio::net::TcpStream::connect(address).await.is_ok() => {
            Check::fine(format!("monitor: serves http://{address}/metrics; {} waiting", counted(backlog, "turn")))
        }
        Some(_) => {
            Check::problem("monitor: does not answer", format!("Run `routewatch stop`, and read {}.", log.display()))
        }
        None if backlog > 0 => Check::problem(
            format!("monitor: not running, with {} waiting", counted(backlog, "turn")),
            "Run `routewatch serve`, or `routewatch serve --once`.",
        ),
        None if settings.monitor.autostart => {
            Check::fine("monitor: not running; a wrapped server starts it with its next traffic")
        }
        None => Check::fine("monitor: not running, and `autostart` is off; `routewatch serve` runs it"),
    })
}

fn shadow(settings: ShadowSettings) -> Check {
    match shadows::try_out(&settings) {
        Ok(()) if !settings.may_see(None) => {
            Check::fine(format!("shadow: {} answers, and gets {}", settings.model, offer::whose_turns(&settings.hosts)))
        }
        Ok(()) => Check::fine(format!("shadow: {} answers", settings.model)),
        Err(error) => Check::problem("shadow: does not work", format!("{error:#}")),
    }
}
