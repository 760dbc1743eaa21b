use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use super::offer::{self, Answerer};
use super::{dialogue, first_look, print, writer};
use crate::config::{Home, Settings, outage, pause};
use crate::hosts::{self, places::Places};
use crate::monitor::survey::Survey;
use crate::monitor::{daemon, otlp};
use crate::routing::model::text::{counted, printable};
use crate::setup::checkup::{Checkup, Findings, unjudged_calls};
use crate::setup::{Target, probe, shadows};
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
            print(format!("routewatch\n  ! {}\n\n1 problem.\n", fault::explain(&error)))?;
            return Ok(ExitCode::FAILURE);
        }
    };
    let checkup = Checkup { home: home.clone(), places: Places::here()?, activity: store.activity().await? };
    let (mut found, checkup) = spawn_blocking(|| anyhow::Ok((checkup.hosts()?, checkup))).await??;
    refresh(&mut found, &checkup.places, &settings, &store).await?;
    checkup.other_traffic(&mut found);
    found.section("Traces");
    for (problem, cure) in store.lacks_of_traces().await? {
        found.problem(problem, cure);
    }
    found.section("Calls");
    let servers = store.servers().await?;
    for ((_, name), traffic) in &checkup.activity.traffic {
        if servers.iter().any(|server| server.name == *name && server.catalog.is_some()) {
            unjudged_calls(&mut found, name, traffic);
        }
    }
    writer::check(&mut found, &home, &settings, &store).await?;
    own_checks(&mut found, &checkup, &settings, &store).await?;

    let total = if found.problems == 0 { "No problems".into() } else { counted(found.problems, "problem") };
    print(format!("{}\n{total}.\n", found.text.trim_start()))?;
    spawn_blocking(move || offer_a_model(&home, &checkup.places)).await??;
    Ok(ExitCode::from(u8::from(found.problems > 0)))
}

async fn own_checks(found: &mut Findings, checkup: &Checkup, settings: &Settings, store: &Store) -> Result<()> {
    let Checkup { home, activity, .. } = checkup;
    found.section("routewatch");
    if found.measured.is_empty() && activity.traffic.is_empty() {
        found.problem("no server is wrapped", "Run `routewatch init`.");
    }
    for (server, since) in outage::present(home) {
        let (server, since) = (printable(&server, 100), ago(since));
        let finding = format!("{server}: its proxy cannot reach it; the first failure was {since}");
        found.problem(finding, "Start that server, or correct --upstream. The proxy's log has the cause.");
    }
    monitor(found, home, settings, store.backlog().await?).await;
    storage(found, home, store).await?;
    waiting_findings(found, home, settings, store).await;
    for name in Settings::unknown_variables() {
        let finding = format!("{} is set, but is no setting's variable, so it does nothing", printable(&name, 100));
        found.problem(finding, "Correct its name. `retention` under [store] is ROUTEWATCH_STORE_RETENTION, and so on.");
    }
    if let Err(error) = otlp::check(settings).await {
        found.problem("OTLP: the push fails", error);
    }
    // A client or the API may give a host any name, so one that has been seen is as good as a known one.
    let seen = activity.traffic.keys().filter_map(|(host, _)| host.as_deref());
    let known: Vec<&str> = hosts::all().map(|host| host.id).chain(seen).collect();
    for name in settings.shadow.hosts.iter().filter(|name| !known.iter().any(|id| id.eq_ignore_ascii_case(name))) {
        let cure = match hosts::parse(name) {
            Ok(host) => format!("Its turns have the label {}, so write that.", host.id),
            Err(known) => format!("To correct it, {known}, or a `host` that `routewatch turns --json` shows."),
        };
        let name = printable(name, 80);
        found.problem(format!("`hosts` under [shadow] names {name}, which no turn has as its host"), cure);
    }
    for shadow in settings.shadow.each() {
        let (model, turns, sees_all) = (shadow.model.clone(), offer::whose_turns(&shadow.hosts), shadow.may_see(None));
        match spawn_blocking(move || shadows::try_out(&shadow)).await? {
            Ok(()) if sees_all => found.fine(format!("shadow: {model} answers")),
            Ok(()) => found.fine(format!("shadow: {model} answers, and gets {turns}")),
            Err(error) => found.problem("shadow: does not work", error),
        }
    }
    if let dropped @ 1.. = store.events_dropped().await? {
        let events = counted(dropped, "event");
        found.fine(format!("{events} could not be recorded; the host's log or the monitor's has the cause"));
    }
    Ok(())
}

/// A finding is about a server, and no problem with the setup.
async fn waiting_findings(found: &mut Findings, home: &Home, settings: &Settings, store: &Store) {
    match Survey::make(home, store, settings).await.map(|survey| survey.findings.len()) {
        Ok(0) => found.fine("findings: none waiting"),
        Ok(count) => found.fine(format!("findings: {count} waiting; run `routewatch report`")),
        Err(error) => found.problem("findings: the report cannot be made", error),
    }
}

fn offer_a_model(home: &Home, places: &Places) -> Result<()> {
    let set_up: Vec<_> = Target::all(places, &[]).iter().map(|target| target.host).collect();
    let answerer = if dialogue::has_person() { Answerer::Person } else { Answerer::Nobody };
    if offer::language_model(home, &set_up, answerer)? { first_look::show(true, None) } else { Ok(()) }
}

/// No wire shows when an unwrapped server changes its tools, so it is asked again.
async fn refresh(found: &mut Findings, places: &Places, settings: &Settings, store: &Store) -> Result<()> {
    found.section("Stored catalogues");
    let mut probes = found.listed.clone();
    probes.retain(|probe| !settings.privacy.excludes_server(probe.name()));
    if !probes.is_empty() {
        crate::system::notice(format!("listing the tools of {}", counted(probes.len(), "unwrapped server")));
    }
    for (probe, listed) in probes.iter().zip(probe::run(&probes, places, &settings.privacy).await) {
        let name = probe.title();
        match listed {
            Ok(listed) if store.add_catalog(&listed).await? => {
                found.fine(format!("{name}: was stale, and has been refreshed"))
            }
            Ok(_) => found.fine(format!("{name}: up to date")),
            Err(error) => found.problem(format!("{name}: may be stale"), error),
        }
    }
    Ok(())
}

async fn storage(found: &mut Findings, home: &Home, store: &Store) -> Result<()> {
    let (size, most) = store.size().await?;
    let [held, limit] = [size, most].map(|bytes| bytes.div_ceil(1_000_000));
    let held = format!("store: {} holds {held} of at most {limit} MB", store.shown());
    if size < most {
        found.fine(held);
    } else {
        found.problem(held, Fault::OverLimit.cure());
    }
    if let Err(error) = tempfile::tempfile_in(home.path()).and_then(|mut file| file.write_all(&[0; 1 << 16])) {
        let finding = format!("nothing can be recorded in {}: {error}", home.path().display());
        found.problem(finding, "Free some space, or check its permissions.");
    }
    if let files @ 1.. = spool::broken(&home.spool()).count() {
        let (ending, spool) = (spool::BROKEN, home.spool().display().to_string());
        found.problem(
            format!("spool: {} could not be read, as after a power cut or a full disk", counted(files, "file")),
            format!("Their events are lost. Delete the .{ending} files in {spool}, and run no host under sudo."),
        );
    }
    for path in kept_aside(home) {
        found.fine(format!("a damaged store is kept as {}", path.display()));
    }
    if let Some(note) = pause::note(home) {
        found.fine(note);
    }
    Ok(())
}

async fn monitor(found: &mut Findings, home: &Home, settings: &Settings, backlog: i64) {
    let (waiting, log) = (counted(backlog, "turn"), home.monitor_log());
    match daemon::state(home) {
        Some(state) if state.format < crate::store::FORMAT => found.problem(
            "monitor: is an older release, which cannot use the store",
            "Run `routewatch stop`, and start it again.",
        ),
        Some(daemon::State { problem: Some(problem), .. }) => {
            found.problem("monitor: runs, but serves no metrics", format!("It {problem}"))
        }
        Some(daemon::State { address: Some(address), .. }) if tokio::net::TcpStream::connect(address).await.is_ok() => {
            found.fine(format!("monitor: serves http://{address}/metrics; {waiting} waiting"))
        }
        Some(_) => {
            found.problem("monitor: does not answer", format!("Run `routewatch stop`, and read {}.", log.display()))
        }
        None if daemon::is_running(home) => {
            found.fine(format!("monitor: is starting; if that lasts, read {}", log.display()))
        }
        None if backlog > 0 => found.problem(
            format!("monitor: not running, with {waiting} waiting"),
            "Run `routewatch serve`, or `routewatch serve --once`.",
        ),
        None if settings.monitor.autostart => {
            found.fine("monitor: not running; a wrapped server starts it with its next traffic")
        }
        None => found.fine("monitor: not running, and `autostart` is off; `routewatch serve` runs it"),
    }
}
