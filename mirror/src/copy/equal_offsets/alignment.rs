//! Decides where a partition that keeps its offsets goes on: at the target's end, once all that lies between the map's
//! end and there is seen to equal the source. It does no I/O.

use std::ops::Range;

use tain_connector::Plan;
use tain_connector::problems::ProblemKind;
use tain_kafka::TopicPartition;
use tain_kafka::admin::ProducerState;
use tain_kafka::batch::sequence_after;
use tain_kafka::reader::Position;

use super::comparison::{Allowances, Findings, LogComparison, Mismatch, Original, originals};
use super::fillers::{Filler, Gap};
use super::gaps::epochs;
use crate::copy::batches::{BatchRules, FetchedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::open::OpenedPartition;
use crate::copy::progress::CopyProgress;
use crate::copy::purpose::Terms;
use crate::flow::{COPY_AFRESH, GIVE_UP_EQUAL_OFFSETS, Side};
use crate::state::map::{EpochStart, LastWrite, Run};

#[derive(Clone, Debug)]
pub struct TargetFacts {
    pub partition: TopicPartition,
    /// Our producer's. It is read before the log's end, so that a write between the two leaves it too old to be taken.
    pub last_write: Option<ProducerState>,
    /// Up to the leader's end.
    pub log: Range<i64>,
    /// Those that are registered for the route.
    pub producers: Vec<i64>,
    /// Below it, their copies are of an earlier source topic.
    pub own_from: i64,
    pub is_compacted: bool,
    pub may_delete: bool,
}

/// How an opened partition goes on.
#[derive(Clone, Debug)]
pub struct Alignment {
    pub sequence: i32,
    pub is_compacted: bool,
    /// From the target's end up to the position.
    pub gap: Option<Gap>,
    /// Why it does not, once its progress is stored.
    pub blockage: Option<Blockage>,
}

pub struct Aligner {
    opened: OpenedPartition,
    target: TargetFacts,
    rules: BatchRules,
    /// Where the comparison began.
    from: i64,
    terms: Terms,
    comparison: LogComparison,
    /// Where the source has been searched to, from the position on.
    searched_to: i64,
    first_original: Option<Original>,
    /// Of the source's batches that were compared. Groups' commits are held against them.
    epochs: Vec<EpochStart>,
}

impl Aligner {
    /// `source_end` was read after the target's.
    pub fn new(
        mut opened: OpenedPartition,
        terms: Terms,
        mut target: TargetFacts,
        source_end: i64,
        rules: BatchRules,
    ) -> Result<Self, Blockage> {
        let CopyProgress { map, position, .. } = &opened.progress;
        let (position, known_to) = (position.offset, terms.equal_below.max(target.log.start));
        if let Some(offset) = map.first_shifted(known_to) {
            let cause = format!(
                "{} holds copies at other offsets than their originals', from offset {offset} on",
                target.partition
            );
            return Err(unequal(cause));
        }
        let mapped = map.runs.last().filter(|run| run.source == run.target).map(|run| run.target_end());
        let from = known_to.max(mapped.or(map.copies_end()).unwrap_or(0));
        if from > target.log.end || target.last_write.is_some_and(|it| it.producer_epoch > opened.producer.epoch) {
            return Err(Blockage::new(ProblemKind::Unstable, "the target's log has changed while it was being opened"));
        }
        target.producers.push(opened.producer.id);
        let (producers, is_compacted) = (std::mem::take(&mut target.producers), target.is_compacted);
        let allowances = Allowances {
            producers,
            own_from: target.own_from,
            shared_below: terms.shared_below,
            is_transformed: !matches!(*rules.plan, Plan::Unchanged { .. }),
            position,
            is_compacted,
        };
        opened.bounds.end = source_end.max(opened.bounds.end);
        let comparison = LogComparison::new(from..target.log.end, opened.bounds.start..opened.bounds.end, allowances);
        Ok(Self {
            opened,
            target,
            rules,
            from,
            terms,
            comparison,
            searched_to: position,
            first_original: None,
            epochs: Vec::new(),
        })
    }

    /// Which log to read next, and from where.
    pub fn wants(&self) -> Option<(Side, i64)> {
        let has_gap = self.comparison.findings().mismatch.is_none() && !self.gap().is_empty();
        let needs_key = has_gap && self.target.is_compacted && !self.may_pad() && self.first_original.is_none();
        let search =
            (needs_key && self.searched_to < self.opened.bounds.end).then_some((Side::Source, self.searched_to));
        self.comparison.wants().or(search)
    }

    /// What was wanted has been read up to `to`.
    pub fn on_fetched(&mut self, side: Side, fetched: FetchedBatches, to: i64) -> Result<(), Blockage> {
        if side == Side::Target {
            let (from, partition) = (fetched.from(), &self.target.partition);
            return self.comparison.on_target(fetched, to).map_err(|error| {
                Blockage::new(
                    ProblemKind::CorruptBatch,
                    format!("a batch from offset {from} of {partition} is corrupt: {error}"),
                )
            });
        }
        self.epochs.extend(epochs(&fetched, self.target.log.end));
        let originals = if fetched.size() > 0 { originals(fetched, &self.rules)? } else { Vec::new() };
        match self.comparison.wants() {
            Some(_) => self.comparison.on_source(originals, to),
            None => (self.first_original, self.searched_to) = (originals.into_iter().next(), to),
        }
        Ok(())
    }

    /// The position that it gives may have no leader epoch.
    pub fn finish(mut self) -> Result<(OpenedPartition, Alignment), Blockage> {
        let findings @ Findings { mismatch, last_tombstone, has_padding, .. } = self.comparison.findings();
        let (before, end) = (self.opened.progress.clone(), mismatch.map_or(self.target.log.end, |it| it.offset));
        let has_news = self.take_over(findings, end);
        let blockage = mismatch.map(|mismatch| self.describe(mismatch));
        if let Some(blockage) = blockage.clone().filter(|_| !has_news || end < self.terms.shared_below) {
            return Err(blockage);
        }
        let gap = match (self.gap(), self.first_original.take()) {
            _ if blockage.is_some() => None,
            (offsets, _) if self.may_pad() && (has_padding || !offsets.is_empty()) => {
                Some(Gap { offsets, filler: Filler::Padding })
            }
            (offsets, _) if offsets.is_empty() => None,
            (offsets, Some(Original { key, timestamp, .. })) => {
                Some(Gap { offsets, filler: Filler::Tombstones { key, timestamp } })
            }
            (offsets, None) => Some(Gap::of_markers(offsets)?),
        };
        let Self { mut opened, target, terms, .. } = self;
        let (progress, producer) = (&mut opened.progress, opened.producer);
        let last_write = target.last_write.filter(|it| it.producer_epoch == producer.epoch && it.last_sequence >= 0);
        let kept = progress.map.kept_offsets.get_or_insert_default();
        kept.last_tombstone = last_tombstone.or(kept.last_tombstone.filter(|offset| *offset < end));
        kept.padded_to.take_if(|offset| *offset < target.log.start || *offset > end);
        if let Some(Gap { offsets, .. }) = gap.as_ref().filter(|it| terms.is_restore && it.filler != Filler::Padding) {
            // Unmapped, the filler would pass for stranded records. A crash cuts the run to what was written.
            let Range { start, end } = *offsets;
            progress.map.runs.cut_source(start);
            progress.map.runs.copy(Run::in_place(start, end));
        }
        if gap.is_none() && blockage.is_none() {
            progress.map.runs.end_level_at(end);
        }
        // Past a mismatch lie batches of ours that the map lacks, for a comparison to find if offsets are given up.
        progress.last_write =
            last_write.filter(|_| blockage.is_none()).map(|it| LastWrite::of(producer, it.last_sequence, 1));
        progress.target_offset = Some(end);
        opened.is_stored &= opened.progress == before;
        opened.compare_until = None;
        if let Some(loss) = &mut opened.loss {
            loss.offsets.start = loss.offsets.start.max(opened.progress.map.copies_end().unwrap_or(0));
        }
        let sequence = last_write.map_or(0, |it| sequence_after(it.last_sequence, 1));
        Ok((opened, Alignment { sequence, is_compacted: target.is_compacted, gap, blockage }))
    }

    /// Maps what the target holds below `end`, and moves the position there. Says whether there was anything.
    fn take_over(&mut self, findings: Findings, end: i64) -> bool {
        let progress = &mut self.opened.progress;
        let position = progress.position.offset;
        let mapped_to = progress.map.copies_end().unwrap_or(0);
        let start = findings.first_record.map_or(position, |first| first.min(position)).max(mapped_to);
        let has_news = start < end && self.from < end;
        if start < end {
            progress.map.runs.cut_source(start);
            progress.map.runs.copy(Run::in_place(start, end));
        }
        self.epochs.iter().filter(|it| it.1 < end).for_each(|epoch| progress.map.runs.note_epoch(*epoch));
        progress.map.foreign.retain(|range| range.end <= self.from);
        if position < end {
            progress.move_to(Position::at(end));
        }
        has_news
    }

    fn gap(&self) -> Range<i64> {
        self.target.log.end..self.opened.progress.position.offset.max(self.target.log.end)
    }

    /// Padding is deleted with all before it, so the target must hold no copy.
    fn may_pad(&self) -> bool {
        let TargetFacts { log, may_delete, .. } = &self.target;
        let has_copies = self.opened.progress.map.copies_end().is_some_and(|end| end > log.start);
        *may_delete && !has_copies && self.from == log.start && self.comparison.findings().first_record.is_none()
    }

    fn describe(&self, Mismatch { offset, is_ours }: Mismatch) -> Blockage {
        let (target, has_copies) = (&self.target.partition, self.opened.progress.map.copies_end().is_some());
        let cause = match (is_ours, has_copies || self.opened.progress.map.kept_offsets.is_some()) {
            (true, _) => format!(
                "offsets are equal only below {offset}: the source no longer has what was copied to {target} there"
            ),
            (false, true) => {
                format!("offsets are equal only below {offset}: another writer has taken that offset of {target}")
            }
            (false, false) => {
                format!("{target} already holds other records than the source's, from offset {offset} on")
            }
        };
        unequal(cause)
    }
}

fn unequal(cause: String) -> Blockage {
    let remedy = format!("stop any other writer, {COPY_AFRESH}; or {GIVE_UP_EQUAL_OFFSETS}");
    Blockage::new(ProblemKind::UnequalOffsets, cause).remedy(remedy)
}
