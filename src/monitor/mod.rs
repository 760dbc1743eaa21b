//! The monitor: takes the spool in, replays turns and serves the metrics. All its state is in the store.

mod api;
mod batch;
pub mod daemon;
mod guard;
pub mod lacking;
pub mod lessons;
pub mod metrics;
pub mod notice;
pub mod otlp;
mod pulse;
mod queue;
pub mod replay;
mod routes;
pub mod survey;
pub mod teaching;
mod traces;

use std::future::pending;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};

use self::daemon::MonitorLock;
use self::pulse::Pulse;
use self::replay::Worker;
use self::survey::Surveys;
use crate::config::parse::Period;
use crate::config::{Home, Settings, ShadowSettings, pause};
use crate::report::commands::Commands;
use crate::report::{Report, Urgency};
use crate::shadow::ShadowError;
use crate::store::fault::{self, Fault};
use crate::store::{Filter, Store, blocks, team};
use crate::{setup, system};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A monitor that an edge started exits after this long with no server connected, no event and no request.
const IDLE_EXIT: Duration = Duration::from_secs(30 * 60);
const LONGEST_PAUSE_FOR_STORE: Duration = Duration::from_secs(2);
const EXPIRE_EVERY: Duration = Duration::from_secs(2);
const WIPING_REST: u32 = 50;
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// A connection to a machine that has vanished never fails by itself. One that is silent for this long is doubted.
const SILENCE: Duration = Duration::from_secs(10);
const LONGEST_STEP: Duration = Duration::from_secs(15 * 60);
/// How long a scrape waits for the spool to be taken in.
const FRESHEN: Duration = Duration::from_secs(2);

/// The report, with what the monitor's state adds to it, and the filter that it was made with.
pub async fn report(
    home: &Home,
    store: &Store,
    shadows: &ShadowSettings,
    filter: Filter,
    period: Period,
) -> Result<(Report, Filter)> {
    let filter = Filter { first_shadow: filter.first_shadow.or_else(|| Some(shadows.model.to_string())), ..filter };
    // A command that the reader types goes by the window in the settings, whatever flags a monitor has had.
    let window = Settings::load(home).map_or(0, |settings| settings.monitor.window);
    let mut report = Report::with_commands(store, &filter, Commands::new(&filter, period, Some(window))).await?;
    if report.servers.is_empty() && home.setup().read_dir().is_ok_and(|mut records| records.next().is_some()) {
        report.notes[0].text =
            "Your hosts are set up, and nothing has come from them yet. Restart one and ask it for something, \
            or run `routewatch init --check --import` for a report on your servers and history."
                .into();
    }
    for (problem, cure) in store.lacks_of_traces().await? {
        report.warn(format!("{problem} {cure}"));
    }
    if report.servers.iter().any(|server| server.waiting > 0) || store.backlog().await? > 0 {
        let waiting = || report.servers.iter().filter(|server| server.waiting > 0);
        let is_all_imported =
            waiting().count() > 0 && waiting().all(|server| server.waiting == server.imported_waiting);
        match store.any_shadow_problem(shadows).await? {
            Some(problem) => report.warn(format!("A shadow is paused, so turns wait: {problem}")),
            None if daemon::is_running(home) && shadows.each().any(|shadow| shadow.batch_size() > 1) => report.note(Urgency::Pressing, format!(
                "Turns go to a language model in batches, and wait up to {} for one to fill. `routewatch serve --once` sends them now.",
                humantime::format_duration(Duration::from_millis(shadows.batch_wait.unsigned_abs()))
            )),
            None if daemon::is_running(home) => report.note(
                Urgency::Pressing,
                "A turn is replayed once it has ended, which can take three minutes. `routewatch serve --once` does it now.".into()
            ),
            // History waits for no monitor, and the notes say how to have it judged.
            None if is_all_imported || report.servers.iter().all(|server| server.turns == 0) => {}
            None => report.warn("No monitor is running. `routewatch serve --once` replays the turns that wait.".into()),
        }
    }
    if let Some(problem) = daemon::state(home).and_then(|state| state.problem) {
        report.warn(format!("The monitor {problem}"));
    }
    if let Some(pause) = pause::note(home) {
        report.warn(pause);
    }
    if store.is_retention_disputed().await? {
        report.warn(
            "Monitors have had different retention settings in the last week, so the longest hold. \
            Give each the same; `routewatch serve` in a terminal then settles it for this machine."
                .into(),
        );
    }
    if let Err(full) = store.check_room().await {
        report.warn(format!("Nothing new is taken in: {}", fault::explain(&full)));
    }
    Ok((report, filter))
}

pub struct Monitor {
    home: Home,
    store: Store,
    settings: Settings,
    /// Told of each sign that somebody needs the monitor.
    needs: Notify,
    /// Held while the spool is taken in for a reader.
    freshening: Arc<Mutex<()>>,
    /// Held while posted turns are stored, so that a post waits its turn however long the one before it takes.
    posting: Mutex<()>,
    otlp_limits: traces::Limits,
    pulse: Arc<Pulse>,
    surveys: Surveys,
}

/// Runs until it is stopped. A `detached` monitor has nobody to fail to, so it works on without its port.
pub async fn run(home: &Home, lock: &MonitorLock, settings: Settings, detached: bool) -> Result<()> {
    // glibc can give an unloaded encoder's memory back only from its main heap, so the threads are made to share that.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets a limit for heaps that are yet to be made.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    if let Err(error) = setup::Journal::replace_copies(home) {
        tracing::warn!("{} may still hold copies of hosts' configs: {error:#}", home.setup().display());
    }
    let (mut signals, pulse) = (system::signals::StopSignals::listen()?, Arc::new(Pulse::default()));
    let mut stopped = std::pin::pin!(async {
        tokio::select! {
            () = pulse.beat(home, lock, settings.store.url.is_some()) => {}
            () = signals.next() => {}
        }
    });
    loop {
        let (store, team) = tokio::select! {
            opened = open(home, &settings) => opened?,
            () = &mut stopped => return Ok(()),
        };
        let monitor = Arc::new(Monitor {
            home: home.clone(),
            store,
            settings: settings.clone(),
            needs: Notify::new(),
            freshening: Arc::default(),
            posting: Default::default(),
            otlp_limits: Default::default(),
            pulse: pulse.clone(),
            surveys: Surveys::default(),
        });
        let idle = async { while timeout(IDLE_EXIT, monitor.needs.notified()).await.is_ok() {} };
        let goes_on = tokio::select! {
            failed = serve(&monitor, lock, detached) => failed.map(|()| false)?,
            () = monitor.work(team, detached) => false,
            () = monitor.until_store_is_doubted() => true,
            () = idle, if detached => false,
            () = &mut stopped => false,
        };
        if !goes_on {
            let _ = timeout(FRESHEN, monitor.push()).await;
            let _ = timeout(FRESHEN, monitor.store.leave()).await;
            return Ok(());
        }
        // A connection to a machine that has vanished does not close either.
        let _ = timeout(SILENCE, monitor.store.close()).await;
    }
}

/// Waits for a database that is down, as at a machine's start.
async fn open(home: &Home, settings: &Settings) -> Result<(Store, Vec<Worker>)> {
    let mut has_complained = false;
    loop {
        let opened = async {
            let store = Store::open(home, &settings.store).await?;
            store.adopt_spool().await?;
            let team = Worker::team(home, &store, &settings.shadow, system::before(settings.monitor.window)).await?;
            anyhow::Ok((store, team))
        };
        match opened.await {
            Err(error)
                if fault::note(home, &error)
                    || matches!(Fault::of(&error), Some(Fault::Unreachable | Fault::Locked)) =>
            {
                if !std::mem::replace(&mut has_complained, true) {
                    tracing::error!("waiting: {}", fault::explain(&error));
                }
                sleep(FIRST_PAUSE).await;
            }
            opened => return opened,
        }
    }
}

impl Monitor {
    async fn work(&self, team: Vec<Worker>, detached: bool) {
        let Self { home, store, .. } = self;
        let replaying = team.into_iter().map(async |mut worker| {
            let mut beats = self.pulse.listen();
            let step = async || {
                let is_idle = worker.step().await? == 0;
                Ok(is_idle.then(|| worker.time_to_next_batch()))
            };
            let rest = async |longest: Option<Duration>| {
                if let Some(longest) = longest {
                    let _ = timeout(longest, beats.changed()).await;
                }
            };
            repeat(home, step, rest).await
        });
        let every = |period| async move |()| sleep(period).await;
        let deletions = Notify::new();
        let expire = async || {
            if store.expire(!detached).await? {
                deletions.notify_one();
            }
            Ok(())
        };
        // The first wipe waits for no deletion, since the last monitor may have ended before it had wiped its own.
        let wipe = async || Ok((Instant::now(), store.wipe().await?));
        // Wiping reads the whole store, so a rest follows that is much longer than it took.
        let rest_from_wiping = async |(began, is_wiped): (Instant, bool)| {
            sleep((began.elapsed() * WIPING_REST).clamp(EXPIRE_EVERY, LONGEST_STEP / 2)).await;
            if is_wiped {
                deletions.notified().await;
            }
        };
        tokio::join!(
            futures_util::future::join_all(replaying),
            repeat(home, || self.take_in(), self.next_beat(Duration::ZERO)),
            repeat(home, expire, self.next_beat(EXPIRE_EVERY)),
            repeat(home, wipe, rest_from_wiping),
            repeat(home, || store.roll_up(blocks::REST), self.next_beat(EXPIRE_EVERY)),
            repeat(home, || store.forget_unused_catalogs(), every(SWEEP_EVERY)),
            repeat(home, || self.push(), every(self.push_interval())),
            self.keep_surveying(),
            self.keep_teaching(),
        );
    }

    fn push_interval(&self) -> Duration {
        Duration::from_millis(self.settings.otlp.interval.unsigned_abs())
    }

    async fn push(&self) -> Result<()> {
        otlp::push(&self.store, &self.settings, || self.surveys.latest(self.push_interval())).await
    }

    /// The page for a scrape.
    async fn metrics(&self) -> Result<String> {
        let Settings { monitor, shadow, .. } = &self.settings;
        metrics::render(&self.store, monitor.window, shadow, || self.surveys.latest(Duration::ZERO)).await
    }

    /// A rest that lasts until there may be work, and at least for a time.
    fn next_beat(&self, least: Duration) -> impl AsyncFnMut(()) + use<> {
        let mut beats = self.pulse.listen();
        async move |()| {
            if !least.is_zero() {
                sleep(least).await;
            }
            let _ = beats.changed().await;
        }
    }

    /// Returns once the store must be opened afresh. A home's own store is let go of so that it can be examined.
    /// A team's is shown this home's presence, until that gets no answer though a new connection does.
    async fn until_store_is_doubted(&self) {
        while self.store.is_shared() {
            let is_heard = timeout(SILENCE, self.store.show_presence())
                .await
                .is_ok_and(|shown| !shown.is_err_and(|error| fault::is_silence(&error)));
            if !is_heard && let Ok(Ok(fresh)) = timeout(SILENCE, Store::open(&self.home, &self.settings.store)).await {
                tracing::warn!("the connections to the store went silent, and are made afresh");
                return fresh.close().await;
            }
            sleep(Duration::from_millis(team::HEARTBEAT.unsigned_abs())).await;
        }
        let mut beats = self.pulse.listen();
        while beats.changed().await.is_ok() && !fault::is_suspect(&self.home) {}
    }

    async fn take_in(&self) -> Result<()> {
        if self.store.take_in().await? || self.store.has_connections().await? {
            self.needs.notify_one();
        }
        self.store.next_due().await.map(|due_at| self.pulse.expect_at(due_at))
    }

    /// For a reader, who is better served by the store as it is than by a long wait or by the intake's failure.
    async fn freshen(&self) {
        let freshened = async {
            let (turn, store) = (self.freshening.clone().lock_owned().await, self.store.clone());
            tokio::spawn(async move { (timeout(LONGEST_STEP, store.take_in()).await.is_ok(), turn) }).await
        };
        let _ = timeout(FRESHEN, freshened).await;
    }
}

/// Repeats a step for ever, with a rest that may depend on its outcome, and ever more slowly while it fails.
/// A failure is logged once, however often it recurs.
async fn repeat<T>(home: &Home, mut step: impl AsyncFnMut() -> Result<T>, mut rest: impl AsyncFnMut(T)) {
    let mut failure: Option<(String, Duration)> = None;
    loop {
        let hung = |_| Err(anyhow!("the store or a shadow gave no answer, so the work was begun again"));
        match timeout(LONGEST_STEP, step()).await.unwrap_or_else(hung) {
            Ok(outcome) => {
                failure = None;
                rest(outcome).await;
            }
            Err(error) => {
                fault::note(home, &error);
                let message = fault::explain(&error);
                let longest = if Fault::of(&error).is_some() { LONGEST_PAUSE_FOR_STORE } else { LONGEST_PAUSE };
                let pause = match &failure {
                    Some((last, pause)) if *last == message => (2 * *pause).min(longest),
                    _ => {
                        tracing::error!("{message}");
                        FIRST_PAUSE
                    }
                };
                failure = Some((message, pause));
                let asked = match error.downcast_ref() {
                    Some(ShadowError::Unavailable { retry_after: Some(asked), .. }) => *asked,
                    _ => pause,
                };
                sleep(asked.min(LONGEST_ASKED_PAUSE).max(pause)).await;
            }
        }
    }
}

/// Others learn of the monitor's address from a file. The monitor goes on while that cannot be written, and tries again.
async fn serve(monitor: &Arc<Monitor>, lock: &MonitorLock, detached: bool) -> Result<()> {
    let wanted = monitor.settings.monitor.listen;
    let (mut has_complained, mut is_published) = (false, false);
    let listener = loop {
        let error = match TcpListener::bind(wanted).await {
            Ok(listener) => break listener,
            Err(error) if error.kind() == ErrorKind::AddrInUse => "another program has that port".to_owned(),
            Err(error) => error.to_string(),
        };
        let problem =
            format!("cannot listen on {wanted}: {error}. Choose another address with `listen` under [monitor].");
        if !detached {
            return Err(anyhow!(problem));
        } else if !std::mem::replace(&mut has_complained, true) {
            tracing::error!("{problem}");
        }
        is_published = is_published || lock.publish(Err(problem)).is_ok();
        sleep(2 * FIRST_PAUSE).await;
    };
    let address = listener.local_addr()?;
    tracing::info!(
        "serving http://{address}/metrics, replaying with {}",
        monitor.settings.shadow.models().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    );
    let publishing = repeat(&monitor.home, async || lock.publish(Ok(address)), |()| pending());
    let (served, ()) = tokio::join!(axum::serve(listener, routes::router(monitor.clone())), publishing);
    Ok(served?)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    #[tokio::test(start_paused = true)]
    async fn a_step_that_hangs_is_begun_again() {
        let (folder, begun) = (tempfile::tempdir().unwrap(), Cell::new(0));
        let hang = async || {
            begun.set(begun.get() + 1);
            std::future::pending().await
        };
        let home = super::Home::at(folder.path());
        let _ = super::timeout(super::LONGEST_STEP * 3 / 2, super::repeat(&home, hang, async |()| {})).await;
        assert_eq!(begun.get(), 2);
    }
}
