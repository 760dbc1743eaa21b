//! The monitor: takes the spool in, replays turns and serves the metrics. All its state is in the store.

mod api;
mod batch;
pub mod daemon;
mod guard;
pub mod metrics;
pub mod replay;
mod routes;

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::time::sleep;

use self::daemon::Seat;
use self::replay::Worker;
use crate::config::{Home, Settings, ShadowSettings};
use crate::report::Report;
use crate::routing::{MINUTE, Millis};

use crate::shadow::ShadowError;
use crate::store::{Filter, Store};
use crate::system;

const TICK: Duration = Duration::from_millis(250);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A monitor that an edge started exits after this long with no server connected, no event and no request.
const IDLE_EXIT: Millis = 30 * MINUTE;

/// The report, with what the monitor's state adds to it, and the filter that it was made with.
pub async fn report(home: &Home, store: &Store, shadows: &ShadowSettings, filter: Filter) -> Result<(Report, Filter)> {
    let filter = Filter { first_shadow: Some(shadows.model.to_string()), ..filter };
    let mut report = Report::build(store, &filter).await?;
    if report.servers.iter().any(|server| server.waiting > 0) || store.backlog().await? > 0 {
        report.notes.push(match store.any_shadow_problem(shadows).await? {
            Some(problem) => format!("A shadow is paused, so turns wait: {problem}"),
            None if daemon::is_running(home) => {
                "A turn is replayed once it has ended, which can take three minutes. `routewatch serve --once` does it now.".into()
            }
            None => "No monitor is running. `routewatch serve --once` replays the turns that wait.".into(),
        });
    }
    report
        .notes
        .extend(daemon::state(home).and_then(|state| state.problem).map(|problem| format!("The monitor {problem}")));
    Ok((report, filter))
}

pub struct Monitor {
    home: Home,
    store: Store,
    settings: Settings,
    last_needed: AtomicI64,
}

/// Runs until it is stopped. A `detached` monitor has nobody to fail to, so it works on without its port.
pub async fn run(home: &Home, seat: &Seat, settings: Settings, detached: bool) -> Result<()> {
    let store = Store::open(home).await?;
    let team = Worker::team(home, &store, &settings.shadow).await?;
    let replaying = team.iter().map(|worker| repeat(async || Ok(worker.step().await? > 0)));
    let mut signals = system::signals::StopSignals::listen()?;
    let monitor = Arc::new(Monitor { home: home.clone(), store, settings, last_needed: system::now().into() });
    tokio::select! {
        failed = serve(monitor.clone(), seat, detached) => failed,
        () = repeat(async || monitor.take_in().await) => Ok(()),
        _ = futures_util::future::join_all(replaying) => Ok(()),
        () = monitor.until_unwanted(seat, detached) => Ok(()),
        () = signals.next() => Ok(()),
    }
}

impl Monitor {
    fn is_needed(&self) {
        self.last_needed.store(system::now(), Ordering::Relaxed);
    }

    async fn take_in(&self) -> Result<bool> {
        if self.store.take_in().await? || self.store.has_connections().await? {
            self.is_needed();
        }
        Ok(false)
    }

    async fn until_unwanted(&self, seat: &Seat, detached: bool) {
        let is_idle = || detached && system::now() - self.last_needed.load(Ordering::Relaxed) > IDLE_EXIT;
        while !seat.is_revoked() && !is_idle() {
            sleep(TICK).await;
        }
    }
}

/// Repeats a step for ever: at once while it says that it has more to do, and ever more slowly while it fails.
/// A failure is logged once, however often it recurs.
async fn repeat(step: impl AsyncFn() -> Result<bool>) {
    let mut failure: Option<(String, Duration)> = None;
    loop {
        match step().await {
            Ok(has_more) => {
                failure = None;
                if !has_more {
                    sleep(TICK).await;
                }
            }
            Err(error) => {
                let message = format!("{error:#}");
                let recurred = failure.take().filter(|(last, _)| *last == message);
                if recurred.is_none() {
                    tracing::error!("{message}");
                }
                let pause = recurred.map_or(4 * TICK, |(_, pause)| (2 * pause).min(LONGEST_PAUSE));
                failure = Some((message, pause));
                let asked = if let Some(ShadowError::Busy(_, wait)) = error.downcast_ref() { *wait } else { pause };
                sleep(asked.min(LONGEST_ASKED_PAUSE).max(pause)).await;
            }
        }
    }
}

async fn serve(monitor: Arc<Monitor>, seat: &Seat, detached: bool) -> Result<()> {
    let wanted = monitor.settings.monitor.listen;
    let mut has_complained = false;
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
            seat.publish(Err(problem))?;
        }
        sleep(8 * TICK).await;
    };
    let address = listener.local_addr()?;
    seat.publish(Ok(address))?;
    tracing::info!(
        "serving http://{address}/metrics, replaying with {}",
        monitor.settings.shadow.models().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    );
    Ok(axum::serve(listener, routes::router(monitor)).await?)
}
