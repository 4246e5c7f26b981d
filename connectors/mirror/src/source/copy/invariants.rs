//! What the promises rest on, checked as records flow and before anything is written or stored.
//!
//! It keeps its own account of what is with the writer, so that a mistake elsewhere shows as a disagreement. The
//! partition then drops what it has not stored, is blocked, and later opens again from its last commit.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use tain_kafka::TopicPartition;
use tain_kafka::batch::Producer;

use super::lane::Phase;
use super::life::Closing;
use super::{Blockage, Cargo, Command, Copier, Ledger, Piece};
use crate::source::open::Incident;

const KIND: &str = "broken_invariant";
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
    pub fn sending(&mut self, pieces: &[Piece], ledger: &Ledger) -> Result<(), Violation> {
        if ledger.claim.as_ref().is_some_and(|claim| claim.released || Some(claim.producer()) != self.producer) {
            return Err(Violation::Unclaimed);
        }
        for Piece { batch, cargo } in pieces {
            let sent_to = self.unacknowledged.back().map_or(self.acknowledged_to, |last| last.end);
            let follows =
                |end: i64, span: &Range<i64>| (end <= span.start && span.start < span.end).then_some(span.end);
            let rises = cargo.spans.iter().try_fold(sent_to, follows).is_some_and(|end| end <= cargo.end.offset);
            if !rises || cargo.records() != i64::from(batch.count) {
                return Err(Violation::BatchOutOfOrder(cargo.first_offset()));
            }
            self.unacknowledged.push_back(cargo.first_offset()..cargo.end.offset);
        }
        Ok(())
    }

    /// The writer has dropped its batches from `offset` on, to be fetched again.
    pub fn shed(&mut self, offset: i64) {
        self.unacknowledged.retain(|batch| batch.start < offset);
    }

    /// Before the ledger hears of an acknowledgement: it is the oldest batch's.
    pub fn acknowledged(&mut self, cargo: &Cargo, is_mapped: bool) -> Result<(), Violation> {
        let offsets = cargo.first_offset()..cargo.end.offset;
        self.unacknowledged
            .pop_front_if(|it| *it == offsets)
            .ok_or(Violation::AcknowledgedOutOfOrder(offsets.start))?;
        self.acknowledged_to = offsets.end;
        self.last_mapped = cargo.spans.last().filter(|_| is_mapped).map(|span| span.end - 1).or(self.last_mapped);
        Ok(())
    }

    /// Before a commit: the position passes no unacknowledged record, and the map rises and reaches the last copy.
    pub fn check_ledger(&self, Ledger { position, map, .. }: &Ledger) -> Result<(), Violation> {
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

impl Copier {
    /// Blocks the partitions whose ledgers must not be stored.
    pub(super) fn block_unsound_ledgers(&mut self, now: Instant) {
        let changed = self.lanes.iter().filter(|(_, lane)| lane.storage.changed);
        let unsound = Vec::from_iter(changed.filter_map(|(partition, lane)| {
            Some((partition.clone(), lane.invariants.check_ledger(lane.ledger.as_ref()?).err()?))
        }));
        unsound.iter().for_each(|(partition, violation)| self.on_violation(partition, violation, now));
    }

    /// The last look at the commands of a task that may not write.
    pub(super) fn withhold_writes(&mut self, now: Instant) {
        let writes = self.commands.extract_if(.., |command| matches!(command, Command::Produce(_)));
        for command in Vec::from_iter(writes) {
            let busy = Vec::from_iter(self.writer.busy().cloned());
            busy.iter().for_each(|partition| self.on_violation(partition, &Violation::Unauthorized, now));
            if let Command::Produce(request) = command {
                // The writer counts the request as in flight until it hears of it.
                self.writer.on_reply(request.broker, request.id, Ok(Default::default()), now);
            }
        }
    }

    pub(super) fn on_violation(&mut self, partition: &TopicPartition, violation: &Violation, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let cause = format!("Tain stopped before doing harm: {violation}");
        let at = lane.invariants.unacknowledged.front().map_or(lane.invariants.acknowledged_to, |oldest| oldest.start);
        lane.forget_ledger();
        self.incidents.push((partition.clone(), Incident { kind: KIND, message: cause.clone(), lost: 0 }));
        self.doom(|| format!("partition {partition}: {violation}"));
        let remedy =
            format!("it goes on from its last commit in a minute; report this as a bug, at source offset {at}");
        self.close(partition, Closing::Blocked(Blockage::new(KIND, cause).remedy(remedy)), now);
        if let Some(lane) = self.lanes.get_mut(partition) {
            lane.phase = Phase::Closed { retry_at: now + RETRY_AFTER };
        }
    }
}
