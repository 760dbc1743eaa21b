use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use super::offer::{self, Answerer};
use super::{dialogue, first_look, print};
use crate::config::{Home, Settings, ShadowSettings, outage, pause};
use crate::hosts::{self, places::Places};
use crate::monitor::{daemon, otlp};
use crate::routing::model::text::{counted, printable};
use crate::setup::checkup::{Check, Checkup, namesake_calls, unlisted_calls};
use crate::setup::probe;
use crate::setup::{Target, shadows};
use crate::spool;
use crate::store::Store;
use crate::store::activity::Activity;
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
            print(format!("routewatch\n  ! {}\n\n1 problem.\n", fault::explain(&error)))?;
            return Ok(ExitCode::FAILURE);
        }
    };
    let checkup = Checkup::new(home.clone(), Places::here()?, store.activity().await?);
    let (checkup, mut sections) = spawn_blocking(|| checkup.of_hosts()).await??;
    sections.push(("Stored catalogues", refresh(&checkup, &settings, &store).await?));
    sections.push(("Seen, but wrapped in no config that routewatch knows", checkup.other_traffic()));
    sections.push(("Calls", calls(&checkup.activity, &store).await?));
    sections.push(("routewatch", own_checks(&home, settings, &store, &checkup).await?));

    let mut problems = 0;
    for (title, checks) in sections.iter().filter(|(_, checks)| !checks.is_empty()) {
        let line = |check: &Check| match &check.cure {
            Some(cure) => format!("  ! {}\n    {}\n", check.finding, cure.replace('\n', "\n    ")),
            None => format!("    {}\n", check.finding),
        };
        print(format!("{title}\n{}\n", checks.iter().map(line).collect::<String>()))?;
        problems += checks.iter().filter(|check| check.cure.is_some()).count();
    }
    print(if problems == 0 { "No problems.\n".into() } else { format!("{}.\n", counted(problems, "problem")) })?;
    spawn_blocking(move || offer_a_model(&home)).await??;
    Ok(ExitCode::from(u8::from(problems > 0)))
}

async fn own_checks(home: &Home, settings: Settings, store: &Store, checkup: &Checkup) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    if checkup.measured.is_empty() && checkup.activity.traffic.is_empty() {
        checks.push(Check::problem("no server is wrapped", "Run `routewatch init`."));
    }
    for (server, since) in outage::present(home) {
        let (server, since) = (printable(&server, 100), ago(since));
        let finding = format!("{server}: its proxy cannot reach it; the first failure was {since}");
        checks
            .push(Check::problem(finding, "Start that server, or correct --upstream. The proxy's log has the cause."));
    }
    checks.push(monitor(home, &settings, store).await?);
    checks.extend(storage(home, store).await?);
    for name in Settings::unknown_variables() {
        let finding = format!("{} is set, but is no setting's variable, so it does nothing", printable(&name, 100));
        let cure = "Correct its name. `retention` under [store] is ROUTEWATCH_STORE_RETENTION, and so on.";
        checks.push(Check::problem(finding, cure));
    }
    if let Err(error) = otlp::check(&settings).await {
        checks.push(Check::problem("OTLP: the push fails", format!("{error:#}")));
    }
    checks.extend(settings.shadow.hosts.iter().filter_map(|name| unknown_host(name, &checkup.activity)));
    checks.extend(spawn_blocking(move || settings.shadow.each().map(shadow).collect::<Vec<_>>()).await?);
    if let dropped @ 1.. = store.events_dropped().await? {
        let events = counted(dropped, "event");
        checks.push(Check::fine(format!(
            "{events} could not be recorded; the host's log or the monitor's has the cause"
        )));
    }
    Ok(checks)
}

fn offer_a_model(home: &Home) -> Result<()> {
    let places = Places::here()?;
    let set_up: Vec<_> = Target::all(&places, &[]).iter().map(|target| target.host).collect();
    let answerer = if dialogue::has_person() { Answerer::Person } else { Answerer::Nobody };
    if offer::language_model(home, &set_up, answerer)? { first_look::show(true, None) } else { Ok(()) }
}

/// A client or the API may give a host any name, so one that has been seen is as good as a known one.
fn unknown_host(name: &str, activity: &Activity) -> Option<Check> {
    let seen = activity.traffic.keys().filter_map(|(host, _)| host.as_deref());
    if hosts::all().map(|host| host.id).chain(seen).any(|known| known.eq_ignore_ascii_case(name)) {
        return None;
    }
    let cure = match hosts::parse(name) {
        Ok(host) => format!("Its turns have the label {}, so write that.", host.id),
        Err(known) => format!("To correct it, {known}, or a `host` that `routewatch turns --json` shows."),
    };
    let name = printable(name, 80);
    Some(Check::problem(format!("`hosts` under [shadow] names {name}, which no turn has as its host"), cure))
}

async fn calls(activity: &Activity, store: &Store) -> Result<Vec<Check>> {
    let (servers, mut checks) = (store.servers().await?, Vec::new());
    for ((_, name), traffic) in &activity.traffic {
        if servers.iter().any(|server| server.name == *name && server.catalog.is_some()) {
            checks.extend(unlisted_calls(name, traffic));
            checks.extend(namesake_calls(name, traffic));
        }
    }
    Ok(checks)
}

/// No wire shows when an unwrapped server changes its tools, so it is asked again.
async fn refresh(checkup: &Checkup, settings: &Settings, store: &Store) -> Result<Vec<Check>> {
    let mut probes = checkup.listed.clone();
    probes.retain(|probe| !settings.privacy.excludes_server(probe.name()));
    let mut checks = Vec::new();
    if !probes.is_empty() {
        crate::system::notice(format!("listing the tools of {}", counted(probes.len(), "unwrapped server")));
    }
    for (probe, listed) in probes.iter().zip(probe::run(&probes, &checkup.places, &settings.privacy).await) {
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
    let [held, limit] = [size, most].map(|bytes| bytes.div_ceil(1_000_000));
    let held = format!("store: {} holds {held} of at most {limit} MB", store.shown());
    let mut checks = vec![if size < most { Check::fine(held) } else { Check::problem(held, Fault::OverLimit.cure()) }];
    if let Err(error) = tempfile::tempfile_in(home.path()).and_then(|mut file| file.write_all(&[0; 1 << 16])) {
        let finding = format!("nothing can be recorded in {}: {error}", home.path().display());
        checks.push(Check::problem(finding, "Free some space, or check its permissions."));
    }
    if let files @ 1.. = spool::broken(&home.spool()).count() {
        let (ending, spool) = (spool::BROKEN, home.spool());
        checks.push(Check::problem(
            format!("spool: {} could not be read, as after a power cut or a full disk", counted(files, "file")),
            format!(
                "Their events are lost. Delete the .{ending} files in {}, and run no host under sudo.",
                spool.display()
            ),
        ));
    }
    for path in kept_aside(home) {
        checks.push(Check::fine(format!("a damaged store is kept as {}", path.display())));
    }
    checks.extend(pause::note(home).map(Check::fine));
    Ok(checks)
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
