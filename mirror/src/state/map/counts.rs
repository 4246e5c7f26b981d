//! Questions about the records in a partition's runs, for the rule that places a group.

use std::ops::Range;

use super::run::Run;
use super::runs::Runs;
use crate::flow::Side;

impl Runs {
    /// How many copied records lie before `offset` of one side's log.
    pub fn copies_before(&self, side: Side, offset: i64) -> i64 {
        let start = |run: &Run| if side == Side::Source { run.source } else { run.target };
        let (whole, rest) = self.chunks.split_at(self.chunk_of(|run| start(run) <= offset));
        let partly = rest.first().map_or_else(|| self.tail.clone(), |(_, chunk)| chunk.runs());
        let before = |run: &Run| offset.saturating_sub(start(run)).clamp(0, run.len);
        whole.iter().map(|(_, chunk)| chunk.records).chain(partly.iter().map(before)).fold(0, i64::saturating_add)
    }

    /// The runs that have records at or after `source`, oldest first.
    pub fn copied_from(&self, source: i64) -> impl Iterator<Item = Run> {
        let chunks = self.chunks[self.chunk_of(|run| run.source <= source)..].iter();
        let runs = chunks.flat_map(|(_, chunk)| chunk.runs()).chain(self.tail.iter().copied());
        runs.filter(move |run| run.len > 0 && run.source_end() > source)
    }

    /// The target offsets of the copies of these source offsets, unless the map does not cover them all.
    pub fn copies_of(&self, source: Range<i64>) -> Option<Vec<Range<i64>>> {
        let chunks = self.chunks[self.chunk_of(|run| run.scanned_from <= source.start)..].iter();
        let runs = chunks.flat_map(|(_, chunk)| chunk.runs()).chain(self.tail.iter().copied());
        let (mut copies, mut reached) = (Vec::new(), source.start);
        for run in runs.skip_while(|run| run.source_end() <= source.start) {
            if reached >= source.end || run.scanned_from > reached {
                break;
            }
            let target = |offset: i64| run.target + (offset - run.source).clamp(0, run.len);
            copies.extend(Some(target(source.start)..target(source.end)).filter(|it| !it.is_empty()));
            reached = run.source_end();
        }
        (reached >= source.end).then_some(copies)
    }

    /// The source offset after the last record whose copy lies before `target`.
    pub fn source_after_copies_before(&self, target: i64) -> Option<i64> {
        self.copies_ending_by(target).map(|run| run.source_end())
    }

    /// The target offset of the last copy before `target`.
    pub fn last_copy_before(&self, target: i64) -> Option<i64> {
        self.copies_ending_by(target).map(|run| run.target_end() - 1)
    }

    /// The last run that has copies before `target`, with only those.
    fn copies_ending_by(&self, target: i64) -> Option<Run> {
        let mut run = self.around(|run| run.target < target).0?;
        while run.len == 0 {
            run = self.around(|earlier| earlier.scanned_from < run.scanned_from).0?;
        }
        Some(Run { len: run.len.min(target - run.target), ..run })
    }

    /// Whether second copies of records before `source` may lie at or after `target`.
    pub fn has_repeats(&self, source: i64, target: i64) -> bool {
        self.repeats.iter().any(|repeat| repeat.start < source && repeat.until > target)
    }

    /// The source and target offsets after the newest copy. They are the map's ends, unless that copy is a repeat.
    /// After a cut they are its ends again, since copies of lost records may then lie before the repeats.
    pub fn after_newest_copy(&self) -> Option<(i64, i64)> {
        let last = self.last()?;
        let repeat = self.repeats.last().filter(|repeat| repeat.until > last.target_end());
        repeat.and_then(|repeat| Some((repeat.next?, repeat.until))).or(Some((last.source_end(), last.target_end())))
    }

    /// The index of the chunk with the last run that `reached` holds for. The tail comes after the chunks.
    pub(super) fn chunk_of(&self, reached: impl Fn(&Run) -> bool) -> usize {
        if self.tail.first().is_some_and(&reached) {
            return self.chunks.len();
        }
        self.chunks.partition_point(|(_, chunk)| reached(&chunk.first)).saturating_sub(1)
    }
}
