//! Whether a task could keep a partition's offsets, and how many it would have to pad first. It writes nothing.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, stream};
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_connector::{Pipeline, Plan};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, TopicPartition};

use super::{Unequal, inspect, is_filler};
use crate::flow::{COPY_AFRESH, GIVE_UP_EQUAL_OFFSETS, SourceSettings, check_markers};
use crate::operations::admin::{Expected, RecordCursor, RecordSource, Transforms, describe_logs, topic_kinds};
use crate::operations::moves::PartitionPair;
use crate::state::map::{MapTopic, PartitionMap, Route};

/// At either end of a copy. A transactional log may end in markers and aborted records.
const OFFSETS_COMPARED: i64 = 100;
const READS_AT_ONCE: usize = 16;

/// A cluster's logins.
#[derive(Clone, Copy)]
pub struct Readers<'a> {
    pub admin: &'a Client,
    pub consumer: &'a Client,
}

#[derive(Debug)]
pub struct PreviewedPartition {
    pub route: Route,
    pub to_pad: u64,
    /// Why its offsets cannot be kept, or are not known to be.
    pub obstacle: Option<Diagnosis>,
    /// The obstacle blocks nothing, since the mirror goes on with translated offsets.
    pub has_ended: bool,
}

pub async fn preview(
    settings: &SourceSettings,
    pipeline: &Arc<dyn Pipeline>,
    [source, target]: [Readers<'_>; 2],
    map: Option<&MapTopic>,
    routes: &[Route],
) -> Result<Vec<PreviewedPartition>, Error> {
    // The target comes first, so that a running mirror cannot take it past the source's end.
    let copies =
        describe_logs(target.admin, routes.iter().map(Route::target_partition), Isolation::ReadUncommitted).await?;
    let originals =
        describe_logs(source.admin, routes.iter().map(|it| it.source.clone()), Isolation::ReadUncommitted).await?;
    let pairs = Vec::from_iter(routes.iter().map(|route| PartitionPair {
        source: route.source.clone(),
        target: route.target_partition(),
        source_log: originals[&route.source].clone(),
        target_log: copies[&route.target_partition()].clone(),
        map: map.and_then(|map| map.state().map(route).cloned()),
        is_final: false,
    }));
    let inspected = inspect(target.consumer, map, &Vec::from_iter(&pairs)).await;
    let previews = routes.iter().zip(&pairs).zip(inspected).map(async |((route, pair), inspected)| {
        let original = pair.source_log.clone()?;
        let copy = if pair.has_no_target() { Default::default() } else { pair.target_log.clone()? };
        let is_failed_over = map.is_some_and(|map| map.state().is_stopped(&route.source.topic));
        let other_records = |cause: String| {
            let remedy = format!("{COPY_AFRESH}; or {GIVE_UP_EQUAL_OFFSETS}");
            Diagnosis::new(ProblemKind::UnequalOffsets, cause).remedy(remedy)
        };
        let has_ended = matches!(inspected.unequal, Some(Unequal::EndedAtFailback(_)));
        let mut obstacle = match inspected.unequal {
            None | Some(Unequal::Padding(_) | Unequal::Unknown(_) | Unequal::NotTakenOver(_))
                if copy.end > original.end && !is_failed_over =>
            {
                Some(other_records(format!("the copy ends at {}, past the source's {}", copy.end, original.end)))
            }
            None | Some(Unequal::Padding(_) | Unequal::Unknown(_)) => None,
            Some(Unequal::NotTakenOver(_)) => {
                let transforms = transforms(settings, pipeline, &route.source);
                let copies_end = pair.last_run().and(pair.map.as_ref()).and_then(PartitionMap::copies_end);
                // As a task would, it takes the map's word for Tain's own copies.
                let unmapped = copies_end.unwrap_or(0).max(copy.start)..copy.end;
                let differing = first_difference([source, target], pair, transforms.as_ref(), unmapped).await?;
                differing
                    .map(|at| other_records(format!("the copy holds other records than the source, as at offset {at}")))
            }
            Some(unequal) => Some(Diagnosis::new(ProblemKind::UnequalOffsets, &unequal).remedy(unequal.remedy())),
        };
        let holds_copies = pair.map.as_ref().and_then(PartitionMap::copies_end).is_some_and(|end| end > copy.start);
        if let Err(refusal) = check_markers(&(copy.end..original.start))
            && obstacle.is_none()
            && holds_copies
            && pair.last_run().is_some()
        {
            let kinds = topic_kinds(target.admin, BTreeSet::from([route.target.clone()])).await;
            obstacle = (!kinds[&route.target].clone()?.is_compacted).then_some(refusal);
        }
        let has_head = obstacle.is_none() && !(holds_copies && pair.last_run().is_some());
        let to_pad = if has_head { (original.start - copy.end).max(0).unsigned_abs() } else { 0 };
        Ok(PreviewedPartition { route: route.clone(), to_pad, obstacle, has_ended })
    });
    let previews: Vec<Result<_, Error>> = stream::iter(previews).buffered(READS_AT_ONCE).collect().await;
    let unreadable = |route: &Route, error: Error| {
        let obstacle = Some(Diagnosis::new(ProblemKind::UnequalOffsets, Unequal::Unknown(error.to_string())));
        PreviewedPartition { route: route.clone(), to_pad: 0, obstacle, has_ended: false }
    };
    Ok(routes.iter().zip(previews).map(|(route, it)| it.unwrap_or_else(|error| unreadable(route, error))).collect())
}

fn transforms(settings: &SourceSettings, pipeline: &Arc<dyn Pipeline>, source: &TopicPartition) -> Option<Transforms> {
    let topic = settings.flow.remote_topic(&source.topic);
    let is_unchanged = matches!(pipeline.plan(&topic), Ok(Plan::Unchanged { .. }));
    (!is_unchanged).then(|| Transforms { pipeline: pipeline.clone(), topic, partition: source.partition })
}

/// Looks only at both ends of `offsets`, where a task compares all. A record whose original is gone is a difference.
async fn first_difference(
    [source, target]: [Readers<'_>; 2],
    pair: &PartitionPair,
    transforms: Option<&Transforms>,
    offsets: Range<i64>,
) -> Result<Option<i64>, Error> {
    let kinds = topic_kinds(target.admin, BTreeSet::from([pair.target.topic.clone()])).await;
    let target_kind = kinds.into_values().next().transpose()?.unwrap_or_default();
    let isolation = source.consumer.settings().consumer.isolation.unwrap_or(Isolation::ReadCommitted);
    let mut originals = RecordCursor::new(source.consumer, &pair.source, isolation, pair.source_log.clone()?.start);
    let mut copies = RecordCursor::new(target.consumer, &pair.target, Isolation::ReadCommitted, offsets.start);
    let head = offsets.start..offsets.end.min(offsets.start + OFFSETS_COMPARED);
    for offset in head.clone().chain(head.end.max(offsets.end - OFFSETS_COMPARED)..offsets.end) {
        let agrees = match (originals.first_in(offset..offset + 1).await?, copies.first_in(offset..offset + 1).await?) {
            (Some(original), Some(copy)) if !is_filler(&copy, target_kind.restamps) => {
                Expected::of(original, transforms).mismatch(&copy, !target_kind.restamps).is_none()
            }
            (Some(_), _) => target_kind.is_compacted,
            (None, Some(copy)) => is_filler(&copy, target_kind.restamps),
            (None, None) => true,
        };
        if !agrees {
            return Ok(Some(offset));
        }
    }
    Ok(None)
}
