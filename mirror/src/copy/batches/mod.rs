//! Turns fetched bytes into batches for the target: each is dropped, forwarded or rebuilt.

mod rebuild;

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;
use tain_connector::{Pipeline, Plan};
use tain_kafka::Budget;
use tain_kafka::batch::{Batch, BatchError, Batches, Codec, Header};
use tain_kafka::reader::{AbortedTransaction, Position, Visibility};

use self::rebuild::Packer;
pub(crate) use self::rebuild::{OutgoingBatch, SourceOffsets};
use super::blockage::Blockage;
use crate::state::map::EpochStart;
use crate::state::origins::Echoes;

/// Below this, a request per batch costs a broker far more than merging costs us.
const SMALL_BYTES: usize = 4 << 10;
/// Rebuilding this much is quicker than handing it to another thread.
const INLINE_BYTES: usize = 32 << 10;
/// Bounds what one step may add to memory when batches grow, as they do when their codec is dropped.
const STEP_BYTES: usize = 8 << 20;

/// How one partition's batches must look on the target.
#[derive(Clone)]
pub struct BatchRules {
    /// The name that transforms see.
    pub remote: Arc<str>,
    pub partition: i32,
    pub pipeline: Arc<dyn Pipeline>,
    pub plan: Arc<Plan>,
    /// `None` keeps each batch's own.
    pub codec: Option<Codec>,
    pub level: Option<i32>,
    pub refused_codecs: RefusedCodecs,
    /// The largest batch that the target is thought to take. A single record may still try.
    pub max_bytes: usize,
    /// The user's `max.request.size`, which not even a single record may pass.
    pub hard_max_bytes: Option<usize>,
    /// What a merged batch aims at.
    pub merged_bytes: usize,
    /// A step ends with the batch that brings it to this many bytes, fetched or rebuilt.
    pub step_bytes: usize,
    /// Whether round trips hold the partition back, so that ordinary batches are merged too.
    pub merge_all: bool,
    pub bisection: Option<Bisection>,
    pub echoes: Echoes,
    /// What rebuilt batches count against.
    pub budget: Budget,
}

/// Narrows a refused batch down to the record at fault, so that those before it are copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bisection {
    pub max_records: usize,
    /// The source offset after the refused batch.
    pub until: i64,
}

/// The codecs that a target has refused: zstd before Kafka 2.1, and all or all but gzip on Event Hubs.
#[derive(Clone, Copy, Debug, Default)]
pub struct RefusedCodecs([bool; Codec::ALL.len()]);

impl RefusedCodecs {
    /// Whether that leaves something new to try.
    pub fn add(&mut self, codec: Codec) -> bool {
        codec != Codec::None && !std::mem::replace(&mut self.0[codec as usize], true)
    }

    fn nearest(self, wanted: Codec) -> Codec {
        [wanted, Codec::Lz4, Codec::Gzip].into_iter().find(|codec| !self.0[*codec as usize]).unwrap_or(Codec::None)
    }
}

impl BatchRules {
    /// For the records of a batch that has the codec `own`.
    fn codec_for(&self, own: Codec) -> Codec {
        self.refused_codecs.nearest(self.codec.unwrap_or(own))
    }

    /// A level means nothing to a codec that stands in for the user's.
    fn level_of(&self, codec: Codec) -> Option<i32> {
        self.level.filter(|_| self.codec.is_none_or(|chosen| chosen == codec))
    }

    pub fn max_records_at(&self, offset: i64) -> usize {
        self.bisection.filter(|bisection| offset < bisection.until).map_or(usize::MAX, |it| it.max_records)
    }
}

/// Part of one fetch reply.
#[derive(Clone, Debug)]
pub struct FetchedBatches {
    pub(super) bytes: Bytes,
    pub(super) from: Position,
    pub(super) visibility: Visibility,
    pub(super) is_verified: bool,
}

#[derive(Debug)]
pub struct PreparedBatches {
    pub batches: Vec<OutgoingBatch>,
    /// Everything before it is among the batches, or is not to be copied.
    pub end: Position,
    /// Of the batches that were walked, copied or not: the first one's, and each change.
    pub epochs: SmallVec<[EpochStart; 1]>,
    pub rest: Option<FetchedBatches>,
    /// Why nothing from `end` on can be copied.
    pub fault: Option<Blockage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Forward,
    /// Forwarded if it has no neighbour to merge with.
    Merge,
    Rebuild,
}

impl FetchedBatches {
    pub fn new(bytes: Bytes, from: i64, aborted: Vec<AbortedTransaction>) -> Self {
        Self { bytes, from: Position::at(from), visibility: Visibility::new(aborted), is_verified: false }
    }

    /// Says whether their checksums are known to match.
    pub fn verified(self, is_verified: bool) -> Self {
        Self { is_verified, ..self }
    }

    pub fn first_batch_size(&self) -> usize {
        Batches::new(&self.bytes).next().and_then(Result::ok).map_or(0, |batch| batch.size())
    }

    pub fn from(&self) -> i64 {
        self.from.offset
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Up to the first that does not parse, at which [`Self::prepare`] stops too.
    pub fn headers(&self) -> impl Iterator<Item = Header> {
        Batches::new(&self.bytes).map_while(Result::ok).map(|batch| batch.header)
    }

    /// Whether [`Self::prepare`] needs so little codec work that it may run on an I/O thread.
    pub fn is_light(&self, rules: &BatchRules) -> bool {
        let untouched = |batch: Batch<'_>| {
            batch.header.is_control() || self.fate(&batch, rules) == Fate::Forward || rules.echoes.drops(&batch.header)
        };
        let unopened = matches!(*rules.plan, Plan::Unchanged { .. });
        self.size() <= INLINE_BYTES || (unopened && Batches::new(&self.bytes).map_while(Result::ok).all(untouched))
    }

    pub fn prepare(mut self, rules: &BatchRules) -> PreparedBatches {
        let (bytes, mut packer) = (self.bytes.clone(), Packer::new(rules, self.from));
        let mut batches = Batches::new(&bytes);
        let mut epochs = SmallVec::new();
        let walked = self.walk(&mut batches, &mut packer, &mut epochs, rules);
        let (outgoing, end, fault) = packer.finish(walked.err());
        let has_rest = fault.is_none() && batches.clone().next().is_some();
        let rest = has_rest.then(|| Self { bytes: bytes.slice_ref(batches.rest()), from: end, ..self });
        PreparedBatches { batches: outgoing, end, epochs, rest, fault }
    }

    fn walk<'a>(
        &mut self,
        batches: &mut Batches<'a>,
        packer: &mut Packer<'_>,
        epochs: &mut SmallVec<[EpochStart; 1]>,
        rules: &BatchRules,
    ) -> Result<(), Blockage> {
        if batches.clone().next().is_none() && !self.bytes.is_empty() {
            // A broker never cuts the first batch short, so fetching it again would loop for ever.
            return Err(Blockage::corrupt(self.from.offset, &BatchError::OutOfRange("length")));
        }
        let mut lone = None;
        let mut scanned = self.from;
        let walked = loop {
            let walked_bytes = self.bytes.len() - batches.rest().len();
            let goes_on = packer.rebuilt_bytes() < STEP_BYTES.min(rules.step_bytes) && walked_bytes < rules.step_bytes;
            let Some(batch) = goes_on.then(|| batches.next()).flatten() else { break Ok(()) };
            match batch.and_then(|batch| Ok((self.judge(&batch, packer, rules)?, batch))) {
                Ok((fate, batch)) => {
                    if let Some(fate) = fate {
                        if let Some(end) = rules.echoes.end_within(&batch.header).filter(|end| *end > scanned.offset) {
                            lone.take().map_or(Ok(()), |lone| packer.forward(&lone, &self.bytes))?;
                            packer.reach(Position { offset: end, epoch: batch.header.leader_epoch })?;
                        }
                        lone = self.place(lone, batch, fate, packer)?;
                    }
                    if batch.header.end_offset() > scanned.offset {
                        let Header { leader_epoch, base_offset, .. } = batch.header;
                        if epochs.last().is_none_or(|last| last.0 != leader_epoch) {
                            epochs.push(EpochStart(leader_epoch, base_offset));
                        }
                        scanned = Position { offset: batch.header.end_offset(), epoch: batch.header.leader_epoch };
                    }
                }
                Err(error) => break Err(Blockage::corrupt(scanned.offset, &error)),
            }
        };
        if let Some(lone) = lone {
            packer.forward(&lone, &self.bytes)?;
        }
        packer.reach(scanned)?;
        walked
    }

    /// `None` drops the batch.
    fn judge(
        &mut self,
        batch: &Batch<'_>,
        packer: &mut Packer<'_>,
        rules: &BatchRules,
    ) -> Result<Option<Fate>, BatchError> {
        if !self.is_verified {
            batch.verify()?;
        }
        if !self.visibility.shows(batch)?
            || batch.header.end_offset() <= self.from.offset
            || rules.echoes.drops(&batch.header)
        {
            return Ok(None);
        }
        let fate = self.fate(batch, rules);
        let changes = match *rules.plan {
            Plan::Unchanged { .. } => false,
            Plan::HeadersOnly { .. } => fate == Fate::Rebuild || packer.has_headers(batch)?,
            Plan::PerRecord { .. } | Plan::Scatter => true,
        };
        Ok(Some(if changes { Fate::Rebuild } else { fate }))
    }

    /// What the header alone says.
    fn fate(&self, batch: &Batch<'_>, rules: &BatchRules) -> Fate {
        let header = &batch.header;
        let oversized = (batch.size() > rules.max_bytes && header.count > 1)
            || rules.hard_max_bytes.is_some_and(|limit| batch.size() > limit)
            || header.count as usize > rules.max_records_at(header.base_offset);
        let recoded = rules.codec_for(header.codec) != header.codec;
        let starts_inside = header.base_offset < self.from.offset || rules.echoes.end_within(header).is_some();
        if !batch.is_forwardable() || starts_inside || oversized || recoded {
            Fate::Rebuild
        } else if batch.size() < if rules.merge_all { rules.merged_bytes / 2 } else { SMALL_BYTES } {
            Fate::Merge
        } else {
            Fate::Forward
        }
    }

    /// `lone` is a batch that waits to see whether the next can be merged with it. Returns the new one.
    fn place<'a>(
        &self,
        lone: Option<Batch<'a>>,
        batch: Batch<'a>,
        fate: Fate,
        packer: &mut Packer<'_>,
    ) -> Result<Option<Batch<'a>>, Blockage> {
        match lone {
            Some(lone) if fate != Fate::Forward && lone.header.codec == batch.header.codec => packer.rebuild(&lone)?,
            Some(lone) => packer.forward(&lone, &self.bytes)?,
            None => {}
        }
        match fate {
            Fate::Forward => packer.forward(&batch, &self.bytes)?,
            Fate::Merge if !packer.is_filling(batch.header.codec) => return Ok(Some(batch)),
            Fate::Merge | Fate::Rebuild => packer.rebuild(&batch)?,
        }
        Ok(None)
    }
}
