//! Tells a driver that has hung or died from one that merely waits.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// As long as Java lets its herder stay silent.
const PATIENCE: Duration = Duration::from_secs(10);

/// When the driver is next due. It has a lock of its own, since a hung driver may hold the node's.
pub struct Pulse(Mutex<Instant>);

impl Pulse {
    pub fn new(now: Instant) -> Self {
        Self(Mutex::new(now))
    }

    pub fn expect_at(&self, due: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = due;
    }

    /// How late the driver is, once that is more than a busy machine explains.
    pub fn silence(&self, now: Instant) -> Option<Duration> {
        let due = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Some(now.saturating_duration_since(due)).filter(|late| *late > PATIENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_counts_from_the_end_of_an_announced_wait() {
        let start = Instant::now();
        let (pulse, at) = (Pulse::new(start), |seconds| start + Duration::from_secs(seconds));
        assert_eq!([10, 11].map(|now| pulse.silence(at(now))), [None, Some(Duration::from_secs(11))]);
        pulse.expect_at(at(60));
        assert_eq!([11, 70, 72].map(|now| pulse.silence(at(now))), [None, None, Some(Duration::from_secs(12))]);
    }
}
