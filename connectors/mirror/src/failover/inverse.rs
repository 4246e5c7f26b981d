//! Decides where a group that has run on the target resumes on the source: at the lowest offset that
//! holds a record it has not read, on either cluster.

use super::PartitionMove;
use super::routes::Pair;
use crate::offset_map::Note;

/// A group's commits in one pair of partitions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Commits {
    pub target: i64,
    pub source: Option<i64>,
    /// Of the last commit that Tain made for it on the target.
    pub note: Option<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Doubt {
    #[error("the topic has been recreated since it was copied")]
    Recreated,
    #[error("the map does not cover the group's commit")]
    Unmapped,
    #[error("the map has no detail of this range")]
    Coarse,
    #[error("the group may have read copies that the map lacks")]
    PastMap,
    #[error("the source has lost records that the group had read there")]
    Diverged,
    #[error("the source has deleted records that the group has not read")]
    Deleted,
}

/// `diverged` is where the source's log has lost what was copied, if it has.
pub(super) fn move_back(pair: &Pair, commits: Commits, diverged: Option<i64>) -> PartitionMove {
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
    let limit = diverged.or(pair.source_log.as_ref().ok().map(|log| log.end));
    let still_holds = commits.source.is_some_and(|commit| limit.is_none_or(|limit| commit <= limit));
    if still_holds && commits.note.is_some_and(|note| note.target == commits.target) {
        row.note = Some("it has not run on the target".to_owned());
        return row;
    }
    match (&pair.source_log, &pair.target_log) {
        (Ok(source), Ok(target)) => {
            let commits = Commits { target: commits.target.min(target.end), ..commits };
            let (mut offset, mut doubt) = match inverse(pair, commits, source.end) {
                Ok(found) => found,
                Err(doubt) => (commits.source.unwrap_or(source.start), Some(doubt)),
            };
            if let Some(end) = limit.filter(|end| offset > *end) {
                (offset, doubt) = (end, commits.source.filter(|commit| *commit > end).map(|_| Doubt::Diverged));
            }
            if offset < source.start {
                (offset, doubt) = (source.start, Some(Doubt::Deleted));
            }
            (row.new_offset, row.exact, row.note) = (Some(offset), doubt.is_none(), doubt.map(|it| it.to_string()));
        }
        (Err(error), _) | (_, Err(error)) => row.fail(error),
    }
    row
}

fn inverse(pair: &Pair, commits: Commits, source_end: i64) -> Result<(i64, Option<Doubt>), Doubt> {
    let map = pair.map.as_ref().filter(|map| map.runs.last().is_some()).ok_or(Doubt::Unmapped)?;
    let last = pair.last_run().ok_or(Doubt::Recreated)?;
    let back = map.runs.translate_back(commits.target).ok_or(Doubt::Unmapped)?;
    let past_map = !pair.is_final && commits.target > last.target_end() && source_end > last.source_end();
    let doubt = if past_map { Some(Doubt::PastMap) } else { (!back.exact).then_some(Doubt::Coarse) };
    // Unless it was rewound on the target, it has also read all that it read on the source.
    let rewound = commits.note.is_some_and(|note| commits.target < note.target && !note.explains(commits.target));
    Ok((commits.source.filter(|_| !rewound).map_or(back.offset, |commit| commit.max(back.offset)), doubt))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::command::Log;
    use crate::failover::gaps::tests::pair;

    /// The group left the source at 40, and so was placed at 50.
    fn at(target: i64) -> Commits {
        Commits { target, source: Some(40), note: Some(Note { source: 40, target: 50, replaces: None }) }
    }

    fn placed(pair: &Pair, commits: Commits, diverged: Option<i64>) -> (Option<i64>, bool) {
        let row = move_back(pair, commits, diverged);
        (row.new_offset, row.exact)
    }

    #[test]
    fn a_group_resumes_at_the_first_record_that_it_has_not_read() {
        let pair = pair(130, 125);
        assert_eq!(placed(&pair, at(80), None), (Some(70), true));
        assert_eq!(placed(&pair, at(125), None), (Some(100), true), "past local records, before stranded ones");
        assert_eq!(placed(&pair, at(20), None), (Some(10), true), "rewound on the target");
        assert_eq!(placed(&pair, Commits { source: Some(115), ..at(125) }, None), (Some(115), true), "was ahead");
        assert_eq!(placed(&pair, Commits { source: Some(45), ..at(50) }, None), (Some(45), true), "never ran");
        assert_eq!(placed(&pair, Commits { source: None, ..at(50) }, None), (Some(40), true), "its commit expired");
    }

    #[test]
    fn doubt_costs_exactness_and_never_a_record() {
        assert_eq!(placed(&Pair { is_final: false, ..pair(130, 125) }, at(125), None), (Some(100), false));
        assert_eq!(placed(&Pair { map: None, ..pair(130, 125) }, at(80), None), (Some(40), false));
        assert_eq!(placed(&pair(130, 125), at(5), None), (Some(40), false));
        let recreated =
            Pair { source_log: Ok(Log { id: Some(uuid::Uuid::max()), start: 0, end: 500 }), ..pair(0, 125) };
        assert_eq!(placed(&recreated, Commits { source: None, ..at(80) }, None), (Some(0), false));
    }

    #[test]
    fn a_commit_on_records_that_the_source_lost_is_lowered_even_for_an_idle_group() {
        assert_eq!(placed(&pair(130, 125), at(50), Some(30)), (Some(30), false));
        assert_eq!(placed(&pair(100, 110), Commits { source: Some(120), ..at(50) }, None), (Some(100), false));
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
