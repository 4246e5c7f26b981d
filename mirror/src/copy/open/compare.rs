//! Finds the copies that were written but never committed, so that a crash repeats nothing.
//!
//! It makes the batches that copying would make, and passes over a source record only while the
//! target's next record from our producer is the same. Where the source has a gap, the target may have as many
//! records more, which the source's cleaner took after they were copied. The same goes for what retention has taken
//! from its start. It does no I/O.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use bytes::Bytes;
use tain_kafka::batch::{BatchError, Batches, NewBatch, RawRecord};
use tain_kafka::reader::{AbortedTransaction, Visibility};

use super::OpenedPartition;
use crate::copy::batches::{BatchRules, FetchedBatches, OutgoingBatch};
use crate::copy::progress::CopyProgress;
use crate::flow::Side;
use crate::state::map::{Landmark, LastWrite};

/// Half a megabyte of hashes.
const MAX_KEYS: usize = 1 << 16;

pub struct UncommittedCopies {
    opened: OpenedPartition,
    rules: BatchRules,
    /// The target's end when the partition was opened.
    end: i64,
    source: Option<FetchedBatches>,
    expected: VecDeque<OutgoingBatch>,
    /// Our batches on the target.
    found: VecDeque<(Landmark, NewBatch)>,
    /// How many records of the first expected and the first found batch are already matched.
    matched: (usize, usize),
    /// The next target offset to read.
    read_to: i64,
    records: u64,
    /// Whether the source has a record that cannot be copied, right after the expected ones.
    faulty: bool,
    mismatch: bool,
    /// Records that differ only in their timestamps then have equal copies.
    target_stamps_time: bool,
    gaps: Option<Gaps>,
    /// Hashes of the first two different records that have matched behind a loss.
    witnesses: HashSet<u64>,
}

/// Behind a gap, a record may match the copy of an identical one that was compacted away. Then a later copy of the same
/// key gives it away, and to pass over the record would leave that key with an old value.
struct Gaps {
    /// The progress at the first gap, to go back to.
    before: CopyProgress,
    /// Of the records that have matched since.
    keys: HashSet<u64>,
    /// How many copies have been put down to the gap at the position.
    filled: i64,
}

impl UncommittedCopies {
    pub fn new(mut opened: OpenedPartition, rules: BatchRules) -> Self {
        let end = opened.compare_until.take().unwrap_or_default();
        let read_to = opened.progress.target_offset.unwrap_or(end);
        let gaps = opened.loss.as_ref().map(|_| Gaps::at(&opened.progress));
        let (source, expected, found, matched, records, faulty, mismatch, witnesses) = Default::default();
        Self {
            opened,
            rules,
            end,
            source,
            expected,
            found,
            matched,
            read_to,
            records,
            faulty,
            mismatch,
            target_stamps_time: false,
            gaps,
            witnesses,
        }
    }

    /// Copying goes on after the last record that surely matched, and lands after all that the target holds.
    pub fn finish(mut self) -> OpenedPartition {
        // Copies are made in order, so the offsets before one that has matched held no other record.
        if self.is_sure() && self.records > 0 {
            self.opened.loss = None;
        }
        if !self.is_sure()
            && let Some(gaps) = self.gaps
        {
            self.opened.progress = gaps.before;
        }
        (self.opened.progress.target_offset, self.opened.is_stored) = (Some(self.end), false);
        self.opened
    }

    /// How many records have been passed over.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// Whether every copy of ours was accounted for. Where the source's deleted offsets outnumber the copies put down to
    /// them, a match may be with the copy of a deleted twin, unless different records have matched.
    pub fn is_sure(&self) -> bool {
        let is_anchored = self.opened.loss.as_ref().is_none_or(|loss| loss.offsets.is_empty());
        self.is_complete() && (is_anchored || self.records == 0 || self.witnesses.len() > 1)
    }

    fn is_complete(&self) -> bool {
        self.found.is_empty() && self.read_to >= self.end
    }

    /// The log to read more of, or `None` when the comparison is over.
    pub fn wants(&self) -> Option<Side> {
        match self.found.is_empty() {
            _ if self.mismatch || self.is_complete() => None,
            true => Some(Side::Target),
            false => Some(Side::Source),
        }
    }

    pub fn on_source(&mut self, fetched: FetchedBatches) {
        self.source = Some(fetched);
        self.advance();
    }

    /// The source has nothing more for now. If it had no record at all, the copies are of those that it has deleted.
    pub fn on_source_end(&mut self) {
        while let (0, Some(loss), Some((_, batch))) = (self.records, &mut self.opened.loss, self.found.front()) {
            self.matched.1 += loss.account_for(batch.count as usize - self.matched.1);
            if self.found.pop_front_if(|(_, batch)| batch.count as usize == self.matched.1).is_none() {
                return;
            }
            self.matched.1 = 0;
        }
    }

    /// Under exactly-once, the copies that count are the committed ones.
    pub fn is_transactional(&self) -> bool {
        self.opened.progress.claim.as_ref().is_some_and(|claim| claim.transactional)
    }

    pub fn on_target(&mut self, bytes: &Bytes, aborted: Vec<AbortedTransaction>) {
        let mut visibility = Visibility::new(aborted);
        for batch in Batches::new(bytes) {
            let Ok((is_shown, batch)) =
                batch.and_then(|it| Ok((it.verify().and_then(|()| visibility.shows(&it))?, it)))
            else {
                self.mismatch = true;
                return;
            };
            let header = batch.header;
            let is_ours = header.producer.id == self.opened.producer.id;
            if is_ours && is_shown && header.is_transactional() == self.is_transactional() {
                // A batch that the target has compacted no longer shows what we wrote.
                if header.count - 1 != header.last_offset_delta || header.has_delete_horizon() {
                    self.mismatch = true;
                    return;
                }
                if self.found.is_empty() {
                    self.matched.1 = (self.read_to - header.base_offset).clamp(0, header.count.into()) as usize;
                }
                self.found.push_back((Landmark::of(&header), batch.forward(bytes)));
                self.target_stamps_time |= header.has_log_append_time();
                if self.opened.progress.last_write
                    == Some(LastWrite::of(header.producer, header.sequence, header.count))
                {
                    // All that follows is others'.
                    self.read_to = self.read_to.max(self.end);
                }
            }
            self.read_to = self.read_to.max(header.end_offset());
        }
        self.advance();
    }

    fn advance(&mut self) {
        while !self.mismatch && !self.found.is_empty() {
            if self.expected.is_empty() {
                let Some(source) = self.source.take() else { return };
                let prepared = source.prepare(&self.rules);
                prepared.epochs.into_iter().for_each(|epoch| self.opened.progress.map.runs.note_epoch(epoch));
                (self.expected, self.source) = (prepared.batches.into(), prepared.rest);
                self.faulty = prepared.fault.is_some();
            } else {
                self.mismatch = self.match_batches() != Ok(true);
            }
            // To go on behind a fault would pass over the record at fault.
            self.mismatch |= self.faulty && self.expected.is_empty();
        }
    }

    /// Goes through the first batch of each side until one runs out. Returns whether they agreed.
    fn match_batches(&mut self) -> Result<bool, BatchError> {
        let (Some(OutgoingBatch { batch: ours, source_offsets }), Some((landmark, theirs))) =
            (self.expected.front(), self.found.front())
        else {
            return Ok(true);
        };
        let (progress, (done, seen)) = (&mut self.opened.progress, &mut self.matched);
        let is_whole = (*done, *seen) == (0, 0) && ours == theirs;
        let has_gap = source_offsets.spans.len() > 1 || source_offsets.first_offset() > progress.position.offset;
        if is_whole && !has_gap && self.gaps.is_none() {
            progress.copied(&source_offsets.spans, source_offsets.end, Some(landmark.offset));
            (progress.landmark, *done, *seen) = (Some(*landmark), ours.count as usize, theirs.count as usize);
            self.records += ours.count as u64;
        } else {
            let mut scratch = (Vec::new(), Vec::new());
            let offsets = source_offsets.spans.iter().flat_map(Clone::clone);
            let mut originals = offsets.zip(ours.open(&mut scratch.0)?).skip(*done).peekable();
            let mut copies = (landmark.offset..).zip(theirs.open(&mut scratch.1)?).skip(*seen);
            while let Some(((offset, original), (target, copy))) = originals.peek().cloned().zip(copies.next()) {
                let (original, copy, gap) = (original?, copy?, offset - progress.position.offset);
                if gap > 0 && self.gaps.is_none() {
                    self.gaps = Some(Gaps::at(progress));
                }
                let time = |record: &RawRecord<'_>| (!self.target_stamps_time).then_some(record.timestamp);
                if (time(&original), original.body) == (time(&copy), copy.body) {
                    self.gaps.iter_mut().try_for_each(|gaps| gaps.note_match(&copy))?;
                    if self.opened.loss.is_some() && self.witnesses.len() < 2 {
                        self.witnesses.insert(hash_of((time(&copy), copy.body)));
                    }
                    let end = if offset + 1 == source_offsets.end.offset {
                        source_offsets.end
                    } else {
                        progress.map.runs.position_after(offset)
                    };
                    progress.copied(std::slice::from_ref(&(offset..offset + 1)), end, Some(target));
                    (progress.landmark, *done, self.records) = (Some(*landmark), *done + 1, self.records + 1);
                    originals.next();
                } else if self.records == 0 && self.opened.loss.as_mut().is_some_and(|loss| loss.account_for(1) == 1) {
                    // It is the copy of a record that the source has deleted from its start.
                } else if !self.gaps.as_mut().map_or(Ok(false), |gaps| gaps.account_for(&copy, gap))? {
                    return Ok(false);
                }
                *seen += 1;
            }
        }
        let made = self.expected.pop_front_if(|outgoing| outgoing.batch.count as usize == *done).is_some();
        let read = self.found.pop_front_if(|(_, batch)| batch.count as usize == *seen).is_some();
        self.matched = (if made { 0 } else { *done }, if read { 0 } else { *seen });
        Ok(made || read)
    }
}

impl Gaps {
    fn at(progress: &CopyProgress) -> Self {
        Self { before: progress.clone(), keys: HashSet::new(), filled: 0 }
    }

    fn note_match(&mut self, record: &RawRecord<'_>) -> Result<(), BatchError> {
        self.filled = 0;
        if self.keys.len() < MAX_KEYS {
            self.keys.extend(key_hash(record)?);
        }
        Ok(())
    }

    /// Whether the original of `copy` may have been compacted out of a gap of `width` offsets.
    fn account_for(&mut self, copy: &RawRecord<'_>, width: i64) -> Result<bool, BatchError> {
        self.filled += 1;
        let is_new = key_hash(copy)?.is_some_and(|key| self.keys.len() < MAX_KEYS && !self.keys.contains(&key));
        Ok(is_new && self.filled <= width)
    }
}

fn key_hash(record: &RawRecord<'_>) -> Result<Option<u64>, BatchError> {
    Ok(record.fields()?.key.map(hash_of))
}

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
