//! One partition's runs: how they grow, how they are cut, and how they translate.
//!
//! Runs rise in both offsets. A *hole* is a source range between two runs that the map knows nothing
//! of: another mirror copied it, retention took it first, or its runs were thinned out.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::history::History;
use super::run::{Packed, Run};

/// A plain topic needs one run for ever, but each transaction and each compacted gap adds one.
/// 512 chunks of 256 runs keep 131,072 of them exact in about 600 KB.
const CHUNK_RUNS: usize = if cfg!(test) { 4 } else { 256 };
const MAX_CHUNKS: usize = if cfg!(test) { 8 } else { 512 };
const MAX_REPEATS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Translation {
    pub offset: i64,
    /// Otherwise a consumer that starts at `offset` may read some records again.
    pub exact: bool,
}

/// A source range that was copied again after it was mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Repeat {
    pub start: i64,
    pub end: i64,
    /// The target offset after the last of those copies.
    #[serde(default)]
    pub until: i64,
    /// The source offset after the original of that last copy, unless either log has been cut since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    /// The older runs, by ids that rise and are never used again.
    pub(super) chunks: Vec<(u64, Packed)>,
    pub(super) next_chunk: u64,
    /// The newest runs. Empty only when there are no chunks either.
    pub(super) tail: Vec<Run>,
    pub(super) repeats: Vec<Repeat>,
    pub(super) history: History,
}

impl Runs {
    pub fn first(&self) -> Option<Run> {
        self.chunks.first().map(|(_, chunk)| chunk.first).or(self.tail.first().copied())
    }

    /// Its ends are where the map ends.
    pub fn last(&self) -> Option<Run> {
        self.tail.last().copied()
    }

    /// Whether the newest runs and the chunks follow each other in both logs. A chunk does not change once it is packed.
    pub fn rise(&self) -> bool {
        let ends = self.chunks.iter().map(|(_, chunk)| (chunk.first, chunk.last));
        let mut stretches = ends.chain(self.tail.iter().map(|run| (*run, *run)));
        let follows = |previous: Run, (first, last): (Run, Run)| {
            (previous.precedes(&first) && first.scanned_from <= first.source && first.len >= 0).then_some(last)
        };
        stretches.try_fold(Run::default(), follows).is_some()
    }

    /// The target offset of the first copied record at or after `source`. In a hole and past the
    /// end it is the end of the run before; before the first run there is no answer. It may lie
    /// below the target's log start.
    pub fn translate(&self, source: i64) -> Option<Translation> {
        let (Some(run), next) = self.around(|run| run.scanned_from <= source) else { return None };
        let offset = run.target + (source - run.source).clamp(0, run.len);
        let known = if next.is_some() { run.len > 0 && source < run.source_end() } else { source <= run.source_end() };
        // After the last mapped record a consumer still has ahead of it the repeats that were written since.
        let repeated =
            |it: &Repeat| (it.start..it.end).contains(&source) || (offset == run.target_end() && it.until > offset);
        Some(Translation { offset, exact: known && !self.repeats.iter().any(repeated) })
    }

    /// If `source` lies in a hole, the target offsets between the runs on either side of it.
    pub fn hole_at(&self, source: i64) -> Option<Range<i64>> {
        let (Some(run), Some(next)) = self.around(|run| run.scanned_from <= source) else { return None };
        (source >= run.source_end()).then(|| run.target_end()..next.target)
    }

    /// The source offset of the first record that a consumer at `target` has not read.
    pub fn translate_back(&self, target: i64) -> Option<Translation> {
        let (offset, exact) = match self.around(|run| run.target < target) {
            (Some(run), _) if target < run.target_end() => (run.source + (target - run.target), true),
            (Some(run), Some(next)) if next.scanned_from == run.source_end() => (next.source, true),
            (Some(run), next) => (run.source_end(), next.is_none()),
            (None, first) => (first.filter(|first| first.target == target)?.source, true),
        };
        Some(Translation { offset, exact })
    }

    /// The last run that `reached` holds for, and the one after it.
    pub(super) fn around(&self, reached: impl Fn(&Run) -> bool) -> (Option<Run>, Option<Run>) {
        let within = |runs: &[Run], following: Option<Run>| {
            let (before, after) = runs.split_at(runs.partition_point(&reached));
            (before.last().copied(), after.first().copied().or(following))
        };
        if self.tail.first().is_none_or(&reached) {
            return within(&self.tail, None);
        }
        let (before, after) = self.chunks.split_at(self.chunks.partition_point(|(_, chunk)| reached(&chunk.first)));
        let following = after.first().map(|(_, chunk)| chunk.first).or(self.tail.first().copied());
        within(&before.last().map(|(_, chunk)| chunk.runs()).unwrap_or_default(), following)
    }

    /// Notes that the offsets in `source` hold nothing to copy. `target` is where the next copy will
    /// land at the earliest, and counts only where the range does not continue the map.
    pub fn skip(&mut self, source: Range<i64>, target: i64) {
        let Range { start, end } = source;
        match self.tail.last_mut() {
            Some(last) if start > last.source_end() => {
                let target = target.max(last.target_end());
                self.push(Run { scanned_from: start, source: end, target, len: 0 });
            }
            Some(last) if end <= last.source_end() => {}
            Some(last) if last.len == 0 => last.source = end,
            Some(&mut last) => {
                self.push(Run { scanned_from: last.source_end(), source: end, target: last.target_end(), len: 0 });
            }
            None => self.push(Run { scanned_from: start, source: end, target, len: 0 }),
        }
    }

    /// Notes that the target has been filled up to `offset`, where the next copy then lands at its original's offset.
    pub fn end_level_at(&mut self, offset: i64) {
        match self.tail.last_mut() {
            Some(last) if last.len == 0 && last.source == offset => last.target = offset,
            Some(last) if last.source_end() >= offset => {}
            _ => self.push(Run::in_place(offset, offset)),
        }
    }

    /// Notes an acknowledged copy. The first copy of a record counts, and a later one adds nothing.
    pub fn copy(&mut self, mut run: Run) {
        let Some(last) = self.last() else { return self.push(run) };
        let mapped = (last.source_end() - run.source).clamp(0, run.len);
        if mapped > 0 && self.translate(run.source).is_none_or(|known| known.offset != run.target) {
            let end = run.source + mapped;
            self.note_repeat(Repeat { start: run.source, end, until: run.target + mapped, next: Some(end) });
        }
        run = Run { source: run.source + mapped, target: run.target + mapped, len: run.len - mapped, ..run };
        run.scanned_from = run.scanned_from.max(last.source_end());
        if run.len == 0 {
            return;
        }
        if run.target < last.target_end() {
            // The target has given these offsets out again, so what they held is gone.
            self.cut_target(run.target);
        }
        match self.tail.last_mut() {
            Some(last) if last.len == 0 && last.source == run.scanned_from => {
                *last = Run { scanned_from: last.scanned_from, ..run };
            }
            Some(last) if (last.source_end(), last.target_end()) == (run.source, run.target) => last.len += run.len,
            _ => self.push(run),
        }
    }

    /// Forgets the source from `offset` on, because its log no longer holds those records.
    pub fn cut_source(&mut self, offset: i64) {
        if self.last().is_some_and(|last| offset < last.source_end()) {
            self.repeats.iter_mut().for_each(|repeat| repeat.next = None);
        }
        if let Some(run) = self.pop_while(|run| run.scanned_from > offset) {
            run.source = run.source.min(offset);
            run.len = run.len.min(offset - run.source);
        }
        self.trim_to_end();
    }

    /// Forgets the target from `offset` on. The map then ends where copying has to resume.
    pub fn cut_target(&mut self, offset: i64) {
        self.history.cut_target(offset, self.last().map_or(0, |last| last.target_end()));
        if let Some(run) = self.pop_while(|run| run.target > offset) {
            run.len = run.len.min(offset - run.target);
        }
        for repeat in self.repeats.iter_mut().filter(|repeat| repeat.until > offset) {
            (repeat.until, repeat.next) = (offset, None);
        }
        self.trim_to_end();
    }

    pub fn clear(&mut self) {
        *self = Self { next_chunk: self.next_chunk, ..Self::default() };
    }

    /// Drops the chunks that both logs have outlived. The first stays, so that a group that is
    /// older still has a run before it.
    pub fn forget_before(&mut self, source_start: i64, target_start: i64) {
        let outlived =
            |(_, chunk): &(u64, Packed)| chunk.first.source <= source_start && chunk.first.target <= target_start;
        let last_outlived = self.chunks.partition_point(outlived).saturating_sub(1);
        if last_outlived > 1 {
            self.chunks.drain(1..last_outlived);
        }
    }

    fn push(&mut self, run: Run) {
        if self.tail.len() >= CHUNK_RUNS {
            self.chunks.extend(Packed::new(&self.tail).map(|chunk| (self.next_chunk, chunk)));
            self.next_chunk += 1;
            self.tail.clear();
        }
        self.tail.push(run);
        if self.chunks.len() > MAX_CHUNKS {
            self.thin();
        }
    }

    /// Folds the second chunk into the first, keeping runs that are evenly spread over both.
    fn thin(&mut self) {
        let (_, second) = self.chunks.remove(1);
        let mut runs = [self.chunks[0].1.runs(), second.runs()].concat();
        let (first, last) = (runs[0].source, runs[runs.len() - 1].source);
        let spacing = (last - first) / CHUNK_RUNS as i64 + 1;
        runs.dedup_by_key(|run| (run.source - first) / spacing);
        if let Some(thinned) = Packed::new(&runs) {
            self.chunks[0].1 = thinned;
        }
    }

    /// Returns the run that is then the last.
    fn pop_while(&mut self, doomed: impl Fn(&Run) -> bool) -> Option<&mut Run> {
        self.tail.retain(|run| !doomed(run));
        while self.tail.is_empty() {
            self.tail = self.chunks.pop()?.1.runs();
            self.tail.retain(|run| !doomed(run));
        }
        self.tail.last_mut()
    }

    fn note_repeat(&mut self, range: Repeat) {
        let full = self.repeats.len() >= MAX_REPEATS;
        match self.repeats.last_mut() {
            Some(last) if full || (range.start <= last.end && last.start <= range.end) => {
                *last = Repeat { start: last.start.min(range.start), end: last.end.max(range.end), ..range };
            }
            _ => self.repeats.push(range),
        }
    }

    fn trim_to_end(&mut self) {
        let end = self.last().map_or(0, |last| last.source_end());
        self.history.end_at(end);
        self.repeats.retain_mut(|range| {
            range.end = range.end.min(end);
            range.start < range.end
        });
    }
}
