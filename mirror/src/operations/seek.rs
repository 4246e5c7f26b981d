//! `tain seek`: orders the mirror to go on from another place in the source.
//!
//! The order is a record in the map topic. Whichever task owns the partition obeys it once, now or
//! when it next starts, and then names it in the partition's map.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{ErrorCode, LogRecord, Metadata, TopicPartition};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::admin::{
    CommandError, CommandLock, FlowAdmin, POLL, PartitionLog, describe_logs, now, partitions_of, unknown,
};
use super::equal_offsets::{failback_end, keeps_offsets};
use crate::flow::GIVE_UP_EQUAL_OFFSETS;
use crate::state::map::{Key, Route, Seek};
use crate::state::{EpochEnds, epoch_of};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SeekPlace {
    Offset(i64),
    Earliest,
    Latest,
    /// The first record stamped at or after this many milliseconds since 1970.
    Time(i64),
    /// That group's commits on the source.
    Group(String),
}

pub struct SeekRequest {
    pub topic: String,
    /// `None` means all.
    pub partition: Option<i32>,
    pub to: SeekPlace,
    pub dry_run: bool,
    /// How long to wait for the mirror to obey.
    pub timeout: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SeekOrder {
    #[serde(flatten)]
    pub partition: TopicPartition,
    /// Where the map ended before.
    pub copied_to: Option<i64>,
    /// The next source offset to copy.
    pub offset: i64,
    pub state: SeekState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SeekState {
    /// In a dry run.
    Planned,
    /// No task has obeyed it yet.
    Recorded,
    /// It waits for a failback.
    FailedOver,
    Obeyed,
    /// Another command has ordered otherwise, before any task obeyed this one.
    Replaced,
}

pub async fn seek(mirror: &FlowAdmin, request: &SeekRequest) -> Result<Vec<SeekOrder>, CommandError> {
    let id = Uuid::new_v4();
    let mut orders =
        CommandLock::around(mirror, "seek", request.dry_run, async |lock| order(mirror, lock, request, id).await)
            .await?;
    if !request.dry_run {
        await_obedience(mirror, &mut orders, id, request.timeout).await;
    }
    Ok(orders)
}

async fn order(
    mirror: &FlowAdmin,
    lock: &CommandLock<'_>,
    request: &SeekRequest,
    id: Uuid,
) -> Result<Vec<SeekOrder>, CommandError> {
    mirror.progress.begin("Finding the offsets", None);
    let listing = mirror.source.metadata(None).await?;
    // Before the source's offsets, which a running mirror would overtake.
    let floors = kept_ends(mirror, &listing, &request.topic.as_str().into()).await?;
    let offsets = locate(mirror, request, &listing).await?;
    if let Some((partition, end)) = floors.iter().find(|(it, end)| offsets.get(it).is_some_and(|offset| offset < end)) {
        return Err(CommandError::BadRequest(format!(
            "{partition} cannot go back to offset {}: under tain.offsets=same a record is copied to its own offset, and \
             the copy ends at {end}. To copy records again, delete the copy, or {GIVE_UP_EQUAL_OFFSETS}",
            offsets[partition]
        )));
    }
    let order = |(partition, offset): (TopicPartition, i64)| {
        let copied_to = mirror.map.state().copied_to(&partition, listing.topic_id(&partition.topic));
        SeekOrder { partition, copied_to, offset, state: SeekState::Planned }
    };
    let orders: Vec<_> = offsets.into_iter().map(order).collect();
    if !request.dry_run {
        let record = |it: &SeekOrder| order_record(id, &it.partition, it.offset, &listing);
        mirror.ensure_map().await?;
        lock.hold().await?;
        mirror.map.write(&orders.iter().map(record).collect::<Vec<_>>()).await?;
    }
    Ok(orders)
}

/// Where the copies of those of `topic`'s partitions end that keep their offsets.
async fn kept_ends(
    mirror: &FlowAdmin,
    listing: &Metadata,
    topic: &Arc<str>,
) -> Result<BTreeMap<TopicPartition, i64>, CommandError> {
    let mut ends = BTreeMap::new();
    let Ok(target) = mirror.target_topic(topic) else { return Ok(ends) };
    let routes = partitions_of(listing, topic).map(|source| Route { source, target: target.clone() });
    let routes =
        Vec::from_iter(routes.filter(|route| keeps_offsets(&mirror.settings, topic, mirror.map.state().map(route))));
    if routes.is_empty() {
        return Ok(ends);
    }
    let logs =
        describe_logs(&mirror.target, routes.iter().map(Route::target_partition), Isolation::ReadUncommitted).await?;
    for route in routes {
        match logs[&route.target_partition()].clone() {
            Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {}
            Err(error) => return Err(error.into()),
            Ok(log) if failback_end(&mirror.map.state(), &route, log.id).is_some() => {}
            Ok(log) => _ = ends.insert(route.source, log.end),
        }
    }
    Ok(ends)
}

/// `listing` is the source's, from no later than when `offset` was found.
pub(crate) fn order_record(id: Uuid, partition: &TopicPartition, offset: i64, listing: &Metadata) -> LogRecord {
    let (topic_id, leader_epoch) = (listing.topic_id(&partition.topic), epoch_of(listing, partition));
    Key::Seek(partition.clone()).with(&Seek { id, offset, at: now(), topic_id, leader_epoch, is_new_topic: false })
}

async fn await_obedience(mirror: &FlowAdmin, orders: &mut [SeekOrder], id: Uuid, timeout: Duration) {
    mirror.progress.begin("Waiting for the mirror to obey", None);
    let began = Instant::now();
    loop {
        for order in orders.iter_mut().filter(|order| order.state != SeekState::Obeyed) {
            let state = mirror.map.state();
            order.state = if state.maps_from(&order.partition).any(|(_, map)| map.seek == Some(id)) {
                SeekState::Obeyed
            } else if state.seek(&order.partition).is_some_and(|latest| latest.id != id) {
                SeekState::Replaced
            } else if state.is_stopped(&order.partition.topic) {
                SeekState::FailedOver
            } else {
                SeekState::Recorded
            };
        }
        if began.elapsed() >= timeout || orders.iter().all(|order| order.state != SeekState::Recorded) {
            return;
        }
        sleep(POLL).await;
    }
}

async fn locate(
    mirror: &FlowAdmin,
    request: &SeekRequest,
    listing: &Metadata,
) -> Result<BTreeMap<TopicPartition, i64>, CommandError> {
    let (source, isolation) = (&mirror.source, mirror.isolation());
    let (topic, mirrored) = (Arc::from(&*request.topic), mirror.mirrored_topics(listing));
    if !mirrored.contains(&topic) {
        return Err(unknown("topic", &topic, &mirrored));
    }
    let partitions = choose(partitions_of(listing, &topic).collect(), request)?;
    let mut found = BTreeMap::new();
    match &request.to {
        SeekPlace::Time(millis) => {
            for (partition, listed) in source.list_offsets(&partitions, OffsetAt::Time(*millis), isolation).await {
                found.insert(partition, listed?.offset);
            }
        }
        SeekPlace::Group(group) => {
            let fetched = source.fetch_group_offsets(std::slice::from_ref(group)).await;
            let epoch_ends = EpochEnds::of_commits(source, &fetched).await?;
            for commits in fetched.into_values() {
                for (partition, commit) in commits?.into_iter().filter(|(it, _)| it.topic == topic) {
                    let state = mirror.map.state();
                    let known = state.groups().recognise(group, &partition, &commit);
                    let maps = state.maps_from(&partition).filter(|(_, map)| map.source_id == listing.topic_id(&topic));
                    let read_to = maps.map(|(_, map)| map.runs.read_to(&known)).fold(known.intact_to(), i64::min);
                    let offset = read_to.min(epoch_ends.resumes_at(&partition, &commit)?);
                    found.insert(partition, offset);
                }
            }
        }
        SeekPlace::Offset(_) | SeekPlace::Earliest | SeekPlace::Latest => {}
    }
    let logs = describe_logs(source, partitions, isolation).await?;
    logs.into_iter()
        .map(|(partition, log)| {
            let offset = offset_in(&partition, log?, &request.to, found.get(&partition).copied());
            Ok((partition, offset.map_err(CommandError::BadRequest)?))
        })
        .collect()
}

fn choose(mut partitions: Vec<TopicPartition>, request: &SeekRequest) -> Result<Vec<TopicPartition>, CommandError> {
    let (topic, count) = (&request.topic, partitions.len());
    partitions.retain(|it| request.partition.is_none_or(|wanted| wanted == it.partition));
    let fault = match (request.partition, &request.to) {
        (Some(wanted), _) if partitions.is_empty() => {
            let fault = format!("{topic} has no partition {wanted}; it has {count}, numbered from 0");
            return Err(CommandError::Unknown(fault));
        }
        (None, SeekPlace::Offset(_)) if count > 1 => {
            format!("an offset belongs to one partition, and {topic} has {count}; add --partition")
        }
        _ => return Ok(partitions),
    };
    Err(CommandError::BadRequest(fault))
}

/// `found` is what the source gave for a time or a group.
fn offset_in(
    partition: &TopicPartition,
    log: PartitionLog,
    place: &SeekPlace,
    found: Option<i64>,
) -> Result<i64, String> {
    let PartitionLog { start, end, .. } = log;
    let offset = match place {
        SeekPlace::Offset(offset) => *offset,
        SeekPlace::Earliest => start,
        SeekPlace::Latest => end,
        SeekPlace::Time(_) => found.filter(|offset| *offset >= 0).unwrap_or(end).clamp(start, end),
        // An old group's commit may have outlived its records.
        SeekPlace::Group(group) => found
            .ok_or_else(|| format!("group {group} has no commit on {partition}; name another group, or a --partition"))?
            .max(start),
    };
    if (start..=end).contains(&offset) {
        Ok(offset)
    } else {
        Err(format!("offset {offset} is outside {partition}, which starts at {start} and ends at {end}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_never_lies_outside_the_log() {
        let log = PartitionLog { id: None, start: 10, end: 20 };
        let at = |place, found| offset_in(&TopicPartition::new("t", 0), log, &place, found);
        assert_eq!([at(SeekPlace::Earliest, None), at(SeekPlace::Latest, None)], [Ok(10), Ok(20)]);
        assert_eq!([at(SeekPlace::Time(5), Some(12)), at(SeekPlace::Time(5), Some(-1))], [Ok(12), Ok(20)]);
        assert_eq!(at(SeekPlace::Group("g".into()), Some(3)), Ok(10));
        assert!(at(SeekPlace::Group("g".into()), None).unwrap_err().contains("no commit on t-0"));
        for outside in [9, 21] {
            assert!(at(SeekPlace::Offset(outside), None).unwrap_err().contains("starts at 10 and ends at 20"));
        }
    }
}
