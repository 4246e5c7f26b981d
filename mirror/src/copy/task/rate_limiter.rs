//! Holds a task to its share of `tain.rate.limit.bytes`.

use std::time::{Duration, Instant};

/// How much an idle task may save up.
const BURST: Duration = Duration::from_millis(100);

/// A batch cannot be sent in parts, so a task may overdraw and then waits out the debt.
pub struct RateLimiter {
    bytes_per_second: u64,
    /// When everything sent so far is paid for.
    paid_at: Instant,
}

impl RateLimiter {
    pub fn new(bytes_per_second: u64, now: Instant) -> Self {
        Self { bytes_per_second: bytes_per_second.max(1), paid_at: now }
    }

    pub fn set_rate(&mut self, bytes_per_second: u64) {
        self.bytes_per_second = bytes_per_second.max(1);
    }

    pub fn bytes_per_second(&self) -> usize {
        usize::try_from(self.bytes_per_second).unwrap_or(usize::MAX)
    }

    /// The largest batch that does not make the flow lurch.
    pub fn smooth_bytes(&self) -> usize {
        self.bytes_per_second() / 4
    }

    pub fn allowance(&mut self, now: Instant) -> usize {
        self.paid_at = self.paid_at.max(now.checked_sub(BURST).unwrap_or(now));
        let saved = now.checked_duration_since(self.paid_at);
        saved.map_or(0, |saved| (saved.as_secs_f64() * self.bytes_per_second as f64) as usize + 1)
    }

    pub fn spend(&mut self, bytes: usize) {
        self.paid_at += Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        Some(self.paid_at).filter(|at| *at > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overdrafts_average_out_to_the_rate() {
        let start = Instant::now();
        let (mut pace, mut sent) = (RateLimiter::new(1000, start), 0);
        for millis in (0..60_000).step_by(10) {
            if pace.allowance(start + Duration::from_millis(millis)) > 0 {
                pace.spend(700);
                sent += 700;
            }
        }
        assert!((59_300..=60_700).contains(&sent), "{sent}");
    }
}
