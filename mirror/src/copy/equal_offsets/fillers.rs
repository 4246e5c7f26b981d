//! What fills the offsets that have no record to copy, and the order in which partitions get to write it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use bytes::Bytes;
use tain_kafka::batch::{BatchBuilder, BatchError, Codec, NewBatch, Producer};
use tain_kafka::writer::Destination;
use tain_kafka::{BrokerId, TopicPartition};

use crate::copy::blockage::Blockage;
use crate::flow::check_markers;
use crate::state::map::FILLER_HEADER;

const MARKER_BYTES: i64 = 78;
/// A broker appends each by itself, and the other partitions' markers wait meanwhile.
const MARKERS_PER_STEP: i64 = 500;
/// Larger batches are slower, since the broker then decompresses them past its caches.
const RECORDS_PER_BATCH: usize = 100_000;
/// This many batches are the most padding that lies undeleted.
const BATCHES_PER_STEP: i64 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filler {
    /// No consumer sees them. Tain writes them itself: a coordinator sends a marker again after a broker's crash, and
    /// the second would take a record's offset.
    Markers,
    /// Empty records, which are deleted with all that lies before them.
    Padding,
    /// Of the record that follows the gap, which has the cleaner remove them.
    Tombstones { key: Option<Bytes>, timestamp: i64 },
}

/// Offsets to fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub offsets: Range<i64>,
    pub filler: Filler,
}

/// One step of filling a partition's gap.
#[derive(Clone, Debug)]
pub struct Fill {
    pub source: TopicPartition,
    pub job: u64,
    pub destination: Destination,
    pub gap: Gap,
    pub producer: Producer,
    pub sequence: i32,
    /// The claim's. As the markers' coordinator epoch, it has a broker refuse those of former owners.
    pub round: u64,
    /// The target's limit on a batch.
    pub max_bytes: usize,
    /// Whether to make sure first that the target ends where the gap begins, and lets padding be deleted.
    pub looks_first: bool,
}

impl Filler {
    pub(super) fn tombstone_bytes(key: Option<&[u8]>) -> usize {
        key.map_or(0, <[u8]>::len) + FILLER_HEADER.len() + 16
    }

    pub(super) fn push_tombstone(builder: &mut BatchBuilder, key: Option<&[u8]>, timestamp: i64) {
        builder.push_fields(timestamp, key, None, std::iter::once((FILLER_HEADER.as_bytes(), None)));
    }

    /// As many as fit even if the target stores them uncompressed.
    pub(super) fn records_per_batch(&self, max_bytes: usize) -> i64 {
        let record_bytes = match self {
            Self::Tombstones { key, .. } => Self::tombstone_bytes(key.as_deref()),
            Self::Markers | Self::Padding => 10,
        };
        (max_bytes.saturating_sub(100) / record_bytes).clamp(1, RECORDS_PER_BATCH) as i64
    }

    pub(super) fn batch(&self, records: i64) -> Result<NewBatch, BatchError> {
        let mut builder = BatchBuilder::default();
        if let Self::Tombstones { key, timestamp } = self {
            (0..records).for_each(|_| Self::push_tombstone(&mut builder, key.as_deref(), *timestamp));
            return builder.build(Codec::Gzip, Some(1));
        }
        // A compacted topic wants a key. A timestamp would mislead look-ups by time for as long as the segment lasts.
        (0..records).for_each(|_| builder.push_fields(-1, Some(&[]), None, std::iter::empty()));
        // Lower and higher levels both take twice the room for such records.
        builder.build(Codec::Zstd, Some(5))
    }

    /// Tenths of a byte, in the small batches that a rate limit makes.
    fn cost_per_offset(&self) -> i64 {
        match self {
            Self::Markers => MARKER_BYTES * 10,
            Self::Padding => 9,
            Self::Tombstones { .. } => 40,
        }
    }
}

impl Gap {
    /// For offsets of which the source has no trace.
    pub(super) fn of_markers(offsets: Range<i64>) -> Result<Self, Blockage> {
        check_markers(&offsets)?;
        Ok(Self { offsets, filler: Filler::Markers })
    }

    /// An estimate.
    pub fn bytes(&self) -> usize {
        ((self.offsets.end - self.offsets.start).saturating_mul(self.filler.cost_per_offset()) / 10) as usize
    }

    /// Its first offsets, as many as make one step of at most `step_bytes`.
    pub fn first_step(&self, max_bytes: usize, step_bytes: usize) -> Self {
        let most = match self.filler {
            Filler::Markers => MARKERS_PER_STEP,
            _ => BATCHES_PER_STEP * self.filler.records_per_batch(max_bytes),
        };
        let allowed = i64::try_from(step_bytes).unwrap_or(i64::MAX).saturating_mul(10) / self.filler.cost_per_offset();
        let Range { start, end } = self.offsets;
        Self { offsets: start..end.min(start + allowed.clamp(1, most)), filler: self.filler.clone() }
    }
}

/// A broker, and whether the line is for markers.
type LineKey = (BrokerId, bool);

/// Each broker gets one request at a time for all the markers that wait, and one partition's padding at a time.
#[derive(Default)]
pub struct FillerQueue {
    waiting: BTreeMap<LineKey, VecDeque<Fill>>,
    /// By source partition.
    running: BTreeMap<LineKey, Vec<TopicPartition>>,
    /// Those that cannot line up before the target has acknowledged their batches.
    held_back: BTreeSet<TopicPartition>,
}

impl FillerQueue {
    pub fn hold_back(&mut self, source: &TopicPartition) {
        self.held_back.insert(source.clone());
    }

    /// Whether a filler waits for an acknowledgement, which must then not lie unread.
    pub fn is_held_back(&self) -> bool {
        !self.held_back.is_empty()
    }

    pub fn push(&mut self, leader: BrokerId, fill: Fill) {
        self.held_back.remove(&fill.source);
        self.waiting.entry((leader, fill.gap.filler == Filler::Markers)).or_default().push_back(fill);
    }

    /// The next steps to send together.
    pub fn next(&mut self) -> Option<(BrokerId, Vec<Fill>)> {
        let (&key @ (leader, are_markers), line) =
            self.waiting.iter_mut().find(|(key, line)| !line.is_empty() && !self.running.contains_key(key))?;
        let mut fills = Vec::from_iter(line.drain(..if are_markers { line.len() } else { 1 }));
        fills.sort_unstable_by(|a, b| a.source.cmp(&b.source));
        self.running.insert(key, fills.iter().map(|fill| fill.source.clone()).collect());
        Some((leader, fills))
    }

    /// Says that the steps which went together with this partition's are over.
    pub fn end(&mut self, source: &TopicPartition) {
        self.running.retain(|_, sources| sources.binary_search(source).is_err());
    }

    /// Drops its step, unless that has been sent.
    pub fn forget(&mut self, source: &TopicPartition) {
        self.held_back.remove(source);
        self.waiting.values_mut().for_each(|line| line.retain(|fill| fill.source != *source));
    }

    pub fn is_in_flight(&self, source: &TopicPartition) -> bool {
        self.running.values().any(|sources| sources.binary_search(source).is_ok())
    }
}
