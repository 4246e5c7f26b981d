//! How far the two logs of a route that has kept its offsets are still equal, once applications have run on the target.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};

use super::pairs::PartitionPair;
use crate::flow::check_markers;
use crate::operations::admin::{
    Expected, FlowAdmin, PartitionLog, RecordAuthor, RecordCursor, RecordSource, TopicKind, describe_logs,
};
use crate::state::map::{PartitionMap, Route, is_filler_tombstone};
use crate::state::origins::Authors;

/// Whether a copy has its original's offsets. The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Equality {
    Equal,
    /// They are equal below the offset at which a failback found the logs to differ.
    EndedAtFailback,
    /// The copy has yet to reach the source's first offset.
    Padding,
    Unknown,
    Unequal,
}

/// What a failback says of a source partition that has kept its offsets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EqualOffsetsReport {
    #[serde(flatten)]
    pub partition: TopicPartition,
    /// From there on the two logs differ, and offsets are translated. `None` says that they stay equal.
    pub ends_at: Option<i64>,
}

/// The two logs have the same record at each offset below `until`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Agreement {
    pub until: i64,
    /// The source has nothing past it, so that a restore can keep offsets.
    pub is_source_behind: bool,
    /// The target has nothing past it, so that the mirror can.
    pub is_target_behind: bool,
}

/// Whether the route keeps its offsets, or did until a failback. A command's file may be older than the connector's config.
pub(crate) fn has_kept_offsets(mirror: &FlowAdmin, route: &Route) -> bool {
    let state = mirror.map.state();
    let by_map =
        |map: &PartitionMap| map.kept_offsets.is_some() || state.equal_at_failback(route, map.target_id).is_some();
    mirror.settings.keeps_offsets(&route.source.topic) || state.map(route).is_some_and(by_map)
}

/// `None` if there is no copy. `diverged` is where the source has lost what was copied, and `back` is the map of a restore.
pub(crate) async fn agreement(
    mirror: &FlowAdmin,
    pair: &PartitionPair,
    kind: TopicKind,
    diverged: Option<i64>,
    back: Option<&PartitionMap>,
) -> Result<Option<Agreement>, Error> {
    let route = Route { source: pair.source.clone(), target: pair.target.topic.clone() };
    let Ok(target) = pair.target_log.clone() else { return Ok(None) };
    let source = pair.source_log.clone().unwrap_or_default();
    // A source that has lost its topic starts afresh, whatever became of the old one.
    let forward = pair.map.as_ref().filter(|_| pair.source_log.is_ok() && pair.last_run().is_some());
    let back = back.filter(|back| source.is_of(back.target_id) && target.is_of(back.source_id));
    let earlier = mirror.map.state().equal_at_failback(&route, target.id).filter(|it| source.is_of(it.source_id));
    let ended = earlier.filter(|it| !it.goes_on && pair.source_log.is_ok()).map(|it| it.until);
    let shifted = forward.into_iter().chain(back).filter_map(PartitionMap::lowest_shifted).chain(ended).min();

    let mirrored = forward.and_then(PartitionMap::copies_end).map(|end| end.min(diverged.unwrap_or(end)));
    let restored =
        back.filter(|it| it.kept_offsets.is_some()).and_then(|it| it.runs.last()).map(|run| run.target_end());
    let from = mirrored.max(restored).unwrap_or(0).max(target.start).min(source.end);
    let found = first_difference(mirror, pair, [&source, &target], kind, from..shifted.unwrap_or(i64::MAX)).await?;
    let can_be_filled =
        source.start == source.end || kind.is_compacted || check_markers(&(source.end..target.start)).is_ok();
    Ok(Some(Agreement {
        until: found,
        is_source_behind: shifted.is_none() && found >= source.end && can_be_filled,
        is_target_behind: shifted.is_none() && found >= target.end,
    }))
}

/// Or else where the range or the shorter log ends. Past the maps lie only the copies of a worker that died, so it is soon found.
async fn first_difference(
    mirror: &FlowAdmin,
    pair: &PartitionPair,
    [source, target]: [&PartitionLog; 2],
    kind: TopicKind,
    Range { start: mut from, end }: Range<i64>,
) -> Result<i64, Error> {
    let mut end = end.min(source.end).min(target.end);
    // What an open transaction holds has not been copied, so the other log cannot have it.
    for (client, partition) in [(&mirror.source, &pair.source), (&mirror.target, &pair.target)] {
        if from < end {
            let mut stable = describe_logs(client, [partition.clone()], Isolation::ReadCommitted).await?;
            end = stable.remove(partition).transpose()?.map_or(end, |log| end.min(log.end.max(from)));
        }
    }
    let (transforms, mut authors) = (mirror.transforms(&pair.source), Authors::default());
    authors.learn(mirror.map.state().origins(), &pair.target, target.id);
    let mut originals = RecordCursor::new(&mirror.source_reader, &pair.source, mirror.isolation(), source.start);
    let copies = RecordCursor::new(&mirror.target, &pair.target, Isolation::ReadCommitted, target.start);
    let mut copies = copies.recognising(authors, source.id);
    while from < end {
        let (original, copy) = (originals.first_in(from..end).await?, copies.first_in(from..end).await?);
        let Some(offset) = original.iter().chain(&copy).map(|record| record.offset).min() else { break };
        let next_copy = copy.map(|record| record.offset).filter(|_| kind.is_compacted);
        let agrees = match [original, copy].map(|record| record.filter(|it| it.offset == offset)) {
            [Some(original), Some(copy)] => {
                Expected::of(original, transforms.as_ref()).mismatch(&copy, !kind.restamps).is_none()
            }
            // Copies are made in order, so before one of them only the target's cleaner leaves an offset empty.
            [Some(original), None] => {
                original.fields().is_ok_and(|it| is_filler_tombstone(&it))
                    || next_copy.is_some_and(|offset| copies.author(offset) == RecordAuthor::Counterpart)
            }
            // Filler, or the source has deleted its original since.
            [None, _] => copies.author(offset) == RecordAuthor::Counterpart,
        };
        if !agrees {
            return Ok(offset);
        }
        from = offset + 1;
    }
    Ok(end)
}
