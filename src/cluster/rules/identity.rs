//! Who a process is, and a clock whose readings it can recognise when they come back.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::record::{Key, Peer};

/// Who we are, for as long as the process lives.
#[derive(Clone)]
pub struct Identity {
    pub peer: Peer,
    /// Random, and new in each process.
    pub run: u64,
    /// Random too. The keys of our claims come from it.
    pub secret: Key,
    pub born: Instant,
}

/// A moment that means something to one process alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub run: u64,
    pub clock_ms: u64,
}

impl Identity {
    pub fn moment(&self, now: Instant) -> Moment {
        Moment { run: self.run, clock_ms: u64::try_from((now - self.born).as_millis()).unwrap_or(u64::MAX) }
    }

    /// `None` for another process's moment.
    pub fn recall(&self, moment: Moment, now: Instant) -> Option<Instant> {
        let at = self.born.checked_add(Duration::from_millis(moment.clock_ms))?;
        (moment.run == self.run).then(|| at.min(now))
    }
}

/// What our clock may count before `span` has passed on another worker's.
pub fn on_a_slow_clock(span: Duration) -> Duration {
    span * 49 / 50
}
