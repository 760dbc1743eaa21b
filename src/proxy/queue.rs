//! Carries copies of relayed bytes to the observer. It is bounded in bytes and never makes the relay wait.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::Side;

/// Past this the rest of a line is dropped.
const CAPACITY: usize = 8 << 20;
/// Room beyond that for whole short lines, so that one huge message does not cost its neighbours.
const RESERVE: usize = 1 << 20;
const SHORT: usize = 16 << 10;
/// From here on the observer is woken early. Below it, a busy relay makes no system call on its behalf.
const URGENT: usize = 128 << 10;

#[derive(Debug, Clone, Copy)]
pub enum Item<'a> {
    Bytes(&'a [u8]),
    /// This many lines were dropped, the one under way included.
    Dropped(usize),
}

#[derive(Debug)]
struct Entry {
    side: Side,
    at: Instant,
    length: usize,
    dropped: usize,
}

#[derive(Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn items(&self) -> impl Iterator<Item = (Side, Instant, Item<'_>)> {
        self.entries.iter().scan(self.bytes.as_slice(), |rest, entry| {
            let bytes = rest.split_off(..entry.length)?;
            let item = if entry.dropped > 0 { Item::Dropped(entry.dropped) } else { Item::Bytes(bytes) };
            Some((entry.side, entry.at, item))
        })
    }

    fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    fn drop_line(&mut self, side: Side, at: Instant) {
        match self.entries.iter_mut().rev().take(2).find(|entry| entry.side == side) {
            Some(last) if last.dropped > 0 => last.dropped += 1,
            _ => self.entries.push(Entry { side, at, length: 0, dropped: 1 }),
        }
    }

    fn add(&mut self, side: Side, at: Instant, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.entries.push(Entry { side, at, length: bytes.len(), dropped: 0 });
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Observer {
    #[default]
    Working,
    /// Wants to hear of any byte.
    Idle,
    /// Will look by itself shortly.
    Lingering,
}

#[derive(Debug, Default)]
struct State {
    batch: Batch,
    /// For each side, whether the line under way is being dropped.
    dropping: [bool; 2],
    observer: Observer,
    closed: bool,
}

#[derive(Debug, Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

/// Wakes the observer when dropped. Keep it until the bytes have been forwarded.
#[must_use]
pub struct Wake<'a>(Option<&'a Condvar>);

impl Drop for Wake<'_> {
    fn drop(&mut self) {
        self.0.inspect(|changed| changed.notify_one());
    }
}

impl Queue {
    /// Call this before forwarding the bytes, or the peer's answer could overtake them here.
    pub fn push(&self, side: Side, bytes: &[u8]) -> Wake<'_> {
        let at = Instant::now();
        let mut guard = self.lock();
        let State { batch, dropping, observer, .. } = &mut *guard;
        let dropping = &mut dropping[side as usize];
        if !*dropping && batch.size() + bytes.len() <= CAPACITY {
            batch.add(side, at, bytes);
        } else {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                let ends_line = piece.ends_with(b"\n");
                let room = if ends_line && piece.len() <= SHORT { CAPACITY + RESERVE } else { CAPACITY };
                match *dropping {
                    false if batch.size() + piece.len() <= room => batch.add(side, at, piece),
                    false => {
                        batch.drop_line(side, at);
                        *dropping = !ends_line;
                    }
                    true => *dropping = !ends_line,
                }
            }
        }
        let wake = *observer == Observer::Idle || (*observer == Observer::Lingering && batch.size() >= URGENT);
        if wake {
            *observer = Observer::Working;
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
    pub fn take(&self, batch: &mut Batch, deadline: Instant) -> bool {
        batch.bytes.clear();
        batch.bytes.shrink_to(16 * URGENT);
        batch.entries.clear();
        let mut state = self.lock();
        state.observer = Observer::Lingering;
        let patience = deadline.saturating_duration_since(Instant::now());
        let lingers = |state: &mut State| state.batch.size() < URGENT && !state.closed;
        let waited = self.changed.wait_timeout_while(state, patience, lingers);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.observer = Observer::Working;
        std::mem::swap(batch, &mut state.batch);
        !state.closed
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(queue: &Queue) -> (Vec<u8>, usize) {
        let mut batch = Batch::default();
        queue.take(&mut batch, Instant::now());
        let (mut bytes, mut dropped) = (Vec::new(), 0);
        for (_, _, item) in batch.items() {
            match item {
                Item::Bytes(more) => bytes.extend_from_slice(more),
                Item::Dropped(lines) => dropped += lines,
            }
        }
        (bytes, dropped)
    }

    #[test]
    fn a_line_that_overflows_is_dropped_alone() {
        let queue = Queue::default();
        (0..200).for_each(|_| drop(queue.push(Side::Server, &[b'x'; 1 << 16])));
        drop(queue.push(Side::Server, b"end of the big one\nsmall\n"));
        let (bytes, dropped) = taken(&queue);
        assert!(bytes.len() <= CAPACITY && bytes.ends_with(b"xsmall\n"));
        assert_eq!(dropped, 1);
    }

    #[test]
    fn a_stalled_observer_costs_bounded_memory_and_every_line_is_counted() {
        let queue = Queue::default();
        let line = [[b'x'; 999].as_slice(), b"\n"].concat();
        (0..30_000).for_each(|n| drop(queue.push([Side::Host, Side::Server][n % 2], &line)));
        assert!(queue.lock().batch.size() <= CAPACITY + RESERVE + 100);
        let (bytes, dropped) = taken(&queue);
        assert_eq!(bytes.len() / line.len() + dropped, 30_000);
    }
}
