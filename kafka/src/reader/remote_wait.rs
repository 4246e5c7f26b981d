//! How long a broker may take over a fetch for partitions that are behind.
//!
//! Kafka 3.6 and 3.7 cancel a read from tiered storage when the fetch's `max_wait` is over, so a short one never gets
//! a record. A long one costs nothing while records come, since they end the wait.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

use crate::TopicPartition;
use crate::log::FIRST_REMOTE_WAIT;

/// The wait doubles up to eight seconds.
const MOST_MISSES: u32 = 4;
/// A log whose last batches were compacted away stays behind, and long waits for it keep paused partitions out.
const FIRST_REST: Duration = Duration::from_secs(15);
const LONGEST_REST: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct RemoteWait {
    behind: HashSet<TopicPartition, RandomState>,
    /// Fetches that brought none of them a batch, since the last rest. Once records come, their wait is kept.
    misses: u32,
    last_rest: Duration,
    resting_until: Option<Instant>,
    is_awaiting_batches: bool,
}

impl RemoteWait {
    /// The least `max_wait` for the fetch that is sent now.
    pub fn for_next_fetch(&mut self, now: Instant) -> Duration {
        if self.is_awaiting_batches && self.misses < MOST_MISSES {
            self.misses += 1;
        } else if self.is_awaiting_batches {
            (self.misses, self.last_rest) = (0, (self.last_rest * 2).clamp(FIRST_REST, LONGEST_REST));
            self.resting_until = Some(now + self.last_rest);
        }
        self.resting_until.take_if(|until| *until <= now);
        self.is_awaiting_batches = !self.behind.is_empty() && self.resting_until.is_none();
        if self.is_awaiting_batches { FIRST_REMOTE_WAIT * (1 << self.misses) } else { Duration::ZERO }
    }

    pub fn on_reply(&mut self, partition: &TopicPartition, has_batches: bool, is_behind: bool) {
        if has_batches && self.behind.contains(partition) {
            (self.is_awaiting_batches, self.last_rest, self.resting_until) = (false, Duration::ZERO, None);
        }
        if !is_behind {
            self.forget(partition);
        } else if !self.behind.contains(partition) {
            self.behind.insert(partition.clone());
        }
    }

    /// How many partitions are behind.
    pub fn behind(&self) -> usize {
        self.behind.len()
    }

    pub fn unserved(&self) -> impl Iterator<Item = &TopicPartition> {
        (!self.last_rest.is_zero()).then_some(&self.behind).into_iter().flatten()
    }

    pub fn forget(&mut self, partition: &TopicPartition) {
        if self.behind.remove(partition) && self.behind.is_empty() {
            (self.is_awaiting_batches, self.last_rest, self.resting_until) = (false, Duration::ZERO, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_until_batches_come_and_rests_when_none_do() {
        let (mut wait, partition, now) = (RemoteWait::default(), TopicPartition::new("t", 0), Instant::now());
        let mut fetch = |seconds, has_batches, is_behind| {
            let millis = wait.for_next_fetch(now + Duration::from_secs(seconds)).as_millis();
            wait.on_reply(&partition, has_batches, is_behind);
            millis
        };
        assert_eq!([false, false, false, true, true].map(|served| fetch(0, served, true)), [0, 500, 1000, 2000, 2000]);
        assert_eq!([0, 0, 0, 0, 14, 15].map(|at| fetch(at, false, true)), [2000, 4000, 8000, 0, 0, 500]);
        assert_eq!([fetch(15, true, false), fetch(15, false, false)], [1000, 0]);
    }
}
