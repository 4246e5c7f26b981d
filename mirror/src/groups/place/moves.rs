//! Decides whether a group's commit on the target may be replaced by its translated position.

use std::collections::BTreeMap;

use tain_kafka::TopicPartition;

use crate::groups::translate::{TargetOffset, Untranslated};
use crate::state::map::{Inexact, OwnCommit, SourceCommit, SyncedCommit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlacementReason {
    /// The periodic sync. It obeys marks, leaves crowded partitions alone, and follows no rewind.
    Sync,
    /// An operator's order. Only the group's own progress on the target holds it back.
    Failover,
}

/// What placing a group does in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionPlacement {
    pub position: super::GroupPosition,
    /// The group's commit on the target beforehand.
    pub present: Option<i64>,
    pub action: Result<CommitChange, CommitKept>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitChange {
    Forward,
    Back,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommitKept {
    #[error("the target's commit is already there")]
    InPlace,
    #[error("the group has committed a higher offset on the target")]
    AheadOnTarget,
    #[error("the group has its own commit on the target, which stays until it next commits on the source")]
    OwnOnTarget,
    #[error("the target has a higher commit from an earlier sync, which only a failover lowers")]
    SyncedHigher,
    #[error("its commit on the source was synced from the target")]
    CameFromTarget,
    #[error("the topic has been failed over")]
    Marked,
    #[error("the target partition is also fed by {0}, so one source's offset cannot place the group")]
    Crowded(String),
    #[error("another source feeds the target partition too, and the group has not read its records from {0} on")]
    LowerForOthers(i64),
    #[error(transparent)]
    Untranslated(#[from] Untranslated),
    #[error(transparent)]
    Refused(#[from] tain_kafka::Error),
}

/// `source` is the offset that `translated` translates, and `present` the group's commit on the target.
pub(super) fn decide(
    purpose: PlacementReason,
    source: i64,
    translated: &TargetOffset,
    present: Option<i64>,
    note: Option<SyncedCommit>,
) -> Result<CommitChange, CommitKept> {
    let Some(present) = present.filter(|present| *present >= translated.offset) else {
        return Ok(CommitChange::Forward);
    };
    if present == translated.offset {
        return Err(CommitKept::InPlace);
    }
    let note = note.filter(|note| note.explains(present)).ok_or(CommitKept::AheadOnTarget)?;
    match (source < note.source, purpose) {
        (true, PlacementReason::Failover) => Ok(CommitChange::Back),
        (true, PlacementReason::Sync) if translated.map_end.is_none_or(|end| present <= end) => {
            Err(CommitKept::SyncedHigher)
        }
        _ if translated.overrules(present) => Ok(CommitChange::Back),
        // The map has lost detail since that commit was worked out.
        _ => Err(CommitKept::InPlace),
    }
}

/// Where several sources feed a partition, only the lowest of a group's places skips no source's records. `placed` says
/// whether another flow made a present commit.
pub(super) fn keep_lowest(steps: &mut [PartitionPlacement], placed: impl Fn(&TopicPartition, i64) -> bool) {
    let mut lowest = BTreeMap::new();
    for PartitionPlacement { position, present, .. } in steps.iter() {
        let Ok(TargetOffset { partition, offset, .. }) = &position.translated else { continue };
        let offset = present.filter(|present| placed(partition, *present)).map_or(*offset, |other| other.min(*offset));
        lowest.entry(partition.clone()).and_modify(|it: &mut i64| *it = offset.min(*it)).or_insert(offset);
    }
    for PartitionPlacement { position, present, action } in steps {
        let Ok(ours) = &mut position.translated else { continue };
        let of_others = present.filter(|present| placed(&ours.partition, *present));
        match (&action, lowest[&ours.partition], of_others) {
            (Ok(_) | Err(CommitKept::InPlace), lowest, _) if lowest < ours.offset => {
                *action = Err(CommitKept::LowerForOthers(lowest))
            }
            (Err(CommitKept::AheadOnTarget), lowest, Some(other)) if lowest == ours.offset => {
                (*action, ours.inexact) =
                    (Ok(CommitChange::Back), Some(Inexact::Interleaved { rereads: other - lowest }));
            }
            _ => {}
        }
    }
}

/// Whether a commit that the group made on the target is known to be older than its `commit` on the source. Until
/// then it is what someone chose, as in a rewind. `left` is what the last failback left there.
pub(super) fn is_superseded(present: i64, commit: &SourceCommit, own: Option<OwnCommit>, left: Option<i64>) -> bool {
    let has_moved_on = own.is_some_and(|own| own.target == present && own.source != commit.offset);
    has_moved_on || [left, commit.follows].contains(&Some(present))
}

#[cfg(test)]
mod tests {
    use tain_kafka::TopicPartition;

    use super::*;
    use crate::state::map::Inexact;

    /// Tain has committed 80 for the source's 180.
    const NOTE: Option<SyncedCommit> = Some(SyncedCommit { source: 180, target: 80, replaces: Some(70) });

    fn translated(offset: i64, inexact: Option<Inexact>, map_end: i64) -> TargetOffset {
        TargetOffset { partition: TopicPartition::new("t", 0), offset, inexact, map_end: Some(map_end) }
    }

    #[test]
    fn a_missing_or_lower_commit_is_raised() {
        let decided = |present| decide(PlacementReason::Sync, 100, &translated(0, None, 0), present, None);
        assert_eq!([decided(None), decided(Some(0))], [Ok(CommitChange::Forward), Err(CommitKept::InPlace)]);
        assert_eq!(
            decide(PlacementReason::Sync, 190, &translated(90, None, 100), Some(85), NOTE),
            Ok(CommitChange::Forward)
        );
    }

    #[test]
    fn the_groups_own_commit_is_never_lowered() {
        for purpose in [PlacementReason::Sync, PlacementReason::Failover] {
            assert_eq!(decide(purpose, 110, &translated(10, None, 20), Some(81), NOTE), Err(CommitKept::AheadOnTarget));
        }
    }

    #[test]
    fn the_groups_own_commit_is_superseded_only_by_a_later_one_on_the_source() {
        let (commit, own) = (SourceCommit { offset: 60, ..SourceCommit::default() }, |target, source| {
            Some(OwnCommit { target, source })
        });
        let superseded = [None, own(5, 60), own(4, 50), own(5, 50)].map(|own| is_superseded(5, &commit, own, None));
        assert_eq!(superseded, [false, false, false, true]);
        assert!(is_superseded(5, &commit, None, Some(5)));
        assert!(is_superseded(5, &SourceCommit { follows: Some(5), ..commit }, None, None));
    }

    #[test]
    fn only_a_failover_follows_a_rewind() {
        let decided = |purpose| decide(purpose, 110, &translated(10, None, 100), Some(80), NOTE);
        assert_eq!(
            [decided(PlacementReason::Sync), decided(PlacementReason::Failover)],
            [Err(CommitKept::SyncedHigher), Ok(CommitChange::Back)]
        );
    }

    #[test]
    fn our_commit_comes_down_after_a_cut_but_not_after_thinning() {
        let decided = |translated, present| decide(PlacementReason::Sync, 180, &translated, Some(present), NOTE);
        assert_eq!(decided(translated(60, Some(Inexact::AheadOfCopy), 60), 80), Ok(CommitChange::Back));
        assert_eq!(decided(translated(65, None, 100), 70), Ok(CommitChange::Back));
        assert_eq!(decided(translated(60, Some(Inexact::Coarse), 100), 80), Err(CommitKept::InPlace));
    }

    #[test]
    fn our_commit_comes_down_to_a_record_that_turns_out_to_be_unread() {
        for cause in [Inexact::Interleaved { rereads: 10 }, Inexact::LocalRecords { rereads: 10 }] {
            for purpose in [PlacementReason::Sync, PlacementReason::Failover] {
                assert_eq!(
                    decide(purpose, 180, &translated(5, Some(cause), 100), Some(80), NOTE),
                    Ok(CommitChange::Back)
                );
            }
        }
    }
}
