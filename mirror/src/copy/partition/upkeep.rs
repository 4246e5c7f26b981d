//! What a partition looks at by the clock: whether it is stuck, slow, or behind an open transaction.

use std::time::{Duration, Instant};

use tain_kafka::Metadata;
use tain_kafka::settings::Isolation;

use super::closing::Closing;
use super::{OpenTransaction, PartitionCopy, Phase};
use crate::copy::blockage::Blockage;
use crate::copy::task::{Command, TaskState};
use crate::flow::Side;

/// How often it looks.
pub const UPKEEP: Duration = Duration::from_millis(500);
/// A partition that cannot write for this long gives its share of the budget back.
pub const STALL: Duration = Duration::from_secs(5);
const BEHIND_BEFORE_MERGING: Duration = Duration::from_secs(2);
/// Requests larger than this are held back by their bytes, not by their round trips.
const SMALL_REQUEST_BYTES: usize = 512 << 10;
const LONG_TRANSACTION: Duration = Duration::from_secs(10);

impl PartitionCopy {
    /// Whether it needs [`Self::upkeep`] even while the writer has nothing of it.
    pub fn wants_upkeep(&self) -> bool {
        let is_held_open = self.bounds.is_some_and(|bounds| bounds.stable < bounds.end);
        // A drain that waits for a filler has nothing with the writer, and must still end in time.
        matches!(self.phase, Phase::Draining { .. })
            || self
                .phase
                .open()
                .is_some_and(|it| is_held_open || it.merging || it.open_transaction.is_some() || !it.routed.is_empty())
    }

    pub fn upkeep(&mut self, task: &mut TaskState, now: Instant) {
        self.watch_for_stall(task, now);
        self.watch_round_trips(task, now);
        self.watch_transactions(task, now);
    }

    fn watch_for_stall(&mut self, task: &mut TaskState, now: Instant) {
        let stalled = task.writer.stalled_for(&self.route.source, now) >= STALL;
        match &mut self.phase {
            Phase::Draining { until: Some(until), .. } if *until <= now => self.close(Closing::Asked, task, now),
            Phase::Draining { until: None, .. } if stalled => self.drain(now + STALL, task, now),
            Phase::Copying(state) if stalled && !state.stalled => {
                state.stalled = true;
                let blockage = Blockage::stalled(state.write_trouble.as_deref());
                self.shed(task);
                if task.writer.is_idle(&self.route.source) {
                    self.close(Closing::Blocked(blockage), task, now);
                } else {
                    self.advance(task, now);
                }
            }
            Phase::Copying(state) if task.writer.is_idle(&self.route.source) => state.routed.clear(),
            _ => {}
        }
    }

    /// A broker takes one batch per partition per request, so where requests are slow only larger
    /// batches help. A busy broker nearby is no reason: merging would cost it more than it saves.
    fn watch_round_trips(&mut self, task: &mut TaskState, now: Instant) {
        let (Phase::Copying(state), partition) = (&mut self.phase, &self.route.source) else { return };
        if state.merging {
            let caught_up = self.bounds.is_some_and(|bounds| state.prepared.offset >= bounds.stable);
            state.merging = !(caught_up && task.writer.unsent_bytes(partition) == 0);
            return;
        }
        let broker = task.writer.held_back_by(partition, SMALL_REQUEST_BYTES).filter(|_| task.rate_limiter.is_none());
        state.held_back_since = broker.and(state.held_back_since.or(Some(now)));
        let (Some(broker), Some(since)) = (broker, state.held_back_since) else { return };
        let is_far = task.is_far(broker);
        let target = task.target.partition(&self.route.target_partition());
        let is_replicated = task.settings.producer.acks == -1 && target.is_some_and(|target| target.replicas > 1);
        if now - since >= BEHIND_BEFORE_MERGING && (is_far || is_replicated) {
            tracing::info!(
                "partition {partition}: round trips hold it back; merging its batches until it has caught up"
            );
            (state.merging, state.held_back_since) = (true, None);
            self.shed(task);
            self.advance(task, now);
        }
    }

    fn watch_transactions(&mut self, task: &mut TaskState, now: Instant) {
        let (Phase::Copying(state), Some(bounds)) = (&mut self.phase, self.bounds) else { return };
        let waits = task.settings.consumer.isolation != Some(Isolation::ReadUncommitted)
            && bounds.stable < bounds.end
            && state.prepared.offset >= bounds.stable;
        state.open_transaction.take_if(|open| !waits || open.offset != bounds.stable);
        if waits {
            let new = OpenTransaction { offset: bounds.stable, since: now, asked: false, owner: None };
            let open = state.open_transaction.get_or_insert(new);
            if now - open.since >= LONG_TRANSACTION && !std::mem::replace(&mut open.asked, true) {
                task.commands.push(Command::Explain(self.route.source.clone(), open.offset));
            }
        }
    }

    /// `owner` has the transaction open that the partition waits for.
    pub fn on_explained(&mut self, owner: String) {
        if let Some(open) = self.phase.open_mut().and_then(|state| state.open_transaction.as_mut()) {
            open.owner = Some(owner);
        }
    }

    /// Whether `metadata` shows another topic under the name of the one that it has open on that side.
    pub fn is_replaced(&self, side: Side, metadata: &Metadata) -> bool {
        let (topic, id) = match (side, self.progress.as_ref().filter(|_| self.phase.open().is_some())) {
            (Side::Source, Some(progress)) => (&self.route.source.topic, progress.map.source_id),
            (Side::Target, Some(progress)) => (&self.route.target, progress.map.target_id),
            (_, None) => return false,
        };
        id.is_some() && metadata.topics.get(topic).is_some_and(|topic| topic.id != id)
    }

    pub fn on_replaced(&mut self, task: &mut TaskState, now: Instant) {
        self.drain(now + UPKEEP, task, now);
    }
}
