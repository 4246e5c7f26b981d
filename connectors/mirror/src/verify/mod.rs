//! `tain verify`: compares the source's records with their copies.

mod compare;
mod cursor;
mod expected;
mod report;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::Plan;
use tain_kafka::admin::{ConfigEntry, Outcomes};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, TopicPartition};
use tokio::time::{Instant, sleep};

use self::compare::{Comparison, Rules};
use self::cursor::Cursor;
use self::expected::Transforms;
pub use self::report::{Difference, Field, PartitionReport, Tally};
use crate::command::{
    CommandError, Log, Logs, Mirror, POLL, describe_logs, is_copied, is_stopped, partitions_of, pick,
};
use crate::offset_map::{PartitionMap, Route};

/// Each holds a fetch of 1 MiB and one opened batch of either log.
const PARTITIONS_AT_ONCE: usize = 8;
const PROGRESS_STEP: i64 = 1000;

pub struct Request {
    /// Names or patterns; none means every topic of the flow.
    pub topics: Vec<String>,
    /// How long a live mirror gets to copy what the source holds at the start.
    pub timeout: Duration,
}

type Configs = Outcomes<Arc<str>, BTreeMap<String, ConfigEntry>>;

/// Both clusters as the comparison begins. Later records are not its business.
struct Start {
    /// The target topic of each source topic.
    routes: BTreeMap<Arc<str>, Result<Arc<str>, String>>,
    source: Logs,
    target: Logs,
    source_configs: Configs,
    target_configs: Configs,
}

pub async fn verify(mirror: Arc<Mirror>, request: &Request) -> Result<Vec<PartitionReport>, CommandError> {
    mirror.progress.begin("Reading the offset map", None);
    mirror.read_map().await?;
    let mut start = Start::take(&mirror, &request.topics).await?;
    start.await_copy(&mirror, request.timeout).await;
    start.describe_targets(&mirror).await?;
    let start = Arc::new(start);
    let total = start.source.values().flatten().map(|log| log.end.abs_diff(log.start)).sum();
    mirror.progress.begin("Comparing", Some(total));
    let check = |partition: &TopicPartition| tokio::spawn(check(mirror.clone(), start.clone(), partition.clone()));
    let checks = stream::iter(start.source.keys()).map(check).buffer_unordered(PARTITIONS_AT_ONCE);
    let reports: Result<Vec<_>, _> = checks.collect::<Vec<_>>().await.into_iter().collect();
    let mut reports = reports.map_err(|error| CommandError::Failed(error.to_string()))?;
    reports.sort_by(|left, right| left.source.cmp(&right.source));
    Ok(reports)
}

impl Start {
    async fn take(mirror: &Mirror, wanted: &[String]) -> Result<Self, CommandError> {
        let listing = mirror.source.metadata(None).await?;
        let mirrored = mirror.mirrored_topics(&listing);
        if mirrored.is_empty() {
            return Err(CommandError::Failed(format!("{} has no topic that the flow takes", mirror.source.alias())));
        }
        let topics = if wanted.is_empty() { mirrored } else { pick("topic", wanted, &mirrored)? };
        let routes: BTreeMap<_, _> = topics.iter().map(|topic| (topic.clone(), mirror.target_topic(topic))).collect();
        let partitions: Vec<_> = topics.iter().flat_map(|topic| partitions_of(&listing, topic)).collect();
        let copy = |it: &TopicPartition| Some(TopicPartition::new(routes[&it.topic].clone().ok()?, it.partition));
        // The target comes first, so that each copy before its end has an original before the source's.
        let target =
            describe_logs(&mirror.target, partitions.iter().filter_map(copy), Isolation::ReadCommitted).await?;
        let source = describe_logs(&mirror.source, partitions, mirror.isolation()).await?;
        let source_configs = configs(&mirror.source, topics).await;
        Ok(Self { routes, source, target, source_configs, target_configs: Configs::new() })
    }

    /// With copies and no map, another mirror is at work, and there is no telling how far it has got.
    async fn await_copy(&self, mirror: &Mirror, timeout: Duration) {
        let has_copies = self.target.values().flatten().any(|log| log.end > 0);
        let is_on_its_way = |(partition, log): (&TopicPartition, &Result<Log, Error>)| {
            let state = mirror.map.state();
            log.as_ref().is_ok_and(|log| !is_copied(&state, partition, log)) && !is_stopped(&state, &partition.topic)
        };
        if has_copies && mirror.map.absence().is_some() {
            return;
        }
        mirror.progress.begin("Waiting for the mirror to catch up", None);
        let began = Instant::now();
        while began.elapsed() < timeout && self.source.iter().any(is_on_its_way) {
            sleep(POLL).await;
        }
    }

    /// The mirror may have created target partitions during the wait. They held nothing at the start.
    async fn describe_targets(&mut self, mirror: &Mirror) -> Result<(), Error> {
        let missing = self.target.iter().filter(|(_, log)| log.is_err()).map(|(partition, _)| partition.clone());
        for (partition, log) in describe_logs(&mirror.target, missing, Isolation::ReadCommitted).await? {
            self.target.insert(partition, log.map(|log| Log { end: log.start, ..log }));
        }
        self.target_configs = configs(&mirror.target, self.routes.values().flatten().cloned().collect()).await;
        Ok(())
    }

    fn rules(&self, mirror: &Mirror, Route { source, target }: &Route) -> Result<Rules, Error> {
        let has = |configs: &Configs, topic: &Arc<str>, key, word| {
            let value = configs[topic].as_ref().map_err(Clone::clone)?.get(key).and_then(|entry| entry.value.as_ref());
            Ok::<_, Error>(value.is_some_and(|value| value.contains(word)))
        };
        let unchanged = matches!(mirror.plan(&source.topic), Ok(Plan::Unchanged { .. }));
        Ok(Rules {
            source_compacted: has(&self.source_configs, &source.topic, "cleanup.policy", "compact")?,
            target_compacted: has(&self.target_configs, target, "cleanup.policy", "compact")?,
            target_restamps: has(&self.target_configs, target, "message.timestamp.type", "LogAppendTime")?,
            transforms: (!unchanged).then(|| Transforms {
                pipeline: mirror.pipeline.clone(),
                topic: mirror.flow().remote_topic(&source.topic),
                partition: source.partition,
            }),
        })
    }
}

async fn configs(client: &Client, topics: BTreeSet<Arc<str>>) -> Configs {
    client.describe_topic_configs(&Vec::from_iter(topics)).await
}

async fn check(mirror: Arc<Mirror>, start: Arc<Start>, source: TopicPartition) -> PartitionReport {
    let (target, mut tally) = (start.routes[&source.topic].clone(), Tally::default());
    let outcome = match target.clone() {
        Ok(target) => {
            let route = Route { source: source.clone(), target };
            compare(&mirror, &start, &route, &mut tally).await.map_err(|error| error.to_string())
        }
        Err(reason) => Err(reason),
    };
    PartitionReport { source, target_topic: target.ok(), tally, error: outcome.err() }
}

async fn compare(mirror: &Mirror, start: &Start, route: &Route, tally: &mut Tally) -> Result<(), Error> {
    let copy = TopicPartition::new(route.target.clone(), route.source.partition);
    let (source, target) = (start.source[&route.source].clone()?, start.target[&copy].clone()?);
    let is_current = |map: &&PartitionMap| source.is_of(map.source_id) && target.is_of(map.target_id);
    let map = mirror.map.state().map(route).filter(is_current).cloned().unwrap_or_default();
    let mut shown = source.start;
    let mut reached = |offset: i64| {
        if offset - shown >= PROGRESS_STEP || offset == source.end {
            mirror.progress.advance(offset.abs_diff(std::mem::replace(&mut shown, offset)));
        }
    };
    let mut comparison = Comparison {
        source: Cursor::new(&mirror.source_reader, &route.source, mirror.isolation(), source.start),
        target: Cursor::new(&mirror.target, &copy, Isolation::ReadCommitted, target.start),
        rules: &start.rules(mirror, route)?,
        tally,
        reached: &mut reached,
    };
    let outcome = comparison.run(map.each_run(), source.end, target.end).await;
    reached(source.end);
    outcome
}
