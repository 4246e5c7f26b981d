//! Cuts fetched batches into stretches that have a record at every offset, and the gaps between them. It does no I/O.
//!
//! Markers and aborted records leave a gap for markers. Where the cleaner has been, and the copy is compacted too, the
//! batches are built again with tombstones in the gaps, and then look to the engine as if the source had them so.

use bytes::Bytes;
use smallvec::SmallVec;
use tain_kafka::Budget;
use tain_kafka::batch::{Batch, BatchBuilder, BatchError, Batches, Codec, Header, Producer};
use tain_kafka::reader::{Position, Visibility};

use super::fillers::{Filler, Gap};
use crate::copy::batches::FetchedBatches;
use crate::copy::blockage::Blockage;
use crate::flow::check_markers;
use crate::state::map::EpochStart;

/// With more tombstones than this, uncompressed records are compressed, in the one codec that every client reads.
const FEW_TOMBSTONES: i64 = 100;

type Epochs = SmallVec<[EpochStart; 1]>;

#[derive(Clone)]
pub struct GapRules {
    /// Whether the target's cleaner will remove tombstones that only fill.
    pub is_compacted: bool,
    /// How far the source can be read.
    pub source_end: i64,
    /// What a batch that is built aims at, uncompressed.
    pub max_bytes: usize,
    pub budget: Budget,
}

#[derive(Debug)]
pub struct Cut {
    pub first: Stretch,
    /// Where that ends.
    pub end: Position,
    /// The source's, which a filler does not bear.
    pub epochs: Epochs,
    pub rest: Option<FetchedBatches>,
}

#[derive(Debug)]
pub enum Stretch {
    Records {
        batches: FetchedBatches,
        last_tombstone: Option<i64>,
    },
    Gap(Gap),
    /// A gap whose tombstones have to wait for the record that ends it.
    OpenGap,
}

/// What lies before the next batch that a consumer sees.
struct Skipped {
    end: Position,
    /// Whether the source has no batch at all for some of it.
    was_cleaned: bool,
}

struct Walk<'a> {
    batches: Batches<'a>,
    visibility: Visibility,
    is_verified: bool,
}

impl<'a> Walk<'a> {
    fn new(fetched: &'a FetchedBatches) -> Self {
        let FetchedBatches { bytes, visibility, is_verified, .. } = fetched;
        Self { batches: Batches::new(bytes), visibility: visibility.clone(), is_verified: *is_verified }
    }

    /// Goes on to the next batch that has records past `skipped`, and extends that up to it.
    fn next_shown(&mut self, skipped: &mut Skipped) -> Result<Option<Batch<'a>>, BatchError> {
        while let Some(batch) = self.batches.next().transpose()? {
            let (header, is_shown) = (batch.header, self.visibility.shows(&batch)?);
            // A batch that is forwarded is checked on its way.
            if !self.is_verified && !is_shown {
                batch.verify()?;
            }
            if header.end_offset() <= skipped.end.offset {
                continue;
            }
            // The header of a v0 or v1 message does not say where it begins.
            let start = if batch.is_legacy() { skipped.end.offset } else { header.base_offset };
            skipped.was_cleaned |= start > skipped.end.offset || header.count == 0;
            let offset = if is_shown { start } else { header.end_offset() };
            if offset > skipped.end.offset {
                skipped.end = Position { offset, epoch: header.leader_epoch };
            }
            if is_shown {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

fn is_dense(batch: &Batch<'_>) -> bool {
    !batch.is_legacy() && batch.header.count - 1 == batch.header.last_offset_delta
}

fn end_of(header: &Header) -> Position {
    Position { offset: header.end_offset(), epoch: header.leader_epoch }
}

/// The first stretch, if the batches' headers tell it.
pub fn cut_unopened(fetched: &FetchedBatches, rules: &GapRules) -> Result<Option<Cut>, Blockage> {
    let (from, mut walk) = (fetched.from, Walk::new(fetched));
    let mut skipped = Skipped { end: from, was_cleaned: false };
    let next = walk.next_shown(&mut skipped).map_err(|error| Blockage::corrupt(from.offset, &error))?;
    let takes_tombstones = skipped.was_cleaned && rules.is_compacted;
    match next {
        Some(batch) if skipped.end == from && is_dense(&batch) => Ok(Some(dense(fetched, walk, &batch))),
        Some(_) if skipped.end == from || takes_tombstones => Ok(None),
        Some(_) => gap(fetched, &skipped).map(Some),
        None => last_gap(fetched, &skipped, rules).map(Some),
    }
}

/// The first stretch, where [`cut_unopened`] has none.
pub fn cut(fetched: &FetchedBatches, rules: &GapRules) -> Result<Cut, Blockage> {
    let mut filled = FilledBatch::new(fetched.from, rules);
    let stopped = filled.take(Walk::new(fetched));
    let corrupt = |error| Blockage::corrupt(fetched.from.offset, &error);
    // What was taken is sound, and the next cut meets the fault again.
    if filled.builder.count() > 0 {
        let (end, last_tombstone) = (filled.end, filled.last_tombstone);
        let batches = filled.finish(fetched.from.offset).map_err(corrupt)?;
        return Ok(Cut {
            first: Stretch::Records { batches, last_tombstone },
            end,
            epochs: epochs(fetched, end.offset),
            rest: rest(fetched, end),
        });
    }
    match stopped.map_err(corrupt)? {
        Stop::AtRecord(skipped) => gap(fetched, &skipped),
        Stop::AtEnd(skipped) => last_gap(fetched, &skipped, rules),
    }
}

/// From `first` on, for as long as each batch follows the last.
fn dense(fetched: &FetchedBatches, mut walk: Walk<'_>, first: &Batch<'_>) -> Cut {
    let (mut end, mut unread) = (end_of(&first.header), walk.batches.rest().len());
    while let Some(Ok(batch)) = walk.batches.next()
        && batch.header.base_offset == end.offset
        && is_dense(&batch)
        && walk.visibility.shows(&batch) == Ok(true)
    {
        (end, unread) = (end_of(&batch.header), walk.batches.rest().len());
    }
    let batches = FetchedBatches { bytes: fetched.bytes.slice(..fetched.bytes.len() - unread), ..fetched.clone() };
    let rest = if unread == 0 { None } else { rest(fetched, end) };
    Cut { first: Stretch::Records { batches, last_tombstone: None }, end, epochs: epochs(fetched, end.offset), rest }
}

fn gap(fetched: &FetchedBatches, &Skipped { end, was_cleaned }: &Skipped) -> Result<Cut, Blockage> {
    let offsets = fetched.from.offset..end.offset;
    let gap = if was_cleaned { Gap::of_markers(offsets)? } else { Gap { offsets, filler: Filler::Markers } };
    Ok(Cut { first: Stretch::Gap(gap), end, epochs: epochs(fetched, end.offset), rest: rest(fetched, end) })
}

/// At the log's end no key is known, but a consumer's position is past the gap, so it is filled if that is cheap.
fn last_gap(fetched: &FetchedBatches, skipped: &Skipped, rules: &GapRules) -> Result<Cut, Blockage> {
    let (from, end) = (fetched.from.offset, skipped.end);
    if end.offset == from {
        // A broker never cuts the first batch short, so fetching it again would loop for ever.
        return Err(Blockage::corrupt(from, &BatchError::OutOfRange("length")));
    }
    let waits = end.offset < rules.source_end || check_markers(&(from..end.offset)).is_err();
    match skipped.was_cleaned && rules.is_compacted && waits {
        true => Ok(Cut { first: Stretch::OpenGap, end, epochs: epochs(fetched, end.offset), rest: None }),
        false => gap(fetched, skipped),
    }
}

/// Of the batches from the input's start up to `end`: the first one's, and each change.
pub(super) fn epochs(fetched: &FetchedBatches, end: i64) -> Epochs {
    let (mut epochs, headers) = (Epochs::new(), fetched.headers().take_while(|header| header.base_offset < end));
    for header in headers.filter(|header| header.end_offset() > fetched.from.offset) {
        if epochs.last().is_none_or(|last| last.0 != header.leader_epoch) {
            epochs.push(EpochStart(header.leader_epoch, header.base_offset));
        }
    }
    epochs
}

/// The batches that reach past `from`.
fn rest(fetched: &FetchedBatches, from: Position) -> Option<FetchedBatches> {
    let mut walk = Walk::new(fetched);
    loop {
        let bytes = walk.batches.rest();
        let is_passed =
            |batch: Batch<'_>| batch.header.end_offset() <= from.offset && walk.visibility.shows(&batch).is_ok();
        if !walk.batches.next()?.is_ok_and(is_passed) {
            let Walk { visibility, is_verified, .. } = walk;
            return Some(FetchedBatches { bytes: fetched.bytes.slice_ref(bytes), from, visibility, is_verified });
        }
    }
}

/// Why no more was taken, and what had been skipped since the last record.
enum Stop {
    AtRecord(Skipped),
    AtEnd(Skipped),
}

/// Records of one codec and leader epoch, with tombstones between them.
struct FilledBatch<'a> {
    rules: &'a GapRules,
    builder: BatchBuilder,
    end: Position,
    codec: Codec,
    tombstones: i64,
    last_tombstone: Option<i64>,
}

impl<'a> FilledBatch<'a> {
    fn new(from: Position, rules: &'a GapRules) -> Self {
        Self {
            rules,
            builder: BatchBuilder::default(),
            end: from,
            codec: Codec::None,
            tombstones: 0,
            last_tombstone: None,
        }
    }

    fn take(&mut self, mut walk: Walk<'_>) -> Result<Stop, BatchError> {
        let (mut skipped, mut scratch) = (Skipped { end: self.end, was_cleaned: false }, Vec::new());
        while let Some(batch) = walk.next_shown(&mut skipped)? {
            let Header { codec, leader_epoch: epoch, .. } = batch.header;
            let is_another =
                (codec, epoch) != (self.codec, self.end.epoch) || (skipped.end == self.end && is_dense(&batch));
            let is_for_markers = skipped.end != self.end && !skipped.was_cleaned;
            if self.builder.count() > 0 && (is_another || is_for_markers) {
                return Ok(Stop::AtRecord(skipped));
            }
            if !walk.is_verified {
                batch.verify()?;
            }
            self.codec = codec;
            for record in batch.open(&mut scratch)? {
                let record = record?;
                if record.offset < self.end.offset {
                    continue;
                }
                if !self.fill_up_to(record.offset, record.fields()?.key, (record.timestamp, record.body.len()), epoch) {
                    return Ok(Stop::AtRecord(Skipped {
                        end: Position { offset: record.offset, epoch },
                        was_cleaned: true,
                    }));
                }
                self.builder.push(record.timestamp, record.body);
                self.end = Position { offset: record.offset + 1, epoch };
            }
            skipped = Skipped { end: end_of(&batch.header), was_cleaned: self.end.offset < batch.header.end_offset() };
        }
        Ok(Stop::AtEnd(skipped))
    }

    /// Says whether the record at `offset` comes next. Where they fit, it shares its batch with its tombstones, so that
    /// no crash leaves its key deleted.
    fn fill_up_to(&mut self, offset: i64, key: Option<&[u8]>, (timestamp, bytes): (i64, usize), epoch: i32) -> bool {
        let (missing, each) = (offset - self.end.offset, Filler::tombstone_bytes(key));
        let needed = (missing as usize).saturating_mul(each).saturating_add(bytes + BatchBuilder::RECORD_OVERHEAD);
        let fits = needed <= self.rules.max_bytes.saturating_sub(self.builder.size());
        if (missing > 0 && !self.rules.is_compacted) || (!fits && self.builder.count() > 0) {
            return false;
        }
        let count = missing.min((self.rules.max_bytes / each).max(1) as i64);
        if count > 0 {
            (0..count).for_each(|_| Filler::push_tombstone(&mut self.builder, key, timestamp));
            self.end = Position { offset: self.end.offset + count, epoch };
            (self.tombstones, self.last_tombstone) = (self.tombstones + count, Some(self.end.offset - 1));
        }
        count == missing
    }

    fn finish(self, base_offset: i64) -> Result<FetchedBatches, BatchError> {
        let batch = match self.codec {
            Codec::None if self.tombstones > FEW_TOMBSTONES => self.builder.build(Codec::Gzip, Some(1))?,
            codec => self.builder.build(codec, None)?,
        };
        let header = Header { base_offset, leader_epoch: self.end.epoch, ..batch.header(Producer::ANONYMOUS, -1) };
        let bytes: Bytes = self.rules.budget.copy(&[&header.encode(&batch.payload)[..], &batch.payload].concat());
        Ok(FetchedBatches::new(bytes, base_offset, Vec::new()).verified(true))
    }
}
