//! Where a cluster's records came from, as its map topics tell.
//!
//! A flow registers each producer before its first batch. So maps that were read to their ends after
//! a batch was fetched know whether it is a copy, and of what, with no header and no opened batch.

mod authors;
mod map_topics;
mod maps;
mod readers;
mod scan;
mod unreadable;

use std::sync::Arc;

use tain_kafka::{LogRecord, Metadata, TopicId, TopicPartition};

pub(crate) use self::authors::{Authors, Echoes};
pub use self::map_topics::MapTopics;
pub(crate) use self::maps::ClusterMaps;
pub(crate) use self::readers::SharedReaders;
pub(crate) use self::scan::{Scan, Stretch};
pub(crate) use self::unreadable::{Unreadable, UnreadableMaps, add_restores};
use super::map::{Feed, Key, Lineage, MapError, MapState, MapTopic, PartitionMap, Route};
use crate::flow::{agree, differ};

/// The map topics of one cluster, each read to its end after `listing` was taken. They are still
/// followed, so an answer may be newer than that.
#[derive(Clone)]
pub struct Origins {
    pub listing: Arc<Metadata>,
    /// The maps that could not be read to their ends.
    pub unreadable: UnreadableMaps,
    maps: Vec<Arc<MapTopic>>,
}

/// One flow's way into a topic.
#[derive(Clone, Debug)]
pub(crate) struct Inflow {
    /// The name of the flow's map topic.
    pub map: Arc<str>,
    pub lineage: Lineage,
    /// Its copies bear no producer id.
    pub anonymous: bool,
}

impl Origins {
    /// Fails if a map that `is_needed` picks by its name is out of reach for now.
    pub(crate) fn require(self, is_needed: impl Fn(&str) -> bool) -> Result<Self, MapError> {
        let outage = self.unreadable.iter().filter(|(map, _)| is_needed(map)).find_map(|(_, it)| it.outage()).cloned();
        outage.map_or(Ok(self), Err)
    }

    pub(crate) fn maps(&self) -> &[Arc<MapTopic>] {
        &self.maps
    }

    pub(crate) fn has_map(&self, name: &str) -> bool {
        self.maps.iter().any(|map| map.name() == name && map.is_present())
    }

    pub fn authors(&self, partition: &TopicPartition) -> Authors {
        self.authors_of(partition, self.listing.topic_id(&partition.topic))
    }

    /// For a caller who knows which topic of that name it reads.
    pub(crate) fn authors_of(&self, partition: &TopicPartition, id: Option<TopicId>) -> Authors {
        let mut authors = Authors::default();
        self.maps.iter().for_each(|map| authors.learn(map.state().origins(), partition, id));
        authors
    }

    /// Only those whom the map of that name has registered.
    pub(crate) fn authors_in(&self, name: &str, partition: &TopicPartition, id: Option<TopicId>) -> Authors {
        let mut authors = Authors::default();
        let named = self.maps.iter().filter(|map| map.name() == name);
        named.for_each(|map| authors.learn(map.state().origins(), partition, id));
        authors
    }

    /// The map of the flow that copies the topic `original` into `partition`.
    pub fn opposite(&self, partition: &TopicPartition, original: Option<TopicId>) -> Option<(Route, PartitionMap)> {
        self.maps.iter().find_map(|topic| {
            let state = topic.state();
            let (route, map) =
                self.maps_into(&state, partition).into_iter().find(|(_, map)| agree(map.source_id, original))?;
            Some((route, map.clone()))
        })
    }

    /// Every flow's map of its copies in `partition`, and the topic that holds it.
    pub(crate) fn maps_of(&self, partition: &TopicPartition) -> Vec<(Arc<MapTopic>, Route, PartitionMap)> {
        let mut found = Vec::new();
        for topic in &self.maps {
            let state = topic.state();
            let maps = self.maps_into(&state, partition).into_iter();
            found.extend(maps.map(|(route, map)| (topic.clone(), route, map.clone())));
        }
        found
    }

    /// How many records of `partition`, from `offset` on, are mapped copies of the topic `original`.
    pub fn echoes_from(&self, partition: &TopicPartition, original: Option<TopicId>, offset: i64) -> i64 {
        self.count(partition, offset, |map| agree(map.source_id, original))
    }

    /// How many records of `partition`, from `offset` on, are mapped copies of anything.
    pub fn copies_from(&self, partition: &TopicPartition, offset: i64) -> i64 {
        self.count(partition, offset, |_| true)
    }

    fn count(&self, partition: &TopicPartition, offset: i64, counts: impl Fn(&PartitionMap) -> bool) -> i64 {
        let within = |state: &MapState| -> i64 {
            let maps = self.maps_into(state, partition).into_iter().filter(|(_, map)| counts(map));
            maps.map(|(_, map)| map.copies_from(offset)).sum()
        };
        self.maps.iter().map(|topic| within(&topic.state())).sum()
    }

    fn maps_into<'a>(&self, state: &'a MapState, partition: &TopicPartition) -> Vec<(Route, &'a PartitionMap)> {
        let mut topics: Vec<_> = state.origins().writers_of(partition).map(|it| it.source_topic).collect();
        topics.dedup();
        let map_of = |topic: &Arc<str>| {
            let source = TopicPartition::new(topic.clone(), partition.partition);
            let route = Route { source, target: partition.topic.clone() };
            let map = state.map(&route).filter(|map| !differ(map.target_id, self.listing.topic_id(&route.target)))?;
            Some((route, map))
        };
        topics.into_iter().filter_map(map_of).collect()
    }

    /// Leaves out the flows that have ended, and those that fed an earlier topic of that name.
    pub(crate) fn inflows(&self, topic: &Arc<str>, id: Option<TopicId>) -> Vec<Inflow> {
        let mut inflows = Vec::new();
        for map in &self.maps {
            let state = map.state();
            for lineage in state.origins().lineages_of(topic).filter(|it| !it.ended && !differ(it.target_id, id)) {
                let feed = Feed { topic: lineage.origin.topic.clone(), target: topic.clone() };
                let anonymous = state.origins().is_anonymous(&feed);
                inflows.push(Inflow { map: map.partition().topic.clone(), lineage: lineage.clone(), anonymous });
            }
        }
        inflows
    }
}

/// The records that say that the flow no longer copies the feeds that `is_over` picks.
pub(crate) fn endings(state: &MapState, is_over: impl Fn(&Feed, &Lineage) -> bool) -> Vec<LogRecord> {
    let over = state.origins().lineages().filter(|(feed, lineage)| !lineage.ended && is_over(feed, lineage));
    over.map(|(feed, lineage)| Key::Origin(feed).with(&Lineage { ended: true, ..lineage.clone() })).collect()
}
