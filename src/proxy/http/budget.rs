//! Bounds the memory that all unfinished messages take together, however slow their callers are.

use std::sync::Arc;

use hyper::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::guarded;

/// A body up to this size is not counted, so that large ones cannot crowd it out.
const FREE: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the proxy holds too many large messages")]
pub struct NoRoom;

#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Semaphore::new(bytes).into())
    }
}

/// A part of a budget, which goes back when it is dropped.
#[derive(Default)]
pub struct Reservation(Option<OwnedSemaphorePermit>);

impl Reservation {
    /// Grows or shrinks to stand for this many bytes.
    pub fn cover(&mut self, bytes: usize, budget: &Budget) -> Result<(), NoRoom> {
        let (wanted, held) = (bytes.saturating_sub(FREE), self.0.as_ref().map_or(0, OwnedSemaphorePermit::num_permits));
        if wanted > held {
            let more = u32::try_from(wanted - held).map_err(|_| NoRoom)?;
            let mut permit = budget.0.clone().try_acquire_many_owned(more).map_err(|_| NoRoom)?;
            self.0.take().into_iter().for_each(|earlier| permit.merge(earlier));
            self.0 = Some(permit);
        } else if let Some(permit) = &mut self.0 {
            drop(permit.split(held - wanted));
        }
        Ok(())
    }

    /// The reservation then lasts until the last of the bytes has been written.
    pub fn until_written(self, bytes: impl Into<Bytes>) -> Bytes {
        if self.0.is_some() { guarded(bytes.into(), self) } else { bytes.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_count_until_the_last_of_them_is_dropped_and_small_ones_never_do() {
        let budget = Budget::new(100);
        let reserve = |bytes| {
            let mut reservation = Reservation::default();
            reservation.cover(bytes, &budget).map(|()| reservation.until_written(vec![0; bytes]))
        };
        let rest = reserve(FREE + 60).unwrap().slice(1..);
        assert!(reserve(FREE + 41).is_err() && reserve(FREE).is_ok());
        drop(rest);
        assert!(reserve(FREE + 100).is_ok());
    }
}
