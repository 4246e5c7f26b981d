//! Sums up in one line why a group, or part of it, has no place on the target.

use std::fmt::Display;

use tain_connector::problems::ProblemKind;
use tain_kafka::TopicPartition;
use tain_mirror::groups::{CommitKept, GroupPosition, Placement, Unplaced};
use tain_mirror::state::map::Inexact;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Skip {
    pub kind: ProblemKind,
    pub reason: String,
}

impl Skip {
    pub fn in_positions(positions: &[GroupPosition]) -> Option<Self> {
        let reasons = positions.iter().filter_map(|position| {
            Some((&position.source, ProblemKind::Untranslated, position.translated.as_ref().err()?))
        });
        Self::first_of(reasons)
    }

    /// Such a group is placed, but ever further back than it has read.
    pub fn held_back(positions: &[GroupPosition]) -> Option<Self> {
        positions.iter().find_map(|GroupPosition { source, translated, .. }| {
            let why = translated.as_ref().ok()?.inexact.filter(|it| matches!(it, Inexact::LocalRecords { .. }))?;
            Some(Self { kind: ProblemKind::HeldBack, reason: format!("on the copy of {source}, {why}") })
        })
    }

    /// A failover mark is what the operator asked for, and so no skip.
    pub fn in_placement(placement: &Placement) -> Option<Self> {
        let kind = match &placement.unplaced {
            Some(Unplaced::Marked) => return None,
            Some(Unplaced::Active) => ProblemKind::ActiveOnTarget,
            Some(Unplaced::Refused(_)) => ProblemKind::Refused,
            None => return Self::in_steps(placement),
        };
        placement.unplaced.as_ref().map(|reason| Self { kind, reason: reason.to_string() })
    }

    fn in_steps(placement: &Placement) -> Option<Self> {
        Self::first_of(placement.steps.iter().filter_map(|step| {
            let stay = step.action.as_ref().err()?;
            let kind = match stay {
                CommitKept::InPlace
                | CommitKept::AheadOnTarget
                | CommitKept::OwnOnTarget
                | CommitKept::CameFromTarget
                | CommitKept::Marked => {
                    return None;
                }
                CommitKept::SyncedHigher => ProblemKind::Rewound,
                CommitKept::Crowded(_) | CommitKept::LowerForOthers(_) => ProblemKind::SeveralFeeders,
                CommitKept::Untranslated(_) => ProblemKind::Untranslated,
                CommitKept::Refused(_) => ProblemKind::Refused,
            };
            Some((&step.position.source, kind, stay))
        }))
    }

    fn first_of<'a>(
        mut reasons: impl Iterator<Item = (&'a TopicPartition, ProblemKind, impl Display)>,
    ) -> Option<Self> {
        let (partition, kind, reason) = reasons.next()?;
        let reason = match reasons.count() {
            0 => format!("skipping {partition}: {reason}"),
            more => format!("skipping {partition} and {more} more: {reason}"),
        };
        Some(Self { kind, reason })
    }
}
