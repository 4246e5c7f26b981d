//! Bytes per second, as a time until which all that was sent is paid for.

use std::time::{Duration, Instant};

/// How much an idle task may save up.
const BURST: Duration = Duration::from_millis(100);

/// A batch cannot be sent in parts, so a sender may overdraw, and then waits out the debt.
pub(super) struct Allowance {
    paid_at: Instant,
}

impl Allowance {
    pub fn new(now: Instant) -> Self {
        Self { paid_at: now }
    }

    pub fn paid_at(&self) -> Instant {
        self.paid_at
    }

    /// A negative time is given back.
    pub fn spend(&mut self, seconds: f64, now: Instant) {
        let (from, time) =
            (self.paid_at.max(now.checked_sub(BURST).unwrap_or(now)), Duration::from_secs_f64(seconds.abs()));
        self.paid_at = if seconds < 0.0 { from.checked_sub(time) } else { from.checked_add(time) }.unwrap_or(from);
    }
}
