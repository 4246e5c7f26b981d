//! The records before a map's end that the source has and the target lacks.
//!
//! A mirror that is sent back copies all that follows, so a repeat counts from its start on, wherever it ends.

use std::ops::Range;

use super::contents::PartitionMap;
use super::run::Run;
use crate::flow::Side;

impl PartitionMap {
    /// How many originals have outlived their copies, given where both logs start.
    pub fn deleted_copies(&self, source_start: i64, target_start: i64) -> u64 {
        let before = |offset| self.runs.copies_before(Side::Source, offset);
        let repeats = self.runs.repeats.iter().filter(|it| it.end > source_start && it.until > target_start);
        let first_repeated = repeats.map(|it| before(it.start).max(before(it.end) - (it.until - target_start)));
        let first_kept = first_repeated.fold(self.runs.copies_before(Side::Target, target_start), i64::min);
        (first_kept - before(source_start)).max(0).unsigned_abs()
    }

    /// The source offsets from `source_start` on that the flow has passed over, rising. `seek` is where it was last sent.
    ///
    /// Any other hole may have its copies among the target's offsets between the runs, from another mirror or thinned out.
    pub fn skipped(&self, source_start: i64, seek: Option<i64>) -> Vec<Range<i64>> {
        let (mut skipped, mut previous) = (Vec::new(), None::<Run>);
        for run in self.each_run() {
            let (from, is_skip) = previous.replace(run).map_or((0, run.target == 0), |previous| {
                let has_no_room = run.target - previous.target_end() <= i64::from(self.marker.is_some());
                (previous.source_end(), has_no_room || seek == Some(run.scanned_from))
            });
            let from = from.max(source_start);
            if is_skip && from < run.scanned_from {
                let repeats = self.runs.repeats.iter().filter(|it| it.end > from);
                let to = repeats.map(|it| it.start).fold(run.scanned_from, i64::min);
                skipped.extend((from < to).then_some(from..to));
            }
        }
        skipped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a source offset, a target offset and a length.
    fn map(copies: &[(i64, i64, i64)]) -> PartitionMap {
        let mut map = PartitionMap::default();
        copies
            .iter()
            .for_each(|&(source, target, len)| map.runs.copy(Run { scanned_from: source, source, target, len }));
        map
    }

    #[test]
    fn a_copy_counts_as_deleted_while_its_original_is_there_and_no_second_copy() {
        let gapped = map(&[(100, 0, 10), (120, 10, 10)]);
        let starts = [(0, 0), (0, 15), (105, 15), (125, 15), (130, 15)];
        assert_eq!(starts.map(|(source, target)| gapped.deleted_copies(source, target)), [0, 15, 10, 0, 0]);
        let copied_again = map(&[(0, 0, 10), (0, 10, 10)]);
        assert_eq!([4, 10, 13, 20].map(|target| copied_again.deleted_copies(0, target)), [0, 0, 3, 10]);
    }

    #[test]
    fn a_hole_is_a_skip_unless_the_target_may_hold_its_copies() {
        let skipped = |copies: &[_], start, seek| {
            Vec::from_iter(map(copies).skipped(start, seek).into_iter().map(|it| (it.start, it.end)))
        };
        let twice = [(5, 0, 5), (20, 5, 5)];
        assert_eq!(skipped(&twice, 0, None), [(0, 5), (10, 20)]);
        assert_eq!(skipped(&twice, 12, None), [(12, 20)]);
        let among_others = [(5, 5, 5), (20, 17, 5)];
        assert_eq!(skipped(&among_others, 0, Some(5)), []);
        assert_eq!(skipped(&among_others, 0, Some(20)), [(10, 20)]);
        assert_eq!(skipped(&[(0, 0, 10), (20, 10, 5), (14, 15, 11)], 0, Some(14)), [(10, 14)]);
    }
}
