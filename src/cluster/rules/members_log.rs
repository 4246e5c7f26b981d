//! What the members topic says: which generation is current, and who leads it.
//!
//! Claims, renewals and closings are *bids*. A bid counts only if no other bid lies between the
//! offset that its writer had read to and its own, which makes the topic a compare-and-swap
//! register. So the writer of a bid that counts knew of all earlier ones, every reader reaches the
//! same verdict on it, and a newcomer needs only the last few records.

use std::collections::BTreeSet;
use std::time::Duration;

use uuid::Uuid;

use super::record::{Entry, Key, Kind, Peer, Record};

/// Names a generation among those of all clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct GenerationId {
    /// Random, because numbers start again or go back when the members topic loses its log.
    pub cluster: Uuid,
    /// The offset of the claim that started it.
    pub number: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    pub id: GenerationId,
    pub key: Key,
    pub leader: Peer,
    /// Only workers whose calls are of this version can join.
    pub peer_version: u32,
    /// The leader's Raft term, or 0 until the founder has elected itself.
    pub term: u64,
    /// The leader's `session.timeout.ms`.
    pub timeout: Duration,
    /// How long leases may outlast the latest renewal, if all its `witnesses` agree.
    pub grace: Duration,
    pub witnesses: BTreeSet<String>,
}

impl Generation {
    fn founded(number: i64, key: Key, timeout_ms: u32, bid: &Record) -> Self {
        let cluster = Uuid::from_slice(&key.derive(number.unsigned_abs()).0[..16]).unwrap_or_default();
        Self {
            id: GenerationId { cluster, number },
            key,
            leader: bid.writer.clone(),
            peer_version: bid.peer_version,
            term: 0,
            timeout: Duration::from_millis(timeout_ms.into()),
            grace: Duration::ZERO,
            witnesses: BTreeSet::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaseHolder {
    /// Someone may hold a lease, but we have not seen who.
    Unknown,
    /// Nobody holds a lease.
    Vacant,
    Led(Generation),
}

pub struct MembersLog {
    /// Whatever lies before the first record that we read is taken to be a bid.
    last_bid: i64,
    standing: LeaseHolder,
    longest_timeout: Duration,
}

impl MembersLog {
    /// For a reader that begins at `start`, before which nobody held a lease if `vacant`.
    pub fn new(start: i64, vacant: bool) -> Self {
        let standing = if vacant { LeaseHolder::Vacant } else { LeaseHolder::Unknown };
        Self { last_bid: start - 1, standing, longest_timeout: Duration::ZERO }
    }

    pub fn standing(&self) -> &LeaseHolder {
        &self.standing
    }

    /// No lease of this generation is longer, even while a rolling restart changes the setting.
    pub fn longest_timeout(&self) -> Duration {
        self.longest_timeout
    }

    /// Returns whether the entry is a bid that counts.
    pub fn read(&mut self, offset: i64, entry: &Entry) -> bool {
        let record = match entry {
            Entry::Record(record) if record.kind == Kind::Announce => return false,
            Entry::Record(record) => record,
            Entry::Newer => {
                self.last_bid = offset;
                if self.standing == LeaseHolder::Vacant {
                    self.standing = LeaseHolder::Unknown;
                }
                return true;
            }
        };
        let previous = std::mem::replace(&mut self.last_bid, offset);
        if record.read_to <= previous || record.read_to > offset {
            return false;
        }
        self.standing = match &record.kind {
            &Kind::Claim { key, timeout_ms } => {
                self.longest_timeout = Duration::ZERO;
                LeaseHolder::Led(Generation::founded(offset, key, timeout_ms, record))
            }
            Kind::Renew { generation, term, key, timeout_ms, grace_ms, witnesses } => LeaseHolder::Led(Generation {
                term: *term,
                grace: Duration::from_millis((*grace_ms).into()),
                witnesses: witnesses.clone(),
                ..Generation::founded(*generation, *key, *timeout_ms, record)
            }),
            Kind::Close | Kind::Announce => LeaseHolder::Vacant,
        };
        if let LeaseHolder::Led(generation) = &self.standing {
            self.longest_timeout = self.longest_timeout.max(generation.timeout);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cluster::Address;

    const CLAIM: Kind = Kind::Claim { key: Key([1; 32]), timeout_ms: 4000 };

    fn entry(kind: Kind, node: u64, read_to: i64) -> Entry {
        let writer = Peer { node, address: Address::default() };
        Entry::Record(Record { kind, writer, run: 0, clock_ms: 0, read_to, peer_version: 1 })
    }

    fn leader(members_log: &MembersLog) -> Option<(i64, u64)> {
        let LeaseHolder::Led(generation) = members_log.standing() else { return None };
        Some((generation.id.number, generation.leader.node))
    }

    #[test]
    fn the_first_of_two_claims_wins_and_announcements_void_nothing() {
        let mut members_log = MembersLog::new(0, true);
        assert!(!members_log.read(0, &entry(Kind::Announce, 3, 0)));
        assert!(members_log.read(1, &entry(CLAIM, 1, 0)));
        assert!(!members_log.read(2, &entry(CLAIM, 2, 1)));
        assert_eq!(leader(&members_log), Some((1, 1)));
    }

    #[test]
    fn a_renewal_that_missed_a_claim_is_void_even_to_a_newcomer() {
        let (key, witnesses) = (Key([0; 32]), BTreeSet::new());
        let stale = entry(Kind::Renew { generation: 0, term: 1, key, timeout_ms: 4000, grace_ms: 0, witnesses }, 1, 10);
        let mut witness = MembersLog::new(10, false);
        assert!(witness.read(10, &entry(CLAIM, 2, 10)));
        assert!(!witness.read(11, &stale));
        assert_eq!(leader(&witness), Some((10, 2)));

        let mut newcomer = MembersLog::new(11, false);
        assert!(!newcomer.read(11, &stale));
        assert_eq!(newcomer.standing(), &LeaseHolder::Unknown);
    }

    #[test]
    fn a_later_version_ends_a_vacancy() {
        let mut members_log = MembersLog::new(0, true);
        assert!(members_log.read(0, &Entry::Newer));
        assert_eq!(members_log.standing(), &LeaseHolder::Unknown);
    }

    proptest! {
        #[test]
        fn a_late_reader_counts_no_bid_that_an_early_one_voids(
            log in prop::collection::vec((any::<bool>(), 0..4i64), 1..30),
            start in 0..30i64,
        ) {
            let (mut early, mut late) = (MembersLog::new(0, true), MembersLog::new(start, false));
            for (offset, (bids, behind)) in (0..).zip(log) {
                let read_to = 0.max(offset - behind);
                let entry = entry(if bids { CLAIM } else { Kind::Announce }, 1, read_to);
                let counts = early.read(offset, &entry);
                if offset >= start {
                    prop_assert_eq!(late.read(offset, &entry), counts && read_to >= start);
                }
            }
        }
    }
}
