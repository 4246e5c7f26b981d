//! What the data path counts: a few integers per batch, from its header.

use serde::Serialize;
use tain_connector::metrics::{Rate, Times};
use tain_kafka::batch::NewBatch;

use super::batches::SourceOffsets;

/// Counted at acknowledgement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub records: u64,
    /// As stored on the target, compressed.
    pub bytes: u64,
    pub batches_forwarded: u64,
    pub batches_rebuilt: u64,
}

impl Totals {
    pub(super) fn count(&mut self, source_offsets: &SourceOffsets, bytes: usize) {
        self.records += source_offsets.records() as u64;
        self.bytes += bytes as u64;
        *if source_offsets.rebuilt { &mut self.batches_rebuilt } else { &mut self.batches_forwarded } += 1;
    }
}

/// One partition's figures since it came to this task. Times are in milliseconds since the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meter {
    pub totals: Totals,
    pub record_rate: Rate,
    pub byte_rate: Rate,
    pub age: Times,
    pub latency: Times,
    pub fetched_at: i64,
    pub acknowledged_at: i64,
    /// Of the last batch that was acknowledged.
    pub newest_timestamp: Option<i64>,
}

/// A task's report shows the totals alone.
impl Serialize for Meter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.totals.serialize(serializer)
    }
}

impl Meter {
    pub(super) fn read(&mut self, batch: &NewBatch, now: i64) {
        self.age.add([batch.base_timestamp, batch.max_timestamp], batch.count.into(), now);
    }

    pub(super) fn acknowledged(&mut self, source_offsets: &SourceOffsets, bytes: usize, now: i64) {
        self.totals.count(source_offsets, bytes);
        self.record_rate.add(source_offsets.records() as u64, now);
        self.byte_rate.add(bytes as u64, now);
        self.latency.add(source_offsets.timestamps, source_offsets.records(), now);
        self.acknowledged_at = now;
        self.newest_timestamp = Some(source_offsets.timestamps[1]).filter(|timestamp| *timestamp >= 0);
    }
}
