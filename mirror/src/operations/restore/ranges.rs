//! Works out from the two maps where each log may hold records that the other lacks. It does no I/O.

use std::ops::Range;

use crate::state::map::{EarlierCopies, PartitionMap};

pub(super) type Ranges = Vec<Range<i64>>;

/// The ranges of the target's `log` that hold no copy of a record that the source has, and that have not
/// come back. `forward` is `None` if it is not true of today's topics. From `lost_from` on, the copies have
/// lost their originals. `unmarked` holds another mirror's copies.
pub(super) fn only_on_target(
    log: Range<i64>,
    forward: Option<&PartitionMap>,
    earlier: EarlierCopies,
    unmarked: &Ranges,
    lost_from: Option<i64>,
    back: Option<&PartitionMap>,
) -> Ranges {
    let lost_from = lost_from.unwrap_or(i64::MAX);
    let kept = |range: Range<i64>| range.start..range.end.min(lost_from);
    let mut shared: Ranges = unmarked.iter().cloned().map(kept).collect();
    shared.extend(earlier.deleted_to.map(|to| 0..to));
    if let Some(forward) = forward {
        // What was there before the first copy is no business of this flow's, unless that was of a lost topic.
        let mapped = 0..forward.runs.last().map_or(0, |last| last.target_end());
        let lost = earlier.lost_from.zip(forward.runs.first()).map(|(from, first)| from..first.target);
        shared.extend(without(mapped, forward.foreign_gaps(log.start).chain(lost).collect()).into_iter().map(kept));
    }
    if let Some(back) = back {
        let ends = back.runs.first().zip(back.runs.last());
        shared.extend(ends.map(|(first, last)| kept(first.scanned_from..last.source_end())));
        shared.extend(back.each_run().map(|run| run.source..run.source_end()));
    }
    without(log, shared)
}

/// The copies in the target's `log`, by the map of a `lost` topic, that the way `back` has read and not copied.
pub(super) fn dropped_copies(log: Range<i64>, lost: &PartitionMap, back: &PartitionMap) -> Ranges {
    let mut others = without(log.clone(), lost.each_run().map(|run| run.target..run.target_end()).collect());
    others.extend(without(log.clone(), back.each_run().map(|run| run.scanned_from..run.source).collect()));
    without(log, others)
}

/// The parts of the source's `tail` that did not come from the target.
pub(super) fn only_on_source(tail: Range<i64>, back: Option<&PartitionMap>) -> Ranges {
    without(tail, back.into_iter().flat_map(PartitionMap::each_run).map(|run| run.target..run.target_end()).collect())
}

fn without(whole: Range<i64>, mut parts: Ranges) -> Ranges {
    parts.retain(|part| !part.is_empty());
    parts.sort_unstable_by_key(|part| part.start);
    let (mut rest, mut from) = (Ranges::new(), whole.start);
    for part in parts.into_iter().chain(std::iter::once(whole.end..whole.end)) {
        rest.extend(Some(from..part.start.min(whole.end)).filter(|range| !range.is_empty()));
        from = from.max(part.end);
    }
    rest
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::state::map::Run;

    #[test]
    fn a_lost_topics_copies_are_dropped_only_where_the_way_back_has_passed_over_them() {
        let [mut lost, mut back] = <[PartitionMap; 2]>::default();
        lost.runs.copy(Run { scanned_from: 0, source: 0, target: 0, len: 10 });
        lost.runs.copy(Run { scanned_from: 10, source: 10, target: 20, len: 30 });
        back.runs.copy(Run { scanned_from: 0, source: 15, target: 0, len: 10 });
        back.runs.skip(25..30, 10);
        assert_eq!(dropped_copies(2..50, &lost, &back), [2..10, 25..30]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The target's log is copies and local records, and a restore has got as far as `restored_to`.
        #[test]
        fn exactly_the_records_that_are_not_home_are_found(
            is_copy in vec(any::<bool>(), 0..24),
            lost_from: Option<Index>,
            restored_to: Index,
            log_start: Index,
        ) {
            let is_copy = [&[true], &is_copy[..]].concat();
            let place = |index: Index| index.index(is_copy.len() + 1) as i64;
            let (lost_from, restored_to, end) = (lost_from.map(place), place(restored_to), is_copy.len() as i64);
            let (mut forward, mut back) = (PartitionMap::default(), PartitionMap::default());
            let (mut source, mut original, mut expected) = (0, 100, Vec::new());
            for (target, &is_copy) in (0..).zip(&is_copy) {
                if is_copy {
                    forward.note_gap_before(target, 0);
                    forward.runs.copy(Run { scanned_from: source, source, target, len: 1 });
                    source += 1;
                }
                let is_original = is_copy && lost_from.is_none_or(|lost_from| target < lost_from);
                match (target < restored_to, is_original) {
                    (true, true) => back.runs.skip(target..target + 1, original),
                    (true, false) => {
                        back.runs.copy(Run { scanned_from: target, source: target, target: original, len: 1 });
                        original += 1;
                    }
                    (false, _) => expected.extend((!is_original && target >= place(log_start)).then_some(target)),
                }
            }
            let log = place(log_start)..end;
            let found = only_on_target(log, Some(&forward), EarlierCopies::default(), &Vec::new(), lost_from, Some(&back));
            prop_assert_eq!(found.into_iter().flatten().collect::<Vec<_>>(), expected);
            let stranded = only_on_source(90..original + 1, Some(&back)).into_iter().flatten();
            prop_assert_eq!(stranded.collect::<Vec<_>>(), (90..100).chain([original]).collect::<Vec<_>>());
        }
    }
}
