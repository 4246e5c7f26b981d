//! Picks the offset syncs that Java translates by, at most one per acknowledged batch.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;
use tain_kafka::TopicPartition;

use crate::copy::batches::SourceOffsets;
use crate::flow::formats::OffsetSync;

/// While the syncs topic is out of reach, only each partition's latest is kept beyond this many.
const MAX_WAITING: usize = 10_000;

pub struct OffsetSyncPicker {
    lag_max: i64,
    partitions: HashMap<TopicPartition, LastCopy, RandomState>,
    due: Vec<OffsetSync>,
    /// Under exactly-once, those whose records may yet be aborted.
    uncommitted: Option<Vec<OffsetSync>>,
}

struct LastCopy {
    /// The last record that was acknowledged.
    upstream: i64,
    downstream: i64,
    synced_downstream: i64,
}

impl OffsetSyncPicker {
    pub fn new(lag_max: i64, transactional: bool) -> Self {
        Self { lag_max, partitions: HashMap::default(), due: Vec::new(), uncommitted: transactional.then(Vec::new) }
    }

    /// `target` is where the batch's first record landed.
    pub fn acknowledged(&mut self, partition: &TopicPartition, source_offsets: &SourceOffsets, target: i64) {
        let (first, upstream, downstream) =
            (source_offsets.first_offset(), source_offsets.end.offset - 1, target + source_offsets.records() - 1);
        let Some(trail) = self.partitions.get_mut(partition) else {
            // Java has no answer for an offset below its oldest sync, so start at the very first record.
            self.partitions.insert(partition.clone(), LastCopy { upstream, downstream, synced_downstream: target });
            return self.push(partition, first, target);
        };
        let unbroken = first == trail.upstream + 1 && source_offsets.spans.len() == 1 && target > trail.downstream;
        (trail.upstream, trail.downstream) = (upstream, downstream);
        if !unbroken || downstream - trail.synced_downstream > self.lag_max {
            trail.synced_downstream = downstream;
            self.push(partition, upstream, downstream);
        }
    }

    /// Syncs the partition's last record, so that a group that has caught up translates exactly.
    pub fn settle(&mut self, partition: &TopicPartition) {
        if let Some(trail) = self.partitions.get_mut(partition).filter(|it| it.synced_downstream != it.downstream) {
            trail.synced_downstream = trail.downstream;
            let (upstream, downstream) = (trail.upstream, trail.downstream);
            self.push(partition, upstream, downstream);
        }
    }

    pub fn forget(&mut self, partition: &TopicPartition) {
        self.partitions.remove(partition);
    }

    pub fn commit(&mut self) {
        for sync in self.uncommitted.as_mut().map(std::mem::take).unwrap_or_default() {
            keep(&mut self.due, sync, self.partitions.len());
        }
    }

    pub fn abort(&mut self) {
        self.uncommitted.iter_mut().for_each(Vec::clear);
        self.partitions.clear();
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn take(&mut self) -> Vec<OffsetSync> {
        std::mem::take(&mut self.due)
    }

    pub fn put_back(&mut self, unsent: Vec<OffsetSync>) {
        self.due.splice(..0, unsent);
    }

    fn push(&mut self, partition: &TopicPartition, upstream: i64, downstream: i64) {
        let sync = OffsetSync { partition: partition.clone(), upstream, downstream };
        keep(self.uncommitted.as_mut().unwrap_or(&mut self.due), sync, self.partitions.len());
    }
}

fn keep(waiting: &mut Vec<OffsetSync>, sync: OffsetSync, partitions: usize) {
    waiting.push(sync);
    if waiting.len() > MAX_WAITING + partitions {
        let mut seen = HashSet::new();
        waiting.reverse();
        waiting.retain(|sync| seen.insert(sync.partition.clone()));
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;
    use tain_kafka::reader::Position;

    use super::*;

    #[test]
    fn syncs_come_at_the_start_at_the_lag_limit_at_gaps_and_at_commits() {
        let (partition, mut syncs) = (TopicPartition::new("t", 0), OffsetSyncPicker::new(100, false));
        for (span, target) in
            [(0..60, 0), (60..100, 60), (100..110, 100), (110..120, 110), (121..125, 120), (125..130, 124)]
        {
            let source_offsets = SourceOffsets {
                end: Position::at(span.end),
                spans: smallvec![span],
                topic: None,
                rebuilt: false,
                timestamps: [0; 2],
            };
            syncs.acknowledged(&partition, &source_offsets, target);
        }
        syncs.settle(&partition);
        syncs.settle(&partition);
        let pairs: Vec<_> = syncs.take().iter().map(|sync| (sync.upstream, sync.downstream)).collect();
        assert_eq!(pairs, [(0, 0), (109, 109), (124, 123), (129, 128)]);
    }
}
