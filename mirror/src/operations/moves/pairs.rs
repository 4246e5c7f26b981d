//! Source partitions beside their copies: both logs, and the map that joins them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_kafka::batch::Batches;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, LogReader, TopicPartition};

use super::inventory::FlowInventory;
use super::scope::TopicNames;
use crate::operations::admin::{FlowAdmin, PartitionLog, PartitionLogs, describe_logs, partitions_of};
use crate::state::map::{PartitionMap, Route};

const READS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct PartitionPair {
    pub source: TopicPartition,
    pub target: TopicPartition,
    pub source_log: Result<PartitionLog, Error>,
    pub target_log: Result<PartitionLog, Error>,
    /// `None` where Tain has copied nothing. It shows no copy that the target has lost.
    pub map: Option<PartitionMap>,
    /// Copying has stopped, and the map holds every copy.
    pub is_final: bool,
}

/// The pairs of those of `topics` that the flow copies.
pub async fn pairs_of<'a>(
    inventory: &FlowInventory<'_>,
    topics: impl Iterator<Item = &'a Arc<str>>,
) -> Result<Vec<PartitionPair>, Error> {
    let topics = topics.filter(|topic| inventory.topics.contains(*topic)).cloned().collect();
    let mirror = inventory.mirror();
    pairs(mirror, inventory.outage.as_ref(), &routes_of(mirror, inventory, &topics)).await
}

/// The routes of `topics`, as far as each partition has one target.
pub fn routes_of(mirror: &FlowAdmin, inventory: &FlowInventory<'_>, topics: &TopicNames) -> BTreeSet<Route> {
    let state = mirror.map.state();
    let mapped = state.maps().map(|(route, _)| route).filter(|route| topics.contains(&route.source.topic));
    // A copy under a former name is no longer the flow's, once there is one under today's.
    let is_former = |route: &Route| {
        let current = mirror.target_topic(&route.source.topic).map(|target| Route { target, ..route.clone() });
        current.is_ok_and(|current| current != *route && state.map(&current).is_some())
    };
    let mut routes: BTreeSet<_> =
        mapped.filter(|route| !route.target.is_empty() && !is_former(route)).cloned().collect();
    for topic in topics {
        let Ok(target) = mirror.target_topic(topic) else { continue };
        // A partition that was never opened has no map, and is lost whole with a dead source.
        let seen = state.observations().topics().get(topic).filter(|_| inventory.outage.is_some());
        let seen = (0..).take(seen.map_or(0, |it| it.ends.len())).map(|it| TopicPartition::new(topic.clone(), it));
        let partitions = partitions_of(&inventory.listing, topic).chain(seen);
        routes.extend(partitions.map(|source| Route { source, target: target.clone() }));
    }
    routes
}

/// The ends are high watermarks: an open transaction's records may yet have to be copied.
pub async fn pairs(
    mirror: &FlowAdmin,
    outage: Option<&Error>,
    routes: &BTreeSet<Route>,
) -> Result<Vec<PartitionPair>, Error> {
    let sources = || routes.iter().map(|route| route.source.clone());
    let source_logs = match outage {
        Some(error) => Err(error.clone()),
        None => {
            mirror.groups.context.patiently(describe_logs(&mirror.source, sources(), Isolation::ReadUncommitted)).await
        }
    };
    let source_logs: PartitionLogs =
        source_logs.unwrap_or_else(|error| sources().map(|it| (it, Err(error.clone()))).collect());
    let target_logs =
        describe_logs(&mirror.target, routes.iter().map(Route::target_partition), Isolation::ReadUncommitted).await?;
    let copies = Vec::from_iter(BTreeSet::from_iter(routes.iter().map(|route| route.target.clone())));
    let cuts = mirror
        .groups
        .translator
        .lost_copies
        .on_target(routes.clone(), &mirror.target.metadata(Some(&copies)).await?)
        .await;
    let pair = async |route: &Route| {
        let (source, target, mut map) =
            (route.source.clone(), route.target_partition(), mirror.map.state().map(route).cloned());
        let (source_log, mut target_log) = (source_logs[&source].clone(), target_logs[&target].clone());
        // No task takes lost copies out of the map while a mark stands, and others' records may have their offsets.
        match (&mut map, &target_log, cuts.get(route).cloned().transpose()) {
            (Some(map), Ok(log), Ok(cut)) if log.is_of(map.target_id) => map.runs.cut_target(cut.unwrap_or(log.end)),
            (_, Ok(_), Err(error)) => target_log = Err(error),
            _ => {}
        }
        let mut pair = PartitionPair { source, target, source_log, target_log, map, is_final: false };
        pair.is_final = is_final(mirror, route, &pair).await;
        pair
    };
    Ok(stream::iter(routes).map(pair).buffered(READS_AT_ONCE).collect().await)
}

/// A worker that dies has copied more than its stored map says. Such copies follow the map's end and bear
/// the claim's producer id. In any doubt the answer is no, which only costs exactness.
async fn is_final(mirror: &FlowAdmin, route: &Route, pair: &PartitionPair) -> bool {
    let stopped = mirror.map.state().is_stopped(&route.source.topic);
    let producer = mirror.map.state().claim(route).map(|claim| claim.producer_id).filter(|id| *id >= 0);
    let (true, Some(last), Ok(log)) = (stopped, pair.last_run(), &pair.target_log) else { return false };
    if log.end <= last.target_end() {
        return true;
    }
    let mut reader =
        LogReader::new(mirror.target.clone(), pair.target.clone(), last.target_end(), Isolation::ReadUncommitted);
    let (Some(producer), Ok(reply)) = (producer, reader.next_batches(Duration::ZERO).await) else { return false };
    Batches::new(&reply.batches)
        .all(|batch| batch.is_ok_and(|it| it.header.is_control() || it.header.producer.id != producer))
}

/// For each source partition whose log no longer holds all that was copied from it, where the loss begins.
/// A broker that lost its newest writes in a crash gives their offsets to other records, under a later epoch.
pub async fn divergences(mirror: &FlowAdmin, pairs: &[PartitionPair]) -> Result<BTreeMap<TopicPartition, i64>, Error> {
    let current = pairs.iter().filter_map(|pair| {
        let (map, log) = (pair.map.as_ref()?, pair.source_log.as_ref().ok()?);
        log.is_of(map.source_id).then_some((&pair.source, map, log))
    });
    let epochs = current.clone().filter_map(|(source, map, _)| Some((source.clone(), map.source_epoch?)));
    let mut epoch_ends = mirror.source.epoch_ends(&epochs.filter(|(_, epoch)| *epoch >= 0).collect()).await;
    let mut found = BTreeMap::new();
    for (source, map, log) in current {
        let epoch_end = epoch_ends.remove(source).transpose()?.flatten();
        let end = epoch_end.map_or(log.end, |end| end.offset.min(log.end));
        if map.runs.last().is_some_and(|last| end < last.source_end()) {
            found.insert(source.clone(), end);
        }
    }
    Ok(found)
}
