//! Spaces the requests to one registry out, with no I/O. Hosted ones limit reads and writes apart.

use std::time::{Duration, Instant};

/// Unused turns are kept for this long, so that a short run of calls does not wait between them.
const BURST: Duration = Duration::from_millis(250);

pub(super) struct Pace {
    spacing: Duration,
    next_turn: Instant,
}

impl Pace {
    pub fn new(per_second: u32, now: Instant) -> Self {
        Self { spacing: Duration::from_secs(1) / per_second, next_turn: now }
    }

    /// When a request may go, unless that is after `deadline`.
    pub fn take_turn(&mut self, now: Instant, deadline: Instant) -> Option<Instant> {
        let turn = now.checked_sub(BURST).map_or(self.next_turn, |earliest| earliest.max(self.next_turn));
        (turn < deadline).then(|| {
            self.next_turn = turn + self.spacing;
            turn.max(now)
        })
    }

    /// The registry has answered 429.
    pub fn pause_until(&mut self, until: Instant) {
        self.next_turn = self.next_turn.max(until);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_second_has_more_than_the_rate_and_a_burst(pauses in prop::collection::vec(prop_oneof![9 => 0..30u64, 1 => 0..3000u64], 1..200)) {
            let mut now = Instant::now();
            let (mut pace, mut turns) = (Pace::new(20, now), Vec::new());
            for millis in pauses {
                now += Duration::from_millis(millis);
                turns.extend(pace.take_turn(now, now + Duration::from_secs(60)));
            }
            prop_assert!(turns.windows(26).all(|run| run[25] - run[0] >= Duration::from_secs(1)));
        }
    }
}
