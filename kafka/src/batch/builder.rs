//! Packs records into a new batch.

use bytes::Bytes;

use super::{BatchError, Codec, HEADER_LEN, Header, NewBatch, PayloadChecksum, Records, record};
use crate::Budget;

/// Reusable: [`Self::clear`] keeps the buffer, so that a record costs no allocation.
#[derive(Debug, Default)]
pub struct BatchBuilder {
    records: Vec<u8>,
    count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    /// The most that a record adds to a batch beyond its body: length, attributes and two deltas.
    pub const RECORD_OVERHEAD: usize = 5 + 1 + 10 + 5;

    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// The size of the batch before compression.
    pub fn size(&self) -> usize {
        HEADER_LEN + self.records.len()
    }

    /// Adds a record by its [`super::RawRecord::body`].
    pub fn push(&mut self, timestamp: i64, body: &[u8]) {
        let (offset_delta, timestamp_delta) = self.count_record(timestamp);
        record::put_record(&mut self.records, offset_delta, timestamp_delta, body);
    }

    pub fn push_fields<'h>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'h [u8], Option<&'h [u8]>)> + Clone,
    ) {
        let (offset_delta, timestamp_delta) = self.count_record(timestamp);
        record::put_fields(&mut self.records, offset_delta, timestamp_delta, key, value, headers);
    }

    /// Returns the new record's offset and timestamp, as deltas.
    fn count_record(&mut self, timestamp: i64) -> (i64, i64) {
        if self.count == 0 {
            (self.base_timestamp, self.max_timestamp) = (timestamp, timestamp);
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self.count += 1;
        (i64::from(self.count - 1), timestamp.wrapping_sub(self.base_timestamp))
    }

    /// The records added so far, numbered from zero.
    pub fn records(&self) -> Records<'_> {
        let Self { count, base_timestamp, .. } = *self;
        Records::new(
            Header { count, last_offset_delta: count - 1, base_timestamp, ..Header::EMPTY },
            &self.records,
            None,
        )
    }

    /// A batch of the records added so far. `level` is the codec's, or its default.
    pub fn build(&self, codec: Codec, level: Option<i32>) -> Result<NewBatch, BatchError> {
        Ok(self.batch_of(codec, codec.compress(&self.records, level)?.into_owned().into()))
    }

    /// [`Self::build`] for a batch that counts against `budget`.
    pub fn build_in(&self, budget: &Budget, codec: Codec, level: Option<i32>) -> Result<NewBatch, BatchError> {
        Ok(self.batch_of(codec, budget.copy(&codec.compress(&self.records, level)?)))
    }

    fn batch_of(&self, codec: Codec, payload: Bytes) -> NewBatch {
        let Self { count, base_timestamp, max_timestamp, .. } = *self;
        NewBatch { codec, count, base_timestamp, max_timestamp, checksum: PayloadChecksum::of(&payload), payload }
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.count = 0;
    }
}
