//! One request's part in the metrics and the access log, from its headers to the end of its reply.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Shared;
use super::body::{Failure, Watcher, watched};
use super::budget::NoRoom;
use super::gate::TurnedAway;
use super::message::{Reply, Request};
use super::metrics::{HUNG_UP, UpstreamFailure, method_label};
use super::notes::Ending;
use crate::proxy::remote::{EVENT_STREAM, has_type};
use crate::system;

/// A line of the access log. A path may hold a key or a session, so only its kind is given.
#[derive(Default, Serialize)]
struct Line {
    time: String,
    peer: Option<IpAddr>,
    method: &'static str,
    path: &'static str,
    status: Option<u16>,
    duration_ms: f64,
    upstream_ms: Option<f64>,
    reply_bytes: u64,
    stream: bool,
    ending: Ending,
}

pub struct Visit {
    shared: Arc<Shared>,
    /// The clock is read only for the access log.
    started: Option<Instant>,
    /// What is known so far.
    line: Line,
    /// Whether the request will end by itself, so that draining waits for it.
    is_awaited: bool,
}

fn millis(span: Duration) -> f64 {
    span.as_micros() as f64 / 1e3
}

impl Visit {
    pub fn begin(shared: &Arc<Shared>, request: &Request, peer: IpAddr) -> Self {
        shared.awaited.fetch_add(1, Ordering::Relaxed);
        let path = match request.uri().path() {
            path if path == "/" || shared.upstream.has_path(path) => "mcp",
            path if path.starts_with("/.well-known/") => "well_known",
            _ => "other",
        };
        let line = Line { peer: Some(peer), method: method_label(request.method()), path, ..Line::default() };
        Self { shared: shared.clone(), started: shared.access_log.is_some().then(Instant::now), line, is_awaited: true }
    }

    pub fn upstream_answered(&mut self, took: Duration) {
        self.line.upstream_ms = Some(millis(took));
        self.shared.metrics.upstream_seconds.observe(took.as_secs_f64());
    }

    pub fn stop_awaiting(&mut self) {
        if std::mem::take(&mut self.is_awaited) {
            self.shared.awaited.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub fn reply(mut self, reply: Reply) -> Reply {
        self.line.status = Some(reply.status().into());
        self.line.stream = has_type(reply.headers(), EVENT_STREAM);
        self.shared.metrics.count_request(self.line.method, Some(reply.status()));
        if self.line.stream {
            self.shared.metrics.open_streams.inc();
        }
        reply.map(|body| watched(body, self))
    }
}

impl Watcher for Visit {
    fn passes(&mut self, bytes: &[u8], is_last: bool) {
        self.line.reply_bytes += bytes.len() as u64;
        if is_last {
            self.line.ending = Ending::Whole;
        }
    }

    fn breaks(&mut self, failure: &Failure) {
        self.line.ending = Ending::Broken;
        if failure.is::<NoRoom>() {
            self.shared.gate.count(TurnedAway::Full);
        } else {
            self.shared.metrics.count_failure(UpstreamFailure::BrokenReply);
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.stop_awaiting();
        let (Shared { metrics, access_log, has_stopped, .. }, line) = (&*self.shared, &mut self.line);
        if line.status.is_none() {
            metrics.count_request(line.method, None);
        } else if line.stream {
            metrics.open_streams.dec();
        }
        let (Some(log), Some(started)) = (access_log, self.started) else { return };
        line.time = system::timestamp(system::Clock::read().time_of(started));
        line.duration_ms = millis(started.elapsed());
        if line.ending == Ending::HungUp && has_stopped.load(Ordering::Relaxed) {
            line.ending = Ending::Broken;
        } else {
            line.status.get_or_insert(HUNG_UP);
        }
        if !serde_json::to_string(line).is_ok_and(|line| log.add((line + "\n").as_bytes())) {
            metrics.log_lines_dropped.inc();
        }
    }
}
