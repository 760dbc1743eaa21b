//! What all of the proxy's threads have in common, among it whether the upstream is there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::budget::Budget;
use super::gate::Gate;
use super::log::{Complaints, Log};
use super::metrics::{Metrics, UpstreamFailure};
use super::names::Names;
use super::notes::Notes;
use super::refusal::Refusal;
use super::upstream::{Outage, Upstream};
use crate::proxy::rewriter::Rewriter;

/// A check of the upstream answers within this time, whatever a request would wait.
const LONGEST_TRY: Duration = Duration::from_secs(2);

pub struct Shared {
    pub gate: Gate,
    pub upstream: Upstream,
    pub names: Names,
    pub rewriter: Option<Arc<Rewriter>>,
    pub held_calls: Budget,
    pub held_lists: Budget,
    pub notes: Notes,
    pub metrics: Arc<Metrics>,
    pub complaints: Complaints,
    pub access_log: Option<Log>,
    /// How many requests are under way that will end by themselves.
    pub awaited: AtomicUsize,
    pub streams_end: watch::Sender<bool>,
    pub upstream_is_down: AtomicBool,
    /// What is still under way from then on is cut off.
    pub has_stopped: AtomicBool,
}

impl Shared {
    /// Whether the upstream takes a connection.
    pub async fn try_upstream(&self) -> bool {
        let tried = self.upstream.connect(self.gate.limits.connect_timeout.min(LONGEST_TRY)).await;
        match &tried {
            Ok(_) => self.note_upstream_is_up(),
            Err(outage) => self.note_outage(outage),
        }
        tried.is_ok()
    }

    pub fn note_upstream_is_up(&self) {
        if self.upstream_is_down.load(Ordering::Relaxed) && self.upstream_is_down.swap(false, Ordering::Relaxed) {
            self.complaints.resolve("outage", "the upstream server can be reached again.");
            self.notes.upstream(true);
        }
    }

    /// Counts a request that the upstream failed, and tells the operator what the caller is not told.
    pub fn bad_gateway(&self, outage: &Outage) -> Refusal {
        self.metrics.count_failure(outage.kind);
        if matches!(outage.kind, UpstreamFailure::Connect | UpstreamFailure::ConnectTimeout) {
            self.note_outage(outage);
            return Refusal::NOT_SENT;
        }
        let remote = &self.upstream.remote;
        self.complaints.make("reply", || {
            format!("the upstream server at {} gave no whole answer: {}.", remote.origin(), outage.cause)
        });
        Refusal::UNANSWERED
    }

    fn note_outage(&self, Outage { cause, .. }: &Outage) {
        let remote = &self.upstream.remote;
        self.complaints.make("outage", || {
            format!("cannot reach the upstream server at {}: {cause}. Check that it runs.", remote.origin())
        });
        if !self.upstream_is_down.swap(true, Ordering::Relaxed) {
            self.notes.upstream(false);
        }
    }

    /// Streams that only listen would never end by themselves, but replies may still be due on them.
    pub async fn drain(&self) {
        const LOOK_EVERY: Duration = Duration::from_millis(20);
        self.gate.drain();
        while self.notes.awaited_calls().await > 0 || self.awaited.load(Ordering::Relaxed) > 0 {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        self.streams_end.send_replace(true);
        while self.gate.open() > 0 {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
