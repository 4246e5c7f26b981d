//! Partitions with steady producers and backlogs behind one limiter, in virtual time.

use std::collections::VecDeque;

use proptest::prelude::*;

use super::*;

const LIMIT: usize = 100_000;
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Default)]
struct Log {
    /// When each batch was written, and its size.
    batches: VecDeque<(Instant, usize)>,
    fetched: usize,
    is_paused: bool,
    /// Written each tenth of a second.
    steady_bytes: usize,
    sent_bytes: usize,
    longest_wait: Duration,
}

impl Log {
    fn demand(&self) -> Demand {
        let bytes = |count| self.batches.iter().take(count).map(|(_, bytes)| bytes).sum();
        Demand { owed_bytes: bytes(usize::MAX), fetched_bytes: bytes(self.fetched), batch_bytes: bytes(1) }
    }

    fn advance(&mut self, partition: &TopicPartition, limiter: &mut RateLimiter) {
        if self.fetched > 0 && !limiter.wait_to_send(partition, self.demand()) {
            self.fetched = 0;
        }
        self.is_paused = self.fetched > 0 || !limiter.may_fetch(partition, self.demand());
    }
}

/// Each partition has a backlog of so many batches of a size, and a steady producer. Waits count from the middle on.
fn run(partitions: &[(usize, usize, usize)], seconds: u32) -> (Vec<Log>, usize) {
    let start = Instant::now();
    let (mut limiter, mut most_held) = (RateLimiter::new(LIMIT as u64, start), 0);
    let log = |&(count, bytes, steady_bytes)| Log {
        batches: vec![(start, bytes); count].into(),
        steady_bytes,
        ..Log::default()
    };
    let mut logs = Vec::from_iter(partitions.iter().map(log));
    let topic: std::sync::Arc<str> = "t".into();
    for tick in 0..seconds * 100 {
        let now = start + TICK * tick;
        for (number, log) in (0..).zip(&mut logs) {
            log.batches.extend(Some((now, log.steady_bytes)).filter(|(_, bytes)| *bytes > 0 && tick % 10 == 0));
            if !log.is_paused && !log.batches.is_empty() {
                log.fetched = 1;
                let mut sum = log.batches[0].1;
                while let Some((_, bytes)) = log.batches.get(log.fetched).filter(|_| sum < Reader::LEAST_FETCH_BYTES) {
                    (log.fetched, sum) = (log.fetched + 1, sum + bytes);
                }
                log.advance(&TopicPartition::new(topic.clone(), number), &mut limiter);
            }
        }
        most_held = most_held.max(limiter.caught_up.fetched_bytes() + limiter.backfills.fetched_bytes());
        while let Some((partition, mut turn)) = limiter.next_to_send(now) {
            let (log, mut sent) = (&mut logs[partition.partition as usize], 0);
            while log.fetched > 0 && sent < limiter.step_bytes() {
                let (written, bytes) = log.batches.pop_front().unwrap();
                (log.fetched, log.sent_bytes, sent) = (log.fetched - 1, log.sent_bytes + bytes, sent + bytes);
                log.longest_wait =
                    log.longest_wait.max(if tick > seconds * 50 { now - written } else { Duration::ZERO });
            }
            limiter.charge(&mut turn, limiter.step_bytes(), now);
            limiter.charge(&mut turn, sent, now);
            log.advance(&partition, &mut limiter);
        }
        while let Some(partition) = limiter.next_to_fetch(now) {
            logs[partition.partition as usize].advance(&partition, &mut limiter);
        }
    }
    (logs, most_held)
}

#[test]
fn a_live_partition_that_starts_behind_catches_up_and_then_waits_for_no_backfill() {
    let (logs, _) = run(&[&[(300, 1000, 1000)], &[(50, 1_000_000, 0); 64][..]].concat(), 60);
    assert_eq!((logs[0].longest_wait, logs[0].batches.len()), (Duration::ZERO, 0));
}

#[test]
fn a_backfill_goes_on_beside_live_traffic_that_would_take_the_whole_limit() {
    let (logs, _) = run(&[(0, 0, 10_000), (500, 20_000, 0)], 60);
    assert!(logs[1].sent_bytes >= 5 * LIMIT, "{}", logs[1].sent_bytes);
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 24, ..crate::seeded() })]

    #[test]
    fn the_limit_is_kept_and_used_and_little_is_held(
        others in prop::collection::vec((0..30usize, 100..1_000_000usize, prop_oneof![Just(0), 1..4000usize]), 0..12),
    ) {
        let (logs, most_held) = run(&[&[(1000, 30_000, 0)], &others[..]].concat(), 100);
        let sent: usize = logs.iter().map(|log| log.sent_bytes).sum();
        prop_assert!((99 * LIMIT..102 * LIMIT + 1_000_000).contains(&sent), "{sent}");
        prop_assert!(most_held < LEAST_KEPT_BYTES + (2 << 20), "{most_held}");
    }
}
