//! One request's part in the metrics and the access log, from its headers to the end of its reply.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hyper::StatusCode;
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
#[derive(Serialize)]
struct Line {
    time: String,
    peer: IpAddr,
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
    started: Instant,
    peer: IpAddr,
    method: &'static str,
    path: &'static str,
    status: Option<StatusCode>,
    upstream_took: Option<Duration>,
    reply_bytes: u64,
    is_stream: bool,
    /// Whether it will end by itself, so that draining waits for it.
    is_awaited: bool,
    ending: Ending,
}

impl Visit {
    pub fn begin(shared: &Arc<Shared>, request: &Request, peer: IpAddr) -> Self {
        shared.awaited.fetch_add(1, Ordering::Relaxed);
        let path = match request.uri().path() {
            path if path == "/" || shared.upstream.has_path(path) => "mcp",
            path if path.starts_with("/.well-known/") => "well_known",
            _ => "other",
        };
        Self {
            shared: shared.clone(),
            started: Instant::now(),
            peer,
            method: method_label(request.method()),
            path,
            status: None,
            upstream_took: None,
            reply_bytes: 0,
            is_stream: false,
            is_awaited: true,
            ending: Ending::HungUp,
        }
    }

    pub fn upstream_answered(&mut self, asked_at: Instant) {
        self.shared.metrics.upstream_seconds.observe(self.upstream_took.insert(asked_at.elapsed()).as_secs_f64());
    }

    pub fn stop_awaiting(&mut self) {
        if std::mem::take(&mut self.is_awaited) {
            self.shared.awaited.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub fn reply(mut self, reply: Reply) -> Reply {
        (self.status, self.is_stream) = (Some(reply.status()), has_type(reply.headers(), EVENT_STREAM));
        self.shared.metrics.count_request(self.method, self.status);
        if self.is_stream {
            self.shared.metrics.open_streams.inc();
        }
        reply.map(|body| watched(body, self))
    }

    fn line(&self) -> Line {
        let millis = |span: Duration| span.as_micros() as f64 / 1e3;
        let is_cut_off = self.ending == Ending::HungUp && self.shared.has_stopped.load(Ordering::Relaxed);
        Line {
            time: system::timestamp(system::Clock::read().time_of(self.started)),
            peer: self.peer,
            method: self.method,
            path: self.path,
            status: self.status.map(u16::from).or((!is_cut_off).then_some(HUNG_UP)),
            duration_ms: millis(self.started.elapsed()),
            upstream_ms: self.upstream_took.map(millis),
            reply_bytes: self.reply_bytes,
            stream: self.is_stream,
            ending: if is_cut_off { Ending::Broken } else { self.ending },
        }
    }
}

impl Watcher for Visit {
    fn passes(&mut self, bytes: &[u8], is_last: bool) {
        self.reply_bytes += bytes.len() as u64;
        self.ending = if is_last { Ending::Whole } else { self.ending };
    }

    fn breaks(&mut self, failure: &Failure) {
        self.ending = Ending::Broken;
        match failure.is::<NoRoom>() {
            true => self.shared.gate.count(TurnedAway::Full),
            false => self.shared.metrics.count_failure(UpstreamFailure::BrokenReply),
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.stop_awaiting();
        let Shared { metrics, access_log, .. } = &*self.shared;
        if self.status.is_none() {
            metrics.count_request(self.method, None);
        } else if self.is_stream {
            metrics.open_streams.dec();
        }
        if let Some(log) = access_log
            && let Ok(line) = serde_json::to_string(&self.line())
            && !log.add((line + "\n").as_bytes())
        {
            metrics.log_lines_dropped.inc();
        }
    }
}
