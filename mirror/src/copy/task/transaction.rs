//! Exactly-once: when a task's transaction opens, ends and is given up.
//!
//! A commit waits until no batch is in flight, so that the partitions' progress describes just what the transaction
//! holds. Whatever breaks that equality aborts it, and every partition opens again from what is stored.

use std::time::{Duration, Instant};

use tain_connector::Boundary;

use super::background_job::BackgroundJob;
use crate::copy::blockage::Blockage;

/// Each commit stalls the writer and leaves a marker in every partition. So `poll` lets a
/// transaction run this long at least, and a backlog this long.
const SHORTEST: Duration = Duration::from_millis(100);
const BACKLOG_POLL: Duration = Duration::from_secs(1);
/// Where commits are slow, a backlog's transaction lasts as long as this many of them.
const COMMITS_PER_BACKLOG: u32 = 4;

pub struct TransactionState {
    boundary: Boundary,
    stage: TransactionStage,
    starting: BackgroundJob,
    /// When the first partition was added.
    opened_at: Option<Instant>,
    /// When a partition was last found behind.
    last_behind: Option<Instant>,
    closing_since: Option<Instant>,
    /// How long a transaction lasts under `poll` while there is a backlog.
    longest: Duration,
    /// Why the open transaction must not be committed.
    abort_cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStage {
    /// Waits for a new producer epoch, which aborts whatever the last one left open.
    Unstarted,
    Writing,
    /// Writing goes on, while more partitions are being added.
    Admitting,
    /// Waits for the batches in flight.
    Closing,
    Committing,
}

impl TransactionState {
    pub fn new(boundary: Boundary, now: Instant) -> Self {
        let mut starting = BackgroundJob::new(now);
        starting.want();
        Self {
            boundary,
            stage: TransactionStage::Unstarted,
            starting,
            opened_at: None,
            last_behind: None,
            closing_since: None,
            longest: BACKLOG_POLL,
            abort_cause: None,
        }
    }

    pub fn stage(&self) -> TransactionStage {
        self.stage
    }

    pub fn opened_at(&self) -> Option<Instant> {
        self.opened_at
    }

    /// Why there is no producer epoch, if asking for one has failed.
    pub fn failure(&self) -> Option<&Blockage> {
        self.starting.failure()
    }

    /// Whether stopping now leaves nothing open that could still be ended.
    pub fn is_at_rest(&self) -> bool {
        match self.stage {
            TransactionStage::Unstarted => self.failure().is_some(),
            stage => stage == TransactionStage::Writing && self.opened_at.is_none() && self.abort_cause.is_none(),
        }
    }

    /// When the open transaction may next be due to end.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let ends = match self.boundary {
            Boundary::Poll => [SHORTEST, self.longest],
            Boundary::Interval(interval) => [interval; 2],
        };
        let next_end = ends.into_iter().filter_map(|age| self.opened_at?.checked_add(age)).find(|at| *at > now);
        next_end.or(self.starting.deadline())
    }

    /// Whether to ask for a new producer epoch now.
    pub fn begin_start(&mut self, now: Instant) -> bool {
        self.stage == TransactionStage::Unstarted && self.starting.begin(now, None)
    }

    pub fn on_started(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        if outcome.is_ok() {
            self.stage = TransactionStage::Writing;
        }
        self.starting.end_paced(outcome, now);
    }

    /// A partition has more to read or to write than steady traffic leaves.
    pub fn on_backlog(&mut self, now: Instant) {
        self.last_behind = Some(now);
    }

    /// Whether the open transaction has lasted long enough. The coordinator would abort it at `timeout`.
    pub fn is_due(&self, timeout: Duration, now: Instant) -> bool {
        let has_backlog = self.last_behind >= self.opened_at;
        self.opened_at.map(|at| now - at).is_some_and(|age| match self.boundary {
            Boundary::Poll => age >= self.longest || (age >= SHORTEST && !has_backlog),
            Boundary::Interval(interval) => age >= interval.min(timeout / 2),
        })
    }

    pub fn begin_admitting(&mut self) {
        self.stage = TransactionStage::Admitting;
    }

    pub fn on_admitted(&mut self, were_added: bool, now: Instant) {
        self.stage = TransactionStage::Writing;
        self.opened_at = self.opened_at.or(were_added.then_some(now));
    }

    pub fn begin_closing(&mut self, now: Instant) {
        (self.stage, self.closing_since) = (TransactionStage::Closing, Some(now));
    }

    /// False if the transaction has to be aborted instead.
    pub fn begin_commit(&mut self) -> bool {
        if self.abort_cause.is_none() {
            self.stage = TransactionStage::Committing;
        }
        self.abort_cause.is_none()
    }

    pub fn on_committed(&mut self, failure: Option<&Blockage>, timeout: Duration, now: Instant) {
        if let Some(since) = self.closing_since.take().filter(|_| self.opened_at.is_some()) {
            self.longest = ((now - since) * COMMITS_PER_BACKLOG).min(timeout / 4).max(BACKLOG_POLL);
        }
        match failure {
            Some(blockage) => self.request_abort(|| blockage.cause.clone()),
            None => (self.stage, self.opened_at) = (TransactionStage::Writing, None),
        }
    }

    pub fn request_abort(&mut self, cause: impl FnOnce() -> String) {
        self.abort_cause.get_or_insert_with(cause);
    }

    /// Gives the transaction up if that was asked for, and says why.
    pub fn take_abort(&mut self) -> Option<String> {
        let cause = self.abort_cause.take()?;
        (self.stage, self.opened_at) = (TransactionStage::Unstarted, None);
        self.starting.want();
        self.starting.abandon();
        Some(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlogs_transaction_outlasts_a_slow_commit_but_not_the_timeout() {
        let (timeout, start) = (Duration::from_secs(60), Instant::now());
        let lasts = |commit_millis, has_backlog| {
            let (mut transaction, now) =
                (TransactionState::new(Boundary::Poll, start), start + Duration::from_millis(commit_millis));
            transaction.on_admitted(true, start);
            transaction.begin_closing(start);
            transaction.on_committed(None, timeout, now);
            transaction.on_admitted(true, now);
            if has_backlog {
                transaction.on_backlog(now);
            }
            (0..).step_by(100).find(|millis| transaction.is_due(timeout, now + Duration::from_millis(*millis)))
        };
        assert_eq!(
            [lasts(20, true), lasts(2000, true), lasts(9000, true), lasts(2000, false)],
            [1000, 8000, 15_000, 100].map(Some)
        );
    }
}
