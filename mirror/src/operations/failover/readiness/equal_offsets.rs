//! Whether the copies that are to have their originals' offsets do.

use std::collections::{BTreeMap, BTreeSet};

use super::{Survey, first_of};
use crate::operations::admin::FlowAdmin;
use crate::operations::equal_offsets::{Equality, Inspected, Unequal, inspect, keeps_offsets};
use crate::operations::moves::{Finding, FindingKind, PartitionPair, TopicLoss, TopicOffsets};

/// Also takes its answer into `losses`.
pub(super) async fn judge(mirror: &FlowAdmin, survey: &Survey<'_>, losses: &mut [TopicLoss]) -> Vec<Finding> {
    let topics = survey.pairs.chunk_by(|one, next| one.source.topic == next.source.topic);
    let kept = topics
        .filter(|pairs| pairs.iter().any(|it| keeps_offsets(&mirror.settings, &it.source.topic, it.map.as_ref())));
    let pairs = Vec::from_iter(kept.flatten());
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for (pair, inspected) in pairs.iter().zip(inspect(&mirror.target, Some(&mirror.map), &pairs).await) {
        by_topic.entry(&pair.source.topic).or_default().push((*pair, inspected));
    }
    let mut findings = Vec::new();
    for loss in losses {
        let Some(partitions) = by_topic.get(&loss.topic) else { continue };
        let filler = BTreeSet::from_iter(partitions.iter().map(|(_, it)| it.shows_filler));
        let filler_visible = if filler.contains(&Some(true)) { Some(true) } else { filler.first().copied().flatten() };
        let worst = partitions.iter().flat_map(|(_, it)| &it.unequal).map(Unequal::equality).max();
        loss.offsets = Some(TopicOffsets { state: worst.unwrap_or(Equality::Equal), filler_visible });
        let found = [
            unequal(partitions, FindingKind::UnequalOffsets),
            unequal(partitions, FindingKind::Padding),
            tombstones(partitions),
        ];
        findings.extend(found.into_iter().flatten().map(|finding| finding.of_topic(&loss.topic)));
    }
    findings
}

/// For the worst partition that has a finding of this kind.
fn unequal(partitions: &[(&PartitionPair, Inspected)], kind: FindingKind) -> Option<Finding> {
    let all = partitions.iter().filter_map(|(pair, it)| Some((pair.source.partition, it.unequal.as_ref()?)));
    let mut found =
        Vec::from_iter(all.filter(|(_, it)| matches!(it, Unequal::Padding(_)) == (kind == FindingKind::Padding)));
    found.sort_by_key(|(_, unequal)| std::cmp::Reverse(unequal.equality()));
    let (numbers, (_, worst)) = (first_of(found.iter().map(|(number, _)| number))?, found.first()?);
    Some(Finding::new(kind, format!("partition {numbers}: {worst}")).remedy(worst.remedy()))
}

fn tombstones(partitions: &[(&PartitionPair, Inspected)]) -> Option<Finding> {
    let showing = partitions
        .iter()
        .filter(|(_, it)| it.shows_filler == Some(true) && !matches!(it.unequal, Some(Unequal::Padding(_))));
    let numbers = first_of(showing.map(|(pair, _)| pair.source.partition))?;
    let cause =
        format!("partition {numbers}: consumers of the copy see filler tombstones until the target's cleaner has run");
    Some(Finding::new(FindingKind::FillerVisible, cause))
}
