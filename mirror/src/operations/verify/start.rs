//! Both clusters as a comparison begins. Later records are not its business.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_kafka::settings::Isolation;
use tain_kafka::{Error, ErrorCode, TopicPartition};
use tokio::time::{Instant, sleep};

use super::compare::ComparisonRules;
use super::direction::VerifiedDirection;
use super::equal_offsets::EqualOffsets;
use super::report::{Tally, VerifiedOffsets, VerifiedPartition};
use crate::flow::Side;
use crate::operations::admin::{
    CommandError, FlowAdmin, POLL, PartitionLog, PartitionLogs, RecordCursor, TopicKinds, describe_logs, is_copied,
    partitions_of, pick, topic_kinds,
};
use crate::operations::equal_offsets::{Equality, keeps_offsets};
use crate::state::map::{PartitionMap, Route};
use crate::state::origins::Origins;

pub(super) struct Start {
    /// The target topic of each source topic.
    routes: BTreeMap<Arc<str>, Result<Arc<str>, String>>,
    pub of_other_connectors: Vec<Arc<str>>,
    /// The source partitions that are compared only up to an open transaction, and the offset at which it begins.
    open_transactions: BTreeMap<TopicPartition, i64>,
    source: Cluster,
    target: Cluster,
}

struct Cluster {
    logs: PartitionLogs,
    kinds: TopicKinds,
    /// Read after the logs' ends, and so true of every record before them.
    origins: Origins,
}

/// The map by which a target partition was copied into its source.
struct ReverseMap {
    route: Route,
    map: PartitionMap,
    /// Otherwise a restore made it, and nothing beyond it is due.
    is_flow: bool,
}

impl Start {
    pub async fn take(mirror: &FlowAdmin, wanted: &[String]) -> Result<Self, CommandError> {
        let mut listing = mirror.source.metadata(None).await?;
        // A listing leaves out what we may not describe.
        let mut by_name = mirror.source.metadata(Some(&mirror.unlisted_topics(&listing))).await?.topics;
        by_name.retain(|_, topic| topic.error.is_some_and(ErrorCode::is_authorization));
        listing.topics.extend(by_name);
        let mut mirrored = mirror.mirrored_topics(&listing);
        let is_named = |topic: &str| wanted.iter().any(|name| name.trim() == topic);
        mirrored.retain(|topic| !mirror.has_ended(topic) || is_named(topic));
        let others = mirror.topics_of_other_connectors();
        let of_other_connectors = Vec::from_iter(mirrored.extract_if(.., |it| others.contains(it) && !is_named(it)));
        if mirrored.is_empty() {
            return Err(CommandError::Failed(format!("{} has no topic that the flow takes", mirror.source.alias())));
        }
        let topics = if wanted.is_empty() { mirrored } else { pick("topic", wanted, &mirrored)? };
        let routes: BTreeMap<_, _> = topics.iter().map(|topic| (topic.clone(), mirror.target_topic(topic))).collect();
        let partitions: Vec<_> = topics.iter().flat_map(|topic| partitions_of(&listing, topic)).collect();
        let copy = |it: &TopicPartition| Some(TopicPartition::new(routes[&it.topic].clone().ok()?, it.partition));
        // The target comes first, so that each copy before its end has an original before the source's.
        let copies =
            describe_logs(&mirror.target, partitions.iter().filter_map(copy), Isolation::ReadCommitted).await?;
        // Committed records may lie behind an open transaction, so these ends are high watermarks.
        let logs = describe_logs(&mirror.source, partitions, Isolation::ReadUncommitted).await?;
        let kinds = topic_kinds(&mirror.source, topics).await;
        let source = Cluster { logs, kinds, origins: mirror.origins(Side::Source).await? };
        let target = Cluster { logs: copies, kinds: TopicKinds::new(), origins: mirror.origins(Side::Target).await? };
        Ok(Self { routes, of_other_connectors, open_transactions: BTreeMap::new(), source, target })
    }

    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.source.logs.keys()
    }

    /// Waits for the transactions that were open at the start. The comparison ends where one still is.
    pub async fn await_transactions(&mut self, mirror: &FlowAdmin, deadline: Instant) -> Result<(), Error> {
        let logs = &mut self.source.logs;
        let mut open = Vec::from_iter(logs.iter().filter(|(_, log)| log.is_ok()).map(|(it, _)| it.clone()));
        loop {
            let mut stable = describe_logs(&mirror.source, open, mirror.isolation()).await?;
            stable.retain(|it, now| !matches!((now, &logs[it]), (Ok(now), Ok(then)) if now.end >= then.end));
            if stable.is_empty() || Instant::now() >= deadline {
                for (partition, log) in stable {
                    self.open_transactions.extend(log.iter().map(|log| (partition.clone(), log.end)));
                    logs.insert(partition, log);
                }
                return Ok(());
            }
            mirror.progress.begin("Waiting for open transactions to end", None);
            open = stable.into_keys().collect();
            sleep(POLL).await;
        }
    }

    /// Why the comparison of `source` stops short of its end.
    pub fn shortfall(&self, source: &TopicPartition) -> Option<String> {
        let offset = self.open_transactions.get(source)?;
        Some(format!("a transaction has been open at offset {offset} all along, and no record after it can be copied"))
    }

    /// With copies and no map, another mirror is at work, and there is no telling how far it has got.
    pub async fn await_copy(&self, mirror: &FlowAdmin, deadline: Instant) {
        let has_copies = self.target.logs.values().flatten().any(|log| log.end > 0);
        let is_on_its_way = |(partition, log): (&TopicPartition, &Result<PartitionLog, Error>)| {
            let is_behind = |log: &PartitionLog| {
                let state = mirror.map.state();
                !is_copied(&state, partition, log) && !state.is_stopped(&partition.topic)
            };
            log.as_ref().is_ok_and(is_behind) || self.is_coming_back(partition) == Some(true)
        };
        if has_copies && mirror.map.absence().is_some() {
            return;
        }
        mirror.progress.begin("Waiting for the mirror to catch up", None);
        while Instant::now() < deadline && self.source.logs.iter().any(is_on_its_way) {
            sleep(POLL).await;
        }
    }

    fn is_coming_back(&self, source: &TopicPartition) -> Option<bool> {
        let back = self.reverse_map(source)?;
        let log = self.target.logs.get(&back.route.source)?.as_ref().ok()?;
        Some(back.is_flow && back.map.runs.last().map_or(0, |last| last.source_end()).max(log.start) < log.end)
    }

    fn reverse_map(&self, source: &TopicPartition) -> Option<ReverseMap> {
        let copy = TopicPartition::new(self.routes[&source.topic].clone().ok()?, source.partition);
        let (origins, id) = (&self.source.origins, self.target.logs[&copy].as_ref().ok()?.id);
        let (route, map) = origins.opposite(source, id).filter(|(route, _)| route.source == copy)?;
        let inflows = origins.inflows(&source.topic, origins.listing.topic_id(&source.topic));
        Some(ReverseMap { route, map, is_flow: inflows.iter().any(|inflow| inflow.lineage.origin.is(id)) })
    }

    /// The mirror may have created target partitions during the wait. They held nothing at the start.
    pub async fn describe_targets(&mut self, mirror: &FlowAdmin) -> Result<(), Error> {
        let missing = self.target.logs.iter().filter(|(_, log)| log.is_err()).map(|(partition, _)| partition.clone());
        for (partition, log) in describe_logs(&mirror.target, missing, Isolation::ReadCommitted).await? {
            self.target.logs.insert(partition, log.map(|log| PartitionLog { end: log.start, ..log }));
        }
        self.target.kinds = topic_kinds(&mirror.target, self.routes.values().flatten().cloned().collect()).await;
        Ok(())
    }

    /// The comparison of `source` with its copy, and the opposite one if there is any.
    pub fn flows(
        &self,
        mirror: &FlowAdmin,
        source: &TopicPartition,
    ) -> Result<(VerifiedDirection, Option<VerifiedDirection>), Box<VerifiedPartition>> {
        let target = self.routes[&source.topic].clone();
        let route = target.clone().map(|target| Route { source: source.clone(), target });
        route.and_then(|route| self.ways_on(mirror, route).map_err(|error| error.to_string())).map_err(|error| {
            let unknown = VerifiedOffsets { state: Equality::Unknown, until: None };
            let offsets = mirror.settings.keeps_offsets(&source.topic).then_some(unknown);
            let (source, target_topic) = (source.clone(), target.ok());
            Box::new(VerifiedPartition { source, target_topic, tally: Tally::default(), error: Some(error), offsets })
        })
    }

    fn ways_on(
        &self,
        mirror: &FlowAdmin,
        route: Route,
    ) -> Result<(VerifiedDirection, Option<VerifiedDirection>), Error> {
        let (original, copy) = (route.source.clone(), route.target_partition());
        let (source, target) = (self.source.logs[&original].clone()?, self.target.logs[&copy].clone()?);
        let kinds = (self.source.kinds[&original.topic].clone()?, self.target.kinds[&copy.topic].clone()?);
        let is_current = |map: &&PartitionMap| source.is_of(map.source_id) && target.is_of(map.target_id);
        let map = mirror.map.state().map(&route).filter(is_current).cloned();
        let on_source = || {
            RecordCursor::new(&mirror.source_reader, &original, mirror.isolation(), source.start)
                .recognising(self.source.origins.authors_of(&original, source.id), target.id)
        };
        let plain = || RecordCursor::new(&mirror.target, &copy, Isolation::ReadCommitted, target.start);
        let on_target = || plain().recognising(self.target.origins.authors_of(&copy, target.id), source.id);
        let local_only = mirror.settings.local_only;
        let equal_offsets = keeps_offsets(&mirror.settings, &original.topic, map.as_ref())
            .then(|| EqualOffsets::of(&mirror.map.state(), &route, map.as_ref(), target.id));
        let there = VerifiedDirection {
            route,
            source: on_source(),
            // Without a map, copies bear no known producer and would pass for local records.
            target: if map.is_some() { on_target() } else { plain() },
            offsets: source.start..source.end,
            target_end: target.end,
            map: map.unwrap_or_default(),
            rules: ComparisonRules {
                source: kinds.0,
                target: kinds.1,
                local_only,
                transforms: mirror.transforms(&original),
                equal_offsets,
                is_reverse: false,
            },
        };
        // Only the opposite flow's own settings say what its transforms make of a record.
        let back = self.reverse_map(&original).filter(|back| !(back.is_flow && mirror.opposite_has_transforms()));
        let back = back.map(|ReverseMap { route, map, is_flow }| {
            let mapped = map.runs.first().zip(map.runs.last()).map_or(0..0, |(a, b)| a.scanned_from..b.source_end());
            let offsets = if is_flow { target.start..target.end } else { mapped.start.max(target.start)..mapped.end };
            let rules = ComparisonRules {
                source: kinds.1,
                target: kinds.0,
                local_only,
                transforms: None,
                equal_offsets: None,
                is_reverse: true,
            };
            VerifiedDirection {
                route,
                source: on_target(),
                target: on_source(),
                offsets,
                target_end: source.end,
                map,
                rules,
            }
        });
        Ok((there, back))
    }
}
