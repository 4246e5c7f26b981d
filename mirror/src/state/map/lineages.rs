//! The records that say where a target topic's records come from, and which producers wrote them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::batch::Producer;
use tain_kafka::{Metadata, TopicId, TopicPartition};

use super::contents::put;
use super::records::{Key, Route};
use crate::flow::agree;

/// A topic that records were copied from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    /// The cluster's id. An alias means nothing to another deployment.
    pub cluster: Arc<str>,
    pub topic: Arc<str>,
    pub id: Option<TopicId>,
}

impl Origin {
    pub fn of(topic: &Arc<str>, listing: &Metadata) -> Self {
        Self { cluster: listing.cluster_id.as_str().into(), topic: topic.clone(), id: listing.topic_id(topic) }
    }

    /// Two topics without ids are not known to be one.
    pub fn is(&self, id: Option<TopicId>) -> bool {
        agree(self.id, id)
    }
}

/// A source topic and the topic that it is copied to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feed {
    pub topic: Arc<str>,
    pub target: Arc<str>,
}

/// Written before the target topic is created or written, so that whoever lists it can learn its past.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// `None` until the topic exists.
    pub target_id: Option<TopicId>,
    pub origin: Origin,
    /// The origin's own origins, however many hops ago.
    pub upstream: BTreeSet<Origin>,
    /// Connectors with one source alias share a map topic, and each ends only its own.
    pub connector: String,
    /// The flow no longer selects the topic, or was run only once.
    pub ended: bool,
}

/// Written before a producer's first batch on a route. It holds for that id's later epochs too,
/// up to the next registration, so a partition that is opened again and again needs only one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    /// Of the claim under which it was written.
    pub round: u64,
    pub target_id: Option<TopicId>,
    pub origin: Origin,
    pub upstream: BTreeSet<Origin>,
    /// Where the target ended. All that the route writes from here on is under this registration or a later one.
    pub from: Option<i64>,
    /// Earlier offsets that may hold copies under no registered producer, such as Java's.
    pub unmarked: Option<Range<i64>>,
}

/// One registration, with what its key says.
#[derive(Clone, Copy, Debug)]
pub struct Registered<'a> {
    pub source_topic: &'a Arc<str>,
    pub producer: Producer,
    pub registration: &'a Registration,
}

impl Key {
    pub fn producer(route: &Route, Producer { id, epoch }: Producer) -> Self {
        Self::Producer { route: route.clone(), id, epoch }
    }
}

/// By source topic, producer id and epoch.
type Registrations = BTreeMap<(Arc<str>, i64, i16), Registration>;

/// Both kinds are kept by their target, which is how the flows that read that topic ask.
#[derive(Debug, Default)]
pub struct OriginRecords {
    lineages: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Lineage>>,
    registrations: BTreeMap<TopicPartition, Registrations>,
}

impl OriginRecords {
    pub fn lineage(&self, feed: &Feed) -> Option<&Lineage> {
        self.lineages.get(&feed.target)?.get(&feed.topic)
    }

    pub fn lineages(&self) -> impl Iterator<Item = (Feed, &Lineage)> {
        self.lineages.iter().flat_map(|(target, lineages)| {
            lineages.iter().map(|(topic, lineage)| (Feed { topic: topic.clone(), target: target.clone() }, lineage))
        })
    }

    pub fn lineages_of(&self, target: &str) -> impl Iterator<Item = &Lineage> {
        self.lineages.get(target).into_iter().flat_map(BTreeMap::values)
    }

    /// The topics that an origin or a producer is recorded for, some of them repeatedly.
    pub fn targets(&self) -> impl Iterator<Item = &Arc<str>> {
        self.lineages.keys().chain(self.registrations.keys().map(|partition| &partition.topic))
    }

    /// Those who may have written the target partition.
    pub fn writers_of(&self, target: &TopicPartition) -> impl Iterator<Item = Registered<'_>> + use<'_> {
        self.registrations.get(target).into_iter().flat_map(registered)
    }

    /// Every registration's route and producer.
    pub(super) fn producers(&self) -> impl Iterator<Item = (Route, Producer)> {
        self.registrations.iter().flat_map(|(target, registrations)| {
            registered(registrations).map(|Registered { source_topic, producer, .. }| {
                (
                    Route {
                        source: TopicPartition::new(source_topic.clone(), target.partition),
                        target: target.topic.clone(),
                    },
                    producer,
                )
            })
        })
    }

    pub fn writers_on<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = Registered<'a>> {
        self.writers_of(&route.target_partition()).filter(|it| *it.source_topic == route.source.topic)
    }

    pub fn latest_on<'a>(&'a self, route: &'a Route) -> Option<Registered<'a>> {
        self.writers_on(route).max_by_key(|it| it.registration.round)
    }

    /// Whether some partition of the feed is written with no producer id.
    pub fn is_anonymous(&self, feed: &Feed) -> bool {
        let partitions = self.registrations.range(TopicPartition::new(feed.target.clone(), 0)..);
        partitions.take_while(|(partition, _)| partition.topic == feed.target).any(|(_, registrations)| {
            let ours = registered(registrations).filter(|it| *it.source_topic == feed.topic);
            ours.max_by_key(|it| it.registration.round).is_some_and(|latest| latest.producer.id < 0)
        })
    }

    pub(super) fn put_lineage(&mut self, Feed { topic, target }: Feed, lineage: Option<Lineage>) {
        put_within(&mut self.lineages, target, topic, lineage);
    }

    pub(super) fn put_registration(&mut self, route: Route, producer: Producer, registration: Option<Registration>) {
        let (target, key) = (route.target_partition(), (route.source.topic, producer.id, producer.epoch));
        put_within(&mut self.registrations, target, key, registration);
    }
}

/// A tombstone leaves no trace of its target, as it does once it is compacted away.
fn put_within<T: Ord + Clone, K: Ord, V>(maps: &mut BTreeMap<T, BTreeMap<K, V>>, target: T, key: K, value: Option<V>) {
    let within = maps.entry(target.clone()).or_default();
    put(within, key, value);
    if within.is_empty() {
        maps.remove(&target);
    }
}

fn registered(registrations: &Registrations) -> impl Iterator<Item = Registered<'_>> {
    registrations.iter().map(|((source_topic, id, epoch), registration)| Registered {
        source_topic,
        producer: Producer { id: *id, epoch: *epoch },
        registration,
    })
}

impl Route {
    pub fn target_partition(&self) -> TopicPartition {
        TopicPartition::new(self.target.clone(), self.source.partition)
    }

    pub fn feed(&self) -> Feed {
        Feed { topic: self.source.topic.clone(), target: self.target.clone() }
    }
}
