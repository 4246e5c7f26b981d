//! Which log an offset belongs to.
//!
//! A log that loses its tail gives those offsets to other records, under a later leader epoch (KIP-101). So a map
//! keeps the source's epochs and what each truncation took, and a commit is held against them before it is translated.

#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tain_kafka::reader::Position;

use super::contents::PartitionMap;
use super::groups::{Inexact, PlacedOffset, SourceCommit};
use super::run::{Packed, Run};
use super::runs::Runs;
use crate::flow::Side;

/// The live source is asked too, at every round, so these have to reach back only to the last time that it answered.
const MAX_EPOCHS: usize = 8;
/// Beyond this the oldest two become one, which only holds more commits back.
const MAX_TRUNCATIONS: usize = 8;
/// Per truncation. A group that had read further resumes behind the last of them.
const MAX_LOST_RUNS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct History {
    /// Of the source's records that the map covers, rising in both numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    epochs: Vec<EpochStart>,
    /// Those that have left `epochs`, and without which a commit in them would pass for one on a lost tail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    epochs_past_cuts: Vec<EpochRange>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_truncations: Vec<Truncation>,
    /// The mapped offsets that the target has lost, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    target_truncations: Vec<Range<i64>>,
}

/// A leader epoch, and the first offset at which it was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochStart(pub i32, pub i64);

/// A leader epoch, and its offsets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct EpochRange(i32, Range<i64>);

/// A tail that the source lost after it was copied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Truncation {
    /// The first offset that was given out again.
    offset: i64,
    /// The end of the longer of the two logs. A commit up to here that bears no epoch may belong to either.
    doubt_to: i64,
    /// Of the lost records. The first may have begun before them.
    epochs: Vec<EpochStart>,
    /// Where their copies are.
    runs: Option<Packed>,
}

/// What is left of a commit on records that the source has lost, or may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Divergence {
    /// The group has read today's log up to here at least.
    pub offset: i64,
    /// Where it stands among the copies of the lost records, if the target has any.
    copies: Option<PlacedOffset>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn epoch_at(&self, offset: i64) -> Option<i32> {
        self.epochs.iter().rfind(|start| start.1 <= offset).map(|start| start.0)
    }

    /// Forgets the epochs of offsets that the map does not cover, since those may change unseen.
    pub fn end_at(&mut self, offset: i64) {
        self.epochs.retain(|start| start.1 < offset);
        self.epochs_past_cuts.retain_mut(|EpochRange(_, offsets)| {
            offsets.end = offsets.end.min(offset);
            !offsets.is_empty()
        });
    }

    /// Whether the mapped record at `offset` is known to be of `epoch`.
    fn has_in_epoch(&self, offset: i64, epoch: i32) -> bool {
        let was_kept = |it: &EpochRange| it.0 == epoch && it.1.contains(&offset);
        self.epoch_at(offset).map_or_else(|| self.epochs_past_cuts.iter().any(was_kept), |known| known == epoch)
    }

    /// A deposed leader that is elected again may have records of its old epoch where the lost tail was.
    fn keep_if_past_a_cut(&mut self, forgotten: EpochRange) {
        let is_past = |cut: &Truncation| cut.offset < forgotten.1.end && Some(forgotten.0) <= cut.last_epoch();
        if self.source_truncations.iter().any(is_past) {
            self.epochs_past_cuts.retain(|it| it.0 != forgotten.0);
            self.epochs_past_cuts.push(forgotten);
            self.epochs_past_cuts.drain(..self.epochs_past_cuts.len().saturating_sub(MAX_EPOCHS));
        }
    }

    /// `mapped_to` is where the map ended on the target.
    pub fn cut_target(&mut self, offset: i64, mapped_to: i64) {
        for truncation in &mut self.source_truncations {
            truncation.runs.take_if(|lost| lost.runs().iter().any(|run| run.target_end() > offset));
        }
        if offset < mapped_to {
            self.target_truncations.push(offset..mapped_to);
        }
        if self.target_truncations.len() > MAX_TRUNCATIONS {
            let (second, first) = (self.target_truncations.remove(1), &mut self.target_truncations[0]);
            *first = first.start.min(second.start)..first.end.max(second.end);
        }
    }

    fn push(&mut self, truncation: Truncation) {
        self.source_truncations.push(truncation);
        if self.source_truncations.len() > MAX_TRUNCATIONS {
            let (second, first) = (self.source_truncations.remove(1), &mut self.source_truncations[0]);
            let (offset, doubt_to) = (first.offset.min(second.offset), first.doubt_to.max(second.doubt_to));
            let epochs = Vec::from_iter(first.last_epoch().max(second.last_epoch()).map(|it| EpochStart(it, offset)));
            // Every lost copy lies behind the first, so a group that resumes there skips none.
            let lost = [&first.runs, &second.runs].into_iter().flatten().map(|runs| runs.first.target).min();
            let start = lost.map(|target| Run { scanned_from: offset, source: offset, target, len: 0 });
            *first = Truncation { offset, doubt_to, epochs, runs: Packed::new(start.as_slice()) };
        }
    }
}

impl Truncation {
    fn last_epoch(&self) -> Option<i32> {
        self.epochs.last().map(|start| start.0)
    }

    fn took_epoch_of(&self, commit: &SourceCommit) -> bool {
        self.epochs.iter().any(|start| Some(start.0) == commit.leader_epoch)
    }

    fn may_have_cut(&self, commit: &SourceCommit) -> bool {
        let is_older = commit.latest_epoch().is_some_and(|epoch| Some(epoch) <= self.last_epoch());
        let is_in_doubt = commit.leader_epoch.is_none() && commit.offset <= self.doubt_to;
        // A consumer that has noticed the loss goes back to the very offset, whatever it had read.
        let reaches = commit.offset > self.offset || (commit.offset == self.offset && self.runs.is_some());
        reaches && (is_older || is_in_doubt)
    }

    /// The first lost copy that the group may not have read, or else the offset after them.
    fn first_unread_copy(&self, commit: &SourceCommit) -> Option<PlacedOffset> {
        let runs = Runs { tail: self.runs.as_ref()?.runs(), ..Runs::default() };
        let later = self.epochs.iter().find(|start| commit.latest_epoch().is_some_and(|epoch| start.0 > epoch));
        let read_to = later.map_or(commit.offset, |later| commit.offset.min(later.1));
        let (end, is_whole) = (runs.last()?.source_end(), runs.tail.len() < MAX_LOST_RUNS);
        let found = runs.translate(read_to.min(end).max(runs.first()?.scanned_from))?;
        let is_known = read_to > self.offset && (read_to <= end || is_whole) && end > self.offset;
        let is_exact = found.exact && self.took_epoch_of(commit) && is_known && read_to == commit.offset;
        Some(PlacedOffset { offset: found.offset, inexact: (!is_exact).then_some(Inexact::Truncated) })
    }
}

impl Runs {
    /// The latest of the source's leader epochs that were copied, rising.
    pub fn epochs(&self) -> &[EpochStart] {
        &self.history.epochs
    }

    /// For a record whose batch has been noted.
    pub fn position_after(&self, offset: i64) -> Position {
        Position { offset: offset + 1, epoch: self.history.epoch_at(offset).unwrap_or(-1) }
    }

    /// Notes that the source's batch at an offset bears an epoch.
    pub fn note_epoch(&mut self, seen: EpochStart) {
        let EpochStart(epoch, offset) = seen;
        if epoch < 0 || self.history.epoch_at(offset) == Some(epoch) {
            return;
        }
        let epochs = &mut self.history.epochs;
        epochs.retain(|it| (it.0 < epoch && it.1 < offset) || (it.0 > epoch && it.1 > offset));
        epochs.insert(epochs.partition_point(|it| it.0 < epoch), seen);
        if epochs.len() > MAX_EPOCHS {
            let (oldest, end) = (epochs.remove(0), epochs[0].1);
            // One that is met again, after a seek, may end anywhere before the next that is known.
            if oldest != seen {
                self.history.keep_if_past_a_cut(EpochRange(oldest.0, oldest.1..end));
            }
        }
    }

    /// Cuts the map where the source has lost its tail, and keeps what a commit on that tail needs. The source's
    /// log now ends at `log_end`.
    pub fn truncate_source(&mut self, offset: i64, log_end: i64) {
        if let Some(end) = self.last().map(|last| last.source_end()).filter(|end| offset < *end) {
            let clipped = |run: Run| {
                let kept = (offset - run.source).max(0);
                let (source, target, len) = (run.source + kept, run.target + kept, run.len - kept);
                Run { scanned_from: run.scanned_from.max(offset), source, target, len }
            };
            let lost = Vec::from_iter(self.copied_from(offset).take(MAX_LOST_RUNS).map(clipped));
            self.history.end_at(end);
            let epochs = &self.history.epochs;
            let epochs = epochs[epochs.iter().rposition(|start| start.1 <= offset).unwrap_or(0)..].to_vec();
            self.history.push(Truncation { offset, doubt_to: end.max(log_end), epochs, runs: Packed::new(&lost) });
        }
        self.cut_source(offset);
    }

    /// `None` if the commit is known, or has no reason to be doubted, as an offset of the log that the map shows.
    pub fn divergence(&self, commit: &SourceCommit) -> Option<Divergence> {
        let divergence = self.divergence_at(commit);
        // With only markers between it and a cut, the group's next record on the target is the first lost copy too.
        let copies_before = |offset| self.copies_before(Side::Source, offset);
        let is_next = |cut: &i64| commit.offset < *cut && copies_before(commit.offset) == copies_before(*cut);
        let cuts = self.history.source_truncations.iter().map(|it| it.offset);
        divergence.or_else(|| {
            let cut =
                cuts.filter(is_next).min().filter(|_| self.translate(commit.offset).is_some_and(|it| it.exact))?;
            let copies = self.divergence_at(&SourceCommit { offset: cut, ..commit.clone() })?.copies?;
            Some(Divergence { offset: commit.offset, copies: Some(copies) })
        })
    }

    fn divergence_at(&self, commit: &SourceCommit) -> Option<Divergence> {
        let History { source_truncations, .. } = &self.history;
        let is_mapped = self.last().is_some_and(|last| commit.offset <= last.source_end());
        // Two logs that have a record of one epoch at one offset are the same up to it.
        let is_confirmed = is_mapped
            && commit.leader_epoch.is_some_and(|it| self.history.has_in_epoch(commit.offset.saturating_sub(1), it));
        let applies = |it: &&Truncation| it.may_have_cut(commit) && (!is_confirmed || it.offset == commit.offset);
        let cuts = source_truncations.iter().filter(applies);
        let is_explained = is_confirmed || cuts.clone().any(|it| it.took_epoch_of(commit));
        let by_epochs = self.parting_by_epochs(commit).filter(|_| !is_explained);
        let offset = cuts
            .map(|it| it.offset)
            .chain(by_epochs)
            .chain(self.parting_by_older_copies(commit))
            .chain(commit.cut)
            .min()?;
        let copies = match source_truncations.iter().find(applies) {
            Some(oldest) => oldest.first_unread_copy(commit),
            // The source has lost records, and no task has cut the map yet.
            None if is_confirmed => self.translate(commit.offset).map(|found| PlacedOffset {
                offset: found.offset,
                inexact: (!found.exact).then_some(Inexact::Truncated),
            }),
            None => None,
        };
        Some(Divergence { offset, copies })
    }

    /// How much of today's source log the group is sure to have read.
    pub fn read_to(&self, commit: &SourceCommit) -> i64 {
        self.divergence(commit).map_or(commit.offset, |divergence| divergence.offset)
    }

    /// Lowers the cut of a commit to what the map's epochs show, since the map will forget them. The source's own answer
    /// is too high where its leader missed the commit's epoch, and wrote records of its own meanwhile (KIP-279). If those
    /// reach past the commit it shows no cut at all, and only that the leader `lacks_epoch`.
    pub fn lower_cut(&self, commit: &mut SourceCommit, lacks_epoch: bool) {
        if commit.cut.is_some() || lacks_epoch || self.parting_by_older_copies(commit).is_some() {
            commit.cut = Some(self.read_to(commit)).filter(|cut| *cut < commit.offset);
        }
    }

    /// Whether the commit is cut to 0, by epochs that the map may have forgotten since.
    pub fn could_not_cut_again(&self, commit: &SourceCommit) -> bool {
        let History { epochs, source_truncations, .. } = &self.history;
        // A truncation takes the newest epochs off a list that may have been full.
        let may_have_forgotten = epochs.len() == MAX_EPOCHS || !source_truncations.is_empty();
        let is_older = epochs.first().is_some_and(|first| commit.latest_epoch() < Some(first.0));
        commit.cut == Some(0) && may_have_forgotten && is_older
    }

    /// Where the group's log and the mapped one part, if they do, for a tail that was lost before it was copied.
    fn parting_by_epochs(&self, commit: &SourceCommit) -> Option<i64> {
        let (epoch, epochs) = (commit.latest_epoch()?, &self.history.epochs);
        let (earlier, later) = epochs.split_at(epochs.partition_point(|start| start.0 <= epoch));
        let (before, after) = (earlier.last(), later.first());
        let is_unseen = commit.leader_epoch.is_some() && before.is_none_or(|before| before.0 < epoch);
        let copies_before = |offset| self.copies_before(Side::Source, offset);
        // An earlier epoch has records where the group's own had begun.
        let before_ends = after.map_or(i64::MAX, |after| after.1);
        let has_copies = copies_before(commit.offset.saturating_sub(1)) < copies_before(before_ends);
        let is_overtaken = is_unseen && before.is_some_and(|before| before.1 <= commit.offset) && has_copies;
        // Another mirror may have copied the start of a later epoch into a hole.
        let end_before = |after: &EpochStart| after.1 - i64::from(self.hole_at(after.1 - 1).is_some());
        // Nothing says where the group's epoch began (KIP-279), but its last commit before that is of today's log.
        let last_shared = |before: &EpochStart, after: &EpochStart| {
            let earlier = commit.earlier.filter(|earlier| earlier.leader_epoch == before.0);
            earlier.map_or(before.1, |earlier| earlier.offset.min(end_before(after)).max(before.1))
        };
        match (before, after.filter(|after| after.1 < commit.offset)) {
            // The first epoch that was seen may have begun anywhere before.
            (None, Some(_)) => commit.cut.or(self.first().map(|first| first.scanned_from)),
            (Some(before), Some(after)) if is_unseen => Some(last_shared(before, after)),
            (Some(_), Some(after)) => Some(end_before(after)),
            (Some(before), None) if is_overtaken && after.is_some() => after.map(|after| last_shared(before, after)),
            // It is the map that shows a lost tail, so whatever the group has not read is yet to be copied.
            (Some(_), None) if is_overtaken => Some(commit.offset),
            _ => None,
        }
    }

    /// The same for a commit that bears no epoch, where a deposed leader has come back with records in the place of those
    /// that the group read.
    fn parting_by_older_copies(&self, commit: &SourceCommit) -> Option<i64> {
        let (EpochStart(epoch, start), epochs) = (commit.newer_from?, &self.history.epochs);
        let older_until = epochs.iter().find(|it| it.0 >= epoch).map_or(commit.offset, |it| it.1.min(commit.offset));
        let has_copies = self.copies_before(Side::Source, start) < self.copies_before(Side::Source, older_until);
        (has_copies && epochs.first()?.0 < epoch).then_some(start)
    }

    /// The source offset of the first mapped record of a later epoch than `epoch`.
    pub fn start_of_epoch_after(&self, epoch: i32) -> Option<i64> {
        let end = self.last()?.source_end();
        self.history.epochs.iter().find(|start| start.0 > epoch && start.1 < end).map(|start| start.1)
    }

    /// Where the target's log was cut, if a commit there that bears no epoch may be from before that.
    pub fn target_cut_under(&self, commit: i64) -> Option<i64> {
        let ranges = self.history.target_truncations.iter();
        ranges.filter(|lost| lost.start < commit && commit <= lost.end).map(|lost| lost.start).min()
    }
}

impl Divergence {
    /// For a log of which no map knows.
    pub fn at(offset: i64) -> Self {
        Self { offset, copies: None }
    }

    /// The group's place, given the `mapped` target offset of [`Self::offset`].
    pub fn place(&self, mapped: i64, map: &PartitionMap) -> PlacedOffset {
        // Until the source has new records the map ends before the lost copies, and knows no gap among them.
        let only_copies_before = |position_there: &PlacedOffset| {
            !map.foreign.iter().any(|it| it.start < position_there.offset && mapped < it.end)
        };
        let copies = self.copies.filter(|it| it.offset <= mapped || (it.inexact.is_none() && only_copies_before(it)));
        copies.unwrap_or(PlacedOffset { offset: mapped, inexact: Some(Inexact::Truncated) })
    }

    /// The same where other records interleave with the lost copies, so that nothing is exact.
    pub fn place_among_others(&self, mapped: i64) -> PlacedOffset {
        let offset = self.copies.map_or(mapped, |position_there| position_there.offset.min(mapped));
        PlacedOffset { offset, inexact: Some(Inexact::Truncated) }
    }
}
