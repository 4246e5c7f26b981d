//! Holds a task to its share of `tain.rate.limit.bytes`, and decides whose turn it is.
//!
//! A partition that is nearly caught up does not wait for a backfill's debt, which one large batch can make many seconds
//! long. It has an allowance of its own, and what it sends counts against the backfill's too. Of those partitions the
//! one that owes least goes first, and backfills take turns.

mod allowance;
mod line;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use tain_kafka::TopicPartition;
use tain_kafka::reader::Reader;

use self::allowance::Allowance;
use self::line::{Line, Place};

/// A partition that owes more is a backfill.
const CAUGHT_UP_BYTES: usize = 1 << 20;
/// The rest is kept for backfills, if there are any.
const CAUGHT_UP_SHARE: f64 = 0.9;
/// Fetching again what was dropped is waste, so a line may hold at least this much.
const LEAST_KEPT_BYTES: usize = 4 << 20;
/// For this long after it has held anything back, the limit is what a partition in line waits for.
const BINDS_FOR: Duration = Duration::from_secs(2);

/// What a partition has to copy.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// An estimate, up to the source's end.
    pub owed_bytes: usize,
    pub fetched_bytes: usize,
    /// Its next batch, or its last one if nothing is fetched.
    pub batch_bytes: usize,
}

/// A partition's right to send one [step](RateLimiter::step_bytes).
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    is_caught_up: bool,
    charged_bytes: usize,
}

pub struct RateLimiter {
    bytes_per_second: usize,
    whole: Allowance,
    of_caught_up: Allowance,
    caught_up: Line,
    backfills: Line,
    last_ticket: u64,
    held_back_at: Option<Instant>,
}

impl RateLimiter {
    pub fn new(bytes_per_second: u64, now: Instant) -> Self {
        let (caught_up, backfills, last_ticket, held_back_at) = Default::default();
        let (whole, of_caught_up) = (Allowance::new(now), Allowance::new(now));
        let mut limiter =
            Self { bytes_per_second: 1, whole, of_caught_up, caught_up, backfills, last_ticket, held_back_at };
        limiter.set_rate(bytes_per_second);
        limiter
    }

    pub fn set_rate(&mut self, bytes_per_second: u64) {
        self.bytes_per_second = usize::try_from(bytes_per_second).unwrap_or(usize::MAX).max(1);
    }

    /// The most to send or fetch at once that does not make the flow lurch. One batch may still be more.
    pub fn step_bytes(&self) -> usize {
        self.bytes_per_second.div_ceil(4)
    }

    /// Puts a partition in line with what it has fetched. With `false`, it is to drop that and [ask](Self::may_fetch).
    pub fn wait_to_send(&mut self, partition: &TopicPartition, demand: Demand) -> bool {
        let most = self.bytes_per_second.saturating_mul(2).max(LEAST_KEPT_BYTES);
        let (line, rank) = self.line_for(partition, demand);
        let (rank, is_kept) = match line.place(partition) {
            Some(Place::Fetched { rank, .. }) => (rank, true),
            _ => (rank, line.fetched_bytes() < most || demand.owed_bytes <= Reader::LEAST_FETCH_BYTES),
        };
        line.join(
            partition,
            if is_kept { Place::Fetched { rank, bytes: demand.fetched_bytes } } else { Place::Unfetched { rank } },
        );
        is_kept
    }

    /// For a partition with nothing fetched. With `false`, it is in line.
    pub fn may_fetch(&mut self, partition: &TopicPartition, demand: Demand) -> bool {
        if demand.owed_bytes <= Reader::LEAST_FETCH_BYTES {
            self.forget(partition);
            return true;
        }
        let (line, rank) = self.line_for(partition, demand);
        match line.place(partition) {
            Some(Place::Fetching) => return true,
            Some(Place::Unfetched { .. }) => {}
            _ => line.join(partition, Place::Unfetched { rank }),
        }
        false
    }

    pub fn forget(&mut self, partition: &TopicPartition) {
        self.caught_up.leave(partition);
        self.backfills.leave(partition);
    }

    pub fn forget_all(&mut self) {
        (self.caught_up, self.backfills) = Default::default();
    }

    /// The partition must [be charged](Self::charge) for what it does with its turn.
    pub fn next_to_send(&mut self, now: Instant) -> Option<(TopicPartition, Turn)> {
        let turn = |is_caught_up| move |partition| (partition, Turn { is_caught_up, charged_bytes: 0 });
        if self.of_caught_up.paid_at() <= now && self.caught_up.has_fetched() {
            return self.caught_up.next_to_send().map(turn(true));
        }
        if self.whole.paid_at() > now {
            let is_holding = self.caught_up.has_fetched() || self.backfills.has_fetched();
            self.held_back_at = is_holding.then_some(now).or(self.held_back_at);
            return None;
        }
        self.backfills.next_to_send().or_else(|| self.caught_up.next_to_send()).map(turn(false))
    }

    /// A partition for which [`Self::may_fetch`] has become true.
    pub fn next_to_fetch(&mut self, now: Instant) -> Option<TopicPartition> {
        let (ahead, each) =
            (self.bytes_per_second, self.step_bytes().clamp(Reader::LEAST_FETCH_BYTES, CAUGHT_UP_BYTES));
        self.caught_up.next_to_fetch(ahead, each, now).or_else(|| self.backfills.next_to_fetch(ahead, each, now))
    }

    /// Says how much the turn is for. An estimate may be corrected later.
    pub fn charge(&mut self, turn: &mut Turn, bytes: usize, now: Instant) {
        let more = bytes as f64 - std::mem::replace(&mut turn.charged_bytes, bytes) as f64;
        let seconds = more / self.bytes_per_second as f64;
        self.whole.spend(seconds, now);
        if turn.is_caught_up {
            self.of_caught_up.spend(seconds / CAUGHT_UP_SHARE, now);
        }
    }

    /// Whether the limit is what keeps the partition behind.
    pub fn holds_back(&self, partition: &TopicPartition, now: Instant) -> bool {
        let binds = self.held_back_at.is_some_and(|at| now - at < BINDS_FOR);
        let is_behind = match self.caught_up.place(partition) {
            Some(Place::Fetched { rank, .. }) => rank > self.step_bytes().min(Reader::LEAST_FETCH_BYTES) as u64,
            place => place.or(self.backfills.place(partition)).is_some(),
        };
        binds && is_behind
    }

    pub fn deadline(&self) -> Option<Instant> {
        let of_caught_up = self.caught_up.has_fetched().then(|| self.of_caught_up.paid_at());
        let whole = (self.caught_up.has_fetched() || self.backfills.has_fetched()).then(|| self.whole.paid_at());
        of_caught_up.into_iter().chain(whole).min()
    }

    /// Takes the partition out of the other line, and gives the rank at which it would join this one.
    fn line_for(&mut self, partition: &TopicPartition, demand: Demand) -> (&mut Line, u64) {
        // A batch of more than a second would hold up the others that are caught up.
        if demand.owed_bytes <= CAUGHT_UP_BYTES && demand.batch_bytes <= self.bytes_per_second {
            self.backfills.leave(partition);
            return (&mut self.caught_up, demand.owed_bytes as u64);
        }
        self.caught_up.leave(partition);
        self.last_ticket += 1;
        (&mut self.backfills, self.last_ticket)
    }
}
