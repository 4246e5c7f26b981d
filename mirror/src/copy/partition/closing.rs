//! From Copying to Closed, whether for a fault, an order in the map topic or a new assignment.

use std::time::{Duration, Instant};

use tain_connector::problems::ProblemKind;
use tain_kafka::ErrorCode;

use super::{AssignmentState, Blocked, PartitionCopy, Phase};
use crate::copy::blockage::Blockage;
use crate::copy::open::SourceGrowth;
use crate::copy::task::TaskState;
use crate::state::map::MapState;

/// How long a partition that has to close waits for its batches in flight.
pub(super) const DRAIN: Duration = Duration::from_secs(2);
/// An upset that repeats this often with no progress between is reported as a blockage.
const UPSETS_BEFORE_BLOCKED: u32 = 3;

pub(super) enum Closing {
    /// Nothing is wrong, or the remedy is already in place. It opens again as soon as it may.
    Asked,
    /// Opening it again should mend it.
    Upset(String),
    Blocked(Blockage),
}

impl PartitionCopy {
    /// The task has it again, if it was leaving.
    pub fn stay(&mut self) {
        self.assignment = AssignmentState::Assigned;
    }

    /// Drains, commits and releases its claim. It is [gone](Self::is_gone) after that.
    pub fn leave(&mut self, task: &mut TaskState, now: Instant) {
        self.assignment = AssignmentState::Leaving;
        self.wind_down(task, now);
    }

    /// Drains and commits. It opens again as soon as the task may.
    pub fn wind_down(&mut self, task: &mut TaskState, now: Instant) {
        match self.phase {
            Phase::Copying(_) | Phase::Draining { .. } => self.drain(now + DRAIN, task, now),
            Phase::Starting(..) => self.close(Closing::Asked, task, now),
            Phase::Closed { .. } => self.commit_or_go(task),
            // A stop does not wait for a cluster that may be dead, and opening has written no record.
            Phase::Opening { .. } if task.stopping => self.assignment = AssignmentState::Gone,
            Phase::Opening { .. } => {}
        }
    }

    /// Obeys the claims, marks and seeks in the map topic.
    pub fn review(&mut self, map: &MapState, task: &mut TaskState, now: Instant) {
        let is_marked = map.holds_copying(&self.route.source.topic) || map.is_paused(&self.route.source.topic);
        let seek = map.seek(&self.route.source).map(|seek| seek.id);
        let obeyed = self.progress.as_ref().is_some_and(|progress| [progress.seek, progress.map.seek].contains(&seek));
        let sought = seek.is_some() && !obeyed;
        let news = (self.orders.seek, self.orders.is_marked) != (seek, is_marked);
        (self.orders.seek, self.orders.is_marked) = (seek, is_marked);
        if !is_marked {
            self.orders.growth = SourceGrowth::default();
            self.blocked.take_if(|blocked| blocked.blockage.is_of_mark());
        }
        let ours = self.progress.as_ref().and_then(|progress| progress.claim.as_ref());
        let (taken, vanished) = match (ours, map.claim(&self.route)) {
            (Some(ours), Some(standing)) => (!standing.is(ours), false),
            (ours, standing) => (false, ours.is_some() && standing.is_none()),
        };
        match &mut self.phase {
            Phase::Opening { .. } => {}
            Phase::Closed { .. } if taken && !self.commit.changed => self.progress = None,
            _ if taken => self.on_fenced(task, now),
            Phase::Closed { retry_at } if news => {
                *retry_at = now;
                task.schedule.open_by(now);
            }
            Phase::Closed { .. } => {}
            _ if is_marked || sought || vanished => {
                // Committing writes the whole map again into a topic that has lost it.
                self.commit.changed |= vanished;
                self.wind_down(task, now);
            }
            _ => {}
        }
    }

    /// Another owner has the partition, so what we have not committed is its to find.
    pub(super) fn on_fenced(&mut self, task: &mut TaskState, now: Instant) {
        self.forget_progress();
        self.target_log.cut = None;
        self.close(Closing::Blocked(Blockage::new(ProblemKind::Fenced, "another task has claimed it")), task, now);
        task.request_abort(|| format!("another task has claimed {}", self.route.source));
    }

    /// The target will not add the partition that this one writes next to the transaction.
    pub fn on_not_admitted(&mut self, topic: &str, code: ErrorCode, task: &mut TaskState, now: Instant) {
        let offset = self.position().map_or(0, |position| position.offset);
        self.close(Closing::Blocked(Blockage::rejected(topic, offset, 0, code, None)), task, now);
    }

    /// Stops reading, and closes once the writer has sent all that it has.
    pub(super) fn run_dry(&mut self, blockage: Option<Blockage>, task: &mut TaskState, now: Instant) {
        self.begin_draining(None, blockage, task, now);
        self.settle(task, now);
    }

    /// Stops reading, and closes once the batches in flight are back, or at `until`.
    pub(super) fn drain(&mut self, until: Instant, task: &mut TaskState, now: Instant) {
        if self.phase.open().is_some_and(|state| state.write_trouble.is_some()) {
            return self.close(Closing::Asked, task, now);
        }
        self.begin_draining(Some(until), None, task, now);
        self.shed(task);
        self.settle(task, now);
    }

    fn begin_draining(
        &mut self,
        until: Option<Instant>,
        blockage: Option<Blockage>,
        task: &mut TaskState,
        now: Instant,
    ) {
        task.stop_reading(&self.route.source);
        self.phase = match std::mem::replace(&mut self.phase, Phase::Closed { retry_at: now }) {
            Phase::Copying(mut state) | Phase::Draining { mut state, until: None, .. } => {
                state.drop_input();
                Phase::Draining { state, until, blockage }
            }
            other => other,
        };
    }

    pub(super) fn close(&mut self, closing: Closing, task: &mut TaskState, now: Instant) {
        task.stop_reading(&self.route.source);
        if task.writer.close(&self.route.source) {
            task.request_abort(|| {
                format!("partition {} had to stop with writes that were not acknowledged", self.route.source)
            });
            self.writes.doubt();
        }
        if task.fillers.is_in_flight(&self.route.source) {
            self.writes.doubt();
        }
        let retry_at = if matches!(closing, Closing::Asked) { now } else { self.back_off(now) };
        let blockage = match closing {
            Closing::Asked => None,
            Closing::Upset(cause) if self.failures < UPSETS_BEFORE_BLOCKED => {
                tracing::info!("partition {}: {cause}; opening it again", self.route.source);
                None
            }
            Closing::Upset(cause) => Some(Blockage::new(ProblemKind::Unstable, cause)),
            Closing::Blocked(blockage) => Some(blockage),
        };
        if let Some(blockage) = blockage {
            let has_work =
                |at: &i64| self.phase.open().is_some() && self.bounds.is_some_and(|bounds| *at < bounds.stable);
            let at = self.position().map(|position| position.offset).filter(has_work);
            self.blocked = Some(Blocked { blockage, at });
        }
        self.close_until(retry_at, task);
    }

    pub(super) fn close_until(&mut self, retry_at: Instant, task: &mut TaskState) {
        self.phase = Phase::Closed { retry_at };
        task.schedule.open_by(retry_at);
        self.commit_or_go(task);
    }
}
