//! Paces a task's background jobs.

use std::time::{Duration, Instant};

use tain_kafka::settings::Backoff;

use crate::copy::blockage::Blockage;

/// A job of which one runs at a time: when wanted, and perhaps at an interval too.
pub struct BackgroundJob {
    wanted: bool,
    running: bool,
    last_end: Instant,
    not_before: Instant,
    /// Runs that followed each other closely, which means that they are not helping yet.
    streak: u32,
    failure: Option<Blockage>,
}

impl BackgroundJob {
    const RETRY: Backoff = Backoff { first: Duration::from_millis(25), longest: Duration::from_secs(1) };

    pub fn new(now: Instant) -> Self {
        Self { wanted: false, running: false, last_end: now, not_before: now, streak: 0, failure: None }
    }

    pub fn want(&mut self) {
        self.wanted = true;
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    pub fn failure(&self) -> Option<&Blockage> {
        self.failure.as_ref()
    }

    pub fn deadline(&self) -> Option<Instant> {
        (self.wanted && !self.running).then_some(self.not_before)
    }

    /// Whether to run it now.
    pub fn begin(&mut self, now: Instant, interval: Option<Duration>) -> bool {
        let due = self.wanted || interval.is_some_and(|interval| now - self.last_end >= interval);
        let begins = due && !self.running && now >= self.not_before;
        if begins {
            (self.wanted, self.running) = (false, true);
        }
        begins
    }

    pub fn end(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        self.failure = outcome.err();
        self.wanted |= self.failure.is_some();
        self.streak = if self.failure.is_some() { self.streak + 1 } else { 0 };
        self.rest(now);
    }

    /// Like [`Self::end`], for a job that may succeed and still be wanted again at once.
    pub fn end_paced(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        self.failure = outcome.err();
        self.wanted |= self.failure.is_some();
        self.streak = if now - self.last_end < Self::RETRY.longest * 2 { self.streak + 1 } else { 1 };
        self.rest(now);
    }

    /// Says that the running job's result will never come.
    pub fn abandon(&mut self) {
        self.running = false;
    }

    pub fn postpone(&mut self, until: Instant) {
        self.not_before = self.not_before.max(until);
    }

    /// Takes back any postponement.
    pub fn hasten(&mut self, now: Instant) {
        self.not_before = self.not_before.min(now);
    }

    fn rest(&mut self, now: Instant) {
        let pause = if self.streak == 0 { Duration::ZERO } else { Self::RETRY.after(self.streak) };
        (self.running, self.last_end, self.not_before) = (false, now, now + pause);
    }
}
