//! How many connections are let in, and when idle ones must make room.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus::IntCounterVec;
use strum::{IntoStaticStr, VariantArray};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

/// When room is needed, a connection gives way if it has waited this long for a request.
pub const LONG_WAIT: Duration = Duration::from_secs(1);
/// How long a newcomer waits for them to go.
const ROOM_MAKING: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub header_timeout: Duration,
    /// For a caller that sends no more of its request's body, or takes no more of its reply.
    pub stall_timeout: Duration,
    pub connect_timeout: Duration,
}

#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum TurnedAway {
    Full,
    /// The connection was idle while its room was needed.
    Displaced,
    SlowHeaders,
    SlowReader,
    Malformed,
}

pub type Slot = OwnedSemaphorePermit;

pub struct Gate {
    pub limits: Limits,
    slots: Arc<Semaphore>,
    /// Room is needed, or draining has begun.
    stirred: Notify,
    made_room: Mutex<Option<Instant>>,
    is_draining: AtomicBool,
    turned_away: Option<IntCounterVec>,
}

impl Gate {
    pub fn new(limits: Limits, turned_away: Option<IntCounterVec>) -> Self {
        let slots = Semaphore::new(limits.connections).into();
        Self { limits, slots, stirred: Notify::new(), made_room: None.into(), is_draining: false.into(), turned_away }
    }

    /// If there is no slot, the connections that have waited long for a request are asked to go, at most once in that time.
    pub async fn admit(&self) -> Option<Slot> {
        let mut slot = self.slots.clone().try_acquire_owned().ok();
        if slot.is_none() && self.may_make_room() {
            self.stirred.notify_waiters();
            slot = timeout(ROOM_MAKING, self.slots.clone().acquire_owned()).await.ok().and_then(Result::ok);
        }
        if slot.is_none() {
            self.count(TurnedAway::Full);
        }
        slot
    }

    fn may_make_room(&self) -> bool {
        let Ok(mut latest) = self.made_room.lock() else { return false };
        let is_due = latest.is_none_or(|at| at.elapsed() >= LONG_WAIT);
        if is_due {
            *latest = Some(Instant::now());
        }
        is_due
    }

    pub fn open(&self) -> usize {
        self.limits.connections - self.slots.available_permits()
    }

    pub fn drain(&self) {
        self.is_draining.store(true, Ordering::SeqCst);
        self.stirred.notify_waiters();
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::SeqCst)
    }

    pub fn stirred(&self) -> impl Future<Output = ()> {
        self.stirred.notified()
    }

    pub fn count(&self, reason: TurnedAway) {
        self.turned_away.as_ref().inspect(|counter| counter.with_label_values(&[<&str>::from(reason)]).inc());
    }
}
