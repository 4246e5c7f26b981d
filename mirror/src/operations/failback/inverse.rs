//! Decides where a group that has run on the target resumes on the source: at the lowest offset that
//! holds a record it has not read, on either cluster.

use std::ops::Range;

use crate::groups::PlacementFacts;
use crate::groups::translate::rule;
use crate::operations::admin::PartitionLog;
use crate::operations::moves::{PartitionMove, PartitionPair};
use crate::state::map::{Inexact, PartitionMap, SyncedCommit};

/// A group's commits in one pair of partitions.
#[derive(Clone, Copy, Debug)]
pub(super) struct CommitsOnBoth {
    pub target: i64,
    pub source: Option<i64>,
    /// Where each log has lost records that lie before the commit there.
    pub target_cut: Option<i64>,
    pub source_cut: Option<i64>,
    /// Of the last commit that Tain made for it on the target.
    pub note: Option<SyncedCommit>,
    /// Of the last commit that a sync in the other direction made for it on the source.
    pub reverse_note: Option<SyncedCommit>,
}

impl CommitsOnBoth {
    /// Whether the commit on the source stands for a later one on the target than the group has now.
    fn is_rewound_since_sync(&self) -> bool {
        self.reverse_note
            .zip(self.source)
            .is_some_and(|(note, commit)| note.explains(commit) && self.target < note.source)
    }

    fn is_rewound(&self) -> bool {
        let since_it_left = self.note.is_some_and(|note| self.target < note.target && !note.explains(self.target));
        since_it_left || self.is_rewound_since_sync()
    }
}

/// What has happened to a pair besides the flow's copying.
#[derive(Clone, Copy, Default)]
pub(super) struct ReverseMaps<'a> {
    /// Where the source's log has lost what was copied, if it has.
    pub diverged: Option<i64>,
    /// The map of a flow from the target to the source, such as a restore.
    pub original: Option<&'a PartitionMap>,
    pub reverse_is_final: bool,
    /// Source offsets that are known to hold no record.
    pub blanks: &'a [Range<i64>],
    /// The flow passes over a third cluster's records.
    pub local_only: bool,
    pub ignore_local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Doubt {
    #[error("the topic has been recreated since it was copied")]
    Recreated,
    #[error("the map does not cover the group's commit")]
    Unmapped,
    #[error(transparent)]
    Rule(Inexact),
    #[error("the source has lost records that the group had read there")]
    Diverged,
    #[error("the target has lost records that the group may have read there")]
    LostOnTarget,
    #[error("the source has deleted records that the group has not read")]
    Deleted,
}

pub(super) fn move_back(pair: &PartitionPair, commits: CommitsOnBoth, way: ReverseMaps<'_>) -> PartitionMove {
    let mut row = PartitionMove {
        from: pair.target.clone(),
        offset: commits.target,
        to: Some(pair.source.clone()),
        old_offset: commits.source,
        new_offset: commits.source,
        exact: true,
        note: None,
    };
    // From here on the source's offsets belong to other records than the group has read, or to none yet.
    let limit = way.diverged.or(pair.source_log.as_ref().ok().map(|log| log.end)).unwrap_or(i64::MAX);
    let limit = commits.source_cut.map_or(limit, |cut| cut.min(limit));
    let still_holds = commits.source.is_some_and(|commit| commit <= limit);
    if still_holds && commits.note.is_some_and(|note| note.target == commits.target) && !commits.is_rewound() {
        row.note = Some("it has not run on the target".to_owned());
        return row;
    }
    match (&pair.source_log, &pair.target_log) {
        (Ok(source), Ok(target)) => {
            let on_the_source = commits.source.map(|commit| commit.min(limit));
            let read_to = commits.target_cut.unwrap_or(commits.target).min(target.end);
            let within = CommitsOnBoth { target: read_to, source: on_the_source, ..commits };
            let (mut offset, mut doubt) = match inverse(pair, within, source, way) {
                Ok((offset, doubt)) => (offset.min(source.end), doubt),
                Err(doubt) => (on_the_source.unwrap_or(source.start), Some(doubt)),
            };
            if offset == limit && on_the_source != commits.source {
                doubt = Some(Doubt::Diverged);
            }
            if read_to < commits.target {
                doubt = Some(Doubt::LostOnTarget);
            }
            if offset < source.start {
                (offset, doubt) = (source.start, doubt.or(Some(Doubt::Deleted)));
            }
            (row.new_offset, row.exact, row.note) = (Some(offset), doubt.is_none(), doubt.map(|it| it.to_string()));
        }
        (Err(error), _) | (_, Err(error)) => row.fail(error),
    }
    row
}

/// The rule, with the clusters' parts exchanged: our own map is the opposite one.
fn inverse(
    pair: &PartitionPair,
    commits: CommitsOnBoth,
    source: &PartitionLog,
    way: ReverseMaps<'_>,
) -> Result<(i64, Option<Doubt>), Doubt> {
    let mut ours = pair.map.clone().filter(|_| pair.last_run().is_some());
    if let Some((map, cut)) = ours.as_mut().zip(way.diverged) {
        map.runs.cut_source(cut);
    }
    let facts = PlacementFacts {
        commit: commits.target,
        forward: way.original,
        forward_is_final: way.reverse_is_final,
        others_feed: way.local_only,
        opposite: ours.as_ref(),
        opposite_is_final: pair.is_final || way.diverged.is_some(),
        commit_there: commits.source,
        blanks: way.blanks,
        log_end: Some(source.end),
        ignore_local: way.ignore_local,
        ..PlacementFacts::default()
    };
    let is_recreated = ours.is_none() && pair.map.as_ref().is_some_and(|map| map.runs.last().is_some());
    let answer = rule::place(&facts).map_err(|_| if is_recreated { Doubt::Recreated } else { Doubt::Unmapped })?;
    // Unless it was rewound on the target, it has also read all that it read on the source.
    let offset =
        commits.source.filter(|_| !commits.is_rewound()).map_or(answer.offset, |commit| commit.max(answer.offset));
    Ok((offset, answer.inexact.map(Doubt::Rule)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::operations::moves::gaps::tests::pair;
    use crate::state::map::Run;

    /// The group left the source at 40, and so was placed at 50.
    fn at(target: i64) -> CommitsOnBoth {
        CommitsOnBoth {
            target,
            source: Some(40),
            target_cut: None,
            source_cut: None,
            note: Some(SyncedCommit { source: 40, target: 50, replaces: None }),
            reverse_note: None,
        }
    }

    fn placed(pair: &PartitionPair, commits: CommitsOnBoth, diverged: Option<i64>) -> (Option<i64>, bool) {
        let row = move_back(pair, commits, ReverseMaps { diverged, ..ReverseMaps::default() });
        (row.new_offset, row.exact)
    }

    #[test]
    fn a_group_resumes_at_the_first_record_that_it_has_not_read() {
        let pair = pair(130, 125);
        assert_eq!(placed(&pair, at(80), None), (Some(70), true));
        assert_eq!(placed(&pair, at(125), None), (Some(100), true), "past local records, before stranded ones");
        assert_eq!(placed(&pair, at(20), None), (Some(10), true), "rewound on the target");
        assert_eq!(placed(&pair, CommitsOnBoth { source: Some(115), ..at(125) }, None), (Some(115), true), "was ahead");
        assert_eq!(placed(&pair, CommitsOnBoth { source: Some(45), ..at(50) }, None), (Some(45), true), "never ran");
        assert_eq!(
            placed(&pair, CommitsOnBoth { source: None, ..at(50) }, None),
            (Some(40), true),
            "its commit expired"
        );
    }

    #[test]
    fn a_rewind_on_the_target_also_undoes_what_a_sync_brought_home() {
        let reverse_note = Some(SyncedCommit { source: 100, target: 90, replaces: None });
        let placed =
            |target, source| placed(&pair(130, 125), CommitsOnBoth { source, reverse_note, ..at(target) }, None).0;
        assert_eq!([placed(70, Some(90)), placed(50, Some(90))], [Some(60), Some(40)]);
        assert_eq!(placed(70, Some(95)), Some(95), "the group's own commit stays");
    }

    #[test]
    fn doubt_costs_exactness_and_never_a_record() {
        assert_eq!(placed(&PartitionPair { is_final: false, ..pair(130, 125) }, at(125), None), (Some(100), false));
        assert_eq!(placed(&PartitionPair { map: None, ..pair(130, 125) }, at(80), None), (Some(40), false));
        assert_eq!(placed(&pair(130, 125), at(5), None), (Some(0), false), "rewound to before the copies");
        let recreated = PartitionPair {
            source_log: Ok(PartitionLog { id: Some(uuid::Uuid::max()), start: 0, end: 500 }),
            ..pair(0, 125)
        };
        assert_eq!(placed(&recreated, CommitsOnBoth { source: None, ..at(80) }, None), (Some(0), false));
    }

    #[test]
    fn a_commit_on_records_that_the_source_lost_is_lowered_even_for_an_idle_group() {
        assert_eq!(placed(&pair(130, 125), at(50), Some(30)), (Some(30), false));
        assert_eq!(placed(&pair(100, 110), CommitsOnBoth { source: Some(120), ..at(50) }, None), (Some(100), false));
    }

    #[test]
    fn a_commit_on_a_lost_tail_of_either_log_counts_only_up_to_the_cut() {
        let pair = pair(130, 125);
        assert_eq!(placed(&pair, CommitsOnBoth { target_cut: Some(70), ..at(100) }, None), (Some(60), false));
        assert_eq!(
            placed(&pair, CommitsOnBoth { source: Some(90), source_cut: Some(45), ..at(50) }, None),
            (Some(45), false)
        );
    }

    #[test]
    fn a_source_that_was_rebuilt_and_restored_gets_its_groups_by_the_map_home() {
        let rebuilt = PartitionPair {
            source_log: Ok(PartitionLog { id: Some(uuid::Uuid::max()), start: 0, end: 115 }),
            ..pair(0, 125)
        };
        let mut original = PartitionMap::default();
        original.runs.copy(Run { scanned_from: 0, source: 10, target: 0, len: 115 });
        for (target, offset) in [(50, 40), (120, 110)] {
            let row = move_back(
                &rebuilt,
                CommitsOnBoth { source: None, ..at(target) },
                ReverseMaps { original: Some(&original), ..ReverseMaps::default() },
            );
            assert_eq!((row.new_offset, row.exact), (Some(offset), true));
        }
    }

    #[test]
    fn an_earlier_restore_does_not_hold_a_group_at_the_next_marker() {
        // Ten records went to the target, five came back, and then transactions of four records went.
        let (mut pair, mut original) = (pair(130, 125), PartitionMap::default());
        original.runs.copy(Run { scanned_from: 10, source: 10, target: 10, len: 5 });
        let runs = &mut pair.map.as_mut().unwrap().runs;
        runs.clear();
        for (scanned_from, source, target, len) in [(0, 0, 0, 10), (10, 15, 15, 4), (19, 20, 19, 4), (24, 25, 23, 4)] {
            runs.copy(Run { scanned_from, source, target, len });
        }
        let placed = |reverse_is_final, local_only| {
            let way = ReverseMaps { original: Some(&original), reverse_is_final, local_only, ..ReverseMaps::default() };
            let row = move_back(&pair, CommitsOnBoth { source: Some(16), note: None, ..at(25) }, way);
            (row.new_offset, row.exact)
        };
        assert_eq!(placed(true, false), (Some(27), true));
        assert_eq!([placed(false, false), placed(true, true)], [(Some(19), false); 2], "the gap may hold a record");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn records_that_replaced_lost_ones_are_never_skipped(target in 51..126_i64, lost_from in 0..100_i64) {
            let (offset, exact) = placed(&pair(130, 125), at(target), Some(lost_from));
            prop_assert_eq!((offset, exact), (Some((target - 10).min(lost_from)), lost_from >= 40));
        }
    }
}
