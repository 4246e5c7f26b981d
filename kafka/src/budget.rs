//! The bound on fetched bytes that a process holds at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use tokio::sync::Notify;

/// Shared by every reader of a process. A fetch reserves the most that it asks for, and the reply
/// keeps what it really took until the last batch cut from it is dropped.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    capacity: usize,
    used: AtomicUsize,
    released: Notify,
}

/// Bytes taken from a [`Budget`], given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Shared { capacity, used: AtomicUsize::new(0), released: Notify::new() }))
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
    }

    /// Takes up to `wanted` bytes, or nothing if fewer than `least` are free.
    pub fn reserve(&self, least: usize, wanted: usize) -> Option<Reservation> {
        let mut bytes = 0;
        let take = |used: usize| {
            bytes = self.0.capacity.saturating_sub(used).min(wanted);
            (bytes >= least.min(wanted).min(self.0.capacity)).then_some(used + bytes)
        };
        self.0.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        Some(Reservation { budget: self.clone(), bytes })
    }

    /// Counts bytes that already exist, even past the capacity, so that fetching waits for them.
    pub fn charge(&self, bytes: Bytes) -> Bytes {
        Reservation { budget: self.clone(), bytes: 0 }.attach(bytes)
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
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Resizes the reservation to `bytes` and ties it to them. It may grow past the capacity,
    /// because a broker always returns its first batch whole, whatever was asked (KIP-74).
    pub fn attach(mut self, bytes: Bytes) -> Bytes {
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
        Bytes::from_owner(Held { bytes, _reservation: self })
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
    fn a_reservation_shrinks_to_what_is_free_but_not_below_its_least() {
        let budget = Budget::new(100);
        let _first = budget.reserve(10, 80).unwrap();
        assert!(budget.reserve(21, 50).is_none());
        assert_eq!(budget.reserve(20, 50).unwrap().bytes(), 20);
    }
}
