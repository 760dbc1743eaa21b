//! `proxy`: relays HTTP between any number of callers and one upstream server.
//!
//! `listener` hands each connection to a thread, where `connection` serves it and `relay` forwards its requests through
//! `pool`. What the relay copies goes as `notes` to the observer's thread, where `exchanges` reads the bodies and
//! `callers` keeps a tap for each caller. There is one queue for all threads, and bytes enter it before they are
//! forwarded, so a caller's events stay in order.

mod admin;
mod body;
mod body_reader;
mod budget;
mod callers;
pub(super) mod coding;
mod connection;
mod exchanges;
mod gate;
mod listener;
mod log;
mod login;
mod message;
mod metrics;
pub mod names;
mod notes;
mod pool;
mod pump;
mod refusal;
mod relay;
pub mod rewrite;
mod sender;
mod shared;
mod socket;
mod timings;
mod upstream;
mod visit;
mod workers;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use self::admin::Admin;
use self::budget::Budget;
use self::connection::Service;
use self::exchanges::Exchanges;
use self::gate::Gate;
pub use self::gate::Limits;
use self::listener::{accept, bind};
use self::log::{Complaints, Log};
use self::metrics::Metrics;
use self::names::Names;
use self::notes::Notes;
use self::shared::Shared;
use self::upstream::Upstream;
use self::workers::Workers;
use super::observer;
use super::queue::Queue;
use super::recorder::Recording;
use super::remote::Remote;
use super::rewriter::Rewriter;
use crate::system::signals::StopSignals;
use crate::system::{self, notice};

/// Just under the time that Kubernetes allows.
const LONGEST_DRAIN: Duration = Duration::from_secs(25);
const TIDY_EVERY: Duration = Duration::from_secs(5);
/// After this much silence TCP checks that a peer is still there. Nothing else ends an idle stream.
const KEEPALIVE: Duration = Duration::from_secs(60);
const USUAL_CONNECTIONS: usize = 10_000;
/// The memory for all requests, and for all replies, that are held for the rewriter.
const HELD_CALLS: usize = 64 << 20;
const HELD_LISTS: usize = 256 << 20;

pub struct Options {
    pub listen: SocketAddr,
    pub admin: Option<SocketAddr>,
    pub remote: Remote,
    pub names: Names,
    pub limits: Limits,
    pub threads: usize,
    pub has_access_log: bool,
}

/// The limit on connections: the one that was asked for, or the usual one as far as the system allows.
pub fn connection_limit(wanted: Option<usize>, threads: usize) -> Result<usize> {
    let own_files = 32 + 4 * threads + listener::MOST_REFUSALS + admin::MOST_CONNECTIONS;
    // A caller's connection takes another to the upstream.
    let possible = (system::allow_many_open_files().saturating_sub(own_files) / 2).max(1);
    let cure = "Raise the hard limit on open files (`ulimit -Hn`) for more";
    ensure!(wanted.is_none_or(|wanted| wanted <= possible), "--max-connections can be at most {possible} here. {cure}");
    Ok(wanted.unwrap_or(possible.min(USUAL_CONNECTIONS)))
}

pub fn proxy(options: Options, rewriter: Option<Rewriter>, recording: Recording) -> Result<()> {
    let (queue, metrics) = (Arc::new(Queue::default()), Arc::new(Metrics::new(&recording.server)?));
    let (stderr, _stderr_thread) = Log::start(std::io::stderr(), |_, _| {})?;
    let (lost_lines, complaints) = (metrics.log_lines_dropped.clone(), Complaints::new(stderr.clone()));
    let on_loss = move |lines: usize, error| {
        lost_lines.inc_by(lines as u64);
        complaints.make("log", || format!("cannot write the access log: {error}. Calls are still relayed."));
    };
    let (access_log, _stdout_thread) =
        options.has_access_log.then(|| Log::start(std::io::stdout(), on_loss)).transpose()?.unzip();
    let trial = rewriter.as_ref().and_then(|rewriter| rewriter.trial.clone());
    let shared = Arc::new(Shared {
        gate: Gate::new(options.limits, Some(metrics.turned_away.clone())),
        upstream: Upstream::new(options.remote)?,
        names: options.names,
        rewriter: rewriter.map(Arc::new),
        held_calls: Budget::new(HELD_CALLS),
        held_lists: Budget::new(HELD_LISTS),
        notes: Notes::new(queue.clone(), &metrics),
        metrics: metrics.clone(),
        complaints: Complaints::new(stderr),
        access_log,
        awaited: 0.into(),
        streams_end: Default::default(),
        upstream_is_down: false.into(),
        has_stopped: false.into(),
    });
    let runtime = workers::runtime(&shared)?;
    let entered = runtime.enter();
    let (listener, signals) = (bind(options.listen, "--listen")?, StopSignals::listen()?);
    let admin_listener = options.admin.map(|address| bind(address, "--admin")).transpose()?;
    let remote = &shared.upstream.remote;
    let path = if remote.shown() == remote.public() { remote.0.path() } else { "/" };
    notice(format!("relaying http://{}{path} to {}", listener.local_addr()?, remote.shown()));
    if let Some(listener) = admin_listener {
        let (address, shared) = (listener.local_addr()?, shared.clone());
        notice(format!("health and metrics are at http://{address}/metrics"));
        let admin = Rc::new(Admin::new(shared.clone(), address.ip(), recording.home.as_ref().map(|home| home.spool())));
        spawn_local(async move {
            accept(listener, admin.gate(), &shared.complaints, |admitted| admitted.serve(&admin)).await;
        });
    }
    let workers =
        Workers::start(&shared, options.threads).context("cannot start that many --threads; ask for fewer")?;
    let observer = observer::start(queue, recording, |blank| Exchanges::new(blank, trial, metrics));
    runtime.block_on(serve(listener, shared, workers, signals));
    drop(entered);
    runtime.shutdown_background();
    drop(observer);
    Ok(())
}

async fn serve(listener: TcpListener, shared: Arc<Shared>, mut workers: Workers, mut signals: StopSignals) {
    spawn_local(tidy(shared.clone()));
    tokio::select! {
        () = accept(listener, &shared.gate, &shared.complaints, |admitted| workers.hand_over(admitted)) => {}
        () = signals.next() => {}
    }
    tokio::select! {
        outcome = timeout(LONGEST_DRAIN, shared.drain()) => if outcome.is_err() {
            shared.complaints.say(&format!("stopped with requests still unanswered after {} s", LONGEST_DRAIN.as_secs()));
        },
        () = signals.next() => {}
    }
    shared.has_stopped.store(true, Ordering::Relaxed);
}

async fn tidy(shared: Arc<Shared>) {
    loop {
        sleep(TIDY_EVERY).await;
        shared.notes.tidy();
        // An outage must be seen to end even if no caller comes.
        if shared.upstream_is_down.load(Ordering::Relaxed) {
            shared.try_upstream().await;
        }
    }
}
