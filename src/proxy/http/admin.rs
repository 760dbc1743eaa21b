//! `--admin`: the proxy's health and its own metrics, on an address that is not relayed.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::header::{HOST, ORIGIN};
use hyper::{Method, StatusCode};
use tokio::sync::Mutex;

use super::Shared;
use super::connection::Service;
use super::gate::{Gate, Limits};
use super::message::{Reply, Request, get, own_reply};
use super::names::Names;
use crate::spool;

pub const MOST_CONNECTIONS: usize = 64;
/// However often it is asked, the proxy tries the upstream only once in this time.
const TRY_EVERY: Duration = Duration::from_secs(1);
const TEXT: &str = "text/plain; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Admin {
    shared: Arc<Shared>,
    gate: Gate,
    names: Names,
    spool: Option<PathBuf>,
    latest_try: Arc<Mutex<Option<(Instant, bool)>>>,
}

impl Admin {
    pub fn new(shared: Arc<Shared>, address: IpAddr, spool: Option<PathBuf>) -> Self {
        let gate = Gate::new(Limits { connections: MOST_CONNECTIONS, ..shared.gate.limits }, None);
        let names = Names { is_guarded: address.is_loopback(), ..shared.names.clone() };
        Self { shared, gate, names, spool, latest_try: Arc::default() }
    }

    async fn upstream_is_up(&self) -> bool {
        let mut latest = self.latest_try.clone().lock_owned().await;
        if let Some((_, is_up)) = latest.filter(|(at, _)| at.elapsed() < TRY_EVERY) {
            return is_up;
        }
        // As a task of its own, it is finished even if whoever asked gives up.
        let shared = self.shared.clone();
        let tried = tokio::task::spawn_local(async move {
            let is_up = shared.try_upstream().await;
            latest.insert((Instant::now(), is_up)).1
        });
        tried.await.unwrap_or(false)
    }

    async fn readiness(&self) -> (StatusCode, &'static str) {
        if self.shared.gate.is_draining() {
            (StatusCode::SERVICE_UNAVAILABLE, "draining")
        } else if self.upstream_is_up().await {
            (StatusCode::OK, "ready")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "the upstream cannot be reached")
        }
    }

    async fn metrics(&self) -> anyhow::Result<String> {
        let Shared { metrics, gate, .. } = &*self.shared;
        let folder = self.spool.clone();
        let spooled = tokio::task::spawn_blocking(move || folder.map_or(0, |folder| spool::size_on_disk(&folder)));
        Ok(metrics.render(&[
            ("upstream_up", "1 if the upstream takes a connection, else 0.", self.upstream_is_up().await.into()),
            ("spool_bytes", "The size of the events that wait for the monitor.", spooled.await?),
            ("spool_limit_bytes", "The size past which the spool takes no more.", spool::CAPACITY),
            ("open_connections", "Callers' connections and HTTP/2 streams.", gate.open() as u64),
            ("max_connections", "The limit on callers' connections.", gate.limits.connections as u64),
        ])?)
    }
}

impl Service for Admin {
    fn gate(&self) -> &Gate {
        &self.gate
    }

    async fn answer(&self, request: Request, _: IpAddr) -> Reply {
        let checked = self.names.check(get(request.headers(), HOST), get(request.headers(), ORIGIN));
        let (status, line) = match (checked, request.uri().path()) {
            (Err(reason), _) => (StatusCode::FORBIDDEN, reason),
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => (StatusCode::METHOD_NOT_ALLOWED, "use GET"),
            (_, "/healthz") => (StatusCode::OK, "ok"),
            (_, "/readyz") => self.readiness().await,
            (_, "/metrics") => match self.metrics().await {
                Ok(page) => return own_reply(StatusCode::OK, EXPOSITION, page),
                Err(error) => return own_reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
            },
            _ => (StatusCode::NOT_FOUND, "this address serves /healthz, /readyz and /metrics"),
        };
        own_reply(status, TEXT, format!("{line}\n"))
    }
}
