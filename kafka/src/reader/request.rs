//! The Fetch request.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::{FetchReply, Position};
use crate::settings::Isolation;
use crate::{BrokerId, Connection, Error, Reservation, Result, TopicId, TopicPartition};

/// The first version with fetch sessions (KIP-227).
pub(crate) const SESSIONS: i16 = 7;
/// The first in which a throttled client is answered at once, and has to wait by itself (KIP-219).
pub(super) const THROTTLES_CLIENT: i16 = 8;
/// The first to point to a follower (KIP-392).
pub(super) const FOLLOWERS: i16 = 11;
/// The first to report a diverging log.
pub(super) const CHECKS_EPOCHS: i16 = 12;
/// The first to name topics by id (KIP-516).
pub(super) const BY_ID: i16 = 13;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub broker: BrokerId,
    pub isolation: Isolation,
    pub rack: Option<String>,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub max_wait: Duration,
    pub session_id: i32,
    /// 0 starts a session, and -1 does without one.
    pub session_epoch: i32,
    pub partitions: Vec<PartitionFetch>,
    pub forgotten: Vec<PartitionFetch>,
    /// Whether every partition of the session has a topic id.
    pub by_id: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionFetch {
    pub partition: TopicPartition,
    pub topic_id: Option<TopicId>,
    pub position: Position,
    pub leader_epoch: i32,
    pub max_bytes: usize,
}

impl Fetch {
    /// A fetch of nothing yet, outside any session, that does not wait.
    pub fn new(broker: BrokerId, isolation: Isolation, max_bytes: usize) -> Self {
        Self {
            broker,
            isolation,
            rack: None,
            min_bytes: 1,
            max_bytes,
            max_wait: Duration::ZERO,
            session_id: 0,
            session_epoch: -1,
            partitions: Vec::new(),
            forgotten: Vec::new(),
            by_id: false,
        }
    }

    /// `timeout` counts from the end of the fetch's own wait. The reply's batches hold `reservation`.
    pub fn send(
        &self,
        connection: &Connection,
        timeout: Duration,
        reservation: Option<Reservation>,
    ) -> impl Future<Output = Result<FetchReply>> + Send + use<> {
        let sent = self.encode(connection).map(|(version, body)| {
            let (key, wait) = (ApiKey::Fetch, self.max_wait);
            (version, connection.send_with_room(key, version, vec![body], Some(timeout), wait, reservation))
        });
        let connection = connection.clone();
        async move {
            let (version, reply) = sent?;
            let body = reply.await?;
            let (code, reply) = FetchReply::decode(&body, version).ok_or_else(|| Error::Malformed {
                place: connection.place().to_owned(),
                cause: format!("Fetch v{version}: a length runs past the end"),
            })?;
            connection.check(code, None, || "fetch".to_owned())?;
            Ok(reply)
        }
    }

    fn encode(&self, connection: &Connection) -> Result<(i16, Bytes)> {
        let version = connection.version_of::<FetchRequest>()?.min(if self.by_id { i16::MAX } else { BY_ID - 1 });
        let name_and_id = |group: &[PartitionFetch]| {
            let first = &group[0];
            match first.topic_id.filter(|_| version >= BY_ID) {
                Some(id) => (TopicName::default(), id),
                None => (TopicName(StrBytes::from_string(first.partition.topic.to_string())), TopicId::nil()),
            }
        };
        let same_topic = |a: &PartitionFetch, b: &PartitionFetch| a.partition.topic == b.partition.topic;
        let topics = self.partitions.chunk_by(same_topic).map(|group| {
            let (name, id) = name_and_id(group);
            FetchTopic::default()
                .with_topic(name)
                .with_topic_id(id)
                .with_partitions(group.iter().map(|it| it.to_wire(version)).collect())
        });
        let forgotten = self.forgotten.chunk_by(same_topic).map(|group| {
            let (name, id) = name_and_id(group);
            let partitions = group.iter().map(|fetch| fetch.partition.partition).collect();
            ForgottenTopic::default().with_topic(name).with_topic_id(id).with_partitions(partitions)
        });
        let request = FetchRequest::default()
            .with_max_wait_ms(narrow(self.max_wait.as_millis()))
            .with_min_bytes(narrow(self.min_bytes.min(self.max_bytes)))
            .with_max_bytes(narrow(self.max_bytes))
            .with_isolation_level((self.isolation == Isolation::ReadCommitted).into())
            .with_session_id(self.session_id)
            .with_session_epoch(self.session_epoch)
            .with_rack_id(self.rack.clone().map(StrBytes::from_string).unwrap_or_default())
            .with_topics(topics.collect())
            .with_forgotten_topics_data(forgotten.collect());
        Ok((version, connection.encode(version, &request)?))
    }
}

fn narrow(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

impl PartitionFetch {
    fn to_wire(&self, version: i16) -> FetchPartition {
        FetchPartition::default()
            .with_partition(self.partition.partition)
            .with_current_leader_epoch(self.leader_epoch)
            .with_fetch_offset(self.position.offset)
            .with_last_fetched_epoch(if version >= CHECKS_EPOCHS { self.position.epoch } else { -1 })
            .with_partition_max_bytes(narrow(self.max_bytes))
    }
}
