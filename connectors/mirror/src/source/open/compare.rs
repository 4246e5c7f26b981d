//! Finds the copies that were written but never committed, so that a crash repeats nothing.
//!
//! It makes the batches that copying would make, and passes over a source record only while the
//! target's next record from our producer is the same. It does no I/O.

use std::collections::VecDeque;

use bytes::Bytes;
use tain_kafka::batch::{BatchError, Batches, NewBatch};
use tain_kafka::reader::Position;

use super::Opened;
use crate::flow::Side;
use crate::source::copy::{Fetched, Piece, Rules};

pub struct Comparison {
    opened: Opened,
    rules: Rules,
    /// The target's end when the partition was opened.
    end: i64,
    source: Option<Fetched>,
    expected: VecDeque<Piece>,
    /// Our batches on the target, each with its first offset.
    found: VecDeque<(i64, NewBatch)>,
    /// How many records of the first expected and the first found batch are already matched.
    matched: (usize, usize),
    /// The next target offset to read.
    read_to: i64,
    records: u64,
    /// Whether the source has a record that cannot be copied, right after the expected ones.
    faulty: bool,
    mismatch: bool,
}

impl Comparison {
    pub fn new(mut opened: Opened, rules: Rules) -> Self {
        let end = opened.compare_until.take().unwrap_or_default();
        let read_to = opened.ledger.target_offset.unwrap_or(end);
        let (source, expected, found, matched, records, faulty, mismatch) = Default::default();
        Self { opened, rules, end, source, expected, found, matched, read_to, records, faulty, mismatch }
    }

    /// Copying goes on after the last record that matched, and lands after all that the target holds.
    pub fn finish(mut self) -> Opened {
        (self.opened.ledger.target_offset, self.opened.is_stored) = (Some(self.end), false);
        self.opened
    }

    /// How many records have been passed over.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// Whether every copy of ours was accounted for.
    pub fn is_complete(&self) -> bool {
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

    pub fn on_source(&mut self, fetched: Fetched) {
        self.source = Some(fetched);
        self.advance();
    }

    pub fn on_target(&mut self, bytes: &Bytes) {
        for batch in Batches::new(bytes) {
            let Some(batch) = batch.ok().filter(|batch| batch.verify().is_ok()) else {
                self.mismatch = true;
                return;
            };
            let header = batch.header;
            if header.producer.id == self.opened.producer.id && !header.is_transactional() && header.count > 0 {
                // A batch that the target has compacted or stamped no longer shows what we wrote.
                if !batch.is_forwardable() {
                    self.mismatch = true;
                    return;
                }
                if self.found.is_empty() {
                    self.matched.1 = (self.read_to - header.base_offset).clamp(0, header.count.into()) as usize;
                }
                self.found.push_back((header.base_offset, batch.forward(bytes)));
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
                (self.expected, self.source) = (prepared.pieces.into(), prepared.rest);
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
        let (Some(Piece { batch: ours, cargo }), Some((base, theirs))) = (self.expected.front(), self.found.front())
        else {
            return Ok(true);
        };
        let (done, seen) = self.matched;
        let overlap = (ours.count as usize - done).min(theirs.count as usize - seen);
        let same = if self.matched == (0, 0) && ours == theirs { overlap } else { alike(ours, theirs, self.matched)? };

        let offsets = cargo.spans.iter().flat_map(Clone::clone).skip(done).take(same);
        for (offset, target) in offsets.zip(base + seen as i64..) {
            // The epoch is known only for a batch's last record, and is merely a check.
            let end = if offset + 1 == cargo.end.offset { cargo.end } else { Position::at(offset + 1) };
            self.opened.ledger.copied(std::slice::from_ref(&(offset..offset + 1)), end, Some(target));
        }
        self.records += same as u64;
        self.matched = (done + same, seen + same);
        if self.found.pop_front_if(|(_, batch)| batch.count as usize == self.matched.1).is_some() {
            self.matched.1 = 0;
        }
        if self.expected.pop_front_if(|piece| piece.batch.count as usize == self.matched.0).is_some() {
            self.matched.0 = 0;
        }
        Ok(same == overlap)
    }
}

/// How many records in a row, from the `skip`ped ones on, have the same key, value, headers and timestamp.
fn alike(ours: &NewBatch, theirs: &NewBatch, skip: (usize, usize)) -> Result<usize, BatchError> {
    let mut scratch = (Vec::new(), Vec::new());
    let mut count = 0;
    for pair in ours.open(&mut scratch.0)?.skip(skip.0).zip(theirs.open(&mut scratch.1)?.skip(skip.1)) {
        let (ours, theirs) = (pair.0?, pair.1?);
        if (ours.timestamp, ours.body) != (theirs.timestamp, theirs.body) {
            break;
        }
        count += 1;
    }
    Ok(count)
}
