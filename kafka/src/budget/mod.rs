//! The bound on fetched bytes that a process holds at once.

mod buffers;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::Notify;

pub(crate) use self::buffers::LEASED_FROM;
use self::buffers::{Buffer, Pool};

/// Shared by every reader of a process. A fetch reserves the most that it asks for, and the reply
/// keeps what it really took until the last batch cut from it is dropped.
#[derive(Clone, Debug)]
pub struct Budget(Arc<BudgetState>);

#[derive(Debug)]
struct BudgetState {
    capacity: usize,
    used: AtomicUsize,
    released: Notify,
    pool: Mutex<Pool>,
}

/// Bytes taken from a [`Budget`], given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

/// A reused buffer, and its part of the budget.
#[derive(Debug)]
pub(crate) struct Lease {
    /// Taken only on drop.
    buffer: Option<Buffer>,
    reservation: Reservation,
}

impl Budget {
    pub fn new(capacity: usize) -> Self {
        let pool = Mutex::new(Pool::new(capacity));
        Self(Arc::new(BudgetState { capacity, used: AtomicUsize::new(0), released: Notify::new(), pool }))
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
    }

    /// Takes up to `wanted` bytes, or nothing if fewer than `least` are free.
    pub(crate) fn reserve(&self, least: usize, wanted: usize) -> Option<Reservation> {
        let mut bytes = 0;
        let take = |used: usize| {
            bytes = self.0.capacity.saturating_sub(used).min(wanted);
            (bytes >= least.min(wanted).min(self.0.capacity)).then_some(used + bytes)
        };
        self.0.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        Some(Reservation { budget: self.clone(), bytes })
    }

    /// Keeps a copy of `bytes`, and counts it even past the capacity, so that fetching waits for it.
    pub(crate) fn copy(&self, bytes: &[u8]) -> Bytes {
        let room = || Reservation { budget: self.clone(), bytes: 0 };
        // Where the kernel maps no more, the allocator may still have room.
        match (bytes.len() >= LEASED_FROM).then(|| room().lease(bytes.len())) {
            Some(Ok(mut lease)) => {
                lease.as_mut().copy_from_slice(bytes);
                Bytes::from_owner(lease)
            }
            _ => room().attach(Bytes::copy_from_slice(bytes)),
        }
    }

    /// Waits until `bytes` are free. Another reader may take them first.
    pub async fn room_for(&self, bytes: usize) {
        loop {
            let released = self.0.released.notified();
            if self.used() + bytes.min(self.capacity()) <= self.capacity() {
                return;
            }
            released.await;
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reservation {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Resizes the reservation to `bytes` and ties it to them. It may grow past the capacity,
    /// because a broker always returns its first batch whole, whatever was asked (KIP-74).
    pub(crate) fn attach(mut self, bytes: Bytes) -> Bytes {
        struct Held {
            bytes: Bytes,
            _reservation: Reservation,
        }
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        self.resize(bytes.len());
        // Idle fetches go on, and so return the spares of a burst that is over.
        self.budget.pool().trim(Instant::now());
        Bytes::from_owner(Held { bytes, _reservation: self })
    }

    /// Like [`Self::attach`], for `len` bytes that have yet to arrive.
    pub(crate) fn lease(mut self, len: usize) -> io::Result<Lease> {
        // All of a buffer's memory is counted, so one that is much too large would waste the budget.
        let most = (len + len / 2).min(if self.bytes >= len { self.bytes } else { usize::MAX });
        let buffer = self.budget.pool().lend(len, most, Instant::now())?;
        self.resize(buffer.resident());
        Ok(Lease { buffer: Some(buffer), reservation: self })
    }

    fn resize(&mut self, bytes: usize) {
        let shared = &self.budget.0;
        if bytes >= self.bytes {
            shared.used.fetch_add(bytes - self.bytes, Ordering::Relaxed);
        } else {
            shared.used.fetch_sub(self.bytes - bytes, Ordering::Relaxed);
            shared.released.notify_waiters();
        }
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl AsRef<[u8]> for Lease {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }
}

impl AsMut<[u8]> for Lease {
    fn as_mut(&mut self) -> &mut [u8] {
        self.buffer.as_deref_mut().unwrap_or_default()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.reservation.budget.pool().take_back(buffer, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_holds_its_size_until_its_last_slice_is_dropped() {
        let budget = Budget::new(100);
        let reply = budget.reserve(10, 80).unwrap().attach(Bytes::from(vec![0; 30]));
        let slice = reply.slice(0..1);
        drop(reply);
        assert_eq!(budget.used(), 30);
        drop(slice);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn a_buffer_is_used_again_and_counted_whole() {
        let budget = Budget::new(100);
        let lease = |len| budget.reserve(10, 80).unwrap().lease(len).unwrap();
        lease(60).as_mut()[0] = 7;
        assert_eq!(budget.used(), 0);
        let again = lease(50);
        assert_eq!((again.as_ref()[0], again.as_ref().len(), budget.used()), (7, 50, 60));
    }

    #[test]
    fn a_copy_is_counted_even_past_the_capacity() {
        let budget = Budget::new(100);
        for len in [101, LEASED_FROM] {
            let copy = budget.copy(&vec![7; len]);
            assert_eq!((budget.used(), copy), (len, vec![7; len].into()));
        }
    }

    #[test]
    fn a_reservation_shrinks_to_what_is_free_but_not_below_its_least() {
        let budget = Budget::new(100);
        let _first = budget.reserve(10, 80).unwrap();
        assert!(budget.reserve(21, 50).is_none());
        assert_eq!(budget.reserve(20, 50).unwrap().bytes(), 20);
    }
}
