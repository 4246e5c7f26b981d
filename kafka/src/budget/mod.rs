//! The bound on fetched bytes that a process holds at once.

mod buffers;
mod ledger;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::Notify;

pub(crate) use self::buffers::LEASED_FROM;
use self::buffers::{Buffer, Pool};
use self::ledger::{AccountId, Ledger};

/// One account with a process's budget. A fetch reserves the most that it asks for, and the reply
/// keeps what it really took until the last batch cut from it is dropped.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    id: AccountId,
    process: Arc<BudgetState>,
}

#[derive(Debug)]
struct BudgetState {
    capacity: usize,
    last_account: AtomicU64,
    ledger: Mutex<Ledger>,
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
        let (ledger, pool) = (Mutex::new(Ledger::new(capacity)), Mutex::new(Pool::new(capacity)));
        let process = BudgetState { capacity, last_account: AtomicU64::new(0), ledger, released: Notify::new(), pool };
        Self(Arc::new(Account { id: 0, process: Arc::new(process) }))
    }

    /// Another account with the same budget, which this one cannot crowd out.
    pub fn open_account(&self) -> Self {
        let process = Arc::clone(&self.0.process);
        Self(Arc::new(Account { id: process.last_account.fetch_add(1, Ordering::Relaxed) + 1, process }))
    }

    pub fn capacity(&self) -> usize {
        self.0.process.capacity
    }

    /// By all accounts.
    pub fn used(&self) -> usize {
        self.0.ledger().total()
    }

    /// Takes up to `wanted` bytes, or nothing if the account has room for fewer than `least`.
    pub(crate) fn reserve(&self, least: usize, wanted: usize) -> Option<Reservation> {
        let mut ledger = self.0.ledger();
        let bytes = ledger.room(self.0.id, least.min(wanted))?.min(wanted);
        *ledger.held_by(self.0.id) += bytes;
        Some(Reservation { budget: self.clone(), bytes })
    }

    /// Keeps a copy of `bytes`, and counts it even past the capacity, so that fetching waits for it.
    pub fn copy(&self, bytes: &[u8]) -> Bytes {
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

    /// Waits until the account has room for `bytes`. Another may take them first.
    pub async fn room_for(&self, bytes: usize) {
        loop {
            let released = self.0.process.released.notified();
            if self.0.ledger().room(self.0.id, bytes).is_some() {
                return;
            }
            released.await;
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.process.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Account {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.process.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.ledger().close(self.id);
        self.process.released.notify_waiters();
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
        let (account, before) = (&self.budget.0, std::mem::replace(&mut self.bytes, bytes));
        let mut ledger = account.ledger();
        let held = ledger.held_by(account.id);
        *held = *held + bytes - before;
        drop(ledger);
        if bytes < before {
            account.process.released.notify_waiters();
        }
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
