//! Source partitions beside their copies: both logs, and the map that joins them.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};

use super::census::Census;
use super::scope::Topics;
use crate::command::{Log, Logs, Mirror, describe_logs, is_stopped, partitions_of};
use crate::offset_map::{PartitionMap, Route};

pub(super) struct Pair {
    pub source: TopicPartition,
    pub target: TopicPartition,
    pub source_log: Result<Log, Error>,
    pub target_log: Result<Log, Error>,
    /// `None` where Tain has copied nothing.
    pub map: Option<PartitionMap>,
    /// No task is copying, and the last one stored all that it had copied.
    pub is_final: bool,
}

/// The routes of `topics`, as far as each partition has one target.
pub(super) fn routes_of(mirror: &Mirror, census: &Census<'_>, topics: &Topics) -> BTreeSet<Route> {
    let state = mirror.map.state();
    let mapped = state.maps().map(|(route, _)| route).filter(|route| topics.contains(&route.source.topic));
    let mut routes: BTreeSet<_> = mapped.filter(|route| !route.target.is_empty()).cloned().collect();
    for topic in topics {
        let Ok(target) = mirror.target_topic(topic) else { continue };
        routes.extend(partitions_of(&census.listing, topic).map(|source| Route { source, target: target.clone() }));
    }
    routes
}

pub(super) fn target_of(route: &Route) -> TopicPartition {
    TopicPartition::new(route.target.clone(), route.source.partition)
}

/// The ends are high watermarks: an open transaction's records may yet have to be copied.
pub(super) async fn pairs(mirror: &Mirror, outage: Option<&Error>, routes: &BTreeSet<Route>) -> Result<Vec<Pair>, Error> {
    let sources = || routes.iter().map(|route| route.source.clone());
    let source_logs = match outage {
        Some(error) => Err(error.clone()),
        None => mirror.groups.patiently(describe_logs(&mirror.source, sources(), Isolation::ReadUncommitted)).await,
    };
    let source_logs: Logs = source_logs.unwrap_or_else(|error| sources().map(|it| (it, Err(error.clone()))).collect());
    let target_logs = describe_logs(&mirror.target, routes.iter().map(target_of), Isolation::ReadUncommitted).await?;
    let state = mirror.map.state();
    let pair = |route: &Route| Pair {
        source: route.source.clone(),
        target: target_of(route),
        source_log: source_logs[&route.source].clone(),
        target_log: target_logs[&target_of(route)].clone(),
        map: state.map(route).cloned(),
        is_final: is_stopped(&state, &route.source.topic) && state.claim(route).is_none_or(|claim| claim.released),
    };
    Ok(routes.iter().map(pair).collect())
}

/// For each source partition whose log no longer holds all that was copied from it, where the loss begins.
/// A broker that lost its newest writes in a crash gives their offsets to other records, under a later epoch.
pub(super) async fn divergences(mirror: &Mirror, pairs: &[Pair]) -> Result<BTreeMap<TopicPartition, i64>, Error> {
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
