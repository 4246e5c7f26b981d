//! Holds a stretch of the target's log against the source's, offset by offset. It does no I/O.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use bytes::Bytes;
use foldhash::quality::FixedState;
use tain_kafka::batch::{Batch, BatchError, Batches, Fields};

use crate::copy::batches::{BatchRules, FetchedBatches, OutgoingBatch};
use crate::copy::blockage::Blockage;
use crate::flow::Side;
use crate::state::map::is_filler_tombstone;

/// What may differ.
#[derive(Clone, Debug)]
pub struct Allowances {
    /// Ours. The source may have deleted the originals of their records since.
    pub producers: Vec<i64>,
    /// Below it, their copies are of an earlier source topic.
    pub own_from: i64,
    /// Below it, the source may have deleted those of anyone's.
    pub shared_below: i64,
    /// Whether transforms change the source's records. They have not changed those of others.
    pub is_transformed: bool,
    /// Records below it may have been passed over.
    pub position: i64,
    /// Whether the target may have cleaned a copy away.
    pub is_compacted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub offset: i64,
    /// Whether we wrote what the target has there.
    pub is_ours: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub mismatch: Option<Mismatch>,
    /// Of those before any mismatch, as are the others.
    pub first_record: Option<i64>,
    pub last_tombstone: Option<i64>,
    pub has_padding: bool,
}

/// A source record, as the target is to have it.
pub struct Original {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    digest: u64,
    is_filler: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    /// The timestamp does not count where the target stamps its own.
    Record {
        digest: u64,
        timestamp: Option<i64>,
    },
    Tombstones,
    Padding,
    /// Markers, and aborted records.
    Hidden,
}

struct Stored {
    offsets: Range<i64>,
    content: Content,
    is_ours: bool,
}

pub struct LogComparison {
    allowances: Allowances,
    /// By [`Side`], the offsets that are left to read.
    unread: [Range<i64>; 2],
    /// Where the source's log ends. The target can have nothing equal past it.
    source_end: i64,
    originals: VecDeque<Original>,
    stored: VecDeque<Stored>,
    findings: Findings,
}

fn digest(Fields { key, value, headers }: &Fields<'_>) -> u64 {
    FixedState::default().hash_one((key, value, headers))
}

/// Those that a consumer sees, after any transforms.
pub fn originals(fetched: FetchedBatches, rules: &BatchRules) -> Result<Vec<Original>, Blockage> {
    let (mut found, mut scratch, mut rest) = (Vec::new(), Vec::new(), Some(fetched));
    while let Some(prepared) = rest.map(|fetched| fetched.prepare(rules)) {
        for OutgoingBatch { batch, source_offsets } in &prepared.batches {
            let corrupt = |error| Blockage::corrupt(source_offsets.first_offset(), &error);
            let offsets = source_offsets.spans.iter().cloned().flatten();
            for (offset, record) in offsets.zip(batch.open(&mut scratch).map_err(corrupt)?) {
                let record = record.map_err(corrupt)?;
                let fields = record.fields().map_err(corrupt)?;
                // Only the first one's is ever wanted.
                let key = fields.key.filter(|_| found.is_empty()).map(Bytes::copy_from_slice);
                found.push(Original {
                    offset,
                    timestamp: record.timestamp,
                    key,
                    digest: digest(&fields),
                    is_filler: is_filler_tombstone(&fields),
                });
            }
        }
        if let Some(fault) = prepared.fault {
            return Err(fault);
        }
        rest = prepared.rest;
    }
    Ok(found)
}

impl LogComparison {
    /// `offsets` are the target's, and `source` is all that the source has.
    pub fn new(offsets: Range<i64>, source: Range<i64>, allowances: Allowances) -> Self {
        let unread = [offsets.start.max(source.start)..offsets.end.min(source.end), offsets];
        let (originals, stored, findings) = Default::default();
        Self { allowances, unread, source_end: source.end, originals, stored, findings }
    }

    /// Which log to read next, and from where.
    pub fn wants(&self) -> Option<(Side, i64)> {
        let has_none = [(Side::Target, self.stored.is_empty()), (Side::Source, self.originals.is_empty())];
        let wanted = has_none.into_iter().find(|(side, has_none)| *has_none && !self.unread[*side as usize].is_empty());
        wanted.map(|(side, _)| (side, self.unread[side as usize].start)).filter(|_| self.findings.mismatch.is_none())
    }

    /// The source has been read up to `to`.
    pub fn on_source(&mut self, originals: Vec<Original>, to: i64) {
        let unread = &mut self.unread[Side::Source as usize];
        self.originals.extend(originals.into_iter().filter(|it| unread.contains(&it.offset)));
        unread.start = to;
        self.compare();
    }

    /// The target has been read up to `to`, under `read_committed`.
    pub fn on_target(
        &mut self,
        FetchedBatches { bytes, mut visibility, .. }: FetchedBatches,
        to: i64,
    ) -> Result<(), BatchError> {
        let mut scratch = Vec::new();
        for batch in Batches::new(&bytes) {
            let batch = batch?;
            batch.verify()?;
            let is_shown = visibility.shows(&batch)?;
            self.take(&batch, is_shown, &mut scratch)?;
        }
        self.unread[Side::Target as usize].start = to;
        self.compare();
        Ok(())
    }

    pub fn findings(&self) -> Findings {
        self.findings
    }

    fn take(&mut self, batch: &Batch<'_>, is_shown: bool, scratch: &mut Vec<u8>) -> Result<(), BatchError> {
        let (header, is_ours) = (&batch.header, self.allowances.producers.contains(&batch.header.producer.id));
        if !is_shown {
            let end = if header.count > 0 { header.end_offset() } else { header.base_offset };
            self.push(header.base_offset..end, Content::Hidden, is_ours);
            return Ok(());
        }
        // Only padding takes less than a byte a record, and there may be a great deal of it.
        if is_ours
            && header.end_offset() <= self.allowances.position
            && batch.size() < header.count as usize
            && header.max_timestamp < 0
        {
            self.push(header.base_offset..header.end_offset(), Content::Padding, is_ours);
            return Ok(());
        }
        for record in batch.open(scratch)? {
            let record = record?;
            let fields = record.fields()?;
            let is_empty = (fields.key, fields.value) == (Some(&[][..]), None);
            let content = if is_ours && is_empty && record.offset < self.allowances.position {
                Content::Padding
            } else if is_ours && is_filler_tombstone(&fields) {
                Content::Tombstones
            } else {
                let timestamp = (!header.has_log_append_time()).then_some(record.timestamp);
                Content::Record { digest: digest(&fields), timestamp }
            };
            self.push(record.offset..record.offset + 1, content, is_ours);
        }
        Ok(())
    }

    fn push(&mut self, offsets: Range<i64>, content: Content, is_ours: bool) {
        let unread = &self.unread[Side::Target as usize];
        let offsets = offsets.start.max(unread.start)..offsets.end.min(unread.end);
        let merges = matches!(content, Content::Tombstones | Content::Padding);
        match self.stored.back_mut() {
            _ if offsets.is_empty() => {}
            Some(last) if merges && last.content == content && last.offsets.end == offsets.start => {
                last.offsets.end = offsets.end;
            }
            _ => self.stored.push_back(Stored { offsets, content, is_ours }),
        }
    }

    /// Goes on for as long as both logs are read far enough.
    fn compare(&mut self) {
        while self.wants().is_none() && self.findings.mismatch.is_none() {
            let Allowances { position, is_compacted, .. } = self.allowances;
            let first_stored = self.stored.front().map_or(i64::MAX, |it| it.offsets.start);
            if let Some(Original { offset, .. }) = self.originals.pop_front_if(|it| it.offset < first_stored) {
                let is_missing = offset >= position && !is_compacted;
                self.findings.mismatch = is_missing.then_some(Mismatch { offset, is_ours: false });
                continue;
            }
            let Some(mut stored) = self.stored.pop_front() else { return };
            let original = self.originals.pop_front_if(|it| it.offset == first_stored);
            // What follows in a run of filler is judged when its turn comes.
            let next = self.originals.front().map_or(self.source_end, |it| it.offset);
            let end =
                if original.is_some() { first_stored + 1 } else { next.clamp(first_stored + 1, stored.offsets.end) };
            self.judge(&Stored { offsets: first_stored..end, ..stored }, original);
            if end < stored.offsets.end {
                stored.offsets.start = end;
                self.stored.push_front(stored);
            }
        }
    }

    fn judge(&mut self, Stored { offsets, content, is_ours }: &Stored, original: Option<Original>) {
        let (offset, Allowances { position, own_from, shared_below, .. }) = (offsets.start, &self.allowances);
        let agrees = match (content, &original) {
            _ if offset >= self.source_end => false,
            (Content::Record { digest, timestamp }, Some(it)) => {
                let is_restored = self.allowances.is_transformed && !*is_ours && offset < *shared_below;
                (*digest == it.digest || is_restored) && timestamp.is_none_or(|timestamp| timestamp == it.timestamp)
            }
            (Content::Record { .. }, None) => (*is_ours && offset >= *own_from) || offset < *shared_below,
            // A restore fills the source's gaps too.
            (_, original) => offset < *position || original.as_ref().is_none_or(|it| it.is_filler),
        };
        match content {
            _ if !agrees => self.findings.mismatch = Some(Mismatch { offset, is_ours: *is_ours }),
            Content::Record { .. } => _ = self.findings.first_record.get_or_insert(offset),
            Content::Tombstones => self.findings.last_tombstone = Some(offsets.end - 1),
            Content::Padding => self.findings.has_padding = true,
            Content::Hidden => {}
        }
    }
}
