//! Lines up batches for the target, and packs opened records into new ones.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};
use tain_connector::{Header, Plan, Record, Verdict};
use tain_kafka::batch::{Batch, BatchBuilder, BatchError, Codec, Fields, NewBatch, RawRecord};
use tain_kafka::reader::Position;

use super::BatchRules;
use crate::copy::blockage::Blockage;

/// However well records compress, a merged batch stays quick for a consumer to open.
const MAX_EXPANSION: usize = 8;

#[derive(Clone, Debug)]
pub struct OutgoingBatch {
    pub batch: NewBatch,
    pub source_offsets: SourceOffsets,
}

/// What a batch carries, in the source's terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceOffsets {
    /// The source offsets of its records, in order.
    pub spans: SmallVec<[Range<i64>; 1]>,
    /// After its last record.
    pub end: Position,
    /// Set where a transform picks the topic record by record.
    pub topic: Option<Arc<str>>,
    pub rebuilt: bool,
    /// Of its first record, and of its newest.
    pub timestamps: [i64; 2],
}

impl SourceOffsets {
    pub fn first_offset(&self) -> i64 {
        self.spans.first().map_or(self.end.offset, |span| span.start)
    }

    pub fn records(&self) -> i64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }
}

/// After an error it holds only what came before the record at fault.
pub(super) struct Packer<'a> {
    rules: &'a BatchRules,
    batches: Vec<OutgoingBatch>,
    /// Everything before it is among the batches, or is not to be copied.
    end: Position,
    rebuilt_bytes: usize,
    scratch: Vec<u8>,
    builder: BatchBuilder,
    /// For each record in the builder, the position after it.
    ends: Vec<Position>,
    codec: Codec,
    topic: Option<Arc<str>>,
    /// The uncompressed size at which to close the batch.
    fill_bytes: usize,
}

impl<'a> Packer<'a> {
    pub fn new(rules: &'a BatchRules, from: Position) -> Self {
        let (batches, scratch, builder, ends) = Default::default();
        let (codec, fill_bytes) = (Codec::None, rules.max_bytes.min(rules.merged_bytes));
        Self { rules, batches, end: from, rebuilt_bytes: 0, scratch, builder, ends, codec, topic: None, fill_bytes }
    }

    /// With the batch that is being filled, if its size is known before it is sealed.
    pub fn rebuilt_bytes(&self) -> usize {
        self.rebuilt_bytes + if self.is_filling(Codec::None) { self.builder.size() } else { 0 }
    }

    pub fn is_filling(&self, codec: Codec) -> bool {
        !self.ends.is_empty() && self.codec == codec
    }

    pub fn has_headers(&mut self, batch: &Batch<'_>) -> Result<bool, BatchError> {
        let records = batch.open(&mut self.scratch)?;
        let is_large = records.is_large();
        let found = records.map(|record| record?.has_headers()).find(|has_headers| *has_headers != Ok(false));
        if is_large {
            self.scratch = Vec::new();
        }
        found.unwrap_or(Ok(false))
    }

    pub fn forward(&mut self, batch: &Batch<'_>, fetched: &Bytes) -> Result<(), Blockage> {
        self.flush()?;
        let end = Position { offset: batch.header.end_offset(), epoch: batch.header.leader_epoch };
        let (spans, header) = (smallvec![batch.header.base_offset..end.offset], &batch.header);
        let timestamps = [header.base_timestamp, header.max_timestamp];
        let source_offsets = SourceOffsets { spans, end, topic: None, rebuilt: false, timestamps };
        self.batches.push(OutgoingBatch { batch: batch.forward(fetched), source_offsets });
        self.end = end;
        Ok(())
    }

    pub fn rebuild(&mut self, batch: &Batch<'_>) -> Result<(), Blockage> {
        let codec = self.rules.codec_for(batch.header.codec);
        if codec != self.codec {
            self.flush()?;
            (self.codec, self.fill_bytes) = (codec, self.rules.max_bytes.min(self.rules.merged_bytes));
        }
        let corrupt = |error| Blockage::corrupt(batch.header.base_offset, &error);
        let mut scratch = std::mem::take(&mut self.scratch);
        let mut records = batch.open(&mut scratch).map_err(corrupt)?;
        let added = records.try_for_each(|record| {
            let record = record.map_err(corrupt)?;
            if record.offset < self.ends.last().unwrap_or(&self.end).offset {
                return Ok(());
            }
            self.add(record, Position { offset: record.offset + 1, epoch: batch.header.leader_epoch })
        });
        if records.is_large() {
            // The builder may hold as much again, which has to go before the next large batch is opened.
            let flushed = self.flush();
            self.builder = BatchBuilder::default();
            return flushed.and(added);
        }
        self.scratch = scratch;
        added
    }

    /// Says that nothing more before `position` is to be copied.
    pub fn reach(&mut self, position: Position) -> Result<(), Blockage> {
        self.flush()?;
        self.end = position;
        Ok(())
    }

    /// Of two faults, the one at the earlier record counts.
    pub fn finish(mut self, fault: Option<Blockage>) -> (Vec<OutgoingBatch>, Position, Option<Blockage>) {
        let fault = self.flush().err().or(fault);
        (self.batches, self.end, fault)
    }

    fn add(&mut self, raw: RawRecord<'_>, end: Position) -> Result<(), Blockage> {
        let corrupt = |error| Blockage::corrupt(raw.offset, &error);
        let changes = match *self.rules.plan {
            Plan::Unchanged { .. } => false,
            Plan::HeadersOnly { .. } => raw.has_headers().map_err(corrupt)?,
            Plan::PerRecord { .. } | Plan::Scatter => true,
        };
        if changes {
            let mut record = to_record(self.rules, raw.timestamp, raw.fields().map_err(corrupt)?);
            match self.rules.pipeline.apply(&mut record) {
                Ok(Verdict::Keep) => self.add_changed(&record, raw.body.len())?,
                Ok(Verdict::Drop) => return Ok(()),
                Err(failure) => return Err(Blockage::transform(raw.offset, &failure)),
            }
        } else {
            self.make_room(raw.body.len())?;
            self.builder.push(raw.timestamp, raw.body);
        }
        self.ends.push(end);
        Ok(())
    }

    fn add_changed(&mut self, record: &Record<'_>, size: usize) -> Result<(), Blockage> {
        if *self.rules.plan == Plan::Scatter && self.topic.as_deref() != Some(&record.topic) {
            self.flush()?;
            self.topic = Some(record.topic.as_ref().into());
        }
        self.make_room(size)?;
        let headers = record.headers.iter().map(|header| (&*header.key, header.value.as_deref()));
        self.builder.push_fields(record.timestamp, record.key.as_deref(), record.value.as_deref(), headers);
        Ok(())
    }

    fn make_room(&mut self, size: usize) -> Result<(), Blockage> {
        let Some(first) = self.ends.first() else { return Ok(()) };
        let full = self.builder.size() + size + BatchBuilder::RECORD_OVERHEAD > self.fill_bytes;
        if full || self.ends.len() >= self.rules.max_records_at(first.offset - 1) { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Blockage> {
        if self.ends.is_empty() {
            return Ok(());
        }
        let (mut builder, mut ends) = (std::mem::take(&mut self.builder), std::mem::take(&mut self.ends));
        self.seal(&builder, &ends)?;
        builder.clear();
        ends.clear();
        (self.builder, self.ends) = (builder, ends);
        Ok(())
    }

    /// Compresses the records, in halves if they come out too large.
    fn seal(&mut self, builder: &BatchBuilder, ends: &[Position]) -> Result<(), Blockage> {
        let (first, end) = (ends[0].offset - 1, ends[ends.len() - 1]);
        let corrupt = |error| Blockage::corrupt(first, &error);
        let batch =
            builder.build_in(&self.rules.budget, self.codec, self.rules.level_of(self.codec)).map_err(corrupt)?;
        if batch.size() > self.rules.max_bytes && ends.len() > 1 {
            let mut records = builder.records();
            for ends in ends.chunks(ends.len().div_ceil(2)) {
                let mut half = BatchBuilder::default();
                for record in records.by_ref().take(ends.len()) {
                    let record = record.map_err(corrupt)?;
                    half.push(record.timestamp, record.body);
                }
                self.seal(&half, ends)?;
            }
            return Ok(());
        }
        if let Some(limit) = self.rules.hard_max_bytes.filter(|limit| batch.size() > *limit) {
            return Err(Blockage::over_request_size(first, batch.size(), limit));
        }
        if self.rules.merge_all && self.codec != Codec::None {
            // Expect the next batch to compress nearly as well as this one.
            let aim = self.rules.max_bytes.min(self.rules.merged_bytes);
            self.fill_bytes = (aim / 10 * 9 * builder.size() / batch.size()).clamp(aim, aim * MAX_EXPANSION);
        }
        let spans =
            ends.chunk_by(|a, b| a.offset + 1 == b.offset).map(|run| run[0].offset - 1..run[run.len() - 1].offset);
        let timestamps = [batch.base_timestamp, batch.max_timestamp];
        let source_offsets =
            SourceOffsets { spans: spans.collect(), end, topic: self.topic.clone(), rebuilt: true, timestamps };
        (self.end, self.rebuilt_bytes) = (end, self.rebuilt_bytes + batch.size());
        self.batches.push(OutgoingBatch { batch, source_offsets });
        Ok(())
    }
}

fn to_record<'a>(rules: &'a BatchRules, timestamp: i64, Fields { key, value, headers }: Fields<'a>) -> Record<'a> {
    Record {
        topic: Cow::Borrowed(&rules.remote),
        partition: rules.partition,
        timestamp,
        key: key.map(Cow::Borrowed),
        value: value.map(Cow::Borrowed),
        headers: headers
            .into_iter()
            .map(|(key, value)| Header { key: key.into(), value: value.map(Cow::Borrowed) })
            .collect(),
    }
}
