//! From Closed to Copying.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::closing::Closing;
use super::echo_filter::EchoFilter;
use super::invariants::Invariants;
use super::{AssignmentState, CopyState, PartitionCopy, Phase};
use crate::copy::batches::BatchRules;
use crate::copy::blockage::Blockage;
use crate::copy::equal_offsets::Alignment;
use crate::copy::open::{NotOpened, OpenRequest, OpenedPartition};
use crate::copy::task::{Command, TaskState};
use crate::state::origins::Echoes;

/// How long a partition's new task waits for its old one to let go, and how often it looks.
const HANDOVER: Duration = Duration::from_secs(4);
const HANDOVER_POLL: Duration = Duration::from_millis(50);
/// How often a partition that another connector copies is tried.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
/// Partitions that are due within this of each other open in one round.
const OPEN_TOGETHER: Duration = Duration::from_millis(250);

impl PartitionCopy {
    /// Begins to open it, if it is closed and due. `is_in_flight` says that one of its batches is unanswered.
    pub fn begin_opening(&mut self, is_in_flight: bool, task: &mut TaskState, now: Instant) -> Option<OpenRequest> {
        let (&Phase::Closed { retry_at }, AssignmentState::Assigned, true) =
            (&self.phase, self.assignment, self.is_stored())
        else {
            return None;
        };
        // A batch that lands after the comparison would be copied again.
        let retry_at = if is_in_flight { now + OPEN_TOGETHER * 2 } else { retry_at };
        if retry_at > now + OPEN_TOGETHER {
            task.schedule.open_by(retry_at);
            return None;
        }
        self.phase = Phase::Opening { since: now, comparing: None };
        Some(OpenRequest {
            route: self.route.clone(),
            routed: self.route.target != self.remote,
            token: self.writes.token(),
            refused: self.writes.refused(),
            patient: now < self.assigned_at + HANDOVER,
            target_cut: self.target_log.cut,
            growth: self.orders.growth,
            may_keep_epoch: !self.writes.is_outdated(),
        })
    }

    pub fn on_opened(&mut self, outcome: Result<OpenedPartition, NotOpened>, task: &mut TaskState, now: Instant) {
        if self.is_opening() {
            self.target_log.validated();
        }
        self.on_compared(outcome, task, now);
    }

    pub fn on_compared(&mut self, outcome: Result<OpenedPartition, NotOpened>, task: &mut TaskState, now: Instant) {
        let partition = &self.route.source;
        self.is_left_to_another = false;
        match outcome {
            _ if !self.is_opening() => {}
            Ok(opened) => self.start(opened, None, task, now),
            Err(NotOpened::Blocked(blockage)) => self.close(Closing::Blocked(blockage), task, now),
            Err(NotOpened::Marked(growth)) => {
                self.orders.growth = growth;
                self.close(Closing::Blocked(Blockage::failed_over(growth.has_producer(now))), task, now);
            }
            Err(NotOpened::HangingTransaction) => {
                task.request_abort(|| {
                    format!("the target has lost a transaction's marker, which holds up {partition}")
                });
                self.close(Closing::Upset("a transaction is open on the target".to_owned()), task, now);
            }
            Err(NotOpened::Outdated) => {
                self.writes.outdate();
                task.request_abort(|| {
                    format!("the records of {partition} have new origins, which takes a new producer epoch")
                });
                self.close(Closing::Asked, task, now);
            }
            Err(NotOpened::CopiedByAnother) => {
                (self.blocked, self.is_left_to_another) = (None, true);
                self.close_until(now + LOOK_AGAIN, task);
            }
            Err(NotOpened::NotReleased) => self.close_until(now + HANDOVER_POLL, task),
        }
    }

    pub fn on_aligned(
        &mut self,
        outcome: Result<(OpenedPartition, Alignment), Blockage>,
        task: &mut TaskState,
        now: Instant,
    ) {
        match outcome {
            _ if !self.is_opening() => {}
            Ok((opened, alignment)) => self.start(opened, Some(Box::new(alignment)), task, now),
            Err(blockage) => self.close(Closing::Blocked(blockage), task, now),
        }
    }

    fn start(
        &mut self,
        mut opened: OpenedPartition,
        alignment: Option<Box<Alignment>>,
        task: &mut TaskState,
        now: Instant,
    ) {
        if let Err(blockage) = opened.settle_loss() {
            return self.close(Closing::Blocked(blockage), task, now);
        }
        self.limits.on_described(opened.max_bytes);
        self.echo_filter = EchoFilter::new(opened.echoes.clone(), opened.bounds.end);
        if let (Some(terms), Phase::Opening { comparing, .. }) = (opened.equal_offsets.take(), &mut self.phase) {
            *comparing = opened.compare_until.map(|end| opened.progress.target_offset.unwrap_or(end)..end);
            let rules = BatchRules { echoes: Echoes::default(), ..self.rules(task, usize::MAX) };
            let (route, metadata) = (self.route.clone(), [Arc::clone(&task.source), Arc::clone(&task.target)]);
            return task.commands.push(Command::Align { route, opened: Box::new((opened, terms)), rules, metadata });
        }
        let is_uneventful = opened.incidents.is_empty() && opened.loss.is_none();
        if self.blocked.is_some()
            && is_uneventful
            && self.progress.as_ref().is_some_and(|it| opened.progress.resumes(it))
        {
            // Nothing was written under the claim, and a retry must not cost a commit whenever others have written.
            opened.progress.target_offset = opened.compare_until.take().or(opened.progress.target_offset);
            opened.is_stored = true;
        }
        if let (Some(end), Phase::Opening { comparing, .. }) = (opened.compare_until, &mut self.phase) {
            *comparing = Some(opened.progress.target_offset.unwrap_or(end)..end);
            let rules = self.rules(task, usize::MAX);
            return task.commands.push(Command::Compare { route: self.route.clone(), opened: Box::new(opened), rules });
        }
        let OpenedPartition { progress, producer, bounds, is_stored, incidents, .. } = opened;
        task.activity.incidents.extend(incidents.into_iter().map(|incident| (self.route.source.clone(), incident)));
        self.blocked.take_if(|blocked| blocked.at.is_some_and(|at| at != progress.position.offset));
        (self.progress, self.bounds, self.phase) = (Some(progress), Some(bounds), Phase::Starting(producer, alignment));
        self.commit.changed = !is_stored;
        self.invariants = Invariants::default();
        self.writes.settle();
        // The map may have had news for it while it was opening.
        task.schedule.wants_review = true;
        if self.assignment != AssignmentState::Assigned || !task.may_open() {
            self.close(Closing::Asked, task, now);
        } else if is_stored {
            self.begin_copying(task, now);
        } else {
            task.schedule.committing.want();
        }
    }

    pub(super) fn begin_copying(&mut self, task: &mut TaskState, now: Instant) {
        let (Phase::Starting(producer, alignment), Some(progress)) = (&mut self.phase, &mut self.progress) else {
            return;
        };
        let (producer, alignment) = (*producer, alignment.take());
        if progress.map.seek != progress.seek {
            // Now that its position is stored, the map tells `tain seek` so.
            (progress.map.seek, self.commit.changed) = (progress.seek, true);
            task.schedule.committing.want();
        }
        self.target_log.cut = None;
        self.invariants = Invariants::new(producer, progress.position.offset);
        task.reader.assign(&self.route.source, progress.position, progress.map.source_id, &task.source);
        task.writer.open(self.route.source.clone(), producer);
        self.phase = Phase::Copying(CopyState::new(progress.position));
        alignment.into_iter().for_each(|alignment| self.keep_offsets(*alignment, producer, task, now));
        self.advance(task, now);
    }
}
