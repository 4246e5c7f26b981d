//! What stops a failback before it has moved a group.

use std::collections::BTreeSet;

use tain_kafka::TopicPartition;

use super::Stranded;
use super::conflicts::obstacle;
use super::diff::{BothFlows, PartitionDiff};
use crate::flow::some_of;
use crate::operations::admin::{CommandError, PartitionLog};
use crate::state::map::Route;

/// A late copy of a stranded record would land behind the newer values that were written on the target.
pub(super) fn require_choice(
    flows: BothFlows<'_>,
    diffs: &[PartitionDiff],
    choice: Option<Stranded>,
) -> Result<(), CommandError> {
    let has_local_records = |diff: &PartitionDiff| {
        let since = diff.pair.last_run().map_or(0, |last| last.target_end());
        let mut original = diff.back.iter().flat_map(|back| back.each_run()).filter(|run| run.len > 0);
        diff.left().is_some() || original.any(|run| run.source_end() > since)
    };
    let at_risk = diffs.iter().filter(|it| it.kind.is_compacted && it.stranded.is_some() && has_local_records(it));
    let unmendable = Vec::from_iter(at_risk.clone().filter_map(|it| Some((&it.pair.source, obstacle(flows, it)?))));
    let (partitions, remedy) = match (choice, unmendable.first()) {
        (None | Some(Stranded::Copy), Some((_, why))) => (
            some_of(unmendable.iter().map(|(partition, _)| partition)),
            format!("those cannot be written again, since {why}, so choose --stranded skip"),
        ),
        (None, None) => {
            (some_of(at_risk.map(|it| &it.pair.source)), "choose --stranded copy or --stranded skip".into())
        }
        _ => return Ok(()),
    };
    let (source, target) = (flows.mirror.source.alias(), flows.mirror.target.alias());
    if partitions.is_empty() {
        return Ok(());
    }
    Err(CommandError::BadRequest(format!(
        "nothing was changed: {partitions} is compacted, and records stranded on {source} could overwrite newer \
         values on {target}; {remedy}"
    )))
}

/// Whether this command may write the partition's records back.
pub(super) fn require_restorable(flows: BothFlows<'_>, diff: &PartitionDiff) -> Result<(), CommandError> {
    let (mirror, pair) = (flows.mirror, &diff.pair);
    let (source, target, copy) = (mirror.source.alias(), mirror.target.alias(), &pair.target);
    let state = mirror.map.state();
    let route = Route { source: pair.source.clone(), target: copy.topic.clone() };
    let lacks_id = [&pair.source_log, &pair.target_log].into_iter().flatten().any(|log| log.id.is_none());
    let is_anonymous = diff.forward().is_some() && state.claim(&route).is_some_and(|it| it.producer_id < 0);
    let was_copied = |log: &PartitionLog| {
        let first = TopicPartition::new(pair.source.topic.clone(), 0);
        state.maps_from(&first).any(|(_, map)| map.source_id == log.id)
    };
    // A restore begins its map while the log is still empty.
    let began_empty =
        |log: &PartitionLog| diff.back.iter().filter_map(|it| it.runs.first()).any(|it| it.target <= log.start);
    let fault = match &pair.source_log {
        _ if mirror.flow().source_read_only => format!("{source} has tain.read.only=true"),
        _ if diff.kind.is_compacted && flows.scope.unmarked.contains(&pair.source.topic) => format!(
            "{copy} is compacted and copied again, so what was left there could replace newer values. Leave it out with \
             --topics"
        ),
        _ if diff.forward().is_none() && flows.scope.unmarked.contains(&pair.source.topic) => {
            format!("the map does not cover {copy}, so fail the topic over first")
        }
        _ if lacks_id => format!("without topic ids (Kafka 2.8), the copies in {copy} cannot be recognised"),
        _ if is_anonymous => format!("{copy} was written without idempotence, so its copies cannot be recognised"),
        Ok(log) if log.start < log.end && !was_copied(log) && !began_empty(log) => format!(
            "{} on {source} holds unrelated records (offsets {} to {}): it is not the topic that was copied to \
             {target}. Delete it and name it with --topics, or leave it out",
            pair.source,
            log.start,
            log.end - 1,
        ),
        _ => return Ok(()),
    };
    Err(refused(&fault))
}

/// The reverse flow only goes on, so it must begin again on a new topic to bring what it has dropped.
pub(super) fn dropped_records(flows: BothFlows<'_>, diffs: &[PartitionDiff]) -> Option<String> {
    let topics = BTreeSet::from_iter(diffs.iter().filter(|it| it.dropped.is_some()).map(|it| &it.pair.source.topic));
    let (topics, source, target) = (some_of(topics), flows.mirror.source.alias(), flows.mirror.target.alias());
    (!topics.is_empty()).then(|| {
        format!(
            "{source} has lost its own records in {topics}, and under tain.copy=local the flow from {target} has \
             dropped their copies, so no group was moved. Stop every flow into {source}, delete the topic there if no \
             producer has written it since, run this again, and start the flows. Or fail back with --no-restore, \
             which leaves those records on {target}"
        )
    })
}

pub(super) fn refused(fault: &str) -> CommandError {
    CommandError::BadRequest(format!("cannot restore, and nothing was written: {fault}"))
}
