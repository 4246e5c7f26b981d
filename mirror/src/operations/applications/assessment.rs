//! Looks at whether the target's copies can be rolled back to a point. It writes nothing, and reads no changelog through.

use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition, epoch_millis};

use super::internal_logs::{InternalLog, InternalLogs, Store, first_local_record};
use crate::groups::applications::{PointOnTarget, shared_to};
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::StateDoubt;
use crate::state::map::{Guarantee, RecoveryPoint, Route};
use crate::topics::COMPACTION_LAG;

const COPY_AFRESH: &str = "while the source lives, delete that topic's copy, so that it is copied afresh";

/// An internal topic keeps its name.
pub(super) fn route_of(partition: &TopicPartition) -> Route {
    Route { source: partition.clone(), target: partition.topic.clone() }
}

/// Why the copies do not hold the point after all.
pub(super) async fn fault(
    mirror: &FlowAdmin,
    group: &str,
    found: &PointOnTarget,
    logs: &InternalLogs,
) -> Result<Option<StateDoubt>, Error> {
    let (target, partitions) = (mirror.target.alias(), || found.tables.keys().chain(found.unread.keys()));
    if let Some(changed) = partitions().find(|it| mirror.changes_keys_or_values(&it.topic)) {
        let cause = format!("the flow's transforms change the records of {}", changed.topic);
        return Ok(Some(StateDoubt::new(cause, "leave its internal topics out of the transforms with a predicate")));
    }
    if found.point.guarantee == Guarantee::ExactlyOnce && mirror.isolation() == Isolation::ReadUncommitted {
        let cause = "the flow copies aborted transactions too";
        return Ok(Some(StateDoubt::new(cause, "remove isolation.level=read_uncommitted, and copy its topics afresh")));
    }
    let listing = mirror.target.metadata(Some(&Vec::from_iter(found.point.topics.keys().cloned()))).await?;
    let mut lost = mirror.groups.translator.lost_copies.on_target(partitions().map(route_of), &listing).await;
    for partition in partitions() {
        let (route, unread) = (route_of(partition), found.unread.get(partition).map_or(&[][..], Vec::as_slice));
        let (lost_from, cut) =
            (lost.remove(&route).transpose()?.unwrap_or(i64::MAX), found.tables.get(partition).map(|it| it.end));
        let id = mirror.map.state().map(&route).and_then(|map| map.target_id);
        let holds = |InternalLog { log, .. }: &&InternalLog| {
            let needed_to = cut.or(unread.last().map(|last| last.end)).unwrap_or(0);
            log.is_of(id)
                && needed_to <= log.end.min(lost_from)
                && unread.first().is_none_or(|first| log.start <= first.start)
        };
        let Some(log) = logs.get(partition).filter(holds) else {
            let cause = format!("{target} has lost records of {partition} that its recovery point needs");
            return Ok(Some(StateDoubt::new(cause, "while the source lives, this ends once they are copied again")));
        };
        if let Some(offset) = first_stranger(mirror, group, log, cut.unwrap_or(0)).await? {
            let cause = format!(
                "{partition} on {target} holds a record at offset {offset} that is no copy of today's changelog"
            );
            return Ok(Some(StateDoubt::new(cause, COPY_AFRESH)));
        }
    }
    Ok(None)
}

/// One that the application wrote in a run on the target that no failback ended, or that is from before it was reset.
async fn first_stranger(mirror: &FlowAdmin, group: &str, log: &InternalLog, cut: i64) -> Result<Option<i64>, Error> {
    let (before_map, gaps) = {
        let state = mirror.map.state();
        let Some(map) = state.map(&route_of(&log.partition)).filter(|_| cut > 0) else { return Ok(None) };
        let shared_to = shared_to(&state, group, &log.partition, map);
        // Another mirror has copied what lies before a map that starts later in the source's log.
        let first = map.runs.first().filter(|first| first.scanned_from == 0 && shared_to.is_none());
        let gaps = map.foreign_gaps(shared_to.unwrap_or(0)).take_while(|gap| gap.start < cut);
        (first.map_or(0, |first| first.target), Vec::from_iter(gaps.map(|gap| gap.start..gap.end.min(cut))))
    };
    if log.first_timestamp(0..before_map).await?.is_some() {
        return Ok(Some(log.log.start));
    }
    first_local_record(mirror, &log.partition, log.log, gaps).await
}

/// Others may read or write an intermediate topic, so it is not rolled back. That is harmless only where the source has
/// nothing past the point, as after a planned move.
pub(super) async fn intermediate_past_point(
    mirror: &FlowAdmin,
    point: &RecoveryPoint,
    is_alive: bool,
) -> Option<StateDoubt> {
    let partitions = Vec::from_iter(
        point.prefixes().map(|(it, ..)| it).filter(|it| point.intermediates().any(|topic| *topic == it.topic)),
    );
    let ends = match is_alive {
        true => mirror.source_reader.list_offsets(&partitions, OffsetAt::Latest, Isolation::ReadUncommitted).await,
        false => Default::default(),
    };
    let has_more =
        |it: &&TopicPartition| ends.get(*it).and_then(|end| Some(end.as_ref().ok()?.offset)) != point.end(it);
    partitions.iter().find(has_more).map(|partition| intermediate(&partition.topic))
}

fn intermediate(topic: &str) -> StateDoubt {
    let cause =
        format!("it reads {topic}, which it also writes, so what it wrote there past its recovery point counts twice");
    StateDoubt::new(cause, "use repartition() in the place of that topic, or move it only with --drain")
}

/// What would spoil a rollback after a disaster, though there may be nothing to roll back now.
pub(super) fn risk(mirror: &FlowAdmin, point: &RecoveryPoint, logs: &InternalLogs) -> Option<StateDoubt> {
    if let Some(topic) = point.intermediates().next() {
        return Some(intermediate(topic));
    }
    logs.values().find_map(|log| match log.store()? {
        Store::Versioned => Some(versioned(log)),
        _ if log.spares(epoch_millis()) => None,
        _ => Some(StateDoubt::new(
            format!(
                "compaction on {} may take the values of {} that a rollback needs",
                mirror.target.alias(),
                log.partition.topic
            ),
            format!("leave sync.topic.configs.enabled on, or give that copy a {COMPACTION_LAG} of some hours"),
        )),
    })
}

pub(super) fn versioned(log: &InternalLog) -> StateDoubt {
    let cause =
        format!("{} keeps a history, as a versioned store does, which cannot be rolled back", log.partition.topic);
    StateDoubt::new(cause, "move it only with --drain, or reset the application after a disaster")
}

pub(super) fn compacted(log: &InternalLog) -> StateDoubt {
    let cause = format!("compaction may have taken values that {} had at the recovery point", log.partition);
    StateDoubt::new(cause, "some of its keys may count input twice; reset the application if that matters")
}
