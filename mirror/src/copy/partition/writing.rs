//! What the target's answers mean for a partition.

use std::time::Instant;

use tain_kafka::epoch_millis;
use tain_kafka::writer::{Receipt, WriteEvent};

use super::closing::Closing;
use super::{PartitionCopy, Phase};
use crate::copy::batches::SourceOffsets;
use crate::copy::blockage::Blockage;
use crate::copy::task::{TaskState, TransactionState};
use crate::state::map::LastWrite;

impl PartitionCopy {
    /// The writer is already past all of a reply's events, so call [`Self::after_writes`] only after the last.
    pub fn on_write(&mut self, event: WriteEvent<SourceOffsets>, task: &mut TaskState, now: Instant) {
        match event {
            WriteEvent::Acknowledged { tag, receipt } => {
                self.meter.acknowledged(&tag, receipt.bytes, epoch_millis());
                task.activity.totals.count(&tag, receipt.bytes);
                self.on_acknowledged(&tag, receipt, task, now);
            }
            WriteEvent::Retrying(cause) if self.keeps_offsets() => self.on_doubt(cause, task, now),
            WriteEvent::Retrying(cause) => match &mut self.phase {
                // Whoever opens the partition next finds out what became of the batch.
                Phase::Draining { until: Some(_), .. } => self.close(Closing::Asked, task, now),
                Phase::Copying(state) | Phase::Draining { state, .. } => state.write_trouble = Some(cause),
                _ => {}
            },
            WriteEvent::Rejected { tag, bytes, codec, code, detail } => {
                let target = tag.topic.as_ref().unwrap_or(&self.route.target);
                let closing = match self.limits.on_rejected(&tag, bytes, codec, code) {
                    true => Closing::Asked,
                    false => {
                        Closing::Blocked(Blockage::rejected(target, tag.first_offset(), bytes, code, detail.as_deref()))
                    }
                };
                self.close(closing, task, now);
            }
            WriteEvent::Doubtful(cause) => {
                self.writes.doubt();
                task.request_abort(|| format!("partition {}: {cause}", self.route.source));
                self.close(Closing::Upset(format!("a write has an unknown outcome: {cause}")), task, now);
            }
            // The coordinator has timed the transaction out, or given its id to another task.
            WriteEvent::Fenced if task.transaction.is_some() => {
                task.request_abort(|| "the producer was fenced".to_owned())
            }
            WriteEvent::Fenced => self.on_fenced(task, now),
            // The next opening finds out whether another task has raised it further.
            WriteEvent::EpochRefused(producer) => {
                self.writes.refuse(producer);
                self.forget_progress();
                self.target_log.cut = None;
                self.close(Closing::Upset(format!("the target refuses producer epoch {}", producer.epoch)), task, now);
            }
        }
    }

    pub fn after_writes(&mut self, task: &mut TaskState, now: Instant) {
        self.settle(task, now);
        self.advance(task, now);
    }

    fn on_acknowledged(
        &mut self,
        source_offsets: &SourceOffsets,
        receipt: Receipt,
        task: &mut TaskState,
        now: Instant,
    ) {
        self.writes.use_epoch();
        let (Some(state), Some(progress)) = (self.phase.open_mut(), &mut self.progress) else { return };
        (state.write_trouble, state.stalled) = (None, false);
        let offset = receipt.offset.filter(|_| source_offsets.topic.is_none());
        if state.equal_offsets.is_some() && offset != Some(source_offsets.first_offset()) {
            let cause = format!("the batch from offset {} has landed at another", source_offsets.first_offset());
            return self.on_doubt(cause, task, now);
        }
        if let Some(offset) = offset.filter(|offset| Some(*offset) < progress.target_offset) {
            return self.on_target_cut(offset, task, now);
        }
        if let Err(violation) = self.invariants.acknowledged(source_offsets, offset.is_some()) {
            return self.on_violation(&violation, task, now);
        }
        if let Some(offset) = offset {
            let records = source_offsets.records() as i32;
            progress.last_write =
                (receipt.sequence >= 0).then(|| LastWrite::of(receipt.producer, receipt.sequence, records));
            self.target_log.acknowledged(progress, offset, &receipt, now);
            let transaction = task.transaction.as_ref().and_then(TransactionState::opened_at);
            let earlier = std::mem::replace(&mut state.last_transaction, transaction);
            progress.map.note_gap_before(offset, i64::from(earlier.is_some() && earlier != transaction));
        }
        progress.copied(&source_offsets.spans, source_offsets.end, offset);
        progress.map.runs.forget_before(self.bounds.map_or(0, |bounds| bounds.start), receipt.log_start);
        if let (Some(syncs), Some(offset)) = (&mut task.syncs, offset) {
            syncs.acknowledged(&self.route.source, source_offsets, offset);
        }
        let topic = source_offsets.topic.as_ref().unwrap_or(&self.route.target);
        if !task.activity.written.contains(topic) {
            task.activity.written.insert(topic.clone());
        }
        self.on_progress();
    }

    /// With nothing left to acknowledge, the position passes what was dropped, and a drain is over.
    pub(super) fn settle(&mut self, task: &mut TaskState, now: Instant) {
        if !task.writer.is_open(&self.route.source) || !task.is_idle(&self.route.source) {
            return;
        }
        if let (Some(state), Some(progress)) = (self.phase.open(), &mut self.progress)
            && progress.passed(state.prepared)
        {
            self.on_progress();
        }
        if let Phase::Draining { until, blockage, .. } = &mut self.phase {
            let closing = match blockage.take() {
                Some(blockage) => Closing::Blocked(blockage),
                None if until.is_some() => Closing::Asked,
                None => Closing::Upset("the source does not hold the position".to_owned()),
            };
            self.close(closing, task, now);
        }
    }
}
