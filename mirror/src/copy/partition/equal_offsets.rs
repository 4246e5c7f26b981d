//! A partition's side of `tain.offsets=same`: it hands the writer only stretches without a gap, and has each gap filled
//! once all before it is acknowledged.

use std::time::{Duration, Instant};

use tain_connector::Padding;
use tain_connector::problems::ProblemKind;
use tain_kafka::batch::{Producer, sequence_after};
use tain_kafka::reader::Position;
use tain_kafka::writer::Destination;

use super::closing::Closing;
use super::invariants::Invariants;
use super::limits::MERGED_BYTES;
use super::reading::Intake;
use super::{CopyState, PartitionCopy, Phase};
use crate::copy::batches::OutgoingBatch;
use crate::copy::blockage::Blockage;
use crate::copy::equal_offsets::{Alignment, Cut, Fill, Filler, Gap, GapRules, Stretch, cut_unopened};
use crate::copy::task::{Command, Demand, TaskState};
use crate::flow::GIVE_UP_EQUAL_OFFSETS;
use crate::state::map::LastWrite;

/// After so long without a filler, the log may have moved unseen.
const PAUSE: Duration = Duration::from_secs(1);
/// However low a rate limit is, a batch of tombstones is worth its header.
const LEAST_FILLED_BYTES: usize = 16 << 10;

/// What an open partition that keeps its offsets has besides.
pub(super) struct EqualOffsets {
    producer: Producer,
    /// The next, until the writer takes over.
    sequence: i32,
    is_compacted: bool,
    /// The input that begins below it has no gap.
    cut_to: i64,
    /// How far a gap that is still open has been read.
    open_gap_to: Option<i64>,
    /// What comes before the input, and the position after it.
    gap: Option<(Gap, Position)>,
    /// The step of it that is being written.
    job: Option<u64>,
    filled_at: Option<Instant>,
    has_tombstones: bool,
}

impl EqualOffsets {
    pub fn drop_input(&mut self) {
        (self.cut_to, self.open_gap_to) = (0, None);
        self.gap.take_if(|_| self.job.is_none());
    }
}

impl CopyState {
    pub(super) fn has_uncut_input(&self) -> bool {
        self.equal_offsets.as_ref().zip(self.input.front()).is_some_and(|(equal, next)| next.from() >= equal.cut_to)
    }

    /// Refuses batches from which a record is missing, as when `errors.tolerance` has let a transform fail.
    pub(super) fn check_whole(&self, batches: &[OutgoingBatch], end: i64) -> Result<(), Blockage> {
        if self.equal_offsets.is_none() {
            return Ok(());
        }
        let mut spans = batches
            .iter()
            .flat_map(|batch| batch.source_offsets.spans.iter().cloned())
            .chain(std::iter::once(end..end));
        let whole = spans
            .try_fold(self.prepared.offset, |next, span| if span.start == next { Ok(span.end) } else { Err(next) });
        whole.map(drop).map_err(|offset| {
            Blockage::new(
                ProblemKind::UnequalOffsets,
                format!("a transform or converter drops the record at offset {offset}"),
            )
            .remedy(format!("have it keep every record, or {GIVE_UP_EQUAL_OFFSETS}"))
        })
    }
}

impl PartitionCopy {
    pub(super) fn keeps_offsets(&self) -> bool {
        self.phase.open().is_some_and(|state| state.equal_offsets.is_some())
    }

    /// Call it as copying begins.
    pub(super) fn keep_offsets(
        &mut self,
        alignment: Alignment,
        producer: Producer,
        task: &mut TaskState,
        now: Instant,
    ) {
        let Alignment { sequence, is_compacted, gap, blockage } = alignment;
        if let Some(blockage) = blockage {
            self.writes.doubt();
            return self.close(Closing::Blocked(blockage), task, now);
        }
        task.writer.continue_at(&self.route.source, self.destination(), sequence);
        let Phase::Copying(state) = &mut self.phase else { return };
        if let Some(Gap { offsets, .. }) = gap.as_ref().filter(|gap| !gap.offsets.is_empty()) {
            tracing::info!(
                "partition {}: filling offsets {} to {} of its copy",
                self.route.source,
                offsets.start,
                offsets.end - 1
            );
        }
        let (gap, (cut_to, open_gap_to, job, filled_at, has_tombstones)) =
            (gap.map(|gap| (gap, state.prepared)), Default::default());
        state.equal_offsets = Some(EqualOffsets {
            producer,
            sequence,
            is_compacted,
            cut_to,
            open_gap_to,
            gap,
            job,
            filled_at,
            has_tombstones,
        });
    }

    pub(super) fn padding(&self) -> Option<Padding> {
        let state = self.phase.open()?;
        let (Gap { offsets, .. }, _) = state.equal_offsets.as_ref()?.gap.as_ref()?;
        (offsets.end <= state.prepared.offset).then_some(Padding { at: offsets.start, to: offsets.end })
    }

    /// Takes the first stretch off the input.
    pub(super) fn cut_input(&mut self, task: &mut TaskState, now: Instant) {
        let Phase::Copying(state) = &mut self.phase else { return };
        let (Some(equal), Some(mut fetched)) = (&mut state.equal_offsets, state.input.pop_front()) else { return };
        if let Err(violation) =
            Invariants::check_fetch(fetched.from(), equal.open_gap_to.take().unwrap_or(state.prepared.offset))
        {
            return self.on_violation(&violation, task, now);
        }
        fetched.from = state.prepared;
        let rules = GapRules {
            is_compacted: equal.is_compacted,
            source_end: self.bounds.map_or(0, |bounds| bounds.stable),
            max_bytes: self.limits.max_bytes(task).min(task.step_bytes().clamp(LEAST_FILLED_BYTES, MERGED_BYTES)),
            budget: task.settings.budget.clone(),
        };
        match cut_unopened(&fetched, &rules).transpose() {
            Some(cut) => self.take_cut(cut, task, now),
            None => {
                let job = *state.job.insert(task.next_job());
                task.commands.push(Command::Cut { partition: self.route.source.clone(), job, fetched, rules });
            }
        }
    }

    pub fn on_cut(&mut self, job: u64, cut: Result<Cut, Blockage>, task: &mut TaskState, now: Instant) {
        if self.phase.open_mut().is_some_and(|state| state.job.take_if(|it| *it == job).is_some()) {
            self.take_cut(cut, task, now);
            self.advance(task, now);
        }
    }

    fn take_cut(&mut self, cut: Result<Cut, Blockage>, task: &mut TaskState, now: Instant) {
        let Cut { first, end, epochs, rest } = match cut {
            Ok(cut) => cut,
            Err(blockage) => return self.run_dry(Some(blockage), task, now),
        };
        let (Phase::Copying(state), Some(progress)) = (&mut self.phase, &mut self.progress) else { return };
        let Some(equal) = &mut state.equal_offsets else { return };
        epochs.into_iter().for_each(|epoch| progress.map.runs.note_epoch(epoch));
        rest.into_iter().for_each(|rest| state.input.push_front(rest));
        match first {
            Stretch::Records { batches, last_tombstone } => {
                state.input.push_front(batches);
                equal.cut_to = end.offset;
                last_tombstone.into_iter().for_each(|offset| self.note_tombstone(offset, task));
            }
            Stretch::Gap(gap) => equal.gap = Some((gap, end)),
            Stretch::OpenGap => equal.open_gap_to = Some(end.offset),
        }
    }

    /// Has the gap before the input filled, if there is one, and says how much more input may come meanwhile.
    pub(super) fn await_gap(&mut self, room: usize, task: &mut TaskState, now: Instant) -> Option<Intake> {
        let Phase::Copying(state) = &self.phase else { return None };
        let equal = state.equal_offsets.as_ref()?;
        let (gap, _) = equal.gap.as_ref()?;
        let intake = match self.padding() {
            Some(_) => Intake::Closed,
            None if state.stalled => Intake::Closed,
            None if task.rate_limiter.is_some() || state.input_bytes() >= room => Intake::Full,
            None => Intake::Open,
        };
        let is_due = equal.job.is_none() && task.writer.is_idle(&self.route.source);
        if equal.job.is_none() && !is_due {
            task.fillers.hold_back(&self.route.source);
        }
        match &mut task.rate_limiter {
            Some(limiter) if is_due => {
                let demand = Demand { owed_bytes: gap.bytes() + state.input_bytes(), fetched_bytes: 0, batch_bytes: 0 };
                limiter.wait_to_send(&self.route.source, demand);
            }
            Some(limiter) => limiter.forget(&self.route.source),
            None if is_due => _ = self.fill_gap(task, now),
            None => {}
        }
        self.phase.open().map(|_| intake)
    }

    /// Lines up the next step of the gap, if there is one, and gives its bytes.
    pub(super) fn fill_gap(&mut self, task: &mut TaskState, now: Instant) -> Option<usize> {
        self.phase.open()?.equal_offsets.as_ref()?.gap.as_ref()?;
        let (max_bytes, destination) = (self.limits.max_bytes(task), self.destination());
        let Ok(leader) = task.target.leader(&destination.partition) else {
            self.close(Closing::Upset(format!("{} has no leader", destination.partition)), task, now);
            return Some(0);
        };
        let (equal, round) =
            (self.phase.open_mut()?.equal_offsets.as_mut()?, self.progress.as_ref()?.claim.as_ref()?.round);
        let gap = equal.gap.as_ref()?.0.first_step(max_bytes, task.step_bytes());
        let (job, bytes, EqualOffsets { producer, sequence, filled_at, .. }) =
            (*equal.job.insert(task.next_job()), gap.bytes(), &*equal);
        let looks_first = filled_at.is_none_or(|at| now - at >= PAUSE);
        let source = self.route.source.clone();
        let fill = Fill {
            source,
            job,
            destination,
            gap,
            producer: *producer,
            sequence: *sequence,
            round,
            max_bytes,
            looks_first,
        };
        task.fillers.push(leader, fill);
        Some(bytes)
    }

    /// `outcome` is where the target ends.
    pub fn on_filled(&mut self, fill: Fill, outcome: Result<i64, Blockage>, task: &mut TaskState, now: Instant) {
        let (Some(state), Some(progress)) = (self.phase.open_mut(), &mut self.progress) else { return };
        let Some(equal) = state.equal_offsets.as_mut().filter(|it| it.job == Some(fill.job)) else { return };
        let Gap { offsets, filler } = fill.gap;
        let (mut gap, after) = match (outcome, equal.gap.take()) {
            (Ok(end), Some(gap)) if end == offsets.end => gap,
            // A refusal has written nothing, so its retries need no new claim.
            (Err(blockage), _) if matches!(blockage.kind, ProblemKind::NotAuthorized | ProblemKind::UnequalOffsets) => {
                return self.close(Closing::Blocked(blockage), task, now);
            }
            (Err(blockage), _) => return self.on_doubt(blockage.cause, task, now),
            _ => return self.on_doubt(format!("the target's log did not end at offset {}", offsets.start), task, now),
        };
        (gap.offsets.start, equal.job) = (offsets.end, None);
        // Only a marker of ours fences those of a former owner.
        equal.filled_at = (filler == Filler::Markers || !gap.offsets.is_empty()).then_some(now);
        self.writes.use_epoch();
        if filler != Filler::Markers {
            let records = (offsets.end - offsets.start) as i32;
            progress.last_write = (records > 0).then(|| LastWrite::of(equal.producer, equal.sequence, records));
            equal.sequence = sequence_after(equal.sequence, records);
            task.writer.continue_at(&self.route.source, fill.destination, equal.sequence);
        }
        if filler == Filler::Padding {
            progress.map.kept_offsets.get_or_insert_default().padded_to = Some(offsets.end);
        }
        if offsets.end > state.prepared.offset {
            state.prepared = Position { offset: offsets.end, ..after };
            progress.copied(std::slice::from_ref(&offsets), state.prepared, Some(offsets.start));
        } else if gap.offsets.is_empty() {
            progress.map.runs.end_level_at(offsets.end);
            task.schedule.committing.want();
        }
        progress.target_offset = Some(offsets.end);
        equal.gap = (!gap.offsets.is_empty()).then_some((gap, after));
        if matches!(filler, Filler::Tombstones { .. }) {
            self.note_tombstone(offsets.end - 1, task);
        }
        self.on_progress();
        self.after_writes(task, now);
    }

    /// Only the stored map tells `ready` of tombstones, so the first does not wait for the next commit.
    fn note_tombstone(&mut self, offset: i64, task: &mut TaskState) {
        let equal = self.phase.open_mut().and_then(|state| state.equal_offsets.as_mut());
        let (Some(equal), Some(progress)) = (equal, &mut self.progress) else { return };
        progress.map.kept_offsets.get_or_insert_default().last_tombstone = Some(offset);
        if !std::mem::replace(&mut equal.has_tombstones, true) {
            self.commit.changed = true;
            task.schedule.committing.want();
        }
    }

    /// What the log holds is for the next opening to find.
    pub(super) fn on_doubt(&mut self, cause: String, task: &mut TaskState, now: Instant) {
        self.writes.doubt();
        self.close(Closing::Upset(cause), task, now);
    }

    fn destination(&self) -> Destination {
        let topic_id = self.progress.as_ref().and_then(|progress| progress.map.target_id);
        Destination { partition: self.route.target_partition(), topic_id }
    }
}
