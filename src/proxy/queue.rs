//! Carries copies of relayed bytes to the observer. It is bounded in bytes and never makes the relay wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Past this the rest of a message is dropped.
pub const CAPACITY: usize = 8 << 20;
/// Room beyond that for short pieces, so that one huge message does not cost its neighbours.
pub const RESERVE: usize = 1 << 20;
pub const SHORT: usize = 16 << 10;
/// From here on the observer is woken early. Below it, a busy relay makes no system call on its behalf.
const URGENT: usize = 128 << 10;

struct Entry<L> {
    label: L,
    at: Instant,
    length: usize,
}

/// Pieces of bytes, each with a label that says what it is.
pub struct Batch<L> {
    bytes: Vec<u8>,
    entries: Vec<Entry<L>>,
    /// The time of the push that is under way.
    now: Instant,
}

impl<L> Default for Batch<L> {
    fn default() -> Self {
        Self { bytes: Vec::new(), entries: Vec::new(), now: Instant::now() }
    }
}

impl<L> Batch<L> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry<L>>()
    }

    pub fn add(&mut self, label: L, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.entries.push(Entry { label, at: self.now, length: bytes.len() });
    }

    pub fn latest_labels(&mut self) -> impl Iterator<Item = &mut L> {
        self.entries.iter_mut().rev().map(|entry| &mut entry.label)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (L, Instant, &[u8])> {
        let mut rest = self.bytes.as_slice();
        self.entries.drain(..).map_while(move |entry| Some((entry.label, entry.at, rest.split_off(..entry.length)?)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Observer {
    Working,
    /// Wants to hear of any byte.
    Idle,
    /// Will look by itself shortly.
    Lingering,
}

struct State<L> {
    batch: Batch<L>,
    observer: Observer,
    closed: bool,
}

pub struct Queue<L> {
    state: Mutex<State<L>>,
    changed: Condvar,
    /// Whether an idle observer has yet to hear of a quiet push.
    is_wake_owed: AtomicBool,
}

impl<L> Default for Queue<L> {
    fn default() -> Self {
        let state = State { batch: Batch::default(), observer: Observer::Working, closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new(), is_wake_owed: false.into() }
    }
}

/// Wakes the observer when dropped. Keep it until the bytes have been forwarded.
#[must_use]
pub struct Wake<'a>(Option<&'a Condvar>);

impl Drop for Wake<'_> {
    fn drop(&mut self) {
        self.0.inspect(|changed| changed.notify_one());
    }
}

impl<L> Queue<L> {
    /// Call this before forwarding the bytes, or the peer's answer could overtake them here.
    pub fn push(&self, add: impl FnOnce(&mut Batch<L>)) -> Wake<'_> {
        self.push_and_wake(add, true)
    }

    /// The same, but an idle observer hears of a few bytes only at the next `wake_if_owed`.
    pub fn push_quietly(&self, add: impl FnOnce(&mut Batch<L>)) {
        drop(self.push_and_wake(add, false));
    }

    pub fn wake_if_owed(&self) {
        if self.is_wake_owed.load(Ordering::Relaxed) && self.is_wake_owed.swap(false, Ordering::Relaxed) {
            drop(self.push(|_| {}));
        }
    }

    fn push_and_wake(&self, add: impl FnOnce(&mut Batch<L>), wakes_idle: bool) -> Wake<'_> {
        let mut guard = self.lock();
        let State { batch, observer, .. } = &mut *guard;
        batch.now = Instant::now();
        add(batch);
        let is_idle = *observer == Observer::Idle;
        let wake = (is_idle && wakes_idle) || (*observer != Observer::Working && batch.size() >= URGENT);
        if wake {
            *observer = Observer::Working;
        } else if is_idle {
            self.is_wake_owed.store(true, Ordering::Relaxed);
        }
        Wake(wake.then_some(&self.changed))
    }

    pub fn close(&self) {
        self.lock().closed = true;
        self.changed.notify_one();
    }

    /// Waits until there is something to take.
    pub fn wait(&self) {
        let mut state = self.lock();
        while state.batch.entries.is_empty() && !state.closed {
            state.observer = Observer::Idle;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Exchanges `batch` for what has come by `deadline`, or sooner if that is much. False once the queue is closed.
    pub fn take(&self, batch: &mut Batch<L>, deadline: Instant) -> bool {
        batch.bytes.clear();
        batch.bytes.shrink_to(16 * URGENT);
        batch.entries.clear();
        let mut state = self.lock();
        state.observer = Observer::Lingering;
        let patience = deadline.saturating_duration_since(Instant::now());
        let lingers = |state: &mut State<L>| state.batch.size() < URGENT && !state.closed;
        let waited = self.changed.wait_timeout_while(state, patience, lingers);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.observer = Observer::Working;
        std::mem::swap(batch, &mut state.batch);
        !state.closed
    }

    fn lock(&self) -> MutexGuard<'_, State<L>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
