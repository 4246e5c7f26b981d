//! What the promises rest on, checked as records flow and before anything is written or stored.
//!
//! It keeps its own account of what is with the writer, so that a mistake elsewhere shows as a disagreement. The
//! partition then drops what it has not stored, is blocked, and later opens again from its last commit.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use tain_connector::problems::ProblemKind;
use tain_kafka::batch::Producer;

use super::closing::Closing;
use super::{PartitionCopy, Phase};
use crate::copy::batches::{OutgoingBatch, SourceOffsets};
use crate::copy::blockage::Blockage;
use crate::copy::incident::{Incident, IncidentKind};
use crate::copy::progress::CopyProgress;
use crate::copy::task::TaskState;

/// Long enough to be seen, and each attempt may take a new claim.
const RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Violation {
    #[error("a fetch from offset {from} does not follow the last, which ended at {expected}")]
    FetchOutOfPlace { from: i64, expected: i64 },
    #[error("the offsets of a batch from offset {0} do not rise from those sent before, or do not fit its records")]
    BatchOutOfOrder(i64),
    #[error("the batch from offset {0} was acknowledged out of turn")]
    AcknowledgedOutOfOrder(i64),
    #[error("the position {position} passes offset {unacknowledged}, which the target has not acknowledged")]
    PositionAhead { position: i64, unacknowledged: i64 },
    #[error("the offset map's runs do not rise")]
    RunsOutOfOrder,
    #[error("the offset map ends before the acknowledged offset {0}")]
    MapBehind(i64),
    #[error("a batch was about to be written under a claim that is released or for another producer")]
    Unclaimed,
    #[error("a batch was about to be written without a lease, or without a fresh reading of the map topic")]
    Unauthorized,
}

/// One partition's account, from when it begins to copy until it is opened again.
#[derive(Debug, Default)]
pub(super) struct Invariants {
    producer: Option<Producer>,
    /// The source offsets of each batch that is with the writer, oldest first.
    unacknowledged: VecDeque<Range<i64>>,
    /// Where copying began, or the end of the last acknowledged batch.
    acknowledged_to: i64,
    /// The last source offset whose copy has a known offset.
    last_mapped: Option<i64>,
}

impl Invariants {
    pub fn new(producer: Producer, position: i64) -> Self {
        Self { producer: Some(producer), acknowledged_to: position, ..Self::default() }
    }

    /// Each fetch goes on where the last one ended, so no offset is passed unread.
    pub fn check_fetch(from: i64, expected: i64) -> Result<(), Violation> {
        (from == expected).then_some(()).ok_or(Violation::FetchOutOfPlace { from, expected })
    }

    /// Before batches go to the writer: they are claimed, and their offsets rise.
    pub fn sending(&mut self, batches: &[OutgoingBatch], progress: &CopyProgress) -> Result<(), Violation> {
        if progress.claim.as_ref().is_some_and(|claim| claim.released || Some(claim.producer()) != self.producer) {
            return Err(Violation::Unclaimed);
        }
        for OutgoingBatch { batch, source_offsets } in batches {
            let sent_to = self.unacknowledged.back().map_or(self.acknowledged_to, |last| last.end);
            let follows =
                |end: i64, span: &Range<i64>| (end <= span.start && span.start < span.end).then_some(span.end);
            let rises = source_offsets
                .spans
                .iter()
                .try_fold(sent_to, follows)
                .is_some_and(|end| end <= source_offsets.end.offset);
            if !rises || source_offsets.records() != i64::from(batch.count) {
                return Err(Violation::BatchOutOfOrder(source_offsets.first_offset()));
            }
            self.unacknowledged.push_back(source_offsets.first_offset()..source_offsets.end.offset);
        }
        Ok(())
    }

    /// The writer has dropped its batches from `offset` on, to be fetched again.
    pub fn shed(&mut self, offset: i64) {
        self.unacknowledged.retain(|batch| batch.start < offset);
    }

    /// Before the progress hears of an acknowledgement: it is the oldest batch's.
    pub fn acknowledged(&mut self, source_offsets: &SourceOffsets, is_mapped: bool) -> Result<(), Violation> {
        let offsets = source_offsets.first_offset()..source_offsets.end.offset;
        self.unacknowledged
            .pop_front_if(|it| *it == offsets)
            .ok_or(Violation::AcknowledgedOutOfOrder(offsets.start))?;
        self.acknowledged_to = offsets.end;
        self.last_mapped =
            source_offsets.spans.last().filter(|_| is_mapped).map(|span| span.end - 1).or(self.last_mapped);
        Ok(())
    }

    /// Before a commit: the position passes no unacknowledged record, and the map rises and reaches the last copy.
    pub fn check_progress(&self, CopyProgress { position, map, .. }: &CopyProgress) -> Result<(), Violation> {
        if let Some(oldest) = self.unacknowledged.front().filter(|oldest| oldest.start < position.offset) {
            return Err(Violation::PositionAhead { position: position.offset, unacknowledged: oldest.start });
        }
        if !map.runs.rise() {
            return Err(Violation::RunsOutOfOrder);
        }
        let unmapped = self.last_mapped.filter(|at| map.runs.last().is_none_or(|last| last.source_end() <= *at));
        unmapped.map_or(Ok(()), |offset| Err(Violation::MapBehind(offset)))
    }
}

impl PartitionCopy {
    /// Blocks the partition if its progress must not be stored.
    pub fn check_progress(&mut self, task: &mut TaskState, now: Instant) {
        if let Some(Err(violation)) = self.progress.as_ref().map(|progress| self.invariants.check_progress(progress)) {
            self.on_violation(&violation, task, now);
        }
    }

    /// One of its batches was about to be sent by a task that may not write.
    pub fn on_withheld(&mut self, task: &mut TaskState, now: Instant) {
        self.on_violation(&Violation::Unauthorized, task, now);
    }

    pub(super) fn on_violation(&mut self, violation: &Violation, task: &mut TaskState, now: Instant) {
        let cause = format!("Tain stopped before doing harm: {violation}");
        let at = self.invariants.unacknowledged.front().map_or(self.invariants.acknowledged_to, |oldest| oldest.start);
        self.forget_progress();
        let incident = Incident { kind: IncidentKind::BrokenInvariant, message: cause.clone(), lost: 0 };
        task.activity.incidents.push((self.route.source.clone(), incident));
        task.request_abort(|| format!("partition {}: {violation}", self.route.source));
        let remedy =
            format!("it goes on from its last commit in a minute; report this as a bug, at source offset {at}");
        self.close(Closing::Blocked(Blockage::new(ProblemKind::BrokenInvariant, cause).remedy(remedy)), task, now);
        self.phase = Phase::Closed { retry_at: now + RETRY_AFTER };
    }
}
