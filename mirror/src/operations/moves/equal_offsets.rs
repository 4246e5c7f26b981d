//! How far the two logs of a route that has kept its offsets are still equal, once applications have run on the target.

use serde::{Deserialize, Serialize};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};

use super::pairs::PartitionPair;
use crate::operations::admin::{
    Expected, FlowAdmin, PartitionLog, RecordAuthor, RecordCursor, RecordSource, TopicKind,
};
use crate::state::map::{PartitionMap, Route};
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

/// `None` unless the route has kept its offsets so far. `diverged` is where the source has lost what was copied, and
/// `back` is the map of a restore.
pub(crate) async fn agreement(
    mirror: &FlowAdmin,
    pair: &PartitionPair,
    kind: TopicKind,
    diverged: Option<i64>,
    back: Option<&PartitionMap>,
) -> Result<Option<Agreement>, Error> {
    let route = Route { source: pair.source.clone(), target: pair.target.topic.clone() };
    let Ok(target) = pair.target_log.clone() else { return Ok(None) };
    let has_ended = mirror.map.state().equal_at_failback(&route, target.id).is_some_and(|it| !it.goes_on);
    if has_ended || !pair.map.as_ref().is_some_and(|map| map.kept_offsets.is_some() && target.is_of(map.target_id)) {
        return Ok(None);
    }
    let source = pair.source_log.clone().unwrap_or_default();
    let mirrored = pair.last_run().filter(|_| pair.source_log.is_ok()).map(|run| run.target_end());
    let is_current = |back: &&PartitionMap| source.is_of(back.target_id) && target.is_of(back.source_id);
    let restored = back.filter(is_current).filter(|it| it.kept_offsets.is_some()).and_then(|it| it.runs.last());
    let known_to = mirrored.map(|end| end.min(diverged.unwrap_or(end))).max(restored.map(|run| run.target_end()));
    let from = known_to.unwrap_or(0).max(target.start).min(source.end);
    let until = first_difference(mirror, pair, [&source, &target], kind, from).await?;
    // A restore pads an empty log, but has no cheap filler for what the target has deleted behind records.
    let can_be_filled = source.start == source.end || target.start <= source.end;
    Ok(Some(Agreement {
        until,
        is_source_behind: until >= source.end && can_be_filled,
        is_target_behind: until >= target.end,
    }))
}

/// Or else where the shorter log ends. Past the maps lie only the copies of a worker that died, so it is soon found.
async fn first_difference(
    mirror: &FlowAdmin,
    pair: &PartitionPair,
    [source, target]: [&PartitionLog; 2],
    kind: TopicKind,
    mut from: i64,
) -> Result<i64, Error> {
    let (end, transforms, mut authors) =
        (source.end.min(target.end), mirror.transforms(&pair.source), Authors::default());
    authors.learn(mirror.map.state().origins(), &pair.target, target.id);
    let mut originals = RecordCursor::new(&mirror.source_reader, &pair.source, mirror.isolation(), source.start);
    let copies = RecordCursor::new(&mirror.target, &pair.target, Isolation::ReadCommitted, target.start);
    let mut copies = copies.recognising(authors, pair.map.as_ref().and_then(|map| map.source_id));
    while from < end {
        let (original, copy) = (originals.first_in(from..end).await?, copies.first_in(from..end).await?);
        let Some(offset) = original.iter().chain(&copy).map(|record| record.offset).min() else { break };
        let agrees = match [original, copy].map(|record| record.filter(|it| it.offset == offset)) {
            [Some(original), Some(copy)] => {
                Expected::of(original, transforms.as_ref()).mismatch(&copy, !kind.restamps).is_none()
            }
            [Some(_), None] => false,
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
