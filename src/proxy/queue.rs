//! Carries copies of relayed bytes to the observer, and lines to a log. A queue is bounded in bytes and never makes the relay wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Past this the rest of a message is dropped.
pub const CAPACITY: usize = 8 << 20;
/// Room beyond that for short pieces, so that one huge message does not cost its neighbours.
pub const RESERVE: usize = 1 << 20;
const SHORT: usize = 16 << 10;
/// From here on the consumer is woken early. Below it, a busy relay makes no system call on its behalf.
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

    /// Whether a piece of this length may still be added.
    pub fn has_room(&self, length: usize) -> bool {
        self.size() + length <= if length <= SHORT { CAPACITY + RESERVE } else { CAPACITY }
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

/// What the thread that takes from a queue is doing.
#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Working,
    /// The thread wants to hear of any byte.
    Idle,
    /// The thread will look by itself shortly.
    Lingering,
}

struct State<L> {
    batch: Batch<L>,
    consumer: Activity,
    closed: bool,
}

pub struct Queue<L> {
    state: Mutex<State<L>>,
    changed: Condvar,
    /// Whether an idle consumer has yet to hear of a push.
    is_wake_owed: AtomicBool,
}

impl<L> Default for Queue<L> {
    fn default() -> Self {
        let state = State { batch: Batch::default(), consumer: Activity::Working, closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new(), is_wake_owed: false.into() }
    }
}

/// The thread that takes from a queue. Dropping this closes the queue, and gives the thread some time to finish.
pub struct Consumer<L> {
    queue: Arc<Queue<L>>,
    ended: mpsc::Receiver<()>,
    time_to_finish: Duration,
}

impl<L: Send + 'static> Consumer<L> {
    pub fn start(
        name: &str,
        queue: Arc<Queue<L>>,
        time_to_finish: Duration,
        consume: impl FnOnce(&Queue<L>) + Send + 'static,
    ) -> io::Result<Self> {
        let ((alive, ended), consumed) = (mpsc::channel(), queue.clone());
        thread::Builder::new().name(name.into()).spawn(move || {
            consume(&consumed);
            drop(alive);
        })?;
        Ok(Self { queue, ended, time_to_finish })
    }
}

impl<L> Drop for Consumer<L> {
    fn drop(&mut self) {
        self.queue.lock().closed = true;
        self.queue.changed.notify_one();
        let _ = self.ended.recv_timeout(self.time_to_finish);
    }
}

impl<L> Queue<L> {
    /// Call this before forwarding the bytes, or the peer's answer could overtake them here. Call `deliver` after.
    pub fn push<T>(&self, add: impl FnOnce(&mut Batch<L>) -> T) -> T {
        let mut state = self.lock();
        state.batch.now = Instant::now();
        let added = add(&mut state.batch);
        if state.consumer != Activity::Working && state.batch.size() >= URGENT {
            self.wake(state);
        } else if state.consumer == Activity::Idle {
            self.is_wake_owed.store(true, Ordering::Relaxed);
        }
        added
    }

    /// Pushes one piece and delivers it, unless more than `room` is taken. Returns whether it did.
    pub fn offer(&self, label: L, bytes: &[u8], room: usize) -> bool {
        let fits = self.push(|batch| {
            let fits = batch.size() <= room;
            if fits {
                batch.add(label, bytes);
            }
            fits
        });
        self.deliver();
        fits
    }

    /// Wakes an idle consumer if something has been pushed.
    pub fn deliver(&self) {
        if self.is_wake_owed.load(Ordering::Relaxed) && self.is_wake_owed.swap(false, Ordering::Relaxed) {
            self.wake(self.lock());
        }
    }

    fn wake(&self, mut state: MutexGuard<State<L>>) {
        if state.consumer == Activity::Idle || state.batch.size() >= URGENT {
            state.consumer = Activity::Working;
            drop(state);
            self.changed.notify_one();
        }
    }

    /// Waits until there is something to take.
    pub fn wait(&self) {
        let mut state = self.lock();
        while state.batch.entries.is_empty() && !state.closed {
            state.consumer = Activity::Idle;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Exchanges `batch` for what has come by `deadline`, or sooner if that is much. False once the queue is closed.
    pub fn take(&self, batch: &mut Batch<L>, deadline: Instant) -> bool {
        batch.bytes.clear();
        batch.bytes.shrink_to(16 * URGENT);
        batch.entries.clear();
        let mut state = self.lock();
        state.consumer = Activity::Lingering;
        let patience = deadline.saturating_duration_since(Instant::now());
        let lingers = |state: &mut State<L>| state.batch.size() < URGENT && !state.closed;
        let waited = self.changed.wait_timeout_while(state, patience, lingers);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.consumer = Activity::Working;
        std::mem::swap(batch, &mut state.batch);
        !state.closed
    }

    fn lock(&self) -> MutexGuard<'_, State<L>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
