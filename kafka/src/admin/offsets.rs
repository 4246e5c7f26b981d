//! Finds where partitions start and end, and the offset of a time.

use std::ops::Range;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ApiKey, ListOffsetsRequest};

use super::Outcomes;
use super::routing::{Leader, Route};
use crate::connection::{Request, text};
use crate::partition::by_topic;
use crate::settings::Isolation;
use crate::{BrokerId, Client, Connection, Result, TopicPartition};

/// The replica id of a client, as opposed to a follower.
pub(super) const CONSUMER: i32 = -1;
/// The replica id to which a broker shows what lies past the high watermark.
const DEBUGGER: i32 = -2;
/// A request that only brokers under ZooKeeper offer.
const LEADER_AND_ISR: i16 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetAt {
    Earliest,
    /// The high watermark, or under `read_committed` the last stable offset.
    Latest,
    /// The first record whose timestamp is at least this many milliseconds after 1970.
    Time(i64),
    /// The record with the highest timestamp. Unsupported before Kafka 3.0.
    MaxTimestamp,
    /// The first offset that is on the broker's own disk. Unsupported before Kafka 3.5.
    EarliestLocal,
}

/// A field is -1 when the broker has no answer, as for a time after the last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListedOffset {
    pub offset: i64,
    pub timestamp: i64,
    pub leader_epoch: i32,
}

impl Client {
    pub async fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        at: OffsetAt,
        isolation: Isolation,
    ) -> Outcomes<TopicPartition, ListedOffset> {
        self.routed(Leader, partitions.iter().cloned(), |leader, share| list(leader, share, at, isolation)).await
    }

    /// From each partition's start to its high watermark.
    pub async fn log_ranges(&self, partitions: &[TopicPartition]) -> Outcomes<TopicPartition, Range<i64>> {
        self.routed(Leader, partitions.iter().cloned(), |leader, share| async move {
            let offsets = |at| list(leader.clone(), share.clone(), at, Isolation::ReadUncommitted);
            let (starts, mut ends) = tokio::try_join!(offsets(OffsetAt::Earliest), offsets(OffsetAt::Latest))?;
            let range = |(key, start): (TopicPartition, Result<ListedOffset>)| {
                let end = ends.remove(&key)?;
                Some((key, start.and_then(|start| Ok(start.offset..end?.offset.max(start.offset)))))
            };
            Ok(starts.into_iter().filter_map(range).collect())
        })
        .await
    }

    /// Asks one broker, once, about sorted partitions that it is known to lead.
    pub async fn list_offsets_on(
        &self,
        broker: BrokerId,
        partitions: &[TopicPartition],
        at: OffsetAt,
        isolation: Isolation,
    ) -> Result<Outcomes<TopicPartition, ListedOffset>> {
        let mut outcomes = Outcomes::new();
        for share in partitions.chunks(Leader::ITEMS_PER_REQUEST) {
            outcomes.append(&mut list(self.connection(broker).await?, share.to_vec(), at, isolation).await?);
        }
        Ok(outcomes)
    }
}

pub(super) async fn list(
    leader: Connection,
    partitions: Vec<TopicPartition>,
    at: OffsetAt,
    isolation: Isolation,
) -> Result<Outcomes<TopicPartition, ListedOffset>> {
    list_as(CONSUMER, leader, partitions, at, isolation).await
}

/// The leader's log ends where an old Apache broker will give them, and otherwise the high watermarks.
pub(super) async fn list_log_ends(
    leader: Connection,
    partitions: Vec<TopicPartition>,
) -> Result<Outcomes<TopicPartition, ListedOffset>> {
    let is_apache = leader.offered_versions().iter().any(|(key, _)| *key == LEADER_AND_ISR);
    let asker = if is_apache { DEBUGGER } else { CONSUMER };
    list_as(asker, leader, partitions, OffsetAt::Latest, Isolation::ReadUncommitted).await
}

async fn list_as(
    replica_id: i32,
    leader: Connection,
    partitions: Vec<TopicPartition>,
    at: OffsetAt,
    isolation: Isolation,
) -> Result<Outcomes<TopicPartition, ListedOffset>> {
    // Negative times are the protocol's names for other questions.
    let (timestamp, since_version) = match at {
        OffsetAt::Time(millis) => (millis.max(0), 0),
        OffsetAt::Latest => (-1, 0),
        OffsetAt::Earliest => (-2, 0),
        OffsetAt::MaxTimestamp => (-3, 7),
        OffsetAt::EarliestLocal => (-4, 8),
    };
    leader.version(ApiKey::ListOffsets, since_version..=*ListOffsetsRequest::VERSIONS.end())?;
    let asked = |key: &TopicPartition| {
        ListOffsetsPartition::default().with_partition_index(key.partition).with_timestamp(timestamp)
    };
    let topics = by_topic(&partitions).map(|(topic, partitions)| {
        ListOffsetsTopic::default().with_name(text(topic)).with_partitions(partitions.iter().map(asked).collect())
    });
    let request = ListOffsetsRequest::default()
        .with_replica_id(replica_id.into())
        .with_isolation_level((isolation == Isolation::ReadCommitted).into())
        .with_topics(topics.collect());
    let mut outcomes = Outcomes::new();
    for topic in leader.call(request).await?.topics {
        for found in topic.partitions {
            let key = TopicPartition::new(topic.name.as_str(), found.partition_index);
            let listed =
                ListedOffset { offset: found.offset, timestamp: found.timestamp, leader_epoch: found.leader_epoch };
            let checked = leader.check(found.error_code, None, || format!("list the offsets of {key}"));
            outcomes.insert(key, checked.map(|()| listed));
        }
    }
    Ok(outcomes)
}
