//! Gathers live traffic into rounds of `linger.ms`, since a small request costs nearly as much as a large one.
//!
//! A round begins with a fetch to each broker that is busy and caught up. Their replies are held until the last is in
//! or the round ends, so that one produce to each target broker carries them all. Nothing waits outside a round, so a
//! record after a quiet spell goes at once. To the rest of the reader all this looks like a slower network.

use std::time::{Duration, Instant};

use super::FetchReply;
use crate::BrokerId;

pub(super) struct Linger {
    duration: Duration,
    /// The latest round's.
    began: Option<Instant>,
    /// The brokers that have yet to answer its fetch.
    awaited: Vec<BrokerId>,
    has_released: bool,
    held: Vec<(BrokerId, FetchReply)>,
}

impl Linger {
    pub fn new(duration: Duration) -> Self {
        Self { duration, began: None, awaited: Vec::new(), has_released: false, held: Vec::new() }
    }

    /// When the round that is under way ends.
    pub fn round_end(&self, now: Instant) -> Option<Instant> {
        Some(self.began? + self.duration).filter(|end| now < *end)
    }

    pub fn begin_round(&mut self, brokers: impl Iterator<Item = BrokerId>, now: Instant) {
        (self.began, self.has_released) = (Some(now), false);
        self.awaited.clear();
        self.awaited.extend(brokers);
    }

    pub fn on_answer(&mut self, broker: BrokerId) {
        self.awaited.retain(|awaited| *awaited != broker);
    }

    pub fn hold(&mut self, broker: BrokerId, reply: FetchReply) {
        self.held.push((broker, reply));
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The replies that have waited long enough.
    pub fn release(&mut self, now: Instant) -> Vec<(BrokerId, FetchReply)> {
        let is_complete = self.awaited.is_empty() && !self.has_released;
        if !self.is_holding() || !(is_complete || self.round_end(now).is_none()) {
            return Vec::new();
        }
        self.has_released = true;
        std::mem::take(&mut self.held)
    }
}
