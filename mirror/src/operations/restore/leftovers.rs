//! The records that a failback leaves on the target. They stay restorable, or it stops before they would not.

use super::copying::held_by_a_mirror;
use super::diff::{BothFlows, PartitionDiff};
use crate::flow::some_of;

/// Why no restore could bring the partition's records back once copying has resumed.
fn last_chance(diff: &PartitionDiff) -> Option<&'static str> {
    let was_copied = diff.pair.map.is_some() || diff.pair.source_log.is_err();
    match diff.pending {
        _ if diff.dropped.is_some() => Some("the source has lost the topic"),
        Some(_) if was_copied && diff.forward().is_none() => Some("the source lacks the partition that was copied"),
        Some(_) if diff.lost_from.is_some() => Some("the source has lost their originals"),
        Some(_) if diff.kind.is_compacted => Some("it is compacted, so they would replace newer values"),
        _ => None,
    }
}

/// Those of `diffs` that no running mirror brings back.
fn waiting<'a>(flows: BothFlows<'_>, diffs: &'a [PartitionDiff]) -> impl Iterator<Item = &'a PartitionDiff> + use<'a> {
    let theirs = held_by_a_mirror(flows.opposite, diffs.iter());
    diffs.iter().filter(move |diff| diff.dropped.is_some() || !theirs.contains(&diff.pair.target.topic))
}

/// Why a failback without a restore must not go on unasked.
pub(super) fn objection(flows: BothFlows<'_>, diffs: &[PartitionDiff]) -> Option<String> {
    let at_risk = waiting(flows, diffs).filter_map(|it| Some(format!("{} ({})", it.pair.target, last_chance(it)?)));
    let (partitions, target) = (some_of(at_risk), flows.mirror.target.alias());
    (!partitions.is_empty()).then(|| {
        format!(
            "nothing was changed: once copying resumes, no restore can bring back what only {target} has in \
             {partitions}. Add --restore, or --no-restore to leave those records on {target} for good"
        )
    })
}
