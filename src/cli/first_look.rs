//! What `init` can show before any host has been restarted: the servers' tools, and a report on the hosts' histories.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};

use super::dialogue::paragraph;
use super::offer::{daily_limit, roughly};
use super::{block_on, open, print, writer};
use crate::config::parse::Period;
use crate::config::{Home, Settings, ShadowSettings};
use crate::hosts::places::Places;
use crate::hosts::transcripts;
use crate::monitor;
use crate::monitor::replay::{self, Worker};
use crate::monitor::teaching::Teacher;
use crate::routing::Millis;
use crate::routing::model::text::counted;
use crate::setup::probe::{self, Probe, Role};
use crate::store::{Filter, Store};
use crate::system::{self, notice, timestamp};

/// A language model starts on this many of the latest turns if the window has fewer.
const FEWEST_TURNS: usize = 200;
/// A language model starts on fewer turns where they would take more requests than this, so that nobody waits long.
const MOST_REQUESTS: u64 = 15;

/// Stores the servers' catalogues, and returns the entries that did not give one.
pub fn list(home: &Home, places: &Places, mut probes: Vec<Probe>) -> Result<Vec<(PathBuf, Vec<String>)>> {
    let Settings { privacy, store, .. } = Settings::load(home)?;
    probes.retain(|probe| probe.role == Role::ToWrap || !privacy.excludes_server(probe.name()));
    print(format!("Starting {}.\n", counted(probes.len(), "server")))?;
    block_on(async {
        let (store, mut failed) = (Store::current(home, &store).await?, Vec::new());
        for (probe, listed) in probes.iter().zip(probe::run(&probes, places, &privacy).await) {
            let outcome = match listed {
                Ok(listed) => {
                    if !privacy.excludes_server(probe.name()) {
                        store.add_catalog(&listed).await?;
                    }
                    if listed.is_unwrapped {
                        probe.note_consent(home, places)?;
                    }
                    format!("lists {}", counted(listed.catalog.tools().len(), "tool"))
                }
                Err(error) => {
                    failed.push(probe.origin.clone());
                    format!("stays as it is: {}", format!("{error:#}").replace('\n', "\n  "))
                }
            };
            print(format!("  {} {outcome}\n", probe.title()))?;
        }
        print("\n").map(|()| failed)
    })
}

pub fn has_history(places: &Places) -> bool {
    transcripts::default_folders(places).iter().any(|folder| !transcripts::files_in(folder).is_empty())
}

/// Shows the report, after having the shadows judge the stored turns if `judges`. It reaches back to the `oldest`
/// turn of an import, since what each server is used for needs no verdict.
pub fn show(judges: bool, oldest: Option<Millis>) -> Result<()> {
    block_on(async {
        print("\n")?;
        let (home, settings, store) = open().await?;
        if judges && let Err(error) = teach(&home, &store, &settings).await {
            notice(format!("{error:#}"));
        }
        let Settings { shadow, monitor, .. } = settings;
        let window = system::before(monitor.window);
        let oldest = oldest.map_or(window, |oldest| oldest.min(window));
        let outcome = if judges { judge(&home, &store, &shadow, window, oldest).await } else { Ok((oldest, None)) };
        let outcome = outcome.inspect_err(|error| notice(format!("not all turns have been judged: {error:#}")));
        let (since, rest) = outcome.unwrap_or((oldest, None));
        let period = if since == window { Period::Last(monitor.window) } else { Period::From(since) };
        print(monitor::report(&home, &store, &shadow, Filter { since, ..Filter::default() }, period).await?.0)?;
        rest.map_or(Ok(()), |rest| print(format!("\n{rest}")))
    })
}

/// The examples come before the judging, so that the first report has the good of them.
async fn teach(home: &Home, store: &Store, settings: &Settings) -> Result<()> {
    let Some(mut teacher) = Teacher::new(home, store, &settings.shadow) else { return Ok(()) };
    let Some(cost) = writer::cost(store, &teacher.writer, settings).await? else { return Ok(()) };
    paragraph(&format!("{} is writing examples: {cost}.", teacher.writer.model))?;
    teacher.teach().await?;
    print(format!("It wrote them for {}.\n\n", counted(teacher.taught, "tool")))
}

/// Local shadows judge the turns since `oldest`, and `window` is when the window begins. Returns when the report should
/// begin, and what to say of the turns that a language model has not read.
async fn judge(
    home: &Home,
    store: &Store,
    shadows: &ShadowSettings,
    window: Millis,
    oldest: Millis,
) -> Result<(Millis, Option<String>)> {
    let Some(language) = shadows.each().find(|shadow| shadow.model.provider().is_some()) else {
        return replay::work_off(home, store, shadows, oldest).await.map(|_| (oldest, None));
    };
    store.take_in().await?;
    store.settle(Millis::MAX).await?;
    let turns = store.hosts_and_times().await?;
    let seen = turns.iter().filter(|(host, _)| language.may_see(host.as_deref()));
    let times: Vec<Millis> = seen.map(|(_, at)| *at).collect();
    let since = start_of(home, store, &language, window, &times).await?;
    let oldest = oldest.min(store.shelve_imports(since).await?);

    let mut team = Worker::team(home, store, shadows, since).await?;
    let work = team.iter_mut().zip(shadows.each()).map(|(worker, shadow)| drain(worker, shadow));
    let mut outcomes = join_all(work).await;
    drop(team);
    for local in shadows.models().filter(|model| model.provider().is_none() && oldest < since) {
        let filter = Filter { since: oldest, ..Filter::default() };
        outcomes.push(Worker::for_stored(home, store, shadows, local.clone(), filter)?.drain(drop).await.map(drop));
    }
    store.settle_verdicts(Millis::MAX).await?;
    store.roll_up(0).await?;
    for error in outcomes.into_iter().filter_map(Result::err) {
        notice(format!("not all turns have been judged: {error:#}"));
    }
    if store.shadow_problem(&language.model.to_string()).await? != Some(None) {
        return Ok((oldest, None));
    }
    let older = times.iter().filter(|at| **at < since).count();
    let Some(first) = times.last().filter(|at| **at < since) else { return Ok((oldest.min(since), None)) };
    let (older, day) = (counted(older, "older turn"), &timestamp(*first)[..10]);
    let rest = format!(
        "{0} has not read {older}. To have them judged too:\n  routewatch replay --since {day} --model {0}\n",
        language.model
    );
    Ok((oldest.min(*first), Some(rest)))
}

/// Where a language model starts, among the `times` of the turns that it may see, which are the latest first.
async fn start_of(
    home: &Home,
    store: &Store,
    language: &ShadowSettings,
    window: Millis,
    times: &[Millis],
) -> Result<Millis> {
    let in_window = times.partition_point(|at| *at >= window);
    let mut count = in_window.max(FEWEST_TURNS).min(times.len());
    while count > 0 {
        let since = if count == in_window { window } else { times[count - 1] };
        let filter = Filter { since, ..Filter::default() };
        let mut worker = Worker::for_stored(home, store, language, language.model.clone(), filter)?;
        let requests = worker.estimate(None).await?.requests;
        if requests <= MOST_REQUESTS || count == 1 {
            return Ok(since);
        }
        count = (count * MOST_REQUESTS as usize / requests as usize).max(1);
    }
    Ok(window)
}

/// For a language model, this says what will be sent and shows how far it is.
async fn drain(worker: &mut Worker, shadow: ShadowSettings) -> Result<()> {
    let mut bar = ProgressBar::hidden();
    if shadow.model.provider().is_some() {
        worker.catch_up().await?;
        let estimate = worker.estimate(None).await?;
        if estimate.turns > 0 {
            paragraph(&format!(
                "Sending {} to {}: about {} and {} tokens. It uses {}.\n",
                counted(estimate.turns, "turn"),
                shadow.model,
                counted(estimate.requests, "request"),
                roughly(estimate.tokens()),
                daily_limit(&shadow)
            ))?;
            bar = ProgressBar::new(worker.backlog().await?);
            bar.set_style(ProgressStyle::with_template("{bar:30} {percent}% after {elapsed}")?);
            bar.enable_steady_tick(Duration::from_secs(1));
        }
    }
    let outcome = worker.drain(|turns| bar.inc(turns as u64)).await;
    bar.finish_and_clear();
    outcome.map(drop)
}
