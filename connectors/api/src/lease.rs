//! A worker's right to write, which runs out unless its cluster renews it.

use std::cmp::Ordering;
use std::time::Instant;

use tokio::sync::watch;
use uuid::Uuid;

/// Names one assignment of work to workers, so that a later owner can outrank an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AssignmentStamp {
    /// Random, and new in each generation, whose number can go back when Kafka loses a log.
    pub cluster: Uuid,
    pub generation: i64,
    /// Orders the assignments of one generation.
    pub epoch: u64,
}

/// Stamps of different clusters have no order.
impl PartialOrd for AssignmentStamp {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.cluster == other.cluster).then(|| (self.generation, self.epoch).cmp(&(other.generation, other.epoch)))
    }
}

/// The right to write. Check it before each write. The worker stops whatever has lost its lease for good.
#[derive(Clone, Debug)]
pub struct Lease(watch::Receiver<Option<(AssignmentStamp, Instant)>>);

impl Lease {
    /// `terms` holds the latest assignment and when the lease ends, or `None` while there is none.
    pub fn new(terms: watch::Receiver<Option<(AssignmentStamp, Instant)>>) -> Self {
        Self(terms)
    }

    /// For work that no leader can give to another.
    pub fn permanent(assignment: AssignmentStamp) -> Self {
        const CENTURY: std::time::Duration = std::time::Duration::from_hours(100 * 365 * 24);
        Self(watch::channel(Some((assignment, Instant::now() + CENTURY))).1)
    }

    /// The assignment under which the holder may write right now, if it may.
    pub fn held(&self) -> Option<AssignmentStamp> {
        let (stamp, ends) = (*self.0.borrow())?;
        (Instant::now() < ends).then_some(stamp)
    }

    /// Waits until the lease is held, which may be never.
    pub async fn acquired(&mut self) -> AssignmentStamp {
        loop {
            self.0.mark_unchanged();
            if let Some(stamp) = self.held() {
                return stamp;
            }
            if self.0.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}
