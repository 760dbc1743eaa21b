//! Observing a stdio connection: its bytes go into the queue, and come out as lines for the tap.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::proxy::Side;
use crate::proxy::line_reader::{Line, LineReader};
use crate::proxy::observer::Reader;
use crate::proxy::queue::{Batch, CAPACITY};
use crate::proxy::recorder::Recorder;
use crate::proxy::tap::Tap;

pub struct Piece {
    side: Side,
    /// In place of bytes: this many lines were dropped, the one under way included.
    dropped: usize,
}

/// The relay's end, for one direction.
pub struct Copier {
    side: Side,
    is_dropping_line: bool,
}

impl Copier {
    pub fn new(side: Side) -> Self {
        Self { side, is_dropping_line: false }
    }

    pub fn copy(&mut self, bytes: &[u8], batch: &mut Batch<Piece>) {
        let side = self.side;
        if !self.is_dropping_line && batch.size() + bytes.len() <= CAPACITY {
            return batch.add(Piece { side, dropped: 0 }, bytes);
        }
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = part.ends_with(b"\n");
            // The reserve is for whole lines, and not for the start of one that will not fit.
            let fits = if ends_line { batch.has_room(part.len()) } else { batch.size() + part.len() <= CAPACITY };
            if !self.is_dropping_line && fits {
                batch.add(Piece { side, dropped: 0 }, part);
                continue;
            }
            if !std::mem::replace(&mut self.is_dropping_line, !ends_line) {
                let last = batch.latest_labels().take(2).find(|piece| piece.side == side);
                match last.filter(|last| last.dropped > 0) {
                    Some(last) => last.dropped += 1,
                    None => batch.add(Piece { side, dropped: 1 }, &[]),
                }
            }
        }
    }
}

/// The observer's end.
pub struct Lines {
    readers: [LineReader; 2],
    tap: Tap,
}

impl Lines {
    pub fn new(tap: Tap) -> Self {
        Self { readers: Default::default(), tap }
    }
}

impl Reader for Lines {
    type Label = Piece;
    const LARGE_FILE: usize = 64 << 10;

    fn read(&mut self, Piece { side, mut dropped }: Piece, at: Instant, bytes: &[u8], recorder: &mut Recorder) {
        let (reader, tap) = (&mut self.readers[side as usize], &mut self.tap);
        let read = |line: Line| tap.line(side, line, at, recorder);
        dropped += usize::from(catch_unwind(AssertUnwindSafe(|| reader.feed(bytes, read))).is_err());
        if dropped > 0 {
            *reader = LineReader::default();
            tap.missed(dropped, recorder);
        }
    }

    fn write(&mut self, recorder: &mut Recorder) {
        recorder.write(self.tap.catalog());
    }

    fn close(&mut self, recorder: &mut Recorder) {
        // A child of the server may still hold its output open.
        self.read(Piece { side: Side::Server, dropped: 0 }, Instant::now(), b"\n", recorder);
        self.tap.close(Instant::now(), recorder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::queue::RESERVE;

    fn taken(batch: &mut Batch<Piece>) -> (Vec<u8>, usize) {
        batch.drain().fold((Vec::new(), 0), |(mut bytes, dropped), (piece, _, more)| {
            bytes.extend_from_slice(more);
            (bytes, dropped + piece.dropped)
        })
    }

    #[test]
    fn a_line_that_overflows_is_dropped_alone() {
        let (mut copier, mut batch) = (Copier::new(Side::Server), Batch::default());
        (0..200).for_each(|_| copier.copy(&[b'x'; 1 << 16], &mut batch));
        copier.copy(b"end of the big one\nsmall\n", &mut batch);
        let (bytes, dropped) = taken(&mut batch);
        assert!(bytes.len() <= CAPACITY && bytes.ends_with(b"xsmall\n"));
        assert_eq!(dropped, 1);
    }

    #[test]
    fn a_stalled_observer_costs_bounded_memory_and_every_line_is_counted() {
        let (mut copiers, mut batch) = ([Side::Host, Side::Server].map(Copier::new), Batch::default());
        let line = [[b'x'; 999].as_slice(), b"\n"].concat();
        (0..30_000).for_each(|n| copiers[n % 2].copy(&line, &mut batch));
        assert!(batch.size() <= CAPACITY + RESERVE + 100);
        let (bytes, dropped) = taken(&mut batch);
        assert_eq!(bytes.len() / line.len() + dropped, 30_000);
    }
}
